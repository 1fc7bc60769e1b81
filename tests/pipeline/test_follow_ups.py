"""A job's follow-ups: what is left for them, the whole list across them, and what an incomplete answer says."""

import io
from collections import Counter

import openpyxl
import pytest

from loopback.sites import Reply
from sitesweep.answers.families import family_of, standing_of
from sitesweep.answers.notes import is_incomplete
from sitesweep.answers.tables.registry import TABLES
from sitesweep.contracts.audits import AuditQuery
from sitesweep.contracts.exports import WATCHING_TABLES, Query
from sitesweep.contracts.jobs import JobOptions
from sitesweep.contracts.messages import CONTRACTS
from sitesweep.contracts.reports import ReportQuery
from sitesweep.core.errors import BadOption, Conflict
from sitesweep.core.ports import Statement
from sitesweep.queueing.delivery import dead_letter
from sitesweep.service.sweeps import Orchestration
from sitesweep.storage.ledger.jobs import DomainCounts
from sitesweep.storage.ledger.statements import migrations
from sitesweep.sweeps import split
from tests.archive.stores import rebuilt
from tests.pipeline.test_dead_letters import job_with_a_letter
from tests.pipeline.test_delivery import run, take_all
from tests.rig import plain_site, plain_sites, until


async def advance(rig, job_id, swept, dead=0):
    """Let a new job sweep some of its domains and give up on some, and leave it running without the others."""
    await run(rig, "seed", *await take_all(rig, "seed"))
    messages = await take_all(rig, "domain")
    for message in messages[swept : swept + dead]:
        await dead_letter(rig.services, CONTRACTS["domain"], message, "a bug")
    await rig.services.queue.send("domain", messages[:swept])

    async def is_that_far():
        domains = (await rig.tenant.jobs.get(job_id)).domains
        return domains.ok + domains.partial + domains.failed == swept

    async with rig.working(["domain"]):
        await until(is_that_far)
    return job_id


async def cancelled_job(rig, total=5, swept=2, dead=0, **options):
    job_id = await advance(rig, await rig.submit(plain_sites(rig.sites, total), **options), swept, dead)
    await rig.client.cancel(job_id)
    return job_id


async def follow_up(rig, job_id, outcome="", **options):
    return await rig.finish((await rig.client.sweep_again(job_id, outcome, **options)).job_id)


async def counts(rig, job_id):
    return (await standing_of(rig.tenant, await family_of(rig.tenant, await rig.client.job(job_id)))).domains


async def notes(rig, table="domains", **query):
    await rig.export(table, **query)
    return dict(+rig.notes)


async def start_again(rig, files=("raw/list.txt",), **options):
    """As the command and the API do."""
    body = Orchestration(files=list(files), force=True, options=JobOptions(**options))
    return await rig.finish((await rig.client.orchestrate_seeds(body)).job_id)


async def test_each_follow_up_takes_only_what_the_family_has_left(rig):
    first = await cancelled_job(rig, total=7, swept=2, dead=1)
    second = (await rig.client.sweep_again(first, "rest")).job_id
    with pytest.raises(Conflict, match="still sweeping"):
        await rig.client.sweep_again(first, "dead")
    await advance(rig, second, swept=1, dead=1)
    await rig.client.cancel(second)
    assert await counts(rig, first) == DomainCounts(7, ok=3, partial=0, failed=0, dead=2, pending=2)
    assert (await follow_up(rig, first, "rest")).domains.total == 2
    assert (await follow_up(rig, second, "dead")).domains.total == 2
    assert await counts(rig, second) == DomainCounts(7, ok=7, partial=0, failed=0, dead=0, pending=0)
    for outcome in ("rest", "dead", "failed"):
        with pytest.raises(Conflict, match="no such domains are left"):
            await rig.client.sweep_again(first, outcome)
    assert [row["domain"] for row in await rig.rows("domains", job=second, whole_list=True)] == plain_sites(
        rig.sites, 7
    )
    assert not +rig.notes
    assert (await follow_up(rig, second)).domains.total == 7


async def test_the_rest_has_the_domains_that_were_never_sent(rig, monkeypatch):
    monkeypatch.setattr(split, "PART_SIZE", 2)
    first = await cancelled_job(rig, total=5, swept=1)
    await take_all(rig, "seed")
    await follow_up(rig, first, domain=(await rig.rows("domains"))[0]["domain"])
    assert await notes(rig, job=first, whole_list=True) == {"unswept": 4}
    assert (await follow_up(rig, first, "rest")).domains.total == 4
    assert await notes(rig, job=first, whole_list=True) == {}


