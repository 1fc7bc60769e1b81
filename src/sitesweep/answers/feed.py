"""Reading the feed of events: cursors, filters, and the positions of named consumers."""

import re
from typing import TypeVar

import msgspec
from msgspec import structs

from sitesweep.answers.known_rules import KnownRules
from sitesweep.answers.policies import permits
from sitesweep.answers.rereading import rereading
from sitesweep.contracts.choices import typed_domain
from sitesweep.contracts.events import (
    MOST_NAMES,
    OPT_IN_EVENTS,
    Event,
    FeedConsumer,
    FeedFilter,
    FeedPage,
    WebhookFilter,
)
from sitesweep.contracts.ids import from_ms, to_ms
from sitesweep.contracts.sources import domain_of, source_named
from sitesweep.core.budget import Budget
from sitesweep.core.errors import Gone, Refused
from sitesweep.formats.crawlers import crawler_name
from sitesweep.storage.ledger.feed import BatchFilter, Bounds, EventBatchRow
from sitesweep.storage.ledger.results import joined_labels, labels_of
from sitesweep.storage.tenant import Tenant
from sitesweep.storage.upgrade import release_0_2

MOST_EVENTS = 1000  # in a page
BATCHES_AT_ONCE = 200
MOST_LOOKED_AT = 20_000  # events, for one page
STRETCH = 5000  # the most batches that one query looks through for those that pass a filter
_NO_FEED = Bounds("0", 0, 0)  # before anything was watched

Filter = TypeVar("Filter", bound=WebhookFilter)


async def feed_bounds(tenant: Tenant) -> Bounds:
    return await tenant.feed.bounds() or _NO_FEED


def cursor_of(bounds: Bounds, position: int, mark: str = "") -> str:
    """Name a position. The epoch tells a rebuilt ledger from this one, and the batch's mark a restored one."""
    return f"{bounds.epoch}{mark}-{position}"


async def cursor_at(tenant: Tenant, bounds: Bounds, position: int) -> str:
    return cursor_of(bounds, position, await tenant.feed.mark_at(position) or "")


def position_in(cursor: str) -> int:
    return int(cursor.rpartition("-")[2])


async def checked_position(tenant: Tenant, bounds: Bounds, cursor: str) -> int:
    """Give a cursor's position. Raises `Gone` unless the events up to there are those that its reader was given."""
    parts = re.fullmatch(r"([0-9a-f]{1,8})([0-9a-f]{8})?-[0-9]{1,18}", cursor)
    if not parts:
        raise Refused("bad-cursor/feed", cursor=cursor[:60])
    if parts[1] != bounds.epoch and cursor != cursor_of(_NO_FEED, 0):
        raise Gone("foreign-cursor")
    position = position_in(cursor)
    mark = await tenant.feed.mark_at(position) if position > bounds.expired_position else None
    if position > bounds.last_position or mark not in (None, parts[2] or ""):
        raise Gone("foreign-cursor/restored")
    return position


async def consumer_cursor(tenant: Tenant, consumer: str) -> str | None:
    """Give the cursor from which a named consumer goes on. Raises `Gone`, once, if it has missed expired events."""
    bounds, position = await feed_bounds(tenant), await tenant.feed.position_of(consumer)
    if position is not None and position < bounds.expired_position:
        await tenant.feed.move(consumer, bounds.expired_position)
        raise Gone("events-expired/consumer", cause=_expired(bounds, position), consumer=consumer)
    return None if position is None else await cursor_at(tenant, bounds, position)


async def feed_consumers(tenant: Tenant) -> list[FeedConsumer]:
    positions, bounds = await tenant.feed.positions(), await feed_bounds(tenant)
    return [
        FeedConsumer(name, await cursor_at(tenant, bounds, at), bounds.last_position - max(at, bounds.expired_position))
        for name, at in positions.items()
    ]


def resolved_filter(chosen: Filter) -> Filter:
    """Give a filter with its sources and domains by their names, which may have been given as URLs."""
    sources, domains = (source_named(row).name for row in chosen.sources), map(typed_domain, chosen.domains)
    return structs.replace(chosen, sources=list(dict.fromkeys(sources)), domains=list(dict.fromkeys(domains)))


