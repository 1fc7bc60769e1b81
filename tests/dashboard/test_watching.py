"""The list of sources and the page of one, without a script."""

import re
from html import unescape

import pytest

from loopback.pages import index, rss, urlset
from loopback.sites import Reply
from sitesweep.answers.views import source_view, watch_view
from sitesweep.apps.dashboard import source_wording, watching
from sitesweep.watching import source_files, source_search
from sitesweep.watching.watch_list import restart_sources, stop_sources
from tests.dashboard.reading import links, section, words
from tests.dashboard.sources import DAY_MS, polled, send, table, watch
from tests.watch.conftest import host, site  # noqa: F401
from tests.watch.watching import DAY, HOUR


@pytest.fixture(params=[(2, 0), (5000, 60)], ids=["in short steps", "at once"])
def short_pages(request, monkeypatch):
    stretch, seconds = request.param
    monkeypatch.setattr(source_search, "SOURCES_AT_ONCE", stretch)
    monkeypatch.setattr(source_search, "FEW_DOMAINS", stretch)
    monkeypatch.setattr(watching, "SECONDS", seconds)
    monkeypatch.setattr(watching, "SOURCES_SHOWN", 3)


async def listed(client, query=""):
    names, path = [], f"/ui/watching?{query}"
    while path:
        page = await client.page(path)
        names += map(unescape, re.findall(r'id="source-(.*?)"', page))
        path = links(page).get("Next")
    return names


async def test_the_unhealthy_sources_come_first_and_each_once(rig, client, short_pages):
    states = {
        "failing": ["x.test", "x.test/a", "y.test", "z.test"],
        "late": ["k.test", "l.test/a", "l.test/b"],
        "empty": ["m.test"],
        "unknown": ["n.test"],
        "healthy": ["a.test", "a.test/news", "a.test/sport", "a.test.test", "b.test"],
    }
    for state, names in states.items():
        await watch(rig, *names)
        for domain in {name.partition("/")[0] for name in names if state != "unknown"}:
            await polled(rig, domain, state.replace("late", "healthy"), due_in=-DAY_MS if state == "late" else DAY_MS)
    await watch(rig, "gone.test")
    await stop_sources(rig.tenant, ["gone.test"])
    assert await listed(client) == [name for names in states.values() for name in names]
    for state, names in (states | {"stopped": ["gone.test"], "stale": []}).items():
        assert await listed(client, f"state={state}") == names
    text = await client.words("/ui/watching", headers={"X-Refresh": "1"})
    assert "Watching 14 sources" in text and "4 failing 3 late 1 empty 1 not read yet 5 healthy" in text
    assert "should have been read over a minute ago" in text

    await polled(rig, "b.test", "healthy", watch_reason="dead-letter")
    assert await listed(client, "state=failing") == ["b.test", *states["failing"]]
    assert await listed(client, "state=healthy") == states["healthy"][:-1]


async def test_very_many_late_sources_are_not_called_healthy_before_they_are_counted(rig, client, monkeypatch):
    monkeypatch.setattr(source_search, "FEW_DOMAINS", 2)
    for domain, due_in in (("a.test", DAY_MS), ("b.test", -DAY_MS), ("c.test", -DAY_MS)):
        await watch(rig, domain)
        await polled(rig, domain, "healthy", due_in=due_in)
    page = await client.page("/ui/watching")
    assert "3 late or healthy, not counted yet" in words(page) and 'data-refresh="100"' in page
    assert [row[1] for row in table(page, "sources")] == ["late", "late", "healthy"]
    assert "2 late 1 healthy" in await client.words("/ui/watching", headers={"X-Refresh": "1"})
    assert "Change: 1 source" in await client.words("/ui/sources/change?all=true&state=healthy")


async def test_sources_are_found_by_a_part_a_url_or_a_label(rig, client, short_pages):
    await watch(rig, "big.test/Sport", "www.shop.test/100%25", labels=[("desk", "Sport"), ("desk", "a=b")])
    await watch(rig, "big.test", "münchen.test", "big.test/grün", "c.test", "d.test", labels=[("desk", "Sports")])
    for query, names in {
        "search=/sport": ["big.test/Sport"],
        "search=https://www.big.test/sport/?utm_source=x": ["big.test/Sport"],
        "search=MÜN": ["xn--mnchen-3ya.test"],
        "search=https://münchen.test/": ["xn--mnchen-3ya.test"],
        "search=grün": ["big.test/gr%C3%BCn"],
        "search=_": [],
        "label=desk=Sport": ["big.test/Sport", "www.shop.test/100%25"],
        "label=desk=a=b&search=shop&label=": ["www.shop.test/100%25"],
        "label=desk=none": [],
    }.items():
        assert await listed(client, query) == names, query


