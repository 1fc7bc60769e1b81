"""Choosing the sweeps of a domain to compare, and finding what cannot be."""

from collections.abc import Sequence
from typing import NamedTuple

import msgspec

from sitesweep.collect.carry import list_is_unseen
from sitesweep.contracts.jobs import JobOptions
from sitesweep.contracts.records import Record
from sitesweep.ledger.results import Result
from sitesweep.queries.coverage import Coverage, Gap, coverage_as_of
from sitesweep.tenant import Tenant


class SitemapSweeps:
    """Tells the sweeps that were asked to read sitemaps from those of robots.txt alone."""

    def __init__(self, tenant: Tenant) -> None:
        self._tenant = tenant
        self._reads_sitemaps: dict[str, bool] = {}

    async def latest(self, result: Result, earlier: Sequence[Result]) -> tuple[Result, Sequence[Result]]:
        """Give the newest such sweep, with those before it. If there is none, give these as they are."""
        sweeps = [result, *earlier]
        for at, each in enumerate(sweeps):
            if each.job_id not in self._reads_sitemaps:
                job = await self._tenant.jobs.context(each.job_id)
                options = msgspec.json.decode(job.options, type=JobOptions) if job else JobOptions()
                self._reads_sitemaps[each.job_id] = options.sitemaps != "none"
            if self._reads_sitemaps[each.job_id]:
                return each, sweeps[at + 1 :]
        return result, earlier


class UrlComparison(NamedTuple):
    result: Result
    record: Record
    before: Coverage
    after: Coverage


class Comparison(NamedTuple):
    result: Result
    record: Record
    earlier: Sequence[Result]  # newest first
    urls: UrlComparison | None
    gaps: list[Gap]


async def compare(
    tenant: Tenant, result: Result, earlier: Sequence[Result], sweeps: SitemapSweeps | None
) -> Comparison:
    """With `sweeps`, a sweep of robots.txt alone does not hide the changes of URLs in the sweep before it."""
    record = await tenant.archive.record(result)
    if not earlier:
        return Comparison(result, record, earlier, None, [Gap(result.domain, before="no-earlier-sweep")])
    gaps, robots = [], record.robots_fetch
    if not record.robots_is_known:
        gaps.append(Gap(robots.url, after=robots.fault or record.robots))
    elif not any(map(has_rules, earlier)):
        gaps.append(Gap(robots.url, before="not-read"))
    of_urls, before_it = await sweeps.latest(result, earlier) if sweeps else (result, earlier)
    if of_urls is not result or (not record.sitemaps and record.robots != "unreachable"):
        gaps.append(Gap(result.domain, after="sitemaps-none"))
    if not before_it:
        return Comparison(result, record, earlier, None, gaps)
    own = record if of_urls is result else await tenant.archive.record(of_urls)
    before = await coverage_as_of(tenant, before_it)
    after = before.after(own)
    if own.robots == "html" and list_is_unseen(own) and any(each.reads for each in before.sitemaps.values()):
        gaps.append(Gap(own.robots_fetch.url, after="html"))
    return Comparison(result, record, earlier, UrlComparison(of_urls, own, before, after), gaps + after.gaps)


def has_rules(result: Result) -> bool:
    """A file that was found has no verdicts if it broke off, or they were past the limit on work."""
    return bool(result.verdicts) or result.robots == "found"


async def latest_gaps(tenant: Tenant, result: Result) -> list[Gap]:
    """Give what `changes` could not compare in this result's sweep."""
    if result.is_poll:
        return []
    earlier = [each for each in await tenant.results.history([result.domain]) if each.is_before(result)]
    return (await compare(tenant, result, earlier, None)).gaps if earlier else []
