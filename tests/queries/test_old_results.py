"""What release 0.1 stored reads the same, corrected, in every place."""

import hashlib
from datetime import timedelta

import pytest

from loopback.sites import Reply
from sitesweep import Robots
from sitesweep.answers.report.text import chart, html_page
from sitesweep.contracts.jobs import JobOptions, Listing, Part
from sitesweep.contracts.records import Fetch, FileFetch, Record
from sitesweep.contracts.reports import ReportQuery
from sitesweep.core import clock
from sitesweep.core.errors import Damaged
from sitesweep.formats.crawlers import HOME_ONLY, NAMES, POSITIONS, VERDICTS, letters_meaning
from sitesweep.storage.archive import keys
from sitesweep.storage.ledger.results import Selection
from sitesweep.sweeps.jobs import Caller, new_request

GOOGLE_ONLY = b"User-agent: *\nDisallow: /\nUser-agent: Googlebot\nAllow: /"
NOISE = bytes(range(128, 256))
LETTERS = {verdict: letter for letter, verdict in VERDICTS.items() if letter not in HOME_ONLY}

# Each site's state, status, redirect and body; then its state now, and the verdicts of Applebot and Amzn-User.
SITES = {
    "accepted.test": (("found", 202, None, b""), "forbidden", "unknown", "unknown"),
    "empty.test": (("found", 200, None, b""), "found", "allowed", "allowed"),
    "forwards.test": (("html", 200, "https://www.forwards.test/", None), "unreachable", "unknown", "unknown"),
    "gone.test": (("missing", 410, None, None), "missing", "allowed", "allowed"),
    "google.test": (("found", 202, None, GOOGLE_ONLY), "found", "allowed", "blocked"),
    "home.test": (("html", 200, "https://home.test/", None), "html", "allowed", "allowed"),
    "loops.test": (("missing", 302, None, None), "missing", "allowed", "allowed"),
    "noise.test": (("found", 304, None, NOISE), "unreachable", "unknown", "unknown"),
    "page.test": (("html", 200, "https://www.page.test/robots.txt", None), "html", "allowed", "allowed"),
    "refuses.test": (("missing", 451, None, None), "forbidden", "unknown", "unknown"),
    "www.bare.test": (("html", 200, "https://bare.test/en/", None), "unreachable", "unknown", "unknown"),
}


async def store_as_0_1(tenant, sites, days_ago=1, fault=None):
    job = new_request(tenant, Caller("test"), JobOptions())
    await tenant.jobs.create_sweep(job)
    await tenant.visits.register(job.job_id, "file", 0, Part(domains=list(map(Listing, sites))))
    origin = {"job_id": job.job_id, "tenant_id": tenant.id, "trace_id": job.trace_id, "outcome": "ok"}
    origin["collected_at"], records = clock.now() - timedelta(days_ago), []
    for domain, (state, status, final_url, body) in sites.items():
        fetch = Fetch(url=f"https://{domain}/robots.txt", status=status, final_url=final_url, etag='"1"', fault=fault)
        if body is not None:
            digest = hashlib.sha256(body).hexdigest()
            fetch.body_key, fetch.size = keys.body(domain, "robots", digest), len(body)
            await tenant.store.put(fetch.body_key, body)
        letters = "".join(LETTERS[row] for row in Robots.parse(body or b"").verdicts(NAMES[:28]))
        records.append(Record(domain=domain, robots=state, robots_fetch=fetch, verdicts=letters, **origin))
        await tenant.save(keys.record(domain, job.job_id), records[-1])
    await tenant.visits.index(job.job_id, records, {})
    return records


@pytest.fixture
async def stored(rig):
    return await store_as_0_1(rig.tenant, {domain: site[0] for domain, site in SITES.items()})


@pytest.mark.parametrize(("agent", "column"), [("Applebot", 2), ("Amzn-User", 3), ("Googlebot-News", 2)])
async def test_verdicts_are_the_same_everywhere(rig, stored, agent, column):
    wanted = [site[column] for site in SITES.values()]
    assert [row["verdict"] for row in await rig.rows("agents", agents=[agent])] == wanted
    assert [row.verdict for row in await rig.client.check(agent, list(SITES), None)] == wanted
    total = (await rig.client.report(ReportQuery(agents=[agent]))).total
    assert (total.agents[0].allowed, total.agents[0].blocked) == (wanted.count("allowed"), wanted.count("blocked"))
    assert total.unknown == {"forbidden": 2, "bad-redirect": 2, "bad-response": 1}
    for verdict in ("allowed", "blocked", "unknown") if agent in NAMES else ():
        selection = Selection(verdict=(POSITIONS[agent.lower()], letters_meaning(verdict)))
        found = (await rig.client.domains(selection, "", 100, 60)).results
        assert [each.domain for each in found] == [name for name, site in SITES.items() if site[column] == verdict]


