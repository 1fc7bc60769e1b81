"""A migration from a domain's page, without a script."""

import csv
import io
import re
from collections import Counter

import pytest

from loopback.pages import html, urlset
from sitesweep.apps.dashboard import migration as migration_page
from sitesweep.contracts.migration import WORST_FIRST
from sitesweep.core.errors import Outage
from sitesweep.maintenance.forget import forget
from sitesweep.service import migration, migration_runs
from sitesweep.storage.tenant import Tenant
from tests.dashboard.reading import form, links, section, words
from tests.pages.listing import listing_site, numbered, path_of
from tests.pages.test_migration import MOVES, NEW_SITE, RESULTS

START, REFRESH = "Check the old URLs", {"X-Refresh": "1"}
SUMMARY = (
    "4 lost 3 sent to the home page 2 not to be indexed 2 redirected for now 1 unknown 4 redirected for good "
    "1 still there"
)


@pytest.fixture
async def old(rig, sites):
    domain = listing_site(sites, dict.fromkeys(MOVES, html()))
    await rig.sweep(domain)
    sites.hits.clear()
    return domain


@pytest.fixture
def staging(sites):
    return sites.add("staging.web.test", NEW_SITE)


@pytest.fixture
def in_steps(monkeypatch):
    monkeypatch.setattr(migration, "CALL_ROWS", 4)
    monkeypatch.setattr(migration_runs, "ROWS_IN_A_PIECE", 3)
    monkeypatch.setattr(migration_page, "ROWS_SHOWN", 5)


async def start(client, domain, **fields):
    page = await client.page(links(await client.page(f"/ui/domains/{domain}"))["Check a migration"])
    return await client.press(START, page, **fields)


async def to_the_end(client, page):
    while ">Go on<" in page:
        page = (await client.press("Go on", page)).text
    return page


async def table(client, page):
    paths = []
    while True:
        paths += map(path_of, re.findall(r'<td class="code">(\S+)', page))
        if "Next" not in links(page):
            return paths
        page = await client.page(links(page)["Next"])


async def download(client, page):
    path, fields = form(page, re.search(r">(Download [\w ]+)</button>", page)[1])
    file = await client.get(path, params=fields | {"format": "csv"})
    rows = list(csv.DictReader(io.StringIO(file.content.decode("utf-8-sig"))))
    return file.headers["content-disposition"], [(path_of(row["url"]), row["result"]) for row in rows]


async def test_many_steps_give_one_table_with_the_worst_first(sites, client, old, staging, in_steps):
    page = (await start(client, old, to=staging)).text
    assert "4 of about 17 old URLs so far. The rest are unknown." in words(page)
    name, rows = await download(client, page)
    assert (name.endswith('-incomplete.csv"'), len(rows)) == (True, 4)
    page = await to_the_end(client, page)
    assert f"Done: 17 old URLs. {SUMMARY}" in words(section(page, "summary"))
    name, rows = await download(client, page)
    assert ("incomplete" in name + page, dict(rows), len(rows)) == (False, RESULTS, len(RESULTS))
    assert rows == sorted(rows, key=lambda row: WORST_FIRST.index(row[1]))
    assert await table(client, page) == [path for path, _ in rows]
    lost = await client.page(links(page)["4 lost"])
    assert await table(client, lost) == [path for path, result in rows if result == "lost"]
    assert "HTTP 404. It does not exist" in words(lost)
    assert f'name="to" value="{staging}"' in page
    assert SUMMARY in await client.words(f"/ui/domains/{old}/migration")
    assert sites.paths(old) == []


async def test_only_a_refresh_of_a_live_page_asks_the_site(sites, client, signed_in, old, staging, in_steps):
    started, reader = await start(client, old, to=staging), await signed_in(read_only=True)
    asked = len(sites.hits)
    await client.page(started.url)
    await client.page(links(started.text)["Pause"], headers=REFRESH)
    seen = await reader.page(started.url, headers=REFRESH)
    assert (len(sites.hits), "Go on" in seen, START in seen, "data-refresh" in seen) == (asked, False, False, False)
    assert "8 of about 17" in await client.words(started.url, headers=REFRESH)


async def test_after_a_launch_an_earlier_sweep_has_the_old_urls(rig, sites, client, old):
    await rig.sweep(listing_site(sites, {"/new": html()}, NEW_SITE))
    newer, older = re.findall(r'<option value="([\w-]+)"[^>]*>Swept', await client.page(f"/ui/domains/{old}/migration"))
    assert "Done: 1 old URL. 1 still there" in words((await start(client, old, job=newer)).text)
    page = await to_the_end(client, (await start(client, old, job=older)).text)
    assert SUMMARY in words(section(page, "summary"))
    assert "on the live site: 1 still there" in words(section(page, "runs"))


async def test_a_url_in_several_sitemaps_counts_once_and_an_unread_one_is_told(rig, sites, client, in_steps):
    urls = [f"https://site.web.test:{sites.https_port}{path}" for path in numbered(6)]
    rules = "Sitemap: /more.xml\nSitemap: /none.xml\nUser-agent: *\nDisallow: /none"
    domain = listing_site(sites, numbered(6), {"/more.xml": urlset(urls[::-1])}, rules=rules)
    await rig.sweep(domain)
    page = await to_the_end(client, (await start(client, domain)).text)
    assert Counter(await table(client, page)) == Counter(list(numbered(6)))
    assert "may have had more URLs, since 1 of its sitemaps was not read whole" in words(page)


