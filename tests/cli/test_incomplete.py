"""The command, Python and a server each say when an answer lacks domains, and can name a job."""

import asyncio

import httpx
import pytest

from sitesweep import Sweeper
from tests.pipeline.test_follow_ups import cancelled_job
from tests.rig import open_rig, plain_sites

UNSWEPT = "Incomplete: the sweep was cancelled, which left 3 domains unswept."


@pytest.fixture
def job(cli, sites):
    async def make():
        async with open_rig(sites, cli.store.parent) as rig:
            return await cancelled_job(rig)

    return asyncio.run(make())


def test_the_command_says_what_is_missing_until_the_same_list_is_run_again(cli, job):
    assert UNSWEPT in cli("export", "urls", "--job", job).stderr
    assert "Incomplete: the latest sweep did not finish" in cli("export", "urls").stderr
    assert UNSWEPT in cli("audit", "--job", job, "--output", "audit.html").stderr
    assert "stopped early, which left out 3 domains" in (cli.folder / "audit.html").read_text()
    cli("audit", "--job", job, "--fail-on", "error", code=1)
    assert f"follows up job {job}" in cli("run").stderr
    assert "1 follow-up" in cli("status", job).stdout
    assert "--whole-list takes them in" in cli("export", "urls", "--job", job).stderr
    whole = cli("export", "domains", "--job", job, "--whole-list")
    assert (len(whole.stdout.splitlines()), whole.stderr) == (5, "")
    cli("audit", "--job", job, "--whole-list", "--fail-on", "error", "--output", "audit.html")
    assert "incomplete" not in (cli.folder / "audit.html").read_text()


def test_python_and_the_api_say_the_same(cli, job, caplog):
    token, (_, url) = cli("token", "create").stdout.strip(), cli.serve()
    remote = Sweeper(server=url, token=token)
    for sweeper in (Sweeper(cli.store.parent), remote):
        caplog.clear()
        assert len(list(sweeper.table("domains", job=job))) == len(list(sweeper.audit(job=job))) == 2
        (path,) = sweeper.write_audit(cli.folder / "audit.html", job=job)
        assert ([each for each in caplog.messages if "ncomplete" in each], "is incomplete" in path.read_text()) == (
            [UNSWEPT] * 3,
            True,
        )
    with httpx.Client(base_url=url, headers={"Authorization": f"Bearer {token}"}) as api:
        assert api.post("/audit", json={"job": job}).json()["notes"] == [UNSWEPT]
        assert api.post(f"/jobs/{job}/name", json={"name": "March"}).json()["name"] == "March"
        assert api.post(f"/jobs/{job}/name", json={"name": "x" * 101}).status_code == 422
        rest = api.post(f"/jobs/{job}/again", json={"outcome": "rest"}).json()
    assert rest["follows"] == job
    cli("status", rest["jobId"], "--wait")
    assert len(list(remote.table("domains", job=job, whole_list=True))) == 5
    assert len(list(remote.audit(job=job, whole_list=True))) == 5


def test_a_job_is_named_as_it_starts(cli, sites):
    one, two = plain_sites(sites, 2)
    assert "named Tea shops" in cli("run", one, "--name", "Tea shops").stderr
    assert "(Tea shops)" in cli("jobs").stdout
    assert "--name cannot be used: it may have up to 100" in cli("submit", two, "--name", "x" * 101, code=2).stderr
    assert Sweeper(cli.store.parent).run(two, name="Cafés").name == "Cafés"
