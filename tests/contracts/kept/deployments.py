"""A data folder and a Worker behind the same few methods, so that both are kept and tested by the same steps."""

import json
import os
import re
import ssl
import tempfile
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from unittest import mock

import httpx
import trustme

from loopback.sites import FIXED_PORT, Sites
from sitesweep.core.clock import use
from tests.clock import MovableClock
from tests.command import Cli
from tests.contracts.kept.answers import Api
from tests.contracts.kept.watches import DAY
from tests.rig import PATIENCE

DOWNTIME = 600  # seconds; leases have run out by then, and no poll is due yet


def date_of_upgrade(facts):
    """Just after the deployment was kept. At today's date, its events would one day expire and its sites turn stale."""
    return datetime.fromisoformat(f"{facts['kept_at']}Z").timestamp() + DOWNTIME


@contextmanager
def keeping(layout):
    """Gives the sites, a command that reaches them, its clock, the folder to be kept, and its first facts."""
    authority, tls = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("*.web.test").configure_cert(tls)
    own = {name: value for name, value in os.environ.items() if not re.search("(?i)^SITESWEEP_|_proxy$", name)}
    with Sites(tls) as sites, tempfile.TemporaryDirectory() as folder, authority.cert_pem.tempfile() as roots:
        own |= {"SSL_CERT_FILE": roots, "SITESWEEP_RESOLVER": sites.resolver}
        own |= {"SITESWEEP_ALLOW_PRIVATE": "true", "SITESWEEP_BACKOFF": "0.01", "SITESWEEP_LAYOUT": layout}
        (kept := Path(folder, "kept")).mkdir()
        cli = Cli(Path(folder))
        with mock.patch.dict(os.environ, own, clear=True), use(clock := MovableClock()):
            clock.set_date(clock.unix_time() - DAY)  # so that the polls end before the present
            try:
                yield sites, cli, clock, kept, {"port": str(FIXED_PORT)}
            finally:
                cli.stop_all()


class Deployment:
    def __init__(self, cli, clock, facts):
        self.cli, self.clock, self.facts = cli, clock, facts

    def set_date(self, unix_time):
        self.clock.set_date(unix_time)

    def rows(self, *words):
        return [json.loads(line) for line in self.command(*words).splitlines()]

    def seeds(self, domains):
        return self.cli.write("seeds.txt", domains)


class InFolder(Deployment):
    """Its ledger is SQLite, or what SITESWEEP_LEDGER names."""

    @property
    def data(self):
        return self.cli.folder / "data"

    def command(self, *words):
        return self.cli(*words, "--data", self.data).stdout

    def sweep(self, domains):
        self.command("run", self.seeds(domains), "--force")

    def prune(self):
        self.command("prune", "--keep", 1)

    def poll_after(self, seconds):
        """Skips ahead, polls what is due, and delivers to the webhooks."""
        self.clock.skip(seconds)
        self.command("watch", "--once")

    @contextmanager
    def served(self):
        program = (Path(__file__).with_name("dated.py"), str(self.clock.unix_time()))
        process, url = self.cli.serve("--data", self.data, "--timeout", PATIENCE, "--drain-seconds", 0, program=program)
        with httpx.Client(base_url=url, timeout=PATIENCE, trust_env=False) as client:
            yield Api(client, self.facts)
        process.terminate()
        assert process.wait(PATIENCE) == 0, process.log()


class OnWorker(Deployment):
    def __init__(self, cli, clock, facts, worker):
        super().__init__(cli, clock, facts)
        self.worker = worker

    def set_date(self, unix_time):
        super().set_date(unix_time)
        self.worker.command("setDate", unixTime=unix_time)

    def command(self, *words):
        with mock.patch.dict(os.environ, SITESWEEP_TOKEN=self.facts["tokens"]["default"]):
            return self.cli("--server", self.worker.url, *words).stdout

    def sweep(self, domains):
        self.command("submit", self.seeds(domains), "--force")
        self.worker.settle()

    def prune(self):
        self.worker.configure(prune_keep=1)
        while self.worker.cron() and self.worker.keys("chores/"):
            pass
        self.worker.configure()

    def poll_after(self, seconds):
        """The first trigger sends the polls, and the second delivers what they found."""
        self.clock.skip(seconds)
        self.worker.command("skip", seconds=seconds)
        for _ in range(2):
            assert self.worker.cron()
            self.worker.settle()
