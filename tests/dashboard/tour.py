"""The main pages in a browser, on https sites. It runs on one machine, on a fleet and on the Worker."""

import json

import httpx
from playwright.sync_api import expect

from loopback.pages import urlset
from loopback.sites import Reply
from tests.pages.listing import listing_site, numbered
from tests.rig import page_urls, plain_site, plain_sites, wait_for
from tests.webhooks.receiving import TOKEN, Receiver

HOST = "paper.web.test"


class Tour:
    def __init__(self, tab, sites, url, token, schedule=lambda: None):
        """`schedule` starts polls and deliveries, where the server does not do so by itself."""
        self.tab, self.sites, self.url, self.token, self.schedule = tab, sites, url, token, schedule
        self.pages = plain_site(HOST) | {"/map.xml": urlset([*page_urls(HOST), f"https://{HOST}/admin"])}
        self.paper = sites.add(HOST, {"*": lambda hit: self.pages.get(hit.path, Reply(status=404))})
        self.down = sites.add("z-down.web.test", {"*": Reply(status=503)})
        (self.shop,) = plain_sites(sites, 1)

    def take(self):
        self.sign_in()
        self.sweep_twice()
        self.read_a_domain()
        self.download_audits()
        self.follow_up()
        self.watch()
        self.check_a_migration()
        self.sign_out()

    def open(self, name):
        self.tab.get_by_role("navigation").get_by_text(name).click()

    def press(self, name):
        self.tab.get_by_role("button", name=name, exact=True).click()

    def follow(self, name):
        self.tab.get_by_role("link", name=name).first.click()

    def download(self, name):
        with self.tab.expect_download() as download:
            self.follow(name)
        return download.value.path().read_text(encoding="utf-8-sig")

    def scheduled_until(self, condition):
        wait_for(lambda: condition() or (self.schedule(), self.tab.wait_for_timeout(200), False)[-1])

    def sign_in(self):
        self.tab.goto(f"{self.url}/ui/domains?outcome=failed")
        self.tab.get_by_label("Token").fill(self.token)
        self.press("Sign in")
        expect(self.tab.get_by_label("Outcome")).to_have_value("failed")

    def give_the_list(self):
        self.open("Jobs")
        rows = ["site,sector", f"{self.paper},news", f"{self.shop},shop", f"{self.down},shop"]
        self.tab.get_by_label("Drop a file").set_input_files(
            {"name": "sites.csv", "mimeType": "text/csv", "buffer": "\n".join(rows).encode()}
        )
        self.press("Check the list")
        self.tab.get_by_label("sector", exact=True).check()
        self.press("Check again")

    def sweep_twice(self):
        tab = self.tab
        self.give_the_list()
        self.press("Start the sweep")
        expect(tab.get_by_role("heading", level=1)).to_have_text("sites.csv done")
        expect(tab.locator("#progress .figure b")).to_have_text(["2", "0", "1", "7"])
        self.pages["/robots.txt"] += "\nUser-agent: GPTBot\nDisallow: /\n"
        self.press("Sweep all again")
        expect(tab.get_by_role("heading", level=1)).to_have_text("sites.csv, again done")
        self.job_page = tab.url
        self.open("AI crawlers")
        expect(tab.get_by_role("img", name="A line chart")).to_be_visible()
        rows = [row.split(",") for row in self.download("Download the trend").splitlines()]
        share = rows[0].index("share")
        assert [float(row[share]) for row in rows if "GPTBot" in row] == [0, 0.5]

    def read_a_domain(self):
        tab = self.tab
        self.open("Domains")
        tab.get_by_label("Name").fill(f"https://{self.paper}/page/1")
        self.press("Search")
        expect(tab.locator("#matches")).to_have_text("1 domain")
        self.follow(self.paper)
        expect(tab.locator("main h2").nth(2)).to_have_text("History")
        expect(tab.locator("#problems details[open]").first).to_contain_text("Fix:")
        expect(tab.locator("#crawlers li").first).to_have_text("blocked everywhere GPTBot")
        expect(tab.locator("#changes")).to_contain_text("allowed in part → blocked GPTBot")
        self.domain_page = tab.url
        self.follow("Browse its URLs")
        expect(tab.locator("#found tr")).to_have_count(4)
        tab.get_by_label("Part of a URL").fill("page/2")
        self.press("Search")
        expect(tab.locator("#found .code")).to_have_text([f"https://{HOST}/page/2"])

    def download_audits(self):
        def named(audit):
            return [domain for domain in (self.paper, self.shop, self.down) if domain in audit]

        self.tab.goto(self.domain_page)
        with self.tab.expect_download() as download:
            self.press("Download the audit")
        assert named(download.value.path().read_text()) == [self.paper]
        self.follow("sector: news")
        for wanted in ([self.paper], [self.paper, self.shop, self.down]):
            self.press("Prepare the audit")
            assert named(self.download("Download audit.html")) == wanted
            self.tab.goto(self.job_page)

    def follow_up(self):
        tab = self.tab
        self.press("Sweep the failed ones again")
        expect(tab.get_by_role("heading", level=1)).to_have_text("sites.csv, the failed ones again done, none reached")
        expect(tab.locator("#family")).to_contain_text("3 domains: 2 ok, 1 failed")
        tab.get_by_label("Table").select_option("Domains")
        self.press("Export")
        rows = self.download("Download domains.csv").splitlines()[1:]
        assert [row.split(",")[0] for row in rows] == [self.paper, self.shop, self.down]

    def check_a_migration(self):
        tab, old = self.tab, listing_site(self.sites, numbered(300), host="old.web.test")  # over one step of a Worker's
        self.open("Jobs")
        tab.get_by_label("Or paste domains").fill(old)
        self.press("Check the list")
        self.press("Start the sweep")
        expect(tab.get_by_role("heading", level=1)).to_contain_text("done")
        tab.goto(f"{self.url}/ui/domains/{old}/migration")
        tab.get_by_label("The new host").fill(self.sites.add("new.web.test", numbered(299)))
        self.press("Check the old URLs")
        expect(tab.locator("#counts .figure")).to_have_text(["1lost", "299still there"], timeout=60_000)
        with tab.expect_download() as download:
            self.press("Download all")
        rows = download.value.path().read_text(encoding="utf-8-sig").splitlines()
        assert rows[1].startswith(f"https://{old}/p/299,lost")

    def watch(self):
        tab, receiver = self.tab, Receiver(self.sites)
        self.give_the_list()
        self.press("See what would be watched")
        self.press("Start watching")
        expect(tab.get_by_role("status")).to_have_text("Watching 3 more sources.")
        self.scheduled_until(lambda: tab.locator("#states .figure").all_inner_texts() == ["1\nfailing", "2\nhealthy"])
        expect(tab.locator("#sources td b")).to_have_text([self.down, self.paper, self.shop])
        tab.locator("#filters").get_by_label("sector").select_option("shop")
        self.press("Filter")
        tab.get_by_label("All that match").check()
        self.press("Change…")
        tab.get_by_label("Shortest wait").select_option("1 hour")
        self.press("Save the changes")
        expect(tab.locator("#sources td.whole")).to_have_text(["Every 1 hour to 1 day"] * 2)
        self.follow(self.shop)
        expect(tab.locator("#files")).to_contain_text("/map.xml")
        expect(tab.locator("#stories li")).to_have_count(3)
        self.press("Stop watching")
        expect(tab.get_by_role("heading", level=1)).to_have_text(f"{self.shop} stopped")

        tab.goto(f"{self.url}/ui/webhooks")
        tab.get_by_label("Its name").fill("Index")
        tab.get_by_label("Its URL").fill(receiver.url)
        tab.get_by_label("New URLs", exact=True).check()
        self.press("Add the webhook")
        secret = tab.locator("#secret").inner_text()
        self.press("Send a test")
        expect(tab.get_by_role("status")).to_have_text("The test was delivered.")
        assert (len(receiver.verified(secret)), TOKEN in tab.content(), secret in tab.content()) == (1, False, False)
        expect(tab.locator("#webhooks .badge")).to_have_text("test passed")

        tab.goto(f"{self.url}/ui/feed")
        story = f"https://{self.paper}/story"
        self.pages["/map.xml"] = urlset([story])
        sooner, bearer = {"domains": [self.paper], "every": 1}, {"Authorization": f"Bearer {self.token}"}
        httpx.post(f"{self.url}/watches", json=sooner, headers=bearer, timeout=60).raise_for_status()
        self.scheduled_until(lambda: story in tab.locator("#feed").inner_text() and len(receiver.hits) > 1)
        assert [event["url"] for event in json.loads(receiver.hits[1].body)["events"]] == [story]
        tab.locator("#filters").get_by_label("Events").select_option("Gaps")
        self.press("Filter")
        expect(tab.locator("#feed")).to_contain_text("No events match.")
        tab.goto(f"{self.url}/ui/webhooks")
        expect(tab.locator("#webhooks .badge")).to_have_text("delivering")
        self.press("Remove")
        expect(tab.get_by_role("status")).to_have_text("The webhook is removed.")
        expect(tab.locator("#webhooks li")).to_have_count(0)

    def sign_out(self):
        cookies = self.tab.context.cookies()
        self.press("Sign out")
        expect(self.tab.get_by_role("heading", level=1)).to_have_text("Sign in")
        self.tab.context.add_cookies(cookies)
        self.tab.goto(self.job_page)
        expect(self.tab.get_by_role("alert")).to_have_text("Your sign-in has ended or expired.")


def take_the_tour(tab, cli, sites):
    token = cli("token", "create").stdout.strip()
    Tour(tab, sites, cli.serve("--shortest-every", 1)[1], token).take()
