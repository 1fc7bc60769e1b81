"""A visit whose answers come from captures."""

from contextlib import suppress
from functools import partial

from sitesweep import clock
from sitesweep.archive import VisitWriter
from sitesweep.collect.bodies import Bodies
from sitesweep.collect.fetcher import MAX_REDIRECTS
from sitesweep.collect.limits.memory import MemoryShare
from sitesweep.collect.origin import NOT_CAPTURED
from sitesweep.collect.result import FetchResult, redirect_of, refusal
from sitesweep.collect.robots_reader import RobotsReader
from sitesweep.collect.visit import VisitInput, record_of
from sitesweep.contracts.ids import from_ms
from sitesweep.contracts.records import Fetch, Record
from sitesweep.errors import Damaged, TooNew
from sitesweep.importing.captures import Captures
from sitesweep.pipeline.consumers.domains import RECORD_GROWTH
from sitesweep.tenant import Tenant


class Replay:
    """Answers one visit's requests."""

    def __init__(self, captures: Captures) -> None:
        self._captures = captures
        self._at = clock.now_ms()  # of the last capture given; a visit goes on with those nearest to it

    async def attempt(self, url: str, max_bytes: int, earlier: Fetch | None) -> FetchResult:
        used = set[int]()  # a loop is one only if the crawler went round it
        for redirects in range(MAX_REDIRECTS + 1):
            capture = self._captures.best(url, self._at, used)
            self._at = capture.at if capture else self._at
            if capture is None or capture.body is None:
                result = refusal(url, NOT_CAPTURED, redirects=redirects)
                result.response.connected = capture is not None
                return result
            result = capture.result()
            result.redirects = redirects
            if not (url := redirect_of(result)):
                return result
        result.fault = "redirect-loop"
        return result

    async def fetch(
        self, url: str, max_bytes: int, earlier: Fetch | None, *, first: FetchResult | None = None
    ) -> FetchResult:
        return first or await self.attempt(url, max_bytes, earlier)

    def date(self, fetches: list[Fetch]) -> None:
        """Give the answers that were not captured the time of those that were."""
        for fetch in fetches:
            if fetch.fault == NOT_CAPTURED:
                fetch.fetched_at = from_ms(self._at)


async def visit_captures(
    tenant: Tenant,
    captures: Captures,
    visit_input: VisitInput,
    previous_job: str | None,
    writer: VisitWriter,
    memory: MemoryShare,
) -> Record:
    domain, progress, replay = visit_input.message.domain, visit_input.progress, Replay(captures)
    previous = None
    if previous_job:
        with suppress(Damaged, TooNew):
            load = partial(memory.load, growth=RECORD_GROWTH)
            previous = await tenant.archive.previous_record(writer, domain, previous_job, load)
    reader = RobotsReader(replay, Bodies(writer, domain, set(), memory), tenant.settings.robots_bytes, progress)
    site = await reader.of_site(domain, None)
    assert progress.robots_fetch
    progress.tried = [each for each in progress.tried if each.fault != NOT_CAPTURED or each.final_url]
    replay.date([progress.robots_fetch, *progress.tried])
    captured_at = progress.robots_fetch.fetched_at
    assert captured_at
    # One that becomes the domain's latest state must carry its sitemaps on.
    visit_input.previous = previous if previous and previous.collected_at < captured_at else None
    record = record_of(visit_input, site, captured_at)
    record.imported = True
    return record
