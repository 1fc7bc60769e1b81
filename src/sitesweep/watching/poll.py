"""One poll of a domain, from the ledger's row to what is to become of it.

It reads what is due of the site's tree of files, and then of the trees of the sources that are due. A tree that has
found a story has the trees read that have ever shared a URL with it, so that the story's one event names all its
sources. Then the poll stores what has changed. Nothing of it counts until the consumer has committed its `PollEnd`.
"""

from collections.abc import Sequence
from contextlib import suppress

from msgspec import structs

from sitesweep.contracts.records import PausedVisit
from sitesweep.contracts.sites import Site
from sitesweep.contracts.watches import (
    FileTotals,
    Schedule,
    Section,
    SiteHistory,
    Timer,
    Tree,
    WatchOptions,
    WatchState,
)
from sitesweep.core import clock
from sitesweep.core.batches import keep_in_step
from sitesweep.core.budget import Budget
from sitesweep.core.errors import Damaged
from sitesweep.fetch.limits.slots import Pause
from sitesweep.fetch.resources import VisitResources
from sitesweep.fetch.site import SiteFetcher
from sitesweep.sites.answers import is_same_answer, outcome_of
from sitesweep.sites.bounds import SEEDED
from sitesweep.sites.defects import is_broken
from sitesweep.sites.state import SiteState
from sitesweep.storage.archive.polls import next_poll_id, record_of
from sitesweep.storage.ledger.results import items_of
from sitesweep.storage.ledger.visits import result_row
from sitesweep.storage.ledger.watch_list import PollEnd, Watch
from sitesweep.storage.tenant import Tenant
from sitesweep.watching import sections
from sitesweep.watching.event_log import EventLog
from sitesweep.watching.policy import Reachability
from sitesweep.watching.poll_end import PollEnding
from sitesweep.watching.problems import check_access
from sitesweep.watching.sharing import MOST_SHARERS, SITE, Sharing
from sitesweep.watching.site import WatchedSite
from sitesweep.watching.source_trees import Shards
from sitesweep.watching.sources import DomainSources, PolledSource
from sitesweep.watching.tree_poll import Domain, TreePoll

SLICE_STEPS, SLICE_SECONDS = 200, 60  # then the poll commits, and the next goes on
SUPERSEDED_SECONDS = 3600  # for which readers can still use what a state has replaced
MOST_OTHER_HOSTS = 50  # that serve the domain's files


