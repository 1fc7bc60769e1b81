"""The AI-crawler report, as charts."""

from typing import Literal

from markupsafe import Markup
from starlette.responses import Response

from sitesweep.answers.jobs import origin_of
from sitesweep.answers.report import text
from sitesweep.answers.report.groups import OTHERS
from sitesweep.answers.report.reports import report_in_steps
from sitesweep.answers.report.series import OTHER_SIZE, JobChoice, series_in_steps
from sitesweep.answers.report.tallies import breakdown_of, largest
from sitesweep.apps.dashboard import wording
from sitesweep.apps.dashboard.jobs import for_excel
from sitesweep.apps.dashboard.labels import LabelPairs, label_picker, picked
from sitesweep.apps.dashboard.pages import OfJob, PageCall, Routes, page, redirect
from sitesweep.contracts.exports import Agent
from sitesweep.contracts.reports import ReportQuery, SeriesQuery
from sitesweep.core import clock
from sitesweep.formats.crawlers import NAMES
from sitesweep.service.operations import label_pairs, reworded
from sitesweep.service.results import as_file
from sitesweep.storage.ledger.results import NONE

SECONDS = 0.05  # then the page is shown, and its script goes on counting
SCRIPT_SECONDS = 1  # R2 takes one write a second to the key that keeps the count's place
DOWNLOAD_SECONDS = 10
JOBS_SHOWN, JOBS_IN_THE_TREND, VALUES_SHOWN = 20, 60, 12

routes = Routes()

TERMS = text.Terms(
    reason=lambda code, sites: f"{sites:,} as “{wording.cause(code)}”",
    purpose=lambda name: f"“{wording.PURPOSES.get(name, name)}”",
    label=lambda name, value: f"no label “{name}”" if value == NONE else f"the label “{name}: {value}”",
)


class Asked(OfJob, kw_only=True):
    agent: Agent = ""  # whose breakdowns are shown; else those of the crawler that is shut out most
    label: LabelPairs = []
    panel: bool = False
    every: bool = False  # the trend takes jobs of any size
    format: Literal["html", "csv"] = "html"  # of a download

    def report(self) -> ReportQuery:
        return ReportQuery(job=self.job, labels=picked(self.label))

    def trend(self) -> tuple[SeriesQuery, JobChoice]:
        query = SeriesQuery(panel=self.panel, labels=picked(self.label))
        return query, JobChoice(JOBS_IN_THE_TREND, not self.every, self.job)

    def address(self) -> dict[str, object]:
        flags = {"panel": self.panel and "true", "every": self.every and "true"}
        return {"job": self.job, "agent": self.agent, "label": label_pairs(picked(self.label)), **flags}


@routes.add("GET", "/ui/crawlers")
async def crawlers_page(call: PageCall, query: Asked) -> Response:
    tenant, seconds, started = call.tenant, SCRIPT_SECONDS if call.is_refresh else SECONDS, clock.monotonic()
    report, so_far = await report_in_steps(tenant, query.report(), seconds)
    series, series_so_far, (trend, jobs) = None, None, query.trend()
    if report:
        left = max(0, seconds - (clock.monotonic() - started)) if so_far is None else 0
        series, series_so_far = await series_in_steps(tenant, trend, left, jobs)
    report, series = reworded(call.client, report), reworded(call.client, series)
    shares = text.ranked(report.total) if report else []
    chosen = next((each for each in shares if each.agent.lower() == query.agent.lower()), shares[0] if shares else None)
    sweeps = await tenant.jobs.newest(JOBS_SHOWN + 1, sweeps_only=True)
    job, labels = report.query.job if report else query.job, picked(query.label)
    is_trend = series is not None and len(series.points) > 1
    first = chosen.agent if chosen else None
    breakdowns = [name for name in report.by if name not in labels] if report else []
    return await page(
        call,
        "crawlers.html",
        asked=query,
        report=report,
        so_far=so_far,
        shares=shares,
        chosen=chosen,
        breakdowns={name: largest(breakdown_of(report, name), VALUES_SHOWN) for name in breakdowns if report},
        job=job,
        label=label_pairs(labels),
        wants_none=NONE in labels.values(),
        picker=await label_picker(call, "domains", labels, job),
        sweeps=[(each, await origin_of(tenant, each)) for each in sweeps[:JOBS_SHOWN]],
        has_older=len(sweeps) > JOBS_SHOWN,
        is_sweeping=any(each.state == "running" and query.job in (None, each.job_id) for each in sweeps),
        series=series,
        series_so_far=series_so_far,
        chart=Markup(text.chart_html(series, first)) if series and is_trend else None,
        figures=list(text.series_table(series, text.MAX_LINES, first=first)) if series and is_trend else [],
        has_other_sizes=series and any(OTHER_SIZE in line for line in series.notes),
        crawlers=sorted(NAMES, key=str.lower),
        text=text,
        terms=TERMS,
        no_value=NONE,
        other_values=OTHERS,
    )


@routes.add("GET", "/ui/report")
async def download_report(call: PageCall, query: Asked) -> Response:
    report, _ = await report_in_steps(call.tenant, query.report(), DOWNLOAD_SECONDS)
    if report is None:
        return redirect("/ui/crawlers", **query.address())
    return for_excel(as_file(call.client, report, query.format))


@routes.add("GET", "/ui/series")
async def download_series(call: PageCall, query: Asked) -> Response:
    trend, jobs = query.trend()
    series, _ = await series_in_steps(call.tenant, trend, DOWNLOAD_SECONDS, jobs)
    if series is None:
        return redirect("/ui/crawlers", **query.address())
    return for_excel(as_file(call.client, series, query.format))
