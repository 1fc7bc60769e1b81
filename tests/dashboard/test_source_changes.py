"""Changing, stopping and restarting sources, without a script."""

from collections import Counter

import pytest

from sitesweep.answers import labels as known
from sitesweep.apps.dashboard import source_changes, watching
from sitesweep.contracts.jobs import JobOptions
from sitesweep.contracts.watches import WatchOptions
from sitesweep.service import many_sources
from sitesweep.service.sources import Edit
from sitesweep.storage.ledger.sources import SourceFilter
from sitesweep.storage.ledger.watch_list import WatchFilter
from sitesweep.watching.watch_list import stop_sources
from tests.archive.stores import rebuilt
from tests.dashboard.reading import links, words
from tests.dashboard.sources import DAY_MS, note, polled, send, watch, watched
from tests.rig import plain_sites

SAVE = "Save the changes"


@pytest.fixture
def short_steps(monkeypatch):
    monkeypatch.setattr(many_sources, "MOST_AT_ONCE", 2)
    monkeypatch.setattr(source_changes, "WORKING_SECONDS", 0)
    monkeypatch.setattr(source_changes, "COUNTING_SECONDS", 0)


async def to_the_end(client, response, status=200):
    while "Not finished yet" in response.text:
        response = await send(client, response.text, "Go on", None)
    assert response.status_code == status
    return response


async def test_a_new_pace_leaves_all_else_of_a_source(rig, client):
    options = WatchOptions(options=JobOptions(max_urls=7), every=420, max_every=7200, robots_every=600)
    fields = {"labels": [("a", "1"), ("a", "2")], "include": ["/x y/*", "/b/*"], "files": ["https://a.test/f"]}
    await watch(rig, "a.test/x", "a.test", options=options, **fields)
    before = await watched(rig)
    form = await client.page(links(await client.page("/ui/source?name=a.test/x&paused=true"))["Change"])
    assert "Leave at 7 minutes" in form
    assert "say what to change" in (await send(client, form, SAVE, 422)).text
    assert note((await send(client, form, SAVE, maxEvery="7200s")).text) == "Changed 0 sources. Already so: 1."
    done = await send(client, form, SAVE, every="60s")
    assert (done.url.path, dict(done.url.params)) == ("/ui/source", {"name": "a.test/x", "paused": "true"})
    assert "Every 1 minute to 2 hours" in done.text
    before["a.test/x"].options.every = 60
    assert await watched(rig) == before
    await send(client, form, SAVE, include="", exclude="*.pdf\r\n\r\n */tags/* ", removeLabel="a")
    source = (await watched(rig))["a.test/x"]
    assert (source.include, source.exclude, source.labels) == ([], ["*.pdf", "*/tags/*"], [])


async def test_the_ticked_sources_change_and_the_view_stays(rig, client, monkeypatch):
    monkeypatch.setattr(watching, "SOURCES_SHOWN", 2)
    await watch(rig, *(f"{name}.test" for name in "abcde"), labels=[("k", "v"), ("old", "1")], exclude=["/own/*"])
    first = await client.page("/ui/watching?search=test&state=unknown&label=k=v&paused=true")
    view = await client.get(links(first)["Next"])
    form = (await send(client, view.text, "Change…", source=["c.test", "d.test"])).text
    typed = {"labelName": ["desk", "desk"], "labelValue": ["a=b", "c"], "removeLabel": "old", "exclude": "/new/*"}
    done = await send(client, form, SAVE, maxEvery="120s", **typed)
    assert note(done.text) == "Changed 2 sources."
    assert sorted(done.url.params.multi_items()) == sorted(view.url.params.multi_items())
    sources = await watched(rig)
    assert [name for name, each in sources.items() if each.options.every == 120] == ["c.test", "d.test"]
    assert sources["c.test"].labels == [("desk", "a=b"), ("desk", "c"), ("k", "v")]
    assert sources["c.test"].exclude == ["/own/*", "/new/*"]
    await send(client, form, SAVE, excludeHow="replace")
    assert [each.exclude for each in (await watched(rig)).values()] == [["/own/*"]] * 2 + [[]] * 2 + [["/own/*"]]


