"""The feed and the watched sites, without a script."""

import io
import re

import pytest

from loopback.pages import urlset
from loopback.sites import Reply
from sitesweep.apps.dashboard import watching
from sitesweep.contracts.jobs import Listing
from sitesweep.contracts.watches import WatchOptions
from sitesweep.watching import overview
from tests.dashboard.reading import links, section, words
from tests.rig import page_urls, plain_site, plain_sites
from tests.watch.conftest import site  # noqa: F401
from tests.watch.watching import DAY, HOST


@pytest.fixture(params=[(2, 0), (5000, 60)], ids=["in short steps", "at once"])
def short_pages(request, monkeypatch):
    stretch, seconds = request.param
    monkeypatch.setattr(overview, "WATCHES_AT_ONCE", stretch)
    for name, value in {"SECONDS": seconds, "EVENTS_SHOWN": 3, "SITES_SHOWN": 3}.items():
        monkeypatch.setattr(watching, name, value)


async def on_all_pages(client, path, part, pattern, onward):
    found = []
    while path:
        text = section(await client.page(path), part)
        found += re.findall(pattern, text)
        path = links(text).get(onward)
    return found


async def test_watching_a_list_tells_of_rows_that_only_a_watch_rejects(rig):
    list_id = await rig.client.save_pending("list.txt", io.BytesIO(b"a.test/sport\na.test/*/x\n"))
    added, (file,) = await rig.client.watch_pending(list_id, WatchOptions())
    assert (added.added, [row.position for row in file.rejected_rows]) == (1, ["line 2"])


async def test_the_unhealthy_sites_come_first_and_each_once(rig, sites, client, site, short_pages):  # noqa: F811
    healthy = plain_sites(sites, 5, "a")
    failing = [sites.add(f"z{number}.web.test", {"*": Reply(status=503)}) for number in range(4)]
    empty = [sites.add("m.web.test", {"/robots.txt": "User-agent: *\nAllow: /"})]
    await rig.client.watch([Listing(domain) for domain in healthy + failing + empty], WatchOptions())
    for _ in range(3):
        await site.poll(DAY)
    for query, wanted in {"": failing + empty + healthy, "state=healthy": healthy, "search=z": failing}.items():
        assert await on_all_pages(client, f"/ui/watching?{query}", "sites", r'id="site-(.*?)"', "More sites") == wanted
    assert "Watching 10 sites" in (text := await client.words("/ui/watching"))
    assert "4 failing 1 empty 5 healthy" in text


async def test_a_sites_activity_counts_each_days_new_urls(client, site, clock):  # noqa: F811
    clock.skip(DAY * 1.5 - clock.unix_time() % DAY)
    await site.start(plain_site(HOST))
    for days, urls in ((1, 5), (2, 9)):
        site.pages["/map.xml"] = urlset(page_urls(HOST, urls))
        await site.poll(days * DAY)
    for path in ("/ui/watching", f"/ui/domains/{site.domain}"):
        page = await client.page(path)
        assert f'the oldest first: {"0, " * 11}2, 0, 4"' in page
        assert "6 new URLs found in 14 days" in words(page)
    assert "is no longer watched" in (await client.press("Stop watching", page)).text
    assert "Nothing is watched" in await client.page("/ui/watching")


async def test_a_watched_sites_page_leads_to_the_changes_of_its_sweeps(rig, client, site, clock):  # noqa: F811
    for rules in ("", "User-agent: GPTBot\nDisallow: /"):
        await rig.visit({"/robots.txt": rules}, host=HOST)
    clock.skip(60)
    await site.start({}, sitemaps="none")
    page = await client.page(f"/ui/domains/{site.domain}")
    assert "Its URLs are not watched" in page
    assert "allowed → blocked GPTBot" in await client.words(links(page)["See what had changed in its last sweep"])
