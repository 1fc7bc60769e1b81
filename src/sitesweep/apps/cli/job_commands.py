"""Commands that start, watch and stop jobs."""

import asyncio
import signal
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
import msgspec

from sitesweep.apps.cli.options import Context, checked, command, flags_of, setting_flags, together, work_options
from sitesweep.contracts.jobs import JobOptions, Naming
from sitesweep.core.errors import NotFound, Outage
from sitesweep.core.terminal import say, show
from sitesweep.core.words import count

if TYPE_CHECKING:
    from sitesweep.sweeps.uploads import SeedInput

column_option = click.option("--column", metavar="NAME", help="The column that holds the domains, by name or number.")
log_json_option = click.option("--log-json", is_flag=True, help="Log every step as JSON, in place of the display.")

job_options: Callable[[Any], Any] = together(
    click.argument("seeds", nargs=-1, metavar="[FILE|FOLDER|DOMAIN|-]..."),
    click.option("--force", is_flag=True, help="Sweep files again that have been swept."),
    flags_of(JobOptions),
    flags_of(Naming),
)


def inputs_of(context: Context, seeds: tuple[str, ...]) -> list["SeedInput"]:
    from sitesweep.service.inputs import seed_inputs

    if "-" in seeds:
        # The event loop's own handler cannot end a read that blocks.
        signal.signal(signal.SIGINT, signal.default_int_handler)
        if sys.stdin and sys.stdin.isatty():
            say("Type or paste one domain a line, then press Ctrl-D.")
    return seed_inputs(seeds, Path(context.settings.data))


@command()
@job_options
@log_json_option
@work_options
async def run(context: Context, seeds: tuple[str, ...], force: bool, log_json: bool, **options: Any) -> int:
    """Sweep the domains of seed files, and wait for the results.

    With no seeds, sweeps all of the store's raw/ folder. The same command again resumes an unfinished job.
    """
    from sitesweep.apps.cli.sweeping import run_sweep

    name = checked(Naming, {"name": options.pop("name")}).name
    return await run_sweep(context, inputs_of(context, seeds), checked(JobOptions, options), force, log_json, name)


@command()
@click.argument("files", nargs=-1, required=True, metavar="FILE...")
@column_option
@click.option(
    "--sources", "as_sources", is_flag=True, help="Print the sources that `watch` would take, with what each row says."
)
async def seeds(context: Context, files: tuple[str, ...], column: str | None, as_sources: bool) -> int:
    """Print the distinct domains that seed files hold, or their sources. Fetches nothing."""
    from sitesweep.apps.cli.seed_rows import print_rows

    return await print_rows(inputs_of(context, files), column, as_sources=as_sources)


@command(remote=True)
@job_options
@setting_flags("layout")
async def submit(context: Context, seeds: tuple[str, ...], force: bool, **options: Any) -> None:
    """Enqueue a sweep for workers, and print its job's id."""
    from sitesweep.apps.cli.sweeping import submit_and_tell

    name = checked(Naming, {"name": options.pop("name")}).name
    inputs, chosen = inputs_of(context, seeds), checked(JobOptions, options)
    async with context.client(create=True) as client:
        submission, _ = await submit_and_tell(context, client, inputs, chosen, force, name)
    say(*(f"Job {job_id} is running on some of these files." for job_id in submission.running_jobs))
    show(*([submission.new_job] if submission.new_job else submission.running_jobs))


@command(name="import")
@click.argument("archives", nargs=-1, required=True, metavar="FILE|FOLDER|-...")
@click.option("--only", multiple=True, metavar="SEEDS", help="Keep this list's domains, with its labels and ranks.")
@flags_of(JobOptions, only=("column", "label_columns", "labels"))
@click.option("--split", type=click.Choice(["month"]), help="Make a job for each month of captures, and print each id.")
@click.option("--force", is_flag=True, help="Import files again that have been imported.")
@setting_flags("layout")
async def import_command(
    context: Context, archives: tuple[str, ...], only: tuple[str, ...], split: str | None, force: bool, **choices: Any
) -> int:
    """Make a job from the robots.txt captures in WARC or WACZ files, and print its id.

    Fetches nothing. The same command again resumes an unfinished import.
    """
    from sitesweep.apps.cli.progress import ImportProgress, summary
    from sitesweep.service.jobs import job_view
    from sitesweep.sweeps.importing.job import ImportRequest, import_archives

    if "-" in archives and "-" in only:
        raise click.UsageError("standard input can hold an archive or the list, not both")
    request = ImportRequest(archives, inputs_of(context, only), checked(JobOptions, choices), force, bool(split))
    async with context.local_client(create=True) as client:
        try:
            with ImportProgress() as progress:
                job_ids = await import_archives(client.tenant, client.caller, request, progress)
        except (asyncio.CancelledError, Outage):
            say("Stopped. Nothing is lost: the same command resumes the import.")
            raise
        made = [await job_view(client, job_id) for job_id in job_ids]
    say(*(line for job in made for line in summary(job)), f"Next: {context.suggest('report --series')}")
    show(*job_ids)
    return int(made[-1].state == "cancelled")


@command(remote=True)
@click.option("--json", "as_json", is_flag=True, help="One JSON object a line, as GET /jobs gives them.")
async def jobs(context: Context, as_json: bool) -> None:
    """List jobs, newest first."""
    from sitesweep.apps.cli.progress import job_line
    from sitesweep.service.jobs import list_jobs

    async with context.client(ledger_only=True) as client:
        async for job in list_jobs.items(client):
            if as_json:
                print(msgspec.json.encode(job).decode())
            else:
                show(job_line(job))


@command(remote=True)
@click.argument("job", default="latest")
@click.option("--wait", is_flag=True, help="Wait until the job has ended; exit 1 if it had faults or was cancelled.")
@click.option("--json", "as_json", is_flag=True, help="Print it as GET /jobs/{id} does.")
async def status(context: Context, job: str, wait: bool, as_json: bool) -> int:
    """Show the progress of the latest or the named job, what is watched, and whether workers are running."""
    from sitesweep.apps.cli.progress import has_faults, summary, wait_for_job, watches_line, workers_line
    from sitesweep.service import administration, jobs, sources, watched_sites

    start_worker = "sitesweep worker" if context.server else context.suggest("worker")
    async with context.client(ledger_only=True) as client:
        watched = []
        if job == "latest" and not as_json and (counts := await watched_sites.count_watches(client)).states:
            overdue = f"; {count(counts.overdue, 'poll')} overdue." if counts.overdue else "."
            watched = [watches_line((await sources.count_sources(client)).states) + overdue]
        try:
            view = await jobs.job_view(client, job)
        except NotFound as error:
            if error.code != "only-watches" or as_json or wait:
                raise
            show(*watched, workers_line(await administration.workers(client), start_worker))
            return 0
        if wait:
            view = await wait_for_job(client, view, 1 if context.server else 0.2, start_worker)
    if as_json:
        print(msgspec.json.encode(view).decode())
    else:
        show(*summary(view), *watched)
        if view.workers:
            show(workers_line(view.workers, start_worker))
    return int(wait and (has_faults(view) or view.state == "cancelled"))


@command(remote=True)
@click.argument("job")
async def cancel(context: Context, job: str) -> None:
    """Stop a job. Its results stay, and its files can be swept again."""
    from sitesweep.service.jobs import cancel_job

    async with context.client() as client:
        ended = await cancel_job(client, job)
    say(f"Job {ended.job_id} is {ended.state}.")


COMMANDS = (run, seeds, submit, import_command, jobs, status, cancel)
