"""The feed's page, without a script."""

import re
from typing import get_args

import pytest

from loopback.pages import urlset
from sitesweep.answers import feed as reading
from sitesweep.apps.dashboard import feed
from sitesweep.contracts.events import EventType, FeedFilter
from sitesweep.contracts.jobs import Listing
from sitesweep.contracts.sources import source_named
from sitesweep.contracts.watches import WatchOptions
from sitesweep.storage.ledger.sources import SourceRow
from sitesweep.watching import recent
from sitesweep.watching.recent import Wanted, recent_events
from tests.dashboard.reading import links, section, words
from tests.dashboard.sources import watch
from tests.rig import page_urls, plain_site
from tests.watch.conftest import site  # noqa: F401
from tests.watch.watching import DAY, HOST
from tests.webhooks.receiving import new_url, publish, publish_poll

MARKUP = '<script>alert("x")</script>'
ONE_OF_EACH = [
    new_url("old", backfill=True),
    new_url("story", title=MARKUP),
    new_url("gone", type="url-removed"),
    {"id": "r", "type": "robots-changed", "diff": f"@@ -1 +1 @@\n+Disallow: /{MARKUP}"},
    {"id": "v", "type": "verdict-changed", "agent": "GPTBot", "before": "partial", "after": "shut-out"},
    {
        "id": "g",
        "type": "gap",
        "sitemap": "https://a.test/rss",
        "after": "2026-01-01T00:00Z",
        "before": "2026-01-02T00:00Z",
    },
    {"id": "s", "type": "state-changed", "before": "healthy", "after": "failing", "reason": "dns-not-found"},
    {"id": "p", "type": "problem-found", "code": "sitemap-failed", "subject": "https://a.test/m", "detail": "timeout"},
]


def groups(page):
    return re.split(r'<li id="poll-\d+">', page)[1:]


def entries(page):
    return [words(each) for each in page.split('<div class="entry">')[1:]]


async def test_an_edit_of_the_star_group_is_one_entry_with_its_diff(client, site):  # noqa: F811
    await site.start(plain_site(HOST))
    site.pages["/map.xml"] = urlset(page_urls(HOST, 33))
    await site.poll(DAY)
    site.pages["/robots.txt"] = "User-agent: *\nDisallow: /\nUser-agent: Sitesweep\nAllow: /\nSitemap: /map.xml"
    await site.poll(2 * DAY)
    flipped = [event["agent"] for event in await site.events(types=["verdict-changed"])]
    assert len(flipped) > 20
    for path in ("/ui/feed", f"/ui/domains/{site.domain}"):
        edit, burst = groups(await client.page(path))
        (rules,) = (each for each in entries(edit) if "robots.txt changed" in each)
        assert f"for {len(flipped)} crawlers" in rules and "→ blocked Googlebot, Bingbot" in rules
        assert "+Disallow: /" in rules and all(agent in rules for agent in flipped)
        assert entries(burst)[0].startswith("30 new URLs") and "<details>" in burst
    whole = await client.page(links(burst)["See all"])
    assert set(re.findall(r'"code">(.*?)<', whole)) == set(page_urls(HOST, 33)[3:])


async def test_each_type_is_in_plain_words_and_the_worst_comes_first(rig, client):
    assert {event["type"] for event in ONE_OF_EACH} == set(get_args(EventType))
    await publish(rig, ONE_OF_EACH)
    page = await client.page("/ui/feed", params={"type": get_args(EventType), "backfill": "true"})
    (group,) = groups(section(page, "feed"))
    starts = ["error", "healthy → failing The site can no longer be read The name does not exist.", "gap Stories may"]
    starts += ["robots.txt changed for 1 crawler allowed in part → shut out GPTBot", "removed", "new <script>", "old"]
    assert [each[: len(start)] for each, start in zip(entries(group), starts, strict=True)] == starts
    assert MARKUP not in page and not re.search(r"dns-not-found|sitemap-failed|\btimeout", words(group))


@pytest.fixture(params=[(2, 0), (5000, 60)], ids=["in short steps", "at once"])
def short_pages(request, monkeypatch):
    stretch, seconds = request.param
    monkeypatch.setattr(reading, "STRETCH", stretch)
    for name, value in {"BATCHES_AT_ONCE": 2, "LEAST_STEPS": 0}.items():
        monkeypatch.setattr(recent, name, value)
    for name, value in {"SECONDS": seconds, "GROUPS_SHOWN": 2}.items():
        monkeypatch.setattr(feed, name, value)


async def test_pages_have_each_poll_whole_and_once_with_each_filter(rig, client, short_pages):
    await publish(rig, [new_url(0, "a.test"), new_url(1, "a.test", backfill=True)], "a.test", [("s", "news")])
    await publish_poll(rig, *([new_url(number, "a.test")] for number in (2, 3, 4)), domain="a.test")
    await publish(rig, [new_url(5, "b.test"), new_url(6, "b.test", type="url-removed")], "b.test", [("s", "shop")])
    await publish_poll(rig, [new_url(7, "b.test")], domain="b.test", sources=["b.test/sport"], stored=True)
    await publish(rig, [new_url(8, "a.test")], "a.test")
    sport = SourceRow.of(source_named("b.test/sport"), 0)
    await rig.tenant.watches.change([sport], {"b.test": WatchOptions()}, [Listing("b.test")], "")
    for query, wanted in {
        "": "8 7 5 432 0",
        "search=B.te": "7 5",
        "label=s=news": "8 432 0",
        "label=s=news&label=s=shop": "7 5",
        "search=a.&backfill=true": "8 432 01",
        "source=b.test": "5",
        "source=https://b.test/sport/": "7",
        "search=b.test/sport": "7",
        "type=url-removed": "6",
        "type=gap": "",
        "allowedFor=GPTBot": "",
    }.items():
        found, path = [], f"/ui/feed?{query}"
        while path:
            page = section(await client.page(path), "feed")
            found += ("".join(re.findall(r"test/(\d)<", each)) for each in groups(page))
            path = links(page).get("Next")
        assert " ".join(found) == wanted, query
    assert "Left out:" in await client.words("/ui/feed?allowedFor=GPTBot")


