"""The dashboard in Chromium, against `sitesweep serve`."""

import asyncio
import csv
import resource
import sys

import pytest
from playwright.sync_api import expect

from loopback.pages import urlset
from loopback.sites import Reply
from tests.dashboard.reading import links
from tests.dashboard.tour import take_the_tour
from tests.rig import held, page_urls, plain_site, plain_sites, wait_for

MARKUP = '</li></ol><script>document.title = "run"</script><img src=x onerror="document.title = 1"><b id="bold">'


@pytest.mark.long
def test_the_main_pages(tab, cli, sites):
    take_the_tour(tab, cli, sites)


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
    tab.get_by_role("button", name="Clear").click()
    expect(tab.get_by_label("Drop a file")).to_have_value("")
    tab.get_by_label("Drop a file").set_input_files(cli.folder / "sites.csv")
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


def test_a_dropped_file_waits_for_a_worker_and_is_cancelled(tab, cli):
    tab.goto(cli.serve("--no-workers")[0].sign_in_link())
    drop = "text => { const d = new DataTransfer(); d.items.add(new File([text], 'dropped.txt')); return d }"
    tab.dispatch_event("h1", "drop", {"dataTransfer": tab.evaluate_handle(drop, "one.test\ntwo.test")})
    expect(tab.get_by_role("heading", level=1)).to_have_text("dropped.txt")
    tab.get_by_role("button", name="Start the sweep").press("Enter")
    expect(tab.locator("#notices")).to_contain_text("This job waits, since no worker is running")
    tab.get_by_role("button", name="Cancel").press("Enter")
    expect(tab.get_by_role("heading", level=1)).to_have_text("dropped.txt cancelled")
    for name in ("Jobs", "Watching", "Domains", "AI crawlers", "Dead letters"):
        tab.get_by_role("navigation").get_by_text(name).click()
        expect(tab.locator("#banner")).to_contain_text("No worker is running")
    cli.start("worker")
    expect(tab.locator("#banner")).to_have_text("")


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux limits another process")
def test_a_full_disk_shows_in_the_banner_and_no_site_is_blamed(tab, cli, sites):
    gate = []
    cli("submit", sites.add("slow.web.test", held(plain_site("slow.web.test"), gate)))
    server, url = cli.serve()
    link, limits = server.sign_in_link(), resource.prlimit(server.pid, resource.RLIMIT_FSIZE)
    wait_for(lambda: sites.hits)
    resource.prlimit(server.pid, resource.RLIMIT_FSIZE, (0, limits[1]))
    gate.append(True)
    tab.goto(link)
    tab.goto(f"{url}/ui/jobs/latest")
    expect(tab.locator("#banner")).to_contain_text("Work has paused")
    expect(tab.locator("#notices")).to_contain_text("This job waits, since work has paused")
    resource.prlimit(server.pid, resource.RLIMIT_FSIZE, limits)
    expect(tab.locator("h1 .badge")).to_have_text("done")
    expect(tab.locator("#banner")).to_have_text("")


def test_a_live_page_follows_a_sign_in_in_another_tab_under_the_new_name(tab, cli):
    tokens = {tenant: cli("token", "create", "--tenant", tenant).stdout.strip() for tenant in ("acme", "brio")}
    for tenant in tokens:
        cli("submit", cli.write(f"{tenant}.txt", ["one.test"]), "--tenant", tenant)
    _, url = cli.serve("--no-workers")
    tab.goto(f"{url}/?token={tokens['acme']}")
    expect(tab.locator("#jobs b")).to_have_text("acme.txt")
    other = tab.context.new_page()
    other.goto(f"{url}/?token={tokens['brio']}")
    expect(tab.locator("#jobs b")).to_have_text("brio.txt")
    assert tab.locator(".account span").inner_text() == "brio"
    other.get_by_role("button", name="Sign out").click()
    expect(tab.get_by_role("heading", level=1)).to_have_text("Sign in")


