"""`Sweeper`: sweeps and their tables from Python, in plain code and inside a running event loop."""

import dataclasses
import os
from collections.abc import AsyncGenerator, Iterable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, Unpack

import msgspec

from sitesweep.background import Source, Work, call, iterate, iterate_async, once
from sitesweep.client.following import feed_pages
from sitesweep.client.inputs import BadSeedArgument, SeedInput, names_a_file, seed_inputs, submit_seeds
from sitesweep.client.local import LocalClient
from sitesweep.client.protocol import forget_each
from sitesweep.client.watch_lists import WatchList, read_watch_list, unwatch_all, watch_all
from sitesweep.contracts import exports
from sitesweep.contracts.audits import AuditQuery
from sitesweep.contracts.choices import Duration, from_keywords
from sitesweep.contracts.events import FeedFilter, check_start
from sitesweep.contracts.exports import check_filters
from sitesweep.contracts.ids import DEFAULT_TENANT, is_tenant_id
from sitesweep.contracts.jobs import JobOptions
from sitesweep.contracts.reports import ReportQuery, SeriesQuery
from sitesweep.contracts.watches import watch_options
from sitesweep.contracts.webhooks import NewWebhook, SampleDelivery, Webhook
from sitesweep.errors import BadSetting, Refused
from sitesweep.formats.domains import parse_domain
from sitesweep.formats.passwords import masked
from sitesweep.ledger.jobs import Job
from sitesweep.logs import log
from sitesweep.pipeline.watch_list import Added
from sitesweep.queries.views import JobView
from sitesweep.runner.pool import WorkerConfig
from sitesweep.runner.sweep import work_on
from sitesweep.runner.watch import own_list_id, work_on_watches
from sitesweep.settings import Settings
from sitesweep.sweeper.keywords import FeedFilters, Filters, ListOptions, Options, ReportFilters, Seeds, typed_settings
from sitesweep.sweeper.streams import Feed, Table
from sitesweep.terminal import plain
from sitesweep.words import count


async def _whole_list(client: LocalClient, inputs: Sequence[SeedInput], options: JobOptions) -> WatchList:
    listed = await read_watch_list(client, inputs, options)
    if refused := [f"{file.key}: {file.error}" for file in listed.troubled_files if file.error]:
        raise Refused("; ".join(refused))
    for file in listed.troubled_files:
        log.warning("%s", plain(f"{file.key} has {count(file.rejected, 'rejected row')}"))
    if inputs and not listed.listings:
        raise Refused("the seeds hold no domain")
    return listed


