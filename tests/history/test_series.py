import csv
import json
import random
import re
import shutil
import urllib.robotparser

import pytest

from loopback.warcs import capture, write_warc
from sitesweep import Sweeper
from sitesweep.answers.report import counting
from sitesweep.contracts.reports import SeriesQuery
from sitesweep.maintenance import prune
from sitesweep.storage.ledger.results import Results
from tests.history.test_import import SHUT, moved
from tests.history.test_import_beside_others import imported

MONTHS = ("2025-01", "2025-02", "2025-03")
AGENTS = ("GPTBot", "CCBot", "ClaudeBot")
DOMAINS = [f"s{number:02}.{'net' if number % 3 else 'org'}.test" for number in range(60)]


def snapshot(month):
    """Each captured site's robots.txt, or its status. Sites join, leave and block more as the months go by."""
    chance, number = random.Random(month), MONTHS.index(month)

    def answer():
        closed = [agent for agent in (*AGENTS, "*") if chance.random() < (0.05 if agent == "*" else 0.2 * (number + 1))]
        rules = "".join(f"User-agent: {agent}\nDisallow: /\n\n" for agent in closed) or "User-agent: *\nDisallow: /a\n"
        return chance.choice([rules] * 7 + [404, 403, 503])

    return {domain: answer() for domain in DOMAINS[5 * number : 45 + 7 * number]}


def archive(path, month):
    at = f"{month}-15T00:00:00Z"
    answers = (
        (domain, *((own, 200) if isinstance(own, str) else ("", own))) for domain, own in snapshot(month).items()
    )
    return write_warc(path, (capture(*each, at=at) for each in answers))


def known(month):
    return {domain: own for domain, own in snapshot(month).items() if own not in (403, 503)}


def by_another_parser(months=MONTHS, among=DOMAINS, agents=AGENTS):
    def is_shut_out(agent, answer):
        parser = urllib.robotparser.RobotFileParser()
        parser.parse(str(answer).splitlines())
        return not parser.can_fetch(agent, "/")

    rows = []
    for month in months:
        answers = [own for domain, own in known(month).items() if domain in among]
        for agent in agents:
            shut_out = sum(is_shut_out(agent, each) for each in answers)
            rows.append((month, agent, len(answers), shut_out, round(shut_out / len(answers), 6)))
    return rows


PANEL = [domain for domain in DOMAINS if all(domain in known(month) for month in MONTHS)]
NEWS = DOMAINS[::2]


@pytest.fixture
def jobs(cli, tmp_path):
    return import_months(cli, tmp_path, lambda month: DOMAINS)


def import_months(cli, tmp_path, listed_in):
    """Out of order."""
    jobs = {}
    for month in (MONTHS[1], MONTHS[2], MONTHS[0]):
        cli.write("list.csv", ["domain,sector", *(f"{d},{'news' if d in NEWS else 'shop'}" for d in listed_in(month))])
        words = ("--only", "list.csv", "--label-column", "sector", "--label", f"month={month}")
        jobs[month] = cli("import", archive(tmp_path / f"{month}.warc.gz", month), *words).stdout.strip()
    return jobs


def table(cli, *words, agents=AGENTS):
    done = cli("report", "--format", "csv", *words, *(f"--agent={agent}" for agent in agents))
    return list(csv.DictReader(done.stdout.splitlines())), done.stderr


def figures(rows):
    return [
        (row["date"][:7], row["agent"], int(row["known"]), int(row["shut_out"]), float(row["share"])) for row in rows
    ]


def series(cli, *words, **more):
    return figures(table(cli, "--series", *words, **more)[0])


def test_files_that_were_imported_twice_are_one_point(cli, tmp_path):
    path = archive(tmp_path / "crawl.warc", MONTHS[0])
    first, second = (cli("import", path, "--force").stdout.strip() for _ in range(2))
    rows, notes = table(cli, "--series")
    assert {row["job_id"] for row in rows} == {second}
    assert f"its files were imported again: job {first}." in notes


