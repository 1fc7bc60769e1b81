"""Reads the sheets of an xlsx workbook, after measuring what it expands to.

The native reader allocates each sheet's whole rectangle, copies a shared string into every cell that uses it, and a
path into every sheet. If it runs out of memory it aborts the process, which no `except` can catch. So it gets only
what `measured_copy` has found to be within the limits.
"""

import io
import re
import zipfile
from array import array
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache, partial
from typing import Any
from xml.parsers import expat

from sitesweep.formats.passwords import masked_rows
from sitesweep.formats.seeds.parts import read_parts
from sitesweep.formats.seeds.table import read_table, require_seed
from sitesweep.formats.seeds.values import Choice, NoDomainsError, Results, Row, SeedFileError, shown

MAX_UNPACKED_SIZE = 1 << 30
MAX_TEXT_SIZE = 1 << 30
MAX_CELLS = 30_000_000
MAX_SHEETS = 10_000
MAX_PATHS_SIZE = 128 << 20
MAX_DEPTH = 100
MAX_NAMES = 10_000  # distinct ones, of elements and attributes
MAX_TAG_SIZE = 16 << 20

_CHUNK_SIZE = 1 << 20
_NEEDED = re.compile(
    r"(xl|_rels)[/\\](?!pivotCache|calcChain|drawings|externalLinks|customData).*\.(xml|rels)|\[Content_Types\]\.xml",
    re.I,
)
# Only sizes matter here. The reader forgives control characters and bad UTF-8, and expat would not.
_TO_ASCII = bytes(byte if byte in b"\t\n\r" or (32 <= byte < 127 and byte != ord("&")) else 95 for byte in range(256))
_DIGITS = "0123456789"
_UNCLEAR = MAX_CELLS  # in place of the number of a shared string, when the reader might take any


def read_workbook(data: bytes, choice: Choice) -> Results:
    try:
        from python_calamine import CalamineWorkbook
    except ImportError:
        raise SeedFileError("workbooks cannot be read here without python-calamine; save the sheet as CSV") from None
    measured = measured_copy(zipfile.ZipFile(io.BytesIO(data)))
    with _refusing_damage():
        workbook = CalamineWorkbook.from_filelike(measured)
    sheets = [
        (f'sheet "{shown(name)}"', partial(_read_sheet, workbook, index))
        for index, name in enumerate(workbook.sheet_names)
    ]
    return read_parts(sheets, choice)


def _read_sheet(workbook: Any, index: int, choice: Choice) -> Results:
    from python_calamine import SheetVisibleEnum

    if workbook.sheets_metadata[index].visible != SheetVisibleEnum.Visible:
        raise NoDomainsError("it is hidden, so no domain is taken from it")
    with _refusing_damage():
        sheet = workbook.get_sheet_by_index(index)
    if sheet.start is None:
        return iter(())
    return require_seed(read_table(_rows(sheet), "row {}", choice))


def _rows(sheet: Any) -> Iterator[Row]:
    # The library leaves out empty columns on the left, but --column counts from A.
    margin = [""] * sheet.start[1]
    with _refusing_damage():
        for number, values in enumerate(sheet.iter_rows(), 1):
            yield number, margin + [masked_rows(each) if isinstance(each, str) else _text(each) for each in values]


def _text(value: object) -> str:
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return str(value).lower()


@contextmanager
def _refusing_damage() -> Iterator[None]:
    try:
        yield
    except BaseException as error:
        # A panic in the library's Rust code is not an Exception, and its class cannot be imported.
        if not isinstance(error, Exception) and type(error).__name__ != "PanicException":
            raise
        raise damaged(error) from None


def damaged(cause: object) -> SeedFileError:
    return SeedFileError(f"the workbook is damaged ({shown(str(cause))}); save it again, or as CSV")


def needed_parts(archive: zipfile.ZipFile) -> list[zipfile.ZipInfo]:
    if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_SIZE:
        raise SeedFileError(f"the workbook unpacks to more than {MAX_UNPACKED_SIZE >> 30} GiB; save the sheet as CSV")
    return [archive.getinfo(name) for name in dict.fromkeys(archive.namelist()) if _NEEDED.fullmatch(name)]


