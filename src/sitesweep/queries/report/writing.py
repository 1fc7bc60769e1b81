"""A report or a series in each of its formats."""

import msgspec

from sitesweep.contracts.reports import Report, Series
from sitesweep.queries.report.csv_rows import report_csv, series_csv
from sitesweep.queries.report.series_text import series_lines, series_page
from sitesweep.queries.report.text import chart, html_page
from sitesweep.terminal import plain


def written(made: Report | Series, form: str) -> str:
    if form == "json":
        return msgspec.json.encode(made).decode() + "\n"
    if form == "csv":
        return report_csv(made) if isinstance(made, Report) else series_csv(made)
    if form == "html":
        return (html_page(made) if isinstance(made, Report) else series_page(made)) + "\n"
    return "".join(f"{plain(line)}\n" for line in (chart(made) if isinstance(made, Report) else series_lines(made)))
