"""The work behind `seeds`: what each row of a list is taken for, by a sweep or by a watch."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from itertools import compress, islice
from typing import BinaryIO, cast

from sitesweep.apps.cli.result_commands import write_bytes
from sitesweep.core.batches import batched
from sitesweep.core.large_sets import Seen
from sitesweep.core.terminal import plain, say
from sitesweep.core.words import count
from sitesweep.formats.seeds import Rejected, Seed, SeedFileError, read_seeds
from sitesweep.formats.seeds.sources import spelt_like
from sitesweep.service.inputs import source_of
from sitesweep.sweeps.uploads import SeedInput

ROWS_AT_ONCE = 5000
ROWS_LOOKED_AT, SOURCES_SHOWN = 10_000, 20  # for the note on what a watch would take


async def print_rows(inputs: Sequence[SeedInput], column: str | None, *, as_sources: bool) -> int:
    """Gives the exit code."""
    seen, refused, rejected = Seen(), False, 0
    for each in inputs:
        try:
            with each.open() as opened:
                file = cast(BinaryIO, opened)
                rows = read_seeds(file, column=column, rows_are="sources" if as_sources else "domains")
                for some in batched(rows, ROWS_AT_ONCE):
                    lines = [_line(row) if as_sources else row.domain for row in some if isinstance(row, Seed)]
                    write_bytes("".join(f"{line}\n" for line in compress(lines, seen.first_sightings(lines))).encode())
                    bad = [row for row in some if isinstance(row, Rejected)]
                    say(*(f"Rejected {each.name}, {row.position}: {row.value!r}: {row.reason}" for row in bad))
                    rejected += len(bad)
                    await asyncio.sleep(0)  # lets Ctrl-C in
                if not as_sources:
                    _note_sources(each.name, file, column)
        except SeedFileError as error:
            say(f"Refused {each.name}: {error}")
            refused = True
    if rejected:
        say(count(rejected, "rejected row"))
    return int(refused)


def _line(row: Seed) -> str:
    """Give the name, the kind, the files and the patterns, with tabs between them."""
    source = source_of(row)
    lists = (" ".join(each) for each in (source.files, source.include, source.exclude))
    return "\t".join(map(plain, [source.name, spelt_like(row.url), *lists]))


def _note_sources(name: str, file: BinaryIO, column: str | None) -> None:
    """Name the first rows that mean less than their host to a watch, since the output hides that."""
    narrower: dict[str, str] = {}
    with suppress(SeedFileError):
        for row in islice(read_seeds(file, column=column, rows_are="sources"), ROWS_LOOKED_AT):
            if isinstance(row, Seed) and row.url:
                narrower[source_of(row).name] = spelt_like(row.url)
    if narrower:
        words = {"file": "a feed or sitemap", "path": "a section, a blog or a feed, by what it serves"}
        say(f"`run` takes those hosts. `watch` takes these rows of {name} as sources of their own:")
        say(*(f"  {source}: {words[kind]}" for source, kind in islice(narrower.items(), SOURCES_SHOWN)))
    if len(narrower) > SOURCES_SHOWN:
        say("  ... and more: --sources prints all")
