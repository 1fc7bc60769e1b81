"""Reports and series as CSV. The columns are promised to users: add at the end, but never rename or remove."""

from collections.abc import Iterator, Sequence

from sitesweep.contracts.ids import utc_text
from sitesweep.contracts.reports import Report, Series, Tally
from sitesweep.queries.report.tallies import ANY
from sitesweep.queries.writers.formats import csv_text

_OF_AGENT = (
    *("shut_out", "share", "blocked_by_name", "blocked_by_star", "allowed_by_name", "home_only"),
    *("named", "blocked", "partial", "allowed", "operator", "purpose"),
)
_COLUMNS = ("agent", "known", *_OF_AGENT, "domains", "unknown", "no_file", "any_ai", "any_of_purpose", "by", "value")


def _rows(total: Tally, by: dict[str, dict[str, Tally]], chosen: Sequence[str]) -> Iterator[list[object]]:
    """For the whole, or else for each value of the breakdowns that were chosen."""
    groups = [(name, value, tally) for name in dict.fromkeys(chosen) for value, tally in by[name].items()]
    for name, value, tally in groups or [("", "", total)]:
        for each in tally.agents:
            of_purpose = tally.any_ai.get(each.purpose or "")
            yield [
                *(each.agent, tally.known, *(getattr(each, column) for column in _OF_AGENT)),
                *(tally.domains, tally.domains - tally.known, tally.no_file),
                *(tally.any_ai[ANY].shut_out, of_purpose and of_purpose.shut_out, name, value),
            ]


def report_csv(report: Report) -> str:
    if not report.query.named:
        return csv_text([_COLUMNS, *_rows(report.total, report.by, report.query.by)])
    rows = (
        [each.agent, each.sites, report.total.known, each.share, each.operator, each.purpose] for each in report.named
    )
    return csv_text([("agent", "sites", "known", "share", "operator", "purpose"), *rows])


def series_csv(series: Series) -> str:
    rows = (
        [point.job_id, utc_text(point.first_collected_at), *row, utc_text(point.last_collected_at), point.imported]
        for point in series.points
        for row in _rows(point.total, point.by, series.query.by)
    )
    return csv_text([("job_id", "date", *_COLUMNS, "last_date", "imported")]) + csv_text(rows)
