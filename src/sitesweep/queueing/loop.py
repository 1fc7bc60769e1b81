"""A worker: leases messages, runs many executions at once, keeps their leases alive, and settles each."""

import asyncio
import contextlib
import itertools
import secrets
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Sequence
from contextlib import aclosing, asynccontextmanager, suppress
from functools import partial
from typing import Any, NamedTuple, TypeVar

from sitesweep.contracts.ids import JobKey
from sitesweep.contracts.messages import DOMAIN_QUEUE, Consumer
from sitesweep.core import clock
from sitesweep.core.batches import Batches
from sitesweep.core.errors import Outage
from sitesweep.core.logs import log
from sitesweep.core.ports import Delivery, Queue, Web
from sitesweep.fetch.resources import ProcessResources
from sitesweep.queueing.delivery import Resend, dead_letter, execute
from sitesweep.queueing.throttle import Throttle
from sitesweep.storage.ledger.dead_letters import end_isolated, message_id, start_isolated
from sitesweep.storage.ledger.deployment import REPORT_SECONDS, WorkerReport, remove_report, save_report
from sitesweep.storage.tenant import Services
from sitesweep.sweeps.domain_consumer import DomainConsumer
from sitesweep.sweeps.exports import ExportConsumer
from sitesweep.sweeps.reconciler import reconcile
from sitesweep.sweeps.seed_consumer import SeedConsumer

RECEIVE_BATCH = 64
ROOM_POLL_SECONDS = 0.01
OTHER_EXECUTIONS = 2  # seed files, and exports, at once
SUSPECT_AFTER = 3  # lost leases
MAX_ISOLATED_CRASHES = 3
RECONCILE_SECONDS = 2
MOST_CAUSES = 10  # that are logged in one pause

T = TypeVar("T")
LEAVING_SECONDS = 2


@asynccontextmanager
async def open_consumers(services: Services, web: Web, linger: float = 0) -> AsyncIterator[dict[str, Consumer]]:
    """Make the consumers, by queue. `linger` is how long a result waits for others to share its commit."""
    resources = ProcessResources(web, services.settings, services.database, long_lived=True)
    async with aclosing(DomainConsumer(services, resources, linger)) as domains:
        consumers: list[Consumer] = [SeedConsumer(services), domains, ExportConsumer(services)]
        yield {consumer.contract.queue: consumer for consumer in consumers}


class Upkeep(NamedTuple):
    """A step that a worker repeats beside its messages, with a pause of so many seconds."""

    step: Callable[[], Awaitable[object]]
    seconds: float


