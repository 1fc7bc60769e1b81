"""The report on one job, or on each domain's latest result.

Before a job is pruned, `keep_figures` saves its counts. Its report then comes from those, as far as they can answer.
"""

import gzip
import zlib
from collections.abc import Iterator, Sequence
from copy import deepcopy

from msgspec import structs

from sitesweep.answers.families import own_standing, part_swept_by
from sitesweep.answers.jobs import find_job, is_pruned, sweep_id
from sitesweep.answers.notes import missing_from, missing_notices
from sitesweep.answers.report.counting import Counted, Wanted, budget_for, count, stamp_of
from sitesweep.answers.report.groups import OTHERS
from sitesweep.answers.report.tallies import MAX_BREAKDOWNS, breakdown_of, every_tally
from sitesweep.answers.tables.agents import AgentSet
from sitesweep.contracts import keys
from sitesweep.contracts.jobs import UNCAPTURED
from sitesweep.contracts.reports import AnyShare, JobFigures, Report, ReportQuery, Tally
from sitesweep.contracts.stored import dump, parse
from sitesweep.core import clock
from sitesweep.core.budget import Budget
from sitesweep.core.errors import Damaged, Notice, Refused, add_notes, notice
from sitesweep.formats.crawlers import crawler_named
from sitesweep.formats.ranks import rank_range
from sitesweep.storage.ledger.jobs import Job
from sitesweep.storage.ledger.results import NONE
from sitesweep.storage.ledger.visits import REMOVALS
from sitesweep.storage.tenant import Tenant
from sitesweep.storage.upgrade.release_0_2 import mark_unkept_figures

JOBS_NAMED = 3  # in a note
RECOUNT_MS = 10 * 60_000


class NotKept(Exception):
    """Says what the kept figures lack."""


async def keep_figures(tenant: Tenant, job_id: str, budget: Budget | None) -> bool:
    """Save a job's counts, before the first removal from it. Gives False if the budget ran out first."""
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
    """Make a pruned job's report from its saved counts. Raises `NotKept` if they cannot answer this query."""
    if query.unique_hosts or query.named or len(query.labels) > 1 or (query.labels and query.by):
        raise NotKept("its counts were kept only in total, and for one label at a time")
    if query.bands:
        raise NotKept("its counts were kept only for the usual rank bands")
    data = await tenant.store.get(key := keys.job_figures(str(query.job)))
    if data is None:
        raise NotKept("its counts were not kept")
    try:
        report = parse(key, gzip.decompress(data), JobFigures).report
    except (OSError, EOFError, zlib.error) as error:
        raise Damaged(key, error) from None
    if report.crawler_list_sha256 is None:
        mark_unkept_figures(every_tally(report))
    for tally in every_tally(report):
        for each in tally.agents:
            each.may_ignore_robots = crawler_named(each.agent).may_ignore_robots
    for name, value in query.labels.items():
        tallies = _breakdown(report, name)
        if name == "rank" and (ranks := rank_range(value)):
            value = next((band for band in tallies if rank_range(band) == ranks), value)
        if value not in tallies and (name == "rank" or OTHERS in tallies):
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
        return breakdown_of(report, name)
    if len(report.by) >= MAX_BREAKDOWNS:
        raise NotKept(f"its counts were not kept by {name!r}")
    return {NONE: deepcopy(report.total)}


def _narrow(report: Report, agents: list[str]) -> None:
    for tally in filter(lambda tally: tally.agents, every_tally(report)):
        shares = {each.agent: each for each in tally.agents}
        if lacking := [agent for agent in agents if agent not in shares]:
            raise NotKept(f"its counts were not kept for {lacking[0]}")
        tally.agents = [shares[agent] for agent in agents]
        if len(agents) == 1:  # of several, the counts do not say which sites are the same
            (only,) = tally.agents
            tally.any_given = AnyShare(share=only.share, shut_out=only.shut_out, blocked_by_name=only.blocked_by_name)


async def make_report(tenant: Tenant, query: ReportQuery) -> Report:
    report, _ = await report_in_steps(tenant, query, float("inf"))
    assert report
    return report


async def report_in_steps(tenant: Tenant, query: ReportQuery, seconds: float) -> Counted[Report]:
    """Count for about this long. A longer count goes on with the next call."""
    job = await find_job(tenant, query.job) if query.job else None
    notes = missing_notices(missing_from(own_standing(job, is_pruned=False))) if job else []
    if job and part_swept_by(job):
        notes.append(notice("part-of-list/report"))
    query = structs.replace(query, job=job.job_id if job else None)
    if job and await is_pruned(tenant, job.job_id):
        try:
            report = await kept_report(tenant, query)
        except NotKept as lack:
            notes.append(notice("job-partly-pruned", cause=str(lack)))
        else:
            check_breakdowns([report])
            add_notes(report, *notes, notice("job-pruned/report"), *await _caveats_of_one(tenant, report))
            return Counted(report, None)
    await sweep_id(tenant, query.job)
    counters = await tenant.visits.counters()
    names = [REMOVALS] if job else [REMOVALS, "outcome ok", "outcome partial", "outcome failed"]
    state = job.domains if job else await tenant.jobs.newest(10, sweeps_only=True)
    stamp = stamp_of(state, [counters.get(name) for name in names], *([] if job else await _state_of_watching(tenant)))
    wanted = Wanted([query], stamp, by_all=not query.by)
    reports, so_far = await count(tenant, query, [wanted], budget_for(tenant, seconds))
    if reports:
        check_breakdowns(reports)
        add_notes(reports[0], *notes, *await _caveats_of_one(tenant, reports[0]))
    return Counted(reports[0] if reports else None, so_far)


async def _state_of_watching(tenant: Tenant) -> list[int]:
    """Give what changes with the watch list's labels, and every few minutes while polls may be changing results."""
    is_polling = await tenant.watches.next_poll_at() is not None
    return [await tenant.watches.last_stamp(), clock.now_ms() // RECOUNT_MS if is_polling else 0]


async def _caveats_of_one(tenant: Tenant, report: Report) -> list[Notice]:
    if report.query.labels and not report.total.domains:
        labels = " and ".join(f"the label {name}={value}" for name, value in report.query.labels.items())
        return [notice("no-match/report", labels=labels)]
    jobs = [await find_job(tenant, each.job_id) for each in report.jobs if each.imported and not each.inputs]
    return list(caveats([report], jobs))


def caveats(reports: Sequence[Report], jobs: Sequence[Job]) -> Iterator[Notice]:
    """Say which of these jobs' figures are missing, or were counted in another way."""
    unhashed = {each.job_id for report in reports for each in report.jobs if each.imported and not each.inputs}
    if older := [str(each.query.job) for each in reports if each.crawler_list_sha256 is None]:
        yield notice("older-counts", jobs=some_of(older))
    if unkept := [str(each.query.job) for each in reports if each.query.agents and not each.total.any_given]:
        yield notice("any-given-not-kept", jobs=some_of(unkept))
    if narrowed := [job.job_id for job in jobs if job.job_id in unhashed and UNCAPTURED in job.skipped]:
        yield notice("older-import", jobs=some_of(narrowed))


def some_of(job_ids: Sequence[str]) -> str:
    rest = f" and {len(job_ids) - JOBS_NAMED:,} more" if len(job_ids) > JOBS_NAMED else ""
    return ", ".join(job_ids[:JOBS_NAMED]) + rest


def check_breakdowns(reports: Sequence[Report]) -> None:
    for name in reports[0].query.by if reports else ():
        if {value for report in reports for value in report.by[name]} == {NONE}:
            raise Refused("no-such-label", label=name)
