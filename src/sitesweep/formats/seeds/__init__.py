"""Reads seed files: bytes in, one Seed or Rejected a row out.

`packing` takes off gzip and zip, and detects the format, and `text` decodes it. `delimited`, `json_rows` and `workbook`
each turn one format into rows of text cells; `workbook_size` guards the native reader. `headers` and `columns` work out
from the first rows what the columns mean. `table` then reads every row, and `cells` each cell. `parts` joins sheets and
zip members. `values` has the types that they share.
"""

import io
from collections.abc import Callable, Iterator, Sequence
from typing import BinaryIO, cast

from sitesweep.formats.seeds.packing import read_any
from sitesweep.formats.seeds.values import Choice, Columns, Rejected, Seed, SeedFileError

__all__ = ["Columns", "Rejected", "Seed", "SeedFileError", "read_seeds"]


def read_seeds(
    file: BinaryIO,
    *,
    column: str | None = None,
    label_columns: Sequence[str] = (),
    on_table: Callable[[Columns], None] | None = None,
) -> Iterator[Seed | Rejected]:
    """Yield the rows of a seekable file in order, duplicates included, and leave the file open.

    Columns are named by their header, in any letter case, or by their number from 1. SeedFileError refuses the whole
    file, and may come after some rows. `on_table` hears of each table's columns before its rows.
    """
    choice = Choice(column, tuple(label_columns), on_table)
    if not isinstance(file, io.RawIOBase):
        yield from read_any(file, choice)
        return
    # An unbuffered file may return fewer bytes than were asked for.
    buffered = io.BufferedReader(file)
    try:
        yield from read_any(cast(BinaryIO, buffered), choice)
    finally:
        if not file.closed:
            buffered.detach()
