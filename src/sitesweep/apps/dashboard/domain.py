"""One domain's pages: its problems, verdicts, history and files, its URLs, and its checked pages."""

from typing import Annotated

from msgspec import Meta
from starlette.responses import Response

from sitesweep.answers.details import DomainDetails, domain_details
from sitesweep.answers.listed_urls import PAGE_RESULTS, FoundPages, FoundUrls, Place, find_pages, find_urls
from sitesweep.answers.policies import authority_of, with_scheme
from sitesweep.answers.rows import CheckRow
from sitesweep.answers.views import find_result, source_view
from sitesweep.apps.dashboard import domain_wording, source_wording
from sitesweep.apps.dashboard.pages import MOST_BACK, OfJob, PageCall, Pager, Routes, link, page, redirect, with_note
from sitesweep.apps.http import file_response
from sitesweep.contracts.events import SourceName
from sitesweep.contracts.exports import Agent
from sitesweep.formats.robots.patterns import starts_with_host
from sitesweep.service.domain_sweeps import SAMPLED_PAGES, job_to_repeat, sweep_domain
from sitesweep.service.many_sources import apply_to_named
from sitesweep.service.operations import Input
from sitesweep.service.results import check, get_file, read_result
from sitesweep.storage.ledger.results import Result
from sitesweep.storage.ledger.sources import SourceFilter
from sitesweep.watching.domain_history import History, changes_in, history_of, polls_of

URLS_SHOWN, URL_SECONDS = 100, 0.03
SITEMAPS_SHOWN = 200
SOURCES_SHOWN = 20

routes = Routes()


class Asked(OfJob, kw_only=True):
    url: Annotated[str, Meta(max_length=8000)] = ""  # for the tester
    agent: Agent = "GPTBot"
    further: bool = False
    skip: Annotated[int, Meta(ge=0, le=10**9)] = 0  # of the sitemaps with a problem
    until: Annotated[int, Meta(ge=1, le=10**15)] | None = None  # the position of the history's first event


class OfSource(Input, kw_only=True):
    source: SourceName


class Stretch(OfJob, kw_only=True):
    """A part of a long list."""

    cursor: Annotated[str, Meta(pattern=r"^[0-9]{1,9}-[0-9]{1,12}$")] = ""
    back: Annotated[list[str], Meta(max_length=MOST_BACK)] = []

    def start(self) -> Place:
        return Place(*map(int, self.cursor.split("-"))) if self.cursor else Place()

    def pager(self, found: FoundUrls | FoundPages, name: str, **filters: str) -> Pager:
        path, onward = link("/ui/domains", found.result.domain, name), found.place and "-".join(map(str, found.place))
        is_searching = bool(onward) and len(found.rows) < URLS_SHOWN
        return Pager(path, {"job": self.job, **filters}, self.cursor, self.back, onward, is_searching, URLS_SHOWN)


class UrlSearch(Stretch, kw_only=True):
    q: Annotated[str, Meta(max_length=2000)] = ""


class PageSearch(Stretch, kw_only=True):
    result: Annotated[str, Meta(pattern=f"^({'|'.join(PAGE_RESULTS)})$")] = ""


@routes.add("GET", "/ui/domains/{domain}")
async def domain_page(call: PageCall, domain: str, query: Asked) -> Response:
    tenant = call.tenant

    async def read(result: Result) -> tuple[DomainDetails, History]:
        polls = await polls_of(tenant, result.domain, query.until)
        details = await domain_details(tenant, result, changes_in(polls), job=query.job, at_length=query.further)
        return details, history_of(polls, details.sweeps, details.sweep, query.until)

    details, history = await read_result(call.client, domain, query.job, read)
    name = details.result.domain
    test, is_own = await _test(call, name, query)
    sources = await tenant.sources.chosen(SourceFilter([name]), limit=SOURCES_SHOWN + 1)
    _, options = await job_to_repeat(tenant, details.sweep)
    return await page(
        call,
        "domain.html",
        asked=query,
        test=test,
        deciding_line=test.line if test and is_own else None,
        sources=[source_view(row) for row in sources[:SOURCES_SHOWN]],
        has_more_sources=len(sources) > SOURCES_SHOWN,
        history=history,
        options=options,
        sitemaps_shown=SITEMAPS_SHOWN,
        sampled_pages=SAMPLED_PAGES,
        words=domain_wording,
        source_words=source_wording,
        **details._asdict(),
    )


async def _test(call: PageCall, domain: str, query: Asked) -> tuple[CheckRow | None, bool]:
    """The verdict on a URL or a path, and whether this domain's robots.txt gave it."""
    url = query.url.strip()
    if not url:
        return None, False
    is_url = starts_with_host(url.removeprefix("//"))
    url = with_scheme(url) if is_url else f"https://{domain}/{url.removeprefix('/')}"
    (row,) = (await check(call.client, query.agent, [url], query.job)).results
    return row, authority_of(url) == domain


@routes.add("POST", "/ui/domains/{domain}/sweep")
async def sweep_now(call: PageCall, domain: str) -> Response:
    """Sweep again, or with `full` without the last sweep's limits, or with `pages` also check some pages."""
    result = await find_result(call.tenant, domain, call.field("job") or None)
    job = await sweep_domain(call.client, result, in_full=bool(call.field("full")), pages=bool(call.field("pages")))
    return redirect("/ui/jobs", job.job_id)


@routes.add("POST", "/ui/domains/{domain}/stop")
async def stop_watching(call: PageCall, domain: str) -> Response:
    """Stop watching one of the domain's sources, and come back to its page."""
    name = (await find_result(call.tenant, domain)).domain
    tally = await apply_to_named(call.client, "stop", [call.form_as(OfSource).source])
    return with_note(call, source_wording.outcome("stop", tally), redirect("/ui/domains", name, job=call.field("job")))


@routes.add("GET", "/ui/domains/{domain}/urls")
async def urls_page(call: PageCall, domain: str, query: UrlSearch) -> Response:
    async def read(result: Result) -> FoundUrls:
        return await find_urls(call.tenant, result, query.q, query.start(), URLS_SHOWN, URL_SECONDS, job=query.job)

    found = await read_result(call.client, domain, query.job, read)
    return await page(call, "urls.html", asked=query, pager=query.pager(found, "urls", q=query.q), **found._asdict())


@routes.add("GET", "/ui/domains/{domain}/pages")
async def checked_pages(call: PageCall, domain: str, query: PageSearch) -> Response:
    async def read(result: Result) -> FoundPages:
        wanted, start = query.result, query.start()
        return await find_pages(call.tenant, result, wanted, start, URLS_SHOWN, URL_SECONDS, job=query.job)

    found = await read_result(call.client, domain, query.job, read)
    pager = query.pager(found, "pages", result=query.result)
    return await page(call, "checked_pages.html", asked=query, pager=pager, words=domain_wording, **found._asdict())


@routes.add("GET", "/ui/domains/{domain}/files/{name}")
async def stored_file(call: PageCall, domain: str, name: str) -> Response:
    return file_response(await get_file(call.client, domain, name))
