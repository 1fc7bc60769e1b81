"""The report on one job, or on each domain's latest result."""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec import structs

from sitesweep.contracts.reports import Report, ReportQuery
from sitesweep.errors import Refused
from sitesweep.ledger.visits import REMOVALS
from sitesweep.queries.jobs import find_job, is_pruned, sweep_id
from sitesweep.queries.report.counting import Budget, Wanted, count, stamp_of
from sitesweep.queries.report.groups import NONE
from sitesweep.queries.report.kept import NotKept, kept_report
from sitesweep.tenant import Tenant


class Counted(NamedTuple):
    report: Report | None  # the last that was finished
    so_far: int | None  # the domains that a count under way has reached


async def make_report(tenant: Tenant, query: ReportQuery) -> Report:
    report, _ = await report_in_steps(tenant, query, float("inf"))
    assert report
    return report


async def report_in_steps(tenant: Tenant, query: ReportQuery, seconds: float) -> Counted:
    """Count for about this long. A longer count goes on with the next call."""
    job, note = await find_job(tenant, query.job) if query.job else None, None
    query = structs.replace(query, job=job.job_id if job else None)
    if job and await is_pruned(tenant, job.job_id):
        try:
            report = await kept_report(tenant, query)
        except NotKept as lack:
            note = f"Incomplete: these are the results that pruning has left of the job, and {lack}."
        else:
            check_breakdowns([report])
            report.notes.append("The job has been pruned since these figures were counted.")
            return Counted(report, None)
    await sweep_id(tenant, query.job)
    counters = await tenant.visits.counters()
    names = [REMOVALS] if job else [REMOVALS, "outcome ok", "outcome partial", "outcome failed"]
    state = job.domains if job else await tenant.jobs.newest(10, sweeps_only=True)
    wanted = Wanted([query], stamp_of(state, [counters.get(name) for name in names]), by_all=not query.by)
    reports, so_far = await count(tenant, query, [wanted], Budget(tenant, seconds))
    if reports:
        check_breakdowns(reports)
        reports[0].notes += filter(None, [note])
    return Counted(reports[0] if reports else None, so_far)


def check_breakdowns(reports: Sequence[Report]) -> None:
    for name in reports[0].query.by if reports else ():
        if {value for report in reports for value in report.by[name]} == {NONE}:
            raise Refused(f"no domain here has the label {name!r}; `by` takes a label's name, tld or rank")
