"""Whole sweeps, from a file in R2 to the tables."""

import asyncio
import gzip
import json
from concurrent.futures import ThreadPoolExecutor

from loopback.dns import NO_SUCH_NAME
from loopback.pages import index, urlset
from loopback.sites import Reply, cacheable, redirect
from tests.cloudflare.harness.limits import operations
from tests.packing import brotli, zstd
from tests.rig import page_urls, plain_site, plain_sites, wait_for

FILE = "raw/country=sg/date=2026-03-01/raw_0001.json"
OF_ONE_RUN = ("job_id", "trace_id", "collected_at", "fetched_at")
ROBOTS = "Sitemap: /map.xml\n"


def seed_document(domains):
    return json.dumps({"records": [{"normalized_domain": domain} for domain in domains]})


def odd_sites(sites):
    """One of each kind that a back end could get wrong."""
    listing = urlset(page_urls("odd.web.test"))
    large = urlset(page_urls("odd.web.test", 20_000))
    encoded = {"Content-Encoding": "gzip"}
    cookie = "lang=Tiếng".encode().decode("latin-1")
    with_cookie = redirect("/map.xml", **{"Set-Cookie": cookie})
    item = {"url": "/a", "title": "Kim&#8217;s", "date_published": "7 März 2025 9:00 ET"}
    feed = "<rss><item><link>/чай</link></item></rss>"
    maps = {
        "packed": gzip.compress(listing),
        "encoded": Reply(gzip.compress(listing), headers=encoded),
        "twice": Reply(gzip.compress(gzip.compress(listing)), headers=encoded),
        "false-encoding": Reply(listing, headers=encoded),
        "large": large,
        "zone": "<rss><item><link>/a</link><pubDate>7 Jun 2025 09:00 No/Place</pubDate></item></rss>",
        "json": json.dumps({"items": [item], "version": "https://jsonfeed.org/version/1.1"}),
        "charset": Reply(feed.encode("cp1251"), headers={"Content-Type": "text/xml; charset=windows-1251"}),
        "brotli": Reply(brotli.compress(large, quality=4), headers={"Content-Encoding": "br"}),
        "brotli-unnamed": brotli.compress(listing),
        "brotli-cut": Reply(brotli.compress(large, quality=4)[:5000], headers={"Content-Encoding": "br"}),
        "brotli-false": Reply(bytes(range(256)), headers={"Content-Encoding": "br"}),
        "zstd": Reply(zstd.compress(large), headers={"Content-Encoding": "zstd"}),
        "cut": Reply(listing[:-40], headers={"Content-Length": str(len(listing))}),
        "broken": Reply(b"", 500),
        "empty": Reply(status=204),
        "flaky": lambda hit: listing if hit.number % 2 == 0 else Reply(status=503),
        "cookie": lambda hit: listing if hit.headers.get("cookie") == cookie else with_cookie,
    }
    domains = [sites.add(f"{name}.web.test", {"/robots.txt": ROBOTS, "/map.xml": page}) for name, page in maps.items()]
    children = [f"https://index.web.test:{sites.https_port}/{number}.xml" for number in range(3)]
    sites.add("www.bare.web.test", plain_site("www.bare.web.test"))
    return [
        *domains,
        sites.add("index.web.test", {"/sitemap_index.xml": index(children), "/0.xml": listing, "/1.xml": listing}),
        sites.add("plain.web.test", plain_site("plain.web.test"), secure=False),
        sites.add("nothing.web.test", {}),
        sites.add("forbidden.web.test", {"*": Reply(status=403)}),
        sites.add("down.web.test", {"*": Reply(status=503)}),
        f"bare.web.test:{sites.https_port}",
        "absent.example.test",
    ]


def comparable(rows):
    return sorted(json.dumps({name: row[name] for name in row if name not in OF_ONE_RUN}) for row in rows)


