"""The orchestrator starts sweeps, and sends one SEED_QUEUE message for each of their files.

`orchestrate` takes the files under raw/ that need a sweep. `sweep_again` takes the domains of earlier jobs, with the
labels that they had. `follow_ups` says which domains those are, and which earlier job a new one belongs to.
"""

from collections import Counter
from collections.abc import AsyncIterable, Mapping, Sequence
from dataclasses import dataclass, field

from sitesweep.answers.jobs import find_job
from sitesweep.contracts import keys
from sitesweep.contracts.jobs import AGAIN, JobOptions, JobRequest, Listing, Part, Repeat, SeedFile, Split
from sitesweep.contracts.messages import SEED
from sitesweep.core.batches import gathered, grouped
from sitesweep.core.errors import NotFound, Refused
from sitesweep.core.logs import event
from sitesweep.core.ports import StoredObject
from sitesweep.storage.ledger.jobs import Job
from sitesweep.storage.ledger.locks import job_lock
from sitesweep.storage.ledger.results import Result, labels_of
from sitesweep.storage.tenant import Tenant
from sitesweep.sweeps.follow_ups import tie_to_earlier_job
from sitesweep.sweeps.jobs import Caller, new_request, repeated_job, send
from sitesweep.sweeps.markers import marked_by
from sitesweep.sweeps.split import path_labels

MAX_FILES = 100_000  # in one job; the next orchestration takes the rest
MARKERS_AT_ONCE = 16

ObjectsByKey = dict[str, StoredObject]


@dataclass
class Plan:
    files: list[str] = field(default_factory=list)
    skipped: Counter[str] = field(default_factory=Counter)  # by cause
    running_jobs: set[str] = field(default_factory=set)  # those that have claimed skipped files
    done_jobs: set[str] = field(default_factory=set)  # those whose markers made files be skipped


async def plan_prefix(
    tenant: Tenant, prefix: str = "", labels: Mapping[str, str] | None = None, *, force: bool = False
) -> Plan:
    """Choose among the files under raw/ whose paths start with `prefix` and carry all of `labels`."""
    prefix = keys.RAW + prefix.removeprefix(keys.RAW)
    try:
        keys.check_inside(prefix + "x", keys.RAW)
    except ValueError as error:
        raise Refused("bad-prefix", cause=str(error)) from None
    listing = {found.key: found async for found in tenant.store.list(prefix)}
    wanted = set((labels or {}).items())
    files = [key for key in listing if keys.is_seed_file(key) and wanted <= set(path_labels(key))]
    return await _plan(tenant, files, listing, force)


async def plan_files(tenant: Tenant, files: Sequence[str], *, force: bool = False) -> Plan:
    """Choose among named files. One that was refused is read again, so that whoever named it is told why."""
    listing = {}
    for key in files:
        if not (_is_usable(key) and keys.is_seed_file(key)):
            raise Refused("bad-seed-key", key=key[:200])
        for name in (key, key + keys.SUCCESS):
            if found := await tenant.store.head(name):
                listing[name] = found
        if key not in listing:
            raise NotFound("no-such-seed-file", key=key)
    return await _plan(tenant, list(dict.fromkeys(files)), listing, force)


async def _plan(tenant: Tenant, files: list[str], listing: ObjectsByKey, force: bool) -> Plan:
    claimed = await tenant.files.claimed()
    plan = Plan(running_jobs={claimed[key] for key in files if key in claimed})

    async def cause_to_skip(key: str) -> str | None:
        if key in claimed:
            return "running"
        if not _is_usable(key):
            return "bad-name"
        for suffix, cause in () if force else ((keys.SUCCESS, "done"), (keys.FAILURE, "refused")):
            marker = listing.get(key + suffix)
            if marker and (job_id := await marked_by(tenant, marker, listing[key])) is not None:
                plan.done_jobs |= {job_id} - {""}
                return cause
        return None

    causes = [cause async for cause in gathered(cause_to_skip, files, MARKERS_AT_ONCE)]
    for key, cause in zip(files, causes, strict=True):
        if cause or len(plan.files) == MAX_FILES:
            plan.skipped[cause or "too-many"] += 1
        else:
            plan.files.append(key)
    return plan


def _is_usable(key: str) -> bool:
    try:
        keys.check_inside(key, keys.RAW)
    except ValueError:
        return False
    return True


