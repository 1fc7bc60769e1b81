"""The feed's events, in order, and the positions of its named consumers."""

from collections.abc import AsyncIterator, Sequence
from typing import NamedTuple

from sitesweep.contracts.jobs import Label
from sitesweep.core.ports import Database
from sitesweep.storage.ledger.results import items_of, label_lines, lines
from sitesweep.storage.ledger.statements import TenantTables, statement

MOST_CONDITIONS = 10  # on labels, and on sources: D1 binds 100 values, and the reader checks them all again


class Bounds(NamedTuple):
    epoch: str  # a rebuilt ledger has another
    last_position: int
    expired_position: int  # the last that is gone


class EventBatchRow(NamedTuple):
    position: int  # of its last event
    size: int
    found_at: int
    domain: str
    labels: str
    body: str | None
    body_key: str | None
    mark: str  # of its commit; empty for those of release 0.2
    sources: str  # the same
    new_urls: int = 0  # that are not backfill; only `between` gives it

    def source_names(self) -> list[str]:
        return items_of(self.sources) or [self.domain]


class BatchFilter(NamedTuple):
    """What the ledger can tell of a batch. Some that pass it may still have no event that is wanted."""

    domains: Sequence[str] = ()  # a few, or else all
    search: str = ""  # a part of the domain
    labels: Sequence[Label] = ()
    sources: Sequence[str] = ()
    types: Sequence[str] = ()


class OldBatch(NamedTuple):
    position: int
    found_at: int
    body_key: str | None


class Feed(TenantTables):
    async def bounds(self) -> Bounds | None:
        rows = await self._read("feed_bounds", {})
        return Bounds(**rows[0]) if rows else None

    async def after(self, position: int, limit: int, domains: Sequence[str] = ()) -> list[EventBatchRow]:
        """List the batches that end after a position: of all domains, or of a few."""
        names, clause = _listed(domains)
        values = {"after": position, "limit": limit, **names}
        rows = await self._read("read_events_of_domains" if domains else "read_events", values, domains=clause)
        return [EventBatchRow(**row) for row in rows]

    async def position_before(self, since: int) -> int | None:
        """Give the position after which the first event lies that was found at this time or later, if there is one."""
        (row,) = await self._read("position_before_time", {"since": since})
        return None if row["position"] is None else int(row["position"])

    async def mark_at(self, position: int) -> str | None:
        """Give the mark of the batch that has this position, if that is still there."""
        rows = await self._read("mark_at", {"position": position})
        return rows[0]["mark"] if rows else None

    async def between(
        self, after: int, until: int, limit: int, wanted: BatchFilter, *, backwards: bool
    ) -> list[EventBatchRow]:
        """List the batches that end between two positions and pass the filter."""
        values, listed = _listed(wanted.domains)
        where = [f"domain IN ({listed})" if wanted.domains else "true"]

        def has(column: str, text: str) -> str:
            values[name := f"text{len(values)}"] = text
            return f"{{instr}}({column}, :{name}) > 0"

        where += [has("domain", wanted.search)] if wanted.search else []
        where += [has("labels", label_lines([label])) for label in wanted.labels[:MOST_CONDITIONS]]
        if 0 < len(wanted.sources) <= MOST_CONDITIONS:
            where.append(_any("sources = ''", *(has("sources", lines([name])) for name in wanted.sources)))
        if wanted.types:
            where.append(_any("body IS NULL", *(has("body", f'"type":"{kind}"') for kind in wanted.types)))
        rows = await self._read(
            "batches_between",
            {"after": after, "until": until, "limit": limit, **values},
            where=" AND ".join(where),
            index="{by_domain}" if wanted.domains else "",
            order=_order(backwards),
        )
        return [EventBatchRow(**row) for row in rows]

    async def nth_position(
        self, after: int, until: int, skipped: int, domains: Sequence[str], *, backwards: bool
    ) -> int | None:
        """Give the position of these domains' next batch once some are skipped, if they have that many."""
        names, listed = _listed(domains)
        values = {"after": after, "until": until, "skipped": skipped, **names}
        rows = await self._read("nth_batch_of_domains", values, domains=listed, order=_order(backwards))
        return rows[0]["position"] if rows else None

    async def batch_at(self, position: int) -> EventBatchRow | None:
        """Find the batch that ends at this position. None if it has expired, or its domain is forgotten."""
        bounds, rows = await self.bounds(), await self.after(position - 1, 1)
        is_kept = bounds and position > bounds.expired_position and rows and rows[0].position == position
        return rows[0] if is_kept else None

    async def oldest(self, limit: int) -> list[OldBatch]:
        return [OldBatch(**row) for row in await self._read("oldest_events", {"limit": limit})]

    async def stored_batches(self) -> AsyncIterator[OldBatch]:
        """List the batches whose events lie only in the store."""
        async for row in self._read_all("stored_batches", "position", {"after": 0, "limit": 1000}):
            yield OldBatch(**row)

    async def remove_batch(self, position: int) -> None:
        await self._write("remove_batch", position=position)

    async def note_expired(self, position: int) -> None:
        await self._write("note_expired", position=position)

    async def remove_through(self, position: int) -> None:
        await self._write("expire_events", position=position)

    async def positions(self) -> dict[str, int]:
        return {row["name"]: row["position"] for row in await self._read("consumer_positions", {}, where="true")}

    async def position_of(self, consumer: str) -> int | None:
        rows = await self._read("consumer_positions", {"name": consumer}, where="name = :name")
        return rows[0]["position"] if rows else None

    async def move(self, consumer: str, position: int) -> None:
        """Move a named consumer to this position, but never backwards."""
        await self._write("move_consumer", name=consumer, position=position)

    async def remove(self, consumer: str) -> bool:
        (removed,) = await self._write("remove_consumer", name=consumer)
        return bool(removed)


def _listed(domains: Sequence[str]) -> tuple[dict[str, str], str]:
    """Give the parameters for a list of domains, and that list in SQL."""
    names = {f"domain{number}": domain for number, domain in enumerate(domains)}
    return names, ", ".join(f":{name}" for name in names)


def _any(*conditions: str) -> str:
    return f"({' OR '.join(conditions)})"


def _order(backwards: bool) -> str:
    return "DESC" if backwards else "ASC"


async def tenants_with_feeds(database: Database) -> list[str]:
    return [row["tenant"] for row in await database.read(statement(database, "feed_tenants", {}))]
