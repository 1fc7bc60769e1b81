"""The questions that a kept deployment is asked, by the API and the command, and how two sets of answers compare."""

import gc
import json
import re
from itertools import groupby

from click.testing import CliRunner

from sitesweep.apps.cli import main
from tests.contracts.kept.sweeps import domain
from tests.rig import wait_for

TABLES = ("domains", "urls", "sitemaps", "agents", "changes", "problems", "files")
INCIDENTAL = {"milliseconds", "updatedAt", "sitesweep", "crawlerList", "conditions", "storiesPerDay"}
ADDED_PROBLEMS = {"robots-syntax"}  # codes that the kept sites have, and the first release did not know


def tables_of(facts):
    """The tables that the release had."""
    return (*TABLES, "watches", "rules") if "watching" in facts else TABLES


class Api:
    """A deployment's API, with the tokens that it was kept with."""

    def __init__(self, client, facts):
        self.client, self.facts = client, facts

    def send(self, method, path, tenant="default", **options):
        headers = {"Authorization": f"Bearer {self.facts['tokens'][tenant]}"}
        reply = self.client.request(method, path, headers=headers, **options)
        assert reply.is_success, f"{method} {path}: {reply.text}"
        return reply

    def job(self, job_id, tenant="default"):
        return self.send("GET", f"/jobs/{job_id}", tenant).json()

    def wait(self, job_id, tenant="default"):
        wait_for(lambda: self.job(job_id, tenant)["state"] != "running")

    def export(self, query, tenant="default"):
        return self.send("POST", "/exports", tenant, json=query).json()["jobId"]

    def download(self, job_id, tenant="default"):
        self.wait(job_id, tenant)
        return [json.loads(line) for line in self.send("GET", f"/exports/{job_id}/download", tenant).iter_lines()]

    def answers(self, *, all_tables):
        """Each export is a job, which takes a while."""
        facts, shop = self.facts, domain("shop", self.facts)
        first, unfinished = facts["jobs"][0], facts["jobs"][-1]
        paths = ["/domains", "/domains?label=country=sg", "/domains?outcome=failed", "/domains?search=shop&limit=1"]
        paths += ["/domains?agent=GPTBot&verdict=shut-out", f"/domains?job={unfinished}", "/report?by=country"]
        paths += [f"/domains/{shop}{below}" for below in ("", "/history", "/files", f"?job={first}")]
        paths += ["/jobs?sweepsOnly=true", f"/jobs/{unfinished}", "/dead-letters", "/tokens"]
        if "watching" in facts:
            paths += ["/watches", "/feed/consumers", f"/report?job={facts['watching']['pruned_job']}"]
            paths += [f"/domains/{domain(name, facts)}" for name in ("flaky", "large", "swept")]
        found = {path: self.send("GET", path).json() for path in paths}
        found["acme's /domains"] = self.send("GET", "/domains", "acme").json()
        urls = [f"https://{shop}/page/{number}" for number in (1, 2, 3)]
        found["/check"] = self.send("POST", "/check", json={"agent": "CCBot", "urls": urls}).json()
        found["the kept export"] = self.download(facts["export"])
        queries = [("default", {"table": table}) for table in (tables_of(facts) if all_tables else ("domains", "urls"))]
        if all_tables:
            queries += [("default", {"table": "urls", "new": True}), ("acme", {"table": "urls"})]
        started = {f"{tenant}'s export {query}": (self.export(query, tenant), tenant) for tenant, query in queries}
        return steady(found | {name: self.download(*export) for name, export in started.items()}, facts)


def in_process(*words, code=0):
    """The command's standard output."""
    threshold = gc.get_threshold()
    try:
        result = CliRunner().invoke(main, list(map(str, words)), catch_exceptions=False)
    finally:
        gc.set_threshold(*threshold)
    assert result.exit_code == code, f"{words}: {result.output}"
    return result.stdout


def command_answers(data, facts):
    """What each command that only reads says of a data folder."""
    shop, first = domain("shop", facts), facts["jobs"][0]
    lines = [f"export {table}" for table in tables_of(facts)]
    lines += ["export urls --new", "export urls --unique --allowed-for CCBot", "export urls --tenant acme"]
    lines += ["export domains --label country=sg", "export domains --outcome failed", f"export urls --domain {shop}"]
    lines += [f"export domains --job {first}", f"export changes --from-job {first}"]
    lines += ["report --format json", "report --format json --by country --agent Other"]
    lines += [f"check https://{shop}/page/2 https://{domain('young', facts)}/ --agent CCBot --json"]
    lines += [f"show {shop} --json", f"show {shop} --job {first} --json"]
    lines += ["status --json", f"status {first} --json", "dead list --json"]
    if "watching" in facts:
        lines += ["feed --type verdict-changed", "feed --label desk=local --allowed-for GPTBot"]
        lines += [f"check https://{domain('swept', facts)}/ --agent GPTBot --json"]
    found = {line: list(map(json.loads, in_process(*line.split(), "--data", data).splitlines())) for line in lines}
    found["token list"] = [line.split()[0] for line in in_process("token", "list", "--data", data).splitlines()]
    for line in ("verify", "verify --tenant acme", "status", f"show {shop}", "report", "report --format html"):
        in_process(*line.split(), "--data", data)
    return steady(found, facts)


