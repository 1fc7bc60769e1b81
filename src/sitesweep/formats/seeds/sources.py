"""Reads what a row of a watch list says beyond its host: its own URL, and its patterns."""

import re
import unicodedata
from collections.abc import Iterable
from typing import Literal

from sitesweep.formats.identity import clean_url
from sitesweep.formats.seeds.cells import after_authority, own_sitemap, sitemap_url, without_brackets

MAX_URL_LENGTH = 1000  # its name is a key of the ledger
MAX_PATTERNS, MAX_PATTERN_LENGTH = 50, 200

_FEED_SCHEME = re.compile(r"\A(?:feed|rss):(?://)?(?=\w)", re.IGNORECASE)
_BETWEEN_PATTERNS = re.compile(r"[\s|]+|[,;](?=[\s/*]|$)")


def without_feed_scheme(name: str) -> str:
    """Take off the feed: with which a link opens a feed reader."""
    return _FEED_SCHEME.sub("", name)


def spelt_like(url: str | None) -> Literal["site", "file", "path"]:
    """Tell what the spelling of a source's URL suggests. A poll goes by what it serves."""
    return "site" if url is None else "file" if own_sitemap(url) else "path"


def own_url(name: str) -> str | None:
    """Give a row's URL, or None if it names only a host. Raises ValueError if it is not clear what it names."""
    name = unicodedata.normalize("NFC", name)  # macOS saves é as two characters, and sites do not
    rest, _, fragment = after_authority(name).strip().partition("#")
    if fragment.startswith(("/", "!")):
        raise ValueError("what follows the # is never sent to a site; give the section's feed, or the host alone")
    if rest in ("", "/"):
        return None
    if re.search(r"\s", rest) and not own_sitemap(name):
        raise ValueError("has a space in it; write %20 if that is a part of the URL")
    if rest.endswith(("...", "…")):
        raise ValueError("the URL is cut short")
    path, mark, query = rest.partition("?")
    path = re.sub(r"/+\**\Z", "/", path.replace("\\", "/"))  # /sport/* means the section too
    if "*" in path:
        raise ValueError("has a * in it; give the host alone, and the pattern in a column named include")
    host = name[: len(name) - len(after_authority(name))]
    url = clean_url(sitemap_url(host + path + mark + query)).removesuffix("?")
    if len(url) > MAX_URL_LENGTH:
        raise ValueError(f"a source's URL may have up to {MAX_URL_LENGTH:,} characters")
    if after_authority(url).lower() in ("/", "/robots.txt"):
        return None
    return re.sub(r"%[0-9a-f]{2}", lambda escape: escape[0].upper(), url, flags=re.IGNORECASE)


def patterns_in(cell: str) -> list[str]:
    """Give the patterns in a cell of the include or exclude column. Raises ValueError."""
    parts = (part.strip("\"'“”‘’") for part in _BETWEEN_PATTERNS.split(without_brackets(cell)))
    return checked_patterns(part for part in parts if part.strip("-–—"))


def checked_patterns(patterns: Iterable[str]) -> list[str]:
    """Give each once. Raises ValueError for a word such as "yes", which would quietly match nothing."""
    unique = list(dict.fromkeys(unicodedata.normalize("NFC", pattern) for pattern in patterns))
    if len(unique) > MAX_PATTERNS:
        raise ValueError(f"a source may have up to {MAX_PATTERNS} patterns of each kind")
    for pattern in unique:
        if len(pattern) > MAX_PATTERN_LENGTH:
            raise ValueError(f"a pattern may have up to {MAX_PATTERN_LENGTH} characters")
        if not pattern.isprintable() or "\ufffd" in pattern:
            raise ValueError("a pattern has characters that are not valid text")
        if not (pattern.startswith("/") or "*" in pattern):
            raise ValueError("a pattern starts with a / or has a *, as /news/* does")
    return unique