async def test_all_that_match_change_in_steps_even_if_they_then_no_longer_match(rig, client, short_steps):
    await watch(rig, *(f"s{number}.test" for number in range(0, 14, 2)), labels=[("desk", "old")])
    await watch(rig, *(f"s{number}.test" for number in range(1, 14, 2)), labels=[("desk", "other")])
    form = (await send(client, await client.page("/ui/watching?label=desk=old"), "Change…", all="true")).text
    assert "At least 2 sources" in words(form)
    step, matches = {"cursor": ""}, 0
    while step["cursor"] is not None:
        step = (await client.get("/ui/sources/count", params={"label": "desk=old", "cursor": step["cursor"]})).json()
        matches += step["matches"]
    assert matches == 7
    started = await send(client, form, SAVE, labelName=["", "desk"], labelValue=["", "new"], every="3600s")
    assert "Changed 2 sources." in started.text
    assert note((await to_the_end(client, started)).text) == "Changed 7 sources."
    found = [(each.labels[0][1], each.options.every) for each in (await watched(rig)).values()]
    assert sorted(found) == [("new", 3600)] * 7 + [("other", 300)] * 7


async def test_a_change_that_one_source_cannot_take_says_how_far_it_got(rig, client, short_steps):
    await watch(rig, "a.test", "b.test")
    await watch(rig, "c.test", exclude=[f"/{number}" for number in range(50)])
    started = await send(client, await client.page("/ui/sources/change?all=true"), SAVE, exclude="/more")
    refused = await to_the_end(client, started, 422)
    assert "Only 2 sources changed" in words(refused.text) and "up to 50 patterns" in refused.text


async def test_healthy_sources_are_stopped_from_the_list_and_watched_again_as_they_were(rig, client, short_steps):
    await watch(rig, "a.test", "a.test/x", "b.test", "c.test", "d.test", every=900, exclude=["/t/*"])
    before = await watched(rig)
    for domain in ("a.test", "b.test", "c.test"):
        await polled(rig, domain, "healthy")
    view = await client.page("/ui/watching?state=healthy&paused=true")
    asked = (await send(client, view, "Stop watching…", source="a.test")).text
    assert len(await watched(rig)) == 5
    done = await send(client, asked, "Stop watching")
    assert dict(done.url.params) == {"state": "healthy", "paused": "true"}
    assert list(await watched(rig)) == ["a.test/x", "b.test", "c.test", "d.test"]
    assert note((await send(client, asked, "Stop watching")).text).endswith("Stopped already: 1.")

    asked = (await send(client, view, "Stop watching…", all="true")).text
    assert "Stop watching: 3 sources" in words(asked)
    await to_the_end(client, await send(client, asked, "Stop watching"))
    assert list(await watched(rig)) == ["d.test"]

    again = await send(client, await client.page("/ui/source?name=b.test"), "Watch again")
    assert note(again.text) == "Watching 1 source again."
    asked = (await send(client, await client.page("/ui/watching?state=stopped"), "Watch again…", all="true")).text
    assert (
        note((await to_the_end(client, await send(client, asked, "Watch again"))).text) == "Watching 3 sources again."
    )
    assert await watched(rig) == before


async def test_a_change_neither_restarts_a_stopped_source_nor_goes_to_its_twin(rig, client):
    await watch(rig, "a.test/x", "www.a.test/x")
    form = await client.page("/ui/sources/change?source=a.test/x")
    await stop_sources(rig.tenant, ["a.test/x"])
    assert note((await send(client, form, SAVE, every="60s")).text).endswith("Left out, since not watched: 1.")
    assert {name: each.options.every for name, each in (await watched(rig)).items()} == {"www.a.test/x": 300}


@pytest.mark.parametrize(
    ("typed", "problem"),
    [
        ({"exclude": "tags"}, "“Never URLs like these”: a pattern starts with a /"),
        ({"every": "3600s", "maxEvery": "60s"}, "the longest wait must be at least as long as the shortest wait"),
        ({"every": "1s"}, "under 60 seconds"),
        ({"every": "soon"}, "the shortest wait"),
        ({"labelName": ["desk", ""], "labelValue": ["", ""]}, "a label needs both a name and a value"),
        ({"labelName": ["a=b", ""], "labelValue": ["c", ""]}, "its name has no ="),
        ({"labelName": ["a", ""], "labelValue": ["x" * 300, ""]}, "the label"),
        ({"include": ""}, "say what to change"),
    ],
)
@pytest.mark.parametrize("which", ["all=true", "source=a.test&source=b.test"])
async def test_a_refused_change_changes_nothing_and_loses_nothing_typed(rig, client, typed, problem, which):
    await watch(rig, "a.test", "b.test")
    before, typed = await watched(rig), {"include": "/kept/<i>*"} | typed
    page = (await send(client, await client.page(f"/ui/sources/change?{which}"), SAVE, 422, **typed)).text
    assert "Nothing was changed" in page and problem in words(page)
    assert (typed["include"] in words(page), await watched(rig)) == (True, before)
    assert (await send(client, page, SAVE, None)).status_code == (200 if "every" in typed and len(typed) == 2 else 422)


