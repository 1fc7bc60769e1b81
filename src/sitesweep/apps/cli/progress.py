"""A job in words: live on a terminal, plain lines elsewhere, and a summary."""

import asyncio
import itertools
import sys
import time
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Self, get_args

from sitesweep.answers.notes import is_incomplete
from sitesweep.answers.views import Bottleneck, JobView, TroubledFile
from sitesweep.answers.workers import Workers
from sitesweep.contracts.ids import utc_text
from sitesweep.contracts.jobs import PASSED_OVER
from sitesweep.contracts.watches import Health
from sitesweep.core import clock
from sitesweep.core.errors import suggest
from sitesweep.core.terminal import say
from sitesweep.core.words import count, duration
from sitesweep.service.jobs import job_progress, job_view
from sitesweep.service.operations import Client
from sitesweep.storage.ledger.jobs import Job
from sitesweep.sweeps.importing import Listener

if TYPE_CHECKING:
    from rich.live import Live

PLAIN_LINE_SECONDS = 5
RATE_SECONDS = 20
REJECTED_ROWS_SHOWN = 5
DEAD_DOMAINS_SHOWN = 10
LOOKS_FOR_EACH_VIEW = 10  # a view counts the job's reasons, which costs more than its progress


class LiveDisplay:
    """Inside its `with` block, `_live` redraws standard error in place. It is None unless that is a terminal."""

    _live: "Live | None" = None

    def __enter__(self) -> Self:
        if sys.stderr.isatty():
            from rich.console import Console
            from rich.live import Live

            self._live = Live(console=Console(stderr=True), auto_refresh=False, transient=True, redirect_stdout=False)
            self._live.start()
        return self

    def __exit__(self, *exception: object) -> None:
        if self._live:
            self._live.stop()


class Progress(LiveDisplay):
    def __init__(self) -> None:
        self._samples: deque[tuple[float, int]] = deque()
        self._shown_at = time.monotonic()

    def update(self, jobs: Sequence[Job]) -> None:
        moment, total = time.monotonic(), sum(job.domains.total for job in jobs)
        done = total - sum(job.domains.pending for job in jobs)
        self._samples.append((moment, done))
        while moment - self._samples[0][0] > RATE_SECONDS:
            self._samples.popleft()
        if moment - self._shown_at < (0.25 if self._live else PLAIN_LINE_SECONDS):
            return
        self._shown_at = moment
        words = self._words(jobs, done, total)
        if self._live:
            from rich.console import Group
            from rich.progress_bar import ProgressBar
            from rich.text import Text

            self._live.update(Group(Text(words), ProgressBar(total or None, done, width=60)), refresh=True)
        else:
            say(words)

    def _words(self, jobs: Sequence[Job], done: int, total: int) -> str:
        if not total:
            return "Reading the seed files"
        (first_at, first), (last_at, _) = self._samples[0], self._samples[-1]
        rate = (done - first) / (last_at - first_at) if last_at > first_at else 0
        outcomes = ", ".join(
            f"{sum(getattr(job.domains, name) for job in jobs):,} {name}" for name in ("ok", "partial", "failed")
        )
        pace = f" | {rate:,.{0 if rate >= 10 else 1}f}/s, {duration((total - done) / rate)} left" if rate else ""
        return f"{done:,} of {total:,} domains | {outcomes}{pace}"


class ImportProgress(Progress, Listener):
    def checking(self, done_files: int, total_files: int) -> None:
        self._say_now_and_then(f"Checked {done_files:,} of {total_files:,} files")

    def reading(self, done_bytes: int, total_bytes: int) -> None:
        self._say_now_and_then(f"Read {done_bytes / 1e6:,.0f} of {total_bytes / 1e6:,.0f} MB")

    def _say_now_and_then(self, line: str) -> None:
        if time.monotonic() - self._shown_at >= PLAIN_LINE_SECONDS:
            self._shown_at = time.monotonic()
            say(line)

    def storing(self, job: Job) -> None:
        self.update([job])

    def warn(self, line: str) -> None:
        say(line)


async def wait_for_job(client: Client, view: JobView, seconds: float, start_worker: str) -> JobView:
    """Show its progress until it ends, and say when work stops or goes on again."""
    job: Job = view
    state, looks = "working", itertools.count(1)
    with Progress() as progress:
        while job.state == "running":
            if view.workers and view.workers.state != state:
                state = view.workers.state
                say(workers_line(view.workers, start_worker))
            progress.update([job])
            await asyncio.sleep(seconds)
            if next(looks) % LOOKS_FOR_EACH_VIEW:
                job = await job_progress(client, job.job_id)
            else:
                job = view = await job_view(client, job.job_id)
    return await job_view(client, job.job_id)


