"""Sweeping one domain that is known already, whether from a sweep, a watch or an import."""

from collections.abc import AsyncIterator

import msgspec
from msgspec import structs

from sitesweep.contracts.jobs import MAX_NAME_LENGTH, JobOptions, Listing
from sitesweep.service import sweeps
from sitesweep.service.operations import LocalClient
from sitesweep.storage.ledger.jobs import Job
from sitesweep.storage.ledger.results import Result
from sitesweep.storage.tenant import Tenant
from sitesweep.sweeps import orchestrator
from sitesweep.sweeps.jobs import new_request

SAMPLED_PAGES = 50


async def job_to_repeat(tenant: Tenant, sweep: Result | None) -> tuple[str | None, JobOptions]:
    """Give the job that sweeping again would repeat, and its options. A poll or an import has none to repeat."""
    job = await tenant.jobs.get(sweep.job_id) if sweep else None
    if job is None or job.imported:
        return None, JobOptions()
    return job.job_id, msgspec.convert(job.options, JobOptions)


async def sweep_domain(client: LocalClient, result: Result, *, in_full: bool = False, pages: bool = False) -> Job:
    """Sweep a result's domain as its last sweep did. Or lift that one's limits, or also check a sample of pages."""
    tenant, domain = client.tenant, result.domain
    sweep = next(iter(await tenant.results.stored.history([domain])), None) if result.is_poll else result
    job_id, options = await job_to_repeat(tenant, sweep)
    if job_id and not (in_full or pages):
        return await sweeps.sweep_again(client, job_id, domain=domain)
    # The listing has the domain's labels of today, to which the job's old ones must not be added.
    options = structs.replace(options, column=None, label_columns=[], labels={})
    if in_full or options.sitemaps == "none":
        options = structs.replace(options, sitemaps="all", max_sitemaps=None, max_urls=None, since=None)
    if pages:
        options = structs.replace(options, pages=options.pages or SAMPLED_PAGES)

    async def listings() -> AsyncIterator[list[Listing]]:
        yield [await tenant.domains.listing(domain)]

    request = new_request(tenant, client.caller, options)
    request.name = domain[:MAX_NAME_LENGTH]
    job = await orchestrator.sweep_again(tenant, listings(), request, client.caller)
    assert job
    return job
