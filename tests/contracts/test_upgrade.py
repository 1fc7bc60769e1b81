"""A deployment that a release left in mid-job opens in this version, finishes, and gives that release's answers."""

import os
import re

import pytest

from sitesweep import Sweeper
from tests.contracts.kept import sources
from tests.contracts.kept.answers import command_answers, differences, steady, tables_of
from tests.contracts.kept.archives import released, unpack
from tests.contracts.kept.deployments import InFolder, date_of_upgrade
from tests.contracts.kept.spellings import LAST_KEPT, STEP, Edition
from tests.contracts.kept.sweeps import publish
from tests.contracts.kept.watches import check_that_the_watch_goes_on, sites_as_kept
from tests.fleet.fixtures import postgres, programs  # noqa: F401


def move_to_fixed_port(sites):
    try:
        sites.move_to_fixed_port()
    except OSError as error:
        if os.environ.get("CI"):
            raise
        pytest.skip(f"{error}; on macOS, add one: sudo ifconfig lo0 alias 127.0.0.2")


def verify(deployment):
    for tenant in deployment.facts["tokens"]:
        deployment.command("verify", "--tenant", tenant)


@released("folder", "postgres")
def test_a_released_ledger_gives_the_same_answers_and_its_job_and_watches_go_on(
    archive, sites, cli, clock, tmp_path, monkeypatch, request
):
    facts = unpack(archive, tmp_path, sites.https_port)
    if (dump := tmp_path / "ledger.sql").exists():
        server = request.getfixturevalue("postgres")
        monkeypatch.setenv("SITESWEEP_LEDGER", url := server.new_ledger())
        server.sql(dump.read_text(), url)
    deployment, publishers = InFolder(cli, clock, facts), None
    deployment.set_date(date_of_upgrade(facts))
    if "watching" in facts:
        move_to_fixed_port(sites)
        publishers = sites_as_kept(sites, facts)
    let_go = publish(sites, 3)
    with deployment.served() as api:
        assert differences(facts["before"], api.answers(all_tables=False), facts["crawlers"]) == []
        let_go()
        api.wait(facts["jobs"][-1])
        assert differences(facts["after"], api.answers(all_tables=True), facts["crawlers"]) == []
    verify(deployment)
    if publishers:
        check_that_the_watch_goes_on(deployment, publishers)
        verify(deployment)


@released("spellings")
def test_a_released_watch_of_urls_with_tracking_sessions_and_slashes_goes_on(
    archive, sites, cli, clock, tmp_path, monkeypatch
):
    monkeypatch.setattr("sitesweep.watching.poll.SLICE_STEPS", 30)  # so that a large site's upgrade takes several polls
    facts = unpack(archive, tmp_path)
    move_to_fixed_port(sites)
    deployment, before = InFolder(cli, clock, facts), facts["events"]
    deployment.set_date(facts["began_at"] + LAST_KEPT * STEP)
    for number in (LAST_KEPT + 1, LAST_KEPT + 2):
        edition = Edition(number, facts["began_at"])
        domains = edition.publish(sites)
        deployment.poll_after(STEP)
        events = deployment.rows("feed", "--backfill")
        assert differences(before, events[: len(before)], ()) == []  # with their ids and cursors
        told = [(each["domain"], re.search(r"\w+/\d+|$", each.get("url", ""))[0]) for each in events[len(before) :]]
        assert sorted(told) == [(domain, f"story/{edition.stories[0]}") for domain in sorted(domains)]
        before = events
    assert len({event["id"] for event in events}) == len(events)


@released("sources")
def test_released_sources_keep_their_sections_patterns_and_labels(archive, sites, cli, clock, tmp_path):
    facts = unpack(archive, tmp_path)
    move_to_fixed_port(sites)
    deployment, edition = InFolder(cli, clock, facts), sources.LAST_KEPT + 1
    deployment.set_date(facts["kept_at"])
    assert differences(facts["tables"], sources.tables(deployment), ()) == []
    sources.publish(sites, edition, facts["began_at"])
    deployment.poll_after(sources.STEP)
    events = deployment.rows("feed", "--after", facts["tables"]["events"][-1]["cursor"])
    assert sorted((each["url"], each["sources"], each["labels"]["desk"]) for each in events) == [
        (f"https://{sources.PAPER}/arts/{edition}", [f"{sources.PAPER}/arts"], "arts"),
        (f"https://{sources.PAPER}/sport/{edition}", [f"{sources.PAPER}/sport"], "sport"),
        (f"https://{sources.PLATFORM}/@ann/{edition}", [f"{sources.PLATFORM}/feed/@ann"], "blogs"),
    ]
    deployment.command("verify")


@released("folder")
def test_a_read_only_copy_answers_every_query_and_stays_as_it_was(archive, clock, tmp_path, monkeypatch):
    facts, data = unpack(archive, tmp_path), tmp_path / "data"
    clock.set_date(date_of_upgrade(facts))

    def contents():
        return {path: (path.stat().st_mtime_ns, path.is_file() and path.read_bytes()) for path in data.rglob("*")}

    untouched = contents()
    monkeypatch.setattr(os, "access", lambda path, mode, **_: not mode & os.W_OK)  # permissions would not stop root
    assert differences(facts["commands"], command_answers(data, facts), facts["crawlers"]) == []
    for table in tables_of(facts):
        rows = steady(list(Sweeper(data).table(table)), facts)
        assert rows
        assert differences(facts["commands"][f"export {table}"], rows, facts["crawlers"], table) == []
    assert contents() == untouched


def test_only_new_fields_and_new_crawlers_may_differ():
    row = {"agent": "GPTBot", "verdict": "blocked", "labels": {"a": "1"}}
    assert differences([row], [row | {"added": 1}, row | {"agent": "NewBot"}], ["GPTBot"]) == []
    for rows in (
        [],
        [row, row],
        [row | {"verdict": None}],
        [{"agent": "GPTBot"}],
        [row | {"labels": {"a": "1", "b": ""}}],
    ):
        assert differences([row], rows, ["GPTBot"])
    records = [{"record": {"verdicts": letters}} for letters in ("B", "Bp", "pB", "")]
    assert [bool(differences(records[0], each, ["GPTBot"])) for each in records] == [False, False, True, True]
