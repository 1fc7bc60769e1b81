"""A job's family on its page, and exports and audits that say what they lack."""

import csv
import io
import re

import openpyxl
import pytest

from loopback.pages import urlset
from loopback.sites import Reply
from sitesweep.apps.dashboard import jobs as jobs_page
from sitesweep.formats.problems import advice_for
from tests.dashboard.reading import form, last_part, links, section, words
from tests.pipeline.test_follow_ups import advance, cancelled_job, follow_up, start_again
from tests.rig import page_urls, plain_site, plain_sites

WHOLE = {"whole-list": "yes"}


def offers(page):
    return re.findall(r">(Sweep (?:the|all)[^<]*)</button>", page)


async def exported(rig, client, page, button="Export", /, **fields):
    """Gives the export's page, and its download."""
    fields = {"table": "domains", "format": "csv"} | fields if button == "Export" else fields
    job = await rig.finish(last_part(await client.press(button, page, **fields)), roles=["export"])
    return await client.page(f"/ui/jobs/{job.job_id}"), await client.get(f"/ui/exports/{job.job_id}")


async def test_a_job_offers_only_what_its_follow_ups_have_left(rig, client):
    first = await cancelled_job(rig, total=6, swept=2, dead=1)
    path = f"/ui/jobs/{first}"
    before, stale = await client.page(path), await client.page(path)
    assert offers(before) == ["Sweep the rest", "Sweep the given-up ones again"]
    second = last_part(await client.press("Sweep the rest", before))
    assert offers(await client.page(path)) == []
    refused = await client.press("Sweep the given-up ones again", before)
    assert (last_part(refused), "Nothing was started" in refused.text) == (second, True)
    await advance(rig, second, swept=2)
    await rig.client.cancel(second)
    page = await client.page(path)
    assert "4 of 6 domains with a result" in words(section(page, "family"))
    assert len((await client.page(links(page)["download their names"])).split()) == 1
    assert links(page)["list.txt, the rest"] == f"/ui/jobs/{second}"
    await follow_up(rig, first, "rest")
    assert "no such domain is left" in (await client.press("Sweep the rest", stale)).text
    await follow_up(rig, first, "dead")
    for page in (await client.page(path), await client.page(f"/ui/jobs/{second}")):
        assert (offers(page), "unswept" in page, "incomplete" in page) == (["Sweep all again"], False, False)
    assert "cancelled 3 follow-ups" in await client.words("/")


async def test_jobs_that_the_command_or_the_api_started_are_known(rig, sites, client):
    first = await cancelled_job(rig)
    second = await start_again(rig)
    page = await client.page(f"/ui/jobs/{first}")
    assert (offers(page), f"member-{second.job_id}" in page) == (["Sweep all again"], True)
    sites.add("s0.web.test", {"*": Reply(status=503)})
    third = await start_again(rig)
    assert "Sweep the failed ones again" in offers(await client.page(f"/ui/jobs/{third.job_id}"))
    fourth = await start_again(rig)
    page = await client.page(f"/ui/jobs/{third.job_id}")
    assert (offers(page), links(page)["See the later job"]) == (["Sweep all again"], f"/ui/jobs/{fourth.job_id}")


async def test_a_large_family_is_counted_after_its_page(rig, client, monkeypatch):
    monkeypatch.setattr(jobs_page, "VISITS_AT_ONCE", 0)
    first = await cancelled_job(rig)
    await follow_up(rig, first, "rest")
    page = await client.page(f"/ui/jobs/{first}")
    assert ("Counting what is left" in page, offers(page)) == (True, [])
    for counted in (
        client.page(links(page)["Count it now"]),
        client.page(f"/ui/jobs/{first}", headers={"X-Refresh": "1"}),
    ):
        assert "5 of 5 domains with a result" in await counted


@pytest.mark.parametrize(
    ("state", "said", "in_audit"),
    [
        ("running", "the sweep was still running, with 3 domains to come", "with 3 domains still to come"),
        ("cancelled", "the sweep was cancelled, which left 3 domains unswept", "which left out 3 domains"),
        ("given up", "Sitesweep gave up on 3 domains", "It leaves out 3 domains"),
        ("follow-up", "this is a follow-up alone, which swept only a part of its list.", "not the whole list"),
    ],
)
async def test_an_incomplete_file_says_so_for_good_and_is_not_green(rig, client, state, said, in_audit):
    job_id = await advance(rig, await rig.submit(plain_sites(rig.sites, 5)), swept=2, dead=3 * (state == "given up"))
    if state in ("cancelled", "follow-up"):
        await rig.client.cancel(job_id)
    if state == "follow-up":
        job_id = (await follow_up(rig, job_id, "rest")).job_id
    own = await client.page(f"/ui/jobs/{job_id}")
    assert ('id="missing"' in own) == (state != "follow-up")
    for button in ("Export", "Prepare the audit"):
        page, file = await exported(rig, client, own, button)
        assert (f"Incomplete: {said}" in words(page), "badge done" in page) == (True, False)
        assert "-incomplete." in file.headers["content-disposition"]
    assert "This audit is incomplete." in file.text and in_audit in words(file.text)
    await rig.client.cancel(job_id)
    assert said in await client.words(file.url.path.replace("exports", "jobs"))
    assert (await client.page("/")).count('partial">incomplete') == 2


