"""Adding sources: giving a list, seeing what each of its rows would do, and watching it."""

from collections import Counter
from typing import Annotated, get_args

from msgspec import Meta
from starlette.responses import Response

from sitesweep.apps.dashboard import source_wording
from sitesweep.apps.dashboard.lists import PASTED, Shown, column_choices, list_options
from sitesweep.apps.dashboard.pages import PageCall, Routes, page, redirect, with_note
from sitesweep.apps.dashboard.source_changes import Count
from sitesweep.contracts.watches import WatchOptions, watch_options
from sitesweep.core.errors import Notice, Refused
from sitesweep.service.pending_watches import PREVIEW_ROWS, preview_watch, watch_pending
from sitesweep.watching.watch_list import Effect, Merging

ROWS_SHOWN = 50
WORKING_SECONDS = 5

routes = Routes()


class Asked(Shown, kw_only=True):
    every: Annotated[str, Meta(max_length=20)] = "300s"
    repace: bool = False  # the sources that are known already get `every` too
    rewatch: bool = False  # and `sitemaps`
    restart: bool = False
    only: Effect | None = None  # of the rows that are shown
    skipped: Annotated[int, Meta(ge=0, le=PREVIEW_ROWS)] = 0

    @property
    def merging(self) -> Merging:
        return Merging(sets_pace=self.repace, restarts=self.restart, sets_robots_only=self.rewatch)

    @property
    def options(self) -> WatchOptions:
        return watch_options(list_options(self), self.every, None)

    @property
    def fields(self) -> dict[str, object]:
        columns = {"column": self.column, "labels": self.labels}
        reading = {"every": self.every, "sitemaps": self.sitemaps, "also": self.also, "maxUrls": self.max_urls}
        ticks = {"repace": self.repace, "rewatch": self.rewatch, "restart": self.restart}
        return columns | reading | {name: is_ticked and "true" for name, is_ticked in ticks.items()}

    @property
    def effects(self) -> str:
        """All that decides what the preview says of the rows."""
        return repr(
            (self.column, self.labels, self.repace and self.every, self.rewatch and self.sitemaps, self.restart)
        )


class Started(Asked, kw_only=True):
    start: str = ""  # the button
    shown: str = ""  # the `effects` of the page that this was sent from
    tally: Annotated[list[Count], Meta(max_length=5)] = []  # of a long list so far, for each `Effect`


@routes.add("GET", "/ui/sources/add", restricted=True)
async def add_page(call: PageCall) -> Response:
    return await page(call, "source_add.html")


@routes.add("GET", "/ui/lists/{id}/watch", restricted=True)
async def preview_page(call: PageCall, id: str, query: Asked) -> Response:
    return await _preview(call, id, query, None)


@routes.add("POST", "/ui/lists/{id}/watch")
async def watch_list(call: PageCall, id: str) -> Response:
    """Watch a list, a part in each request. Choices that change what its rows would do are previewed first."""
    asked = call.form_as(Started)
    if not (asked.start and asked.shown == asked.effects):
        return redirect("/ui/lists", id, "watch", **asked.fields, held=asked.start and "true")
    effects = Counter[Effect](dict(zip(get_args(Effect), asked.tally, strict=False)))
    try:
        step = await watch_pending(call.client, id, asked.options, asked.merging, effects.total(), WORKING_SECONDS)
    except Refused as error:
        return await _preview(call, id, asked, error.notice)
    effects += step.effects
    if effects.total() >= step.total:
        return with_note(call, source_wording.added(effects, step), redirect("/ui/watching"))
    progress = {"start": "true", "shown": asked.shown, "tally": [str(effects[each]) for each in get_args(Effect)]}
    so_far = f"{effects.total():,} of the list's {step.total:,} sources have been taken up."
    return await page(
        call, "source_progress.html", so_far=so_far, fields=asked.fields | progress, origin="/ui/watching"
    )


async def _preview(call: PageCall, id: str, asked: Asked, problem: Notice | None) -> Response:
    preview = await preview_watch(call.client, id, asked.options, asked.merging)
    rows = [each for each in preview.sources if asked.only in (None, each.effect)]
    response = await page(
        call,
        "source_list.html",
        words=source_wording,
        id=id,
        asked=asked,
        preview=preview,
        is_pasted=preview.name == PASTED,
        columns=column_choices(preview.columns),
        effects=Counter(each.effect for each in preview.sources),
        rows=rows[asked.skipped : asked.skipped + ROWS_SHOWN],
        row_count=len(rows),
        rows_shown=ROWS_SHOWN,
        rows_read=PREVIEW_ROWS,
        paces=source_wording.paces(call.tenant.settings.shortest_every),
        problem=problem,
    )
    response.status_code = 422 if problem else 200
    return response
