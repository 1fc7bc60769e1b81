"""The AI-crawler report, as charts."""

from starlette.responses import Response

from sitesweep.api.domains import OfJob
from sitesweep.api.reports import get_report
from sitesweep.api.routing import Routes
from sitesweep.contracts.exports import Agent
from sitesweep.contracts.reports import ReportQuery
from sitesweep.dashboard.pages import PageCall, page
from sitesweep.queries.report import text as report_text
from sitesweep.queries.report.groups import NONE

SECONDS = 0.08  # then the page is shown, and its script goes on counting
SCRIPT_SECONDS = 1  # R2 takes one write a second to the key that keeps the count's place

routes = Routes()


class Asked(OfJob, kw_only=True):
    agent: Agent = ""  # whose breakdowns are shown; else those of the crawler that is shut out most


@routes.add("GET", "/ui/crawlers")
async def crawlers_page(call: PageCall, query: Asked) -> Response:
    seconds = SCRIPT_SECONDS if "x-refresh" in call.request.headers else SECONDS
    report, so_far = await call.client.report_in_steps(ReportQuery(job=query.job), seconds)
    shares = report_text.ranked(report.total) if report else []
    chosen = next((each for each in shares if each.agent.lower() == query.agent.lower()), shares[0] if shares else None)
    sweeps = await call.client.job_page(20, sweeps_only=True)
    return await page(
        call,
        "crawlers.html",
        report=report,
        so_far=so_far,
        shares=shares,
        chosen=chosen,
        job=report.query.job if report else query.job,
        sweeps=sweeps,
        is_sweeping=any(each.state == "running" and query.job in (None, each.job_id) for each in sweeps),
        text=report_text,
        no_value=NONE,
    )


routes.add("GET", "/ui/report")(get_report)
