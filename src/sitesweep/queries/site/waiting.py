"""Reading stored sitemaps, which can hold millions of URLs, for a limited time."""

import asyncio
from collections.abc import AsyncIterable, AsyncIterator
from typing import TypeVar

from sitesweep import clock
from sitesweep.tenant import Tenant

T = TypeVar("T")


class TimeLimit:
    def __init__(self, tenant: Tenant, seconds: float) -> None:
        self._settings, self._seconds, self.was_reached = tenant.settings, seconds, False

    async def of(self, batches: AsyncIterable[T]) -> AsyncIterator[T]:
        started, steps = clock.monotonic(), 0
        async for batch in batches:
            yield batch
            steps += 1
            if clock.monotonic() - started > self._seconds or self._settings.slice_is_over(started, steps // 10):
                self.was_reached = True
                return
            await asyncio.sleep(0)