async def orchestrate(tenant: Tenant, plan: Plan, options: JobOptions, caller: Caller, name: str | None = None) -> Job:
    """Start a job: store, ledger, queue, in that order. The reconciler finishes what a crash leaves unsent.

    If a rival took some of the files at the same moment, `plan` is corrected to say so.
    """
    if repeated := await repeated_job(tenant, caller):
        return repeated
    request = new_request(tenant, caller, options)
    request.files, request.skipped = plan.files, dict(plan.skipped)
    request.name = name
    await tie_to_earlier_job(tenant, request)
    request.sorts_files = not (tenant.settings.slice_seconds or tenant.settings.slice_steps)  # a sort cannot be sliced
    async with tenant.locks.holding(job_lock(request.job_id)):
        is_entered = await _enter(tenant, plan, request, caller)
    if not is_entered:
        return await repeated_job(tenant, caller) or await find_job(tenant, request.job_id)
    await send(tenant, SEED, request, ({"file_key": key} for key in request.files))
    event("orchestrated", files=len(request.files), skipped=request.skipped, requestedBy=caller.name)
    return await find_job(tenant, request.job_id)


async def _enter(tenant: Tenant, plan: Plan, request: JobRequest, caller: Caller) -> bool:
    """Store the job and enter it in the ledger. False if the same request came twice at once, and the other won."""
    await tenant.save(keys.job(request.job_id), request)
    await tenant.store.sync()
    files = await tenant.jobs.create_sweep(request, caller.idempotency)
    if files is None:
        if await tenant.jobs.context(request.job_id):  # the lock ran out, and a repair has entered it
            return True
        await tenant.store.delete([keys.job(request.job_id)])
        return False
    if lost := sorted(set(plan.files) - set(files)):
        rivals = await plan_files(tenant, lost)
        plan.files = files
        plan.skipped["running"] += len(lost)
        plan.running_jobs |= rivals.running_jobs
        plan.done_jobs |= rivals.done_jobs
        request.files, request.skipped = files, dict(plan.skipped)
        await tenant.save(keys.job(request.job_id), request)  # or a rebuild would give them to this job too
        await tenant.jobs.set_skipped(request.job_id, request.skipped)
    return True


async def sweep_again(
    tenant: Tenant,
    pages: AsyncIterable[Sequence[Result | Listing]],
    request: JobRequest,
    caller: Caller,
    repeat: Repeat | None = None,
    files: Sequence[str] = (),
) -> Job | None:
    """Start a job from ready-made parts, and any seed files. The seed consumer sends both alike."""
    # No object has this key, so its empty ETag tells the seed consumer to write no marker.
    split = Split(file=SeedFile(key=repeat.key if repeat else AGAIN + request.job_id, size=0, etag=""), finished=True)
    async for page in pages:
        part = Part(domains=await _listings(tenant, page))
        await tenant.save(keys.part(request.job_id, split.file.key, "", split.parts), part)
        split.parts += 1
        split.rows = split.listed = split.listed + len(page)
    if not (split.listed or files):
        return None
    request.files = [split.file.key, *files]
    await tenant.save(keys.split(request.job_id, split.file.key), split)
    async with tenant.locks.holding(job_lock(request.job_id)):
        await tenant.save(keys.job(request.job_id), request)
        await tenant.store.sync()
        claimed = await tenant.jobs.create_sweep(request, caller.idempotency)
        if claimed is None and (twin := await repeated_job(tenant, caller)) and twin.job_id != request.job_id:
            await tenant.remove_folder(keys.job_folder(request.job_id))
            return twin
    await send(tenant, SEED, request, [{"file_key": key} for key in (request.files if claimed is None else claimed)])
    return await find_job(tenant, request.job_id)


async def _listings(tenant: Tenant, page: Sequence[Result | Listing]) -> list[Listing]:
    """Turn results into listings, with the labels and sitemaps that their jobs were given."""
    listings = [each for each in page if isinstance(each, Listing)]
    results = [each for each in page if isinstance(each, Result)]
    sitemaps: dict[str, list[str]] = {}
    for job_id, own in grouped(results, lambda result: result.job_id).items():
        states = await tenant.visits.states(job_id, [result.domain for result in own])
        sitemaps |= {domain: state.sitemaps for domain, state in states.items()}
    listings += [Listing(each.domain, labels_of(each.label_text), sitemaps.get(each.domain, [])) for each in results]
    return listings
