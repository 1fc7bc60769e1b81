"""Sources, their pace and their changes, in the words of someone who has not read the docs."""

from collections import Counter
from collections.abc import Iterable, Iterator

from sitesweep.answers.views import SourceView, source_view
from sitesweep.apps.dashboard.job_wording import has_kept_rows, rejection
from sitesweep.apps.dashboard.wording import HEALTH, cause
from sitesweep.contracts.sources import Source
from sitesweep.contracts.watches import DAY, WEEK, WatchOptions
from sitesweep.core.batches import grouped
from sitesweep.core.words import count
from sitesweep.formats.seeds.sources import spelt_like
from sitesweep.service.many_sources import Tally
from sitesweep.service.pending_watches import Watched
from sitesweep.sites.bounds import SEEDED
from sitesweep.storage.ledger.sources import SourceRow
from sitesweep.watching.source_search import readable_name as readable_name
from sitesweep.watching.watch_list import Effect, Merged

STANDINGS = HEALTH | {"stopped": ("unknown", "stopped")}
READ_STATES = ("healthy", "stale")  # in which no new URL means that none was published
TAKEN_FOR = {
    "site": "The whole site",
    "section": "A section of its site",
    "file": "A feed or sitemap",
    "page": "A page with feeds of its own",
    "robots": "robots.txt only",
    "path": "A section, blog or feed",  # until it is read
}
FILE_KINDS = {
    "urlset": "Sitemap",
    "index": "Index of sitemaps",
    "text": "Text sitemap",
    "rss": "RSS feed",
    "atom": "Atom feed",
    "json": "JSON feed",
}
_ADVICE = {
    "failing": "New stories may be missed meanwhile. It is tried again by itself; if this lasts, check its address.",
    "late": "It should have been read over ten minutes ago. The workers are behind, or none is running.",
    "flooding": "Its stories cannot be told from that noise. If it has a feed, watch that instead.",
    "moved": "Add the new address as a source, and stop this one.",
    "empty": "No story can come of it. Add its feed or its whole site as a source, and stop this one.",
    "stale": "See whether its feed has moved.",
    "unknown": "Its first read learns what it lists already. Only what it publishes after that is news.",
    "stopped": "It is no longer read. This is what was known of it when it was stopped.",
}
EFFECTS = {  # each with its tone
    "new": ("ok", "new"),
    "changed": ("partial", "will change"),
    "restarted": ("partial", "will be watched again"),
    "stopped": ("unknown", "stopped before, stays stopped"),
    "same": ("unknown", "watched already, stays as it is"),
}
_REASONS = {  # for a source, these may also be of its row's own address
    "restarted": "It was stopped, and has not been read since",
    "not-found": "Its address, or a sitemap or feed that it needs, does not exist",
    "client-error": "Its address, or a sitemap or feed that it needs, was refused",
    "not-a-sitemap": "What should be its sitemap or feed is something else",
}
_PACES: tuple[float, ...] = (1, 10, 60, 120, 300, 900, 1800, 3600, 3 * 3600, 6 * 3600, 12 * 3600, DAY, WEEK)
_UNITS = {"week": WEEK, "day": DAY, "hour": 3600, "minute": 60, "second": 1}


def why(source: SourceView) -> str:
    """Give the reason for a source's state, if it has one."""
    if not source.reason:
        return ""
    if source.state == "moved":
        return f"It now leads to {source.reason}"
    return _REASONS.get(source.reason) or cause(source.reason)


def advice(source: SourceView, *, is_watched: bool) -> str:
    if is_watched and source.reason == "restarted":
        return "It is due now, and goes on from its last read."
    return _ADVICE.get(source.state if is_watched else "stopped", "")


def wait(seconds: float) -> str:
    """Give a wait in one unit, such as "90 minutes". It is rounded only from three of a unit on."""
    for unit, length in _UNITS.items():
        if seconds >= length and (seconds % length == 0 or seconds >= 3 * length):
            return count(round(seconds / length), unit)
    return f"{seconds:g} seconds"


def pace(options: WatchOptions) -> str:
    if options.is_robots_only:
        return f"Every {wait(options.longest_robots_wait)}"
    longest = f" to {wait(options.max_every)}" if options.max_every > options.every else ""
    return f"Every {wait(options.every)}{longest}"


