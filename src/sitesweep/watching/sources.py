"""A domain's sources during one poll, and which of them a URL is a story of.

A row with a path has a tree of files of its own. A bare host follows the site's tree, and so does a row that was judged
to be a section of it. A host may have thousands of sources, so a poll loads only the rows that it needs.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from functools import cached_property
from urllib.parse import unquote

import msgspec
from msgspec import structs

from sitesweep.contracts.jobs import JobOptions
from sitesweep.contracts.watches import Health, Schedule, Section, WatchOptions
from sitesweep.core import clock
from sitesweep.sites.bounds import SEEDED, roots_of, skip_by_pattern
from sitesweep.sites.state import SiteState
from sitesweep.storage.ledger.sources import SourceRow
from sitesweep.storage.ledger.watch_list import Watch
from sitesweep.storage.tenant import Tenant

FEW_SOURCES = 8  # so few are loaded all at once
MOST_DUE = 200  # that one poll looks at


class PolledSource:
    """A source's row, decoded. A poll changes `row`, `section`, `schedule` and `coverage`."""

    def __init__(self, row: SourceRow) -> None:
        self.name, self.source = row.name, row.source()
        self.row, self._row_before = structs.replace(row), row
        self.section = row.decoded_section() if row.url else Section(is_whole=True, joined_at=row.added_at / 1000)
        self.coverage = row.decoded_coverage()

    @cached_property
    def schedule(self) -> Schedule:
        return msgspec.json.decode(self.row.schedule, type=Schedule)

    @property
    def wants_urls(self) -> bool:
        return self.source.options.options.sitemaps != "none"

    @property
    def has_tree(self) -> bool:
        return self.source.url is not None and self.wants_urls

    @property
    def takes_site_urls(self) -> bool:
        return self.wants_urls and self.section is not None and (self.section.is_whole or bool(self.section.paths))

    @property
    def chooses_sitemaps(self) -> bool:
        """Whether it wants only some of the site's files. Other sources may have the rest read."""
        return self.takes_site_urls and self.source.options.options.sitemaps != "all"

    def wants_file(self, url: str, site: SiteState) -> bool:
        """Whether its `--sitemaps` lets in this file of the site's."""
        choice, lineage = self.source.options.options.sitemaps, [file.fetch for file in site.lineage(url)]
        seeded = {each.url for each in roots_of(self.source.files, site.origin, "seed")}
        if choice == SEEDED:
            return any(each.url in seeded for each in lineage)
        if len(lineage) < 2:
            return True
        child, root = lineage[-2:]
        children = {file.fetch.url: file.fetch.listing() for file in site.listed_by(root.url)}
        skip_by_pattern(root, list(children.values()), choice)
        return child.url not in children or not children[child.url].skipped

    @property
    def waiting_since(self) -> int:
        """When it became due. One whose read takes many polls goes to the back of the line after each."""
        return max(self.row.due_at or 0, self.row.polled_at or 0)

    def follow_site(self, site: SiteState) -> None:
        """Ask for its URLs where robots.txt was found, if the site has no https or answers only under its twin's name.

        A row without a scheme is stored with https, as a bare host is first asked.
        """
        usual, robots = f"https://{self.source.domain}/", site.rules or site.robots
        if robots is None or robots.state == "unreachable":
            return
        found = robots.fetch.url.removesuffix("robots.txt")
        url, *files = (
            found + each.removeprefix(usual) if each.startswith(usual) else each
            for each in (str(self.source.url), *self.source.files)
        )
        self.source = structs.replace(self.source, url=url, files=files)

    def wants(self, url: str) -> bool:
        """Whether a URL passes the source's patterns."""
        include, exclude = self.source.include, self.source.exclude
        return (not include or matches(url, include)) and not (exclude and matches(url, exclude))

    def current_row(self) -> SourceRow:
        def text(value: object) -> str:
            return msgspec.json.encode(value).decode()

        section = text(self.section) if self.section and self.row.url else None
        return structs.replace(self.row, section=section, schedule=text(self.schedule), coverage=text(self.coverage))

    @property
    def health_before(self) -> tuple[Health, str | None]:
        return self._row_before.state, self._row_before.reason

    @property
    def state_last_found(self) -> Health:
        """The state from which an event tells of a change. A healthy source that is restarted is `unknown` at first."""
        return "healthy" if self._row_before.reason == "restarted" else self._row_before.state

    def changed_row(self) -> SourceRow | None:
        row = self.current_row()
        return None if row == self._row_before else row


def matches(url: str, patterns: Iterable[str]) -> bool:
    """Whether a shell pattern fits a URL's path and query. One that starts with a name may also begin at the host."""
    host, _, rest = unquote(url.partition("://")[2].partition("#")[0]).partition("/")
    from_host = f"{host.lower().removeprefix('www.')}/{rest}"
    for pattern in map(unquote, patterns):
        if pattern.startswith(("/", "*")):
            spellings = [f"/{rest}"]
        else:
            pattern, spellings = pattern.split("://")[-1].removeprefix("www."), [rest, from_host]
        if any(fnmatchcase(spelling, pattern) for spelling in spellings):
            return True
    return False


def paths_above(key: str) -> list[str]:
    """Give the paths that a URL lies beneath: "sport" and "sport/golf" for big.example/sport/golf/7."""
    path, mark, _ = key.partition("/")[2].partition("#")[0].partition("?")
    segments = path.split("/")
    return ["/".join(segments[:count]) for count in range(1, min(len(segments) + bool(mark), 30))]


