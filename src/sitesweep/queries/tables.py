"""Each table as a stream of rows."""

import asyncio
from collections.abc import AsyncIterator, Callable
from functools import partial
from typing import NamedTuple

from msgspec import Struct, structs

from sitesweep.contracts.exports import Position, Query, Table, check_filters
from sitesweep.contracts.records import Record
from sitesweep.formats.crawlers import crawler_name
from sitesweep.formats.robots import robots_text
from sitesweep.ledger.results import Selection
from sitesweep.queries.agents import agents
from sitesweep.queries.audit.problems import problems
from sitesweep.queries.changes import changes
from sitesweep.queries.jobs import sweep_id
from sitesweep.queries.notes import selection_notes
from sitesweep.queries.rereading import whole_domains
from sitesweep.queries.rows import (
    AgentRow,
    Batch,
    ChangeRow,
    DomainRow,
    FileRow,
    NewUrlRow,
    ProblemRow,
    RichNewUrlRow,
    RichUrlRow,
    RuleRow,
    SitemapRow,
    UrlRow,
    WatchRow,
    domain_row,
)
from sitesweep.queries.rules import rules
from sitesweep.queries.sources import records
from sitesweep.queries.updating import updated_pages
from sitesweep.queries.url_filters import urls
from sitesweep.queries.watches import watches
from sitesweep.tenant import Tenant


async def _domains(tenant: Tenant, query: Query, start: Position) -> AsyncIterator[Batch]:
    async for page in updated_pages(tenant, Selection.of(query), start.after):
        yield Batch([domain_row(result) for result in page], Position(after=page[-1].domain))


async def _files(tenant: Tenant, query: Query, start: Position) -> AsyncIterator[Batch]:
    async for record in records(tenant, query, start.after):
        rows = []
        for file in record.files:
            text = robots_text(await tenant.archive.body(file)) if file.body_key else None
            rows.append(FileRow(record.domain, file.path, file.url, file.state, file.status, file.size, text))
        yield Batch(rows, Position(after=record.domain))


async def _sitemaps(tenant: Tenant, query: Query, start: Position) -> AsyncIterator[Batch]:
    async for record in records(tenant, query, start.after):
        yield Batch(sitemap_rows(record), Position(after=record.domain))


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
        )
        for each in record.sitemaps
        if not each.is_missed_guess
    ]


Batches = Callable[[Tenant, Query, Position], AsyncIterator[Batch]]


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
    "watches": TableShape("Watches", WatchRow, "domain", watches),
    "rules": TableShape("Rules of robots.txt", RuleRow, "domain", _in_whole_domains(rules)),
}


def shape_of(query: Query) -> TableShape:
    shape = TABLES[query.table]
    if query.table != "urls":
        return shape
    plain, rich = (NewUrlRow, RichNewUrlRow) if query.new else (UrlRow, RichUrlRow)
    return shape._replace(row=rich if query.extensions else plain)


async def resolved(tenant: Tenant, query: Query) -> Query:
    """Check a query, and give it with its jobs named by their ids, and its agents by their names alone."""
    check_filters(query)
    return structs.replace(
        query,
        job=await sweep_id(tenant, query.job),
        from_job=await sweep_id(tenant, query.from_job),
        agents=list(map(crawler_name, query.agents)),
        allowed_for=query.allowed_for and crawler_name(query.allowed_for),
    )


async def batches(tenant: Tenant, query: Query, start: Position | None = None) -> AsyncIterator[Batch]:
    if start in (None, Position()) and query.table != "watches":  # a watch may have no result yet
        yield Batch((), None, await selection_notes(tenant, query))
    async for batch in shape_of(query).batches(tenant, query, start or Position()):
        yield batch
        await asyncio.sleep(0)  # a worker's transfers and leases go on meanwhile
