"""Lists, jobs and exports: what their pages say, and the next step that they offer."""

import re
from codecs import BOM_UTF8

import pytest

from loopback.sites import Reply
from sitesweep.apps.dashboard import job_wording
from sitesweep.contracts.messages import CONTRACTS
from sitesweep.queueing.delivery import dead_letter
from sitesweep.storage.ledger.deployment import worker_reports
from tests.dashboard.reading import form, last_part, links, words
from tests.pipeline.test_delivery import run, take_all
from tests.rig import held, plain_site, plain_sites, until


async def with_queued_domains(rig, count, **options):
    job_id = await rig.submit(plain_sites(rig.sites, count), **options)
    await run(rig, "seed", *await take_all(rig, "seed"))
    return job_id, await take_all(rig, "domain")


@pytest.mark.parametrize(
    ("dead", "badge", "figures"),
    [
        (6, 'failed">all given up', "0 of 6 domains with a result"),
        (2, 'partial">done, 2 given up', "4 of 6 domains with a result"),
    ],
)
async def test_domains_that_were_given_up_are_counted_and_swept_again(rig, client, dead, badge, figures):
    job_id, messages = await with_queued_domains(rig, 6)
    for message in messages[:dead]:
        await dead_letter(rig.services, CONTRACTS["domain"], message, "a bug")
    await rig.services.queue.send("domain", messages[dead:])
    await rig.finish(job_id)
    page = await client.page(f"/ui/jobs/{job_id}")
    assert badge in page and badge in await client.page("/")
    assert figures in words(page)
    counts = dict(pair[::-1] for pair in re.findall(r"(\d+) (ok|partial|failed|given up)[:,]", words(page)))
    assert counts == {"ok": str(6 - dead), "partial": "0", "failed": "0", "given up": str(dead)}
    again = await rig.finish(last_part(await client.press("Sweep the given-up ones again", page)))
    assert (again.domains.total, again.domains.ok) == (dead, dead)


async def test_sites_are_called_slow_only_while_workers_are_at_work(rig, sites, client, clock):
    job_id = await rig.submit([sites.add("slow.web.test", held(plain_site("slow.web.test"), []))])
    clock.skip(60)
    text = await client.words(f"/ui/jobs/{job_id}")
    assert ("This job waits, since no worker is running" in text, "slow" in text) == (True, False)
    async with rig.working():
        await until(lambda: sites.hits)
        clock.skip(31)

        async def is_said():
            return await worker_reports(rig.services.database) and "may be slow" in await client.page(
                f"/ui/jobs/{job_id}"
            )

        await until(is_said)


async def test_a_job_shows_its_options_and_counts_no_urls_that_were_not_asked_for(rig, sites, client):
    job = await rig.sweep(*plain_sites(sites, 1), sitemaps="none", also=["llms.txt"], labels={"team": "a"})
    text = await client.words(f"/ui/jobs/{job.job_id}")
    assert "Collects: robots.txt only; also llms.txt; labelled team: a." in text
    assert ("1 ok: robots.txt read" in text, "URLs found" in text) == (True, False)
    assert "not asked for" in await client.words("/")


async def test_a_list_that_is_running_with_other_options_is_not_started(rig, sites, client):
    async def start(**options):
        preview = await client.submit("/ui/lists", domains="\n".join(plain_sites(sites, 2)))
        return await client.press("Start the sweep", preview.text, start="sweep", **options)

    first = await start()
    assert (await start()).url == first.url
    refused = await start(sitemaps="none")
    assert "Nothing was started" in refused.text
    assert links(refused.text)["that job"] == first.url.path
    await rig.finish(last_part(first))
    second = await client.press("Start the sweep", refused.text, start="sweep", sitemaps="none")
    assert "robots.txt only" in words(second.text)


async def test_two_presses_sweep_again_once_and_the_repeat_names_its_original(rig, sites, client):
    job = await rig.sweep(*plain_sites(sites, 2))
    page = await client.page(f"/ui/jobs/{job.job_id}")
    first = await client.press("Sweep all again", page)
    await rig.finish(last_part(first))
    assert (await client.press("Sweep all again", page)).url == first.url
    assert "list.txt, again" in words(first.text)
    assert links(first.text)["an earlier job"] == f"/ui/jobs/{job.job_id}"
    assert (await client.press("Sweep all again", await client.page(f"/ui/jobs/{job.job_id}"))).url != first.url


async def test_the_rest_of_a_cancelled_job_is_listed_and_swept(rig, client):
    job_id, messages = await with_queued_domains(rig, 5, labels={"team": "a"})
    await rig.services.queue.send("domain", messages[:2])

    async def has_two():
        return (await rig.tenant.jobs.get(job_id)).domains.ok == 2

    async with rig.working():
        await until(has_two)
    rest = sorted({*plain_sites(rig.sites, 5)} - {row["domain"] for row in await rig.rows("domains")})
    page = (await client.submit(f"/ui/jobs/{job_id}/cancel")).text
    assert "left 3 domains unswept" in words(page)
    assert (await client.page(links(page)["Download their names"])).split() == rest
    again = await rig.finish(last_part(await client.press("Sweep the rest", page)))
    rows = await rig.rows("domains", job=again.job_id)
    assert [(row["domain"], row["labels"]) for row in rows] == [(domain, {"team": "a"}) for domain in rest]


