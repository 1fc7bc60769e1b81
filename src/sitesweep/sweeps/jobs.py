"""A job's beginning and its cancellation, and the messages that are sent in its name."""

import asyncio
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import msgspec

from sitesweep.answers.families import family_of
from sitesweep.answers.jobs import find_job
from sitesweep.contracts import keys
from sitesweep.contracts.ids import JobKey, new_job_id, new_trace_id
from sitesweep.contracts.jobs import Cancellation, JobOptions, JobRequest, JobSummary
from sitesweep.contracts.messages import Contract, Message, encode
from sitesweep.core import clock
from sitesweep.core.errors import Conflict, Damaged, Outage, Refused, TooNew
from sitesweep.core.logs import about
from sitesweep.storage.ledger.jobs import Idempotency, Job, JobContext
from sitesweep.storage.ledger.locks import job_lock
from sitesweep.storage.tenant import Services, Tenant
from sitesweep.sweeps.markers import remove_markers
from sitesweep.version import __version__


@dataclass(frozen=True)
class Caller:
    """Who asks for a job."""

    name: str
    trace_id: str = field(default_factory=new_trace_id)
    idempotency: Idempotency | None = None


def new_request(tenant: Tenant, caller: Caller, options: JobOptions, job_id: str | None = None) -> JobRequest:
    request = JobRequest(
        job_id=job_id or new_job_id(),
        tenant_id=tenant.id,
        trace_id=caller.trace_id,
        requested_by=caller.name,
        created_at=clock.now(),
        sitesweep=__version__,
        options=options,
    )
    about.set(about.get()._replace(trace=request.trace_id, job=request.job_id, tenant=tenant.id))
    return request


async def repeated_job(tenant: Tenant, caller: Caller) -> Job | None:
    """Find the job that this request, by its idempotency key, has made before."""
    if caller.idempotency is None:
        return None
    job, request_hash = await tenant.jobs.by_idempotency_key(caller.idempotency.key) or (None, None)
    if job and request_hash != caller.idempotency.request_hash:
        raise Conflict("idempotency-key-used")
    return job


async def context_of(tenant: Tenant, message: Message) -> JobContext:
    """Find a message's job. If another program sent it for a job that we do not know, enter that job."""
    context = await tenant.jobs.context(message.job_id)
    if context is None:
        caller = Caller(message.requested_by or "unknown", message.trace_id or new_trace_id())
        request = new_request(tenant, caller, JobOptions(), message.job_id)
        async with tenant.locks.holding(job_lock(message.job_id)):
            await tenant.save(keys.job(message.job_id), request, if_absent=True)
            await tenant.jobs.adopt_sweep(await tenant.load(keys.job(message.job_id), JobRequest) or request)
        context = await tenant.jobs.context(message.job_id)
        assert context
    return context


def options_of(context: JobContext) -> JobOptions:
    return msgspec.json.decode(context.options, type=JobOptions)


def complete(message: Message, context: JobContext) -> None:
    """Fill in the fields that a message's producer left out."""
    if not message.trace_id:
        about.set(about.get()._replace(trace=context.trace_id))
    message.trace_id = message.trace_id or context.trace_id
    message.requested_by = message.requested_by or context.requested_by


async def send(
    tenant: Tenant, contract: Contract[Any], job: JobRequest | Job | Message, own_fields: Iterable[dict[str, str]]
) -> None:
    """Send one message for each set of fields, in the job's name."""
    envelope = {"version": contract.version, "job_id": job.job_id, "tenant_id": tenant.id, "first_sent_at": clock.now()}
    envelope |= {"trace_id": job.trace_id, "requested_by": job.requested_by}
    bodies: Sequence[str] = [encode(contract.shape(**envelope, **fields)) for fields in own_fields]
    if bodies:
        await tenant.queue.send(contract.queue, bodies)


async def cancel(tenant: Tenant, name: str) -> Job:
    """Stop a running job. Its results stay; its markers go, so that its files can be swept again."""
    job = await find_job(tenant, name)
    job_id = job.job_id
    if job.state == "done":
        return job
    cancellation = Cancellation(cancelled_at=clock.now())
    await tenant.save(keys.cancellation(job_id), cancellation, if_absent=True)
    await tenant.store.sync()
    await tenant.jobs.cancel(job_id, cancellation.cancelled_at)
    async for file in tenant.files.of(job_id):
        await remove_markers(tenant, job_id, file.key)
    return await find_job(tenant, job_id)


async def rename(tenant: Tenant, job_name: str, name: str) -> Job:
    """Name a job's family. Follow-ups go by the first job's name, so they lose any of their own."""
    job = await find_job(tenant, job_name)
    if job.kind != "sweep":
        raise Refused("not-a-sweep/name")
    family = await family_of(tenant, job)
    await _set_name(tenant, family.first.job_id, name.strip() or None)
    for each in family.follow_ups:
        if each.name:
            await _set_name(tenant, each.job_id, None)
    return await find_job(tenant, job.job_id)


async def _set_name(tenant: Tenant, job_id: str, name: str | None) -> None:
    async with tenant.locks.holding(job_lock(job_id)):
        await _change_request(tenant, job_id, name=name)
        await tenant.jobs.set_name(job_id, name)


async def store_idle_time(tenant: Tenant, job_id: str) -> None:
    """Copy a sweep's idle time to the store. A rebuild could not tell it from work by the times of the records."""
    job = await tenant.jobs.get(job_id)
    if job and job.kind == "sweep" and job.idle_seconds:
        async with tenant.locks.holding(job_lock(job_id)):
            with suppress(Damaged, TooNew):  # `verify` reports it
                await _change_request(tenant, job_id, idle_seconds=job.idle_seconds)


async def _change_request(tenant: Tenant, job_id: str, **changes: object) -> None:
    """Change a job's request and its summary, from which a ledger is rebuilt. The caller has the job's lock."""
    if request := await tenant.load(keys.job(job_id), JobRequest):
        await tenant.save(keys.job(job_id), msgspec.structs.replace(request, **changes))
    if summary := await tenant.load(keys.job_summary(job_id), JobSummary):
        summary.request = msgspec.structs.replace(summary.request, **changes)
        await tenant.save(keys.job_summary(job_id), summary)
    await tenant.store.sync()


class Cancellations:
    """Stops the visits of cancelled jobs. It asks the ledger about each job with visits, every `seconds`."""

    def __init__(self, services: Services, seconds: float) -> None:
        self._services, self._seconds = services, seconds
        self._visits: dict[JobKey, set[asyncio.Timeout]] = {}
        self._task: asyncio.Task[None] | None = None

    def add(self, job: JobKey, visit: asyncio.Timeout) -> None:
        """Make this visit's timeout expire if the job is cancelled."""
        self._visits.setdefault(job, set()).add(visit)
        if self._task is None or self._task.done():
            self._task = asyncio.create_task(self._poll())

    def remove(self, job: JobKey, visit: asyncio.Timeout) -> None:
        self._visits[job].remove(visit)
        if not self._visits[job]:
            del self._visits[job]

    async def close(self) -> None:
        if self._task:
            self._task.cancel()
            await asyncio.wait([self._task])

    async def _poll(self) -> None:
        while self._visits:
            await clock.sleep(self._seconds)
            for job in list(self._visits):
                with suppress(Outage):  # whoever needs the ledger next reports it
                    context = await self._services.tenant(job[0]).jobs.context(job[1])
                    if context and context.state == "cancelled":
                        self._stop_visits(job)

    def _stop_visits(self, job: JobKey) -> None:
        for visit in self._visits.get(job, ()):
            if not visit.expired():
                visit.reschedule(0)
