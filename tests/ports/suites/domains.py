"""The ledger's `domains` table. Each check takes an empty ledger."""

import asyncio
from itertools import permutations

from sitesweep.contracts.jobs import Listing, Part
from sitesweep.core.ports import Statement
from sitesweep.formats.crawlers import NAMES
from sitesweep.storage.ledger.results import Selection, listing_of
from sitesweep.storage.ledger.statements import statement
from sitesweep.storage.upgrade.release_0_1 import VISITS_IN_A_STEP, upgrade_ledger
from tests.ports.suites.ledger import _job_with, _names, _record, _swept, _tenant


async def _seeds_of(tenant, domain):
    (row,) = await tenant.database.read(
        statement(tenant.database, "select_domain_seeds", {"tenant": tenant.tenant, "domain": domain})
    )
    return listing_of(domain, row)


async def check_a_later_list_replaces_the_labels_that_it_names_in_whatever_order_they_are_entered(database):
    odd = 'a\\n"b\\'
    lists = {
        30: Listing("a.test", [("sector", "news"), ("rank", "1"), (odd, odd)], ["https://a.test/old"]),
        20: Listing("a.test", [("rank", "2"), ("rank", "3"), ("ran", "x=y")], ["https://a.test/new"]),
        10: Listing("a.test"),
    }
    wanted = {"sector": ["news"], "rank": ["2", "3"], "ran": ["x=y"], odd: [odd]}
    for number, order in enumerate(permutations(lists)):
        tenant = _tenant(database, f"t{number}")
        jobs = {age: await _swept(tenant, age, lists[age]) for age in order}
        latest = await tenant.results.stored.get("a.test")
        assert (latest.job_id, latest.labels) == (jobs[10], wanted), order
        assert (await _seeds_of(tenant.domains, "a.test")).sitemaps == ["https://a.test/new"]
        assert (await tenant.results.stored.get("a.test", jobs[10])).labels == {}
        assert await _names(tenant, labels=[("rank", "1")]) == []
        assert await _names(tenant, labels=[("rank", "2"), ("sector", "news")]) == ["a.test"]


async def check_a_reports_groups_select_as_labels_do(database):
    tenant = _tenant(database)
    ranks = {"a.test": ["100"], "b.org.test": ["7000", "101"], "c.org:8080": ["9" * 30, "", "1x"], "d.org": ["5001"]}
    listings = [Listing(domain, [("rank", rank) for rank in own]) for domain, own in ranks.items()]
    job_id = await _swept(tenant, 0, *listings, Listing("e.org", [("Rank", "1"), ("tld", "own")]))
    wanted = {
        ("rank", "1-100"): ["a.test"],
        ("rank", "101-5,000"): ["b.org.test"],
        ("rank", "5001+"): ["d.org"],
        ("rank", "7000"): ["b.org.test"],
        ("rank", "(none)"): ["e.org"],
        ("tld", "org"): ["c.org:8080", "d.org"],
        ("tld", "own"): ["e.org"],
    }
    for label, names in wanted.items():
        for scope in ({}, {"job_id": job_id}, {"job_id": job_id, "domains": [*ranks, "e.org"]}):
            assert await _names(tenant, labels=[label], **scope) == names, (label, scope)


async def check_results_are_selected_by_broken_sitemaps_and_by_any_crawlers_verdict(database):
    tenant = _tenant(database)
    job_id = await _job_with(tenant, "a.test", "b.test")
    sound, broken = _record(job_id, "a.test"), _record(job_id, "b.test")
    sound.verdicts, broken.verdicts = "a" * len(NAMES), "B".rjust(len(NAMES), "a")
    broken.sitemaps[0].breaches = ["bad-namespace"]
    await tenant.visits.index(job_id, [sound, broken], {})
    for scope in (None, job_id):
        assert await _names(tenant, job_id=scope, has_broken_sitemaps=True) == ["b.test"]
        assert await _names(tenant, job_id=scope, verdict=(None, "bB")) == ["b.test"]
        assert await _names(tenant, job_id=scope, verdict=(0, "bB")) == []


async def check_labels_that_come_after_the_result_reach_the_domain(database):
    tenant = _tenant(database)
    job_id = await _swept(tenant, 0, Listing("a.test", [("k", "1")]))
    await tenant.visits.register(job_id, "other", 0, Part(domains=[Listing("a.test", [("k", "2")])]))
    assert (await tenant.results.stored.get("a.test")).labels == {"k": ["1", "2"]}


async def check_a_domain_falls_back_to_its_earlier_visit_and_keeps_its_labels(database):
    tenant = _tenant(database)
    old, new = [await _swept(tenant, age, Listing("a.test", [(f"k{age}", "v")])) for age in (2, 1)]
    await tenant.visits.remove([("a.test", new)])
    latest = await tenant.results.stored.get("a.test")
    assert (latest.job_id, latest.labels) == (old, {"k1": ["v"], "k2": ["v"]})
    await tenant.visits.remove([("a.test", old)])
    assert await _names(tenant) == []


async def check_a_domain_that_loses_several_visits_at_once_has_what_the_others_give(database):
    tenant = _tenant(database)
    lists = [
        Listing("a.test", [("k", "1")], ["https://a.test/1"]),
        Listing("a.test"),
        Listing("a.test", [("k", "3")]),
        Listing("a.test", [("k", "4")], ["https://a.test/4"]),
    ]
    jobs = [await _swept(tenant, 9 - number, listing) for number, listing in enumerate(lists)]
    await tenant.visits.remove([("a.test", job_id) for job_id in jobs[2:]])
    assert (await tenant.results.stored.get("a.test")).job_id == jobs[1]
    assert await _seeds_of(tenant.domains, "a.test") == lists[0]


async def check_a_forgotten_domain_is_not_entered_again_by_a_late_duplicate(database):
    tenant, listing = _tenant(database), Listing("a.test", [("k", "v")])
    job_id = await _swept(tenant, 0, listing, Listing("b.test"))
    await tenant.dead_letters.add("domain", "body", "why", job_id, "a.test")
    before = (await tenant.jobs.get(job_id)).domains
    await tenant.visits.forget(await tenant.visits.of(["a.test"]))
    assert (await tenant.visits.register(job_id, "file", 0, Part(domains=[listing]))).to_send == []
    await tenant.visits.index(job_id, [_record(job_id, "a.test")], {})
    assert await _names(tenant) == await _names(tenant, job_id=job_id) == ["b.test"]
    assert ((await tenant.jobs.get(job_id)).domains, await tenant.dead_letters.page()) == (before, [])


async def check_the_domains_table_is_filled_from_earlier_visits_in_bounded_steps(database):
    tenants = [_tenant(database, name) for name in ("one", "two")]
    names = [f"d{number:04}.test" for number in range(VISITS_IN_A_STEP * 3 // 8)]
    for tenant in tenants:
        await _swept(tenant, 2, *(Listing(name, [("k", "v")]) for name in names))
        await _swept(tenant, 1, *map(Listing, names))
    wanted = [await tenant.results.stored.page(Selection()) for tenant in tenants]
    await database.write(Statement("DELETE FROM domains"), Statement("INSERT INTO domains_backfill VALUES ('', '')"))
    assert not await upgrade_ledger(database, 1)
    assert 0 < len(await _names(tenants[1])) < len(names)
    assert await asyncio.gather(upgrade_ledger(database), upgrade_ledger(database)) == [True, True]
    assert [await tenant.results.stored.page(Selection()) for tenant in tenants] == wanted
