"""Keeps a data folder as this version writes it, with what it answers: python -m tests.contracts.snapshot NUMBER

Run it with the next number when a release changes a stored format.
"""

import asyncio
import json
import sys
import tempfile
from pathlib import Path
from typing import get_args

import msgspec

from loopback.pages import index, urlset
from loopback.sites import Reply, Sites, cacheable
from sitesweep.contracts.exports import Query, Table
from sitesweep.sweeps.exports import request_export
from sitesweep.sweeps.jobs import Caller
from tests.command import Cli
from tests.contracts.kept.archives import pack
from tests.rig import open_rig, page_urls, plain_site, until

TENANTS = ("default", "acme")


async def answers(rig):
    found = {}
    for own in map(rig.as_tenant, TENANTS):
        tenant = own.tenant
        lists = {"jobs": await tenant.jobs.newest(100), "letters": await tenant.dead_letters.page()}
        lists |= {table: await own.rows(table) for table in get_args(Table)} | {"tokens": await tenant.tokens.all()}
        found[tenant.id] = json.loads(msgspec.json.encode(lists))
    return found


def site(edition):
    return {
        "/robots.txt": f"User-agent: *\nDisallow: /page/{edition}\nContent-Signal: ai-train=no\nSitemap: /all.xml",
        "/all.xml": cacheable(index(["/a.xml", "/b.xml"])),
        "/a.xml": urlset((url, "2026-03-01") for url in page_urls("site.web.test", 1 + edition)),
        "/b.xml": Reply(status=503) if edition == 2 else urlset(["https://site.web.test/?a=1&b=2"]),
        "/llms.txt": "# Site",
    }


def watch_one_site(sites, data):
    with tempfile.TemporaryDirectory() as scratch:
        cli = Cli(Path(scratch))
        options = ("--once", "--every", "0.1s", "--data", data, "--resolver", sites.resolver, "--allow-private")
        for urls in (1, 2):  # the second poll makes an event
            pages = plain_site("watched.web.test") | {"/map.xml": urlset(page_urls("watched.web.test", urls))}
            cli("watch", sites.add("watched.web.test", pages), "--max-every", f"{urls}d", *options)


async def fill(sites, data):
    async with open_rig(sites, data, resolver=sites.resolver, allow_private=True, backoff=0.01) as rig:
        for own, edition in ((rig, 1), (rig, 2), (rig.as_tenant("acme"), 1)):
            domain = sites.add("site.web.test", site(edition))
            await own.sweep("rank,domain", f"1,{domain}", "2,gone.test", "3,no domain", also=["llms.txt"])
        paged = f"paged.web.test:{sites.http_port}"
        await rig.sweep(sites.add("paged.web.test", {"/sitemap.xml": urlset([f"http://{paged}/gone"])}), pages=1)
        watch_one_site(sites, data)
        export = await rig.finish((await request_export(rig.tenant, Query(table="urls"), Caller("test"))).job_id)
        await rig.tenant.dead_letters.add("domain", "not JSON", "malformed", None, None)
        token = (await rig.tenant.tokens.create("kept")).token
        unfinished = await rig.submit(["gone.test"], "raw/unfinished.txt")
        async with rig.working(["seed"]):
            await until(lambda: rig.tenant.store.head("raw/unfinished.txt.success"))
        return {"token": token, "export": export.job_id, "unfinished": unfinished, "answers": await answers(rig)}


def main(number):
    with Sites() as sites, tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        (folder / "facts.json").write_text(json.dumps(asyncio.run(fill(sites, folder / "data")), indent=1))
        pack(folder, f"data-{number}")


if __name__ == "__main__":
    main(int(sys.argv[1]))
