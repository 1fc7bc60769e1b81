"""Adding sources from a list, without a script."""

import io

import pytest
import xlsxwriter

from sitesweep.apps.dashboard import source_lists
from sitesweep.contracts.jobs import JobOptions
from sitesweep.contracts.watches import WatchOptions
from sitesweep.service import pending_watches, watched_sites
from sitesweep.watching.watch_list import stop_sources
from tests.dashboard.reading import links, words
from tests.dashboard.sources import note, send, table, watch, watched
from tests.rig import plain_sites

START = "Start watching"


async def paste(client, *rows):
    return (await send(client, await client.page("/ui/sources/add"), "Check the list", domains="\n".join(rows))).text


async def upload(client, name, data):
    return (await client.submit("/ui/lists", files={"file": (name, data)}, watch="true")).text


async def test_the_preview_says_what_each_row_was_taken_for_and_changes_nothing(rig, sites, client):
    rows = ["a.test", "https://a.test/sport/", "b.test/feed.xml", "b.test/news-sitemap.xml", "a.test/*/x", "a.test"]
    page = await paste(client, *rows)
    assert table(page, "rows") == [
        ["a.test", "The whole site", "new"],
        ["a.test/sport", "A section, blog or feed", "new"],
        ["b.test/feed.xml", "A feed or sitemap", "new"],
        ["b.test/news-sitemap.xml", "A feed or sitemap", "new"],
    ]
    ((position, value, reason),) = table(page, "rejected")
    assert (position, value, reason.startswith("has a * in it")) == ("line 5", "a.test/*/x", True)
    assert (await watched(rig), sites.hits) == ({}, [])
    done = await send(client, page, START, every="3600s")
    assert note(done.text).startswith("Watching 4 more sources. 1 row rejected, the first at line 5: has a *")
    assert [each.options.every for each in (await watched(rig)).values()] == [3600] * 4
    assert "Watched already, and left alone: 4." in note((await send(client, page, START)).text)


async def test_a_list_given_again_resets_nothing_and_restarts_nothing_unasked(rig, client):
    options = WatchOptions(options=JobOptions(max_urls=5), every=900, max_every=7200, robots_every=600)
    own = {"labels": [("desk", "old"), ("kept", "1")], "include": ["/in/*"], "exclude": ["/out/*"]}
    await watch(rig, "same.test", "changed.test", "stopped.test", options=options, **own)
    await stop_sources(rig.tenant, ["stopped.test"])
    before = await watched(rig)
    rows = ["url,desk,exclude", "same.test,old,", "changed.test,new,/x/*", "stopped.test,new,", "new.test,new,"]
    page = (await send(client, await paste(client, *rows), START, labels="desk")).text
    assert "Nothing is watched yet" in page and await watched(rig) == before
    assert [row[2] for row in table(page, "rows")] == [
        "watched already, stays as it is",
        "will change Never: /out/* → /x/* Label desk: old → new",
        "stopped before, stays stopped",
        "new",
    ]
    assert len(table(await client.page(links(page)["1 will change"]), "rows")) == 1
    assert note((await send(client, page, START, every="60s")).text) == (
        "Watching 1 more source. Changed: 1. Left stopped: 1. Watched already, and left alone: 1."
    )
    after = await watched(rig)
    before["changed.test"].exclude, before["changed.test"].labels = ["/x/*"], [("desk", "new"), ("kept", "1")]
    assert after.pop("new.test").options == WatchOptions(every=60)
    assert after == before

    page = await paste(client, "same.test", "stopped.test")
    page = (await send(client, page, START, every="60s", repace="true", restart="true")).text
    pace = "Pace: every 15 minutes to 2 hours → every 1 minute to 2 hours"
    assert [row[2] for row in table(page, "rows")] == [f"will change {pace}", f"will be watched again {pace}"]
    assert note((await send(client, page, START)).text) == "The list has no new source. Changed: 1. Watched again: 1."
    options.every = 60
    for name in ("same.test", "stopped.test"):
        source = (await watched(rig))[name]
        assert (source.options, source.labels, source.include, source.exclude) == (options, *own.values())


async def test_a_workbooks_columns_are_chosen(rig, client):
    file = io.BytesIO()
    with xlsxwriter.Workbook(file) as book:
        sheet = book.add_worksheet()
        for number, row in enumerate([("ours", "theirs", "desk"), ("a.test/x", "b.test/y", "news")]):
            sheet.write_row(number, 0, row)
        book.add_worksheet("More").write_column(0, 0, ["site", "c.test/z"])
    page = await upload(client, "list.xlsx", file.getvalue())
    page = (await send(client, page, "Check again", column="theirs", labels="desk")).text
    assert "taken from the column theirs" in words(page)
    assert "0 rows rejected Sheet" in words(page) and "--" not in words(page)
    told = note((await send(client, page, START)).text)
    assert told.startswith("Watching 2 more sources. Of sheet") and "rejected" not in told and "--" not in told
    labels = {name: each.labels for name, each in (await watched(rig)).items()}
    assert labels == {"b.test/y": [("desk", "news")], "c.test/z": []}


