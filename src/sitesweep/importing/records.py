"""Streaming a WARC file's records, and going on after damage."""

import gzip
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import BinaryIO, NamedTuple, TypeVar

from fastwarc.warc import ArchiveIterator, WarcRecord, WarcRecordType

SEARCH_BYTES = 2**16
_GZIP_START, _PLAIN_START = b"\x1f\x8b\x08", b"WARC/1."

_NO_TYPE = (WarcRecordType.no_type, WarcRecordType.unknown)

T = TypeVar("T")


class Damage(NamedTuple):
    position: int  # at or before it
    is_final: bool = False  # no record can be found after it


class BadRecord(Exception):
    pass


def read_records(file: BinaryIO, read: Callable[[WarcRecord], T]) -> Iterator[T | Damage]:
    """Give what `read` makes of each record from the file's position on. It may raise `BadRecord`."""
    start, size = file.tell(), file.seek(0, 2)
    counted = False  # one damaged record often shows twice: in itself, and where the next one should begin
    while start < size:
        file.seek(start)
        last, is_first = start, True
        try:
            for record in ArchiveIterator(file, parse_http=False, auto_decode="none"):
                last, is_first = record.stream_pos, False
                try:
                    found = _whole(record, read)
                    counted = False
                    yield found
                except BadRecord:
                    counted = True
                    yield Damage(last)
            if not counted:
                if _is_cut_short(file, last):
                    yield Damage(last, is_final=True)
                return
            start = _next_start(file, max(start, last) + 1)  # a wrong length may have taken in all the rest
        except OSError as error:
            if error.errno:  # the disk's, and not the format's
                raise
            start = _next_start(file, last + 1)
            if not counted:
                yield Damage(last, start == size)
            counted = not is_first


def record_at(file: BinaryIO, position: int, read: Callable[[WarcRecord], T]) -> T | None:
    file.seek(position)
    with suppress(OSError, BadRecord):
        for record in ArchiveIterator(file, parse_http=False, auto_decode="none", buffer_size=8192):
            return _whole(record, read)
    return None


def _whole(record: WarcRecord, read: Callable[[WarcRecord], T]) -> T:
    fields, size = record.headers, record.content_length
    if not (size or "Content-Length" in fields) or record.record_type in _NO_TYPE:
        raise BadRecord
    if len(fields.get_multiple("WARC-Type")) > 1:
        raise OSError("a head that broke off runs into the next record's")
    found = read(record)
    record.consume()
    if record.reader.tell() < size:
        raise BadRecord
    return found


def _is_cut_short(file: BinaryIO, last: int) -> bool:
    """The reader takes a gzip member that ends before its first byte of content for the file's end."""
    file.seek(last)
    try:
        with gzip.open(file) as unpacked:
            unpacked.seek(0, 2)
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        return isinstance(error, EOFError)
    return False


def _next_start(file: BinaryIO, position: int) -> int:
    """Give the next place where a record may begin, or else the file's size."""
    file.seek(0)
    head = file.read(SEARCH_BYTES)
    mark = _PLAIN_START if b"WARC-Type" in head and not head.startswith(_GZIP_START) else _GZIP_START
    while True:
        file.seek(position)
        piece = file.read(SEARCH_BYTES)
        if (at := piece.find(mark)) >= 0:
            return position + at
        if len(piece) < SEARCH_BYTES:
            return file.seek(0, 2)
        position += SEARCH_BYTES - len(mark)