def test_jobs_that_overlap_in_time_are_pointed_out(cli, tmp_path):
    dates = {"january": ("01-15", "01-16"), "february": ("01-10", "02-15")}
    for name, own in dates.items():
        captures = (capture(f"s{number}.test", at=f"2025-{day}T00:00:00Z") for number, day in enumerate(own))
        cli("import", write_warc(tmp_path / f"{name}.warc", captures))
    assert "has results up to 2025-02-15, and so overlaps the next" in table(cli, "--series")[1]


def test_the_series_and_the_panel_equal_an_independent_count(cli, jobs):
    rows, notes = table(cli, "--series")
    assert figures(rows) == by_another_parser() and not notes
    assert [(row["job_id"], int(row["domains"])) for row in rows[::3]] == [(jobs[m], len(DOMAINS)) for m in MONTHS]
    assert series(cli, "--panel") == by_another_parser(among=PANEL) and 5 < len(PANEL) < 30
    assert len(table(cli, "--series", agents=())[0]) == 3 * len(table(cli, agents=())[0])


def test_a_series_takes_the_reports_filters(cli, jobs):
    assert series(cli, "--label", "sector=news") == by_another_parser(among=NEWS)
    assert series(cli, "--panel", "--label", "sector=news") == by_another_parser(among=set(NEWS) & set(PANEL))
    assert series(cli, agents=["OtherBot"]) == by_another_parser(agents=["OtherBot"])
    ends, both = MONTHS[::2], known(MONTHS[0]).keys() & known(MONTHS[2]).keys()
    assert series(cli, "--panel", *(f"--job={jobs[month]}" for month in ends)) == by_another_parser(ends, both)
    for words, among in (((), NEWS), (("--panel",), set(NEWS) & set(PANEL))):
        rows, _ = table(cli, "--series", "--by", "sector", *words)
        assert figures(row for row in rows if row["value"] == "news") == by_another_parser(among=among)
    rows, notes = table(cli, "--series", "--label", "month=2025-02")
    assert figures(rows) == by_another_parser(MONTHS[1:2]) and "none of its domains has that label" in notes
    assert "no domain here has the label 'sectr'" in cli("report", "--series", "--by", "sectr", code=1).stderr
    assert "--named has no series" in cli("report", "--series", "--named", code=2).stderr


def test_a_host_counts_once_in_a_panel_even_if_its_own_name_is_not_in_it(cli, tmp_path):
    cli("import", write_warc(tmp_path / "1.warc", [capture("alias.test", SHUT), capture("c.test")]))
    later = {"at": "2025-02-15T00:00:00Z"}
    records = [moved("alias.test", "https://main.test/robots.txt", **later), capture("main.test", SHUT, **later)]
    cli("import", write_warc(tmp_path / "2.warc", [*records, capture("c.test", **later)]))
    assert [row[2:] for row in series(cli, "--panel", "--unique-hosts", agents=["GPTBot"])] == [(2, 1, 0.5)] * 2


def test_what_is_not_comparable_is_said(cli, jobs):
    cli("run", "other.test")
    running = cli("submit", "later.test").stdout.strip()
    notes = table(cli, "--series")[1]
    assert f"Left out, since it is running: job {running}" in notes and "from 1 to 49 domains" in notes
    rows, notes = table(cli, "--panel")
    assert not rows and "The panel is empty" in notes
    assert "no job" in cli("report", "--series", "--tenant", "other").stdout


