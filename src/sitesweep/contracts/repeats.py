"""A job that sweeps another's domains again. It has a seed file that no object stands for, whose key says which."""

from typing import NamedTuple

from sitesweep.contracts import keys
from sitesweep.contracts.ids import is_job_id

AGAIN = f"{keys.RAW}again/"
ALL, REST = "all", "rest"  # beside the outcomes; the rest are those that a cancelled job did not get to


class Repeat(NamedTuple):
    job_id: str
    which: str  # ALL, REST, an outcome, or one domain

    @property
    def key(self) -> str:
        return f"{AGAIN}{self.job_id}/{keys.portable_name(self.which)}"


def repeat_of(file_key: str | None) -> Repeat | None:
    """None also for those of `verify --repair` and of 0.1, which name no job."""
    job_id, _, which = (file_key or "").removeprefix(AGAIN).partition("/")
    return Repeat(job_id, which) if str(file_key).startswith(AGAIN) and which and is_job_id(job_id) else None
