"""The list of domains."""

from collections.abc import Callable
from dataclasses import replace
from typing import Annotated

from msgspec import Meta
from starlette.responses import Response

from sitesweep.api.domains import DomainFilter, LabelPair
from sitesweep.api.paging import cursor_at
from sitesweep.api.routing import Routes, json_response
from sitesweep.dashboard.pages import PageCall, link, page
from sitesweep.dashboard.paging import MOST_BACK, Pager
from sitesweep.formats.crawlers import CRAWLERS, POSITIONS, VERDICTS
from sitesweep.ledger.results import Result, Selection
from sitesweep.ledger.seeds import labels_of
from sitesweep.queries.report.groups import NONE, groups_of
from sitesweep.queries.search import Search, search_of

SECONDS, COUNT_SECONDS = 0.07, 0.01  # then the page is shown, and its script asks for the rest
SCRIPT_SECONDS = 0.1
SHOWN = 50

routes = Routes()

Keep = Callable[[Result], bool]


class PageFilter(DomainFilter, kw_only=True):
    search: Annotated[str, Meta(max_length=2000, pattern=r"^[^\x00-\x1f]*$")] | None = None  # it may be a whole URL
    group: LabelPair | None = None  # a breakdown of the report, and one of its values
    back: Annotated[list[str], Meta(max_length=MOST_BACK)] = []

    def narrowed(self) -> tuple[Selection, Search, Keep | None]:
        """Without a crawler, only `unknown` means something."""
        self.verdict = self.verdict or "shut-out" if self.agent else "unknown" if self.verdict == "unknown" else None
        search, (name, _, value) = search_of(self.search), (self.group or "").partition("=")

        def keep(result: Result) -> bool:
            is_named = search.matches(result.domain) or result.domain in search.whole
            return is_named and (not name or value in groups_of(result).get(name, [NONE]))

        return replace(self.selection(), search=search.part), search, keep if name or search.unicode_part else None


@routes.add("GET", "/ui/domains")
async def domains_page(call: PageCall, query: PageFilter) -> Response:
    client, (selection, search, keep) = call.client, query.narrowed()
    exact = []
    if search.whole:  # they come first, without waiting for the search to reach them
        exact = (
            await client.domains(replace(selection, search=None, domains=search.whole), "", SHOWN, 1, keep)
        ).results
        exact.sort(key=lambda result: (not search.matches(result.domain), len(result.domain)))
    found = await client.domains(selection, query.after, SHOWN, SECONDS, keep)
    results = [*([] if query.cursor else exact), *(each for each in found.results if each not in exact)]
    names = ("search", "job", "outcome", "reason", "label", "group", "agent", "verdict")
    filters, is_searching = (
        {name: getattr(query, name) or "" for name in names},
        bool(found.after) and len(found.results) < SHOWN,
    )
    matches, uncounted = (0, "") if query.cursor else (len(found.results), found.after)
    if uncounted is not None and not (is_searching or call.is_refresh or keep or selection.verdict):
        more, uncounted = await client.count_domains(selection, uncounted, COUNT_SECONDS)
        matches += more
    return await page(
        call,
        "domains.html",
        rows=[(result, _shut_out(result)) for result in results],
        filters=filters,
        labels=sorted({"=".join(pair) for each in results for pair in labels_of(each.label_text)})[:200],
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
        crawlers=CRAWLERS,
        chosen_crawler=POSITIONS.get((query.agent or "").lower()),
    )


@routes.add("GET", "/ui/count")
async def count_on(call: PageCall, query: PageFilter) -> Response:
    selection, _, keep = query.narrowed()
    matches, after = await call.client.count_domains(selection, query.after, SCRIPT_SECONDS, keep)
    return json_response({"matches": matches, "cursor": after and cursor_at(after)})


def _shut_out(result: Result) -> list[str]:
    letters = zip(CRAWLERS, result.verdicts, strict=False)
    return [crawler.name for crawler, letter in letters if not VERDICTS[letter].root_allowed]
