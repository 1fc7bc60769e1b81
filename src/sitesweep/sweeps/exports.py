"""An export job: its request, the consumer that writes its file to the store, and finding that file."""

import os
from collections import Counter
from collections.abc import AsyncIterator
from typing import TypeVar

import msgspec
from msgspec.structs import replace

from sitesweep.answers.audit.report import MOST_SITES, check_site_count, html_page
from sitesweep.answers.audit.sites import site_audits, table_query
from sitesweep.answers.families import family_of
from sitesweep.answers.jobs import find_job
from sitesweep.answers.notes import job_notes, missing_notices
from sitesweep.answers.tables.registry import batches, resolved
from sitesweep.answers.writers.formats import LINE_FORMATS, check_format, export_bytes, writer_for
from sitesweep.contracts import keys
from sitesweep.contracts.audits import AuditProgress, AuditQuery, AuditRequest
from sitesweep.contracts.exports import ExportProgress, ExportRequest, Query
from sitesweep.contracts.jobs import JobOptions
from sitesweep.contracts.messages import EXPORT, Defer, ExportMessage
from sitesweep.contracts.stored import Stored
from sitesweep.core import clock
from sitesweep.core.budget import Budget
from sitesweep.core.errors import Conflict, Damaged, NotFound, Refused, TooNew
from sitesweep.core.logs import event
from sitesweep.formats.passwords import masked
from sitesweep.storage.ledger.jobs import Job
from sitesweep.storage.ledger.results import Selection
from sitesweep.storage.tenant import Services, Tenant
from sitesweep.sweeps.jobs import Caller, new_request, repeated_job, send

T = TypeVar("T")


async def request_export(tenant: Tenant, query: Query, caller: Caller) -> Job:
    """Start an export job. The request may be large, so it goes to the store, and the message has its key."""
    if repeated := await repeated_job(tenant, caller):
        return repeated
    query = await resolved(tenant, query)
    check_format(query.format)
    query = replace(query, domains=query.domains and [masked(name) for name in query.domains])
    return await _start(tenant, ExportRequest(query=query), export_summary(query), caller)


async def request_audit(tenant: Tenant, query: AuditQuery, caller: Caller, client: str | None = None) -> Job:
    """Start an export job that writes the audit as HTML. `client` is whom it is for."""
    if repeated := await repeated_job(tenant, caller):
        return repeated
    table = await resolved(tenant, table_query(query))
    if table.job and not (query.domains or query.labels or query.outcome or query.reason):
        job = await find_job(tenant, table.job)
        jobs = (await family_of(tenant, job)).jobs if table.whole_list else [job]
        check_site_count(max(each.domains.total for each in jobs))
    body = AuditRequest(audit=replace(query, job=table.job), client=client)
    summary = export_summary(table) | {"table": "audit", "format": "html"} | ({"client": client} if client else {})
    return await _start(tenant, body, summary, caller)


async def _start(tenant: Tenant, body: Stored, summary: dict[str, object], caller: Caller) -> Job:
    request = new_request(tenant, caller, JobOptions())
    await tenant.save(key := keys.export_request(request.job_id), body)
    await tenant.store.sync()
    if not await tenant.jobs.create_export(request, summary, caller.idempotency):
        await tenant.store.delete([key])
        return await repeated_job(tenant, caller) or await find_job(tenant, request.job_id)
    await send(tenant, EXPORT, request, [{"body_key": key}])
    event("export requested", table=summary["table"], format=summary["format"], requestedBy=caller.name)
    return await find_job(tenant, request.job_id)


async def finished_export(tenant: Tenant, job_id: str) -> tuple[str, Job]:
    """Give the key of a finished export's file, with its job."""
    job = await find_job(tenant, job_id)
    if job.kind != "export":
        raise NotFound("not-an-export", job=job_id)
    if job.state != "done" or job.error:
        if job.error:
            raise Conflict("export-failed", cause=job.error)
        raise Conflict("export-not-done", state=job.state)
    return keys.export_file(job.job_id, job.options["format"]), job