async def test_the_whole_list_is_exported_and_audited_for_a_client(rig, client):
    second = await follow_up(rig, await cancelled_job(rig), "rest")
    own = await client.page(f"/ui/jobs/{second.job_id}")
    page, file = await exported(rig, client, own, **WHOLE)
    assert "done Of list.txt with its follow-ups : 5 rows" in words(page)
    assert "incomplete" not in file.headers["content-disposition"]
    assert "Of list.txt, the rest : 3 rows" in words((await exported(rig, client, own))[0])
    page, file = await exported(rig, client, own, "Prepare the audit", client="Tea & <Co>", **WHOLE)
    assert "for Tea & <Co>: 5 sites" in words(page)
    assert ("<h1>Tea &amp; &lt;Co&gt;</h1>" in file.text, "incomplete" in file.text) == (True, False)
    path, fields = form(own, "Prepare the audit")
    assert (
        "name cannot be used: it may have up to 100"
        in (await client.submit(path, 422, client="x" * 101, **fields)).text
    )
    audit = f"/ui/domains/{plain_sites(rig.sites, 1)[0]}/audit"
    assert "<h1>Tea Ltd</h1>" in await client.page(audit, params={"client": "Tea Ltd"})
    await client.page(audit, 422, params={"client": "a\nb"})


async def test_a_job_checks_pages_when_it_starts_or_afterwards(rig, sites, client):
    listed = urlset(page_urls(f"a.web.test:{sites.https_port}"))
    domain = sites.add("a.web.test", plain_site("a.web.test") | {"/map.xml": listed})
    preview = (await client.submit("/ui/lists", domains=domain)).text
    held = await client.press("Start the sweep", preview, start="sweep", pages="50", sitemaps="none")
    assert ("can check none" in held.text, await rig.tenant.jobs.newest(1)) == (True, [])
    path, fields = form(preview, "Start the sweep")
    assert "cannot be used" in (await client.submit(path, 422, start="sweep", pages="many", **fields)).text
    plain = await rig.finish(last_part(await client.press("Start the sweep", preview, start="sweep")))
    afterwards = await client.press("Sweep and check pages", await client.page(f"/ui/jobs/{plain.job_id}"), pages="all")
    await rig.finish(last_part(afterwards))
    at_once = await client.press("Start the sweep", preview, start="sweep", pages="50")
    for job_id in map(last_part, (afterwards, at_once)):
        await rig.finish(job_id)
        assert [row["status"] for row in await rig.rows("pages", job=job_id)] == [404] * 3
        assert "Sweep and check pages" not in await client.page(f"/ui/jobs/{job_id}")


async def test_problems_come_with_their_meaning_and_fix(rig, sites, client):
    site = plain_site("a.web.test") | {"/robots.txt": "User-agent: *\nDisallow: /page/1\nSitemap: /map.xml"}
    own = await client.page(f"/ui/jobs/{(await rig.sweep(sites.add('a.web.test', site))).job_id}")
    _, file = await exported(rig, client, own, table="problems", format="xlsx")
    header, *rows = openpyxl.load_workbook(io.BytesIO(file.content)).active.values
    advice = advice_for("blocked-url")
    assert header[-2:] == ("meaning", "fix")
    assert [row[-2:] for row in rows if row[1] == "blocked-url"] == [(advice.title, advice.fix)]


async def test_a_pruned_file_is_not_offered(rig, sites, client):
    own = await client.page(f"/ui/jobs/{(await rig.sweep(*plain_sites(sites, 1))).job_id}")
    _, file = await exported(rig, client, own)
    assert "Download" in links(await client.page("/"))
    await rig.client.prune(None, exports=True)
    page = await client.page(file.url)
    assert ("has been removed" in page, "Download" in page, "badge done" in page) == (True, False, False)
    assert links(page)["Start another"].endswith("#export")
    assert "Download" not in links(await client.page("/"))


