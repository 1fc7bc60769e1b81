"""The tables' columns. They are promised to users: add, but never rename or remove."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from itertools import repeat
from types import MappingProxyType
from typing import Any, NamedTuple

from msgspec import Struct

from sitesweep.contracts.exports import Position
from sitesweep.contracts.ids import from_ms, utc_text
from sitesweep.formats.sitemaps import Alternate, Columns, Image, News, Video
from sitesweep.ledger.results import Result

TIME_COLUMNS = ("lastmod", "collected_at", "last_polled_at", "last_success_at", "last_new_url_at", "next_poll_at")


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


class FileRow(Struct):
    domain: str
    path: str
    url: str
    state: str
    status: int | None
    size: int
    text: str | None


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


class CheckRow(Struct, gc=False):
    url: str
    verdict: str  # allowed, blocked or unknown
    line: int | None
    rule: str | None
    reason: str | None  # why it is unknown


class Batch(NamedTuple):
    rows: Sequence[Struct]
    position: Position | None = None  # where the table can be taken up again after these rows
    notes: Mapping[str, int] = MappingProxyType({})  # counts of what the rows cannot say; see `notes`


def domain_row(result: Result) -> DomainRow:
    labels = {name: "|".join(values) for name, values in result.labels.items()}
    return DomainRow(
        domain=result.domain,
        outcome=result.outcome,
        reason=result.reason,
        robots=result.robots,
        robots_status=result.robots_status,
        sitemap_count=result.sitemap_count,
        url_count=result.url_count,
        final_host=result.final_host,
        labels=labels,
        job_id=result.job_id,
        trace_id=result.trace_id,
        collected_at=utc_text(from_ms(result.collected_at)),
    )
