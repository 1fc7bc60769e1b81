"""Commands for whoever runs Sitesweep: they check and remove stored data, serve, and handle tokens and dead letters."""

import asyncio
import time
from dataclasses import replace
from typing import get_args

import click
import msgspec
from click.core import ParameterSource

from sitesweep.apps.cli.options import Context, command, single_option, work_options
from sitesweep.contracts.choices import typed_domain
from sitesweep.contracts.ids import utc_text
from sitesweep.contracts.messages import CONTRACTS, QUEUES
from sitesweep.core.errors import NotFound
from sitesweep.core.ports import Layout
from sitesweep.core.settings import KEPT_SWEEPS
from sitesweep.core.terminal import plain, say, show
from sitesweep.core.words import count

PROGRESS_SECONDS = 10


@command()
@click.option("--repair", is_flag=True, help="Rebuild the ledger from the store, and queue damaged domains again.")
async def verify(context: Context, repair: bool) -> int:
    """Check the stored data, and repair it.

    Checks the tenant's objects by their hashes, and the ledger against them.
    """
    from sitesweep.maintenance.verify import verify_tenant

    async with context.local_client(to_verify=True) as client:
        found = await verify_tenant(client.tenant, repair, show)
    things = f"{count(found.records, 'record')} and {count(found.bodies, 'stored file')}"
    say(f"Checked {things}: {found.damaged:,} damaged or missing.")
    if found.lost_history:
        say(f"Lost from earlier sweeps, and done without: {count(found.lost_history, 'object')}.")
    if found.newer:
        say(f"Not checked, since a newer Sitesweep wrote them: {count(found.newer, 'object')}.")
    if found.unindexed:
        say(f"{'Entered in' if repair else 'Not in'} the ledger: {found.unindexed:,} jobs and records.")
    for each in found.job_ids:
        say(f"Job {each} collects damaged domains again, through a worker or: {context.suggest('run')}")
    if repair or not (found.damaged or found.unindexed):
        return 0
    say(f"Next: {context.suggest('verify --repair')}")
    return 1


@command()
@click.option(
    "--keep",
    type=click.IntRange(1),
    metavar="N",
    default=KEPT_SWEEPS,
    show_default=True,
    help="Sweeps to keep of each domain.",
)
@click.option(
    "--exports",
    is_flag=True,
    help="Remove the files of exports and migrations; and older sweeps only if --keep is given.",
)
@click.option("--dry-run", is_flag=True, help="Only say what would go.")
async def prune(context: Context, keep: int | None, exports: bool, dry_run: bool) -> None:
    """Remove older sweeps, and the files that only they use."""
    from sitesweep.service import administration

    if click.get_current_context().get_parameter_source("keep") is ParameterSource.DEFAULT:
        keep = None
    async with context.local_client() as client:
        gone = await administration.prune(client, keep, exports=exports, dry_run=dry_run)
    things = [] if exports and keep is None else [count(gone.records, "record"), count(gone.bodies, "stored file")]
    things += [count(gone.exports, "export")] if exports else []
    say(f"{'Would remove' if dry_run else 'Removed'} {' and '.join(things)} ({gone.bytes / 1e6:,.1f} MB).")


@command(remote=True)
@click.argument("domains", nargs=-1, required=True, metavar="DOMAIN...")
async def forget(context: Context, domains: tuple[str, ...]) -> int:
    """Remove all that is stored of these domains.

    Their jobs keep their counts, and seed files stay as they are, so a later sweep can collect them anew.
    """
    from sitesweep.service.administration import forget_each

    names = dict.fromkeys(map(typed_domain, domains))
    async with context.client() as client:
        refusals = await forget_each(client, names)
    say(*(f"Error: {refusal}" for refusal in refusals), f"Forgot {count(len(names) - len(refusals), 'domain')}.")
    return int(bool(refusals))


@command()
@click.argument("to", type=click.Choice(get_args(Layout)), metavar="files|packed")
async def convert(context: Context, to: Layout) -> int:
    """Bring the store into another layout.

    It covers every tenant, and is safe beside sweeps and exports. The same command goes on after a stop.
    """
    from sitesweep.maintenance.convert import convert_a_slice

    async with replace(context, settings=replace(context.settings, layout="")).local_client() as client:
        tell_at = time.monotonic() + PROGRESS_SECONDS
        while (progress := await convert_a_slice(client.services, to)).tenants:
            await asyncio.sleep(0)  # lets Ctrl-C in
            if time.monotonic() > tell_at:
                tell_at = time.monotonic() + PROGRESS_SECONDS
                say(f"{count(progress.converted, 'record')} so far.")
    say(f"The store's layout is {to}. Converted {count(progress.converted, 'record')}.")
    if progress.unreadable:
        say(f"Left as they were, since they cannot be read: {count(progress.unreadable, 'record')}.")
        say(f"Next: {context.suggest('verify')}")
    if progress.busy:
        say(f"A running job has yet to finish {count(progress.busy, 'domain')}; convert again when it has.")
    return int(bool(progress.unreadable or progress.busy))


@command()
@click.option("--role", "roles", type=click.Choice(QUEUES), multiple=True, help="Only this queue. Can be repeated.")
@work_options
async def worker(context: Context, roles: tuple[str, ...]) -> None:
    """Consume messages, of all tenants, until stopped."""
    from sitesweep.apps.cli.serving import run_worker

    await run_worker(context, roles or QUEUES)


@command()
@click.option(
    "--host", default="127.0.0.1", envvar="SITESWEEP_HOST", show_default=True, help="The address to listen on."
)
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=8080,
    envvar="SITESWEEP_PORT",
    show_default=True,
    help="0 takes a free one.",
)
@click.option("--no-workers", is_flag=True, envvar="SITESWEEP_NO_WORKERS", help="Leave the work to `sitesweep worker`.")
@work_options
async def serve(context: Context, host: str, port: int, no_workers: bool) -> None:
    """Serve the dashboard and the API, with workers."""
    from sitesweep.apps.cli.serving import run_server

    await run_server(context, host, port, () if no_workers else QUEUES)


