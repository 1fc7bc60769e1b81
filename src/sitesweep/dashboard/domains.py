"""The list of domains."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from starlette.responses import Response

from sitesweep.api.domains import DomainFilter, LabelPair
from sitesweep.api.paging import cursor_at
from sitesweep.api.routing import Routes
from sitesweep.dashboard.pages import PageCall, page
from sitesweep.formats.crawlers import CRAWLERS, POSITIONS, VERDICTS
from sitesweep.formats.domains import parse_domain
from sitesweep.ledger.results import Result
from sitesweep.queries.report.groups import NONE, groups_of

SECONDS = 0.12  # then the page is shown, and its script asks for the rest
SHOWN = 50

routes = Routes()


class PageFilter(DomainFilter, kw_only=True):
    group: LabelPair | None = None  # a breakdown of the report, and one of its values


@routes.add("GET", "/ui/domains")
async def domains_page(call: PageCall, query: PageFilter) -> Response:
    if query.agent and not query.verdict:
        query.verdict = "shut-out"
    if query.verdict not in (None, "unknown") and not query.agent:
        query.agent = CRAWLERS[0].name
    client, selection, exact = call.client, query.selection(), list[Result]()
    if selection.search:
        with suppress(ValueError):  # people paste whole URLs, and type names in their own script
            selection = replace(selection, search=parse_domain(selection.search))
        exact = (await client.domains(replace(selection, domains=[str(selection.search)]), "", 1, SECONDS)).results
    keep = _in_group(query.group) if query.group else None
    found = await client.domains(selection, query.after, SHOWN, SECONDS, keep)
    # A whole name comes first, without waiting for the search to reach it.
    results = [*([] if query.cursor else filter(keep, exact)), *(each for each in found.results if each not in exact)]
    names = ("search", "job", "outcome", "reason", "label", "group", "agent", "verdict")
    return await page(
        call,
        "domains.html",
        rows=[(result, _shut_out(result)) for result in results],
        filters={name: getattr(query, name) or "" for name in names},
        is_first=not query.cursor,
        cursor=found.after and cursor_at(found.after),
        is_searching=found.after is not None and len(found.results) < SHOWN,
        wanted=SHOWN,
        crawlers=CRAWLERS,
        chosen_crawler=POSITIONS.get((query.agent or "").lower()),
    )


def _in_group(pair: str) -> Callable[[Result], bool]:
    name, _, value = pair.partition("=")
    return lambda result: value in groups_of(result).get(name, [NONE])


def _shut_out(result: Result) -> list[str]:
    letters = zip(CRAWLERS, result.verdicts, strict=False)
    return [crawler.name for crawler, letter in letters if not VERDICTS[letter].root_allowed]