async def test_a_job_that_was_cancelled_before_its_list_was_read(rig):
    first = await rig.submit(plain_sites(rig.sites, 3))
    await rig.client.cancel(first)
    assert await notes(rig, job=first) == {"no-match": 1, "unfinished-lists": 1}
    await follow_up(rig, first, "rest")
    assert (len(await rig.rows("domains", job=first, whole_list=True)), +rig.notes) == (3, {})
    with pytest.raises(Conflict, match="no such domains"):
        await rig.client.sweep_again(first, "rest")


async def test_the_whole_list_has_each_domains_latest_result_in_the_family_and_no_other(rig, sites):
    mended, down = (sites.add(f"{name}.web.test", {"*": Reply(status=503)}) for name in ("mended", "x-down"))
    (fine,) = plain_sites(sites, 1)
    first = (await rig.sweep(mended, down, fine, labels={"team": "a"})).job_id
    sites.add("mended.web.test", plain_site("mended.web.test"))
    second = (await follow_up(rig, first, "failed")).job_id
    await rig.finish(await rig.submit([fine, mended], "raw/other.txt", max_urls=1))
    whole = {"job": second, "whole_list": True}
    rows = await rig.rows("domains", **whole)
    assert [(row["domain"], row["outcome"], row["job_id"], row["labels"]) for row in rows] == [
        (mended, "ok", second, {"team": "a"}),
        (fine, "ok", first, {"team": "a"}),
        (down, "failed", second, {"team": "a"}),
    ]
    assert [row["domain"] for row in await rig.rows("domains", outcome="failed", **whole)] == [down]
    for filters in ({}, {"allowed_for": "GPTBot"}, {"new": True}):
        assert Counter(row["domain"] for row in await rig.rows("urls", **whole, **filters)) == {mended: 3, fine: 3}
    for table in TABLES.keys() - WATCHING_TABLES:
        assert not is_incomplete(await notes(rig, table, **whole))
    audits = [each async for each in rig.client.audited_sites(AuditQuery(**whole))]
    assert [(each.job_id, each.url_count) for each in audits] == [(second, 3), (first, 3), (second, 0)]
    assert (await follow_up(rig, first, "failed")).domains.total == 1
    for job in (None, "all"):
        with pytest.raises(BadOption, match="--whole-list goes with --job"):
            await rig.rows("domains", job=job, whole_list=True)


async def test_a_part_alone_says_so_and_pruning_what_was_replaced_loses_nothing(rig, sites):
    first = (await rig.sweep(sites.add("down.web.test", {"*": Reply(status=503)}), *plain_sites(sites, 1))).job_id
    second = (await follow_up(rig, first, "failed")).job_id
    assert (await notes(rig, job=first), await notes(rig, job=second)) == ({"followed-up": 1}, {"part-of-list": 1})
    await rig.client.prune(1)
    assert await notes(rig, job=first, whole_list=True) == {}
    await rig.finish(await rig.submit(plain_sites(sites, 1), "raw/other.txt"))
    await rig.client.prune(1)
    assert await notes(rig, job=first, whole_list=True) == {"pruned-job": 1}
    with pytest.raises(Conflict, match="pruned"):
        await rig.client.sweep_again(second)


async def test_the_same_file_follows_up_a_cancelled_job_and_repeats_a_finished_one(rig):
    first = await cancelled_job(rig)
    second = await start_again(rig)
    assert (second.follows, second.repeats) == (first, None)
    assert (await notes(rig, job=second.job_id), await notes(rig, job=first, whole_list=True)) == ({}, {})
    third = await start_again(rig)
    assert (third.follows, third.repeats, (await rig.client.job(first)).follow_ups) == (None, first, 1)


@pytest.mark.parametrize("change", ["options", "content"])
async def test_another_sweep_under_the_same_key_is_no_follow_up(rig, change):
    await cancelled_job(rig)
    other = await (start_again(rig, max_urls=1) if change == "options" else rig.sweep(*plain_sites(rig.sites, 1)))
    assert (other.follows, other.repeats) == (None, None)


async def test_what_a_job_lacks_is_noted_by_its_table_by_the_latest_state_and_by_all_jobs(rig):
    job_id = await rig.submit(plain_sites(rig.sites, 5))
    assert await notes(rig, job=job_id) == {"no-match": 1, "still-running": 1}
    await advance(rig, job_id, swept=2, dead=1)
    assert await notes(rig, job=job_id) == {"to-come": 2, "given-up": 1}
    assert await notes(rig) == {"sweeps-running": 1}
    await rig.client.cancel(job_id)
    assert await notes(rig, job=job_id) == {"unswept": 2, "given-up": 1}
    assert (await notes(rig), await notes(rig, job="all")) == ({"latest-unfinished": 1}, {"unfinished-jobs": 1})
    assert await notes(rig, job=job_id, domains=[(await rig.rows("domains"))[0]["domain"]]) == {}
    book = openpyxl.load_workbook(io.BytesIO(await rig.export("domains", job=job_id, format="xlsx")))
    assert (book.sheetnames, book.active.max_row) == (["Sheet1", "Incomplete"], 3)
    assert book["Incomplete"]["A1"].value == "Incomplete: the sweep was cancelled, which left 2 domains unswept."
    for outcome in ("rest", "dead"):
        await follow_up(rig, job_id, outcome)
    assert await notes(rig) == {}


