"""Tables and the feed, as Python iterates them."""

from collections import Counter
from collections.abc import AsyncGenerator, AsyncIterator, Iterator
from typing import Any

import msgspec

from sitesweep.background import Source, Work, iterate, iterate_async
from sitesweep.client.following import left_out_line
from sitesweep.client.local import LocalClient
from sitesweep.contracts import exports
from sitesweep.contracts.events import FeedPage
from sitesweep.errors import SweepError
from sitesweep.logs import log
from sitesweep.queries.notes import in_words
from sitesweep.queries.tables import shape_of
from sitesweep.terminal import plain


class Table:
    """Rows as dicts, streamed anew by each `for` or `async for`. pandas, Polars and DuckDB take it as it is."""

    def __init__(self, source: Source, query: exports.Query) -> None:
        self._source, self._query = source, query

    def __repr__(self) -> str:
        return f"<Table {self._query.table}: {', '.join(shape_of(self._query).row.__struct_fields__)}>"

    def __iter__(self) -> Iterator[dict[str, Any]]:
        for rows in iterate(self._source, self._batches):
            yield from msgspec.to_builtins(rows)

    async def __aiter__(self) -> AsyncIterator[dict[str, Any]]:
        async for rows in iterate_async(self._source, self._batches):
            for row in msgspec.to_builtins(rows):
                yield row

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        try:
            from sitesweep.queries.writers.parquet import Columns
        except ImportError:
            raise SweepError("this needs pyarrow: install Sitesweep with its `parquet` extra") from None
        columns = Columns(shape_of(self._query).row)
        return columns.reader(iterate(self._source, self._batches)).__arrow_c_stream__(requested_schema)

    async def _batches(self, client: LocalClient) -> AsyncGenerator[list[msgspec.Struct], None]:
        rows, notes = list[msgspec.Struct](), Counter[str]()
        async for batch in client.table(self._query):
            rows += batch.rows
            notes.update(batch.notes)
            if len(rows) >= 2000:
                yield rows
                rows = []
        for line in in_words(notes, self._query):
            log.warning("%s", plain(line))
        yield rows


class Feed:
    """Events as dicts, read anew by each `for` or `async for`."""

    def __init__(self, source: Source, pages: Work[FeedPage]) -> None:
        self._source, self._pages = source, pages

    def __iter__(self) -> Iterator[dict[str, Any]]:
        for page in iterate(self._source, self._pages):
            yield from _events_of(page)

    async def __aiter__(self) -> AsyncIterator[dict[str, Any]]:
        async for page in iterate_async(self._source, self._pages):
            for event in _events_of(page):
                yield event


def _events_of(page: FeedPage) -> list[dict[str, Any]]:
    if page.unknown_rules:
        log.warning("%s", left_out_line(page.unknown_rules))
    return page.items
