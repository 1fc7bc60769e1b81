"""Each check takes a database with the ledger's tables, empty."""

import asyncio
from datetime import timedelta

from msgspec.structs import replace

from sitesweep.contracts.ids import new_job_id
from sitesweep.contracts.jobs import JobOptions, JobRequest, Listing, Part, SeedFile, Split
from sitesweep.contracts.records import Fetch, Record, SitemapFetch
from sitesweep.contracts.sources import Source
from sitesweep.contracts.watches import WatchOptions
from sitesweep.core.clock import now
from sitesweep.core.ports import Statement
from sitesweep.core.settings import Settings
from sitesweep.storage.ledger.dead_letters import end_isolated, start_isolated
from sitesweep.storage.ledger.deployment import (
    WorkerReport,
    adopt_store,
    expected_store,
    note_repaired,
    remove_report,
    save_report,
    worker_reports,
)
from sitesweep.storage.ledger.jobs import DomainCounts, Idempotency, running_jobs, tenants
from sitesweep.storage.ledger.locks import extend_lock, try_lock
from sitesweep.storage.ledger.results import Brief, Selection
from sitesweep.storage.ledger.sources import SourceRow
from sitesweep.storage.ledger.tokens import find_token, token_hash
from sitesweep.storage.tenant import Services
from tests.ports.suites import raises

FILE = "raw/list.txt"


def _tenant(database, name="default"):
    return Services(Settings(), None, None, database, None, None).tenant(name)


def _request(files=(FILE,), age=0):
    created = now() - timedelta(seconds=age)
    fields = {"tenant_id": "-", "trace_id": "trace", "requested_by": "test", "sitesweep": "0"}
    return JobRequest(
        job_id=new_job_id(), created_at=created, options=JobOptions(max_urls=5), files=list(files), **fields
    )


def _record(job_id, domain, outcome="ok", reason=None, age=0):
    return Record(
        domain=domain,
        job_id=job_id,
        tenant_id="-",
        trace_id="trace",
        collected_at=now() - timedelta(seconds=age),
        outcome=outcome,
        reason=reason,
        robots="found",
        robots_fetch=Fetch(url=f"https://{domain}/robots.txt", status=200),
        sitemaps=[SitemapFetch(url="u", body_key="k", url_count=7)],
    )


async def _watch(watches, *listings):
    """Enter whole sites into the ledger alone, where the tenant has no store."""
    rows = [SourceRow.of(Source(domain=each.domain, labels=each.labels), 0) for each in listings]
    await watches.change(rows, {each.domain: WatchOptions() for each in listings}, listings, "")


async def _job_with(tenant, *listings, age=0):
    request = _request(age=age)
    await tenant.jobs.create_sweep(request)
    part = Part(domains=[Listing(each) if isinstance(each, str) else each for each in listings])
    await tenant.visits.register(request.job_id, "file", 0, part)
    await tenant.files.finish(request.job_id, FILE)
    return request.job_id


async def _swept(tenant, age, *listings):
    job_id = await _job_with(tenant, *listings, age=age)
    await tenant.visits.index(job_id, [_record(job_id, each.domain, age=age) for each in listings], {})
    return job_id


async def _names(tenant, **selection):
    return [result.domain for result in await tenant.results.stored.page(Selection(**selection))]


def _insert_lock(database, *values):
    parameters = "$1, $2" if database.dialect == "postgres" else "?1, ?2"
    return Statement(f"INSERT INTO turns (name, free_at) VALUES ({parameters})", values)


async def check_a_batch_is_all_or_nothing(database):
    insert = _insert_lock(database, "chore", 2**40)
    with raises(Exception):
        await database.write(insert, insert)
    assert list(await database.read(Statement("SELECT name FROM turns"))) == []
    _, rows = await database.write(insert, Statement("SELECT name, free_at, NULL AS empty FROM turns"))
    assert rows == [{"name": "chore", "free_at": 2**40, "empty": None}]


