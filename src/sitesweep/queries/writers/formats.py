"""Rows to bytes."""

import asyncio
import csv
import io
import sys
from collections import Counter
from collections.abc import AsyncIterator, Iterable, Sequence
from contextlib import suppress
from importlib.util import find_spec
from typing import Protocol

import msgspec
from msgspec import Struct

from sitesweep.contracts.exports import ExportProgress, Query
from sitesweep.errors import Refused
from sitesweep.queries.rows import UrlColumns
from sitesweep.queries.tables import batches, shape_of
from sitesweep.queries.writers.url_lines import csv_lines, json_lines
from sitesweep.tenant import Tenant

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
_FORMULA_STARTS = tuple("=+-@\t\r\n")


class Writer(Protocol):
    def start(self) -> bytes: ...

    def write(self, rows: Sequence[Struct]) -> bytes: ...

    def end(self) -> Iterable[bytes]: ...


class _Lines:
    def __init__(self, query: Query) -> None:
        self._shape = shape_of(query)

    def start(self) -> bytes:
        return b""

    def end(self) -> Iterable[bytes]:
        return ()


class _JsonLines(_Lines):
    _encoder = msgspec.json.Encoder()

    def write(self, rows: Sequence[Struct]) -> bytes:
        return json_lines(rows) if isinstance(rows, UrlColumns) else self._encoder.encode_lines(rows)


class _Text(_Lines):
    def write(self, rows: Sequence[Struct]) -> bytes:
        if isinstance(rows, UrlColumns):
            return "\n".join([*rows.columns.urls, ""]).encode()
        column = self._shape.text_column
        return "".join([f"{getattr(row, column)}\n" for row in rows]).encode()


class _Csv(_Lines):
    def start(self) -> bytes:
        return ",".join(self._shape.row.__struct_fields__).encode() + b"\r\n"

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
        raise Refused(f"a Worker cannot write {file_format}; use jsonl, csv or txt")
    library, cure = _LIBRARIES[file_format]
    if find_spec(library) is None:
        raise Refused(f"{file_format} needs {library}: {cure}")


def is_available(file_format: str) -> bool:
    with suppress(Refused):
        check_format(file_format)
        return True
    return False


def writer_for(query: Query) -> Writer:
    check_format(query.format)
    if query.format == "parquet":
        from sitesweep.queries.writers.parquet import ParquetWriter

        return ParquetWriter(shape_of(query).row)
    if query.format == "xlsx":
        from sitesweep.queries.writers.workbook import WorkbookWriter

        return WorkbookWriter(shape_of(query).row)
    if query.format == "jsonl":
        return _JsonLines(query)
    return _Csv(query) if query.format == "csv" else _Text(query)


async def export_bytes(
    tenant: Tenant, query: Query, notes: Counter[str], progress: ExportProgress | None = None
) -> AsyncIterator[bytes]:
    """`progress` counts the rows."""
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
        ending = iter(writer.end())
        while (chunk := await asyncio.to_thread(next, ending, None)) is not None:
            yield chunk
