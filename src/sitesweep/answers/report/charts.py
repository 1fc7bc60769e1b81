"""The line charts of a series: where each dot, level and date goes. `chart.html` draws them."""

from collections.abc import Sequence
from math import ceil
from typing import NamedTuple

from sitesweep.answers.report.tallies import ANY
from sitesweep.contracts.ids import utc_text
from sitesweep.contracts.reports import Point, Tally
from sitesweep.core.words import percent

ANY_AI, ANY_GIVEN = "any AI", "any given"  # these stand beside the crawlers' names
DATES_SHOWN = 5


class Dot(NamedTuple):
    x: float  # both from 0 to 100, as on a screen
    y: float
    title: str


class Line(NamedTuple):
    agents: list[str]  # those with equal shares in every job have one line, or the upper would hide the others
    colour: int  # the place of the first of them, so that it is the same in each chart
    pieces: list[list[Dot]]  # a job in which nothing is known breaks a line


class Chart(NamedTuple):
    lines: list[Line]
    levels: list[tuple[float, str]]
    dates: list[tuple[float, str]]


def share_of(tally: Tally | None, agent: str) -> float | None:
    """Give the share that shuts a crawler out. A pruned job has none for one that became well known later."""
    if tally is None or not tally.known:
        return None
    counts = {each.agent: each for each in tally.agents} | {ANY_AI: tally.any_ai[ANY], ANY_GIVEN: tally.any_given}
    return own.shut_out / tally.known if (own := counts.get(agent)) else None


def dates_of(points: Sequence[Point]) -> list[str]:
    """Give each job's date, with the time of day if two jobs share a day."""
    moments = [utc_text(point.first_collected_at) for point in points]
    length = 10 if len({each[:10] for each in moments}) == len(moments) else 16
    return [each[:length].replace("T", " ") for each in moments]


def line_charts(
    points: Sequence[Point], agents: Sequence[str], groups: Sequence[Sequence[Tally | None]]
) -> list[Chart]:
    """Give a chart for each group, which has a tally for each point. They share one scale, so they can be compared."""
    dates, times = dates_of(points), [point.first_collected_at.timestamp() for point in points]
    xs = [round(100 * (time - times[0]) / (times[-1] - times[0]), 2) if times[-1] > times[0] else 50 for time in times]
    highest = max(share_of(tally, agent) or 0 for tallies in groups for tally in tallies for agent in agents)
    step = next(step for step in (1, 2, 5, 10, 20) if highest * 100 <= 5 * step)
    top = step * max(1, ceil(highest * 100 / step))
    levels = [(100 - 100 * level / top, f"{level}%") for level in range(0, top + 1, step)]

    def line(alike: list[str], tallies: Sequence[Tally | None]) -> Line:
        pieces: list[list[Dot]] = [[]]
        for x, date, tally in zip(xs, dates, tallies, strict=True):
            if tally is None or (share := share_of(tally, alike[0])) is None:
                pieces.append([])
            else:
                title = "\n".join(f"{agent}, {date}: {percent(share)} of {tally.known:,}" for agent in alike)
                pieces[-1].append(Dot(x, round(100 - 10_000 * share / top, 2), title))
        return Line(alike, agents.index(alike[0]), pieces)

    shown = _dates_shown(xs, dates)
    return [Chart([line(alike, tallies) for alike in _alike(agents, tallies)], levels, shown) for tallies in groups]


def _alike(agents: Sequence[str], tallies: Sequence[Tally | None]) -> list[list[str]]:
    by_shares: dict[tuple[float | None, ...], list[str]] = {}
    for agent in agents:
        by_shares.setdefault(tuple(share_of(tally, agent) for tally in tallies), []).append(agent)
    return list(by_shares.values())


def _dates_shown(xs: Sequence[float], dates: Sequence[str]) -> list[tuple[float, str]]:
    shown: list[tuple[float, str]] = []
    for x, date in zip(xs, dates, strict=True):
        if not shown or x - shown[-1][0] >= 100 / (DATES_SHOWN - 1) - 5:
            shown.append((x, date))
    if len({date[:10] for _, date in shown}) == len(shown) > 1:
        return [(x, date[:10]) for x, date in shown]
    return shown