async def never_watched(tenant: Tenant, chosen: WebhookFilter) -> list[str]:
    """List the sources and domains of a filter that were never on the watch list, and so are likely misspelt."""
    sources = await tenant.sources.named(chosen.sources) if chosen.sources else {}
    watches = await tenant.watches.named(chosen.domains) if chosen.domains else {}
    unknown = [name for name in chosen.sources if name not in sources]
    return list(dict.fromkeys(unknown + [name for name in chosen.domains if name not in watches]))


class EventReader:
    """Reads batches of events, through a resolved filter. Each trip to the store costs a step of the budget."""

    def __init__(self, tenant: Tenant, chosen: FeedFilter, budget: Budget, search: str = "") -> None:
        """`search` is a part of a domain, which narrows `first_batches` and `last_batches`."""
        self._tenant, self._chosen, self._budget = tenant, chosen, budget
        self._agent = chosen.allowed_for and crawler_name(chosen.allowed_for)
        self._rules, self._domains = KnownRules(tenant), set(chosen.domains)
        self.since = to_ms(chosen.since) if chosen.since else 0
        domains = sorted(set(map(domain_of, chosen.sources)) or self._domains)
        self.few_domains = domains if len(domains) <= MOST_NAMES else []  # the ledger can skip the batches of others
        self._narrowed = BatchFilter(
            self.few_domains, search, list(chosen.labels.items()), chosen.sources, sorted(set(chosen.types))
        )
        self._asks_rules, self._looked_at = bool(self._agent or chosen.use), 0

    async def first_batches(self, after: int, until: int, limit: int) -> tuple[list[EventBatchRow], int]:
        """Give the first batches between two positions that may match, and the position to go on after."""
        end = await self._end_of_stretch(after, until, backwards=False)
        rows = await self._tenant.feed.between(after, end, limit, self._narrowed, backwards=False)
        return rows, rows[-1].position if len(rows) == limit else end

    async def last_batches(self, after: int, until: int, limit: int) -> tuple[list[EventBatchRow], int]:
        """Give the last batches between two positions that may match, the newest first, and the next `until`."""
        start = await self._end_of_stretch(after, until, backwards=True)
        rows = await self._tenant.feed.between(start, until, limit, self._narrowed, backwards=True)
        return rows, rows[-1].position - rows[-1].size if len(rows) == limit else start

    async def _end_of_stretch(self, after: int, until: int, *, backwards: bool) -> int:
        """Give the position at which one query stops looking, so that a rare filter never scans the whole feed."""
        self._budget.spend()
        if not self.few_domains:
            return max(after, until - STRETCH) if backwards else min(until, after + STRETCH)
        may_be_rare = any(self._narrowed._replace(domains=()))
        if may_be_rare and until - after > STRETCH:
            self._budget.spend()
            edge = await self._tenant.feed.nth_position(after, until, STRETCH, self.few_domains, backwards=backwards)
            if edge is not None:
                return edge
        return after if backwards else until

    def should_stop(self, least_steps: int, least_events: int) -> bool:
        """Whether the budget is spent, and so much is done that a slow ledger still gives a useful answer."""
        return self._budget.is_spent and (self._budget.steps >= least_steps or self._looked_at >= least_events)

    def known_count(self, row: EventBatchRow) -> int | None:
        """Count a batch's matching events without reading it. Its row tells that if they are all new URLs."""
        if not self.wants(row):
            return 0
        if row.new_urls < row.size:
            return None
        if self._chosen.types and "url-new" not in self._chosen.types:
            return 0
        return None if self._asks_rules else row.size

    def needs_store(self, row: EventBatchRow) -> bool:
        return row.body is None or self._asks_rules

    def wants(self, row: EventBatchRow) -> bool:
        """Whether a batch passes the filters that hold for all its events alike."""
        chosen = self._chosen
        return (
            row.found_at >= self.since
            and (not self._domains or row.domain in self._domains)
            and (not chosen.sources or not set(chosen.sources).isdisjoint(row.source_names()))
            and set(chosen.labels.items()) <= set(labels_of(row.labels))
        )

    async def numbered(self, row: EventBatchRow) -> list[tuple[int, Event]]:
        """Give a batch's events, each after its position in the feed. None of them, if it is not wanted."""
        if not self.wants(row):
            return []
        events = await events_of(self._tenant, row)
        self._budget.spend(row.body is None)
        self._looked_at += row.size
        return list(enumerate(events, row.position - row.size + 1))

    async def matches(self, event: Event, row: EventBatchRow) -> bool | None:
        """None if that depends on a robots.txt whose rules are unknown."""
        chosen, rules = self._chosen, self._rules
        is_wanted = event["type"] in chosen.types if chosen.types else event["type"] not in OPT_IN_EVENTS
        if not is_wanted:
            return False
        if event.get("backfill") and not chosen.backfill:
            return False
        if not self._asks_rules or "url" not in event:
            return True
        loads = rules.loads
        policy = await rules.policy_for(row, event["url"])
        self._budget.spend(rules.loads - loads)
        return await permits(policy, event["url"], self._agent, chosen.use)


