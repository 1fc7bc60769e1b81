"""Well-known crawlers, and what a robots.txt says to them as one letter each.

Ledgers and records keep those letters by position, so crawlers.json may only be added to at its end.
Letters count as outdated by their number, so a change to what any of them means must come with a longer list.
"""

import re
from functools import lru_cache
from pathlib import Path
from typing import Literal, NamedTuple

import msgspec

from sitesweep.errors import Refused
from sitesweep.formats.robots import Robots, Rule, names_in
from sitesweep.formats.robots.matching import Access
from sitesweep.formats.robots.operators import FOLLOWS, IGNORE_STAR, obeyed_name
from sitesweep.formats.robots.policy import deciding, judging
from sitesweep.formats.robots.work import Work, finish, limited

Purpose = Literal["training", "ai-search", "user-fetch", "search"]
AI_PURPOSES = ("training", "ai-search", "user-fetch")


class Crawler(msgspec.Struct, frozen=True):
    name: str
    operator: str | None = None
    purpose: Purpose | None = None


class _List(msgspec.Struct):
    version: int
    crawlers: tuple[Crawler, ...]


class AgentVerdict(NamedTuple):
    verdict: str
    root_allowed: bool | None
    named: bool | None


_LIST = msgspec.json.decode(Path(__file__).with_name("crawlers.json").read_bytes(), type=_List)
LIST_VERSION, CRAWLERS = _LIST.version, _LIST.crawlers
NAMES = tuple(crawler.name for crawler in CRAWLERS)
POSITIONS = {name.lower(): position for position, name in enumerate(NAMES)}

UNKNOWN = AgentVerdict("unknown", None, None)
_UNNAMED = {
    "a": Access("allowed", True),
    "p": Access("partial", True),
    "h": Access("partial", True, is_home_only=True),
    "r": Access("partial", False),
    "b": Access("blocked", False),
}
_LETTERS = {
    (access, named): letter.upper() if named else letter
    for letter, access in _UNNAMED.items()
    for named in (False, True)
}
VERDICTS = {
    letter: AgentVerdict(access.verdict, access.root_allowed, named) for (access, named), letter in _LETTERS.items()
}
HOME_ONLY = "hH"
_OPEN = "a"
NO_RULES = _OPEN * len(NAMES)
_EMPTY = Robots.parse(b"")


@lru_cache(maxsize=256)
def crawler_name(agent: str) -> str:
    """The name in what a user gave, which may be a whole User-Agent string."""
    names = _listed(agent) or names_in(agent)
    if len(names) != 1:
        found = f"more than one crawler ({', '.join(names)})" if names else "no crawler"
        raise Refused(f"that User-Agent names {found}; give the crawler's name alone, such as GPTBot")
    return names[0]


def _listed(agent: str) -> tuple[str, ...]:
    """Of names that were typed as a list. Taken for one name, they would match no group, and so seem allowed."""
    if "(" in agent or "://" in agent:
        return ()
    if "," in agent:
        return tuple(dict.fromkeys(name for part in agent.split(",") if part.strip() for name in names_in(part)))
    known = {word.lower(): word for word in re.split(r"[\s;|/+&]+", agent) if word.lower() in POSITIONS}
    return tuple(known.values()) if len(known) > 1 else ()


def deciding_rule(robots: Robots, agent: str, url: str) -> Work[Rule | None]:
    """The rule that decides a URL for a crawler, as its operator reads robots.txt. None means that it is allowed."""
    name = obeyed_name(robots, crawler_name(agent))
    return deciding(_EMPTY if name is None else robots, name or "*", url)


def verdict_letters(robots: Robots, names: tuple[str, ...] = NAMES) -> str:
    """`finding_letters` all at once, which may take seconds: not for an event loop."""
    return finish(finding_letters(robots, names))


def finding_letters(robots: Robots, names: tuple[str, ...] = NAMES) -> Work[str]:
    """A letter for each crawler. Past the limit on work there are none, which means unknown."""
    return (yield from limited(_letters(robots, names))) or ""


def _letters(robots: Robots, names: tuple[str, ...]) -> Work[str]:
    # Every visit comes here, and most files name few of them.
    letters, concerned = [(yield from _letter(robots, "*", named=False))] * len(names), _concerned(names)
    for group in sorted(concerned.keys() & robots.addressed):
        for position in concerned[group]:
            name = names[position].lower()
            letters[position] = yield from _letter(robots, obeyed_name(robots, name), named=name in robots.addressed)
    return "".join(letters)


def _letter(robots: Robots, obeyed: str | None, *, named: bool) -> Work[str]:
    if obeyed is None:
        return _OPEN
    return _LETTERS[(yield from judging(robots, obeyed)), named]


@lru_cache(maxsize=8)
def _concerned(names: tuple[str, ...]) -> dict[str, list[int]]:
    """For each group's name, the positions of the crawlers that it can give another letter than the rest."""
    concerned: dict[str, list[int]] = {}
    for position, name in enumerate(map(str.lower, names)):
        for group in {name, "*" if name in IGNORE_STAR else FOLLOWS.get(name, name)}:
            concerned.setdefault(group, []).append(position)
    return concerned


def are_outdated(letters: str) -> bool:
    """Whether a release with a shorter list gave them."""
    return 0 < len(letters) < len(NAMES)


def letters_meaning(verdict: str) -> str:
    """`shut-out` is any verdict with the root closed."""
    return "".join(
        letter
        for letter, standing in VERDICTS.items()
        if standing.verdict == verdict or (verdict == "shut-out" and not standing.root_allowed)
    )


def crawler_named(agent: str) -> Crawler:
    name = crawler_name(agent)
    position = POSITIONS.get(name.lower())
    return Crawler(name) if position is None else CRAWLERS[position]
