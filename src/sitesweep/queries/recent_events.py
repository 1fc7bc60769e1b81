"""The feed from its end backwards, for people to read."""

from typing import NamedTuple

from sitesweep import clock
from sitesweep.contracts.events import Event, FeedFilter, FeedPage
from sitesweep.ledger.seeds import joined_labels
from sitesweep.queries.feed import cursor_at, events_of, feed_bounds, has_labels, matches, shown
from sitesweep.queries.known_rules import KnownRules
from sitesweep.queries.search import Search
from sitesweep.tenant import Tenant

STRETCH = 5000  # positions
BATCHES_AT_ONCE = 40


class Wanted(NamedTuple):
    chosen: FeedFilter
    search: Search = Search()
    domain: str = ""
    until: int | None = None  # a position; else the feed's end


class Recent(NamedTuple):
    events: list[Event]  # newest first
    until: int | None  # where to go on from; None at the oldest that is kept
    unknown_rules: int


async def recent_events(tenant: Tenant, wanted: Wanted, limit: int, seconds: float) -> Recent:
    """Up to `limit`, and fewer if the time runs out first."""
    started, steps, bounds, chosen = clock.monotonic(), 0, await feed_bounds(tenant), wanted.chosen
    page, rules = FeedPage([], ""), KnownRules(tenant, chosen.allowed_for) if chosen.allowed_for else None
    until = min(wanted.until or bounds.last_position, bounds.last_position)
    # A batch has the position of its last event, so one that is read in part lies beyond `until`.
    rows = [row for row in await tenant.feed.after(until, 1) if row.position - row.size < until]
    rows = [row for row in rows if wanted.domain in ("", row.domain) and has_labels(row, chosen)]
    while until > bounds.expired_position:
        after = bounds.expired_position if wanted.domain else max(bounds.expired_position, until - STRETCH)
        filters = {"domain": wanted.domain, "search": wanted.search.part}
        found = await tenant.feed.newest(after, until, BATCHES_AT_ONCE, labels=list(chosen.labels.items()), **filters)
        # A batch is read to its start, which may lie before the stretch.
        starts = [row.position - row.size for row in (*rows, *found)]
        rest = min(starts if len(found) == BATCHES_AT_ONCE else [after, *starts])
        for row in (*rows, *found):
            first = row.position - row.size
            events = await events_of(tenant, row) if wanted.search.matches(row.domain) else []
            for at, event in reversed(list(enumerate(events[: until - first], first + 1))):
                if await matches(event, row.domain, chosen, rules, page):
                    if len(page.items) == limit:
                        return Recent(page.items, at, page.unknown_rules)
                    page.items.append(shown(event, row, cursor_at(bounds, at), joined_labels(row.labels)))
            steps += bool(row.body_key)
        rows, until, steps = [], rest, steps + 1
        loads = rules.loads if rules else 0
        if clock.monotonic() - started > seconds or tenant.settings.slice_is_over(started, steps + loads):
            break
    return Recent(page.items, until if until > bounds.expired_position else None, page.unknown_rules)
