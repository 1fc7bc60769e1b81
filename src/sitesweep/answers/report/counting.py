"""Going through results to count reports: at once, or in steps that keep their place in the store."""

import asyncio
import hashlib
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from math import inf
from typing import Generic, NamedTuple, TypeVar

import msgspec

from sitesweep.answers.report.groups import DOMAINS_COMPARED, changed_labels
from sitesweep.answers.report.lookups import Hosts, Names, names_in_files
from sitesweep.answers.report.site_answers import Answered, SiteAnswers
from sitesweep.answers.report.tallies import Tallies, largest_values
from sitesweep.answers.rereading import rereading
from sitesweep.answers.tables.agents import AgentSet
from sitesweep.contracts import keys
from sitesweep.contracts.reports import CountCache, NamedAgent, Progress, Report, ReportQuery, Tally
from sitesweep.core import clock
from sitesweep.core.budget import Budget
from sitesweep.core.errors import Damaged, TooNew, add_notes, notice
from sitesweep.formats.crawlers import LIST_SHA256, LIST_VERSION
from sitesweep.storage.ledger.results import PAGE, Brief, Selection
from sitesweep.storage.tenant import Tenant
from sitesweep.version import __version__

ANSWERS_IN_MEMORY = 150_000
STRETCH = 30_000  # rows in which one statement looks for a label, so that a rare one cannot overrun a budget

T = TypeVar("T")


class Wanted(NamedTuple):
    """One count. In a panel, the first query's job gives the labels, and chooses among domains of the same host."""

    queries: Sequence[ReportQuery]
    stamp: str = ""  # changes when it must be counted again
    is_panel: bool = False
    by_all: bool = False  # a breakdown for every label
    load: Callable[[], Awaitable[Report]] | None = None  # in place of counting

    @property
    def name(self) -> str:
        return stamp_of(self.queries, self.is_panel)


class Counted(NamedTuple, Generic[T]):
    finished: T | None  # by the last count that came to its end
    so_far: int | None  # the domains that have been counted, if some count is still under way


def stamp_of(*state: object) -> str:
    return hashlib.sha256(msgspec.json.encode(state, order="sorted")).hexdigest()[:20]


def budget_for(tenant: Tenant, seconds: float) -> Budget | None:
    """A caller that gives no time cannot come back for the rest, so not even a Worker's limits pause its count."""
    return None if seconds == inf else Budget(tenant.settings, seconds=seconds)


async def count(
    tenant: Tenant, question: object, wanted: Sequence[Wanted], budget: Budget | None
) -> Counted[list[Report]]:
    """Count the wanted reports, to the end if there is no budget.

    If the budget runs out, the store keeps the place for the next call with this question, and later the result.
    """
    key = keys.report_cache(stamp_of(question, LIST_SHA256, __version__))
    cache = CountCache()
    if budget:
        with suppress(Damaged, TooNew):
            cache = await tenant.load(key, CountCache) or cache
    is_stored = bool(cache.done or cache.under_way)
    by_name = {each.name: each for each in wanted}
    cache.done = {name: each for name, each in cache.done.items() if name in by_name}
    due = [name for name, each in by_name.items() if name not in cache.done or cache.done[name].stamp != each.stamp]
    paused = cache.under_way if cache.under_way and cache.under_way.name in due else None
    left = sorted(due, key=lambda name: not paused or name != paused.name)  # the paused one first
    cache.under_way = None
    while left:
        current = by_name[left[0]]
        progress = paused or _begin(current)
        paused = None
        if not await _Counting(tenant, current, progress, budget).go_on():
            cache.under_way = progress
            break
        cache.done[left.pop(0)] = progress
        if budget and budget.is_spent:
            break
    if left or (due and is_stored):
        await tenant.save(key, cache)
    counted = [*(each for name, each in cache.done.items() if name not in left), *filter(None, [cache.under_way])]
    is_whole = len(cache.done) == len(by_name)
    return Counted(
        [report for name in by_name for report in cache.done[name].reports] if is_whole else None,
        sum(each.reports[0].total.domains for each in counted) if left else None,
    )


def _begin(wanted: Wanted) -> Progress:
    return Progress(name=wanted.name, stamp=wanted.stamp, reports=list(map(empty_report, wanted.queries)))


def empty_report(query: ReportQuery) -> Report:
    by: dict[str, dict[str, Tally]] = {name: {} for name in query.by}
    return Report(
        sitesweep=__version__,
        crawler_list=LIST_VERSION,
        crawler_list_sha256=LIST_SHA256,
        query=query,
        generated_at=clock.now(),
        total=Tally(),
        by=by,
    )


class _Page(NamedTuple):
    results: list[Brief]
    answered: list[Answered]  # for each report, of the same domains
    same_host: int
    names: list[NamedAgent]
    after: str | None  # where the next page starts; None at the end


