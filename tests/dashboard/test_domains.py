"""Finding a domain, and what its page says."""

import re

import pytest

from loopback.pages import index, urlset
from loopback.sites import Reply, redirect
from loopback.warcs import capture, write_warc
from sitesweep.apps.dashboard import domain as domain_page
from sitesweep.apps.dashboard import domains as domains_page
from sitesweep.core.errors import Outage
from sitesweep.storage.archive.reading import ArchiveReader
from tests.dashboard.reading import form, last_part, links, section, words
from tests.history.test_import_beside_others import imported
from tests.pages.listing import GONE, NOINDEX, listing_site, numbered
from tests.rig import page_urls, plain_site, plain_sites

HOST = "site.web.test"
DOWN = {"*": Reply(status=503)}


async def part_of(client, record, name):
    return words(section(await client.page(f"/ui/domains/{record.domain}"), name))


async def test_what_could_not_be_compared_is_unknown_and_an_outage_is_passed_over(rig, client, clock):
    await rig.visit(DOWN)
    clock.skip(86_400)
    good = await rig.visit(plain_site(HOST))
    for record in (good, None):
        text = await part_of(client, record or await rig.visit(DOWN), "history")
        assert ("Unknown" in text, "the same" in text) == (True, False), text
        clock.skip(86_400)
    text = await part_of(client, await rig.visit(plain_site(HOST)), "history")
    since = f"since {good.collected_at.day} {good.collected_at:%b %Y, %H:%M} UTC They are the same."
    assert f"Rules, {since} URLs, {since}" in text


async def test_changes_have_totals_and_removals_come_first(rig, client):
    await rig.visit(plain_site(HOST) | {"/map.xml": urlset(page_urls(HOST, 30, "old"))})
    record = await rig.visit(plain_site(HOST) | {"/map.xml": urlset(page_urls(HOST, 150, "new"))})
    text = await part_of(client, record, "history")
    assert "30 removed, 150 added, 0 redated." in text
    assert re.findall(r"(removed|added) https", text) == ["removed"] * 30 + ["added"] * 50
    assert "These are the first 50 of 150 added" in text


async def test_the_one_broken_sitemap_among_many_comes_first(rig, sites, client):
    origin = f"https://{HOST}:{sites.https_port}"
    maps = {f"/{number}.xml": urlset(page_urls(HOST, 1, str(number))) for number in range(350)}
    pages = plain_site(HOST) | maps | {"/map.xml": index(origin + path for path in maps), "/333.xml": Reply(status=404)}
    text = words(section(await client.page(f"/ui/domains/{(await rig.visit(pages)).domain}?further=true"), "sitemaps"))
    assert "351 sitemaps gave 349 URLs. 1 has errors." in text
    assert re.search(r"/\w+.xml[^/]+", text)[0].startswith("/333.xml not read A listed sitemap does not exist")
    assert "These are the first 200 of 350" in text


@pytest.mark.parametrize(
    ("more", "said"),
    [
        ("", "may fetch all but some paths All crawlers alike"),
        (
            "User-agent: GPTBot\nUser-agent: CCBot\nDisallow: /",
            "blocked everywhere GPTBot, CCBot may fetch all but some paths All other crawlers",
        ),
    ],
)
async def test_only_the_crawlers_that_differ_are_named(rig, client, more, said):
    record = await rig.visit({"/robots.txt": f"User-agent: *\nDisallow: /admin/\n\n{more}"})
    assert await part_of(client, record, "crawlers") == f"Crawlers {said}"


async def test_the_worst_problem_leads_and_each_is_explained(rig, client):
    pages = {"/map.xml": urlset([f"https://{HOST}/admin", f"https://{HOST}/?a=1&b=2"])}
    text = await part_of(client, await rig.visit(plain_site(HOST) | pages), "problems")
    assert re.findall(r"error (A.*?) once", text) == ["An & is not escaped", "A listed URL is blocked by robots.txt"]
    assert re.match(r"Problems error .{20,}Fix: .*&amp;", text)


async def test_urls_are_paged_both_ways_and_searched(rig, client, monkeypatch):
    monkeypatch.setattr(domain_page, "URLS_SHOWN", 4)
    monkeypatch.setattr(domain_page, "URL_SECONDS", 60)
    maps = {f"/{name}.xml": urlset(page_urls(HOST, 5, name)) for name in ("news", "shop")}
    record = await rig.visit(plain_site(HOST) | maps | {"/map.xml": index(maps)})

    async def pages(path, onward):
        while path:
            text = await client.page(path)
            yield path, re.findall(r'">(https://[^<]+)<td', text)
            path = links(text).get(onward)

    forwards = [each async for each in pages(f"/ui/domains/{record.domain}/urls", "Next")]
    assert [url for _, urls in forwards for url in urls] == page_urls(HOST, 5, "news") + page_urls(HOST, 5, "shop")
    assert [each async for each in pages(forwards[-1][0], "Previous")] == forwards[::-1]
    found = [urls async for _, urls in pages(f"/ui/domains/{record.domain}/urls?q=SHOP/", "Next")]
    assert found == [page_urls(HOST, 4, "shop"), [f"https://{HOST}/shop/4"]]


