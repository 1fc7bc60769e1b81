"""Grouping events as people read them: what one poll found is a group, whose entries come the worst first. No I/O.

An entry is one thing that happened, however many events it made. An edit of robots.txt is one entry with all the
verdicts that it changed, and so is a burst of new URLs.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from enum import IntEnum, auto
from typing import NamedTuple

from sitesweep.answers.audit.access import AUDITED_AGENT, detail_in_words
from sitesweep.contracts.events import Event
from sitesweep.formats.crawlers import CRAWLERS
from sitesweep.formats.problems import advice_for, gravity_of

_SEARCH_ENGINES = {crawler.name for crawler in CRAWLERS if crawler.purpose == "search"}
_VERDICTS = ("blocked", "shut-out", "partial", "allowed")  # the worst first
_STATES = {
    "failing": "The site can no longer be read",
    "empty": "The site lists no URLs",
    "moved": "The site has moved",
    "stale": "The site has published nothing for much longer than usual",
    "flooding": "A sitemap lists other URLs at each read",
    "healthy": "The site is healthy again",
}


class Rank(IntEnum):
    """The worst first."""

    PROBLEM = auto()
    SEARCH_BLOCKED = auto()
    FAILING = auto()
    UNWELL = auto()
    GAP = auto()
    VERDICT = auto()
    RECOVERY = auto()
    RULES = auto()
    REMOVED_URL = auto()
    URL = auto()
    BACKFILL = auto()


_RANKS = {"gap": Rank.GAP, "robots-changed": Rank.RULES, "url-removed": Rank.REMOVED_URL}


def rank_of(event: Event) -> tuple[Rank, int]:
    """Give an event's place among others, the lowest for the worst."""
    kind = event["type"]
    if kind == "problem-found":
        return Rank.PROBLEM, gravity_of(event["code"])
    if kind == "state-changed":
        return {"failing": Rank.FAILING, "healthy": Rank.RECOVERY}.get(event["after"], Rank.UNWELL), 0
    if kind == "verdict-changed":
        blocks_search = event["after"] in ("blocked", "shut-out") and event["agent"] in _SEARCH_ENGINES
        return Rank.SEARCH_BLOCKED if blocks_search else Rank.VERDICT, 0
    return _RANKS.get(kind, Rank.BACKFILL if event.get("backfill") else Rank.URL), 0


def search_engines_first(agents: Iterable[str]) -> list[str]:
    return sorted(agents, key=lambda name: (name != AUDITED_AGENT, name != "Bingbot", name not in _SEARCH_ENGINES))


def state_in_words(state: str, source: str) -> str:
    words = _STATES.get(state, f"The site's watch is {state}")
    return words.replace("The site", "The source") if "/" in source else words


class Flip(NamedTuple):
    """The crawlers whose verdicts have changed in one way."""

    before: str
    after: str
    agents: list[str]


@dataclass
class Entry:
    type: str  # of its events; `robots-changed` also has the changed verdicts
    events: list[Event] = field(default_factory=list)  # the newest first
    unlisted: int = 0  # further new URLs, which were counted without being read

    @property
    def count(self) -> int:
        return len(self.events) + self.unlisted

    @property
    def rank(self) -> tuple[Rank, int]:
        return min(map(rank_of, self.events))

    @property
    def sources(self) -> list[str]:
        return sorted({name for event in self.events for name in event["sources"]})

    @property
    def diffs(self) -> list[str]:
        """The oldest first. A domain with very many sources has each several times, and it is given once."""
        return list(dict.fromkeys(event["diff"] for event in reversed(self.events) if "diff" in event))

    @property
    def flips(self) -> list[Flip]:
        """The worst first. A crawler whose verdict changed twice goes from its first to its last."""
        changes: dict[str, tuple[str, str]] = {}
        for event in reversed(self.events):
            if agent := event.get("agent"):
                before = changes[agent][0] if agent in changes else event["before"]
                changes[agent] = before, event["after"]
        together = defaultdict[tuple[str, str], list[str]](list)
        for agent, change in changes.items():
            together[change].append(agent)
        flips = [Flip(*change, search_engines_first(agents)) for change, agents in together.items()]
        return sorted(flips, key=lambda flip: _VERDICTS.index(flip.after) if flip.after in _VERDICTS else 0)

    @property
    def headline(self) -> str:
        """What a problem or a change of state is, in words."""
        event = self.events[0]
        if self.type == "problem-found":
            return advice_for(event["code"], event.get("cause", "")).title
        return state_in_words(event["after"], self.sources[0])

    @property
    def findings(self) -> list[tuple[str, str]]:
        """Each subject of a problem, with its detail in words."""
        return [(event["subject"], detail_in_words(event["code"], event["detail"])) for event in self.events]


def entries_of(events: Sequence[Event], unlisted: int = 0) -> list[Entry]:
    """Gather one poll's events, given the newest first. `unlisted` counts new URLs beyond those that are given."""
    entries: dict[tuple[object, ...], Entry] = {}
    for event in events:
        kind = "robots-changed" if event["type"] == "verdict-changed" else event["type"]
        key = kind, *(event.get(name) for name in _TELLING.get(kind, ()))
        if key not in entries:
            entries[key] = Entry(kind, unlisted=unlisted if kind == "url-new" and not event["backfill"] else 0)
        entries[key].events.append(event)
    return sorted(entries.values(), key=lambda entry: entry.rank)


_TELLING = {  # the fields in which two events of a type must agree to be one entry
    "url-new": ("backfill",),
    "state-changed": ("before", "after", "reason"),
    "problem-found": ("code", "cause"),
}
