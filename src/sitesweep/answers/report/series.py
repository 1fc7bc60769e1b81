"""The report's figures for each job, in order of date."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import pairwise
from typing import NamedTuple

from msgspec import structs

from sitesweep.answers.jobs import find_job
from sitesweep.answers.report.counting import Counted, Wanted, budget_for, count, empty_report, stamp_of
from sitesweep.answers.report.reports import NotKept, caveats, check_breakdowns, kept_report, some_of
from sitesweep.answers.report.tallies import every_tally, work_out_shares
from sitesweep.contracts import keys
from sitesweep.contracts.jobs import ALL, UNCAPTURED, first_import_of, repeat_of
from sitesweep.contracts.reports import MAX_SERIES_JOBS, Point, Report, ReportQuery, Series, SeriesQuery
from sitesweep.core import clock
from sitesweep.core.errors import Damaged, NotFound, Notice, TooNew, add_notes, notice
from sitesweep.formats.crawlers import LIST_SHA256, LIST_VERSION
from sitesweep.storage.ledger.jobs import Job
from sitesweep.storage.ledger.results import NONE, Selection
from sitesweep.storage.ledger.visits import REMOVALS
from sitesweep.storage.tenant import Tenant
from sitesweep.version import __version__

WEB_PAGE = "web-page"  # a reason for which a site is unknown
OTHER_SIZE = "its list is far shorter or longer"
JOBS_COMPARED, NAMES_COMPARED, ROWS_SEARCHED = 20, 30, 5000  # a sample, since a page waits for it
LIKE_SIZES = 4  # a list grows or shrinks less than this many times


class JobChoice(NamedTuple):
    """Which jobs a series takes where its query names none."""

    most: int = MAX_SERIES_JOBS
    of_one_size: bool = False  # so that a trial of three sites is no point in the trend of thousands
    like: str | None = None  # the job that sets the size; else the largest that has another like it


async def series_in_steps(tenant: Tenant, query: SeriesQuery, seconds: float, choice: JobChoice) -> Counted[Series]:
    """Count for about this long. A longer count goes on with the next call."""
    plan, budget = _Plan(tenant, query, choice), budget_for(tenant, seconds)
    jobs, removals = await plan.jobs(), (await tenant.visits.counters()).get(REMOVALS)
    summaries = {found.key async for found in tenant.store.list(keys.PRUNED_JOBS)}
    pruned = {job.job_id for job in jobs if keys.job_summary(job.job_id) in summaries}

    async def count_each() -> Counted[list[Report]]:
        wanted = [
            Wanted([plan.query_for(job)], "pruned", load=partial(_kept, tenant, plan.query_for(job)))
            if job.job_id in pruned
            else Wanted([plan.query_for(job)], stamp_of(job.domains, removals))
            for job in jobs
        ]
        return await count(tenant, (structs.replace(query, panel=False), choice), wanted, budget)

    # A job's size is that of its part with the labels, which only a count can tell.
    reports, so_far = await count_each() if query.labels else ([], None)
    if reports is None:
        return Counted(None, so_far)
    counts = {str(each.query.job): each for each in reports}
    jobs = await plan.of_one_size(jobs, counts)
    if query.panel:
        jobs = await plan.for_a_panel(jobs, pruned, counts)
        stamp = stamp_of([job.domains for job in jobs], removals)
        panel = [Wanted(list(map(plan.query_for, jobs)), stamp, is_panel=True)] if jobs else []
        reports, panel_so_far = await count(tenant, (query, choice), panel, budget)
        so_far = panel_so_far if so_far is None else so_far
    elif query.labels:
        reports = [counts[job.job_id] for job in jobs]
    else:
        reports, so_far = await count_each()
    if reports is None:
        return Counted(None, so_far)
    series = plan.series_of(reports, jobs)
    if query.panel and jobs:
        newest = jobs[0].job_id
        size = counts[newest].total.domains if counts else await tenant.results.count(Selection(newest), "")
        series.panel_chosen_from = size
    elif not query.panel and (pair := await _unrelated(tenant, series, pruned)):
        add_notes(series, notice("different-lists", older=pair[0], newer=pair[1]))
    return Counted(series, so_far)


async def _unrelated(tenant: Tenant, series: Series, pruned: set[str]) -> tuple[str, str] | None:
    """Find the newest two neighbouring jobs whose first domains have none in common."""
    names, labels = {}, list(series.query.labels.items())
    for job_id in [point.job_id for point in reversed(series.points) if point.job_id not in pruned][:JOBS_COMPARED]:
        until = await tenant.results.name_ahead(job_id, "", ROWS_SEARCHED) if labels else None
        page = await tenant.results.stored.page(Selection(job_id, labels=labels, until=until), limit=NAMES_COMPARED)
        if until is None or len(page) == NAMES_COMPARED:
            names[job_id] = {result.domain for result in page}
    return next(((older, newer) for newer, older in pairwise(names) if names[older].isdisjoint(names[newer])), None)


async def _kept(tenant: Tenant, query: ReportQuery) -> Report:
    """Give a pruned job's saved report, or else an empty one whose note says why there is none."""
    try:
        report = await kept_report(tenant, query)
    except (NotKept, Damaged, TooNew) as lack:
        return structs.replace(empty_report(query), notes=[f"it is pruned, and {lack}"])
    return report if query.by else structs.replace(report, by={}, unlabelled={})


