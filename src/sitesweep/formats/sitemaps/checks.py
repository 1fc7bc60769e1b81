"""The problems that one sitemap shows by itself, without its site's robots.txt or its other sitemaps.

`CheckingReader` finds them while it reads. `read_sitemap` gives the entries and problems of bytes that are all at hand.
"""

import re
from collections.abc import Generator, Iterable, Iterator
from datetime import UTC, datetime, timedelta
from functools import cached_property, lru_cache
from itertools import chain
from urllib.parse import unquote

from sitesweep.formats.compression import Unpacked
from sitesweep.formats.dates import utc_date
from sitesweep.formats.identity import clean_url
from sitesweep.formats.problems import ENTRY_CODES, CaseLog, Finding, Problem, Severity, finding, severity_as_noted
from sitesweep.formats.sitemaps.entries import FEED_KINDS, Entry
from sitesweep.formats.sitemaps.reader import MAX_SITEMAP_BYTES, SitemapReader, SitemapSurvey
from sitesweep.formats.urls import request_url

# The limits of the protocol and of Google's extensions, past which search engines stop reading.
SITEMAP_BYTES = 50 * 2**20
SITEMAP_ENTRIES, NEWS_ENTRIES = 50_000, 1000
URL_LENGTH = 2048
NEWS_DAYS = 2

NAMESPACE = "http://www.sitemaps.org/schemas/sitemap/0.9"
_NEAR_NAMESPACE = re.compile(r"\s*https?://(www\.)?(sitemaps\.org|google\.com)/schemas/sitemap/0\.(84|9|90)/?\s*")
_EXTENSIONS = {
    "news": "www.google.com/schemas/sitemap-news/0.9",
    "video": "www.google.com/schemas/sitemap-video/1.1",
    "image": "www.google.com/schemas/sitemap-image/1.1",
    "xhtml": "www.w3.org/1999/xhtml",
}
_ESCAPE = re.compile(r"%[0-9a-fA-F]{2}")
_URL_FLAWS = {
    "#": "it has a fragment",
    "&amp;": "its & is escaped twice",
    **{each: f"it has an unencoded {name}" for each, name in zip(' <>"', ("space", "<", ">", "quote"), strict=True)},
}
# What a generator leaves where it had no value. Each sign is looked for in many URLs at once, which is far quicker.
_PLACEHOLDER_SIGNS = ("/undefined", "/null", "/NaN", "/[", "/%5B", "/%5b", "{", "%7B", "%7b", "/:", "/http")
_PLACEHOLDER = re.compile(
    r"(?<=/)(?:\[[\[.]{0,4}[a-z][\w -]{0,40}\]\]?|:(?:slug|id))(?![^/.])|\$?\{\{? ?[a-z][\w.]{0,40} ?\}\}?"
)
_EMPTY_VALUE = re.compile(r"(?<=/)(?:undefined|null|NaN)(?![^/])")
_W3C_DATE = r"\d{4}(?:-\d\d(?:-\d\d(?:T\d\d:\d\d(?::\d\d(?:\.\d+)?)?(?:Z|[+-]\d\d:\d\d))?)?)?"
_NOT_W3C = [
    re.compile(rf"{tag}>\s{{0,40}}+(?:<!\[CDATA\[)?+(?!{_W3C_DATE}\s*[<\]])(\w[^<\]]{{0,60}}+)(?:</|\]\])")
    for tag in ("lastmod", "publication_date")
]
_NEWS_LANGUAGE = re.compile(r"([a-z]{2,3})(-[a-z0-9-]{2,12})?")
_NEWS_NAME = re.compile(r"(?i)news(?!letter)")

