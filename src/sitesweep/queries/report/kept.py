"""The figures of a job that outlive its results."""

import gzip
import zlib

from msgspec import structs

from sitesweep.contracts import keys
from sitesweep.contracts.reports import JobFigures, Report, ReportQuery, Tally
from sitesweep.contracts.stored import dump, parse
from sitesweep.errors import Damaged
from sitesweep.queries.agents import AgentSet
from sitesweep.queries.jobs import is_pruned
from sitesweep.queries.report.counting import Budget, Wanted, count
from sitesweep.queries.report.groups import MAX_BREAKDOWNS, NONE, OTHERS
from sitesweep.tenant import Tenant


class NotKept(Exception):
    """Says what the kept figures lack."""


async def keep_figures(tenant: Tenant, job_id: str, budget: Budget) -> bool:
    """Before the first removal from a job. Gives False if the budget ran out first."""
    key = keys.job_figures(job_id)
    if await tenant.store.head(key) or await is_pruned(tenant, job_id):
        return True
    reports, _ = await count(tenant, key, [Wanted([ReportQuery(job=job_id)], by_all=True)], budget)
    if reports:
        # A second prune may have counted while the first was removing, but it cannot then be first to write.
        await tenant.store.put(key, gzip.compress(dump(JobFigures(report=reports[0])), 6), if_absent=True)
        await tenant.store.sync()
    return bool(reports)


async def kept_report(tenant: Tenant, query: ReportQuery) -> Report:
    """Raises `NotKept`."""
    if query.unique_hosts or query.named or len(query.labels) > 1 or (query.labels and query.by):
        raise NotKept("its counts were kept only in total, and for one label at a time")
    data = await tenant.store.get(key := keys.job_figures(str(query.job)))
    if data is None:
        raise NotKept("its counts were not kept")
    try:
        report = parse(key, gzip.decompress(data), JobFigures).report
    except (OSError, EOFError, zlib.error) as error:
        raise Damaged(key, error) from None
    for name, value in query.labels.items():
        tallies = _breakdown(report, name)
        if name in ("rank", "tld") or (value not in tallies and OTHERS in tallies):
            raise NotKept(f"its counts were not kept for that value of {name!r}")
        report.total, report.by, report.unlabelled = tallies.get(value, Tally()), {}, {}
    if query.by:
        report.by, report.unlabelled = {name: _breakdown(report, name) for name in query.by}, {}
    report.query = query
    if query.agents:
        _narrow(report, [each.name for each in AgentSet(query.agents).crawlers])
    return report


def _breakdown(report: Report, name: str) -> dict[str, Tally]:
    if name in report.by:
        return report.by[name] | ({NONE: report.unlabelled[name]} if name in report.unlabelled else {})
    if len(report.by) >= MAX_BREAKDOWNS:
        raise NotKept(f"its counts were not kept by {name!r}")
    return {NONE: structs.replace(report.total)}


def _narrow(report: Report, agents: list[str]) -> None:
    groups = (tally for tallies in (*report.by.values(), report.unlabelled) for tally in tallies.values())
    for tally in filter(lambda tally: tally.agents, (report.total, *groups)):
        shares = {each.agent: each for each in tally.agents}
        if lacking := [agent for agent in agents if agent not in shares]:
            raise NotKept(f"its counts were not kept for {lacking[0]}")
        tally.agents = [shares[agent] for agent in agents]
