"""The answers that read every URL of a large site."""

import json
import sys
from collections import Counter
from functools import partial
from pathlib import Path

from bench.collecting import data_of, sweep
from bench.measure import LAST_RELEASE, SITESWEEP, Cost, in_turn, last_release, measure, print_table, seed_file
from bench.web import write_languages


def answers(folder: Path) -> None:
    deep = seed_file(folder / "deep.txt", ["deep.sites.test"])
    data, changes, urls = ["--data", data_of(deep, 0)], folder / "changes.jsonl", folder / "urls.txt"
    sweep(deep, 0)
    # This User-Agent is served the site's next edition, in which every sitemap has changed.
    measure(*SITESWEEP, "run", deep, "--force", "--refetch", "--allow-private", "--user-agent", "next-edition", *data)
    measure(*SITESWEEP, "export", "urls", "--format", "txt", *data, output=urls)
    check = ("sh", "-c", 'exec "$@" < "$0"', urls, *SITESWEEP, "check", "--agent", "CCBot")
    costs = in_turn(
        {
            "`changes` on a million URLs": lambda _: measure(*SITESWEEP, "export", "changes", *data, output=changes),
            "`problems` on them": lambda _: measure(*SITESWEEP, "export", "problems", *data),
            "`check` on them": lambda _: measure(*check, *data),
        }
    )
    with changes.open() as lines:
        if (changed := sum(json.loads(line)["change"].startswith("url-") for line in lines)) != 40_000:
            sys.exit(f"{changed:,} URLs changed, not 40,000")
    rows = ([name, rounds.spread(), f"{rounds.median.megabytes:.0f}"] for name, rounds in costs.items())
    print_table("Answers", ["", "seconds", "peak MB"], rows)


def hreflang(folder: Path) -> None:
    """Against the last release. Each sweeps into a data folder of its own."""
    write_languages(folder.parent)
    seeds = seed_file(folder / "languages.txt", ["languages.sites.test"])
    ours, last = folder / "ours", folder / "last"
    releases = {"Sitesweep": (SITESWEEP, ours), f"Sitesweep {LAST_RELEASE}": (last_release(folder), last)}
    for command, data in releases.values():
        measure(*command, "run", seeds, "--allow-private", "--data", data)
    costs = in_turn({name: partial(_problems, *release) for name, release in releases.items()})
    now, then = (list(map(json.loads, _problems_file(data).read_text().splitlines())) for data in (ours, last))
    found = Counter(row["code"] for row in now)
    if found != {"no-return-link": 750}:
        sys.exit(f"it found {dict(found)}, not 750 links that are not returned")
    if [{column: row[column] for column in then[0]} for row in now] != then:  # columns may have been added
        sys.exit(f"its findings are not those of {LAST_RELEASE}")
    last_took = costs[f"Sitesweep {LAST_RELEASE}"].median.seconds
    rows = (
        [name, rounds.spread(), f"{rounds.median.seconds / last_took:.2f}", f"{rounds.median.megabytes:.0f}"]
        for name, rounds in costs.items()
    )
    title = "`problems` on a million URLs with four hreflang links each"
    print_table(title, ["", "seconds", f"time, over {LAST_RELEASE}'s", "peak MB"], rows)


def _problems(command: list[str], data: Path, number: int) -> Cost:
    return measure(*command, "export", "problems", "--data", data, output=_problems_file(data))


def _problems_file(data: Path) -> Path:
    return data.with_suffix(".jsonl")


def matching(folder: Path) -> None:
    """Rules that the indexes rule out, and rules that they cannot, which run into the limit on matching."""
    endings = {"indexed": "-$", "unindexed": "//"}
    lists = {name: seed_file(folder / f"{name}.txt", [f"{name}.sites.test"]) for name in endings}
    for seeds in lists.values():
        sweep(seeds, 0)
    rows = []
    for name, rounds in in_turn({name: partial(_allowed_urls, seeds) for name, seeds in lists.items()}).items():
        answered = lists[name].with_suffix(".jsonl").read_bytes().count(b"\n")
        megabytes = rounds.median.megabytes
        rows.append([f"`/*a*e*p*t*{endings[name]}`", rounds.spread(), f"{answered:,}", f"{megabytes:.0f}"])
    title = "`--allowed-for` on 50,000 URLs, under 2 MB of wildcard rules"
    print_table(title, ["rules like", "seconds", "URLs answered", "peak MB"], rows)


def _allowed_urls(seeds: Path, number: int) -> Cost:
    export = ("export", "urls", "--allowed-for", "CCBot", "--data", data_of(seeds, 0))
    return measure(*SITESWEEP, *export, output=seeds.with_suffix(".jsonl"))