def job_line(job: Job) -> str:
    if job.kind == "export":
        work = f"export of {job.options['table']} as {job.options['format']}" + (", failed" if job.error else "")
        work += ", incomplete" * is_incomplete(job.skipped)
    else:
        work = f"{_outcomes(job)}; {'imported' if job.imported else count(job.urls, 'URL')}"
    return f"{job.job_id}  {utc_text(job.created_at)}  {job.state:9}  {work}" + (f"  ({job.name})" if job.name else "")


def _outcomes(job: Job) -> str:
    domains = job.domains
    outcomes = f"{domains.ok:,} ok, {domains.partial:,} partial, {domains.failed:,} failed"
    return f"{count(domains.total, 'domain')}: {outcomes}{_if_any(pending=domains.pending, dead=domains.dead)}"


def summary(job: JobView, names: Mapping[str, str] | None = None) -> Iterator[str]:
    """Describe a job. `names` gives the user's own name for a seed file's key."""
    elapsed = duration(job.seconds_worked(clock.now()))
    yield f"Job {job.job_id} is {job.state} ({elapsed})."
    if job.kind == "export":
        yield f"  export of {job.options['table']} as {job.options['format']}" + (f": {job.error}" if job.error else "")
        yield from (f"  {note}" for note in job.notes)
        return
    files = job.files
    if job.name:
        yield f"  named {job.name}"
    if job.follows or job.follow_ups:
        kin = f"follows up job {job.follows}" if job.follows else count(job.follow_ups, "follow-up")
        yield f"  {kin}; all together: {suggest(f'export domains --job {job.job_id} --whole-list')}"
    yield f"  {_outcomes(job)}"
    for outcome in ("partial", "failed"):
        if reasons := [f"{each.domains:,} {each.reason}" for each in job.reasons if each.outcome == outcome]:
            yield f"    {outcome}: {', '.join(reasons)}"
    if dead := job.dead_domains[:DEAD_DOMAINS_SHOWN]:
        rest = f" and {job.domains.dead - len(dead):,} more: {suggest(f'dead domains --job {job.job_id}')}"
        yield f"    dead: {', '.join(dead)}{rest if job.domains.dead > len(dead) else ''}"
    if job.waiting_for:
        yield f"  {waiting_line(job.waiting_for)}"
    if job.imported:
        yield from (
            f"  {words}: {job.skipped[cause]:,}" for cause, words in PASSED_OVER.items() if cause in job.skipped
        )
        return
    yield f"  {count(job.urls, 'URL')}"
    rows = {"duplicate": job.duplicates, "rejected row": job.rejected_rows}
    yield (
        f"  {count(files.total, 'seed file')}{_if_any(pending=files.pending, refused=files.refused)}"
        + "".join(f", {count(number, noun)}" for noun, number in rows.items() if number)
    )
    for file in job.troubled_files:
        yield from (f"  {line}" for line in trouble_lines(file, (names or {}).get(file.key, file.key)))


def trouble_lines(file: TroubledFile, name: str) -> Iterator[str]:
    if file.error:
        yield f"{'Refused' if file.state == 'refused' else 'Gave up on'} {name}: {file.notice or file.error}"
    for row in file.rejected_rows[:REJECTED_ROWS_SHOWN]:
        yield f"Rejected {name}, {row.position}: {row.value!r}: {row.reason}"
    if file.rejected > REJECTED_ROWS_SHOWN and file.rejected_rows:
        yield f"... and {file.rejected - REJECTED_ROWS_SHOWN:,} more; `sitesweep seeds` lists them all"


def workers_line(workers: Workers, command: str) -> str:
    """Say whether workers are running. `command` is the one that starts a worker."""
    ago = duration(max(0, (clock.now() - workers.since).total_seconds())) if workers.since else ""
    if workers.state == "unknown":
        return f"Whether work goes on is unknown: {workers.reason}."
    if workers.state == "none":
        last = f" (the last report was {ago} ago)" if ago else ""
        return f"{str(workers.reason).capitalize()}{last}. To start one: {command}"
    if workers.state == "paused":
        return f"Work has been paused for {ago}, and resumes by itself: {workers.reason}"
    running = f"{count(workers.working or 0, 'worker')} running"
    return f"{running}; {workers.paused:,} paused: {workers.reason}" if workers.paused else f"{running}."


def watches_line(by_state: Mapping[str, int] | Mapping[Health, int]) -> str:
    states = ", ".join(f"{by_state[state]:,} {state}" for state in get_args(Health) if state in by_state)
    return f"Watching {count(sum(by_state.values()), 'source')}" + (f": {states}" if states else "")


def waiting_line(bottleneck: Bottleneck) -> str:
    line = f"Waiting for the {bottleneck.kind} {bottleneck.name}: {count(bottleneck.domains, 'domain')}."
    advice = f" If it can take more requests at once, say so with --address-limits {bottleneck.name}=N."
    return line + advice * (bottleneck.kind == "address")


def _if_any(**counts: int) -> str:
    return "".join(f", {number:,} {name}" for name, number in counts.items() if number)


def has_faults(job: Job) -> bool:
    return bool(job.files.refused or job.files.dead or job.domains.dead or job.error)
