"""Adding, changing and stopping sources in Chromium, against `sitesweep serve`."""

from datetime import UTC, datetime

import pytest
from playwright.sync_api import expect

from loopback.pages import rss
from loopback.sites import Reply
from tests.dashboard.test_every_page import faults_of

# Each request gets through one batch of two sources.
SHORT_STEPS = """
from sitesweep.apps.cli import main
from sitesweep.apps.dashboard import source_changes, source_lists
from sitesweep.service import many_sources, watched_sites

many_sources.MOST_AT_ONCE = watched_sites.MOST_AT_ONCE = 2
source_changes.WORKING_SECONDS = source_changes.COUNTING_SECONDS = source_lists.WORKING_SECONDS = 0
main()
"""


def press(tab, name):
    with tab.expect_navigation():
        tab.get_by_role("button", name=name, exact=True).press("Enter")


@pytest.mark.expects_errors("status of 422")
def test_from_an_opml_file_to_a_new_story_by_keyboard(tab, cli, sites):
    stories = [("https://elm.web.test/old", "2020-01-01T10:00:00Z", "<i>Old</i> story")]
    elm = sites.add("elm.web.test", {"/robots.txt": "", "/rss": lambda hit: rss(stories)})
    down = sites.add("down.web.test", {"*": Reply(status=503)})
    outlines = "".join(f'<outline xmlUrl="https://{row}"/>' for row in (f"{elm}/rss", f"{down}/rss", "a.test/*/x"))
    process, url = cli.serve("--shortest-every", 1)
    tab.goto(process.sign_in_link())
    tab.goto(f"{url}/ui/watching")
    tab.get_by_role("link", name="Add sources").press("Enter")
    opml = {"name": "feeds.opml", "mimeType": "text/xml", "buffer": f"<opml><body>{outlines}</body></opml>".encode()}
    tab.get_by_label("Drop a file").set_input_files(opml)
    press(tab, "Check the list")
    expect(tab.locator(".figure")).to_have_text(["2new sources", "1row rejected"])
    assert sites.hits == []
    press(tab, "Start watching")

    tab.get_by_label(f"Tick {elm}/rss").press("Space")
    expect(tab.locator("#sources .badge")).to_have_text(["failing", "healthy"])
    expect(tab.get_by_label(f"Tick {elm}/rss")).to_be_checked()  # while the rows were updated
    press(tab, "Change…")
    tab.get_by_label("Longest wait").first.select_option("1 second")
    tab.get_by_label("Never URLs like these").fill("live")
    press(tab, "Save the changes")
    expect(tab.get_by_role("alert")).to_contain_text("a pattern starts with a /")
    tab.get_by_label("Never URLs like these").fill("/live/*")
    press(tab, "Save the changes")
    expect(tab.locator("#sources td.whole")).to_have_text(["Every 5 minutes to 1 day", "Every 1 second"])

    tab.get_by_role("link", name=f"{elm}/rss").press("Enter")
    expect(tab.locator("#stories b")).to_contain_text(["Old"])
    stories += [(f"https://elm.web.test/{path}", datetime.now(UTC).isoformat(), path) for path in ("live/1", "fresh")]
    expect(tab.locator("#stories")).to_contain_text("elm.web.test/fresh")
    expect(tab.locator("#stories")).not_to_contain_text("live/1")
    assert faults_of(tab) == []


def test_long_work_goes_on_by_itself_and_returns_to_its_view(tab, cli):
    process, url = cli.serve("--no-workers", program=["-c", SHORT_STEPS])
    tab.goto(process.sign_in_link())
    tab.goto(f"{url}/ui/sources/add")
    tab.get_by_label("Or paste addresses").fill("\n".join(["other.test", *(f"s.test/{name}" for name in "abcde")]))
    press(tab, "Check the list")
    tab.route("**/script.js*", lambda route: route.fulfill(body="", content_type="text/javascript"))
    press(tab, "Start watching")
    assert (tab.title(), faults_of(tab)) == ("Not finished yet · Sitesweep", [])
    tab.unroute("**/script.js*")
    tab.get_by_role("button", name="Go on").click()
    expect(tab.locator("#note")).to_have_text("Watching 6 more sources.")

    tab.get_by_role("link", name="Stop updating").click()
    tab.get_by_role("searchbox").fill("s.test")
    press(tab, "Filter")
    tab.get_by_label("All that match").check()
    press(tab, "Stop watching…")
    expect(tab.get_by_role("heading", level=1)).to_have_text("Stop watching: 5 sources")
    tab.get_by_role("button", name="Stop watching").click()
    expect(tab.locator("#note")).to_have_text("Stopped 5 sources. What was collected stays.")
    expect(tab.get_by_role("searchbox")).to_have_value("s.test")
    expect(tab.get_by_role("link", name="Go on updating")).to_be_visible()
    expect(tab.get_by_text("No sources match.")).to_be_visible()
