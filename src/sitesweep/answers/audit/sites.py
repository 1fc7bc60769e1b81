"""Each site's problems counted by code, with examples, and what is new or mended since the sweep before."""

import re
from collections import Counter
from collections.abc import AsyncGenerator, AsyncIterable, AsyncIterator, Container, Iterable, Iterator
from contextlib import suppress
from functools import partial
from itertools import dropwhile

from sitesweep.answers.audit.access import AUDITED_AGENT
from sitesweep.answers.audit.checklist import checklist
from sitesweep.answers.audit.contents import Contents
from sitesweep.answers.audit.extent import BY_EXTENT
from sitesweep.answers.audit.losses import ListChange
from sitesweep.answers.audit.other_sites import OtherSites, hosts_of
from sitesweep.answers.audit.pages import PAGES, AnsweredPages, page_notices, page_summary
from sitesweep.answers.audit.problems import Found, ReadBody, findings_of, rules_of, stored_findings
from sitesweep.answers.current import current_record
from sitesweep.answers.history import Earlier, latest_records
from sitesweep.answers.rereading import rereading
from sitesweep.answers.rows import domain_row
from sitesweep.contracts.audits import AuditQuery, Example, ProblemCount, SiteAudit, VerdictChange
from sitesweep.contracts.exports import ALL_JOBS, Query
from sitesweep.contracts.ids import utc_text
from sitesweep.contracts.records import Record
from sitesweep.core.errors import Damaged, NotFound, Notice, TooNew, notice
from sitesweep.core.large_sets import Seen
from sitesweep.core.words import count
from sitesweep.formats.crawlers import NAMES, VERDICTS, finding_letters
from sitesweep.formats.identity import url_key
from sitesweep.formats.problems import ENTRY_CODES, SEVERITIES, Finding, gravity_of
from sitesweep.formats.robots import yielding
from sitesweep.sites.compare import Snapshot, verdict_flips
from sitesweep.storage.ledger.results import Result, Selection
from sitesweep.storage.tenant import Tenant

EXAMPLES = 5
MOST_KEPT = 1000  # findings of one code
_LINE_NUMBER = re.compile(r"line \d+ ")
_OF_ALL_SITEMAPS = ("no-return-link", "return-link-unknown", "duplicate-url", "slash-duplicate")
UNREAD = "that could not be read"
_SKIPPING_OPTIONS = {"pattern": "sitemaps", "since": "since", "max-sitemaps": "max_sitemaps", "max-urls": "max_urls"}

_Kind = tuple[str, str, str]  # what the findings of one `ProblemCount` share


def table_query(query: AuditQuery) -> Query:
    if query.job == ALL_JOBS:
        raise NotFound("no-such-job/all")
    filters = {name: getattr(query, name) for name in ("job", "domains", "labels", "outcome", "reason", "whole_list")}
    return Query(table="problems", agents=[query.agent] if query.agent else [], **filters)


async def site_audits(tenant: Tenant, query: Query, after: str = "") -> AsyncGenerator[SiteAudit, None]:
    agent = query.agents[0] if query.agents else AUDITED_AGENT
    others = OtherSites(tenant, query.job, whole_list=query.whole_list)
    async for page in tenant.results.stored.pages(Selection.of(query), after):
        tenant.archive.expect((result.domain, result.job_id) for result in page)
        for result in page:
            job_id = result.job_id if query.job else None
            if audit := await rereading(partial(_audit_of, tenant, result.domain, job_id, agent, others)):
                yield audit


