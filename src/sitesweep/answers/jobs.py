"""Finds the job that a user names, and tells what became of it and what it was made from."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from sitesweep.contracts import keys
from sitesweep.contracts.exports import ALL_JOBS
from sitesweep.contracts.ids import is_job_id
from sitesweep.contracts.jobs import AGAIN, InputHash, JobRequest, Repeat, Split, repeat_of
from sitesweep.core.batches import gathered
from sitesweep.core.errors import Damaged, NotFound, TooNew, suggest
from sitesweep.storage.archive import READS_AT_ONCE
from sitesweep.storage.ledger.jobs import Job
from sitesweep.storage.ledger.results import Selection
from sitesweep.storage.ledger.watch_list import WatchFilter
from sitesweep.storage.tenant import Tenant

LATEST = "latest"

MOST_STEPS_BACK = 5
MOST_HASHED_FILES = 100  # of a sweep; each costs a report one read of the store


async def find_job(tenant: Tenant, name: str) -> Job:
    """Find a job by its id, or the newest sweep that had work as `latest`."""
    job = await tenant.jobs.get(name) if is_job_id(name) else None
    if job is None and name == LATEST:  # another producer may have taken that as an id
        for job in await tenant.jobs.newest(1, sweeps_only=True):
            return job
        if await tenant.watches.chosen(WatchFilter(), limit=1):
            raise NotFound("only-watches")
        raise NotFound("no-job-yet", command=suggest("run FILE"))
    if job is None and name == ALL_JOBS:
        raise NotFound("no-such-job/all")
    if job is None:
        raise NotFound("no-such-job", job=name[:100])
    return job


async def sweep_id(tenant: Tenant, name: str | None) -> str | None:
    """Find a job that has results to give, since an empty answer would pass for "nothing changed" or the like."""
    if name is None:
        return None
    job = await find_job(tenant, name)
    if job.kind != "sweep":
        raise NotFound("not-a-sweep", job=job.job_id)
    if await has_lost_results(tenant, job):
        raise NotFound("job-pruned", job=job.job_id)
    return job.job_id


async def first_sweep_id(tenant: Tenant, name: str) -> str:
    """As `sweep_id`, for the first job of the named one's family. Any of its jobs may have the results."""
    job = await find_job(tenant, name)
    if job.kind == "sweep" and await tenant.results.stored.page(Selection(job.first_job, whole_list=True), limit=1):
        return job.first_job
    await sweep_id(tenant, name)
    return job.first_job


async def is_pruned(tenant: Tenant, job_id: str) -> bool:
    """Whether the job has been pruned, wholly or in part."""
    return await tenant.store.head(keys.job_summary(job_id)) is not None


async def has_results(tenant: Tenant, job: Job) -> bool:
    return bool(await tenant.results.stored.page(Selection(job.job_id), limit=1))


async def has_lost_results(tenant: Tenant, job: Job) -> bool:
    """Whether it had results, and none is left."""
    had_results = job.domains.ok or job.domains.partial or job.domains.failed
    return bool(had_results) and not await has_results(tenant, job)


async def inputs_of(tenant: Tenant, job: Job) -> list[InputHash]:
    """Give the hashes of what a job was made from. There are none if any is unknown, as in jobs of earlier releases."""
    for _ in range(MOST_STEPS_BACK):  # a repeat has the list of the job that it repeats
        repeat = repeat_of(job.first_file)
        if not repeat or not (earlier := await tenant.jobs.get(repeat.job_id)):
            break
        job = earlier
    with suppress(Damaged, TooNew):  # `verify` reports it
        if job.imported:
            request = await tenant.load(keys.job(job.job_id), JobRequest)
            return request.inputs if request else []
        if 0 < job.files.total <= MOST_HASHED_FILES:
            places = [keys.split(job.job_id, file.key) async for file in tenant.files.of(job.job_id) if not file.error]
            splits = [split async for split in gathered(lambda key: tenant.load(key, Split), places, READS_AT_ONCE)]
            hashes = [split.sha256 for split in splits if split and split.sha256]
            return [InputHash.of("list", hashes)] if hashes and len(hashes) == len(splits) else []
    return []


class Origin(NamedTuple):
    name: str  # that a user gave, or else of the list that it all began with; empty if that is unknown
    repeat: Repeat | None = None  # of the job, or of the one that it exports


async def origin_of(tenant: Tenant, job: Job) -> Origin:
    return (await origins_of(tenant, [job]))[0]


async def origins_of(tenant: Tenant, jobs: Sequence[Job]) -> list[Origin]:
    """Tell what each job was made from. It takes one statement for each step back, however many jobs there are."""
    known, wanted = {job.job_id: job for job in jobs}, jobs
    for _ in range(MOST_STEPS_BACK):
        found = await tenant.jobs.among(set(filter(None, map(_made_from, wanted))) - known.keys())
        known, wanted = known | found, list(found.values())
    return [_origin(job, known) for job in jobs]


def _made_from(job: Job) -> str | None:
    """Give the job whose name this one takes, if it has none of its own."""
    if job.kind == "export":
        return job.options.get("job")
    repeat = repeat_of(job.first_file)
    return None if job.name else job.follows or (repeat.job_id if repeat else None)


def _origin(job: Job, known: Mapping[str, Job]) -> Origin:
    chain = [job]
    while len(chain) <= MOST_STEPS_BACK and (earlier := known.get(_made_from(chain[-1]) or "")):
        chain.append(earlier)
    sweeps = [each for each in chain if each.kind == "sweep"]
    if not sweeps:
        return Origin("")
    repeat, source = repeat_of(sweeps[0].first_file), sweeps[-1]
    if source.name:
        return Origin(source.name, repeat)
    if source.imported:
        return Origin("Web archives", repeat)
    if not source.first_file or source.first_file.startswith(AGAIN):
        return Origin("", repeat)
    others = f" and {source.files.total - 1:,} more" if source.files.total > 1 else ""
    return Origin(source.first_file.rpartition("/")[2] + others, repeat)