async def test_states_are_the_same_everywhere_and_nothing_is_rewritten(rig, stored):
    wanted = [site[1] for site in SITES.values()]
    listed = (await rig.client.domains(Selection(), "", 100, 60)).results
    views = [await rig.client.domain(domain, None) for domain in SITES]
    details = [await rig.client.domain_details(domain, None, at_length=True) for domain in SITES]
    for results in (listed, views, [view.record for view in views], [each.sweeps[0] for each in details]):
        assert [result.robots for result in results] == wanted
    assert [row["robots"] for row in await rig.rows("domains")] == wanted
    assert [(await rig.client.history(domain))[0].robots for domain in SITES] == wanted
    assert [view.record.verdicts for view in views] == [result.verdicts for result in listed]
    assert (
        sorted([each.record async for each in rig.tenant.archive.inventory.all_records()], key=lambda each: each.domain)
        == stored
    )


@pytest.mark.parametrize(
    ("fault", "verdict", "unknown"), [("timeout", "unknown", {"timeout": 1}), ("limit", "blocked", {})]
)
async def test_a_file_that_broke_off_has_no_verdicts(rig, fault, verdict, unknown):
    await store_as_0_1(rig.tenant, {"cut.test": ("found", 200, None, GOOGLE_ONLY)}, fault=fault)
    assert [row["verdict"] for row in await rig.rows("agents", agents=["GPTBot"])] == [verdict]
    assert (await rig.client.report(ReportQuery())).total.unknown == unknown


async def test_the_report_says_how_many_had_no_file(rig, stored):
    report = await rig.client.report(ReportQuery())
    assert (report.total.known, report.total.no_file, report.by["tld"]["test"].no_file) == (6, 4, 4)
    assert all("4 of those had no robots.txt" in text for text in (html_page(report), "".join(chart(report))))


async def test_a_search_goes_on_after_each_round_of_reads(rig):
    sites = {f"s{number:02}.test": ("found", 200, None, NOISE if number % 2 else b"") for number in range(40)}
    await store_as_0_1(rig.tenant, sites)
    found, after, calls = [], "", 0
    while after is not None:
        results, after = await rig.client.domains(Selection(verdict=(0, "")), after, 100, 0)
        found, calls = found + results, calls + 1
    assert ([each.domain for each in found], calls) == (list(sites)[1::2], 3)


async def test_equal_bodies_are_read_once(rig):
    first, second = await store_as_0_1(rig.tenant, dict.fromkeys(["a.test", "b.test"], SITES["google.test"][0]))
    await rig.tenant.store.delete([second.robots_fetch.body_key])
    archive = rig.tenant.archive
    assert [len((await archive.record(each)).verdicts) for each in (first, second)] == [len(NAMES)] * 2


async def test_a_lost_body_fails_only_what_needs_it(rig):
    (record,) = await store_as_0_1(rig.tenant, {"a.test": SITES["google.test"][0]})
    await rig.tenant.store.delete([record.robots_fetch.body_key])
    assert (await rig.client.domain("a.test", None)).robots == "found"
    with pytest.raises(Damaged):
        await rig.rows("agents", agents=["Applebot"])


@pytest.mark.parametrize("before", [SITES[name][0] for name in ("refuses.test", "noise.test", "google.test")])
async def test_a_correction_is_no_change_and_noise_is_not_inherited(rig, before):
    def robots(hit):
        is_unchanged = "if-none-match" in hit.headers
        return Reply(status=304) if is_unchanged else GOOGLE_ONLY

    domain = rig.sites.add("old.web.test", {"/robots.txt": robots})
    await store_as_0_1(rig.tenant, {domain: before})
    await rig.sweep(domain, sitemaps="none")
    assert await rig.rows("changes") == []
    assert [row["verdict"] for row in await rig.rows("agents", agents=["GPTBot"])] == ["blocked"]


async def test_a_damaged_body_is_not_taken_for_what_the_site_sent(rig):
    first, second = await store_as_0_1(rig.tenant, dict.fromkeys(["a.test", "b.test"], SITES["google.test"][0]))
    await rig.tenant.store.put(first.robots_fetch.body_key, NOISE)
    archive = rig.tenant.archive
    assert [(await archive.record(each)).robots for each in (first, second)] == ["found", "found"]


async def test_another_file_that_was_refused_is_not_missing(rig):
    (record,) = await store_as_0_1(rig.tenant, {"a.test": SITES["gone.test"][0]})
    record.job_id = "other"
    record.files = [FileFetch(url="", path="llms.txt", state="missing", status=status) for status in (404, 451)]
    await rig.tenant.save(keys.record(record.domain, record.job_id), record)
    assert [file.state for file in (await rig.tenant.archive.record(record)).files] == ["missing", "forbidden"]


async def test_added_crawlers_and_bingbots_fallback_reach_old_results_of_every_job(rig):
    rules = b"User-agent: MistralAI-Training\nUser-agent: msnbot\nDisallow: /"
    for days_ago in (2, 1):
        await store_as_0_1(rig.tenant, {"a.test": ("found", 200, None, rules)}, days_ago)
    blocked = [row["agent"] for row in await rig.rows("agents", job="all") if row["verdict"] == "blocked"]
    assert blocked == ["Bingbot", "MistralAI-Training"] * 2
