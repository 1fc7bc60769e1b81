"""The page of webhooks, without a script."""

import re

import pytest

from loopback.sites import Reply
from sitesweep.apps.dashboard import webhooks
from tests.dashboard.reading import section, words
from tests.dashboard.sources import watch
from tests.webhooks.receiving import TOKEN, Receiver, new_url, publish, publish_poll
from tests.webhooks.test_status import GAP


def badge(page):
    return re.search(r'class="badge (\w+)">(.*?)<', section(page, "webhooks")).groups()


async def test_the_badge_is_green_only_after_the_latest_attempt_got_through(rig, client):
    receiver = await Receiver(rig.sites).add_to(rig)
    page = await client.page("/ui/webhooks")
    assert badge(page) == ("unknown", "not tried yet")
    page = (await client.press("Send a test", page)).text
    assert badge(page) == ("ok", "test passed") and re.search(r"Last test \d+ \w+ \d+, [\d:]+ UTC: passed", words(page))
    await publish(rig, [new_url("a")])
    await rig.client.deliver_webhooks()
    assert badge(await client.page("/ui/webhooks")) == ("ok", "delivering")
    receiver.reply = Reply(status=500)
    await client.press("Send a test", page)
    page = await client.page("/ui/webhooks")
    assert badge(page) == ("failed", "test failed") and "UTC: failed (it answered 500)" in words(page)
    await publish(rig, [new_url("b")])
    await rig.client.deliver_webhooks()
    assert "1 attempt failed: it answered 500. It is tried again" in await client.words("/ui/webhooks")
    assert TOKEN not in page


async def test_a_filtered_webhook_waits_for_its_own_events_alone(rig, client, monkeypatch):
    await Receiver(rig.sites).add_to(rig, types=["gap"])
    await publish(rig, [*map(new_url, range(63)), GAP])
    assert "Gets Gaps Waiting 1 event Last delivery None yet" in await client.words("/ui/webhooks")
    monkeypatch.setattr(webhooks, "SECONDS", 0)
    await publish_poll(rig, *([new_url(number, backfill=True)] for number in range(5)), stored=True)
    assert "Waiting At least 1 event" in await client.words("/ui/webhooks")


@pytest.mark.parametrize(
    ("fields", "said"),
    [
        ({"agent": "!!!"}, "names no crawler"),
        ({"agent": "Mozilla/5.0 (X11; Linux)"}, "names no crawler"),
        ({"agent": "GPTBot, CCBot"}, "more than one crawler"),
        ({"label": "desk=sprot"}, "No watched source has “desk: sprot”"),
        ({"label": " =x"}, ""),
        ({"source": "other.test"}, "was ever watched here: other.test"),
        ({"source": "no domain"}, "is not a domain"),
        ({"url": "ftp://hook.test/"}, "must start with https://"),
        ({"name": "x" * 101}, "up to 100 printable characters"),
    ],
)
async def test_a_refusal_keeps_all_that_was_typed(rig, client, fields, said):
    await publish(rig, [new_url("a")], labels=[("desk", "sport")])
    typed = {"name": "Chat", "url": "https://hook.test/in", "source": "paper.web.test", "label": "desk=sport"} | fields
    page = (await client.submit("/ui/webhooks", 422, type="gap", **typed)).text
    assert said in words(re.search(r'role="alert">(.*?)</p>', page[page.index('id="new-hook"') :])[1])
    assert all(f'value="{value}"' in page for value in typed.values()) and 'value="gap" checked' in page
    assert await rig.client.webhooks() == []


async def test_each_action_returns_to_the_page_as_it_was_paused(rig, client):
    await publish(rig, [new_url("a")], labels=[("desk", "sport")])
    page = await client.page("/ui/webhooks?paused=true")
    given = {"name": "<i>Chat", "url": Receiver(rig.sites).url, "label": "desk=sport", "source": "paper.web.test"}
    page = (await client.press("Add the webhook", page, **given)).text
    (hook,) = await rig.client.webhooks()
    assert (hook.name, hook.filters) == ("<i>Chat", {"labels": {"desk": "sport"}, "sources": ["paper.web.test"]})
    refused = await client.submit(f"/ui/webhooks/{hook.id}/rename", 422, name="https://a.test/")
    assert 'value="https://a.test/"' in refused.text and "cannot hold a URL" in refused.text
    for button, fields, said in (
        ("Send a test", {}, "<i>Chat test passed"),
        ("Save the name", {"name": "Desk"}, "Desk test passed"),
        ("Remove", {}, "There are no webhooks"),
    ):
        response = await client.press(button, page, **fields)
        page = response.text
        assert (response.url.raw_path, "data-refresh" in page) == (b"/ui/webhooks?paused=true", False)
        assert said in words(page) and "<i>" not in page


async def test_a_read_only_token_cannot_see_them(signed_in):
    await (await signed_in(read_only=True)).page("/ui/webhooks", 403)


async def test_a_host_of_which_only_sections_are_watched_means_all_of_those(rig, client):
    await watch(rig, "a.test/sport", "b.test", "b.test/sport")
    for host in ("https://a.test/", "b.test"):
        await client.submit("/ui/webhooks", url="https://hook.test/in", name=host[-7:].strip("/"), source=host)
    filters = {hook.name: hook.filters for hook in await rig.client.webhooks()}
    assert filters == {"a.test": {"domains": ["a.test"]}, "b.test": {"sources": ["b.test"]}}
