"""The charts of who blocks AI crawlers."""

import csv
import re

import pytest

from loopback.warcs import capture, write_warc
from sitesweep.answers.report import counting
from sitesweep.apps.dashboard import crawlers
from sitesweep.contracts.reports import ReportQuery
from sitesweep.service.many_sources import apply_to_named
from sitesweep.service.sources import Edit
from tests.dashboard.reading import links, section, words
from tests.history.test_import_beside_others import imported
from tests.watch.conftest import site  # noqa: F401

SHUT = "User-agent: GPTBot\nDisallow: /"


async def test_the_largest_groups_show_among_hundreds_with_a_row_for_the_unlabelled(rig, client):
    cities = [f"Town {number:03}" for number in range(320)] + ["Zürich"] * 70 + [""] * 5
    domains = [f"s{number:03}.none.test" for number in range(len(cities))]
    rig.sites.any_host = lambda host: {"/robots.txt": SHUT}
    rows = (f"{domain}:{rig.sites.http_port},{city}" for domain, city in zip(domains, cities, strict=True))
    await rig.sweep("domain,city", *rows, label_columns=["city"], sitemaps="none")
    await rig.client.report(ReportQuery())
    text = (await client.words("/ui/crawlers")).partition("GPTBot, by city ")[2].partition("GPTBot, by")[0]
    groups = {name.strip(): int(size) for name, size in re.findall(r"(.+?) \d+ of (\d+) \S+", text)}
    assert (next(iter(groups)), groups["Zürich"], groups["Without this label"]) == ("Zürich", 70, 5)
    assert sum(groups.values()) == len(cities)


async def test_the_trend_keeps_to_jobs_of_one_size_unless_asked(rig, client, tmp_path, monkeypatch):
    monkeypatch.setattr(crawlers, "SECONDS", 60)

    async def month(number, size, shut):
        at = f"2025-0{number}-15T00:00:00Z"
        captures = (capture(f"s{each}.test", SHUT if each < shut else "", at=at) for each in range(size))
        await imported(rig.services, write_warc(tmp_path / f"{number}.warc", captures))

    async def downloaded(page):
        text = (await client.get(links(page)["Download the trend"])).content.decode("utf-8-sig")
        return [
            (row["shut_out"], row["known"]) for row in csv.DictReader(text.splitlines()) if row["agent"] == "GPTBot"
        ]

    await month(2, 20, 8)
    assert "A trend takes two finished sweeps" in await client.page("/ui/crawlers")
    await month(1, 10, 2)
    await month(3, 2, 2)
    page = await client.page("/ui/crawlers")
    assert "its list is far shorter or longer" in words(section(page, "trend"))
    assert await downloaded(page) == [("2", "10"), ("8", "20")]
    assert await downloaded(await client.page(links(page)["Only domains known in every job"])) == [
        ("2", "10"),
        ("8", "10"),
    ]
    assert len(await downloaded(await client.page(links(page)["Show jobs of every size"]))) == 3


async def sectors(rig, news_shut, shops):
    """Ten news sites, of which some shut two crawlers out, among open shops."""
    rig.sites.any_host = lambda host: {"/robots.txt": f"User-agent: CCBot\n{SHUT}" if host < f"n{news_shut}" else ""}
    rows = [f"n{number}.none.test:{rig.sites.http_port},News" for number in range(10)]
    rows += [f"s{number}.none.test:{rig.sites.http_port},shop" for number in range(shops)]
    await rig.sweep("domain,sector", *rows, label_columns=["sector"], sitemaps="none")


def figures(page):
    rows = [list(map(words, re.split("<t[dh]>", row)[1:])) for row in section(page, "trend").split("<tr>")[1:]]
    return {name: [row[at] for row in rows[1:]] for at, name in enumerate(rows[0])}


@pytest.mark.parametrize("panel", ["", "true"])
async def test_the_trend_of_a_label_rises_while_that_of_all_falls(rig, client, monkeypatch, panel):
    monkeypatch.setattr(crawlers, "SECONDS", 60)
    monkeypatch.setattr(counting, "STRETCH", 3)
    await sectors(rig, news_shut=4, shops=0)
    await sectors(rig, news_shut=6, shops=20)
    await sectors(rig, news_shut=7, shops=60)  # too large beside the first, but for its news sites
    assert figures(await client.page("/ui/crawlers?every=true"))["GPTBot"] == ["40.0%", "20.0%", "10.0%"]
    page = await client.page(f"/ui/crawlers?label=sector=News&agent=Bingbot&panel={panel}")
    assert figures(page)["GPTBot"] == ["40.0%", "60.0%", "70.0%"]
    assert figures(page)["Bingbot"] == ["0.0%"] * 3
    assert words(re.search("<figcaption>.*</figcaption>", page)[0]) == "any AI = GPTBot = CCBot Bingbot"
    assert page.count("<g ") == 2
    assert len(await client.domains(links(page)["GPTBot 70.0%"])) == 7
    for name in ("Download the trend", "As CSV"):
        text = (await client.get(links(page)[name])).content.decode("utf-8-sig")
        assert {row["known"] for row in csv.DictReader(text.splitlines())} == {"10"}


async def test_a_label_that_no_domain_has_keeps_the_picker_and_a_way_back(rig, client):
    await sectors(rig, news_shut=4, shops=0)
    page = await client.page("/ui/crawlers?label=sector=gone")
    assert "None of these domains has that label" in page
    assert ('value="sector=News"' in page, links(page)["Show them all"]) == (True, "/ui/crawlers")


async def test_a_kept_count_follows_the_labels_and_the_polls_of_watched_sites(rig, client, site, monkeypatch):  # noqa: F811
    async def totals():
        while "Reload to go on" in (page := await client.page("/ui/crawlers?label=sector=News")):
            pass
        return words(page)

    monkeypatch.setattr(crawlers, "SECONDS", 0)
    monkeypatch.setattr(counting, "STRETCH", 3)
    await sectors(rig, news_shut=0, shops=0)
    await site.start({"/robots.txt": ""}, sitemaps="none")
    assert "10 of 10 gave a clear answer" in await totals()
    await apply_to_named(rig.client, Edit(labels={"sector": "News"}), [site.domain])
    assert "11 of 11 gave a clear answer" in await totals()
    site.pages["/robots.txt"] = SHUT
    await site.poll(after=86_400)
    assert "9.1% shut out GPTBot" in await totals()


async def test_labels_reasons_and_purposes_are_in_the_pages_words(rig, client, monkeypatch):
    monkeypatch.setattr(crawlers, "SECONDS", 60)
    up, down = rig.sites.add("up.web.test", {"/robots.txt": SHUT}), f"gone.web.test:{rig.sites.http_port}"
    for _ in range(2):
        await rig.sweep(up, down, labels={"sector": "news"}, sitemaps="none")
    page = await client.page("/ui/crawlers?label=sector=news&label=rank=(none)")
    assert "Only domains with the label “sector: news”, no label “rank”." in words(section(page, "trend"))
    said = words(section(page, "method"))
    assert "1 (1 as “The name does not exist”)" in said and "0.0% “Fetch for a user”" in said
    assert "None of these domains fits that choice" in await client.page("/ui/crawlers?label=sector=(none)")
