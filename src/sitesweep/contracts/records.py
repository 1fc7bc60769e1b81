"""The record: all that one visit learned about one domain."""

from collections.abc import Iterator
from datetime import datetime
from typing import Literal

from sitesweep.contracts.stored import Shape, Stored
from sitesweep.formats.problems import Problem

Outcome = Literal["ok", "partial", "failed"]
RobotsState = Literal["found", "html", "forbidden", "missing", "unreachable"]
FileState = Literal["found", "missing", "soft-404", "forbidden", "disallowed", "unreachable"]


class Fetch(Shape, kw_only=True):
    url: str
    final_url: str | None = None  # where redirects led, if anywhere
    status: int | None = None
    fetched_at: datetime | None = None
    milliseconds: int = 0
    attempts: int = 0
    etag: str | None = None
    last_modified: str | None = None
    has_proven_validators: bool = False  # they have been seen to move with the content
    false_validators: list[str] = []  # the names of those that stayed while the content changed
    read_in_full_at: datetime | None = None  # of a 304: when the body last came
    body_key: str | None = None
    size: int = 0  # unpacked bytes
    fault: str | None = None  # the reason code, if it was not read whole
    problems: list[Problem] = []
    charset: str | None = None  # of a sitemap, if its Content-Type names a legacy one

    @property
    def location(self) -> str:
        return self.final_url or self.url

    @property
    def last_read_in_full(self) -> datetime | None:
        return self.read_in_full_at if self.status == 304 else self.fetched_at

    @property
    def body_name(self) -> str | None:
        """What the API calls its body."""
        return self.body_key and self.body_key.rpartition("/")[2]

    def inherit(self, earlier: "Fetch") -> None:
        """Take over the body of an earlier fetch, which the site says has not changed."""
        self.body_key, self.size, self.problems = earlier.body_key, earlier.size, list(earlier.problems)
        self.etag, self.last_modified = earlier.etag, earlier.last_modified
        self.charset = earlier.charset
        self.read_in_full_at = earlier.last_read_in_full


class SitemapFetch(Fetch, kw_only=True):
    source: str = "robots"  # or "index", "seed", "guess"
    parent: str | None = None  # the index that listed it
    depth: int = 0
    lastmod: str | None = None  # as its index gave it
    kind: str | None = None
    url_count: int = 0
    cut: bool = False  # the stored bytes stop early, so their last line may be a fragment
    unclosed: bool = False  # it came whole and ends after a whole entry, but lacks its closing tag
    skipped: str | None = None  # why all of it, or all past `url_count`, was passed over on purpose
    missing_since: datetime | None = None  # the first of the answers in a row that had no sitemap, or an empty index
    feeds: list[str] = []  # those that its head names, if it is a web page
    breaches: list[str] = []  # the codes of its errors of namespace and size, which do not hinder reading it

    @property
    def was_read(self) -> bool:
        return self.body_key is not None

    @property
    def has_pages(self) -> bool:
        """An index has some too, if it mixes them with its children."""
        return self.was_read and (self.kind != "index" or self.url_count > 0)

    @property
    def was_read_whole(self) -> bool:
        return self.was_read and self.fault is None and self.skipped is None

    @property
    def is_skipped_by_option(self) -> bool:
        return self.skipped in ("pattern", "since", "max-sitemaps", "max-urls")

    @property
    def is_refused_guess(self) -> bool:
        """Whether it was guessed, and the site would not say if it is there."""
        is_refusal = self.status == 202 or ((self.status or 0) >= 400 and not means_no_file(self.status))
        return self.is_missed_guess and (self.skipped == "disallowed" or is_refusal)

    @property
    def is_missed_guess(self) -> bool:
        return self.source == "guess" and not self.was_read and self.fault is None

    @property
    def lister(self) -> str:
        """What lists it: its index's URL, or else its source."""
        return self.parent or self.source

    def take_body_of(self, earlier: "SitemapFetch") -> None:
        """Take over an earlier read's body, and all that was found in it."""
        self.body_key, self.size, self.charset = earlier.body_key, earlier.size, earlier.charset
        self.kind, self.url_count, self.problems = earlier.kind, earlier.url_count, list(earlier.problems)
        self.fault, self.cut, self.breaches = earlier.fault, earlier.cut, list(earlier.breaches)

    def listing(self) -> "SitemapFetch":
        """Give a copy that says only where the sitemap is listed, ready to be fetched."""
        return SitemapFetch(
            url=self.url, source=self.source, parent=self.parent, depth=self.depth, lastmod=self.lastmod
        )


class FileFetch(Fetch, kw_only=True):
    path: str  # as the job asked for it
    state: FileState


class PageCheck(Shape, kw_only=True, gc=False):
    """What one listed page answered. All but `url` and `redirects` is of the place where its redirects ended."""

    url: str  # as it is listed
    status: int | None = None
    final_url: str | None = None  # where redirects led, if anywhere else
    redirects: list[int] = []  # the status of each; a refresh counts as 301 if it is instant, and else as 302
    fault: str | None = None  # the reason code, if its head was not read whole
    noindex: list[str] = []  # as `formats.pages.Head` has it
    canonical: str | None = None
    title: str | None = None


