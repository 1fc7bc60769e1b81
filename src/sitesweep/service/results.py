"""Reading what has been collected: domains and their files, the report, the audit, and verdicts on URLs."""

import math
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import aclosing, suppress
from dataclasses import replace
from functools import partial
from typing import Annotated, Any, Literal, TypeVar

from msgspec import Meta, Struct

from sitesweep.answers.audit.sites import site_audits, table_query
from sitesweep.answers.browse import Found, browse
from sitesweep.answers.current import current_record
from sitesweep.answers.history import latest_gaps
from sitesweep.answers.jobs import sweep_id
from sitesweep.answers.notes import job_notes, missing_notices
from sitesweep.answers.policies import Policies, check_urls
from sitesweep.answers.report.reports import make_report, report_in_steps
from sitesweep.answers.report.series import JobChoice, series_in_steps
from sitesweep.answers.report.writing import written
from sitesweep.answers.rereading import rereading
from sitesweep.answers.rows import CheckRow
from sitesweep.answers.tables.registry import resolved
from sitesweep.answers.views import DomainSummary, DomainView, StoredFile, domain_summary, domain_view, find_result
from sitesweep.contracts.audits import AuditPage, AuditQuery, SiteAudit
from sitesweep.contracts.choices import from_keywords
from sitesweep.contracts.exports import Agent, Agents
from sitesweep.contracts.ids import JobId, Line
from sitesweep.contracts.records import Outcome
from sitesweep.contracts.reports import Bands, Report, ReportQuery, Series, SeriesQuery
from sitesweep.core.budget import Budget
from sitesweep.core.errors import Damaged, NotFound, Notice, Refused, TooNew, add_notes
from sitesweep.formats.crawlers import POSITIONS, crawler_name, letters_meaning
from sitesweep.service.operations import (
    Client,
    Counting,
    Cursor,
    Download,
    Input,
    LabelPair,
    Limit,
    LocalClient,
    Page,
    cursor_at,
    key_at,
    label_pairs,
    one_value_each,
    operation,
    page_among,
    page_of,
    reworded,
    split_labels,
)
from sitesweep.storage.ledger.results import Result, Selection

SEARCH_SECONDS, AUDIT_SECONDS = 30, 10  # then a page is short, and its cursor says where to go on
REPORT_SECONDS = 10
MAX_NAMED_JOBS = 300
MAX_CHECKS = 2000  # each may cost two reads of the store, and a Worker has 10,000

T = TypeVar("T")


class DomainFilter(Input, kw_only=True):
    limit: Limit = 100
    cursor: Cursor = ""
    job: JobId | None = None  # else each domain's latest result
    outcome: Outcome | None = None
    reason: Line | None = None
    search: Line | None = None  # a part of the name
    label: Annotated[list[LabelPair], Meta(max_length=50)] = []
    agent: Line | None = None  # a well-known crawler, with `verdict`
    verdict: Literal["allowed", "partial", "blocked", "shut-out", "unknown"] | None = None
    broken: bool = False  # only those with a sitemap that cannot be read, or is invalid

    def selection(self) -> Selection:
        search, labels = self.search and self.search.strip().lower(), split_labels(self.label)
        return Selection(self.job, None, labels, self.outcome, self.reason, search, self.wanted_verdict(), self.broken)

    def wanted_verdict(self) -> tuple[int | None, str] | None:
        if not (self.agent or self.verdict):
            return None
        position = POSITIONS.get(crawler_name(self.agent or "").lower())
        if not self.verdict or (position is None and self.verdict != "unknown"):
            raise Refused("verdict-without-agent")
        return position, letters_meaning(self.verdict)


class _CountFilter(Input, kw_only=True):
    label: Annotated[list[LabelPair], Meta(max_length=50)] = []
    agent: Agents = []
    by: Annotated[list[Line], Meta(max_length=20)] = []
    unique_hosts: bool = False
    bands: Bands = []  # the last rank of each; it can be repeated
    format: Literal["json", "html", "csv"] = "json"

    def keywords(self) -> dict[str, Any]:
        labels = one_value_each(self.label)
        return {
            "labels": labels,
            "agents": self.agent,
            "by": self.by,
            "unique_hosts": self.unique_hosts,
            "bands": self.bands,
        }


