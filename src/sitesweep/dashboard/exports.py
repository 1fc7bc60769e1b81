"""Starting exports and audits, and downloading them."""

from codecs import BOM_UTF8
from collections.abc import AsyncIterable, AsyncIterator

from starlette.responses import Content, Response, StreamingResponse

from sitesweep.api.domains import OfJob, split_labels
from sitesweep.api.jobs import download_export
from sitesweep.api.reports import download
from sitesweep.api.routing import Routes
from sitesweep.contracts.audits import AuditQuery
from sitesweep.contracts.exports import Query
from sitesweep.dashboard.forms import chosen
from sitesweep.dashboard.pages import PageCall, redirect
from sitesweep.errors import Refused
from sitesweep.queries.audit.text import html_page

routes = Routes()


@routes.add("POST", "/ui/exports")
async def start_export(call: PageCall) -> Response:
    labels = dict(pairs := split_labels(call.fields("label")))
    if len(labels) < len(set(pairs)):
        raise Refused("an export takes one value for each label; go back, and remove a filter")
    filters = {name: call.field(name) for name in ("job", "outcome", "reason")}
    keywords = filters | {"labels": labels, "domains": call.fields("domain")}
    if call.field("audit"):
        job = await call.client.start_audit(chosen(AuditQuery, keywords))
    else:
        job = await call.client.start_export(
            chosen(Query, keywords | {name: call.field(name) for name in ("table", "format")})
        )
    return redirect("/ui/jobs", job.job_id)


@routes.add("GET", "/ui/exports/{id}")
async def download_file(call: PageCall, id: str) -> Response:
    return for_excel(await download_export(call, id))


@routes.add("GET", "/ui/domains/{domain}/audit")
async def download_audit(call: PageCall, domain: str, query: OfJob) -> Response:
    name = (await call.client.domain(domain, query.job)).domain
    asked = AuditQuery(job=query.job, domains=[name])
    page = html_page([site async for site in call.client.audit(asked)], asked)
    return download(f"audit-{name.replace(':', '-')}", "html", page.encode(errors="replace").decode())


def for_excel(response: Response) -> Response:
    """Excel reads a CSV file as UTF-8 only if that begins with a byte-order mark."""
    if not str(response.media_type).startswith("text/csv"):
        return response
    if isinstance(response, StreamingResponse):
        response.body_iterator = _after(BOM_UTF8, response.body_iterator)
    else:
        response.body = BOM_UTF8 + response.body
    response.headers["Content-Length"] = str(int(response.headers["Content-Length"]) + len(BOM_UTF8))
    return response


async def _after(first: bytes, chunks: AsyncIterable[Content]) -> AsyncIterator[Content]:
    yield first
    async for chunk in chunks:
        yield chunk