class Worker:
    """Runs consumers on a queue. An outage pauses it until `health_check` passes; without one, `run` raises it."""

    def __init__(
        self,
        services: Services,
        queue: Queue,
        consumers: Sequence[Consumer],
        health_check: Callable[[], Awaitable[None]] | None = None,
        jobs: Collection[JobKey] | None = None,
        upkeep: Sequence[Upkeep] = (),
    ) -> None:
        """`jobs` are those that its queue is kept to."""
        reconciling = partial(reconcile, services, every=RECONCILE_SECONDS, only=jobs)
        self._upkeep = [Upkeep(reconciling, RECONCILE_SECONDS), *upkeep]
        self._services, self._queue, self._consumers, self._health_check = services, queue, consumers, health_check
        self._leased: dict[int, Delivery] = {}  # leased and not yet settled, by identity
        self._running: dict[str, set[asyncio.Task[None]]] = {each.contract.queue: set() for each in consumers}
        self._heartbeat = WorkerHeartbeat(services, self._running, jobs)
        self._settling = Batches(self._settle)
        self._intake = asyncio.Lock()  # held to keep new executions from starting
        self._recovery = asyncio.Lock()
        self._recovered_at = 0.0
        self._pause_seconds = 0.25
        self._fault: asyncio.Future[None] = asyncio.get_running_loop().create_future()

    async def run(self, stop: asyncio.Event, grace: float = 0) -> None:
        """Work until `stop` is set. Executions then have `grace` seconds, and the rest go back to the queue."""
        receivers = [self._spawn(self._receive(consumer)) for consumer in self._consumers]
        upkeep = [self._spawn(each) for each in (self._heartbeat.keep_up(), self._keep_leases())]
        upkeep += [self._spawn(self._repeat(each)) for each in self._upkeep]
        stopped: asyncio.Task[Any] = asyncio.create_task(stop.wait())
        try:
            await asyncio.wait([stopped, self._fault], return_when=asyncio.FIRST_COMPLETED)
            await _cancel(receivers)
            if grace and self._executions() and not self._fault.done():
                await asyncio.wait(self._executions(), timeout=grace)
        finally:
            await _cancel([stopped, *receivers, *upkeep, *self._executions()])
            with contextlib.suppress(Outage, TimeoutError):  # then their leases run out instead
                async with asyncio.timeout(5):
                    await self._queue.put_back([(delivery, delivery.body, 0) for delivery in self._leased.values()])
            await self._heartbeat.leave()
        if self._fault.done():
            self._fault.result()

    def _executions(self) -> list[asyncio.Task[None]]:
        return [task for tasks in self._running.values() for task in tasks]

    def _spawn(self, work: Awaitable[None]) -> asyncio.Task[None]:
        task = asyncio.ensure_future(work)
        task.add_done_callback(self._note_end)
        return task

    def _note_end(self, task: asyncio.Task[None]) -> None:
        for tasks in self._running.values():
            tasks.discard(task)
        if not task.cancelled() and (error := task.exception()) and not self._fault.done():
            self._fault.set_exception(error)

    async def _receive(self, consumer: Consumer) -> None:
        name = consumer.contract.queue
        limit = self._services.settings.concurrency if name == DOMAIN_QUEUE else OTHER_EXECUTIONS
        throttle = Throttle(limit)
        while True:
            room = await self._wait_for_room(consumer, limit, throttle)
            deliveries = await self._through_outages(partial(self._queue.receive, name, room))
            self._leased.update((id(delivery), delivery) for delivery in deliveries)
            async with self._intake:
                for delivery in deliveries:
                    if delivery.lost_leases >= SUSPECT_AFTER:
                        await self._run_isolated(consumer, delivery)
                for delivery in deliveries:
                    if delivery.lost_leases < SUSPECT_AFTER:
                        self._running[name].add(self._spawn(self._execute(consumer, delivery)))

    async def _wait_for_room(self, consumer: Consumer, limit: int, throttle: Throttle) -> int:
        running = self._running[consumer.contract.queue]
        least_batch = max(1, min(limit // 16, RECEIVE_BATCH // 2))
        while True:
            async with self._recovery:
                turn_began = time.monotonic()
                await asyncio.sleep(0)
            room = limit - len(running)
            if isinstance(consumer, DomainConsumer):
                waiting = consumer.resources.limiter.parked + consumer.committing
                room += min(waiting, limit)  # they use no processor, so others may take their places
                room = min(room, throttle.room(len(running) - waiting, time.monotonic() - turn_began))
            if room >= least_batch:
                return min(room, RECEIVE_BATCH)
            await asyncio.sleep(ROOM_POLL_SECONDS)

    async def _execute(self, consumer: Consumer, delivery: Delivery) -> None:
        starts = itertools.count(delivery.lost_leases)  # a start that an outage cut short may have left its record
        again = await self._through_outages(
            lambda: execute(self._services, consumer, delivery.body, redelivered=next(starts) > 0)
        )
        await self._settling.add((delivery, again))

    async def _run_isolated(self, consumer: Consumer, delivery: Delivery) -> None:
        """Run by itself a message whose leases keep getting lost, and give it up if it still kills its worker.

        It may only have been beside the one that does, so only crashes in isolation count.
        """
        if self._executions():
            await asyncio.wait(self._executions())
        database, identity = self._services.database, message_id(delivery.queue, delivery.body)
        if await self._through_outages(lambda: start_isolated(database, identity)) > MAX_ISOLATED_CRASHES:
            reason = f"its worker died each of the {MAX_ISOLATED_CRASHES} times that it ran alone"
            await self._through_outages(lambda: dead_letter(self._services, consumer.contract, delivery.body, reason))
            await self._settling.add((delivery, None))
        else:
            task = self._spawn(self._execute(consumer, delivery))
            self._running[delivery.queue].add(task)
            try:
                await asyncio.wait([task])
            except asyncio.CancelledError:  # a clean stop is no crash
                with contextlib.suppress(Outage):
                    await end_isolated(database, identity)
                raise
        await self._through_outages(lambda: end_isolated(database, identity))

    async def _settle(self, endings: Sequence[tuple[Delivery, Resend | None]]) -> None:
        done = [delivery for delivery, again in endings if again is None]
        returns = [(delivery, again.body, again.seconds) for delivery, again in endings if again]
        if done:
            await self._through_outages(lambda: self._queue.acknowledge(done))
        if returns:
            await self._through_outages(lambda: self._queue.put_back(returns))
        for delivery, _ in endings:
            del self._leased[id(delivery)]

    async def _keep_leases(self) -> None:
        while True:
            await clock.sleep(self._queue.lease_seconds / 4)
            if self._leased:
                with contextlib.suppress(Outage):  # whoever needs the queue next will report it
                    await self._queue.extend(list(self._leased.values()))

    async def _repeat(self, upkeep: Upkeep) -> None:
        while True:
            await self._through_outages(upkeep.step)
            await clock.sleep(upkeep.seconds)

    async def _through_outages(self, step: Callable[[], Awaitable[T]]) -> T:
        """Run a step, and run it again after each outage that it meets."""
        while True:
            began = clock.monotonic()
            try:
                return await step()
            except Outage as outage:
                if self._health_check is None:
                    raise
                async with self._recovery:
                    if self._recovered_at < began:  # else another execution has seen this outage through
                        await self._pause(outage, self._health_check)

    async def _pause(self, outage: Outage, health_check: Callable[[], Awaitable[None]]) -> None:
        log.warning("paused: %s", outage)
        self._heartbeat.note_pause(outage)
        causes = {str(outage)}
        if clock.monotonic() - self._recovered_at > 60:
            self._pause_seconds = 0.25
        while True:
            await clock.sleep(self._pause_seconds)
            self._pause_seconds = min(self._pause_seconds * 2, 8)
            try:
                await health_check()
                break
            except Outage as another:
                self._heartbeat.note_pause(another)
                if str(another) not in causes and len(causes) < MOST_CAUSES:
                    causes.add(str(another))
                    log.warning("still paused: %s", another)
        self._recovered_at = clock.monotonic()
        self._heartbeat.note_resumption()
        log.warning("resumed")


async def _cancel(tasks: Sequence[asyncio.Task[Any]]) -> None:
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)


class WorkerHeartbeat:
    """Reports to the ledger that a worker is alive, and whether it has paused."""

    def __init__(self, services: Services, roles: Collection[str], jobs: Collection[JobKey] | None) -> None:
        self._services = services
        self._report = WorkerReport(secrets.token_hex(8), list(roles), None if jobs is None else list(jobs))

    async def keep_up(self) -> None:
        self._services.own_workers[self._report.id] = self._report
        while True:
            self._report.seen_at = clock.now_ms()
            with suppress(Outage):  # whoever needs the ledger next will report it
                await save_report(self._services.database, self._report)
            await clock.sleep(REPORT_SECONDS)

    def note_pause(self, outage: Outage) -> None:
        self._report.paused_at, self._report.cause = self._report.paused_at or clock.now_ms(), str(outage)

    def note_resumption(self) -> None:
        self._report.paused_at = self._report.cause = None

    async def leave(self) -> None:
        self._services.own_workers.pop(self._report.id, None)
        with suppress(Outage, TimeoutError):  # then its report grows old instead
            async with asyncio.timeout(LEAVING_SECONDS):
                await remove_report(self._services.database, self._report.id)
