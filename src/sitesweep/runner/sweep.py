"""Working on some jobs until they have ended."""

import asyncio
from collections.abc import AsyncGenerator, Sequence

from msgspec import structs

from sitesweep.client.local import LocalClient
from sitesweep.contracts.messages import QUEUES
from sitesweep.errors import Outage
from sitesweep.ledger.jobs import Job
from sitesweep.runner.pool import WorkerConfig, cores
from sitesweep.runner.running import working

POLL_SECONDS = 0.05
DOMAINS_PER_PROCESS = 2500  # fewer do not repay a process's start


async def work_on(client: LocalClient, job_ids: Sequence[str], config: WorkerConfig) -> AsyncGenerator[list[Job], None]:
    """Work on these jobs and no others, since the settings are meant for these alone.

    It gives them every moment, last as they ended, or an empty list while the ledger is away. Close it to stop early.
    """
    config = structs.replace(config, jobs=[(client.tenant.id, job_id) for job_id in job_ids])
    async with working(client.services, QUEUES, config) as workers:
        while True:
            await asyncio.sleep(POLL_SECONDS)
            workers.check()
            try:
                jobs = [await client.job(job_id) for job_id in job_ids]
            except Outage:
                if not config.pause_on_outage:
                    raise
                yield []
                continue
            yield jobs
            if all(job.state != "running" for job in jobs):
                return
            if not config.settings.processes:
                pending = sum(job.domains.pending for job in jobs)
                workers.pool.grow_to(min(cores(), pending // DOMAINS_PER_PROCESS) - 1)
            # Reading a job adds up its files, so one with very many is asked less often.
            await asyncio.sleep(sum(job.files.total for job in jobs) / 20_000)
