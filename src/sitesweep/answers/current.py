"""The record that answers are made from: one job's own reads, or else the domain's state now.

"Now" has the newest read of each file, whether a sweep or a poll made it, and each file's own time. Sweeps and polls
store their reads apart, so that either can be removed without the other. For a domain that has both, they are joined
here.
"""

from collections.abc import AsyncIterator, Sequence

import msgspec

from sitesweep.answers.history import HISTORIES_AT_ONCE, Earlier, latest_records, sweeps_of
from sitesweep.contracts.exports import Query
from sitesweep.contracts.ids import from_ms, to_ms
from sitesweep.contracts.records import Fetch, Record
from sitesweep.contracts.watches import POLL_PREFIX, ROBOTS_TIMER, WEEK, Schedule, Timer, timer_key
from sitesweep.sites.records import joined, saw_everything, without_carried
from sitesweep.storage.ledger.results import Result, Selection
from sitesweep.storage.ledger.watch_list import Watch
from sitesweep.storage.tenant import Tenant


async def records(tenant: Tenant, query: Query, after: str = "") -> AsyncIterator[Record]:
    """Give the record of each domain that a query selects."""
    async for page in tenant.results.stored.pages(Selection.of(query), after):
        async for record in records_of(tenant, page, query.job):
            yield record


async def current_record(tenant: Tenant, result: Result, job: str | None) -> Record:
    """Give the record for one result, which was found under this job or as its domain's latest."""
    (record,) = [record async for record in records_of(tenant, [result], job)]
    return record


async def records_of(tenant: Tenant, results: Sequence[Result], job: str | None) -> AsyncIterator[Record]:
    """As `current_record`, for results in the order of their names."""
    watches = {} if job else await tenant.watches.named([result.domain for result in results])
    both = sorted(domain for domain, watch in watches.items() if watch.head and watch.last_sweep)
    sweeps: dict[str, list[Result]] = {}
    async for record in tenant.archive.records(results):
        watch = watches.get(record.domain)
        if watch is None or watch.head is None:
            yield without_carried(record) if job else record
            continue
        if both and both[0] == record.domain:
            sweeps, both = await sweeps_of(tenant, both[:HISTORIES_AT_ONCE]), both[HISTORIES_AT_ONCE:]
        yield await _with_polls(tenant, record, watch, sweeps.get(record.domain, []))


async def _with_polls(tenant: Tenant, latest: Record, watch: Watch, sweeps: Sequence[Result]) -> Record:
    poll = latest if latest.job_id == watch.head else await tenant.archive.find_record(watch.domain, str(watch.head))
    if poll is None:
        return latest
    has_source_files = any(each.source == "seed" for each in poll.sitemaps)
    sources = await tenant.sources.of_domains([watch.domain]) if has_source_files else []
    _set_read_times(poll, watch, [watch.schedule, *(row.schedule for row in sources)])
    if not sweeps:
        return poll
    shown = poll if latest.job_id.startswith(POLL_PREFIX) else latest
    swept = await latest_records(tenant, Earlier(tenant, sweeps))
    is_long_after = to_ms(swept[0].collected_at) > (watch.last_polled_at or 0) + WEEK * 1000
    if is_long_after and saw_everything(swept[0]) and shown is not poll:
        return latest  # what only the polls found is not looked at any more, and must not stand for ever
    return joined(shown, poll, swept)


def _set_read_times(poll: Record, watch: Watch, schedules: Sequence[str]) -> None:
    """Give each file the time at which it was last asked for. A poll that finds no change notes only that."""
    timers: dict[str, Timer] = {}
    for schedule in reversed(schedules):  # the first is the site's, which has the timer of robots.txt
        timers |= msgspec.json.decode(schedule, type=Schedule).timers
    also = {path.lstrip("/") for path in watch.watch_options().options.also}
    named: list[tuple[str, Fetch]] = [(ROBOTS_TIMER, poll.robots_fetch)]
    named += [(ROBOTS_TIMER, file) for file in poll.files if file.path in also and poll.robots != "unreachable"]
    named += [(fetch.url, fetch) for fetch in (*poll.sitemaps, *poll.other_robots)]
    for name, fetch in named:
        timer = timers.get(timer_key(name))
        if timer and fetch.fetched_at:
            fetch.fetched_at = max(fetch.fetched_at, from_ms(round(timer.read_at * 1000)))
