"""The label picker."""

import re
from html import unescape

from sitesweep.answers import labels as known
from sitesweep.apps.dashboard import labels
from sitesweep.contracts.jobs import Listing
from sitesweep.contracts.watches import WatchOptions
from tests.dashboard.reading import words
from tests.rig import plain_sites


def choices(page):
    selects = re.findall(r'<select name="label" data-label="([^"]*)">(.*?)</select>', page, re.S)
    return {unescape(name): list(map(words, options.split("<option")[2:])) for name, options in selects}


async def offered(client, path):
    return choices(re.sub(r"<option[^>]*>", "<option ", await client.page(path)))


async def watch(rig, *labels_of_each):
    listings = [Listing(f"s{number:03}.test", list(own.items())) for number, own in enumerate(labels_of_each)]
    await rig.client.watch(listings, WatchOptions())


async def test_each_label_has_its_values_and_domains_have_bands_of_ranks(rig, client, signed_in):
    await watch(rig, {"Sector": "shop", "rank": "1200"}, {"Sector": "<b>News</b>", "rank": "7"}, {"rank": "101"})
    assert await offered(client, "/ui/labels?of=sources") == {
        "rank": ["7", "101", "1200"],
        "Sector": ["<b>News</b>", "shop"],
    }
    assert await offered(client, "/ui/labels?of=domains") == {
        "rank": ["1-100", "101-1,000", "1,001-10,000", "Without this label"],
        "Sector": ["<b>News</b>", "shop", "Without this label"],
    }
    assert await offered(await signed_in("other"), "/ui/labels?of=domains") == {}


async def test_a_job_offers_its_own_labels(rig, client):
    (site,) = plain_sites(rig.sites, 1)
    first = await rig.sweep("domain,sector", f"{site},news", label_columns=["sector"])
    await rig.sweep("domain,sector", f"{site},shop", label_columns=["sector"])
    assert (await offered(client, f"/ui/labels?job={first.job_id}"))["sector"][:-1] == ["news"]
    assert (await offered(client, "/ui/labels"))["sector"][:-1] == ["shop"]


def test_a_second_value_of_a_label_replaces_the_first():
    assert labels.picked(["a=1", "", "b=x=y", "a=2"]) == {"a": "2", "b": "x=y"}


async def test_cut_lists_say_so_and_keep_what_is_chosen(rig, client, monkeypatch):
    monkeypatch.setattr(known, "MAX_VALUES", 2)
    monkeypatch.setattr(known, "MAX_NAMES", 1)
    await watch(rig, *({"city": name, "desk": "x"} for name in "abcd"))
    path = "/ui/labels?of=sources&label=city=d&label=desk=x"
    assert await offered(client, path) == {
        "city": ["d", "a", "b", "For another value, press it on a row that has it"],
        "desk": ["x"],
    }
    assert "For another label" in await client.page(path)


async def test_a_long_list_is_read_in_steps_and_again_after_a_change_or_a_while(rig, client, monkeypatch, clock):
    async def finished():
        for requests in range(1, 20):
            if "data-more-labels" not in await client.page("/ui/labels?of=sources"):
                return requests, (await offered(client, "/ui/labels?of=sources"))["desk"]
        raise AssertionError("the reading does not end")

    monkeypatch.setattr(known, "STRETCH", 2)
    monkeypatch.setattr(labels, "SCRIPT_SECONDS", 0)
    await watch(rig, *[{"desk": "usual"}] * 8, {"desk": "rare"})
    assert await finished() == (4, ["rare", "usual"])
    assert await finished() == (1, ["rare", "usual"])
    await watch(rig, *[{"desk": "usual"}] * 8, {"desk": "new"})
    assert (await offered(client, "/ui/labels?of=sources"))["desk"] == ["rare", "usual"]
    assert await finished() == (3, ["new", "usual"])
    clock.skip(3600)
    assert await finished() == (4, ["new", "usual"])