@pytest.mark.usefixtures("layout")
def test_a_jobs_counts_outlive_prune_and_the_ledger(cli, tmp_path):
    jobs = import_months(cli, tmp_path, snapshot)  # so that some sites are only in the first
    asked = [(), ("--label", "sector=news"), ("--by", "sector"), ("--by", "tld")]

    def kept(*words):
        return [{name: cell for name, cell in row.items() if "any_given" not in name} for row in table(cli, *words)[0]]

    before, report = [kept("--series", *words) for words in asked], kept("--job", jobs[MONTHS[0]])
    cli("prune", "--keep", 1)
    assert len(cli.rows("domains", "--job", jobs[MONTHS[0]])) == 5
    assert [kept("--series", *words) for words in asked] == before
    assert kept("--job", jobs[MONTHS[0]]) == report
    for words, cause in {"--panel": "a panel needs", "--agent=Other": "not kept for Other"}.items():
        rows, notes = table(cli, "--series", words)
        assert {row["job_id"] for row in rows} == {jobs[MONTHS[2]]} and cause in notes
    assert "Incomplete" in table(cli, "--job", jobs[MONTHS[0]], "--unique-hosts")[1]
    for path in (tmp_path / "sitesweep-data").glob("ledger.db*"):
        path.unlink()
    cli("verify", "--repair")
    cli("prune", "--keep", 1)
    assert kept("--series") == before[0]
    shutil.rmtree(cli.store / "counts")  # as after a prune by 0.1
    assert "it is pruned, and its counts were not kept" in table(cli, "--series")[1]


def test_by_warns_of_a_label_that_differs_between_sweeps(cli, jobs):
    assert "--series" in cli("report", "--by", "month").stderr
    assert "--series" in cli("report", "--format", "html").stdout
    for words in (("--by", "sector"), ("--by", "month", "--job", "latest"), ("--by", "month", "--series")):
        assert not cli("report", *words).stderr


def test_the_chart_has_a_line_for_each_crawler_and_every_front_end_agrees(cli, jobs, tmp_path, monkeypatch):
    page = cli("report", "--series", "--format", "html", "--agent", "GPTBot", "--agent", "<i>Bot").stdout
    lines = [[dot.split(",") for dot in line.split()] for line in re.findall(r'points="(.*?)"', page)]
    assert [[round(float(x)) for x, _ in line] for line in lines] == [[0, 53, 100]] * 2
    assert re.findall(r'<span class="line.">(.*?)<', page) == ["any given = GPTBot", "&lt;i&gt;Bot"]
    assert "<i>" not in page and "src=" not in page
    for month, agent, sites, _, share in by_another_parser(agents=["GPTBot"]):
        assert f"{agent}, {month}-15: {share:.1%} of {sites}" in page
    monkeypatch.setenv("SITESWEEP_TOKEN", cli("token", "create").stdout.strip())
    remote = ("--server", cli.serve()[1])
    for words in (("--series", "--by", "sector"), ("--panel", "--unique-hosts"), ("--named",)):
        assert table(cli, *words, *remote) == table(cli, *words)
    printed = json.loads(cli("report", "--panel", "--format", "json").stdout)
    assert Sweeper(tmp_path / "sitesweep-data").series(panel=True)["points"] == printed["points"]


@pytest.mark.parametrize("panel", [False, True])
async def test_a_long_series_and_a_prune_go_on_across_calls(rig, tmp_path, monkeypatch, panel):
    for month in MONTHS:
        await imported(rig.services, archive(tmp_path / f"{month}.warc", month))
    monkeypatch.setattr(Results.page, "__defaults__", ("", 20))
    monkeypatch.setattr(counting, "PAGE", 20)
    query = SeriesQuery(panel=panel, by=["tld"])
    whole, steps = await rig.client.series(query), [await rig.client.series_in_steps(query, 0) for _ in range(10)]
    assert [step.so_far is None for step in steps].index(True) == (2 if panel else 8)
    assert steps[-1].finished.points == whole.points
    rig.configure(slice_steps=1)
    monkeypatch.setattr(prune, "PAGE", 20)
    assert (await rig.client.prune(1)).records
    assert panel or (await rig.client.series(query)).points == whole.points


def test_a_step_between_lists_with_nothing_in_common_is_pointed_out(cli, tmp_path):
    jobs = [
        cli("import", write_warc(tmp_path / name, [capture(f"{name}.test", at=f"{month}-15T00:00:00Z")])).stdout.strip()
        for name, month in zip(("news", "shop"), MONTHS, strict=False)
    ]
    assert f"Jobs {jobs[0]} and {jobs[1]} seem to be of different lists" in table(cli, "--series")[1]