async def check_a_job_is_done_when_its_files_and_domains_are(database):
    tenant, request = _tenant(database), _request()
    job_id = request.job_id
    assert await tenant.jobs.create_sweep(request) == [FILE]
    await tenant.files.count_rows(
        job_id, Split(file=SeedFile(key=FILE, size=1, etag="e"), rows=5, rejected=1, listed=2)
    )
    assert (await tenant.jobs.get(job_id)).domains.total == 2
    await tenant.visits.register(job_id, "file", 0, Part(domains=[Listing("a.test"), Listing("b.test")]))
    assert await tenant.files.stamp_sent(job_id, FILE, 0, 2, 0)
    assert not await tenant.files.stamp_sent(job_id, FILE, 0, 2, 0)
    await tenant.visits.index(job_id, [_record(job_id, "a.test"), _record(job_id, "b.test", "failed", "tls")], {"n": 2})
    assert [each.job_id for each in await running_jobs(database)] == [job_id]
    await tenant.files.finish(job_id, FILE)
    job = await tenant.jobs.get(job_id)
    assert (job.state, job.urls, job.duplicates, job.rejected_rows, job.options) == ("done", 14, 2, 1, {"maxUrls": 5})
    assert job.domains == DomainCounts(total=2, ok=1, partial=0, failed=1, dead=0, pending=0)
    assert job.finished_at >= job.created_at
    assert await tenant.results.reasons(job_id) == [("failed", "tls", 1)]
    assert [file.key for file in await tenant.files.troubled(job_id, 5)] == [FILE]
    assert await tenant.visits.counters() == {"n": 2}


async def check_a_family_gives_each_domain_once_by_its_latest_result(database):
    tenant, names = _tenant(database), [f"d{number}.test" for number in range(9)]
    first = await _job_with(tenant, *names)
    failed = [_record(first, name, "failed", "tls", age=90) for name in names[:4]]
    await tenant.visits.index(first, [*failed, _record(first, names[4], age=90)], {})
    await tenant.dead_letters.add("domain", "body", "why", first, names[5])
    await tenant.jobs.cancel(first, now())

    async def follow_up(listed, records, **tie):
        request = replace(_request(files=[]), **tie)
        await tenant.jobs.create_sweep(request)
        await tenant.visits.register(request.job_id, "file", 0, Part(domains=list(map(Listing, listed))))
        await tenant.visits.index(request.job_id, [_record(request.job_id, *each) for each in records], {})
        return request.job_id

    second = await follow_up(
        names[:3], [(names[0], "ok", None, 60), (names[1], "failed", "timeout", 60)], follows=first
    )
    third = await follow_up(names[5:8], [(names[6], "ok", None, 30)], follows=second)
    afresh = await follow_up(names, [(name,) for name in names], repeats=first)
    assert {job.job_id: job.follows for job in await tenant.jobs.family(first)} == {
        first: None,
        second: first,
        third: first,
    }
    assert ((await tenant.jobs.get(first)).follow_ups, (await tenant.jobs.last_repeat(first)).job_id) == (2, afresh)
    assert (await tenant.jobs.last_with_any_of(["raw/other.txt", FILE])).job_id == first
    assert (await tenant.jobs.among([second, "none"])).keys() == {second}

    results, whole = tenant.results.stored, Selection(first, whole_list=True)
    wanted = list(zip([*names[:5], names[6]], [second, second, first, first, first, third], strict=True))
    for limit in (1, 2, 100):
        found = []
        while page := await results.page(whole, found[-1][0] if found else "", limit):
            found += [(each.domain, each.job_id) for each in page]
        assert found == wanted
    for domains in (None, names):
        page = await results.page(Selection(first, domains, outcome="failed", reason="tls", whole_list=True), limit=2)
        assert [each.domain for each in page] == names[2:4]
    assert await results.family_states(first) == {"ok": 3, "failed": 3, "dead": 1, "pending": 2}


