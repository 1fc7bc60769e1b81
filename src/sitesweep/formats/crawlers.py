"""Well-known crawlers, what a robots.txt says to them as one letter each, and its signals.

Ledgers and records keep those letters by position, so crawlers.json may only be added to at its end.
Letters count as outdated by their number, so a change to what any of them means must come with a longer list.

Signals are what a file says beyond its rules: Content-Signal, Content-Usage, RSL's License, and who wrote it.
"""

import hashlib
import re
from bisect import bisect
from collections.abc import Sequence
from functools import lru_cache
from operator import attrgetter
from pathlib import Path
from typing import Literal, NamedTuple

import msgspec

from sitesweep.core.errors import Refused
from sitesweep.formats.robots import FOLLOWS, IGNORE_STAR, Robots, deciding, judging, names_in, obeyed_name
from sitesweep.formats.robots.lines import Group, OtherLine, Rule, robots_text
from sitesweep.formats.robots.matching import Access
from sitesweep.formats.robots.work import Work, finish, limited

Purpose = Literal["training", "ai-search", "user-fetch", "search"]
AI_PURPOSES = ("training", "ai-search", "user-fetch")

# Each kind with its letter in the ledger.
FLAGS = {"content-signal": "s", "content-usage": "u", "license": "l", "cdn-managed": "m", "no-ai-training": "t"}

_KEYS = ("content-signal", "content-usage", "license")
_MANAGED = re.compile(r"(?im)^[ \t]*#[ \t]*(BEGIN|END) [\w .-]{1,40}? Managed content")
_NO_TRAINING = re.compile(r"(?i)^(?:/\s++)?(?!/)(?:.*[,;\s])?(?:ai-train\s*=\s*no|train-ai\s*=\s*n)\b")


class Crawler(msgspec.Struct, frozen=True):
    name: str
    operator: str | None = None
    purpose: Purpose | None = None
    may_ignore_robots: bool = False  # its operator says so; False does not mean that it obeys


class _List(msgspec.Struct):
    version: int
    crawlers: tuple[Crawler, ...]


class AgentVerdict(NamedTuple):
    verdict: str
    root_allowed: bool | None
    named: bool | None


_LIST_BYTES = Path(__file__).with_name("crawlers.json").read_bytes()
_LIST = msgspec.json.decode(_LIST_BYTES, type=_List)
LIST_VERSION, CRAWLERS = _LIST.version, _LIST.crawlers
LIST_SHA256 = hashlib.sha256(_LIST_BYTES).hexdigest()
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
    # Punctuation alone would match no group, and so seem to be judged like any crawler that the file does not name.
    names = [name for name in _listed(agent) or names_in(agent) if name in ("", "*") or any(map(str.isalnum, name))]
    if len(names) != 1:
        found = f"more than one crawler ({', '.join(names)})" if names else "no crawler"
        raise Refused("unclear-agent", found=found)
    return names[0]


def _listed(agent: str) -> tuple[str, ...]:
    """Give the names, if several were typed as a list. As one name they would match no group, and so seem allowed."""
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


def finding_letters(robots: Robots, names: tuple[str, ...] = NAMES) -> Work[str]:
    """A letter for each crawler. Past the limit on work there are none, which means unknown."""
    return (yield from limited(_letters(robots, names))) or ""


def _letters(robots: Robots, names: tuple[str, ...]) -> Work[str]:
    # Every visit comes here, and most files name few of them.
    usual = yield from _letter(robots, "*", named=False)
    letters = [usual] * len(names)
    concerned = _concerned(names)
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
    """Whether these letters were given by a release with a shorter list of crawlers."""
    return 0 < len(letters) < len(NAMES)


def letters_meaning(verdict: str) -> str:
    """Give the letters that stand for a verdict. `shut-out` is any verdict with the root closed."""
    return "".join(
        letter
        for letter, standing in VERDICTS.items()
        if standing.verdict == verdict or (verdict == "shut-out" and not standing.root_allowed)
    )


def crawler_named(agent: str) -> Crawler:
    name = crawler_name(agent)
    position = POSITIONS.get(name.lower())
    return Crawler(name) if position is None else CRAWLERS[position]


class Signals(NamedTuple):
    content_signal: str | None = None
    content_usage: str | None = None
    license: str | None = None
    cdn_managed: bool = False


def managed_lines(data: bytes) -> list[range]:
    """The line numbers that a CDN has marked as its own."""
    if b"managed content" not in data.lower():
        return []
    lines = robots_text(data).split("\n")
    spans, begin = [], None
    for number, line in enumerate(lines, 1):
        if "#" in line and (mark := _MANAGED.match(line)):
            if mark[1].upper() == "BEGIN":
                begin = begin or number
            elif begin:
                spans.append(range(begin, number))
                begin = None
    return [*spans, range(begin, len(lines) + 1)] if begin else spans


def signals_for(robots: Robots, agents: Sequence[str], managed: list[range]) -> Work[list[Signals]]:
    lines = [[line for line in robots.other_lines if line.key == key and line.value] for key in _KEYS]
    yield len(robots.other_lines)
    # A line above all groups is for everyone, and a licence usually is, wherever it stands.
    for_all = {group for group in robots.groups_for("*") if "*" in group.agents}
    general = [
        _joined(own, {None, *for_all} if key == "license" else {None}) for key, own in zip(_KEYS, lines, strict=True)
    ]
    obeyed, found = [obeyed_name(robots, agent) for agent in agents], {}
    for name in set(obeyed):
        groups = [] if name is None else robots.groups_for(name)
        signal, usage, license = (_joined(own, {*groups}) or rest for own, rest in zip(lines, general, strict=True))
        found[name] = Signals(signal, usage, license, any(_is_in(managed, group.line) for group in groups))
        yield 2 * len(groups) + sum(map(len, lines))
    return [found[name] for name in obeyed]


def _joined(lines: list[OtherLine], groups: set[Group | None]) -> str | None:
    return "; ".join(dict.fromkeys(line.value for line in lines if line.group in groups)) or None


def _is_in(spans: list[range], line: int) -> bool:
    before = bisect(spans, line, key=attrgetter("start"))
    return before > 0 and line in spans[before - 1]


def signal_letters(robots: Robots, data: bytes) -> str:
    kinds = {line.key for line in robots.other_lines if line.value} & set(_KEYS)
    if kinds:
        (for_all,) = finish(signals_for(robots, ["*"], []))
        statements = f"{for_all.content_signal}; {for_all.content_usage}".split("; ")
        if any(_NO_TRAINING.match(statement[:500]) for statement in set(statements)):
            kinds.add("no-ai-training")
    if managed_lines(data):
        kinds.add("cdn-managed")
    return "".join(letter for kind, letter in FLAGS.items() if kind in kinds)
