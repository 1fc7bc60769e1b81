"""Jobs and exports, in the words of someone who has not read the docs."""

import re
from collections.abc import Iterable, Iterator

import msgspec

from sitesweep.answers.jobs import Origin
from sitesweep.answers.notes import NO_MATCH, export_notices, is_incomplete, tells_of_missing
from sitesweep.answers.tables import registry as tables
from sitesweep.answers.writers.formats import is_available
from sitesweep.apps.dashboard.wording import AS_ASKED, OUTCOMES, PAGE_WORDING, cause
from sitesweep.contracts.exports import ALL_JOBS, WATCHING_TABLES
from sitesweep.contracts.jobs import ALL, PASSED_OVER, REJECTED, REST, JobOptions, RejectedRow
from sitesweep.contracts.jobs import MAX_NAME_LENGTH as MAX_NAME_LENGTH
from sitesweep.core.words import count
from sitesweep.formats.domains import unicode_name
from sitesweep.formats.seeds import Rejected
from sitesweep.formats.seeds.values import KEPT
from sitesweep.storage.ledger.jobs import Job
from sitesweep.storage.ledger.results import NONE

TABLES = {name: shape.title for name, shape in tables.TABLES.items() if name not in WATCHING_TABLES}
_FORMATS = {"csv": "CSV", "xlsx": "Excel", "txt": "Plain list", "jsonl": "JSON Lines", "parquet": "Parquet"}
SKIPPED_FILES = {
    "done": "swept before",
    "running": "being swept by another job",
    "refused": "refused before",
    "bad-name": "with a name that cannot be used",
}
PASSED_OVER_BY_IMPORT = PASSED_OVER | {REJECTED: "Rejected rows of the list"}
PAGE_COUNTS = {"50": "50 of each site", "500": "500 of each site", "all": "All of them"}
_REPEATS = {
    ALL: "again",
    REST: "the rest",
    "failed": "the failed ones again",
    "partial": "the partial ones again",
    "dead": "the given-up ones again",
}
_SITEMAPS = {
    "all": "robots.txt and sitemaps",
    "none": "robots.txt only",
    "seeded": "robots.txt and the list's sitemaps",
}


def formats() -> dict[str, str]:
    return {name: words for name, words in _FORMATS.items() if is_available(name)}


def file_name(job: Job) -> str:
    return f"{job.options['table']}.{job.options['format']}"


def title(job: Job, origin: Origin) -> str:
    if job.kind == "export":
        return f"{file_name(job)} of {source(job, origin)}"
    return _sweep_title(origin) or ("Swept again" if job.first_file else "Sweep")


def _sweep_title(origin: Origin) -> str:
    if origin.repeat is None:
        return origin.name
    if origin.repeat.which not in _REPEATS:
        domain = re.sub(r"_([0-9]+)$", r":\1", origin.repeat.which)  # as a file's name, it has _ before a port
        return f"{unicode_name(domain)}, again"
    return f"{origin.name or 'A sweep'}, {_REPEATS[origin.repeat.which]}"


def source(job: Job, origin: Origin) -> str:
    """Say what an export was made from."""
    asked = job.options
    if "domain" in asked or "domains" in asked:
        parts = [asked.get("domain") or count(asked["domains"], "domain")]
    elif asked.get("job") in (None, ALL_JOBS):
        parts = ["all jobs" if "job" in asked else "all domains"]
    else:
        parts = [_sweep_title(origin) or f"job {asked['job']}"]
    if asked.get("wholeList"):
        parts[0] += " with its follow-ups"
    labels = asked.get("labels", {})
    parts += [f"without {name}" if value == NONE else f"{name}: {value}" for name, value in labels.items()]
    if "outcome" in asked:
        parts.append(OUTCOMES[asked["outcome"]])
    if "reason" in asked:
        parts.append(f"“{cause(asked['reason'])}”")
    return ", ".join(parts)


def size(job: Job) -> str:
    """Say how large an export is."""
    return "" if job.rows is None else count(job.rows, "site" if job.options["table"] == "audit" else "row")


def export_notes(job: Job) -> Iterator[tuple[str, bool]]:
    """Give each note of an export, and whether it tells of missing domains."""
    for note in export_notices(job):
        words = "The table is empty because no domain matches." if note.code == NO_MATCH else PAGE_WORDING.say(note)
        yield words, tells_of_missing(note)


def rejection(row: Rejected | RejectedRow) -> str:
    return PAGE_WORDING.say(row.notice) if row.notice else row.reason


def has_kept_rows(rejected: Iterable[Rejected | RejectedRow]) -> bool:
    """Whether some were rejected only in part."""
    return any(row.reason.startswith(KEPT) for row in rejected)


def standing(job: Job) -> tuple[str, str]:
    """Give a job's badge as a tone and words. It is green only if the job did all its work, and reached some site."""
    domains, files = job.domains, job.files
    if job.error:
        return "failed", "failed"
    if job.state != "done":
        return job.state, job.state
    if job.kind == "export":
        if job.file_removed:
            return "unknown", "removed"
        return ("partial", "incomplete") if is_incomplete(job.skipped) else ("done", "done")
    if domains.dead:
        return (
            ("failed", "all given up")
            if domains.dead == domains.total
            else ("partial", f"done, {domains.dead:,} given up")
        )
    if not domains.total:
        return ("failed", "no domains") if files.total else ("unknown", "nothing to do")
    if domains.failed == domains.total:
        return "failed", "done, none reached"
    if unread := files.refused + files.dead:
        return "partial", f"done, {count(unread, 'list')} not read"
    return "done", "done"


def reads_sitemaps(job: Job) -> bool:
    return bool(job.options.get("sitemaps") != "none")


def meaning_of_ok(job: Job) -> str:
    if not reads_sitemaps(job):
        return "robots.txt read"
    return AS_ASKED if msgspec.convert(job.options, JobOptions).is_narrowed else OUTCOMES["ok"]


def options(job: Job) -> Iterator[str]:
    chosen = msgspec.convert(job.options, JobOptions)
    yield _SITEMAPS.get(chosen.sitemaps, f"robots.txt, and sitemaps like {chosen.sitemaps}")
    yield from (f"also {path}" for path in chosen.also)
    for most, noun in ((chosen.max_urls, "URL"), (chosen.max_sitemaps, "sitemap")):
        if most:
            yield f"at most {count(most, noun)} a domain"
    if chosen.since:
        yield f"sitemaps since {chosen.since:%Y-%m-%d}"
    if chosen.pages:
        yield "all listed pages checked" if chosen.pages == "all" else f"{count(chosen.pages, 'page')} of each checked"
    if chosen.refetch:
        yield "unchanged files fetched anew"
    if chosen.column:
        yield f"domains from the column {chosen.column}"
    if chosen.label_columns:
        yield f"grouped by {', '.join(chosen.label_columns)}"
    yield from (f"labelled {name}: {value}" for name, value in chosen.labels.items())


def starter(job: Job) -> str:
    kind, _, name = job.requested_by.partition(":")
    if kind == "token":
        return "with the server's own token" if name == "first" else f"with the token “{name}”"
    if kind == "user":
        return f"from the command line{name and f', by {name}'}"
    return {"python": "from Python", "verify": "by a repair", "cron": "on schedule"}.get(kind, f"by {job.requested_by}")
