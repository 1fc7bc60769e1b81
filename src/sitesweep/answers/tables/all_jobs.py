"""A table for every job: each job's own table in turn, with the job and the time on each row."""

from collections.abc import AsyncIterator, Callable
from functools import cache

from msgspec import Struct, defstruct, structs

from sitesweep.answers.notes import NO_MATCH, NOT_COLLECTED, job_notes, notes_among_all_jobs, selection_notes
from sitesweep.answers.rows import Batch
from sitesweep.contracts.exports import Position, Query
from sitesweep.contracts.ids import from_ms, utc_text
from sitesweep.storage.ledger.jobs import PAGE
from sitesweep.storage.ledger.results import Selection
from sitesweep.storage.tenant import Tenant

Batches = Callable[[Tenant, Query, Position], AsyncIterator[Batch]]


@cache
def with_origin(row: type[Struct]) -> type[Struct]:
    """Give a row's type with `job_id` and `collected_at` at its end, unless it has them."""
    if "job_id" in row.__struct_fields__:
        return row
    return defstruct(row.__name__, [("job_id", str), ("collected_at", str | None)], bases=(row,))


async def of_all_jobs(table: Batches, tenant: Tenant, query: Query, start: Position) -> AsyncIterator[Batch]:
    job_ids = await _sweep_ids(tenant)
    if not start.job:
        yield Batch((), None, await _notes(tenant, query, job_ids))
    for job_id in job_ids[job_ids.index(start.job) :] if start.job else job_ids:
        own, place = structs.replace(query, job=job_id), start
        if job_id != start.job:
            place = Position()
            yield Batch((), Position(job=job_id), notes_among_all_jobs(await job_notes(tenant, own)))
        times = _Times(tenant, Selection.of(own), place.after)
        async for rows, position, notes in table(tenant, own, place):
            if rows and (shape := with_origin(type(rows[0]))) is not type(rows[0]):
                rows = [shape(*structs.astuple(row), job_id, await times.of(row)) for row in rows]
            yield Batch(rows, position and structs.replace(position, job=job_id), notes)


async def _sweep_ids(tenant: Tenant) -> list[str]:
    """List the sweeps and imports in the order in which they were made."""
    job_ids: list[str] = []
    while page := await tenant.jobs.newest(PAGE, job_ids[-1] if job_ids else None, sweeps_only=True):
        job_ids += [job.job_id for job in page]
    return job_ids[::-1]


async def _notes(tenant: Tenant, query: Query, job_ids: list[str]) -> dict[str, int]:
    """Tell of filters that match nothing in any job."""
    uncollected = (await selection_notes(tenant, structs.replace(query, job=None))).get(NOT_COLLECTED, 0)
    for job_id in job_ids:
        if await tenant.results.stored.page(Selection.of(structs.replace(query, job=job_id)), limit=1):
            return {NOT_COLLECTED: uncollected}
    return {NOT_COLLECTED: uncollected, NO_MATCH: 1}


class _Times:
    """Gives the time of each row's result. Rows come in the order of their domains, so it holds one page of those."""

    def __init__(self, tenant: Tenant, selection: Selection, after: str) -> None:
        self._pages = tenant.results.stored.pages(selection, after)
        self._times: dict[str, str] = {}
        self._last = after

    async def of(self, row: Struct) -> str | None:
        """None if the result was removed while its rows were being made."""
        domain = getattr(row, "domain")  # noqa: B009
        while domain > self._last and (page := await anext(self._pages, None)):
            self._times = {result.domain: utc_text(from_ms(result.collected_at)) for result in page}
            self._last = page[-1].domain
        return self._times.get(domain)
