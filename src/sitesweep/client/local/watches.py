"""The watch list and the feed."""

import asyncio
from collections.abc import Sequence

from msgspec import structs

from sitesweep import clock
from sitesweep.client.local.base import Calls
from sitesweep.contracts.events import FeedConsumer, FeedFilter, FeedPage, check_consumer
from sitesweep.contracts.jobs import Label, Listing
from sitesweep.contracts.watches import Health, WatchOptions
from sitesweep.errors import NotFound, Refused
from sitesweep.ledger.watches import StateCount, WatchFilter
from sitesweep.pipeline.watch_list import Added, add_watches, stop_watches
from sitesweep.queries.feed import (
    MOST_EVENTS,
    Effort,
    consumer_cursor,
    cursor_at,
    feed_bounds,
    feed_consumers,
    feed_page,
    position_of,
)
from sitesweep.queries.recent_events import Recent, Wanted, recent_events
from sitesweep.queries.rereading import rereading
from sitesweep.queries.search import Search
from sitesweep.queries.watched_sites import Site, Sites, watched_sites, with_activity
from sitesweep.queries.watches import WatchView, watch_view

FEED_POLL_SECONDS = 0.25


class WatchCalls(Calls):
    async def watch(self, listings: Sequence[Listing], options: WatchOptions, list_id: str = "") -> Added:
        """Add up to a thousand domains, each once. `list_id` marks them as one command's own."""
        if options.max_every < options.every:
            raise Refused("max_every must be at least as long as every")
        # What says how to read seeds, or whom to label, is no option of a watch: another list would seem to change it.
        shared = list(options.options.labels.items())
        own = structs.replace(options.options, column=None, label_columns=[], labels={})
        labelled = [
            Listing(each.domain, sorted({*each.labels, *shared}), list(dict.fromkeys(each.sitemaps)))
            for each in listings
        ]
        return await add_watches(self.tenant, labelled, structs.replace(options, options=own), list_id)

    async def watches(self, chosen: WatchFilter, after: str, limit: int) -> list[WatchView]:
        return list(map(watch_view, await self.tenant.watches.chosen(chosen, after, limit)))

    async def watch_counts(self, list_id: str | None = None) -> list[StateCount]:
        return await self.tenant.watches.counts(list_id)

    async def watched_sites(
        self, state: Health | None, search: Search, labels: Sequence[Label], place: str, limit: int, seconds: float
    ) -> Sites:
        return await watched_sites(self.tenant, state, search, labels, place, limit, seconds)

    async def watched_site(self, domain: str) -> Site | None:
        found = await self.tenant.watches.chosen(WatchFilter([domain]))
        return await with_activity(self.tenant, found[0]) if found else None

    async def recent_events(self, wanted: Wanted, limit: int, seconds: float) -> Recent:
        return await rereading(lambda: recent_events(self.tenant, wanted, limit, seconds))

    async def feed_end(self) -> str:
        bounds = await feed_bounds(self.tenant)
        return cursor_at(bounds, bounds.last_position)

    async def unwatch(self, domains: Sequence[str]) -> list[str]:
        """Gives those that were being watched."""
        return await stop_watches(self.tenant, domains)

    async def feed(
        self,
        chosen: FeedFilter,
        *,
        after: str | None = None,
        consumer: str | None = None,
        wait: float = 0,
        limit: int = MOST_EVENTS,
    ) -> FeedPage:
        """Give a page, waiting that long for an event. A consumer's position moves only by `acknowledge`."""
        cursor = await consumer_cursor(self.tenant, consumer) if consumer and after is None else after
        ends_at, unknown_rules, effort = clock.monotonic() + wait, 0, Effort()
        while True:
            page = await feed_page(self.tenant, chosen, cursor, limit, effort)
            page.unknown_rules = unknown_rules = unknown_rules + page.unknown_rules
            is_spent = self.tenant.settings.slice_is_over(effort.started, effort.steps)
            if page.items or is_spent or clock.monotonic() >= ends_at:
                return page
            cursor = page.next_cursor
            await (asyncio.sleep(0) if page.has_more else clock.sleep(FEED_POLL_SECONDS))

    async def acknowledge(self, consumer: str, cursor: str) -> None:
        check_consumer(consumer)
        await self.tenant.feed.move(consumer, position_of(cursor, await feed_bounds(self.tenant)))

    async def consumers(self) -> list[FeedConsumer]:
        return await feed_consumers(self.tenant)

    async def remove_consumer(self, name: str) -> None:
        check_consumer(name)
        if not await self.tenant.feed.remove(name):
            raise NotFound(f"there is no consumer {name}")