def export_summary(query: Query) -> dict[str, object]:
    """Describe an export for the list of jobs. Of many domains it gives only their number."""
    filters: dict[str, object] = {name: getattr(query, name) for name in ("job", "labels", "outcome", "reason")}
    filters |= {"wholeList": query.whole_list, "gaps": query.gaps}
    if query.domains:
        filters |= {"domain": masked(query.domains[0])} if len(query.domains) == 1 else {"domains": len(query.domains)}
    return {"table": query.table, "format": query.format} | {name: value for name, value in filters.items() if value}


class ExportConsumer:
    """Writes exports. Where executions are short, it writes a piece in each, and then joins them."""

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
            if isinstance(query, AuditRequest):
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
        await tenant.remove_folder(keys.export_pieces(job_id))
        event("export failed" if error else "export written", error=error)
        return None


async def _load_query(tenant: Tenant, key: str) -> Query | AuditRequest:
    data = await tenant.store.get(key)
    if data is None:
        raise Damaged(key, "it is missing")
    fields = msgspec.json.decode(data)
    if "audit" in fields:
        return msgspec.convert(fields, AuditRequest)
    # Another producer may store the body of POST /exports as it is.
    return msgspec.convert(fields.get("query", fields), Query)


async def _write(tenant: Tenant, job_id: str, query: Query) -> bool:
    """Write the export's file, or its next piece. False if there is more to do."""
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


async def _write_audit(tenant: Tenant, job_id: str, request: AuditRequest) -> bool:
    """Audit more sites, and write the page after the last. False if there is more to do."""
    budget = Budget(tenant.settings)
    progress_key = f"{keys.export_pieces(job_id)}audit.json"
    progress = await tenant.load(progress_key, AuditProgress) or AuditProgress()
    table = await resolved(tenant, table_query(request.audit))
    if not progress.sites:
        progress.notes = await job_notes(tenant, table)
        check_site_count(len(await tenant.results.stored.page(Selection.of(table), limit=MOST_SITES + 1)))
    after = progress.sites[-1].domain if progress.sites else ""
    async for site in _with_heartbeat(tenant, job_id, site_audits(tenant, table, after)):
        progress.sites.append(site)
        check_site_count(len(progress.sites))
        budget.spend(2 + site.sitemap_count)
        if budget.is_spent:
            await tenant.save(progress_key, progress)
            return False
    if not progress.sites:
        raise Refused("nothing-audited")
    await tenant.jobs.set_export_counts(job_id, progress.notes, len(progress.sites))
    page = html_page(progress.sites, request.audit, request.client, missing_notices(progress.notes))
    await tenant.store.put(keys.export_file(job_id, "html"), page.encode(errors="replace"))
    return True


async def _whole(tenant: Tenant, job_id: str, query: Query) -> AsyncIterator[bytes]:
    notes, progress = Counter[str](), ExportProgress(rows=0)
    async for chunk in export_bytes(tenant, query, notes, progress):
        yield chunk
    await tenant.jobs.set_export_counts(job_id, +notes, progress.rows)  # before the file appears, which ends the work


async def _next_piece(tenant: Tenant, query: Query, progress: ExportProgress) -> AsyncIterator[bytes]:
    writer, budget = writer_for(query), Budget(tenant.settings)
    if not progress.pieces:
        yield writer.start()
    async for batch in batches(tenant, query, progress.position):
        progress.notes = dict(Counter(progress.notes) + Counter(batch.notes))
        if batch.rows:
            progress.rows = None if progress.rows is None else progress.rows + len(batch.rows)
            yield writer.write(batch.rows)
        budget.spend()
        if batch.position and batch.position != progress.position and budget.is_spent:
            progress.position = batch.position
            return
    progress.finished = True


async def _joined(tenant: Tenant, pieces: list[str]) -> AsyncIterator[bytes]:
    for piece in pieces:
        async for chunk in tenant.store.stream(piece):
            yield chunk


async def _with_heartbeat(tenant: Tenant, job_id: str, chunks: AsyncIterator[T]) -> AsyncIterator[T]:
    """Pass on the chunks, and touch the job so that the reconciler leaves it alone. Stops if it is cancelled."""
    touched = clock.monotonic()
    async for chunk in chunks:
        yield chunk
        if clock.monotonic() - touched > 5:
            touched = clock.monotonic()
            await tenant.jobs.touch(job_id)
            if (await find_job(tenant, job_id)).state == "cancelled":
                raise Refused("cancelled")