async def check_a_job_without_files_is_done_at_once(database):
    tenant, request = _tenant(database), _request(files=())
    assert await tenant.jobs.create_sweep(request) == []
    assert (await tenant.jobs.get(request.job_id)).state == "done"
    assert await tenant.jobs.newest(5, sweeps_only=True) == []


async def check_rival_orchestrations_share_no_file(database):
    tenant, files = _tenant(database), [f"raw/{number:04}" for number in range(300)]
    claims = await asyncio.gather(*(tenant.jobs.create_sweep(_request(files)) for _ in range(4)))
    assert sorted(key for claim in claims for key in claim) == files == sorted(await tenant.files.claimed())


async def check_an_idempotency_key_makes_one_job(database):
    tenant, key = _tenant(database), Idempotency("key", "hash")
    first = _request()
    assert await tenant.jobs.create_sweep(first, key) == [FILE]
    assert await tenant.jobs.create_sweep(_request(["raw/other"]), key) is None
    job, request_hash = await tenant.jobs.by_idempotency_key("key")
    assert (job.job_id, request_hash, list(await tenant.files.claimed())) == (first.job_id, "hash", [FILE])
    assert await _tenant(database, "other").jobs.create_sweep(_request(), key) == [FILE]


async def check_a_domain_belongs_to_its_first_part_and_keeps_all_labels(database):
    tenant, request = _tenant(database), _request()
    job_id, register = request.job_id, tenant.visits.register
    await tenant.jobs.create_sweep(request)
    first = Part(labels=[("country", "sg")], domains=[Listing("a.test", [("rank", "1")])])
    again = Part(labels=[("country", "m'y%")], domains=[Listing("a.test", [], ["https://a.test/é"]), Listing("b.test")])
    for _ in range(2):
        assert await register(job_id, "one", 0, first) == (["a.test"], 0)
        assert await register(job_id, "two", 0, again) == (["b.test"], 0)
    assert await register(job_id, "one", 1, first) == ([], 1)
    assert (await tenant.visits.states(job_id, ["a.test", "c.test"])) == {
        "a.test": ("pending", ["https://a.test/é"], None, False)
    }
    await tenant.visits.index(job_id, [_record(job_id, "a.test")], {})
    assert (await tenant.results.stored.get("a.test")).labels == {"country": ["m'y%", "sg"], "rank": ["1"]}
    assert await register(job_id, "one", 0, first) == ([], 0)
    assert (await tenant.jobs.get(job_id)).domains.total == 2


async def check_a_full_part_registers_and_pages(database):
    tenant, domains = _tenant(database), [f"{'d' * 50}{number:05}.test" for number in range(10_000)]
    job_id = await _job_with(tenant, *(Listing(domain, [("note", "x" * 200)]) for domain in domains))
    assert [domain async for page in tenant.visits.pending(job_id) for domain in page] == domains
    await tenant.visits.index(job_id, [_record(job_id, domain) for domain in domains[:2500]], {})
    assert [result.domain async for page in tenant.results.stored.pages(Selection()) for result in page] == domains[
        :2500
    ]
    chosen = Selection(domains=domains[::2])
    assert [result.domain async for page in tenant.results.stored.pages(chosen) for result in page] == domains[:2500:2]
    assert await tenant.visits.being_visited(domains[2499:2501]) == {domains[2500]}


async def check_waiting_visits_are_not_queued_until_they_end(database):
    tenant = _tenant(database)
    job_id = await _job_with(tenant, "a.test", "b.test", "c.test", "d.test")

    async def queued():
        return (await tenant.jobs.context(job_id)).queued

    await tenant.visits.note_waiting(job_id, {"one.test": ["a.test", "b.test"], "two.test": ["b.test", "c.test"]})
    assert await queued() == 1
    assert [page async for page in tenant.visits.pending(job_id)] == [["d.test"], ["a.test", "b.test", "c.test"]]
    await tenant.visits.index(job_id, [_record(job_id, "a.test")], {})
    await tenant.dead_letters.add("domain", "body", "why", job_id, "b.test")
    assert await queued() == 1
    await tenant.dead_letters.revive((await tenant.dead_letters.page())[0])
    assert await queued() == 2


