"""Cutting a seed file into parts. Nothing is sent until the whole file has proved readable.

A file of several parts is cut in the order of its names. Then the ledger writes few pages for a part, and a segment
holds domains that an export reads together.
"""

import asyncio
import heapq
import tempfile
from collections.abc import AsyncGenerator, AsyncIterator, Iterable, Iterator, Sequence
from contextlib import aclosing
from itertools import islice
from typing import IO, BinaryIO, cast
from urllib.parse import unquote

import msgspec

from sitesweep.contracts import keys
from sitesweep.contracts.jobs import JobOptions, Label, Listing, Part, RejectedRow, SeedFile, Split
from sitesweep.core.budget import Budget
from sitesweep.formats.seeds import Rejected, Seed, SeedFileError, read_seeds
from sitesweep.storage.tenant import Tenant
from sitesweep.sweeps.uploads import file_hash

PART_SIZE = 10_000
PART_ITEMS = 50_000  # labels and sitemaps; more than these end a part early, which bounds its memory
ROWS_PER_YIELD = 2_000
REJECTED_ROWS_KEPT = 100
SHEET_REPORTS_KEPT = 20  # beyond those, since they come last and each may stand for many rows
READ_BYTES = 2048  # of each run at a time; a list of 100 million has 10,000 runs


def path_labels(file_key: str) -> list[Label]:
    """Take labels from a key's folders: raw/country=sg/list.csv is labelled country=sg."""
    pairs = (folder.partition("=") for folder in file_key.split("/")[1:-1])
    labels = [(name, unquote(value)) for name, is_pair, value in pairs if name and is_pair]
    return [(name, value) for name, value in labels if value.isprintable()]


async def split_file(tenant: Tenant, job_id: str, file_key: str, options: JobOptions, *, is_sorted: bool) -> Split:
    """Cut a seed file into parts, or go on doing so. The split is finished unless the budget ran out."""
    key = keys.split(job_id, file_key)
    split = await tenant.load(key, Split)
    if split and split.finished:
        return split
    found = await tenant.store.head(file_key)
    file = SeedFile(key=file_key, size=found.size if found else 0, etag=found.etag if found else "")
    if split is None or split.file != file:
        split = Split(file=file)
    try:
        await _read(tenant, job_id, split, options, is_sorted)
    except SeedFileError as error:
        await tenant.store.delete([keys.part(job_id, file_key, file.etag, number) for number in range(split.parts)])
        split = Split(file=file, finished=True, error=str(error), notice=error.notice)
    await tenant.store.sync()
    await tenant.save(key, split)
    await tenant.store.sync()
    return split


async def _read(tenant: Tenant, job_id: str, split: Split, options: JobOptions, is_sorted: bool) -> None:
    file, limit = split.file, tenant.settings.upload_bytes
    if file.size > limit:
        raise SeedFileError(f"the file has {file.size:,} bytes, over the limit of {limit:,}; compress or divide it")
    source = await tenant.store.open(file.key)
    if source is None:
        raise SeedFileError("there is no such file")
    labels = path_labels(file.key) + list(options.labels.items())
    with source:
        budget = Budget(tenant.settings)
        split.sha256 = split.sha256 or await file_hash(source)
        rows = read_seeds(cast(BinaryIO, source), column=options.column, label_columns=options.label_columns)
        for _ in islice(rows, split.rows):
            pass  # an earlier slice has had these
        async with aclosing(_sorted(_parts(rows, split)) if is_sorted else _parts(rows, split)) as parts:
            async for listings in parts:
                part = Part(labels=labels, domains=listings)
                await tenant.save(keys.part(job_id, file.key, file.etag, split.parts), part)
                split.parts += 1
                split.listed += len(listings)
                budget.spend()
                if not is_sorted and budget.is_spent:
                    return
    split.finished = True


class _NewPart:
    def __init__(self) -> None:
        self._listings: dict[str, Listing] = {}
        self._said: set[tuple[str, Label | str]] = set()

    def add(self, domain: str, labels: Iterable[Label], sitemaps: Iterable[str]) -> bool:
        """Add a row, and give whether the part is full now."""
        listing = self._listings.get(domain)
        if listing is None:
            listing = self._listings[domain] = Listing(domain)
        for label in labels:
            if (domain, label) not in self._said:
                self._said.add((domain, label))
                listing.labels.append(label)
        for sitemap in sitemaps:
            if (domain, sitemap) not in self._said:
                self._said.add((domain, sitemap))
                listing.sitemaps.append(sitemap)
        return len(self._listings) == PART_SIZE or len(self._said) >= PART_ITEMS

    def take(self) -> list[Listing]:
        listings, self._listings, self._said = list(self._listings.values()), {}, set()
        return listings


async def _parts(rows: Iterator[Seed | Rejected], split: Split) -> AsyncGenerator[list[Listing], None]:
    """Group rows into parts, in the file's order. `split` counts a part's rows before it is given."""
    part = _NewPart()
    for row in rows:
        split.rows += 1
        if split.rows % ROWS_PER_YIELD == 0:
            await asyncio.sleep(0)
        if isinstance(row, Rejected):
            split.rejected += 1
            if len(split.rejected_rows) < REJECTED_ROWS_KEPT + (SHEET_REPORTS_KEPT if row.notice else 0):
                kept = RejectedRow(position=row.position, value=row.value, reason=row.reason, notice=row.notice)
                split.rejected_rows.append(kept)
        elif part.add(row.domain, row.labels.items(), row.sitemaps):
            yield part.take()
    if rest := part.take():
        yield rest


async def _sorted(parts: AsyncIterator[list[Listing]]) -> AsyncGenerator[list[Listing], None]:
    """Group the parts' domains anew, in the order of their names. A single part stays as it is."""
    first, listings = await anext(parts, None), await anext(parts, None)
    if first is None or listings is None:
        if first:
            yield first
        return
    with tempfile.TemporaryFile() as file:
        runs, part = SortedRuns(file), _NewPart()
        runs.add(first)
        del first
        while listings:
            runs.add(listings)
            listings = await anext(parts, None)
        for number, listing in enumerate(runs.merged()):
            if number % ROWS_PER_YIELD == 0:
                await asyncio.sleep(0)
            if part.add(listing.domain, listing.labels, listing.sitemaps):
                yield part.take()
    if rest := part.take():
        yield rest


class SortedRuns:
    """A merge sort in a temporary file. A listing is a line of JSON that begins with its name, so it sorts as bytes."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._ends = [0]

    def add(self, listings: Sequence[Listing]) -> None:
        self._file.write(b"\n".join([*sorted(map(msgspec.json.encode, listings)), b""]))
        self._ends.append(self._file.tell())

    def merged(self) -> Iterator[Listing]:
        runs = map(self._lines, self._ends, self._ends[1:])
        return map(msgspec.json.Decoder(Listing).decode, heapq.merge(*runs))

    def _lines(self, start: int, end: int) -> Iterator[bytes]:
        while start < end:
            self._file.seek(start)
            data = self._file.read(min(READ_BYTES, end - start))
            if not data.endswith(b"\n"):
                data += self._file.readline()
            start += len(data)
            yield from data.splitlines()
