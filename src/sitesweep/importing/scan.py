"""Reading the list and the WARC files into the import's database."""

import asyncio
from collections.abc import Callable, Sequence
from functools import partial
from itertools import islice
from typing import BinaryIO, NamedTuple, cast

from fastwarc.warc import WarcRecord, WarcRecordType

from sitesweep import clock
from sitesweep.client.inputs import SeedInput
from sitesweep.collect.fetcher import MAX_REDIRECTS
from sitesweep.contracts import keys
from sitesweep.contracts.imports import DAMAGED, NOT_ROBOTS, OUTSIDE, REJECTED
from sitesweep.contracts.jobs import JobOptions
from sitesweep.errors import Refused
from sitesweep.formats.domains import is_plain_domain
from sitesweep.formats.seeds import Seed, SeedFileError, read_seeds
from sitesweep.formats.urls import request_url
from sitesweep.importing.captures import SMALL_BODY, Captures
from sitesweep.importing.files import WarcFile
from sitesweep.importing.listener import Listener
from sitesweep.importing.records import BadRecord, Damage, read_records, record_at
from sitesweep.importing.responses import Capture, capture_of, without_dot
from sitesweep.pipeline.split import ROWS_PER_YIELD, path_labels

ADDED_AT_ONCE = 100
COMMIT_SECONDS = 2
DAMAGE_TOLD = 20
MAX_URL_LENGTH = 8192
_ANSWERS = (WarcRecordType.response, WarcRecordType.revisit)


class _Kept(NamedTuple):
    capture: Capture
    site: str


class _Other(NamedTuple):
    url: str
    position: int
    cause: str


async def read_list(captures: Captures, inputs: Sequence[SeedInput], options: JobOptions) -> None:
    if not inputs or captures.is_done("list"):
        return
    for each in inputs:
        labels = path_labels(keys.RAW + "/".join(map(keys.portable_name, each.inner_path)))
        try:
            with each.open() as file:
                rows = read_seeds(cast(BinaryIO, file), column=options.column, label_columns=options.label_columns)
                while some := list(islice(rows, ROWS_PER_YIELD)):
                    seeds = [row for row in some if isinstance(row, Seed)]
                    captures.add_listed((seed.domain, [*labels, *seed.labels.items()]) for seed in seeds)
                    captures.counts[REJECTED] += len(some) - len(seeds)
                    await asyncio.sleep(0)  # lets Ctrl-C in
        except SeedFileError as error:
            raise Refused(f"{each.name}: {error}") from None
    captures.note_done("list")
    captures.commit()


class Scan:
    def __init__(self, captures: Captures, files: Sequence[WarcFile], limit: int, listener: Listener) -> None:
        self._captures, self._files, self._limit, self._listener = captures, files, limit, listener

    async def run(self, *, only_listed: bool) -> None:
        captures = self._captures
        if captures.is_done("scan"):
            return
        read, done, committed_at = partial(self._sort, only_listed), 0, clock.monotonic()
        total = sum(file.size for file in self._files)
        for number, file in enumerate(self._files):
            if not captures.is_done(file.fingerprint):
                await self._read_file(number, read, done, total)
                captures.note_done(file.fingerprint)
            done += file.size
            if clock.monotonic() - committed_at > COMMIT_SECONDS:
                captures.commit()
                committed_at = clock.monotonic()
        captures.commit()
        captures.index()
        await self._read_targets()
        captures.fill_revisits()
        captures.note_done("scan")
        captures.commit()

    async def _read_file(
        self, number: int, read: Callable[[WarcRecord], _Kept | _Other | None], done_bytes: int, total_bytes: int
    ) -> None:
        captures, file, kept = self._captures, self._files[number], list[_Kept]()
        with open(file.path, "rb") as stream:
            for step, found in enumerate(read_records(stream, read)):
                if isinstance(found, _Other):
                    captures.add_other(found.url, number, found.position)
                    captures.counts[found.cause] += 1
                elif isinstance(found, _Kept):
                    kept.append(found)
                    if len(kept) == ADDED_AT_ONCE or len(found.capture.body or b"") > SMALL_BODY:
                        captures.add(*kept)
                        kept.clear()
                elif found:
                    self._note_damage(file, found)
                if step % ROWS_PER_YIELD == 0:
                    self._listener.reading(done_bytes + stream.tell(), total_bytes)
                    await asyncio.sleep(0)
        captures.add(*kept)

    def _sort(self, only_listed: bool, record: WarcRecord) -> _Kept | _Other | None:
        if not (url := _url_of(record)):
            return _Other("", record.stream_pos, NOT_ROBOTS) if record.record_type in _ANSWERS else None
        _, _, site, path = url.split("/", 3)
        if path != "robots.txt" or not is_plain_domain(site.partition(":")[0]):
            return _Other(url, record.stream_pos, NOT_ROBOTS)
        if only_listed and not self._captures.is_listed(site):
            return _Other(url, record.stream_pos, OUTSIDE)
        return _Kept(capture_of(record, url, self._limit), site)

    def _note_damage(self, file: WarcFile, damage: Damage) -> None:
        self._captures.counts[DAMAGED] += 1
        if self._captures.counts[DAMAGED] <= DAMAGE_TOLD:
            rest = ", and nothing after it can be read" if damage.is_final else ""
            self._listener.warn(f"{file.name} is damaged near byte {damage.position:,}{rest}.")

    async def _read_targets(self) -> None:
        """Go back for the captures that were passed over, and that redirects lead to."""
        for _ in range(MAX_REDIRECTS):
            has_found = False
            for number, places in self._captures.missing_targets():
                has_found = True
                with open(self._files[number].path, "rb") as stream:
                    lost = {url for position, url in places if not self._read_at(stream, position, url)}
                    stream.seek(0)
                    # A file that was gzipped as a whole has no positions.
                    for found in read_records(stream, partial(self._target, lost)) if lost else ():
                        if isinstance(found, Capture):
                            self._captures.add((found, None))
                await asyncio.sleep(0)
            if not has_found:
                return

    def _read_at(self, stream: BinaryIO, position: int, url: str) -> bool:
        found = record_at(stream, position, partial(self._target, {url}))
        if found:
            self._captures.add((found, None))
        return found is not None

    def _target(self, wanted: set[str], record: WarcRecord) -> Capture | None:
        url = _url_of(record)
        return capture_of(record, url, self._limit) if url and url in wanted else None


def _url_of(record: WarcRecord) -> str | None:
    """Of a response over HTTP. wget puts it in angle brackets."""
    if record.record_type not in _ANSWERS:
        return None
    written = record.headers.get("WARC-Target-URI")
    if not written:
        raise BadRecord
    url = request_url(written.strip("<>")) if len(written) <= MAX_URL_LENGTH else None
    return url and without_dot(url)
