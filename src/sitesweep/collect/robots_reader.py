"""From the answers to a request for robots.txt to its state and verdicts, whether they are live or captured."""

from typing import NamedTuple

from sitesweep.collect.bodies import Bodies
from sitesweep.collect.limits.memory import UNCOUNTED
from sitesweep.collect.origin import OriginFinder, Source
from sitesweep.collect.result import FetchResult
from sitesweep.contracts.records import Fetch, PausedVisit, RobotsState
from sitesweep.formats.crawlers import finding_letters
from sitesweep.formats.robots import Robots, is_web_page, parsing
from sitesweep.formats.signals import signal_letters
from sitesweep.yielding import yielding

NO_RULES = Robots.parse(b"")
_MEANS_MISSING = {"not-found", "redirect-loop", "bad-redirect"}
PARSED_GROWTH = 16  # bytes of memory for each byte of a robots.txt


class SiteRules(NamedTuple):
    sitemaps: list[str]
    verdicts: str
    signals: str


class RobotsReader:
    def __init__(self, source: Source, bodies: Bodies, limit: int, progress: PausedVisit) -> None:
        self._source, self._bodies, self._limit, self._progress = source, bodies, limit, progress
        self._unparsed: dict[str | None, bytes] = {}  # by body key, until they are parsed
        self._parsed: dict[str | None, Robots] = {None: NO_RULES}
        self._parsed_bytes = 0

    async def of_site(self, domain: str, earlier: Fetch | None) -> SiteRules:
        """Find the site's origin, read its robots.txt, and note both in the visit's progress."""
        fetch = self._progress.robots_fetch or await self._find(domain, earlier)
        robots, data = await self._parse(fetch)
        await self._adopt(fetch, robots, is_fresh=True)
        return SiteRules(robots.sitemaps, await yielding(finding_letters(robots)), signal_letters(robots, data))

    async def _adopt(self, fetch: Fetch, robots: Robots, *, is_fresh: bool) -> None:
        """For a reader that goes on to ask the site for more."""

    async def _find(self, domain: str, earlier: Fetch | None) -> Fetch:
        progress = self._progress
        if earlier and (earlier.fault or not await self._is_stored(earlier)):
            earlier = None
        finder = OriginFinder(self._source, self._limit, earlier)
        url, result = await finder.find(domain)
        fetch = result.describe(Fetch(url=url))
        if result.is_unchanged and earlier:
            result.close()
            fetch.inherit(earlier)
            progress.robots = "found"
        else:
            progress.robots = await self._keep(result, fetch)
        progress.robots_fetch, progress.tried = fetch, finder.tried
        return fetch

    async def _is_stored(self, earlier: Fetch) -> bool:
        data = await self._bodies.load(earlier)
        if data is not None and len(data) <= UNCOUNTED:
            self._unparsed[earlier.body_key] = data
        return data is not None

    async def _keep(self, result: FetchResult, fetch: Fetch) -> RobotsState:
        try:
            data = self._bodies.read_text(result, fetch, self._limit) if result.has_content else b""
        finally:
            result.close()
        if result.has_content and (data or not fetch.fault):
            if is_web_page(data):
                fetch.fault = None
                return "html"
            await self._bodies.keep_text(fetch, data, "robots")
            self._unparsed[fetch.body_key] = data
            return "found"
        if fetch.fault in _MEANS_MISSING:
            fetch.fault = None
            return "missing"
        if fetch.fault == "client-error" and not result.may_pass:
            fetch.fault = "blocked"  # a refusal says nothing of the rules, whatever its status
        return "forbidden" if fetch.fault == "blocked" else "unreachable"

    async def _parse(self, fetch: Fetch) -> tuple[Robots, bytes]:
        if not fetch.body_key:
            return NO_RULES, b""

        async def read() -> bytes:
            return self._unparsed.pop(fetch.body_key, None) or await self._bodies.archive.body(fetch)

        data = await self._bodies.memory.load(read, PARSED_GROWTH) or b""
        robots = self._parsed[fetch.body_key] = await yielding(parsing(data))
        self._parsed_bytes += len(data)
        return robots, data
