"""The `rules` table: each Allow, Disallow and Crawl-delay line, for each agent of its group."""

from collections.abc import AsyncIterator
from itertools import islice

from sitesweep.contracts.exports import Position, Query
from sitesweep.formats.robots.listing import directives
from sitesweep.queries.notes import TOO_MANY_RULES, UNKNOWN_RULES
from sitesweep.queries.rows import Batch, RuleRow
from sitesweep.queries.sources import records
from sitesweep.tenant import Tenant

MAX_RULE_ROWS = 200_000  # of one file, whose agents times its rules could be billions


async def rules(tenant: Tenant, query: Query, start: Position) -> AsyncIterator[Batch]:
    async for record in records(tenant, query, start.after):
        fetch = record.robots_fetch
        data = await tenant.archive.body(fetch) if record.robots_is_known and fetch.body_key else b""
        found = directives(data)
        rows = [RuleRow(record.domain, *each) for each in islice(found, MAX_RULE_ROWS)]
        notes = {UNKNOWN_RULES: int(not record.robots_is_known), TOO_MANY_RULES: int(any(found))}
        yield Batch(rows, Position(after=record.domain), notes)
