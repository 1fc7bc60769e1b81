"""Each table as a stream of rows."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from functools import partial
from typing import NamedTuple

from msgspec import Struct, structs

from sitesweep.answers.audit.problems import problems
from sitesweep.answers.current import records
from sitesweep.answers.jobs import first_sweep_id, sweep_id
from sitesweep.answers.notes import NO_WATCH, NOT_WATCHED, selection_notes
from sitesweep.answers.rereading import whole_domains
from sitesweep.answers.rows import (
    AgentRow,
    Batch,
    ChangeRow,
    DomainRow,
    EventRow,
    FileRow,
    NewUrlRow,
    PageRow,
    ProblemRow,
    RichNewUrlRow,
    RichUrlRow,
    RobotsRow,
    RuleRow,
    SitemapRow,
    SourceTableRow,
    UrlRow,
    WatchRow,
    domain_row,
    source_row,
    watch_row,
)
from sitesweep.answers.tables.agents import agents, robots, rules
from sitesweep.answers.tables.all_jobs import Batches, of_all_jobs, with_origin
from sitesweep.answers.tables.changes import changes
from sitesweep.answers.tables.events import events, filter_of
from sitesweep.answers.tables.pages import pages
from sitesweep.answers.tables.url_filters import urls
from sitesweep.contracts.exports import ALL_JOBS, WATCHING_TABLES, Position, Query, Table, check_filters
from sitesweep.contracts.ids import utc_text
from sitesweep.contracts.records import Fetch, Record
from sitesweep.core.batches import batched
from sitesweep.formats.crawlers import crawler_name
from sitesweep.formats.robots.lines import robots_text
from sitesweep.sites.records import last_answers
from sitesweep.storage.ledger.results import Selection
from sitesweep.storage.ledger.sources import PAGE, SourceFilter
from sitesweep.storage.ledger.watch_list import WatchFilter
from sitesweep.storage.tenant import Tenant


async def _domains(tenant: Tenant, query: Query, start: Position) -> AsyncIterator[Batch]:
    async for page in tenant.results.pages(Selection.of(query), start.after):
        yield Batch([domain_row(result) for result in page], Position(after=page[-1].domain))


async def _files(tenant: Tenant, query: Query, start: Position) -> AsyncIterator[Batch]:
    async for record in records(tenant, query, start.after):
        rows = []
        for file in (*record.files, *record.carried_files):
            text = robots_text(await tenant.archive.body(file)) if file.body_key else None
            facts = (file.path, file.url, file.state, file.status, file.size)
            rows.append(FileRow(record.domain, *facts, text, _time_of(file)))
        yield Batch(rows, Position(after=record.domain))


async def _sitemaps(tenant: Tenant, query: Query, start: Position) -> AsyncIterator[Batch]:
    async for record in records(tenant, query, start.after):
        yield Batch(sitemap_rows(record), Position(after=record.domain))


async def _watches(tenant: Tenant, query: Query, start: Position) -> AsyncIterator[Batch]:
    selection, after = Selection.of(query), start.after
    if selection.domains and not after:
        yield await _not_watched(tenant, selection.domains)
    while page := await tenant.watches.chosen(
        WatchFilter(selection.domains, selection.labels, query.state, query.reason), after
    ):
        after = page[-1].domain
        yield Batch(list(map(watch_row, page)), Position(after=after))
    if not after:
        yield Batch((), None, {NO_WATCH: 1})


async def _sources(tenant: Tenant, query: Query, start: Position) -> AsyncIterator[Batch]:
    selection, after = Selection.of(query), start.after
    if selection.domains and not after:
        yield await _not_watched(tenant, selection.domains)
    for domains in [None] if selection.domains is None else batched(selection.domains, PAGE):
        wanted = SourceFilter(domains, selection.labels, query.state, query.reason)
        while page := await tenant.sources.chosen(wanted, after):
            after = page[-1].name
            yield Batch(list(map(source_row, page)), Position(after=after))
    if not after:
        yield Batch((), None, {NO_WATCH: 1})


async def _not_watched(tenant: Tenant, domains: Sequence[str]) -> Batch:
    named = await tenant.watches.chosen(WatchFilter(domains), limit=len(domains))
    return Batch((), None, {NOT_WATCHED: len(domains) - len(named)})


def sitemap_rows(record: Record) -> list[SitemapRow]:
    return [
        SitemapRow(
            record.domain,
            each.url,
            each.parent,
            each.status,
            each.kind,
            each.url_count,
            list(dict.fromkeys([*filter(None, [each.fault]), *(problem.code for problem in each.problems)])),
            each.lastmod,
            each.skipped,
            _time_of(each),
        )
        for each in last_answers(record)
    ]


def _time_of(fetch: Fetch) -> str | None:
    return utc_text(fetch.fetched_at) if fetch.fetched_at else None


def _in_whole_domains(table: Batches) -> Batches:
    return lambda tenant, query, start: whole_domains(partial(table, tenant, query), start)


class TableShape(NamedTuple):
    title: str
    row: type[Struct]
    text_column: str  # the one that `txt` prints
    batches: Batches


TABLES: dict[Table, TableShape] = {
    "urls": TableShape("URLs", UrlRow, "url", urls),
    "domains": TableShape("Domains", DomainRow, "domain", _domains),
    "agents": TableShape("Crawler verdicts", AgentRow, "domain", _in_whole_domains(agents)),
    "sitemaps": TableShape("Sitemaps", SitemapRow, "url", _in_whole_domains(_sitemaps)),
    "problems": TableShape("Problems", ProblemRow, "subject", _in_whole_domains(problems)),
    "changes": TableShape("Changes", ChangeRow, "subject", _in_whole_domains(changes)),
    "files": TableShape("Other files", FileRow, "url", _in_whole_domains(_files)),
    "watches": TableShape("Watches", WatchRow, "domain", _watches),
    "sources": TableShape("Sources", SourceTableRow, "source", _sources),
    "rules": TableShape("Rules of robots.txt", RuleRow, "domain", _in_whole_domains(rules)),
    "pages": TableShape("Checked pages", PageRow, "url", _in_whole_domains(pages)),
    "robots": TableShape("Texts of robots.txt", RobotsRow, "url", _in_whole_domains(robots)),
    "events": TableShape("Events", EventRow, "url", events),
}


def shape_of(query: Query) -> TableShape:
    shape = TABLES[query.table]
    if query.table == "urls":
        plain, rich = (NewUrlRow, RichNewUrlRow) if query.new else (UrlRow, RichUrlRow)
        shape = shape._replace(row=rich if query.extensions else plain)
    if query.job == ALL_JOBS:
        shape = shape._replace(row=with_origin(shape.row), batches=partial(of_all_jobs, shape.batches))
    return shape


async def resolved(tenant: Tenant, query: Query) -> Query:
    """Check a query, and give it with its jobs named by their ids, and its agents by their names alone."""
    check_filters(query)
    if query.table == "events":
        query = structs.replace(query, sources=filter_of(query).sources)
    job = query.job
    if job and job != ALL_JOBS:
        job = await (first_sweep_id if query.whole_list else sweep_id)(tenant, job)
    return structs.replace(
        query,
        job=job,
        from_job=await sweep_id(tenant, query.from_job),
        agents=list(map(crawler_name, query.agents)),
        allowed_for=query.allowed_for and crawler_name(query.allowed_for),
    )


async def batches(tenant: Tenant, query: Query, start: Position | None = None) -> AsyncIterator[Batch]:
    # A watch may have no result yet, and a table of all jobs has notes of its own.
    if start in (None, Position()) and query.table not in WATCHING_TABLES and query.job != ALL_JOBS:
        yield Batch((), None, await selection_notes(tenant, query))
    async for batch in shape_of(query).batches(tenant, query, start or Position()):
        yield batch
        await asyncio.sleep(0)  # a worker's transfers and leases go on meanwhile