# With the withdrawn codes in, iw and ji, which many libraries still give.
_LANGUAGES = """aa ab ae af ak am an ar as av ay az ba be bg bh bi bm bn bo br bs ca ce ch co cr cs cu cv cy da de dv dz
ee el en eo es et eu fa ff fi fj fo fr fy ga gd gl gn gu gv ha he hi ho hr ht hu hy hz ia id ie ig ii ik in io is it iu
iw ja ji jv ka kg ki kj kk kl km kn ko kr ks ku kv kw ky la lb lg li ln lo lt lu lv mg mh mi mk ml mn mr ms mt my na nb
nd ne ng nl nn no nr nv ny oc oj om or os pa pi pl ps pt qu rm rn ro ru rw sa sc sd se sg si sk sl sm sn so sq sr ss st
su sv sw ta te tg th ti tk tl tn to tr ts tt tw ty ug uk ur uz ve vi vo wa wo xh yi yo za zh zu"""
_COUNTRIES = """ad ae af ag ai al am ao aq ar as at au aw ax az ba bb bd be bf bg bh bi bj bl bm bn bo bq br bs bt bv bw
by bz ca cc cd cf cg ch ci ck cl cm cn co cr cu cv cw cx cy cz de dj dk dm do dz ec ee eg eh er es et fi fj fk fm fo fr
ga gb gd ge gf gg gh gi gl gm gn gp gq gr gs gt gu gw gy hk hm hn hr ht hu id ie il im in io iq ir is it je jm jo jp ke
kg kh ki km kn kp kr kw ky kz la lb lc li lk lr ls lt lu lv ly ma mc md me mf mg mh mk ml mm mn mo mp mq mr ms mt mu mv
mw mx my mz na nc ne nf ng ni nl no np nr nu nz om pa pe pf pg ph pk pl pm pn pr ps pt pw py qa re ro rs ru rw sa sb sc
sd se sg sh si sj sk sl sm sn so sr ss st sv sx sy sz tc td tf tg th tj tk tl tm tn to tr tt tv tw tz ua ug um us uy uz
va vc ve vg vi vn vu wf ws ye yt za zm zw"""
_CODE = re.compile(r"([a-z]+)(?:-[a-z]{4})?(?:-([a-z0-9]+))?")

NOT_A_SITEMAP = "not a sitemap: expected a urlset, a sitemap index, an RSS, Atom or JSON feed, or one URL a line"


