"""Reads the lines of a robots.txt into groups, sitemaps and the rest."""

import re
from urllib.parse import quote

import msgspec

from sitesweep.formats.robots.text import decoded, readable
from sitesweep.formats.robots.work import STEPS_AT_ONCE, Work

# Like Google, take a key by how it starts, and know its usual misspellings.
_SPELLINGS = {
    "user-agent": ("user-agent", "useragent", "user agent"),
    "disallow": ("disallow", "dissallow", "dissalow", "disalow", "diasllow", "disallaw"),
    "allow": ("allow",),
    "sitemap": ("sitemap", "site-map"),
    "crawl-delay": ("crawl-delay", "crawldelay", "crawl delay"),
}
_USUAL_KEYS = {spelling: key for key in _SPELLINGS for spelling in (key, key.capitalize(), key.title())}
_BETWEEN_SITEMAPS = r"""(?i)(?:[,;]?\s?sitemap:\s?|[,;]?\s|(?<=xml|\.gz)[,;])(?=["']?https?://)"""
_PADDING = " \t\xa0\ufeff\u200b\u200e\u200f"
_QUOTES = "\"'\u201c\u201d\u2018\u2019"
_SECONDS = r"(?ai)\+?(\d+[.,]?\d*|\.\d+)\s*(?:s|secs?|seconds?)?;?"
# RFC 9309 ends a token at a digit, but crawlers such as AI2Bot have one in their name.
_TOKENS = re.compile(r"([a-z_-]*)[a-z0-9_-]*")
_CHARACTERS_PER_STEP = 16


class Rule(msgspec.Struct, frozen=True, gc=False):
    """An Allow or Disallow line. `line` counts from 1, and `text` is the whole line."""

    allow: bool
    pattern: str
    line: int
    text: str


class Group(msgspec.Struct, eq=False):
    """User-agent lines, as written, and the rules under them."""

    agents: list[str]
    rules: list[Rule]
    line: int


class OtherLine(msgspec.Struct, frozen=True):
    """A `key: value` line with no meaning here. `group` is None above the first User-agent line."""

    line: int
    key: str
    value: str
    group: Group | None


class Contents(msgspec.Struct):
    groups: list[Group] = []
    groups_by_name: dict[str, list[Group]] = {}
    sitemaps: list[str] = []
    other_lines: list[OtherLine] = []
    delays: dict[str, float] = {}  # by the agent's name as written


def read_lines(data: bytes) -> Work[Contents]:
    contents = Contents()
    group: Group | None = None
    has_rules = False
    without_delay: list[str] = []
    characters = 0
    for number, line in enumerate(decoded(data).split("\n"), 1):
        characters += 32 + len(line)  # a line costs something, however short
        if characters > _CHARACTERS_PER_STEP * STEPS_AT_ONCE:
            yield STEPS_AT_ONCE
            characters = 0
        key, value = key_and_value(line.partition("#")[0] if "#" in line else line)
        if not line.isascii():
            line = readable(line).strip()
            value = _escape_stray_bytes(value) if key in ("allow", "disallow", "sitemap") else readable(value)

        if key == "disallow" or key == "allow":
            has_rules = True
            if group is not None and value:
                group.rules.append(Rule(key == "allow", value, number, line.strip()))
        elif key == "user-agent":
            # Only rules end a group's list of agents (RFC 9309, 2.2.4).
            if group is None or has_rules:
                group, has_rules, without_delay = Group([], [], number), False, []
                contents.groups.append(group)
            group.agents.append(value)
            without_delay.append(value)
            for name in names_addressed(value):
                groups = contents.groups_by_name.setdefault(name, [])
                if not groups or groups[-1] is not group:
                    groups.append(group)
        elif key == "sitemap":
            contents.sitemaps += _sitemaps_in(value)
        elif key == "crawl-delay" and group is not None and (delay := _seconds(value)) is not None:
            # A delay is meant for the agents above it, even where the group goes on to name more.
            while without_delay:
                contents.delays.setdefault(without_delay.pop(), delay)
        elif key:
            contents.other_lines.append(OtherLine(number, readable(key), value, group))
    contents.sitemaps = [url for url in dict.fromkeys(contents.sitemaps) if url]
    yield characters // _CHARACTERS_PER_STEP
    return contents


def key_and_value(statement: str) -> tuple[str, str]:
    """Read a line without its comment. A known key comes in its right spelling; no key at all is empty."""
    written, colon, value = statement.partition(":")
    key = _USUAL_KEYS.get(written) if colon else None
    if key is None:
        key, value = _unusual_statement(statement)
    return key, value.strip()


def names_addressed(written: str) -> set[str]:
    """The agents that a User-agent line addresses: its whole value and its leading token."""
    name = written.lower()
    if name.split(None, 1)[:1] == ["*"]:
        return {"*"}
    tokens = _TOKENS.match(name)
    return {name, *(tokens.group(0, 1) if tokens else ())} - {""}


def _unusual_statement(statement: str) -> tuple[str, str]:
    """The key and value of a line with an unknown or misspelt key, or without its colon."""
    words = statement.split(None, 2)
    if not words:
        return "", ""
    if len(words) == 2 and ":" not in words[0] and words[1][0] != ":" and (key := _known_key(words[0])):
        return key, words[1]
    written, colon, value = statement.partition(":")
    written = written.strip()
    return (_known_key(written) or written.lower(), value) if colon else ("", "")


def _known_key(written: str) -> str | None:
    written = written.lower()
    for key, spellings in _SPELLINGS.items():
        if written.startswith(spellings):
            return key
    # Joined files have a byte-order mark in the middle. Google drops such a rule, but a sitemap there harms no verdict.
    return "sitemap" if written.lstrip("\ufeffï»¿") == "sitemap" else None


def _escape_stray_bytes(value: str) -> str:
    return re.sub(r"[\udc80-\udcff]+", lambda found: quote(found[0], errors="surrogateescape"), value)


def _sitemaps_in(value: str) -> list[str]:
    """A line may list several, or have lost the line break before the next one."""
    urls = re.split(_BETWEEN_SITEMAPS, value) if value.count("://") > 1 else [value]
    return [_unwrapped(url) for url in urls]


def _unwrapped(url: str) -> str:
    """Drop the <br> that a template leaves after a URL, and the brackets, quotes or unseen marks around one."""
    if "<" in url:
        url = url.lstrip("<").partition("<")[0].rstrip(">")
    url = url.strip(_PADDING)
    return url.strip(_QUOTES) if url[:1] in _QUOTES else url


def _seconds(value: str) -> float | None:
    found = re.fullmatch(_SECONDS, value) if len(value) < 40 else None
    return float(found[1].replace(",", ".")) if found else None
