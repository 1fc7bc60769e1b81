"""The label picker: for each label a select, which sends `label` as `name=value`.

A page takes `label` in its query, narrows by `picked(query.label)`, and passes `await label_picker(...)` to the macro
`fields` of labels.html, inside its form.
"""

from collections.abc import Iterable
from typing import Annotated, Literal, NamedTuple

from msgspec import Meta
from starlette.responses import Response

from sitesweep.answers.labels import MAX_NAMES, known_labels
from sitesweep.apps.dashboard.pages import OfJob, PageCall, Routes, link, page
from sitesweep.service.operations import LabelPair, label_pairs, split_labels
from sitesweep.storage.ledger.labels import Labelled
from sitesweep.storage.ledger.results import NONE

SECONDS = 0.01  # then the page is shown, and its script asks for the rest
SCRIPT_SECONDS = 1  # R2 takes one write a second to the key that keeps the place

routes = Routes()

LabelPairs = Annotated[list[LabelPair], Meta(max_length=2 * MAX_NAMES)]


class Choice(NamedTuple):
    name: str
    values: list[str]
    chosen: str | None
    is_cut: bool  # it has more values than these


class Picker(NamedTuple):
    choices: list[Choice]
    has_more_names: bool
    more: str | None  # where the script asks, while labels are still being read


def picked(pairs: Iterable[str]) -> dict[str, str]:
    """Read the picker's fields. A later value of a label replaces an earlier one, since few sites have both."""
    return dict(split_labels(filter(None, pairs)))


async def label_picker(
    call: PageCall, of: Literal["domains", "sources"], chosen: dict[str, str], job_id: str | None = None
) -> Picker:
    """Give the picker of a page. A page that is only being updated keeps the one that it has, so none is read."""
    if call.is_refresh:
        return Picker([Choice(name, [value], value, False) for name, value in chosen.items()], False, None)
    return await _read_picker(call, Labelled(of, job_id), chosen, SECONDS)


async def _read_picker(call: PageCall, labelled: Labelled, chosen: dict[str, str], seconds: float) -> Picker:
    labels, is_reading = await known_labels(call.tenant, labelled, seconds)
    choices = []
    for name in sorted({*labels.values, *chosen}, key=str.casefold):
        values = sorted(labels.values.get(name, ()), key=_by_rank if name == "rank" else str.casefold)
        if labelled.of == "domains" and name != "tld":
            values.append(NONE)
        if name in chosen and chosen[name] not in values:
            values.insert(0, chosen[name])
        choices.append(Choice(name, values, chosen.get(name), name in labels.cut))
    more = link("/ui/labels", of=labelled.of, job=labelled.job_id, label=label_pairs(chosen))
    return Picker(choices, labels.has_more_names, more if is_reading else None)


def _by_rank(value: str) -> str:
    first = value.partition("-")[0].replace(",", "")
    return first.rjust(20)


class Asked(OfJob, kw_only=True):
    of: Literal["domains", "sources"] = "domains"
    label: LabelPairs = []


@routes.add("GET", "/ui/labels")
async def read_on(call: PageCall, query: Asked) -> Response:
    labelled = Labelled(query.of, query.job if query.of == "domains" else None)
    return await page(
        call, "picker.html", picker=await _read_picker(call, labelled, picked(query.label), SCRIPT_SECONDS)
    )
