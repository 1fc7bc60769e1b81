"""A domain's pages in Chromium: from the list to a broken file, sweeping in full, and a migration in many steps."""

import csv

from playwright.sync_api import expect

from loopback.pages import urlset
from loopback.sites import redirect
from tests.pages.listing import GONE, listing_site, numbered
from tests.rig import held


def press(tab, name):
    tab.get_by_role("button", name=name, exact=True).press("Enter")


def test_a_full_sweep_shows_a_broken_file_which_the_list_finds(tab, cli, sites):
    invalid = {"/more.xml": urlset(["https://site.web.test/?a&b"])}
    domain = listing_site(sites, numbered(2) | {"/gone": GONE}, invalid, rules="Sitemap: /more.xml")
    cli("run", domain, "--sitemaps", "none")
    process, url = cli.serve()
    tab.goto(process.sign_in_link())
    tab.goto(f"{url}/ui/domains?broken=true")
    expect(tab.get_by_text("No domains match")).to_be_visible()
    for button in ("Sweep in full", "Sweep, and check 50 pages"):
        tab.goto(f"{url}/ui/domains/{domain}")
        press(tab, button)
        expect(tab.get_by_role("heading", level=1)).to_contain_text("done")
    tab.goto(f"{url}/ui/domains")
    tab.get_by_role("search").get_by_label("Sitemaps").select_option("unreadable or malformed")
    press(tab, "Search")
    tab.get_by_role("link", name="1 broken sitemap").press("Enter")
    expect(tab.locator("#sitemaps tr", has_text="more.xml")).to_contain_text("An & is not escaped")
    expect(tab.locator("#history .sweep > b")).to_have_text(["Swept"] * 3)
    tab.get_by_role("link", name="1 not found").press("Enter")
    expect(tab.locator("#found .code")).to_have_text([f"https://{domain}/gone"])


def test_a_migration_goes_on_by_itself_and_can_be_paused(tab, cli, sites):
    old, gate = numbered(12), []
    cli("run", domain := listing_site(sites, old))
    new = {"/p/0": GONE, "/p/1": redirect("/p/2", 302)} | held({"/p/11": old["/p/11"]}, gate)
    staging = sites.add("staging.web.test", old | new)
    process, url = cli.serve("--no-workers", "--slice-steps", 4)
    tab.goto(process.sign_in_link())
    tab.goto(f"{url}/ui/domains/{domain}")
    tab.get_by_role("link", name="Check a migration").press("Enter")
    tab.get_by_label("The new host").fill(staging)
    press(tab, "Check the old URLs")
    expect(tab.locator("#standing")).to_contain_text("of about 12 old URLs so far")
    tab.get_by_role("link", name="Pause").press("Enter")
    expect(tab.locator("#summary h2")).to_contain_text("incomplete")
    gate.append(True)
    press(tab, "Go on")
    expect(tab.locator("#counts .figure")).to_have_text(["1lost", "1redirected for now", "10still there"])
    expect(tab.locator("#rows .badge").first).to_have_text("lost")
    with tab.expect_download() as download:
        press(tab, "Download all")
    rows = csv.DictReader(download.value.path().read_text(encoding="utf-8-sig").splitlines())
    assert [row["result"] for row in rows] == ["lost", "temporary", *["same"] * 10]
