"""What is stored of the other hosts that a site's sitemaps name. An audit of stored sites fetches nothing."""

import asyncio
from collections.abc import Awaitable, Callable, Collection
from contextlib import suppress

from sitesweep.answers.current import current_record
from sitesweep.answers.policies import host_of
from sitesweep.answers.reading import entries_of
from sitesweep.contracts.records import Fetch, Record
from sitesweep.core.errors import Damaged, TooNew
from sitesweep.core.large_sets import LargeDict
from sitesweep.formats.robots import parsing, yielding
from sitesweep.formats.sitemaps import Entry
from sitesweep.formats.sitemaps.checks import link_key
from sitesweep.formats.urls import target_of, twin_of
from sitesweep.sites.records import state_of
from sitesweep.sites.state import SiteState
from sitesweep.storage.tenant import Tenant

MOST_HOSTS = 100  # that one site's audit looks up
MOST_URLS = 500_000  # of another site whose links are read

ReadBody = Callable[[Fetch], Awaitable[bytes]]
FindRecord = Callable[[str], Awaitable[Record | None]]  # of another host, with its robots.txt


def authority_in(key: str) -> str:
    """Give the host and port of a `link_key`."""
    return "".join(key.split("/", 3)[2:3])


def hosts_of(record: Record) -> set[str]:
    return {host_of(name) for name in (record.domain, record.final_host or record.domain)}


class OtherSites:
    """The stored sites, for one query. Each one's links are read once, however many others lead to it."""

    def __init__(self, tenant: Tenant, job: str | None, *, whole_list: bool = False) -> None:
        self._tenant, self._job, self._whole_list = tenant, job, whole_list
        self._links, self._linked = LargeDict(), set[str]()

    async def record_of(self, authority: str) -> Record | None:
        with suppress(Damaged, TooNew):  # that site's own audit says so
            for domain in (authority, twin_of(authority)):
                if result := await self._tenant.results.stored.get(domain, self._job, whole_list=self._whole_list):
                    record = await current_record(self._tenant, result, self._job)
                    if host_of(authority) in hosts_of(record):
                        return record
        return None

    async def links_of(self, keys: Collection[str]) -> dict[str, str]:
        """Give the hreflang links of those of these pages that a stored site lists, each between two line breaks."""
        for authority in set(map(authority_in, keys)) - self._linked:
            self._linked.add(authority)
            record = await self.record_of(authority)
            if record and record.url_count <= MOST_URLS:
                with suppress(Damaged):
                    await self._read_links(record, authority)
        return self._links.get(keys)

    async def _read_links(self, record: Record, authority: str) -> None:
        reads = [file.read for file in state_of(record).files.values() if file.read and file.read.has_pages]
        for read in reads:
            for entries in entries_of(read, await self._tenant.archive.body(read)):
                pages = ((link_key(entry.url), entry) for entry in entries)
                self._links.extend((key, _lines(entry)) for key, entry in pages if authority_in(key) == authority)
                await asyncio.sleep(0)


def _lines(entry: Entry) -> str:
    return "\n".join(["", *(link_key(each.url) for each in entry.alternates), ""])


class Delegations:
    """Tells whether another host lets a sitemap list its pages. It does so by naming it in its own robots.txt."""

    def __init__(self, state: SiteState, read_body: ReadBody, find: FindRecord | None = None) -> None:
        self._state, self._read_body, self._find = state, read_body, find
        self._named: dict[str, set[str] | None] = {}

    async def allows(self, authority: str, sitemap: str) -> bool | None:
        """Gives None if that host's robots.txt is not known."""
        if authority not in self._named:
            if len(self._named) == MOST_HOSTS:
                return None
            self._named[authority] = await self._named_by(authority)
        if (named := self._named[authority]) is None:
            return None
        places = (url for file in self._state.lineage(sitemap) for url in (file.fetch.url, file.fetch.location))
        return not named.isdisjoint(places)

    async def _named_by(self, authority: str) -> set[str] | None:
        robots = self._state.other_robots.get(authority)
        if (robots is None or robots.fault) and self._find and (record := await self._find(authority)):
            robots = record.robots_fetch if record.robots_is_known else record.carried_robots
        if robots is None or robots.fault:
            return None
        with suppress(Damaged):
            return set(map(link_key, (await yielding(parsing(await self._read_body(robots)))).sitemaps))
        return None


def serves_own_twin(hosts: Collection[str], authority: str, sitemap: str) -> bool:
    """Whether a sitemap lies on the site's name with or without `www.`, and lists that same name's pages."""
    return twin_of(host_of(authority)) in hosts and target_of(sitemap).authority == authority
