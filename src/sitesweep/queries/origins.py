"""What a job was made from: a list, an earlier job's domains, or the results that it exports."""

from typing import NamedTuple

from sitesweep.contracts.repeats import AGAIN, Repeat, repeat_of
from sitesweep.ledger.jobs import Job
from sitesweep.tenant import Tenant

MOST_STEPS_BACK = 5


class Origin(NamedTuple):
    name: str  # of the list that it all began with; empty if there is none, or that is unknown
    repeat: Repeat | None = None


async def origin_of(tenant: Tenant, job: Job) -> Origin:
    repeat, source = repeat_of(job.first_file), job
    for _ in range(MOST_STEPS_BACK):
        earlier = repeat_of(source.first_file)
        job_id = earlier.job_id if earlier else source.options.get("job")
        if not job_id or not (found := await tenant.jobs.get(job_id)):
            break
        source = found
    if source.imported:
        return Origin("Web archives", repeat)
    if not source.first_file or source.first_file.startswith(AGAIN):
        return Origin("", repeat)
    others = f" and {source.files.total - 1:,} more" if source.files.total > 1 else ""
    return Origin(source.first_file.rpartition("/")[2] + others, repeat)