IMPATIENT_SERVER = """
from sitesweep.answers import browse, labels as known
from sitesweep.apps.cli import main
from sitesweep.apps.dashboard import domains, jobs, labels

browse.FIRST_STRETCH = browse.LONGEST_STRETCH = 3
domains.SECONDS = jobs.REASONS_AT_ONCE = 0
known.STRETCH, labels.SECONDS = 1, 0
main()
"""


def test_the_reasons_of_a_large_job_come_after_its_page(tab, cli, sites):
    cli("run", *plain_sites(sites, 1), sites.add("closed.web.test", {"*": Reply(status=403)}))
    process, url = cli.serve(program=["-c", IMPATIENT_SERVER])
    tab.goto(process.sign_in_link())
    with tab.expect_response(lambda response: "/ui/jobs/" in response.url) as first:
        tab.locator("main a[href^='/ui/jobs/']").first.click()
    expect(tab.locator("#troubles .reasons b")).to_have_text(["1"])
    expect(tab.locator(".working, [data-refresh]")).to_have_count(0)
    without_script = first.value.text()
    assert "ranked reasons" not in without_script
    assert "ranked reasons" in tab.request.get(url + links(without_script)["Show the reasons"]).text()


def test_a_long_search_is_finished_by_the_page(tab, cli, sites):
    domains = plain_sites(sites, 22)
    cli("run", *domains)
    process, url = cli.serve(program=["-c", IMPATIENT_SERVER])
    tab.goto(process.sign_in_link())
    tab.goto(f"{url}/ui/domains?search=1.web")
    expect(tab.locator("#found b")).to_have_text([domains[1], domains[11], domains[21]])
    expect(tab.locator("#onward")).to_have_text("")
    expect(tab.locator("#matches")).to_have_text("3 domains")
    tab.goto(f"{url}/ui/domains?search=nowhere")
    expect(tab.locator("#onward")).to_contain_text("domains match")


def test_the_script_brings_a_label_that_the_page_had_no_time_for(tab, cli, sites):
    *shops, paper = plain_sites(sites, 5)
    rows = ["site,sector", *(f"{shop},shop" for shop in shops), f"{paper},news"]
    cli("run", cli.write("sites.csv", rows), "--label-column", "sector")
    process, url = cli.serve(program=["-c", IMPATIENT_SERVER])
    tab.goto(process.sign_in_link())
    with tab.expect_response(f"{url}/ui/crawlers") as first:
        tab.goto(f"{url}/ui/crawlers")
    assert 'value="sector=news"' not in first.value.text()
    tab.get_by_label("sector").select_option("news")
    tab.get_by_role("button", name="Show").press("Enter")
    expect(tab.locator("#totals")).to_contain_text("of 1 gave a clear answer")
    expect(tab.get_by_label("sector")).to_have_value("sector=news")


SERVER_WITH_AN_OUTAGE = """
from pathlib import Path

from sitesweep.apps.cli import main
from sitesweep.backends.local.sqlite import SqliteDatabase
from sitesweep.core.errors import Outage

read = SqliteDatabase.read


async def unless_away(self, *statements):
    if Path("away").exists():
        raise Outage("away")
    return await read(self, *statements)


SqliteDatabase.read = unless_away
main()
"""


@pytest.mark.expects_errors("status of 503", "ERR_CONNECTION")
def test_a_page_names_an_outage_for_what_it_is_and_comes_back_after_it(tab, cli):
    process, url = cli.serve("--no-workers", program=["-c", SERVER_WITH_AN_OUTAGE])
    tab.goto(process.sign_in_link())
    (cli.folder / "away").touch()
    expect(tab.locator("#offline")).to_contain_text("The server cannot reach its storage")
    tab.goto(f"{url}/ui/domains")
    expect(tab.get_by_role("heading", level=1)).to_have_text("The server is in trouble")
    (cli.folder / "away").unlink()
    expect(tab.get_by_role("heading", level=1)).to_have_text("Domains")
    tab.goto(url)
    process.kill()
    expect(tab.locator("#offline")).to_contain_text("The server does not answer")