async def test_ten_entries_are_ten_polls_however_short_the_time(rig):
    for poll in range(12):
        await publish_poll(rig, *([new_url(f"{poll}-{batch}-{each}") for each in range(9)] for batch in range(7)))
    recent = await recent_events(rig.tenant, Wanted(FeedFilter(domains=["paper.web.test"])), 10, 0)
    assert [[entry.count for entry in group.entries] for group in recent.events] == [[63]] * 10
    assert recent.until == 2 * 63


async def test_a_flood_is_counted_without_being_read_and_its_own_pages_have_all(rig, client, monkeypatch):
    batches = [[new_url(f"{batch}-{each}") for each in range(30)] for batch in range(6)]
    await publish_poll(rig, [ONE_OF_EACH[-1], new_url("first")], *batches, stored=True)
    reads, events_of = [], reading.events_of
    monkeypatch.setattr(reading, "events_of", lambda tenant, row: reads.append(row) or events_of(tenant, row))
    monkeypatch.setattr(feed, "EVENTS_SHOWN", 50)
    page = await client.page("/ui/feed")
    problem, burst = entries(page)
    assert (problem[:5], burst[:12], len(reads)) == ("error", "181 new URLs", 2)
    found, path = [], links(page)["See all"]
    while path:
        page = await client.page(path)
        found += re.findall(r'"code">https://paper.web.test/(.*?)<', page)
        path = links(page).get("Next")
    assert sorted(found) == sorted(["first", *(event["id"] for batch in batches for event in batch)])


async def test_what_was_not_looked_through_is_not_shown_as_absent(rig, client):
    old = [[new_url(f"{batch}-{each}", backfill=True) for each in range(5)] for batch in range(3)]
    await publish_poll(rig, *old, [new_url("gone", type="url-removed")], stored=True)
    assert "At least 10 old URLs" in await client.words("/ui/feed?backfill=true")
    page = await client.page("/ui/feed?type=url-removed")
    assert "6 events, too many to look through here" in words(page)
    assert entries(await client.page(links(page)["Look through them"]))[0].startswith(
        "removed https://paper.web.test/gone"
    )


async def test_links_keep_the_filters_and_the_pause(rig, client, monkeypatch):
    monkeypatch.setattr(feed, "GROUPS_SHOWN", 1)
    for number in range(2):
        await publish(rig, [new_url(number)], labels=[("s", "news")])
    live = await client.page("/ui/feed?label=s=news&type=url-new")
    paused = await client.page(links(live)["Stop updating"])
    assert ("data-refresh" in live, "data-refresh" in paused) == (True, False)
    assert '<input type="hidden" name="paused" value="true">' in paused
    assert links(paused)["Clear"] == "/ui/feed?paused=true"
    for name in ("Next", "Only this source"):
        assert all(part in links(paused)[name] for part in ("label=s%3Dnews", "type=url-new", "paused=true")), name
    assert links(paused)["Go on updating"] == "/ui/feed?label=s%3Dnews&type=url-new"


async def test_an_empty_feed_says_why_and_a_bad_filter_stays_to_be_mended(rig, client, signed_in):
    assert "Nothing is watched" in await client.words("/ui/feed")
    await rig.client.watch([Listing("a.test")], WatchOptions())
    assert "No events yet" in await client.words("/ui/feed")
    assert "No events match" in await client.words("/ui/feed?type=gap")
    assert "b.test was never watched" in await client.words("/ui/feed?source=b.test")
    assert "No such events are kept" in await client.words("/ui/feed/poll?domain=a.test&after=7&until=9")
    page = await client.page("/ui/feed?allowedFor=!!!&search=a.t", 422)
    assert all(part in page for part in ("names no crawler", 'value="!!!"', 'value="a.t"'))
    assert "is not a domain" in await client.words("/ui/feed?source=no domain", 422)
    assert "Webhooks" not in await (await signed_in(read_only=True)).words("/ui/feed")


async def test_a_search_for_a_part_of_a_path_leads_to_the_sources_that_have_it(rig, client):
    await watch(rig, "paper.web.test/sport", "paper.web.test/money")
    await publish_poll(rig, [new_url("goal", sources=["paper.web.test/sport"])], sources=["paper.web.test/sport"])
    page = await client.page("/ui/feed?search=Sport&paused=true")
    assert "No events match" not in page and "money" not in page
    found = await client.page(links(page)["paper.web.test/sport"])
    assert "/goal" in found and "data-refresh" not in found
    assert "No events match" in await client.page("/ui/feed?search=paper&type=gap")
