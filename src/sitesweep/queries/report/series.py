"""The report's figures for each job, in order of date."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import pairwise
from typing import NamedTuple

from msgspec import structs

from sitesweep import clock
from sitesweep.contracts import keys
from sitesweep.contracts.imports import first_import_of
from sitesweep.contracts.repeats import ALL, repeat_of
from sitesweep.contracts.reports import MAX_SERIES_JOBS, Point, Report, ReportQuery, Series, SeriesQuery
from sitesweep.errors import Damaged, NotFound, TooNew
from sitesweep.formats.crawlers import LIST_VERSION
from sitesweep.ledger.jobs import Job
from sitesweep.ledger.results import Selection
from sitesweep.ledger.visits import REMOVALS
from sitesweep.queries.jobs import find_job
from sitesweep.queries.report.counting import Budget, Wanted, count, empty_report, stamp_of
from sitesweep.queries.report.kept import NotKept, kept_report
from sitesweep.queries.report.reports import check_breakdowns
from sitesweep.tenant import Tenant
from sitesweep.version import __version__
from sitesweep.words import count as counted

JOBS_NAMED = 3  # in a note
OTHER_SIZE = "its list is far shorter or longer"
JOBS_COMPARED, NAMES_COMPARED = 20, 30  # a sample, since a page waits for it
LIKE_SIZES = 4  # a list grows or shrinks less than this many times


class JobChoice(NamedTuple):
    """Which jobs a series takes where its query names none."""

    most: int = MAX_SERIES_JOBS
    of_one_size: bool = False  # so that a trial of three sites is no point in the trend of thousands
    like: str | None = None  # the job that sets the size; else the largest that has another like it


class CountedSeries(NamedTuple):
    series: Series | None  # the last that was finished
    so_far: int | None


async def series_in_steps(tenant: Tenant, query: SeriesQuery, seconds: float, choice: JobChoice) -> CountedSeries:
    """Count for about this long. A longer count goes on with the next call."""
    plan = _Plan(tenant, query)
    jobs, removals = await plan.jobs(choice), (await tenant.visits.counters()).get(REMOVALS)
    summaries = {found.key async for found in tenant.store.list(keys.PRUNED_JOBS)}
    pruned = {job.job_id for job in jobs if keys.job_summary(job.job_id) in summaries}
    if query.panel:
        jobs = await plan.for_a_panel(jobs, pruned)
        stamp = stamp_of([job.domains for job in jobs], removals)
        wanted = [Wanted(list(map(plan.query_for, jobs)), stamp, is_panel=True)] if jobs else []
    else:
        wanted = [
            Wanted([plan.query_for(job)], "pruned", load=partial(_kept, tenant, plan.query_for(job)))
            if job.job_id in pruned
            else Wanted([plan.query_for(job)], stamp_of(job.domains, removals))
            for job in jobs
        ]
    reports, so_far = await count(tenant, (query, choice), wanted, Budget(tenant, seconds))
    series = None if reports is None else plan.series_of(reports)
    if series and not query.panel and (pair := await _unrelated(tenant, series, pruned)):
        series.notes.append(
            f"Jobs {' and '.join(pair)} seem to be of different lists, so the step between them need not mean that "
            "any site changed. --panel, --label and --job make them comparable."
        )
    return CountedSeries(series, so_far)


async def _unrelated(tenant: Tenant, series: Series, pruned: set[str]) -> tuple[str, str] | None:
    """The newest two neighbours whose first names have none in common."""
    names, labels = {}, list(series.query.labels.items())
    for job_id in [point.job_id for point in reversed(series.points) if point.job_id not in pruned][:JOBS_COMPARED]:
        page = await tenant.results.page(Selection(job_id, labels=labels), limit=NAMES_COMPARED)
        names[job_id] = {result.domain for result in page}
    return next(((older, newer) for newer, older in pairwise(names) if names[older].isdisjoint(names[newer])), None)


async def _kept(tenant: Tenant, query: ReportQuery) -> Report:
    """If there is none, an empty one whose note says why."""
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

    def __init__(self, tenant: Tenant, query: SeriesQuery) -> None:
        self._tenant, self._query = tenant, query
        self._notes: list[str] = []
        self._why_empty = "none of its domains has that label" if query.labels else "it has no result"
        self._left_out = defaultdict[str, list[str]](list)  # by cause

    def query_for(self, job: Job) -> ReportQuery:
        query = self._query
        return ReportQuery(
            job=job.job_id, labels=query.labels, agents=query.agents, by=query.by, unique_hosts=query.unique_hosts
        )

    async def jobs(self, choice: JobChoice) -> list[Job]:
        named = {job.job_id: job for job in [await find_job(self._tenant, name) for name in self._query.jobs]}
        for job in named.values():
            if job.kind != "sweep":
                raise NotFound(f"job {job.job_id} is an export, not a sweep")
            if job.state != "done":
                self._notes.append(f"Incomplete: job {job.job_id} is {job.state}.")
        if named:
            return list(named.values())
        most = choice.most
        jobs = await self._tenant.jobs.newest(most + 1, sweeps_only=True)
        if len(jobs) > most:
            self._notes.append(f"These are the last {most:,} jobs. There are earlier ones, which --job can name.")
        for job in jobs[:most]:
            if cause := _why_no_snapshot(job):
                self._left_out[cause].append(job.job_id)
        jobs = [job for job in jobs[:most] if not _why_no_snapshot(job)]
        newest = {first_import_of(job.job_id): job.job_id for job in reversed(jobs)}
        if repeated := [job.job_id for job in jobs if newest[first_import_of(job.job_id)] != job.job_id]:
            self._left_out["its files were imported again"] = repeated
            jobs = [job for job in jobs if job.job_id not in repeated]
        return await self._of_one_size(jobs, choice.like) if choice.of_one_size and jobs else jobs

    async def _of_one_size(self, jobs: list[Job], like: str | None) -> list[Job]:
        def peers(of: Job) -> list[Job]:
            size = of.domains.total
            return [job for job in jobs if size / LIKE_SIZES <= job.domains.total <= size * LIKE_SIZES]

        largest = max(jobs, key=lambda job: (len(peers(job)) > 1, job.domains.total))
        kept = peers(await find_job(self._tenant, like) if like else largest)
        if others := [job.job_id for job in jobs if job not in kept]:
            self._left_out[OTHER_SIZE] = others
        return kept

    async def for_a_panel(self, jobs: list[Job], pruned: set[str]) -> list[Job]:
        """Newest first, by one result of each, since an import is made long after its captures."""
        dates, labels = {}, list(self._query.labels.items())
        for job in jobs:
            if job.job_id in pruned:
                self._left_out["it is pruned, and a panel needs each domain's result"].append(job.job_id)
            elif found := await self._tenant.results.page(Selection(job.job_id, labels=labels), limit=1):
                dates[job.job_id] = found[0].collected_at
            else:
                self._left_out[self._why_empty].append(job.job_id)
        return sorted((job for job in jobs if job.job_id in dates), key=lambda job: -dates[job.job_id])

    def series_of(self, counts: list[Report]) -> Series:
        reports = [each for each in counts if each.total.domains]
        check_breakdowns(reports)
        if not self._query.panel:
            for each in (each for each in counts if not each.total.domains):
                self._left_out[each.notes[0] if each.notes else self._why_empty].append(str(each.query.job))
        elif counts and not reports:
            self._notes.append("The panel is empty: no domain is known in every job. Choose the jobs with --job.")
        points = sorted(map(_point, reports), key=lambda point: (point.first_collected_at, point.job_id))
        return Series(
            sitesweep=__version__,
            crawler_list=LIST_VERSION,
            query=self._query,
            generated_at=clock.now(),
            points=points,
            notes=[*self._notes, *self._in_words(points)],
        )

    def _in_words(self, points: Sequence[Point]) -> Iterator[str]:
        for cause, job_ids in self._left_out.items():
            rest = f" and {len(job_ids) - JOBS_NAMED:,} more" if len(job_ids) > JOBS_NAMED else ""
            yield f"Left out, since {cause}: job {', '.join(job_ids[:JOBS_NAMED])}{rest}."
        overlaps = [(a, b) for a, b in pairwise(points) if b.first_collected_at.date() < a.last_collected_at.date()]
        if overlaps:
            (one, other), rest = overlaps[0], f", as do {len(overlaps) - 1:,} more" * (len(overlaps) > 1)
            yield (
                f"The order may mislead, since a job stands at the date of its first result: job {one.job_id} has "
                f"results up to {one.last_collected_at:%Y-%m-%d}, and so overlaps the next, job {other.job_id}{rest}."
            )
        sizes = [point.total.domains for point in points]
        if sizes and max(sizes) > 2 * min(sizes):
            yield (
                f"The jobs have from {min(sizes):,} to {counted(max(sizes), 'domain')}, so the shares may be of "
                "different lists. --panel, --label and --job make them comparable."
            )


def _point(report: Report) -> Point:
    assert report.first_collected_at and report.last_collected_at
    return Point(
        job_id=str(report.query.job),
        imported=any(job.imported for job in report.jobs),
        first_collected_at=report.first_collected_at,
        last_collected_at=report.last_collected_at,
        total=report.total,
        by=report.by,
    )
