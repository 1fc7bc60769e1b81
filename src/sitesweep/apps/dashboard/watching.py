"""The list of sources, and the page of one."""

from typing import Annotated

from msgspec import Meta
from starlette.responses import Response

from sitesweep.answers.rereading import rereading
from sitesweep.answers.views import source_view
from sitesweep.apps.dashboard import source_wording
from sitesweep.apps.dashboard.labels import LabelPairs, label_picker, picked
from sitesweep.apps.dashboard.pages import MOST_BACK, PageCall, Pager, Routes, page, redirect
from sitesweep.contracts.events import EventType, FeedFilter, SourceName
from sitesweep.core import clock
from sitesweep.core.budget import Budget
from sitesweep.core.errors import Damaged
from sitesweep.service.operations import Input
from sitesweep.service.sources import find_source
from sitesweep.sites.coverage import stories_by_day
from sitesweep.storage.ledger.watch_list import OVERDUE_MS
from sitesweep.watching.recent import Recent, Wanted, recent_events
from sitesweep.watching.source_files import glance_at
from sitesweep.watching.source_search import SourceChoice, Standing, state_counts, worst_first

SECONDS, SCRIPT_SECONDS = 0.05, 0.5  # for a search
SOURCES_SHOWN, EVENTS_SHOWN = 25, 10

routes = Routes()

Place = Annotated[str, Meta(max_length=1300, pattern=r"^[ -~]*$(?!\n)")]


class View(Input, kw_only=True):
    """What the list shows. Every link, form and action carries it along."""

    search: Annotated[str, Meta(max_length=2000, pattern=r"^[^\x00-\x1f]*$")] = ""
    label: LabelPairs = []
    state: Standing | None = None
    paused: bool = False
    cursor: Place = ""
    back: Annotated[list[Place], Meta(max_length=MOST_BACK)] = []

    @property
    def choice(self) -> SourceChoice:
        return SourceChoice(self.search, list(picked(self.label).items()), self.state)

    @property
    def filters(self) -> dict[str, object]:
        """The address of its first page."""
        return {"search": self.search, "label": self.label, "state": self.state, "paused": self.paused and "true"}

    @property
    def address(self) -> dict[str, object]:
        return self.filters | {"cursor": self.cursor, "back": self.back}


class OfSource(Input, kw_only=True):
    name: SourceName = ""
    paused: bool = False


@routes.add("GET", "/ui/watching")
async def watching_page(call: PageCall, query: View) -> Response:
    tenant = call.tenant
    counts = await state_counts(tenant, may_take_long=call.is_refresh)
    first_due_at = await tenant.watches.next_poll_at()
    budget = Budget(tenant.settings, seconds=SCRIPT_SECONDS if call.is_refresh else SECONDS)
    found = await worst_first(tenant, query.choice, counts, query.cursor, SOURCES_SHOWN, budget)
    return await page(
        call,
        "watching.html",
        words=source_wording,
        view=query,
        counts=counts.states,
        is_counted=counts.is_final,
        is_behind=first_due_at is not None and first_due_at < clock.now_ms() - OVERDUE_MS,
        picker=await label_picker(call, "sources", picked(query.label)),
        sources=[(source_view(row), row.source()) for row in found.rows],
        # A live page finishes a search by asking for itself again, so the pager need not.
        pager=Pager("/ui/watching", query.filters, query.cursor, query.back, found.place, False, SOURCES_SHOWN),
        is_searching=found.place is not None and len(found.rows) < SOURCES_SHOWN,
    )


@routes.add("GET", "/ui/source")
async def source_page(call: PageCall, query: OfSource) -> Response:
    if not query.name:
        return redirect("/ui/watching")
    tenant, row = call.tenant, await find_source(call.client, query.name, or_stopped=True)
    source = source_view(row)
    stories = await _recent(call, row.name, "url-new")
    try:
        glance = await rereading(lambda: glance_at(tenant, row, with_stories=not stories.events))
    except Damaged:
        glance = None  # the rest of the page says what to do about it
    return await page(
        call,
        "source.html",
        words=source_wording,
        paused=query.paused and "true",
        row=row,
        source=source,
        given=row.source(),
        days=stories_by_day(row.decoded_coverage(), row.added_at / 1000, clock.unix_time()),
        glance=glance,
        stories=stories,
        gaps=await _recent(call, row.name, "gap") if source.gaps_7d else None,
        has_result=await tenant.results.get(row.domain, None) is not None,
    )


async def _recent(call: PageCall, name: str, kind: EventType) -> Recent:
    wanted = Wanted(FeedFilter(sources=[name], types=[kind]))
    seconds = SCRIPT_SECONDS if call.is_refresh else SECONDS
    return await rereading(lambda: recent_events(call.tenant, wanted, EVENTS_SHOWN, seconds))