async def test_partial_domains_are_swept_again_by_themselves(rig, sites, client):
    partial = sites.add("part.web.test", plain_site("part.web.test") | {"/map.xml": Reply(status=500)})
    job = await rig.sweep(partial, sites.add("down.web.test", {"*": Reply(status=503)}), *plain_sites(sites, 1))
    started = await client.press("Sweep the partial ones again", await client.page(f"/ui/jobs/{job.job_id}"))
    again = await rig.finish(last_part(started))
    assert [row["domain"] for row in await rig.rows("domains", job=again.job_id)] == [partial]


async def test_an_export_names_its_source_and_rows_and_only_its_download_is_marked_for_excel(rig, sites, client):
    job = await rig.sweep(*plain_sites(sites, 2), labels={"city": "Zürich"})
    started = await client.press("Export", await client.page(f"/ui/jobs/{job.job_id}"), table="urls", format="csv")
    export = await rig.finish(last_part(started))
    assert re.search(r"urls.csv of list.txt \S+ done Export, 6 rows", await client.words("/"))
    download = await client.get(f"/ui/exports/{export.job_id}")
    plain = await client.get(f"/exports/{export.job_id}/download", headers={"Authorization": f"Bearer {client.token}"})
    assert download.content == BOM_UTF8 + plain.content
    assert int(download.headers["content-length"]) == len(download.content)
    assert (await client.get("/ui/report?format=csv")).content.startswith(BOM_UTF8)
    lines = await rig.finish(last_part(await client.submit("/ui/exports", table="urls", format="txt")))
    assert (await client.get(f"/ui/exports/{lines.job_id}")).content.startswith(b"https://")


async def test_the_preview_says_when_it_cuts_and_takes_a_limit_on_urls(rig, sites, client):
    rows = [*plain_sites(sites, 1), *(f"not a domain {number}" for number in range(130))]
    preview = (await client.submit("/ui/lists", domains="\n".join(rows))).text
    assert "These are the first 100 of 130" in words(preview)
    path, fields = form(preview, "Start the sweep")
    refused = await client.post(path, data=fields | {"start": "sweep", "maxUrls": "many"})
    assert "The limit on URLs cannot be used: it must be a whole number" in words(refused.text)
    job = await rig.finish(last_part(await client.press("Start the sweep", preview, start="sweep", maxUrls="2")))
    assert job.urls == 2


async def test_a_format_that_is_not_installed_is_not_offered(rig, sites, client, monkeypatch):
    await rig.sweep(*plain_sites(sites, 1))
    assert "Parquet" in await client.page("/ui/domains")
    monkeypatch.setattr(job_wording, "is_available", lambda name: name != "parquet")
    assert "Parquet" not in await client.page("/ui/domains")


async def test_a_job_says_that_it_is_pruned_and_repeats_no_part_as_the_whole(rig, client):
    domains = plain_sites(rig.sites, 2)
    path = f"/ui/jobs/{(await rig.sweep(*domains)).job_id}"
    before = await client.page(path)
    await rig.sweep(domains[0])
    await rig.client.prune(1)
    text = await client.words(path)
    assert "Some of this job's results have been pruned" in text and "Sweep all again" not in text
    address, fields = form(before, "Sweep all again")
    assert "give the list again" in words((await client.submit(address, 409, **fields)).text)
    export = last_part(await client.press("Export", before, table="urls", format="txt"))
    await rig.finish(export)
    assert "Incomplete: some of that job's results" in await client.words(f"/ui/jobs/{export}")
    await rig.sweep(domains[1])
    await rig.client.prune(1)
    text = await client.words(path)
    assert "This job's results have been pruned" in text and "Export" not in text


@pytest.mark.parametrize(
    ("options", "meaning", "note"),
    [
        ({"max_urls": 2}, "read as far as asked", "may list more URLs"),
        ({"sitemaps": "none"}, "robots.txt read", "no sitemaps"),
    ],
)
async def test_a_job_with_limits_does_not_pass_for_a_whole_read(rig, client, options, meaning, note):
    page = await client.page(f"/ui/jobs/{(await rig.sweep(*plain_sites(rig.sites, 1), **options)).job_id}")
    assert f"1 ok: {meaning}" in words(page)
    export = last_part(await client.press("Export", page, table="urls", format="txt"))
    await rig.finish(export)
    assert note in await client.words(f"/ui/jobs/{export}")


async def test_a_row_whose_domain_is_kept_is_rejected_only_in_part(client):
    preview = await client.submit("/ui/lists", domains="http://ann:secret@a.test/\nb.test")
    assert "1 row rejected, wholly or in part" in words(preview.text)


async def test_the_longest_label_can_be_exported_by(rig, client):
    await rig.sweep("domain,note", f"{plain_sites(rig.sites, 1)[0]},{'x' * 300}", label_columns=["note"])
    (row,) = await rig.rows("domains")
    started = await client.submit("/ui/exports", table="urls", format="txt", label=f"note={row['labels']['note']}")
    assert (await rig.finish(last_part(started))).rows == 3
