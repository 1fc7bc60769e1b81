"""What a release stored opens, whole, in this version."""

import json
import os
import shutil
from datetime import datetime

import pytest

from sitesweep.core.errors import Outage
from sitesweep.storage.ledger.tokens import find_token, token_hash
from sitesweep.sweeps.exports import finished_export
from tests.contracts.kept.answers import as_corrected, as_one_row_a_file
from tests.contracts.kept.archives import released
from tests.contracts.snapshot import TENANTS, answers
from tests.rig import open_rig, page_urls, plain_sites


def holds(now, then):
    """Columns and fields may be added, and so may rows for new crawlers."""
    if isinstance(then, dict):
        return all(name in now and holds(now[name], value) for name, value in as_corrected(then).items())
    if isinstance(then, list):
        rest = iter(as_one_row_a_file(now, then))
        return all(any(holds(row, wanted) for row in rest) for wanted in then)
    return now == then or (then, now) == ("healthy", "late")  # no worker has polled the watch since


@released("data")
async def test_a_released_data_folder_gives_the_same_answers_and_its_job_goes_on(archive, sites, cli, clock, tmp_path):
    shutil.unpack_archive(archive, tmp_path / "old")
    facts, data = json.loads((tmp_path / "old/facts.json").read_text()), tmp_path / "old/data"
    # A source's figures are of its last days, and events expire, so the questions are asked when they first were.
    clock.set_date(datetime.fromisoformat(facts["answers"]["default"]["jobs"][0]["createdAt"]).timestamp() + 10)
    async with open_rig(sites, data) as rig:
        now = await answers(rig)
        for row in facts["answers"]["acme"]["problems"]:
            if row["code"] == "blocked-url":
                row["severity"] = "error"  # since 0.3, as it is a third of that site's URLs
        for tenant, lists in facts["answers"].items():
            for rows in (lists["problems"], now[tenant]["problems"]):  # a site's come in no promised order
                rows.sort(key=lambda row: (row["domain"], row["code"]))
            assert [name for name, rows in lists.items() if not holds(now[tenant][name], rows)] == []
        assert all(facts["answers"]["default"].values())
        assert (await find_token(rig.services.database, token_hash(facts["token"]))).name == "kept"
        assert await rig.tenant.store.get((await finished_export(rig.tenant, facts["export"]))[0])
        assert (await rig.finish(facts["unfinished"])).domains.failed == 1
    for tenant in TENANTS:
        cli("verify", "--data", data, "--tenant", tenant)


async def test_a_read_only_folder_still_answers(sites, tmp_path, monkeypatch):
    data = tmp_path / "an archive? #1%20"
    async with open_rig(sites, data) as rig:
        await rig.sweep(*plain_sites(sites, 1))
    monkeypatch.setattr(os, "access", lambda path, mode: mode != os.W_OK)  # permissions would not stop root
    async with open_rig(sites, data) as rig:
        assert await rig.urls() == page_urls("s0.web.test")
        assert sorted(path.name for path in data.iterdir()) == ["ledger.db", "queue.db", "store"]
        with pytest.raises(Outage, match="readonly"):
            await rig.tenant.tokens.create()
