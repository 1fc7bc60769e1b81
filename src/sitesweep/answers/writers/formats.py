"""Writes a table's rows in each format. Parquet and workbooks have modules of their own, loaded on first use."""

import asyncio
import csv
import io
import sys
from collections import Counter
from collections.abc import AsyncIterator, Callable, Iterable, Sequence
from contextlib import suppress
from importlib.util import find_spec
from typing import Any, Protocol

import msgspec
from msgspec import Struct

from sitesweep.answers.notes import missing_notices
from sitesweep.answers.rows import UrlColumns
from sitesweep.answers.tables.registry import batches, shape_of
from sitesweep.contracts.exports import ExportProgress, Query
from sitesweep.core.errors import Refused, Wording
from sitesweep.storage.tenant import Tenant

Cells = str | Sequence[str]  # a text for every line, or one for each

MEDIA_TYPES = {
    "jsonl": "application/x-ndjson",
    "csv": "text/csv; charset=utf-8",
    "txt": "text/plain; charset=utf-8",
    "parquet": "application/vnd.apache.parquet",
    "xlsx": "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
}
LINE_FORMATS = ("jsonl", "csv", "txt")  # their pieces can be written apart and joined
_LIBRARIES = {
    "parquet": ("pyarrow", "install Sitesweep with its `parquet` extra"),
    "xlsx": ("xlsxwriter", "install it"),
}
_WITHOUT_OPTIONS = Wording(lambda _: None)  # a file's reader has none to give
_FORMULA_STARTS = tuple("=+-@\t\r\n")


def json_lines(rows: UrlColumns) -> bytes:
    """Write the `urls` table straight from its columns, with the bytes that its rows would give."""
    urls, lastmods, changefreqs, priorities = rows.columns
    joined = "".join(urls)
    if len(msgspec.json.encode(joined)) != len(joined.encode()) + 2:
        urls = [_json(url)[1:-1] for url in urls]
    dates: list[Cells] = ['"', lastmods, '"']  # type: ignore[list-item]
    if not all(lastmods):
        dates = [[f'"{date}"' if date else "null" for date in lastmods]]
    return _lines(
        len(urls),
        *(f'{{"domain":{_json(rows.domain)},"url":"', urls, '","lastmod":', *dates),
        *(',"changefreq":', _cells(changefreqs, _json), ',"priority":', _cells(priorities, _json)),
        f',"sitemap":{_json(rows.sitemap)}}}\n',
    )


def csv_lines(rows: UrlColumns, cell: Callable[[Any], str]) -> bytes:
    """Write the `urls` table straight from its columns. A URL begins with its scheme, so it is no formula."""
    urls, lastmods, changefreqs, priorities = rows.columns
    if any(map("".join(urls).__contains__, ',"\r\n')):
        urls = ['"' + url.replace('"', '""') + '"' if any(map(url.__contains__, ',"\r\n')) else url for url in urls]
    return _lines(
        len(urls),
        *(cell(rows.domain), ",", urls, ",", [date or "" for date in lastmods], ","),
        *(_cells(changefreqs, cell), ",", _cells(priorities, cell), f",{cell(rows.sitemap)}\r\n"),
    )


def _json(value: object) -> str:
    return msgspec.json.encode(value).decode()


def _cells(values: Sequence[Any], write: Callable[[Any], str]) -> Cells:
    """Write a column of few distinct values, each only once."""
    if values.count(values[0]) == len(values):
        return write(values[0])
    return list(map({value: write(value) for value in set(values)}.__getitem__, values))


def _lines(count: int, *parts: Cells) -> bytes:
    line, columns = [""], {}
    for part in parts:
        if isinstance(part, str):
            line[-1] += part
        else:
            columns[len(line)] = part
            line += ["", ""]
    pieces = line * count
    for at, column in columns.items():
        pieces[at :: len(line)] = column
    return "".join(pieces).encode()


class Writer(Protocol):
    def start(self) -> bytes: ...

    def write(self, rows: Sequence[Struct]) -> bytes: ...

    def end(self, warnings: Sequence[str] = ()) -> Iterable[bytes]:
        """Give the rest of the file. Only a workbook has a place for `warnings`."""


