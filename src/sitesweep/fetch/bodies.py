"""Reading what a site sent, and keeping it under the hash of its unpacked bytes."""

import asyncio
import hashlib
import heapq
from collections.abc import AsyncIterable, AsyncIterator, Iterable, Iterator
from contextlib import closing
from typing import Protocol

from sitesweep.contracts.records import Fetch, FileFetch, SitemapFetch
from sitesweep.core.batches import keep_in_step
from sitesweep.core.errors import Damaged
from sitesweep.fetch.limits.memory import UNCOUNTED, MemoryShare
from sitesweep.fetch.result import PIECE, FetchResult
from sitesweep.formats.compression import Unpacked, is_noise
from sitesweep.formats.decoders import zlib
from sitesweep.formats.problems import Problem
from sitesweep.formats.sitemaps import Entry, SitemapSurvey
from sitesweep.formats.sitemaps.checks import breaches_of
from sitesweep.formats.sitemaps.opening import legacy_charset
from sitesweep.storage.archive import BodyKind

MAX_CHILDREN = 50_000  # of one index, as in the sitemap protocol; the newest are kept
SITEMAP_BYTES = 1000  # of memory, for each that a visit knows of
MOST_COMPARED = 4 * 2**20  # bytes that are hashed without letting other visits run
READING_BYTES = 8 * 2**20  # of memory, while a large body is read


class BodyStore(Protocol):
    """A visit's writer, or a poll's."""

    def body_key(self, domain: str, kind: BodyKind, sha256: str) -> str: ...

    async def add_body(self, fetch: Fetch, data: bytes) -> None: ...

    async def add_large_body(self, key: str, chunks: AsyncIterable[bytes]) -> None: ...

    async def body(self, fetch: Fetch) -> bytes: ...


class Bodies:
    """One domain's bodies. `stored` names those that its previous record shows to be there."""

    def __init__(self, archive: BodyStore, domain: str, stored: set[str], memory: MemoryShare) -> None:
        self.archive, self._domain, self._stored, self.memory = archive, domain, stored, memory
        self._sitemaps_with_room = 0
        self._loaded: set[str] = set()

    def read_text(self, result: FetchResult, fetch: Fetch, limit: int) -> bytes:
        """Give the unpacked body, or nothing if the answer has no content, and close the result."""
        with closing(result):
            if not result.has_content:
                return b""
            unpacked = result.unpacked(limit)
            data = b"".join(unpacked)
        _note_unpacking(fetch, unpacked, limit)
        # A robots.txt is text whatever its headers say; another file may be anything.
        if not isinstance(fetch, FileFetch) and is_noise(data, declared_packed=False):
            fetch.fault = fetch.fault or "truncated"
            fetch.problems.append(Problem("compression-unknown", "it is not text"))
            return b""
        if fetch.fault:
            # Half a line could be a different rule.
            data = data[: max(data.rfind(b"\n"), data.rfind(b"\r")) + 1]
        return data

    async def keep_text(self, fetch: Fetch, data: bytes, kind: BodyKind) -> None:
        fetch.body_key = self.archive.body_key(self._domain, kind, hashlib.sha256(data).hexdigest())
        fetch.size = len(data)
        # To look costs less than to store, and a body that has been lost is stored again.
        if fetch.body_key in self._stored and fetch.body_key not in self._loaded:
            await self.load(fetch)
        if fetch.body_key not in self._stored:
            await self.archive.add_body(fetch, data)

    async def load(self, earlier: Fetch) -> bytes | None:
        """Give a stored body, or None if it is lost."""
        if earlier.body_key is None:
            return None
        self._loaded.add(earlier.body_key)
        try:
            return await self.archive.body(earlier)
        except Damaged:
            self._stored.discard(earlier.body_key)
            return None

    def repeats(self, result: FetchResult, last: SitemapFetch) -> bool:
        """Whether an answer has the very bytes of the last read, which a hash tells much sooner than a survey."""
        charset = legacy_charset(result.response.headers.get("content-type", ""))
        is_alike = (result.url, charset) == (last.location, last.charset) and not (result.fault or last.fault)
        if not is_alike or last.size > MOST_COMPARED or last.body_key not in self._stored:
            return False
        unpacked, digest = result.unpacked(last.size + 1), hashlib.sha256()
        for piece in unpacked:
            digest.update(piece)
        return (
            not unpacked.cut_off and self.archive.body_key(self._domain, "sitemap", digest.hexdigest()) == last.body_key
        )

    async def keep_sitemap(self, result: FetchResult, fetch: SitemapFetch, limit: int) -> list[Entry]:
        """Survey the body, and store it if it is a sitemap. Gives an index's children."""
        fetch.charset = legacy_charset(result.response.headers.get("content-type", ""))
        unpacked, digest, survey = result.unpacked(limit), hashlib.sha256(), _Survey(fetch)
        size = taken = 0
        piece = b""
        try:
            for piece in unpacked:
                if not taken and size + len(piece) > UNCOUNTED:
                    taken = READING_BYTES if len(piece) >= PIECE or size else 4 * len(piece)
                    await self.memory.take(taken)
                await keep_in_step()  # and transfers run between pieces
                size += len(piece)
                digest.update(piece)
                await self._feed(survey, piece)
            _note_unpacking(fetch, unpacked, limit)
            children = survey.finish(fetch)
            if fetch.kind:
                fetch.body_key, fetch.size = self.archive.body_key(self._domain, "sitemap", digest.hexdigest()), size
                if fetch.body_key not in self._stored:
                    await keep_in_step()
                    content = [piece] if len(piece) == size else result.unpacked(limit)  # a long one is not held
                    await self._put(fetch, result.chunks() if unpacked.plain_gzip else _gzip(content), size)
        finally:
            self.memory.give_back(taken)
        await keep_in_step()
        return children

    async def _feed(self, survey: "_Survey", piece: bytes) -> None:
        if children := survey.feed(piece):
            await self.make_room_for_sitemaps(children)

    async def make_room_for_sitemaps(self, count: int) -> None:
        count = min(count, 2 * MAX_CHILDREN - self._sitemaps_with_room)  # a walk keeps no more
        self._sitemaps_with_room += count
        await self.memory.take(count * SITEMAP_BYTES)

    async def children_of(self, index: SitemapFetch) -> list[Entry] | None:
        """Those of a stored index; None if its body is gone."""
        data = await self.load(index)
        if data is None:
            return None
        survey = _Survey(index)
        for piece in Unpacked([data], index.size, stored=True):
            await self._feed(survey, piece)
            await asyncio.sleep(0)
        return survey.finish(SitemapFetch(url=index.url))

    async def _put(self, fetch: Fetch, packed: Iterable[bytes], size: int) -> None:
        if size <= 4 * PIECE:
            await self.archive.add_body(fetch, b"".join(packed))
        else:
            await self.archive.add_large_body(str(fetch.body_key), _yielding(packed))