def _why_no_snapshot(job: Job) -> str | None:
    if job.state != "done":
        return f"it is {job.state}"
    repeat = repeat_of(job.first_file)
    return "it repeats only a part of another" if repeat and repeat.which != ALL else None


class _Plan:
    """Which jobs are counted, and why the others are not."""

    def __init__(self, tenant: Tenant, query: SeriesQuery, choice: JobChoice) -> None:
        self._tenant, self._query, self._choice = tenant, query, choice
        self._notes: list[Notice] = []
        self._why_empty = "none of its domains has that label" if query.labels else "it has no result"
        if NONE in query.labels.values():
            self._why_empty = "none of its domains fits that choice of labels"
        self._left_out = defaultdict[str, list[str]](list)  # by cause

    def query_for(self, job: Job) -> ReportQuery:
        query = self._query
        return ReportQuery(
            job=job.job_id,
            labels=query.labels,
            agents=query.agents,
            by=query.by,
            unique_hosts=query.unique_hosts,
            bands=query.bands,
        )

    async def jobs(self) -> list[Job]:
        named = {job.job_id: job for job in [await find_job(self._tenant, name) for name in self._query.jobs]}
        for job in named.values():
            if job.kind != "sweep":
                raise NotFound("not-a-sweep", job=job.job_id)
            if job.state != "done":
                self._notes.append(notice("job-not-done", job=job.job_id, state=job.state))
        if named:
            return list(named.values())
        most = self._choice.most
        jobs = await self._tenant.jobs.newest(most + 1, sweeps_only=True)
        if len(jobs) > most:
            self._notes.append(notice("earlier-jobs", limit=most))
        for job in jobs[:most]:
            if cause := _why_no_snapshot(job):
                self._left_out[cause].append(job.job_id)
        jobs = [job for job in jobs[:most] if not _why_no_snapshot(job)]
        newest = {first_import_of(job.job_id): job.job_id for job in reversed(jobs)}
        if repeated := [job.job_id for job in jobs if newest[first_import_of(job.job_id)] != job.job_id]:
            self._left_out["its files were imported again"] = repeated
            jobs = [job for job in jobs if job.job_id not in repeated]
        return jobs

    async def of_one_size(self, jobs: list[Job], counts: dict[str, Report]) -> list[Job]:
        """Leave out the jobs of another size, if that is asked. With labels, `counts` has each job's report."""
        sizes = {job.job_id: counts[job.job_id].total.domains if counts else job.domains.total for job in jobs}
        if self._query.jobs or not self._choice.of_one_size or not any(sizes.values()):
            return jobs

        def peers(size: int) -> list[str]:
            return [job_id for job_id, own in sizes.items() if size / LIKE_SIZES <= own <= size * LIKE_SIZES]

        size = max(filter(None, sizes.values()), key=lambda size: (len(peers(size)) > 1, size))
        if self._choice.like:
            like = await find_job(self._tenant, self._choice.like)
            size = sizes.get(like.job_id) or (size if counts else like.domains.total)
        kept = peers(size)
        if others := [job_id for job_id in sizes if job_id not in kept and sizes[job_id]]:
            self._left_out[OTHER_SIZE] = others
        return [job for job in jobs if job.job_id not in others]  # an empty one is left out later, for that cause

    async def for_a_panel(self, jobs: list[Job], pruned: set[str], counts: dict[str, Report]) -> list[Job]:
        """Choose the jobs of a panel, newest first.

        They go by the date of a result, as an import is made much later.
        """
        dates = {}
        for job in jobs:
            has_labels = not counts or counts[job.job_id].total.domains
            if job.job_id in pruned:
                self._left_out["it is pruned, and a panel needs each domain's result"].append(job.job_id)
            elif has_labels and (found := await self._tenant.results.stored.page(Selection(job.job_id), limit=1)):
                dates[job.job_id] = found[0].collected_at
            else:
                self._left_out[self._why_empty].append(job.job_id)
        return sorted((job for job in jobs if job.job_id in dates), key=lambda job: -dates[job.job_id])

    def series_of(self, counts: list[Report], jobs: list[Job]) -> Series:
        reports = [each for each in counts if each.total.domains]
        check_breakdowns(reports)
        if not self._query.panel:
            for each in (each for each in counts if not each.total.domains):
                self._left_out[each.notes[0] if each.notes else self._why_empty].append(str(each.query.job))
        elif counts and not reports:
            self._notes.append(notice("empty-panel"))
        points = sorted(map(_point, reports), key=lambda point: (point.first_collected_at, point.job_id))
        if not self._query.panel and (lacking := _without_web_pages(points)):
            self._notes.append(notice("web-pages-left-out", jobs=some_of(lacking)))
            for point in points:
                _count_web_pages_as_unknown(point)
        series = Series(
            sitesweep=__version__,
            crawler_list=LIST_VERSION,
            crawler_list_sha256=LIST_SHA256,
            query=self._query,
            generated_at=clock.now(),
            points=points,
        )
        add_notes(series, *self._notes, *caveats(reports, jobs), *self._warnings(points))
        return series

    def _warnings(self, points: Sequence[Point]) -> Iterator[Notice]:
        for cause, job_ids in self._left_out.items():
            yield notice("jobs-left-out", cause=cause, jobs=some_of(job_ids))
        overlaps = [(a, b) for a, b in pairwise(points) if b.first_collected_at.date() < a.last_collected_at.date()]
        if overlaps:
            (job, following), more = overlaps[0], len(overlaps) - 1
            key = "jobs-overlap/several" if more else "jobs-overlap"
            until = f"{job.last_collected_at:%Y-%m-%d}"
            yield notice(key, job=job.job_id, until=until, next=following.job_id, more=more)
        sizes = [point.total.domains - point.total.unknown.get(UNCAPTURED, 0) for point in points]
        if sizes and max(sizes) > 2 * min(sizes):
            yield notice("different-sizes", least=min(sizes), most=max(sizes))


