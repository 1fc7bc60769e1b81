"""Every route of the OpenAPI document, with no token, a read-only token and another tenant's token."""

import re

from sitesweep.storage.ledger.watch_list import WatchFilter
from tests.rig import plain_sites

PUBLIC = {"/healthz", "/readyz"}
POSTS_THAT_ONLY_READ = {"/check", "/audit"}


async def test_every_route(rig, api, client_of):
    (domain,) = plain_sites(rig.sites, 1)
    sweep = await rig.sweep(domain)
    export = await rig.finish((await api.post("/exports", json={"table": "urls"})).json()["jobId"])
    await rig.tenant.dead_letters.add("seed", "junk", "why", None, None)
    token_id = (await rig.tenant.tokens.create()).id
    file = (await api.get(f"/domains/{domain}/files")).json()["items"][0]["name"]
    ids = {"jobs": sweep.job_id, "exports": export.job_id, "tokens": token_id}
    ids["webhooks"] = (await api.post("/webhooks", json={"url": f"https://{domain}/hook"})).json()["id"]
    bodies = {"/exports": {"table": "urls"}, "/check": {"agent": "GPTBot", "urls": [f"https://{domain}/"]}}
    bodies |= {path: {"domains": ["theirs.test"]} for path in ("/watches", "/watches/remove")}
    bodies |= {"/sources/change": {"sources": [domain], "every": "1h"}, "/sources/stop": {"sources": [domain]}}
    bodies["/feed/consumers/{name}/acknowledge"] = {"cursor": "0-0"}
    await api.post("/watches", json={"domains": [domain]})
    await rig.client.acknowledge("ours", "0-0")
    bodies["/jobs/{id}/name"] = {"name": "theirs"}
    bodies["/webhooks"] = {"url": "https://theirs.web.test/hook"}
    bodies["/webhooks/{id}/rename"] = {"name": "Theirs"}
    bodies["/sources/inspect"] = {"row": "theirs.test/sport"}
    bodies |= {"/inspect": {"target": "theirs.test"}, "/migration": {"domain": domain}}
    reader, stranger, nobody = await client_of(read_only=True), await client_of("acme"), await client_of()
    del nobody.headers["Authorization"]
    before = await rig.keys()

    operations = [
        (method.upper(), path)
        for path, item in (await api.get("/openapi.json")).json()["paths"].items()
        for method in item
    ]
    assert len(operations) >= 21
    for method, template in operations:
        path = template.format(id=ids.get(template.split("/")[1]), domain=domain, name=file, path="theirs.txt")
        path += f"?name={domain}" * (template == "/source")
        body = bodies.get(template, {}) if method == "POST" else None
        anonymous, read, foreign = [
            await client.request(method, path, json=body) for client in (nobody, reader, stranger)
        ]
        assert anonymous.status_code == (200 if template in PUBLIC else 401), template
        only_reads = (method == "GET" and template != "/webhooks") or template in POSTS_THAT_ONLY_READ
        assert read.status_code == (200 if only_reads else 403), template
        if re.search(r"{(id|domain)}", template) or template in ("/migration", "/source"):
            assert foreign.status_code == 404, template
        else:
            assert foreign.is_success, template
            echoes = template in ("/check", "/sources/change")
            assert echoes or not any(ours in foreign.text for ours in (domain, "junk", *ids.values()))

    assert [key for key in await rig.keys() if not key.startswith("tenants/acme/")] == before
    assert len(await rig.tenant.dead_letters.page()) == 1
    assert len(await rig.tenant.watches.chosen(WatchFilter())) == 1 and await rig.tenant.feed.positions() == {"ours": 0}


async def test_a_token_is_stored_hashed_and_stops_working_when_revoked(api, tmp_path):
    made = (await api.post("/tokens", json={"name": "temporary"})).json()
    header = {"Authorization": f"Bearer {made['token']}"}
    assert not any(made["token"].encode() in path.read_bytes() for path in (tmp_path / "data").glob("ledger.db*"))
    assert (await api.get("/jobs", headers=header)).status_code == 200
    assert (await api.delete(f"/tokens/{made['id']}")).status_code == 204
    refusal = await api.get("/jobs", headers=header)
    assert (refusal.status_code, refusal.headers["www-authenticate"]) == (401, "Bearer")
