"""Starting exports and audits, and downloading them."""

from starlette.responses import Response

from sitesweep.answers.audit.report import html_page
from sitesweep.answers.jobs import find_job
from sitesweep.apps.dashboard.jobs import for_excel
from sitesweep.apps.dashboard.pages import OfJob, PageCall, Routes, chosen, redirect
from sitesweep.apps.http import file_response
from sitesweep.contracts.audits import AuditQuery, AuditRequest
from sitesweep.contracts.exports import Query
from sitesweep.contracts.jobs import JobName
from sitesweep.core.errors import NotFound
from sitesweep.service.jobs import download_export
from sitesweep.service.operations import Download, one_value_each
from sitesweep.service.results import audited_sites, get_domain
from sitesweep.sweeps.exports import request_audit, request_export

routes = Routes()


class ForClient(OfJob, kw_only=True):
    client: JobName | None = None


@routes.add("POST", "/ui/exports")
async def start_export(call: PageCall) -> Response:
    keywords = {name: call.field(name) for name in ("job", "outcome", "reason")} | {
        "labels": one_value_each(call.fields("label")),
        "domains": call.fields("domain"),
        "whole_list": bool(call.field("whole-list")),
    }
    if call.field("audit"):
        asked = chosen(AuditRequest, {"audit": chosen(AuditQuery, keywords), "client": call.field("client")})
        job = await request_audit(call.tenant, asked.audit, call.client.caller, asked.client)
    else:
        query = chosen(Query, keywords | {name: call.field(name) for name in ("table", "format")})
        job = await request_export(call.tenant, query, call.client.caller)
    return redirect("/ui/jobs", job.job_id)


@routes.add("GET", "/ui/exports/{id}")
async def download_file(call: PageCall, id: str) -> Response:
    try:
        return for_excel(await download_export(call.client, id))
    except NotFound as error:
        if error.code != "export-removed":
            raise
        return redirect("/ui/jobs", (await find_job(call.tenant, id)).job_id)  # which says so, and offers another


@routes.add("GET", "/ui/domains/{domain}/audit")
async def download_audit(call: PageCall, domain: str, query: ForClient) -> Response:
    name = (await get_domain(call.client, domain, query.job)).domain
    asked = AuditQuery(job=query.job, domains=[name])
    page = html_page([site async for site in audited_sites(call.client, asked)], asked, query.client)
    return file_response(Download(page, "text/html", f"audit-{name.replace(':', '-')}.html"))