async def test_200_domains_take_200_invocations_and_give_the_local_results(worker, sites, rig):
    odd = odd_sites(sites)
    domains = odd + plain_sites(sites, 200 - len(odd))
    sites.dns_fault = lambda host: NO_SUCH_NAME if host == "bare.web.test" else None
    worker.put({FILE: seed_document(domains)})

    job = worker.sweep()

    assert (job["state"], job["domains"]["total"], job["domains"]["pending"]) == ("done", 200, 0)
    assert (len(worker.invocations("seed")), len(worker.invocations("domain"))) == (1, 200)
    marker = worker.load(FILE + ".success")
    assert (marker["jobId"], marker["domains"]) == (job["jobId"], 200)
    await rig.finish(await rig.submit([seed_document(domains)], FILE))
    for table in ("domains", "sitemaps", "urls"):
        assert comparable(worker.rows(table)) == comparable(await rig.rows(table))
    assert {"json", "rss"} <= {row["kind"] for row in worker.rows("sitemaps")}
    assert {row["outcome"] for row in await rig.rows("domains")} == {"ok", "partial", "failed"}
    bodies = [key for key in await rig.keys("sites/") if not key.endswith(".json")]
    assert [key for key in worker.keys("sites/") if not key.endswith(".json")] == bodies
    assert worker.call("POST", "/seeds/orchestrate", 202)["skippedBecause"] == {"done": 1}


ROWS_OF_A_JOB = 30


def test_a_domain_costs_the_operations_that_the_manual_lists(worker, sites):
    count = 20
    domains = [
        sites.add(host, {path: cacheable(page) for path, page in plain_site(host).items()})
        for host in (f"s{number}.web.test" for number in range(count))
    ]
    worker.call("GET", "/jobs")  # a new ledger's tables are no domain's cost
    worker.reset()
    seen = 0
    for expected in ({"r2.put": 3}, {"r2.put": 1, "r2.get": 2}):
        worker.sweep(*domains)
        visits = worker.invocations("domain")[seen:]
        seen += count
        made = {name: total / count for name, total in operations(visits).items()}
        # The job, the visit and the host's wait; then its result.
        assert made == {"fetch": 2, "d1.query": 4, **expected}
    queries = worker.requests("d1.query")
    assert 5 * seen <= sum(each["rowsWritten"] for each in queries) <= 5 * seen + 2 * ROWS_OF_A_JOB
    assert sum(each["rowsRead"] for each in queries) / seen < 37
    assert [hit.status for hit in sites.hits if hit.path == "/robots.txt"] == [200] * 2 * count
    assert [hit.status for hit in sites.hits if hit.path != "/robots.txt"] == [200] * count + [304] * count


def test_1500_files_are_listed_and_sent_and_other_programs_markers_count(worker, sites):
    files = [f"raw/country=sg/date=2026-03-01/raw_{number:04}.json" for number in range(1500)]
    domains = plain_sites(sites, 1500)
    worker.put({key: seed_document([domain]) for key, domain in zip(files, domains, strict=True)})
    worker.script(held=["seed"])
    job_id = worker.submit()
    assert [json.loads(body)["fileKey"] for body in worker.sent_to("seed")] == files
    assert len(worker.requests("r2.list")) == 2
    worker.call("POST", f"/jobs/{job_id}/cancel")

    unswept = (0, 999, 1499)
    worker.put({f"{key}.success": "" for number, key in enumerate(files) if number not in unswept})
    worker.script(held=[], pageSize=700)  # R2 may give short pages
    job = worker.sweep()
    assert (job["state"], job["skipped"]) == ("done", {"done": 1497})
    assert sorted(row["domain"] for row in worker.rows("domains")) == sorted(domains[number] for number in unswept)


