"""A domain's Sitemaps card, its Problems and the list of domains say the same of each file."""

import re

import pytest

from loopback.pages import html, index, urlset
from loopback.sites import Reply, cacheable
from sitesweep.answers import details
from sitesweep.apps.dashboard import domain as domain_page
from sitesweep.contracts.sources import source_named
from sitesweep.core.ports import Statement
from sitesweep.watching import site as watched_site
from sitesweep.watching.watch_list import add_sources
from tests.dashboard.reading import links, section, words
from tests.rig import page_urls, plain_site
from tests.watch.conftest import site  # noqa: F401
from tests.watch.watching import DAY, feed
from tests.watch.watching import HOST as PAPER

HOST = "site.web.test"


def sound(host, stem="page"):
    return urlset(page_urls(host, 3, stem))


# How each file is broken, and what its row must say.
BROKEN = {
    "ampersand": (lambda file: file.replace(b"/1<", b"/1?a&b<"), "An & is not escaped"),
    "entity": (lambda file: file.replace(b"/1<", b"/caf&eacute;<"), "An HTML entity is used in XML"),
    "unclosed": (lambda file: file.replace(b"/1</loc>", b"/1"), "A URL is broken off"),
    "namespace": (lambda file: re.sub(rb' xmlns="[^"]+"', b"", file), "A sitemap has the wrong XML namespace"),
    "relative": (lambda file: re.sub(rb"https://[^/]+(/page/1)", rb"\1", file), "A URL lacks its scheme or host"),
    "junk": (lambda file: b"Warning: line 3\n" + file, "Something stands before the XML"),
    "cut": (lambda file: file[:-30], "A sitemap ends too early"),
    "status": (lambda file: Reply(file, 404), "A sitemap is served with status 404"),
    "page": (lambda file: html(), "A listed sitemap is something else"),
    "missing": (lambda file: Reply(status=404), "A listed sitemap does not exist"),
}
NOT_BROKEN = {
    "sound": lambda file: file,
    "space": lambda file: b"\n" + file,
    "near": lambda file: file.replace(b"http://www.sitemaps", b"https://www.sitemaps"),
    "refused": lambda file: Reply(status=403),
}


def rows_of(page):
    """What the Sitemaps card says of each file, by its name."""
    rows = re.findall(r'<td class="code depth-\d">[^<]*/(\S+)\s*<td>(.*?)<td', section(page, "sitemaps"), re.S)
    return {name: words(text) for name, text in rows}


async def test_every_domain_with_a_broken_sitemap_is_found_and_its_page_says_why(rig, sites, client):
    changes = {name: change for name, (change, _) in BROKEN.items()} | NOT_BROKEN
    domains = {}
    for name, change in changes.items():
        host = f"{name}.web.test"
        file = change(sound(host))
        domains[name] = sites.add(
            host, plain_site(host) | {"/map.xml": cacheable(file) if type(file) is bytes else file}
        )
    broken = sorted(domains[name] for name in BROKEN)
    for options in ({}, {}, {"sitemaps": "none"}):  # read, then unchanged, then carried
        job = await rig.sweep(*domains.values(), **options)
        assert await client.domains("/ui/domains?broken=true") == broken, options
        assert (await client.words("/ui/domains?broken=true")).count("1 broken sitemap") == len(broken)
        assert await client.domains(f"/ui/domains?broken=true&job={job.job_id}") == ([] if options else broken)
    for name, domain in domains.items():
        page = await client.page(f"/ui/domains/{domain}")
        row, problems = rows_of(page)["map.xml"], words(section(page, "problems"))
        assert ("1 has errors" in words(page), " error " in problems) == (name in BROKEN,) * 2, name
        assert (BROKEN[name][1] if name in BROKEN else "") in row, name
        assert ("without errors" in row) == (name == "sound"), name
        assert all(title in problems for title in re.findall(r"(?:error|warning) (.{20})", row)), name
    # As for the results of an earlier release, whose rows do not say.
    await rig.services.database.write(Statement("UPDATE domains SET broken_sitemaps = NULL"))
    assert await client.domains("/ui/domains?broken=true") == broken
    assert (await client.get("/ui/count?broken=true")).json() == {"matches": len(broken), "cursor": None}
    listed = await client.get("/domains?broken=true", headers={"Authorization": f"Bearer {client.token}"})
    assert [each["domain"] for each in listed.json()["items"]] == broken


