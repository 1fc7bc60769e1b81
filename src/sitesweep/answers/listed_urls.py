"""One domain's URLs and checked pages, a stretch at a time, for a page that cannot wait for all."""

import asyncio
from collections import Counter
from datetime import datetime
from typing import NamedTuple
from urllib.parse import quote

from sitesweep.answers.audit.access import AUDITED_AGENT
from sitesweep.answers.audit.pages import checks_of, is_answered, problems_of
from sitesweep.answers.current import current_record
from sitesweep.answers.reading import checks_in
from sitesweep.answers.rows import UrlColumns, UrlRow
from sitesweep.answers.tables.urls import load_source, page_reads, url_rows
from sitesweep.contracts.exports import Query
from sitesweep.contracts.records import CheckedPages, PageCheck, Record
from sitesweep.core.budget import Budget
from sitesweep.sites.answers import is_unseen
from sitesweep.storage.ledger.results import Result
from sitesweep.storage.tenant import Tenant

# What a checked page comes to, the worst first: the code of its problem, if it has one.
PAGE_RESULTS = (
    "page-not-found",
    "page-failed",
    "page-noindex",
    "page-redirects",
    "page-not-canonical",
    "unknown",
    "fine",
)
WORST_PAGES = 10


class Place(NamedTuple):
    file: int = 0  # a sitemap, or a part of the checked pages
    entry: int = 0


class FoundUrls(NamedTuple):
    result: Result
    rows: list[UrlRow]
    place: Place | None  # where to go on from; None at the end
    total: int  # that its sitemaps list
    read_at: dict[str, datetime]  # by sitemap; of its oldest read that stands
    unseen: list[str]  # why the site may list more, as codes


def _why_unseen(record: Record) -> list[str]:
    if not record.sitemaps:
        return [record.reason or "sitemaps-none"]
    # A guess that failed matters only while no sitemap has been found.
    counted = (each for each in record.sitemaps if not (each.is_missed_guess and record.sitemap_count))
    causes = (each.skipped or each.fault or "not-read" for each in counted if is_unseen(each))
    return list(dict.fromkeys(filter(None, [record.robots_fetch.fault, *causes])))


async def find_urls(
    tenant: Tenant, result: Result, search: str, start: Place, limit: int, seconds: float, *, job: str | None
) -> FoundUrls:
    """Find up to `limit` URLs that contain `search`, or fewer if the time runs out."""
    budget = Budget(tenant.settings, seconds=seconds)
    record = await current_record(tenant, result, job)
    sitemaps = page_reads(record)
    spellings = {search.lower(), quote(search, "/:?&=%").lower()}
    rows: list[UrlRow] = []

    def found(place: Place | None) -> FoundUrls:
        total = sum(max(read.url_count for read in reads) for reads in sitemaps)
        times = {reads[0].url: min(read.fetched_at or record.collected_at for read in reads) for reads in sitemaps}
        return FoundUrls(result, rows, place, total, times, _why_unseen(record))

    for number, reads in enumerate(sitemaps[start.file :], start.file):
        first = start.entry if number == start.file else 0
        at = 0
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
        budget.spend()
        if budget.is_spent and number + 1 < len(sitemaps):
            return found(Place(number + 1))
    return found(None)


class JudgedPage(NamedTuple):
    results: list[str]  # of `PAGE_RESULTS`, the worst first; a page that redirects may have a second
    check: PageCheck


def _judged(check: PageCheck) -> JudgedPage:
    codes = [code for code, _ in problems_of(check, AUDITED_AGENT)]
    return JudgedPage(codes or ["fine" if is_answered(check) else "unknown"], check)


class PageTally(NamedTuple):
    checked: CheckedPages
    counts: Counter[str]  # by result, as the audit counts them
    pages: int  # that were counted
    worst: list[JudgedPage]  # the first of those that are not fine
    is_whole: bool  # else the time ran out


async def tally_pages(tenant: Tenant, record: Record, seconds: float) -> PageTally | None:
    """Count the checked pages by result. None if no sweep has checked any."""
    if (checked := record.last_pages) is None:
        return None
    budget, counts, worst = Budget(tenant.settings, seconds=seconds), Counter[str](), list[JudgedPage]()
    total = 0
    async for checks in checks_of(record, tenant.archive.body):
        pages = list(map(_judged, checks))
        total += len(pages)
        counts.update(result for page in pages for result in page.results)
        worst += (page for page in pages if page.results != ["fine"])
        worst = sorted(worst, key=lambda page: PAGE_RESULTS.index(page.results[0]))[:WORST_PAGES]
        budget.spend()
        if budget.is_spent:
            break
    return PageTally(checked, counts, total, worst, budget.steps == len(checked.parts))


class FoundPages(NamedTuple):
    result: Result
    checked: CheckedPages | None
    rows: list[JudgedPage]
    place: Place | None  # where to go on from; None at the end


async def find_pages(
    tenant: Tenant, result: Result, wanted: str, start: Place, limit: int, seconds: float, *, job: str | None
) -> FoundPages:
    """Find up to `limit` checked pages with the `wanted` result, or with any. Fewer if the time runs out."""
    budget, rows = Budget(tenant.settings, seconds=seconds), list[JudgedPage]()
    checked = (await current_record(tenant, result, job)).last_pages
    parts = checked.parts if checked else []
    for number, part in enumerate(parts[start.file :], start.file):
        first = start.entry if number == start.file else 0
        for at, page in enumerate(map(_judged, checks_in(part, await tenant.archive.body(part))[first:]), first):
            if wanted in ("", *page.results):
                if len(rows) == limit:
                    return FoundPages(result, checked, rows, Place(number, at))
                rows.append(page)
        budget.spend()
        if budget.is_spent and number + 1 < len(parts):
            return FoundPages(result, checked, rows, Place(number + 1))
    return FoundPages(result, checked, rows, None)
