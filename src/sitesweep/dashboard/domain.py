"""One domain: its problems, verdicts, changes and files, and its URLs."""

from typing import Annotated

from msgspec import Meta
from starlette.responses import Response

from sitesweep.api.domains import OfJob, get_file
from sitesweep.api.routing import Routes
from sitesweep.contracts.events import FeedFilter
from sitesweep.contracts.exports import Agent
from sitesweep.dashboard.pages import PageCall, link, page
from sitesweep.dashboard.paging import MOST_BACK, Pager
from sitesweep.formats.robots import starts_with_host
from sitesweep.queries.policies import authority_of, with_scheme
from sitesweep.queries.recent_events import Wanted
from sitesweep.queries.rows import CheckRow
from sitesweep.queries.site.urls import Place

EVENTS_SHOWN, URLS_SHOWN, URL_SECONDS = 10, 100, 0.03

routes = Routes()


class Asked(OfJob, kw_only=True):
    url: Annotated[str, Meta(max_length=8000)] = ""  # for the tester
    agent: Agent = "GPTBot"
    further: bool = False


class UrlSearch(OfJob, kw_only=True):
    q: Annotated[str, Meta(max_length=2000)] = ""
    cursor: Annotated[str, Meta(pattern=r"^[0-9]{1,9}-[0-9]{1,12}$")] = ""
    back: Annotated[list[str], Meta(max_length=MOST_BACK)] = []


@routes.add("GET", "/ui/domains/{domain}")
async def domain_page(call: PageCall, domain: str, query: Asked) -> Response:
    details = await call.client.domain_details(domain, query.job, at_length=query.further)
    name = details.result.domain
    test, is_own = await _test(call, name, query)
    return await page(
        call,
        "domain.html",
        asked=query,
        test=test,
        deciding_line=test.line if test and is_own else None,
        watched=await call.client.watched_site(name),
        recent=None
        if query.job
        else await call.client.recent_events(Wanted(FeedFilter(), domain=name), EVENTS_SHOWN, 0.01),
        **details._asdict(),
    )


@routes.add("GET", "/ui/domains/{domain}/urls")
async def urls_page(call: PageCall, domain: str, query: UrlSearch) -> Response:
    start = Place(*map(int, query.cursor.split("-"))) if query.cursor else Place()
    found = await call.client.domain_urls(domain, query.job, query.q, start, URLS_SHOWN, URL_SECONDS)
    path, cursor = link("/ui/domains", found.result.domain, "urls"), found.place and "-".join(map(str, found.place))
    is_searching = bool(cursor) and len(found.rows) < URLS_SHOWN
    pager = Pager(path, {"job": query.job, "q": query.q}, query.cursor, query.back, cursor, is_searching, URLS_SHOWN)
    return await page(call, "urls.html", asked=query, pager=pager, **found._asdict())


async def _test(call: PageCall, domain: str, query: Asked) -> tuple[CheckRow | None, bool]:
    """The verdict on a URL or a path, and whether this domain's robots.txt gave it."""
    url = query.url.strip()
    if not url:
        return None, False
    is_url = starts_with_host(url.removeprefix("//"))
    url = with_scheme(url) if is_url else f"https://{domain}/{url.removeprefix('/')}"
    (row,) = await call.client.check(query.agent, [url], query.job)
    return row, authority_of(url) == domain


routes.add("GET", "/ui/domains/{domain}/files/{name}")(get_file)
