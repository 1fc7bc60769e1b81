"""Storing seed files, and starting sweeps: of files, of an earlier job's domains, or of a list from the dashboard."""

from collections.abc import AsyncIterator, Sequence
from pathlib import Path
from typing import IO, Annotated, Any, Literal, get_args

import msgspec
from msgspec import Meta, Struct, structs

from sitesweep.answers.families import Family, family_of, standing_of
from sitesweep.answers.jobs import find_job, origin_of
from sitesweep.contracts import keys
from sitesweep.contracts.choices import moment_of, typed_domain
from sitesweep.contracts.exports import Name
from sitesweep.contracts.ids import Line
from sitesweep.contracts.jobs import ALL, MAX_NAME_LENGTH, REST, JobName, JobOptions, Labels, PageCount, Repeat, Split
from sitesweep.core.errors import Conflict, NotFound, Refused, TooLarge
from sitesweep.core.large_sets import Seen
from sitesweep.formats.seeds import Rejected
from sitesweep.service.operations import Client, Input, LocalClient, Upload, operation
from sitesweep.storage.ledger.jobs import Job
from sitesweep.storage.tenant import Tenant
from sitesweep.sweeps import follow_ups, orchestrator, pending_lists, uploads
from sitesweep.sweeps.jobs import new_request, repeated_job
from sitesweep.sweeps.orchestrator import MAX_FILES, orchestrate, plan_files, plan_prefix
from sitesweep.sweeps.uploads import SeedInput

MOST_AGAIN = 250_000  # they are listed within the request

Which = Literal["", "rest", "failed", "partial", "dead"]
Since = Annotated[
    Line | None, Meta(description="An age (90m, 12h, 2d, 1w), a date or a time. Without a zone it is UTC.")
]


class TakesSince(Struct):
    """Turns the `since` of a request, which is an age or a date as people type them, into a moment."""

    def __post_init__(self: Any) -> None:
        self.since = None if self.since is None else moment_of(self.since)


class Options(JobOptions, TakesSince, kw_only=True, forbid_unknown_fields=True):
    since: Since = None  # type: ignore[assignment]


class Uploaded(Struct):
    key: str
    size: int
    etag: str


class Orchestration(Input, kw_only=True, omit_defaults=True):
    prefix: Name = ""
    labels: Labels = {}  # only files whose paths carry all of these
    files: Annotated[list[Name], Meta(max_length=MAX_FILES)] | None = None  # in place of `prefix` and `labels`
    force: bool = False
    dry_run: bool = False
    only_with_files: bool = False  # make no job if every file is skipped
    options: Options | None = None
    name: JobName | None = None


class Orchestrated(Struct, rename="camel"):
    job_id: str | None  # null if no job was made
    trace_id: str
    files: int  # that the job has
    skipped: int
    skipped_because: dict[str, int]
    running_jobs: list[str]  # those that hold skipped files
    done_jobs: list[str]  # those that have swept skipped files

    @property
    def new_job(self) -> str | None:
        return self.job_id if self.files else None

    @property
    def jobs_to_await(self) -> list[str]:
        return [*self.running_jobs, *filter(None, [self.new_job])]


@operation("PUT", "/seeds/files/{path:path}", status=201)
async def put_seed_file(client: LocalClient, path: str, upload: Upload) -> Uploaded:
    """Store a seed file at raw/{path}."""
    uploads.check_seed_key(keys.RAW + path)
    if upload.size > client.tenant.settings.upload_bytes:
        raise uploads.too_large(client.tenant.settings.upload_bytes)
    return Uploaded(*await uploads.upload(client.tenant, keys.RAW + path, upload.chunks))


@operation("POST", "/seeds/orchestrate", status=202, idempotent=True)
async def orchestrate_seeds(client: LocalClient, body: Orchestration) -> Orchestrated:
    """Start a job for the seed files that have no marker."""
    tenant = client.tenant
    if body.files is None:
        plan = await plan_prefix(tenant, body.prefix, body.labels, force=body.force)
    else:
        files = [keys.RAW + name.removeprefix(keys.RAW) for name in body.files]
        plan = await plan_files(tenant, files, force=body.force)
    job_id, trace_id, count, skipped = None, client.caller.trace_id, len(plan.files), dict(plan.skipped)
    if not body.dry_run and (plan.files or not body.only_with_files):
        name = (body.name or "").strip() or None
        job = await orchestrate(tenant, plan, body.options or JobOptions(), client.caller, name)
        job_id, trace_id, count, skipped = job.job_id, job.trace_id, job.files.total, job.skipped
    running, done = sorted(plan.running_jobs - {job_id}), sorted(plan.done_jobs)
    return Orchestrated(job_id, trace_id, count, sum(skipped.values()), skipped, running, done)


async def submit(
    client: Client, options: JobOptions, files: list[str] | None = None, *, force: bool = False, name: str | None = None
) -> Orchestrated:
    """Sweep the seed files with these keys, or all of raw/. No job is made if none of them needs one."""
    chosen = Options(**structs.asdict(options))
    body = Orchestration(files=files, force=force, only_with_files=True, options=chosen, name=name)
    return await orchestrate_seeds(client, body)


async def submit_seeds(
    client: Client,
    inputs: Sequence[SeedInput],
    options: JobOptions,
    *,
    force: bool,
    upload_bytes: int,
    name: str | None = None,
) -> tuple[Orchestrated, dict[str, str]]:
    """Copy the seeds under raw/, and sweep them, or all of raw/ if there are none. Also gives each key's own name."""
    names = {}
    for each in inputs:
        key = stored_key(client, each)
        if key is None:
            with each.open() as file:
                if file.seek(0, 2) > upload_bytes:
                    raise uploads.too_large(upload_bytes)
                key = uploads.content_key(file, each.inner_path, options.column)
                await _upload_once(client, key, file)
        names[key] = each.name
    return await submit(client, options, list(names) if inputs else None, force=force, name=name), names


