"""An import as a job: its parts, its pending visits and their commits are a sweep's, and this process does them."""

import asyncio
import hashlib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from itertools import count, islice
from pathlib import Path

import msgspec

from sitesweep.archive import READS_AT_ONCE, VISITS_IN_A_SEGMENT, VisitWriter
from sitesweep.client.inputs import SeedInput
from sitesweep.collect.limits.memory import MemoryBudget, MemoryShare
from sitesweep.collect.origin import robots_url
from sitesweep.collect.visit import VisitInput
from sitesweep.contracts import keys
from sitesweep.contracts.imports import JOB_PREFIX, UNCAPTURED
from sitesweep.contracts.jobs import JobOptions, JobRequest, Part, SeedFile, Split
from sitesweep.contracts.messages import DomainMessage
from sitesweep.contracts.records import PausedVisit
from sitesweep.errors import Damaged, Refused
from sitesweep.importing.captures import Captures, open_captures
from sitesweep.importing.files import WarcFile, warc_files
from sitesweep.importing.listener import Listener
from sitesweep.importing.scan import Scan, read_list
from sitesweep.importing.visits import visit_captures
from sitesweep.ledger.holds import job_hold
from sitesweep.ledger.jobs import Job
from sitesweep.ledger.visits import VisitState
from sitesweep.pipeline.committing import commit_visits
from sitesweep.pipeline.jobs import Caller, new_request
from sitesweep.pipeline.uploads import content_key
from sitesweep.queries.jobs import find_job, has_lost_results, is_pruned
from sitesweep.tenant import Tenant

PART_SIZE = 2500
ONE_SNAPSHOT_DAYS = 62
_FILE_KEY = f"{keys.RAW}imports/"  # no object has such a key


@dataclass(frozen=True)
class ImportRequest:
    archives: Sequence[str]
    only: Sequence[SeedInput]
    options: JobOptions
    force: bool = False


async def import_archives(tenant: Tenant, caller: Caller, request: ImportRequest, listener: Listener) -> str:
    """Give the job's id. The same request again resumes an unfinished job, and gives a finished one unless forced."""
    if (request.options.column or request.options.label_columns) and not request.only:
        raise Refused("columns are those of a list; name it with --only")
    options = msgspec.structs.replace(request.options, sitemaps="none")
    with ExitStack() as stack:
        files, only = await warc_files(request.archives, stack, listener), list(map(_readable_again, request.only))
        name = f"{JOB_PREFIX}{_digest(files, only, options)}"
        job_id, job = await _job_for(tenant, name, force=request.force)
        path = Path(tenant.settings.data, "imports", f"{tenant.id}.{name}.db").expanduser()
        if job and job.state != "running":
            pruned = ", which has been pruned since" * await is_pruned(tenant, job_id)
            listener.warn(f"These files were imported already, as job {job_id}{pruned}; --force imports them again.")
            _remove(path)
            return job_id
        if job or path.exists():
            listener.warn("Resuming the import.")
        with open_captures(path) as captures:
            try:
                await read_list(captures, only, options)
                await Scan(captures, files, tenant.settings.robots_bytes, listener).run(only_listed=bool(only))
                run = _Import(tenant, captures, new_request(tenant, caller, options, job_id), listener)
                await run.visit_all(await run.begin(only_listed=bool(only)))
            except Refused:
                _remove(path)
                raise
            _remove(path)
    return job_id


def _remove(path: Path) -> None:
    for each in (path, path.with_name(f"{path.name}-journal")):
        each.unlink(missing_ok=True)
    for folder in path.parents[:2]:  # beside a fleet, the data folder was made for this alone
        with suppress(OSError):
            folder.rmdir()


def _readable_again(seeds: SeedInput) -> SeedInput:
    if seeds.typed is not None or (seeds.path and seeds.path.is_file()):
        return seeds
    with seeds.open() as pipe:
        return seeds._replace(typed=pipe.read())


def _digest(files: Sequence[WarcFile], only: Sequence[SeedInput], options: JobOptions) -> str:
    lists = []
    for each in only:
        with each.open() as file:
            lists.append(content_key(file, [*each.inner_path[:-1], "list"]))
    parts = [[file.fingerprint for file in files], sorted(lists), options]
    return hashlib.sha256(msgspec.json.encode(parts, order="sorted")).hexdigest()[:12]


async def _job_for(tenant: Tenant, name: str, *, force: bool) -> tuple[str, Job | None]:
    """The id follows from what is imported, so it is found again after a crash, and in a rebuilt ledger."""
    last = None
    for number in count(1):
        job_id = name if number == 1 else f"{name}-{number}"
        if (job := await tenant.jobs.get(job_id)) is None:
            break
        last = job
    is_whole = last is not None and last.state == "done" and not (force or await has_lost_results(tenant, last))
    return (last.job_id, last) if last and (is_whole or last.state == "running") else (job_id, None)