class _Survey:
    def __init__(self, fetch: SitemapFetch) -> None:
        self._survey = SitemapSurvey(fetch.location, charset=fetch.charset)
        self._children: list[Entry] = []
        self._size = 0

    def feed(self, piece: bytes) -> int:
        """Gives how many more children it now holds."""
        before = len(self._children)
        self._size += len(piece)
        self._keep(self._survey.feed(piece))
        return len(self._children) - before

    def finish(self, fetch: SitemapFetch) -> list[Entry]:
        survey = self._survey
        fetch.cut = fetch.fault is not None
        self._keep(survey.close(cut_off=fetch.cut))
        fetch.kind = survey.kind
        if survey.kind is None:
            fetch.fault = fetch.fault or "not-a-sitemap"
            return []
        fetch.problems = fetch.problems + survey.problems
        fetch.fault = None if survey.complete else fetch.fault or "truncated"
        fetch.url_count, fetch.unclosed = survey.page_count, survey.unclosed
        fetch.breaches = breaches_of(survey, self._size)
        if survey.count - survey.page_count > MAX_CHILDREN:
            fetch.fault, fetch.unclosed = "limit", False
            fetch.problems.append(Problem("limit", f"only the newest {MAX_CHILDREN:,} children were considered"))
        return self._children

    def _keep(self, children: list[Entry]) -> None:
        self._children += children
        if len(self._children) > MAX_CHILDREN:
            self._children = heapq.nlargest(MAX_CHILDREN, self._children, key=lambda child: child.lastmod or "")


def _note_unpacking(fetch: Fetch, unpacked: Unpacked, limit: int) -> None:
    fetch.problems = fetch.problems + unpacked.problems
    if unpacked.over_limit:
        fetch.fault = "limit"
        fetch.problems.append(Problem("limit", f"only the first {limit:,} bytes were kept"))
    elif unpacked.cut_off:
        fetch.fault = fetch.fault or "truncated"


def _gzip(pieces: Iterable[bytes]) -> Iterator[bytes]:
    packer = zlib.compressobj(2, wbits=31, memLevel=5)  # a larger table costs more to clear than it saves
    yield from map(packer.compress, pieces)
    yield packer.flush()


async def _yielding(pieces: Iterable[bytes]) -> AsyncIterator[bytes]:
    for piece in pieces:
        yield piece
        await asyncio.sleep(0)
