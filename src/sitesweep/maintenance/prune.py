"""Removing old sweeps, and the files of exports."""

from collections.abc import Sequence
from contextlib import nullcontext, suppress
from functools import reduce
from itertools import groupby
from typing import NamedTuple

import msgspec
from msgspec import Struct, structs

from sitesweep.answers.jobs import find_job, has_lost_results
from sitesweep.answers.report.reports import keep_figures
from sitesweep.answers.tables.url_filters import remember_new_urls
from sitesweep.contracts import keys
from sitesweep.contracts.jobs import FileSummary, JobCounts, JobOptions, JobRequest, JobSummary, Listing
from sitesweep.core.batches import batched, grouped
from sitesweep.core.budget import Budget
from sitesweep.core.errors import Damaged, TooNew
from sitesweep.maintenance.rebuild import stored_jobs
from sitesweep.storage.archive import Removal
from sitesweep.storage.ledger.jobs import Job
from sitesweep.storage.ledger.locks import Lock, job_lock
from sitesweep.storage.ledger.results import PAGE, Result, Selection
from sitesweep.storage.tenant import Tenant
from sitesweep.version import __version__

LOCKED_AT_ONCE = 25  # domains
COUNT_SECONDS = 600  # then the count saves its place, as it does at the end of a slice
COMPACTION_STEPS = 5  # for each segment
# A prune compacts, goes through the domains, compacts again and reduces jobs. Its `after` is the last domain that is
# done, or else begins with one of these. Those of a compaction go on with the last segment that is done.
_FIRST_COMPACTION, _BEFORE_ALL_DOMAINS, _PAST_ALL_DOMAINS = "!", "-", "~"


class Pruned(Struct):
    records: int = 0
    bodies: int = 0
    bytes: int = 0
    exports: int = 0


async def prune(tenant: Tenant, keep: int, pruned: Pruned, *, after: str = "", dry_run: bool = False) -> str | None:
    """Keep each domain's last `keep` records, those of running jobs, and every body that they use.

    Adds what goes to `pruned`. If the slice runs out first, gives the `after` to go on with.
    """
    pruner = _Pruner(tenant, keep, pruned)
    # Also first, since a duplicate that a crash left is known for one only while its visit is in the ledger.
    if not dry_run and after[:1] in ("", _FIRST_COMPACTION):
        if (rest := await pruner.compact(after[1:])) is not None:
            return _FIRST_COMPACTION + rest
        after = ""
    position = after[1:] if after.startswith(_PAST_ALL_DOMAINS) else ""
    async for page in tenant.results.stored.pages(Selection(), after):
        old = await pruner.old_jobs([result.domain for result in page])
        job_ids = {job_id for each in old.values() for job_id in each.job_ids}
        if not dry_run and not await pruner.keep_figures(job_ids, in_slices=True):
            return after or _BEFORE_ALL_DOMAINS
        after = page[-1].domain
        for some in batched(old, LOCKED_AT_ONCE):
            async with nullcontext() if dry_run else tenant.locks.holding(*some) as lock:
                last = await pruner.remove_records(some, lock)
            if last != some[-1] or pruner.budget.is_spent:
                return last
        if pruner.budget.is_spent:
            return after
    if not dry_run and (rest := await pruner.compact(position)) is not None:
        return _PAST_ALL_DOMAINS + rest
    for job_id in [] if dry_run else [job_id async for job_id in stored_jobs(tenant)]:
        while await pruner.reduce_to_summary(job_id):
            if pruner.budget.is_spent:
                return _PAST_ALL_DOMAINS * 2
    return None


async def prune_exports(tenant: Tenant, pruned: Pruned, *, dry_run: bool = False) -> None:
    """Remove the files of exports that have ended, and their requests, unless a dead letter may need one again."""
    async for found in tenant.store.list(keys.EXPORTS):
        job_id = keys.export_job(found.key)
        job, is_output = await tenant.jobs.get(job_id), found.key.count("/") == 1
        # A rebuilt ledger knows no exports, and a request is stored before its job is entered.
        has_ended = job.state != "running" if job else is_output
        if has_ended and (is_output or not await tenant.dead_letters.exist_for(job_id)):
            pruned.exports += is_output
            pruned.bytes += found.size
            if not dry_run:
                await tenant.store.delete([found.key])
            if job and is_output and not dry_run:
                await tenant.jobs.note_file_removed(job_id)


