"""One visit, from a domain's name to its record."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from sitesweep import clock
from sitesweep.collect.bodies import Bodies, BodyStore
from sitesweep.collect.carry import carried_into, reads_of
from sitesweep.collect.fetcher import Fetcher
from sitesweep.collect.files import WellKnownFiles
from sitesweep.collect.limits.slots import Pause
from sitesweep.collect.resources import VisitResources
from sitesweep.collect.robots_reader import SiteRules
from sitesweep.collect.rules import Rules
from sitesweep.collect.target import target_of
from sitesweep.collect.walk import Walk
from sitesweep.contracts.jobs import JobOptions
from sitesweep.contracts.messages import DomainMessage
from sitesweep.contracts.records import Fetch, Outcome, PausedVisit, Record


@dataclass(slots=True)
class VisitInput:
    message: DomainMessage
    options: JobOptions
    seeded_sitemaps: Sequence[str]
    previous: Record | None
    progress: PausedVisit  # a new one for a new visit


async def visit(resources: VisitResources, archive: BodyStore, visit_input: VisitInput) -> Record:
    """Store the site's bodies, and give its record. On `Pause`, `visit_input.progress` is ready to be saved."""
    progress = visit_input.progress
    resources.deadline.charge(progress.seconds_spent)
    try:
        return await _visit(resources, archive, visit_input)
    except Pause as pause:
        if pause.on_the_clock or progress.robots or progress.failed_attempts:
            progress.seconds_spent = max(resources.deadline.spent, 0.001) + pause.seconds * pause.on_the_clock
        raise


async def _visit(resources: VisitResources, archive: BodyStore, visit_input: VisitInput) -> Record:
    message, progress, settings = visit_input.message, visit_input.progress, resources.settings
    trusted = None if visit_input.options.refetch else visit_input.previous
    fetcher = Fetcher(resources, message.tenant_id, message.domain, message.job_id, progress)
    bodies = Bodies(archive, message.domain, trusted.body_keys() if trusted else set(), resources.memory)
    rules = Rules(fetcher, bodies, settings, progress)
    site = await rules.of_site(message.domain, trusted.robots_fetch if trusted and trusted.robots == "found" else None)
    assert progress.robots and progress.robots_fetch
    origin, is_reachable = origin_of(progress.robots_fetch), progress.robots != "unreachable"
    if is_reachable and visit_input.options.also:
        files = WellKnownFiles(fetcher, rules, bodies, settings.robots_bytes, origin)
        await files.collect(visit_input.options.also, progress, trusted.files if trusted else ())
    if is_reachable and visit_input.options.sitemaps != "none":
        earlier = {read.url: read for read in reads_of(trusted) if read.was_read_whole} if trusted else {}
        walk = Walk(fetcher, rules, bodies, settings, visit_input.options, progress, earlier)
        await walk.run(origin, progress.robots_fetch.location, site.sitemaps, visit_input.seeded_sitemaps)
    record = record_of(visit_input, site, clock.now())
    record.conditions = resources.conditions
    return record


def record_of(visit_input: VisitInput, site: SiteRules, collected_at: datetime) -> Record:
    message, progress = visit_input.message, visit_input.progress
    assert progress.robots and progress.robots_fetch
    outcome, reason = judge(progress, progress.robots_fetch)
    record = Record(
        domain=message.domain,
        job_id=message.job_id,
        tenant_id=message.tenant_id,
        trace_id=message.trace_id,
        collected_at=collected_at,
        outcome=outcome,
        reason=reason,
        robots=progress.robots,
        robots_fetch=progress.robots_fetch,
        tried=progress.tried,
        sitemaps=progress.sitemaps,
        other_robots=list(progress.other_robots.values()),
        files=progress.files,
    )
    if record.robots_is_known:
        record.verdicts, record.signals = site.verdicts, site.signals
    if visit_input.previous:
        record.previous_job = visit_input.previous.job_id
        record.carried = carried_into(record, visit_input.previous)
    return record


def origin_of(robots: Fetch) -> str:
    """Where the site lives. A robots.txt that redirects to some other page has not moved the site."""
    parts = target_of(robots.location)
    if parts.path != "/robots.txt":
        parts = target_of(robots.url)
    return f"{parts.scheme}://{parts.authority}/"


def judge(progress: PausedVisit, robots: Fetch) -> tuple[Outcome, str | None]:
    if progress.robots == "unreachable":
        return "failed", robots.fault
    read_any = any(sitemap.was_read for sitemap in progress.sitemaps)
    if progress.robots == "forbidden" and not read_any:
        return "partial", "blocked"
    # A guess that failed matters only while no sitemap has been found.
    counted = [each for each in progress.sitemaps if each.source != "guess" or each.was_read or not read_any]
    faults = [fetch.fault for fetch in (*progress.files, *counted) if fetch.fault]
    if progress.robots == "found" and robots.fault:
        faults.insert(0, robots.fault)
    if not faults:
        return "ok", None
    return "partial", next((fault for fault in reversed(faults) if fault != "limit"), "limit")
