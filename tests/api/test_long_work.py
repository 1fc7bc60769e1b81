"""No site's text stalls a server. Past the limit on matching, every answer says that it is unknown."""

import asyncio
from itertools import product

import pytest

from loopback.pages import urlset
from sitesweep import Robots
from sitesweep.answers import policies
from sitesweep.answers.audit import access, problems
from sitesweep.answers.notes import table_notices
from sitesweep.answers.tables import changes
from sitesweep.answers.writers.workbook import WorkbookWriter
from sitesweep.contracts.exports import Query
from sitesweep.formats.robots import MatchingLimit
from sitesweep.formats.robots.work import STEPS_AT_ONCE
from tests.rig import until, wait_for

# No index rules these out, and they close only what has a second slash.
SLOW = "User-agent: *\n" + "".join(f"Disallow: /*{'*'.join(each)}*/\n" for each in product("abcdefgh", repeat=4))
HOST = "site.web.test"


async def slow_site(rig, rules=SLOW):
    """Gives its domain and its URLs, of which every other one is closed."""
    domain = f"{HOST}:{rig.sites.https_port}"
    urls = [f"https://{domain}/abcdefgh-{number}{'/' * (number % 2)}" for number in range(100)]
    await rig.visit({"/robots.txt": rules, "/sitemap.xml": urlset(urls)})
    return domain, urls


@pytest.fixture
def low_limit(monkeypatch):
    monkeypatch.setattr("sitesweep.formats.robots.MAX_STEPS", 100_000)


async def turns_during(work):
    task, turns = asyncio.ensure_future(work), 0
    while not task.done():
        turns += 1
        await asyncio.sleep(0)
    return task.result(), turns


async def test_within_the_limit_answers_are_exact(rig):
    _, urls = await slow_site(rig)
    assert await rig.urls(allowed_for="Owl") == sorted(urls[::2])
    assert not +rig.notes
    assert [row["subject"] for row in await rig.rows("problems")] == urls[1::2]


async def test_past_the_limit_each_url_is_exact_or_said_to_be_unknown(rig, low_limit):
    domain, urls = await slow_site(rig)
    rows = await rig.client.check("Owl", urls, None)
    unknown = [row for row in rows if row.verdict == "unknown"]
    assert 50 < len(unknown) < 100
    assert {row.reason for row in unknown} == {"matching-limit"}
    assert all((row.verdict == "blocked") == row.url.endswith("/") for row in rows if row not in unknown)

    assert await rig.urls(allowed_for="Owl") == sorted(row.url for row in rows if row.verdict == "allowed")
    named, note = map(str, table_notices(rig.notes, Query(table="urls")))
    assert unknown[0].url in named
    assert note.startswith(f"Left out: {len(unknown)} URLs that may be allowed or not")

    first, last, *blocked = sorted(await rig.rows("problems"), key=lambda row: row["code"] == "blocked-url")
    assert (first["code"], first["detail"]) == ("matching-limit", "what is blocked for Googlebot is unknown")
    assert [row["subject"] for row in blocked] == [row.url for row in rows if row.verdict == "blocked"]
    assert (last["code"], last["subject"]) == ("matching-limit", f"https://{domain}/sitemap.xml")
    assert last["detail"].startswith(f"{len(unknown)} URLs may be blocked")


async def test_a_visit_gets_none_past_the_limit_and_the_public_answer_stays_exact(low_limit):
    robots, limit = Robots.parse(SLOW.encode()), MatchingLimit()
    answers = [await limit.allows(robots, "Owl", path) for path in ["/aaaa/", *["/abcdefgh"] * 40]]
    assert list(dict.fromkeys(answers)) == [False, True, None]
    assert all(robots.allows("Owl", "/abcdefgh") for _ in range(40))


async def test_ordinary_rules_never_reach_the_limit(monkeypatch):
    monkeypatch.setattr("sitesweep.formats.robots.MAX_STEPS", 50_000)
    rules = "".join(f"Disallow: /*?filter{n}=\nDisallow: /shop/{n}/*.pdf$\n" for n in range(300))
    robots, limit = Robots.parse(f"User-agent: *\n{rules}".encode()), MatchingLimit()
    assert all([await limit.allows(robots, "Owl", f"/shop/{n}/{'a-long-title-' * 10}") for n in range(2000)])


