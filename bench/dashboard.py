"""The dashboard's pages, with a million domains in the ledger, of which a tenth are watched."""

import html
import random
import re
import sys
import time
from hashlib import sha256
from pathlib import Path

import httpx
import msgspec

from bench.collecting import data_of, sweep
from bench.made_up import DOMAINS, made_up_sweep
from bench.measure import ROUNDS, SITESWEEP, Running, print_table, seed_file
from sitesweep.backends.wiring import open_services, run_loop
from sitesweep.contracts.jobs import JobOptions, Listing
from sitesweep.contracts.records import Fetch, Record
from sitesweep.contracts.sources import Source
from sitesweep.contracts.watches import WatchOptions
from sitesweep.core.clock import now_ms
from sitesweep.core.ports import Statement
from sitesweep.core.settings import Settings
from sitesweep.storage.ledger.sources import SourceRow
from sitesweep.storage.ledger.watch_list import EventRow, PollEnd
from sitesweep.storage.ledger.webhooks import NEVER, Hook
from sitesweep.storage.tenant import Tenant
from sitesweep.sweeps.jobs import Caller, new_request

ONE_WATCHED_IN = 10
POLLS, URLS_A_POLL = 3, 4  # of each healthy site
STATES = [("healthy", None)] * 45 + [("failing", "timeout"), ("stale", "no-new-urls")] * 2 + [("empty", "no-sitemap")]


async def _watch(tenant: Tenant, listings: list[Listing], dice: random.Random) -> None:
    sources = {each.domain: SourceRow.of(Source(domain=each.domain, labels=each.labels), 0) for each in listings}
    await tenant.watches.change(list(sources.values()), dict.fromkeys(sources, WatchOptions()), listings, "")
    states = {each.domain: dice.choice(STATES) for each in listings}
    for poll in range(POLLS):
        ends, later = [], now_ms() + 86_400_000
        for domain, watch in (await tenant.watches.named(list(states))).items():
            source = sources[domain]
            watch.state, watch.reason = source.state, source.reason = states[domain]
            watch.source_count, source.due_at = 1, None
            watch.next_poll_at, watch.last_polled_at = later, now_ms()
            urls = [f"https://{domain}/{poll}/{number}" for number in range(0 if watch.reason else URLS_A_POLL)]
            events = [{"id": url, "type": "url-new", "url": url, "backfill": False} for url in urls]
            watch.last_new_url_at = now_ms() if urls else None
            row = EventRow(len(urls), len(urls), body=msgspec.json.encode(events).decode())
            ends.append(PollEnd(watch, later, None, [row] if urls else [], [source]))
        await tenant.watches.finish_polls(ends)


async def _store(tenant: Tenant, record: Record) -> None:
    with await tenant.archive.writer(record.domain) as writer:
        rules = f"User-agent: GPTBot\nDisallow: /1/\nSitemap: https://{record.domain}/sitemap.xml\n".encode()
        key = writer.body_key(record.domain, "robots", sha256(rules).hexdigest())
        fetch = Fetch(url=f"https://{record.domain}/robots.txt", status=200, body_key=key)
        await writer.add_body(fetch, rules)
        await writer.finish(msgspec.structs.replace(record, robots="found", robots_fetch=fetch))


async def _fill(data: Path) -> tuple[str, str]:
    """Made-up results and watches. Gives the results' job, and a source."""
    dice = random.Random(1)
    async with open_services(Settings(data=str(data))) as services:
        tenant = services.tenant("default")
        for number, filters in enumerate(["{}", '{"types":["gap"]}'] * 10):
            # Disabled, so that they stay behind, and nothing is sent.
            await tenant.webhooks.add(Hook(f"{number:08x}", "https://hooks.test/", "", filters), "", 20)
        await services.database.write(Statement(f"UPDATE webhooks SET failures = 1, due_at = {NEVER}", ()))
        async for listings, records in made_up_sweep(tenant, dice):
            await _watch(tenant, listings[::ONE_WATCHED_IN], dice)
            newest = records[::ONE_WATCHED_IN]
        for record in newest:  # the newest events are judged by their sites' stored rules
            await _store(tenant, record)
        return newest[0].job_id, newest[0].domain


async def _follow_up(data: Path, job_id: str) -> str:
    """Enter an empty follow-up, so that there is a family to count."""
    async with open_services(Settings(data=str(data))) as services:
        tenant = services.tenant("default")
        request = new_request(tenant, Caller("bench"), JobOptions())
        request.follows = job_id
        await tenant.jobs.create_sweep(request)
        return request.job_id


