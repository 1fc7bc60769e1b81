"""Made-up web archives, in the form of Common Crawl's robots.txt files."""

import base64
import gzip
import hashlib
import uuid
from collections.abc import Iterable, Mapping
from pathlib import Path

JANUARY = "2025-01-15T12:00:00Z"


def digest(data: bytes) -> str:
    return "sha1:" + base64.b32encode(hashlib.sha1(data).digest()).decode()


def record(kind: str, block: bytes, fields: Mapping[str, str]) -> bytes:
    head = {
        "WARC-Type": kind,
        "WARC-Record-ID": f"<urn:uuid:{uuid.UUID(bytes=hashlib.md5(block + repr(fields).encode()).digest())}>",
        "Content-Length": str(len(block)),
        "WARC-Block-Digest": digest(block),
        **fields,
    }
    lines = ["WARC/1.0", *map(": ".join, head.items()), "", ""]
    return "\r\n".join(lines).encode() + block + b"\r\n\r\n"


def capture(
    url: str,
    body: str | bytes = b"",
    status: int = 200,
    *,
    at: str = JANUARY,
    headers: Mapping[str, str] | None = None,
    fields: Mapping[str, str] | None = None,
    kind: str = "response",
) -> bytes:
    """A bare domain stands for its robots.txt."""
    data, url = body.encode() if isinstance(body, str) else body, url if "/" in url else f"https://{url}/robots.txt"
    head = {"Content-Type": "text/plain", "Content-Length": str(len(data)), **(headers or {})}
    lines = [f"HTTP/1.1 {status} Status", *map(": ".join, head.items()), "", ""]
    own = {"WARC-Date": at, "WARC-Target-URI": url, "WARC-Payload-Digest": digest(data)}
    own["Content-Type"] = "application/http; msgtype=response"
    return record(kind, "\r\n".join(lines).encode() + data, own | dict(fields or {}))


def write_warc(path: Path, records: Iterable[bytes]) -> Path:
    """Each record is gzipped by itself if the name ends in .gz."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        for each in records:
            file.write(gzip.compress(each, mtime=0) if path.suffix == ".gz" else each)
    return path