def paces(shortest: float) -> dict[str, str]:
    """Give the waits that a server takes, each as a duration and in words."""
    allowed = [seconds for seconds in _PACES if seconds >= shortest] or [shortest]
    return {f"{seconds:.0f}s": wait(seconds) for seconds in allowed}


def label_values(source: Source) -> dict[str, list[str]]:
    return {name: [value for _, value in own] for name, own in grouped(source.labels, lambda label: label[0]).items()}


def label_names(sources: Iterable[Source]) -> list[str]:
    return sorted({name for source in sources for name, _ in source.labels}, key=str.casefold)


def other_options(source: Source) -> Iterator[str]:
    """Give what a source has been told beside its pace, patterns and labels."""
    options = source.options.options
    if options.sitemaps == SEEDED:
        yield "Only the sitemaps that its row names"
    elif options.sitemaps not in ("all", "none"):
        yield f"Sitemaps like {options.sitemaps}"
    yield from (f"Also {path}" for path in options.also)
    for most, noun in ((options.max_urls, "URL"), (options.max_sitemaps, "sitemap")):
        if most:
            yield f"At most {count(most, noun)} in its first read"
    if options.since:
        yield f"Sitemaps since {options.since:%Y-%m-%d} in its first read"


def row_kind(source: Source, known: SourceRow | None) -> str:
    """Say what a row is taken for. Until it has been read, only its spelling can tell."""
    if source.options.is_robots_only:
        return TAKEN_FOR["robots"]
    found = source_view(known).taken_for if known else None
    return TAKEN_FOR[found if found and found != "robots" else spelt_like(source.url)]


def differences(merged: Merged) -> Iterator[tuple[str, str, str]]:
    """Give each thing that a list would change of a known source: its name, what it is, and what it would be."""
    if merged.before is not None:
        old, new = _facts(merged.before.source()), _facts(merged.source)
        for name in dict.fromkeys([*old, *new]):
            if old.get(name) != new.get(name):
                yield name, old.get(name) or "none", new.get(name) or "none"


def _facts(source: Source) -> dict[str, str]:
    labels = {f"Label {name}": values for name, values in label_values(source).items()}
    lists = {"Files": source.files, "Only": source.include, "Never": source.exclude, **labels}
    return {
        "Address": source.url or "",
        "Pace": pace(source.options).lower(),
        "Watches": "robots.txt only" if source.options.is_robots_only else "new URLs and robots.txt",
        **{name: ", ".join(sorted(set(values))) for name, values in lists.items()},
    }


def outcome(deed: str, tally: Tally) -> str:
    """Say what came of changing, stopping or restarting sources."""
    sources = count(tally.done, "source")
    done, others = {
        "change": (f"Changed {sources}.", "Already so"),
        "stop": (f"Stopped {sources}. What was collected stays.", "Stopped already"),
        "restart": (f"Watching {sources} again.", "Watched already"),
    }[deed]
    rest = {others: tally.left_alone, "Left out, since not watched": tally.missing}
    return " ".join([done, *(f"{words}: {number:,}." for words, number in rest.items() if number)])


def added(effects: Counter[Effect], last_step: Watched) -> str:
    """Say what came of watching a list."""
    rest = {
        "Changed": effects["changed"],
        "Watched again": effects["restarted"],
        "Left stopped": effects["stopped"],
        "Watched already, and left alone": effects["same"],
    }
    parts = [f"Watching {count(effects['new'], 'more source')}." if effects["new"] else "The list has no new source."]
    parts += [f"{words}: {number:,}." for words, number in rest.items() if number]
    sheets = [row for row in last_step.rejected_rows if row.notice]
    if rows := [row for row in last_step.rejected_rows if not row.notice]:
        rejected = count(last_step.rejected - len(sheets), "row")
        in_part = " wholly or in part" if has_kept_rows(rows) else ""
        parts.append(f"{rejected} rejected{in_part}, the first at {rows[0].position}: {rows[0].reason}.")
    parts += [f"Of {row.position}: {rejection(row)}." for row in sheets]
    return " ".join(parts)
