"""Each site's problems counted by code, with examples, and what is new or mended since the sweep before."""

import re
from collections import Counter
from collections.abc import AsyncGenerator, AsyncIterable, Iterable, Iterator
from contextlib import suppress
from functools import partial

from sitesweep.collect.carry import is_gone, list_is_unseen
from sitesweep.contracts.audits import AuditQuery, Example, ProblemCount, SiteAudit
from sitesweep.contracts.exports import Query
from sitesweep.contracts.ids import utc_text
from sitesweep.contracts.records import Record, SitemapFetch
from sitesweep.errors import Damaged, TooNew
from sitesweep.formats.catalogue import SEVERITIES, Finding, Severity
from sitesweep.ledger.results import Result, Selection
from sitesweep.queries.audit.access import AUDITED_AGENT
from sitesweep.queries.audit.problems import Found, findings_of
from sitesweep.queries.rereading import rereading
from sitesweep.queries.rows import domain_row
from sitesweep.seen import Seen
from sitesweep.tenant import Tenant
from sitesweep.words import count

EXAMPLES = 5
_LINE_NUMBER = re.compile(r"line \d+ ")
_OF_ALL_SITEMAPS = ("no-return-link", "return-link-unknown", "duplicate-url")
_SKIPS = {
    "disallowed": "closed to Sitesweep by robots.txt",
    "pattern": "left out by --sitemaps",
    "since": "left out by --since",
    "max-sitemaps": "left out by --max-sitemaps",
    "max-urls": "left out or cut short by --max-urls",
}


def table_query(query: AuditQuery) -> Query:
    filters = {name: getattr(query, name) for name in ("job", "domains", "labels", "outcome", "reason")}
    return Query(table="problems", agents=[query.agent] if query.agent else [], **filters)


async def site_audits(tenant: Tenant, query: Query, after: str = "") -> AsyncGenerator[SiteAudit, None]:
    agent = query.agents[0] if query.agents else AUDITED_AGENT
    async for page in tenant.results.pages(Selection.of(query), after):
        tenant.archive.expect((result.domain, result.job_id) for result in page)
        for result in page:
            if audit := await rereading(partial(_audit_of, tenant, result.domain, query.job, agent)):
                yield audit


async def _audit_of(tenant: Tenant, domain: str, job_id: str | None, agent: str) -> SiteAudit | None:
    if (result := await tenant.results.get(domain, job_id)) is None:
        return None
    record, tally = await tenant.archive.record(result), Tally()
    earlier = await _sweep_before(tenant, result, record)
    await tally.add(findings_of(record, tenant.archive.body, agent), earlier)
    row = domain_row(result)
    audit = SiteAudit(
        **{name: getattr(row, name) for name in ("domain", "labels", "job_id", "collected_at")},
        sitemap_count=result.sitemap_count,
        url_count=result.url_count,
        problems=tally.counts(),
        not_checked=list(not_checked(record)),
    )
    if earlier:
        with suppress(Damaged):  # of an earlier sweep, which nothing can bring back
            audit.mended = await tally.compare(findings_of(earlier, tenant.archive.body, agent), record)
            audit.compared_with = utc_text(earlier.collected_at)
    return audit


async def _sweep_before(tenant: Tenant, result: Result, record: Record) -> Record | None:
    """The last that reached the site, and read sitemaps if this one did; so an outage makes nothing new."""
    earlier = [each for each in await tenant.results.history([result.domain]) if each.is_before(result)]
    if not earlier:
        return None
    reached = [each for each in earlier if each.outcome != "failed"] if result.outcome != "failed" else earlier
    alike = [each for each in reached if each.sitemap_count or not record.sitemap_count]
    with suppress(Damaged, TooNew):
        return await tenant.archive.record((alike or reached or earlier)[0])
    return None