async def test_verdicts_past_the_limit_are_unknown_everywhere(rig, api, monkeypatch):
    await slow_site(rig, "User-agent: GPTBot\nDisallow: /\n")
    monkeypatch.setattr("sitesweep.formats.robots.work.MAX_STEPS", 1000)
    domain, _ = await slow_site(rig)
    for agents in ([], ["Owl"]):
        assert {row["verdict"] for row in await rig.rows("agents", agents=agents)} == {"unknown"}
    assert (await api.get("/report")).json()["total"]["unknown"] == {"matching-limit": 1}
    gaps = [row["after"] for row in await rig.rows("changes", gaps=True) if row["change"] == "not-compared"]
    assert gaps == ["matching-limit"]
    assert "for every crawler. Its robots.txt takes too much work" in (await api.get(f"/ui/domains/{domain}")).text


async def test_many_quick_matches_yield_as_one_long_one_does():
    robots = Robots.parse(b"User-agent: *\nDisallow: /a")

    async def on_many_hosts():
        return all([await MatchingLimit().allows(robots, "Owl", "/b") for _ in range(STEPS_AT_ONCE)])

    allowed, turns = await turns_during(on_many_hosts())
    assert allowed
    assert turns >= 8


@pytest.mark.parametrize(
    ("module", "query"), [(access, {"table": "problems"}), (policies, {"table": "urls", "allowedFor": "Owl"})]
)
async def test_health_and_the_lease_hold_during_one_long_match(rig, api, clock, monkeypatch, module, query):
    await slow_site(rig)
    real, begun, may_end = module.deciding_rule, [], asyncio.Event()

    def prolonged(robots, agent, url):
        begun.append(url)
        for _ in range(10**6):  # so that a loop which is held fails the test, and does not hang it
            if may_end.is_set():
                break
            yield STEPS_AT_ONCE
        return (yield from real(robots, agent, url))

    monkeypatch.setattr(module, "deciding_rule", prolonged)
    monkeypatch.setattr("sitesweep.formats.robots.MAX_STEPS", 10**12)
    queue, extended = rig.services.queue, []
    extend = queue.extend

    async def noting(deliveries):
        await extend(deliveries)
        extended.append(deliveries)

    monkeypatch.setattr(queue, "extend", noting)
    job_id = (await api.post("/exports", json=query)).json()["jobId"]
    async with rig.working():
        await until(lambda: begun)
        for _ in range(5):
            extended.clear()
            clock.skip(queue.lease_seconds / 4)
            await until(lambda: extended)
            assert (await api.get("/healthz")).status_code == 200
        assert len(begun) == 1
        may_end.set()
        await until(lambda: rig.ended(job_id))
    assert len([url for url in begun if "abcdefgh" in url]) == 100
    assert len((await api.get(f"/exports/{job_id}/download")).text.splitlines()) == 50


async def test_an_export_that_finds_no_rows_still_sees_that_it_is_cancelled(rig, api, clock, monkeypatch):
    await slow_site(rig)
    batches, stopped = [], asyncio.Event()

    async def without_rows(*_):
        try:
            while True:
                batches.append(clock.skip(0.1))
                yield problems.Found("", [])
        finally:
            stopped.set()

    monkeypatch.setattr(problems, "stored_findings", without_rows)
    job_id = (await api.post("/exports", json={"table": "problems"})).json()["jobId"]
    async with rig.working():
        await until(lambda: batches)
        await rig.client.cancel(job_id)
        await until(stopped.is_set)
    assert (await rig.ended(job_id)).state == "cancelled"


async def test_comparing_a_sitemap_yields_between_its_pieces(rig, monkeypatch):
    for stem in "ab":
        await rig.visit({"/sitemap.xml": urlset([f"https://{HOST}/{stem}"])})
    real, turns = changes.source_entries, []

    def in_pieces(source):
        for entries in real(source):
            asyncio.get_running_loop().call_soon(turns.append, before := len(turns))
            yield entries
            assert len(turns) > before

    monkeypatch.setattr(changes, "source_entries", in_pieces)
    assert [row["change"] for row in await rig.rows("changes")] == ["url-removed", "url-added"]
    assert turns


async def test_the_loop_goes_on_while_a_workbook_is_packed(rig, monkeypatch):
    real, loop, turns = WorkbookWriter.end, asyncio.get_running_loop(), []

    def end(writer, warnings):
        loop.call_soon_threadsafe(turns.append, 1)
        wait_for(lambda: turns)
        yield from real(writer, warnings)

    monkeypatch.setattr(WorkbookWriter, "end", end)
    assert (await rig.export("domains", format="xlsx")).startswith(b"PK")