def steady(value, facts):
    """Without what may differ between two runs.

    That is durations, rates, versions, times after the keeping, and which of a site's sitemaps answered first.
    """
    if isinstance(value, dict):
        return {name: steady(each, facts) for name, each in value.items() if name not in INCIDENTAL}
    if isinstance(value, list):
        if all(isinstance(row, dict) for row in value):
            by_domain = groupby(value, lambda row: row.get("domain"))
            value = [row for _, rows in by_domain for row in sorted(rows, key=_subject_of)]
        return [steady(each, facts) for each in value]
    is_time = isinstance(value, str) and re.fullmatch(r"\d{4}-\d\d-\d\dT[\d:.]+Z", value)
    return "later" if is_time and value[:19] > facts["kept_at"] else value


def _subject_of(row):
    return [row.get(name) or "" for name in ("url", "subject", "code", "change")]


def differences(then, now, crawlers, where=""):
    """Fields may be added, and so may rows and letters for crawlers and problems not known then.

    So may the rows that `_is_carried` names, a poll's record may give a later read of a file, and a sitemap may be
    read in full where a 304 was believed. Nothing else.
    """
    if where.endswith("> fetchedAt") and "> record of a poll" in where and then <= now:
        return []
    if "sitemaps" in where and where.endswith("> status") and (then, now) == (304, 200):
        return []
    if where.endswith("> record") and then.get("jobId", "").startswith("poll."):
        where += " of a poll"
    if "/report?job=" not in where:  # a pruned job's counts stay as they were saved
        then = as_corrected(then)
    elif where.endswith(("> notes", "> notices")):
        now = now[: len(then)]  # a later one says what those counts lack
    if where.endswith("> verdicts") and isinstance(now, str) and then:
        now = now[: len(crawlers)]
    if isinstance(then, dict) and isinstance(now, dict) and not where.endswith("> labels"):
        inner = ((each, now.get(name, "(nothing)"), crawlers, f"{where} > {name}") for name, each in then.items())
        return [line for arguments in inner for line in differences(*arguments)]
    if isinstance(then, list) and isinstance(now, list):
        now = [row for row in now if _crawler_of(row) in {None, *crawlers, *map(_crawler_of, then)}]
        now = as_one_row_a_file(now, then)
        unknown_then = ADDED_PROBLEMS - set(map(_code_of, then))
        now = [row for row in now if _code_of(row) not in unknown_then]
        now = [row for row in now if not _is_carried(row)] if len(now) > len(then) else now
        if len(then) == len(now):
            inner = ((then[place], row, crawlers, f"{where} > {place}") for place, row in enumerate(now))
            return [line for arguments in inner for line in differences(*arguments)]
    return [] if then == now else [f"{where.removeprefix(' > ')}: was {then!r}, is {now!r}"]


def as_corrected(row):
    """The releases before 0.3 took Diffbot for a training crawler."""
    is_diffbot = _crawler_of(row) == "Diffbot" and "purpose" in row
    return row | {"purpose": "search"} if is_diffbot else row


def as_one_row_a_file(rows, then):
    """The releases before 0.3 gave one row for all the relative URLs of a file, with their count and the first."""
    if not any(_code_of(row) == "relative-location" and "times, first" in row["detail"] for row in then):
        return rows
    folded = []
    for subject, alike in groupby(rows, lambda row: _code_of(row) == "relative-location" and row.get("subject")):
        first, *rest = alike
        is_many = subject and rest
        folded += (
            [first | {"detail": f"{len(rest) + 1} times, first: {first['detail']}"}] if is_many else [first, *rest]
        )
    return folded


def _is_carried(row):
    """The releases before 0.3 left out of these tables the two sitemaps that the last sweep could not read."""
    if _code_of(row) == "bare-ampersand":
        return row["subject"].endswith("/b.xml")
    return isinstance(row, dict) and "fetched_at" in row and row["url"].startswith("https://down.web.test")


def _code_of(row):
    return row.get("code") if isinstance(row, dict) else None


def _crawler_of(row):
    if isinstance(row, dict):
        return row.get("subject") if row.get("change") == "agent-verdict" else row.get("agent")
    return None
