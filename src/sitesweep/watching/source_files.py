"""A source's files and the stories that they list, as its last poll has stored them."""

import math
from collections.abc import AsyncIterator
from typing import NamedTuple

import msgspec
from msgspec import Struct

from sitesweep.contracts.ids import from_ms, utc_text
from sitesweep.contracts.records import SitemapFetch
from sitesweep.contracts.sources import Source
from sitesweep.contracts.watches import Schedule
from sitesweep.fetch.limits.memory import MemoryBudget, MemoryShare
from sitesweep.formats.identity import clean_url
from sitesweep.formats.sitemaps.entries import published
from sitesweep.storage.ledger.sources import SourceRow
from sitesweep.storage.ledger.watch_list import Watch
from sitesweep.storage.tenant import Tenant
from sitesweep.watching.new_urls import all_entries
from sitesweep.watching.site import WatchedSite
from sitesweep.watching.source_trees import Shards
from sitesweep.watching.sources import Claims, PolledSource
from sitesweep.watching.stories import key_of, url_of

STORIES_SHOWN, STORIES_KEPT = 10, 1000
GLANCED_FILES, GLANCED_URLS, GLANCED_BYTES = 2, 1000, 2**20  # of a tree, and of each file; a page can wait for those


class TriedFile(Struct, rename="camel"):
    url: str
    kind: str | None
    url_count: int
    wait: float | None  # seconds between two reads, as far as its reads show; None if it is not read again
    trouble: str | None
    asked_at: str | None = None


class TriedStory(Struct):
    url: str
    published: str | None
    title: str | None


class Glance(NamedTuple):
    files: list[TriedFile]  # the most often read first
    cold_files: int  # more of them, which are seldom read
    stories: list[TriedStory]  # the newest first, of its few small files that are read most often
    has_all_stories: bool  # no file was too large for that, or one too many


async def glance_at(tenant: Tenant, row: SourceRow, *, with_stories: bool) -> Glance:
    """Read what a page shows of a source. Its cost does not grow with the site. Raises `Damaged`."""
    watch, source = (await tenant.watches.named([row.domain])).get(row.domain), PolledSource(row)
    files, cold_files, stories, has_all = list[TriedFile](), 0, dict[str, TriedStory](), True
    if watch is None or not source.wants_urls:
        return Glance([], 0, [], True)
    # Only cold files take memory from it, and those are not loaded.
    async for site in stored_trees(tenant, MemoryShare(MemoryBudget(0)), watch, source):
        if site.name or source.takes_site_urls:
            files += (file for file in files_of(site, source.source) if _is_wanted(file.url, site, source))
            cold_files += site.stored.cold.read + site.stored.cold.pending
            reads = page_reads(site)
            small = [read for read in reads if read.url_count <= GLANCED_URLS and read.size <= GLANCED_BYTES]
            small.sort(key=lambda read: site.last_activity(read.url), reverse=True)
            has_all &= len(small[:GLANCED_FILES]) == len(reads) and not site.stored.cold_key
            for read in small[:GLANCED_FILES] if with_stories else ():
                await add_stories(stories, site, source, read)
    once = {file.url: file for file in sorted(files, key=often_read_first, reverse=True)}  # two trees may share one
    return Glance(sorted(once.values(), key=often_read_first), cold_files, newest_stories(stories), has_all)


def _is_wanted(url: str, site: WatchedSite, source: PolledSource) -> bool:
    """Whether a file is read for this source, and not only for another of its host."""
    is_chosen_from = source.chooses_sitemaps and not site.name and url in site.state.files
    return not is_chosen_from or source.wants_file(url, site.state)


async def stored_trees(
    tenant: Tenant, memory: MemoryShare, watch: Watch, source: PolledSource
) -> AsyncIterator[WatchedSite]:
    """Open the site's tree and the source's own, as the next poll would find them."""
    if watch.head is None:
        return
    archive, domain = tenant.archive.watches, watch.domain
    stored, writer = await archive.state(domain, watch.head), archive.writer(domain, watch.head)
    schedule = msgspec.json.decode(watch.schedule, type=Schedule)
    yield WatchedSite(stored, domain, "", schedule, watch.watch_options(), archive, writer, memory)
    if source.has_tree and (tree := await Shards(archive, stored, ()).tree_of(source.name)):
        yield WatchedSite(tree, domain, source.name, source.schedule, source.source.options, archive, writer, memory)


def files_of(site: WatchedSite, source: Source) -> list[TriedFile]:
    """Give a tree's files, and those that the row names and that could not be read."""
    waits = site.plan.waits(site.state.files.values())
    missed = [site.state.misses[url] for url in source.files if url in site.state.misses]
    return [
        TriedFile(
            url=fetch.url,
            kind=fetch.kind,
            url_count=fetch.url_count,
            wait=round(waits[fetch.url]) if waits.get(fetch.url, math.inf) < math.inf else None,
            trouble=fetch.fault or fetch.skipped,
            asked_at=_asked_at(site, fetch),
        )
        for fetch in [*(file.fetch for file in site.state.files.values()), *missed]
    ]


def _asked_at(site: WatchedSite, fetch: SitemapFetch) -> str | None:
    read_at = site.plan.timer(fetch.url, fetch).read_at
    return utc_text(from_ms(int(read_at) * 1000)) if fetch.fetched_at and read_at > 0 else None


def often_read_first(file: TriedFile) -> float:
    return math.inf if file.wait is None else file.wait


def page_reads(site: WatchedSite) -> list[SitemapFetch]:
    """Give the reads that stand of the files that list pages."""
    return [read for file in site.state.files.values() for read in file.reads if read.has_pages]


async def add_stories(
    stories: dict[str, TriedStory], site: WatchedSite, source: PolledSource, read: SitemapFetch
) -> None:
    """Add the source's stories in one read, by their keys. Only the newest are kept."""
    claims = Claims([source]) if site.name else Claims.on_site([source]).in_file(read.url, site.state)
    async for entries in all_entries(site.writer, read):
        for entry in (entry for entry in entries if claims.on(url_of(entry), key_of(entry))):
            title = entry.news.title if entry.news else None
            if key_of(entry) not in stories or title:
                stories[key_of(entry)] = TriedStory(clean_url(url_of(entry)), published(entry), title)
        if len(stories) > 2 * STORIES_KEPT:
            kept = _newest(stories, STORIES_KEPT)
            stories.clear()
            stories |= kept


def newest_stories(stories: dict[str, TriedStory]) -> list[TriedStory]:
    return list(_newest(stories, STORIES_SHOWN).values())


def _newest(stories: dict[str, TriedStory], number: int) -> dict[str, TriedStory]:
    """Those without a date come last, in the order of their files."""
    return dict(sorted(stories.items(), key=lambda item: item[1].published or "", reverse=True)[:number])
