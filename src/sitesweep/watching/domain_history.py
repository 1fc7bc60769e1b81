"""A domain's one history: its sweeps and the events of its polls, in one order of time."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, get_args

from sitesweep.answers.details import PolledChanges, changed_lines
from sitesweep.answers.rereading import rereading
from sitesweep.contracts.events import Event, EventType, FeedFilter
from sitesweep.formats.identity import clean_url
from sitesweep.storage.ledger.results import Result
from sitesweep.storage.tenant import Tenant
from sitesweep.watching.recent import Group, Recent, Wanted, recent_events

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


async def polls_of(tenant: Tenant, domain: str, until: int | None) -> Recent:
    """Read what the domain's newest polls found, or those from `until` back."""
    wanted = Wanted(FeedFilter(domains=[domain], types=list(get_args(EventType))), until=until)
    return await rereading(lambda: recent_events(tenant, wanted, POLLS_SHOWN, SECONDS))


def changes_in(recent: Recent) -> PolledChanges:
    events = ((event, poll.at) for poll in reversed(recent.events) for each in poll.entries for event in each.events)
    return PolledChanges({change: at for event, at in events for change in _as_changes(event)})


def _as_changes(event: Event) -> Iterator[tuple[str, str]]:
    """Name what an event reports as a comparison of two sweeps would."""
    if event["type"] in ("url-new", "url-removed"):
        yield "url-added" if event["type"] == "url-new" else "url-removed", clean_url(event["url"])
    elif event["type"] == "verdict-changed":
        yield "agent-verdict", f"{event['agent']} {event['after']}"
    elif event["type"] == "robots-changed":
        yield from (("robots", line) for line in changed_lines(event["diff"]))


def history_of(recent: Recent, sweeps: Sequence[Result], shown: Result | None, until: int | None) -> History:
    """Merge the newest sweeps, and the `shown` one, with the polls that were read from `until` back.

    The sweeps go on where the polls are cut off, so that those of a busy site do not hide them.
    """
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
