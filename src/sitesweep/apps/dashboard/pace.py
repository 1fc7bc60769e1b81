"""A job's rate over time, and how long it may still take."""

from bisect import bisect_right
from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from sitesweep.storage.ledger.jobs import Job

MOST_BARS = 48
RECENT_SECONDS = 20


class Pace(NamedTuple):
    """A job's rate over time, from the moments that the ledger noted."""

    seconds: float  # that it has worked
    rates: list[float]  # domains a second, in equal spans of that time
    rate: float  # lately, or on average once the job has ended
    seconds_left: float | None


def pace_of(job: Job, noted: Sequence[tuple[datetime, int]], now: datetime) -> Pace:
    seconds = max(job.seconds_worked(now), 0.001)
    done = job.domains.ok + job.domains.partial + job.domains.failed
    moments = (((at - job.created_at).total_seconds(), number) for at, number in noted)
    # A ledger that was rebuilt has moments from after the job's end.
    points = [(0.0, 0), *((at, number) for at, number in moments if 0 < at < seconds), (seconds, done)]

    def rate_between(start: float, end: float) -> float:
        return max(_done_at(points, end) - _done_at(points, start), 0) / (end - start)

    bars = max(1, min(MOST_BARS, int(seconds * 2)))
    rates = [rate_between(seconds * bar / bars, seconds * (bar + 1) / bars) for bar in range(bars)]
    if job.state != "running":
        return Pace(seconds, rates, done / seconds, None)
    rate = rate_between(max(0, seconds - max(RECENT_SECONDS, seconds / 20)), seconds)
    return Pace(seconds, rates, rate, job.domains.pending / rate if rate else None)


def _done_at(points: Sequence[tuple[float, int]], moment: float) -> float:
    after = min(bisect_right(points, moment, key=lambda point: point[0]), len(points) - 1)
    (start, least), (end, most) = points[after - 1], points[after]
    return least + (most - least) * (moment - start) / (end - start)
