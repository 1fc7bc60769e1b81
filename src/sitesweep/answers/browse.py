"""Finding domains by what people type.

Results are searched a stretch at a time, so that no filter, however rare its matches, makes one call slow.
"""

import asyncio
import unicodedata
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from sitesweep.answers.current import records_of
from sitesweep.answers.tables.agents import AgentSet
from sitesweep.core.budget import Budget
from sitesweep.core.errors import Damaged, TooNew
from sitesweep.formats.crawlers import CRAWLERS
from sitesweep.formats.domains import parse_domain, unicode_name
from sitesweep.formats.urls import twin_of
from sitesweep.sites.defects import count_broken
from sitesweep.storage.ledger.results import PAGE, Result, Selection
from sitesweep.storage.tenant import Tenant

FIRST_STRETCH, LONGEST_STRETCH = 2000, 32_000  # rows of the ledger
MOST_COUNTED_AT_ONCE = 20_000
RECORDS_AT_ONCE = 50


class Search(NamedTuple):
    """Made from a part of a name in any script, or from a whole URL."""

    part: str = ""  # of the stored name, for SQL
    unicode_part: str = ""
    whole: tuple[str, ...] = ()  # the names that it may well mean

    def matches(self, domain: str) -> bool:
        return self.part in domain and self.unicode_part in unicode_name(domain)


def search_of(typed: str | None) -> Search:
    text = unicodedata.normalize("NFKC", typed or "").strip().lower()
    whole: list[str] = []
    with suppress(ValueError):
        name = parse_domain(text)
        whole = [name, *filter(None, [twin_of(name)])]
        if "/" in text:  # a page may lie on any host below the one that was listed
            whole += [name.split(".", depth)[-1] for depth in range(1, name.count("."))]
            name = name.removeprefix("www.") if name.count(".") > 1 else name
        text = name if text.isascii() else unicode_name(name)
    names = tuple(sorted(set(whole)))
    return Search(text, "", names) if text.isascii() else Search("xn--", text, names)


class Found(NamedTuple):
    results: list[Result]
    after: str | None  # where to go on from; None at the end


async def browse(
    tenant: Tenant,
    selection: Selection,
    after: str,
    limit: int,
    seconds: float,
    keep: Callable[[Result], bool] | None = None,
) -> Found:
    """Find up to `limit` results, or fewer if the time runs out. `keep` is a filter that SQL cannot express."""
    found: list[Result] = []
    budget = Budget(tenant.settings, seconds=seconds)
    stretch = FIRST_STRETCH
    at_once = PAGE if keep else min(limit + 1, PAGE)
    if selection.has_broken_sitemaps:  # each row may take a read of its record
        at_once = min(at_once, RECORDS_AT_ONCE)
    until = None if selection.domains else await tenant.results.name_ahead(selection.job_id, after, stretch)
    while True:
        page = await tenant.results.stored.page(replace(selection, until=until), after, at_once)
        async for some in tenant.results.in_steps(page):
            matching = list(filter(keep, await _with_verdict(tenant, some, selection.verdict)))
            if selection.has_broken_sitemaps:
                matching = await _with_broken_sitemaps(tenant, matching, selection.job_id, budget)
            found += matching
            if len(found) > limit:
                return Found(found[:limit], found[limit - 1].domain)
            if some[-1].domain != page[-1].domain:
                budget.spend()
                if budget.is_spent:
                    return Found(found, some[-1].domain)
        if len(page) == at_once:
            after = page[-1].domain
        elif until is None:
            return Found(found, None)
        else:
            after, stretch = until, min(2 * stretch, LONGEST_STRETCH)
            until = await tenant.results.name_ahead(selection.job_id, after, stretch)
        budget.spend()
        if budget.is_spent:
            return Found(found, after)
        await asyncio.sleep(0)


async def count_matches(
    tenant: Tenant, selection: Selection, after: str, seconds: float, keep: Callable[[Result], bool] | None = None
) -> tuple[int, str | None]:
    """Count the results that match. If the time runs out, also give the domain to go on from."""
    if keep or not is_decided_by_ledger(selection):
        found = await browse(tenant, selection, after, MOST_COUNTED_AT_ONCE, seconds, keep)
        return len(found.results), found.after
    budget = Budget(tenant.settings, seconds=seconds)
    number, stretch = 0, FIRST_STRETCH
    while True:
        until = await tenant.results.name_ahead(selection.job_id, after, stretch)
        number += await tenant.results.count(replace(selection, until=until), after)
        budget.spend()
        if until is None or budget.is_spent:
            return number, until
        after, stretch = until, min(stretch + FIRST_STRETCH, LONGEST_STRETCH)
        await asyncio.sleep(0)


def is_decided_by_ledger(selection: Selection) -> bool:
    """Whether all the rows that the ledger gives for it are matches."""
    return not (selection.verdict or selection.has_broken_sitemaps)


async def _with_broken_sitemaps(tenant: Tenant, results: list[Result], job: str | None, budget: Budget) -> list[Result]:
    """Judge by its record each result whose row does not say. One whose record cannot be read is kept, as unknown."""
    unknown, counts = [result for result in results if result.broken_sitemaps is None], dict[str, int]()
    if not unknown:
        return results
    budget.spend(len(unknown))
    with suppress(Damaged, TooNew):
        async for record in records_of(tenant, unknown, job):
            counts[record.domain] = count_broken(record)
    judged = (result._replace(broken_sitemaps=counts.get(result.domain, result.broken_sitemaps)) for result in results)
    return [result for result in judged if result.broken_sitemaps != 0]


async def _with_verdict(tenant: Tenant, results: list[Result], verdict: tuple[int | None, str] | None) -> list[Result]:
    """Keep the results that have the verdict. The ledger also gives all outdated ones, whatever their letters."""
    if verdict is None:
        return results
    position, wanted = verdict
    if not wanted:
        return [result for result in results if not result.verdicts]
    if position is None:
        return [result for result in results if not set(wanted).isdisjoint(result.verdicts)]
    letters = await AgentSet([CRAWLERS[position].name]).letters_of(tenant, results)
    return [result for result, letter in zip(results, letters, strict=True) if letter and letter in wanted]
