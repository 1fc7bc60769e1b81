"""What a poll leaves in the ledger: each source's health and due time, and the watch's, which follow from those."""

import math
from collections.abc import Sequence

import msgspec

from sitesweep.contracts.watches import TreeSummary
from sitesweep.core import clock
from sitesweep.core.batches import grouped
from sitesweep.fetch.limits.slots import Pause
from sitesweep.sites.coverage import begin_pace, stale_at
from sitesweep.storage.ledger.results import lines
from sitesweep.storage.ledger.watch_list import PollEnd, Watch
from sitesweep.watching.event_log import EventLog
from sitesweep.watching.events import just
from sitesweep.watching.health import MOST_ROOTS, state_of_source, summary_of_site, summary_of_source, worst
from sitesweep.watching.schedule import Plan
from sitesweep.watching.sections import is_unsearched
from sitesweep.watching.sources import DomainSources, PolledSource, site_options
from sitesweep.watching.tree_poll import TreePoll


class PollEnding:
    def __init__(self, watch: Watch, sources: DomainSources, log: EventLog, trees: Sequence[TreePoll]) -> None:
        """It changes `watch`. The first of the `trees` is the site's."""
        self._watch, self._sources, self._log, self._trees = watch, sources, log, trees
        self._site, self._now = trees[0].site, clock.unix_time()
        self._served = {tree.site.name for tree in trees if not tree.was_kept_from_asking}
        self._earliest = self._site.plan.earliest_poll_at(self._now)

    async def settle(self, fault: str | None, *, has_asked: bool) -> PollEnd:
        """`fault` is one of ours."""
        watch, schedule = self._watch, self._site.schedule
        if schedule.down_since and self._site.history.options.sitemaps != "none":
            await self._retry_at_quickest_pace()
        summary = summary_of_site(self._site, fault)
        if summary != schedule.summary:
            schedule.summary = summary
            await self._sources.followers()
        for tree in self._trees[1:]:
            self._sum_up(tree)
        has_new_options = await self._follow_sections()
        for source in self._sources.loaded.values():
            self._update(source, summary)
        await self._tell_changes()
        self._note_times(has_asked=has_asked)
        watch.sources_due_at = await self._sources.first_due_at()
        send_at = self._plan_next(is_unfinished=has_new_options)
        watch.schedule = msgspec.json.encode(schedule).decode()
        rows = [row for source in self._sources.loaded.values() if (row := source.changed_row())]
        return PollEnd(watch, send_at, None, self._log.rows, rows)

    async def _retry_at_quickest_pace(self) -> None:
        """The site's tree has the pace of its own sources, which may be much slower than that of the host's others."""
        site, options = self._site, [each.source.options for each in await self._sources.all()]
        if quickest := min(options, key=lambda each: (each.every, each.max_every), default=None):
            plan = Plan(site.stored, site.domain, site.state, site.schedule, quickest)
            self._earliest = min(self._earliest, plan.earliest_poll_at(self._now))

    # The sources.

    def _sum_up(self, tree: TreePoll) -> None:
        source, site = tree.owner, tree.site
        assert source
        site.schedule.summary = summary_of_source(site, source.source, self._site.schedule)
        if tree.pause:
            site.schedule.due_at = self._now + tree.pause.seconds if tree.waits_for_other_host else 0
        else:
            site.schedule.due_at = max(site.plan.files_due_at(site.hot_files()), self._earliest)
        if tree.listener.answers:
            source.row.polled_at = _ms(self._now)
        if not (site.history.is_first_read or source.source.include):
            begin_pace(source.coverage, site.history.arrivals, self._now)

    async def _follow_sections(self) -> bool:
        """Work out the site's options anew if a source has joined or left its tree. Gives whether they have changed."""
        if all(source.current_row().section == source.row.section for source in self._sources.loaded.values()):
            return False
        rows = [source.current_row() for source in await self._sources.all()]
        before, self._watch.options = self._watch.options, msgspec.json.encode(site_options(rows)).decode()
        return self._watch.options != before

    def _update(self, source: PolledSource, site: TreeSummary) -> None:
        row, history, section = source.row, self._site.history, source.section
        is_whole = source.takes_site_urls and section is not None and section.is_whole
        if is_whole and not (history.is_first_read or source.source.include):
            begin_pace(source.coverage, history.arrivals, self._now)
        row.state, row.reason = state_of_source(source, site, self._now)
        own_roots = source.schedule.summary.roots if source.has_tree else []
        site_roots = site.roots if source.takes_site_urls else []
        row.read_files = lines([*own_roots, *site_roots][:MOST_ROOTS])
        if not self._has_work_left(source):
            due_at = min(source.schedule.due_at if source.has_tree else math.inf, self._stale_at(source))
            row.due_at = None if due_at == math.inf else _ms(due_at)
        elif not self._is_due(source):  # one that is due keeps its place in the line
            row.due_at = _ms(self._now)

    def _has_work_left(self, source: PolledSource) -> bool:
        section = source.section if source.takes_site_urls else None
        is_joining = section is not None and section.joined_at > self._site.history.joined_until
        is_passed_over = self._is_due(source) and source.name not in self._served
        is_unread = source.has_tree and (is_passed_over or not source.schedule.due_at)
        return is_joining or is_unread or is_unsearched(source)

    def _is_due(self, source: PolledSource) -> bool:
        return source.row.due_at is not None and source.row.due_at <= _ms(self._now)

    def _stale_at(self, source: PolledSource) -> float:
        at = stale_at(source.coverage)
        return at if at > self._now else math.inf

    async def _tell_changes(self) -> None:
        """Tell of the sources whose state has changed, and give the watch the worst state of all."""
        watch, sources = self._watch, self._sources.loaded.values()
        changed = [each for each in sources if each.health_before != (each.row.state, each.row.reason)]
        by_change = grouped(changed, lambda each: (each.state_last_found, each.row.state, each.row.reason))
        for (before, after, reason), own in by_change.items():
            if before not in ("unknown", after):
                fields: dict[str, object] = {"before": before, "after": after, "reason": reason}
                self._log.add("state-changed", just(own), [], fields)
        await self._log.flush(of_state=False)
        if changed or self._sources.has_all or watch.reason == "dead-letter":
            watch.state, watch.reason = worst(await self._sources.states() or [("unknown", None)])

    # The watch.

    def _note_times(self, *, has_asked: bool) -> None:
        watch, now = self._watch, clock.now_ms()
        if has_asked:
            watch.last_polled_at = now
            if watch.state == "failing":
                watch.failures_in_a_row += 1
            else:
                watch.failures_in_a_row, watch.last_success_at = 0, now
        if self._log.news:
            watch.last_new_url_at = now

    def _plan_next(self, *, is_unfinished: bool) -> int:
        """Set when the next poll is due, and give when to send it."""
        watch, plan, pause = self._watch, self._site.plan, self._longest_pause()
        if pause and pause.on_the_clock:  # the site has asked for the wait
            watch.next_poll_at = _ms(self._now + pause.seconds)
            return watch.next_poll_at
        sources_due_at = math.inf if watch.sources_due_at is None else watch.sources_due_at / 1000
        due_at = min(plan.robots_due_at(), plan.files_due_at(self._site.hot_files()), sources_due_at)
        has_work_left = self._earliest <= self._now and (is_unfinished or sources_due_at <= self._now)
        if not (pause or has_work_left):
            watch.next_poll_at = _ms(max(due_at, self._earliest))
            return watch.next_poll_at
        # It stays due, but only since its oldest work. So a single round ends even if some source is always due.
        if not (is_unfinished or self._trees[0].pause):
            watch.next_poll_at = max(watch.next_poll_at or 0, round(1000 * min(due_at, self._now)))
        return _ms(self._now + (pause.seconds if pause else 0))

    def _longest_pause(self) -> Pause | None:
        """A source that waits for another host has that in its own due time."""
        pauses = (tree.pause for tree in self._trees if tree.pause and not (tree.owner and tree.waits_for_other_host))
        return max(pauses, key=lambda each: each.seconds, default=None)


def _ms(moment: float) -> int:
    return math.ceil(moment * 1000)