@command(remote=True, name="create")
@click.option("--read-only", is_flag=True, help="It can read, but start and change nothing.")
@click.option("--name", default="", help="Shown as the requester of its jobs.")
async def create_token(context: Context, read_only: bool, name: str) -> None:
    """Print a new token. Only its hash is kept."""
    from sitesweep.service import administration

    if not name.isprintable() or len(name) > 100:
        raise click.UsageError("--name takes up to 100 printable characters")
    async with context.client(ledger_only=True, create=True) as client:
        show((await administration.create_token(client, name, read_only)).token)


@command(remote=True, name="list")
async def list_tokens(context: Context) -> None:
    """List the tenant's tokens."""
    from sitesweep.service import administration

    async with context.client(ledger_only=True) as client:
        tokens = [each async for each in administration.list_tokens.items(client)]
        for each in sorted(tokens, key=lambda token: token.created_at):
            access = "read-only " if each.read_only else "read-write"
            show(f"{each.id}  {utc_text(each.created_at)}  {access}  {each.name}")


@command(remote=True, name="revoke")
@click.argument("which", metavar="ID")
async def revoke_token(context: Context, which: str) -> None:
    """Revoke a token, named by its id or by itself. A whole token may be any tenant's, except with --server."""
    from sitesweep.service import administration
    from sitesweep.service.operations import LocalClient

    which = plain(which.strip())
    async with context.client(ledger_only=True) as client:
        if isinstance(client, LocalClient) and (owner := await administration.revoke_whole_token(client, which)):
            say("Revoked." if owner == context.tenant_id else f"Revoked. It was a token of the tenant {owner}.")
            return
        try:
            await administration.revoke_token(client, which.removeprefix("ssw_").partition("_")[0] or "-")
        except NotFound as error:
            key = "no-such-token/server" if context.server else "no-such-token/here"
            raise NotFound(key, cause=str(error)) from None
    say("Revoked.")


_KEPT = {
    "cancelled": "of a cancelled job, which does no more work; sweep its seed files again instead",
    "too-large": "too large for a queue",
}

of_job = single_option("--job", metavar="JOB", help="Only this job's.")


@command(remote=True, name="list")
@of_job
@click.option("--json", "as_json", is_flag=True, help="One JSON object a line, with the message itself.")
async def list_letters(context: Context, job: str | None, as_json: bool) -> None:
    """List dead letters with their reasons."""
    from sitesweep.service.jobs import list_dead_letters

    async with context.client(ledger_only=True) as client:
        async for letter in list_dead_letters.items(client, job=job):
            if as_json:
                print(msgspec.json.encode(letter).decode())
            else:
                show(
                    f"{letter.id}  {utc_text(letter.dead_at)}  {letter.queue}  {letter.subject or '-'}  {letter.reason}"
                )


@command(remote=True, name="replay")
@click.argument("ids", nargs=-1, metavar="[ID]...")
@of_job
async def replay_letters(context: Context, ids: tuple[str, ...], job: str | None) -> int:
    """Send the named dead letters again, or all."""
    from sitesweep.service.jobs import replay_dead_letters

    async with context.client() as client:
        done = await replay_dead_letters(client, job, list(map(plain, ids)) or None)
    code = _say_letters("Replayed", done.replayed, ids)
    for cause, number in done.kept.items():
        say(f"Kept {count(number, 'dead letter')} {_KEPT.get(cause, cause)}.")
    if done.kept:
        say(f"To delete what is kept: {context.suggest('dead purge ID...')}")
    return code or int(bool(done.kept))


@command(remote=True, name="purge")
@click.argument("ids", nargs=-1, metavar="[ID]...")
@of_job
async def purge_letters(context: Context, ids: tuple[str, ...], job: str | None) -> int:
    """Delete the named dead letters, or all."""
    from sitesweep.service.jobs import purge_dead_letters

    async with context.client(ledger_only=True) as client:
        done = await purge_dead_letters(client, job, list(map(plain, ids)) or None)
    return _say_letters("Purged", done.purged, ids)


@command(remote=True, name="domains")
@of_job
async def list_dead_domains(context: Context, job: str | None) -> None:
    """Print the domains that the latest or the named job gave up on, even after a purge."""
    from sitesweep.service import jobs

    async with context.client(ledger_only=True) as client:
        job_id = (await jobs.job_progress(client, job or "latest")).job_id
        async for domain in jobs.list_dead_domains.items(client, id=job_id, limit=1000):
            show(domain)


def _say_letters(verb: str, done: int, ids: tuple[str, ...]) -> int:
    named = len(set(ids))
    say(f"{verb} {count(done, 'dead letter')}{f' of the {named:,} named' if done < named else ''}.")
    return 1 if done < named else 0


@command()
async def contracts(context: Context) -> None:
    """Print each queue's message, and the poll's, as a JSON Schema."""
    schemas = {queue: contract.schema() for queue, contract in CONTRACTS.items()}
    schemas |= {other.operation: other.schema() for contract in CONTRACTS.values() for other in contract.others}
    print(msgspec.json.format(msgspec.json.encode(schemas), indent=2).decode())


token = click.Group("token", [create_token, list_tokens, revoke_token], help="Create, list and revoke API tokens.")
dead = click.Group(
    "dead",
    [list_letters, replay_letters, purge_letters, list_dead_domains],
    help="List, replay and purge dead letters.",
)

COMMANDS = (serve, worker, token, dead, contracts, verify, prune, forget, convert)