async def test_the_report_of_a_job_says_what_it_lacks(rig):
    first = await cancelled_job(rig)
    second = (await follow_up(rig, first, "rest")).job_id
    for job_id, code in ((first, "unswept"), (second, "part-of-list")):
        assert [each.code for each in (await rig.client.report(ReportQuery(job=job_id))).notices] == [code]


async def test_a_list_that_could_not_be_read_is_noted(rig):
    await rig.tenant.store.put("raw/bad.txt", b"%PDF-")
    await rig.tenant.store.put("raw/list.txt", plain_sites(rig.sites, 1)[0].encode())
    job = await start_again(rig, ["raw/bad.txt", "raw/list.txt"])
    assert await notes(rig, job=job.job_id) == {"unreadable-lists": 1}


@pytest.mark.parametrize("steps", [0, 1])
async def test_an_export_job_keeps_what_was_true_when_it_was_made(rig, steps):
    first = await cancelled_job(rig)
    rig.configure(slice_steps=steps)
    export = await rig.finish((await rig.client.start_export(Query(table="urls", job=first, whole_list=True))).job_id)
    await follow_up(rig, first, "rest")
    view = await rig.client.get_job(export.job_id)
    assert (view.incomplete, view.notes) == (
        True,
        ["Incomplete: the sweep was cancelled, which left 3 domains unswept."],
    )
    assert (await rig.client.download_export(export.job_id)).name == f"urls-{export.job_id}-incomplete.jsonl"


@pytest.mark.parametrize("is_pruned", [False, True])
async def test_families_and_names_outlive_the_ledger(rig, tmp_path, is_pruned):
    first = await cancelled_job(rig, total=3)
    second = await follow_up(rig, first, "rest")
    await rig.client.name_job(second.job_id, " Zürich ")
    afresh = await follow_up(rig, first)
    if is_pruned:
        await rig.client.prune(1)
    await rig.client.name_job(first, "March")
    async with rebuilt(rig, tmp_path) as again:
        found = [(job.job_id, job.name, job.follows, job.repeats) async for job in again.client.jobs()]
    assert found == [
        (afresh.job_id, "Zürich", None, first),
        (second.job_id, None, first, None),
        (first, "March", None, None),
    ]


async def test_the_upgrade_finds_the_follow_ups_of_earlier_releases(rig):
    first = await cancelled_job(rig, total=3, swept=1, dead=1)
    second, third, afresh = [(await follow_up(rig, first, which)).job_id for which in ("rest", "dead", "")]
    database = rig.services.database
    (filling,) = (sql for each in migrations() for sql in each["sqlite"] if sql.startswith("INSERT INTO follow_ups"))
    await database.write(
        Statement("DELETE FROM follow_ups"),
        Statement("UPDATE files SET file_key = replace(file_key, ?1, ?2) WHERE job > ?2", (first, second)),
        Statement(filling),
    )
    jobs = await rig.tenant.jobs.among([second, third, afresh])
    assert [(jobs[each].follows, jobs[each].repeats) for each in (second, third, afresh)] == [
        (first, None),
        (first, None),
        (None, first),
    ]


@pytest.mark.parametrize("is_pruned", [False, True])
async def test_the_wait_for_a_replay_is_not_counted_as_work(rig, clock, tmp_path, is_pruned):
    job_id = await job_with_a_letter(rig, "domain")
    await rig.finish(job_id)
    clock.skip(86_400)
    await rig.client.replay(None, None)
    job = await rig.finish(job_id)
    assert job.idle_seconds >= 86_400
    assert job.seconds_worked(job.finished_at) < 3600
    assert all((at - job.created_at).total_seconds() < 3600 for at, _ in await rig.tenant.jobs.pace(job_id))
    if is_pruned:
        await follow_up(rig, job_id)
        assert (await rig.client.prune(1)).records
    async with rebuilt(rig, tmp_path) as again:
        job = await again.tenant.jobs.get(job_id)
    assert job.idle_seconds >= 86_400
    assert job.seconds_worked(job.finished_at) < 3600
