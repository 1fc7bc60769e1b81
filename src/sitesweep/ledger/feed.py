"""The feed's events, in order, and the positions of its named consumers."""

from collections.abc import AsyncIterator, Sequence
from typing import NamedTuple

from sitesweep.contracts.jobs import Label
from sitesweep.ledger.seeds import label_lines
from sitesweep.ledger.statements import TenantTables, statement
from sitesweep.ports import Database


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


class OldBatch(NamedTuple):
    position: int
    found_at: int
    body_key: str | None


class Feed(TenantTables):
    async def bounds(self) -> Bounds | None:
        rows = await self._read("feed_bounds", {})
        return Bounds(**rows[0]) if rows else None

    async def after(self, position: int, limit: int) -> list[EventBatchRow]:
        return [EventBatchRow(**row) for row in await self._read("read_events", {"after": position, "limit": limit})]

    async def newest(
        self, after: int, until: int, limit: int, *, domain: str = "", search: str = "", labels: Sequence[Label] = ()
    ) -> list[EventBatchRow]:
        """Of one domain, or of those with a part of their name and these labels."""
        parts = {"search": search} | {f"label{at}": label_lines([label]) for at, label in enumerate(labels)}
        where = [
            f"{{instr}}({'domain' if name == 'search' else 'labels'}, :{name}) > 0" for name in parts if parts[name]
        ]
        where += ["domain = :domain" if domain else "true"]
        values = {"after": after, "until": until, "limit": limit, "domain": domain, **parts}
        clauses = {"where": " AND ".join(where), "index": "{by_domain}" if domain else ""}
        return [EventBatchRow(**row) for row in await self._read("newest_events", values, **clauses)]

    async def activity(self, domain: str, until: int, span: int, spans: int) -> list[int]:
        """The new URLs that were found in each span of milliseconds, the oldest first."""
        values = {"domain": domain, "since": until - span * spans, "until": until, "span": span}
        found = {row["age"]: row["urls"] for row in await self._read("activity", values)}
        return [found.get(age, 0) for age in reversed(range(spans))]

    async def batch_at(self, position: int) -> EventBatchRow | None:
        """None if it has expired, or its domain is forgotten."""
        bounds, rows = await self.bounds(), await self.after(position - 1, 1)
        is_kept = bounds and position > bounds.expired_position and rows and rows[0].position == position
        return rows[0] if is_kept else None

    async def oldest(self, limit: int) -> list[OldBatch]:
        return [OldBatch(**row) for row in await self._read("oldest_events", {"limit": limit})]

    async def stored_batches(self) -> AsyncIterator[OldBatch]:
        """Those whose events lie in the store."""
        after = 0
        while rows := await self._read("stored_batches", {"after": after, "limit": 1000}):
            for row in rows:
                yield OldBatch(**row)
            after = rows[-1]["position"]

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
        """Only ever forward."""
        await self._write("move_consumer", name=consumer, position=position)

    async def remove(self, consumer: str) -> bool:
        (removed,) = await self._write("remove_consumer", name=consumer)
        return bool(removed)


async def tenants_with_feeds(database: Database) -> list[str]:
    return [row["tenant"] for row in await database.read(statement(database, "feed_tenants", {}))]
