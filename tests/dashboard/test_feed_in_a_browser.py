"""The feed and the webhooks in Chromium, against `sitesweep serve`."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import pytest
from playwright.sync_api import expect

from loopback.sites import Reply
from tests.rig import open_rig
from tests.webhooks.receiving import TOKEN, Receiver, new_url, publish


def publish_now(cli, sites, events, domain, sector):
    async def work():
        async with open_rig(sites, cli.folder / "sitesweep-data") as rig:
            await publish(rig, events, domain, [("sector", sector)])

    with ThreadPoolExecutor() as thread:  # Playwright's event loop has this one
        thread.submit(asyncio.run, work()).result()


def press(tab, name, role="button"):
    with tab.expect_navigation():
        tab.get_by_role(role, name=name, exact=True).press("Enter")


@pytest.mark.expects_errors("status of 422")
def test_the_feed_updates_around_an_open_burst_and_keeps_its_filters_and_its_pause(tab, cli, sites):
    publish_now(cli, sites, [new_url("shoes", "shop.test")], "shop.test", "shop")
    publish_now(cli, sites, [new_url(number, "paper.test") for number in range(30)], "paper.test", "news")
    process, url = cli.serve("--no-workers")
    tab.goto(process.sign_in_link())
    tab.goto(f"{url}/ui/feed")
    groups, newest = tab.locator("#found > li"), tab.get_by_text("https://paper.test/29")
    expect(newest).to_be_hidden()
    tab.locator("summary").press("Enter")
    publish_now(cli, sites, [new_url("late", "paper.test")], "paper.test", "news")
    expect(groups).to_have_count(3)
    expect(newest).to_be_visible()
    expect(tab.locator("summary")).to_be_focused()

    press(tab, "Stop updating", "link")
    tab.get_by_label("sector").select_option("news")
    tab.get_by_label("URLs open to").fill("!!!")
    press(tab, "Filter")
    expect(tab.get_by_role("alert")).to_contain_text("names no crawler")
    tab.get_by_label("URLs open to").fill("")
    press(tab, "Filter")
    expect(groups).to_have_count(2)
    expect(tab.get_by_role("link", name="Go on updating")).to_be_visible()
    tab.locator("summary").press("Enter")
    press(tab, "See all", "link")
    expect(tab.locator("#poll li")).to_have_count(30)


@pytest.mark.expects_errors("status of 422")
def test_a_webhook_is_refused_mended_tested_and_renamed(tab, cli, sites):
    receiver = Receiver(sites, reply=Reply(status=500))
    process, url = cli.serve("--no-workers")
    tab.goto(process.sign_in_link())
    tab.goto(f"{url}/ui/webhooks")
    tab.get_by_label("Its name").fill("Chat")
    tab.get_by_label("Its URL").fill(receiver.url)
    tab.get_by_label("Only URLs open to").fill("!!!")
    press(tab, "Add the webhook")
    expect(tab.get_by_role("alert")).to_contain_text("names no crawler")
    tab.get_by_label("Only URLs open to").fill("")
    press(tab, "Add the webhook")
    press(tab, "Send a test")
    expect(tab.locator("#webhooks .badge.failed")).to_have_text("test failed")
    receiver.reply = "ok"
    press(tab, "Send a test")
    expect(tab.locator("#webhooks .badge.ok")).to_have_text("test passed")

    tab.get_by_text("Rename").press("Enter")
    tab.get_by_label("New name").fill("Desk")
    publish_now(cli, sites, [new_url("story", "paper.test")], "paper.test", "news")
    expect(tab.locator("#webhooks")).to_contain_text("1 event")
    press(tab, "Save the name")
    expect(tab.locator("#webhooks h2")).to_contain_text("Desk")
    assert TOKEN not in tab.content()
