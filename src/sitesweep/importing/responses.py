"""The HTTP response in a WARC record, as the web client would have given it."""

import re
from datetime import UTC, datetime
from io import BytesIO
from typing import NamedTuple

from fastwarc.warc import WarcRecord, WarcRecordType

from sitesweep import clock
from sitesweep.backends.web.download import read_headers
from sitesweep.collect.result import FetchResult, fault_of
from sitesweep.contracts.ids import to_ms
from sitesweep.importing.records import BadRecord
from sitesweep.ports import Response

HEAD_BYTES = 2**17
CRAWLERS_READ = 500 * 1024  # of a robots.txt, at least, by RFC 9309
CLOCK_ERROR_MS = 86_400_000  # a capture from further in the future would be its domain's latest for good

_HEAD = re.compile(rb"(?s)(?:HTTP/\S+ +1\d\d\b.*?\n\r?\n)*+HTTP/\S+ +([2-9]\d\d)\b.*?(\n\r?\n|\Z)")
_CHUNK_START = re.compile(rb"(?:\A|\r?\n)([0-9a-fA-F]{1,15})[ \t]*+(?:;[^\n]*+)?\r?\n")
_FINAL_DOT = re.compile(r"^(https?://[^/:]+)\.(?=[:/])")
# The reader takes a digest in any other spelling for a wrong one.
_CHECKED_DIGEST = re.compile(r"sha1:([A-Z2-7]{32}|[0-9a-f]{40})|sha256:([A-Z2-7]{52}====|[0-9a-f]{64})")


class Capture(NamedTuple):
    url: str
    at: int  # in milliseconds
    status: int | None  # None in a revisit without headers, and in what is no HTTP
    fault: str | None  # as `fault_of` judges it
    location: str
    encoding: str
    body: bytes | None  # of a 2xx. None if the archiver cut it short, or in a revisit, which has its digest
    digest: str | None

    def result(self) -> FetchResult:
        headers = {"location": self.location, "content-encoding": self.encoding}
        response = Response(self.status, headers, body=BytesIO(self.body) if self.body else None)
        return FetchResult(self.url, response, self.fault, at=self.at / 1000)


def capture_of(record: WarcRecord, url: str, limit: int) -> Capture:
    """Keeps `limit` bytes of the body. Raises `BadRecord`."""
    fields, size, at = record.headers, record.content_length, _time_of(record)
    most = 2 * limit + HEAD_BYTES  # room for the chunks' framing
    is_revisit, digest = record.record_type == WarcRecordType.revisit, fields.get("WARC-Payload-Digest")
    # wget gives a revisit the digest of an empty block.
    has_digest = not is_revisit and _CHECKED_DIGEST.fullmatch(fields.get("WARC-Block-Digest") or "")
    if size <= most and has_digest and not record.verify_block_digest():
        raise BadRecord
    block = record.reader.read(min(size, most))
    head = _HEAD.match(block, 0, HEAD_BYTES)
    if head is None and is_revisit:
        return Capture(url, at, None, None, "", "", None, digest)
    if head is None:
        return Capture(url, at, None, "bad-response", "", "", b"", None)
    response = Response(int(head[1]))
    read_headers([head[0]], response)
    if response.status == 304:  # it says only that the crawler had the file already
        return Capture(url, at, 304, None, "", "", None, None)
    has_no_body = is_revisit or response.status == 204
    body, is_whole = (b"", True) if has_no_body else _without_framing(block[head.end() :], response.headers)
    was_cut = not is_revisit and ("WARC-Truncated" in fields or "WARC-Segment-Number" in fields or not head[2])
    was_cut = was_cut or response.status == 206
    if size > most or len(body) > limit or (was_cut and len(body) >= CRAWLERS_READ):
        response.fault, was_cut = "limit", False
    elif not is_whole:
        response.fault = "truncated"
    response.body = BytesIO(body)
    result = FetchResult(url, response, fault_of(response))
    kept = b"" if not result.has_content else None if is_revisit or was_cut else body[: limit + 1]
    location, encoding = (response.headers.get(name, "") for name in ("location", "content-encoding"))
    return Capture(url, at, response.status, result.fault, location, encoding, kept, None if was_cut else digest)


def without_dot(url: str) -> str:
    """A host with a final dot is the same site."""
    return _FINAL_DOT.sub(r"\1", url) if "./" in url or ".:" in url else url


def _time_of(record: WarcRecord) -> int:
    try:
        moment = datetime.fromisoformat(record.headers.get("WARC-Date") or "")
    except ValueError:
        raise BadRecord from None
    at, now = to_ms(moment if moment.tzinfo else moment.replace(tzinfo=UTC)), clock.now_ms()
    if not 0 < at < now + CLOCK_ERROR_MS:
        raise BadRecord
    return min(at, now)


def _without_framing(body: bytes, headers: dict[str, str]) -> tuple[bytes, bool]:
    """Also gives whether all of it is there. Some archives decode a body, and leave its headers as they were."""
    if "chunked" in headers.get("transfer-encoding", "").lower() and (not body or _CHUNK_START.match(body)):
        return _without_chunks(body)
    length = headers.get("content-length", "")
    # A packed body that is cut shows it when it is unpacked, and a decoded one may be the shorter.
    may_be_decoded = bool(body) and headers.get("content-encoding", "").strip().lower() not in ("", "identity")
    is_told = length.isascii() and length.isdigit() and len(length) < 20 and not may_be_decoded
    return body, not (is_told and len(body) < int(length))


def _without_chunks(body: bytes) -> tuple[bytes, bool]:
    """A bare LF ends a line, as it does for libcurl. Python's HTTP parsers refuse that, or lose a byte to it."""
    pieces, at = [], 0
    while (start := _CHUNK_START.match(body, at)) and (size := int(start[1], 16)):
        at = min(start.end() + size, len(body))
        pieces.append(body[start.end() : at])
    return b"".join(pieces), start is not None
