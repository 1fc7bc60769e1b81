"""A migration: asking for each URL that a stored result lists, on the live site or on the host that will replace it.

Nothing is stored here; `migration_runs` keeps those of the dashboard.
Each call asks for as many URLs as it has time for, and its cursor says where to go on.
"""

import dataclasses
import re
from collections.abc import AsyncGenerator, Iterator
from functools import partial
from itertools import chain, islice

from sitesweep.answers.audit.access import AUDITED_AGENT
from sitesweep.answers.current import current_record
from sitesweep.answers.migration import migration_row
from sitesweep.answers.tables.urls import load_source, page_reads, source_entries
from sitesweep.contracts.ids import utc_text
from sitesweep.contracts.keys import digest
from sitesweep.contracts.migration import MigrationPage, MigrationQuery, MigrationRow
from sitesweep.contracts.records import PausedVisit, Record, SitemapFetch
from sitesweep.core.batches import side_by_side
from sitesweep.core.budget import Budget
from sitesweep.core.errors import BadOption, Conflict, Refused
from sitesweep.core.large_sets import Seen
from sitesweep.fetch.pages import MOST_UNANSWERED, OwnHosts, PageChecker, unanswered_after
from sitesweep.fetch.resources import VisitResources
from sitesweep.fetch.site import SiteFetcher
from sitesweep.formats.urls import moved_to, request_url, target_of
from sitesweep.service.asking import asking, typed_host
from sitesweep.service.operations import Client, Cursor, Input, LocalClient, cursor_at, key_at, operation
from sitesweep.service.results import read_result
from sitesweep.sites.answers import is_gone, is_missing, read_identity
from sitesweep.sites.records import state_of
from sitesweep.storage.tenant import Tenant

CALL_SECONDS, CALL_ROWS = 15, 5000
LONGEST_WAIT = 90  # seconds for one answer, which a caller of the API must sit out


class MigrationPaging(Input, kw_only=True):
    cursor: Cursor = ""


@dataclasses.dataclass
class _Place:
    """What a cursor holds."""

    reads: str  # a digest of the stored sitemaps
    sitemap: int = 0
    entry: int = 0
    unanswered: int = 0  # URLs in a row

    @classmethod
    def at(cls, cursor: str, reads: str) -> "_Place":
        if not cursor:
            return cls(reads)
        parts = re.fullmatch(r"(\w+) ([0-9]{1,9}) ([0-9]{1,9}) ([0-9]{1,9})", key_at(cursor))
        if parts is None:
            raise Refused("bad-page-cursor")
        if parts[1] != reads:
            raise Conflict("old-urls-changed")
        return cls(reads, *map(int, parts.groups()[1:]))

    def cursor(self) -> str:
        return cursor_at(f"{self.reads} {self.sitemap} {self.entry} {self.unanswered}")


@operation("POST", "/migration")
async def check_migration(client: LocalClient, query: MigrationPaging, body: MigrationQuery) -> MigrationPage:
    """Ask for a domain's stored URLs, or for their paths on another host, and say what has become of each."""
    return await migration_step(client, body, query.cursor, CALL_SECONDS)


async def migration_step(client: LocalClient, body: MigrationQuery, cursor: str, seconds: float) -> MigrationPage:
    """Go on from a cursor for about that many seconds."""
    tenant, new_host = client.tenant, None if body.to is None else host_of(body.to)
    record = await read_result(client, body.domain, body.job, partial(current_record, tenant, job=body.job))
    sitemaps = sorted(page_reads(record), key=lambda reads: reads[0].url)
    listed = sum(max(read.url_count for read in reads) for reads in sitemaps)
    if not listed:
        raise Refused("no-old-urls", domain=record.domain)
    place = _Place.at(cursor, digest(repr([read_identity(read) for read in chain(*sitemaps)])))
    # With these, the visit sits out every wait that it takes on, and never pauses.
    wait = min(tenant.settings.deadline, LONGEST_WAIT)
    settings = dataclasses.replace(tenant.settings, deadline=wait, long_wait=wait)
    async with (
        client.services.open_web(settings) as web,
        asking(client, new_host or record.domain, web, settings) as (process, bodies),
    ):
        with VisitResources(process) as resources:
            budget = Budget(settings, seconds=seconds)
            names = {"tenant": tenant.id, "domain": new_host or record.domain, "job": "migration"}
            site = SiteFetcher(resources, bodies, PausedVisit(), budget, **names, stored_bodies=set())
            migration = _Migration(site, record, place)
            if new_host:
                await migration.find_new_site(new_host)
            rows = await migration.next_rows(tenant, sitemaps)
    onward = place.cursor() if place.sitemap < len(sitemaps) else None
    return MigrationPage(rows, onward, utc_text(record.collected_at), listed, _unread_sitemaps(record))


