"""The live feed, the watched sites, and webhooks."""

from typing import Annotated

from msgspec import Meta, to_builtins
from starlette.responses import Response

from sitesweep.answers.browse import search_of
from sitesweep.answers.rereading import rereading
from sitesweep.answers.views import domain_named
from sitesweep.apps.dashboard.pages import PageCall, Routes, chosen, page, redirect, with_note
from sitesweep.contracts.events import EventType, FeedFilter
from sitesweep.contracts.exports import Agent
from sitesweep.contracts.watches import Health
from sitesweep.formats.crawlers import NAMES
from sitesweep.service.operations import Input, LabelPair, split_labels
from sitesweep.service.watched_sites import unwatch as stop_watching
from sitesweep.watching.overview import Wanted, recent_events, watched_sites

SECONDS, SCRIPT_SECONDS = 0.02, 0.5  # for the feed, and again for the sites
EVENTS_SHOWN, SITES_SHOWN = 25, 20

routes = Routes()


class Asked(Input, kw_only=True):
    search: Annotated[str, Meta(max_length=2000, pattern=r"^[^\x00-\x1f]*$")] = ""
    label: LabelPair = ""
    type: EventType | None = None
    allowed_for: Agent = ""
    backfill: bool = False
    state: Health | None = None
    until: Annotated[int, Meta(ge=1, le=10**15)] | None = None  # in the feed
    place: Annotated[str, Meta(max_length=400, pattern=r"^[ -~]*$")] = ""  # among the sites
    paused: bool = False


@routes.add("GET", "/ui/watching")
async def watching_page(call: PageCall, query: Asked) -> Response:
    tenant, seconds = call.tenant, SCRIPT_SECONDS if call.is_refresh else SECONDS
    search, labels = search_of(query.search), split_labels([query.label] if query.label else [])
    filters = {"types": query.type and [query.type], "labels": dict(labels), "backfill": query.backfill}
    wanted = Wanted(chosen(FeedFilter, filters | {"allowed_for": query.allowed_for}), search, until=query.until)
    return await page(
        call,
        "watching.html",
        asked=query,
        address={name: "true" if value is True else value for name, value in to_builtins(query).items()},
        counts={each.state: each for each in await tenant.watches.counts()},
        recent=await rereading(lambda: recent_events(tenant, wanted, EVENTS_SHOWN, seconds)),
        sites=await watched_sites(tenant, query.state, search, labels, query.place, SITES_SHOWN, seconds),
        events_wanted=EVENTS_SHOWN,
        sites_wanted=SITES_SHOWN,
        webhooks=None,
        crawlers=NAMES,
    )


@routes.add("POST", "/ui/unwatch")
async def unwatch(call: PageCall) -> Response:
    domain = domain_named(call.field("domain"))
    was_watched = (await stop_watching(call.client, [domain])).removed
    note = f"{domain} is no longer watched. What was collected stays." if was_watched else f"{domain} was not watched."
    return with_note(call, note, redirect("/ui/watching"))
