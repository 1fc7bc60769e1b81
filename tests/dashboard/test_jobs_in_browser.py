"""Naming, cancelling, following up and exporting a job, in Chromium."""

from playwright.sync_api import expect

from tests.rig import held, plain_site, plain_sites


def test_from_a_cancelled_job_to_an_audit_of_the_whole_list(tab, cli, sites):
    def press(name):
        tab.get_by_role("button", name=name, exact=True).click()

    def download(name):
        with tab.expect_download() as started:
            tab.get_by_role("link", name=name).click()
        return started.value.suggested_filename, started.value.path().read_text()

    gate, heading = [], tab.get_by_role("heading", level=1)
    slow = sites.add("slow.web.test", held(plain_site("slow.web.test"), gate))
    tab.goto(cli.serve()[0].sign_in_link())
    tab.get_by_label("Or paste domains").fill("\n".join(["", "", "not a domain", slow, *plain_sites(sites, 2)]))
    press("Check the list")
    expect(tab.get_by_role("cell", name="line 3")).to_be_visible()
    tab.get_by_label("Name of the job").fill("Tea shops")
    tab.get_by_label("Check listed pages").select_option("50 of each site")
    press("Start the sweep")
    expect(heading).to_have_text("Tea shops running")
    tab.go_back()
    tab.reload()
    tab.get_by_role("link", name="See its job").click()

    # A half-typed name outlives the page's updates.
    tab.get_by_text("Rename").click()
    tab.get_by_label("Name of the job").fill("Tea rooms")
    expect(tab.locator("#progress")).to_contain_text("2 of 3 domains")
    tab.get_by_label("Name of the job").press("Enter")
    expect(heading).to_have_text("Tea rooms running")
    press("Cancel")
    expect(tab.locator("#missing")).to_contain_text("incomplete")
    press("Export")
    expect(heading).to_have_text("Export urls.csv incomplete")
    assert download("Download urls.csv, incomplete")[0].endswith("-incomplete.csv")

    tab.get_by_role("link", name="See what is left").click()
    press("Sweep the rest")
    expect(heading).to_have_text("Tea rooms, the rest running")
    tab.get_by_role("link", name="an earlier job").click()
    expect(tab.locator("#family")).to_contain_text("1 to come")
    gate.append(True)
    expect(tab.locator("#family")).to_contain_text("3 of 3 domains with a result")
    expect(tab.get_by_role("button", name="Sweep the rest")).to_have_count(0)
    tab.get_by_label("Client").fill("Tea Ltd")
    tab.get_by_label("Client").press("Enter")
    expect(heading).to_have_text("Export audit.html done")
    name, audit = download("Download audit.html")
    assert ("incomplete" in name + audit, "<h1>Tea Ltd</h1>" in audit, audit.count("<section")) == (False, True, 3)