async def migration_pages(client: Client, query: MigrationQuery) -> AsyncGenerator[MigrationPage, None]:
    """Go through a whole migration. Each URL comes once, however many sitemaps list it."""
    seen = Seen()
    cursor: str | None = ""
    while cursor is not None:
        page = await check_migration(client, MigrationPaging(cursor=cursor), query)
        firsts = seen.first_sightings([row.url for row in page.items])
        page.items = [row for row, is_first in zip(page.items, firsts, strict=True) if is_first]
        cursor = page.next_cursor
        yield page


def host_of(typed: str) -> str:
    host = typed_host(typed)
    if host is None:
        raise BadOption("bad-value", option="to", cause="it takes a host, without a path")
    return host


def _unread_sitemaps(record: Record) -> int:
    files = state_of(record).files.values()
    unread = (file for file in files if not any(read.was_read_whole for read in file.reads))
    return sum(bool(file.reads) or not (is_gone(file.fetch) or is_missing(file.fetch)) for file in unread)


class _Migration:
    def __init__(self, site: SiteFetcher, record: Record, place: _Place) -> None:
        self._site, self._place, self._checker = site, place, PageChecker(site, self._rerouted)
        self._record = record
        self._old_hosts = OwnHosts(record.domain, state_of(record).origin)
        self._new_origin: str | None = None
        self._homes: dict[str, str | None] = {}  # where each site's home page ends, by its URL
        self._rows: dict[str, MigrationRow | None] = {}  # by URL, in the sitemaps' order

    async def find_new_site(self, host: str) -> None:
        robots = (await self._site.rules.of_site(host)).answer.fetch
        if robots.fault == "private-address":
            raise Refused("new-site-unreachable/private", host=host)
        if robots.status is None and not robots.final_url:
            raise Refused("new-site-unreachable", host=host, cause=str(robots.fault))
        asked, ended = target_of(robots.url), target_of(robots.location)
        if ended.authority in self._old_hosts and asked.authority not in self._old_hosts:
            raise Refused("new-site-redirects", host=host, old=ended.authority)
        new = ended if ended.path == "/robots.txt" else asked
        self._new_origin = f"{new.scheme}://{new.authority}"

    def _rerouted(self, url: str) -> str:
        """A staging host may redirect to the name that it will have. That is read from there too."""
        parts, new = target_of(url), self._new_origin
        if new and parts.authority in self._old_hosts and parts.authority != new.partition("//")[2]:
            return moved_to(new, url)
        return url

    @property
    def _is_full(self) -> bool:
        return len(self._rows) >= CALL_ROWS or (bool(self._rows) and self._site.requests.budget.is_spent)

    async def next_rows(self, tenant: Tenant, sitemaps: list[list[SitemapFetch]]) -> list[MigrationRow]:
        place = self._place
        while place.sitemap < len(sitemaps) and not self._is_full:
            reads = sitemaps[place.sitemap]
            entries = chain.from_iterable(source_entries(await load_source(tenant, self._record, reads)))
            urls = islice((entry.url for entry in entries), place.entry, None)
            self._site.requests.budget.spend()
            await side_by_side(partial(self._check_next, reads[0], urls), self._site.settings.per_host)
            if next(urls, None) is None:
                place.sitemap, place.entry = place.sitemap + 1, 0
        return [row for row in self._rows.values() if row]

    async def _check_next(self, sitemap: SitemapFetch, urls: Iterator[str]) -> bool:
        url = None if self._is_full else next(urls, None)
        if url is None:
            return False
        self._place.entry += 1
        if url not in self._rows:
            self._rows[url] = None
            self._rows[url] = await self._row_of(url, sitemap)
        return True

    async def _row_of(self, url: str, sitemap: SitemapFetch) -> MigrationRow:
        if not self._old_hosts.has_page(url, sitemap):
            return MigrationRow(url, "unknown", None, None, "other-host")
        if self._place.unanswered >= MOST_UNANSWERED:
            return MigrationRow(url, "unknown", None, None, "not-asked")
        check = await self._checker.check(
            moved_to(self._new_origin, str(request_url(url))) if self._new_origin else url
        )
        self._place.unanswered = unanswered_after(check, self._place.unanswered)
        home = await self._home_of(check.final_url) if check.final_url and not check.fault else None
        return migration_row(url, check, home, AUDITED_AGENT)

    async def _home_of(self, url: str) -> str | None:
        """Find where the home page of a URL's site ends, since that may be at /en/ or /home."""
        parts = target_of(url)
        home = f"{parts.scheme}://{parts.authority}/"
        if home not in self._homes:
            self._homes[home] = (await self._checker.check(home)).final_url
        return self._homes[home]
