"""Filters give the same events from the feed, the table and the dashboard, and name what they cannot judge."""

from datetime import timedelta

import msgspec
import pytest

from loopback.pages import rss
from loopback.sites import Reply
from sitesweep.answers import feed as feed_module
from sitesweep.contracts.events import FeedFilter
from sitesweep.contracts.jobs import Listing
from sitesweep.contracts.watches import WatchOptions
from sitesweep.core import clock as real_clock
from sitesweep.storage.ledger.feed import Feed
from sitesweep.storage.ledger.results import lines
from sitesweep.storage.ledger.watch_list import EventRow, PollEnd
from sitesweep.watching.recent import Wanted, recent_events
from tests.watch.hosts import Host
from tests.watch.watching import DAY, HOUR
from tests.webhooks.receiving import Receiver, new_url


async def enter(rig, source, *names, hours_ago=0):
    """Put a batch straight into the ledger."""
    domain = source.partition("/")[0]
    await rig.client.watch([Listing(domain)], WatchOptions())
    watch = (await rig.tenant.watches.named([domain]))[domain]
    body = msgspec.json.encode([new_url(name, domain) for name in names]).decode()
    found_at = real_clock.now_ms() - hours_ago * 3_600_000
    row = EventRow(len(names), 0, body=body, found_at=found_at, sources=lines([source]), labels="")
    assert await rig.tenant.watches.finish_polls([PollEnd(watch, 2**53 - 1, None, [row])])


async def urls(rig, **filters):
    """Give the last part of each event's URL, having checked that all readers agree."""
    chosen = FeedFilter(**filters)
    pages = [page async for page in rig.client.feed_pages(chosen, after=None, consumer=None, follow=False)]
    found = [event["url"] for page in pages for event in page.items]
    assert [row["url"] for row in await rig.rows("events", **filters)] == found
    recent = await recent_events(rig.tenant, Wanted(chosen), 1000, 60)
    newest_first = [event["url"] for group in recent.events for entry in group.entries for event in entry.events]
    assert newest_first[::-1] == found
    assert pages[-1].next_cursor == await rig.client.feed_end()
    return " ".join(url.rpartition("/")[2] for url in found)


def ago(hours):
    return real_clock.now() - timedelta(hours=hours)


@pytest.mark.parametrize("at_once", [2, 200])
async def test_sources_domains_and_times(rig, monkeypatch, at_once):
    monkeypatch.setattr(feed_module, "BATCHES_AT_ONCE", at_once)
    await enter(rig, "a.test", "1", "2", hours_ago=9)
    await enter(rig, "a.test/sport", "3", hours_ago=3)
    await enter(rig, "b.test", "4", hours_ago=20)  # as a repair enters them
    await enter(rig, "a.test/sport-betting", "5", hours_ago=20)
    await enter(rig, "c.test/?feed=rss2", "6", "7", hours_ago=1)
    await enter(rig, "b.test", "8", hours_ago=7)
    assert await urls(rig, sources=["a.test"]) == "1 2"
    assert await urls(rig, sources=["HTTP://A.test/sport/#top", "https://c.test/?feed=rss2"]) == "3 6 7"
    assert await urls(rig, domains=["https://a.test/any"]) == "1 2 3 5"
    assert await urls(rig, domains=["b.test", "c.test"]) == "4 6 7 8"
    assert await urls(rig, domains=["b.test"], sources=["a.test"]) == ""
    assert [await urls(rig, since=ago(hours)) for hours in (8, 2, 0.5)] == ["3 6 7 8", "6 7", ""]
    assert await urls(rig, since=ago(8), domains=["b.test"]) == "8"
    assert len(await rig.rows("events", domains=[f"{number}.test" for number in range(200)] + ["c.test"])) == 2
    first = await rig.client.feed(FeedFilter(since=ago(2)), limit=1)
    rest = await rig.client.feed(FeedFilter(since=ago(2)), after=first.next_cursor)
    assert [event["id"] for event in first.items + rest.items] == ["6", "7"]


@pytest.mark.parametrize("filters", [{"since": 2}, {"domains": ["b.test"]}, {"sources": ["b.test"]}])
async def test_the_history_before_what_is_wanted_is_not_read(rig, monkeypatch, filters):
    for number in range(20):
        await enter(rig, "a.test", str(number), hours_ago=5)
    await enter(rig, "b.test", "last")
    read, after = [], Feed.after

    async def counting(*arguments):
        read.extend(rows := await after(*arguments))
        return rows

    monkeypatch.setattr(Feed, "after", counting)
    page = await rig.client.feed(FeedFilter(**({"since": ago(2)} if "since" in filters else filters)))
    assert ([event["id"] for event in page.items], len(read) <= 2) == (["last"], True)


async def test_names_that_were_never_watched_are_told(rig):
    await enter(rig, "a.test", "1")
    page = await rig.client.feed(FeedFilter(sources=["a.test", "a.test/sprot"], domains=["a.test", "www.a.test"]))
    assert page.never_watched == ["a.test/sprot", "www.a.test"]


async def test_stories_on_other_hosts_go_by_those_hosts_rules(site):
    rig, host, stories = site.rig, Host(site), []
    rules = "User-agent: *\nDisallow: /closed\nContent-Usage: /paid train-ai=n\n"
    other = rig.sites.add("other.web.test", {"/robots.txt": rules})
    down = rig.sites.add("down.web.test", {"/robots.txt": Reply(status=503)})

    def publish(*links):
        stories.extend((f"https://{link}", site.ago(), "A story") for link in links)
        site.pages["/feed"] = rss(stories[::-1])

    site.pages["/robots.txt"] = "User-agent: *\nContent-Signal: search=no\n"
    publish(f"{site.domain}/first")
    await host.watch("feed")
    hook = await Receiver(rig.sites).add_to(rig, use="ai-train", sources=[site.url("feed")], types=["url-new"])
    site.clock.skip(HOUR / 2)
    publish(f"{site.domain}/own", f"{other}/free", f"{other}/paid", f"{other}/closed", f"{down}/unknown")
    await site.run_for(2 * HOUR)

    async def passing(**filters):
        found = sorted((await urls(rig, types=["url-new"], **filters)).split())
        assert sorted(url.rpartition("/")[2] for url in await rig.urls(**filters) if "first" not in url) == found
        return " ".join(found)

    assert await passing(use="ai-train") == "closed free own"
    assert await passing(use="search") == "closed free paid"
    assert await passing(allowed_for="Owl") == "free own paid"
    assert await passing(allowed_for="Owl", use="ai-train") == "free own"

    unknown = [f"https://{down}/unknown"]
    (left_out,) = (await rig.client.feed(FeedFilter(use="search"))).left_out
    assert [left_out["url"]] == await rig.urls(use="search", left_out=True) == unknown
    assert [row["url"] for row in await rig.rows("events", allowed_for="Owl", left_out=True)] == unknown
    await rig.client.deliver_webhooks()
    (body,) = (msgspec.json.decode(hit.body) for hit in hook.hits)
    assert (len(body["events"]), body["leftOut"]) == (3, [left_out])

    rig.sites.add("down.web.test", {"/robots.txt": "User-agent: *\nAllow: /\n"})
    await site.run_for(2 * DAY)
    assert "unknown" in await passing(use="search")