def test_a_larger_batch_runs_together_and_each_message_is_answered_on_its_own(start_worker, sites):
    crowd = asyncio.Event()

    async def robots(hit):
        if len(sites.hits) >= 6:
            crowd.set()
        await crowd.wait()
        return ROBOTS

    hosts = [f"s{number}.web.test" for number in range(10)]
    domains = [sites.add(host, plain_site(host) | {"/robots.txt": robots}) for host in hosts]
    with start_worker(consumers={"sitesweep-domain": {"maxBatchSize": 10, "maxBatchTimeout": 1}}) as worker:
        worker.script(
            faults=[
                {"operation": "r2.put", "match": "sites/s3.", "error": "put: internal error (10001)", "times": 1},
                {"operation": "queue.send", "match": "domain", "error": "unavailable", "times": 1, "after": 1},
            ]
        )
        job = worker.sweep(*domains)
        first, second = worker.invocations("domain")
    assert (job["state"], job["domains"]["ok"]) == ("done", 10)
    assert [each["answers"] for each in first["messages"]] == [["ack"]] * 3 + [["retry"]] + [["ack"]] * 6
    assert [json.loads(each["body"])["domain"] for each in second["messages"]] == [domains[3]]
    assert first["mostAwaitingHeaders"] == 6


def test_invocations_that_overlap_in_one_isolate_do_not_disturb_each_other(worker, sites):
    release = asyncio.Event()

    async def robots(hit):
        await release.wait()
        return ROBOTS

    job_id = worker.submit(sites.add("slow.web.test", plain_site("slow.web.test") | {"/robots.txt": robots}))
    wait_for(lambda: sites.hits)

    def upload(number):
        return worker.call("PUT", f"/seeds/files/{number}.txt", 201, content=b"x" * 300_000 * number)["size"]

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(upload, range(8))) == [300_000 * number for number in range(8)]
    assert worker.cron()
    sites.loop.call_soon_threadsafe(release.set)
    worker.settle()
    assert (worker.job(job_id)["urls"], len(worker.messages("domain"))) == (3, 1)


def test_a_site_that_cloudflare_cannot_reach_fails_with_the_cause(worker, sites):
    worker.sweep("closed.web.test", "absent.example.test")
    reasons = {row["domain"]: (row["reason"], row["robots_status"]) for row in worker.rows("domains")}
    assert reasons == {"closed.web.test": ("connect", None), "absent.example.test": ("dns-not-found", None)}


def test_each_of_cloudflares_answers_for_a_site_has_its_reason(worker, sites):
    # https://developers.cloudflare.com/support/troubleshooting/http-status-codes/cloudflare-5xx-errors/
    causes = {520: "connect", 521: "connect", 522: "timeout", 523: "connect", 524: "timeout", 525: "tls", 526: "tls"}
    sites.any_host = lambda host: {"*": Reply(status=int(host.removeprefix("www.")[1:4]))}
    worker.sweep(*(f"s{status}.web.test:{sites.https_port}" for status in causes))
    assert [row["reason"] for row in worker.rows("domains")] == list(causes.values())


def test_no_request_forbids_a_304(worker, sites):
    """Express takes `no-cache` for a reload, whatever the validators say."""
    worker.sweep(*plain_sites(sites, 1))
    assert [hit.headers["cache-control"] for hit in sites.hits] == ["max-age=0"] * 2


def test_brotli_is_read_though_it_was_not_offered(worker, sites):
    # https://developers.cloudflare.com/workers/runtime-apis/fetch/#how-the-accept-encoding-header-is-handled
    pages = {"/robots.txt": ROBOTS.encode(), "/map.xml": urlset(page_urls("br.web.test"))}
    encoded = {"Content-Encoding": "br"}
    replies = {path: Reply(brotli.compress(page), headers=encoded) for path, page in pages.items()}
    worker.sweep(sites.add("br.web.test", replies))
    assert [row["url"] for row in worker.rows("urls")] == page_urls("br.web.test")
    assert [hit.headers["accept-encoding"] for hit in sites.hits] == ["gzip"] * 2


def test_a_redirect_to_a_loopback_address_is_not_followed(worker, sites):
    places = [f"http://{host}:{sites.http_port}/robots.txt" for host in ("127.0.0.1", "localhost")]
    domains = [sites.add(f"s{number}.web.test", {"*": redirect(place)}) for number, place in enumerate(places)]
    worker.sweep(*domains)
    assert [row["reason"] for row in worker.rows("domains")] == ["private-address"] * 2
    assert len(worker.requests("fetch")) == 2