def measured_copy(archive: zipfile.ZipFile) -> io.BytesIO:
    """Refuse a workbook that is too large, or else pack its XML anew.

    So the reader gets only what was measured: nothing that its own zip code finds beside that, and no ods or xlsb
    parts, which it would fall back to.
    """
    copy, parts = io.BytesIO(), []
    with zipfile.ZipFile(copy, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as packed:
        for member in needed_parts(archive):
            part = _Part()
            with archive.open(member) as source, packed.open(member.filename, "w") as target:
                for chunk in part.measuring(iter(partial(source.read, _CHUNK_SIZE), b"")):
                    target.write(chunk)
            parts.append(part)
    _check_sheets(parts)
    _check_text(parts)
    copy.seek(0)
    return copy


def _check_sheets(parts: list["_Part"]) -> None:
    sheets = max((part.sheets for part in parts), default=0)
    if sheets > MAX_SHEETS:
        raise SeedFileError(f"the workbook has more than {MAX_SHEETS:,} sheets; save the list as CSV")
    if any(sheets * part.longest_path > MAX_PATHS_SIZE for part in parts):
        raise damaged("the paths of its sheets are too long")


def _check_text(parts: list["_Part"]) -> None:
    tables = [part.string_sizes for part in parts if part.string_sizes]
    if len(tables) > 1:
        raise damaged("it has several tables of shared strings")
    for sizes in tables:
        known, longest = len(sizes), max(sizes)
        total = sum(sizes[number] if number < known else longest for part in parts for number in part.strings_used)
        if total > MAX_TEXT_SIZE:
            raise SeedFileError(
                f"the workbook's cells hold more than {MAX_TEXT_SIZE >> 30} GiB of text; "
                "delete the columns of long text, or save the sheet as CSV"
            )


class _Part:
    """One XML file. Any may be a sheet or the table of shared strings, whatever its name."""

    def __init__(self) -> None:
        self.string_sizes, self.strings_used = array("I"), array("I")
        self.sheets = self.longest_path = 0
        self._cells = self._height = self._width = self._column = self._claimed_strings = 0
        self._row = self._cell_row = 1
        self._open = [""]
        self._is_shared = False
        self._number = ""
        self._parser = expat.ParserCreate("utf-8")
        self._parser.buffer_text = True
        self._parser.StartElementHandler, self._parser.EndElementHandler = self._start, self._end
        self._parser.StartCdataSectionHandler = lambda: self._add_to_number("?")
        self._parser.StartDoctypeDeclHandler = self._refuse_doctype

    def measuring(self, chunks: Iterator[bytes]) -> Iterator[bytes]:
        """Pass each chunk on once it is known to keep the part within the limits."""
        size = 0
        try:
            for chunk in chunks:
                text = (chunk if size else chunk.removeprefix(b"\xef\xbb\xbf").lstrip()).translate(_TO_ASCII)
                size += len(text)
                self._parser.Parse(text)
                self._check(size)
                yield chunk
            self._parser.Parse(b"", True)
            self._check(size)
        except expat.ExpatError as error:
            raise damaged(error) from None
        finally:
            del self._parser  # its handlers refer back to this object

    def _check(self, size: int) -> None:
        if max(self._height * self._width, self._cells, len(self.string_sizes), self._claimed_strings) > MAX_CELLS:
            raise SeedFileError(
                f"a sheet spans more than {MAX_CELLS:,} cells; delete stray cells far from the table, or save it as CSV"
            )
        if len(self._open) > MAX_DEPTH or len(self._parser.intern) > MAX_NAMES:
            raise damaged("its XML is nested too deeply, or has too many names")
        if size - self._parser.CurrentByteIndex > MAX_TAG_SIZE:
            raise damaged(f"a tag of over {MAX_TAG_SIZE >> 20} MiB")

    def _start(self, name: str, attributes: dict[str, str]) -> None:
        if ":" in name:
            name = name.partition(":")[2]
        parent = self._open[-1]
        self._open.append(name)
        if parent == "c":
            self._start_content(name)
        elif name == "c" and parent == "row":
            self._is_shared = attributes.get("t") == "s"
            self._column += 1
            self._cell_row = self._row
            if place := attributes.get("r"):
                letters = place.rstrip(_DIGITS)
                self._column, self._cell_row = _column_number(letters), _number(place[len(letters) :])
        elif name == "row" and parent == "sheetData":
            if "r" in attributes:
                self._row = _number(attributes["r"])
        elif name == "sheet":
            self.sheets += 1
        elif name == "Relationship":
            self.longest_path = max([self.longest_path, *map(len, attributes.values())])
        elif name == "si" and parent == "sst":
            self.string_sizes.append(0)
            self._parser.CharacterDataHandler = self._add_to_string
        elif name in ("sst", "sheetData", "si") or (name in ("row", "c") and "sheetData" in self._open):
            # The reader does not mind where these stand, and would count differently.
            if len(self._open) != {"sst": 2, "sheetData": 3}.get(name):
                raise damaged(f"<{name}> is out of place")
            self._claimed_strings += _number(attributes.get("uniqueCount") or "0")

    def _start_content(self, name: str) -> None:
        if name in ("c", "row", "si", "sst", "sheetData", "sheet", "Relationship"):
            raise damaged(f"<{name}> is out of place")
        self._cells += name != "f"
        if self._cell_row > self._height:
            self._height = self._cell_row
        if self._column > self._width:
            self._width = self._column
        if name == "v" and self._is_shared:
            self._number = ""
            self._parser.CharacterDataHandler = self._add_to_number

    def _end(self, _: str) -> None:
        name = self._open.pop()
        if name == "v" and self._is_shared:
            self._parser.CharacterDataHandler = None
            number = self._number or "0"
            self.strings_used.append(int(number) if number.isdigit() and len(number) < 9 else _UNCLEAR)
        elif name == "row":
            self._row, self._column = self._row + 1, 0

    def _add_to_string(self, text: str) -> None:
        self.string_sizes[-1] += len(text)

    def _add_to_number(self, text: str) -> None:
        self._number = self._number[:9] + text

    def _refuse_doctype(self, *_: object) -> None:
        raise damaged("it has a document type declaration")


def _number(text: str) -> int:
    if not text.isdigit() or len(text) > 30:
        raise damaged(f'"{text[:100]}" is not a number')
    return int(text)


@lru_cache(maxsize=20_000)
def _column_number(letters: str) -> int:
    if not letters.isalpha() or len(letters) > 20:
        raise damaged(f'"{letters[:100]}" is not a column')
    number = 0
    for letter in letters.upper():
        number = number * 26 + ord(letter) - ord("A") + 1
    return number