async def test_a_step_that_breaks_off_is_done_again(client, old, staging, in_steps, monkeypatch):
    page, save = (await start(client, old, to=staging)).text, Tenant.save

    async def fail_for_the_run(tenant, key, value):
        if "/runs/" in key:
            raise Outage("the store is away")
        return await save(tenant, key, value)

    with monkeypatch.context() as patched:
        patched.setattr(Tenant, "save", fail_for_the_run)
        await client.submit(f"/ui/domains/{old}/migration", 503, run=form(page, "Go on")[1]["run"])
    _, rows = await download(client, await to_the_end(client, page))
    assert sorted(rows) == sorted(RESULTS.items())


async def test_a_run_that_is_stopped_says_why_and_keeps_its_rows(rig, sites, client, old, in_steps):
    started = await start(client, old)
    await rig.sweep(listing_site(sites, {"/new": html()}))
    page = await client.page(started.url, headers=REFRESH)
    assert "It has stopped. The site's sitemaps have changed meanwhile" in words(page)
    assert ("data-refresh" in page, ">Try again<" in page, len(await table(client, page))) == (False, True, 4)


@pytest.mark.parametrize(
    ("typed", "said"),
    [
        ("typo.test", "typo.test cannot be reached; check its name"),
        ("https://a.test/new", "The new host cannot be used: it takes a host, without a path"),
        ("<b>no host</b>", ""),
        ("a" * 3000, "The new host cannot be used"),
    ],
)
async def test_a_wrong_host_is_refused_beside_what_was_typed(rig, client, old, typed, said):
    page = (await client.submit(f"/ui/domains/{old}/migration", 422, to=typed)).text
    assert re.search(f'role="alert">{said}', page)
    assert f'value="{typed.replace("<", "&lt;").replace(">", "&gt;")}"' in page
    assert await rig.keys("migrations/") == []


async def test_a_password_in_the_host_is_neither_kept_nor_shown(rig, client, old, staging):
    for host in (staging, "typo.test"):
        fields = {"check": await client.check(), "to": f"https://ann:hunter2@{host}"}
        assert "hunter2" not in (await client.post(f"/ui/domains/{old}/migration", data=fields)).text
    assert b"hunter2" not in b"".join([await rig.tenant.store.get(key) for key in await rig.keys("migrations/")])


async def test_a_site_with_no_urls_or_too_many_is_refused(rig, sites, client, old, monkeypatch):
    await rig.sweep(empty := sites.add("empty.web.test", {}))
    assert "lists no URL" in (await client.submit(f"/ui/domains/{empty}/migration", 422)).text
    monkeypatch.setattr(migration_runs, "MOST_URLS", 10)
    assert "takes up to 10 URLs" in (await client.submit(f"/ui/domains/{old}/migration", 413)).text


async def test_old_runs_go_and_all_go_with_their_domain(rig, sites, client, monkeypatch, clock):
    monkeypatch.setattr(migration_runs, "RUNS_KEPT", 2)
    await rig.sweep(domain := listing_site(sites, numbered(1)))
    runs = []
    for _ in range(3):
        clock.skip(1)
        runs.append((await start(client, domain)).url)
    assert [(await client.get(url)).status_code for url in runs] == [404, 200, 200]
    assert not any(runs[0].params["run"] in key for key in await rig.keys("migrations/"))
    await client.page(f"/ui/domains/{domain}/migration?run=../../x", 404)
    await forget(rig.tenant, domain)
    assert await rig.keys("migrations/") == []


@pytest.mark.parametrize("is_first_step", [True, False])
async def test_a_step_leaves_nothing_of_a_domain_that_is_forgotten_meanwhile(
    rig, client, old, in_steps, monkeypatch, is_first_step
):
    started = None if is_first_step else await start(client, old)

    async def step_beside_forget(*arguments):
        page = await migration.migration_step(*arguments)
        await forget(rig.tenant, old)
        return page

    monkeypatch.setattr(migration_runs, "migration_step", step_beside_forget)
    await client.submit(f"/ui/domains/{old}/migration", 404, run=started.url.params["run"] if started else "")
    assert await rig.keys("migrations/") == []


async def test_pruning_exports_removes_the_runs_that_have_ended_or_were_given_up(rig, client, old, in_steps, clock):
    ended, paused = await start(client, old), await start(client, old)
    await to_the_end(client, ended.text)
    await rig.client.prune(1)
    assert (await rig.client.prune(exports=True, dry_run=True)).exports == 1
    await client.page(ended.url)
    assert (await rig.client.prune(exports=True)).exports == 1
    assert [(await client.get(each.url)).status_code for each in (ended, paused)] == [404, 200]
    clock.skip(2 * 86_400)
    await rig.client.prune(exports=True)
    assert await rig.keys("migrations/") == []


async def test_a_damaged_run_does_not_keep_another_from_starting(rig, client, old):
    await start(client, old)
    (key,) = (key for key in await rig.keys("migrations/") if "/runs/" in key)
    await rig.tenant.store.put(key, b"{")
    assert "Done: 17 old URLs" in words((await start(client, old)).text)
