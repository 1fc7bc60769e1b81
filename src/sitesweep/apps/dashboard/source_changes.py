"""Changing, stopping and restarting sources: one, the ticked ones, or all that match the list's filters."""

from typing import Annotated, Literal

from msgspec import Meta
from starlette.responses import Response

from sitesweep.apps.dashboard import source_wording
from sitesweep.apps.dashboard.labels import label_picker, picked
from sitesweep.apps.dashboard.pages import PageCall, Routes, chosen, link, page, redirect, with_note
from sitesweep.apps.dashboard.watching import Place, View
from sitesweep.apps.http import json_response
from sitesweep.contracts.events import SourceName
from sitesweep.contracts.watches import MOST_AT_ONCE
from sitesweep.core.budget import Budget
from sitesweep.core.errors import BadOption, Notice, Refused
from sitesweep.service.many_sources import Deed, Tally, apply_to_matches, apply_to_named, count_matches
from sitesweep.service.sources import Edit

COUNTING_SECONDS, WORKING_SECONDS = 0.1, 2
# The form's fields, which are sent again with each step of a long change.
_EDIT_FIELDS = (
    *("every", "maxEvery", "robotsEvery"),
    *("include", "includeHow", "exclude", "excludeHow"),
    *("labelName", "labelValue", "removeLabel"),
)

routes = Routes()

Count = Annotated[int, Meta(ge=0, le=10**9)]


class Chosen(View, kw_only=True):
    """Some sources, what is to be done to them, and the view to return to."""

    do: Literal["change", "stop", "restart"] = "change"
    source: Annotated[list[SourceName], Meta(max_length=MOST_AT_ONCE)] = []
    all: bool = False  # all that match the view's filters, in place of `source`
    own: bool = False  # it came from the source's own page
    # How far a long change has got.
    after: Place = ""
    done: Count = 0
    left_alone: Count = 0

    @property
    def fields(self) -> dict[str, object]:
        flags = {"all": self.all and "true", "own": self.own and "true"}
        return self.address | flags | {"do": self.do, "source": [] if self.all else self.source}

    @property
    def origin(self) -> str:
        if self.own and self.source:
            return link("/ui/source", name=self.source[0], paused=self.paused and "true")
        return link("/ui/watching", **self.address)


@routes.add("GET", "/ui/sources/change", restricted=True)
async def change_page(call: PageCall, query: Chosen) -> Response:
    return await _form(call, query, None)


@routes.add("GET", "/ui/sources/count")
async def count_step(call: PageCall, query: View) -> Response:
    """Go on counting the matches, for the script."""
    tally = await count_matches(call.client, query.choice, query.cursor, _budget(call, COUNTING_SECONDS))
    return json_response({"matches": tally.done, "cursor": tally.place})


@routes.add("POST", "/ui/sources/change")
async def change_sources(call: PageCall) -> Response:
    asked = call.form_as(Chosen)
    if not (asked.all or asked.source):
        return await _form(call, asked, None)
    try:
        deed: Deed = _edit(call) if asked.do == "change" else asked.do
        if asked.all:
            step = await apply_to_matches(call.client, deed, asked.choice, asked.after, _budget(call, WORKING_SECONDS))
        else:
            step = await apply_to_named(call.client, deed, asked.source)
    except Refused as error:
        return await _form(call, asked, error.notice)
    tally = Tally(asked.done, asked.left_alone).plus(step)
    note = source_wording.outcome(asked.do, tally)
    if tally.place is None:
        return with_note(call, note, redirect(asked.origin))
    progress = {"after": tally.place, "done": str(tally.done), "leftAlone": str(tally.left_alone)}
    typed = {name: call.form.getlist(name) for name in _EDIT_FIELDS}
    fields = asked.fields | typed | progress
    return await page(call, "source_progress.html", so_far=note, fields=fields, origin=asked.origin)


async def _form(call: PageCall, asked: Chosen, problem: Notice | None) -> Response:
    """Show what is about to be done, and to which sources. After a refusal, it has all that was typed."""
    rows = [] if asked.all else list((await call.tenant.sources.named(asked.source)).values())
    matches = Tally(len(rows))
    if asked.all:
        matches = await count_matches(call.client, asked.choice, "", _budget(call, COUNTING_SECONDS))
    if not matches.done and matches.place is None:
        note = "No source matches any more." if asked.all or asked.source else "Tick some sources first."
        return with_note(call, note, redirect("/ui/watching", **asked.address))
    response = await page(
        call,
        "source_change.html",
        words=source_wording,
        asked=asked,
        matches=matches,
        sources=sorted((row.source() for row in rows), key=lambda source: source.name),
        paces=source_wording.paces(call.tenant.settings.shortest_every),
        labels=picked(asked.label),
        picker=await label_picker(call, "sources", picked(asked.label)) if asked.do == "change" else None,
        problem=problem,
    )
    response.status_code = 422 if problem else 200
    return response


def _edit(call: PageCall) -> Edit:
    """Read the form. An empty field changes nothing, unless it is a box of patterns that replace the present ones."""
    paces = {"every": "every", "max_every": "maxEvery", "robots_every": "robotsEvery"}
    edit = chosen(Edit, {name: call.field(field) for name, field in paces.items()} | {"labels": _labels(call)})
    edit.include, edit.add_include = _patterns(call, "include")
    edit.exclude, edit.add_exclude = _patterns(call, "exclude")
    return edit


def _patterns(call: PageCall, kind: str) -> tuple[list[str] | None, list[str]]:
    """Give the patterns that replace a source's own, and those that are added to them."""
    patterns, shown = (
        [line.strip() for line in call.field(name).splitlines() if line.strip()] for name in (kind, f"{kind}Shown")
    )
    if f"{kind}Shown" in call.form and patterns == shown:  # so an old form does not undo a change made since
        return None, []
    return (patterns, []) if call.field(f"{kind}How") == "replace" else (None, patterns)


def _labels(call: PageCall) -> dict[str, list[str]]:
    labels: dict[str, list[str]] = {name: [] for name in call.fields("removeLabel")}
    names, values = ([str(each).strip() for each in call.form.getlist(field)] for field in ("labelName", "labelValue"))
    for name, value in zip(names, values, strict=False):
        if bool(name) != bool(value) or "=" in name:
            raise BadOption("bad-value/label-parts")
        if name:
            labels.setdefault(name, []).append(value)
    return labels


def _budget(call: PageCall, seconds: float) -> Budget:
    return Budget(call.tenant.settings, seconds=seconds)
