import re

import httpx

from tests.cloudflare.harness.worker import TOKEN
from tests.rig import page_urls, plain_sites


def test_the_worker_serves_the_dashboard_from_upload_to_download(worker, sites):
    domains = plain_sites(sites, 2)
    with httpx.Client(base_url=worker.url, follow_redirects=True, trust_env=False, timeout=60) as browser:
        assert browser.get("/").status_code == 401
        front = browser.get(f"/?token={TOKEN}").raise_for_status().text
        form = {"check": re.search(r'"check" value="(\w+)"', front)[1]}
        for asset in re.findall(r'"(/ui/assets/[^"]+)"', front):
            assert browser.get(asset).raise_for_status().content
        large = "\n".join(domains * 40_000)  # past what a machine keeps in memory
        preview = browser.post("/ui/lists", data=form, files={"file": ("list.txt", large)})
        assert f"<b>{domains[1]}<" in preview.text
        job = browser.post(preview.url, data=form | {"start": "yes"}).url
        worker.settle()
        assert "2 of 2 domains" in browser.get(job).text
        assert domains[1] in browser.get("/ui/domains?search=s1").text
        assert "by line 2" in browser.get(f"/ui/domains/{domains[0]}?url=/admin").text
        assert "GPTBot" in browser.get("/ui/crawlers").text
        assert "There are none" in browser.get("/ui/dead-letters").text
        export = browser.post("/ui/exports", data=form | {"table": "urls", "format": "txt", "domain": domains[0]}).url
        worker.settle()
        assert browser.get(export.path.replace("jobs", "exports")).text.split() == page_urls("s0.web.test")
