"""The `changes` table: what differs between two sweeps of a domain."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import closing
from functools import partial
from itertools import dropwhile, islice

import msgspec

from sitesweep.contracts.exports import Position, Query
from sitesweep.contracts.ids import from_ms, utc_text
from sitesweep.contracts.records import SitemapFetch
from sitesweep.formats.crawlers import VERDICTS, AgentVerdict
from sitesweep.formats.robots import robots_text
from sitesweep.formats.robots.work import MATCHING_LIMIT
from sitesweep.ledger.results import Result
from sitesweep.queries.agents import AgentSet
from sitesweep.queries.comparison import Comparison, SitemapSweeps, UrlComparison, compare, has_rules
from sitesweep.queries.coverage import Coverage, Gap, identity
from sitesweep.queries.notes import EARLIER_SWEEP, NOT_COMPARED, latest_job_unless_named
from sitesweep.queries.rows import Batch, ChangeRow
from sitesweep.queries.sources import histories, load_unless_lost
from sitesweep.queries.urls import load_source, source_entries
from sitesweep.seen import scratch_database
from sitesweep.tenant import Tenant

EXACT_DIFF_LINES = 1000  # difflib's time grows faster than the square of this

# `was` and `now` are a URL's lastmod on each side: "" for none, and NULL if it is not there.
_TABLE = "CREATE TABLE urls (url TEXT PRIMARY KEY, was TEXT, now TEXT, excused INTEGER) WITHOUT ROWID"
_ENTER = """
    INSERT INTO urls (url, {side}, excused) SELECT key, value, ?2 FROM json_each(?1) WHERE true
    ON CONFLICT DO UPDATE SET {side} = max(coalesce({side}, ''), excluded.{side}), excused = min(excused, ?2)
