"""Seed files that wait to be confirmed. They lie outside raw/, so that no orchestration takes them."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import timedelta
from itertools import islice
from typing import IO, BinaryIO, NamedTuple, cast

from sitesweep import clock
from sitesweep.contracts import keys
from sitesweep.contracts.ids import is_job_id, new_job_id
from sitesweep.contracts.jobs import JobOptions
from sitesweep.errors import NotFound
from sitesweep.formats.passwords import masked_file
from sitesweep.formats.seeds import Columns, Rejected, Seed, SeedFileError, read_seeds
from sitesweep.pipeline.uploads import chunks_of, content_key, too_large, upload_once
from sitesweep.tenant import Tenant

KEPT_FOR = timedelta(days=1)
PREVIEW_ROWS = 20_000


class Preview(NamedTuple):
    name: str
    seeds: list[Seed]  # each domain's first row
    duplicates: int
    rejected: list[Rejected]
    is_whole: bool  # else it is of the first PREVIEW_ROWS rows
    error: str | None = None
    columns: Columns | None = None  # of the first table with domains


async def save_draft(tenant: Tenant, name: str, file: IO[bytes]) -> str:
    """Store a list, and give its id. Also removes drafts that were abandoned."""
    if file.seek(0, 2) > tenant.settings.upload_bytes:
        raise too_large(tenant.settings.upload_bytes)
    oldest = f"{keys.DRAFTS}{clock.now() - KEPT_FOR:%Y%m%d-%H%M%S}"  # ids sort by time
    await tenant.store.delete([found.key async for found in tenant.store.list(keys.DRAFTS) if found.key < oldest])
    draft_id = new_job_id()
    await tenant.store.put_stream(f"{keys.DRAFTS}{draft_id}/{keys.portable_name(name)}", masked_file(chunks_of(file)))
    return draft_id


@asynccontextmanager
async def opened(tenant: Tenant, draft_id: str) -> AsyncIterator[tuple[str, IO[bytes]]]:
    stored = (
        [found.key async for found in tenant.store.list(f"{keys.DRAFTS}{draft_id}/")] if is_job_id(draft_id) else []
    )
    file = await tenant.store.open(stored[0]) if stored else None
    if file is None:
        raise NotFound("this list is no longer waiting: it has been started, or it was left for over a day")
    with file:
        yield stored[0], file


async def preview_draft(tenant: Tenant, draft_id: str, options: JobOptions) -> Preview:
    async with opened(tenant, draft_id) as (key, file):
        name, tables = key.rpartition("/")[2], list[Columns]()
        reading = read_seeds(
            cast(BinaryIO, file), column=options.column, label_columns=options.label_columns, on_table=tables.append
        )
        try:
            rows = list(islice(reading, 1))
            columns = tables[-1] if tables else None
            rows += islice(reading, PREVIEW_ROWS - 1)
            is_whole = next(reading, None) is None
        except SeedFileError as error:
            return Preview(name, [], 0, [], True, str(error), tables[-1] if tables else None)
        finally:
            del reading  # its readers let go of the file before that is closed
    rejected, seeds = [row for row in rows if isinstance(row, Rejected)], dict[str, Seed]()
    for row in rows:
        if isinstance(row, Seed):
            seeds.setdefault(row.domain, row)
    return Preview(
        name, list(seeds.values()), len(rows) - len(rejected) - len(seeds), rejected, is_whole, None, columns
    )


async def copy_to_seeds(tenant: Tenant, draft_id: str, column: str | None) -> tuple[str, str]:
    """Copy a draft under raw/. Gives the draft's key and the seed file's."""
    async with opened(tenant, draft_id) as (draft_key, file):
        key = content_key(file, [draft_key.rpartition("/")[2]], column)
        await upload_once(tenant, key, file)
    return draft_key, key
