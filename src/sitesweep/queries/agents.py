"""The `agents` table: what each domain says to each crawler."""

import asyncio
from collections.abc import AsyncIterator, Sequence

from sitesweep.archive import READS_AT_ONCE
from sitesweep.contracts.exports import Position, Query
from sitesweep.formats.crawlers import (
    CRAWLERS,
    POSITIONS,
    UNKNOWN,
    VERDICTS,
    Crawler,
    are_outdated,
    crawler_named,
    finding_letters,
)
from sitesweep.formats.robots import parsing
from sitesweep.formats.signals import Signals, managed_lines, signals_for
from sitesweep.ledger.results import Result, Selection
from sitesweep.queries.policies import rules_text
from sitesweep.queries.rows import AgentRow, Batch, domain_row
from sitesweep.queries.updating import updated, updated_pages
from sitesweep.tenant import Tenant
from sitesweep.yielding import yielding


class AgentSet:
    """The crawlers that were asked about: the well-known ones, unless some are named."""

    def __init__(self, names: Sequence[str] = ()) -> None:
        self.crawlers: Sequence[Crawler] = list(dict.fromkeys(map(crawler_named, names))) or CRAWLERS
        self._names = tuple(crawler.name for crawler in self.crawlers)
        self._positions = [POSITIONS.get(name.lower(), 10**6) for name in self._names]
        self._last, self._is_everyone = max(self._positions), not names
        self._parsing = asyncio.Lock()  # one file at a time, since a parsed one is many times its size

    def indexed_letters(self, result: Result) -> str | None:
        """From the ledger alone: "" for unknown, and None if it lacks some, or they are outdated."""
        letters = result.verdicts
        if are_outdated(letters) or (letters and self._last >= len(letters)):
            return None
        return letters and (
            letters[: self._last + 1] if self._is_everyone else "".join(letters[at] for at in self._positions)
        )

    async def letters(self, tenant: Tenant, result: Result) -> str:
        result = await updated(tenant, result)
        letters = self.indexed_letters(result)
        if letters is not None:
            return letters
        data = b"" if result.robots in ("missing", "html") else await rules_text(tenant, result)
        if data is None:
            return ""
        async with self._parsing:
            return await yielding(finding_letters(await yielding(parsing(data)), self._names))

    async def signals(self, tenant: Tenant, result: Result) -> list[Signals]:
        data = await rules_text(tenant, result) if result.signals else None
        if data is None:
            return [Signals()] * len(self._names)
        async with self._parsing:
            return await yielding(signals_for(await yielding(parsing(data)), self._names, managed_lines(data)))

    async def letters_of(self, tenant: Tenant, results: Sequence[Result]) -> list[str]:
        """Read the store only for those whose letters the ledger lacks."""
        letters = [self.indexed_letters(result) for result in results]
        lacking = [at for at, own in enumerate(letters) if own is None]
        for start in range(0, len(lacking), READS_AT_ONCE):
            some = lacking[start : start + READS_AT_ONCE]
            found = await asyncio.gather(*(self.letters(tenant, results[at]) for at in some))
            for at, own in zip(some, found, strict=True):
                letters[at] = own
        return [own or "" for own in letters]


async def agent_rows(tenant: Tenant, result: Result, agent_set: AgentSet) -> list[AgentRow]:
    letters = await agent_set.letters(tenant, result)
    signals = await agent_set.signals(tenant, result)
    verdicts = [VERDICTS[letter] for letter in letters] or [UNKNOWN] * len(signals)
    own = domain_row(result)
    origin = own.job_id, own.collected_at, own.labels
    return [
        AgentRow(
            own.domain,
            crawler.name,
            crawler.purpose,
            *verdict,
            crawler.operator,
            signal,
            usage,
            license,
            managed,
            *origin,
        )
        for crawler, verdict, (signal, usage, license, managed) in zip(
            agent_set.crawlers, verdicts, signals, strict=True
        )
    ]


async def agents(tenant: Tenant, query: Query, start: Position) -> AsyncIterator[Batch]:
    agent_set = AgentSet(query.agents)
    async for page in updated_pages(tenant, Selection.of(query), start.after):
        for at in range(0, len(page), READS_AT_ONCE):
            some = page[at : at + READS_AT_ONCE]
            rows = await asyncio.gather(*(agent_rows(tenant, result, agent_set) for result in some))
            yield Batch([row for own in rows for row in own], Position(after=some[-1].domain))
