"""Seed files, orchestration, jobs and exports."""

from typing import Annotated, Any

from msgspec import Meta, Struct
from starlette.responses import Response, StreamingResponse

from sitesweep.api.paging import Page, Paging
from sitesweep.api.routing import Call, Input, Routes, declared_length
from sitesweep.client.protocol import SweepRequest
from sitesweep.contracts.choices import moment_of
from sitesweep.contracts.exports import Name, Query
from sitesweep.contracts.ids import Line
from sitesweep.contracts.jobs import JobOptions, Labels
from sitesweep.ledger.jobs import Job
from sitesweep.pipeline.orchestrator import MAX_FILES
from sitesweep.queries.views import JobView
from sitesweep.queries.writers.formats import MEDIA_TYPES

routes = Routes()


class Uploaded(Struct):
    key: str
    size: int
    etag: str


class _TakesSince(Struct):
    """Turns the `since` of a request, which is an age or a date as people type them, into a moment."""

    def __post_init__(self: Any) -> None:
        self.since = None if self.since is None else moment_of(self.since)


Since = Annotated[
    Line | None, Meta(description="An age (90m, 12h, 2d, 1w), a date or a time. Without a zone it is UTC.")
]


class Options(JobOptions, _TakesSince, kw_only=True, forbid_unknown_fields=True):
    since: Since = None  # type: ignore[assignment]


class Orchestration(Input, kw_only=True):
    prefix: Name = ""
    labels: Labels = {}  # only files whose paths carry all of these
    files: Annotated[list[Name], Meta(max_length=MAX_FILES)] | None = None  # in place of `prefix` and `labels`
    force: bool = False
    dry_run: bool = False
    options: Options | None = None


class Orchestrated(Struct, rename="camel"):
    job_id: str | None  # null for a dry run
    trace_id: str
    files: int
    skipped: int
    skipped_because: dict[str, int]
    running_jobs: list[str]  # those that hold skipped files


class ExportBody(Query, _TakesSince, kw_only=True, forbid_unknown_fields=True):
    since: Since = None  # type: ignore[assignment]


class Accepted(Struct, rename="camel"):
    job_id: str
    trace_id: str


@routes.add("PUT", "/seeds/files/{path:path}", status=201, upload=True)
async def put_seed_file(call: Call, path: str) -> Uploaded:
    """Store a seed file at raw/{path}."""
    return Uploaded(*await call.client.put_seed_file(path, call.request.stream(), declared_length(call.request)))


@routes.add("POST", "/seeds/orchestrate", status=202, idempotent=True)
async def orchestrate_seeds(call: Call, body: Orchestration) -> Orchestrated:
    """Start a job for the seed files that have no marker."""
    request = SweepRequest(body.options or JobOptions(), body.files, body.prefix, body.labels, body.force, body.dry_run)
    done = await call.client.submit(request, even_without_files=True)
    return Orchestrated(
        done.job_id, done.trace_id, done.files, sum(done.skipped.values()), done.skipped, done.running_jobs
    )


class JobFilter(Paging, kw_only=True):
    sweeps_only: bool = False  # leave out exports, and sweeps that found nothing to do


@routes.add("GET", "/jobs")
async def list_jobs(call: Call, query: JobFilter) -> Page[Job]:
    """Jobs, newest first."""
    jobs = await call.client.job_page(query.limit + 1, query.after or None, sweeps_only=query.sweeps_only)
    return query.page(jobs, lambda job: job.job_id)


@routes.add("GET", "/jobs/{id}")
async def get_job(call: Call, id: str) -> JobView:
    """A job's progress, its failure reasons, and the seed files that gave trouble."""
    return await call.client.job_view(id, with_rows=True)


@routes.add("POST", "/jobs/{id}/cancel")
async def cancel_job(call: Call, id: str) -> Job:
    """Stop a job. Its results stay, and its files can be swept again."""
    return await call.client.cancel(id)


@routes.add("POST", "/exports", status=202, idempotent=True)
async def start_export(call: Call, body: ExportBody) -> Accepted:
    """Start an export. Its progress is at /jobs/{id}."""
    job = await call.client.start_export(body)
    return Accepted(job.job_id, job.trace_id)


@routes.add("GET", "/exports/{id}/download", media_types=tuple(MEDIA_TYPES.values()))
async def download_export(call: Call, id: str) -> Response:
    """The export's file, once its job is done (409 until then)."""
    job, size, chunks = await call.client.export_file(id)
    table, file_format = job.options["table"], job.options["format"]
    headers = {
        "Content-Length": str(size),
        "Content-Disposition": f'attachment; filename="{table}-{job.job_id}.{file_format}"',
    }
    return StreamingResponse(
        chunks, headers=headers, media_type=MEDIA_TYPES.get(file_format, "text/html; charset=utf-8")
    )
