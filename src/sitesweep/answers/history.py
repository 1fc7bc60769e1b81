"""A domain's sweeps: finding them, and choosing those to compare. `sites.compare` does the comparing."""

from collections.abc import AsyncIterator, Callable, Sequence
from itertools import dropwhile, groupby
from typing import NamedTuple

import msgspec

from sitesweep.contracts.exports import Query
from sitesweep.contracts.jobs import JobOptions
from sitesweep.contracts.records import Record
from sitesweep.core.batches import batched
from sitesweep.sites.compare import Comparison, Gap, Snapshot, compare
from sitesweep.sites.records import saw_everything
from sitesweep.storage.ledger.results import Place, Result, Selection
from sitesweep.storage.tenant import Tenant

HISTORIES_AT_ONCE = 100
SWEEPS_BACK = 30
FIRST_READ = 2  # the nearest sweep, and one more to tell whether it is the only one


async def sweeps_of(tenant: Tenant, domains: Sequence[str]) -> dict[str, list[Result]]:
    """Give each domain's sweeps, the newest first."""
    results = await tenant.results.stored.history(domains)
    return {domain: list(own) for domain, own in groupby(results, lambda result: result.domain)}


class Earlier:
    """A domain's sweeps before some moment, the newest first.

    Most answers need only the nearest. The others are read when someone goes back that far, so that a table of all jobs
    does not read each domain's whole history once for each job.
    """

    def __init__(self, tenant: Tenant, known: Sequence[Result], *, is_whole: bool = True) -> None:
        """Unless it `is_whole`, `known` has at least the nearest."""
        self._tenant, self._known, self._is_whole = tenant, list(known), is_whole
        self.nearest = known[0] if known else None

    @classmethod
    async def than(cls, tenant: Tenant, domain: str, place: Place) -> "Earlier":
        known = await tenant.results.stored.before(domain, place, FIRST_READ)
        return cls(tenant, known, is_whole=len(known) < FIRST_READ)

    async def __aiter__(self) -> AsyncIterator[Result]:
        at = 0
        while at < len(self._known) or await self._read_more():
            yield self._known[at]
            at += 1

    async def _read_more(self) -> bool:
        if self._is_whole:
            return False
        last, limit = self._known[-1], SWEEPS_BACK * len(self._known)  # so a long way back takes few reads
        more = await self._tenant.results.stored.before(last.domain, last.place, limit)
        self._known += more
        self._is_whole = len(more) < limit
        return bool(more)

    async def first(self, is_wanted: Callable[[Result], object]) -> Result | None:
        async for each in self:
            if is_wanted(each):
                return each
        return None

    async def any_listed(self, urls: int) -> bool:
        """Whether any listed that many URLs."""
        if any(each.url_count >= urls for each in self._known):
            return True
        if self._is_whole:
            return False
        last = self._known[-1]
        return bool(await self._tenant.results.stored.before(last.domain, last.place, 1, fewest_urls=urls))


class History(NamedTuple):
    result: Result
    earlier: Earlier  # or `from_job` and those before it, if the query names one
    is_only_sweep: bool


async def histories(tenant: Tenant, query: Query, after: str) -> AsyncIterator[History]:
    """Give each result with the sweeps that it is compared with. For a poll, give its domain's last sweep."""
    async for page in tenant.results.stored.pages(Selection.of(query), after):
        for some in batched(page, HISTORIES_AT_ONCE):
            found = await _histories_of(tenant, query, some)
            # Each domain's own result, and the one before it, with which most tables compare it.
            recent = (each for own in found for each in (own.result, own.earlier.nearest) if each)
            tenant.archive.expect((each.domain, each.job_id) for each in recent)
            for history in found:
                yield history


async def _histories_of(tenant: Tenant, query: Query, results: Sequence[Result]) -> list[History]:
    """Only a job's own table is made again for each job, so the others may as well read whole histories."""
    domains, previous = [result.domain for result in results], {}
    if query.job and not (query.from_job or query.whole_list):
        previous = {each.domain: each for each in await tenant.results.stored.previous(query.job, domains)}
    others = [domain for domain in domains if domain not in previous]
    by_domain, found = await sweeps_of(tenant, others) if others else {}, []
    for result in results:
        if result.domain in previous:
            found.append(History(result, Earlier(tenant, [previous[result.domain]], is_whole=False), False))
            continue
        sweeps = by_domain.get(result.domain, [])
        if all(each.job_id != result.job_id for each in sweeps):  # a poll, or removed since the page was read
            if query.job or not sweeps:
                continue
            result = sweeps[0]._replace(label_text=result.label_text)
        rest = [each for each in sweeps if each.job_id != result.job_id]
        if query.from_job:
            earlier = list(dropwhile(lambda each: each.job_id != query.from_job, rest))
        else:
            earlier = [each for each in rest if each.is_before(result)]
        found.append(History(result, Earlier(tenant, earlier), not rest))
    return found