class CheckedPages(Shape, kw_only=True):
    """The pages that one visit checked. Their findings may be many, so they lie in bodies of their own."""

    checked_at: datetime  # when it began
    listed: int = 0  # entries on the site's own hosts
    elsewhere: int = 0  # and on others, which are never asked for
    chosen: int = 0
    is_sample: bool = False
    parts: list[Fetch] = []  # each body has `PageCheck`s as lines of JSON, gzipped
    unasked: int = 0  # of the chosen, since the site had stopped answering


class Stratum(Shape, array_like=True, kw_only=False):
    """The URLs of one sitemap or one section, of which a sample takes at least one."""

    count: int
    url: str  # the one that ranks first


class PageProgress(Shape, kw_only=True):
    """How far a visit has got with choosing and checking pages."""

    pages: CheckedPages
    sitemaps_done: int = 0  # that have been gone through for the sample
    strata: dict[str, Stratum] = {}
    is_chosen: bool = False
    packed: list[bytes] = []  # URLs, compressed: the candidates, and then the chosen that are not yet `waiting`
    waiting: list[str] = []
    checks: list[PageCheck] = []  # that are in no part yet
    unanswered: int = 0  # pages in a row


class Conditions(Shape, kw_only=True):
    """The worker's settings that can change what a site answers."""

    sitesweep: str
    user_agent: str
    timeout: float
    deadline: float
    ignore_robots: bool = False


class Record(Stored, kw_only=True):
    domain: str
    job_id: str
    tenant_id: str
    trace_id: str
    collected_at: datetime
    outcome: Outcome
    reason: str | None = None
    robots: RobotsState
    robots_fetch: Fetch
    tried: list[Fetch] = []  # the robots.txt under other schemes and names, where the site was not
    previous_job: str | None = None  # of the domain's latest record when the visit began
    verdicts: str = ""  # the letters of formats/crawlers.py
    signals: str = ""  # the letters of FLAGS in formats/crawlers.py
    conditions: Conditions | None = None
    sitemaps: list[SitemapFetch] = []
    other_robots: list[Fetch] = []  # of other hosts that serve its sitemaps
    files: list[FileFetch] = []
    pages: CheckedPages | None = None
    imported: bool = False  # from a web archive; `collected_at` is then the time of the capture
    # What the visit could not see, or was told to skip, as earlier visits last saw it.
    carried: list[SitemapFetch] = []  # reads of sitemaps
    carried_failures: list[SitemapFetch] = []  # answers of sitemaps that were no reads
    carried_robots: Fetch | None = None  # the last robots.txt that told the rules
    carried_files: list[FileFetch] = []
    carried_pages: CheckedPages | None = None

    @property
    def robots_is_known(self) -> bool:
        return tells_rules(self.robots, self.robots_fetch)

    @property
    def sitemap_count(self) -> int:
        return sum(sitemap.was_read for sitemap in self.sitemaps)

    @property
    def url_count(self) -> int:
        return sum(sitemap.url_count for sitemap in self.sitemaps)

    @property
    def final_host(self) -> str | None:
        return self.robots_fetch.location.split("/")[2] if self.robots_fetch.status else None

    @property
    def last_pages(self) -> CheckedPages | None:
        return self.pages or self.carried_pages

    def fetches(self) -> Iterator[Fetch]:
        """What this visit asked for."""
        yield self.robots_fetch
        yield from self.sitemaps
        yield from self.other_robots
        yield from self.files
        if self.pages:
            yield from self.pages.parts

    def all_fetches(self) -> Iterator[Fetch]:
        """What it carries from earlier visits, and then what it asked for."""
        yield from self.carried
        yield from self.carried_files
        if self.carried_robots:
            yield self.carried_robots
        if self.carried_pages:
            yield from self.carried_pages.parts
        yield from self.fetches()

    def body_keys(self) -> set[str]:
        return {fetch.body_key for fetch in self.all_fetches() if fetch.body_key}


class PausedVisit(Stored, kw_only=True):
    """A visit's progress, saved when it must wait long or has outgrown one execution."""

    seconds_spent: float = 0
    failed_attempts: dict[str, int] = {}
    robots: RobotsState | None = None
    robots_fetch: Fetch | None = None
    tried: list[Fetch] = []
    other_robots: dict[str, Fetch] = {}  # by host
    waiting: list[SitemapFetch] | None = None  # None until the walk has begun
    sitemaps: list[SitemapFetch] = []
    files: list[FileFetch] = []
    pages: PageProgress | None = None  # None until the walk has ended

    def body_keys(self) -> set[str]:
        parts = self.pages.pages.parts if self.pages else []
        fetches = (self.robots_fetch, *self.other_robots.values(), *self.sitemaps, *self.files, *parts)
        return {fetch.body_key for fetch in fetches if fetch and fetch.body_key}


def tells_rules(state: RobotsState, robots: Fetch) -> bool:
    """Whether an answer for robots.txt says what the site's rules are.

    The unseen end of a file that broke off may hold any rule. One cut at our limit counts, as crawlers stop there too.
    """
    return state not in ("forbidden", "unreachable") and robots.fault in (None, "limit")


def means_no_file(status: int | None) -> bool:
    """Whether an error status says that a file does not exist. Any other is a refusal, which says nothing."""
    return status in (404, 410)


def body_hash(key: str) -> str:
    return key.rpartition("-")[2].partition(".")[0]