class Claims:
    """The sources that a tree's URLs may be stories of."""

    def __init__(self, of_all: Sequence[PolledSource], sections: Sequence[PolledSource] = ()) -> None:
        self._of_all, self._sections = of_all, sections
        self._choosers = [each for each in sections if each.chooses_sitemaps]
        self._by_path: defaultdict[str, list[PolledSource]] = defaultdict(list)
        for source in sections:
            for path in source.section.paths if source.section else ():
                self._by_path[path].append(source)

    @classmethod
    def on_site(cls, sources: Iterable[PolledSource]) -> "Claims":
        takers = [each for each in sources if each.takes_site_urls]
        return cls([each for each in takers if each.section and each.section.is_whole], takers)

    def in_file(self, url: str, site: SiteState) -> "Claims":
        """Leave out the sources that have not chosen this file of the site's."""
        if not self._choosers:
            return self
        others = {each for each in self._choosers if not each.wants_file(url, site)}
        return Claims(*([each for each in some if each not in others] for some in (self._of_all, self._sections)))

    def on(self, url: str, key: str) -> list[PolledSource]:
        beneath = [each for path in paths_above(key) for each in self._by_path.get(path, ())] if self._by_path else []
        return [each for each in dict.fromkeys([*self._of_all, *beneath]) if each.wants(url)]


def site_options(rows: Sequence[SourceRow]) -> WatchOptions:
    """Give the options of the site's tree: the quickest pace of the sources that follow it, and all that they want."""
    sources = list(map(PolledSource, rows))
    everyone = [each.source.options for each in sources]
    takers = [each.source.options for each in sources if each.takes_site_urls]
    if len(takers) == len(everyone) == 1 or (len(rows) == 1 and not sources[0].wants_urls):
        return everyone[0]
    wanted = [each.options for each in takers] or [JobOptions(sitemaps="none")]
    same = {
        name: getattr(wanted[0], name)
        for name in ("sitemaps", "max_sitemaps", "max_urls", "since")
        if all(getattr(each, name) == getattr(wanted[0], name) for each in wanted)
    }
    also = sorted({path for each in everyone for path in each.options.also})[:20]
    return WatchOptions(
        options=JobOptions(**same, also=also, refetch=any(each.refetch for each in wanted)),
        every=min(each.every for each in takers or everyone),
        max_every=min(each.max_every for each in takers or everyone),
        robots_every=min(each.longest_robots_wait for each in everyone),
    )


class DomainSources:
    """Loads a domain's watched sources, each once."""

    def __init__(self, tenant: Tenant, watch: Watch) -> None:
        self._ledger, self._watch = tenant.sources, watch
        self.loaded: dict[str, PolledSource] = {}
        self.has_all = self._has_followers = False

    @property
    def _are_few(self) -> bool:
        return self.has_all or self._watch.source_count <= FEW_SOURCES

    def _add(self, rows: Iterable[SourceRow]) -> None:
        for row in rows:
            if row.is_watched and row.name not in self.loaded:
                self.loaded[row.name] = PolledSource(row)

    async def all(self) -> list[PolledSource]:
        if not self.has_all:
            self._add(await self._ledger.of_domains([self._watch.domain]))
            self.has_all = True
        return list(self.loaded.values())

    async def due(self) -> list[PolledSource]:
        """Give those that are due, the most overdue first."""
        watch, now = self._watch, clock.now_ms()
        if not self.has_all and (watch.sources_due_at is None or watch.sources_due_at > now):
            return []
        if self._are_few:
            await self.all()
        else:
            self._add(await self._ledger.due(watch.domain, MOST_DUE))
        due = [each for each in self.loaded.values() if each.row.due_at is not None and each.row.due_at <= now]
        return sorted(due, key=lambda each: each.row.due_at or 0)[:MOST_DUE]

    async def followers(self) -> list[PolledSource]:
        """Give those whose health or stories come from the site's tree."""
        if self._are_few:
            await self.all()
        elif not self._has_followers:
            self._add(await self._ledger.with_sections(self._watch.domain))
            self._has_followers = True
        return [each for each in self.loaded.values() if each.section]

    async def named(self, names: Sequence[str]) -> list[PolledSource]:
        if missing := [name for name in names if name not in self.loaded and not self.has_all]:
            self._add((await self._ledger.named(missing)).values())
        return [self.loaded[name] for name in names if name in self.loaded]

    async def first_due_at(self) -> int | None:
        """Give when the first of all is due, with this poll's changes."""
        if not self.loaded:
            return self._watch.sources_due_at
        times: dict[str, int | None] = {}
        if not self.has_all:
            times |= await self._ledger.first_due(self._watch.domain, len(self.loaded) + 1)
        times |= {name: each.row.due_at for name, each in self.loaded.items()}
        first = min((time for time in times.values() if time is not None), default=math.inf)
        return None if first == math.inf else int(first)

    async def states(self) -> set[tuple[Health, str | None]]:
        """Give the states and reasons that any of them has, with this poll's changes."""
        counts = Counter[tuple[Health, str | None]]()
        if not self._are_few:
            counts = await self._ledger.states(self._watch.domain)
            counts.subtract(each.health_before for each in self.loaded.values())
        loaded = await self.all() if self._are_few else self.loaded.values()
        return {health for health, count in counts.items() if count > 0} | {
            (each.row.state, each.row.reason) for each in loaded
        }