async def check_a_job_counts_in_the_metrics_while_it_runs_and_after(database):
    tenant = _tenant(database)
    job_id, cancelled = await _job_with(tenant, "a.test", "b.test"), await _job_with(tenant, "c.test", "d.test")
    await tenant.visits.index(job_id, [_record(job_id, "a.test")], {"n": 1, "m": 2**40})
    await tenant.visits.index(cancelled, [_record(cancelled, "c.test")], {"n": 10})
    assert await tenant.visits.counters() == {"n": 11, "m": 2**40}
    assert await tenant.visits.index(job_id, [_record(job_id, "b.test")], {"n": 1}, only_awaited=True) == {"b.test"}
    await tenant.jobs.cancel(cancelled, now())
    assert await tenant.visits.index(cancelled, [_record(cancelled, "d.test")], {"n": 5}, only_awaited=True) == set()
    assert await tenant.visits.counters() == {"n": 12, "m": 2**40}
    assert (await tenant.jobs.get(cancelled)).domains.pending == 1


async def check_rival_results_count_once_and_the_first_stands(database):
    tenant = _tenant(database)
    job_id = await _job_with(tenant, "a.test", "b.test")
    record = _record(job_id, "a.test")
    await asyncio.gather(*(tenant.visits.index(job_id, [record, record], {}) for _ in range(5)))
    await tenant.visits.index(job_id, [_record(job_id, "a.test", "failed", "tls")], {})
    assert (await tenant.jobs.get(job_id)).domains == DomainCounts(2, 1, 0, 0, 0, 1)
    assert (await tenant.results.stored.get("a.test")).outcome == "ok"


async def check_results_are_each_domains_latest_unless_a_job_is_named(database):
    tenant = _tenant(database)
    old = await _job_with(tenant, Listing("a.test", [("k", "v")]), Listing("a-b.test", [("k", "v2")]), age=9)
    await tenant.visits.index(old, [_record(old, name, "failed", "tls", age=9) for name in ("a.test", "a-b.test")], {})
    new = await _job_with(tenant, "a.test", "pending.test")
    assert (await tenant.visits.states(new, ["a.test"]))["a.test"].previous_job == old
    await tenant.visits.index(new, [_record(new, "a.test")], {})
    assert await _names(tenant) == ["a-b.test", "a.test"]
    assert await _names(tenant, outcome="failed") == await _names(tenant, reason="tls") == ["a-b.test"]
    assert await _names(tenant, job_id=old, labels=[("k", "v")]) == ["a.test"]
    assert (await _names(tenant, search="-b"), await _names(tenant, search="%")) == (["a-b.test"], [])
    assert [result.job_id for result in await tenant.results.stored.history(["a.test"])] == [new, old]
    stored = tenant.results.stored
    newest, oldest = await stored.history(["a.test"])
    assert await stored.previous(new, ["a-b.test", "a.test", "pending.test"]) == [oldest]
    assert await stored.previous(old, ["a.test"]) == await stored.before("a.test", oldest.place, 5) == []
    assert await stored.before("a.test", newest.place, 5) == [oldest]
    assert await stored.before("a.test", (newest.collected_at + 1, ""), 1) == [newest]
    assert await stored.before("a.test", newest.place, 5, fewest_urls=oldest.url_count + 1) == []
    for selection in (Selection(), Selection(old, labels=[("k", "v")]), Selection(new, ["a.test", "pending.test"])):
        results = await stored.page(selection)
        assert await stored.briefs(selection) == list(map(Brief.of, results)) != []
    assert [job.job_id for job in await tenant.jobs.newest(5)] == [new, old]
    assert [job.job_id for job in await tenant.jobs.newest(5, before=new)] == [old]
    await tenant.visits.remove([("a.test", old)])
    assert await _names(tenant, job_id=old) == ["a-b.test"]