def stored_key(client: Client, seeds: SeedInput) -> str | None:
    """Give the key of a file that lies among the store's seed files already."""
    if not isinstance(client, LocalClient) or seeds.path is None or client.tenant.settings.store:
        return None
    root = Path(client.tenant.settings.data, "store", keys.tenant_root(client.tenant.id)).expanduser().resolve()
    path = seeds.path.resolve()
    return path.relative_to(root).as_posix() if path.is_relative_to(root / keys.RAW) else None


async def _upload_once(client: Client, key: str, file: IO[bytes]) -> None:
    """Store a file under its content's key, unless it is there. Writing it again would lapse its marker."""
    if isinstance(client, LocalClient):
        await uploads.upload_once(client.tenant, key, file)
        return
    try:
        await orchestrate_seeds(client, Orchestration(files=[key], dry_run=True))
    except NotFound:
        await put_seed_file(client, key.removeprefix(keys.RAW), Upload(uploads.chunks_of(file), file.seek(0, 2)))


@operation("POST", "/jobs/{id}/again", status=202, idempotent=True)
async def sweep_again(
    client: LocalClient, id: str, outcome: Which = "", domain: Name = "", pages: PageCount | None = None
) -> Job:
    """Sweep what is left of a job's list: the `rest`, those still of one outcome, or one domain; or else all of it.

    It has that job's options, unless `pages` is given. If a job is doing just that, it gives that job.
    """
    tenant, job = client.tenant, await find_job(client.tenant, id)
    if job.kind != "sweep" or outcome not in get_args(Which):
        raise Refused("not-a-sweep/again")
    family, own_options = await family_of(tenant, job), msgspec.convert(job.options, JobOptions)
    options = own_options if pages is None else structs.replace(own_options, pages=pages)
    domain = domain and typed_domain(domain)
    repeat, claimed = Repeat(job.first_job, domain or outcome or ALL), await tenant.files.claimed()
    if twin := await repeated_job(tenant, client.caller) or await tenant.jobs.get(claimed.get(repeat.key, "")):
        _check_options(twin, options)
        return twin
    if not domain:
        await _check_repeatable(tenant, family, outcome)
    unread, domains = list[str](), follow_ups.domains_of(tenant, family, outcome, domain)
    if outcome == REST:
        unread, domains = await follow_ups.unread_files(tenant, family), follow_ups.unswept(tenant, family)
    elif not (outcome or domain):
        unread, domains = await follow_ups.unread_files(tenant, family), follow_ups.all_domains(tenant, family)
    request = new_request(tenant, client.caller, options)
    if repeat.which == ALL:
        request.repeats, request.name = job.first_job, (await origin_of(tenant, job)).name[:MAX_NAME_LENGTH] or None
    else:
        request.follows = job.first_job
    files = [key for key in unread if key not in claimed]
    again = await orchestrator.sweep_again(tenant, domains, request, client.caller, repeat, files)
    if again is None:
        raise Conflict("no-such-domains")
    return again


async def _check_repeatable(tenant: Tenant, family: Family, outcome: str) -> None:
    if outcome == REST and all(job.state != "cancelled" for job in family.jobs):
        raise Conflict("not-cancelled")
    if family.running:
        raise Conflict("follow-up-running", job=family.running.job_id)
    standing = await standing_of(tenant, family)
    if getattr(standing.domains, "pending" if outcome == REST else outcome or "total") > MOST_AGAIN:
        raise TooLarge("too-many-domains/again", limit=MOST_AGAIN)
    if standing.is_pruned and outcome not in ("dead", REST):
        raise Conflict("job-pruned/again")


def _check_options(running: Job, wanted: JobOptions) -> None:
    if msgspec.convert(running.options, JobOptions) != wanted:
        raise Conflict("list-is-running", job=running.job_id)


async def unswept_domains(client: LocalClient, job: Job) -> AsyncIterator[list[str]]:
    """List the names that neither the job nor any other of its family has got to."""
    seen = Seen()
    async for listings in follow_ups.unswept(client.tenant, await family_of(client.tenant, job)):
        yield sorted(seen.add([each.domain for each in listings]))


async def rejected_rows(client: LocalClient, job: Job, file_key: str) -> AsyncIterator[list[Rejected]]:
    """Give every rejected row of a job's seed file, which is read again for that. The job keeps only the first."""
    tenant, is_own = client.tenant, await client.tenant.files.get(job.job_id, file_key)
    split = await tenant.load(keys.split(job.job_id, file_key), Split) if is_own else None
    stored = await tenant.store.head(file_key) if split else None
    if not (split and stored and stored.etag == split.file.etag):
        raise NotFound("no-such-seed-file/changed")
    return pending_lists.rejected_rows(tenant, file_key, msgspec.convert(job.options, JobOptions))


async def sweep_pending(client: LocalClient, list_id: str, options: JobOptions, name: str | None = None) -> str:
    """Give the id of the new job, or of one that is sweeping this very list with the same options."""
    key = await pending_lists.copy_to_seeds(client.tenant, list_id, options.column)
    submission = await submit(client, options, [key], force=True, name=name)
    job_id = (submission.jobs_to_await or submission.done_jobs or [str(submission.job_id)])[0]
    _check_options(await find_job(client.tenant, job_id), options)
    await pending_lists.note_started(client.tenant, list_id, job_id)
    return job_id
