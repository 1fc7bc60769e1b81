"""The dashboard in Chromium, against `sitesweep serve`."""

import asyncio
import csv

from playwright.sync_api import expect

from loopback.pages import urlset
from loopback.sites import Reply
from tests.rig import page_urls, plain_site, plain_sites

MARKUP = '</li></ol><script>document.title = "run"</script><img src=x onerror="document.title = 1"><b id="bold">'


def test_from_an_upload_through_progress_and_a_domain_to_an_export(tab, cli, sites):
    released, site = asyncio.Event(), plain_site("slow.web.test")

    async def held_back(hit):
        await released.wait()
        return site["/robots.txt"] + "\nUser-agent: GPTBot\nDisallow: /\n"

    slow, down = sites.add("slow.web.test", site | {"/robots.txt": held_back}), sites.add("down.web.test", {})
    sites.pages["down.web.test"]["*"] = Reply(status=503)
    rows = [f"{domain},shop" for domain in (*plain_sites(sites, 2), down)] + [f"{slow},news", "not a domain,news"]
    tab.goto(cli.serve()[0].sign_in_link())
    assert "token" not in tab.url
    expect(tab.get_by_text("No jobs yet")).to_be_visible()

    tab.get_by_label("Drop a file").set_input_files(cli.folder / cli.write("sites.csv", ["site,sector", *rows]))
    tab.get_by_role("button", name="Check the list").click()
    expect(tab.locator(".figure")).to_have_text(["4domains understood", "0duplicates, swept once", "1row rejected"])
    expect(tab.get_by_role("cell", name="not a domain", exact=True)).to_be_visible()
    expect(tab.locator("#taken")).to_have_text("The domains are taken from the column site.")
    tab.get_by_label("sector", exact=True).check()
    tab.get_by_label("sector", exact=True).press("Enter")
    expect(tab.get_by_text("sector: news")).to_be_visible()
    assert sites.hits == []
    tab.get_by_role("button", name="Start the sweep").click()

    expect(tab.locator("#progress")).to_contain_text("3 of 4 domains")
    tab.get_by_label("Format").select_option("Plain list")
    tab.get_by_label("Format").focus()
    sites.loop.call_soon_threadsafe(released.set)
    expect(tab.get_by_role("heading", level=1)).to_have_text("sites.csv done")
    expect(tab.get_by_label("Format")).to_be_focused()
    expect(tab.get_by_label("Format")).to_have_value("txt")
    job_page = tab.url
    tab.get_by_role("link", name="The server reported an error").click()
    expect(tab.locator("#found b")).to_have_text([down])

    tab.get_by_role("navigation").get_by_text("AI crawlers").click()
    tab.get_by_role("link", name="news 1 of 1").click()
    expect(tab.locator("#found b")).to_have_text([slow])
    tab.get_by_role("link", name=slow).click()
    expect(tab.locator("#sitemaps")).to_contain_text("/map.xml")
    tab.get_by_label("May it fetch").fill("/admin/users")
    tab.get_by_label("Crawler", exact=True).fill("Bingbot")
    tab.get_by_role("button", name="Test").click()
    expect(tab.get_by_role("status")).to_contain_text("blocked for Bingbot, by line 2")
    expect(tab.locator(".deciding")).to_have_text("Disallow: /admin")

    tab.goto(job_page)
    tab.get_by_role("button", name="Export").click()
    with tab.expect_download() as download:
        tab.get_by_role("link", name="Download urls.csv").click()
    with download.value.path().open(encoding="utf-8-sig", newline="") as file:
        found = [row["url"] for row in csv.DictReader(file)]
    assert found == [url for host in ("s0", "s1", "slow") for url in page_urls(f"{host}.web.test")]


def test_markup_from_sites_and_users_stays_text(tab, cli, sites):
    def site(edition):
        return {
            "/robots.txt": f"User-agent: *\nDisallow: /admin\n# {edition} {MARKUP}\nContent-Signal: {MARKUP}\n"
            f"Disallow: /{MARKUP}\nSitemap: /map.xml\nSitemap: /{MARKUP}\n",
            "/map.xml": urlset([f"https://site.web.test/{edition}/&lt;b id='bold'&gt;"]),
        }

    for edition in ("first", "second"):
        domain = sites.add("site.web.test", site(edition))
        cli("run", cli.write("a.txt", [domain, MARKUP]), "--force", "--label", f"note={MARKUP}")
    process, url = cli.serve()
    tab.goto(process.sign_in_link())
    job = tab.get_by_role("link", name="a.txt").first.get_attribute("href")
    for path in (job, "/ui/crawlers", "/ui/domains", f"/ui/domains?search={MARKUP}", f"/ui/domains/{domain}"):
        tab.goto(url + path)
        assert (tab.locator("main script, main img, #bold").count(), tab.title()[-9:]) == (0, "Sitesweep")
    expect(tab.locator("#robots li").nth(2)).to_have_text(f"# second {MARKUP}")
    expect(tab.locator("#changes .removed")).to_have_text(f"-# first {MARKUP}")
    with tab.expect_download() as download:
        tab.locator("#robots").get_by_role("link", name="Download").click()
    assert download.value.path().read_text() == site("second")["/robots.txt"]


def test_a_dropped_file_a_cancelled_job_and_a_phones_width(tab, cli, sites):
    domain = sites.add("a-name-that-is-far-too-long-for-one-line-of-a-phone.web.test", plain_site("site.web.test"))
    cli("run", domain)
    process, url = cli.serve("--no-workers")
    tab.set_viewport_size({"width": 360, "height": 700})
    tab.goto(process.sign_in_link())
    drop = "text => { const d = new DataTransfer(); d.items.add(new File([text], 'dropped.txt')); return d }"
    tab.dispatch_event("h1", "drop", {"dataTransfer": tab.evaluate_handle(drop, "one.test\ntwo.test")})
    expect(tab.get_by_role("heading", level=1)).to_have_text("dropped.txt")
    list_page = tab.url
    for address in (url, f"{url}/ui/domains", f"{url}/ui/domains/{domain}", f"{url}/ui/crawlers", list_page):
        tab.goto(address)
        assert tab.evaluate("document.documentElement.scrollWidth") == 360, address
    tab.get_by_role("button", name="Start the sweep").press("Enter")
    tab.on("dialog", lambda dialog: dialog.accept())
    tab.get_by_role("button", name="Cancel").press("Enter")
    expect(tab.get_by_role("heading", level=1)).to_have_text("dropped.txt cancelled")


IMPATIENT_SERVER = """
from sitesweep.queries import browse
from sitesweep.cli import main
from sitesweep.dashboard import domains

browse.FIRST_STRETCH = browse.LONGEST_STRETCH = 3
domains.SECONDS = 0
main()
"""


def test_a_long_search_is_finished_by_the_page(tab, cli, sites):
    domains = plain_sites(sites, 22)
    cli("run", *domains)
    process, url = cli.serve(program=["-c", IMPATIENT_SERVER])
    tab.goto(process.sign_in_link())
    tab.goto(f"{url}/ui/domains?search=1.web")
    expect(tab.locator("#found b")).to_have_text([domains[1], domains[11], domains[21]])
    expect(tab.locator("#onward")).to_have_text("")
    tab.goto(f"{url}/ui/domains?search=nowhere")
    expect(tab.locator("#onward")).to_contain_text("domains match")