class ReportFilter(_CountFilter, kw_only=True):
    job: JobId | None = None
    named: bool = False


class SeriesFilter(_CountFilter, kw_only=True):
    job: Annotated[list[JobId], Meta(max_length=MAX_NAMED_JOBS)] = []
    panel: bool = False


class AuditPaging(Input, kw_only=True):
    limit: Annotated[int, Meta(ge=1, le=100)] = 100  # each site takes a few of a Worker's 1,000 queries
    cursor: Cursor = ""


class Checked(Struct):
    results: list[CheckRow]


async def find_domains(
    client: LocalClient,
    selection: Selection,
    after: str,
    limit: int,
    seconds: float,
    keep: Callable[[Result], bool] | None = None,
) -> Found:
    """Give up to `limit` results, and fewer if the time runs out."""
    selection = replace(selection, job_id=await sweep_id(client.tenant, selection.job_id))
    return await rereading(lambda: browse(client.tenant, selection, after, limit, seconds, keep))


async def read_result(client: LocalClient, name: str, job: str | None, read: Callable[[Result], Awaitable[T]]) -> T:
    """Find a domain's result and read from it, and do both again if what it names is moved meanwhile."""

    async def find_and_read() -> T:
        return await read(await find_result(client.tenant, name, job))

    return await rereading(find_and_read)


@operation("GET", "/domains")
async def list_domains(client: LocalClient, query: DomainFilter) -> Page[DomainSummary]:
    """Results, in the order of their names."""
    results, after = await find_domains(client, query.selection(), key_at(query.cursor), query.limit, SEARCH_SECONDS)
    return Page([domain_summary(result) for result in results], after and cursor_at(after))


@operation("GET", "/domains/{domain}")
async def get_domain(client: LocalClient, domain: str, job: JobId | None = None) -> DomainView:
    """A domain's latest result, with its record."""

    async def read(result: Result) -> DomainView:
        view = await domain_view(client.tenant, result, job)
        with suppress(Damaged, TooNew):  # of an earlier sweep; `verify` reports it
            view.not_compared = await rereading(lambda: latest_gaps(client.tenant, result))
        return view

    return await read_result(client, domain, job, read)


@operation("GET", "/domains/{domain}/history")
async def get_history(client: LocalClient, domain: str, limit: Limit = 100, cursor: Cursor = "") -> Page[DomainSummary]:
    """A domain's results, newest first."""
    results = await client.tenant.results.history([(await find_result(client.tenant, domain)).domain])
    if after := key_at(cursor):
        job_ids = [result.job_id for result in results]
        results = results[job_ids.index(after) + 1 :] if after in job_ids else []
    return page_of(list(map(domain_summary, results[: limit + 1])), limit, lambda summary: summary.job_id)


@operation("GET", "/domains/{domain}/files")
async def list_files(
    client: LocalClient, domain: str, limit: Limit = 100, cursor: Cursor = "", job: JobId | None = None
) -> Page[StoredFile]:
    """The bodies that a result uses, in the order of their names."""
    record = await read_result(client, domain, job, partial(current_record, client.tenant, job=job))
    fetches = {each.body_name: each for each in record.all_fetches() if each.body_name}
    files = [StoredFile(name, fetch.url, fetch.size) for name, fetch in fetches.items()]
    return page_among(files, limit, cursor, lambda file: file.name)


@operation("GET", "/domains/{domain}/files/{name}", media_types=("text/plain", "application/gzip"))
async def get_file(client: LocalClient, domain: str, name: str) -> Download:
    """A stored body, as a download that no browser will run. Sitemaps are gzipped."""
    domain = (await find_result(client.tenant, domain)).domain
    chunks = await client.tenant.archive.reader.stream_body(domain, name)
    if chunks is None:
        raise NotFound("no-such-file/stored", domain=domain)
    return Download(chunks, "application/gzip" if name.endswith(".gz") else "text/plain", name)


@operation("GET", "/report", media_types=("text/html", "text/csv"))
async def get_report(client: LocalClient, query: ReportFilter) -> Report | Counting | Download:
    """Who shuts out which crawler. A long count answers 202 with its progress: ask again until it answers 200."""
    asked = from_keywords(ReportQuery, query.keywords() | {"job": query.job, "named": query.named})
    made, so_far = await report_in_steps(client.tenant, asked, REPORT_SECONDS)
    if made is None or so_far is not None:
        return Counting(so_far or 0)
    return made if query.format == "json" else as_file(client, made, query.format)


