"""What the dashboard asks of the ledger. Each check takes an empty one."""

from sitesweep.contracts.jobs import Listing
from sitesweep.core.clock import now_ms
from sitesweep.storage.ledger.feed import BatchFilter
from sitesweep.storage.ledger.results import Selection
from sitesweep.storage.ledger.sources import SourceFilter
from sitesweep.storage.ledger.tokens import Sessions
from sitesweep.storage.ledger.watch_list import EventRow, PollEnd
from tests.ports.suites.ledger import FILE, _swept, _tenant, _watch


async def check_a_session_ends_for_every_server(database):
    here, there = Sessions(), Sessions()
    first, second = [await here.begin(database, token) for token in ("one", "two")]
    assert await there.token_hash(database, first) == "one"
    assert await here.end(database, first)
    assert [await there.token_hash(database, each) for each in (first, second, "other")] == [None, "two", None]


async def check_matches_and_letters_are_counted_for_one_job_or_all(database):
    tenant = _tenant(database)
    earlier = await _swept(tenant, 9, Listing("ab.test"), Listing("b.test"), Listing("c.test"))
    await _swept(tenant, 0, Listing("bb.test"))
    counts = [await tenant.results.count(Selection(job, search="b."), "ab.test") for job in (None, earlier)]
    assert (counts, (await tenant.jobs.get(earlier)).first_file) == ([2, 1], FILE)
    for job in (earlier, None, earlier):
        await tenant.dead_letters.add("seed", str(len(await tenant.dead_letters.page())), "why", job, None)
    assert await tenant.dead_letters.counts(earlier) == {"seed": 2}
    pages = [await tenant.dead_letters.newest(None, skipped, 2) for skipped in (0, 2)]
    assert sorted(letter.body for page in pages for letter in page) == ["0", "1", "2"]
    assert {letter.body for letter in await tenant.dead_letters.newest(earlier, 0, 5)} == {"0", "2"}


async def check_the_feed_is_read_from_its_end_and_sources_by_their_state(database):
    tenant, day = _tenant(database), 86_400_000
    await _watch(tenant.watches, Listing("a.test", [("s", "news")]), Listing("b.test"))
    for domain, state, urls in (("a.test", "healthy", 2), ("b.test", "failing", 1), ("a.test", "healthy", 3)):
        watch = (await tenant.watches.named([domain]))[domain]
        watch.state = state
        await tenant.watches.finish_polls([PollEnd(watch, None, None, [EventRow(urls, urls, body="[]")])])

    async def positions(**filters):
        return [row.position for row in await tenant.feed.between(0, 6, 2, BatchFilter(**filters), backwards=True)]

    assert (await positions(), await positions(search="b.")) == ([6, 3], [3])
    assert await positions(domains=["a.test"]) == await positions(labels=[("s", "news")]) == [6, 2]
    assert [row.position for row in await tenant.feed.after(2, 5, ["a.test", "c.test"])] == [6]
    assert [await tenant.feed.position_before(now_ms() + ahead) for ahead in (-day, day)] == [0, None]
    failing = SourceFilter(state="failing", is_as_stored=True)
    (row,) = await tenant.sources.of_domains(["b.test"])
    row.state, row.due_at = "failing", None
    watch = (await tenant.watches.named(["b.test"]))["b.test"]
    watch.reason, watch.next_poll_at = "dead-letter", now_ms() - day
    await tenant.watches.finish_polls([PollEnd(watch, None, None, [], [row])])
    assert [await tenant.sources.name_ahead(failing, "", rows) for rows in (1, 2)] == ["b.test", None]
    assert await tenant.sources.name_ahead(SourceFilter(), "", 1) == "a.test"
    assert [row.name for row in await tenant.sources.chosen(failing._replace(until="b.test"))] == ["b.test"]
    assert [row.name for row in await tenant.sources.chosen(SourceFilter(until="a.test"))] == ["a.test"]
    assert await tenant.sources.chosen(SourceFilter(is_stopped=True)) == []
    assert (await tenant.sources.late_domains(5), await tenant.sources.any_given_up()) == (["b.test"], True)
    assert await tenant.sources.stored_counts() == {"unknown": 1, "failing": 1}