async def check_results_can_be_searched_a_stretch_at_a_time(database):
    tenant = _tenant(database)
    job_id = await _job_with(tenant, *(Listing(f"{name}.test") for name in "abcd"))
    await tenant.visits.index(job_id, [_record(job_id, f"{name}.test", "failed", "tls") for name in "abcd"], {})
    for job in (None, job_id):
        assert [await tenant.results.name_ahead(job, "a.test", rows) for rows in (1, 3, 4)] == [
            "b.test",
            "d.test",
            None,
        ]
        assert await _names(tenant, job_id=job, until="b.test", outcome="failed", reason="tls") == ["a.test", "b.test"]


async def check_a_jobs_pace_is_noted_less_often_as_it_ages(database):
    tenant = _tenant(database)
    job_id = await _job_with(tenant, Listing("a.test"), Listing("b.test"), age=86_400)
    for domain in ("a.test", "b.test"):
        await tenant.visits.index(job_id, [_record(job_id, domain)], {})
    assert [done for _, done in await tenant.jobs.pace(job_id)] == [1]


async def check_a_dead_letter_ends_its_job_and_a_replay_reopens_it(database):
    tenant = _tenant(database)
    job_id = await _job_with(tenant, "a.test")
    for _ in range(2):
        await tenant.dead_letters.add("domain", "body \0", "why", job_id, "a.test")
    (letter,) = await tenant.dead_letters.page(job_id=job_id)
    job = await tenant.jobs.get(job_id)
    assert (job.state, job.domains.dead, letter.reason, await tenant.dead_letters.counts()) == (
        "done",
        1,
        "why",
        {"domain": 1},
    )
    assert await tenant.dead_letters.page(ids=["other"]) == []
    assert [each.domain for each in await tenant.dead_letters.given_up(job_id)] == ["a.test"]
    assert await tenant.dead_letters.given_up(job_id, after="a.test") == []
    await tenant.dead_letters.revive(letter)
    await tenant.dead_letters.remove(letter)
    job = await tenant.jobs.get(job_id)
    assert (job.state, job.finished_at, job.domains.pending, await tenant.dead_letters.page()) == (
        "running",
        None,
        1,
        [],
    )


async def check_a_cancelled_job_stays_cancelled(database):
    tenant = _tenant(database)
    job_id = await _job_with(tenant, "a.test")
    await tenant.jobs.cancel(job_id, now())
    await tenant.visits.index(job_id, [_record(job_id, "a.test")], {})
    assert (await tenant.jobs.context(job_id)).state == "cancelled"


async def check_an_export_job_ends_once(database):
    tenant, request = _tenant(database), _request(files=())
    assert await tenant.jobs.create_export(request, {"table": "urls"})
    await tenant.jobs.touch(request.job_id)
    assert (await tenant.jobs.get(request.job_id)).state == "running"
    await tenant.jobs.end_export(request.job_id)
    await tenant.dead_letters.add("export", "body", "a late duplicate failed", request.job_id, request.job_id)
    await tenant.jobs.date_end(request.job_id, 4 * 10**12)
    job = await tenant.jobs.get(request.job_id)
    assert (job.state, job.error, job.finished_at.year) == ("done", None, 2096)
    await tenant.jobs.date_end(request.job_id, 1000)  # as an import's records are dated
    assert (await tenant.jobs.get(request.job_id)).finished_at == job.created_at


async def check_tenants_see_nothing_of_each_other(database):
    ours, theirs = _tenant(database, "ours"), _tenant(database, "theirs")
    job_id = await _job_with(ours, "a.test", "b.test")
    await ours.visits.index(job_id, [_record(job_id, "a.test")], {"n": 1})
    await ours.dead_letters.add("seed", "junk", "why", None, None)
    made = await ours.tokens.create("ci", read_only=True)
    token_id, secret = made.id, made.token
    assert not await theirs.tokens.revoke(token_id)
    seen = [
        theirs.jobs.get(job_id),
        theirs.results.stored.get("a.test"),
        theirs.dead_letters.page(),
        theirs.tokens.all(),
    ]
    assert not any([await each for each in (*seen, theirs.files.claimed(), theirs.visits.counters())])
    token = await find_token(database, token_hash(secret))
    assert (token.tenant_id, token.name, token.read_only, await tenants(database)) == ("ours", "ci", True, ["ours"])
    assert await ours.tokens.revoke(token_id)
    assert await find_token(database, token_hash(secret)) is None


