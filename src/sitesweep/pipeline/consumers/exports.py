"""The export consumer: writes a table to the store."""

import os
from collections import Counter
from collections.abc import AsyncIterator
from typing import TypeVar

import msgspec

from sitesweep import clock
from sitesweep.contracts import keys
from sitesweep.contracts.audits import AuditProgress, AuditQuery, AuditRequest
from sitesweep.contracts.exports import ExportProgress, Query
from sitesweep.contracts.jobs import JobOptions
from sitesweep.contracts.messages import EXPORT, ExportMessage
from sitesweep.errors import Damaged, Refused, TooNew
from sitesweep.ledger.results import Selection
from sitesweep.logs import event
from sitesweep.pipeline.consumers.protocol import Defer
from sitesweep.pipeline.exports import export_summary
from sitesweep.pipeline.jobs import Caller, new_request
from sitesweep.queries.audit.sites import site_audits, table_query
from sitesweep.queries.audit.text import MOST_SITES, check_site_count, html_page
from sitesweep.queries.jobs import find_job
from sitesweep.queries.tables import batches, resolved
from sitesweep.queries.writers.formats import LINE_FORMATS, export_bytes, writer_for
from sitesweep.tenant import Services, Tenant

T = TypeVar("T")


class ExportConsumer:
    """Where executions are short, it writes a piece in each, and then joins them."""

    contract = EXPORT

    def __init__(self, services: Services) -> None:
        self._services = services

    async def consume(self, message: ExportMessage) -> Defer | None:
        tenant, job_id = self._services.tenant(message.tenant_id), message.job_id
        job = await tenant.jobs.get(job_id)
        if job and job.state != "running":
            return None
        query = await _load_query(tenant, message.body_key)
        if job is None and isinstance(query, Query):  # another producer's
            caller = Caller(message.requested_by or "unknown", message.trace_id)
            await tenant.jobs.create_export(new_request(tenant, caller, JobOptions(), job_id), export_summary(query))
        error = None
        try:
            if isinstance(query, AuditQuery):
                is_done = await _write_audit(tenant, job_id, query)
            else:
                is_done = await _write(tenant, job_id, await resolved(tenant, query))
            if not is_done:
                await tenant.jobs.touch(job_id)
                return Defer(0, renew=True)
        except (Refused, Damaged, TooNew) as cause:  # trying again would change nothing
            error = str(cause)
        await tenant.store.sync()
        await tenant.jobs.end_export(job_id, error)
        await tenant.store.delete([piece.key async for piece in tenant.store.list(keys.export_pieces(job_id))])
        event("export failed" if error else "export written", error=error)
        return None


async def _load_query(tenant: Tenant, key: str) -> Query | AuditQuery:
    data = await tenant.store.get(key)
    if data is None:
        raise Damaged(key, "it is missing")
    fields = msgspec.json.decode(data)
    if "audit" in fields:
        return msgspec.convert(fields, AuditRequest).audit
    # Another producer may store the body of POST /exports as it is.
    return msgspec.convert(fields.get("query", fields), Query)


async def _write(tenant: Tenant, job_id: str, query: Query) -> bool:
    """False if there is more to do."""
    target = keys.export_file(job_id, query.format)
    if await tenant.store.head(target):
        return True
    if query.format not in LINE_FORMATS or not (tenant.settings.slice_seconds or tenant.settings.slice_steps):
        await tenant.store.put_stream(target, _with_heartbeat(tenant, job_id, _whole(tenant, job_id, query)))
        return True
    progress_key = f"{keys.export_pieces(job_id)}progress.json"
    progress = await tenant.load(progress_key, ExportProgress) or ExportProgress(rows=0)
    if progress.finished:
        await tenant.jobs.set_export_counts(job_id, progress.notes, progress.rows)
        await tenant.store.put_stream(target, _joined(tenant, progress.pieces))
        return True
    # A name of its own, so that a duplicate delivery cannot put other rows under this progress.
    piece = keys.export_pieces(job_id) + os.urandom(8).hex()
    await tenant.store.put_stream(piece, _next_piece(tenant, query, progress))
    progress.pieces.append(piece)
    await tenant.store.sync()
    await tenant.save(progress_key, progress)
    return False


async def _write_audit(tenant: Tenant, job_id: str, query: AuditQuery) -> bool:
    progress_key, started, steps = f"{keys.export_pieces(job_id)}audit.json", clock.monotonic(), 0
    progress, table = (
        await tenant.load(progress_key, AuditProgress) or AuditProgress(),
        await resolved(tenant, table_query(query)),
    )
    if not progress.sites:
        check_site_count(len(await tenant.results.page(Selection.of(table), limit=MOST_SITES + 1)))
    after = progress.sites[-1].domain if progress.sites else ""
    async for site in _with_heartbeat(tenant, job_id, site_audits(tenant, table, after)):
        progress.sites.append(site)
        check_site_count(len(progress.sites))
        steps += 2 + site.sitemap_count
        if tenant.settings.slice_is_over(started, steps):
            await tenant.save(progress_key, progress)
            return False
    if not progress.sites:
        raise Refused("nothing was audited: no stored site passes these filters")
    await tenant.jobs.set_export_counts(job_id, {}, len(progress.sites))
    await tenant.store.put(keys.export_file(job_id, "html"), html_page(progress.sites, query).encode(errors="replace"))
    return True


async def _whole(tenant: Tenant, job_id: str, query: Query) -> AsyncIterator[bytes]:
    notes, progress = Counter[str](), ExportProgress(rows=0)
    async for chunk in export_bytes(tenant, query, notes, progress):
        yield chunk
    await tenant.jobs.set_export_counts(job_id, +notes, progress.rows)  # before the file appears, which ends the work


async def _next_piece(tenant: Tenant, query: Query, progress: ExportProgress) -> AsyncIterator[bytes]:
    writer, started, steps = writer_for(query), clock.monotonic(), 0
    if not progress.pieces:
        yield writer.start()
    async for batch in batches(tenant, query, progress.position):
        progress.notes = dict(Counter(progress.notes) + Counter(batch.notes))
        if batch.rows:
            progress.rows = None if progress.rows is None else progress.rows + len(batch.rows)
            yield writer.write(batch.rows)
        steps += 1
        if batch.position and batch.position != progress.position and tenant.settings.slice_is_over(started, steps):
            progress.position = batch.position
            return
    progress.finished = True


async def _joined(tenant: Tenant, pieces: list[str]) -> AsyncIterator[bytes]:
    for piece in pieces:
        async for chunk in tenant.store.stream(piece):
            yield chunk


async def _with_heartbeat(tenant: Tenant, job_id: str, chunks: AsyncIterator[T]) -> AsyncIterator[T]:
    """So that the reconciler does not take a long export for a lost one, and a cancelled one stops."""
    touched = clock.monotonic()
    async for chunk in chunks:
        yield chunk
        if clock.monotonic() - touched > 5:
            touched = clock.monotonic()
            await tenant.jobs.touch(job_id)
            if (await find_job(tenant, job_id)).state == "cancelled":
                raise Refused("cancelled")
