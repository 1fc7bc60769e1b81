"""One job or one domain, as the CLI, the API and the dashboard show it."""

from msgspec import Struct, field, structs

from sitesweep.answers.current import current_record
from sitesweep.answers.jobs import find_job
from sitesweep.answers.notes import export_notices, is_incomplete
from sitesweep.answers.rows import domain_row, source_row, watch_row
from sitesweep.answers.workers import Workers, workers_of
from sitesweep.contracts import keys
from sitesweep.contracts.jobs import RejectedRow, Split
from sitesweep.contracts.records import Record
from sitesweep.core.errors import NotFound, Notice, Wording, add_notes
from sitesweep.formats.domains import parse_domain
from sitesweep.formats.passwords import masked
from sitesweep.sites.compare import Gap
from sitesweep.storage.ledger.jobs import Job
from sitesweep.storage.ledger.results import Result
from sitesweep.storage.ledger.sources import SourceFilter, SourceRow
from sitesweep.storage.ledger.watch_list import Watch, WatchFilter
from sitesweep.storage.tenant import Tenant

MAX_TROUBLED_FILES = 20
MAX_DEAD_DOMAINS = 100
MAX_SOURCES_SHOWN = 50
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
    notice: Notice | None = None  # `error` as data, where it is known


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
    incomplete: bool = False  # an export lacks domains, or may
    notes: list[str] = []  # what an export's rows cannot say
    notices: list[Notice] = []  # the same, as data

    def reword(self, wording: Wording) -> None:
        wording.reword(self.notes, self.notices)
        for file in self.troubled_files:
            if file.notice:
                file.error = wording.say(file.notice)
            for row in file.rejected_rows:
                if row.notice:
                    row.reason = wording.say(row.notice)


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


class WatchView(Struct, rename="camel"):
    domain: str
    state: str
    labels: dict[str, str]
    last_polled_at: str | None
    last_success_at: str | None
    last_new_url_at: str | None
    next_poll_at: str | None
    failures_in_a_row: int
    reason: str | None
    every: float
    max_every: float


class SourceView(Struct, rename="camel"):
    source: str
    domain: str
    state: str
    reason: str | None
    labels: dict[str, str]
    files: list[str]
    last_new_url_at: str | None
    new_urls_7d: int = field(name="newUrls7d")
    titled_share: float | None
    median_delay: float | None
    gaps_7d: int = field(name="gaps7d")
    stories_per_day: float | None
    taken_for: str | None
    url: str | None
    sitemaps: list[str]
    include: list[str]
    exclude: list[str]
    every: float
    max_every: float
    robots_every: float
    last_polled_at: str | None
    next_poll_at: str | None


class DomainView(DomainSummary):
    record: Record
    not_compared: list[Gap] = []  # with the sweep before
    watch: WatchView | None = None
    sources: list[SourceView] = []  # the first that are watched


class StoredFile(Struct):
    name: str
    url: str
    size: int  # unpacked


async def job_view(tenant: Tenant, job: Job, *, with_rows: bool = False, with_reasons: bool = True) -> JobView:
    """Add to a job its reasons, troubled files and workers. Only `with_rows` reads the store."""
    reasons = [Reason(*count) for count in await tenant.results.reasons(job.job_id)] if with_reasons else []
    troubled = []
    for file in await tenant.files.troubled(job.job_id, MAX_TROUBLED_FILES):
        has_details = with_rows and (file.rejected or file.state == "refused")
        split = await tenant.load(keys.split(job.job_id, file.key), Split) if has_details else None
        shown = TroubledFile(file.key, file.state, file.error, file.rejected)
        if split:
            shown.rejected_rows, shown.notice = split.rejected_rows, split.notice
        troubled.append(shown)
    waiting_for = await bottleneck_of(tenant, job)
    workers = await workers_of(tenant, job)
    dead = await tenant.dead_letters.given_up(job.job_id, limit=MAX_DEAD_DOMAINS) if job.domains.dead else []
    view = JobView(
        **structs.asdict(job),
        reasons=reasons,
        troubled_files=troubled,
        waiting_for=waiting_for,
        workers=workers,
        dead_domains=[each.domain for each in dead],
    )
    if job.kind == "export":
        view.incomplete = is_incomplete(job.skipped)
        add_notes(view, *export_notices(job))
    return view


def domain_summary(result: Result) -> DomainSummary:
    return DomainSummary(**structs.asdict(domain_row(result)))


def watch_view(watch: Watch) -> WatchView:
    return WatchView(**structs.asdict(watch_row(watch)))


def source_view(row: SourceRow) -> SourceView:
    return SourceView(**structs.asdict(source_row(row)))


async def watch_of(tenant: Tenant, domain: str) -> WatchView | None:
    found = await tenant.watches.chosen(WatchFilter([domain]))
    return watch_view(found[0]) if found else None


def domain_named(name: str) -> str:
    try:
        return parse_domain(name)
    except ValueError as error:
        raise NotFound("not-a-domain", name=masked(name)[:100], cause=str(error)) from None


async def find_result(tenant: Tenant, name: str, job: str | None = None) -> Result:
    domain, job_id = domain_named(name), job and (await find_job(tenant, job)).job_id
    result = await tenant.results.get(domain, job_id)
    if result is None and not job_id and (watch := await watch_of(tenant, domain)):
        raise NotFound("not-read-yet", domain=domain, due=str(watch.next_poll_at))
    if result is None and job_id:
        raise NotFound("not-collected/by-job", domain=domain, job=job_id)
    if result is None:
        raise NotFound("not-collected", domain=domain)
    return result


async def domain_view(tenant: Tenant, result: Result, job: str | None) -> DomainView:
    """Give a domain with its state now, or with a job's record as it is stored."""
    record = await (tenant.archive.record(result) if job else current_record(tenant, result, None))
    watch = await watch_of(tenant, result.domain)
    rows = await tenant.sources.chosen(SourceFilter([result.domain]), limit=MAX_SOURCES_SHOWN) if watch else []
    sources = list(map(source_view, rows))
    return DomainView(**structs.asdict(domain_row(result)), record=record, watch=watch, sources=sources)


async def bottleneck_of(tenant: Tenant, job: Job) -> Bottleneck | None:
    for name, domains in await tenant.visits.most_awaited(job.job_id) if job.state == "running" else ():
        if domains >= min(job.domains.pending / 3, MANY_WAITING):
            kind, _, name = name.partition(":")
            return Bottleneck(kind, name, domains)
    return None