class Poll:
    def __init__(
        self,
        tenant: Tenant,
        resources: VisitResources,
        watch: Watch,
        sources: DomainSources,
        stored: WatchState,
        schedule: Schedule,
        damaged: set[str],
    ) -> None:
        """It does without the stored objects that are `damaged`."""
        self._archive, self._resources, self._watch = tenant.archive.watches, resources, watch
        self._stored, self._sources, self._damaged = stored, sources, damaged
        self._began_at = clock.now().timestamp()
        self.writer = self._archive.writer(watch.domain, next_poll_id(watch.head))
        self.log = EventLog(watch, self.writer)
        self._budget = Budget(resources.settings, seconds=SLICE_SECONDS, steps=SLICE_STEPS)
        self._fetcher = SiteFetcher(
            resources,
            self.writer,
            PausedVisit(),
            self._budget,
            tenant=tenant.id,
            domain=watch.domain,
            job=None,
            stored_bodies=self.writer.stored,
        )
        self._sharing = Sharing(stored, self.writer.seen_urls(stored.seen), watch.source_count, self._began_at)
        self._domain = Domain(tenant, self._fetcher, sources, self.log, self._sharing, Reachability(schedule), schedule)
        options = watch.watch_options()
        self.site = self._watched(stored, "", schedule, options)
        self.site_tree = TreePoll(self._domain, self.site, options, items_of(watch.seeds), None)
        self._trees = {"": self.site_tree}  # those that it has opened, by name
        self._shards = Shards(self._archive, stored, damaged)
        self._lacks_seen = bool(damaged) and self._sharing.seen.drop_runs_with(damaged)

    @property
    def answers(self) -> int:
        """Count the files that it has asked the site for."""
        return sum(tree.listener.answers for tree in self._trees.values())

    async def run(self, trace_id: str, fault: str | None = None) -> PollEnd:
        """Fetch what is due, and store what has changed. `fault` is one of ours, for the watch's state to tell of."""
        await keep_in_step()
        await self._mend()
        due = await self._sources.due()
        await self._read_site(due)
        await keep_in_step()
        await self._read_sources(due)
        await self._read_sharers()
        await self._end_trees()
        await self._search_sections(due)
        await self._clean()
        await self.log.flush()  # before the state, whose seen set keeps them from being found again
        await keep_in_step()
        is_stored = self.site.state.robots is not None and await self._store(trace_id)
        watch, schedule = structs.replace(self._watch), self.site.schedule
        if is_stored:
            watch.head = self._stored.poll_id
            if not schedule.to_clean and self._stored.previous:
                schedule.to_clean, schedule.clean_at = watch.head, clock.unix_time() + SUPERSEDED_SECONDS
        await keep_in_step()
        ending = PollEnding(watch, self._sources, self.log, list(self._trees.values()))
        end = await ending.settle(fault, has_asked=self.answers > 0)
        await keep_in_step()
        return end._replace(result=result_of(self._stored) if is_stored else None)

    # Opening the trees.

    def _watched(self, tree: Tree, name: str, schedule: Schedule, options: WatchOptions) -> WatchedSite:
        memory = self._resources.memory
        return WatchedSite(tree, self._watch.domain, name, schedule, options, self._archive, self.writer, memory)

    async def _open(self, source: PolledSource) -> TreePoll:
        if source.name in self._trees:
            return self._trees[source.name]
        tree = await self._shards.tree_of(source.name)
        # A row that has worked as it is stays so, through an outage of the site's https too.
        if not (tree and tree.site.files and source.source.url in tree.history.seeded):
            source.follow_site(self.site.state)
        options, named = source.source.options, [str(source.source.url), *source.source.files]
        if options.options.sitemaps == SEEDED:  # the row is its seed
            options = structs.replace(options, options=structs.replace(options.options, sitemaps="all"))
        if tree is None:
            is_known = source.row.polled_at is not None and self._shards.has_lost(source.name) and not self._lacks_seen
            tree, source.schedule = _new_tree(source, options, named, is_known=is_known), Schedule()
            await self._shards.add(source.name, tree)
        site = self._watched(tree, source.name, source.schedule, options)
        site.state.robots, site.state.rules = self.site.state.robots, self.site.state.rules
        if (options.options, named) != (site.history.options, site.history.seeded):
            await site.load_cold_files()
            site.state.unlist(set(site.history.seeded) - set(named))
            site.take_options(options.options, named)
            site.schedule.guessed_at, site.state.knows_guesses = 0, False
        opened = self._trees[source.name] = TreePoll(self._domain, site, options, (), source)
        return opened

    async def _mend(self) -> None:
        """Make up for a restored ledger, a wrong clock or damaged objects."""
        is_restored = self._watch.head and self._watch.schedule == "{}"
        if self._damaged:
            await self._do_without_damaged()
        if self._damaged or is_restored or self.site.had_wrong_clock:
            for source in await self._sources.all():
                source.row.due_at = min(clock.now_ms(), self._watch.next_poll_at or 0)

    async def _do_without_damaged(self) -> None:
        """Go through every tree, since exports also read those of stopped sources. Count their files anew."""
        stored_trees, idle = await self._shards.all(), []
        for source in await self._sources.all():
            if source.has_tree:
                await self._open(source)
        for name in sorted(stored_trees.keys() - self._trees.keys()):
            options = WatchOptions(options=stored_trees[name].history.options)
            site = self._watched(stored_trees[name], name, Schedule(), options)
            idle.append(TreePoll(self._domain, site, options, (), None))
        self._stored.source_files = self._stored.source_urls = 0
        for tree in (*self._trees.values(), *idle):
            tree.site.totals_before = FileTotals()
            await tree.do_without(self._damaged, lacks_seen=self._lacks_seen)
        for tree in idle:
            await self._prepare_to_store(tree)

    # Reading.

    async def _read_site(self, due: Sequence[PolledSource]) -> None:
        site, history, now = self.site, self.site.history, clock.unix_time()
        others = site.state.other_robots.items()
        self._fetcher.progress.other_robots = {
            host: fetch for host, fetch in others if site.plan.robots_due_at(fetch) > now
        }
        # A section's first read is one of the site's live files. What they have gained by then is not its news.
        joined_at = max((each.section.joined_at for each in due if each.section and each.takes_site_urls), default=0)
        is_joining = joined_at > history.joined_until
        if is_joining and not (site.state.files or self._stored.cold_key):
            history.joined_until, is_joining = max(now, joined_at), False
        for file in site.live_page_files() if is_joining else ():
            if site.plan.timer(file.fetch.url, file.fetch).read_at < min(joined_at, now):
                site.history_of(file.fetch.url).is_pending = True
        self._stored.has_shared_urls |= any(map(self._has_fewer_sitemaps, self._sources.loaded.values()))
        self._fetcher.requests.attempts = _attempts(self._watch.state)
        await self.site_tree.read_due(self._watch.last_sweep)
        if is_joining and not self.site_tree.pause:
            history.joined_until = max(self._began_at, joined_at)

    def _has_fewer_sitemaps(self, source: PolledSource) -> bool:
        return source.chooses_sitemaps and self._watch.watch_options().options.sitemaps == "all"

    @property
    def _must_wait(self) -> bool:
        return any(tree.pause and tree.pause.seconds and not tree.waits_for_other_host for tree in self._trees.values())

    async def _read_sources(self, due: Sequence[PolledSource]) -> None:
        for source in due:
            if source.source.url and not source.has_tree:
                source.section = Section()  # it follows the site's tree for robots.txt alone
        has_begun = False  # a long first read of the site must not keep all sources waiting
        for source in sorted((each for each in due if each.has_tree), key=lambda each: each.waiting_since):
            if self.site.state.robots is None or self._must_wait or (has_begun and self._budget.is_spent):
                return
            tree = await self._open(source)
            tree.site.state.robots, tree.site.state.rules = self.site.state.robots, self.site.state.rules
            self._fetcher.requests.attempts = _attempts(source.row.state)
            await tree.read_due()
            has_begun |= tree.listener.answers > 0

    async def _read_sharers(self) -> None:
        """Read the trees that may list the stories which have been found, and then those that may list theirs."""
        done, answers_before = set[int](), self.answers
        deadline, half_of_it = self._fetcher.requests.deadline, self._resources.settings.deadline / 2
        with suppress(Pause):  # after that, or at a limit, the events name fewer sources
            while not self._must_wait and (numbers := await self._sharers_of_finders() - done):
                for number in sorted(numbers):
                    if max(len(done), self.answers - answers_before) >= MOST_SHARERS or deadline.left < half_of_it:
                        raise Pause(0)
                    done.add(number)
                    for tree in await self._numbered(number):
                        await tree.read_live_files(self._began_at)
        await self._note_sharers()

    async def _sharers_of_finders(self) -> set[int]:
        await self._note_sharers()
        finders = [tree for tree in self._trees.values() if tree.site.history.sharers and tree.events.news()]
        return {number for tree in finders for number in tree.site.history.sharers}

    async def _numbered(self, number: int) -> list[TreePoll]:
        if number == SITE:
            return [self.site_tree]
        sources = await self._sources.named(list(await self._shards.numbered(number)))
        return [await self._open(source) for source in sources if source.has_tree]

    async def _note_sharers(self) -> None:
        pairs, self._sharing.pairs = self._sharing.pairs, set()
        for number, other in sorted(pairs | {(other, number) for number, other in pairs}):
            trees = {"": self._stored} if number == SITE else await self._shards.numbered(number)
            for name, tree in trees.items():
                history = self._trees[name].site.history if name in self._trees else tree.history
                if other not in history.sharers and len(history.sharers) < MOST_SHARERS:
                    history.sharers.append(other)

    async def _end_trees(self) -> None:
        self._keep_other_robots()
        file_hosts = set(self._fetcher.progress.other_robots)
        for tree in self._trees.values():
            await tree.end()
            if tree.new_urls.hosts or tree.site.state.other_robots:
                await tree.read_story_hosts(file_hosts)
            if tree.owner:
                tree.owner.section = tree.site.history.section
        listener = self.site_tree.listener
        if listener.has_access_changed:
            await keep_in_step()
            await check_access(self.site, self._stored, self.site_tree.events, self._fetcher.rules)
            await keep_in_step()
        if not await listener.extent.check(self._budget, has_access_changed=listener.has_access_changed):
            self.site_tree.pause = self.site_tree.pause or Pause(0)

    def _keep_other_robots(self) -> None:
        """Remember the rules of the other hosts that serve files. The last known ones outlast a failure."""
        known = self.site.state.other_robots
        for host, fetch in self._fetcher.progress.other_robots.items():
            old = known.get(host)
            if fetch is old or (fetch.fault and old and not old.fault):
                continue
            self.site.plan.set_timer(fetch.url, Timer(clock.unix_time()))
            if not is_same_answer(old, fetch) and (old or len(known) < MOST_OTHER_HOSTS):
                known[host] = fetch

    async def _search_sections(self, due: Sequence[PolledSource]) -> None:
        """Once the site's tree has been read, find out which new sections it has URLs for."""
        history = self.site.history
        is_read = history.options.sitemaps != "none" and not (history.is_first_read or self.site_tree.pause)
        if not (is_read and any(map(sections.is_unsearched, due))):
            return
        if not await sections.search(self.site, await self._sources.followers(), self._budget):
            self.site_tree.pause = Pause(0)

    # Storing.

    async def _clean(self) -> None:
        schedule, head, now = self.site.schedule, self._watch.head, clock.unix_time()
        if schedule.to_clean and schedule.clean_at <= now:
            with suppress(Damaged):  # a rival has cleaned past it
                await self._archive.clean(self._watch.domain, schedule.to_clean)
            schedule.to_clean = None if schedule.to_clean == head else head
            schedule.clean_at = now + SUPERSEDED_SECONDS

    async def _prepare_to_store(self, source_tree: TreePoll) -> None:
        await source_tree.prepare_to_store()
        stored, before, totals = self._stored, source_tree.site.totals_before, source_tree.site.totals()
        stored.source_files += totals.read - before.read
        stored.source_urls += totals.urls - before.urls
        stored.has_shared_urls |= totals.read > 0
        if totals.broken:
            stored.broken_by_source[source_tree.site.name] = totals.broken
        else:
            stored.broken_by_source.pop(source_tree.site.name, None)

    async def _store(self, trace_id: str) -> bool:
        """Store the state if it has changed, and give whether it has."""
        stored, state = self._stored, self.site.state
        stored.seen = await self._sharing.seen.save()
        for tree in self._trees.values():
            if tree.owner:
                await self._prepare_to_store(tree)
        await self._shards.store(self.writer)
        if not await self.site_tree.prepare_to_store():
            return False
        assert state.robots
        sitemaps = [*(file.fetch for file in self.site.hot_files()), *state.misses.values()]
        stored.outcome, stored.reason = outcome_of(state.robots, sitemaps, state.well_known.values())
        if stored.outcome == "ok" and (stored.cold.fault or self.site.totals().pending):
            stored.outcome, stored.reason = "partial", stored.cold.fault or "limit"
        stored.previous, stored.poll_id = self._watch.head, self.writer.poll_id
        stored.trace_id, stored.collected_at, stored.conditions = trace_id, clock.now(), self._resources.conditions
        await self.writer.add_state(stored)
        return True


