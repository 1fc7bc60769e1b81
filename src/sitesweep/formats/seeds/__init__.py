"""Reads seed files: bytes in, one Seed or Rejected a row out.

This file takes off gzip and zip, and detects the format by its bytes. `text`, `json_rows`, `opml` and `workbook` each
turn one format into rows of text cells. `headers` and `columns` work out from the first rows what the columns mean.
`table` then reads every row, `cells` each cell, and `sources` what only a watch list's cells say. `parts` joins
sheets and zip members. `values` has the types that they share. `masking` makes the copy that is stored.
"""

import gzip
import io
import re
import struct
import sys
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import BinaryIO, cast

from sitesweep.formats.seeds import json_rows, opml, text
from sitesweep.formats.seeds.parts import read_parts
from sitesweep.formats.seeds.table import read_table, require_seed
from sitesweep.formats.seeds.text import split_rows
from sitesweep.formats.seeds.values import (
    Choice,
    Columns,
    NoDomainsError,
    Rejected,
    Results,
    RowKind,
    Seed,
    SeedFileError,
    printable,
    shown,
)

__all__ = ["Columns", "Rejected", "Seed", "SeedFileError", "read_seeds"]

MAX_LAYERS = 3
MAX_ZIP_MEMBERS = 10_000
MAX_ZIP_INDEX_SIZE = 8 << 20
MAX_DOCUMENT_SIZE = (24 if sys.platform == "emscripten" else 128) << 20  # a Worker has 128 MB in all

GZIP, ZIP = (b"\x1f\x8b",), (b"PK\x03\x04", b"PK\x05\x06")
NOT_STORED = b"Sitesweep did not store this file, since it may hold passwords and cannot be read:\n"

_OTHER_FORMATS = {
    rb"\xd0\xcf\x11\xe0": "an old or password-protected Office file; save it as xlsx or CSV, with no password",
    rb"\xfd7zXZ|BZh[1-9]1AY|\x28\xb5\x2f\xfd|7z\xbc\xaf|Rar!\x1a": "packed in an unsupported way; use gzip or zip",
    rb"(?s).{257}ustar[\0 ]": "a tar archive; unpack it, or use zip",
    rb"%PDF-|\{\\rtf|PAR1\x15|SQLite format|\x89PNG|\xff\xd8\xff": "a document, image or database; use CSV",
    rb"(?i)(\xef\xbb\xbf)?\s*<(\?xml|!doctype|html)": "a web page or XML; save the list as text, CSV or OPML",
    rb"(?:[^\0]\0){4}|(?:\0[^\0]){4}": "UTF-16 without a byte-order mark; save it as UTF-8",
}
_OFFICE_PARTS = {"[Content_Types].xml", "mimetype", "Index/Document.iwa"}
# What archivers add, and the notes that come with a published list.
_NOT_A_LIST = re.compile(r"(^|/)(__MACOSX/|\.[^./]|(readme|licen[cs]e)(\.\w+)?$|thumbs\.db$|desktop\.ini$)|/$", re.I)


def read_seeds(
    file: BinaryIO,
    *,
    column: str | None = None,
    label_columns: Sequence[str] = (),
    on_table: Callable[[Columns], None] | None = None,
    rows_are: RowKind = "domains",
) -> Iterator[Seed | Rejected]:
    """Yield the rows of a seekable file in order, duplicates included, and leave the file open.

    Columns are named by their header, in any letter case, or by their number from 1. SeedFileError refuses the whole
    file, and may come after some rows. `on_table` hears of each table's columns before its rows.
    """
    choice = Choice(column, tuple(label_columns), on_table, rows_are)
    if not isinstance(file, io.RawIOBase):
        yield from _read_any(file, choice)
        return
    # An unbuffered file may return fewer bytes than were asked for.
    buffered = io.BufferedReader(file)
    try:
        yield from _read_any(cast(BinaryIO, buffered), choice)
    finally:
        if not file.closed:
            buffered.detach()


def _read_any(file: BinaryIO, choice: Choice, layers: int = 0) -> Results:
    file.seek(0)
    head = file.read(text.HEAD_SIZE)
    if head.startswith(GZIP):
        return _read_gzip(file, choice, layers + 1)
    if head.startswith(ZIP):
        return _read_zip(file, choice, layers + 1)
    check_is_text(head)
    return require_seed(_read_text(file, head, choice))


def check_is_text(head: bytes) -> None:
    if head.startswith(NOT_STORED):
        raise NoDomainsError(printable(head.removeprefix(NOT_STORED)[:2000].decode(errors="replace")))
    if opml.looks_like_opml(head.decode("utf-8-sig", "replace")):
        return
    for signature, what in _OTHER_FORMATS.items():
        if re.match(signature, head) and not head.startswith(b"\0\0\xfe\xff"):
            raise NoDomainsError(f"no domain can be read: it is {what}")


