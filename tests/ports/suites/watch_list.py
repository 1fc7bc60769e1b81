"""A long watch list at rest, and a round of work beside it, for the tests that count what a database reads."""

from sitesweep.contracts.jobs import Listing
from sitesweep.core import clock
from sitesweep.storage.ledger.sources import SourceFilter
from sitesweep.storage.ledger.watch_list import DueWatches, PollEnd, Scope
from tests.ports.suites.ledger import _watch
from tests.ports.suites.times import MONTHS, _after


async def _end_polls(tenant, domains):
    watches, in_an_hour = await tenant.watches.named(domains), clock.now_ms() + 3_600_000
    ends = []
    for row in await tenant.sources.of_domains(domains):
        watch = watches[row.domain]
        watch.state = row.state = "healthy"
        watch.next_poll_at = watch.sources_due_at = row.due_at = in_an_hour
        ends.append(PollEnd(watch, in_an_hour, sources=[row]))
    await tenant.watches.finish_polls(ends)


async def fill(tenant, size):
    """One of them was polled by a wrong clock, which must cost nothing once it has been corrected."""
    domains = [f"m{number}.test" for number in range(size)]
    await _watch(tenant.watches, *map(Listing, domains))
    with _after(MONTHS):
        await _end_polls(tenant, domains[:1])
    await DueWatches(tenant.watches.database, Scope()).correct_times()
    await _end_polls(tenant, domains)


async def schedule_and_count(tenant, size):
    for scope in (Scope(), Scope(tenant.id, None, clock.now_ms() + 60_000)):
        due = DueWatches(tenant.watches.database, scope)
        await _watch(tenant.watches, Listing("m7.test"))
        await due.correct_times()
        await due.unclaim(await due.claim(9))
        assert len(await due.claim(9)) == 1
        await due.release()
        assert len(await due.claim(9)) == 1
        assert await due.tenants_with_polls_out(clock.now_ms()) == [tenant.id]
        assert len(await due.claim_lost(clock.now_ms(), 9)) == 1
        assert await due.any_unfinished()
        await _end_polls(tenant, ["m7.test"])
        assert await due.claim(9) == []
    assert not await due.any_unfinished()
    for list_id in (None, ""):
        assert await tenant.watches.counts(list_id) == [("healthy", size, 0)]
        assert await tenant.sources.counts(list_id) == {"healthy": size}
        assert await tenant.watches.next_poll_at(list_id) > clock.now_ms()
    assert await tenant.sources.chosen(SourceFilter(state="empty", reason="nothing-under-path")) == []
    assert (await tenant.sources.late_domains(9), await tenant.sources.any_given_up()) == ([], False)
    assert await tenant.sources.stored_counts() == {"healthy": size}
    assert await tenant.sources.chosen(SourceFilter(state="failing", is_as_stored=True)) == []
    until = await tenant.sources.name_ahead(SourceFilter(), "m", 5)
    assert until and await tenant.sources.chosen(SourceFilter(search="nowhere", until=until), "m") == []
