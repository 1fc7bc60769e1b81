"""What one robots.txt says to each crawler."""

from collections.abc import Set
from functools import cached_property, lru_cache
from typing import Self

from sitesweep.formats.catalogue import Finding
from sitesweep.formats.robots.agents import names_in
from sitesweep.formats.robots.lines import Contents, Group, OtherLine, Rule, names_addressed, read_lines
from sitesweep.formats.robots.lint import linting
from sitesweep.formats.robots.matching import Access, Matcher, Verdict
from sitesweep.formats.robots.patterns import path_of
from sitesweep.formats.robots.work import Work, finish, limited


class Robots:
    """A parsed robots.txt. An agent is a crawler's name, such as "GPTBot", in any letter case."""

    def __init__(self, contents: Contents) -> None:
        self.sitemaps: list[str] = contents.sitemaps
        self.groups: list[Group] = contents.groups
        self.other_lines: list[OtherLine] = contents.other_lines
        self._delays, self._data = contents.delays, b""
        self._groups_by_name = contents.groups_by_name
        self._matchers_by_name: dict[str, Matcher] = {}
        self._matchers_by_groups: dict[tuple[Group, ...], Matcher] = {}

    @classmethod
    def parse(cls, data: bytes) -> Self:
        """Read a file's bytes. Lines that make no sense are skipped, so this never fails."""
        robots = cls(finish(read_lines(data)))
        robots._data = data
        return robots

    @cached_property
    def problems(self) -> list[Finding]:
        """The lines that do not do what they seem to, each with `code`, `severity`, `subject` and `detail`."""
        return finish(linting(self._data, "robots.txt"))

    def allows(self, agent: str, url: str) -> bool:
        """Whether the agent may fetch this URL or path."""
        rule = self.decide(agent, url)
        return rule is None or rule.allow

    def decide(self, agent: str, url: str) -> Rule | None:
        """The rule that decides this URL or path. None means that no rule does, so it is allowed."""
        return finish(deciding(self, agent, url))

    def names(self, agent: str) -> bool:
        """Whether the agent has a group of its own."""
        return any(name in self._groups_by_name for name in _names_of_agent(agent))

    @property
    def addressed(self) -> Set[str]:
        """The names that have a group, in lower case."""
        return self._groups_by_name.keys()

    def groups_for(self, agent: str) -> list[Group]:
        """The groups that apply to the agent: its own, or else those for "*"."""
        return list(self._groups_by_name.get(self._name(agent), ()))

    def crawl_delay(self, agent: str) -> float | None:
        """The seconds that the agent is asked to wait between requests."""
        name = self._name(agent)
        return next((delay for written, delay in self._delays.items() if name in names_addressed(written)), None)

    def verdict(self, agent: str) -> Verdict:
        """Whether all paths are open to the agent, some, or none but /robots.txt. Past the limit on work, "partial"."""
        found = finish(limited(judging(self, agent)))
        return found.verdict if found else "partial"

    def root_allowed(self, agent: str) -> bool:
        """Whether the agent may fetch "/"."""
        return self.allows(agent, "/")

    def verdicts(self, agents: tuple[str, ...]) -> list[tuple[Verdict, bool, bool]]:
        """For each agent: its verdict, whether it may fetch "/", and whether it is named."""
        return [(self.verdict(agent), self.root_allowed(agent), self.names(agent)) for agent in agents]

    def _name(self, agent: str) -> str:
        for name in _names_of_agent(agent):
            if name in self._groups_by_name:
                return name
        return "*"

    def _matcher(self, name: str) -> Matcher:
        if name not in self._matchers_by_name:
            groups = tuple(self._groups_by_name.get(name, ()))
            if groups not in self._matchers_by_groups:
                self._matchers_by_groups[groups] = Matcher(groups)
            self._matchers_by_name[name] = self._matchers_by_groups[groups]
        return self._matchers_by_name[name]


def parsing(data: bytes) -> Work[Robots]:
    """`Robots.parse`, a few steps at a time."""
    return Robots((yield from read_lines(data)))


def deciding(robots: Robots, agent: str, url: str) -> Work[Rule | None]:
    """`Robots.decide`, a few steps at a time."""
    return robots._matcher(robots._name(agent)).decide(path_of(url))


def judging(robots: Robots, agent: str) -> Work[Access]:
    """The agent's verdict, a few steps at a time."""
    return robots._matcher(robots._name(agent)).verdict()


@lru_cache(maxsize=256)
def _names_of_agent(agent: str) -> tuple[str, ...]:
    """As it was given, and then the name in it, if it is a User-Agent string with just one."""
    whole = agent.strip().lower()
    names = names_in(whole)
    return whole, names[0] if len(names) == 1 else whole.partition("/")[0]
