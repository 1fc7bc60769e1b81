"""The front page, a job's page, and what can be done there."""

from collections.abc import AsyncIterator
from contextlib import suppress

from starlette.responses import Response, StreamingResponse

from sitesweep import clock
from sitesweep.api.routing import Input, Routes
from sitesweep.contracts.ids import JobId
from sitesweep.contracts.messages import QUEUES
from sitesweep.dashboard.pace import pace_of
from sitesweep.dashboard.pages import PageCall, page, redirect
from sitesweep.errors import Outage
from sitesweep.queries.views import MAX_TROUBLED_FILES

JOBS_SHOWN = 20
REASONS_AT_ONCE = 20_000  # domains not read in full; the reasons of more are left to the script

routes = Routes()


class Older(Input, kw_only=True):
    before: JobId | None = None


class Asked(Input, kw_only=True):
    reasons: bool = False


@routes.add("GET", "/")
async def jobs_page(call: PageCall, query: Older) -> Response:
    jobs = await call.client.job_page(JOBS_SHOWN + 1, query.before)
    shown = [(job, await call.client.job_origin(job)) for job in jobs[:JOBS_SHOWN]]
    return await page(call, "jobs.html", jobs=shown, has_older=len(jobs) > JOBS_SHOWN, is_first=not query.before)


@routes.add("GET", "/ui/jobs/{id}")
async def job_page(call: PageCall, id: str, query: Asked) -> Response:
    client, found = call.client, await call.client.job(id)
    with_reasons = call.is_refresh or query.reasons or found.domains.partial + found.domains.failed <= REASONS_AT_ONCE
    job = await client.job_details(found, with_reasons=with_reasons)
    moment = clock.now()
    values = {
        "job": job,
        "is_counting": not with_reasons,
        "origin": await client.job_origin(job),
        "still_for": (moment - job.updated_at).total_seconds(),
    }
    if job.kind == "export":
        return await page(call, "export.html", **values)
    depths, is_pruned = dict.fromkeys(QUEUES), False
    with suppress(Outage):  # the rest of the page needs only the ledger
        depths = await client.queue_depths()
    with suppress(Outage):
        is_pruned = await client.job_is_pruned(job)
    values |= {"is_pruned": is_pruned, "has_results": await client.job_has_results(job)}
    pace = pace_of(job, await client.job_pace(job), moment)
    return await page(call, "job.html", depths=depths, pace=pace, most_files=MAX_TROUBLED_FILES, **values)


@routes.add("GET", "/ui/jobs/{id}/unswept")
async def unswept_domains(call: PageCall, id: str) -> Response:
    job = await call.client.job(id)

    async def lines() -> AsyncIterator[str]:
        async for domains in call.client.unswept_domains(job):
            yield "".join(f"{domain}\n" for domain in domains)

    headers = {"Content-Disposition": f'attachment; filename="unswept-{job.job_id}.txt"'}
    return StreamingResponse(lines(), headers=headers, media_type="text/plain")


@routes.add("POST", "/ui/jobs/{id}/cancel")
async def cancel_job(call: PageCall, id: str) -> Response:
    return redirect("/ui/jobs", (await call.client.cancel(id)).job_id)


@routes.add("POST", "/ui/jobs/{id}/again")
async def sweep_job_again(call: PageCall, id: str) -> Response:
    """With the job's options: all its domains, those of one `outcome`, or one `domain`."""
    again = await call.client.sweep_again(id, outcome=call.field("outcome"), domain=call.field("domain"))
    return redirect("/ui/jobs", again.job_id)
