"""A report or a series for people: its words, its tables, and one self-contained HTML file."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import msgspec

from sitesweep.answers.report.charts import ANY_AI, ANY_GIVEN, Chart, dates_of, line_charts, share_of
from sitesweep.answers.report.tallies import ANY, breakdown_of, in_order
from sitesweep.contracts.ids import utc_text
from sitesweep.contracts.jobs import InputHash
from sitesweep.contracts.reports import AgentShare, Report, Series, Tally
from sitesweep.core.templates import templates_in
from sitesweep.core.words import count, percent

BAR_WIDTH = 20
COLUMNS = 5  # crawlers in a breakdown
HEADLINE = "Share of sites whose robots.txt shuts each crawler out of the root, by name or not"
NAMED = "Agents that robots.txt files name, by number of sites"
SIGNAL_WORDS = {
    "content-signal": "have Content-Signal",
    "content-usage": "have Content-Usage",
    "no-ai-training": "say no to AI training in those",
    "license": "have an RSL License",
    "cdn-managed": "have rules that a CDN manages",
}
SERIES_HEADLINE = "Share of sites whose robots.txt shuts each crawler out of the root, job by job"
MAX_LINES = 7  # beside that for any AI crawler; more cannot be told apart
MAX_CHARTS = 60  # of one breakdown
CHART_STYLE = Path(__file__).with_name("chart.css")


class Terms(NamedTuple):
    """How sentences name things: by default as commands and files do."""

    reason: Callable[[str, int], str] = lambda code, sites: f"{sites:,} {code}"
    purpose: Callable[[str], str] = str
    label: Callable[[str, str], str] = "{}={}".format


CODES = Terms()


def ranked(tally: Tally) -> list[AgentShare]:
    return sorted(tally.agents, key=lambda share: -share.shut_out)


def basis(tally: Tally, terms: Terms = CODES) -> Iterator[str]:
    yield f"Of {count(tally.domains, 'domain')}, {tally.known:,} gave a clear answer; every share is of those."
    if tally.known:
        pages = f" ({tally.web_page:,} had a web page in its place)" if tally.web_page else ""
        yield f"{tally.no_file:,} of those had no robots.txt{pages}, which allows every crawler."
    if tally.unknown:
        reasons = ", ".join(terms.reason(reason, number) for reason, number in tally.unknown.items())
        yield f"Unknown, and not counted as consent: {tally.domains - tally.known:,} ({reasons})."
    if said := [f"{tally.signals[kind]:,} {words}" for kind, words in SIGNAL_WORDS.items() if kind in tally.signals]:
        yield f"{', '.join(said)}."


def findings(report: Report, terms: Terms = CODES) -> Iterator[str]:
    total = report.total
    if report.query.unique_hosts:
        yield f"Each host counts once, which leaves out {count(report.same_host, 'domain')}."
    if total.known:
        some = total.any_ai[ANY]
        purposes = ", ".join(
            f"{percent(each.share)} {terms.purpose(name)}" for name, each in total.any_ai.items() if name != ANY
        )
        yield (
            f"{percent(some.share)} shut out at least one well-known AI crawler: {count(some.shut_out, 'site')}, "
            f"{some.blocked_by_name:,} by name. By purpose: {purposes}."
        )
    if total.known and len(total.agents) > 1 and (given := total.any_given):
        yield (
            f"{percent(given.share)} shut out at least one of the given crawlers: {count(given.shut_out, 'site')}, "
            f"{given.blocked_by_name:,} by name."
        )
    yield from _unbound(total)
    for path, each in total.files.items():
        yield f"{percent(each.share)} have {path}: {each.found:,} of {each.known:,}; {each.unknown:,} more are unknown."


def _unbound(tally: Tally) -> Iterator[str]:
    if names := [each.agent for each in tally.agents if each.may_ignore_robots]:
        yield f"By the operator's own word, these may ignore robots.txt: {', '.join(names)}."


def provenance(report: Report) -> Iterator[str]:
    if report.first_collected_at and report.last_collected_at:
        scope = f"job {report.query.job}" if report.query.job else "each domain's latest result"
        scope += "".join(f", {name}={value}" for name, value in report.query.labels.items())
        yield f"Collected from {utc_text(report.first_collected_at)} to {utc_text(report.last_collected_at)} ({scope})."
    for job in report.jobs:
        settings = job.options | (msgspec.to_builtins(job.conditions) or {})
        yield f"Job {job.job_id}, {job.state}{', imported' * job.imported}: {msgspec.json.encode(settings).decode()}"
        yield _inputs(job.job_id, job.inputs)
    yield _made(report)


def _inputs(job_id: str, inputs: Sequence[InputHash]) -> str:
    named = "; ".join(f"{each.kind} ({count(each.files, 'file')}) {each.sha256}" for each in inputs)
    return f"SHA-256 of the inputs of job {job_id}: {named or 'unknown'}."


def _made(what: Report | Series) -> str:
    crawlers = f"crawler list {what.crawler_list} (SHA-256 {what.crawler_list_sha256 or 'unknown'})"
    return f"Made {utc_text(what.generated_at)} by Sitesweep {what.sitesweep}, {crawlers}."


def _breakdown(report: Report, name: str) -> Iterator[list[str]]:
    """A header, then a row for each value, with the crawlers that are shut out most."""
    leaders = [share.agent for share in ranked(report.total)[:COLUMNS]]
    if report.total.any_given and len(leaders) > 1:
        leaders = [ANY_GIVEN, *(share.agent for share in ranked(report.total))]
    yield [name, "known", *leaders]
    for value, tally in breakdown_of(report, name).items():
        yield [value, f"{tally.known:,} of {tally.domains:,}", *(percent(share_of(tally, agent)) for agent in leaders)]


def _named(report: Report) -> Iterator[list[str]]:
    yield ["agent", "purpose", "sites", "share"]
    yield from ([each.agent, each.purpose or "", f"{each.sites:,}", percent(each.share)] for each in report.named)


def _crawlers(total: Tally) -> Iterator[list[str]]:
    by_name = ("allowed by name", "home only", "partly closed by name")
    yield ["crawler", "purpose", "share", "shut out", "named", "by name", "by *", *by_name, ""]
    for each in ranked(total):
        numbers = each.shut_out, each.named, each.blocked_by_name, each.blocked_by_star, each.allowed_by_name
        cells = (
            "-" if number is None else f"{number:,}"
            for number in (*numbers, each.home_only, each.partly_closed_by_name)
        )
        yield [each.agent, each.purpose or "", percent(each.share), *cells, "█" * round((each.share or 0) * BAR_WIDTH)]


def chart(report: Report) -> Iterator[str]:
    if report.query.named:
        yield from (f"{NAMED}.", *basis(report.total), "", *aligned(list(_named(report)), left={0, 1}))
    else:
        yield from (f"{HEADLINE}.", *basis(report.total), *findings(report), "")
        yield from aligned(list(_crawlers(report.total)), left={0, 1, 10})
    for name in report.query.by:
        yield from ("", *aligned(list(_breakdown(report, name)), left={0}))
    yield from ("", *provenance(report))


def aligned(rows: list[list[str]], left: set[int]) -> Iterator[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        yield "  ".join((cell.ljust if at in left else cell.rjust)(widths[at]) for at, cell in enumerate(row)).rstrip()


def html_page(report: Report) -> str:
    tables = {NAMED: list(_named(report))} if report.query.named else {}
    tables |= {f"By {name}": list(_breakdown(report, name)) for name in report.by}
    return _render(
        "report.html",
        paragraphs=[f"{HEADLINE}.", *basis(report.total), *findings(report)],
        shares=ranked(report.total),
        tables=tables,
        notes=report.notes,
        provenance=provenance(report),
    )


def _render(template: str, **values: object) -> str:
    return templates_in(Path(__file__).parent).get_template(template).render(values)


def leaders(series: Series, most: int) -> list[str]:
    """The crawlers that were asked about, or else those that the last job shuts out most."""
    total = series.points[-1].total
    if series.query.agents:
        return [each.agent for each in total.agents]
    ever_shut_out = {each.agent for point in series.points for each in point.total.agents if each.shut_out}
    return [each.agent for each in ranked(total) if each.agent in ever_shut_out][:most]


def _any(series: Series) -> str:
    """Name the figure for several crawlers together: of those that were asked about, or else of all AI crawlers."""
    return ANY_GIVEN if series.query.agents and len(series.points[-1].total.agents) > 1 else ANY_AI


def _agents(series: Series, most: int, first: str | None) -> list[str]:
    return list(dict.fromkeys([_any(series), *filter(None, [first]), *leaders(series, most)]))


def series_table(
    series: Series, most: int = COLUMNS, by: str | None = None, first: str | None = None
) -> Iterator[list[str]]:
    """A header, then a row for each job, or for each job and value. The crawler `first` leads the others."""
    agents = _agents(series, most, first)
    yield ["date", by or "job", "known", *agents]
    for date, point in zip(dates_of(series.points), series.points, strict=True):
        for name, tally in (point.by[by] if by else {point.job_id: point.total}).items():
            yield [date, name, f"{tally.known:,} of {tally.domains:,}", *(percent(share_of(tally, a)) for a in agents)]


def series_basis(series: Series, terms: Terms = CODES) -> Iterator[str]:
    query = series.query
    if not series.points:
        yield "There is no job to count."
    elif query.panel:
        yield f"Every share is of the same {series.points[0].total.known:,} domains, which are known in every job."
        yield f"They were chosen from the {series.panel_chosen_from or 0:,} of the newest job."
    else:
        yield "Each share is of the domains that gave that job a clear answer; unknown ones are not counted as consent."
    if query.labels:
        yield f"Only domains with {', '.join(terms.label(*each) for each in query.labels.items())}."
    if query.unique_hosts:
        yield "Domains that lead to the same host count once."
    if series.points:
        if _any(series) == ANY_GIVEN:
            yield f'"{ANY_GIVEN}" is the share that shuts out at least one of the given crawlers.'
        yield from _unbound(series.points[-1].total)


def series_lines(series: Series) -> Iterator[str]:
    yield from (f"{SERIES_HEADLINE}.", *series_basis(series))
    for name in (None, *series.query.by) if series.points else ():
        yield from ("", *aligned(list(series_table(series, by=name)), left={0, 1}))
    yield from ("", *_series_provenance(series))


def _series_provenance(series: Series) -> Iterator[str]:
    for point in series.points:
        is_other = point.crawler_list_sha256 not in (None, series.crawler_list_sha256)
        counted = f" It was counted by the crawler list with SHA-256 {point.crawler_list_sha256}." * is_other
        yield _inputs(point.job_id, point.inputs) + counted
    yield _made(series)


def _drawn(series: Series, first: str | None = None) -> list[str]:
    return _agents(series, MAX_LINES, first)[: MAX_LINES + 1]


def line_chart(series: Series, first: str | None = None) -> Chart:
    (whole,) = line_charts(series.points, _drawn(series, first), [[point.total for point in series.points]])
    return whole


def _group_charts(series: Series, by: str) -> dict[str, Chart]:
    """Give a chart for each of a breakdown's first values, under its heading."""
    points = series.points
    values = list(in_order(by, {value: tally for point in points for value, tally in point.by[by].items()}))[
        :MAX_CHARTS
    ]
    groups = [[point.by[by].get(value) for point in points] for value in values]
    charts = {}
    for value, tallies, own in zip(values, groups, line_charts(points, _drawn(series), groups), strict=True):
        known = [tally.known if tally else 0 for tally in tallies]
        least = f"{min(known):,} to " if min(known) < max(known) else ""
        charts[f"{value}: {least}{count(max(known), 'known site')}"] = own
    return charts


def _left_undrawn(series: Series) -> Iterator[str]:
    if len(leaders(series, MAX_LINES)) > MAX_LINES:
        yield f"The charts have lines for the first {MAX_LINES} crawlers, and the tables have them all."
    for name in series.query.by:
        if len({value for point in series.points for value in point.by[name]}) > MAX_CHARTS:
            yield f"By {name}, the first {MAX_CHARTS} groups have a chart, and the table has them all."


def chart_html(series: Series, first: str | None) -> str:
    return _render("chart.html", chart=line_chart(series, first))


def series_page(series: Series) -> str:
    breakdowns = series.query.by if series.points else ()
    tables = (None, *breakdowns) if series.points else ()
    return _render(
        "series.html",
        paragraphs=[f"{SERIES_HEADLINE}.", *series_basis(series), *(_left_undrawn(series) if series.points else ())],
        notes=series.notes,
        chart=line_chart(series) if series.points else None,
        groups={f"By {name}": _group_charts(series, name) for name in breakdowns},
        tables={name and f"By {name}": list(series_table(series, MAX_LINES, name)) for name in tables},
        provenance=_series_provenance(series),
    )
