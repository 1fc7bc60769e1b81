"""/watches and /feed, and what the other routes and the dashboard make of a polled domain."""

import asyncio
import json
import re

import pytest

from loopback.pages import urlset
from sitesweep.contracts.messages import DOMAIN
from sitesweep.core.clock import now_ms
from sitesweep.queueing.delivery import dead_letter
from sitesweep.watching.scheduler import expire_events
from tests.rig import until
from tests.watch.watching import DAY, open_watching


@pytest.fixture
async def site(rig, clock, api):
    async with open_watching(rig, clock) as watching:
        watching.pages["/sitemap.xml"] = urlset([watching.url("old")])
        await api.post("/watches", json={"domains": [{"domain": watching.domain, "labels": {"desk": "news"}}]})
        await watching.poll()
        yield watching


async def publish(site, *names):
    site.pages["/sitemap.xml"] = urlset(map(site.url, names))
    await site.poll(DAY)


async def test_the_watch_list(api):
    domains = ["https://a.test/feed.xml", "A.test", {"domain": "b.test", "labels": {"x": ["1", "2"]}}]
    body = {"domains": domains, "every": "10m", "maxEvery": 3600, "options": {"labels": {"y": "z"}}}
    assert (await api.post("/watches", json=body)).json() == {"added": 3, "changed": 0, "unchanged": 0}
    assert (await api.post("/watches", json=body)).json()["unchanged"] == 3
    first = (await api.get("/watches?limit=1&state=unknown&label=y=z")).json()
    (second,) = (await api.get("/watches", params={"cursor": first["nextCursor"]})).json()["items"]
    assert (second["labels"], second["every"], second["maxEvery"]) == ({"x": "1|2", "y": "z"}, 600, 3600)
    assert (
        (await api.get("/watches?label=x=2")).json()["items"] == [second] == [(await api.get("/watches/b.test")).json()]
    )
    assert (await api.get("/watches?state=failing")).json()["items"] == []
    assert [(await api.delete("/watches/a.test")).status_code for _ in range(2)] == [204, 404]
    assert (await api.post("/watches/remove", json={"domains": ["a.test", "b.test"]})).json() == {
        "removed": ["b.test"],
        "sources": ["b.test"],
        "unmatched": [{"row": "a.test", "hostSources": [], "more": 0}],
    }


async def test_sources(api, client_of):
    rows = ["a.test", "a.test/sport/", {"domain": "b.test/" + "x" * 980, "exclude": ["/x/*"]}, "c.test"]
    await api.post("/watches", json={"domains": rows, "include": ["/*"], "robotsEvery": "1h"})
    synced = (await api.post("/watches", json={"domains": rows[:3], "sync": True})).json()
    assert (synced["changed"], synced["sources"]["stopped"]) == (3, ["c.test"])
    names, cursor = [], ""
    while cursor is not None:
        page = (await api.get("/sources", params={"limit": 1, "cursor": cursor})).json()
        names, cursor = names + [each["source"] for each in page["items"]], page["nextCursor"]
    assert names == ["a.test", "a.test/sport", rows[2]["domain"]]
    assert (await api.get("/source-counts")).json() == {"states": {"unknown": 3}}
    assert 'sitesweep_sources{state="unknown"} 3' in (await api.get("/metrics")).text
    change = {"sources": ["a.test/sport"], "labels": {"desk": "sport"}}
    for wrong in ({"every": 59}, {"maxEvery": 59}, {"robotsEvery": 59}, {"include": ["sport"]}):
        assert (await api.post("/sources/change", json=change | wrong)).status_code == 422
    assert (await (await client_of(read_only=True)).post("/sources/change", json=change)).status_code == 403
    assert (await api.post("/sources/change", json=change)).json()["changed"] == ["a.test/sport"]
    assert (await api.get("/source?name=a.test/sport")).json()["labels"] == {"desk": "sport"}
    for patterns in ({"exclude": ["/a/*"]}, {"addExclude": ["/b/*", "/a/*"]}):
        await api.post("/sources/change", json=change | patterns)
    assert (await api.get("/source?name=a.test/sport")).json()["exclude"] == ["/a/*", "/b/*"]
    assert (await api.post("/sources/stop", json={"sources": ["a.test", "b.test"]})).json() == {"stopped": ["a.test"]}
    assert (await api.get("/source?name=a.test")).status_code == 404