async def test_labels_all_show_and_add_to_the_filters_and_each_filter_can_be_removed(rig, sites, client):
    one, two, three = plain_sites(sites, 3)
    sites.add("s0.web.test", {"/robots.txt": "User-agent: *\nDisallow: /"})
    rows = [f"{one},x,1,1,1", f"{one},y,1,1,1", f"{two},y,1,1,1", f"{three},z,1,1,1"]
    await rig.sweep("domain,a,b,c,d", *rows, label_columns=list("abcd"))
    assert await client.domains("/ui/domains?label=a=y") == [one, two]
    shown = links(await client.page("/ui/domains?agent=GPTBot"))
    assert {"a: x", "a: y", "b: 1", "c: 1", "d: 1"} <= shown.keys()
    assert await client.domains(shown["a: y"]) == [one]
    chips = links(await client.page(shown["a: y"]))
    assert await client.domains(chips["GPTBot is shut out ✕"]) == [one, two]
    assert await client.domains(chips["a: y ✕"]) == [one]
    assert await client.domains("/ui/domains?label=a=y&label=a=z&label=") == [three]
    picker = await client.page("/ui/domains?label=a=z")
    assert re.findall(r'<option value="(a=[xyz])"( selected)?', picker) == [
        ("a=x", ""),
        ("a=y", ""),
        ("a=z", " selected"),
    ]


async def test_a_verdict_without_a_crawler_is_that_of_any(rig, sites, client):
    rules = ["User-agent: CCBot\nDisallow: /", "User-agent: *\nDisallow: /", "User-agent: *\nDisallow: /a", ""]
    one, every, in_part, none = [sites.add(f"s{at}.web.test", {"/robots.txt": text}) for at, text in enumerate(rules)]
    await rig.sweep(one, every, in_part, none, down := sites.add("z.web.test", DOWN))
    expected = {"shut-out": [one, every], "blocked": [one, every], "partial": [in_part], "allowed": [one, none]}
    for verdict, domains in (expected | {"unknown": [down], "": [one, every, in_part, none, down]}).items():
        assert await client.domains(f"/ui/domains?agent=&verdict={verdict}") == domains, verdict
    assert "At least one crawler is shut out ✕" in links(await client.page("/ui/domains?verdict=shut-out"))
    assert await client.domains("/ui/domains?agent=GPTBot&verdict=") == [every]


@pytest.mark.parametrize("typed", ["münchen", "MÜNCHEN-Z", "xn--mnchen", "https://www.münchen-zeitung.test/a?b=1"])
async def test_a_name_is_found_and_shown_in_its_own_script(rig, client, tmp_path, typed):
    names = ("xn--mnchen-zeitung-gsb.test", "xn--kln-sna.test", "munich.test")
    await imported(rig.services, write_warc(tmp_path / "a.warc", map(capture, names)))
    assert await client.domains(f"/ui/domains?search={typed.replace('?', '%3F')}") == ["münchen-zeitung.test"]
    assert "münchen-zeitung.test xn--mnchen-zeitung-gsb.test" in await client.words(f"/ui/domains/{names[0]}")


async def test_matches_are_counted_and_previous_leads_back(rig, sites, client, monkeypatch):
    monkeypatch.setattr(domains_page, "SHOWN", 2)
    monkeypatch.setattr(domains_page, "COUNT_SECONDS", 60)
    await rig.sweep(*plain_sites(sites, 12))
    first = await client.page("/ui/domains?search=s1")
    assert ">3 domains<" in first
    second = await client.page(links(first)["Next"])
    assert links(second)["Previous"] == "/ui/domains?search=s1"


@pytest.mark.parametrize(
    ("pages", "options", "cause"),
    [
        (plain_site(HOST), {"max_urls": 2}, "past the sweep's limit on URLs"),
        (plain_site(HOST), {"sitemaps": "none"}, "The sweep read no sitemaps"),
        ({"/robots.txt": "User-agent: *\nDisallow: /"}, {}, "Its robots.txt closes it to us"),
        (DOWN, {}, "The server reported an error"),
        (plain_site(HOST), {}, None),
        ({}, {}, None),
    ],
)
async def test_the_urls_page_says_why_a_site_may_have_more(rig, client, pages, options, cause):
    text = await client.words(f"/ui/domains/{(await rig.visit(pages, **options)).domain}/urls")
    assert ("Its sitemaps list" in text, "may have more" in text) == (not cause, bool(cause))
    assert not cause or cause in text


