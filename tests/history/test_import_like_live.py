import gzip
import subprocess

import pytest

from loopback.sites import Reply, redirect

RULES = b"User-agent: GPTBot\nDisallow: /\n\nUser-agent: *\nDisallow: /private\n"
OTHER_RULES = b"User-agent: *\nDisallow: /\n\nUser-agent: CCBot\nAllow: /\n"


def chunked(data, **headers):
    async def pieces():
        for start in range(0, len(data), 7):
            yield b"%x\r\n%s\r\n" % (len(data[start : start + 7]), data[start : start + 7])
        yield b"0\r\n\r\n"

    return lambda hit: Reply(pieces(), headers={"Transfer-Encoding": "chunked", **headers})


def web(sites):
    def url(host, path="/robots.txt"):
        return f"https://{host}.web.test:{sites.https_port}{path}"

    zipped = {"Content-Encoding": "gzip"}
    answers = {
        "plain": RULES,
        "empty": b"",
        "utf16": RULES.decode().encode("utf-16"),
        "chunked": chunked(OTHER_RULES),
        "zipped": Reply(gzip.compress(RULES), headers=zipped),
        "chunked-and-zipped": chunked(gzip.compress(OTHER_RULES), **zipped),
        "zipped-unsaid": gzip.compress(RULES),
        "page": Reply(b"<!doctype html><html><body>Welcome</body></html>", headers={"Content-Type": "text/html"}),
        "moved": redirect(url("plain"), 301),
        "moved-twice": redirect(url("moved"), 308),
        "moved-within": redirect("/rules.txt"),
        "moved-to-nothing": redirect(url("plain", "/gone")),
        "moved-to-refusal": redirect(url("status-403")),
        "loop": redirect("/robots.txt"),
        "no-location": Reply(status=302),
        "challenge": Reply(b"<html><title>Just a moment...</title></html>", 403, {"cf-mitigated": "challenge"}),
        "cut-short": Reply(RULES, headers={"Content-Length": "500"}),
        **{f"status-{status}": Reply(b"No", status) for status in (400, 401, 403, 404, 410, 429, 451, 500, 503)},
    }
    return [
        sites.add(f"{host}.web.test", {"/robots.txt": answer, "/rules.txt": OTHER_RULES})
        for host, answer in answers.items()
    ]


@pytest.mark.parametrize("compression", [[], ["--no-warc-compression"]], ids=["gzipped", "plain"])
def test_what_wget_archived_gives_the_verdicts_of_a_live_sweep(cli, sites, authority, tmp_path, compression):
    domains = web(sites)
    cli.write("urls.txt", [f"https://{domain}/robots.txt" for domain in domains])
    flags = ["--quiet", "--no-config", "--no-hsts", "--tries=1", f"--ca-certificate={authority[0]}", *compression]
    flags += ["-e", f"https_proxy={sites.start_proxy()}"]  # wget cannot be given a resolver
    subprocess.run(["wget", *flags, "--warc-file=web", "-i", "urls.txt", "-O", "bodies"], cwd=tmp_path, timeout=60)
    asked = len(sites.hits)
    imported = cli("import", *tmp_path.glob("web.warc*")).stdout.strip()
    assert len(sites.hits) == asked
    cli("run", cli.write("list.txt", domains), "--sitemaps", "none")

    def said(table, columns, job):
        return [[row[column] for column in columns] for row in cli.rows(table, "--job", job)]

    verdicts = ("domain", "agent", "verdict", "root_allowed", "named")
    assert said("agents", verdicts, imported) == said("agents", verdicts, "latest")
    assert {row[2] for row in said("agents", verdicts, imported)} == {"allowed", "partial", "blocked", "unknown"}
    outcomes = ("domain", "outcome", "reason", "robots", "final_host")
    assert said("domains", outcomes, imported) == said("domains", outcomes, "latest")
    assert len(said("domains", outcomes, imported)) == len(domains)
