"""What has changed in one sweep of a domain, and against which earlier sweeps."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from sitesweep.contracts.records import Record
from sitesweep.ledger.results import Result
from sitesweep.queries.agents import AgentSet
from sitesweep.queries.changes import rule_changes, url_changes
from sitesweep.queries.comparison import compare
from sitesweep.queries.coverage import Gap
from sitesweep.queries.rows import ChangeRow
from sitesweep.queries.site.waiting import TimeLimit
from sitesweep.tenant import Tenant

URLS_SHOWN = 50  # of each kind
SWEEPS_LOOKED_AT = 30
KINDS = ("url-removed", "url-added", "url-modified")


class Differences(NamedTuple):
    rules_since: Result | None  # None if they could not be compared
    rules: list[ChangeRow]
    urls_since: Result | None
    counts: Counter[str]
    urls: dict[str, list[ChangeRow]]  # the first of each kind
    is_whole: bool  # else the time ran out
    gaps: list[Gap]


async def differences(tenant: Tenant, result: Result, earlier: Sequence[Result], seconds: float) -> Differences:
    comparison = await compare(tenant, result, earlier, None)
    rules_since, rules = await rule_changes(tenant, comparison, AgentSet())
    urls_since = await _last_to_see_urls(tenant, earlier) if _saw_urls(comparison.record) else None
    counts, urls, limit = Counter[str](), {kind: list[ChangeRow]() for kind in KINDS}, TimeLimit(tenant, seconds)
    if comparison.urls and urls_since:
        async for rows in limit.of(url_changes(tenant, comparison.urls, comparison.gaps)):
            for row in rows:
                counts[row.change] += 1
                if counts[row.change] <= URLS_SHOWN:
                    urls[row.change].append(row)
    return Differences(rules_since, rules, urls_since, counts, urls, not limit.was_reached, comparison.gaps)


def _saw_urls(record: Record) -> bool:
    """Some, or that there are none."""
    return any(each.has_pages for each in record.sitemaps) or (bool(record.sitemaps) and record.outcome == "ok")


async def _last_to_see_urls(tenant: Tenant, earlier: Sequence[Result]) -> Result | None:
    for each in [each for each in earlier if each.outcome != "failed"][:SWEEPS_LOOKED_AT]:
        if each.url_count or _saw_urls(await tenant.archive.record(each)):
            return each
    return next((each for each in earlier if each.url_count), None)
