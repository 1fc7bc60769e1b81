"""Obeying the robots.txt of the site, and of any other host that serves one of its sitemaps."""

import asyncio
from collections import defaultdict

from sitesweep.collect.bodies import Bodies
from sitesweep.collect.fetcher import Fetcher
from sitesweep.collect.limits.memory import UNCOUNTED
from sitesweep.collect.result import FetchResult, refusal
from sitesweep.collect.robots_reader import NO_RULES, PARSED_GROWTH, RobotsReader
from sitesweep.collect.target import target_of
from sitesweep.contracts.records import Fetch, PausedVisit
from sitesweep.formats.robots import Robots
from sitesweep.ports import Response
from sitesweep.settings import Settings
from sitesweep.yielding import MatchingLimit


class Rules(RobotsReader):
    def __init__(self, fetcher: Fetcher, bodies: Bodies, settings: Settings, progress: PausedVisit) -> None:
        super().__init__(fetcher, bodies, settings.robots_bytes, progress)
        self._fetcher, self._settings = fetcher, settings
        self._agent = settings.identity.partition("/")[0].strip()
        self._by_host: dict[str, Fetch] = {}
        self._matching = MatchingLimit()
        self._asking: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    def assume(self, stored: Fetch) -> None:
        """Go by a robots.txt of the site that was read earlier."""
        for parts in map(target_of, {stored.url, stored.location}):
            if parts.path == "/robots.txt":
                self._by_host[parts.authority] = stored

    def free_memory(self) -> None:
        """Drop large rules while other visits need the room. They are parsed again if more URLs turn up."""
        if self._parsed_bytes > UNCOUNTED and self._bodies.memory.budget.is_short:
            self._bodies.memory.give_back(self._parsed_bytes * PARSED_GROWTH)
            self._parsed, self._parsed_bytes = {None: NO_RULES}, 0

    async def _adopt(self, fetch: Fetch, robots: Robots, *, is_fresh: bool) -> None:
        for url in {fetch.url, fetch.location}:
            parts = target_of(url)
            # A redirect to another host's /robots.txt has told us that host's rules too.
            if parts.path == "/robots.txt":
                self._by_host[parts.authority] = fetch
                if not (self._settings.ignore_robots or (fetch.fault and not fetch.body_key)):
                    delay = robots.crawl_delay(self._agent) or 0
                    await self._fetcher.permits.set_crawl_delay(parts.host, delay, from_now=is_fresh)

    async def refuse(self, url: str) -> FetchResult | None:
        """The result to record if we may not ask for this URL."""
        if self._settings.ignore_robots:
            return None
        parts = target_of(url)
        fetch = self._by_host.get(parts.authority)
        robots = self._parsed.get(fetch.body_key) if fetch else None
        if not (fetch and robots):
            async with self._asking[parts.authority]:
                fetch, robots = await self._of_host(parts.scheme, parts.authority)
        if fetch.fault and fetch.fault != "blocked" and not fetch.body_key:
            return refusal(url, fetch.fault, f"the robots.txt of {parts.authority} was unreachable")
        is_allowed = await self._matching.allows(robots, self._agent, url)
        if is_allowed is None:
            return refusal(url, "limit", f"the robots.txt of {parts.authority} is past the limit on matching")
        return None if is_allowed else FetchResult(url, Response(), None, skipped="disallowed")

    async def _of_host(self, scheme: str, host: str) -> tuple[Fetch, Robots]:
        fetch = self._by_host.get(host) or self._progress.other_robots.get(host)
        is_fresh = fetch is None
        if fetch is None:
            url = f"{scheme}://{host}/robots.txt"
            result = await self._fetcher.fetch(url, self._settings.robots_bytes)
            fetch = result.describe(Fetch(url=url))
            await self._keep(result, fetch)
            self._progress.other_robots[host] = fetch
        robots = self._parsed.get(fetch.body_key) or (await self._parse(fetch))[0]
        await self._adopt(fetch, robots, is_fresh=is_fresh)
        return fetch, robots
