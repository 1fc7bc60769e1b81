"""A domain's migration: starting one, taking its steps, and its table.

No worker takes part. The form takes the first step, and each refresh of the open page another. Without scripts, a
button does.
"""

from typing import Annotated, Literal

from msgspec import Meta
from starlette.responses import Response

from sitesweep.answers.views import find_result
from sitesweep.apps.dashboard import domain_wording, job_wording
from sitesweep.apps.dashboard.jobs import for_excel
from sitesweep.apps.dashboard.pages import OfJob, PageCall, Routes, chosen, page, redirect
from sitesweep.apps.http import failure_of
from sitesweep.contracts.migration import MigrationQuery, MigrationRun, MoveResult
from sitesweep.core.errors import Notice, Refused
from sitesweep.formats.passwords import masked
from sitesweep.service.migration_runs import RUNS_KEPT, advance_run, find_run, rows_of, run_as_file, runs_of, start_run
from sitesweep.storage.ledger.results import Result

ROWS_SHOWN = 100
SWEEPS_OFFERED = 30

routes = Routes()


class Asked(OfJob, kw_only=True):
    run: Annotated[str, Meta(max_length=100)] = ""  # else the domain's latest
    live: bool = False  # each refresh takes a step
    result: MoveResult | None = None
    skip: Annotated[int, Meta(ge=0, le=10**9)] = 0
    format: Literal["csv", "xlsx", "jsonl", "parquet"] | None = None  # of a download


@routes.add("GET", "/ui/domains/{domain}/migration")
async def migration_page(call: PageCall, domain: str, query: Asked) -> Response:
    latest = await find_result(call.tenant, domain)
    if query.format:
        return for_excel(run_as_file(call.tenant, await find_run(call.tenant, latest.domain, query.run), query.format))
    # Only our own script can send the header of a refresh.
    if query.live and query.run and call.is_refresh and not call.token.read_only:
        await advance_run(call.client, latest.domain, query.run)
    return await _page(call, latest, query)


@routes.add("POST", "/ui/domains/{domain}/migration")
async def start_or_go_on(call: PageCall, domain: str) -> Response:
    """Start a migration, or take the next step of the `run`."""
    latest = await find_result(call.tenant, domain)
    if run_id := call.field("run"):
        return _redirect_to(await advance_run(call.client, latest.domain, run_id), result=call.field("result"))
    typed = {name: call.field(name) for name in ("to", "job")}
    try:
        asked = chosen(MigrationQuery, typed | {"domain": latest.domain})
        return _redirect_to(await start_run(call.client, asked))
    except Refused as error:
        response = await _page(call, latest, Asked(), typed | {"to": masked(typed["to"])}, error.notice)
        response.status_code = failure_of(error, call.trace_id).status
        return response


def _redirect_to(run: MigrationRun, **view: str) -> Response:
    goes_on = not (run.has_ended or run.error)
    return redirect("/ui/domains", run.query.domain, "migration", run=run.id, live=goes_on and "true", **view)


def _suggested(latest: Result, run: MigrationRun | None, job: str | None) -> dict[str, str]:
    """Fill the form in to repeat the run on show. A first one takes a sweep if it can, since its URLs do not change."""
    if run:
        return {"to": run.query.to or "", "job": job or run.query.job or ""}
    is_whole_sweep = not latest.is_poll and latest.outcome == "ok" and latest.url_count
    return {"to": "", "job": job or (latest.job_id if is_whole_sweep else "")}


async def _page(
    call: PageCall, latest: Result, query: Asked, typed: dict[str, str] | None = None, refusal: Notice | None = None
) -> Response:
    tenant, domain = call.tenant, latest.domain
    runs = await runs_of(tenant, domain)
    run = await find_run(tenant, domain, query.run) if query.run else next(iter(runs), None)
    typed = typed or _suggested(latest, run, query.job)
    sweeps = [each for each in await tenant.results.stored.history([domain]) if each.url_count]
    return await page(
        call,
        "migration.html",
        domain=domain,
        asked=query,
        typed=typed,
        refusal=refusal,
        sweeps=[each for at, each in enumerate(sweeps) if at < SWEEPS_OFFERED or each.job_id == typed["job"]],
        runs=runs,
        runs_kept=RUNS_KEPT,
        run=run,
        rows=await rows_of(tenant, run, query.result, query.skip, ROWS_SHOWN) if run else [],
        rows_shown=ROWS_SHOWN,
        formats={name: text for name, text in job_wording.formats().items() if name != "txt"},
        words=domain_wording,
    )