def _read_text(file: BinaryIO, head: bytes, choice: Choice) -> Results:
    encoding = text.encoding_of(head)
    code_page = text.is_code_page(encoding)
    opening = head.decode(encoding, "replace").lstrip("\ufeff")
    if opml.looks_like_opml(opening):
        whole = _read_whole(file, "an OPML file", "CSV", opml.MAX_SIZE).decode(encoding, "replace")
        return opml.read_opml(whole.lstrip("\ufeff"), choice, code_page=code_page)
    if json_rows.looks_like_json_lines(opening):
        return json_rows.read_json_lines(text.read_lines(file, encoding), choice, code_page=code_page)
    if json_rows.looks_like_json(opening):
        data = _read_whole(file, "a JSON document", "JSON Lines or CSV")
        data = data if encoding == "utf-8" else data.decode(encoding, "replace").encode()
        return json_rows.read_json(data, choice, code_page=code_page)
    return read_table(split_rows(text.read_lines(file, encoding)), "line {}", choice, code_page=code_page)


def _read_whole(file: BinaryIO, what: str, instead: str, most: int | None = None) -> bytes:
    most = most or MAX_DOCUMENT_SIZE
    # Measured first, so that one read allocates just what is needed, or nothing for a file that is in memory.
    file.seek(0)
    size = 0
    while chunk := file.read(text.READ_SIZE):
        if (size := size + len(chunk)) > most:
            raise SeedFileError(f"{what} may be {most >> 20} MiB at most; use {instead} for a larger list")
    file.seek(0)
    return file.read(size)


def _read_gzip(file: BinaryIO, choice: Choice, layers: int) -> Results:
    with opened_gzip(file, layers) as unpacked:
        yield from _read_any(unpacked, choice, layers)


@contextmanager
def opened_gzip(file: BinaryIO, layers: int) -> Iterator[BinaryIO]:
    file.seek(0)
    with _unpacking("gzip", layers), gzip.GzipFile(fileobj=file, mode="rb") as unpacked:
        yield cast(BinaryIO, unpacked)


class _ZipSource:
    """Limits the size of a zip's index, which zipfile reads whole and turns into objects before any is counted."""

    def __init__(self, file: BinaryIO) -> None:
        self._file, self.is_indexed = file, False
        self.seek, self.tell, self.seekable = file.seek, file.tell, file.seekable

    def read(self, size: int = -1, /) -> bytes:
        if size > MAX_ZIP_INDEX_SIZE and not self.is_indexed:
            raise SeedFileError(
                f"the zip's index is larger than {MAX_ZIP_INDEX_SIZE >> 20} MiB; unpack it and give the folder"
            )
        return self._file.read(size)


def _read_zip(file: BinaryIO, choice: Choice, layers: int) -> Results:
    with opened_zip(file, layers) as archive:
        if is_workbook(archive):
            from sitesweep.formats.seeds.workbook import read_workbook

            yield from read_workbook(_read_whole(file, "a workbook", "CSV"), choice)
        else:
            read = partial(_read_member, archive, layers)
            yield from read_parts([(shown(each.filename), partial(read, each)) for each in lists_in(archive)], choice)


@contextmanager
def opened_zip(file: BinaryIO, layers: int) -> Iterator[zipfile.ZipFile]:
    source = _ZipSource(file)
    with _unpacking("zip", layers), zipfile.ZipFile(cast(BinaryIO, source)) as archive:
        source.is_indexed = True
        _check_members(archive.infolist())
        if _OFFICE_PARTS.intersection(archive.namelist()) and not is_workbook(archive):
            raise NoDomainsError("no domain can be read: it is an office document but not xlsx; save it as xlsx or CSV")
        yield archive


def is_workbook(archive: zipfile.ZipFile) -> bool:
    return "xl/workbook.xml" in archive.namelist()


def lists_in(archive: zipfile.ZipFile) -> list[zipfile.ZipInfo]:
    return [member for member in archive.infolist() if not _NOT_A_LIST.search(member.filename)]


def _check_members(members: list[zipfile.ZipInfo]) -> None:
    if len(members) > MAX_ZIP_MEMBERS:
        raise SeedFileError(f"the zip holds more than {MAX_ZIP_MEMBERS:,} files; unpack it and give the folder")
    for member in members:
        if member.flag_bits & 1:
            raise SeedFileError("the zip has a password; unpack it first")
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise SeedFileError("the zip is packed by a method other than deflate; unpack it first")
        # Seeking there would fail with an OSError, as if the disk were at fault.
        if not 0 <= member.header_offset < 1 << 40:
            raise zipfile.BadZipFile("a file lies outside it")


def _read_member(archive: zipfile.ZipFile, layers: int, member: zipfile.ZipInfo, choice: Choice) -> Results:
    with archive.open(member) as unpacked:
        yield from _read_any(cast(BinaryIO, unpacked), choice, layers)


@contextmanager
def _unpacking(kind: str, layers: int) -> Iterator[None]:
    """Refuse a file that is packed too often, or turns out to be damaged."""
    if layers > MAX_LAYERS:
        raise SeedFileError(f"packed in more than {MAX_LAYERS} layers of gzip or zip; unpack it")
    try:
        yield
    except (
        EOFError,
        NotImplementedError,
        OverflowError,
        ValueError,
        gzip.BadGzipFile,
        struct.error,
        zipfile.BadZipFile,
        zlib.error,
    ) as error:
        cause = shown(str(error)) or "it ends too soon"
        raise SeedFileError(f"the {kind} file is damaged or cut off ({cause}); fetch or pack it again") from None
