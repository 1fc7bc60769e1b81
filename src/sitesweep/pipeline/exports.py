"""Requesting an export job, and finding its file."""

from msgspec.structs import replace

from sitesweep.contracts import keys
from sitesweep.contracts.audits import AuditQuery, AuditRequest
from sitesweep.contracts.exports import ExportRequest, Query
from sitesweep.contracts.jobs import JobOptions
from sitesweep.contracts.messages import EXPORT
from sitesweep.contracts.stored import Stored
from sitesweep.errors import Conflict, NotFound
from sitesweep.formats.passwords import masked
from sitesweep.ledger.jobs import Job
from sitesweep.logs import event
from sitesweep.pipeline.jobs import Caller, new_request, repeated_job, send
from sitesweep.queries.audit.sites import table_query
from sitesweep.queries.audit.text import check_site_count
from sitesweep.queries.jobs import find_job
from sitesweep.queries.tables import resolved
from sitesweep.queries.writers.formats import check_format
from sitesweep.tenant import Tenant


async def request_export(tenant: Tenant, query: Query, caller: Caller) -> Job:
    """The request may be large, so it goes to the store, and the message carries its key."""
    if repeated := await repeated_job(tenant, caller):
        return repeated
    query = await resolved(tenant, query)
    check_format(query.format)
    query = replace(query, domains=query.domains and [masked(name) for name in query.domains])
    # To a release without this table, the version says that the request is too new, and not damaged.
    body = ExportRequest(query=query, version=2 if query.table in ("watches", "rules") else 1)
    return await _start(tenant, body, export_summary(query), caller)


async def request_audit(tenant: Tenant, query: AuditQuery, caller: Caller) -> Job:
    if repeated := await repeated_job(tenant, caller):
        return repeated
    table = await resolved(tenant, table_query(query))
    if table.job and not (query.domains or query.labels or query.outcome or query.reason):
        check_site_count((await find_job(tenant, table.job)).domains.total)
    body = AuditRequest(audit=replace(query, job=table.job), version=2)
    return await _start(tenant, body, export_summary(table) | {"table": "audit", "format": "html"}, caller)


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
    """The file's key."""
    job = await find_job(tenant, job_id)
    if job.kind != "export":
        raise NotFound(f"job {job_id} is not an export")
    if job.state != "done" or job.error:
        raise Conflict(f"the export failed: {job.error}" if job.error else f"the export is {job.state}")
    return keys.export_file(job.job_id, job.options["format"]), job


def export_summary(query: Query) -> dict[str, object]:
    """Of many domains, only their number, since it is listed with every job."""
    filters: dict[str, object] = {name: getattr(query, name) for name in ("job", "labels", "outcome", "reason")}
    if query.domains:
        filters |= {"domain": masked(query.domains[0])} if len(query.domains) == 1 else {"domains": len(query.domains)}
    return {"table": query.table, "format": query.format} | {name: value for name, value in filters.items() if value}
