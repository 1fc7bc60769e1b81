"""Finding a job by the name that a user gives."""

from sitesweep.advice import suggest
from sitesweep.contracts import keys
from sitesweep.contracts.ids import is_job_id
from sitesweep.errors import NotFound
from sitesweep.ledger.jobs import Job
from sitesweep.ledger.results import Selection
from sitesweep.tenant import Tenant

LATEST = "latest"


async def find_job(tenant: Tenant, name: str) -> Job:
    """Find a job by its id, or the newest sweep that had work as `latest`."""
    job = await tenant.jobs.get(name) if is_job_id(name) else None
    if job is None and name == LATEST:  # another producer may have taken that as an id
        for job in await tenant.jobs.newest(1, sweeps_only=True):
            return job
        raise NotFound(f"there is no job yet; start one with `{suggest('run FILE')}`")
    if job is None:
        raise NotFound(f"there is no job {name[:100]!r}")
    return job


async def sweep_id(tenant: Tenant, name: str | None) -> str | None:
    """Find a job that has results to give, since an empty answer would pass for "nothing changed" or the like."""
    if name is None:
        return None
    job = await find_job(tenant, name)
    if job.kind != "sweep":
        raise NotFound(f"job {job.job_id} is an export, not a sweep")
    if await has_lost_results(tenant, job):
        raise NotFound(f"the results of job {job.job_id} have been pruned or forgotten")
    return job.job_id


async def is_pruned(tenant: Tenant, job_id: str) -> bool:
    """Wholly or in part."""
    return await tenant.store.head(keys.job_summary(job_id)) is not None


async def has_results(tenant: Tenant, job: Job) -> bool:
    return bool(await tenant.results.page(Selection(job.job_id), limit=1))


async def has_lost_results(tenant: Tenant, job: Job) -> bool:
    """Whether it had results, and none is left."""
    had_results = job.domains.ok or job.domains.partial or job.domains.failed
    return bool(had_results) and not await has_results(tenant, job)
