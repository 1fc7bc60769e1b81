"""What is left of a family's list for a follow-up to sweep, and which family a job of seed files belongs to."""

from collections.abc import AsyncIterator, Collection, Sequence
from contextlib import suppress

import msgspec

from sitesweep.answers.families import Family
from sitesweep.contracts import keys
from sitesweep.contracts.jobs import JobRequest, Listing, Part, Split
from sitesweep.core.errors import Damaged, TooNew
from sitesweep.core.large_sets import Seen
from sitesweep.storage.ledger.jobs import Job
from sitesweep.storage.ledger.results import Result, Selection
from sitesweep.storage.tenant import Tenant

FILES_COMPARED = 20  # of a new job, with those of earlier ones


async def tie_to_earlier_job(tenant: Tenant, request: JobRequest) -> None:
    """Note in a request which job has had its seed files before, with the same options.

    The new job follows that one up if it was cancelled. Otherwise it repeats it, if it has all of its files.
    """
    earlier = await tenant.jobs.last_with_any_of(request.files[:FILES_COMPARED]) if request.files else None
    if earlier is None or earlier.options != msgspec.to_builtins(request.options):
        return
    own, theirs = set(request.files), {file.key async for file in tenant.files.of(earlier.job_id)}
    if not await _are_unchanged(tenant, earlier, sorted(own & theirs)[:FILES_COMPARED]):
        return
    if earlier.state == "cancelled" and own <= theirs:
        request.follows = earlier.first_job
    elif own >= theirs:
        request.repeats = earlier.first_job


async def _are_unchanged(tenant: Tenant, job: Job, file_keys: Sequence[str]) -> bool:
    """Whether the files are those that the job read, as far as it has read them. A key can be given a new file."""
    with suppress(Damaged, TooNew):
        for key in file_keys:
            split, stored = await tenant.load(keys.split(job.job_id, key), Split), await tenant.store.head(key)
            is_same = split.file.etag == (stored and stored.etag) if split else job.state == "cancelled"
            if not is_same:
                return False
        return True
    return False


async def domains_of(
    tenant: Tenant, family: Family, outcome: str, domain: str
) -> AsyncIterator[Sequence[Result | Listing]]:
    """List a family's domains: all that were tried, those whose latest outcome is this, or one."""
    if outcome != "dead":
        named = [domain] if domain else None
        selection = Selection(family.first.job_id, named, outcome=outcome, whole_list=bool(family.follow_ups))
        async for results in tenant.results.stored.pages(selection):
            yield results
    seen = Seen()
    for job in family.jobs if outcome in ("", "dead") else ():
        after = ""
        while job.domains.dead and (page := await tenant.dead_letters.given_up(job.job_id, after)):
            chosen = [listing for listing in page if domain in ("", listing.domain)]
            if left := await _still_in(("pending", "dead"), tenant, family, chosen, seen):
                yield left
            after = page[-1].domain


async def all_domains(tenant: Tenant, family: Family) -> AsyncIterator[Sequence[Result | Listing]]:
    """List a family's domains, with or without a result."""
    for pages in (domains_of(tenant, family, "", ""), unswept(tenant, family)):
        async for page in pages:
            yield page


async def unswept(tenant: Tenant, family: Family) -> AsyncIterator[list[Listing]]:
    """List the domains that a family has read from its files, and that none of its jobs has got to.

    One comes again if another part gives it other labels.
    """
    seen = Seen()
    for job in family.jobs:
        async for part in _parts_of(tenant, job):
            listings = [Listing(each.domain, [*part.labels, *each.labels], each.sitemaps) for each in part.domains]
            if left := await _still_in(("pending",), tenant, family, listings, seen):
                yield left


async def _parts_of(tenant: Tenant, job: Job) -> AsyncIterator[Part]:
    """Give the parts of a job that has not finished."""
    if job.state == "done":
        return
    async for file in tenant.files.of(job.job_id):
        split = await tenant.load(keys.split(job.job_id, file.key), Split)
        if not split or not split.finished or split.error:
            continue
        for number in range(split.parts):
            if part := await tenant.load(keys.part(job.job_id, file.key, split.file.etag, number), Part):
                yield part


async def _still_in(
    states: Collection[str], tenant: Tenant, family: Family, listings: Sequence[Listing], seen: Seen
) -> list[Listing]:
    """Keep the listings that no job of the family has taken past these states. An exact repeat is left out."""
    job_ids = {job.job_id for job in family.jobs}
    visits = await tenant.visits.of([each.domain for each in listings]) if listings else []
    past = {visit.domain for visit in visits if visit.job_id in job_ids and visit.state not in states}
    left = [each for each in listings if each.domain not in past]
    firsts = seen.first_sightings([msgspec.json.encode(each).decode() for each in left])
    return [each for each, is_first in zip(left, firsts, strict=True) if is_first]


async def unread_files(tenant: Tenant, family: Family) -> list[str]:
    """Give the keys of the seed files that no job of a family has read to their end."""
    read, unread = set[str](), set[str]()
    for job in family.jobs:
        async for file in tenant.files.of(job.job_id):
            split = await tenant.load(keys.split(job.job_id, file.key), Split) if file.state == "pending" else None
            is_read = file.state != "pending" or (split is not None and split.finished)
            (read if is_read else unread).add(file.key)
    return sorted(unread - read)