class CheckingReader(SitemapReader):
    """A reader that also audits. `name` is what findings call the file, and `now` is when it was fetched."""

    def __init__(self, url: str, pages_of: str | None, name: str, now: datetime, charset: str | None = None) -> None:
        super().__init__(url, pages_of, charset)
        self._state.log = self._log = CaseLog()
        self._name, self._where = name, f"in {name}"
        # A day's grace, for time zones and for dates without a time.
        moments = (now.astimezone(UTC) + timedelta(days) for days in (1, -1 - NEWS_DAYS))
        self._tomorrow, self._oldest_news = (f"{moment:%Y-%m-%dT%H:%M:%SZ}" for moment in moments)
        self._found: list[Finding] = []
        self._used, self._declared = set[str](), set[str]()  # extensions
        self._near = set[str]()  # declared with https
        self._tail = ""  # of the last text, since a declaration may span two
        self._size = self._news = self._old_news = 0
        self._old_example = ""
        self._odd_dates: list[str] = []

    def feed(self, chunk: bytes) -> list[Entry]:
        self._size += len(chunk)
        return self._check(super().feed(chunk))

    def close(self, cut_off: bool = False) -> list[Entry]:
        return self._check(super().close(cut_off))

    def take_findings(self) -> list[Finding]:
        """Give the problems of the entries that were read since the last call."""
        found, self._found = self._found, []
        return found + [self._of_case(case.code, case.detail) for case in self._log.take_cases()]

    def _of_case(self, code: str, text: str) -> Finding:
        if code == "missing-field":  # the parser notes this one, since it gives no image without its URL
            return finding(code, text, f"no usable image:loc, {self._where}")
        return self._of_noted(Problem(code, text), "rss" if self.kind == "rss" and code.endswith("-date") else "")

    def _of_noted(self, problem: Problem, cause: str = "") -> Finding:
        severity = severity_as_noted(problem, is_feed=self.kind in FEED_KINDS)
        return finding(problem.code, self._name, problem.detail, severity, cause)

    @property
    def extensions(self) -> set[str]:
        """Those that its entries use, of `news`, `video`, `image` and `xhtml`."""
        return self._used

    def file_findings(self, recorded: Iterable[Problem] = ()) -> list[Finding]:
        """Give the problems of the file as a whole. `recorded` are those that were noted as it was fetched."""
        noted = {problem.code: problem for problem in (*recorded, *self.problems)}
        found = [self._of_noted(problem) for code, problem in noted.items() if code not in ENTRY_CODES]
        found += [finding(code, self._name, detail, level) for code, detail, level in self._of_file()]
        left_out = [each for each in self._log.left_out() if each.code != "missing-field"]
        return [*found, *self._if_empty(noted), *(self._of_case(each.code, each.detail) for each in left_out)]

    def _if_empty(self, noted: Iterable[str]) -> Iterator[Finding]:
        has_lost_entries = any(code.endswith(("-location", "-markup")) for code in noted)
        if self._state.root and self.complete and not self._state.count and not has_lost_entries:
            if "news" in self._declared and _NEWS_NAME.search(self._name.rpartition("/")[2]):
                yield finding("empty-sitemap", self._name, "it lists nothing", "notice", "news")
            else:
                yield finding("empty-sitemap", self._name, "it lists nothing")

    def _of_file(self) -> Iterator[tuple[str, str, Severity | None]]:
        total = self._state.count
        if total > SITEMAP_ENTRIES:
            yield "too-many-entries", f"{total:,}; the protocol allows {SITEMAP_ENTRIES:,}", None
        elif self._news > NEWS_ENTRIES:
            yield "too-many-entries", f"{self._news:,} news articles; Google allows {NEWS_ENTRIES:,}", None
        if self._size > SITEMAP_BYTES:
            yield "sitemap-too-large", f"{self._size:,} bytes; the protocol allows {SITEMAP_BYTES:,}", None
        if self._old_news:
            share = f"{self._old_news:,} of {self._news:,} articles"
            yield "stale-news", f"over {NEWS_DAYS} days old: {share}, such as {self._old_example}", None
        if not (root := self._state.root):
            return
        if root.namespace != NAMESPACE:
            detail = f"<{root.tag}> has " + (repr(root.namespace[:120]) if root.namespace else "none")
            yield "bad-namespace", detail, "warning" if _NEAR_NAMESPACE.fullmatch(root.namespace) else None
        for name in sorted(self._used - (self._declared - self._near)):
            severity: Severity | None = "warning" if name in self._near else None
            yield "bad-namespace", f"its {name} tags need http://{_EXTENSIONS[name]}", severity

    def _decode(self, data: bytes, *, final: bool) -> None:
        before = len(self._new_text)
        super()._decode(data, final=final)
        for text in self._new_text[before:]:  # an extension may be declared on any tag
            text = self._tail + text
            if "xmlns" in text:
                self._declared.update(name for name, address in _EXTENSIONS.items() if f"//{address}" in text)
                self._near.update(name for name, address in _EXTENSIONS.items() if f"https://{address}" in text)
            for pattern in _NOT_W3C:
                self._odd_dates += [odd[1].strip() for odd in pattern.finditer(text) if odd.end() > len(self._tail)]
            self._tail = text[-200:]

    def _check(self, entries: list[Entry]) -> list[Entry]:
        self._check_dates()
        urls = "\n".join([entry.url for entry in entries])
        flaws = [each for each in _URL_FLAWS if each in urls]
        for entry in entries:
            if entry.lastmod and entry.lastmod > self._tomorrow:
                self._note("future-date", entry, entry.lastmod)
            if len(entry.url) >= URL_LENGTH:
                self._note("url-too-long", entry, f"{len(entry.url):,} characters")
            if flaws and (flaw := next((each for each in flaws if each in entry.url), None)):
                self._note("bad-url", entry, _URL_FLAWS[flaw])
            if (entry.news or entry.videos or entry.alternates or entry.images) and self._state.root:
                self._check_extensions(entry)
        if any(sign in urls for sign in _PLACEHOLDER_SIGNS):
            for entry in entries:
                if placeholder := _placeholder_in(entry.url):
                    self._note("placeholder-url", entry, *placeholder)
        if "=" in urls and self.kind not in (*FEED_KINDS, "index"):  # a feed's links are meant to be counted
            for entry in entries:
                if "=" in entry.url and (clean := clean_url(entry.url)) != entry.url:
                    self._note("tracking-url", entry, f"its page is {clean}")
        return entries

    def _check_dates(self) -> None:
        """Note the dates that the parser understands, though they are not W3C Datetime. It notes the others itself."""
        odd, self._odd_dates = self._odd_dates, []
        if self.kind in ("urlset", "index"):
            for text in filter(utc_date, odd):
                self._log.note("bad-date", text)

    def _check_extensions(self, entry: Entry) -> None:
        if entry.images:
            self._used.add("image")
        if news := entry.news:
            self._used.add("news")
            self._news += 1
            fields = {"name": news.publication, "language": news.language, "title": news.title}
            self._require(entry, "news", fields | {"publication_date": news.published})
            if news.language and (severity := _language_flaw(news.language)):
                self._note("bad-language", entry, news.language[:40], severity)
            if news.published and news.published < self._oldest_news:
                self._old_news += 1
                self._old_example = self._old_example or f"{entry.url[:200]} ({news.published[:10]})"
        for video in entry.videos:
            self._used.add("video")
            fields = {"thumbnail_loc": video.thumbnail_url, "title": video.title, "description": video.description}
            self._require(entry, "video", fields | {"content_loc or player_loc": video.content_url or video.player_url})
        if entry.alternates:
            self._used.add("xhtml")
            self._check_alternates(entry)

    def _require(self, entry: Entry, extension: str, fields: dict[str, str | None]) -> None:
        if missing := [f"{extension}:{name}" for name, value in fields.items() if not value]:
            self._note("missing-field", entry, f"no usable {', '.join(missing)}")

    def _check_alternates(self, entry: Entry) -> None:
        if not _are_sound(tuple([each.hreflang for each in entry.alternates])):
            self._check_hreflangs(entry)
        urls = [each.url for each in entry.alternates]
        if entry.url not in urls and link_key(entry.url) not in map(link_key, urls):
            self._note("no-self-link", entry, "none of its links is to itself")

    def _check_hreflangs(self, entry: Entry) -> None:
        urls, flaws = dict[str, str](), dict[str, str]()
        for each in entry.alternates:
            if flaw := _hreflang_flaw(each.hreflang):
                flaws[each.hreflang[:40]] = flaw
            elif urls.setdefault(each.hreflang.lower(), each.url) != each.url:
                flaws[each.hreflang] = "is given to two URLs"
        if flaws:
            self._note("bad-hreflang", entry, "; ".join(f"{code} {flaw}" for code, flaw in list(flaws.items())[:5]))

    def _note(self, code: str, entry: Entry, detail: str, severity: Severity | None = None) -> None:
        self._found.append(finding(code, entry.url, f"{detail}, {self._where}", severity))


