"""A watch list of a site, its sections and a bare feed, with patterns, a stopped source and checked pages.

To keep this version's: python -m tests.contracts.kept.sources N

What the editions serve is part of every archive, so add sites and never change one.
"""

import json
import sys
from datetime import UTC, datetime

from loopback.pages import rss, urlset
from loopback.sites import FIXED_PORT, Reply
from tests.contracts.kept.archives import pack
from tests.contracts.kept.deployments import InFolder, keeping

STEP = 3 * 3600  # between two editions; longer than any wait
LAST_KEPT = 2
PAPER, PLATFORM = f"paper.web.test:{FIXED_PORT}", f"platform.web.test:{FIXED_PORT}"
TABLES = ("sources", "events", "pages")
ROWS = f"""source,desk,exclude
https://{PAPER}/sport,sport,/sport/video/*
https://{PAPER}/arts,arts,
https://{PAPER}/money,money,
https://{PLATFORM}/feed/@ann,blogs,
""".splitlines()


def publish(sites, edition, began_at):
    """Each part of each site has one story more than in the edition before."""

    def stories(host, part):
        dates = (datetime.fromtimestamp(began_at + number * STEP - 60, UTC) for number in range(edition + 1))
        return [(f"https://{host}/{part}/{number}", date.isoformat()) for number, date in enumerate(dates)]

    parts = ("sport", "sport/video", "arts", "money", "weather")
    sitemap = urlset(story for part in parts for story in stories(PAPER, part))
    feed = rss((url, date, "A post") for url, date in stories(PLATFORM, "@ann"))
    robots = f"Sitemap: https://{PAPER}/map.xml"
    sites.add("paper.web.test", {"/robots.txt": robots, "/map.xml": sitemap, "/arts/0": Reply(status=410)})
    sites.add("platform.web.test", {"/robots.txt": "", "/feed/@ann": feed})


def tables(deployment):
    return {table: deployment.rows("export", table, "--format", "jsonl") for table in TABLES}


def keep(number):
    with keeping("files") as (sites, cli, clock, kept, facts):
        sites.move_to_fixed_port()
        deployment, facts["began_at"] = InFolder(cli, clock, facts), int(clock.unix_time())
        publish(sites, 0, facts["began_at"])
        deployment.command("run", PAPER, "--pages", "all")
        pace = ("--every", "1h", "--max-every", "2h")
        deployment.command("watch", cli.write("sources.csv", ROWS), "--label-column", "desk", "--once", *pace)
        for edition in range(1, LAST_KEPT + 1):
            publish(sites, edition, facts["began_at"])
            deployment.poll_after(STEP)
        deployment.command("unwatch", f"https://{PAPER}/money")
        facts |= {"tables": tables(deployment), "kept_at": clock.unix_time()}
        assert all(facts["tables"].values())
        deployment.data.rename(kept / "data")
        (kept / "facts.json").write_text(json.dumps(facts, indent=1))
        pack(kept, f"sources-{number}")


if __name__ == "__main__":
    keep(int(sys.argv[1]))
