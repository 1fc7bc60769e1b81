"""What the pages say and do, without a script."""

import re
from datetime import timedelta
from html import unescape

import pytest

from loopback.pages import urlset
from loopback.sites import Reply
from sitesweep.answers import browse, details
from sitesweep.apps.dashboard import domains as domains_page
from sitesweep.apps.dashboard import letters as letters_page
from sitesweep.apps.dashboard import wording
from sitesweep.apps.dashboard.pace import pace_of
from sitesweep.core.clock import now
from sitesweep.storage.ledger.jobs import DomainCounts
from tests.dashboard.reading import links, words
from tests.manual import ROOT
from tests.pipeline.test_dead_letters import job_with_a_letter
from tests.rig import page_urls, plain_site, plain_sites


async def test_a_list_is_previewed_and_only_its_start_puts_it_under_raw(rig, sites, client):
    one, two = plain_sites(sites, 2)
    table = f"site,partner\n{one},a.test\n{two},b.test\n{one},c.test\n".replace("site,", "first,").encode("utf-16")
    preview = await client.submit("/ui/lists", files={"file": ("C:\\lists\\my <list>.csv", table)})
    assert "choose one with “Column with the domains”" in words(preview.text)
    assert "Start the sweep" not in preview.text
    chosen = await client.submit(preview.url.path, column="first", start="yes")
    assert "2 domains understood 1 duplicate," in words(chosen.text)
    assert await rig.keys("raw/") == []
    fields = {"column": "first", "shown-column": "first", "sitemaps": "none", "start": "yes"}
    job = await rig.finish((await client.submit(preview.url.path, **fields)).url.path.rpartition("/")[2])
    assert (job.domains.ok, job.options) == (2, {"column": "first", "sitemaps": "none"})
    assert "my _list_.csv" in await client.page("/")
    assert "has been started" in await client.page(chosen.url)


async def test_abandoned_lists_are_removed_by_the_next(rig, client):
    await rig.tenant.store.put("drafts/20200101-000000-000abcdef/old.txt", b"one.test")
    for _ in range(2):
        await client.submit("/ui/lists", domains="one.test")
    assert [key.rpartition("/")[2] for key in await rig.keys("drafts/")] == ["pasted.txt"] * 2


@pytest.mark.parametrize(
    ("fields", "status", "cause"),
    [
        ({}, 422, "no list yet"),
        ({"domains": "a.test", "files": {"file": ("a.txt", b"b.test")}}, 422, "both a file and pasted"),
        ({"files": {"file": ("a.txt", b"b.test\n" * 20_000)}}, 413, "may have 1,000 bytes"),
        ({"files": {"file": ("a.txt", b"b.test\n" * 200)}}, 413, "may have 1,000 bytes"),
        ({"files": {"file": ("..", b"\x89PNG\r\n\x1a\n\0\0\0")}}, 200, "cannot be swept"),
        ({"files": {"file": ("empty.txt", b"")}}, 200, "cannot be swept"),
    ],
)
async def test_a_bad_upload_is_told_why(rig, client, fields, status, cause):
    rig.configure(upload_bytes=1000)
    assert cause in (await client.submit("/ui/lists", status, **fields)).text
    assert await rig.keys("raw/") == []


async def test_failed_domains_are_swept_again_with_their_labels_and_options(rig, sites, client):
    down = sites.add("down.web.test", {"*": Reply(status=503)})
    job = await rig.sweep(down, *plain_sites(sites, 2), labels={"team": "a"}, max_urls=2)
    sites.add("down.web.test", plain_site("down.web.test"))
    started = await client.submit(f"/ui/jobs/{job.job_id}/again", outcome="failed")
    again = await rig.finish(started.url.path.rpartition("/")[2])
    (row,) = await rig.rows("domains", job=again.job_id)
    assert (row["domain"], row["outcome"], row["labels"], row["url_count"]) == (down, "ok", {"team": "a"}, 2)
    assert "no such domain is left" in (await client.submit(f"/ui/jobs/{again.job_id}/again", outcome="failed")).text


