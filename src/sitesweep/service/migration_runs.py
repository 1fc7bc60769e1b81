"""Migrations that are kept in the store, so that one can take many requests and be read afterwards.

Each step adds its rows to pieces that hold one result each, so any stretch of the table takes few reads. The run is
saved last, and its counts say how much of each piece belongs to it. So a step that breaks off is simply done again.
"""

import hashlib
from array import array
from collections import Counter
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from datetime import timedelta

from sitesweep.answers.writers.formats import MEDIA_TYPES, rows_writer
from sitesweep.contracts import keys
from sitesweep.contracts.ids import is_job_id, new_job_id
from sitesweep.contracts.migration import (
    WORST_FIRST,
    MigrationPage,
    MigrationQuery,
    MigrationRow,
    MigrationRows,
    MigrationRun,
    MoveResult,
)
from sitesweep.core import clock
from sitesweep.core.batches import batched, grouped
from sitesweep.core.errors import Damaged, NotFound, Refused, TooLarge, TooNew
from sitesweep.maintenance.prune import Pruned
from sitesweep.service.migration import host_of, migration_step
from sitesweep.service.operations import Download, LocalClient
from sitesweep.storage.tenant import Tenant

STEP_SECONDS = 5
RUNS_KEPT = 5  # of each domain
MOST_URLS = 1_000_000  # each step reads and writes 8 bytes for each that is done
ROWS_IN_A_PIECE = 1000
GIVEN_UP_AFTER = timedelta(days=1)  # without a step; from then on a prune takes a run for ended


def _runs_folder(domain: str) -> str:
    return f"{keys.migrations(domain)}runs/"


def _run_key(domain: str, run_id: str) -> str:
    return f"{_runs_folder(domain)}{run_id}.json"


def _rows_folder(domain: str, run_id: str) -> str:
    return f"{keys.migrations(domain)}{run_id}/"


def _piece_key(run: MigrationRun, result: MoveResult, number: int) -> str:
    return f"{_rows_folder(run.query.domain, run.id)}{result}-{number}.json"


@asynccontextmanager
async def _changing(tenant: Tenant, domain: str) -> AsyncIterator[None]:
    """Lock a domain's runs, and take back what was written if the domain has been forgotten meanwhile.

    `forget` does not wait for this lock, since an open page holds it nearly all the time.
    """
    async with tenant.locks.holding(f"migrations {domain}"):
        try:
            yield
        finally:
            if await tenant.results.get(domain) is None:
                await tenant.remove_folder(keys.migrations(domain))


async def _run_ids(tenant: Tenant, domain: str) -> list[str]:
    """Give them the newest first."""
    names = [found.key.rpartition("/")[2] async for found in tenant.store.list(_runs_folder(domain))]
    return [name.removesuffix(".json") for name in reversed(names)]


async def runs_of(tenant: Tenant, domain: str) -> list[MigrationRun]:
    """Give a domain's runs, the newest first."""
    runs = [await _readable_run(tenant, _run_key(domain, run_id)) for run_id in await _run_ids(tenant, domain)]
    return [run for run in runs if run]


async def _readable_run(tenant: Tenant, key: str) -> MigrationRun | None:
    """Load a run, or give None. No repair mends a damaged one, so it must not bar the way to a new one."""
    with suppress(Damaged, TooNew):
        return await tenant.load(key, MigrationRun)
    return None


async def find_run(tenant: Tenant, domain: str, run_id: str) -> MigrationRun:
    run = await tenant.load(_run_key(domain, run_id), MigrationRun) if is_job_id(run_id) else None
    if run is None:
        raise NotFound("no-such-migration", limit=RUNS_KEPT)
    return run


async def start_run(client: LocalClient, asked: MigrationQuery) -> MigrationRun:
    """Take a migration's first step, and keep it in place of the domain's oldest. One that is refused is not kept."""
    tenant, domain = client.tenant, asked.domain
    query = MigrationQuery(domain=domain, to=asked.to and host_of(asked.to), job=asked.job)  # without any password
    run = MigrationRun(id=new_job_id(), query=query, started_at=clock.now(), updated_at=clock.now())
    page = await migration_step(client, query, "", STEP_SECONDS)
    if page.listed > MOST_URLS:
        raise TooLarge("too-many-old-urls", limit=MOST_URLS)
    async with _changing(tenant, domain):
        await _keep_step(tenant, run, page)
        for old in (await _run_ids(tenant, domain))[RUNS_KEPT:]:
            await _remove_run(tenant, domain, old)
    return run


async def _remove_run(tenant: Tenant, domain: str, run_id: str) -> None:
    await tenant.store.delete([_run_key(domain, run_id)])  # first, so that no page shows a run without its rows
    await tenant.remove_folder(_rows_folder(domain, run_id))