async def test_a_refused_request_watches_nothing(api):
    wrong = [
        {"every": 59},
        {"maxEvery": "30s"},
        {"every": "often"},
        {"robotsEvery": 59},
        {"domains": ["a.test", "b.test/" + "x" * 1000]},
        {"domains": ["a.test", {"domain": "b.test", "include": ["yes"]}]},
        {"every": "2h", "maxEvery": "1h"},
        {"allowPrivate": True},
        {"options": {"column": "site"}},
        {"domains": []},
        {"domains": ["a.test"] * 1001},
        {"domains": ["a.test", "no domain"]},
        {"domains": [{"domain": "a.test", "labels": {"a": "b\nc=d"}}]},
        {"domains": [{"domain": "a.test", "sitemaps": ["file:///map.xml"]}]},
    ]
    for fields in wrong:
        assert (await api.post("/watches", json={"domains": ["a.test"]} | fields)).status_code == 422, fields
    assert (await api.get("/watches")).json()["items"] == []
    for query in ("wait=61", "wait=nan", "after=x", "after=0-0&consumer=a", "type=news", "label=a=1&label=a=2"):
        assert (await api.get(f"/feed?{query}")).status_code == 422, query


async def test_a_long_poll_ends_with_the_first_event(api, site, clock):
    site.pages["/sitemap.xml"] = urlset([site.url("new")])
    clock.skip(DAY)
    cursor = (await api.get("/feed")).json()["nextCursor"]
    waiting = asyncio.create_task(api.get("/feed", params={"after": cursor, "wait": 60, "label": "desk=news"}))
    await until(lambda: clock._sleepers)
    await site.poll()
    page = (await waiting).json()
    assert [event["url"] for event in page["items"]] == [site.url("new")]
    waiting = asyncio.create_task(api.get("/feed", params={"after": page["nextCursor"], "wait": 60}))
    await until(lambda: clock._sleepers)
    clock.skip(60)
    assert (await waiting).json() == page | {"items": []}


async def test_consumers_lag_and_expiry(rig, api, client_of, site, clock):
    await publish(site, "a", "b", "c")
    page = (await api.get("/feed?consumer=indexer&limit=1")).json()
    await api.post("/feed/consumers/indexer/acknowledge", json={"cursor": page["nextCursor"]})
    assert len((await api.get("/feed?consumer=indexer")).json()["items"]) == 2
    assert (await (await client_of(read_only=True)).get("/feed?consumer=indexer")).status_code == 403
    clock.skip(91 * DAY)
    metrics = (await api.get("/metrics")).text.splitlines()
    for line in ('consumer_lag_events{consumer="indexer"} 2', 'watches{state="late"} 1', "polls_overdue 1"):
        assert f"sitesweep_{line}" in metrics
    await expire_events(rig.tenant, now_ms())
    assert (await api.get("/feed", params={"after": page["nextCursor"]})).status_code == 410
    assert [(await api.get("/feed?consumer=indexer")).status_code for _ in range(2)] == [410, 200]
    assert [(await api.delete("/feed/consumers/indexer")).status_code for _ in range(2)] == [204, 404]


@pytest.mark.parametrize("was_swept", [False, True])
async def test_nothing_takes_a_poll_for_a_job(rig, api, site, was_swept):
    if was_swept:
        await rig.sweep(site.domain)
    await publish(site, "new")
    view = (await api.get(f"/domains/{site.domain}")).json()
    assert view["jobId"].startswith("poll.") and view["watch"]["state"] == "healthy"
    assert len((await api.get("/domains?label=desk=news")).json()["items"]) == 1
    for path in ("/report", "/report?format=html", f"/domains/{site.domain}/history", f"/domains/{site.domain}/files"):
        assert (await api.get(path)).status_code == 200, path
    poll = {"version": 1, "operation": "poll-domain", "jobId": "watch", "tenantId": "default", "domain": site.domain}
    await dead_letter(rig.services, DOMAIN, json.dumps(poll), "why")
    await api.get("/", params={"token": api.headers.pop("Authorization").split()[1]})
    seen, waiting = set(), ["/", f"/ui/domains/{site.domain}"]
    while waiting:
        seen.add(path := waiting.pop())
        page = await api.get(path)
        assert page.status_code == 200 and "/ui/jobs/poll" not in page.text, path
        waiting += {link.replace("&amp;", "&") for link in re.findall(r'href="(/ui/[^"#]*)', page.text)} - seen
    assert {"/ui/domains", "/ui/dead-letters"} <= seen
    assert await rig.client.replay(None, None) == 1