@pytest.mark.parametrize("stretch", [1, 4, 2000])
async def test_every_bar_leads_to_exactly_its_domains(rig, sites, client, monkeypatch, stretch):
    monkeypatch.setattr(browse, "FIRST_STRETCH", stretch)
    monkeypatch.setattr(domains_page, "SECONDS", 0)
    monkeypatch.setattr(domains_page, "SHOWN", 2)
    domains = plain_sites(sites, 12)
    for number in range(0, 12, 2):
        sites.add(f"s{number}.web.test", {"/robots.txt": "User-agent: CCBot\nDisallow: /"})
    rows = [f"{number * 30 + 1},{domain},{['a&b', 'c=d', ''][number % 3]}" for number, domain in enumerate(domains)]
    await rig.sweep("rank,domain,kind", *rows, label_columns=["kind"])
    bars = re.findall(r'<a class="ranked" href="([^"]+)".*?<span[^>]*>([^<]+)', await client.page("/ui/crawlers"), re.S)
    found = {unescape(name).strip(): await client.domains(link) for link, name in bars}
    wanted = {"CCBot": range(0, 12, 2), "test": range(0, 12, 2), "a&b": [0, 6], "c=d": [4, 10]}
    wanted |= {"1-100": [0, 2], "101-1,000": [4, 6, 8, 10], "Without this label": [2, 8]}
    assert {name: found for name, found in found.items() if found} == {
        name: sorted(domains[number] for number in numbers) for name, numbers in wanted.items()
    }
    assert await client.domains("/ui/domains") == sorted(domains)


async def test_a_pasted_url_finds_its_domain_first(rig, sites, client):
    domains = [sites.add(f"{name}.web.test", {}) for name in ("a-shop", "shop", "other")]
    await rig.sweep(*domains)
    assert await client.domains(f"/ui/domains?search=HTTPS://{domains[1]}/page") == [domains[1], domains[0]]


async def test_a_domains_page_tests_urls_and_shows_problems_and_changes(rig, sites, client, monkeypatch):
    host = "site.web.test"
    first = await rig.visit(plain_site(host))
    later = {
        "/robots.txt": "User-agent: *\nDisallow: /page/1\nSitemap: /map.xml",
        "/map.xml": urlset(page_urls(host, 4)),
    }
    await rig.visit(later)
    path = f"/ui/domains/{first.domain}"
    text = words(await client.page(path))
    assert re.search(rf"Fix: [^/]+ https://{host}/page/1 robots.txt line 2", text)
    assert "-Disallow: /admin +Disallow: /page/1" in text
    assert f"added https://{host}/page/3" in text
    for url in ("/page/1", "page/1", f"{first.domain}/page/1", f"https://{first.domain}/page/1"):
        assert "blocked for GPTBot, by line 2" in words(await client.page(path, params={"url": url}))
    assert "has not been swept" in await client.page(path, params={"url": "https://elsewhere.test/"})
    earlier = words(await client.page(path, params={"url": "/page/1", "job": first.job_id}))
    assert ("allowed for GPTBot" in earlier, "This is an earlier sweep" in earlier) == (True, True)
    monkeypatch.setattr(details, "SECONDS", 0)
    monkeypatch.setattr(details, "SMALL_URLS", 3)
    assert "Look further" in await client.page(path)
    assert "only a part" not in await client.page(f"{path}?further=true")


async def test_a_domains_page_says_that_its_robots_txt_broke_off(rig, client):
    cut = Reply(b"User-agent: *\nDisallow: /admin\nUser-", headers={"Content-Length": "500"})
    text = await client.words(f"/ui/domains/{(await rig.visit({'/robots.txt': cut})).domain}")
    assert "unknown for every crawler. Its robots.txt broke off" in text
    assert "Disallow: /admin" in text


