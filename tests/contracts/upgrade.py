"""Keeps deployments as this version leaves them, with their answers: python -m tests.contracts.upgrade N [KIND…]

Each is in mid-job, with watches in mid-life. It writes released/KIND-N-LAYOUT.tar.gz for a folder, PostgreSQL and D1
in both layouts, and needs all that `make test` and `make test-cloudflare` need. It works through the command and the
API alone, and the tests ask the same questions.
"""

import base64
import json
import os
import re
import shutil
import subprocess
import sys
from contextlib import closing
from unittest import mock

import apsw

from tests.contracts.kept.answers import Api, command_answers
from tests.contracts.kept.archives import files_in, pack
from tests.contracts.kept.deployments import InFolder, OnWorker, date_of_upgrade, keeping
from tests.contracts.kept.sweeps import sweep_until_held
from tests.contracts.kept.watches import watch_until_kept
from tests.fleet.servers import Postgres, program
from tests.rig import PATIENCE

TENANTS = ("default", "acme")
# Parts of keys that only some histories make. Without one, the sites no longer lead to that kind of object.
RARE_OBJECTS = ("-cold.json", "-seen-", "-events-", "/new/", "pruned/", "counts/")


def _note_answers(api, let_go):
    facts = api.facts
    facts["before"] = api.answers(all_tables=False)
    assert api.job(facts["jobs"][-1])["domains"]["pending"] == 2
    let_go()
    api.wait(facts["jobs"][-1])
    facts["after"] = api.answers(all_tables=True)
    facts["crawlers"] = sorted({row["agent"] for row in api.download(api.export({"table": "agents"}))})


def _keep_folder(sites, cli, clock, kept, facts, save=None):
    sites.move_to_fixed_port()
    deployment = InFolder(cli, clock, facts)
    data = deployment.data
    facts["tokens"] = {
        tenant: deployment.command("token", "create", "--name", "kept", "--tenant", tenant).strip()
        for tenant in TENANTS
    }
    watch_until_kept(deployment, sites)
    with deployment.served() as api:
        with closing(apsw.Connection(str(data / "queue.db"))) as queue:
            queue.set_busy_timeout(PATIENCE * 1000)
            queue.execute("INSERT INTO messages (queue, body, sent_at, due) VALUES ('domain', 'not JSON', 0, 0)")
        let_go = sweep_until_held(api, sites, clock)
    deployment.set_date(date_of_upgrade(facts))
    if save:
        save(data)
    else:
        shutil.copytree(data, kept / "data")
        facts["commands"] = command_answers(data, facts)
    with deployment.served() as api:
        _note_answers(api, let_go)


def _keep_postgres(sites, cli, clock, kept, facts):
    """The queue is left out, as if it had been lost."""

    def save(data):
        command = [program("pg_dump"), "--no-owner", "--no-privileges", "--inserts", os.environ["SITESWEEP_LEDGER"]]
        dump = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
        # These lines would tie the dump to one version of PostgreSQL.
        (kept / "ledger.sql").write_text(re.sub(r"(?m)^(--|\\|SET ).*\n+", "", dump))
        shutil.copytree(data / "store", kept / "data/store")

    with Postgres() as postgres, mock.patch.dict(os.environ, SITESWEEP_LEDGER=postgres.new_ledger()):
        _keep_folder(sites, cli, clock, kept, facts, save)


def _keep_d1(sites, cli, clock, kept, facts):
    from tests.cloudflare.harness.worker import build, start

    build(cli.folder)
    with start(cli.folder, cli.folder, sites, os.environ["SSL_CERT_FILE"]) as worker:
        deployment = OnWorker(cli, clock, facts, worker)
        deployment.set_date(clock.unix_time())
        worker.configure(layout=os.environ["SITESWEEP_LAYOUT"])  # the bucket remembers it
        made = {tenant: worker.call("POST", "/tokens", 201, json={"name": "kept"}) for tenant in TENANTS}
        worker.command("sql", sql=f"UPDATE tokens SET tenant = 'acme' WHERE id = '{made['acme']['id']}'")
        facts["tokens"] = {tenant: each["token"] for tenant, each in made.items()}
        watch_until_kept(deployment, sites)
        worker.configure(timeout=PATIENCE)
        worker.send("domain", "not JSON")
        api = Api(worker.api, facts)
        let_go = sweep_until_held(api, sites, clock)
        _save_d1(worker, kept)
        _note_answers(api, let_go)


def _save_d1(worker, kept):
    def rows(sql):
        return worker.command("sql", sql=sql)["rows"]

    ours = "name NOT GLOB '_cf_*' AND name NOT GLOB 'sqlite_*'"
    statements = []
    # Triggers come after the rows, which must not set them off.
    for kind, name, sql in rows(f"SELECT type, name, sql FROM sqlite_master WHERE {ours} ORDER BY type <> 'table'"):
        statements.append(sql)
        if kind == "table":
            values = " || ', ' || ".join(f'quote("{row[1]}")' for row in rows(f"PRAGMA table_info({name})"))
            found = rows(f"SELECT {values} FROM {name}")
            statements += [f"INSERT INTO {name} VALUES ({row})" for (row,) in found]
    (kept / "ledger.sql").write_text("".join(f"{statement};\n\n" for statement in statements))
    for key in worker.keys(""):
        (path := kept / "store" / key).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(base64.b64decode(worker.command("getBytes", key=key)))


KINDS = {"folder": _keep_folder, "postgres": _keep_postgres, "d1": _keep_d1}


def keep(number, kind, layout):
    with keeping(layout) as (sites, cli, clock, kept, facts):
        KINDS[kind](sites, cli, clock, kept, facts)
        keys = "\n".join(files_in(kept))
        assert not (missing := [part for part in RARE_OBJECTS if part not in keys]), missing
        assert (".warc.gz" in keys) == (layout == "packed")
        (kept / "facts.json").write_text(json.dumps(facts, indent=1))
        pack(kept, f"{kind}-{number}-{layout}")


if __name__ == "__main__":
    for chosen in sys.argv[2:] or KINDS:
        for each in ("files", "packed"):
            keep(int(sys.argv[1]), chosen, each)
