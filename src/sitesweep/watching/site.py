"""One tree of a watched site's files during a poll: its state and its history, as they are loaded and stored.

A large site has few files that change often. Those are hot: they lie in the stored state, and each has a timer. The
others are cold, and lie in an object of their own. So the cost of most polls does not grow with the site.
"""

from collections.abc import Collection, Iterable, Sequence

from msgspec import structs

from sitesweep.contracts.jobs import JobOptions
from sitesweep.contracts.keys import digest
from sitesweep.contracts.records import Fetch, SitemapFetch
from sitesweep.contracts.sites import SiteFile
from sitesweep.contracts.stored import dump
from sitesweep.contracts.watches import ColdFiles, FileHistory, FileTotals, Health, Schedule, Tree, WatchOptions
from sitesweep.core import clock
from sitesweep.core.batches import grouped
from sitesweep.fetch.limits.memory import MemoryShare
from sitesweep.formats.identity import host_in, url_key
from sitesweep.formats.sitemaps.entries import FEED_KINDS
from sitesweep.formats.urls import target_of
from sitesweep.sites.bounds import family_of, numbers_in
from sitesweep.sites.defects import is_broken
from sitesweep.sites.state import SiteState, reads_to_keep
from sitesweep.storage.archive.polls import SOURCE_PREFIX, PollWriter, WatchArchive, fetches_of, reads_in
from sitesweep.storage.archive.seen import tree_number
from sitesweep.watching.schedule import Plan, is_flooding
from sitesweep.watching.sharing import SITE
from sitesweep.watching.wrong_clock import correct_histories, correct_times

FEW_FILES = 40  # a site with no more has no cold ones
MOST_HOT_FILES = 200
COLD_FILE_BYTES = 2500  # of memory


def counted_read(file: SiteFile) -> SitemapFetch | None:
    """Give the fullest of a sitemap's reads that stand, if it lists pages and is no feed."""
    read = max(file.reads, key=lambda each: each.url_count, default=None)
    return read if read and read.url_count and read.kind not in FEED_KINDS else None


