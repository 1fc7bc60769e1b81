"""Checking the store against its hashes, and the ledger against the store."""

from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple, get_args

import msgspec

from sitesweep.answers.jobs import find_job
from sitesweep.contracts import keys
from sitesweep.contracts.ids import to_ms
from sitesweep.contracts.jobs import JobOptions, JobRequest, JobSummary
from sitesweep.contracts.records import Outcome
from sitesweep.core.batches import batched
from sitesweep.core.errors import Damaged, TooNew
from sitesweep.maintenance.rebuild import JobRestorer, restore_records, stored_jobs, summarised_jobs, unindexed
from sitesweep.maintenance.verify_polls import WatchVerifier
from sitesweep.storage.archive import StoredRecord
from sitesweep.storage.ledger.deployment import expected_store, note_repaired
from sitesweep.storage.ledger.jobs import Job
from sitesweep.storage.ledger.locks import job_lock
from sitesweep.storage.ledger.results import PAGE, Result, Selection
from sitesweep.storage.tenant import Tenant, tenants_in
from sitesweep.sweeps.jobs import Caller, new_request, options_of
from sitesweep.sweeps.orchestrator import sweep_again

RECORDS_AT_ONCE = 500


@dataclass
class Findings:
    records: int = 0
    bodies: int = 0
    damaged: int = 0  # objects that are missing or wrong, and that a domain's latest visit read
    lost_history: int = 0  # the same for earlier visits, which answers do without
    newer: int = 0  # objects of a newer release, which are neither checked nor touched
    unindexed: int = 0  # jobs and records that the ledger lacks
    job_ids: list[str] = field(default_factory=list)  # collect the damaged domains again


class _Flaw(NamedTuple):
    key: str
    is_own: bool  # the visit's own, and not carried from an earlier one
    is_record: bool = False


async def verify_tenant(tenant: Tenant, repair: bool, report: Callable[[str], None]) -> Findings:
    """Check a tenant. A new ledger has lost the other tenants too, so then it goes through them all."""
    services, findings = tenant.services, Findings()
    is_new = (await expected_store(services.database)).needs_repair
    for tenant_id in [each async for each in tenants_in(services.store)] if is_new else [tenant.id]:
        await Verifier(services.tenant(tenant_id), repair, report, findings).run()
    if is_new and repair:
        await note_repaired(services.database)
    findings.unindexed = findings.unindexed or int(is_new and not repair)
    return findings


