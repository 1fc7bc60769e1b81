"""Tells from a body's first bytes how it is packed, and whether it is text at all."""

import re

from sitesweep.formats.compression.deflate import GZIP
from sitesweep.formats.compression.source import LayerError, Source
from sitesweep.formats.compression.streams import ZSTD_FRAME, unbrotli
from sitesweep.formats.deflate_library import zlib

HEAD = 4096  # Brotli's code tables come before its first output, and may be this long

_SHORT_HEAD = 512
_PADDING = b" \t\r\n\xef\xbb\xbf"
_BINARY = re.compile(rb"[\x00-\x08\x0e-\x1f]")
# Without NUL, which UTF-16 and padded files are full of.
_CONTROLS = bytes([*range(0x01, 0x09), *range(0x0E, 0x1A), *range(0x1C, 0x20)])
_OPENING = rb"(?i)<\?xml|<urlset|<sitemapindex|<rss|<feed|https?://|user-agent|sitemap:|#[\t\r\n -~]{16}"
_ROBOTS_LINE = rb"(?i)(?<![^\r\n])[ \t]*+(?:user-agent|disallow|allow|sitemap)[ \t]*+:"
_WIDE_MARKS = (b"\xff\xfe", b"\xfe\xff", b"\0\0\xfe\xff")


def compression_of(head: bytes, *, brotli_declared: bool) -> str | None:
    if ZSTD_FRAME.match(head):
        return "zstd"
    short = head[:_SHORT_HEAD]
    binary = _BINARY.search(short)
    # A script may print a blank line or a warning before its gzip output.
    if binary and head.startswith(GZIP, binary.start()):
        return "gzip"
    if _is_zlib(short, is_binary=bool(binary)):
        return "zlib"
    if binary and _is_bare_deflate(short):
        return "deflate"
    may_be_brotli = binary or (brotli_declared and not short.isascii())
    return "brotli" if may_be_brotli and _is_brotli(head, declared=brotli_declared) else None


def is_noise(data: bytes, *, declared_packed: bool) -> bool:
    """Whether bytes that no decoder takes are no text either, so that finding no rule in them proves nothing."""
    head = data[:HEAD]
    if head.startswith(_WIDE_MARKS):
        return False
    data = data.replace(b"\0", b"")  # UTF-16 without a mark
    # A tenth of packed bytes are controls. A stray one in a short text is not enough.
    is_binary = len(head) - len(head.translate(None, _CONTROLS)) > 1 + len(head) // 50
    if not declared_packed:
        return is_binary and not re.search(_ROBOTS_LINE, data)
    is_undecodable = 3 * head.decode(errors="replace").count("\ufffd") > len(head)
    # Text in an old code page does not decode either, but has words or tags in ASCII.
    return is_binary or (is_undecodable and not re.search(_ROBOTS_LINE + rb"|\A\s*[#<]|https?://", data))


def _is_zlib(head: bytes, *, is_binary: bool) -> bool:
    if len(head) < 3 or head[0] & 0x8F != 8 or head[1] & 0x20 or int.from_bytes(head[:2]) % 31:
        return False
    # Words such as "HK" and "x^" are valid zlib headers too.
    trial = zlib.decompressobj(-zlib.MAX_WBITS)
    try:
        checksum = zlib.adler32(trial.decompress(head[2:])).to_bytes(4, "big")
    except zlib.error:
        return False
    return is_binary or trial.unused_data.startswith(checksum)


def _is_bare_deflate(head: bytes) -> bool:
    """Recognise deflate data with no header, as some servers send, by what comes out of it."""
    try:
        return _opens_a_known_file(zlib.decompressobj(-zlib.MAX_WBITS).decompress(head, _SHORT_HEAD))
    except zlib.error:
        return False


def _is_brotli(head: bytes, *, declared: bool) -> bool:
    """Brotli has no signature, so unless a header names it, it too is known by what comes out."""
    try:
        start = next(unbrotli(Source([head])), b"")
    except LayerError:
        return False
    return declared or _opens_a_known_file(start)


def _opens_a_known_file(start: bytes) -> bool:
    return bool(re.match(_OPENING, start.lstrip(_PADDING)))