async def latest_records(tenant: Tenant, sweeps: Earlier) -> list[Record]:
    """Load these sweeps, back to the last that saw everything. Gives them the oldest first."""
    records: list[Record] = []
    async for result in sweeps:
        records.append(await tenant.archive.record(result))
        if saw_everything(records[-1]) or len(records) == SWEEPS_BACK:
            break
    return records[::-1]


class SitemapSweeps:
    """Tells the sweeps that were asked to read sitemaps from those of robots.txt alone."""

    def __init__(self, tenant: Tenant) -> None:
        self._tenant = tenant
        self._reads_sitemaps: dict[str, bool] = {}

    async def latest(self, result: Result, earlier: Earlier) -> tuple[Result, Earlier]:
        """Give the newest such sweep, with those before it. If there is none, give these as they are."""
        sweeps = [result, *[each async for each in earlier]]
        for at, each in enumerate(sweeps):
            if await self.is_one(each):
                return each, Earlier(self._tenant, sweeps[at + 1 :])
        return result, earlier

    async def is_one(self, result: Result) -> bool:
        if result.job_id not in self._reads_sitemaps:
            job = await self._tenant.jobs.context(result.job_id)
            options = msgspec.json.decode(job.options, type=JobOptions) if job else JobOptions()
            self._reads_sitemaps[result.job_id] = options.sitemaps != "none"
        return self._reads_sitemaps[result.job_id]


class UrlComparison(NamedTuple):
    result: Result  # the sweep whose URLs are compared with those before it
    record: Record
    comparison: Comparison


class SweepPair(NamedTuple):
    """A sweep, and what it is compared with."""

    result: Result
    record: Record
    earlier: Earlier
    urls: UrlComparison | None
    gaps: list[Gap]
    is_of_rules_only: bool = False  # neither side was asked to read sitemaps


async def pair_of_sweeps(
    tenant: Tenant, result: Result, earlier: Earlier, sweeps: SitemapSweeps, *, looks_back: bool = False
) -> SweepPair:
    """With `looks_back`, a sweep of robots.txt alone does not hide the changes of URLs in the sweep before it."""
    record = await tenant.archive.record(result)
    if not earlier.nearest:
        return SweepPair(result, record, earlier, None, [Gap(result.domain, before="no-earlier-sweep")])
    gaps, robots = [], record.robots_fetch
    if not record.robots_is_known:
        gaps.append(Gap(robots.url, after=robots.fault or record.robots))
    elif not await earlier.first(has_rules):
        gaps.append(Gap(robots.url, before="not-read"))
    of_urls, before_it = await sweeps.latest(result, earlier) if looks_back else (result, earlier)
    if not (await sweeps.is_one(of_urls) or await sweeps.is_one(earlier.nearest)):
        return SweepPair(result, record, earlier, None, gaps, is_of_rules_only=True)
    if of_urls is not result or (not record.sitemaps and record.robots != "unreachable"):
        gaps.append(Gap(result.domain, after="sitemaps-none"))
    if not before_it.nearest:
        return SweepPair(result, record, earlier, None, gaps)
    own = record if of_urls is result else await tenant.archive.record(of_urls)
    before = Snapshot.of(await latest_records(tenant, before_it))
    comparison = compare(before, before.after(own))
    if own.robots == "html" and not own.sitemap_count and any(file.reads for file in before.state.files.values()):
        gaps.append(Gap(own.robots_fetch.url, after="html"))
    return SweepPair(result, record, earlier, UrlComparison(of_urls, own, comparison), gaps + comparison.gaps)


def has_rules(result: Result) -> bool:
    """A file that was found has no verdicts if it broke off, or they were past the limit on work."""
    return bool(result.verdicts) or result.robots == "found"


async def latest_gaps(tenant: Tenant, result: Result) -> list[Gap]:
    """Give what `changes` could not compare in this result's sweep."""
    if result.is_poll:
        return []
    earlier = await Earlier.than(tenant, result.domain, result.place)
    return (await pair_of_sweeps(tenant, result, earlier, SitemapSweeps(tenant))).gaps if earlier.nearest else []
