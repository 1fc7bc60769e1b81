"""Storing seed files, and starting sweeps."""

from collections.abc import AsyncIterable, AsyncIterator
from pathlib import Path
from typing import IO, cast

import msgspec

from sitesweep.client.inputs import SeedInput
from sitesweep.client.local.base import Calls
from sitesweep.client.protocol import Client, Submission, SweepRequest
from sitesweep.client.watch_lists import read_watch_list, watch_all
from sitesweep.contracts import keys
from sitesweep.contracts.jobs import JobOptions
from sitesweep.contracts.repeats import ALL, REST, Repeat
from sitesweep.contracts.watches import WatchOptions
from sitesweep.errors import Conflict, Refused, TooLarge
from sitesweep.ledger.jobs import Job
from sitesweep.pipeline import drafts, uploads
from sitesweep.pipeline.jobs import repeated_job
from sitesweep.pipeline.orchestrator import orchestrate, plan_files, plan_prefix
from sitesweep.pipeline.resweep import domains_of, sweep_again, unread_files, unswept
from sitesweep.pipeline.watch_list import Added
from sitesweep.ports import StoredObject
from sitesweep.queries.jobs import find_job, is_pruned
from sitesweep.seen import Seen

MOST_AGAIN = 250_000  # they are listed within the request
MOST_WATCHED_AT_ONCE = 100_000


class ListIsRunning(Conflict):
    def __init__(self, job_id: str) -> None:
        super().__init__(f"job {job_id} is sweeping this list with other options")
        self.job_id = job_id


class SweepCalls(Calls):
    def key_of(self, path: Path) -> str | None:
        settings, resolved = self.tenant.settings, path.resolve()
        root = Path(settings.data, "store", keys.tenant_root(self.tenant.id)).expanduser().resolve()
        is_inside = not settings.store and resolved.is_relative_to(root / keys.RAW)
        return resolved.relative_to(root).as_posix() if is_inside else None

    async def upload(self, key: str, file: IO[bytes]) -> None:
        await uploads.upload_once(self.tenant, key, file)

    async def put_seed_file(self, path: str, chunks: AsyncIterable[bytes], declared_size: int) -> StoredObject:
        """Store a seed file at raw/{path}, over any that is there."""
        uploads.check_seed_key(keys.RAW + path)
        if declared_size > self.tenant.settings.upload_bytes:
            raise uploads.too_large(self.tenant.settings.upload_bytes)
        return await uploads.upload(self.tenant, keys.RAW + path, chunks)

    async def submit(self, request: SweepRequest, *, even_without_files: bool = False) -> Submission:
        """Start a job for those of the seed files that need one. Every front end starts its sweeps here."""
        tenant = self.tenant
        if request.files is None:
            plan = await plan_prefix(tenant, request.prefix, request.labels, force=request.force)
        else:
            files = [keys.RAW + name.removeprefix(keys.RAW) for name in request.files]
            plan = await plan_files(tenant, files, force=request.force)
        job = None
        if not request.dry_run and (plan.files or even_without_files):
            job = await orchestrate(tenant, plan, request.options, self.caller)
        running, done = sorted(plan.running_jobs - {job.job_id if job else None}), sorted(plan.done_jobs)
        if job is None:
            return Submission(None, self.caller.trace_id, len(plan.files), dict(plan.skipped), running, done)
        return Submission(job.job_id, job.trace_id, job.files.total, job.skipped, running, done)

    async def sweep_again(self, name: str, *, outcome: str = "", domain: str = "") -> Job:
        """Sweep a job's domains with its options: all, those of one outcome, the `REST`, or one.

        If a job is doing just that, it gives that job.
        """
        tenant, job = self.tenant, await find_job(self.tenant, name)
        if job.kind != "sweep" or outcome not in ("", "partial", "failed", "dead", REST):
            raise Refused("only a sweep's domains can be swept again")
        if outcome == REST and job.state != "cancelled":
            raise Conflict("only a cancelled job leaves domains unswept")
        if not domain and getattr(job.domains, "pending" if outcome == REST else outcome or "total") > MOST_AGAIN:
            raise TooLarge(
                f"up to {MOST_AGAIN:,} domains can be swept again from here; export them, and upload that list"
            )
        if not domain and outcome not in ("dead", REST) and await is_pruned(tenant, job.job_id):
            raise Conflict(
                "results of this job have been pruned, so its domains are not all known; give the list again"
            )
        repeat, held = Repeat(job.job_id, domain or outcome or ALL), await tenant.files.held()
        if twin := await repeated_job(tenant, self.caller) or await tenant.jobs.get(held.get(repeat.key, "")):
            return twin
        pages = unswept(tenant, job.job_id) if outcome == REST else domains_of(tenant, job.job_id, outcome, domain)
        files = [key for key in await unread_files(tenant, job.job_id) if key not in held] if outcome == REST else []
        again = await sweep_again(tenant, pages, msgspec.convert(job.options, JobOptions), self.caller, repeat, files)
        if again is None:
            raise Conflict("the job has no such domains, or their results have been pruned")
        return again

    async def unswept_domains(self, job: Job) -> AsyncIterator[list[str]]:
        seen = Seen()
        async for listings in unswept(self.tenant, job.job_id):
            yield sorted(seen.add([each.domain for each in listings]))

    async def save_draft(self, name: str, file: IO[bytes]) -> str:
        return await drafts.save_draft(self.tenant, name, file)

    async def preview_draft(self, draft_id: str, options: JobOptions) -> drafts.Preview:
        return await drafts.preview_draft(self.tenant, draft_id, options)

    async def sweep_draft(self, draft_id: str, options: JobOptions) -> str:
        """Give the id of the new job, or of one that is sweeping this very list with the same options."""
        draft_key, key = await drafts.copy_to_seeds(self.tenant, draft_id, options.column)
        submission = await self.submit(SweepRequest(options, [key], force=True))
        job_id = (submission.jobs_to_await or submission.done_jobs or [str(submission.job_id)])[0]
        if msgspec.convert((await find_job(self.tenant, job_id)).options, JobOptions) != options:
            raise ListIsRunning(job_id)
        await self.tenant.store.delete([draft_key])
        return job_id

    async def watch_draft(self, draft_id: str, options: WatchOptions) -> Added:
        client = cast(Client, self)  # as part of `LocalClient`
        async with drafts.opened(self.tenant, draft_id) as (key, file):
            name = key.rpartition("/")[2]
            seeds = SeedInput(name, [name], file=file)
            listed = await read_watch_list(client, [seeds], options.options, MOST_WATCHED_AT_ONCE)
        if not listed.listings:
            raise Refused(
                next((each.error for each in listed.troubled_files if each.error), "the list holds no domain")
            )
        added = await watch_all(client, listed.listings.values(), options)
        await self.tenant.store.delete([key])
        return added