async def check_one_process_gets_a_lock(database):
    assert sum(await asyncio.gather(*(try_lock(database, "chore", 60) for _ in range(5)))) == 1
    assert [await start_isolated(database, "message") for _ in range(2)] == [1, 2]
    await end_isolated(database, "message")
    assert await start_isolated(database, "message") == 1


async def check_odd_text_is_only_text(database):
    tenant, odd = _tenant(database), "'; -- $1 ?1 {0} \\u0000 é"
    job_id = await _job_with(tenant, Listing("a.test", [("note", odd)]), "b.test")
    await tenant.dead_letters.add("domain", odd, odd, job_id, "b.test")
    await tenant.visits.index(job_id, [_record(job_id, "a.test")], {odd: 1})
    assert [(letter.body, letter.reason) for letter in await tenant.dead_letters.page()] == [(odd, odd)]
    assert (await tenant.results.stored.get("a.test")).labels == {"note": [odd]}
    assert await tenant.visits.counters() == {odd: 1}
    assert await _names(tenant, reason="\0") == await _names(tenant, domains=["\0"]) == []


async def check_a_batch_without_rows_is_all_or_nothing_too(database):
    with raises(Exception):
        await database.write(_insert_lock(database, "first", 1), _insert_lock(database, "second", None))
    await database.write(_insert_lock(database, "", -1), _insert_lock(database, "-1", 2**40))
    rows = await database.read(Statement("SELECT name, free_at FROM turns ORDER BY name"))
    assert [tuple(row.values()) for row in rows] == [("", -1), ("-1", 2**40)]


async def check_a_lock_can_be_extended(database):
    assert await try_lock(database, "chore", 0)
    await extend_lock(database, "chore", 60)
    assert not await try_lock(database, "chore", 0)


async def check_the_first_store_to_be_adopted_stays(database):
    assert (await expected_store(database)).is_new
    job_id = await _swept(_tenant(database), 0, Listing("a.test"))
    await adopt_store(database, "one", needs_repair=True)
    await adopt_store(database, "two", needs_repair=False)
    assert await expected_store(database) == ("one", [("default", job_id)], True)
    await note_repaired(database)
    assert not (await expected_store(database)).needs_repair


async def check_a_worker_that_leaves_takes_old_reports_with_it(database):
    at = int(now().timestamp() * 1000)
    stays = WorkerReport("stays", ["seed", "domain"], [("default", "job")], at, at, "the disk is full")
    for report in (stays, stays, WorkerReport("leaves", ["seed"], None, at), WorkerReport("killed", [], None, 1)):
        await save_report(database, report)
    await remove_report(database, "leaves")
    assert await worker_reports(database) == [stays]


async def check_a_name_has_one_holder_at_a_time(database):
    tenant, request, inside = _tenant(database), _request(), []
    await tenant.jobs.create_sweep(request)
    await tenant.visits.register(request.job_id, "file", 0, Part(domains=[Listing("a.test"), Listing("z.test")]))

    async def hold(*names):
        async with tenant.locks.holding(*names):
            inside.append(names)
            states = await tenant.visits.states(request.job_id, ["a.test", "z.test"])
            assert (inside, states["a.test"].is_locked, states["z.test"].is_locked) == ([names], True, False)
            inside.clear()

    await asyncio.gather(hold("a.test"), hold("b.test", "a.test"), hold("a.test", "b.test"))
    await tenant.locks.wait_for("a.test", "b.test")
    assert not (await tenant.visits.states(request.job_id, ["a.test"]))["a.test"].is_locked
