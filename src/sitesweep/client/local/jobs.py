"""Following and cancelling jobs, exports among them."""

from collections.abc import AsyncIterator
from datetime import datetime
from typing import NamedTuple

from sitesweep.client.local.base import Calls
from sitesweep.contracts.audits import AuditQuery
from sitesweep.contracts.exports import Query
from sitesweep.errors import NotFound
from sitesweep.ledger.jobs import Job
from sitesweep.pipeline.exports import finished_export, request_audit, request_export
from sitesweep.pipeline.jobs import cancel
from sitesweep.queries.jobs import find_job, has_results, is_pruned
from sitesweep.queries.origins import Origin, origin_of
from sitesweep.queries.views import JobView, job_view

JOBS_AT_ONCE = 100


class ExportFile(NamedTuple):
    job: Job
    size: int
    chunks: AsyncIterator[bytes]


class JobCalls(Calls):
    async def jobs(self) -> AsyncIterator[Job]:
        before = None
        while page := await self.job_page(JOBS_AT_ONCE, before):
            for job in page:
                yield job
            before = page[-1].job_id

    async def job_page(self, limit: int, before: str | None = None, *, sweeps_only: bool = False) -> list[Job]:
        return await self.tenant.jobs.newest(limit, before, sweeps_only=sweeps_only)

    async def running_sweeps(self) -> list[str]:
        """Give those that began with seed files, or with earlier results."""
        return sorted(set((await self.tenant.files.held()).values()))

    async def job(self, name: str) -> Job:
        return await find_job(self.tenant, name)

    async def job_view(self, name: str, *, with_rows: bool = False) -> JobView:
        return await job_view(self.tenant, await self.job(name), with_rows=with_rows)

    async def job_details(self, job: Job, *, with_reasons: bool) -> JobView:
        return await job_view(self.tenant, job, with_rows=True, with_reasons=with_reasons)

    async def job_is_pruned(self, job: Job) -> bool:
        return job.state != "running" and await is_pruned(self.tenant, job.job_id)

    async def job_has_results(self, job: Job) -> bool:
        return await has_results(self.tenant, job)

    async def job_origin(self, job: Job) -> Origin:
        return await origin_of(self.tenant, job)

    async def job_pace(self, job: Job) -> list[tuple[datetime, int]]:
        return await self.tenant.jobs.pace(job.job_id)

    async def cancel(self, name: str) -> Job:
        return await cancel(self.tenant, name)

    async def start_export(self, query: Query) -> Job:
        return await request_export(self.tenant, query, self.caller)

    async def start_audit(self, query: AuditQuery) -> Job:
        """As an export, whose file is the audit in HTML."""
        return await request_audit(self.tenant, query, self.caller)

    async def export_file(self, name: str) -> ExportFile:
        key, job = await finished_export(self.tenant, name)
        stored = await self.tenant.store.head(key)
        if stored is None:
            raise NotFound("the export's file has been removed")
        return ExportFile(job, stored.size, self.tenant.store.stream(key))