async def test_letters_offer_only_what_can_be_done(rig, client):
    job_id = await cancelled_job(rig, dead=1)
    letters = await client.page(links(await client.page(f"/ui/jobs/{job_id}"))["See its dead letters"])
    assert (">Replay" in letters, links(letters)["That job's page"]) == (False, f"/ui/jobs/{job_id}")
    assert "There are none of this job" in (await client.press("Delete all", letters)).text
    page = await client.page(f"/ui/jobs/{job_id}")
    assert ("dead-letters?job" in page, "Sweep the given-up ones again" in page) == (False, True)


async def test_jobs_are_named(rig, sites, client):
    one, two = plain_sites(sites, 2)
    preview = (await client.submit("/ui/lists", domains=f"{one}\n{two}")).text
    unnamed = await client.press("Start the sweep", preview, start="sweep")
    assert (f"<h1>{one} and 1 more " in unnamed.text, "pasted.txt" in unnamed.text) == (True, False)
    await rig.finish(last_part(unnamed))
    named = await client.press("Start the sweep", preview, start="sweep", name="<b>Tea</b>")
    assert "<h1>&lt;b&gt;Tea&lt;/b&gt; " in named.text
    await rig.client.cancel(last_part(named))
    rest = await client.press("Sweep the rest", await client.page(named.url))
    assert "<h1>Coffee, the rest " in (await client.press("Save the name", rest.text, name=" Coffee ")).text
    assert "<h1>Coffee " in await client.page(named.url)
    assert "up to 100 characters" in (await client.submit(f"{named.url.path}/name", 422, name="x" * 101)).text


async def test_every_rejected_row_can_be_downloaded_with_the_line_it_was_pasted_on(rig, sites, client):
    lines = ["", "", *plain_sites(sites, 1), *(f"=no domain {number}" for number in range(130))]
    preview = (await client.submit("/ui/lists", domains="\r\n".join(lines))).text
    job = await rig.finish(last_part(await client.press("Start the sweep", preview, start="sweep")))
    for page in (preview, await client.page(f"/ui/jobs/{job.job_id}")):
        assert ("line 4 =no domain 0" in words(page), "sitesweep seeds" in page) == (True, False)
        rows = list(csv.reader((await client.page(links(page)["Download them all"])).splitlines()))
        assert (len(rows), rows[-1][:2]) == (131, ["line 133", "'=no domain 129"])
    await rig.tenant.store.put(job.first_file, b"other.test")
    assert "has been changed or removed" in await client.page(links(page)["Download them all"], 404)


async def test_a_sheet_without_the_chosen_column_is_swept_and_told_of(rig, sites, client):
    one, two = plain_sites(sites, 2)
    book, file = openpyxl.Workbook(), io.BytesIO()
    sheets = {"Clients": [("Ours", "Theirs"), (one, "rival.test")], "Leads": [("Website",), (two,)]}
    for name, rows in (sheets | {"Notes": [("Who", "Says"), ("ann", "a.b"), *[("bob", "hello")] * 5]}).items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(file)
    unclear = await client.submit("/ui/lists", files={"file": ("sites.xlsx", file.getvalue())})
    preview = (await client.press("Check again", unclear.text, column="Ours")).text
    assert "2 domains understood 0 duplicates, swept once 0 rows rejected" in words(preview)
    job = await rig.finish(last_part(await client.press("Start the sweep", preview, start="sweep", column="Ours")))
    assert job.domains.ok == 2
    for page in (unclear.text, preview, await client.page(f"/ui/jobs/{job.job_id}")):
        assert "--column" not in page
    for text in (words(preview), words(page)):
        assert 'Sheet "Leads": it has no column "Ours", so its domains are taken from "Website".' in text
        assert ('Sheet "Notes": skipped' in text, "rejected row" in text) == (True, False)


async def test_reasons_and_labels_are_in_words(rig, client):
    job = await rig.sweep("nowhere.test", labels={"team": "a"})
    export = await client.submit("/ui/exports", table="urls", job=job.job_id, reason="dns-not-found", label="team=a")
    for text in (await client.words(f"/ui/jobs/{job.job_id}"), words(export.text), await client.words("/")):
        assert ("dns-not-found" in text, "team=a" in text, "The name does not exist" in text) == (False, False, True)


async def test_a_domain_that_is_swept_again_keeps_its_spelling_in_the_title(rig, sites, client):
    await rig.sweep(domain := sites.add("xn--bcher-kva.web.test", {}))
    again = await client.press("Sweep again", await client.page(f"/ui/domains/{domain}"))
    assert f"<h1>bücher.web.test:{sites.https_port}, again " in again.text
