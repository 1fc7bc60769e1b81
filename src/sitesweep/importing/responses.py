"""The HTTP response in a WARC record, as the web client would have given it."""

import re
from contextlib import suppress
from datetime import UTC, datetime
from io import BytesIO
from typing import NamedTuple

import httptools
from fastwarc.warc import WarcRecord, WarcRecordType

from sitesweep import clock
from sitesweep.backends.web.download import read_headers
from sitesweep.collect.result import FetchResult, fault_of
from sitesweep.contracts.ids import to_ms
from sitesweep.importing.records import BadRecord
from sitesweep.ports import Response

HEAD_BYTES = 2**17
CLOCK_ERROR_MS = 86_400_000  # a capture from further in the future would be its domain's latest for good

_HEAD = re.compile(rb"(?s)(?:HTTP/\S+ +1\d\d\b.*?\n\r?\n)*+HTTP/\S+ +([2-9]\d\d)\b.*?(?:\n\r?\n|\Z)")
_CHECKED_DIGESTS = ("sha1:", "sha256:")


class Capture(NamedTuple):
    url: str
    at: int  # in milliseconds
    status: int | None
    fault: str | None  # as `fault_of` judges it
    location: str
    encoding: str
    body: bytes | None  # of a 2xx. None in a revisit, whose body is that of another capture with its digest
    digest: str | None

    def result(self) -> FetchResult:
        headers = {"location": self.location, "content-encoding": self.encoding}
        response = Response(self.status, headers, body=BytesIO(self.body) if self.body else None)
        return FetchResult(self.url, response, self.fault, at=self.at / 1000)


def capture_of(record: WarcRecord, url: str, limit: int) -> Capture:
    """Keeps `limit` bytes of the body. Raises `BadRecord`."""
    fields, size, at = record.headers, record.content_length, _time_of(record)
    most = 2 * limit + HEAD_BYTES  # room for the chunks' framing
    has_digest = (fields.get("WARC-Block-Digest") or "").startswith(_CHECKED_DIGESTS)
    if size <= most and has_digest and not record.verify_block_digest():
        raise BadRecord
    block = record.reader.read(min(size, most))
    head = _HEAD.match(block, 0, HEAD_BYTES)
    if head is None:
        return Capture(url, at, None, "bad-response", "", "", b"", None)
    response, is_revisit = Response(int(head[1])), record.record_type == WarcRecordType.revisit
    read_headers([head[0]], response)
    body, is_whole = (b"", True) if is_revisit else _without_framing(block[head.end() :], response.headers)
    if size > most or len(body) > limit or fields.get("WARC-Truncated") == "length":
        response.fault = "limit"
    elif not is_whole or "WARC-Truncated" in fields:
        response.fault = "truncated"
    response.body = BytesIO(body)
    result = FetchResult(url, response, fault_of(response))
    kept = b"" if not result.has_content else None if is_revisit else body[: limit + 1]
    location, encoding = (response.headers.get(name, "") for name in ("location", "content-encoding"))
    return Capture(url, at, response.status, result.fault, location, encoding, kept, fields.get("WARC-Payload-Digest"))


def _time_of(record: WarcRecord) -> int:
    try:
        moment = datetime.fromisoformat(record.headers.get("WARC-Date") or "")
    except ValueError:
        raise BadRecord from None
    at, now = to_ms(moment.replace(tzinfo=moment.tzinfo or UTC)), clock.now_ms()
    if not 0 < at < now + CLOCK_ERROR_MS:
        raise BadRecord
    return min(at, now)


def _without_framing(body: bytes, headers: dict[str, str]) -> tuple[bytes, bool]:
    """Also gives whether all of it is there. Some archives decode a body, and leave its headers as they were."""
    if "chunked" in headers.get("transfer-encoding", "").lower():
        chunks = _Chunks()
        with suppress(httptools.HttpParserError):
            parser = httptools.HttpResponseParser(chunks)
            parser.feed_data(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n" + body)
            return b"".join(chunks.pieces), chunks.is_complete
        return (b"".join(chunks.pieces), chunks.is_complete) if chunks.pieces or chunks.is_complete else (body, True)
    length = headers.get("content-length", "")
    is_told = length.isascii() and length.isdigit() and len(length) < 20 and "content-encoding" not in headers
    return body, not (is_told and len(body) < int(length))


class _Chunks:
    def __init__(self) -> None:
        self.pieces: list[bytes] = []
        self.is_complete = False

    def on_body(self, data: bytes) -> None:
        self.pieces.append(data)

    def on_message_complete(self) -> None:
        self.is_complete = True
