"""`run` beside other processes: closed streams, readers that leave, typists and rivals."""

import copy
import os
import pty
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from loopback.pages import urlset
from sitesweep import Sweeper, SweepError
from sitesweep.contracts.jobs import JobOptions
from sitesweep.service.sweeps import submit_seeds
from sitesweep.sweeps.jobs import Caller
from sitesweep.sweeps.orchestrator import orchestrate
from sitesweep.sweeps.uploads import SeedInput
from tests.rig import PATIENCE, plain_sites

RUN = [sys.executable, "-m", "sitesweep", "run"]


@pytest.mark.parametrize("closing", ["<&-", ">&-", "2>&-", "<&- >&- 2>&-"])
def test_closed_standard_streams_do_no_harm(cli, sites, closing):
    command = ["sh", "-c", f'exec "$@" {closing}', "sh", *RUN, *plain_sites(sites, 1)]
    done = subprocess.run(command, cwd=cli.folder, capture_output=True, timeout=PATIENCE)
    assert (done.returncode, done.stdout, len(cli.rows("domains"))) == (0, b"", 1)


def test_a_run_whose_messages_nobody_reads_is_finished(cli, sites):
    domains = plain_sites(sites, 2)
    cli("submit", *domains)  # so that the run has something to say before it works
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "wb") as unread:
        done = subprocess.run([*RUN, *domains], cwd=cli.folder, stderr=unread, timeout=PATIENCE)
    assert (done.returncode, len(cli.rows("domains"))) == (0, 2)


async def test_the_loser_of_a_race_for_a_file_joins_the_winner_s_job_and_is_never_reopened(rig, monkeypatch):
    winners = []

    async def after_a_rival(tenant, plan, options, caller, name):
        winners.append((await orchestrate(tenant, copy.deepcopy(plan), options, Caller("rival"))).job_id)
        return await orchestrate(tenant, plan, options, caller, name)

    monkeypatch.setattr("sitesweep.service.sweeps.orchestrate", after_a_rival)
    inputs = [SeedInput("list", ["list.txt"], typed=b"a.test")]
    submission, _ = await submit_seeds(rig.client, inputs, JobOptions(), force=False, upload_bytes=100)
    assert (submission.new_job, submission.running_jobs, submission.skipped_because) == (None, winners, {"running": 1})
    await rig.finish(winners[0])
    await rig.client.verify(True, print)
    assert [job.state async for job in rig.client.jobs()] == ["done", "done"]


def test_of_runs_that_start_together_on_one_list_each_gives_the_job_that_swept_it(cli, sites):
    path = cli.folder / cli.write("list.txt", plain_sites(sites, 3))
    with ThreadPoolExecutor(4) as pool:
        jobs = list(pool.map(lambda _: Sweeper(cli.folder / "data").run(path), range(4)))
    assert {(job.job_id, job.state, job.domains.ok) for job in jobs} == {(jobs[0].job_id, "done", 3)}


def test_another_programs_marker_never_passes_for_a_job_of_ours(cli, sites):
    sweeper, (one, two) = Sweeper(cli.folder / "sitesweep-data"), plain_sites(sites, 2)
    sweeper.run(one)
    path = cli.folder / cli.write(cli.store / "raw/theirs.txt", [two])
    path.with_name("theirs.txt.success").touch()
    with pytest.raises(SweepError, match="another program"):
        sweeper.run(path)
    assert sweeper.run(path, force=True).domains.ok == 1


@pytest.mark.parametrize("tenant", ["default", "acme"])
def test_the_settings_of_a_run_reach_only_its_own_jobs(cli, sites, tenant):
    closed = {"/robots.txt": "User-agent: *\nDisallow: /\nSitemap: /map.xml", "/map.xml": urlset(["/a"])}
    other, mine = (sites.add(f"{name}.web.test", closed) for name in ("other", "mine"))
    cli("submit", other, "--tenant", tenant)
    cli("run", mine, "--ignore-robots")
    assert (sites.paths(mine), sites.paths(other)) == (["/robots.txt", "/map.xml"], [])
    cli("run", other, "--tenant", tenant)
    assert sites.paths(other) == ["/robots.txt"]


@pytest.mark.parametrize("command", ["run", "seeds"])
def test_a_wait_for_typed_domains_is_announced_and_ends_at_one_ctrl_c(cli, command):
    keyboard, terminal = pty.openpty()
    words = [*RUN[:-1], command, "-"]
    with subprocess.Popen(words, cwd=cli.folder, stdin=terminal, stderr=subprocess.PIPE, text=True) as process:
        try:
            assert "Ctrl-D" in process.stderr.readline()
            process.send_signal(signal.SIGINT)
            assert (process.wait(PATIENCE), process.stderr.read()) == (130, "")
        finally:
            process.kill()
            os.close(keyboard)
            os.close(terminal)