async def prune_runs(tenant: Tenant, pruned: Pruned, *, dry_run: bool = False) -> None:
    """Remove the runs of all domains that have ended or were given up. Each counts as an export."""
    for found in [found async for found in tenant.store.list(keys.MIGRATIONS) if "/runs/" in found.key]:
        run = await _readable_run(tenant, found.key)
        if run and (run.has_ended or clock.now() - run.updated_at > GIVEN_UP_AFTER):
            domain = run.query.domain
            sizes = [each.size async for each in tenant.store.list(_rows_folder(domain, run.id))]
            pruned.exports += 1
            pruned.bytes += found.size + sum(sizes)
            if not dry_run:
                async with _changing(tenant, domain):
                    await _remove_run(tenant, domain, run.id)


async def advance_run(client: LocalClient, domain: str, run_id: str) -> MigrationRun:
    """Take a run's next step, if it has one. A refusal is kept as its `error`, and the step can be tried again."""
    tenant = client.tenant
    async with _changing(tenant, domain):
        run = await find_run(tenant, domain, run_id)
        if run.cursor is None:
            return run
        try:
            page = await migration_step(client, run.query, run.cursor, STEP_SECONDS)
        except (Refused, Damaged, TooNew) as error:
            run.error = error.notice
            await tenant.save(_run_key(domain, run.id), run)
        else:
            await _keep_step(tenant, run, page)
    return run


async def _keep_step(tenant: Tenant, run: MigrationRun, page: MigrationPage) -> None:
    rows = await _without_repeats(tenant, run, page.items)
    for result, own in grouped(rows, lambda row: row.result).items():
        had = run.counts.get(result, 0)
        first, in_last = divmod(had, ROWS_IN_A_PIECE)
        last = await _piece(tenant, run, result, first) if in_last else []
        for number, some in enumerate(batched([*last, *own], ROWS_IN_A_PIECE), first):
            await tenant.save(_piece_key(run, result, number), MigrationRows(rows=list(some)))
        run.counts[result] = had + len(own)
    reasons = Counter(str(row.reason) for row in rows if row.result == "unknown")
    run.unknown_reasons = dict((Counter(run.unknown_reasons) + reasons).most_common())
    run.collected_at, run.listed, run.unread_sitemaps = page.collected_at, page.listed, page.unread_sitemaps
    run.cursor, run.error, run.updated_at = page.next_cursor, None, clock.now()
    await tenant.store.sync()
    await tenant.save(_run_key(run.query.domain, run.id), run)


async def _without_repeats(tenant: Tenant, run: MigrationRun, rows: Sequence[MigrationRow]) -> list[MigrationRow]:
    """Leave out the URLs that an earlier step had, since several sitemaps may list one, and note the others."""
    key = f"{_rows_folder(run.query.domain, run.id)}seen.bin"
    seen = array("Q", await tenant.store.get(key) or b"")
    del seen[run.checked :]
    fresh = {int.from_bytes(hashlib.sha256(row.url.encode()).digest()[:8]): row for row in rows}
    for repeated in set(fresh).intersection(seen):
        del fresh[repeated]
    seen.extend(fresh)
    await tenant.store.put(key, seen.tobytes())
    return list(fresh.values())


async def _piece(tenant: Tenant, run: MigrationRun, result: MoveResult, number: int) -> list[MigrationRow]:
    piece = await tenant.load(_piece_key(run, result, number), MigrationRows)
    if piece is None:  # the run is being removed
        raise NotFound("no-such-migration", limit=RUNS_KEPT)
    return piece.rows[: run.counts[result] - number * ROWS_IN_A_PIECE]


async def _stretches(
    tenant: Tenant, run: MigrationRun, results: Sequence[MoveResult], skip: int = 0
) -> AsyncIterator[list[MigrationRow]]:
    for result in results:
        total = run.counts.get(result, 0)
        while skip < total:
            number, start = divmod(skip, ROWS_IN_A_PIECE)
            yield (await _piece(tenant, run, result, number))[start:]
            skip = min((number + 1) * ROWS_IN_A_PIECE, total)
        skip -= total


async def rows_of(
    tenant: Tenant, run: MigrationRun, result: MoveResult | None, skip: int, limit: int
) -> list[MigrationRow]:
    """Give some of a run's rows: those of one result, or of all with the worst first."""
    rows: list[MigrationRow] = []
    async for some in _stretches(tenant, run, [result] if result else WORST_FIRST, skip):
        rows += some
        if len(rows) >= limit:
            break
    return rows[:limit]


def run_as_file(tenant: Tenant, run: MigrationRun, file_format: str) -> Download:
    """Give all rows, the worst first. The file's name says if the run has not ended."""
    writer = rows_writer(file_format, MigrationRow, "url")

    async def chunks() -> AsyncIterator[bytes]:
        yield writer.start()
        async for rows in _stretches(tenant, run, WORST_FIRST):
            yield writer.write(rows)
        for chunk in writer.end():
            yield chunk

    name = f"migration-{run.query.domain.replace(':', '-')}{'' if run.has_ended else '-incomplete'}.{file_format}"
    return Download(chunks(), MEDIA_TYPES[file_format], name)