class _Counting:
    def __init__(self, tenant: Tenant, wanted: Wanted, progress: Progress, budget: Budget | None) -> None:
        self._tenant, self._wanted, self._progress, self._budget = tenant, wanted, progress, budget
        self._query = query = wanted.queries[0]
        self._selection = Selection(query.job, labels=list(query.labels.items()))
        self._agent_set = AgentSet(query.agents)
        self._answers = SiteAnswers(tenant, self._agent_set, self._spend)
        self._open()

    def _open(self) -> None:
        progress = self._progress
        self._tallies = [Tallies(report, self._agent_set) for report in progress.reports]
        self._hosts = Hosts(self._tenant, self._selection, progress.hosts if self._budget else None)
        self._names = Names(progress.reports[0])
        self._until: str | None = None

    async def go_on(self) -> bool:
        """Count until the budget is spent, and give whether the count is finished."""
        progress = self._progress
        if self._wanted.load:
            progress.reports = [await self._wanted.load()]
            self._spend(1)
            return True
        while True:
            page = await rereading(partial(self._read, progress.after))
            if page.results:
                await self._add(page)
            progress.after = page.after or progress.after
            await asyncio.sleep(0)
            is_last = page.after is None
            if is_last or (self._budget and self._budget.is_spent):
                self._spread()
                if not is_last:
                    return False
                if not self._begin_again():
                    self._finish()
                    return True

    def _spread(self) -> None:
        for tallies in self._tallies:
            tallies.spread()

    def _spend(self, reads: int) -> None:
        if self._budget:
            self._budget.spend(reads)

    async def _read(self, after: str) -> _Page:
        """Read a page of results. This changes no tally, because a removal meanwhile makes it begin again."""
        tenant = self._tenant
        until = await self._stretch_end(after)
        results = await tenant.results.stored.briefs(replace(self._selection, until=until), after, PAGE)
        answered, same_host = await self._answered_in_each_job(results), 0
        if self._wanted.is_panel or self._query.unique_hosts:
            chosen = {each.domain for each in (answered[-1].known() if self._wanted.is_panel else results)}
            if self._query.unique_hosts:
                members = self._in_the_panel if self._wanted.is_panel else None
                repeats = await self._hosts.repeats([each for each in results if each.domain in chosen], members)
                chosen, same_host = chosen - repeats, len(repeats)
            answered = [own.only(chosen) for own in answered]
        with_file = answered[0].with_file() if self._query.named else []
        self._spend(2 * len(with_file))
        names = await names_in_files(tenant, with_file)
        return _Page(results, answered, same_host, names, results[-1].domain if len(results) == PAGE else until)

    async def _stretch_end(self, after: str) -> str | None:
        if self._budget and self._query.labels and (self._until or "") <= after:
            self._until = await self._tenant.results.name_ahead(self._query.job, after, STRETCH)
        return self._until

    async def _answered_in_each_job(self, results: Sequence[Brief]) -> list[Answered]:
        """Answer for each query. A job after the first has only the domains that were known in all before it."""
        self._spend(len(self._wanted.queries))
        answered = [await self._answers.of(results, self._query.job)]
        for query in self._wanted.queries[1:]:
            known = [each.domain for each in answered[-1].known()]
            selection = replace(self._selection, job_id=query.job, domains=known)
            own = await self._tenant.results.stored.briefs(selection, limit=len(known))
            answered.append(await self._answers.of(own, query.job))
        return answered

    async def _in_the_panel(self, results: Sequence[Brief]) -> set[str]:
        return {each.domain for each in (await self._answered_in_each_job(results))[-1].known()}

    async def _add(self, page: _Page) -> None:
        first, labelled = self._tallies[0], page.answered[0].results
        if self._wanted.by_all:
            first.begin_breakdowns(labelled)
        groups = first.groups(labelled, self._progress.sizes)
        for tallies, own in zip(self._tallies, page.answered, strict=True):
            tallies.add(groups, own.answers)
            tallies.report.same_host += page.same_host
            if own.results:
                await tallies.note_origins(self._tenant, own.results)
        if sum(tallies.waiting for tallies in self._tallies) > ANSWERS_IN_MEMORY:
            self._spread()
        self._names.add(page.names)
        self._hosts.keep()
        await self._look_for_changed_labels(page.results)

    async def _look_for_changed_labels(self, results: list[Brief]) -> None:
        """Note labels that differ between sweeps: in all domains if breakdowns were chosen, else in the first few."""
        progress, query = self._progress, self._query
        names = set(progress.reports[0].by) - {"tld", *progress.changed_labels}
        if names and not query.job and (query.by or not progress.after):
            some = results if query.by else results[:DOMAINS_COMPARED]
            self._spend(len(some) // DOMAINS_COMPARED)
            progress.changed_labels += sorted(await changed_labels(self._tenant, some, names))

    def _begin_again(self) -> bool:
        """Start a second count, and say so, if a breakdown was full before it met some of its largest values."""
        progress, by = self._progress, self._progress.reports[0].by
        largest = {name: largest_values(by[name], sizes) for name, sizes in progress.sizes.items()}
        if progress.is_recount or all(by[name].keys() >= set(values) for name, values in largest.items()):
            return False
        progress.reports = list(map(empty_report, self._wanted.queries))
        progress.reports[0].by = {name: {value: Tally() for value in largest.get(name, ())} for name in by}
        progress.after, progress.hosts, progress.sizes, progress.is_recount = "", [], {}, True
        self._open()
        return True

    def _finish(self) -> None:
        progress = self._progress
        for tallies in self._tallies:
            tallies.finish()
        self._names.finish()
        for name in progress.changed_labels:
            add_notes(progress.reports[0], notice("label-changed", label=name))
        progress.hosts, progress.sizes = [], {}
