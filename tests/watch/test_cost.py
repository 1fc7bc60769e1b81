"""What a poll of a usual site costs, in steps that can be counted."""

import asyncio
from collections import Counter

import pytest

from loopback.pages import urlset
from sitesweep.backends.local.folder import FolderStore
from sitesweep.backends.local.sqlite import SqliteDatabase
from sitesweep.contracts.jobs import Listing
from sitesweep.contracts.watches import WatchOptions
from sitesweep.formats import robots
from sitesweep.watching.guesses import FEED_PATHS, NEWS_PATHS
from sitesweep.watching.heartbeat import PollHeartbeat
from tests.watch.watching import DAY

PAGES = {"/robots.txt": "User-agent: *\nDisallow: /admin/\nSitemap: /map", "/map": urlset(["/a", "/b"])}


@pytest.fixture
def steps(monkeypatch):
    counts = Counter()

    def count(owner, name, step, is_counted):
        original = getattr(owner, name)

        def counting(*arguments, **keywords):
            counts.update([step] if is_counted(*arguments) else [])
            return original(*arguments, **keywords)

        monkeypatch.setattr(owner, name, counting)

    count(FolderStore, "get", "objects read", lambda _, key: "watches/" in key)
    count(FolderStore, "put", "objects written", lambda _, key, data: "watches/" in key)
    count(robots, "read_lines", "parses of robots.txt", bool)
    count(SqliteDatabase, "write", "commits to watches", lambda _, *own: any(" watches " in each.sql for each in own))
    return counts


async def test_a_first_poll_asks_for_each_place_once_and_reads_nothing_back(site, steps):
    asked = await site.start(PAGES)
    assert asked == ["/robots.txt", "/map", *(f"/{path}" for path in (*NEWS_PATHS, "", *FEED_PATHS))]
    assert steps == {"objects written": 3, "parses of robots.txt": 1, "commits to watches": 3}


async def test_a_poll_that_finds_no_change_writes_no_object(site, steps):
    await site.start(PAGES)
    steps.clear()
    assert await site.poll(DAY) == ["/robots.txt", "/map"]
    assert steps == {"objects read": 2, "parses of robots.txt": 1, "commits to watches": 2}


async def test_giving_the_same_list_again_writes_no_watch(site, steps):
    await site.rig.client.watch([Listing(site.domain)], WatchOptions())
    steps.clear()
    await site.rig.client.watch([Listing(site.domain)], WatchOptions())
    assert not steps


async def test_all_running_polls_share_one_heartbeat_which_ends_with_them(rig):
    heartbeat, before = PollHeartbeat(rig.services), asyncio.all_tasks()
    with heartbeat.during_poll(("default", "a.test")):
        with heartbeat.during_poll(("default", "a.test")), heartbeat.during_poll(("default", "b.test")):
            (task,) = asyncio.all_tasks() - before
        assert not task.cancelling()
    assert task.cancelling()
