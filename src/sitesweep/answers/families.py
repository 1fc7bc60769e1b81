"""A list's jobs as a family: its first job and the follow-ups, and what they have made of the list together.

A follow-up sweeps a part of the list (the rest, the failed ones, one domain), or takes up the seed files of a job that
was cancelled. A job that sweeps a finished list afresh is no follow-up, but the first of a new family.
"""

from collections import Counter
from typing import NamedTuple

from sitesweep.answers.jobs import is_pruned
from sitesweep.contracts.jobs import ALL, REST, repeat_of
from sitesweep.core.batches import gathered
from sitesweep.storage.archive import READS_AT_ONCE
from sitesweep.storage.ledger.jobs import DomainCounts, Job
from sitesweep.storage.tenant import Tenant


class Family(NamedTuple):
    first: Job
    follow_ups: list[Job]  # the oldest first

    @property
    def jobs(self) -> list[Job]:
        return [self.first, *self.follow_ups]

    @property
    def running(self) -> Job | None:
        return next((job for job in self.jobs if job.state == "running"), None)

    @property
    def visits(self) -> int:
        """How many rows it takes to count its domains."""
        return sum(job.domains.total for job in self.jobs) if self.follow_ups else 0


class Standing(NamedTuple):
    """How far a job, or a family, has got with its domains."""

    domains: DomainCounts
    is_running: bool
    unfinished_lists: int  # seed files whose domains have not all been sent
    unreadable_lists: int
    is_pruned: bool  # some of its results are gone

    @property
    def has_rest(self) -> bool:
        """Whether a cancelled job has left work that no other is doing."""
        return not self.is_running and bool(self.domains.pending or self.unfinished_lists)


async def family_of(tenant: Tenant, job: Job) -> Family:
    jobs = await tenant.jobs.family(job.first_job) if job.follows or job.follow_ups else [job]
    # The ledger lacks the first job while it is being rebuilt.
    first = next((each for each in jobs if each.job_id == job.first_job), jobs[-1])
    return Family(first, [each for each in reversed(jobs) if each is not first])


def part_swept_by(job: Job) -> str | None:
    """Give REST, an outcome or a domain, if the job sweeps only that part of an earlier job's list."""
    repeat = repeat_of(job.first_file)
    return repeat.which if repeat and repeat.which != ALL else None


def own_standing(job: Job, *, is_pruned: bool) -> Standing:
    files = job.files
    return Standing(job.domains, job.state == "running", files.pending, files.refused + files.dead, is_pruned)


async def standing_of(tenant: Tenant, family: Family) -> Standing:
    """Count each domain once, by its latest result in the family."""
    # Pruning takes a domain's oldest result first, so the first job shows it unless that never got to the domain.
    largest = sorted(family.follow_ups, key=lambda job: -job.domains.total)[: READS_AT_ONCE - 1]
    job_ids = [job.job_id for job in (family.first, *largest)]
    was_pruned = any([each async for each in gathered(lambda each: is_pruned(tenant, each), job_ids, READS_AT_ONCE)])
    if not family.follow_ups:
        return own_standing(family.first, is_pruned=was_pruned)
    states = Counter(await tenant.results.stored.family_states(family.first.job_id))
    readers = [job for job in family.jobs if _reads_the_list(job, family.first)]
    has_read_all = any(job.state == "done" for job in readers)
    # A job that stops early has no row for the domains that it never sent, and a pruned one none for those that went.
    total = states.total()
    if was_pruned or not has_read_all:
        total = max(total, *(job.domains.total for job in family.jobs))
    unsent = 0 if was_pruned else total - states.total()
    ended = {state: states[state] for state in ("ok", "partial", "failed", "dead")}
    domains = DomainCounts(total - states["forgotten"], pending=states["pending"] + unsent, **ended)
    last = own_standing(readers[-1], is_pruned=False)
    return Standing(
        domains,
        is_running=family.running is not None,
        unfinished_lists=0 if has_read_all else last.unfinished_lists,
        unreadable_lists=max(job.files.refused + job.files.dead for job in readers),
        is_pruned=was_pruned and domains.ok + domains.partial + domains.failed < domains.total,
    )


def _reads_the_list(job: Job, first: Job) -> bool:
    """Whether a job, once it is done, leaves no domain of the list untried."""
    part = part_swept_by(job)
    return job is first or part == REST or (part is None and job.files.total == first.files.total)
