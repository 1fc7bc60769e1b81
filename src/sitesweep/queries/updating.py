"""Brings the results of an older release up to date. All that shows a result's `robots` or verdicts comes here."""

import asyncio
from collections.abc import AsyncIterator, Sequence

from sitesweep.archive import READS_AT_ONCE
from sitesweep.contracts.corrections import are_twins, is_from_0_1, was_refused
from sitesweep.errors import Damaged, TooNew
from sitesweep.formats.crawlers import NO_RULES, are_outdated
from sitesweep.ledger.results import Result, Selection
from sitesweep.tenant import Tenant


def needs_record(result: Result) -> bool:
    """Whether the ledger's row does not tell how it is outdated, or why a file gave no verdicts."""
    if not are_outdated(result.verdicts):
        return result.robots == "found" and not result.verdicts
    return result.robots == "found" or (result.robots == "html" and are_twins(result.domain, result.final_host or ""))


async def updated(tenant: Tenant, result: Result) -> Result:
    """One whose record or robots.txt cannot be read stays outdated."""
    if not needs_record(result):
        return _by_its_row(result)
    try:
        record = await tenant.archive.record(result)
    except (Damaged, TooNew):
        return result
    return result._replace(
        robots=record.robots, verdicts=record.verdicts, signals=record.signals, robots_fault=record.robots_fetch.fault
    )


def _by_its_row(result: Result) -> Result:
    if not are_outdated(result.verdicts):
        return result
    if is_from_0_1(result.verdicts) and was_refused(result.robots, result.robots_status):
        return result._replace(robots="forbidden", verdicts="")
    return result._replace(verdicts=NO_RULES)


async def updated_in_steps(tenant: Tenant, results: Sequence[Result]) -> AsyncIterator[list[Result]]:
    """In order, with one round of reads for each step, so that a caller can stop when its time is up."""
    step, waiting = list[Result](), list[int]()
    for number, result in enumerate(results, 1):
        if needs_record(result):
            waiting.append(len(step))
            step.append(result)
        else:
            step.append(_by_its_row(result))
        if len(waiting) == READS_AT_ONCE or number == len(results):
            found = await asyncio.gather(*(updated(tenant, step[at]) for at in waiting))
            for at, own in zip(waiting, found, strict=True):
                step[at] = own
            yield step
            step, waiting = [], []


async def all_updated(tenant: Tenant, results: Sequence[Result]) -> list[Result]:
    return [result async for step in updated_in_steps(tenant, results) for result in step]


async def updated_pages(tenant: Tenant, selection: Selection, after: str = "") -> AsyncIterator[list[Result]]:
    async for page in tenant.results.pages(selection, after):
        tenant.archive.expect((result.domain, result.job_id) for result in page)
        async for step in updated_in_steps(tenant, page):
            yield step
