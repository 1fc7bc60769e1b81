"""Watching as people read it: what polls found, the newest first."""

from itertools import groupby
from typing import NamedTuple

from sitesweep.answers.browse import Search
from sitesweep.answers.feed import EventReader, cursor_of, feed_bounds, resolved_filter, shown
from sitesweep.contracts.events import Event, FeedFilter
from sitesweep.core.budget import Budget
from sitesweep.storage.ledger.feed import Bounds, EventBatchRow
from sitesweep.storage.ledger.results import joined_labels
from sitesweep.storage.tenant import Tenant
from sitesweep.watching.groups import Entry, entries_of

BATCHES_AT_ONCE = 60
LEAST_STEPS, LEAST_EVENTS = 12, 3000  # that are read however short the time, so that ten groups are mostly ten
MOST_BATCHES = 300  # in a group; a poll with more makes several
MOST_READ, MOST_STORED = 2000, 2  # of one group: the events that are looked through, and the batches from the store
LISTED = 20  # of a burst of new URLs


class Wanted(NamedTuple):
    chosen: FeedFilter  # its sources and domains may be given as URLs
    search: Search = Search()
    until: int | None = None  # a position; else the feed's end


class Group(NamedTuple):
    """What one poll of a domain found, as far as a filter wants it."""

    domain: str
    at: int  # in milliseconds
    after: int  # its events lie after this position
    until: int  # and up to this one
    chosen: FeedFilter
    entries: list[Entry]  # the worst first
    unread: int  # further events, which the filter may or may not want
    unknown_rules: int
    sources: list[str]


class Recent(NamedTuple):
    events: list[Group]  # newest first
    until: int | None  # where to go on from; None at the oldest that is kept
    unknown_rules: int


async def recent_events(tenant: Tenant, wanted: Wanted, limit: int, seconds: float) -> Recent:
    """Read what up to `limit` polls found, the newest first. Fewer if the time runs out. No poll is cut in two."""
    budget, bounds = Budget(tenant.settings, seconds=seconds), await feed_bounds(tenant)
    chosen = resolved_filter(wanted.chosen)
    reader, oldest = EventReader(tenant, chosen, budget, wanted.search.part), bounds.expired_position
    if reader.since:
        first = await tenant.feed.position_before(reader.since)
        oldest = bounds.last_position if first is None else max(oldest, first)
    until = min(wanted.until or bounds.last_position, bounds.last_position)
    groups, unknown_rules = list[Group](), 0
    unfinished: list[EventBatchRow] = []  # of a poll that may have more batches further back
    while until > oldest:
        rows, until = await reader.last_batches(oldest, until, BATCHES_AT_ONCE)
        polls = [list(batches) for _, batches in groupby(unfinished + rows, _poll_of)]
        may_go_on = rows and until > oldest and len(polls[-1]) < MOST_BATCHES
        unfinished = polls.pop() if may_go_on else []
        for number, batches in enumerate(polls):
            if len(groups) == limit or (number and reader.should_stop(LEAST_STEPS, LEAST_EVENTS)):
                return Recent(groups, batches[0].position, unknown_rules)
            if wanted.search.matches(batches[0].domain):
                group = await _group_of(reader, chosen, bounds, batches)
                unknown_rules += group.unknown_rules
                groups += [group] if group.entries or group.unread else []
        if len(groups) == limit or (polls and reader.should_stop(LEAST_STEPS, LEAST_EVENTS)):
            break
        if budget.is_spent and not unfinished:
            break
    until = unfinished[0].position if unfinished else until
    return Recent(groups, until if until > oldest else None, unknown_rules)


def _poll_of(row: EventBatchRow) -> tuple[str, str | int]:
    """A poll's batches are entered in one commit. Those of release 0.2 have no mark, but share their time."""
    return row.domain, row.mark or row.found_at


async def _group_of(reader: EventReader, chosen: FeedFilter, bounds: Bounds, batches: list[EventBatchRow]) -> Group:
    """Read a poll's batches, given the newest first. Of a flood, most are only counted."""
    counts = {row: reader.known_count(row) for row in batches}
    # A poll puts its worst events first and its newest URLs last, so the two ends are read.
    bursts, unlisted = _first([row for row in batches if counts[row]], LISTED, 1)
    mixed, unread = _first([row for row in reversed(batches) if counts[row] is None], MOST_READ, MOST_STORED)
    events, unknown_rules, sources = list[Event](), 0, {name for row in unlisted for name in row.source_names()}
    for row in sorted(bursts + mixed, key=lambda row: -row.position):
        found, unknown = await _matching(reader, bounds, row)
        events += reversed(found)
        unknown_rules += unknown
        sources.update(row.source_names() if found else ())
    newest, oldest = batches[0], batches[-1]
    return Group(
        domain=newest.domain,
        at=newest.found_at,
        after=oldest.position - oldest.size,
        until=newest.position,
        chosen=chosen,
        entries=entries_of(events, sum(row.size for row in unlisted)),
        unread=sum(row.size for row in unread),
        unknown_rules=unknown_rules,
        sources=sorted(sources),
    )


def _first(
    rows: list[EventBatchRow], most_events: int, most_stored: int
) -> tuple[list[EventBatchRow], list[EventBatchRow]]:
    """Split batches after the one that reaches either limit."""
    events = stored = 0
    for number, row in enumerate(rows, 1):
        events += row.size
        stored += row.body is None
        if events >= most_events or stored >= most_stored:
            return rows[:number], rows[number:]
    return rows, []


async def _matching(reader: EventReader, bounds: Bounds, row: EventBatchRow) -> tuple[list[Event], int]:
    """Give a batch's matching events, and the number that were left out since their rules are unknown."""
    events, unknown_rules, labels = list[Event](), 0, joined_labels(row.labels)
    for at, event in await reader.numbered(row):
        matches = await reader.matches(event, row)
        unknown_rules += matches is None
        if matches:
            events.append(shown(event, row, cursor_of(bounds, at, row.mark), labels))
    return events, unknown_rules


class Part(NamedTuple):
    """A part of a group, with every event of that part."""

    group: Group | None  # None if its events have expired, or its domain is forgotten
    after: int | None  # where to go on from; None at the group's end


async def part_of_group(tenant: Tenant, chosen: FeedFilter, after: int, until: int, most: int, seconds: float) -> Part:
    """Read the next batches between two positions, until they have `most` events or the time runs out."""
    budget, bounds, chosen = (
        Budget(tenant.settings, seconds=seconds),
        await feed_bounds(tenant),
        resolved_filter(chosen),
    )
    reader, after = EventReader(tenant, chosen, budget), max(after, bounds.expired_position)
    rows, reach = await reader.first_batches(after, until, MOST_BATCHES)
    if not rows:
        return Part(None, reach if reach < until else None)
    events, unknown_rules = list[Event](), 0
    for row in rows:
        found, unknown = await _matching(reader, bounds, row)
        events += found
        unknown_rules += unknown
        if row is not rows[-1] and (len(events) >= most or reader.should_stop(LEAST_STEPS, LEAST_EVENTS)):
            reach = row.position
            break
    entries, sources = entries_of(events[::-1]), sorted({name for event in events for name in event["sources"]})
    group = Group(rows[0].domain, rows[0].found_at, after, reach, chosen, entries, 0, unknown_rules, sources)
    return Part(group, reach if reach < until else None)