async def test_a_row_has_its_pace_and_shows_no_count_that_is_unknown(rig, client):
    await watch(rig, "a.test", every=3600, labels=[("desk", "<b>")], exclude=["/tags/*"])
    await watch(rig, "b.test", "c.test", every=86_400)
    await polled(rig, "a.test", "healthy")
    await polled(rig, "b.test", "failing", "dns-not-found")
    assert table(await client.page("/ui/watching"), "sources") == [
        ["b.test The whole site", "failing The name does not exist", "Every 1 day", "unknown"],
        ["c.test The whole site", "not read yet", "Every 1 day", "unknown"],
        ["a.test The whole site desk: <b> Never /tags/*", "healthy", "Every 1 hour to 1 day", "0"],
    ]


def test_a_wait_is_given_in_one_unit():
    waits = {0.5: "0.5 seconds", 90: "90 seconds", 487: "8 minutes", 5400: "90 minutes", 82_000: "23 hours"}
    assert {seconds: source_wording.wait(seconds) for seconds in waits} == waits


async def test_no_link_or_filter_undoes_stop_updating(rig, client):
    await watch(rig, "a.test", labels=[("desk", "news")])
    live = await client.page("/ui/watching?search=a&state=unknown&label=desk=news")
    paused = await client.page(links(live)["Stop updating"])
    filtered = await send(client, paused, "Filter", search="a.t")
    assert dict(filtered.url.params) == {"paused": "true", "search": "a.t", "state": "unknown", "label": "desk=news"}
    assert "data-refresh" in live and "data-refresh" not in filtered.text
    for name in ("Clear", "1 not read yet", "desk: news", "a.test"):
        assert "data-refresh" not in await client.page(links(paused)[name]), name
    assert await client.page(links(paused)["Go on updating"]) == live


async def test_a_reader_sees_sources_and_no_way_to_change_them(rig, signed_in):
    await watch(rig, "a.test")
    reader = await signed_in(read_only=True)
    for path in ("/ui/watching", "/ui/source?name=a.test"):
        text = await reader.words(path)
        assert "a.test" in text and not re.search("Change|Stop watching|Add sources", text)
    await reader.page("/ui/sources/change?source=a.test", 403)
    await (await signed_in("acme")).page("/ui/source?name=a.test", 404)


async def test_a_sources_page_has_its_files_pace_coverage_and_stories(client, host, clock):  # noqa: F811
    clock.skip(DAY * 1.25 - clock.unix_time() % DAY)
    host.publish("sport/old", "/map")
    host.publish("news/old", "/map", "/feed.xml")
    await host.watch("sport/", "feed.xml", exclude=["*/live"])
    sport, feed = (f"/ui/source?name={host.site.domain}/{path}" for path in ("sport", "feed.xml"))
    page = await client.page(sport)
    assert "healthy A section of its site" in words(page)
    assert "Files are read Every 1 hour robots.txt At least every 1 hour" in words(section(page, "pace"))
    assert "Never URLs like */live" in words(section(page, "pace"))
    assert [host.site.url("map"), "Sitemap", "2", "1 hour"] in [row[:4] for row in table(page, "files")]
    stories = words(section(page, "stories"))
    assert "No new story has been found" in stories and "sport/old" in stories and "news/old" not in stories

    host.publish("sport/new", "/map")
    host.publish("news/new", "/map", "/feed.xml")
    await host.site.poll(DAY)
    page = await client.page(feed)
    assert [row[:3] for row in table(page, "files")] == [[host.site.url("feed.xml"), "RSS feed", "2"]]
    coverage = words(section(page, "coverage"))
    assert re.search(r"each day \w+ \d+ \w+ 0 \w+ \d+ \w+, so far 1 In all New URLs 1, or 1 a day", coverage)
    assert "With a title 100.0% Found after 24 h 0 min" in coverage and "Gaps None found" in coverage
    assert re.findall(r"test:\d+/(\w+/\w+)<", section(page, "stories")) == ["news/new"]
    assert "sport/new" in section(await client.page(sport), "stories")


