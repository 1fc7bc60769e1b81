"""The work behind `run` and `submit`."""

import time
from collections.abc import Sequence
from contextlib import aclosing, suppress

from sitesweep.apps.cli.options import INTERRUPTED, Context
from sitesweep.apps.cli.progress import Progress, has_faults, summary, waiting_line
from sitesweep.apps.runner.until_done import work_on
from sitesweep.apps.runner.workers import WorkerConfig, start_logging, stop_on_signals
from sitesweep.contracts.jobs import JobOptions
from sitesweep.core.errors import Outage, Refused
from sitesweep.core.terminal import say
from sitesweep.core.words import count
from sitesweep.service.jobs import get_job, job_view
from sitesweep.service.operations import Client, LocalClient
from sitesweep.service.sweeps import Orchestrated, submit_seeds
from sitesweep.sweeps.uploads import SeedInput

GRACE_SECONDS = 1
PACKED_FROM = 100_000  # domains
BOTTLENECK_SECONDS = 5  # between looks at what the jobs wait for

_SKIPS = {
    "done": "swept already (--force sweeps again)",
    "refused": "refused earlier; each one's .failure file says why",
    "bad-name": "with a name that cannot be a key",
    "too-many": "beyond one job's limit; the same command takes them next",
}


async def submit_and_tell(
    context: Context, client: Client, inputs: Sequence[SeedInput], options: JobOptions, force: bool, name: str | None
) -> tuple[Orchestrated, dict[str, str]]:
    """Submit the seeds, and say which were skipped. Also gives the user's name for each key."""
    submission, names = await submit_seeds(
        client, inputs, options, force=force, upload_bytes=context.settings.upload_bytes, name=name
    )
    if not inputs and isinstance(client, LocalClient):  # a job that sweeps earlier results again has no file under raw/
        submission.running_jobs = sorted(set((await client.tenant.files.claimed()).values()) - {submission.job_id})
    if not (submission.jobs_to_await or submission.skipped):
        raise Refused("no-seeds/files")
    for cause, number in submission.skipped_because.items():
        if cause in _SKIPS:
            say(f"Skipped {count(number, 'seed file')} {_SKIPS[cause]}.")
    return submission, names


async def run_sweep(
    context: Context, inputs: Sequence[SeedInput], options: JobOptions, force: bool, json_logs: bool, name: str | None
) -> int:
    start_logging(as_json=json_logs)
    async with context.local_client(create=True) as client:
        submission, names = await submit_and_tell(context, client, inputs, options, force, name)
        for job_id in submission.running_jobs:
            say(f"Resuming job {job_id}, with the options that it began with and this command's settings.")
        job_ids = submission.jobs_to_await
        try:
            if job_ids and not await _work_until_done(context, client, job_ids, json_logs):
                say("Stopped. Nothing is lost: the same command resumes the job.")
                return INTERRUPTED
        except Outage as outage:
            say(f"Stopped: {outage}", "No site was blamed for it. The same command resumes the job.")
            return 1
        jobs = [await get_job(client, job_id) for job_id in job_ids]
    for job in jobs:
        say(*summary(job, names))
        if job.domains.dead or job.files.dead:
            say(f"Some work ended as dead letters: {context.suggest('dead list')}")
        reasons = {each.reason for each in job.reasons}
        if "private-address" in reasons:
            say("Sites on private addresses are fetched only with --allow-private.")
        if "tls" in reasons and not job.domains.ok:
            say("If a gateway inspects TLS here, set SSL_CERT_FILE to a file with its root certificate.")
    if not jobs or any(job.domains.total for job in jobs):
        words = "export urls --format txt" if not jobs or any(job.urls for job in jobs) else "report"
        words = "audit" if options.pages else words
        say(f"Next: {context.suggest(words)}", f"  or: {context.suggest('serve')}")
    return int(any(has_faults(job) or job.state == "cancelled" for job in jobs))


async def _work_until_done(context: Context, client: LocalClient, job_ids: Sequence[str], json_logs: bool) -> bool:
    settings, stop = client.services.settings, stop_on_signals()
    # On one machine an outage needs its owner. A fleet's services come back by themselves.
    is_fleet = bool(settings.queue or settings.store or settings.ledger)
    config = WorkerConfig(settings, pause_on_outage=is_fleet, grace=GRACE_SECONDS, json_logs=json_logs)
    ask_at, told = time.monotonic() + BOTTLENECK_SECONDS, set[str]()
    may_suggest = not settings.layout and await client.services.layouts.layout() == "files"
    async with aclosing(work_on(client, job_ids, config)) as updates:
        with Progress() as progress:
            async for jobs in updates:
                if stop.is_set():
                    return False
                if jobs and not json_logs:
                    progress.update(jobs)
                    if may_suggest and sum(job.domains.total for job in jobs) > PACKED_FROM:
                        may_suggest = False
                        say(_suggestion_to_pack(context))
                    if time.monotonic() > ask_at:
                        ask_at = time.monotonic() + BOTTLENECK_SECONDS
                        await _tell_of_bottlenecks(client, job_ids, told)
    return True


def _suggestion_to_pack(context: Context) -> str:
    return (
        f"For over {PACKED_FROM:,} domains, the packed layout takes far less disk, and far fewer files. "
        f"Give a new store --layout packed, or run beside this: {context.suggest('convert packed')}"
    )


async def _tell_of_bottlenecks(client: LocalClient, job_ids: Sequence[str], told: set[str]) -> None:
    with suppress(Outage):
        for job_id in job_ids:
            bottleneck = (await job_view(client, job_id)).waiting_for
            if bottleneck and bottleneck.name not in told:
                told.add(bottleneck.name)
                say(waiting_line(bottleneck))
