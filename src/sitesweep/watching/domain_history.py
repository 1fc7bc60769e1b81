"""A domain's one history: its sweeps and the events of its polls, in one order of time."""

from collections.abc import Sequence
from typing import NamedTuple, get_args

from sitesweep.answers.rereading import rereading
from sitesweep.contracts.events import EventType, FeedFilter
from sitesweep.storage.ledger.results import Result
from sitesweep.storage.tenant import Tenant
from sitesweep.watching.recent import Group, Wanted, recent_events

POLLS_SHOWN, SWEEPS_SHOWN = 10, 30
SECONDS = 0.03


class Entry(NamedTuple):
    """It has one of these."""

    sweep: Result | None = None
    poll: Group | None = None
    until: int | None = None  # earlier polls are left out here, and go on from this position


class History(NamedTuple):
    entries: list[Entry]  # the newest first
    earlier_sweeps: int  # that are left out

    @property
    def has_events(self) -> bool:
        return any(entry.poll or entry.until for entry in self.entries)


async def history_of(
    tenant: Tenant, domain: str, sweeps: Sequence[Result], shown: Result | None, until: int | None
) -> History:
    """Merge the newest sweeps, and the `shown` one, with the newest polls, or with those from `until` back.

    The sweeps go on where the polls are cut off, so that those of a busy site do not hide them.
    """
    wanted = Wanted(FeedFilter(domains=[domain], types=list(get_args(EventType))), until=until)
    recent = await rereading(lambda: recent_events(tenant, wanted, POLLS_SHOWN, SECONDS))
    waiting = [*sweeps[:SWEEPS_SHOWN], *(each for each in sweeps[SWEEPS_SHOWN:] if shown and each.place == shown.place)]
    earlier_sweeps = len(sweeps) - len(waiting)
    if until and recent.events:
        waiting = [each for each in waiting if each.collected_at <= recent.events[0].at]
    entries = list[Entry]()
    for poll in recent.events:
        while waiting and waiting[0].collected_at > poll.at:
            entries.append(Entry(sweep=waiting.pop(0)))
        entries.append(Entry(poll=poll))
    if recent.until:
        entries.append(Entry(until=recent.until))
    return History([*entries, *map(Entry, waiting)], earlier_sweeps)
