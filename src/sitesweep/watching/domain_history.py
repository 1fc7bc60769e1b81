"""A domain's one history: its sweeps and the events of its polls, in one order of time."""

from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple, get_args

from sitesweep.answers.rereading import rereading
from sitesweep.contracts.events import Event, EventType, FeedFilter
from sitesweep.contracts.ids import to_ms
from sitesweep.storage.ledger.results import Result
from sitesweep.storage.tenant import Tenant
from sitesweep.watching.overview import Wanted, recent_events

EVENTS_SHOWN, SWEEPS_SHOWN = 10, 30
SECONDS = 0.03


class Entry(NamedTuple):
    """It has one of these."""

    sweep: Result | None = None
    events: Sequence[Event] = ()  # of the polls between two sweeps
    until: int | None = None  # earlier events are left out here, and go on from this position


class History(NamedTuple):
    entries: list[Entry]  # the newest first
    earlier_sweeps: int  # that are left out

    @property
    def has_events(self) -> bool:
        return any(entry.events or entry.until for entry in self.entries)


async def history_of(
    tenant: Tenant, domain: str, sweeps: Sequence[Result], shown: Result | None, until: int | None
) -> History:
    """Merge the newest sweeps, and the `shown` one, with the newest events, or with those from `until` back.

    The sweeps go on where the events are cut off, so that a busy site's polls do not hide them.
    """
    wanted = Wanted(FeedFilter(domains=[domain], types=list(get_args(EventType))), until=until)
    recent = await rereading(lambda: recent_events(tenant, wanted, EVENTS_SHOWN, SECONDS))
    waiting = [*sweeps[:SWEEPS_SHOWN], *(each for each in sweeps[SWEEPS_SHOWN:] if shown and each.place == shown.place)]
    earlier_sweeps = len(sweeps) - len(waiting)
    if until and recent.events:
        waiting = [each for each in waiting if each.collected_at <= _time_of(recent.events[0])]
    entries = list[Entry]()
    for event in recent.events:
        while waiting and waiting[0].collected_at > _time_of(event):
            entries.append(Entry(sweep=waiting.pop(0)))
        earlier = entries.pop().events if entries and entries[-1].events else ()
        entries.append(Entry(events=[*earlier, event]))
    if recent.until:
        entries.append(Entry(until=recent.until))
    return History([*entries, *map(Entry, waiting)], earlier_sweeps)


def _time_of(event: Event) -> int:
    return to_ms(datetime.fromisoformat(event["at"]))
