"""Seed files given to the dashboard and not yet confirmed. They lie outside raw/, so no job takes them."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import timedelta
from itertools import islice
from typing import IO, BinaryIO, NamedTuple, cast

from sitesweep.contracts import keys
from sitesweep.contracts.ids import is_job_id, new_job_id
from sitesweep.contracts.jobs import JobOptions, StartedList
from sitesweep.core import clock
from sitesweep.core.batches import batched
from sitesweep.core.errors import NotFound, Notice
from sitesweep.formats.seeds import Columns, Rejected, Seed, SeedFileError, read_seeds
from sitesweep.formats.seeds.masking import masked_file
from sitesweep.formats.seeds.values import RowKind
from sitesweep.storage.tenant import Tenant
from sitesweep.sweeps.uploads import chunks_of, content_key, too_large, upload_once

KEPT_FOR = timedelta(days=1)
PREVIEW_ROWS = 20_000
ROWS_AT_ONCE = 2000


class Preview(NamedTuple):
    name: str
    seeds: list[Seed]  # each domain's first row
    duplicates: int
    rejected: list[Rejected]
    is_whole: bool  # else it is of the first PREVIEW_ROWS rows
    error: Notice | None = None
    columns: Columns | None = None  # of the first table with domains


async def save_pending(tenant: Tenant, name: str, file: IO[bytes]) -> str:
    """Store a list, and give its id. Also removes those that were abandoned."""
    if file.seek(0, 2) > tenant.settings.upload_bytes:
        raise too_large(tenant.settings.upload_bytes)
    oldest = f"{keys.PENDING_LISTS}{clock.now() - KEPT_FOR:%Y%m%d-%H%M%S}"  # ids sort by time
    await tenant.store.delete(
        [found.key async for found in tenant.store.list(keys.PENDING_LISTS) if found.key < oldest]
    )
    list_id = new_job_id()
    await tenant.store.put_stream(
        f"{keys.PENDING_LISTS}{list_id}/{keys.portable_name(name)}", masked_file(chunks_of(file))
    )
    return list_id


async def pending_key(tenant: Tenant, list_id: str) -> str:
    if is_job_id(list_id) and (stored := [each async for each in tenant.store.list(f"{keys.PENDING_LISTS}{list_id}/")]):
        return stored[0].key
    raise NotFound("no-such-list")


@asynccontextmanager
async def opened(tenant: Tenant, list_id: str) -> AsyncIterator[tuple[str, IO[bytes]]]:
    key = await pending_key(tenant, list_id)
    file = await tenant.store.open(key)
    if file is None:
        raise NotFound("no-such-list")
    with file:
        yield key, file


class FirstRows(NamedTuple):
    name: str  # of the list
    columns: Columns | None  # of the first table that has rows
    seeds: list[Seed] = []
    rejected: list[Rejected] = []
    is_whole: bool = True
    error: Notice | None = None  # that refuses the list


async def first_rows(tenant: Tenant, list_id: str, options: JobOptions, limit: int, rows_are: RowKind) -> FirstRows:
    async with opened(tenant, list_id) as (key, file):
        name, tables = key.rpartition("/")[2], list[Columns]()
        reading = read_seeds(
            cast(BinaryIO, file),
            column=options.column,
            label_columns=options.label_columns,
            on_table=tables.append,
            rows_are=rows_are,
        )
        try:
            rows = list(islice(reading, 1))
            columns = tables[-1] if tables else None
            rows += islice(reading, limit - 1)
            is_whole = next(reading, None) is None
        except SeedFileError as error:
            return FirstRows(name, tables[-1] if tables else None, error=error.notice)
        finally:
            del reading  # its readers let go of the file before that is closed
    seeds = [row for row in rows if isinstance(row, Seed)]
    return FirstRows(name, columns, seeds, [row for row in rows if isinstance(row, Rejected)], is_whole)


async def preview_pending(tenant: Tenant, list_id: str, options: JobOptions) -> Preview:
    rows, seeds = await first_rows(tenant, list_id, options, PREVIEW_ROWS, "domains"), dict[str, Seed]()
    for seed in rows.seeds:
        seeds.setdefault(seed.domain, seed)
    duplicates = len(rows.seeds) - len(seeds)
    return Preview(rows.name, list(seeds.values()), duplicates, rows.rejected, rows.is_whole, rows.error, rows.columns)


async def rejected_rows(tenant: Tenant, key: str, options: JobOptions) -> AsyncIterator[list[Rejected]]:
    """Read a stored list to its end, and give all that a sweep rejects of it. A refused file gives its cause last."""
    file = await tenant.store.open(key)
    if file is None:
        raise NotFound("no-such-seed-file/changed")
    with file:
        rows = read_seeds(cast(BinaryIO, file), column=options.column, label_columns=options.label_columns)
        try:
            for some in batched(rows, ROWS_AT_ONCE):
                yield [row for row in some if isinstance(row, Rejected)]
                await asyncio.sleep(0)
        except SeedFileError as error:
            yield [Rejected("the whole file", "", str(error), notice=error.notice)]
        finally:
            del rows  # its readers let go of the file before that is closed


async def copy_to_seeds(tenant: Tenant, list_id: str, column: str | None) -> str:
    """Copy a pending list under raw/, and give the seed file's key."""
    async with opened(tenant, list_id) as (own_key, file):
        key = content_key(file, [own_key.rpartition("/")[2]], column)
        await upload_once(tenant, key, file)
    return key


async def note_started(tenant: Tenant, list_id: str, job_id: str) -> None:
    """Remember a list's job. The list stays for its day, so that its page still works for someone who goes back."""
    await tenant.save(_started_key(list_id), StartedList(job_id=job_id))


async def started_job(tenant: Tenant, list_id: str) -> str | None:
    started = await tenant.load(_started_key(list_id), StartedList) if is_job_id(list_id) else None
    return started.job_id if started else None


def _started_key(list_id: str) -> str:
    return f"{keys.PENDING_LISTS}{list_id}.started.json"