async def test_a_dead_letter_shows_its_reason_and_is_replayed(rig, sites, client):
    job_id = await rig.submit(plain_sites(sites, 1))
    (delivery,) = await rig.services.queue.receive("seed", 1)
    await rig.tenant.dead_letters.add("seed", delivery.body, "KeyError: <b>", job_id, "raw/list.txt")
    await rig.services.queue.acknowledge([delivery])
    assert "See its dead letters" in await client.page(f"/ui/jobs/{job_id}")
    assert "KeyError: &lt;b&gt;" in await client.page("/ui/dead-letters")
    assert "Sent 1 letter again" in (await client.submit("/ui/dead-letters")).text
    assert (await rig.finish(job_id)).domains.ok == 1


async def test_letters_that_are_not_sent_say_why_and_their_domains_stay_named(rig, client):
    job_id = await job_with_a_letter(rig, "domain")
    await rig.client.cancel(job_id)
    (letter,) = await rig.tenant.dead_letters.page()
    await rig.tenant.dead_letters.add("seed", "x" * 200_000, "malformed", None, None)
    text = (await client.submit("/ui/dead-letters")).text
    assert "Kept 1 letter of a cancelled job" in text
    assert "Kept 1 letter too large" in text
    assert "Any that fails again" not in text
    await rig.client.purge(None, None)
    assert f"It gave up on {letter.subject}." in await client.page(f"/ui/jobs/{job_id}")


@pytest.mark.parametrize(
    "path",
    ["/?before=%00", "/ui/domains?cursor=!", "/ui/domains?agent=Nobody", "/ui/domains/%00", "/ui/jobs/%ff", "/ui/x/y"],
)
async def test_a_bad_address_gets_a_page_that_says_so(client, path):
    response = await client.get(path)
    assert (response.status_code in (404, 422), "See all jobs" in response.text) == (True, True)


async def test_the_rate_follows_the_noted_moments(rig):
    job = await rig.tenant.jobs.get(await rig.submit(["one.test"]))
    job.created_at, job.domains = now() - timedelta(seconds=96), DomainCounts(2000, 1000, 0, 56, 0, 944)
    noted = [(job.created_at + timedelta(seconds=48), 960)]
    pace = pace_of(job, noted, job.created_at + timedelta(seconds=96))
    assert pace.rates == pytest.approx([20] * 24 + [2] * 24)
    assert (pace.rate, pace.seconds_left) == pytest.approx((2, 472))


def test_every_documented_reason_has_words():
    table = (ROOT / "docs/reference/collecting.md").read_text().partition("| reason |")[2]
    assert {"tls", "limit"} <= set(re.findall(r"(?m)^\| `([a-z-]+)`", table)) <= wording.REASONS.keys()


async def test_letters_come_newest_first_and_a_note_is_shown_once(rig, client, clock, monkeypatch):
    monkeypatch.setattr(letters_page, "LETTERS_SHOWN", 4)
    for number in range(6):
        await rig.tenant.dead_letters.add("seed", f"body {number}", f"reason {number}", None, None)
        clock.skip(1)
    first = await client.page("/ui/dead-letters")
    assert "1 to 4 of 6 letters" in words(first)
    assert re.findall(r"reason (\d)", first + await client.page(links(first)["Older"])) == list("543210")
    deleted = await client.submit("/ui/dead-letters", purge="yes")
    assert "Deleted 6 letters" in deleted.text
    assert "Deleted" not in await client.page(deleted.url)


async def test_a_browser_gets_a_page_for_any_address_and_a_program_gets_json(client):
    assert "There is no such page" in await client.words("/nope", 404, headers={"Accept": "text/html,*/*"})
    assert (await client.get("/nope")).json()["status"] == 404
    assert "No jobs yet" in await client.page("/?utm_source=mail&fbclid=%00")


@pytest.mark.parametrize(
    ("query", "said"),
    [
        (f"search={'x' * 2001}", "The name cannot be used: it may have up to 2000 characters"),
        ("label=plain", "The label cannot be used: write it as name=value"),
        ("outcome=fine", "The outcome cannot be used: it is none of the choices"),
    ],
)
async def test_a_refusal_is_in_the_words_of_the_page(client, query, said):
    assert said in await client.words(f"/ui/domains?{query}", 422)
