"""A domain's one history, of sweeps and polls, and what else its page shows of a watch."""

import re

import pytest

from loopback.pages import index, urlset
from loopback.sites import Reply
from sitesweep.watching import domain_history
from tests.dashboard.reading import last_part, links, section, words
from tests.rig import plain_site
from tests.watch.conftest import site  # noqa: F401
from tests.watch.watching import DAY, HOST, HOUR
from tests.webhooks.receiving import new_url, publish


def shown(moment):
    return f"{moment.day} {moment:%b %Y, %H:%M} UTC"


async def history(client, domain):
    return section(await client.page(f"/ui/domains/{domain}"), "history")


async def test_sweeps_and_polls_are_in_one_order_with_removed_urls(rig, client, site, clock):  # noqa: F811
    site.pages |= plain_site(HOST) | {"/map.xml": urlset(map(site.url, "ab"))}
    await rig.sweep(site.domain)
    clock.skip(HOUR)
    await site.start({})
    assert "What their first read found counts as old" in await history(client, site.domain)
    site.pages["/map.xml"] = urlset([site.url("a")])
    await site.poll(DAY)
    await site.poll(DAY)
    await rig.finish(last_part(await client.press("Sweep again", await client.page(f"/ui/domains/{site.domain}"))))
    site.pages["/map.xml"] = urlset(map(site.url, "ac"))
    await site.poll(DAY)
    text = words(await history(client, site.domain))
    gone, new = f"removed {site.url('b')}", site.url("c")
    assert re.findall("|".join(["Swept", "1 removed, 0 added", gone, new]), text) == [
        *(new, "Swept", "1 removed, 0 added"),
        *(gone, "Swept"),
    ]


@pytest.mark.parametrize("order", ["poll first", "sweep first"])
async def test_what_a_poll_and_a_sweep_both_saw_is_listed_once(rig, client, site, clock, order):  # noqa: F811
    site.pages |= plain_site(HOST) | {"/map.xml": urlset(map(site.url, ["kept", "gone"]))}
    await rig.sweep(site.domain)
    clock.skip(HOUR)
    await site.start({})
    site.pages["/map.xml"] = urlset(map(site.url, ["kept", "fresh"]))
    site.pages["/robots.txt"] += "\nUser-agent: GPTBot\nDisallow: /\n"
    if order == "sweep first":
        clock.skip(HOUR)
        await rig.sweep(site.domain)
    for _ in range(2):
        await site.poll(DAY)
    if order == "poll first":
        site.pages["/map.xml"] = urlset(map(site.url, ["kept", "fresh", "late"]))
        await rig.sweep(site.domain)
    text = words(await history(client, site.domain))
    once = [site.url("gone"), site.url("fresh"), "+User-agent: GPTBot", "→ blocked GPTBot"]
    assert [text.count(each) for each in once] == [1] * len(once)
    assert text.count(site.url("late")) == (order == "poll first")
    assert "They changed, as listed at the polls" in text
    assert "2 of these are listed at the polls" in text


async def test_an_event_from_before_the_earlier_sweep_hides_no_change(rig, client, clock):
    url = "https://site.web.test/story"
    domain = (await rig.visit(plain_site("site.web.test"))).domain
    await publish(rig, [new_url("story", domain) | {"url": url}], domain)
    for listed in ([], [url]):
        clock.skip(HOUR)
        await rig.visit(plain_site("site.web.test") | {"/map.xml": urlset([f"{url}-kept", *listed])})
    assert f"added {url} " in words(await history(client, domain))


async def test_a_busy_sites_events_are_paged_and_hide_no_sweep(rig, client, clock, monkeypatch):
    monkeypatch.setattr(domain_history, "POLLS_SHOWN", 2)
    monkeypatch.setattr(domain_history, "SECONDS", 60)
    for rules in ("", "User-agent: GPTBot\nDisallow: /"):
        domain = (await rig.visit({"/robots.txt": rules})).domain
    for number in range(5):
        clock.skip(HOUR)
        await publish(rig, [new_url(f"story-{number}", domain)], domain)
    stories, path = [], f"/ui/domains/{domain}"
    while path:
        card = section(await client.page(path), "history")
        assert "allowed → blocked GPTBot" in words(card)
        stories += re.findall(r"story-(\d)", words(card))
        path = links(card).get("Earlier events of its polls")
    assert "".join(stories) == "43210"


async def test_a_domain_that_was_only_watched_lists_its_sources_and_can_be_swept(rig, client, site):  # noqa: F811
    await site.start(plain_site(HOST))
    page = await client.page(f"/ui/domains/{site.domain}")
    assert links(section(page, "sources")) == {site.domain: f"/ui/source?name={site.domain.replace(':', '%3A')}"}
    job = await rig.finish(last_part(await client.press("Sweep again", page)))
    assert len(await rig.urls(job=job.job_id)) == 3


async def test_each_file_and_its_urls_have_their_own_time(rig, client, clock):
    maps = {f"/{name}.xml": urlset([f"https://site.web.test/{name}"]) for name in "ab"}
    pages = plain_site("site.web.test") | maps | {"/map.xml": index(maps)}
    first = await rig.visit(pages)
    clock.skip(DAY)
    second = await rig.visit(pages | {"/b.xml": Reply(status=404)})
    then, now = (
        shown(next(each.fetched_at for each in record.sitemaps if each.url.endswith(name)))
        for record, name in ((first, "b.xml"), (second, "a.xml"))
    )
    assert f"Its read of {then} stands" in await client.words(f"/ui/domains/{first.domain}")
    urls = await client.words(f"/ui/domains/{first.domain}/urls")
    assert (f"test/a {now}" in urls, f"test/b {then}" in urls) == (True, True)


async def test_a_source_is_stopped_from_its_domains_page(client, signed_in, site):  # noqa: F811
    await site.start(plain_site(HOST))
    path, reader = f"/ui/domains/{site.domain}", await signed_in(read_only=True)
    assert "Stop watching" not in await reader.page(path)
    page = await client.page(path)
    stopped = await client.press("Stop watching", page)
    assert (stopped.url.path, "Watched sources" in stopped.text) == (path, False)
    assert "Watch again" in await client.page(links(section(page, "sources"))[site.domain])
    await client.press("Stop watching", page)  # from a page that is out of date
    await client.submit(f"{path}/stop", 422)