class _Lines:
    def __init__(self, row: type[Struct], text_column: str) -> None:
        self._row, self._text_column = row, text_column

    def start(self) -> bytes:
        return b""

    def end(self, warnings: Sequence[str] = ()) -> Iterable[bytes]:
        return ()


class _JsonLines(_Lines):
    _encoder = msgspec.json.Encoder()

    def write(self, rows: Sequence[Struct]) -> bytes:
        return json_lines(rows) if isinstance(rows, UrlColumns) else self._encoder.encode_lines(rows)


class _Text(_Lines):
    def write(self, rows: Sequence[Struct]) -> bytes:
        if isinstance(rows, UrlColumns):
            return "\n".join([*rows.columns.urls, ""]).encode()
        column = self._text_column
        return "".join([f"{getattr(row, column)}\n" for row in rows]).encode()


class _Csv(_Lines):
    def start(self) -> bytes:
        return ",".join(self._row.__struct_fields__).encode() + b"\r\n"

    def write(self, rows: Sequence[Struct]) -> bytes:
        if isinstance(rows, UrlColumns):
            return csv_lines(rows, lambda value: _csv([[_cell(value), ""]]).removesuffix(",\r\n"))
        return csv_text(map(msgspec.structs.astuple, rows)).encode()


def csv_text(rows: Iterable[Iterable[object]]) -> str:
    return _csv(list(map(_cell, row)) for row in rows)


def _csv(rows: Iterable[list[object]]) -> str:
    text = io.StringIO()
    csv.writer(text).writerows(rows)
    return text.getvalue()


def _cell(value: object) -> object:
    if isinstance(value, str):
        return f"'{value}" if value.lstrip(" ").startswith(_FORMULA_STARTS) else value
    return msgspec.json.encode(value).decode() if isinstance(value, bool | dict | list | tuple | Struct) else value


def check_format(file_format: str) -> None:
    if file_format in LINE_FORMATS:
        return
    if sys.platform == "emscripten":
        raise Refused("format-unavailable/worker", format=file_format)
    library, cure = _LIBRARIES[file_format]
    if find_spec(library) is None:
        raise Refused("format-unavailable", format=file_format, library=library, cure=cure)


def is_available(file_format: str) -> bool:
    with suppress(Refused):
        check_format(file_format)
        return True
    return False


def writer_for(query: Query) -> Writer:
    shape = shape_of(query)
    return rows_writer(query.format, shape.row, shape.text_column)


def rows_writer(file_format: str, row: type[Struct], text_column: str) -> Writer:
    """`text_column` is the one that `txt` prints."""
    check_format(file_format)
    if file_format == "parquet":
        from sitesweep.answers.writers.parquet import ParquetWriter

        return ParquetWriter(row)
    if file_format == "xlsx":
        from sitesweep.answers.writers.workbook import WorkbookWriter

        return WorkbookWriter(row)
    if file_format == "jsonl":
        return _JsonLines(row, text_column)
    return _Csv(row, text_column) if file_format == "csv" else _Text(row, text_column)


async def export_bytes(
    tenant: Tenant, query: Query, notes: Counter[str], progress: ExportProgress | None = None
) -> AsyncIterator[bytes]:
    """Give a table's file in chunks. `notes` gathers what the rows cannot say, and `progress` counts them."""
    writer = writer_for(query)
    yield writer.start()
    async for batch in batches(tenant, query):
        notes.update(batch.notes)
        if progress:
            progress.rows = (progress.rows or 0) + len(batch.rows)
        # Even an empty chunk lets an export job show that it is alive, and see that it is cancelled.
        yield writer.write(batch.rows) if batch.rows else b""
    if query.format not in LINE_FORMATS:  # which have no end, and also run where there are no threads
        # Closing a workbook packs all its rows in one call.
        ending = iter(writer.end(list(map(_WITHOUT_OPTIONS.say, missing_notices(notes)))))
        while (chunk := await asyncio.to_thread(next, ending, None)) is not None:
            yield chunk
