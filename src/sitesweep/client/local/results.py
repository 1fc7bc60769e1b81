"""Reading what has been collected."""

from collections import Counter
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Sequence
from contextlib import aclosing, suppress
from dataclasses import replace
from functools import partial
from typing import TypeVar

from sitesweep.client.local.base import Calls
from sitesweep.contracts.audits import AuditQuery, SiteAudit
from sitesweep.contracts.exports import Query
from sitesweep.contracts.reports import Report, ReportQuery, Series, SeriesQuery
from sitesweep.errors import Damaged, NotFound, TooNew
from sitesweep.ledger.results import Result, Selection
from sitesweep.queries.audit.sites import site_audits, table_query
from sitesweep.queries.browse import Found, browse, count_matches
from sitesweep.queries.comparison import latest_gaps
from sitesweep.queries.jobs import sweep_id
from sitesweep.queries.policies import Policies, check_urls
from sitesweep.queries.report.reports import Counted, make_report, report_in_steps
from sitesweep.queries.report.series import CountedSeries, JobChoice, series_in_steps
from sitesweep.queries.rereading import rereading
from sitesweep.queries.rows import Batch, CheckRow
from sitesweep.queries.site.details import DomainDetails, domain_details
from sitesweep.queries.site.urls import FoundUrls, Place, find_urls
from sitesweep.queries.tables import batches, resolved
from sitesweep.queries.updating import all_updated
from sitesweep.queries.views import DomainView, StoredFile, domain_view, find_result
from sitesweep.queries.writers.formats import export_bytes

T = TypeVar("T")


class ResultCalls(Calls):
    _policies: Policies | None = None  # kept from one `check` to the next, for a long list that comes in pieces

    async def domains(
        self,
        selection: Selection,
        after: str,
        limit: int,
        seconds: float,
        keep: Callable[[Result], bool] | None = None,
    ) -> Found:
        """Give up to `limit` results, and fewer if the time runs out."""
        selection = replace(selection, job_id=await sweep_id(self.tenant, selection.job_id))
        return await rereading(lambda: browse(self.tenant, selection, after, limit, seconds, keep))

    async def count_domains(
        self, selection: Selection, after: str, seconds: float, keep: Callable[[Result], bool] | None = None
    ) -> tuple[int, str | None]:
        selection = replace(selection, job_id=await sweep_id(self.tenant, selection.job_id))
        return await rereading(lambda: count_matches(self.tenant, selection, after, seconds, keep))

    async def domain(self, name: str, job: str | None) -> DomainView:
        async def read(result: Result) -> DomainView:
            view = await domain_view(self.tenant, result)
            with suppress(Damaged, TooNew):  # of an earlier sweep; `verify` reports it
                view.not_compared = await rereading(lambda: latest_gaps(self.tenant, result))
            return view

        return await self._of_result(name, job, read)

    async def _of_result(self, name: str, job: str | None, read: Callable[[Result], Awaitable[T]]) -> T:
        async def find_and_read() -> T:
            return await read(await find_result(self.tenant, name, job))

        return await rereading(find_and_read)

    async def domain_details(self, name: str, job: str | None, *, at_length: bool) -> DomainDetails:
        return await self._of_result(name, job, partial(domain_details, self.tenant, at_length=at_length))

    async def domain_urls(
        self, name: str, job: str | None, search: str, start: Place, limit: int, seconds: float
    ) -> FoundUrls:
        return await self._of_result(
            name, job, lambda result: find_urls(self.tenant, result, search, start, limit, seconds, carried=not job)
        )

    async def history(self, name: str) -> list[Result]:
        domain = (await find_result(self.tenant, name)).domain
        return await all_updated(self.tenant, await self.tenant.results.history([domain]))

    async def stored_files(self, name: str, job: str | None) -> list[StoredFile]:
        """List the bodies that a result uses, in the order of their names."""
        record = await self._of_result(name, job, self.tenant.archive.record)
        fetches = {each.body_name: each for each in (*record.carried, *record.fetches()) if each.body_name}
        return [StoredFile(name, fetches[name].url, fetches[name].size) for name in sorted(fetches)]

    async def stored_file(self, name: str, file_name: str) -> AsyncIterator[bytes]:
        domain = (await find_result(self.tenant, name)).domain
        chunks = await self.tenant.archive.stream_body(domain, file_name)
        if chunks is None:
            raise NotFound(f"{domain} has no such file")
        return chunks

    async def table(self, query: Query) -> AsyncIterator[Batch]:
        async for batch in batches(self.tenant, await resolved(self.tenant, query)):
            yield batch

    async def export(self, query: Query, notes: Counter[str]) -> AsyncIterator[bytes]:
        async for chunk in export_bytes(self.tenant, await resolved(self.tenant, query), notes):
            yield chunk

    async def report(self, query: ReportQuery) -> Report:
        return await make_report(self.tenant, query)

    async def report_in_steps(self, query: ReportQuery, seconds: float) -> Counted:
        return await report_in_steps(self.tenant, query, seconds)

    async def series(self, query: SeriesQuery) -> Series:
        series, _ = await self.series_in_steps(query, float("inf"))
        assert series
        return series

    async def series_in_steps(self, query: SeriesQuery, seconds: float, jobs: JobChoice | None = None) -> CountedSeries:
        return await series_in_steps(self.tenant, query, seconds, jobs or JobChoice())

    async def audit(self, query: AuditQuery, after: str = "") -> AsyncGenerator[SiteAudit, None]:
        async with aclosing(site_audits(self.tenant, await resolved(self.tenant, table_query(query)), after)) as audits:
            async for audit in audits:
                yield audit

    async def check(self, agent: str, urls: Sequence[str], job: str | None) -> list[CheckRow]:
        job_id = await sweep_id(self.tenant, job)
        if self._policies is None or self._policies.job_id != job_id:
            self._policies = Policies(self.tenant, job_id)
        return await check_urls(self._policies, agent, urls)
