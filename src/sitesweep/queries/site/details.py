"""All that a domain's page shows."""

from typing import NamedTuple

from sitesweep.contracts.audits import ProblemCount
from sitesweep.contracts.records import Record, SitemapFetch
from sitesweep.formats.robots.text import robots_text
from sitesweep.ledger.results import Result
from sitesweep.queries.agents import AgentSet, agent_rows
from sitesweep.queries.audit.problems import findings_of
from sitesweep.queries.audit.sites import Tally, not_checked
from sitesweep.queries.rows import AgentRow
from sitesweep.queries.site.differences import Differences, differences
from sitesweep.queries.site.treatment import Treatment, treatment_of
from sitesweep.queries.site.waiting import TimeLimit
from sitesweep.queries.updating import all_updated
from sitesweep.tenant import Tenant

SECONDS, SECONDS_AT_LENGTH = 0.04, 15  # for the problems, and again for the changes
SMALL_URLS, SMALL_FILES = 2000, 10


class Problems(NamedTuple):
    counts: list[ProblemCount]  # the worst first
    is_whole: bool  # else the time ran out
    not_checked: list[str]


class DomainDetails(NamedTuple):
    result: Result
    record: Record
    lines: list[str]  # of robots.txt
    verdicts: list[AgentRow]
    treatment: Treatment
    problems: Problems
    sitemaps: list[SitemapFetch]  # each index before its children
    faulty_sitemaps: list[SitemapFetch]
    history: list[Result]
    changes: Differences | None  # None if no sweep came before it


async def domain_details(tenant: Tenant, result: Result, *, at_length: bool) -> DomainDetails:
    record = await tenant.archive.record(result)
    history = await all_updated(tenant, await tenant.results.history([result.domain]))
    earlier = [each for each in history if each.is_before(result) and not result.is_poll]
    is_small = all(
        each.url_count <= SMALL_URLS and each.sitemap_count <= SMALL_FILES for each in (result, *earlier[:1])
    )
    seconds = SECONDS_AT_LENGTH if at_length or is_small else SECONDS
    robots = await tenant.archive.body(record.robots_fetch) if record.robots == "found" else b""
    tally, limit, sitemaps = Tally(), TimeLimit(tenant, seconds), record.sitemap_tree()
    await tally.add(limit.of(findings_of(record, tenant.archive.body)))
    return DomainDetails(
        result=result,
        record=record,
        lines=robots_text(robots).removesuffix("\n").split("\n") if robots else [],
        verdicts=await agent_rows(tenant, result, AgentSet()),
        treatment=await treatment_of(record, robots),
        problems=Problems(tally.counts(), not limit.was_reached, list(not_checked(record))),
        sitemaps=sitemaps,
        faulty_sitemaps=[each for each in sitemaps if each.fault],
        history=history,
        changes=await differences(tenant, result, earlier, seconds) if earlier else None,
    )
