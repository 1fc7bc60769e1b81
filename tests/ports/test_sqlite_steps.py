"""On SQLite and D1, what is asked about a small job or one site takes no longer for all else in the ledger."""

from sitesweep.backends.local.sqlite import SqliteDatabase
from sitesweep.contracts.jobs import Listing
from sitesweep.storage.ledger import visits
from sitesweep.storage.ledger.feed import BatchFilter
from sitesweep.storage.ledger.results import Selection
from sitesweep.storage.ledger.statements import migrations
from sitesweep.storage.ledger.watch_list import EventRow, PollEnd
from tests.ports.suites import watch_list
from tests.ports.suites.ledger import _job_with, _record, _swept, _tenant, _watch

OTHERS = 5000


async def test_a_small_job_is_found_by_an_index(tmp_path, monkeypatch):
    monkeypatch.setattr(visits, "PENDING_STEP", 1)
    database = await SqliteDatabase.open(tmp_path / "ledger.db", migrations())
    tenant, steps = _tenant(database), []
    await _job_with(tenant, *(f"m{number}.test" for number in range(OTHERS)))
    job_id = await _job_with(tenant, "a.test", "b.test", "x.test", "y.test", "z.test")
    database._connection.set_progress_handler(lambda: bool(steps.append(1)), 1)

    await tenant.visits.index(job_id, [_record(job_id, "a.test"), _record(job_id, "x.test", "failed", "tls")], {})
    await tenant.dead_letters.add("domain", "body", "why", job_id, "y.test")
    assert [domain async for page in tenant.visits.pending(job_id) for domain in page] == ["b.test", "z.test"]
    assert [each.domain for each in await tenant.dead_letters.given_up(job_id)] == ["y.test"]
    assert len(await tenant.results.stored.page(Selection(job_id))) == 2
    assert len(await tenant.results.stored.page(Selection(job_id, outcome="failed", reason="tls"))) == 1
    assert await tenant.results.reasons(job_id) == [("failed", "tls", 1)]
    assert not await tenant.visits.remove_some_of(job_id)
    assert 0 < len(steps) < OTHERS
    database.close()


async def test_a_domains_row_is_kept_by_an_index(tmp_path):
    database = await SqliteDatabase.open(tmp_path / "ledger.db", migrations())
    tenant, steps = _tenant(database), []
    await _swept(tenant, 2, *(Listing(f"m{number}.test", [("k", "1")]) for number in range(OTHERS)))
    database._connection.set_progress_handler(lambda: bool(steps.append(1)), 1)

    job_id = await _swept(tenant, 1, Listing("m7.test", [("k", "2")], ["https://m7.test/s.xml"]))
    assert (await tenant.results.stored.get("m7.test")).labels == {"k": ["2"]}
    await tenant.visits.remove([("m7.test", job_id)])
    await tenant.visits.forget(await tenant.visits.of(["m7.test"]))
    assert 0 < len(steps) < OTHERS
    database.close()


async def test_the_events_of_one_site_are_found_by_an_index(tmp_path):
    database = await SqliteDatabase.open(tmp_path / "ledger.db", migrations())
    tenant, steps = _tenant(database), []
    await _watch(tenant.watches, Listing("quiet.test"), Listing("busy.test"))
    for domain, batches in (("quiet.test", 1), ("busy.test", OTHERS)):
        watch = (await tenant.watches.named([domain]))[domain]
        await tenant.watches.finish_polls([PollEnd(watch, None, None, [EventRow(1, 1, body="[]")] * batches)])
    database._connection.set_progress_handler(lambda: bool(steps.append(1)), 1)

    newest = await tenant.feed.between(0, OTHERS + 1, 10, BatchFilter(["quiet.test"]), backwards=True)
    assert [row.position for row in newest] == [1]
    assert [row.position for row in await tenant.feed.after(0, 10, ["quiet.test", "other.test"])] == [1]
    assert await tenant.feed.position_before(2**45) is None
    assert 0 < len(steps) < OTHERS
    database.close()


async def test_scheduling_and_counting_read_no_watch_that_is_at_rest(tmp_path):
    async def steps_beside(size):
        database = await SqliteDatabase.open(tmp_path / f"{size}.db", migrations())
        tenant, steps = _tenant(database), []
        await watch_list.fill(tenant, size)
        database._connection.set_progress_handler(lambda: bool(steps.append(1)), 1)
        await watch_list.schedule_and_count(tenant, size)
        database.close()
        return len(steps)

    assert await steps_beside(OTHERS) < await steps_beside(10) + OTHERS / 2
