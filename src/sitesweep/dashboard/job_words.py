"""A job's name, state and options, for people."""

from collections.abc import Iterator

import msgspec

from sitesweep.contracts.exports import Query
from sitesweep.contracts.jobs import JobOptions
from sitesweep.contracts.repeats import ALL, REST
from sitesweep.dashboard.wording import AS_ASKED, OUTCOMES
from sitesweep.ledger.jobs import Job
from sitesweep.queries.notes import in_words
from sitesweep.queries.origins import Origin
from sitesweep.words import count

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


def file_name(job: Job) -> str:
    return f"{job.options['table']}.{job.options['format']}"


def title(job: Job, origin: Origin) -> str:
    if job.kind == "export":
        return f"{file_name(job)} of {source(job, origin)}"
    if origin.repeat and origin.repeat.which not in _REPEATS:
        return f"{origin.repeat.which}, again"
    if origin.repeat:
        return f"{origin.name or 'A sweep'}, {_REPEATS[origin.repeat.which]}"
    return origin.name or ("Swept again" if job.first_file else "Sweep")


def source(job: Job, origin: Origin) -> str:
    """Of an export."""
    asked = job.options
    named = asked.get("domain") or ("domains" in asked and count(asked["domains"], "domain"))
    whole = named or origin.name or (f"job {asked['job']}" if "job" in asked else "all domains")
    filters = [*map("=".join, asked.get("labels", {}).items()), *filter(None, map(asked.get, ("outcome", "reason")))]
    return ", ".join([whole, *filters])


def size(job: Job) -> str:
    """Of an export."""
    return "" if job.rows is None else count(job.rows, "site" if job.options["table"] == "audit" else "row")


def export_notes(job: Job) -> Iterator[str]:
    asked = {name: job.options[name] for name in ("job", "labels", "outcome", "reason") if name in job.options}
    domains = [job.options["domain"]] if "domain" in job.options else [""] * job.options.get("domains", 0)
    return in_words(job.skipped, Query(table="urls", domains=domains, **asked))


def standing(job: Job) -> tuple[str, str]:
    """A tone, and words. It is green only if the job did all its work, and reached some site."""
    domains, files = job.domains, job.files
    if job.error:
        return "failed", "failed"
    if job.state != "done" or job.kind == "export":
        return job.state, job.state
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
    if chosen.refetch:
        yield "unchanged files fetched anew"
    if chosen.column:
        yield f"domains from the column {chosen.column}"
    if chosen.label_columns:
        yield f"grouped by {', '.join(chosen.label_columns)}"
    yield from (f"labelled {name}={value}" for name, value in chosen.labels.items())


def starter(job: Job) -> str:
    kind, _, name = job.requested_by.partition(":")
    if kind == "token":
        return "with the server's own token" if name == "first" else f"with the token “{name}”"
    if kind == "user":
        return f"from the command line{name and f', by {name}'}"
    return {"python": "from Python", "verify": "by a repair", "cron": "on schedule"}.get(kind, f"by {job.requested_by}")