async def test_an_opml_files_feeds_are_watched_with_their_folders(rig, client):
    opml = '<opml><body><outline text="News"><outline text="Elm" xmlUrl="https://f.test/rss" htmlUrl="https://e.test"/>'
    assert "the OPML is malformed" in await upload(client, "feeds.opml", opml)
    page = await upload(client, "feeds.opml", f"{opml}</outline></body></opml>")
    assert table(page, "rows") == [["f.test/rss folder: News title: Elm", "A feed or sitemap", "new"]]
    await send(client, page, START)
    assert list(await watched(rig)) == ["f.test/rss"]


async def test_the_page_of_a_list_to_sweep_leads_to_its_watch_with_its_columns(rig, client):
    page = (await client.submit("/ui/lists", domains="site,desk\na.test/sport,news")).text
    page = (await send(client, page, "See what would be watched", labels="desk", sitemaps="none")).text
    assert table(page, "rows") == [["a.test/sport desk: news", "robots.txt only", "new"]]
    await send(client, page, START)
    assert (await watched(rig))["a.test/sport"].options.options.sitemaps == "none"


async def test_a_long_list_is_previewed_in_part_and_watched_in_steps(rig, client, monkeypatch):
    monkeypatch.setattr(pending_watches, "PREVIEW_ROWS", 3)
    monkeypatch.setattr(watched_sites, "MOST_AT_ONCE", 2)
    monkeypatch.setattr(source_lists, "ROWS_SHOWN", 2)
    monkeypatch.setattr(source_lists, "WORKING_SECONDS", 0)
    await watch(rig, "s4.test")
    await stop_sources(rig.tenant, ["s4.test"])
    page = await paste(client, *(f"s{number}.test" for number in range(5)), "no source")
    assert "This preview is of the first" in page
    assert [row[0] for row in table(await client.page(links(page)["Next"]), "rows")] == ["s2.test"]
    page = (await send(client, page, START, every="900s")).text
    for done in (2, 4):
        assert f"{done} of the list's 5 sources" in words(page)
        page = (await send(client, page, "Go on")).text
    assert note(page).startswith("Watching 4 more sources. Left stopped: 1. 1 row rejected, the first at line 6")
    assert [each.options.every for each in (await watched(rig)).values()] == [900] * 4


@pytest.mark.parametrize(("every", "most", "problem"), [("1s", 9, "under 60 seconds"), ("60s", 1, "up to 1 sources")])
async def test_a_refused_start_keeps_the_list(rig, client, monkeypatch, every, most, problem):
    monkeypatch.setattr(pending_watches, "MOST_IN_A_PENDING_LIST", most)
    page = (await send(client, await paste(client, "a.test", "b.test"), START, 422, every=every)).text
    assert (problem in page, len(table(page, "rows")), await watched(rig)) == (True, 2, {})


async def test_a_list_without_sources_says_so(client):
    page = await paste(client, "no source here")
    assert "This list cannot be watched as it is" in page and START not in page
    assert links(page)["give another list"] == "/ui/sources/add"


async def test_a_watch_of_robots_alone_shows_its_real_pace_and_can_take_in_its_urls(rig, client):
    page = (await send(client, await paste(client, "a.test"), START, sitemaps="none", every="900s")).text
    assert table(page, "sources")[0][2] == "Every 15 minutes"
    robots_only = (await watched(rig))["a.test"].options
    page = await paste(client, "a.test")
    assert table(page, "rows") == [["a.test", "robots.txt only", "watched already, stays as it is"]]
    page = (await send(client, page, START, rewatch="true")).text
    ((_, taken_for, effect),) = table(page, "rows")
    assert taken_for == "The whole site" and "Watches: robots.txt only → new URLs and robots.txt" in effect
    await send(client, page, START)
    assert (await watched(rig))["a.test"].options == WatchOptions(every=900)
    await send(client, (await send(client, page, START, sitemaps="none")).text, START)
    assert (await watched(rig))["a.test"].options == robots_only


async def test_the_preview_has_the_labels_that_a_bare_host_takes_from_its_domain(rig, client):
    (domain,) = plain_sites(rig.sites, 1)
    await rig.sweep(domain, labels={"desk": "news"})
    page = await paste(client, domain, f"{domain}/x")
    assert [row[0] for row in table(page, "rows")] == [f"{domain} desk: news", f"{domain}/x"]
    await send(client, page, START)
    assert [each.labels for each in (await watched(rig)).values()] == [[("desk", "news")], []]


async def test_a_row_that_is_watched_without_its_password_is_not_told_as_left_out(rig, client):
    told = note((await send(client, await paste(client, "https://ann:hush@a.test/x"), START)).text)
    assert told.startswith("Watching 1 more source. 1 row rejected wholly or in part") and "hush" not in told
