"""Following and cancelling jobs, exports among them, and their dead letters. A job's name is its id, or `latest`."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator
from typing import Annotated

import msgspec
from msgspec import Meta, Struct, structs

from sitesweep.answers import views
from sitesweep.answers.jobs import find_job
from sitesweep.answers.notes import is_incomplete
from sitesweep.answers.rows import Batch
from sitesweep.answers.tables.registry import batches, resolved, shape_of
from sitesweep.answers.views import JobView
from sitesweep.answers.writers.formats import MEDIA_TYPES, export_bytes
from sitesweep.contracts.exports import Query
from sitesweep.contracts.ids import JobId, Line
from sitesweep.contracts.jobs import JobName
from sitesweep.core.errors import NotFound
from sitesweep.queueing import dead_letters
from sitesweep.service.operations import Client, Cursor, Download, Limit, LocalClient, Page, key_at, operation, page_of
from sitesweep.service.sweeps import Since, TakesSince
from sitesweep.storage.ledger.dead_letters import DeadLetter
from sitesweep.storage.ledger.jobs import Job
from sitesweep.sweeps.exports import finished_export, request_export
from sitesweep.sweeps.jobs import cancel, rename

LetterIds = Annotated[list[Line], Meta(max_length=1000)] | None


class ExportBody(Query, TakesSince, kw_only=True, forbid_unknown_fields=True):
    since: Since = None  # type: ignore[assignment]


class Accepted(Struct, rename="camel"):
    job_id: str
    trace_id: str


class Replayed(Struct, omit_defaults=True):
    replayed: int
    kept: dict[str, int] = {}  # letters that were not sent, by cause


class Purged(Struct):
    purged: int


@operation("GET", "/jobs")
async def list_jobs(
    client: LocalClient, limit: Limit = 100, cursor: Cursor = "", sweeps_only: bool = False
) -> Page[Job]:
    """Jobs, newest first. `sweepsOnly` leaves out exports, and sweeps that found nothing to do."""
    found = await client.tenant.jobs.newest(limit + 1, key_at(cursor) or None, sweeps_only=sweeps_only)
    return page_of(found, limit, lambda job: job.job_id)


@operation("GET", "/jobs/{id}")
async def get_job(client: LocalClient, id: str) -> JobView:
    """A job's progress, its failure reasons, and the seed files that gave trouble."""
    return await views.job_view(client.tenant, await find_job(client.tenant, id), with_rows=True)


async def job_view(client: Client, name: str) -> JobView:
    """As `get_job`, but where the data is it needs only the ledger, and so leaves out the rejected rows."""
    if isinstance(client, LocalClient):
        return await views.job_view(client.tenant, await find_job(client.tenant, name))
    return await get_job(client, name)


async def job_progress(client: Client, name: str) -> Job:
    """Read a job in the cheapest way, for a caller that asks again and again."""
    return await find_job(client.tenant, name) if isinstance(client, LocalClient) else await get_job(client, name)


async def wait_for_end(client: Client, job_id: str) -> Job:
    """Wait for a server's workers to end a job."""
    pause = 0.1
    while (job := await job_progress(client, job_id)).state == "running":
        await asyncio.sleep(pause)
        pause = min(pause * 1.3, 5)
    return job


@operation("POST", "/jobs/{id}/cancel")
async def cancel_job(client: LocalClient, id: str) -> Job:
    """Stop a job. Its results stay, and its files can be swept again."""
    return await cancel(client.tenant, id)


@operation("POST", "/jobs/{id}/name")
async def name_job(client: LocalClient, id: str, name: JobName) -> Job:
    """Name a sweep, with all jobs of its family. An empty name takes the name away."""
    return await rename(client.tenant, id, name)


@operation("POST", "/exports", status=202, idempotent=True)
async def start_export(client: LocalClient, body: ExportBody) -> Accepted:
    """Start an export. Its progress is at /jobs/{id}."""
    job = await request_export(client.tenant, body, client.caller)
    return Accepted(job.job_id, job.trace_id)


@operation("GET", "/exports/{id}/download", media_types=tuple(MEDIA_TYPES.values()))
async def download_export(client: LocalClient, id: str) -> Download:
    """The export's file, once its job is done (409 until then)."""
    key, job = await finished_export(client.tenant, id)
    stored = await client.tenant.store.head(key)
    if stored is None:
        raise NotFound("export-removed")
    table, file_format = job.options["table"], job.options["format"]
    media_type = MEDIA_TYPES.get(file_format, "text/html; charset=utf-8")
    name = f"{table}-{job.job_id}{'-incomplete' * is_incomplete(job.skipped)}.{file_format}"
    return Download(client.tenant.store.stream(key), media_type, name, stored.size)


async def export(client: Client, query: Query, notes: Counter[str]) -> AsyncIterator[bytes]:
    """Stream a table, and count in `notes` what its rows cannot say. A server makes it as a job."""
    if isinstance(client, LocalClient):
        chunks: AsyncIterator[bytes] = export_bytes(client.tenant, await resolved(client.tenant, query), notes)
    else:
        job_id = (await start_export(client, ExportBody(**structs.asdict(query)))).job_id
        notes.update((await wait_for_end(client, job_id)).skipped)
        content = (await download_export(client, job_id)).content
        assert not isinstance(content, str)
        chunks = content
    async for chunk in chunks:
        yield chunk


async def table_batches(client: Client, query: Query) -> AsyncIterator[Batch]:
    """Stream a table as structs. From a server they are read out of its export."""
    if isinstance(client, LocalClient):
        async for batch in batches(client.tenant, await resolved(client.tenant, query)):
            yield batch
        return
    decoder, notes, rest = msgspec.json.Decoder(shape_of(query).row), Counter[str](), b""
    async for chunk in export(client, structs.replace(query, format="jsonl"), notes):
        lines, _, rest = (rest + chunk).rpartition(b"\n")
        yield Batch(decoder.decode_lines(lines), None)
    yield Batch((), None, notes)


@operation("GET", "/dead-letters")
async def list_dead_letters(
    client: LocalClient, limit: Limit = 100, cursor: Cursor = "", job: JobId | None = None
) -> Page[DeadLetter]:
    """Messages that Sitesweep failed, each with its reason."""
    job_id = await dead_letters.letters_job(client.tenant, job)
    found = await client.tenant.dead_letters.page(key_at(cursor), limit + 1, job_id=job_id)
    return page_of(found, limit, lambda letter: letter.id)


@operation("POST", "/dead-letters/replay")
async def replay_dead_letters(client: LocalClient, job: JobId | None = None, ids: LetterIds = None) -> Replayed:
    """Send dead letters again: all, unless narrowed. Those of a cancelled job, or too large for a queue, are kept."""
    kept = Counter[str]()
    return Replayed(await dead_letters.replay(client.tenant, job, ids, kept), dict(kept))


@operation("POST", "/dead-letters/purge")
async def purge_dead_letters(client: LocalClient, job: JobId | None = None, ids: LetterIds = None) -> Purged:
    """Delete dead letters: all, unless narrowed."""
    return Purged(await dead_letters.purge(client.tenant, job, ids))


@operation("GET", "/jobs/{id}/dead-domains")
async def list_dead_domains(client: LocalClient, id: str, limit: Limit = 100, cursor: Cursor = "") -> Page[str]:
    """The domains that a job gave up on, whether or not their letters have been purged."""
    job = await find_job(client.tenant, id)
    found = await client.tenant.dead_letters.given_up(job.job_id, key_at(cursor), limit + 1)
    return page_of([each.domain for each in found], limit, str)