def breaches_of(survey: SitemapSurvey, size: int) -> list[str]:
    """Give the codes of the errors for which search engines may reject a file that can be read."""
    breaches = {
        "bad-namespace": survey.namespace is not None and not _NEAR_NAMESPACE.fullmatch(survey.namespace),
        "too-many-entries": survey.count > SITEMAP_ENTRIES,
        "sitemap-too-large": size > SITEMAP_BYTES,
    }
    return [code for code, holds in breaches.items() if holds]


def _placeholder_in(url: str) -> tuple[str, Severity | None] | None:
    """Say what in a URL's path shows that its generator lacked a value."""
    path = unquote("/" + url.partition("?")[0].partition("//")[2].partition("/")[2])
    if "/http://" in path or "/https://" in path:
        return "it has a second URL in its path", None
    if found := _PLACEHOLDER.search(path):
        return f"it has {found[0]} in place of a value", None
    if found := _EMPTY_VALUE.search(path):
        # A manual may well have a page on null. One on undefined lies deep in it.
        is_sure = path.count("/", 0, found.start()) <= (2 if found[0] == "undefined" else 1)
        return f"it has the word {found[0]}, which programs write for a missing value", None if is_sure else "notice"
    return None


@lru_cache(maxsize=64)
def _language_flaw(language: str) -> Severity | None:
    """Say how far this is from what Google News takes: a code of ISO 639, zh-cn or zh-tw."""
    parts = _NEWS_LANGUAGE.fullmatch(language.lower())
    if not parts or (len(parts[1]) == 2 and parts[1] not in _LANGUAGES.split()):
        return "warning"
    return "notice" if parts[2] and parts[0] not in ("zh-cn", "zh-tw") else None