async def test_an_action_on_no_source_returns_to_the_view(rig, client):
    await watch(rig, "a.test")
    done = await send(client, await client.page("/ui/watching?search=a"), "Stop watching…")
    assert (note(done.text), dict(done.url.params)) == ("Tick some sources first.", {"search": "a"})
    assert note(await client.page("/ui/sources/change?all=true&search=z")) == "No source matches any more."
    await client.submit("/ui/sources/change", do="stop")
    assert list(await watched(rig)) == ["a.test"]


async def states(rig):
    """The state of each source and of each host, which the counts must agree with."""
    sources = {row.name: row.state for row in await rig.tenant.sources.chosen(SourceFilter())}
    assert await rig.tenant.sources.counts() == Counter(sources.values())
    return sources, [each.state for each in await rig.tenant.watches.chosen(WatchFilter())]


@pytest.mark.parametrize("deed", [Edit(every=900), Edit(labels={"a": "b"}), "stop"])
async def test_a_change_leaves_late_sources_late(rig, deed):
    await watch(rig, "a.test", "a.test/x")
    await polled(rig, "a.test", "healthy", due_in=-DAY_MS)
    await many_sources.apply_to_named(rig.client, deed, ["a.test/x"])
    sources, hosts = await states(rig)
    assert (set(sources.values()), hosts) == ({"late"}, ["late"])


@pytest.mark.parametrize(("stopped", "host"), [(["a.test", "a.test/x"], "unknown"), (["a.test/x"], "healthy")])
async def test_a_restarted_source_is_not_healthy_before_it_is_read(rig, client, stopped, host):
    await watch(rig, "a.test", "a.test/x")
    await polled(rig, "a.test", "healthy")
    await stop_sources(rig.tenant, stopped)
    await many_sources.apply_to_named(rig.client, "restart", stopped)
    assert await states(rig) == ({"a.test": host, "a.test/x": "unknown"}, [host])
    assert "It was stopped, and has not been read since. It is due now" in await client.words(
        "/ui/source?name=a.test/x"
    )


async def test_a_label_that_a_bare_host_loses_leaves_its_domain_also_in_a_rebuilt_ledger(rig, client, tmp_path):
    async def labels(of):
        found = await of.tenant.watches.listings(domains)
        return [dict(found[domain].labels) for domain in domains]

    removed, again, section, swept_since = domains = plain_sites(rig.sites, 4)
    await rig.sweep(*domains, labels={"desk": "news", "kept": "1"})
    await watch(rig, removed, again, swept_since, f"{section}/x", labels=[("desk", "news")])
    await rig.sweep(swept_since, labels={"desk": "shop"})
    await send(client, await client.page("/ui/sources/change?all=true"), SAVE, removeLabel="desk")
    await many_sources.apply_to_named(rig.client, Edit(labels={"desk": "news"}), [again])
    await many_sources.apply_to_named(rig.client, Edit(every=900), [removed])
    found = await labels(rig)
    assert [each.get("desk") for each in found] == [None, "news", "news", "shop"]
    assert all(each["kept"] == "1" for each in found)
    async with rebuilt(rig, tmp_path) as other:
        assert (await labels(other))[:3] == found[:3]


async def test_a_label_past_the_pickers_limit_can_be_removed_from_all_that_have_it(rig, client, monkeypatch):
    monkeypatch.setattr(known, "MAX_NAMES", 1)
    await watch(rig, "a.test", "b.test", labels=[("city", "x"), ("desk", "y")])
    assert "There may be more labels than these" in await client.page("/ui/sources/change?all=true")
    assert 'name="removeLabel" value="desk"' in await client.page("/ui/sources/change?all=true&label=desk=y")


async def test_an_old_form_leaves_the_patterns_that_were_changed_since(rig, client):
    await watch(rig, "a.test", include=["/a/*", "/b/*"])
    form = await client.page("/ui/sources/change?source=a.test")
    await send(client, form, SAVE, include="/c/*", exclude="*.pdf")
    await send(client, form, SAVE, every="60s")
    source = (await watched(rig))["a.test"]
    assert (source.include, source.exclude, source.options.every) == (["/c/*"], ["*.pdf"], 60)
