"""The AI-crawler report, as charts."""

from typing import Literal

from markupsafe import Markup
from starlette.responses import Response

from sitesweep import clock
from sitesweep.api.domains import OfJob
from sitesweep.api.reports import download
from sitesweep.api.routing import Routes
from sitesweep.contracts.exports import Agent
from sitesweep.contracts.reports import ReportQuery, SeriesQuery
from sitesweep.dashboard.exports import for_excel
from sitesweep.dashboard.pages import PageCall, page, redirect
from sitesweep.queries.report import series_text, text
from sitesweep.queries.report.groups import NONE, OTHERS, largest
from sitesweep.queries.report.series import OTHER_SIZE, JobChoice
from sitesweep.queries.report.writing import written

SECONDS = 0.05  # then the page is shown, and its script goes on counting
SCRIPT_SECONDS = 1  # R2 takes one write a second to the key that keeps the count's place
DOWNLOAD_SECONDS = 10
JOBS_SHOWN, JOBS_IN_THE_TREND, VALUES_SHOWN = 20, 60, 12

routes = Routes()


class Asked(OfJob, kw_only=True):
    agent: Agent = ""  # whose breakdowns are shown; else those of the crawler that is shut out most
    panel: bool = False
    every: bool = False  # the trend takes jobs of any size
    format: Literal["html", "csv"] = "html"  # of a download

    def trend(self) -> tuple[SeriesQuery, JobChoice]:
        return SeriesQuery(panel=self.panel), JobChoice(JOBS_IN_THE_TREND, not self.every, self.job)

    def address(self) -> dict[str, object]:
        return {"job": self.job, "agent": self.agent, "panel": self.panel and "true", "every": self.every and "true"}


@routes.add("GET", "/ui/crawlers")
async def crawlers_page(call: PageCall, query: Asked) -> Response:
    client, seconds, started = call.client, SCRIPT_SECONDS if call.is_refresh else SECONDS, clock.monotonic()
    report, so_far = await client.report_in_steps(ReportQuery(job=query.job), seconds)
    series, series_so_far, (trend, jobs) = None, None, query.trend()
    if report:
        left = max(0, seconds - (clock.monotonic() - started)) if so_far is None else 0
        series, series_so_far = await client.series_in_steps(trend, left, jobs)
    shares = text.ranked(report.total) if report else []
    chosen = next((each for each in shares if each.agent.lower() == query.agent.lower()), shares[0] if shares else None)
    sweeps = await client.job_page(JOBS_SHOWN + 1, sweeps_only=True)
    first = chosen.agent if chosen and query.agent else None
    return await page(
        call,
        "crawlers.html",
        asked=query,
        report=report,
        so_far=so_far,
        shares=shares,
        chosen=chosen,
        breakdowns={name: largest(text.breakdown_of(report, name), VALUES_SHOWN) for name in report.by}
        if report
        else {},
        job=report.query.job if report else query.job,
        sweeps=[(each, await client.job_origin(each)) for each in sweeps[:JOBS_SHOWN]],
        has_older=len(sweeps) > JOBS_SHOWN,
        is_sweeping=any(each.state == "running" and query.job in (None, each.job_id) for each in sweeps),
        series=series,
        series_so_far=series_so_far,
        chart=Markup(series_text.chart_html(series, first)) if series and len(series.points) > 1 else None,
        has_other_sizes=series and any(OTHER_SIZE in line for line in series.notes),
        text=text,
        series_text=series_text,
        no_value=NONE,
        other_values=OTHERS,
    )


@routes.add("GET", "/ui/report")
async def download_report(call: PageCall, query: Asked) -> Response:
    report, _ = await call.client.report_in_steps(ReportQuery(job=query.job), DOWNLOAD_SECONDS)
    if report is None:
        return redirect("/ui/crawlers", job=query.job)
    return for_excel(download("report", query.format, written(report, query.format)))


@routes.add("GET", "/ui/series")
async def download_series(call: PageCall, query: Asked) -> Response:
    trend, jobs = query.trend()
    series, _ = await call.client.series_in_steps(trend, DOWNLOAD_SECONDS, jobs)
    if series is None:
        return redirect("/ui/crawlers", **query.address())
    return for_excel(download("series", query.format, written(series, query.format)))