async def _audit_of(
    tenant: Tenant, domain: str, job_id: str | None, agent: str, others: OtherSites
) -> SiteAudit | None:
    if (result := await tenant.results.stored.get(domain, job_id)) is None:
        return None
    record = await current_record(tenant, result, job_id)
    earlier = await _sweeps_before(tenant, result)
    tally = Tally(await AnsweredPages.of_both(earlier[-1], record, tenant.archive.body) if earlier else ())
    contents = Contents(hosts_of(record))
    await tally.add(stored_findings(tenant, record, agent, others, contents), Snapshot.of(earlier) if earlier else None)
    letters = await _letters(record, tenant.archive.body)
    row = domain_row(result)
    audit = SiteAudit(
        **{name: getattr(row, name) for name in ("domain", "labels", "job_id", "collected_at")},
        sitemap_count=result.sitemap_count,
        url_count=result.url_count,
        problems=tally.counts(),
        not_checked=list(map(str, not_checked(record))),
        notices=list(not_checked(record)),
        pages=await page_summary(record, tenant.archive.body),
        reason=record.reason,
        verdicts={name: _verdict(letter) for name, letter in zip(NAMES, letters, strict=False)},
        sections=contents.sections(),
    )
    is_loss_known = False
    if earlier:
        with suppress(Damaged):  # of an earlier sweep, which nothing can bring back
            last, read_body = earlier[-1], tenant.archive.body
            had, change = Contents(hosts_of(last)), ListChange(earlier, record, read_body)
            audit.mended = await tally.compare(findings_of(last, read_body, agent, others, had), Snapshot.of([record]))
            audit.compared_with = utc_text(last.collected_at)
            if is_loss_known := change.is_known:
                audit.sections, audit.url_changes = contents.sections(had), await change.changes()
            if record.robots_is_known and letters and (before := await _letters(last, read_body)):
                audit.verdict_changes = [VerdictChange(*flip) for flip in verdict_flips(NAMES, before, letters)]
    audit.checks = checklist(record, audit, contents.tags, is_loss_known=is_loss_known)
    return audit


async def _letters(record: Record, read_body: ReadBody) -> str:
    """Give each well-known crawler's verdict by the last known rules, or nothing if none are known."""
    if len(record.verdicts) == len(NAMES):
        return record.verdicts
    rules = await rules_of(record, read_body)
    return await yielding(finding_letters(rules.robots)) if rules else ""


def _verdict(letter: str) -> str:
    verdict, is_root_open, _ = VERDICTS[letter]
    return "shut-out" if verdict == "partial" and not is_root_open else verdict


async def _sweeps_before(tenant: Tenant, result: Result) -> list[Record]:
    """Give the records that lead up to the last sweep that reached the site, so that an outage makes nothing new."""
    earlier = [each for each in await tenant.results.stored.history([result.domain]) if each.is_before(result)]
    if result.outcome != "failed":
        earlier = list(dropwhile(lambda each: each.outcome == "failed", earlier)) or earlier
    with suppress(Damaged, TooNew):
        return await latest_records(tenant, Earlier(tenant, earlier))
    return []


class Tally:
    """A problem is the same in two sweeps if its code and subject are, and for robots.txt its line's text."""

    def __init__(self, comparable_pages: Container[str] = ()) -> None:
        self._comparable_pages = comparable_pages
        self._groups: dict[_Kind, ProblemCount] = {}
        self._present, self._comparable = Seen(), Counter[_Kind]()
        self._repeats = Counter[str]()  # of the faults that a file has in several entries
        self._examples: list[tuple[str, Example]] = []

    async def add(self, batches: AsyncIterable[Found], before: Snapshot | None = None) -> None:
        async for place, findings in batches:
            comparable = [before is not None and self._could_find(before, each, place) for each in findings]
            keys = [_identity(each, place) for each in findings] if before else []
            firsts = self._present.first_sightings([f"{comparable[at]:d}{key}" for at, key in enumerate(keys)])
            for number, each in enumerate(findings):
                example = _count_in(self._groups, each)
                if comparable[number] and (firsts[number] or _is_of_entry(each, place)):
                    self._comparable[_kind(each)] += 1
                    if not firsts[number]:
                        self._repeats[keys[number]] += 1
                    self._examples += [(keys[number], example)] if example else []

    async def compare(self, earlier: AsyncIterable[Found], after: Snapshot) -> list[ProblemCount]:
        """Count what is new, and give what is mended. Neither is said of a file that one of the two did not see."""
        had, new = Seen(), self._comparable.copy()
        mended: dict[_Kind, ProblemCount] = {}
        async for place, findings in earlier:
            keys = [_identity(each, place) for each in findings]
            for each, key, is_first in zip(findings, keys, had.first_sightings(keys), strict=True):
                if f"1{key}" in self._present:
                    new[_kind(each)] -= (1 + self._repeats[key]) * is_first
                elif f"0{key}" not in self._present and self._could_find(after, each, place):
                    _count_in(mended, each)
        for kind, number in new.items():
            self._groups[kind].new = number
        for key, example in self._examples:
            example.is_new = key not in had
        return _worst_first(mended.values())

    def _could_find(self, site: Snapshot, found: Finding, place: str) -> bool:
        return found.subject in self._comparable_pages if place == PAGES else _could_find(site, found.code, place)

    def counts(self) -> list[ProblemCount]:
        return _worst_first(self._groups.values())