class _Import:
    def __init__(self, tenant: Tenant, captures: Captures, request: JobRequest, listener: Listener) -> None:
        self._tenant, self._captures, self._request, self._listener = tenant, captures, request, listener
        self._job_id, self._key = request.job_id, _FILE_KEY + request.job_id
        self._memory = MemoryBudget(tenant.settings.memory_bytes)

    async def begin(self, *, only_listed: bool) -> Split:
        """Store the job's parts, and enter it, unless that has been done."""
        tenant, request, split = self._tenant, self._request, None
        with suppress(Damaged):
            split = await tenant.load(keys.split(self._job_id, self._key), Split)
        split = split or await self._save_parts(only_listed)
        request.files, request.imported = [self._key], True
        request.skipped = dict(+self._captures.counts)
        if only_listed and (uncaptured := self._captures.count_listed() - split.listed):
            request.skipped[UNCAPTURED] = uncaptured
        async with tenant.holds.holding(job_hold(self._job_id)):
            await tenant.save(keys.job(self._job_id), request, if_absent=True)
            await tenant.store.sync()
            await tenant.jobs.create_sweep(await tenant.load(keys.job(self._job_id), JobRequest) or request)
        await tenant.files.count_rows(self._job_id, split)
        if (span := self._captures.days_spanned()) > ONE_SNAPSHOT_DAYS:
            self._listener.warn(
                f"The captures span {span:,} days, and a job keeps only one answer of each site. "
                "For a series, import each period by itself."
            )
        return split

    async def _save_parts(self, only_listed: bool) -> Split:
        split = Split(file=SeedFile(key=self._key, size=0, etag=""), finished=True)
        listings = self._captures.listings(only_listed=only_listed)
        while some := list(islice(listings, PART_SIZE)):
            part = Part(labels=list(self._request.options.labels.items()), domains=some)
            await self._tenant.save(keys.part(self._job_id, self._key, "", split.parts), part)
            split.parts += 1
            split.rows = split.listed = split.listed + len(some)
            await asyncio.sleep(0)
        if not split.listed:
            raise Refused(f"the files hold no capture of {'a listed' if only_listed else 'any'} site's robots.txt")
        await self._tenant.store.sync()
        await self._tenant.save(keys.split(self._job_id, self._key), split)
        return split

    async def visit_all(self, split: Split) -> None:
        """From the first part, since a rebuilt ledger may await visits in any. A cancellation ends it early."""
        tenant, job_id = self._tenant, self._job_id
        for number in range(split.parts):
            key = keys.part(job_id, self._key, "", number)
            if (part := await tenant.load(key, Part)) is None:
                raise Damaged(key, "it is missing")
            pending = (await tenant.visits.register(job_id, keys.file_id(self._key), number, part)).to_send
            await tenant.files.stamp_sent(job_id, self._key, number, len(part.domains), 0)
            for start in range(0, len(pending), VISITS_IN_A_SEGMENT):
                job = await find_job(tenant, job_id)
                if job.state != "running":
                    return
                self._listener.storing(job)
                await self._visit(pending[start : start + VISITS_IN_A_SEGMENT])
        await tenant.files.finish(job_id, self._key)

    async def _visit(self, domains: list[str]) -> None:
        tenant = self._tenant
        while True:
            states = await tenant.visits.states(self._job_id, domains)
            if not (held := [domain for domain, state in states.items() if state.is_held]):
                break
            await tenant.holds.wait_for(*held)
        awaited = {domain: states[domain] for domain in domains if states[domain].state == "pending"}
        tenant.archive.expect((domain, own.previous_job) for domain, own in awaited.items() if own.previous_job)
        self._captures.expect([robots_url("https", domain) for domain in awaited])
        with ExitStack() as stack:
            writers = {domain: stack.enter_context(await tenant.archive.writer(domain)) for domain in awaited}
            waiting = iter(awaited.items())
            tasks = [asyncio.create_task(self._visit_each(waiting, writers)) for _ in range(READS_AT_ONCE)]
            try:
                await asyncio.gather(*tasks)
            finally:
                for task in tasks:
                    task.cancel()
            await commit_visits(tenant, self._job_id, list(writers.values()), awaited)

    async def _visit_each(self, waiting: Iterator[tuple[str, VisitState]], writers: dict[str, VisitWriter]) -> None:
        request = self._request
        for domain, state in waiting:
            message = DomainMessage(
                version=1, domain=domain, job_id=request.job_id, tenant_id=request.tenant_id, trace_id=request.trace_id
            )
            visit_input = VisitInput(message, request.options, (), None, PausedVisit())
            writer, memory = writers[domain], MemoryShare(self._memory)
            try:
                record = await visit_captures(
                    self._tenant, self._captures, visit_input, state.previous_job, writer, memory
                )
                await writer.finish(record)
            finally:
                memory.close()
