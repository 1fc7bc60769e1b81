"""Commands that start, watch and stop jobs."""

import asyncio
import signal
import sys
from collections.abc import Callable
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO, cast

import click
import msgspec

from sitesweep.cli.flags import checked, flags_of
from sitesweep.cli.options import Context, command, layout_option, together, work_options
from sitesweep.contracts.jobs import JobOptions
from sitesweep.terminal import plain, say, show
from sitesweep.words import count

if TYPE_CHECKING:
    from sitesweep.client.inputs import SeedInput

column_option = click.option("--column", metavar="NAME", help="The column that holds the domains, by name or number.")
log_json_option = click.option("--log-json", is_flag=True, help="Log every step as JSON, in place of the display.")

job_options: Callable[[Any], Any] = together(
    click.argument("seeds", nargs=-1, metavar="[FILE|FOLDER|DOMAIN|-]..."),
    click.option("--force", is_flag=True, help="Sweep files again that have been swept."),
    flags_of(JobOptions),
)


def inputs_of(context: Context, seeds: tuple[str, ...]) -> list["SeedInput"]:
    from sitesweep.client.inputs import BadSeedArgument, seed_inputs

    if "-" in seeds:
        # The event loop's own handler cannot end a read that blocks.
        signal.signal(signal.SIGINT, signal.default_int_handler)
        if sys.stdin and sys.stdin.isatty():
            say("Type or paste one domain a line, then press Ctrl-D.")
    try:
        return seed_inputs(seeds, Path(context.settings.data))
    except BadSeedArgument as error:
        raise click.UsageError(plain(error)) from None


@command()
@job_options
@log_json_option
@work_options
async def run(context: Context, seeds: tuple[str, ...], force: bool, log_json: bool, **options: Any) -> int:
    """Sweep the domains of seed files, and wait for the results.

    With no seeds, sweeps all of the store's raw/ folder. The same command again resumes an unfinished job.
    """
    from sitesweep.cli.sweep import run_sweep

    return await run_sweep(context, inputs_of(context, seeds), checked(JobOptions, options), force, log_json)


@command()
@click.argument("files", nargs=-1, required=True, metavar="FILE...")
@column_option
async def seeds(context: Context, files: tuple[str, ...], column: str | None) -> int:
    """Print the distinct domains that seed files hold. Fetches nothing."""
    from sitesweep.formats.seeds import Rejected, Seed, SeedFileError, read_seeds
    from sitesweep.seen import Seen

    seen, refused, rejected = Seen(), False, 0
    for each in inputs_of(context, files):
        try:
            with each.open() as file:
                rows = read_seeds(cast(BinaryIO, file), column=column)
                while some := list(islice(rows, 5000)):
                    domains = [row.domain for row in some if isinstance(row, Seed)]
                    firsts = seen.first_sightings(domains)
                    print(
                        "".join(f"{domain}\n" for domain, first in zip(domains, firsts, strict=True) if first), end=""
                    )
                    bad = [row for row in some if isinstance(row, Rejected)]
                    say(*(f"Rejected {each.name}, {row.position}: {row.value!r}: {row.reason}" for row in bad))
                    rejected += len(bad)
                    await asyncio.sleep(0)  # lets Ctrl-C in
        except SeedFileError as error:
            say(f"Refused {each.name}: {error}")
            refused = True
    if rejected:
        say(count(rejected, "rejected row"))
    return int(refused)


@command(remote=True)
@job_options
@layout_option
async def submit(context: Context, seeds: tuple[str, ...], force: bool, **options: Any) -> None:
    """Enqueue a sweep for workers, and print its job's id."""
    from sitesweep.cli.clients import open_client
    from sitesweep.cli.sweep import submit_and_tell

    inputs, chosen = inputs_of(context, seeds), checked(JobOptions, options)
    async with open_client(context, create=True) as client:
        submission, _ = await submit_and_tell(context, client, inputs, chosen, force)
    say(*(f"Job {job_id} is running on some of these files." for job_id in submission.running_jobs))
    show(*([submission.new_job] if submission.new_job else submission.running_jobs))


@command(name="import")
@click.argument("archives", nargs=-1, required=True, metavar="FILE|FOLDER|-...")
@click.option("--only", multiple=True, metavar="SEEDS", help="Keep this list's domains, with its labels and ranks.")
@flags_of(JobOptions, only=("column", "label_columns", "labels"))
@click.option("--force", is_flag=True, help="Import files again that have been imported.")
@layout_option
async def import_archives(
    context: Context, archives: tuple[str, ...], only: tuple[str, ...], force: bool, **choices: Any
) -> int:
    """Make a job from the robots.txt captures in WARC files, and print its id.

    Fetches nothing. The same command again resumes an unfinished import.
    """
    from sitesweep.cli.importing import run_import
    from sitesweep.importing.job import ImportRequest

    if "-" in archives and "-" in only:
        raise click.UsageError("standard input can hold an archive or the list, not both")
    return await run_import(
        context, ImportRequest(archives, inputs_of(context, only), checked(JobOptions, choices), force)
    )


@command(remote=True)
@click.option("--json", "as_json", is_flag=True, help="One JSON object a line, as GET /jobs gives them.")
async def jobs(context: Context, as_json: bool) -> None:
    """List jobs, newest first."""
    from sitesweep.cli.clients import open_client
    from sitesweep.cli.progress import job_line

    async with open_client(context, ledger_only=True) as client:
        async for job in client.jobs():
            if as_json:
                print(msgspec.json.encode(job).decode())
            else:
                show(job_line(job))


@command(remote=True)
@click.argument("job", default="latest")
@click.option("--wait", is_flag=True, help="Wait until the job has ended; exit 1 if it had faults or was cancelled.")
@click.option("--json", "as_json", is_flag=True, help="Print it as GET /jobs/{id} does.")
async def status(context: Context, job: str, wait: bool, as_json: bool) -> int:
    """Show the progress of the latest or the named job, and whether workers are running."""
    from sitesweep.cli.clients import open_client
    from sitesweep.cli.progress import has_faults, summary, workers_line
    from sitesweep.cli.waiting import wait_for_job

    start_worker = "sitesweep worker" if context.server else context.suggest("worker")
    async with open_client(context, ledger_only=True) as client:
        view = await client.job_view(job)
        if wait:
            view = await wait_for_job(client, view, 1 if context.server else 0.2, start_worker)
    if as_json:
        print(msgspec.json.encode(view).decode())
    else:
        show(*summary(view))
        if view.workers:
            show(workers_line(view.workers, start_worker))
    return int(wait and (has_faults(view) or view.state == "cancelled"))


@command(remote=True)
@click.argument("job")
async def cancel(context: Context, job: str) -> None:
    """Stop a job. Its results stay, and its files can be swept again."""
    from sitesweep.cli.clients import open_client

    async with open_client(context) as client:
        ended = await client.cancel(job)
    say(f"Job {ended.job_id} is {ended.state}.")


COMMANDS = (run, seeds, submit, import_archives, jobs, status, cancel)
