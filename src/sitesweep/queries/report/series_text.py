"""A series for people: a table for the terminal, and a line chart."""

from collections.abc import Iterator, Sequence
from math import ceil
from pathlib import Path
from typing import NamedTuple

from sitesweep.contracts.ids import utc_text
from sitesweep.contracts.reports import Point, Series, Tally
from sitesweep.queries.report.tallies import ANY
from sitesweep.queries.report.text import COLUMNS, aligned, ranked
from sitesweep.templates import templates_in
from sitesweep.words import percent

HEADLINE = "Share of sites whose robots.txt shuts each crawler out of the root, job by job"
ANY_AI = "any AI"
MAX_LINES = 7  # beside that for any AI crawler; more cannot be told apart
DATES_SHOWN = 5
CHART_STYLE = Path(__file__).with_name("chart.css")


class Dot(NamedTuple):
    x: float  # both from 0 to 100, as on a screen
    y: float
    title: str


class Chart(NamedTuple):
    lines: dict[str, list[list[Dot]]]  # by crawler. A job in which nothing is known breaks a line
    levels: list[tuple[float, str]]
    dates: list[tuple[float, str]]


def leaders(series: Series, most: int) -> list[str]:
    """The crawlers that were asked about, or else those that the last job shuts out most."""
    total = series.points[-1].total
    if series.query.agents:
        return [each.agent for each in total.agents]
    ever_shut_out = {each.agent for point in series.points for each in point.total.agents if each.shut_out}
    return [each.agent for each in ranked(total) if each.agent in ever_shut_out][:most]


def _shut_out(tally: Tally) -> dict[str, int]:
    return {each.agent: each.shut_out for each in tally.agents} | {ANY_AI: tally.any_ai[ANY].shut_out}


def _share(tally: Tally, agent: str) -> float | None:
    """A pruned job lacks the crawlers that became well known later."""
    number = _shut_out(tally).get(agent)
    return number / tally.known if tally.known and number is not None else None


def _dates(points: Sequence[Point]) -> list[str]:
    """With the time of day if two jobs share a day."""
    moments = [utc_text(point.first_collected_at) for point in points]
    length = 10 if len({each[:10] for each in moments}) == len(moments) else 16
    return [each[:length].replace("T", " ") for each in moments]


def table(series: Series, most: int = COLUMNS, by: str | None = None) -> Iterator[list[str]]:
    """A header, then a row for each job, or for each job and value."""
    agents = [ANY_AI, *leaders(series, most)]
    yield ["date", by or "job", "known", *agents]
    for date, point in zip(_dates(series.points), series.points, strict=True):
        for name, tally in (point.by[by] if by else {point.job_id: point.total}).items():
            yield [date, name, f"{tally.known:,} of {tally.domains:,}", *(percent(_share(tally, a)) for a in agents)]


def basis(series: Series) -> Iterator[str]:
    query = series.query
    if not series.points:
        yield "There is no job to count."
    elif query.panel:
        yield f"Every share is of the same {series.points[0].total.known:,} domains, which are known in every job."
    else:
        yield "Each share is of the domains that gave that job a clear answer; unknown ones are not counted as consent."
    if query.labels:
        yield f"Only domains with {', '.join(map('='.join, query.labels.items()))}."
    if query.unique_hosts:
        yield "Domains that lead to the same host count once."


def _made(series: Series) -> str:
    return f"Made {utc_text(series.generated_at)} by Sitesweep {series.sitesweep}, crawler list {series.crawler_list}."


def series_lines(series: Series) -> Iterator[str]:
    yield from (f"{HEADLINE}.", *basis(series))
    for name in (None, *series.query.by) if series.points else ():
        yield from ("", *aligned(list(table(series, by=name)), left={0, 1}))
    yield from ("", _made(series))


def line_chart(series: Series, first: str | None = None) -> Chart:
    points, dates = series.points, _dates(series.points)
    agents = list(dict.fromkeys([ANY_AI, *filter(None, [first]), *leaders(series, MAX_LINES)]))[: MAX_LINES + 1]
    times = [point.first_collected_at.timestamp() for point in points]
    xs = [round(100 * (time - times[0]) / (times[-1] - times[0]), 2) if times[-1] > times[0] else 50 for time in times]
    highest = max(_share(point.total, agent) or 0 for point in points for agent in agents)
    step = next(step for step in (1, 2, 5, 10, 20) if highest * 100 <= 5 * step)
    top = step * max(1, ceil(highest * 100 / step))
    lines: dict[str, list[list[Dot]]] = {agent: [[]] for agent in agents}
    for x, date, point in zip(xs, dates, points, strict=True):
        for agent, pieces in lines.items():
            if (share := _share(point.total, agent)) is None:
                pieces.append([])
            else:
                title = f"{agent}, {date}: {percent(share)} of {point.total.known:,}"
                pieces[-1].append(Dot(x, round(100 - 10_000 * share / top, 2), title))
    shown: list[tuple[float, str]] = []
    for x, date in zip(xs, dates, strict=True):
        if not shown or x - shown[-1][0] >= 100 / (DATES_SHOWN - 1) - 5:
            shown.append((x, date))
    if len({date[:10] for _, date in shown}) == len(shown) > 1:
        shown = [(x, date[:10]) for x, date in shown]
    return Chart(lines, [(100 - 100 * level / top, f"{level}%") for level in range(0, top + 1, step)], shown)


def chart_html(series: Series, first: str | None) -> str:
    return templates_in(Path(__file__).parent).get_template("chart.html").render(chart=line_chart(series, first))


def series_page(series: Series) -> str:
    return (
        templates_in(Path(__file__).parent)
        .get_template("series.html")
        .render(
            paragraphs=[f"{HEADLINE}.", *basis(series)],
            notes=series.notes,
            chart=line_chart(series) if series.points else None,
            tables={
                name and f"By {name}": list(table(series, MAX_LINES, name))
                for name in (None, *series.query.by)
                if series.points
            },
            provenance=[_made(series)],
        )
    )
