"""What a table's rows cannot say, so that an empty or short table never passes for a clean result.

Tables count these as they go. An export job keeps the counts as its `skipped`.
"""

from collections.abc import Iterator, Mapping, Sequence

import msgspec

from sitesweep.answers.families import Standing, family_of, own_standing, part_swept_by, standing_of
from sitesweep.answers.jobs import is_pruned
from sitesweep.contracts.exports import ALL_JOBS, Query
from sitesweep.contracts.jobs import JobOptions
from sitesweep.core.errors import Notice, notice
from sitesweep.core.words import count
from sitesweep.formats.robots.work import MATCHING_LIMIT
from sitesweep.storage.ledger.jobs import Job
from sitesweep.storage.ledger.results import Selection
from sitesweep.storage.tenant import Tenant

NO_MATCH = "no-match"
NOT_COLLECTED = "not-collected"
NO_WATCH = "no-watch"
NOT_WATCHED = "not-watched"
NOT_COMPARED = "not-compared"
EARLIER_SWEEP = "earlier-sweep"
PERHAPS_OLD = "perhaps-old"
PRUNED_HISTORY = "pruned-history"
CUT_SHORT = "cut-short"
UNKNOWN_RULES = "unknown-rules"
TOO_MANY_RULES = "too-many-rules"
PRUNED_JOB = "pruned-job"
STILL_RUNNING = "still-running"
TO_COME = "to-come"
UNSWEPT = "unswept"
UNFINISHED_LISTS = "unfinished-lists"
UNREADABLE_LISTS = "unreadable-lists"
GIVEN_UP = "given-up"
PART_OF_LIST = "part-of-list"
FOLLOWED_UP = "followed-up"
UNFINISHED_JOBS = "unfinished-jobs"
SWEEPS_RUNNING = "sweeps-running"
LATEST_UNFINISHED = "latest-unfinished"
NO_SITEMAPS = "no-sitemaps"
NARROWED = "narrowed"
PAGES_UNCHECKED = "pages-unchecked"
PAGES_SAMPLED = "pages-sampled"
RULES_ONLY = "rules-only"
NEVER_WATCHED = "never-watched"
EVENTS_EXPIRED = "events-missed"
LEFT_OUT = "left-out"  # and, followed by a space and a URL, the first few that were

MOST_NAMED = 10

# The codes which mean that domains, or their rows, are missing, each with what it counts.
_MISSING = {
    STILL_RUNNING: "job",
    TO_COME: "domain",
    UNSWEPT: "domain",
    UNFINISHED_LISTS: "file",
    UNREADABLE_LISTS: "file",
    GIVEN_UP: "domain",
    PART_OF_LIST: "job",
    PRUNED_JOB: "job",
    f"{PRUNED_JOB}/all": "job",
    UNFINISHED_JOBS: "job",
    SWEEPS_RUNNING: "sweep",
    LATEST_UNFINISHED: "job",
    CUT_SHORT: "domain",
}
# What each of these codes counts. Its template gets `things`, such as "3 domains".
_COUNTED = _MISSING | {
    FOLLOWED_UP: "follow-up",
    NO_SITEMAPS: "job",
    NARROWED: "job",
    f"{NO_SITEMAPS}/all": "job",
    f"{NARROWED}/all": "job",
    NOT_WATCHED: "domain",
    NOT_COMPARED: "place",
    RULES_ONLY: "domain",
    EARLIER_SWEEP: "domain",
    PERHAPS_OLD: "undated URL",
    PRUNED_HISTORY: "domain",
    UNKNOWN_RULES: "domain",
    TOO_MANY_RULES: "domain",
    MATCHING_LIMIT: "URL",
    PAGES_UNCHECKED: "domain",
    PAGES_SAMPLED: "domain",
    NEVER_WATCHED: "name",
    EVENTS_EXPIRED: "event",
}


async def selection_notes(tenant: Tenant, query: Query) -> dict[str, int]:
    selection = Selection.of(query)
    notes = {NO_MATCH: int(not await tenant.results.stored.page(selection, limit=1))}
    if query.domains:
        named = Selection(selection.job_id, selection.domains, whole_list=selection.whole_list)
        found = sum([len(page) async for page in tenant.results.stored.pages(named)])
        notes[NOT_COLLECTED] = max(len(selection.domains or ()) - found, len(set(query.domains)) * (not found))
    return notes | await job_notes(tenant, query)


async def job_notes(tenant: Tenant, query: Query) -> dict[str, int]:
    """Tell what the query's job lacks, or without one the sweeps that its answer rests on.

    It is asked before any row is read, so a job that ends meanwhile does not make the rows seem complete.
    """
    if query.job is None:
        return {} if query.domains else await _notes_of_latest(tenant)
    job = await tenant.jobs.get(query.job)
    if job is None:
        return {}
    if query.whole_list:
        notes = missing_from(await standing_of(tenant, await family_of(tenant, job)))
    else:
        notes = missing_from(own_standing(job, is_pruned=await is_pruned(tenant, job.job_id)))
        notes |= {PART_OF_LIST: int(part_swept_by(job) is not None), FOLLOWED_UP: job.follow_ups}
    if query.domains:  # those of them that are missing have a note of their own
        notes = {PRUNED_JOB: notes.get(PRUNED_JOB, 0)}
    if query.table == "urls":
        options = msgspec.convert(job.options, JobOptions)
        notes[NO_SITEMAPS if options.sitemaps == "none" else NARROWED] = int(options.is_narrowed)
    return {code: number for code, number in notes.items() if number}


