"""Watching a list that was given to the dashboard: first what each row would do, and then doing it."""

from collections import Counter
from typing import NamedTuple

from sitesweep.contracts.jobs import RejectedRow
from sitesweep.contracts.watches import WatchOptions
from sitesweep.core.budget import Budget
from sitesweep.core.errors import Notice, Refused
from sitesweep.formats.seeds import Columns, Rejected
from sitesweep.service.inputs import WatchList, read_watch_list, source_of
from sitesweep.service.many_sources import TRIPS_OF_A_BATCH
from sitesweep.service.operations import LocalClient
from sitesweep.service.sources import check_pace
from sitesweep.service.watched_sites import Adding, completed, source_batches
from sitesweep.sweeps import pending_lists
from sitesweep.sweeps.uploads import SeedInput
from sitesweep.watching.watch_list import Effect, Merged, Merging, merge_sources, plan_merge

MOST_IN_A_PENDING_LIST = 100_000
PREVIEW_ROWS = 2000


class WatchPreview(NamedTuple):
    name: str
    columns: Columns | None  # of the first table with sources
    sources: list[Merged] = []  # in the order of their first rows
    rejected: list[Rejected] = []
    is_whole: bool = True  # else it is of the first PREVIEW_ROWS rows
    error: Notice | None = None


class Watched(NamedTuple):
    effects: Counter[Effect]
    rejected: int  # rows of the whole list
    rejected_rows: list[RejectedRow]  # the first of those; one with a notice is about a whole sheet
    total: int  # sources of the whole list


async def preview_watch(client: LocalClient, list_id: str, options: WatchOptions, how: Merging) -> WatchPreview:
    """Say what `watch_pending` would do with the first rows. Nothing is written, and no site is asked."""
    rows = await pending_lists.first_rows(client.tenant, list_id, options.options, PREVIEW_ROWS, "sources")
    preview, listed = WatchPreview(rows.name, rows.columns, [], rows.rejected, rows.is_whole, rows.error), WatchList()
    for seed in rows.seeds:
        listed.add(source_of(seed))
    try:
        sources = completed(listed, options, Adding())
    except Refused as error:  # the rows of one source have too many patterns between them
        return preview._replace(error=error.notice)
    return preview._replace(sources=await plan_merge(client.tenant, sources, how))


async def watch_pending(
    client: LocalClient, list_id: str, options: WatchOptions, how: Merging, start: int = 0, seconds: float = 10
) -> Watched:
    """Take up a list's sources from number `start` on, for about that long. The list stays for its day."""
    check_pace(client, options.every, options.robots_every)
    async with pending_lists.opened(client.tenant, list_id) as (key, file):
        name = key.rpartition("/")[2]
        listed = await read_watch_list(
            client, [SeedInput(name, [name], file=file)], options.options, MOST_IN_A_PENDING_LIST
        )
    if not listed.sources:
        causes = [each.notice for each in listed.troubled_files if each.notice]
        raise Refused.of(causes[0]) if causes else Refused("no-seeds/list")
    sources, effects = completed(listed, options, Adding()), Counter[Effect]()
    budget = Budget(client.tenant.settings, seconds=seconds)
    for batch in source_batches(sources[start:]):
        effects.update(each.effect for each in await merge_sources(client.tenant, batch, how))
        budget.spend(TRIPS_OF_A_BATCH)
        if budget.is_spent:
            break
    rows = [row for each in listed.troubled_files for row in each.rejected_rows]
    rejected = sum(each.rejected for each in listed.troubled_files)
    return Watched(effects, rejected, rows, len(sources))
