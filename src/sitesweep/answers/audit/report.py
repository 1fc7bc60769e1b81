"""An audit as a report for a site's owner: self-contained HTML that prints well, in one file or one for each client."""

import hashlib
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import date
from pathlib import Path
from typing import NamedTuple

from sitesweep.answers.audit.access import AUDITED_AGENT, detail_in_words
from sitesweep.answers.audit.checklist import TITLES
from sitesweep.answers.audit.contents import OTHERS, TOP
from sitesweep.answers.audit.sites import UNREAD
from sitesweep.answers.audit.text import short
from sitesweep.contracts.audits import AuditQuery, SiteAudit
from sitesweep.core import clock
from sitesweep.core.errors import BadOption, Notice, Refused, Wording
from sitesweep.core.templates import templates_in
from sitesweep.core.words import count
from sitesweep.formats.crawlers import CRAWLERS
from sitesweep.formats.domains import unicode_name
from sitesweep.formats.problems import SEVERITIES, advice_for, catalogue
from sitesweep.version import __version__

MOST_SITES = 2000  # in one file
NAME_BYTES = 100  # of a file's name
UNLABELLED = "_unlabelled.html"  # no client's file begins with _

_PURPOSES = {
    "search": "Search engines",
    "ai-search": "AI search",
    "user-fetch": "AI assistants, opening a page for a user",
    "training": "AI training",
}
_VERDICTS = {
    "blocked": "Blocked",
    "shut-out": "Blocked, except some paths",
    "partial": "Allowed, except some paths",
    "allowed": "Allowed",
}
_RESULTS = {"passed": "Passed", "error": "Error", "warning": "Warning", "notice": "Notice", "unknown": "Not checked"}
# A client has no flags to give, and knows of no sweeps.
_WORDING = Wording(
    lambda _: None,
    {
        "no-sitemaps": "The sitemaps were left out of the latest visit.",
        "still-running": "It was made before all sites of the list had been visited.",
        "to-come": "It was made while the visits were going on, with {things} still to come.",
        "unswept": "The visits were stopped early, which left out {things}.",
        "unfinished-lists": "The visits were stopped before the whole list had been read.",
        "unreadable-lists": "A part of the list could not be read.",
        "given-up": "It leaves out {things}, because of a fault on our side.",
        "part-of-list": "It has only the sites of a second round of visits, and not the whole list.",
        "pruned-job": "The results of some sites are no longer kept.",
        "sweeps-running": "It was made while visits were going on, so sites may be missing or out of date.",
        "latest-unfinished": "The latest visits did not cover their list, so sites may be missing or out of date.",
    },
)
_SAID_BY_THE_CHECKLIST = ("no-pages",)
_MOMENT = re.compile(r"(?:(at)|from) (\d{4}-\d\d-\d\d)T[\d:.]+Z")
_PUNYCODE_HOST = re.compile(r"(?<![\w.-])(?:[a-z0-9-]{1,63}\.){0,8}xn--[a-z0-9.-]+")
_WINDOWS_DEVICE = re.compile(r"con|prn|aux|nul|(?:com|lpt)\d")


def check_site_count(sites: int) -> None:
    if sites > MOST_SITES:
        raise Refused("too-many-sites", limit=MOST_SITES)


def html_page(
    audits: Sequence[SiteAudit], query: AuditQuery, client: str | None = None, missing: Sequence[Notice] = ()
) -> str:
    """Write the report, the worst sites first. `missing` tells of the sites that should be in it and are not."""
    client = client or (next(iter(query.labels.values())) if len(query.labels) == 1 else None)
    used = {key for audit in audits for each in audit.problems for key in advice_for(each.code).source}
    agent = query.agent or AUDITED_AGENT
    template = templates_in(Path(__file__).parent).get_template("audit.html")
    return template.render(
        client=client or (unicode_name(audits[0].domain) if len(audits) == 1 else count(len(audits), "site")),
        date=_day(clock.now().isoformat()),
        sites=sorted(audits, key=_kinds_of_problem, reverse=True),
        missing=list(map(_WORDING.say, missing)),
        agent=agent,
        severities=SEVERITIES,
        kinds_of=_kinds_of_problem,
        advice_for=advice_for,
        check_titles={name: title.format(agent=agent) for name, title in TITLES.items()},
        results=_RESULTS,
        crawler_groups=_crawler_groups,
        verdict_changes=_verdict_changes,
        limits=_limits,
        section_names={TOP: "Home page and top-level pages", OTHERS: "All other sections"},
        sources={key: source for key, source in catalogue().sources.items() if key in used},
        version=__version__,
        day=_day,
        shown=_shown,
        in_words=detail_in_words,
    )


def _kinds_of_problem(audit: SiteAudit) -> list[int]:
    return [sum(each.severity == severity for each in audit.problems) for severity in SEVERITIES]