async def test_a_whole_file_with_an_unclosed_tag_is_not_said_to_stop_early(rig, client):
    record = await rig.visit(plain_site(HOST) | {"/map.xml": BROKEN["unclosed"][0](sound(HOST))})
    for path in ("/ui/domains", f"/ui/domains/{record.domain}", f"/ui/domains/{record.domain}/urls"):
        assert "early" not in await client.words(path)


async def test_an_error_that_only_the_audit_finds_is_on_its_files_row(rig, client):
    blocked = {"/robots.txt": "User-agent: *\nDisallow: /page\nSitemap: /map.xml"}
    record = await rig.visit(plain_site(HOST) | blocked)
    rows = rows_of(await client.page(f"/ui/domains/{record.domain}"))
    assert rows == {"map.xml": "error A listed URL is blocked by robots.txt 3 times"}


@pytest.mark.parametrize("seconds", [60, 0], ids=["all checked", "out of time"])
async def test_every_file_with_an_error_is_on_the_page(rig, sites, client, monkeypatch, seconds):
    monkeypatch.setattr(details, "SECONDS", seconds)
    monkeypatch.setattr(domain_page, "SITEMAPS_SHOWN", 3)
    good = {f"/good-{number}.xml": sound(HOST, f"good-{number}") for number in range(4)}
    bad = {f"/bad-{number}.xml": BROKEN["ampersand"][0](sound(HOST, f"bad-{number}")) for number in range(8)}
    maps = good | bad
    listed = [f"https://{HOST}:{sites.https_port}{path}" for path in (*maps, "/gone.xml")]
    record = await rig.visit(plain_site(HOST) | maps | {"/map.xml": index(listed)})
    rows, path = {}, f"/ui/domains/{record.domain}"
    while path:
        page = await client.page(path)
        rows |= rows_of(page)
        path = links(page).get("Next sitemaps")
    assert {f"/{name}" for name, text in rows.items() if text == "error An & is not escaped"} == bad.keys()
    assert f"URLs. {'' if seconds else 'At least '}9 have errors" in words(page)
    assert f"An & is not escaped {'' if seconds else 'at least '}8 times" in words(section(page, "problems"))
    assert "A listed sitemap does not exist" in section(page, "problems")
    assert links(page)["See every sitemap that has this"] == "#sitemaps"
    healthy = {text for name, text in rows.items() if name.startswith("good")}
    assert healthy == {"A sitemap, without errors" if seconds else "A sitemap, not checked in full"}


async def test_a_watched_domain_is_found_for_as_long_as_a_file_is_broken(rig, client, site, monkeypatch):  # noqa: F811
    monkeypatch.setattr(watched_site, "FEW_FILES", 1)
    monkeypatch.setattr(watched_site, "MOST_HOT_FILES", 1)
    maps = {"/a.xml": sound(PAPER, "a"), "/b.xml": sound(PAPER, "b")}
    await site.start(plain_site(PAPER) | maps | {"/map.xml": index(site.url(path[1:]) for path in maps)})
    for file, found in ((BROKEN["ampersand"][0](maps["/b.xml"]), [site.domain]), (maps["/b.xml"], [])):
        site.pages["/b.xml"] = file
        await site.poll(10 * DAY)
        assert await client.domains("/ui/domains?broken=true") == found


async def test_a_poll_that_reads_no_sitemap_does_not_hide_a_broken_one(rig, client, site, clock):  # noqa: F811
    site.pages |= plain_site(PAPER) | {"/map.xml": BROKEN["ampersand"][0](sound(PAPER))}
    await rig.sweep(site.domain)
    clock.skip(60)
    await site.start({}, sitemaps="none")
    assert (await rig.tenant.results.get(site.domain)).is_poll
    assert await client.domains("/ui/domains?broken=true") == [site.domain]


async def test_a_sources_own_broken_feed_is_found(rig, client, site):  # noqa: F811
    site.pages |= {"/robots.txt": "", "/blog/feed.xml": feed(site.url("blog/a"))}
    await add_sources(rig.tenant, [source_named(site.url("blog/feed.xml"))], "")
    for link, found in (("blog/a", []), ("blog/b?x&y", [site.domain]), ("blog/c", [])):
        site.pages["/blog/feed.xml"] = feed(site.url(link))
        await site.poll(DAY)
        assert await client.domains("/ui/domains?broken=true") == found
        assert ("has errors" in await client.page(f"/ui/domains/{site.domain}")) == bool(found)
