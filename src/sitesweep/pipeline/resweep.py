"""A new job for the domains of earlier ones, with the labels that they had."""

from collections.abc import AsyncIterable, AsyncIterator, Sequence

from sitesweep.contracts import keys
from sitesweep.contracts.jobs import JobOptions, Listing, Part, SeedFile, Split
from sitesweep.contracts.messages import SEED
from sitesweep.contracts.repeats import AGAIN, Repeat
from sitesweep.ledger.holds import job_hold
from sitesweep.ledger.jobs import Job
from sitesweep.ledger.results import Result, Selection
from sitesweep.pipeline.jobs import Caller, new_request, repeated_job, send
from sitesweep.queries.jobs import find_job
from sitesweep.tenant import Tenant


async def sweep_again(
    tenant: Tenant,
    pages: AsyncIterable[Sequence[Result | Listing]],
    options: JobOptions,
    caller: Caller,
    repeat: Repeat | None = None,
    files: Sequence[str] = (),
) -> Job | None:
    """Start a job from ready-made parts, and any seed files. The seed consumer sends both alike."""
    request = new_request(tenant, caller, options)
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
    async with tenant.holds.holding(job_hold(request.job_id)):
        await tenant.save(keys.job(request.job_id), request)
        await tenant.store.sync()
        claimed = await tenant.jobs.create_sweep(request, caller.idempotency)
        if claimed is None and (twin := await repeated_job(tenant, caller)) and twin.job_id != request.job_id:
            await tenant.store.delete([each.key async for each in tenant.store.list(keys.job_folder(request.job_id))])
            return twin
    await send(tenant, SEED, request, [{"file_key": key} for key in (request.files if claimed is None else claimed)])
    return await find_job(tenant, request.job_id)


async def domains_of(
    tenant: Tenant, job_id: str, outcome: str, domain: str
) -> AsyncIterator[Sequence[Result | Listing]]:
    """A job's domains: all, those of one outcome, or one. Those that were given up, or `dead`, have no result."""
    if outcome != "dead":
        async for results in tenant.results.pages(Selection(job_id, [domain] if domain else None, outcome=outcome)):
            yield results
    after = ""
    while outcome in ("", "dead") and (page := await tenant.dead_letters.given_up(job_id, after)):
        if chosen := [listing for listing in page if domain in ("", listing.domain)]:
            yield chosen
        after = page[-1].domain


async def unswept(tenant: Tenant, job_id: str) -> AsyncIterator[list[Listing]]:
    """The domains that a job has read from its lists, and has not got to. One may come twice."""
    async for file in tenant.files.of(job_id):
        split = await tenant.load(keys.split(job_id, file.key), Split)
        if not split or not split.finished or split.error:
            continue
        for number in range(split.parts):
            part = await tenant.load(keys.part(job_id, file.key, split.file.etag, number), Part) or Part(domains=[])
            visits = await tenant.visits.of_job(job_id, [each.domain for each in part.domains])
            ended = {domain for domain, visit in visits.items() if visit.state != "pending"}
            if left := [each for each in part.domains if each.domain not in ended]:
                yield [Listing(each.domain, [*part.labels, *each.labels], each.sitemaps) for each in left]


async def unread_files(tenant: Tenant, job_id: str) -> list[str]:
    """The keys of the lists that a job has not read to their end."""
    pending = [file.key async for file in tenant.files.of(job_id) if file.state == "pending"]
    return [
        key for key in pending if not ((split := await tenant.load(keys.split(job_id, key), Split)) and split.finished)
    ]


async def _listings(tenant: Tenant, page: Sequence[Result | Listing]) -> list[Listing]:
    results = [each for each in page if isinstance(each, Result)]
    seeded: dict[str, list[str]] = {}
    for job_id in {result.job_id for result in results}:
        briefs = await tenant.visits.states(job_id, [result.domain for result in results if result.job_id == job_id])
        seeded |= {domain: brief.sitemaps for domain, brief in briefs.items()}
    return [each for each in page if isinstance(each, Listing)] + [
        Listing(
            result.domain,
            [(name, value) for name, values in result.labels.items() for value in values],
            seeded.get(result.domain, []),
        )
        for result in results
    ]