class _Crawlers(NamedTuple):
    verdict: str
    words: str
    names: list[str]


def _crawler_groups(audit: SiteAudit) -> Iterator[tuple[str, list[_Crawlers]]]:
    """Give each purpose, with its crawlers by their verdict, the blocked ones first."""
    for purpose, title in _PURPOSES.items():
        own = [crawler.name for crawler in CRAWLERS if crawler.purpose == purpose]
        groups = (
            _Crawlers(verdict, words, [name for name in own if audit.verdicts.get(name) == verdict])
            for verdict, words in _VERDICTS.items()
        )
        yield title, [group for group in groups if group.names]


def _verdict_changes(audit: SiteAudit) -> Iterator[str]:
    """Give one sentence for the crawlers that have changed alike."""
    alike = defaultdict[tuple[str, str], list[str]](list)
    for change in audit.verdict_changes or ():
        alike[change.before, change.after].append(change.agent)
    for (before, after), names in alike.items():
        who = f"All {len(names)} crawlers" if len(names) == len(CRAWLERS) else ", ".join(names)
        yield f"{who}: now {_VERDICTS[after].lower()}. Before: {_VERDICTS[before].lower()}."


def _limits(audit: SiteAudit) -> list[str]:
    """Say what the visit could not show, unless the report says so elsewhere."""
    return [_MOMENT.sub(_as_day, _WORDING.say(each)) for each in audit.notices if not _is_said_elsewhere(each)]


def _is_said_elsewhere(note: Notice) -> bool:
    return note.code in _SAID_BY_THE_CHECKLIST or note.fields.get("cause") == UNREAD


def _as_day(moment: re.Match[str]) -> str:
    return f"{'on' if moment[1] else 'from'} {_day(moment[2])}"


def _day(moment: str) -> str:
    day = date.fromisoformat(moment[:10])
    return f"{day.day} {day:%B %Y}"


def _shown(text: str) -> str:
    """Shorten a text, and write the host names in it in their own script."""
    text = short(text)
    return _PUNYCODE_HOST.sub(lambda host: unicode_name(host[0]), text) if "xn--" in text else text


class Reports:
    """Sorts audits into files: one for all, or with `by` one for each value of that label."""

    def __init__(self, query: AuditQuery, by: str | None = None, client: str | None = None) -> None:
        self._query, self._by, self._client = query, by, client
        self._audits = defaultdict[str, list[SiteAudit]](list)

    def add(self, audit: SiteAudit) -> None:
        """A site with several values is in the file of each, unless the query has chosen one of them."""
        values, chosen = audit.labels.get(self._by or "", "").split("|"), self._query.labels.get(self._by or "")
        for value in [chosen] if chosen in values else values:
            self._audits[value].append(audit)
            check_site_count(len(self._audits[value]))

    @property
    def unlabelled(self) -> int:
        return len(self._audits.get("", ())) if self._by else 0

    def files(self, output: Path, missing: Sequence[Notice]) -> Iterator[tuple[Path, str]]:
        """Give each file's path and text. With `by`, `output` is their folder, which is made if need be."""
        if not self._audits:
            raise Refused("nothing-audited")
        if self._by is None:
            yield output, html_page(self._audits[""], self._query, self._client, missing)
            return
        if self._audits.keys() == {""}:
            raise Refused("no-such-label/audit", label=self._by)
        output.mkdir(parents=True, exist_ok=True)
        names = file_names(filter(None, self._audits)) | {"": UNLABELLED}
        for value, audits in sorted(self._audits.items()):
            yield output / names[value], html_page(audits, self._query, value, missing)


def check_report_options(output: Path | None, by: str | None, client: str | None) -> None:
    if by is None:
        return
    if client is not None:
        raise BadOption("client-and-by")
    if output is None or str(output) == "-" or output.is_file() or output.suffix.lower() == ".html":
        raise BadOption("by-needs-folder")


def file_names(values: Iterable[str]) -> dict[str, str]:
    """Give each value a name that is safe on any system. Those that would share one each get a hash of their own."""
    stems = {value: _stem(value) for value in values}
    uses = Counter(stems.values())
    names = {}
    for value, stem in stems.items():
        is_usable = stem and uses[stem] == 1 and not _WINDOWS_DEVICE.fullmatch(stem)
        mark = hashlib.sha256(value.encode(errors="replace")).hexdigest()[:8]
        names[value] = f"{stem}.html" if is_usable else f"{stem or 'client'}--{mark}.html"  # no stem has --
    return names


def _stem(value: str) -> str:
    text = unicodedata.normalize("NFKC", value).casefold()
    # Letters and digits, and the marks that scripts such as Devanagari need.
    words = "".join(each if unicodedata.category(each)[0] in "LNM" else " " for each in text).split()
    return "-".join(words).encode()[:NAME_BYTES].decode(errors="ignore").strip("-")
