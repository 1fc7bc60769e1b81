"""The AI-crawler report, and checking URLs against stored robots.txt files."""

from typing import Annotated, Literal, TypeVar

from msgspec import Meta, Struct
from starlette.responses import Response

from sitesweep.api.domains import LabelPair, split_labels
from sitesweep.api.routing import Call, Input, Routes, json_response
from sitesweep.contracts.choices import from_keywords
from sitesweep.contracts.exports import Agent, Agents
from sitesweep.contracts.ids import JobId, Line
from sitesweep.contracts.reports import Report, ReportQuery, Series, SeriesQuery
from sitesweep.errors import Refused
from sitesweep.queries.report.writing import written
from sitesweep.queries.rows import CheckRow

REPORT_SECONDS = 10
MAX_NAMED_JOBS = 300
MAX_CHECKS = 2000  # each may cost two reads of the store, and a Worker has 10,000

Q = TypeVar("Q", ReportQuery, SeriesQuery)

routes = Routes()


class _Filter(Input, kw_only=True):
    label: Annotated[list[LabelPair], Meta(max_length=50)] = []
    agent: Agents = []
    by: Annotated[list[Line], Meta(max_length=20)] = []
    unique_hosts: bool = False
    format: Literal["json", "html", "csv"] = "json"

    def as_query(self, shape: type[Q], **own: object) -> Q:
        labels = dict(split_labels(self.label))
        if len(labels) < len(set(self.label)):
            raise Refused("a report takes one value for each label")
        common = {"labels": labels, "agents": self.agent, "by": self.by, "unique_hosts": self.unique_hosts}
        try:
            return from_keywords(shape, common | own)
        except ValueError as error:
            raise Refused(str(error)) from None


class ReportFilter(_Filter, kw_only=True):
    job: JobId | None = None
    named: bool = False


class SeriesFilter(_Filter, kw_only=True):
    job: Annotated[list[JobId], Meta(max_length=MAX_NAMED_JOBS)] = []
    panel: bool = False


class CheckBody(Input, kw_only=True):
    agent: Agent
    urls: Annotated[list[str], Meta(max_length=MAX_CHECKS)]
    job: JobId | None = None


class Checked(Struct):
    results: list[CheckRow]


@routes.add("GET", "/report", media_types=("text/html", "text/csv"))
async def get_report(call: Call, query: ReportFilter) -> Report | Response:
    """Who shuts out which crawler. A long count answers 202 with its progress: ask again until it answers 200."""
    asked = query.as_query(ReportQuery, job=query.job, named=query.named)
    report, so_far = await call.client.report_in_steps(asked, REPORT_SECONDS)
    if report is None or so_far is not None:
        return json_response({"counted": so_far}, 202)
    return report if query.format == "json" else download("report", query.format, written(report, query.format))


@routes.add("GET", "/series", media_types=("text/html", "text/csv"))
async def get_series(call: Call, query: SeriesFilter) -> Series | Response:
    """The report's figures for each job, in order of date. A long count answers 202, as the report does."""
    asked = query.as_query(SeriesQuery, jobs=query.job, panel=query.panel)
    series, so_far = await call.client.series_in_steps(asked, REPORT_SECONDS)
    if series is None or so_far is not None:
        return json_response({"counted": so_far}, 202)
    return series if query.format == "json" else download("series", query.format, written(series, query.format))


def download(name: str, form: str, text: str) -> Response:
    headers = {"Content-Disposition": f'attachment; filename="{name}.{form}"'}
    return Response(text, media_type=f"text/{form}", headers=headers)


@routes.add("POST", "/check", reads_only=True)
async def check(call: Call, body: CheckBody) -> Checked:
    """Whether an agent may fetch these URLs, by the stored robots.txt of their hosts. Fetches nothing."""
    return Checked(await call.client.check(body.agent, body.urls, body.job))
