"""The tables' columns. They are promised to users: add, but never rename or remove."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from itertools import repeat
from types import MappingProxyType
from typing import Any, NamedTuple

from msgspec import Struct

from sitesweep.contracts.exports import Position
from sitesweep.contracts.ids import from_ms, utc_text
from sitesweep.contracts.sources import Source
from sitesweep.contracts.watches import Section
from sitesweep.core import clock
from sitesweep.formats.identity import url_key
from sitesweep.formats.passwords import masked
from sitesweep.formats.sitemaps import Alternate, Columns, Image, News, Video
from sitesweep.sites.coverage import figures_of, stories_per_day
from sitesweep.storage.ledger.results import Result, items_of, joined_labels
from sitesweep.storage.ledger.sources import SourceRow
from sitesweep.storage.ledger.watch_list import Watch

TIME_COLUMNS = (
    "lastmod",
    "collected_at",
    "fetched_at",
    "checked_at",
    "last_polled_at",
    "last_success_at",
    "last_new_url_at",
    "next_poll_at",
    "at",
    "published",
)


class DomainRow(Struct):
    domain: str
    outcome: str
    reason: str | None
    robots: str
    robots_status: int | None
    sitemap_count: int
    url_count: int
    final_host: str | None
    labels: dict[str, str]
    job_id: str
    trace_id: str
    collected_at: str


class UrlRow(Struct, gc=False):
    domain: str
    url: str
    lastmod: str | None
    changefreq: str | None
    priority: float | None
    sitemap: str


class UrlColumns(Sequence[UrlRow]):
    """Rows of one sitemap, which are made only if someone asks for them."""

    def __init__(self, domain: str, sitemap: str, columns: Columns) -> None:
        self.domain, self.sitemap, self.columns = domain, sitemap, columns

    @cached_property
    def _rows(self) -> list[UrlRow]:
        urls, lastmods, changefreqs, priorities = self.columns
        return list(map(UrlRow, repeat(self.domain), urls, lastmods, changefreqs, priorities, repeat(self.sitemap)))

    def __len__(self) -> int:
        return len(self.columns.urls)

    def __iter__(self) -> Iterator[UrlRow]:
        return iter(self._rows)

    def __getitem__(self, index: Any) -> Any:
        return self._rows[index]


class SitemapRow(Struct):
    domain: str
    url: str
    parent: str | None
    status: int | None
    kind: str | None
    url_count: int
    problems: list[str]
    lastmod: str | None
    skipped: str | None
    fetched_at: str | None


class RichUrlRow(UrlRow, gc=False):
    images: tuple[Image, ...]
    videos: tuple[Video, ...]
    news: News | None
    alternates: tuple[Alternate, ...]


class NewUrlRow(UrlRow, gc=False):
    job_id: str
    collected_at: str


class RichNewUrlRow(RichUrlRow, gc=False):
    job_id: str
    collected_at: str


class AgentRow(Struct, gc=False):
    domain: str
    agent: str
    purpose: str | None
    verdict: str
    root_allowed: bool | None
    named: bool | None
    operator: str | None
    content_signal: str | None
    content_usage: str | None
    license: str | None
    cdn_managed: bool
    job_id: str
    collected_at: str
    labels: dict[str, str]
    may_ignore_robots: bool


class RobotsRow(Struct):
    domain: str
    url: str
    sha256: str | None
    text: str | None
    state: str
    reason: str | None
    status: int | None
    final_url: str | None
    fetched_at: str | None


class RuleRow(Struct, gc=False):
    domain: str
    agent: str | None
    directive: str | None
    value: str | None
    line: int


class ChangeRow(Struct, gc=False):
    domain: str
    change: str
    subject: str
    before: str | None
    after: str | None
    diff: str | None = None
    job_id: str = ""
    collected_at: str = ""


class ProblemRow(Struct, gc=False):
    domain: str
    code: str
    subject: str
    detail: str
    severity: str
    meaning: str
    fix: str


class FileRow(Struct):
    domain: str
    path: str
    url: str
    state: str
    status: int | None
    size: int
    text: str | None
    fetched_at: str | None


class PageRow(Struct, gc=False):
    domain: str
    url: str
    status: int | None  # where its redirects ended
    final_url: str | None
    noindex: bool | None
    canonical: str | None
    title: str | None
    redirect_status: int | None  # of its first redirect
    reason: str | None  # why its head was not read
    checked_at: str


class WatchRow(Struct):
    domain: str
    state: str
    labels: dict[str, str]
    last_polled_at: str | None
    last_success_at: str | None
    last_new_url_at: str | None
    next_poll_at: str | None
    failures_in_a_row: int
    reason: str | None
    every: float  # seconds
    max_every: float


class SourceTableRow(Struct):
    source: str
    domain: str
    state: str
    reason: str | None
    labels: dict[str, str]
    files: list[str]  # that are read, without the children of indexes
    last_new_url_at: str | None
    new_urls_7d: int
    titled_share: float | None
    median_delay: float | None  # seconds
    gaps_7d: int
    stories_per_day: float | None
    taken_for: str | None
    url: str | None
    sitemaps: list[str]  # the files that its row names
    include: list[str]
    exclude: list[str]
    every: float
    max_every: float
    robots_every: float
    last_polled_at: str | None
    next_poll_at: str | None


class EventRow(Struct, gc=False):
    id: str
    cursor: str
    type: str
    at: str
    domain: str
    sources: list[str]
    labels: dict[str, str]
    url: str | None = None
    published: str | None = None
    published_from: str | None = None
    title: str | None = None
    language: str | None = None
    sitemap: str | None = None
    backfill: bool | None = None
    story: str | None = None
    guid: str | None = None
    agent: str | None = None
    before: str | None = None
    after: str | None = None
    reason: str | None = None
    code: str | None = None
    subject: str | None = None
    detail: str | None = None
    diff: str | None = None


class CheckRow(Struct, gc=False):
    url: str
    verdict: str  # allowed, blocked or unknown
    line: int | None
    rule: str | None
    reason: str | None  # why it is unknown

    def __post_init__(self) -> None:
        self.url = masked(self.url)


class Batch(NamedTuple):
    rows: Sequence[Struct]
    position: Position | None = None  # where the table can be taken up again after these rows
    notes: Mapping[str, int] = MappingProxyType({})  # counts of what the rows cannot say; see `notes`


def domain_row(result: Result) -> DomainRow:
    return DomainRow(
        domain=result.domain,
        outcome=result.outcome,
        reason=result.reason,
        robots=result.robots,
        robots_status=result.robots_status,
        sitemap_count=result.sitemap_count,
        url_count=result.url_count,
        final_host=result.final_host,
        labels=joined_labels(result.label_text),
        job_id=result.job_id,
        trace_id=result.trace_id,
        collected_at=utc_text(from_ms(result.collected_at)),
    )


def watch_row(watch: Watch) -> WatchRow:
    options = watch.watch_options()
    return WatchRow(
        domain=watch.domain,
        state=watch.state,
        labels=joined_labels(watch.labels),
        last_polled_at=_time(watch.last_polled_at),
        last_success_at=_time(watch.last_success_at),
        last_new_url_at=_time(watch.last_new_url_at),
        next_poll_at=_time(watch.next_poll_at),
        failures_in_a_row=watch.failures_in_a_row,
        reason=watch.reason,
        every=options.every,
        max_every=options.max_every,
    )


def source_row(row: SourceRow) -> SourceTableRow:
    source, coverage, section = row.source(), row.decoded_coverage(), row.decoded_section()
    options, now = source.options, clock.unix_time()
    figures = figures_of(coverage, now)
    polled_at, due_at = (row.site_polled_at, row.site_due_at) if row.url is None or section else _own_times(row)
    return SourceTableRow(
        source=row.name,
        domain=row.domain,
        state=row.state,
        reason=row.reason,
        labels=joined_labels(row.labels),
        files=items_of(row.read_files),
        last_new_url_at=_time(row.new_url_at),
        **figures._asdict(),
        stories_per_day=None if row.state == "unknown" else stories_per_day(coverage, row.added_at / 1000, now),
        taken_for=_taken_for(row, source, section),
        url=row.url,
        sitemaps=source.files,
        include=source.include,
        exclude=source.exclude,
        every=options.every,
        max_every=options.max_every,
        robots_every=options.longest_robots_wait,
        last_polled_at=_time(polled_at),
        next_poll_at=_time(due_at),
    )


def _own_times(row: SourceRow) -> tuple[int | None, int | None]:
    """Give the last and next poll of a source with its own files. A poll that finds its host down gets no further."""
    polled_at = row.polled_at or (row.site_polled_at if row.state == "failing" else None)
    return polled_at, row.due_at and max(row.due_at, row.site_due_at or 0)


def _taken_for(row: SourceRow, source: Source, section: Section | None) -> str | None:
    """Say what a source's row has turned out to be. None until it has led to something."""
    if source.options.is_robots_only:
        return "robots"
    if row.url is None or (section and section.is_whole):
        return "site"
    if section and section.paths:
        return "section"
    if files := items_of(row.read_files):
        return "file" if url_key(row.url) in map(url_key, files) else "page"
    return None


def _time(milliseconds: int | None) -> str | None:
    return None if milliseconds is None else utc_text(from_ms(milliseconds))