def _without_web_pages(points: Sequence[Point]) -> list[str]:
    """Find the imports whose archiver seems to drop a robots.txt that is a web page, while another job has some.

    It need not agree with us on every file, so it is enough that their share of those is under half the highest.
    """
    counted = [point for point in points if point.total.known and point.total.web_page is not None]
    shares = {point.job_id: (point.total.web_page or 0) / point.total.known for point in counted}
    highest = max(shares.values(), default=0)
    return [point.job_id for point in counted if point.imported and shares[point.job_id] < highest / 2]


def _count_web_pages_as_unknown(point: Point) -> None:
    """Such a site allows every crawler and names none, so it is in no other count."""
    for tally in every_tally(point):
        if pages := tally.web_page:
            tally.unknown[WEB_PAGE], tally.web_page = pages, 0
            tally.known -= pages
            tally.no_file -= pages
            for each in tally.agents:
                each.allowed -= pages
            work_out_shares(tally)


def _point(report: Report) -> Point:
    assert report.first_collected_at and report.last_collected_at
    return Point(
        job_id=str(report.query.job),
        imported=any(job.imported for job in report.jobs),
        first_collected_at=report.first_collected_at,
        last_collected_at=report.last_collected_at,
        total=report.total,
        by=report.by,
        inputs=[each for job in report.jobs for each in job.inputs],
        crawler_list_sha256=report.crawler_list_sha256,
    )