async def feed_page(
    tenant: Tenant, chosen: FeedFilter, after: str | None, limit: int = MOST_EVENTS, budget: Budget | None = None
) -> FeedPage:
    """Read the events after a cursor, or from the oldest that is kept. A spent budget ends the page early."""
    return await rereading(lambda: _feed_page(tenant, chosen, after, limit, budget or Budget(tenant.settings)))


async def _feed_page(tenant: Tenant, chosen: FeedFilter, after: str | None, limit: int, budget: Budget) -> FeedPage:
    bounds, reader = await feed_bounds(tenant), EventReader(tenant, chosen, budget)
    start = bounds.expired_position if after is None else await checked_position(tenant, bounds, after)
    budget.spend()
    position, rows, reach = await _next_batches(tenant, reader, start, bounds.last_position, budget)
    if reach > start or start < bounds.expired_position:
        bounds = await feed_bounds(tenant)  # again, since events may have expired meanwhile
        if start < bounds.expired_position and after is not None:
            raise Gone("events-expired", cause=_expired(bounds, start))
    items, left_out, looked_at = list[Event](), list[Event](), 0

    def is_full() -> bool:
        return max(len(items), len(left_out)) >= limit or (position > start and budget.is_spent)

    for row in (row for row in rows if row.position > bounds.expired_position):
        if is_full() or looked_at >= MOST_LOOKED_AT:
            break
        labels, looked_at = joined_labels(row.labels), looked_at + row.size
        for at, event in await reader.numbered(row):
            if at > position:
                if is_full():
                    break
                position = at
                if (matches := await reader.matches(event, row)) is not False:
                    (items if matches else left_out).append(shown(event, row, cursor_of(bounds, at, row.mark), labels))
        else:
            position = row.position
    if not rows or position >= rows[-1].position:
        position = reach
    position = max(position, bounds.expired_position)
    cursor = after if after and position == start else await cursor_at(tenant, bounds, position)
    return FeedPage(items, cursor, position < bounds.last_position, len(left_out), left_out)


async def _next_batches(
    tenant: Tenant, reader: EventReader, start: int, end: int, budget: Budget
) -> tuple[int, list[EventBatchRow], int]:
    """Give the position to read from, the batches after it that may match, and the position that they account for."""
    if start >= end:
        return start, [], start
    budget.spend()
    if reader.since and any(row.found_at < reader.since for row in await tenant.feed.after(start, 1)):
        budget.spend()
        first = await tenant.feed.position_before(reader.since)
        start = end if first is None else max(start, first)
    rows = await tenant.feed.after(start, BATCHES_AT_ONCE, reader.few_domains)
    last = rows[-1].position if rows else start
    return start, rows, last if len(rows) == BATCHES_AT_ONCE else max(last, end)


def _expired(bounds: Bounds, position: int) -> str:
    return f"up to {bounds.expired_position - position:,} events after that position have expired unread"


async def events_of(tenant: Tenant, row: EventBatchRow) -> list[Event]:
    if row.body is None:
        return (await tenant.archive.watches.events(str(row.body_key))).events
    return msgspec.json.decode(row.body, type=list[Event])


def shown(event: Event, row: EventBatchRow, cursor: str, labels: dict[str, str]) -> Event:
    """Add to a stored event what its batch's row knows: the cursor, time, domain, labels and sources."""
    at = from_ms(row.found_at).isoformat(timespec="milliseconds").replace("+00:00", "Z")
    return {
        "id": event["id"],
        "cursor": cursor,
        "type": event["type"],
        "at": at,
        "domain": row.domain,
        "labels": labels,
        **release_0_2.event_of(event),
        "sources": row.source_names(),
    }
