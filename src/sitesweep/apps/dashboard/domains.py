"""The list of domains, with its filters and its count."""

from collections.abc import Callable
from dataclasses import replace
from typing import Annotated

from msgspec import Meta
from starlette.responses import Response

from sitesweep.answers.browse import Search, count_matches, is_decided_by_ledger, search_of
from sitesweep.answers.jobs import sweep_id
from sitesweep.answers.rereading import rereading
from sitesweep.apps.dashboard.domain_wording import OUTCOMES
from sitesweep.apps.dashboard.labels import LabelPairs, label_picker, picked
from sitesweep.apps.dashboard.pages import MOST_BACK, PageCall, Pager, Routes, link, page
from sitesweep.apps.http import json_response
from sitesweep.formats.crawlers import CRAWLERS, POSITIONS, VERDICTS, letters_meaning
from sitesweep.service.operations import cursor_at, key_at, label_pairs
from sitesweep.service.results import DomainFilter, find_domains
from sitesweep.storage.ledger.results import Result, Selection

SECONDS, COUNT_SECONDS = 0.07, 0.01  # then the page is shown, and its script asks for the rest
SCRIPT_SECONDS = 0.1
SHOWN = 50

routes = Routes()

Keep = Callable[[Result], bool]


class PageFilter(DomainFilter, kw_only=True):
    search: Annotated[str, Meta(max_length=2000, pattern=r"^[^\x00-\x1f]*$")] | None = None  # it may be a whole URL
    label: LabelPairs = []
    back: Annotated[list[str], Meta(max_length=MOST_BACK)] = []

    def wanted_verdict(self) -> tuple[int | None, str] | None:
        """Without a crawler, it is enough that one of them has the verdict."""
        return (None, letters_meaning(self.verdict)) if self.verdict and not self.agent else super().wanted_verdict()

    def narrowed(self) -> tuple[Selection, Search, Keep | None]:
        """Turn the filters into what selects results. A crawler without a verdict means those that shut it out."""
        self.verdict = self.verdict or ("shut-out" if self.agent else None)
        self.label = label_pairs(picked(self.label))
        search = search_of(self.search)

        def is_named(result: Result) -> bool:
            return search.matches(result.domain) or result.domain in search.whole

        return replace(self.selection(), search=search.part), search, is_named if search.unicode_part else None


@routes.add("GET", "/ui/domains")
async def domains_page(call: PageCall, query: PageFilter) -> Response:
    client, (selection, search, keep) = call.client, query.narrowed()
    exact = []
    if search.whole:  # they come first, without waiting for the search to reach them
        exact = (
            await find_domains(client, replace(selection, search=None, domains=search.whole), "", SHOWN, 1, keep)
        ).results
        exact.sort(key=lambda result: (not search.matches(result.domain), len(result.domain)))
    found = await find_domains(client, selection, key_at(query.cursor), SHOWN, SECONDS, keep)
    results = [*([] if query.cursor else exact), *(each for each in found.results if each not in exact)]
    names = ("search", "job", "outcome", "reason", "label", "agent", "verdict")
    filters = {name: getattr(query, name) or "" for name in names} | {"broken": "true" if query.broken else ""}
    is_searching = bool(found.after) and len(found.results) < SHOWN
    matches, uncounted = (0, "") if query.cursor else (len(found.results), found.after)
    if uncounted is not None and not (is_searching or call.is_refresh or keep) and is_decided_by_ledger(selection):
        more, uncounted = await _count(call, selection, uncounted, COUNT_SECONDS, None)
        matches += more
    return await page(
        call,
        "domains.html",
        rows=[(result, _shut_out(result)) for result in results],
        filters=filters,
        picker=await label_picker(call, "domains", picked(query.label), await sweep_id(call.tenant, query.job)),
        matches=matches + sum(not search.matches(each.domain) for each in exact),
        count_link=uncounted is not None and link("/ui/count", cursor=cursor_at(uncounted), **filters),
        pager=Pager(
            "/ui/domains",
            filters,
            query.cursor,
            query.back,
            found.after and cursor_at(found.after),
            is_searching,
            SHOWN,
        ),
        outcomes=OUTCOMES,
        crawlers=CRAWLERS,
        chosen_crawler=POSITIONS.get((query.agent or "").lower()),
    )


@routes.add("GET", "/ui/count")
async def count_on(call: PageCall, query: PageFilter) -> Response:
    selection, _, keep = query.narrowed()
    matches, after = await _count(call, selection, key_at(query.cursor), SCRIPT_SECONDS, keep)
    return json_response({"matches": matches, "cursor": after and cursor_at(after)})


async def _count(
    call: PageCall, selection: Selection, after: str, seconds: float, keep: Keep | None
) -> tuple[int, str | None]:
    selection = replace(selection, job_id=await sweep_id(call.tenant, selection.job_id))
    return await rereading(lambda: count_matches(call.tenant, selection, after, seconds, keep))


def _shut_out(result: Result) -> list[str]:
    letters = zip(CRAWLERS, result.verdicts, strict=False)
    return [crawler.name for crawler, letter in letters if not VERDICTS[letter].root_allowed]
