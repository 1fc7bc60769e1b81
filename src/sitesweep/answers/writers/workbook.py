"""Rows as an Excel workbook. Text is written as text, so no cell is ever a formula or a link."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import msgspec
import xlsxwriter
from msgspec import Struct

from sitesweep.answers.rows import TIME_COLUMNS
from sitesweep.core.errors import Refused

SHEET_ROWS = 1_048_576  # Excel's limit; more go on in another sheet
MAX_SHEETS = 5
CHUNK = 2**20


class WorkbookWriter:
    def __init__(self, row: type[Struct]) -> None:
        self._columns = row.__struct_fields__
        self._folder = TemporaryDirectory(ignore_cleanup_errors=True)
        self._path = Path(self._folder.name, "export.xlsx")
        self._book = xlsxwriter.Workbook(
            self._path, {"constant_memory": True, "tmpdir": self._folder.name, "use_zip64": True}
        )
        self._time = self._book.add_format({"num_format": "yyyy-mm-dd hh:mm:ss"})
        self._sheet: Any = None
        self._line = 0

    def start(self) -> bytes:
        if len(self._book.worksheets()) == MAX_SHEETS:
            raise Refused("too-many-rows", limit=MAX_SHEETS * (SHEET_ROWS - 1))
        self._sheet, self._line = self._book.add_worksheet(), 1
        self._sheet.freeze_panes(1, 0)
        self._sheet.set_column(0, len(self._columns) - 1, 22)
        self._sheet.write_row(0, 0, self._columns, self._book.add_format({"bold": True}))
        return b""

    def write(self, rows: Sequence[Struct]) -> bytes:
        for row in rows:
            if self._line == SHEET_ROWS:
                self.start()
            for column, value in enumerate(msgspec.structs.astuple(row)):
                if value is not None:
                    self._write_cell(column, value)
            self._line += 1
        return b""

    def _write_cell(self, column: int, value: object) -> None:
        if isinstance(value, bool | int | float):
            self._sheet.write(self._line, column, value)
        elif isinstance(value, str) and self._columns[column] in TIME_COLUMNS and value >= "1900-03":
            self._sheet.write_datetime(self._line, column, datetime.fromisoformat(value[:-1]), self._time)
        else:
            text = value if isinstance(value, str) else msgspec.json.encode(value).decode()
            # XlsxWriter would pass text that looks like its own rich-text markup into the file unescaped.
            self._sheet.write_string(self._line, column, f" {text}" if text.startswith("<r>") else text)

    def end(self, warnings: Sequence[str] = ()) -> Iterator[bytes]:
        if warnings:  # on a last sheet, so that programs still find the rows on the first
            sheet = self._book.add_worksheet("Incomplete")
            sheet.set_column(0, 0, 110)
            sheet.write_column(0, 0, warnings)
            sheet.set_tab_color("orange")
        with self._folder:
            self._book.close()
            with self._path.open("rb") as file:
                while chunk := file.read(CHUNK):
                    yield chunk