class Tally:
    """A problem is the same in two sweeps if its code and subject are, and for robots.txt its line's text."""

    def __init__(self) -> None:
        self._groups: dict[tuple[str, Severity], ProblemCount] = {}
        self._present, self._comparable = Seen(), Counter[tuple[str, Severity]]()
        self._examples: list[tuple[str, Example]] = []

    async def add(self, batches: AsyncIterable[Found], earlier: Record | None = None) -> None:
        saw = _Sight(earlier) if earlier else None
        async for place, findings in batches:
            comparable = [saw is not None and saw.could_find(each.code, place) for each in findings]
            keys = [_identity(each, place) for each in findings] if saw else []
            firsts = self._present.first_sightings([f"{comparable[at]:d}{key}" for at, key in enumerate(keys)])
            for number, each in enumerate(findings):
                example = _count_in(self._groups, each)
                if comparable[number] and firsts[number]:
                    self._comparable[each.code, each.severity] += 1
                    self._examples += [(keys[number], example)] if example else []

    async def compare(self, earlier: AsyncIterable[Found], record: Record) -> list[ProblemCount]:
        """Count what is new, and give what is mended. Neither is said of a file that one of the two did not see."""
        had, saw, new = Seen(), _Sight(record), self._comparable.copy()
        mended: dict[tuple[str, Severity], ProblemCount] = {}
        async for place, findings in earlier:
            keys = [_identity(each, place) for each in findings]
            for each, key, is_first in zip(findings, keys, had.first_sightings(keys), strict=True):
                if f"1{key}" in self._present:
                    new[each.code, each.severity] -= is_first
                elif f"0{key}" not in self._present and saw.could_find(each.code, place):
                    _count_in(mended, each)
        for name, number in new.items():
            self._groups[name].new = number
        for key, example in self._examples:
            example.is_new = key not in had
        return _worst_first(mended.values())

    def counts(self) -> list[ProblemCount]:
        return _worst_first(self._groups.values())


def _identity(found: Finding, place: str) -> str:
    rule = _LINE_NUMBER.sub("", found.detail, 1) if not place and _LINE_NUMBER.search(found.detail) else ""
    return f"{found.code} {found.severity} {found.subject} {rule}"


def _count_in(groups: dict[tuple[str, Severity], ProblemCount], found: Finding) -> Example | None:
    """Gives its example, if it becomes one."""
    if (group := groups.get((found.code, found.severity))) is None:
        group = groups[found.code, found.severity] = ProblemCount(found.code, found.severity)
    group.count += 1
    if len(group.examples) == EXAMPLES:
        return None
    group.examples.append(Example(found.subject, found.detail))
    return group.examples[-1]


def _worst_first(groups: Iterable[ProblemCount]) -> list[ProblemCount]:
    return sorted(groups, key=lambda each: (SEVERITIES.index(each.severity), -each.count, each.code))


class _Sight:
    """Which of a site's files one visit saw, or saw to be gone."""

    def __init__(self, record: Record) -> None:
        self._is_answered = record.robots_is_known
        self._rules = self._is_answered and not (record.robots == "html" and not record.sitemap_count)
        self._list, self._files = not list_is_unseen(record), {each.url: _is_seen(each) for each in record.sitemaps}
        self._others = self._list and all(self._files[each.url] for each in record.sitemaps if each.source != "guess")
        self._fetched = {each.url for each in record.sitemaps if each.status or each.fault}

    def could_find(self, code: str, place: str) -> bool:
        if not place:
            is_of_robots = self._is_answered if code in ("robots-html", "robots-failed") else self._rules
            return is_of_robots and (self._list or code != "sitemap-blocked")
        if code == "sitemap-failed" and place in self._fetched:
            return True
        has_the_rest = self._others if code in _OF_ALL_SITEMAPS else self._rules or code != "blocked-url"
        return has_the_rest and self._files.get(place, self._others)


def _is_seen(sitemap: SitemapFetch) -> bool:
    """One that is listed and missing is broken, which does not mend what was in it."""
    if is_gone(sitemap):
        return sitemap.source == "guess" or sitemap.skipped == "duplicate"
    return sitemap.was_read and not (sitemap.skipped or sitemap.cut)


def not_checked(record: Record) -> Iterator[str]:
    if record.robots == "unreachable":
        yield "The site could not be reached, so neither its rules nor its sitemaps were checked."
        return
    if not record.robots_is_known or record.robots_fetch.fault:
        yield "robots.txt could not be read whole, so what it closes is not known."
    if not record.sitemaps:
        yield "No sitemap was checked, since the sweep was told to read none."
    causes = Counter[str]()
    for each in record.sitemaps:
        if each.skipped in _SKIPS and each.source != "guess":
            causes[_SKIPS[each.skipped]] += 1
        elif each.fault == "limit":
            causes["past a limit of size or time"] += 1
        elif each.fault and not each.was_read and not is_gone(each):
            causes["that could not be read"] += 1
    for cause, number in causes.items():
        yield f"Not checked: {count(number, 'sitemap')} {cause}."