def dashboard(folder: Path) -> None:
    seeds = seed_file(folder / "real.txt", ["s1.sites.test", "deep.sites.test"])
    sweep(seeds, 0)
    sweep(seeds, 0, "files", "--force")  # so that there is something to compare, and a trend
    job, source = run_loop(_fill(data_of(seeds, 0)))
    pages = {
        "Jobs": "/",
        "A job": f"/ui/jobs/{job}",
        "A follow-up of it": f"/ui/jobs/{run_loop(_follow_up(data_of(seeds, 0), job))}",
        "Domains": "/ui/domains",
        "Domains: a name that none has": "/ui/domains?search=nowhere",
        "Domains: a job's failures of one reason": f"/ui/domains?job={job}&outcome=failed&reason=timeout",
        "Domains: a job's, with a label that one has": f"/ui/domains?job={job}&label=rank=77",
        "Domains: the top 100 that shut out a crawler": "/ui/domains?agent=GPTBot&verdict=shut-out&label=rank=1-100",
        "Domains: those with broken sitemaps": "/ui/domains?broken=true",
        "Domains: those that block any crawler": "/ui/domains?verdict=blocked",
        "A domain": "/ui/domains/s1.sites.test",
        "A domain with a million URLs": "/ui/domains/deep.sites.test",
        "Its URLs: a part that none has": "/ui/domains/deep.sites.test/urls?q=nowhere",
        "Its migration": "/ui/domains/deep.sites.test/migration",
        "AI crawlers, not yet counted": "/ui/crawlers",
        "AI crawlers, counted": "/ui/crawlers",
        "AI crawlers: a trend with the million": "/ui/crawlers?every=true",
        "AI crawlers: that trend for a label": "/ui/crawlers?every=true&label=sector=news",
        "AI crawlers: its panel, for a label that one has": "/ui/crawlers?every=true&panel=true&label=rank=77",
        "A source": f"/ui/source?name={source}",
        "Changing all sources of a label": "/ui/sources/change?all=true&label=sector=news",
        "Watching": "/ui/watching",
        "Watching: a name that none has": "/ui/watching?search=nowhere",
        "Watching: a label that none has": "/ui/watching?label=sector=none",
        "Feed": "/ui/feed",
        "Feed: a name that none has": "/ui/feed?search=nowhere",
        "Feed: a kind of event that none has": "/ui/feed?type=robots-changed",
        "Feed: URLs open to a crawler": "/ui/feed?allowedFor=GPTBot",
        "Webhooks: twenty, behind by the whole feed": "/ui/webhooks",
        "Dead letters": "/ui/dead-letters",
    }
    server = Running(*SITESWEEP, "serve", "--port", 0, "--data", data_of(seeds, 0), output=folder / "link")
    try:
        while not (link := re.search(r"(http\S+)(/\?token=\S+)\n", (folder / "link").read_text())):
            time.sleep(0.1)
        with httpx.Client(base_url=link[1], timeout=60) as browser:
            browser.get(link[2], follow_redirects=True).raise_for_status()
            pages |= _previews(browser)
            rows = [[name, *_times(browser, path)] for name, path in pages.items()]
    finally:
        server.process.terminate()
    title = f"Dashboard: {DOMAINS:,} domains, {DOMAINS // ONE_WATCHED_IN:,} of them watched"
    print_table(title, ["page", "ms to render, slowest try", "seconds until complete"], rows)


def _previews(browser: httpx.Client) -> dict[str, str]:
    """Give a list of 100,000 rows, and the pages that preview it."""
    rows = "".join(f"https://new-{number}.test/section,news\n" for number in range(100_000))
    form = re.findall(r'data-check="(\w+)"', browser.get("/").text)
    given = browser.post("/ui/lists", data={"check": form[0]}, files={"file": ("new.csv", f"url,sector\n{rows}")})
    path = given.headers["location"]
    return {"A list of 100,000 rows, to be swept": path, "The same, to be watched": f"{path}/watch"}


def _times(browser: httpx.Client, path: str) -> list[str]:
    slowest = 0.0
    for _ in range(ROUNDS):
        started = time.monotonic()
        text = browser.get(path).raise_for_status().text
        slowest = max(slowest, time.monotonic() - started)
    if "Sign out" not in text:
        sys.exit(f"{path} is not a page of the dashboard")
    # As the page's script does: a long search or count goes on in further requests.
    first, requests = text, 0
    while re.search(r'class="[^"]*working', text):
        onward = re.search(r'rel="next" href="([^"]+)"', text)
        text = browser.get(html.unescape(onward[1]) if onward else path, headers={"X-Refresh": "1"}).text
        requests += 1
    picker = first
    while labels := re.search(r'data-more-labels="([^"]+)"', picker):
        picker, requests = browser.get(html.unescape(labels[1])).text, requests + 1
    more = re.search(r'data-more="([^"]+)"', first)
    count = more and httpx.URL(html.unescape(more[1]))
    while count and (cursor := browser.get(count).json()["cursor"]):
        count, requests = count.copy_set_param("cursor", cursor), requests + 1
    return [f"{slowest * 1000:.0f}", f"{time.monotonic() - started:.1f}" if requests else ""]
