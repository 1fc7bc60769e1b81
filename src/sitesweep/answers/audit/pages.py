"""What the checked pages' answers mean: the `page-…` problems, and what those rest on."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import suppress
from typing import Self

from sitesweep.answers.audit.access import FAILURES, FAULT_WORDS, Rules
from sitesweep.answers.reading import checks_in
from sitesweep.contracts.audits import PageSummary
from sitesweep.contracts.ids import utc_text
from sitesweep.contracts.records import CheckedPages, Fetch, PageCheck, Record
from sitesweep.core.errors import Damaged, Notice, notice
from sitesweep.core.words import count
from sitesweep.fetch.pages import DISALLOWED, HEAD_TOO_LONG
from sitesweep.formats.pages import ALL_AGENTS, forbids_indexing
from sitesweep.formats.problems import Finding, finding
from sitesweep.formats.robots import OverLimit
from sitesweep.formats.sitemaps.checks import link_key

PAGES = "pages"  # the place of these findings
NOT_CHECKED = "pages-not-checked"

ReadBody = Callable[[Fetch], Awaitable[bytes]]

# Any fault but the `FAILURES` may concern Sitesweep alone.
_UNKNOWNS = {
    "blocked": "refused to Sitesweep",
    "client-error": "refused to Sitesweep",
    "rate-limited": "refused to Sitesweep for asking too often",
    DISALLOWED: "blocked for Sitesweep by robots.txt",
    HEAD_TOO_LONG: "with a head of over 512 KiB",
    "limit": "past a limit of time",
    "robots-unreachable": "on a host whose robots.txt could not be read",
    "too-many-hosts": "that lead to too many other hosts",
}


async def checks_of(record: Record, read_body: ReadBody) -> AsyncIterator[list[PageCheck]]:
    """Give the site's pages as they were last checked."""
    for part in record.last_pages.parts if record.last_pages else ():
        yield checks_in(part, await read_body(part))
        await asyncio.sleep(0)


def is_answered(check: PageCheck) -> bool:
    """Whether it shows how the listed URL answers a search engine. A redirect does, wherever it leads."""
    return check.fault in (None, "not-found", *FAILURES) or check.final_url is not None


async def page_findings(
    record: Record, read_body: ReadBody, agent: str, rules: Rules | None, is_listed: Callable[[str], bool]
) -> AsyncIterator[list[Finding]]:
    """`is_listed` takes a `link_key`. A page that an earlier visit checked counts only while it is still listed."""
    pages = record.last_pages
    if pages is None:
        return

    def stands(check: PageCheck) -> bool:
        return record.pages is not None or is_listed(link_key(check.url))

    def problems(checks: list[PageCheck]) -> Iterator[tuple[str, str, str]]:
        for check in filter(stands, checks):
            yield from ((code, check.url, seen) for code, seen in problems_of(check, agent))

    counts, unknown, answered = Counter[str](), _Unknown(), 0
    async for checks in checks_of(record, read_body):
        counts.update(code for code, _, _ in problems(checks))
        for check in checks:
            if is_answered(check):
                answered += 1
            elif stands(check):
                await unknown.add(check, rules)
    if counts:
        basis = count(answered, "checked page")
        if answered < pages.listed:
            basis = f"{count(answered, 'sampled page' if pages.is_sample else 'checked page')}, of {pages.listed:,}"
        async for checks in checks_of(record, read_body):
            yield [finding(code, url, f"{seen} ({counts[code]:,} of {basis})") for code, url, seen in problems(checks)]
    yield list(unknown.findings(record.domain, pages, answered))


def problems_of(check: PageCheck, agent: str) -> Iterator[tuple[str, str]]:
    """Give each problem's code, with what was seen."""
    where = f" at {check.final_url}, to which it redirects" if check.final_url else ""
    if check.fault == "not-found":
        yield "page-not-found", f"HTTP {check.status}{where}"
    elif check.fault == "redirect-loop":
        yield "page-failed", FAILURES[check.fault]
    elif check.fault in FAILURES:
        yield (
            "page-failed",
            (f"HTTP {check.status}" if check.fault == "server-error" else FAILURES[check.fault]) + where,
        )
    elif forbids_indexing(check.noindex, agent):
        yield "page-noindex", f"noindex for {'all crawlers' if ALL_AGENTS in check.noindex else agent}{where}"
    elif check.canonical and not check.final_url and link_key(check.canonical) != link_key(check.url):
        yield "page-not-canonical", f"it names {check.canonical}"
    if check.final_url and check.fault not in ("not-found", *FAILURES):
        yield "page-redirects", f"to {check.final_url}"


class _Unknown:
    """The chosen pages that gave no answer to go by, counted by cause."""

    def __init__(self) -> None:
        self._counts = Counter[str]()
        self._examples: dict[str, PageCheck] = {}

    async def add(self, check: PageCheck, rules: Rules | None) -> None:
        with suppress(OverLimit):
            if check.fault == DISALLOWED and rules and await rules.closing(check.url):
                return  # it is closed to the audited crawler too, and `blocked-url` says so
        fault = str(check.fault)
        cause = _UNKNOWNS.get(fault, f"that could not be asked for ({FAULT_WORDS.get(fault, fault)})")
        self._counts[cause] += 1
        self._examples.setdefault(cause, check)

    def findings(self, domain: str, pages: CheckedPages, answered: int) -> Iterator[Finding]:
        for cause, number in self._counts.items():
            example = self._examples[cause]
            status = f" (HTTP {example.status})" if example.status and example.status > 200 else ""
            yield finding(NOT_CHECKED, example.url, f"{number:,} of {count(pages.chosen, 'page')} {cause}{status}")
        if pages.unasked:
            detail = f"{pages.unasked:,} of {count(pages.chosen, 'page')} not asked for, as the site stopped answering"
            yield finding(NOT_CHECKED, domain, detail)
        elif not (answered or self._counts):
            cause = "robots.txt blocks all that were chosen" if pages.chosen else "none is on the site's host"
            yield finding(NOT_CHECKED, domain, f"no listed page was checked: {cause}")


async def page_summary(record: Record, read_body: ReadBody) -> PageSummary | None:
    pages = record.last_pages
    if pages is None:
        return None
    answered = sum([sum(map(is_answered, checks)) async for checks in checks_of(record, read_body)])
    return PageSummary(pages.listed, answered, pages.chosen - answered, pages.is_sample, utc_text(pages.checked_at))


def page_notices(record: Record) -> Iterator[Notice]:
    pages = record.last_pages
    if pages is None and (record.url_count or any(read.url_count for read in record.carried)):
        yield notice("no-pages")
    if record.carried_pages:
        yield notice("earlier-pages", when=utc_text(record.carried_pages.checked_at))
    if pages and pages.elsewhere:
        yield notice("pages-elsewhere", pages=count(pages.elsewhere, "listed page"))


class AnsweredPages:
    """The URLs that answered in both of two sweeps. Only a problem of one of those can be new or mended."""

    def __init__(self, hashes: set[int]) -> None:
        self._hashes = hashes

    def __contains__(self, url: object) -> bool:
        return hash(url) in self._hashes

    @classmethod
    async def of_both(cls, earlier: Record, later: Record, read_body: ReadBody) -> Self:
        async def hashes(record: Record) -> set[int]:
            return {
                hash(each.url) async for checks in checks_of(record, read_body) for each in checks if is_answered(each)
            }

        with suppress(Damaged):  # the audit itself reports a loss in the later one
            return cls(await hashes(earlier) & await hashes(later))
        return cls(set())