async def test_a_sources_gaps_are_listed(client, host):  # noqa: F811
    def serve(numbers):
        host.site.pages["/feed.xml"] = rss([(host.site.url(f"s/{n}"), host.site.ago(n % 10), "T") for n in numbers])

    serve(range(6))
    await host.watch("feed.xml")
    host.site.clock.skip(HOUR)
    serve(range(20, 26))
    await host.site.run_for(3 * HOUR)
    page = await client.page(f"/ui/source?name={host.site.domain}/feed.xml")
    assert "Gaps 1" in words(section(page, "coverage"))
    assert "Stories may be missing" in section(page, "gaps")


async def test_a_large_sites_page_reads_only_its_busy_files(client, site, monkeypatch):  # noqa: F811
    monkeypatch.setattr(source_files, "GLANCED_URLS", 0)
    files = {f"/{number}.xml": urlset([(site.url(f"p{number}"), "2020-01-01")]) for number in range(60)}
    await site.start({"/robots.txt": "Sitemap: /map", "/map": index(list(files))} | files)
    page = await client.page(f"/ui/source?name={site.domain}")
    more = int(re.search(r"And (\d+) more files", page)[1])
    assert more > 50 and more + len(table(page, "files")) == 61
    assert "<li>" not in section(page, "stories")


async def test_what_was_not_read_is_unknown_and_the_page_says_why(rig, client, host):  # noqa: F811
    await watch(rig, "waiting.test")
    text = await client.words("/ui/source?name=https://waiting.test/")
    assert "not read yet" in text and "Unknown. No list of its URLs has been read" in text
    await stop_sources(rig.tenant, ["waiting.test"])

    host.publish("story", "/map")
    host.site.pages["/nothing/"] = host.site.pages["/"]
    await host.watch("nothing/")
    assert "its site lists no URL beneath it" in await client.words(f"/ui/source?name={host.site.domain}/nothing")
    assert "its host has" in await client.words(f"/ui/source?name={host.site.domain}/other", 404)
    await client.page("/ui/source?name=not a name", 422)

    host.site.pages["/map"] = Reply(status=500)
    await host.watch("")
    await host.site.run_for(2 * HOUR)
    page = await client.page(f"/ui/source?name={host.site.domain}")
    assert "failing" in words(page) and "The server reported an error. New stories may be missed" in words(page)
    assert table(page, "files")[0][1:3] == ["Unknown", "unknown"]

    await rig.tenant.store.delete([key for key in await rig.keys() if key.endswith("state.json")])
    assert "Its files are unknown" in await client.words(f"/ui/source?name={host.site.domain}")


async def test_a_watch_of_robots_alone_claims_no_coverage(client, site):  # noqa: F811
    await site.start({"/robots.txt": ""}, sitemaps="none")
    assert "Its URLs are not watched" in await client.page(f"/ui/source?name={site.domain}")
    assert table(await client.page("/ui/watching"), "sources")[0][-1] == "not watched"


async def test_a_feed_whose_host_is_down_has_the_times_of_its_hosts_attempts(rig, host):  # noqa: F811
    host.site.pages["/robots.txt"] = Reply(status=503)
    await host.watch("rss")
    await host.site.run_for(3 * HOUR)
    source, own_host = source_view((await host.rows())["rss"]), watch_view(await host.site.watch())
    assert source.last_polled_at == own_host.last_polled_at is not None
    assert source.next_poll_at == own_host.next_poll_at


@pytest.mark.parametrize(("status", "state", "told"), [(200, "healthy", []), (500, "failing", ["healthy"])])
async def test_a_restarted_source_tells_only_of_a_real_change_of_state(rig, host, status, state, told):  # noqa: F811
    host.publish("story", "/rss")
    await host.watch("rss")
    names = [f"{host.site.domain}/rss"]
    await stop_sources(rig.tenant, names)
    host.site.pages["/rss"] = Reply(host.site.pages["/rss"], status)
    await host.site.poll(after=9 * HOUR)
    await restart_sources(rig.tenant, names)
    await host.site.poll()
    assert ((await host.rows())["rss"].state, (await host.site.watch()).state) == (state, state)
    assert [event["before"] for event in await host.site.events(types=["state-changed"])] == told
