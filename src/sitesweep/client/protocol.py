"""What a user can ask for wherever the data is. A job's name is its id, or `latest`."""

from collections import Counter
from collections.abc import AsyncGenerator, AsyncIterator, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Protocol

from sitesweep.contracts.audits import AuditQuery, SiteAudit
from sitesweep.contracts.events import FeedConsumer, FeedFilter, FeedPage
from sitesweep.contracts.exports import Query
from sitesweep.contracts.jobs import JobOptions, Listing
from sitesweep.contracts.reports import Report, ReportQuery, Series, SeriesQuery
from sitesweep.contracts.watches import WatchOptions
from sitesweep.contracts.webhooks import NewWebhook, SampleDelivery, Webhook
from sitesweep.errors import Refused
from sitesweep.ledger.dead_letters import DeadLetter
from sitesweep.ledger.jobs import Job
from sitesweep.ledger.tokens import NewToken, Token
from sitesweep.pipeline.watch_list import Added
from sitesweep.queries.rows import CheckRow
from sitesweep.queries.views import DomainView, JobView


@dataclass(frozen=True)
class SweepRequest:
    options: JobOptions
    files: Sequence[str] | None = None  # their keys; else those under `prefix` whose paths carry all `labels`
    prefix: str = ""
    labels: Mapping[str, str] = field(default_factory=dict)
    force: bool = False
    dry_run: bool = False


@dataclass(frozen=True)
class Submission:
    job_id: str | None
    trace_id: str
    files: int  # that the job has
    skipped: dict[str, int]  # by cause
    running_jobs: list[str]  # those that hold skipped files
    done_jobs: list[str] = field(default_factory=list)  # those that have swept skipped files

    @property
    def new_job(self) -> str | None:
        return self.job_id if self.files else None

    @property
    def jobs_to_await(self) -> list[str]:
        return [*self.running_jobs, *filter(None, [self.new_job])]


class Client(Protocol):
    def key_of(self, path: Path) -> str | None:
        """Give the key of a file that lies among the store's seed files already."""

    async def upload(self, key: str, file: IO[bytes]) -> None:
        """Store a seed file under its `content_key`, unless it is there."""

    async def submit(self, request: SweepRequest) -> Submission: ...

    def jobs(self) -> AsyncIterator[Job]:
        """Give all jobs, newest first."""

    async def job(self, name: str) -> Job: ...

    async def job_view(self, name: str) -> JobView: ...

    async def cancel(self, name: str) -> Job: ...

    async def domain(self, name: str, job: str | None) -> DomainView: ...

    async def forget(self, name: str) -> None: ...

    def export(self, query: Query, notes: Counter[str]) -> AsyncIterator[bytes]:
        """Stream a table, and count in `notes` what its rows cannot say."""

    async def report(self, query: ReportQuery) -> Report: ...

    async def series(self, query: SeriesQuery) -> Series: ...

    def audit(self, query: AuditQuery) -> AsyncGenerator[SiteAudit, None]:
        """Give the sites in the order of their names."""

    async def check(self, agent: str, urls: Sequence[str], job: str | None) -> list[CheckRow]: ...

    async def watch(self, listings: Sequence[Listing], options: WatchOptions, list_id: str = "") -> Added: ...

    async def unwatch(self, domains: Sequence[str]) -> list[str]: ...

    async def feed(
        self, chosen: FeedFilter, *, after: str | None = None, consumer: str | None = None, wait: float = 0
    ) -> FeedPage: ...

    async def acknowledge(self, consumer: str, cursor: str) -> None: ...

    async def consumers(self) -> list[FeedConsumer]: ...

    async def remove_consumer(self, name: str) -> None: ...

    async def create_token(self, name: str, read_only: bool) -> NewToken: ...

    async def tokens(self) -> list[Token]: ...

    async def revoke_token(self, token_id: str) -> None: ...

    async def add_webhook(self, url: str, chosen: FeedFilter) -> NewWebhook: ...

    async def webhooks(self) -> list[Webhook]: ...

    async def remove_webhook(self, hook_id: str) -> None: ...

    async def test_webhook(self, hook_id: str) -> SampleDelivery: ...

    def dead_letters(self, job: str | None) -> AsyncIterator[DeadLetter]: ...

    def dead_domains(self, job: str) -> AsyncIterator[str]: ...

    async def replay(self, job: str | None, ids: Sequence[str] | None, kept: Counter[str] | None = None) -> int: ...

    async def purge(self, job: str | None, ids: Sequence[str] | None) -> int: ...


async def forget_each(client: Client, names: Iterable[str]) -> list[str]:
    """Forget all that can be. Gives why each of the others could not."""
    refusals = []
    for name in names:
        try:
            await client.forget(name)
        except Refused as error:
            refusals.append(str(error))
    return refusals
