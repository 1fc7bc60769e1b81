"""What `watch` and `unwatch` are given: seed files, read whole, and handed to a client a batch at a time."""

import asyncio
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import BinaryIO, cast

from sitesweep.client.inputs import SeedInput
from sitesweep.client.protocol import Client
from sitesweep.contracts import keys
from sitesweep.contracts.jobs import JobOptions, Label, Listing, RejectedRow
from sitesweep.contracts.watches import MOST_AT_ONCE, WatchOptions
from sitesweep.errors import TooLarge
from sitesweep.formats.seeds import Rejected, SeedFileError, read_seeds
from sitesweep.pipeline.split import REJECTED_ROWS_KEPT, ROWS_PER_YIELD, path_labels
from sitesweep.pipeline.watch_list import Added
from sitesweep.queries.views import TroubledFile

MOST_DOMAINS = 1_000_000  # in one command
BATCH_ITEMS = 5000  # labels and sitemaps; more than these end a batch early, which bounds a request's size


@dataclass
class WatchList:
    listings: dict[str, Listing] = field(default_factory=dict)
    troubled_files: list[TroubledFile] = field(default_factory=list)  # by the user's names for them

    @property
    def id(self) -> str:
        return keys.digest("\n".join(sorted(self.listings)))[:12]


async def read_watch_list(
    client: Client, inputs: Sequence[SeedInput], options: JobOptions, most: int | None = None
) -> WatchList:
    """Merge each domain's rows. A file that is refused gives none."""
    found = WatchList()
    for each in inputs:
        trouble = TroubledFile(each.name, "done", None, 0)
        key = (each.path and client.key_of(each.path)) or keys.RAW + "/".join(map(keys.portable_name, each.inner_path))
        try:
            for domain, listing in (await _read(each, path_labels(key), options, trouble, most)).items():
                if (known := found.listings.setdefault(domain, listing)) is not listing:
                    known.labels += listing.labels
                    known.sitemaps += listing.sitemaps
        except SeedFileError as error:
            trouble = TroubledFile(each.name, "refused", str(error), 0)
        _check_size(found.listings, most)
        if trouble.error or trouble.rejected:
            found.troubled_files.append(trouble)
    return found


async def _read(
    seeds: SeedInput, labels: list[Label], options: JobOptions, trouble: TroubledFile, most: int | None
) -> dict[str, Listing]:
    listings: dict[str, Listing] = {}
    with seeds.open() as file:
        rows = read_seeds(cast(BinaryIO, file), column=options.column, label_columns=options.label_columns)
        for number, row in enumerate(rows):
            if number % ROWS_PER_YIELD == 0:
                _check_size(listings, most)
                await asyncio.sleep(0)  # lets Ctrl-C in
            if isinstance(row, Rejected):
                trouble.rejected += 1
                if trouble.rejected <= REJECTED_ROWS_KEPT:
                    trouble.rejected_rows.append(RejectedRow(position=row.position, value=row.value, reason=row.reason))
                continue
            listing = listings.get(row.domain)
            if listing is None:
                listing = listings[row.domain] = Listing(row.domain, [*labels])
            listing.labels += row.labels.items()
            listing.sitemaps += row.sitemaps
    return listings


def _check_size(listings: dict[str, Listing], most: int | None) -> None:
    if len(listings) > (most or MOST_DOMAINS):
        raise TooLarge(f"up to {most or MOST_DOMAINS:,} domains can be added at once; divide the list")


async def watch_all(client: Client, listings: Iterable[Listing], options: WatchOptions, list_id: str = "") -> Added:
    total = Added()
    for batch in _batches(listings):
        some = await client.watch(batch, options, list_id)
        total = Added(total.added + some.added, total.changed + some.changed, total.unchanged + some.unchanged)
        await asyncio.sleep(0)
    return total


async def unwatch_all(client: Client, listings: Iterable[Listing]) -> list[str]:
    """Gives those that were being watched."""
    stopped = []
    for batch in _batches(listings):
        stopped += await client.unwatch([each.domain for each in batch])
        await asyncio.sleep(0)
    return stopped


def _batches(listings: Iterable[Listing]) -> Iterator[list[Listing]]:
    batch, items = list[Listing](), 0
    for each in listings:
        batch.append(Listing(each.domain, list(dict.fromkeys(each.labels)), list(dict.fromkeys(each.sitemaps))))
        items += len(batch[-1].labels) + len(batch[-1].sitemaps)
        if len(batch) == MOST_AT_ONCE or items >= BATCH_ITEMS:
            yield batch
            batch, items = [], 0
    if batch:
        yield batch