async def kept(batches: AsyncIterable[Found], findings: list[Finding]) -> AsyncIterator[Found]:
    """Pass the batches on, and add the first of each code to `findings`."""
    counts = Counter[str]()
    async for found in batches:
        for each in found.findings:
            counts[each.code] += 1
            if counts[each.code] <= MOST_KEPT:
                findings.append(each)
        yield found


def _identity(found: Finding, place: str) -> str:
    rule = _LINE_NUMBER.sub("", found.detail, 1) if not place and _LINE_NUMBER.search(found.detail) else ""
    if _is_of_entry(found, place) and found.code.endswith("-location"):
        rule = found.detail  # it is the entry's URL
    return f"{' '.join(_kind(found))} {url_key(found.subject)} {rule}"


def _is_of_entry(found: Finding, place: str) -> bool:
    """Whether it is one entry's fault, with the whole file as its subject."""
    return found.code in ENTRY_CODES and found.subject == place


def _kind(found: Finding) -> _Kind:
    """A problem stays the same when only its extent has changed."""
    return found.code, "" if found.code in BY_EXTENT else found.severity, found.cause


def _count_in(groups: dict[_Kind, ProblemCount], found: Finding) -> Example | None:
    """Gives its example, if it becomes one."""
    if (group := groups.get(kind := _kind(found))) is None:
        group = groups[kind] = ProblemCount(found.code, found.severity, cause=found.cause)
    group.count += 1
    if len(group.examples) == EXAMPLES:
        return None
    group.examples.append(Example(found.subject, found.detail))
    return group.examples[-1]


def _worst_first(groups: Iterable[ProblemCount]) -> list[ProblemCount]:
    return sorted(
        groups, key=lambda each: (SEVERITIES.index(each.severity), gravity_of(each.code), -each.count, each.code)
    )


def _could_find(site: Snapshot, code: str, place: str) -> bool:
    """Whether all that a problem depends on had been seen, so that its absence means something."""
    state = site.state
    assert state.robots
    is_maintenance_page = state.robots.state == "html" and not any(file.fetch.was_read for file in state.files.values())
    knows_rules = state.rules is not None and not is_maintenance_page
    if code in ("robots-html", "robots-failed"):
        return state.robots.tells_rules
    if code == "urls-lost":  # it is itself a change
        return True
    if not place:
        return knows_rules and (state.knows_roots or code != "sitemap-blocked")
    answer = state.files[place].fetch if place in state.files else state.misses.get(place)
    if code == "sitemap-failed" and answer and (answer.status or answer.fault):
        return True
    if code in _OF_ALL_SITEMAPS:
        return site.has_seen_all
    return site.has_seen(place) and (knows_rules or code != "blocked-url")


def not_checked(record: Record) -> Iterator[Notice]:
    """Say what the latest visit could not show, and what is checked as an earlier visit read it."""
    yield from _unseen(record)
    if record.carried_robots and record.carried_robots.fetched_at:
        when = utc_text(record.carried_robots.fetched_at)
        yield notice("earlier-rules", when=when)
    if times := {read.url: read.fetched_at for read in record.carried if read.fetched_at}:
        sitemaps, when = count(len(times), "sitemap"), utc_text(min(times.values()))
        yield notice("earlier-reads", sitemaps=sitemaps, when=when)
    yield from page_notices(record)


def _unseen(record: Record) -> Iterator[Notice]:
    if record.robots == "unreachable":
        yield notice("unreachable/anew" if record.carried_robots else "unreachable")
        return
    if not record.robots_is_known or record.robots_fetch.fault:
        yield notice("unknown-rules/audit")
    if not record.sitemaps:
        yield notice("no-sitemaps/anew" if record.carried else "no-sitemaps/audit")
    carried = {read.url for read in record.carried}
    causes, options = Counter[str](), Counter[str]()
    for each in record.sitemaps:
        if each.url in carried:
            continue
        if each.skipped in _SKIPPING_OPTIONS and (each.source != "guess" or each.was_read):
            options[_SKIPPING_OPTIONS[each.skipped]] += 1
        elif each.skipped == "disallowed" and each.source != "guess":
            causes["blocked for Sitesweep by robots.txt"] += 1
        elif each.fault == "limit":
            causes["past a limit of size or time"] += 1
        elif each.fault and not each.was_read and each.fault != "not-found":
            causes[UNREAD] += 1
    for cause, number in causes.items():
        yield notice("sitemaps-not-checked", sitemaps=count(number, "sitemap"), cause=cause)
    for option, number in options.items():
        yield notice("sitemaps-not-checked/option", sitemaps=count(number, "sitemap"), option=option)