@operation("GET", "/series", media_types=("text/html", "text/csv"))
async def get_series(client: LocalClient, query: SeriesFilter) -> Series | Counting | Download:
    """The report's figures for each job, in order of date. A long count answers 202, as the report does."""
    asked = from_keywords(SeriesQuery, query.keywords() | {"jobs": query.job, "panel": query.panel})
    made, so_far = await series_in_steps(client.tenant, asked, REPORT_SECONDS, JobChoice())
    if made is None or so_far is not None:
        return Counting(so_far or 0)
    return made if query.format == "json" else as_file(client, made, query.format)


def as_file(client: LocalClient, made: Report | Series, form: str) -> Download:
    name = "report" if isinstance(made, Report) else "series"
    return Download(written(reworded(client, made), form), f"text/{form}", f"{name}.{form}")


async def report(client: Client, query: ReportQuery) -> Report:
    """Count to the end: here in one go, and on a server in as many requests as it takes."""
    if isinstance(client, LocalClient):
        return reworded(client, await make_report(client.tenant, query))
    asked = ReportFilter(job=query.job, named=query.named, **_as_filter(query))
    while not isinstance(made := await get_report(client, asked), Report):
        pass
    return made


async def series(client: Client, query: SeriesQuery) -> Series:
    """As `report`, for each job."""
    if isinstance(client, LocalClient):
        whole, _ = await series_in_steps(client.tenant, query, math.inf, JobChoice())
        assert whole
        return reworded(client, whole)
    asked = SeriesFilter(job=query.jobs, panel=query.panel, **_as_filter(query))
    while not isinstance(made := await get_series(client, asked), Series):
        pass
    return made


def _as_filter(query: ReportQuery | SeriesQuery) -> dict[str, Any]:
    labels = label_pairs(query.labels)
    return {
        "label": labels,
        "agent": query.agents,
        "by": query.by,
        "unique_hosts": query.unique_hosts,
        "bands": query.bands,
    }


@operation("POST", "/audit", reads_only=True)
async def audit(client: LocalClient, query: AuditPaging, body: AuditQuery) -> AuditPage:
    """Each site's problems by code, with examples, and what is new or mended since its sweep before."""
    page, missing = AuditPage([], None), list[Notice]()
    budget = Budget(client.tenant.settings, seconds=AUDIT_SECONDS)
    async with aclosing(audited_sites(client, body, key_at(query.cursor), missing)) as audits:
        async for site in audits:
            page.items.append(site)
            if len(page.items) == query.limit or budget.is_spent:
                page.next_cursor = cursor_at(site.domain)
                break
    add_notes(page, *missing)
    return page


async def audited_sites(
    client: Client, query: AuditQuery, after: str = "", missing: list[Notice] | None = None
) -> AsyncGenerator[SiteAudit, None]:
    """Give each site as soon as it is audited, in the order of their names. `missing` is told of those it lacks."""
    missing = [] if missing is None else missing
    if isinstance(client, LocalClient):
        chosen = await resolved(client.tenant, table_query(query))
        if not after:
            missing += missing_notices(await job_notes(client.tenant, chosen))
        async with aclosing(site_audits(client.tenant, chosen, after)) as audits:
            async for site in audits:
                yield reworded(client, site)
        return
    cursor: str | None = cursor_at(after)
    while cursor is not None:
        page = await audit(client, AuditPaging(cursor=cursor), query)
        missing += page.notices
        for site in page.items:
            yield site
        cursor = page.next_cursor


@operation("POST", "/check", reads_only=True)
async def check(
    client: LocalClient, agent: Agent, urls: Annotated[list[str], Meta(max_length=MAX_CHECKS)], job: JobId | None = None
) -> Checked:
    """Whether an agent may fetch these URLs, by the stored robots.txt of their hosts. Fetches nothing."""
    job_id = await sweep_id(client.tenant, job)
    # A long list comes in pieces, which share their hosts' rules.
    policies = client.cache.setdefault(f"policies {job_id}", Policies(client.tenant, job_id))
    return Checked(await check_urls(policies, agent, urls))
