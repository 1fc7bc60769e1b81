"""One job or one domain, as the CLI, the API and the dashboard show it."""

from msgspec import Struct, structs

from sitesweep.contracts import keys
from sitesweep.contracts.jobs import RejectedRow, Split
from sitesweep.contracts.records import Record
from sitesweep.errors import NotFound
from sitesweep.formats.domains import parse_domain
from sitesweep.formats.passwords import masked
from sitesweep.ledger.jobs import Job
from sitesweep.ledger.results import Result
from sitesweep.queries.coverage import Gap
from sitesweep.queries.jobs import find_job
from sitesweep.queries.rows import domain_row
from sitesweep.queries.updating import updated
from sitesweep.queries.watches import WatchView, watch_of
from sitesweep.queries.workers import Workers, workers_of
from sitesweep.tenant import Tenant

MAX_TROUBLED_FILES = 20
MAX_DEAD_DOMAINS = 100
MANY_WAITING = 1000


class Reason(Struct):
    outcome: str
    reason: str
    domains: int


class TroubledFile(Struct, rename="camel"):
    key: str
    state: str
    error: str | None
    rejected: int
    rejected_rows: list[RejectedRow] = []


class Bottleneck(Struct):
    """A host or an address for which domains have gone back to the queue."""

    kind: str  # "host" or "address"
    name: str
    domains: int


class JobView(Job, kw_only=True):
    reasons: list[Reason]
    troubled_files: list[TroubledFile]  # the first that were refused, or had rejected rows
    waiting_for: Bottleneck | None = None  # if most of what is left waits for one
    workers: Workers | None = None  # None from a server that does not say
    dead_domains: list[str] = []  # the first that were given up


class DomainSummary(Struct, rename="camel"):
    domain: str
    outcome: str
    reason: str | None
    robots: str
    robots_status: int | None
    sitemap_count: int
    url_count: int
    final_host: str | None
    labels: dict[str, str]
    job_id: str
    trace_id: str
    collected_at: str


class DomainView(DomainSummary):
    record: Record
    not_compared: list[Gap] = []  # with the sweep before
    watch: WatchView | None = None


class StoredFile(Struct):
    name: str
    url: str
    size: int  # unpacked


async def job_view(tenant: Tenant, job: Job, *, with_rows: bool = False, with_reasons: bool = True) -> JobView:
    """Needs only the ledger, unless the rejected rows themselves are wanted."""
    reasons = [Reason(*count) for count in await tenant.results.reasons(job.job_id)] if with_reasons else []
    troubled = []
    for file in await tenant.files.troubled(job.job_id, MAX_TROUBLED_FILES):
        split = await tenant.load(keys.split(job.job_id, file.key), Split) if with_rows and file.rejected else None
        troubled.append(
            TroubledFile(file.key, file.state, file.error, file.rejected, split.rejected_rows if split else [])
        )
    waiting_for = await bottleneck_of(tenant, job)
    workers = await workers_of(tenant, job)
    dead = await tenant.dead_letters.given_up(job.job_id, limit=MAX_DEAD_DOMAINS) if job.domains.dead else []
    return JobView(
        **structs.asdict(job),
        reasons=reasons,
        troubled_files=troubled,
        waiting_for=waiting_for,
        workers=workers,
        dead_domains=[each.domain for each in dead],
    )


def domain_summary(result: Result) -> DomainSummary:
    return DomainSummary(**structs.asdict(domain_row(result)))


def domain_named(name: str) -> str:
    try:
        return parse_domain(name)
    except ValueError as error:
        raise NotFound(f"{masked(name)[:100]!r} is not a domain: {error}") from None


async def find_result(tenant: Tenant, name: str, job: str | None = None) -> Result:
    domain, job_id = domain_named(name), job and (await find_job(tenant, job)).job_id
    result = await tenant.results.get(domain, job_id)
    if result is None and not job_id and (watch := await watch_of(tenant, domain)):
        raise NotFound(f"{domain} is watched, and has not been read yet; its poll is due at {watch.next_poll_at}")
    if result is None:
        raise NotFound(f"{domain} has not been collected" + (f" by job {job_id}" if job_id else ""))
    return await updated(tenant, result)


async def domain_view(tenant: Tenant, result: Result) -> DomainView:
    record, watch = await tenant.archive.record(result), await watch_of(tenant, result.domain)
    return DomainView(**structs.asdict(domain_row(result)), record=record, watch=watch)


async def bottleneck_of(tenant: Tenant, job: Job) -> Bottleneck | None:
    for name, domains in await tenant.visits.most_awaited(job.job_id) if job.state == "running" else ():
        if domains >= min(job.domains.pending / 3, MANY_WAITING):
            kind, _, name = name.partition(":")
            return Bottleneck(kind, name, domains)
    return None