async def discard_paused_visits(tenant: Tenant, domains: Sequence[str]) -> None:
    """Make these domains' dead letters begin anew if replayed, since no record keeps the bodies that they stored."""
    unfinished = [visit for visit in await tenant.visits.of(domains) if visit.is_unfinished]
    await tenant.store.delete([keys.paused_visit(visit.job_id, visit.domain) for visit in unfinished])


class _Old(NamedTuple):
    results: list[Result]  # all of the domain's, newest first
    job_ids: list[str]  # those whose records go


class _Pruner:
    def __init__(self, tenant: Tenant, keep: int, pruned: Pruned) -> None:
        self._tenant, self._keep, self._pruned = tenant, keep, pruned
        self.budget = Budget(tenant.settings)
        self._jobs: dict[str, Job] = {}
        self._summarised: set[str] = set()
        self._reduced: set[str] = set()
        self._counted: set[str] = set()
        self._count_budget = Budget(tenant.settings, seconds=COUNT_SECONDS)

    async def compact(self, after: str) -> str | None:
        """Compact segments. If the budget runs out first, gives the `after` to go on with."""
        async for position in self._tenant.archive.remover.compact(after):
            self.budget.spend(COMPACTION_STEPS)
            if self.budget.is_spent:
                return position
        return None

    async def _job(self, job_id: str) -> Job:
        if job_id not in self._jobs:
            self._jobs[job_id] = await find_job(self._tenant, job_id)
        return self._jobs[job_id]

    async def keep_figures(self, job_ids: set[str], *, in_slices: bool = False) -> bool:
        """Save these jobs' reports, which must outlive their records. False if the budget runs out first."""
        budget = self._count_budget if in_slices else None
        for job_id in sorted(job_ids - self._counted):
            if in_slices and (await self._job(job_id)).domains.total < PAGE:
                continue  # it can wait until something of it is known to go
            with suppress(Damaged, TooNew):  # a job that cannot be counted can still be pruned
                if not await keep_figures(self._tenant, job_id, budget):
                    return False
            self._counted.add(job_id)
        return True

    async def old_jobs(self, domains: Sequence[str]) -> dict[str, _Old]:
        """Give those of the domains that have records to remove, and that no running job has yet to finish."""
        tenant, found = self._tenant, {}
        self.budget.spend()
        # Asked first: a visit that ends after this is in the history, or is left alone.
        awaited = await tenant.visits.being_visited(domains)
        half_pruned = grouped(await tenant.visits.half_pruned(domains), lambda visit: visit.domain)
        for domain, group in groupby(await tenant.results.stored.history(domains), lambda result: result.domain):
            results = list(group)
            old = [each.job_id for each in results[self._keep :] if (await self._job(each.job_id)).state != "running"]
            old += [visit.job_id for visit in half_pruned.get(domain, ())]
            if old and domain not in awaited:
                found[domain] = _Old(results, old)
        return found

    async def remove_records(self, domains: Sequence[str], lock: Lock | None) -> str:
        """Remove these domains' old records, and give the last domain done. Without a lock it only counts."""
        tenant, last = self._tenant, domains[-1]
        removals: dict[str, Removal] = {}
        visits: list[tuple[str, str]] = []
        due = await self.old_jobs(domains)
        tenant.archive.expect((domain, each.job_id) for domain, old in due.items() for each in old.results)
        for domain, old in due.items():
            if removal := await self._plan(domain, old, dry_run=lock is None):
                removals[domain] = removal
                visits += [(domain, job_id) for job_id in old.job_ids]
            self.budget.spend(len(old.results))
            if self.budget.is_spent:
                last = domain
                break
        if lock and removals:
            self.budget.spend(3)
            # The ledger goes first, so that a reader who misses an object finds that it is no longer wanted.
            await lock.confirm()
            await tenant.visits.mark_pruned(visits)
            await discard_paused_visits(tenant, list(removals))
            await lock.confirm()
            await tenant.archive.remover.remove(list(removals.values()))
            await tenant.visits.remove(visits)
        return last

    async def _plan(self, domain: str, old: _Old, *, dry_run: bool) -> Removal | None:
        """Find what goes, and save what must outlive it."""
        tenant, (latest, *earlier) = self._tenant, old.results
        removal = await tenant.archive.remover.plan_removal(domain, old.job_ids)
        if removal is None or latest.job_id not in removal.kept_jobs:  # without its latest record, it needs the others
            return None
        self._pruned.records += removal.records
        self._pruned.bodies += removal.bodies
        self._pruned.bytes += removal.bytes
        if dry_run:
            return removal
        await self.keep_figures(set(old.job_ids))
        for job_id in old.job_ids:
            await self._save_summary(await self._job(job_id))
        if earlier and all(each.job_id in old.job_ids for each in earlier):
            await remember_new_urls(tenant, latest, earlier)
        if outliving := _outliving(domain, await tenant.visits.listings(domain), old.job_ids):
            await tenant.archive.remover.add_pruned_listing(outliving)
            await tenant.store.sync()
        return removal

    async def reduce_to_summary(self, job_id: str) -> bool:
        """Remove some more of a job that has no results left, until only its summary stays. False if it is done."""
        tenant = self._tenant
        job = None if job_id in self._reduced else await tenant.jobs.get(job_id)
        if job is None or job.state == "running":
            return False
        had_no_work = not (job.files.total or job.domains.total)
        if not (had_no_work or await has_lost_results(tenant, job)):
            return False
        if await tenant.dead_letters.exist_for(job_id):
            return False
        self.budget.spend(3)
        await self._save_summary(job)
        if not await tenant.visits.remove_some_of(job_id):
            # The splits go first, since a rebuild looks for the parts that they count, and the request last.
            for prefix in (keys.splits(job_id), keys.job_folder(job_id)):
                found = [each.key async for each in tenant.store.list(prefix)]
                await tenant.store.delete(sorted(found, key=keys.job(job_id).__eq__))
            self._reduced.add(job_id)
        return True

    async def _save_summary(self, job: Job) -> None:
        if job.job_id in self._summarised:
            return
        tenant, domains = self._tenant, structs.asdict(job.domains)
        request = JobRequest(
            job_id=job.job_id,
            tenant_id=tenant.id,
            trace_id=job.trace_id,
            requested_by=job.requested_by,
            created_at=job.created_at,
            sitesweep=__version__,
            options=msgspec.convert(job.options, JobOptions),
            skipped=job.skipped,
            imported=job.imported,
            name=job.name,
            follows=job.follows,
            repeats=job.repeats,
            idle_seconds=job.idle_seconds,
        )
        summary = JobSummary(
            request=request,
            files=[msgspec.convert(file._asdict(), FileSummary) async for file in tenant.files.of(job.job_id)],
            counts=msgspec.convert(domains | {"urls": job.urls}, JobCounts),
            finished_at=job.finished_at or job.updated_at,
            cancelled=job.state == "cancelled",
        )
        self.budget.spend()
        key, earlier = keys.job_summary(job.job_id), None
        # A repair that is restoring the job has then either ended, or will know that it is pruned.
        async with tenant.locks.holding(job_lock(job.job_id)):
            with suppress(Damaged):
                earlier = await tenant.load(key, JobSummary)
            if earlier is None or earlier.counts.total <= summary.counts.total:  # fewer, while a rebuild is under way
                await tenant.save(key, summary)
            await tenant.store.sync()
        self._summarised.add(job.job_id)


def _outliving(domain: str, listings: dict[str, Listing], removed: list[str]) -> Listing | None:
    """Give the labels and sitemaps that the domain has from the removed jobs alone."""
    kept = reduce(Listing.replaced_by, (each for job, each in listings.items() if job not in removed), Listing(domain))
    whole = reduce(Listing.replaced_by, listings.values(), Listing(domain))
    return None if whole == kept else whole
