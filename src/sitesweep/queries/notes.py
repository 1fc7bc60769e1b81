"""What a table's rows cannot say, so that an empty or short table never passes for a clean result.

Tables count these as they go. An export job keeps the counts as its `skipped`.
"""

from collections.abc import Iterator, Mapping

import msgspec

from sitesweep.contracts.exports import Query
from sitesweep.contracts.jobs import JobOptions
from sitesweep.formats.robots.work import MATCHING_LIMIT
from sitesweep.ledger.results import Selection
from sitesweep.queries.jobs import is_pruned
from sitesweep.tenant import Tenant
from sitesweep.words import count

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
NO_SITEMAPS = "no-sitemaps"
NARROWED = "narrowed"


async def selection_notes(tenant: Tenant, query: Query) -> dict[str, int]:
    selection = Selection.of(query)
    notes = {NO_MATCH: int(not await tenant.results.page(selection, limit=1))}
    if query.domains:
        named = Selection(selection.job_id, selection.domains)
        found = sum([len(page) async for page in tenant.results.pages(named)])
        notes[NOT_COLLECTED] = max(len(selection.domains or ()) - found, len(set(query.domains)) * (not found))
    if query.job and await is_pruned(tenant, query.job):
        notes[PRUNED_JOB] = 1
    if query.job and query.table == "urls" and (job := await tenant.jobs.get(query.job)):
        options = msgspec.convert(job.options, JobOptions)
        notes[NO_SITEMAPS if options.sitemaps == "none" else NARROWED] = int(options.is_narrowed)
    return notes


async def latest_job_unless_named(tenant: Tenant, query: Query) -> str | None:
    newest = [] if query.job else await tenant.jobs.newest(1, sweeps_only=True)
    return newest[0].job_id if newest and not newest[0].imported else None


def in_words(notes: Mapping[str, int], query: Query) -> Iterator[str]:
    if number := notes.get(NOT_COLLECTED):
        named = query.domains or []
        which = named[0] if len(named) == 1 else f"{number:,} of the {len(named):,} named domains"
        yield f"Not collected{' by that job' if query.job else ''}: {which}."
    if notes.get(NO_MATCH):
        chosen = [f"the label {name}={value}" for name, value in query.labels.items()]
        chosen += [f"the {name} {value}" for name in ("outcome", "reason") if (value := getattr(query, name))]
        cause = f"no domain here has {' and '.join(chosen)}" if chosen else "it covers no collected domain"
        yield f"The table is empty because {cause}."
    if notes.get(PRUNED_JOB):
        yield "Incomplete: some of that job's results have been pruned."
    if notes.get(NO_SITEMAPS):
        yield "That job read no sitemaps, so it knows no URLs."
    if notes.get(NARROWED):
        yield "That job had limits on what it read, so its sites may list more URLs."
    if number := notes.get(NOT_WATCHED):
        yield f"Not watched: {number:,} of the named domains."
    if notes.get(NO_WATCH):
        is_narrowed = query.domains or query.labels or query.reason
        yield f"The table is empty because {'no watch passes the filters' if is_narrowed else 'nothing is watched'}."
    if number := notes.get(NOT_COMPARED):
        yield f"Not compared: {count(number, 'place')}{'' if query.gaps else '; --gaps lists them'}."
    if number := notes.get(EARLIER_SWEEP):
        yield f"The rows of {count(number, 'domain')} are from before the latest sweep; --job latest leaves them out."
    if number := notes.get(PERHAPS_OLD):
        yield f"Left out: {count(number, 'undated URL')} in sitemaps that --since had skipped as old."
    if number := notes.get(PRUNED_HISTORY):
        yield f"What is new is unknown for {count(number, 'domain')}, whose earlier sweeps are pruned."
    if number := notes.get(CUT_SHORT):
        yield f"Incomplete: the rows of {count(number, 'domain')}, pruned or forgotten while they were being written."
    if number := notes.get(UNKNOWN_RULES):
        yield f"Unknown: the rules of {count(number, 'domain')}, whose robots.txt could not be read."
    if number := notes.get(TOO_MANY_RULES):
        yield f"Incomplete: the rules of {count(number, 'domain')}, which make too many rows."
    if number := notes.get(MATCHING_LIMIT):
        yield f"Left out: {count(number, 'URL')} that may be allowed or not; robots.txt takes too much work to match."
