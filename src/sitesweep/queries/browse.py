"""Searching results a stretch at a time, so that no filter, however rare its matches, makes one call slow."""

import asyncio
from collections.abc import Callable
from dataclasses import replace
from itertools import count
from typing import NamedTuple

from sitesweep import clock
from sitesweep.formats.crawlers import CRAWLERS
from sitesweep.ledger.results import PAGE, Result, Selection
from sitesweep.queries.agents import AgentSet
from sitesweep.queries.updating import updated_in_steps
from sitesweep.tenant import Tenant

FIRST_STRETCH, LONGEST_STRETCH = 2000, 32_000  # rows of the ledger
MOST_COUNTED_AT_ONCE = 20_000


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
    """Up to `limit` results, and fewer if the time runs out first. `keep` is a filter that SQL cannot express."""
    found: list[Result] = []
    started, stretch, steps = clock.monotonic(), FIRST_STRETCH, 0

    def is_out_of_time() -> bool:
        return clock.monotonic() - started > seconds or tenant.settings.slice_is_over(started, steps)

    at_once = PAGE if keep else min(limit + 1, PAGE)
    until = None if selection.domains else await tenant.results.name_ahead(selection.job_id, after, stretch)
    while True:
        page = await tenant.results.page(replace(selection, until=until), after, at_once)
        async for some in updated_in_steps(tenant, page):
            found += filter(keep, await _with_verdict(tenant, some, selection.verdict))
            if len(found) > limit:
                return Found(found[:limit], found[limit - 1].domain)
            if some[-1].domain != page[-1].domain:
                steps += 1
                if is_out_of_time():
                    return Found(found, some[-1].domain)
        if len(page) == at_once:
            after = page[-1].domain
        elif until is None:
            return Found(found, None)
        else:
            after, stretch = until, min(2 * stretch, LONGEST_STRETCH)
            until = await tenant.results.name_ahead(selection.job_id, after, stretch)
        steps += 1
        if is_out_of_time():
            return Found(found, after)
        await asyncio.sleep(0)


async def count_matches(
    tenant: Tenant, selection: Selection, after: str, seconds: float, keep: Callable[[Result], bool] | None = None
) -> tuple[int, str | None]:
    """Also gives where to go on from, if the time ran out."""
    if keep or selection.verdict:
        found = await browse(tenant, selection, after, MOST_COUNTED_AT_ONCE, seconds, keep)
        return len(found.results), found.after
    number, started = 0, clock.monotonic()
    for steps in count(1):
        until = await tenant.results.name_ahead(selection.job_id, after, min(steps * FIRST_STRETCH, LONGEST_STRETCH))
        number += await tenant.results.count(replace(selection, until=until), after)
        if until is None or clock.monotonic() - started > seconds or tenant.settings.slice_is_over(started, steps):
            break
        after = until
        await asyncio.sleep(0)
    return number, until


async def _with_verdict(tenant: Tenant, results: list[Result], verdict: tuple[int, str] | None) -> list[Result]:
    """The ledger also gives all outdated results, whatever their letters."""
    if verdict is None:
        return results
    position, wanted = verdict
    if not wanted:
        return [result for result in results if not result.verdicts]
    letters = await AgentSet([CRAWLERS[position].name]).letters_of(tenant, results)
    return [result for result, letter in zip(results, letters, strict=True) if letter and letter in wanted]
