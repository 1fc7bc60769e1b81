"""Every page by keyboard, at a phone's width, and in both colour schemes."""

import asyncio
import os
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from playwright.sync_api import expect

from loopback.pages import index, urlset
from loopback.sites import Reply
from sitesweep.apps.dashboard import pages
from sitesweep.contracts.jobs import Listing
from sitesweep.contracts.watches import WatchOptions
from tests.pipeline.test_dead_letters import job_with_a_letter
from tests.rig import open_rig, page_urls, plain_site
from tests.webhooks.receiving import Receiver, new_url, publish

HOST = "a-name-that-is-far-too-long-for-one-line-of-a-phone.web.test"
FAULTS = Path(__file__).with_name("faults.js").read_text()
NOTE_THE_FOCUS = """() => {
  const controls = document.querySelectorAll("a[href], button, input, select, textarea, summary, [tabindex='0']");
  const isMarked = (each) => getComputedStyle(each).outlineStyle !== "none";
  window.missed = new Set([...controls].filter((each) => each.checkVisibility()));
  addEventListener("focusin", ({ target }) => isMarked(target) && missed.delete(target));
  return missed.size;
}"""


async def fill(sites, data):
    """Gives the addresses of pages with something of each kind on them."""
    async with open_rig(sites, data) as rig:
        down = sites.add("down.web.test", {"*": Reply(status=503)})
        for edition, closed in enumerate(("CCBot", "GPTBot")):
            urls = [*page_urls(HOST, 2, f"section-{edition}/a-long-title-of-a-story"), f"https://{HOST}/admin?a&b=2"]
            robots = f"{plain_site(HOST)['/robots.txt']}\nUser-agent: {closed}\nDisallow: /"
            domain = sites.add(
                HOST, {"/robots.txt": robots, "/map.xml": index(["/a.xml", "/b.xml"]), "/a.xml": urlset(urls)}
            )
            job = await rig.sweep(
                "site,sector", f"{domain},news", f"{down},shop", "not a domain,shop", label_columns=["sector"], pages=5
            )
        await rig.finish((await rig.client.sweep_again(job.job_id, "failed")).job_id)
        await Receiver(sites).add_to(rig)
        await publish(rig, [new_url("story", domain, title="A story")], domain)
        await rig.client.watch([Listing(down)], WatchOptions())
        troubled = await job_with_a_letter(rig, "domain")
    own = f"/ui/domains/{domain}"
    jobs = [f"/ui/jobs/{each}" for each in (job.job_id, troubled)]
    return [
        "/",
        *jobs,
        "/ui/domains?label=sector=news",
        f"{own}?url=/admin",
        f"{own}/urls",
        f"{own}/pages",
        f"{own}/migration",
        "/ui/crawlers",
        "/ui/sources/add",
        f"/ui/source?name={down}",
        "/ui/sources/change?all=true",
        "/ui/watching",
        "/ui/feed",
        f"/ui/feed/poll?domain={domain}&until=1",
        "/ui/webhooks",
        "/ui/dead-letters",
        "/nope",
    ]


def faults_of(tab):
    found = []
    for width, scheme in ((360, "dark"), (1200, "light")):
        tab.set_viewport_size({"width": width, "height": 800})
        tab.emulate_media(color_scheme=scheme)
        if folder := os.environ.get("PICTURES"):  # to look at them
            name = re.sub(r"\W+", "-", f"{tab.title()} {tab.url[-6:]} {scheme}")
            tab.screenshot(path=Path(folder, f"{name}.png"), full_page=True)
        found += tab.evaluate(FAULTS)
    tab.evaluate("document.activeElement.blur()")
    for _ in range(tab.evaluate(NOTE_THE_FOCUS) + 3):
        tab.keyboard.press("Tab")
    found += tab.evaluate("[...missed].map((each) => `no focus by Tab: ${each.outerHTML.slice(0, 120)}`)")
    return [f"{tab.title()}: {fault}" for fault in found]


@pytest.mark.long
def test_every_page_fits_a_phone_can_be_read_in_the_dark_and_is_reached_by_tab(tab, cli, sites):
    with ThreadPoolExecutor() as thread:  # Playwright's event loop has this one
        paths = thread.submit(asyncio.run, fill(sites, cli.folder / "sitesweep-data")).result()
    process, url = cli.serve("--no-workers")
    tab.goto(url)
    faults, titles = faults_of(tab), {tab.title()}
    tab.goto(process.sign_in_link())
    forms = {
        "/": ("Or paste domains", "site,sector\none.test,a\nno domain,b", "Check the list"),
        "/ui/webhooks": ("Its URL", Receiver(sites).url, "Add the webhook"),
        next(each for each in paths if each.endswith("/migration")): (None, None, "Check the old URLs"),
        paths[1]: (None, None, "Export"),
        "/ui/sources/add": ("Or paste addresses", "url,sector\none.test/sport,a\nno domain,b", "Check the list"),
    }
    for path in paths:
        tab.goto(url + path)
        expect(tab.locator(".working")).to_have_count(0)
        faults += faults_of(tab)
        titles.add(tab.title())
        if path in forms:
            field, text, button = forms[path]
            if field:
                tab.get_by_label(field).fill(text)
            with tab.expect_navigation():
                tab.get_by_role("button", name=button, exact=True).press("Enter")
            faults += faults_of(tab)
            titles.add(tab.title())
    assert faults == []
    templates = Path(pages.__file__).with_name("templates").iterdir()
    titles.add("Not finished yet")  # it goes on by itself; test_sources_in_a_browser.py holds it still
    assert len(titles) >= sum("{% extends" in each.read_text() for each in templates)
