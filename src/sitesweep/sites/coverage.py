"""How complete a source is, and whether it has gone silent, by its own pace. No I/O."""

import math
from collections.abc import Sequence
from datetime import UTC, date, datetime
from itertools import pairwise
from typing import NamedTuple

from sitesweep.contracts.events import Event
from sitesweep.contracts.sources import Coverage, Day
from sitesweep.contracts.watches import DAY, WEEK

KEPT_DELAYS = 25
STALE_SILENCES, STALE_AT_LEAST = 2, 6 * 3600
FEWEST_SILENCES = 3  # fewer say too little of a source's pace
PERIOD, PERIOD_SILENCES = 2 * WEEK, 10  # a silence is recent for one to two periods, each at least so long


class Figures(NamedTuple):
    new_urls_7d: int
    titled_share: float | None  # of those
    median_delay: float | None  # seconds from a story's own time until it was found
    gaps_7d: int


def figures_of(coverage: Coverage, now: float) -> Figures:
    """Sum up today and the six days before it, in UTC."""
    import statistics  # at the top, it would add some 40 ms to the Worker's start

    days = [day for number, day in coverage.days.items() if number > now // DAY - 7]
    stories = sum(day.stories for day in days)
    return Figures(
        new_urls_7d=stories,
        titled_share=round(sum(day.titled for day in days) / stories, 3) if stories else None,
        median_delay=float(statistics.median(coverage.delays)) if coverage.delays else None,
        gaps_7d=sum(day.gaps for day in days),
    )


def stories_per_day(coverage: Coverage, added_at: float, now: float) -> float | None:
    """Give the mean over those seven days, or over the part that was watched. Under an hour says too little."""
    began_at = added_at or min(coverage.days, default=now / DAY) * DAY  # release 0.2 kept no such time
    seconds = now - max(began_at, (now // DAY - 6) * DAY)
    return round(figures_of(coverage, now).new_urls_7d * DAY / seconds, 1) if seconds >= 3600 else None


def stories_by_day(coverage: Coverage, added_at: float, now: float) -> dict[date, int]:
    """Give the new URLs of each of those seven days, the oldest first. A day before the source was added is unknown."""
    today = int(now // DAY)
    known = (number for number in range(today - 6, today + 1) if number >= added_at // DAY or number in coverage.days)
    return {
        datetime.fromtimestamp(number * DAY, UTC).date(): coverage.days.get(number, Day()).stories for number in known
    }


def note_event(coverage: Coverage, event: Event, now: float) -> None:
    if event["type"] == "gap":
        _today(coverage, now).gaps += 1
    if event["type"] != "url-new":
        return
    coverage.has_urls = True
    if event["backfill"]:
        return
    coverage.listed_in = event["sitemap"]
    today, published = _today(coverage, now), event["published"]
    today.stories += 1
    today.titled += bool(event["title"])
    if published and not published.endswith("T00:00:00Z"):
        delay = max(0, round(now - datetime.fromisoformat(published).timestamp()))
        coverage.delays = [*coverage.delays, delay][-KEPT_DELAYS:]
    if 0 < coverage.last_story_at < now:
        _note_silence(coverage, now - coverage.last_story_at, now)
    coverage.last_story_at = now


def begin_pace(coverage: Coverage, dates: Sequence[float], now: float) -> None:
    """Learn a pace from the dates of a first read. The silence since the last of them counts as a usual one."""
    if dates and not coverage.last_story_at:
        coverage.last_story_at = dates[-1]
        for earlier, later in pairwise([*dates, now]):
            _note_silence(coverage, later - earlier, now)


def stale_at(coverage: Coverage) -> float:
    """Give when the source will have been silent for twice its longest recent silence."""
    if coverage.silences < FEWEST_SILENCES:
        return math.inf
    return coverage.last_story_at + max(STALE_SILENCES * max(coverage.longest_silences), STALE_AT_LEAST)


def _note_silence(coverage: Coverage, seconds: float, now: float) -> None:
    before, present = coverage.longest_silences or (0, 0)
    if now - coverage.period_began_at > max(PERIOD, PERIOD_SILENCES * present):
        before, present, coverage.period_began_at = present, 0, round(now)
    coverage.longest_silences = [before, max(present, round(seconds))]
    coverage.silences = min(coverage.silences + 1, FEWEST_SILENCES)


def _today(coverage: Coverage, now: float) -> Day:
    today = int(now // DAY)
    coverage.days = {number: day for number, day in coverage.days.items() if today - 7 < number <= today}
    return coverage.days.setdefault(today, Day())
