"""What a page shows of one domain, within a time that a page can wait: its crawlers, problems and changes."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import AsyncIterable, AsyncIterator, Mapping, Sequence
from typing import NamedTuple, TypeVar

from sitesweep.answers.audit.access import AUDITED_AGENT, fetch_findings
from sitesweep.answers.audit.other_sites import OtherSites
from sitesweep.answers.audit.problems import Found, stored_findings
from sitesweep.answers.audit.sites import Tally, not_checked
from sitesweep.answers.current import current_record
from sitesweep.answers.history import Earlier, SitemapSweeps, pair_of_sweeps
from sitesweep.answers.listed_urls import PageTally, tally_pages
from sitesweep.answers.report.lookups import named_agents
from sitesweep.answers.rows import AgentRow, ChangeRow
from sitesweep.answers.tables.agents import AgentSet, agent_rows
from sitesweep.answers.tables.changes import rule_changes, url_changes
from sitesweep.contracts.audits import ProblemCount
from sitesweep.contracts.records import Record, SitemapFetch
from sitesweep.core.budget import Budget
from sitesweep.core.errors import Notice
from sitesweep.formats.crawlers import NAMES, POSITIONS, finding_letters
from sitesweep.formats.identity import clean_url
from sitesweep.formats.problems import SEVERITIES, Severity
from sitesweep.formats.robots import parsing, yielding
from sitesweep.formats.robots.lines import robots_text
from sitesweep.sites.answers import without_idle_guesses
from sitesweep.sites.compare import Gap
from sitesweep.sites.defects import is_broken, noted_errors
from sitesweep.sites.records import sitemap_tree
from sitesweep.storage.ledger.results import Result
from sitesweep.storage.tenant import Tenant

MOST_OTHER_NAMES = 100
_WORST_FIRST = "brhpa"
_BY_PATH = "rp"  # two crawlers with such a letter may still have different rules

SECONDS, SECONDS_AT_LENGTH = 0.04, 15  # for the problems, and again for the pages and for the changes
SMALL_URLS, SMALL_FILES = 2000, 10

T = TypeVar("T")
URLS_SHOWN = 50  # of each kind
SWEEPS_LOOKED_AT = 30
BATCH_STEPS = 0.1  # most batches of rows need no trip to the store
KINDS = ("url-removed", "url-added", "url-modified")
_OF_ITS_SUBJECT = ("sitemap-blocked", "sitemap-failed")  # these may be found in another place than their file


class _Cutoff:
    """Ends a stream of batches once its time is spent, and remembers whether it did."""

    def __init__(self, tenant: Tenant, seconds: float) -> None:
        self._budget, self.is_whole = Budget(tenant.settings, seconds=seconds), True

    async def of(self, batches: AsyncIterable[T]) -> AsyncIterator[T]:
        async for batch in batches:
            yield batch
            self._budget.spend(BATCH_STEPS)
            if self._budget.is_spent:
                self.is_whole = False
                return
            await asyncio.sleep(0)


class PolledChanges(NamedTuple):
    """The changes that polls have reported, which a sweep beside them need not list again."""

    # The last time for each, by the `change` of its row and a cleaned URL, a line of a diff, or a crawler's verdict.
    times: Mapping[tuple[str, str], int]

    def include(self, row: ChangeRow, since: Result) -> bool:
        """Whether they reported all of a row after the sweep that it compares with."""
        if not self.times:
            return False
        if row.change == "robots":
            subjects = changed_lines(row.diff or "")
        else:
            subjects = [f"{row.subject} {row.after}" if row.change == "agent-verdict" else clean_url(row.subject)]
        return all(self.times.get((row.change, each), 0) > since.collected_at for each in subjects)


def changed_lines(diff: str) -> list[str]:
    return [line for line in diff.split("\n") if line.startswith(("+", "-"))]


class Differences(NamedTuple):
    """What a sweep found changed. `rules` and `urls` leave out what the polls list, and `counts` does not."""

    rules_since: Result | None  # None if they could not be compared
    rules: list[ChangeRow]
    urls_since: Result | None
    counts: Counter[str]
    polled: Counter[str]  # the rows that were left out, by `change`
    urls: dict[str, list[ChangeRow]]  # the first of each kind
    is_whole: bool  # else the time ran out
    gaps: list[Gap]
    knows_rules: bool  # the later sweep does


async def differences(
    tenant: Tenant, result: Result, earlier: Sequence[Result], polls: PolledChanges, seconds: float
) -> Differences:
    pair = await pair_of_sweeps(tenant, result, Earlier(tenant, earlier), SitemapSweeps(tenant))
    rules_since, all_rules = await rule_changes(tenant, pair, AgentSet())
    rules = [row for row in all_rules if not (rules_since and polls.include(row, rules_since))]
    polled = Counter(row.change for row in all_rules if row not in rules)
    urls_since = await _last_to_see_urls(tenant, earlier) if _saw_urls(pair.record) else None
    counts, urls = Counter[str](), {kind: list[ChangeRow]() for kind in KINDS}
    cutoff = _Cutoff(tenant, seconds)
    if pair.urls and urls_since:
        async for rows in cutoff.of(url_changes(tenant, pair.urls, pair.gaps)):
            for row in rows:
                counts[row.change] += 1
                if polls.include(row, urls_since):
                    polled[row.change] += 1
                elif len(urls[row.change]) < URLS_SHOWN:
                    urls[row.change].append(row)
    return Differences(
        rules_since, rules, urls_since, counts, polled, urls, cutoff.is_whole, pair.gaps, pair.record.robots_is_known
    )


def _saw_urls(record: Record) -> bool:
    """Some, or that there are none."""
    return any(each.has_pages for each in record.sitemaps) or (bool(record.sitemaps) and record.outcome == "ok")


async def _last_to_see_urls(tenant: Tenant, earlier: Sequence[Result]) -> Result | None:
    for each in [each for each in earlier if each.outcome != "failed"][:SWEEPS_LOOKED_AT]:
        if each.url_count or _saw_urls(await tenant.archive.record(each)):
            return each
    return next((each for each in earlier if each.url_count), None)


class Treatment(NamedTuple):
    usual: str  # the letter of a crawler that is not named; empty if the rules are unknown
    differing: list[tuple[str, list[str]]]  # each letter, in lower case, with its crawlers
    more_names: int = 0  # that the file has, and that were not judged


async def treatment_of(record: Record, data: bytes) -> Treatment:
    """Find what a robots.txt says to crawlers at large, and which of them it treats otherwise."""
    if not record.verdicts:
        return Treatment("", [])
    robots = await yielding(parsing(data))
    others = [name for key, name in named_agents(robots).items() if key not in POSITIONS]
    if not (letters := await yielding(finding_letters(robots, ("*", *others[:MOST_OTHER_NAMES])))):
        return Treatment("", [])
    usual, groups = letters[0].lower(), {letter: list[str]() for letter in _WORST_FIRST}
    for name, letter in (*zip(NAMES, record.verdicts, strict=False), *zip(others, letters[1:], strict=False)):
        has_own_rules = letter.isupper() and robots.groups_for(name) != robots.groups_for("*")
        if letter.lower() != usual or (usual in _BY_PATH and has_own_rules):
            groups[letter.lower()].append(name)
    return Treatment(usual, [each for each in groups.items() if each[1]], max(0, len(others) - MOST_OTHER_NAMES))


class SitemapReport(NamedTuple):
    fetch: SitemapFetch  # its last answer
    problems: list[ProblemCount]  # its errors and warnings, the worst first
    earlier_read: SitemapFetch | None  # that stands, if that answer gave nothing

    @property
    def has_error(self) -> bool:
        return any(each.severity == "error" for each in self.problems)

    @property
    def is_troubled(self) -> bool:
        return bool(self.problems or self.fetch.fault)


class Problems(NamedTuple):
    counts: list[ProblemCount]  # the worst first
    sitemaps: list[SitemapReport]  # the same problems by file, each index before its children
    is_whole: bool  # else the time ran out
    not_checked: list[Notice]

    @property
    def codes_of_sitemaps(self) -> set[str]:
        return {problem.code for sitemap in self.sitemaps for problem in sitemap.problems}

    @property
    def troubled_sitemaps(self) -> list[SitemapReport]:
        """Those with errors, then those that were not read whole, then those with warnings."""
        troubled = (each for each in self.sitemaps if each.is_troubled)
        return sorted(troubled, key=lambda each: (not each.has_error, not each.fetch.fault))

    @property
    def other_sitemaps(self) -> list[SitemapReport]:
        return [each for each in self.sitemaps if not each.is_troubled]


class _FileTallies:
    """Counts the errors and warnings of each sitemap, as they pass."""

    def __init__(self) -> None:
        self._counts = defaultdict[str, Counter[tuple[Severity, str, str]]](Counter)

    async def counting(self, batches: AsyncIterable[Found]) -> AsyncIterator[Found]:
        async for found in batches:
            for each in found.findings:
                url = each.subject if each.code in _OF_ITS_SUBJECT else found.place
                if each.severity != "notice":
                    self._counts[url][each.severity, each.code, each.cause] += 1
            yield found

    async def not_yet_found(self, sitemaps: Sequence[SitemapFetch]) -> AsyncIterator[Found]:
        """Give what the record itself says of these files, where the audit has not got to it."""
        for sitemap in filter(is_broken, sitemaps):
            codes = {code for _, code, _ in self._counts[sitemap.url]}
            known = noted_errors(sitemap) if sitemap.was_read else fetch_findings(sitemap)
            yield Found(sitemap.url, [each for each in known if each.code not in codes])

    def of(self, url: str) -> list[ProblemCount]:
        if url not in self._counts:
            return []
        counts = sorted(self._counts[url].items(), key=lambda item: (SEVERITIES.index(item[0][0]), -item[1]))
        return [ProblemCount(code, severity, number, cause=cause) for (severity, code, cause), number in counts]


async def _problems(record: Record, tenant: Tenant, seconds: float) -> Problems:
    """Audit the stored files, which can hold millions of URLs, as far as the time allows."""
    sitemaps = without_idle_guesses(sitemap_tree(record))
    tally, files, cutoff = Tally(), _FileTallies(), _Cutoff(tenant, seconds)
    await tally.add(files.counting(cutoff.of(stored_findings(tenant, record, AUDITED_AGENT, OtherSites(tenant, None)))))
    if not cutoff.is_whole:
        await tally.add(files.counting(files.not_yet_found(sitemaps)))
    carried = {read.url: read for read in reversed(record.carried)}
    reports = [
        SitemapReport(each, files.of(each.url), None if each.was_read else carried.get(each.url)) for each in sitemaps
    ]
    return Problems(tally.counts(), reports, cutoff.is_whole, list(not_checked(record)))


class DomainDetails(NamedTuple):
    result: Result
    record: Record
    lines: list[str]  # of robots.txt
    verdicts: list[AgentRow]
    treatment: Treatment
    problems: Problems
    pages: PageTally | None
    sweeps: list[Result]  # the newest first
    sweep: Result | None  # the result itself, or for a poll the last sweep
    changes: Differences | None  # of that sweep; None if none came before it


async def domain_details(
    tenant: Tenant, result: Result, polls: PolledChanges, *, job: str | None, at_length: bool
) -> DomainDetails:
    record = await current_record(tenant, result, job)
    sweeps = await tenant.results.history([result.domain])
    sweep = next(iter(sweeps), None) if result.is_poll else result
    earlier = [each for each in sweeps if sweep and each.is_before(sweep)]
    # A sweep of robots.txt alone has no URLs of its own, but may carry millions.
    sizes = [(each.url_count, each.sitemap_count) for each in (result, sweep or result, *earlier[:1])]
    sizes.append((sum(read.url_count for read in record.carried), len(record.carried)))
    is_small = all(urls <= SMALL_URLS and files <= SMALL_FILES for urls, files in sizes)
    seconds = SECONDS_AT_LENGTH if at_length or is_small else SECONDS
    robots = await tenant.archive.body(record.robots_fetch) if record.robots == "found" else b""
    return DomainDetails(
        result=result,
        record=record,
        lines=robots_text(robots).removesuffix("\n").split("\n") if robots else [],
        verdicts=await agent_rows(tenant, result, AgentSet()),
        treatment=await treatment_of(record, robots),
        problems=await _problems(record, tenant, seconds),
        pages=await tally_pages(tenant, record, seconds),
        sweeps=sweeps,
        sweep=sweep,
        changes=await differences(tenant, sweep, earlier, polls, seconds) if sweep and earlier else None,
    )