def _attempts(state: str) -> int:
    """A request is tried at most twice, since the schedule tries again."""
    return 1 if state == "failing" else 2


def _new_tree(source: PolledSource, options: WatchOptions, named: list[str], *, is_known: bool) -> Tree:
    """Begin a source's tree. It needs no first read if it `is_known`: the seen set has a lost tree's stories."""
    if not is_known:
        return Tree(site=Site(), history=SiteHistory(began_at=clock.unix_time(), options=options.options))
    began_at = source.row.added_at / 1000
    history = SiteHistory(began_at=began_at, options=options.options, is_first_read=False, has_seen_site=True)
    history.section, history.seeded = source.section, named
    return Tree(site=Site(knows_guesses=True), history=history)


def result_of(stored: WatchState) -> dict[str, object]:
    """Give the domain's row in the ledger."""
    hot = [file.fetch for file in stored.site.files.values()]
    record = record_of(stored, SiteState(structs.replace(stored.site, files={})))
    answers = hot or stored.site.misses.values()  # a guess that fails matters only while there is no sitemap
    broken = sum(stored.broken_by_source.values()) + stored.cold.broken + sum(map(is_broken, answers))
    may_lack_swept_files = stored.history.last_sweep and stored.history.options.sitemaps != "all"
    return result_row(record) | {
        "job": stored.poll_id,
        "broken_sitemaps": None if may_lack_swept_files and not broken else broken,
        "sitemap_count": stored.source_files + stored.cold.read + sum(fetch.was_read for fetch in hot),
        "url_count": stored.source_urls + stored.cold.urls + sum(fetch.url_count for fetch in hot),
    }