def link_key(url: str) -> str:
    """Give a key that is the same for two spellings of one URL, such as a bare host with and without its `/`."""
    key = request_url(url) or url
    return _ESCAPE.sub(lambda escape: escape[0].upper(), key) if "%" in key else key


@lru_cache(maxsize=4)  # a site's pages mostly have the same languages, and a list may be large
def _are_sound(codes: tuple[str, ...]) -> bool:
    """Whether each hreflang is valid, and comes only once."""
    return not any(map(_hreflang_flaw, codes)) and len(set(map(str.lower, codes))) == len(codes)


@lru_cache(maxsize=1024)
def _hreflang_flaw(code: str) -> str | None:
    """Say why Google would not take this hreflang: a language of ISO 639-1, any script, any country of ISO 3166-1."""
    parts = _CODE.fullmatch(code.lower())
    if code.lower() == "x-default":
        return None
    if not parts:
        return "needs a hyphen, not an underscore" if "_" in code else "is not of the form en or en-GB"
    if parts[1] not in _LANGUAGES.split():
        return (
            "begins with a country, not a language" if parts[1] in _COUNTRIES.split() else "has no ISO 639-1 language"
        )
    if parts[2] and parts[2] not in _COUNTRIES.split():
        return "should have GB for the United Kingdom" if parts[2] == "uk" else "has no ISO 3166-1 country"
    return None


class Entries(Iterator[Entry]):
    """An iterator over a sitemap's entries, which can also tell what is wrong with the file."""

    def __init__(self, data: bytes, url: str) -> None:
        self._data, self._url, self._entries = data, url, _entries(data, url)

    def __next__(self) -> Entry:
        return next(self._entries)

    def close(self) -> None:
        self._entries.close()

    @cached_property
    def problems(self) -> list[Finding]:
        """All that the file shows by itself, each with `code`, `severity`, `subject` and `detail`."""
        reader = CheckingReader(self._url, None, self._url or "the sitemap", datetime.now(UTC))
        unpacked = Unpacked([self._data], MAX_SITEMAP_BYTES)
        for _ in _read(unpacked, reader):
            pass
        if reader.kind is None:
            raise ValueError(NOT_A_SITEMAP)
        return reader.file_findings(unpacked.problems) + reader.take_findings()


def read_sitemap(data: bytes, url: str = "") -> Entries:
    """The entries of a sitemap, text list or feed, packed or not; for an index, its children.

    `url` is where the file came from, for relative locations. A broken or cut-off file gives its
    whole entries. Iterating raises ValueError if the data is not a sitemap at all.
    """
    return Entries(data, url)


def _entries(data: bytes, url: str) -> Generator[Entry, None, None]:
    reader, is_empty = SitemapReader(url, pages_of="urlset"), True
    for entries in _read(Unpacked([data], MAX_SITEMAP_BYTES), reader):
        is_empty = is_empty and not entries
        yield from entries
    if is_empty and reader.kind == "index":  # a urlset of nothing but <sitemap>s
        yield from chain.from_iterable(_read(Unpacked([data], MAX_SITEMAP_BYTES), SitemapReader(url)))
    if reader.kind is None:
        raise ValueError(NOT_A_SITEMAP)


def _read(unpacked: Unpacked, reader: SitemapReader) -> Iterator[list[Entry]]:
    yield from map(reader.feed, unpacked)
    yield reader.close(unpacked.cut_off or unpacked.over_limit)