async def test_a_page_that_the_store_fails_has_the_banner(rig, client, monkeypatch):
    async def away(*arguments):
        raise Outage("the store is away")

    domain = (await rig.visit({})).domain
    monkeypatch.setattr(ArchiveReader, "record", away)
    assert "No worker is running" in await client.page(f"/ui/domains/{domain}", 503)


async def test_a_sweep_of_robots_txt_alone_offers_a_full_one(rig, sites, client):
    (domain,) = plain_sites(sites, 1)
    await rig.sweep(domain, sitemaps="none", labels={"sector": "news"}, also=["llms.txt"])
    page = await client.page(f"/ui/domains/{domain}")
    again = await rig.finish(last_part(await client.press("Sweep again", page)))
    assert (again.options["sitemaps"], await rig.urls()) == ("none", [])
    jobs = {last_part(await client.press("Sweep in full", page)) for _ in range(2)}
    (full,) = [await rig.finish(job) for job in jobs]
    assert (full.options, len(await rig.urls(job=full.job_id, labels={"sector": "news"}))) == (
        {"also": ["llms.txt"]},
        3,
    )
    assert "Sweep in full" not in await client.page(f"/ui/domains/{domain}")


async def test_an_imported_domain_can_be_swept(rig, client, tmp_path):
    await imported(rig.services, write_warc(tmp_path / "a.warc", [capture("old.test")]))
    job = last_part(await client.press("Sweep again", await client.page("/ui/domains/old.test")))
    assert (await rig.finish(job)).domains.total == 1


async def test_checked_pages_are_counted_listed_and_filtered(rig, sites, client, monkeypatch):
    odd = {"/moved": redirect("/p/0", 301), "/refused": Reply(status=403), "/hidden": NOINDEX, "/gone": GONE}
    domain = listing_site(sites, numbered(5) | odd)
    await rig.sweep(domain)
    page = await client.page(f"/ui/domains/{domain}")
    assert "None was checked" in section(page, "checked")
    assert "None of its pages was checked" in await client.page(f"/ui/domains/{domain}/pages")
    monkeypatch.setattr("sitesweep.sweeps.pages.PAGES_IN_A_PART", 2)
    await rig.finish(last_part(await client.press("Sweep, and check 50 pages", page)))
    card = section(await client.page(f"/ui/domains/{domain}"), "checked")
    assert "9 of 9 listed pages" in words(card)
    assert "1 not found 1 not to be indexed 1 redirected 1 unknown 5 fine" in words(card)
    assert re.findall(r'<td><span class="code">https://[^/]+(.*?)<', card) == ["/gone", "/hidden", "/moved", "/refused"]
    assert "HTTP 301 → 200" in words(card)
    monkeypatch.setattr(domain_page, "URLS_SHOWN", 2)
    for name, paths in (("5 fine", list(numbered(5))), ("1 unknown", ["/refused"])):
        found, path = [], links(card)[name]
        while path:
            text = await client.page(path)
            found += re.findall(r'<td><span class="code">https://[^/]+(.*?)<', text)
            path = links(text).get("Next")
        assert sorted(found) == paths
    await client.page(f"/ui/domains/{domain}/pages?result=nonsense", 422)


async def test_checked_pages_agree_with_problems_and_can_be_checked_again(rig, sites, client):
    domain = listing_site(sites, {"/moved": redirect("/hidden", 301), "/hidden": NOINDEX, "/gone": GONE})
    await rig.sweep(domain, pages=10)
    card = section(await client.page(f"/ui/domains/{domain}"), "checked")
    assert "1 not found 2 not to be indexed 1 redirected" in words(card)
    assert "/moved" in await client.page(links(card)["1 redirected"])
    assert "read since" not in card
    await rig.sweep(listing_site(sites, {"/hidden": NOINDEX}))
    page = await client.page(f"/ui/domains/{domain}")
    assert "Problems leaves out those that it no longer lists" in section(page, "checked")
    await rig.finish(last_part(await client.press("Sweep, and check 50 pages", page)))
    assert "1 of 1 listed page" in await client.words(f"/ui/domains/{domain}")


@pytest.mark.parametrize("pages", [DOWN, plain_site(HOST) | {"/map.xml": Reply(status=404)}])
async def test_no_page_of_a_domain_shows_a_raw_code(rig, client, pages):
    await rig.visit(plain_site(HOST))
    domain = (await rig.visit(pages)).domain
    for path in ("/ui/domains", *(f"/ui/domains/{domain}{end}" for end in ("", "/urls", "/migration"))):
        text = await client.words(path)
        assert re.findall(r"server-error|not-found|\w+-failed|\dT\d\d:| --\w+", text) == [], path


async def test_the_audit_of_a_domain_takes_a_clients_name(rig, client):
    domain = (await rig.visit(plain_site(HOST))).domain
    path, fields = form(await client.page(f"/ui/domains/{domain}"), "Download the audit")
    assert "Tea &amp; Co" in await client.page(path, params=fields | {"client": "Tea & Co"})