"""
_DIFFERENT = "FROM urls WHERE was IS NOT now AND NOT (excused AND (was IS NULL OR now IS NULL))"


async def changes(tenant: Tenant, query: Query, start: Position) -> AsyncIterator[Batch]:
    agent_set, latest_job = AgentSet(query.agents), await latest_job_unless_named(tenant, query)
    sweeps = None if query.job or query.from_job else SitemapSweeps(tenant)
    async for result, others in histories(tenant, query, start.after):
        if query.from_job:
            earlier = list(dropwhile(lambda each: each.job_id != query.from_job, others))
        else:
            earlier = [each for each in others if each.is_before(result)]
        comparison, has_rows = await compare(tenant, result, earlier, sweeps), False
        async for rows in changes_of(tenant, comparison, agent_set):
            has_rows |= bool(rows)
            yield Batch(rows)
        row = _row_of(result)
        gaps = [row("not-compared", each.subject, each.before, each.after) for each in comparison.gaps if query.gaps]
        notes = {
            NOT_COMPARED: len(comparison.gaps),
            EARLIER_SWEEP: has_rows and latest_job not in (None, result.job_id),
        }
        yield Batch(gaps, Position(after=result.domain), notes)


def _row_of(result: Result) -> Callable[..., ChangeRow]:
    return partial(ChangeRow, result.domain, job_id=result.job_id, collected_at=utc_text(from_ms(result.collected_at)))


async def changes_of(tenant: Tenant, comparison: Comparison, agent_set: AgentSet) -> AsyncIterator[list[ChangeRow]]:
    """A lost body adds to the gaps."""
    yield (await rule_changes(tenant, comparison, agent_set))[1]
    if comparison.urls:
        async for rows in url_changes(tenant, comparison.urls, comparison.gaps):
            yield rows


async def rule_changes(
    tenant: Tenant, comparison: Comparison, agent_set: AgentSet
) -> tuple[Result | None, list[ChangeRow]]:
    """Compared with the last sweep that knew the rules, which it also gives, so an outage hides no flip."""
    after = comparison.record
    for known in (each for each in comparison.earlier if has_rules(each) and after.robots_is_known):
        record = await tenant.archive.record(known)
        if not record.robots_is_known:
            continue
        if record.robots_fetch.body_key == after.robots_fetch.body_key:
            return known, []
        if (old := await load_unless_lost(tenant, record.robots_fetch, after)) is not None:
            return known, await _rule_rows(tenant, known, old, comparison, agent_set)
        comparison.gaps.append(Gap(record.robots_fetch.url, before="lost"))
    return None, []


async def _rule_rows(
    tenant: Tenant, known: Result, old: bytes, comparison: Comparison, agent_set: AgentSet
) -> list[ChangeRow]:
    result, after = comparison.result, comparison.record
    new, row, rows = await tenant.archive.body(after.robots_fetch), _row_of(result), []
    if diff := list(line_diff(robots_text(old).splitlines(), robots_text(new).splitlines())):
        removed, added = ("\n".join(line[1:] for line in diff if line[0] == sign) or None for sign in "-+")
        rows.append(row("robots", after.robots_fetch.url, removed, added, diff="\n".join(diff)))
    letters = [await agent_set.letters(tenant, each) for each in (known, result)]
    if not all(letters):
        comparison.gaps.append(Gap(after.robots_fetch.url, *(None if own else MATCHING_LIMIT for own in letters)))
    for crawler, was, now in zip(agent_set.crawlers, *letters, strict=all(letters)):
        if flip := verdict_flip(VERDICTS[was], VERDICTS[now]):
            rows.append(row("agent-verdict", crawler.name, *flip))
    return rows


def verdict_flip(was: AgentVerdict, now: AgentVerdict) -> tuple[str, str] | None:
    """Give the verdict before and after, if it has changed. Where only the root has, the closed side is `shut-out`."""
    if was.verdict != now.verdict:
        return was.verdict, now.verdict
    if was.root_allowed == now.root_allowed:
        return None
    return (was.verdict, "shut-out") if was.root_allowed else ("shut-out", now.verdict)


def line_diff(old: list[str], new: list[str]) -> Iterator[str]:
    """A unified diff without its header; for very long files, only the lines that one side lacks."""
    import difflib  # Slow to load, and a Worker's start imports this module.

    if max(len(old), len(new)) <= EXACT_DIFF_LINES:
        yield from islice(difflib.unified_diff(old, new, n=2, lineterm=""), 2, None)
        return
    in_old, in_new = set(old), set(new)
    yield from (f"-{line}" for line in old if line not in in_new)
    yield from (f"+{line}" for line in new if line not in in_old)


async def url_changes(tenant: Tenant, compared: UrlComparison, gaps: list[Gap]) -> AsyncIterator[list[ChangeRow]]:
    """By URL and not by sitemap, since sites move URLs from one sitemap to another."""
    old, new = _page_reads(compared.before), _page_reads(compared.after)
    if old.keys() == new.keys():
        return
    with closing(scratch_database(_TABLE)) as database:

        async def enter(reads: list[SitemapFetch], sides: Sequence[str], excused: bool) -> bool:
            """False if a body is lost."""
            source = await load_source(tenant, compared.record, reads)
            for entries in source_entries(source):
                dates = {entry.url: entry.lastmod or "" for entry in entries}
                if len(dates) < len(entries):  # of a repeated URL's dates, the latest counts
                    dates = dict(sorted((entry.url, entry.lastmod or "") for entry in entries))
                for side in sides:
                    database.execute(_ENTER.format(side=side), (msgspec.json.encode(dates).decode(), excused))
                await asyncio.sleep(0)
            return None not in source.bodies

        for key in old.keys() - new.keys():
            if not await enter(old[key], ["was"], old[key][0].url in compared.after.abandoned):
                gaps.append(Gap(old[key][0].url, before="lost"))
                return  # any URL may have been in it
            yield []
        for key in new.keys() - old.keys():
            await enter(new[key], ["now"], new[key][0].url in compared.after.first_read)
            yield []
        if database.execute(f"SELECT 1 {_DIFFERENT} LIMIT 1").fetchone():
            for key in old.keys() & new.keys():  # a URL that seems new or gone may be in one of these too
                await enter(old[key], ["was", "now"], True)
                yield []
        found, row = database.execute(f"SELECT url, was, now {_DIFFERENT} ORDER BY url"), _row_of(compared.result)
        while rows := found.fetchmany(5000):
            yield [row(_kind(was, now), url, was or None, now or None) for url, was, now in rows]


def _page_reads(coverage: Coverage) -> dict[tuple[object, ...], list[SitemapFetch]]:
    each_sitemaps = ([read for read in known.reads if read.has_pages] for known in coverage.sitemaps.values())
    return {tuple(map(identity, reads)): reads for reads in each_sitemaps if reads}


def _kind(was: str | None, now: str | None) -> str:
    return "url-added" if was is None else "url-removed" if now is None else "url-modified"
