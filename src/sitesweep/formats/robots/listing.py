"""A robots.txt's rules as they are written, each with the agents that it is for."""

from collections.abc import Iterator
from typing import NamedTuple

from sitesweep.formats.robots.lines import key_and_value
from sitesweep.formats.robots.text import decoded, readable


class Directive(NamedTuple):
    agent: str | None  # None above the first User-agent line
    key: str | None  # None for an agent that is named, and told nothing
    value: str | None
    line: int


def directives(data: bytes) -> Iterator[Directive]:
    """Groups end as in `read_lines`."""
    agents: dict[str, int] = {}  # each with its line
    untold: list[str] = []
    has_rules = False
    for number, line in enumerate(decoded(data).split("\n"), 1):
        key, value = key_and_value(line.partition("#")[0])
        value = readable(value)
        if key == "user-agent":
            if has_rules:
                agents, has_rules = {}, False
            if agents.setdefault(value, number) == number:
                untold.append(value)
        elif key in ("allow", "disallow", "crawl-delay"):
            has_rules, untold = has_rules or key != "crawl-delay", []
            yield from (Directive(agent, key, value, number) for agent in agents or [None])
    yield from (Directive(agent, None, None, agents[agent]) for agent in untold)