class WatchedSite:
    """Until `load_cold_files`, the state has only the hot files, and nothing may be listed or dropped."""

    def __init__(
        self,
        stored: Tree,
        domain: str,
        name: str,
        schedule: Schedule,
        options: WatchOptions,
        archive: WatchArchive,
        writer: PollWriter,
        memory: MemoryShare,
    ) -> None:
        """`name` is that of the source whose tree it is, or empty for the site's tree."""
        self.domain, self.name, self.number = domain, name, tree_number(name) if name else SITE
        self.stored, self.history, self.schedule, self.writer = stored, stored.history, schedule, writer
        self.state = SiteState(stored.site)
        self.plan = Plan(stored, name or domain, self.state, schedule, options)
        self.must_be_stored = False  # even if nothing in it has changed
        self.indexes_in_doubt: set[str] = set()  # those whose first good read this poll has made
        self._archive, self.memory = archive, memory
        self._stored_before, self._cold_before = dump(stored), b""
        self._cold: set[str] = set()
        self._is_whole = stored.cold_key is None
        writer.note_stored(fetches_of(stored.site))
        self.had_wrong_clock = correct_times(stored, schedule)
        self.totals_before = self.totals() if name else FileTotals()

    def history_of(self, url: str) -> FileHistory:
        return self.history.files.setdefault(url, FileHistory())

    def is_rolling(self, read: SitemapFetch) -> bool:
        """Whether it is a feed or a news sitemap, which list only the latest stories."""
        return read.kind in FEED_KINDS or self.history_of(read.url).is_titled

    def may_have_titles(self, file: SiteFile) -> bool:
        """Whether it has titles, or is a feed or a news sitemap that is empty so far."""
        read = file.read
        is_awaited = read and not read.url_count and (read.kind in FEED_KINDS or "news" in target_of(read.url).path)
        return bool(is_awaited and not file.is_index) or self.history_of(file.fetch.url).is_titled

    def last_activity(self, url: str) -> tuple[float, float]:
        """Give a value that is greatest for the file which gets the site's new URLs."""
        history = self.history_of(url)
        return max([history.newest, *history.arrivals]), history.likely_live_since

    def hosts_left(self) -> set[str]:
        """Give the hosts that the site may have moved from: its own name, and those of files that it has dropped."""
        state = self.state
        urls = [f"https://{self.domain}/", *filter(state.is_unlisted, state.files)]
        return {host_in(url_key(url)) for url in urls} - {host_in(url_key(state.origin))}

    def is_in_doubt(self, lister: str) -> bool:
        """Whether a file that this place lists for the first time may have been there when the watch began."""
        return lister in self.indexes_in_doubt if "/" in lister else not self.history.has_seen_site

    def end_first_reads(self) -> None:
        """Note how far the watch has got to know the site, once a poll has left nothing unread."""
        history, robots, totals = self.history, self.state.robots, self.totals()
        if robots is None:
            return
        if self.state.has_rules_to_go_by and (totals.pending or self.plan.guesses_due_at() <= clock.unix_time()):
            return
        if history.is_first_read and robots.tells_rules and history.options.sitemaps != "none":
            self.state.knows_roots = True  # even by a web page, since what is listed later is in doubt
        history.is_first_read, history.urls_in_doubt = False, 0
        has_seen_roots = bool(self.name) or (robots.lists_all_sitemaps and robots.fetch.size > 0)
        history.has_seen_site |= has_seen_roots and totals.urls > 0

    def mark_superseded(self) -> None:
        """Find the files that may be archives. Of posts-1.xml, posts-2.xml and so on, the last never is one.

        Nor is the one with the family's newest URL, since some sites put their new URLs first.
        """
        if not self._is_whole:
            return
        # Feeds that differ in a number are sections, and not pages.
        sitemaps = [url for url, file in self.state.files.items() if not (file.read and file.read.kind in FEED_KINDS)]
        for family in grouped(sitemaps, family_of).values():
            in_order = sorted(family, key=numbers_in)
            newest = max(in_order, key=lambda url: self.history_of(url).newest)
            # Of several that are as new, the first or the last may get the next URL.
            newest_last = max(reversed(in_order), key=lambda url: self.history_of(url).newest)
            for url in family:
                self._set_superseded(self.state.files[url], url not in (in_order[-1], newest, newest_last))

    def _set_superseded(self, file: SiteFile, is_superseded: bool) -> None:
        """A file is read once more as it becomes an archive, since it may have been filled up after its last read."""
        history = self.history_of(file.fetch.url)
        was_superseded, history.is_superseded = history.is_superseded, is_superseded
        if is_superseded and not was_superseded and not self.history.is_first_read:
            history.is_pending |= file.fetch.url not in self.state.answers and self.plan.is_archive(file)

    def hot_files(self) -> list[SiteFile]:
        return [file for url, file in self.state.files.items() if url not in self._cold]

    def cold_files(self) -> list[SiteFile]:
        return [file for url, file in self.state.files.items() if url in self._cold]

    async def load_cold_files(self) -> None:
        if self._is_whole:
            return
        await self.memory.take((self.stored.cold.read + self.stored.cold.pending) * COLD_FILE_BYTES)
        cold = await self._archive.cold_files(self.stored)
        self._cold, self._cold_before, self._is_whole = set(cold.files), dump(cold), True
        self.state.add_files(cold.files)
        correct_histories(cold.histories.values())
        self.history.files |= cold.histories
        self.writer.note_stored(reads_in(cold.files.values()))

    def totals(self) -> FileTotals:
        unloaded = FileTotals() if self._is_whole else self.stored.cold
        return self._totals_of(self.state.files.values(), unloaded)

    def _totals_of(self, files: Iterable[SiteFile], start: FileTotals) -> FileTotals:
        totals = structs.replace(start)
        for file in files:
            history = self.history_of(file.fetch.url)
            totals.read += file.fetch.was_read
            totals.urls += file.fetch.url_count
            totals.pending += history.is_pending
            totals.newest = max(totals.newest, history.newest)
            totals.broken += is_broken(file.fetch)
            totals.fault = file.fetch.fault or totals.fault
            if read := counted_read(file):
                totals.lasting_urls += 0 if history.is_titled else read.url_count
                if history.misplaced is None:
                    totals.uncounted += 1
                else:
                    totals.counted += read.url_count
                    totals.elsewhere += history.misplaced[0]
                    totals.blocked += history.misplaced[1]
        return totals

    # Changes that make files due.

    def make_due(self, causes: Collection[str | None]) -> None:
        """Make the files due that were skipped for one of these causes."""
        for url, file in self.state.files.items():
            if file.fetch.skipped in causes:
                self.history_of(url).is_pending = True

    def live_page_files(self) -> list[SiteFile]:
        """Give the hot files that may get new URLs, the busiest first."""
        hot = self.hot_files()
        waits = self.plan.waits(hot)
        live = [file for file in hot if file.fetch.has_pages and self.plan.is_live(waits[file.fetch.url])]
        return sorted(live, key=lambda file: self.last_activity(file.fetch.url), reverse=True)

    def relist_indexes(self) -> None:
        """Have every index read again, and its children listed, whether or not it has changed."""
        for url, file in self.state.files.items():
            if file.is_index and file.fetch.skipped != "pattern":
                history = self.history_of(url)
                history.is_pending, history.digest = True, 0

    def take_options(self, options: JobOptions, seeds: Sequence[str]) -> None:
        """Follow a later `watch` of the same domain. Call it with all files loaded, before the roots are listed."""
        history = self.history
        if options.sitemaps != history.options.sitemaps:
            self.schedule.guessed_at = 0
            self.state.knows_guesses = False
            if history.options.sitemaps == "none":  # what the site lists by now is no news
                history.is_first_read, self.state.knows_roots = True, False
        if options != history.options:
            self.relist_indexes()
            self.make_due(("max-sitemaps", "max-urls"))
        history.options, history.seeded = options, list(seeds)

    async def forget_reads(self, body_keys: set[str]) -> None:
        """Forget the reads whose bodies are damaged, so that they are fetched and stored again."""
        await self.load_cold_files()
        self.writer.stored -= body_keys
        state = self.state
        for url, file in state.files.items():
            if any(read.body_key in body_keys for read in file.reads):
                file.fetch, file.earlier = file.fetch.listing(), []
                history = self.history_of(url)
                history.is_pending, history.digest = True, 0
        others: Iterable[Fetch] = fetches_of(structs.replace(state.stored(), files={}))
        if any(fetch.body_key in body_keys for fetch in others):
            if not self.name:
                state.robots = state.rules = None
            state.other_robots, state.well_known = {}, {}

    # Storing it.

    async def prepare_to_store(self) -> bool:
        """Bring `stored` up to date, but for the poll's own fields. Gives whether it has changed."""
        for file in self.state.files.values():
            file.earlier = file.earlier and reads_to_keep(file.earlier)
        cold = self._split_files()
        is_cold_same = not self._cold_before or dump(cold) == self._cold_before
        has_changed = self.must_be_stored or not is_cold_same or dump(self.stored) != self._stored_before
        if has_changed and self._is_whole:
            await self._place_files(cold)
        if self.stored.cold_key and self._is_whole:
            waits = self.plan.waits(self.state.files.values())
            self.schedule.has_only_archives = not any(self.plan.is_live(waits[url]) for url in self._cold)
        return has_changed

    async def add_object(self, name: str, data: bytes) -> str:
        """Store an object of this tree's, and give its key."""
        own = f"{SOURCE_PREFIX}-{digest(self.name)}-{name}" if self.name else name
        return await self.writer.add(own, data)

    def _split_files(self) -> ColdFiles:
        """Put the hot files into `stored`, and give the cold ones."""
        self._cold &= self.state.files.keys()
        hot, cold = ({file.fetch.url: file for file in files} for files in (self.hot_files(), self.cold_files()))
        cold_histories = {url: self.history_of(url) for url in cold}
        self.stored.site = structs.replace(self.state.stored(), files=hot)
        if self.name:  # robots.txt is the site's tree's
            self.stored.site.robots = self.stored.site.rules = None
        self.stored.history = structs.replace(self.history, files={url: self.history_of(url) for url in hot})
        return ColdFiles(files=cold, histories=cold_histories)

    async def _place_files(self, cold: ColdFiles) -> None:
        """Choose anew which files are cold, and store those."""
        stored = self.stored
        if len(self.state.files) > FEW_FILES or self._cold:
            self._cold = self._coldest()
            cold = self._split_files()
        if cold.files and not stored.cold_key:
            self.schedule.pass_at = self.schedule.archive_pass_at = clock.unix_time()
        if not cold.files:
            stored.cold_key = None
        elif (data := dump(cold)) != self._cold_before:
            stored.cold_key = await self.add_object("cold.json", data)
        stored.cold = self._totals_of(cold.files.values(), FileTotals())

    def _coldest(self) -> set[str]:
        files = self.state.files
        if len(files) <= FEW_FILES:
            return set()
        waits = self.plan.waits(files.values())
        newest = max(files, key=lambda url: self.history_of(url).newest)
        busy = [
            url
            for url, file in files.items()
            if not self.plan.is_long(waits[url])
            or url == newest
            or (self.may_have_titles(file) and self.plan.is_live(waits[url]))
            or (file.is_index and not file.fetch.parent)
            or self.trouble_with(file, waits[url])
        ]
        return files.keys() - set(sorted(busy, key=waits.__getitem__)[:MOST_HOT_FILES])

    def trouble_with(self, file: SiteFile, wait: float) -> tuple[Health, str] | None:
        """Give the watch's state and reason, if a file that can be read still hides or delays new URLs."""
        if is_flooding(self.history_of(file.fetch.url)):
            return "flooding", "urls-replaced"
        if file.fetch.was_read and file.fetch.fault == "limit" and self.plan.is_live(wait):
            return "failing", "limit"
        return None
