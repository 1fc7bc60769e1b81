"""Trying a source out: the polls of its first read, with their rows in memory and their objects in a scratch store."""

from typing import NamedTuple

import msgspec
from msgspec import structs

from sitesweep.contracts.sources import Source
from sitesweep.core import clock
from sitesweep.fetch.resources import ProcessResources, VisitResources
from sitesweep.storage.ledger.sources import SourceRow
from sitesweep.storage.ledger.watch_list import Watch
from sitesweep.storage.tenant import Tenant
from sitesweep.watching.consumer import last_state
from sitesweep.watching.poll import Poll
from sitesweep.watching.source_files import (
    TriedFile,
    TriedStory,
    add_stories,
    files_of,
    newest_stories,
    often_read_first,
    page_reads,
    stored_trees,
)
from sitesweep.watching.sources import DomainSources, PolledSource, site_options

MOST_POLLS = 6  # each of up to a minute, or 200 requests
LONGEST_PAUSE = 30  # that a site may ask for


class Trial(NamedTuple):
    row: SourceRow
    files: list[TriedFile]  # the most often read first
    stories: list[TriedStory]  # the newest first
    robots_wait: float | None
    is_complete: bool  # else the first read would go on


async def try_source(tenant: Tenant, resources: ProcessResources, source: Source) -> Trial:
    """Nothing is written to the tenant's ledger. Its store must be one that is thrown away."""
    watch, row, is_complete = await _first_read(tenant, resources, source)
    row = structs.replace(row, site_polled_at=watch.last_polled_at, site_due_at=watch.next_poll_at)
    trial, polled = Trial(row, [], [], None, is_complete), PolledSource(row)
    stories: dict[str, TriedStory] = {}
    with VisitResources(resources) as own:
        async for site in stored_trees(tenant, own.memory, watch, polled):
            if not site.name:
                trial = trial._replace(robots_wait=max(0, round(site.plan.robots_due_at() - clock.unix_time())))
            if site.name or polled.takes_site_urls:
                await site.load_cold_files()
                trial.files.extend(files_of(site, source))
                for read in page_reads(site):
                    await add_stories(stories, site, polled, read)
    trial.files.sort(key=often_read_first)
    return trial._replace(stories=newest_stories(stories))


async def _first_read(tenant: Tenant, resources: ProcessResources, source: Source) -> tuple[Watch, SourceRow, bool]:
    """Poll for as long as something is due at once, as `watch --once` does. Also gives whether that has ended."""
    row = SourceRow.of(source, clock.now_ms())
    watch, began_at = _new_watch(row), clock.now_ms()
    for _ in range(MOST_POLLS):
        sources = DomainSources(tenant, watch)
        sources.loaded, sources.has_all = {row.name: PolledSource(row)}, True
        stored, schedule = await last_state(tenant, watch)
        with VisitResources(resources) as own:
            end = await Poll(tenant, own, watch, sources, stored, schedule, set()).run("inspect")
        watch, row = end.watch, next(iter(end.sources), row)
        pause = ((end.send_at or 0) - clock.now_ms()) / 1000
        if (watch.next_poll_at or 0) > began_at and (row.state != "unknown" or pause > LONGEST_PAUSE):
            return watch, row, row.state != "unknown"
        await clock.sleep(min(max(pause, 0), LONGEST_PAUSE))
    return watch, row, False


def _new_watch(row: SourceRow) -> Watch:
    return Watch(
        domain=row.domain,
        list="",
        options=msgspec.json.encode(site_options([row])).decode(),
        version=0,
        sends=0,
        head=None,
        schedule="{}",
        state="unknown",
        reason=None,
        next_poll_at=row.due_at,
        last_polled_at=None,
        last_success_at=None,
        last_new_url_at=None,
        failures_in_a_row=0,
        labels="",
        last_sweep=None,
        seeds="" if row.url else row.files,
        source_count=1,
        sources_due_at=row.due_at,
    )
