"""Telling the ledger now and then which polls are running, so that a slow one is not taken for lost."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from sitesweep.core import clock
from sitesweep.core.batches import grouped
from sitesweep.core.errors import Outage
from sitesweep.storage.tenant import Services

HEARTBEAT_SECONDS = 10  # between a running poll's signs of life

Key = tuple[str, str]  # tenant and domain


class PollHeartbeat:
    """One task beats for all of a process's polls, for as long as there are any."""

    def __init__(self, services: Services) -> None:
        self._services = services
        self._running: list[Key] = []  # a poll's duplicate may run beside it
        self._beating: asyncio.Task[None] | None = None

    @contextmanager
    def during_poll(self, key: Key) -> Iterator[None]:
        if self._beating is None or self._beating.done():
            self._beating = asyncio.create_task(self._keep_beating())
        self._running.append(key)
        try:
            yield
        finally:
            self._running.remove(key)
            if not self._running:
                self._beating.cancel()
                self._beating = None

    async def _keep_beating(self) -> None:
        while True:
            await clock.sleep(HEARTBEAT_SECONDS)
            for tenant_id, own in grouped(self._running, lambda key: key[0]).items():
                with suppress(Outage):  # the polls' commits will report it
                    await self._services.tenant(tenant_id).watches.note_running([domain for _, domain in own])