class Sweeper:
    """`settings` are those of the command line, such as `timeout=5`; SITESWEEP_* variables give their defaults."""

    def __init__(
        self, data: str | os.PathLike[str] | None = None, *, tenant: str | None = None, **settings: Any
    ) -> None:
        tenant = tenant or os.environ.get("SITESWEEP_TENANT") or DEFAULT_TENANT
        if not is_tenant_id(tenant):
            raise ValueError("tenant takes up to 63 lower-case letters, digits, '-' and '_'")
        try:
            self._source = Source(
                Settings.load(os.environ, data=data and os.fspath(data), **typed_settings(settings)), tenant
            )
        except BadSetting as error:
            raise ValueError(str(error)) from None

    def run(self, seeds: Seeds, *, force: bool = False, **options: Unpack[Options]) -> JobView:
        """Sweep files, folders or domains, and give the job when it has ended.

        The same call again resumes an unfinished job, and gives a finished one without a new sweep unless forced.
        """
        (job,) = iterate(self._source, self._sweep(seeds, force, options), create=True)
        return job

    async def run_async(self, seeds: Seeds, *, force: bool = False, **options: Unpack[Options]) -> JobView:
        """As `run`, without blocking the caller's event loop."""
        (job,) = [job async for job in iterate_async(self._source, self._sweep(seeds, force, options), create=True)]
        return job

    def import_archives(
        self, archives: Seeds, *, only: Seeds | None = None, force: bool = False, **options: Unpack[ListOptions]
    ) -> JobView:
        """Make a job from the robots.txt captures in WARC files or folders of them, as `sitesweep import` does."""
        from sitesweep.importing.job import ImportRequest, import_archives
        from sitesweep.importing.listener import Listener

        if unknown := options.keys() - ListOptions.__annotations__.keys():
            raise ValueError(f"an import has no option {min(unknown)!r}")
        paths = [os.fspath(each) for each in ([archives] if isinstance(archives, str | os.PathLike) else archives)]
        if not paths:
            raise ValueError("there are no archives")
        inputs = [] if only is None else self._inputs(only)
        request = ImportRequest(paths, inputs, from_keywords(JobOptions, options), force)

        async def ask(client: LocalClient) -> JobView:
            return await client.job_view(await import_archives(client.tenant, client.caller, request, Listener()))

        return call(self._source, ask, create=True)

    def watch(
        self,
        seeds: Seeds | None = None,
        *,
        every: Duration | None = None,
        max_every: Duration | None = None,
        once: bool = False,
        detach: bool = False,
        **options: Unpack[Options],
    ) -> dict[str, int]:
        """Add domains to the watch list, and poll until interrupted, as `sitesweep watch` does.

        `once` polls what is due and returns, and `detach` only adds. Gives how many were added, changed and unchanged.
        """
        if once and detach:
            raise ValueError("once polls here, so it cannot go with detach")
        if seeds is None and (detach or options or every is not None or max_every is not None):
            raise ValueError("name the seeds: options are given to domains as they are added")
        chosen = watch_options(from_keywords(JobOptions, options), every, max_every)
        inputs, settings = [] if seeds is None else self._inputs(seeds), self._source.settings

        async def ask(client: LocalClient) -> Added:
            listed = await _whole_list(client, inputs, chosen.options)
            list_id = own_list_id(settings, listed)
            added = await watch_all(client, listed.listings.values(), chosen, list_id)
            del listed  # it may run for months
            if not detach:
                config = WorkerConfig(dataclasses.replace(settings, processes=1), pause_on_outage=not once)
                async for _ in work_on_watches(client, list_id, config, once=once):
                    pass
            return added

        return msgspec.structs.asdict(call(self._source, ask, create=bool(inputs)))

    def unwatch(self, seeds: Seeds, *, column: str | None = None) -> list[str]:
        """Stop watching domains, and keep their data. Gives those that were being watched."""
        inputs, options = self._inputs(seeds), from_keywords(JobOptions, {"column": column})

        async def ask(client: LocalClient) -> list[str]:
            return sorted(await unwatch_all(client, (await _whole_list(client, inputs, options)).listings.values()))

        return call(self._source, ask)

    def feed(
        self,
        *,
        consumer: str | None = None,
        after: str | None = None,
        follow: bool = False,
        **filters: Unpack[FeedFilters],
    ) -> Feed:
        """What watching has found, oldest first. A consumer moves on as the loop finishes each page of events."""
        chosen = from_keywords(FeedFilter, filters)
        try:
            check_start(consumer, after)
        except Refused as error:
            raise ValueError(str(error)) from None
        return Feed(self._source, partial(feed_pages, chosen=chosen, after=after, consumer=consumer, follow=follow))

    def table(self, name: exports.Table, **filters: Unpack[Filters]) -> Table:
        """One of the tables of `sitesweep export`, with the same filters."""
        query = from_keywords(exports.Query, {"table": name, **filters})
        try:
            check_filters(query)
        except Refused as error:
            raise ValueError(str(error)) from None
        return Table(self._source, query)

    def report(
        self, *, job: str | None = None, named: bool = False, **filters: Unpack[ReportFilters]
    ) -> dict[str, Any]:
        """The AI-crawler report, as `sitesweep report --format json` gives it."""
        query = from_keywords(ReportQuery, {"job": job, "named": named, **filters})
        report: dict[str, Any] = msgspec.to_builtins(call(self._source, lambda client: client.report(query)))
        return report

    def series(
        self, *, jobs: Sequence[str] = (), panel: bool = False, **filters: Unpack[ReportFilters]
    ) -> dict[str, Any]:
        """The figures of each job, as `sitesweep report --series --format json` gives them."""
        query = from_keywords(SeriesQuery, {"jobs": jobs, "panel": panel, **filters})
        series: dict[str, Any] = msgspec.to_builtins(call(self._source, lambda client: client.series(query)))
        return series

    def audit(
        self,
        *,
        job: str | None = None,
        domains: Sequence[str] | None = None,
        labels: Mapping[str, str] | None = None,
        agent: str | None = None,
    ) -> Iterator[dict[str, Any]]:
        """Each site's problems by code, as `sitesweep audit --json` gives them."""
        query = from_keywords(AuditQuery, {"job": job, "domains": domains, "labels": labels, "agent": agent})
        return map(msgspec.to_builtins, iterate(self._source, lambda client: client.audit(query)))

    def check(self, urls: str | Iterable[str], agent: str, *, job: str | None = None) -> list[dict[str, Any]]:
        """For each URL, whether the agent may fetch it by the stored robots.txt, and the line that decides."""
        from_keywords(exports.Query, {"table": "agents", "agents": [agent], "job": job})
        wanted = [urls] if isinstance(urls, str) else list(map(str, urls))  # a data frame's gaps are not strings

        async def work(client: LocalClient) -> AsyncGenerator[list[dict[str, Any]], None]:
            for start in range(0, len(wanted) or 1, 2000):
                yield msgspec.to_builtins(await client.check(agent, wanted[start : start + 2000], job))

        return [row for rows in iterate(self._source, work) for row in rows]

    def jobs(self) -> list[Job]:
        """All jobs, newest first."""

        async def ask(client: LocalClient) -> list[Job]:
            return [job async for job in client.jobs()]

        return call(self._source, ask)

    def forget(self, domains: str | Iterable[str]) -> None:
        """Remove all that is stored of these domains. One that is refused raises, after the others are done."""
        names = dict.fromkeys(map(parse_domain, [domains] if isinstance(domains, str) else map(str, domains)))

        async def ask(client: LocalClient) -> None:
            if refusals := await forget_each(client, names):
                raise Refused("; ".join(refusals))

        call(self._source, ask)

    def prune(self, keep: int | None = None, *, exports: bool = False, dry_run: bool = False) -> dict[str, int]:
        """Remove older sweeps, or the files of exports, as `sitesweep prune` does. Gives the counts of what went."""
        if keep is not None and (type(keep) is not int or keep < 1):
            raise ValueError("keep must be a whole number, 1 or more")
        return msgspec.structs.asdict(
            call(self._source, lambda client: client.prune(keep, exports=exports, dry_run=dry_run))
        )

    def add_webhook(self, url: str, **filters: Unpack[FeedFilters]) -> NewWebhook:
        """Have the feed's events from now on delivered to a URL. The signing secret is given only here."""
        chosen = from_keywords(FeedFilter, filters)
        return call(self._source, lambda client: client.add_webhook(str(url), chosen), create=True)

    def webhooks(self) -> list[Webhook]:
        """Each webhook's lag and last error."""
        return call(self._source, lambda client: client.webhooks())

    def remove_webhook(self, webhook_id: str) -> None:
        """Remove a webhook, with all that it has yet to deliver."""
        call(self._source, lambda client: client.remove_webhook(str(webhook_id)))

    def test_webhook(self, webhook_id: str) -> SampleDelivery:
        """Send a sample delivery now."""
        return call(self._source, lambda client: client.test_webhook(str(webhook_id)))

    def _sweep(self, seeds: Seeds, force: bool, keywords: Mapping[str, Any]) -> Work[JobView]:
        options, settings = from_keywords(JobOptions, keywords), self._source.settings
        inputs = self._inputs(seeds)

        async def ask(client: LocalClient) -> JobView:
            submission, names = await submit_seeds(
                client, inputs, options, force=force, upload_bytes=settings.upload_bytes
            )
            if job_ids := submission.jobs_to_await:
                config = WorkerConfig(dataclasses.replace(settings, processes=1), pause_on_outage=False)
                async for _ in work_on(client, job_ids, config):
                    pass
            elif not (job_ids := submission.done_jobs):
                raise Refused("another program has marked these seeds as done; pass force=True to sweep them")
            job = await client.job_view(job_ids[-1], with_rows=True)
            refused = [file for file in job.troubled_files if file.error and file.key in names]
            if refused:
                raise Refused("; ".join(f"{names[file.key]}: {file.error}" for file in refused))
            return job

        return once(ask)

    def _inputs(self, given: Seeds) -> list[SeedInput]:
        seeds = [given] if isinstance(given, str | os.PathLike) else list(given)
        if not seeds:
            raise ValueError("there are no seeds")
        # Several strings are rows of a list, such as a column of a data frame: a bad one is rejected, not fatal.
        paths, rows = list[str](), list[str]()
        for seed in seeds:
            is_path = len(seeds) == 1 or isinstance(seed, os.PathLike) or names_a_file(str(seed))
            (paths if is_path else rows).append(os.fspath(seed) if is_path else str(seed))
        try:
            inputs = seed_inputs(paths, Path(self._source.settings.data))
        except BadSeedArgument as error:
            raise ValueError(str(error)) from None
        listed = msgspec.json.encode([masked(row).encode(errors="replace").decode() for row in rows])
        return [*inputs, SeedInput("the list", ["list.json"], typed=listed)] if rows else inputs
