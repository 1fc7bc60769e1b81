"""The feed: what polls found, the newest first, and the whole of what one poll found."""

from typing import Annotated, Any

from msgspec import Meta, structs
from starlette.responses import Response

from sitesweep.answers.browse import search_of
from sitesweep.answers.feed import never_watched, resolved_filter
from sitesweep.answers.rereading import rereading
from sitesweep.apps.dashboard import wording
from sitesweep.apps.dashboard.labels import LabelPairs, label_picker, picked
from sitesweep.apps.dashboard.pages import MOST_BACK, PageCall, Pager, Routes, chosen, page, redirect
from sitesweep.contracts.events import MOST_NAMES, EventType, FeedFilter, SourceName
from sitesweep.contracts.ids import PRINTABLE
from sitesweep.contracts.sources import source_named
from sitesweep.core.budget import Budget
from sitesweep.core.errors import BadOption, Refused
from sitesweep.formats.crawlers import NAMES
from sitesweep.service.operations import Input, label_pairs
from sitesweep.watching.recent import Recent, Wanted, part_of_group, recent_events
from sitesweep.watching.source_search import SourceChoice, by_name

SECONDS, SCRIPT_SECONDS = 0.05, 0.3
GROUPS_SHOWN, SECTIONS_SHOWN = 25, 10
EVENTS_SHOWN = 500  # on a poll's own page, which ends with a whole batch

routes = Routes()

_Typed = Annotated[str, Meta(pattern=PRINTABLE, max_length=2000)]
_Position = Annotated[int, Meta(ge=0, le=10**15)]


class Filters(Input, kw_only=True):
    source: Annotated[list[SourceName], Meta(max_length=MOST_NAMES)] = []
    label: LabelPairs = []
    type: Annotated[list[EventType], Meta(max_length=50)] = []
    allowed_for: _Typed = ""
    backfill: bool = False

    def feed_filter(self, **more: object) -> FeedFilter:
        given = {"sources": self.source, "labels": picked(self.label), "types": self.type}
        return resolved_filter(
            chosen(FeedFilter, given | {"allowed_for": self.allowed_for, "backfill": self.backfill} | more)
        )

    def address(self) -> dict[str, Any]:
        """Give the filters as the fields of a link."""
        fields = {"source": self.source, "label": label_pairs(picked(self.label)), "type": self.type}
        return fields | {"allowedFor": self.allowed_for, "backfill": self.backfill and "true"}


class Asked(Filters, kw_only=True):
    search: _Typed = ""
    paused: bool = False
    cursor: Annotated[str, Meta(pattern=r"^[1-9][0-9]{0,14}$(?!\n)")] = ""
    back: Annotated[list[str], Meta(max_length=MOST_BACK)] = []


class OfPoll(Filters, kw_only=True):
    domain: _Typed = ""
    after: _Position = 0
    until: _Position = 0
    later: bool = False  # it is not the poll's first page


@routes.add("GET", "/ui/feed")
async def feed_page(call: PageCall, query: Asked) -> Response:
    tenant, seconds = call.tenant, SCRIPT_SECONDS if call.is_refresh else SECONDS
    query = await _with_source_searched(call, query)
    recent, problem, misspelt = Recent([], None, 0), "", list[str]()
    try:
        wanted = Wanted(query.feed_filter(), search_of(query.search), int(query.cursor or 0))
        recent = await rereading(lambda: recent_events(tenant, wanted, GROUPS_SHOWN, seconds))
        misspelt = [] if recent.events else await never_watched(tenant, wanted.chosen)
    except Refused as refusal:  # shown beside the filters, so that they can be mended
        problem = wording.PAGE_WORDING.say(refusal.notice)
    filters = query.address() | {"search": query.search}
    view = filters | {"paused": query.paused and "true"}
    is_live = not (query.paused or query.cursor or problem)
    is_unfinished = recent.until is not None and len(recent.events) < GROUPS_SHOWN
    # The script either keeps a page up to date or adds to it what a long search finds, never both.
    onward = str(recent.until) if recent.until else None
    pager = Pager("/ui/feed", view, query.cursor, query.back, onward, is_unfinished and not is_live, GROUPS_SHOWN)
    response = await page(
        call,
        "feed.html",
        asked=query,
        view=view,
        is_filtered=any(filters.values()),
        is_live=is_live,
        is_unfinished=is_unfinished,
        is_watching=bool(recent.events or await tenant.watches.counts()),
        recent=recent,
        pager=pager,
        problem=problem,
        misspelt=misspelt,
        sections=[] if recent.events or problem else await _sections_named(call, query.search),
        picker=await label_picker(call, "sources", picked(query.label)),
        crawlers=NAMES,
    )
    response.status_code = 422 if problem else 200
    return response


async def _with_source_searched(call: PageCall, query: Asked) -> Asked:
    """Take a search for a section's own name as that source, and not as its whole site."""
    try:
        name = source_named(query.search).name
    except BadOption:
        return query
    is_section = "/" in name and await call.tenant.sources.named([name])
    return structs.replace(query, source=[name], search="") if is_section else query


async def _sections_named(call: PageCall, search: str) -> list[str]:
    """Give some sources that have the search in their path, since the feed looks for it only in domains."""
    if not search:
        return []
    budget, in_domain = Budget(call.tenant.settings, seconds=SECONDS), search_of(search)
    found = await by_name(call.tenant, SourceChoice(search), "", SECTIONS_SHOWN, budget)
    return [row.name for row in found.rows if not in_domain.matches(row.domain)]


@routes.add("GET", "/ui/feed/poll")
async def poll_page(call: PageCall, query: OfPoll) -> Response:
    if not query.domain:
        return redirect("/ui/feed", **query.address())
    wanted = query.feed_filter(domains=[query.domain])
    part = await rereading(lambda: part_of_group(call.tenant, wanted, query.after, query.until, EVENTS_SHOWN, SECONDS))
    return await page(call, "poll.html", asked=query, domain=wanted.domains[0], view=query.address(), part=part)
