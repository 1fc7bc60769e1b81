"""Webhooks: how each is doing, and the leases by which one process at a time delivers each."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from sitesweep.core import clock
from sitesweep.core.ports import Database, Row
from sitesweep.storage.ledger.statements import TenantTables, statement

LEASE_SECONDS = 60
NEVER = 2**53 - 1  # when a disabled webhook is due; the largest whole number that D1 passes on exactly


@dataclass(slots=True)
class Hook:
    id: str
    url: str = field(repr=False)
    secret: str = field(repr=False)
    filters: str
    position: int = 0
    batch: str | None = None
    batch_end: int | None = None
    failures: int = 0
    holder: str = ""


@dataclass(slots=True)
class HookRow:
    """How a webhook is doing, beside the ends of its tenant's feed. Times are in milliseconds."""

    id: str
    name: str
    url: str = field(repr=False)
    filters: str
    created_at: int
    position: int
    batch: str | None
    batch_end: int | None
    due_at: int
    failures: int
    last_error: str | None
    last_error_at: int | None
    last_delivered_at: int | None
    tested_at: int | None
    test_error: str | None
    expired: int
    unknown_rules: int
    last_position: int
    expired_position: int
    oldest_at: int | None  # of the first event after its position, whatever its filter


class HookKey(NamedTuple):
    tenant: str
    id: str


class Webhooks(TenantTables):
    async def add(self, hook: Hook, name: str, most: int) -> bool:
        """Add a webhook, which starts at the feed's end. False if the tenant has `most` already."""
        values = {"id": hook.id, "url": hook.url, "secret": hook.secret, "filters": hook.filters, "most": most}
        # The lock's row is held until the commit, so that rivals count one another's.
        lock = {"name": f"add webhook {self.tenant}", "until": 0}
        _, added = await self._write("try_lock", "add_webhook", now=clock.now_ms(), hook_name=name, **values, **lock)
        return bool(added)

    async def get(self, hook_id: str) -> Hook | None:
        rows = await self._read("select_webhook", {"id": hook_id})
        return Hook(**rows[0]) if rows else None

    async def all(self) -> list[HookRow]:
        return [HookRow(**row) for row in await self._read("webhook_states", {})]

    async def remove(self, hook_id: str) -> bool:
        (removed,) = await self._write("remove_webhook", id=hook_id)
        return bool(removed)

    async def rename(self, hook_id: str, name: str) -> bool:
        (renamed,) = await self._write("rename_webhook", id=hook_id, name=name)
        return bool(renamed)

    async def note_test(self, hook_id: str, error: str | None) -> None:
        """Keep a test's result. One that got through makes the webhook due now, also one that is disabled."""
        names = ["note_webhook_test"] if error else ["note_webhook_test", "end_webhook_backoff"]
        await self._write(*names, id=hook_id, error=error, now=clock.now_ms())

    async def forget(self, domain: str) -> None:
        """Drop the waiting batches that hold this domain's events. They are made again from the feed."""
        await self._write("drop_webhook_batches", text=f'"domain":"{domain}"')

    async def lease(self, hook_id: str) -> Hook | None:
        """Take a webhook for one delivery. None unless it is due and no other process has it.

        The methods below change nothing once the lease has passed to another process.
        """
        holder = os.urandom(8).hex()
        (rows,) = await self._write("lease_webhook", id=hook_id, holder=holder, now=clock.now_ms(), until=_lease_end())
        return Hook(**rows[0], holder=holder) if rows else None

    async def skip_expired(self, hook: Hook, end: int) -> None:
        await self._as_holder(hook, "skip_expired_for_webhook", end=end)

    async def begin_batch(self, hook: Hook, batch: str, end: int, unknown_rules: int) -> bool:
        """Store the batch that is about to be sent, and renew the lease. False if the lease is lost."""
        values = {"batch": batch, "end": end, "unknown": unknown_rules, "until": _lease_end()}
        return bool(await self._as_holder(hook, "begin_webhook_batch", **values))

    async def advance(self, hook: Hook, end: int, *, delivered: bool, unknown_rules: int = 0) -> None:
        values = {"end": end, "unknown": unknown_rules, "delivered_at": clock.now_ms() if delivered else None}
        await self._as_holder(hook, "advance_webhook", "release_webhook", **values)

    async def fail(self, hook: Hook, error: str, wait: float) -> None:
        due_at = clock.now_ms() + int(wait * 1000)
        await self._as_holder(hook, "fail_webhook", "release_webhook", error=error, due_at=due_at)

    async def disable(self, hook: Hook, error: str) -> None:
        """Make no attempt until a test gets through. The webhook keeps its position and its waiting batch."""
        await self._as_holder(hook, "fail_webhook", "release_webhook", error=error, due_at=NEVER)

    async def release(self, hook: Hook) -> None:
        await self._as_holder(hook, "release_webhook")

    async def _as_holder(self, hook: Hook, *names: str, **values: Any) -> Sequence[Row]:
        return (await self._write(*names, id=hook.id, holder=hook.holder, now=clock.now_ms(), **values))[0]


def _lease_end() -> int:
    return clock.now_ms() + LEASE_SECONDS * 1000


async def due_webhooks(database: Database, tenant: str | None, limit: int) -> list[HookKey]:
    """List the webhooks that are behind the feed, of one tenant or of all, the longest waiting first."""
    values = {"tenant": tenant, "now": clock.now_ms(), "until": _lease_end(), "limit": limit}
    return [HookKey(**row) for row in await database.read(statement(database, "due_webhooks", values))]