def missing_from(standing: Standing) -> dict[str, int]:
    """Count what a job or a family has no result for."""
    domains, notes = standing.domains, {}
    if standing.is_running:
        notes[TO_COME if domains.pending else STILL_RUNNING] = domains.pending or 1
    else:
        notes[UNSWEPT if domains.pending else UNFINISHED_LISTS] = domains.pending or standing.unfinished_lists
    notes |= {UNREADABLE_LISTS: standing.unreadable_lists, GIVEN_UP: domains.dead, PRUNED_JOB: int(standing.is_pruned)}
    return {code: number for code, number in notes.items() if number}


async def _notes_of_latest(tenant: Tenant) -> dict[str, int]:
    if running := await tenant.jobs.running_sweeps():
        return {SWEEPS_RUNNING: running}
    for job in await tenant.jobs.newest(1, sweeps_only=True):
        family = await family_of(tenant, job)
        if any(map(_stopped_short, family.jobs)):
            standing = await standing_of(tenant, family)
            return {LATEST_UNFINISHED: 1} if standing.has_rest or standing.domains.dead else {}
    return {}


def _stopped_short(job: Job) -> bool:
    return job.state == "cancelled" or bool(job.domains.dead)


def notes_among_all_jobs(notes: Mapping[str, int]) -> dict[str, int]:
    """Turn one job's notes into its share of those of a table of all jobs, which has its follow-ups too."""
    shares = {f"{code}/all": 1 for code in (PRUNED_JOB, NO_SITEMAPS, NARROWED) if notes.get(code)}
    is_unfinished = any(notes.get(code) for code in _MISSING if code not in (PRUNED_JOB, PART_OF_LIST))
    return shares | ({UNFINISHED_JOBS: 1} if is_unfinished else {})


def is_incomplete(notes: Mapping[str, int]) -> bool:
    """Whether domains that an export was asked for are missing from it, or may be."""
    return any(map(notes.get, _MISSING))


def tells_of_missing(note: Notice) -> bool:
    return note.code in _MISSING


def missing_notices(notes: Mapping[str, int]) -> list[Notice]:
    return list(filter(tells_of_missing, _counted_notices(notes)))


def export_notices(job: Job) -> list[Notice]:
    """Give the notes of an export job, as they were when its file was made."""
    asked = {name: job.options[name] for name in ("job", "labels", "outcome", "reason", "gaps") if name in job.options}
    domains = [job.options["domain"]] if "domain" in job.options else [""] * job.options.get("domains", 0)
    return list(table_notices(job.skipped, Query(table="urls", domains=domains, **asked)))


async def latest_job_unless_named(tenant: Tenant, query: Query) -> str | None:
    newest = [] if query.job else await tenant.jobs.newest(1, sweeps_only=True)
    return newest[0].job_id if newest and not newest[0].imported else None


def left_out_notes(urls: Sequence[str], named: set[str]) -> dict[str, int]:
    """Count URLs whose rules are unknown, and name the first few of a table. `named` gains those."""
    first = urls[: MOST_NAMED - len(named)]
    named.update(first)
    return {LEFT_OUT: len(urls)} | {f"{LEFT_OUT} {url}": 1 for url in first} if urls else {}


def table_notices(notes: Mapping[str, int], query: Query) -> Iterator[Notice]:
    """Turn a table's counts into what its reader is told."""
    if number := notes.get(NOT_COLLECTED):
        named = query.domains or []
        which = named[0] if len(named) == 1 else f"{number:,} of the {len(named):,} named domains"
        yield notice(
            "not-collected/rows" if query.job in (None, ALL_JOBS) else "not-collected/rows-of-job", which=which
        )
    if notes.get(NO_MATCH):
        chosen = [f"the label {name}={value}" for name, value in query.labels.items()]
        chosen += [f"the {name} {value}" for name in ("outcome", "reason") if (value := getattr(query, name))]
        cause = f"no domain here has {' and '.join(chosen)}" if chosen else "it covers no collected domain"
        yield notice("no-match", cause=cause)
    if notes.get(NO_WATCH):
        is_narrowed = query.domains or query.labels or query.state or query.reason
        cause = "no watch passes the filters" if is_narrowed else "nothing is watched"
        yield notice("no-watch", cause=cause)
    if number := notes.get(LEFT_OUT):
        urls = [code.partition(" ")[2] for code in notes if code.startswith(f"{LEFT_OUT} ")][:MOST_NAMED]
        yield notice("left-out", things=count(number, "URL"), urls=" ".join(urls) + " …" * (number > len(urls)))
    yield from _counted_notices(notes, lists_gaps=query.gaps)


def _counted_notices(notes: Mapping[str, int], *, lists_gaps: bool = False) -> Iterator[Notice]:
    for code, noun in _COUNTED.items():
        if number := notes.get(code):
            key = "not-compared/hidden" if code == NOT_COMPARED and not lists_gaps else code
            yield notice(key, count=number, things=count(number, noun))