class Verifier:
    def __init__(
        self, tenant: Tenant, repair: bool, report: Callable[[str], None], findings: Findings | None = None
    ) -> None:
        self._tenant, self._repair, self._report = tenant, repair, report
        self._findings = findings or Findings()
        self._again: list[Result] = []
        self._unreadable: list[tuple[str, str]] = []  # domain and job
        self._restored: dict[str, datetime | None] = {}  # each job with the time of its last record
        self._idle_seconds: dict[str, float] = {}  # of the same jobs
        self._summarised: set[str] = set()
        self._known_jobs: set[str] = set()

    async def run(self) -> Findings:
        await self._check_jobs()
        await self._check_records()
        await self._check_pruned_listings()
        async for page in self._tenant.results.stored.pages(Selection()):
            await self._check_results(page)
        if self._repair:
            await self._restore_ends()
            await self._collect_again()
            await self._tenant.visits.remove(self._unreadable)
            await self._tenant.archive.inventory.note_removed_items()
            async for _ in self._tenant.archive.remover.compact():
                pass
        watches = await WatchVerifier(self._tenant, self._repair, self._report, self._note_unreadable).run()
        self._findings.records += watches.states
        self._findings.bodies += watches.bodies
        self._findings.damaged += watches.damaged
        self._findings.unindexed += watches.unindexed
        return self._findings

    async def _check_jobs(self) -> None:
        self._summarised = {job_id async for job_id in summarised_jobs(self._tenant)}
        for job_id in sorted(self._summarised | {job_id async for job_id in stored_jobs(self._tenant)}):
            try:
                await self._check_job(job_id)
            except (Damaged, TooNew) as error:
                self._note_unreadable(error)

    async def _check_job(self, job_id: str) -> None:
        tenant, job = self._tenant, await self._tenant.jobs.get(job_id)
        request, _ = await self._stored_job(job_id)
        if request is None or not self._needs_restoring(job, request):
            return
        # It may be just beginning, so both are read again once nobody else is changing them.
        if self._repair:
            async with tenant.locks.holding(job_lock(job_id)):
                await self._restore_job(job_id)
        else:
            await tenant.locks.wait_for(job_lock(job_id))
            await self._restore_job(job_id)

    async def _stored_job(self, job_id: str) -> tuple[JobRequest | None, JobSummary | None]:
        summary = await self._tenant.load(keys.job_summary(job_id), JobSummary)
        request = summary.request if summary else await self._tenant.load(keys.job(job_id), JobRequest)
        return request, summary

    def _needs_restoring(self, job: Job | None, request: JobRequest) -> bool:
        # A job without files may have been entered by a worker, after the ledger was lost under it.
        return job is None or (self._repair and (job.state == "running" or job.files.total < len(request.files)))

    async def _restore_job(self, job_id: str) -> None:
        """Enter a job that the ledger lacks. Without `repair`, only report it."""
        job = await self._tenant.jobs.get(job_id)
        request, summary = await self._stored_job(job_id)
        if request is None or not self._needs_restoring(job, request):
            return
        if job is None:
            self._findings.unindexed += 1
            self._report(f"not in the ledger: job {job_id}")
            self._restored[job_id], self._idle_seconds[job_id] = None, request.idle_seconds
        if self._repair:
            await JobRestorer(self._tenant, request, self._note_lost).restore(summary, job)

    async def _restore_ends(self) -> None:
        """Date each restored job's end by its last record, and give each pruned job the counts of its summary."""
        tenant = self._tenant
        for job_id, last in self._restored.items():
            await tenant.jobs.touch(job_id)
            if last:
                await tenant.jobs.date_end(job_id, to_ms(last), self._idle_seconds[job_id])
        for job_id in self._summarised:
            with suppress(Damaged, TooNew):  # it has been reported
                if summary := await tenant.load(keys.job_summary(job_id), JobSummary):
                    await tenant.jobs.restore_counts(summary)

    async def _check_pruned_listings(self) -> None:
        async for found in self._tenant.archive.inventory.pruned_listings():
            if isinstance(found, Exception):
                self._note_unreadable(found)
            elif self._repair:
                await self._tenant.domains.restore(found)

    def _note_unreadable(self, error: Damaged | TooNew) -> None:
        if isinstance(error, Damaged):
            self._note_lost(error.key)
        else:
            self._note_newer(error.key)

    def _note_newer(self, name: str) -> None:
        self._findings.newer += 1
        self._report(f"written by a newer release, and left alone: {name}")

    def _note_lost(self, key: str) -> None:
        self._findings.lost_history += 1
        self._report(f"missing or damaged: {key}")

    async def _check_records(self) -> None:
        batch: list[StoredRecord] = []
        async for found in self._tenant.archive.inventory.all_records():
            if isinstance(found, TooNew):
                self._note_newer(found.key)
                continue
            if found.record.is_newer:
                self._note_newer(f"the record of {found.record.domain} by job {found.record.job_id}")
            batch.append(found)
            if len(batch) == RECORDS_AT_ONCE:
                await self._check_batch(batch)
                batch = []
        await self._check_batch(batch)

    async def _check_batch(self, records: Sequence[StoredRecord]) -> None:
        await self._index_missing(records)
        if self._repair:
            await self._follow_moves(records)
            await self._tenant.archive.inventory.note_duplicates(records)

    async def _follow_moves(self, records: Sequence[StoredRecord]) -> None:
        """Enter where records now lie that were compacted or converted after the ledger's backup."""
        visits = await self._tenant.visits.of([each.record.domain for each in records])
        entered = {(visit.domain, visit.job_id) for visit in visits if visit.state in get_args(Outcome)}
        known = [each for each in records if (each.record.domain, each.record.job_id) in entered]
        await self._tenant.archive.inventory.follow_moves(known)

    async def _index_missing(self, records: Sequence[StoredRecord]) -> None:
        tenant = self._tenant
        lost, pending = await unindexed(tenant, records, self._restored)
        suspects = lost + pending if self._repair else lost
        if not suspects:
            return
        domains = [each.record.domain for each in suspects]
        if not self._repair:
            await tenant.locks.wait_for(*domains)
            self._findings.unindexed += len((await unindexed(tenant, suspects, self._restored)).lost)
            return
        async with tenant.locks.holding(*domains) as lock, tenant.archive.committer.holding(suspects):
            lost, pending = await unindexed(tenant, suspects, self._restored)
            self._findings.unindexed += len(lost)
            # Their workers may have died. Those of a cancelled job were not kept from a prune.
            whole = [record for record in pending if await tenant.archive.committer.has_bodies(record)]
            await lock.confirm()
            await self._enter(lost + whole)

    async def _enter(self, missing: Sequence[StoredRecord]) -> None:
        for record, *_ in missing:
            if record.job_id not in self._known_jobs:  # its job.json may be lost too
                self._known_jobs.add(record.job_id)
                caller = Caller("verify", record.trace_id)
                request = new_request(self._tenant, caller, JobOptions(), record.job_id)
                request.imported = record.imported
                await self._tenant.jobs.adopt_sweep(request)
            if record.job_id in self._restored:
                last = self._restored[record.job_id] or record.collected_at
                self._restored[record.job_id] = max(last, record.collected_at)
        await restore_records(self._tenant, missing)

    async def _check_results(self, page: Sequence[Result]) -> None:
        whole: dict[str, bool] = {}
        domain = None
        history = await self._tenant.results.stored.history([result.domain for result in page])
        for number, result in enumerate(history):
            if number % PAGE == 0:
                self._tenant.archive.expect((each.domain, each.job_id) for each in history[number : number + PAGE])
            is_latest, domain = result.domain != domain, result.domain
            if is_latest:
                whole = {}
            flawed = await self._flawed_objects(result, whole)
            if flawed and not await self._still_stands(result):
                whole = {}
                continue
            if flawed and await self._tenant.store.head(keys.forgotten_visit(result.job_id, result.domain)):
                await self._forget_again(result)
                continue
            for flaw in flawed:
                if is_latest and flaw.is_own:
                    self._findings.damaged += 1
                    self._report(f"missing or damaged: {flaw.key}")
                else:
                    self._findings.lost_history += 1
                    self._report(f"missing or damaged, of an earlier sweep: {flaw.key}")
            if self._repair and flawed and (await find_job(self._tenant, result.job_id)).imported:
                self._report(f"dropped, since no visit can bring a capture back: {result.domain} of {result.job_id}")
                await self._discard(result, [*flawed, _Flaw("", is_own=True, is_record=True)])
            elif self._repair and flawed:
                await self._discard(result, flawed)
                if is_latest:
                    self._again.append(result)

    async def _forget_again(self, result: Result) -> None:
        """Take out a result that was forgotten after the ledger's backup. As damage, it would be collected again."""
        self._findings.unindexed += 1
        self._report(f"forgotten, but still in the ledger: {result.domain} of {result.job_id}")
        if self._repair:
            visits = await self._tenant.visits.of([result.domain])
            await self._tenant.visits.forget([visit for visit in visits if visit.job_id == result.job_id])

    async def _still_stands(self, result: Result) -> bool:
        """Whether the ledger still has a result. It leaves there first, so if it does, a missing object is damage."""
        return await self._tenant.results.stored.get(result.domain, result.job_id) is not None

    async def _discard(self, result: Result, flawed: Sequence[_Flaw]) -> None:
        archive = self._tenant.archive
        async with self._tenant.locks.holding(result.domain) as lock:
            for flaw in flawed:
                await lock.confirm()
                if flaw.is_record:
                    await archive.remover.discard_record(result)
                    self._unreadable.append((result.domain, result.job_id))
                else:
                    await archive.remover.discard_body(flaw.key)

    async def _flawed_objects(self, result: Result, whole: dict[str, bool]) -> list[_Flaw]:
        """Find a result's missing or damaged objects. `whole` has the bodies checked so far, so each is read once."""
        self._findings.records += 1
        try:
            record = await self._tenant.archive.record(result)
        except TooNew:
            return []
        except Damaged as error:
            return [_Flaw(error.key, is_own=True, is_record=True)]
        if record.is_newer:
            return []
        unchecked = sorted(record.body_keys() - whole.keys())
        self._findings.bodies += len(unchecked)
        for body_key in unchecked:
            whole[body_key] = await self._tenant.archive.reader.is_whole(body_key)
        own = {fetch.body_key for fetch in record.fetches()}
        return [_Flaw(body_key, body_key in own) for body_key in unchecked if not whole[body_key]]

    async def _collect_again(self) -> None:
        """Sweep the damaged domains again, each with its own job's options, so as to fetch neither more nor less."""
        by_options: dict[str, list[Result]] = {}
        for result in self._again:
            if not await self._still_stands(result) or await self._is_being_refetched(result.domain):
                continue
            context = await self._tenant.jobs.context(result.job_id)
            by_options.setdefault(context.options if context else "{}", []).append(result)
        for text, results in by_options.items():
            options = msgspec.json.decode(text, type=JobOptions)
            options.refetch = True
            caller = Caller("verify")
            request = new_request(self._tenant, caller, options)
            if job := await sweep_again(self._tenant, _in_pages(results), request, caller):
                self._findings.job_ids.append(job.job_id)

    async def _is_being_refetched(self, domain: str) -> bool:
        """Whether a visit with `refetch` is pending. Any other may keep the damaged body of the record before."""
        awaited = [visit for visit in await self._tenant.visits.of([domain]) if visit.is_awaited]
        jobs = [await self._tenant.jobs.context(visit.job_id) for visit in awaited]
        return any(job and options_of(job).refetch for job in jobs)


async def _in_pages(results: Sequence[Result]) -> AsyncIterator[Sequence[Result]]:
    for page in batched(results, PAGE):
        yield page
