"""Reading the feed: cursors, filters, and named consumers."""

import re
from dataclasses import dataclass, field

import msgspec

from sitesweep import clock
from sitesweep.contracts.events import Event, FeedConsumer, FeedFilter, FeedPage
from sitesweep.contracts.ids import from_ms
from sitesweep.errors import Gone, Refused
from sitesweep.ledger.feed import Bounds, EventBatchRow
from sitesweep.ledger.seeds import joined_labels, labels_of
from sitesweep.queries.known_rules import KnownRules
from sitesweep.queries.rereading import rereading
from sitesweep.tenant import Tenant

MOST_EVENTS = 1000  # in a page
BATCHES_AT_ONCE = 200
MOST_LOOKED_AT = 20_000  # events, for one page
_NO_FEED = Bounds("0", 0, 0)  # before anything was watched


async def feed_bounds(tenant: Tenant) -> Bounds:
    return await tenant.feed.bounds() or _NO_FEED


def cursor_at(bounds: Bounds, position: int) -> str:
    return f"{bounds.epoch}-{position}"


def position_of(cursor: str, bounds: Bounds) -> int:
    parts = re.fullmatch(r"([0-9a-f]{1,8})-([0-9]{1,18})", cursor)
    if not parts:
        raise Refused(f"{cursor[:60]!r} is not a cursor of the feed")
    if parts[1] != bounds.epoch and cursor != cursor_at(_NO_FEED, 0):
        raise Gone("that cursor is from another feed, or from before the ledger was rebuilt; start again without it")
    if int(parts[2]) > bounds.last_position:
        raise Gone("that cursor is past the feed's end, as after the ledger was restored; start again without it")
    return int(parts[2])


async def consumer_cursor(tenant: Tenant, consumer: str) -> str | None:
    """Where a consumer goes on. One that has missed events is told so, once."""
    bounds, position = await feed_bounds(tenant), await tenant.feed.position_of(consumer)
    if position is not None and position < bounds.expired_position:
        await tenant.feed.move(consumer, bounds.expired_position)
        raise Gone(f"{_expired(bounds, position)}; {consumer} goes on from the oldest that is kept when it next reads")
    return None if position is None else cursor_at(bounds, position)


async def feed_consumers(tenant: Tenant) -> list[FeedConsumer]:
    positions, bounds = await tenant.feed.positions(), await feed_bounds(tenant)
    return [FeedConsumer(name, cursor_at(bounds, at), bounds.last_position - at) for name, at in positions.items()]


@dataclass
class Effort:
    """What one request has spent on the feed, since a Worker's invocation may make only so many queries."""

    steps: int = 0
    started: float = field(default_factory=clock.monotonic)


async def feed_page(
    tenant: Tenant, chosen: FeedFilter, after: str | None, limit: int = MOST_EVENTS, effort: Effort | None = None
) -> FeedPage:
    """The events after a cursor, or from the oldest that is kept."""
    return await rereading(lambda: _feed_page(tenant, chosen, after, limit, effort))


async def _feed_page(
    tenant: Tenant, chosen: FeedFilter, after: str | None, limit: int, effort: Effort | None
) -> FeedPage:
    bounds = await feed_bounds(tenant)
    start = position = bounds.expired_position if after is None else position_of(after, bounds)
    page, rules = FeedPage([], ""), KnownRules(tenant, chosen.allowed_for) if chosen.allowed_for else None
    rows = await tenant.feed.after(start, BATCHES_AT_ONCE) if start < bounds.last_position else []
    spent = effort or Effort()
    spent.steps += 1 + bool(rows)

    def is_full() -> bool:
        steps = spent.steps + (rules.loads if rules else 0)
        return len(page.items) >= limit or (position > start and tenant.settings.slice_is_over(spent.started, steps))

    if rows or start < bounds.expired_position:
        bounds = await feed_bounds(tenant)  # again, since events may have expired meanwhile
        if start < bounds.expired_position and after is not None:
            raise Gone(f"{_expired(bounds, start)}; start again without it")
    elif start < bounds.last_position:  # those of forgotten domains
        position = bounds.last_position
    for row in (row for row in rows if row.position > bounds.expired_position):
        if is_full() or position - start >= MOST_LOOKED_AT:
            break
        labels = joined_labels(row.labels)
        events = await events_of(tenant, row) if has_labels(row, chosen) else []
        for at, event in enumerate(events, row.position - row.size + 1):
            if at > position:
                if is_full():
                    break
                position = at
                if await matches(event, row.domain, chosen, rules, page):
                    page.items.append(shown(event, row, cursor_at(bounds, at), labels))
        else:
            position = row.position
        spent.steps += bool(events and row.body_key)
    spent.steps += rules.loads if rules else 0
    page.next_cursor, page.has_more = cursor_at(bounds, position), position < bounds.last_position
    return page


def _expired(bounds: Bounds, position: int) -> str:
    return f"up to {bounds.expired_position - position:,} events after that position have expired unread"


def has_labels(row: EventBatchRow, chosen: FeedFilter) -> bool:
    return set(chosen.labels.items()) <= set(labels_of(row.labels))


async def events_of(tenant: Tenant, row: EventBatchRow) -> list[Event]:
    if row.body_key:
        return await tenant.archive.watches.events(row.body_key)
    return msgspec.json.decode(row.body or "[]", type=list[Event])


async def matches(event: Event, domain: str, chosen: FeedFilter, rules: KnownRules | None, page: FeedPage) -> bool:
    if (chosen.types and event["type"] not in chosen.types) or (event.get("backfill") and not chosen.backfill):
        return False
    if rules is None or event["type"] != "url-new":
        return True
    is_allowed = await rules.allows(domain, event["url"])
    page.unknown_rules += is_allowed is None
    return bool(is_allowed)


def shown(event: Event, row: EventBatchRow, cursor: str, labels: dict[str, str]) -> Event:
    at = from_ms(row.found_at).isoformat(timespec="milliseconds").replace("+00:00", "Z")
    return {
        "id": event["id"],
        "cursor": cursor,
        "type": event["type"],
        "at": at,
        "domain": row.domain,
        "labels": labels,
    } | event
