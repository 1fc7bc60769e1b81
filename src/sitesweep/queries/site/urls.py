"""Going through one domain's URLs a page at a time, with a search."""

import asyncio
from typing import NamedTuple
from urllib.parse import quote

from sitesweep import clock
from sitesweep.collect.carry import is_unseen
from sitesweep.contracts.exports import Query
from sitesweep.contracts.records import Record
from sitesweep.ledger.results import Result
from sitesweep.queries.rows import UrlColumns, UrlRow
from sitesweep.queries.urls import load_source, page_reads, url_rows
from sitesweep.tenant import Tenant


class Place(NamedTuple):
    sitemap: int = 0
    entry: int = 0


class FoundUrls(NamedTuple):
    result: Result
    rows: list[UrlRow]
    place: Place | None  # where to go on from; None at the end
    total: int  # that its sitemaps list
    is_carried: bool  # some are from earlier reads
    unseen: list[str]  # why the site may list more, as codes


def _why_unseen(record: Record) -> list[str]:
    if not record.sitemaps:
        return [record.reason or "sitemaps-none"]
    # A guess that failed matters only while no sitemap has been found.
    counted = (each for each in record.sitemaps if not (each.is_missed_guess and record.sitemap_count))
    causes = (each.skipped or each.fault or "not-read" for each in counted if is_unseen(each))
    return list(dict.fromkeys(filter(None, [record.robots_fetch.fault, *causes])))


async def find_urls(
    tenant: Tenant, result: Result, search: str, start: Place, limit: int, seconds: float, *, carried: bool
) -> FoundUrls:
    """Up to `limit`, and fewer if the time runs out first."""
    started, record, rows = clock.monotonic(), await tenant.archive.record(result), list[UrlRow]()
    sitemaps, spellings = page_reads(record, carried=carried), {search.lower(), quote(search, "/:?&=%").lower()}

    def found(place: Place | None) -> FoundUrls:
        total = sum(max(read.url_count for read in reads) for reads in sitemaps)
        is_carried = carried and any(each.has_pages for each in record.carried)
        return FoundUrls(result, rows, place, total, is_carried, _why_unseen(record))

    for number, reads in enumerate(sitemaps[start.sitemap :], start.sitemap):
        first, at = start.entry if number == start.sitemap else 0, 0
        for batch in url_rows(await load_source(tenant, record, reads), Query(table="urls")):
            urls = batch.columns.urls if isinstance(batch, UrlColumns) else [row.url for row in batch]
            text = "\n".join(urls).lower() if at + len(urls) > first else None
            if text is not None and any(each in text for each in spellings):
                for index in range(max(0, first - at), len(urls)):
                    if any(each in urls[index].lower() for each in spellings):
                        if len(rows) == limit:
                            return found(Place(number, at + index))
                        rows.append(batch[index])
            at += len(urls)
            await asyncio.sleep(0)
        is_late = clock.monotonic() - started > seconds or tenant.settings.slice_is_over(
            started, number - start.sitemap
        )
        if is_late and number + 1 < len(sitemaps):
            return found(Place(number + 1))
    return found(None)
