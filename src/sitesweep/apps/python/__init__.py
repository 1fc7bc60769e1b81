"""`Sweeper`: sweeps and their tables from Python, in plain code and inside a running event loop."""

import dataclasses
import os
from collections.abc import AsyncGenerator, Iterable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, Literal, Unpack, overload

import msgspec

from sitesweep.answers.audit.gate import failing_codes
from sitesweep.answers.audit.report import Reports, check_report_options
from sitesweep.answers.views import JobView
from sitesweep.apps import inspecting
from sitesweep.apps.clients import Connection
from sitesweep.apps.python.keywords import (
    PYTHON_WORDING,
    FeedFilters,
    Filters,
    Gate,
    ListOptions,
    Options,
    ReportFilters,
    Seeds,
    SourceChanges,
    SourceFilters,
    SourceOptions,
    WatchKeywords,
    WatchSeeds,
    WebhookFilters,
    checked,
    checked_edit,
    checked_gate,
    checking_arguments,
    seeds_and_rows,
    typed_settings,
)
from sitesweep.apps.python.streams import Feed, Table, Work, call, iterate, iterate_async, once
from sitesweep.apps.runner.until_done import work_on, work_on_watches
from sitesweep.apps.runner.workers import WorkerConfig
from sitesweep.contracts import exports
from sitesweep.contracts.audits import AuditQuery, Inspection, InspectionQuery
from sitesweep.contracts.audits import SiteAudit as SiteAudit
from sitesweep.contracts.choices import Duration
from sitesweep.contracts.events import (
    FeedFilter,
    NewWebhook,
    SampleDelivery,
    Webhook,
    WebhookFilter,
    check_consumer,
    check_start,
    check_webhook_id,
    checked_webhook_name,
)
from sitesweep.contracts.exports import check_filters
from sitesweep.contracts.ids import DEFAULT_TENANT, is_tenant_id
from sitesweep.contracts.jobs import JobOptions, Naming
from sitesweep.contracts.migration import MigrationQuery
from sitesweep.contracts.reports import Report as Report
from sitesweep.contracts.reports import ReportQuery, SeriesQuery
from sitesweep.contracts.reports import Series as Series
from sitesweep.contracts.sources import source_named
from sitesweep.contracts.watches import watch_options
from sitesweep.core.errors import Notice, Refused, SweepError, by_place, notice
from sitesweep.core.logs import log
from sitesweep.core.settings import Settings
from sitesweep.core.terminal import plain
from sitesweep.core.words import count
from sitesweep.formats.domains import parse_domain
from sitesweep.formats.passwords import masked as masked
from sitesweep.formats.problems import Severity
from sitesweep.formats.seeds import SeedFileError
from sitesweep.service import administration, events, jobs, results, sources, watched_sites
from sitesweep.service.inputs import WatchList, read_watch_list
from sitesweep.service.migration import migration_pages
from sitesweep.service.operations import Client, LocalClient
from sitesweep.service.source_inspections import SourceQuery, inspect_source
from sitesweep.service.sweeps import submit_seeds
from sitesweep.service.watched_sites import Added, Adding, WatchedDomain, own_list_id
from sitesweep.storage.ledger.jobs import Job
from sitesweep.sweeps.uploads import SeedInput


async def _whole_list(
    client: Client, inputs: Sequence[SeedInput], rows: Sequence[WatchedDomain], options: JobOptions, whole_sites: bool
) -> WatchList:
    listed = await read_watch_list(client, inputs, options, whole_sites=whole_sites)
    if refused := [(file.key, file.notice) for file in listed.troubled_files if file.notice]:
        raise Refused.of(by_place(refused[0][1].code, refused))
    for file in listed.troubled_files:
        log.warning("%s", plain(f"{file.key} has {count(file.rejected, 'rejected row')}"))
    for row in rows:
        listed.add(row.source(whole_site=whole_sites))
    if inputs and not listed.sources:
        raise Refused("no-seeds")
    return listed


def _as_dict(answer: msgspec.Struct) -> dict[str, Any]:
    return dict(msgspec.to_builtins(answer))


def _audit_query(**filters: Any) -> AuditQuery:
    return checked(AuditQuery, filters)


async def _audited_sites(client: Client, query: AuditQuery, missing: list[Notice]) -> AsyncGenerator[SiteAudit, None]:
    """Give the sites, and then log a warning for each cause of missing ones."""
    async for site in results.audited_sites(client, query, missing=missing):
        yield site
    for each in missing:
        log.warning("%s", plain(PYTHON_WORDING.say(each)))


def _gate_result(site: SiteAudit, threshold: Severity | None, accepted: Sequence[str]) -> dict[str, Any]:
    return {"failedOn": failing_codes(site, threshold, accepted)} if threshold else {}


class Sweeper:
    """Works on the data in a folder, or with `server` through a deployment's API, whose `token` decides the tenant.

    `settings` are those of the command line, such as `timeout=5`. SITESWEEP_* variables give the defaults of all but
    `server`.
    """

    def __init__(
        self,
        data: str | os.PathLike[str] | None = None,
        *,
        tenant: str | None = None,
        server: str | None = None,
        token: str | None = None,
        **settings: Any,
    ) -> None:
        tenant = tenant or os.environ.get("SITESWEEP_TENANT") or DEFAULT_TENANT
        if not is_tenant_id(tenant):
            raise ValueError("tenant takes up to 63 lower-case letters, digits, '-' and '_'")
        given = [name for name, value in (settings | {"data": data}).items() if value is not None]
        if server is not None and given:
            raise ValueError(f"a server has its own data and settings; leave out `{given[0]}`")
        if server is None and token is not None:
            raise ValueError("a token is for a server; name that with `server`")
        with checking_arguments():
            chosen = Settings.load(os.environ, data=data and os.fspath(data), **typed_settings(settings))
            token = str(token or os.environ.get("SITESWEEP_TOKEN", ""))
            self._connection = Connection(chosen, tenant, server, token, PYTHON_WORDING, "python")
            if server is not None:
                self._connection.check_server()

    def run(self, seeds: Seeds, *, force: bool = False, name: str | None = None, **options: Unpack[Options]) -> JobView:
        """Sweep files, folders or domains, and give the job when it has ended.

        The same call again resumes an unfinished job, and gives a finished one without a new sweep unless forced.
        With a server, its workers do the sweep.
        """
        (job,) = iterate(self._connection, self._sweep(seeds, force, name, options), create=True)
        return job

    async def run_async(
        self, seeds: Seeds, *, force: bool = False, name: str | None = None, **options: Unpack[Options]
    ) -> JobView:
        """As `run`, without blocking the caller's event loop."""
        work = self._sweep(seeds, force, name, options)
        (job,) = [job async for job in iterate_async(self._connection, work, create=True)]
        return job

    @overload
    def import_archives(
        self, archives: Seeds, *, only: Seeds | None = None, force: bool = False, **options: Unpack[ListOptions]
    ) -> JobView: ...

    @overload
    def import_archives(
        self,
        archives: Seeds,
        *,
        split: Literal["month"],
        only: Seeds | None = None,
        force: bool = False,
        **options: Unpack[ListOptions],
    ) -> list[JobView]: ...

    def import_archives(
        self,
        archives: Seeds,
        *,
        split: Literal["month"] | None = None,
        only: Seeds | None = None,
        force: bool = False,
        **options: Unpack[ListOptions],
    ) -> JobView | list[JobView]:
        """Make a job from the robots.txt captures in WARC files or folders of them, as `sitesweep import` does.

        With `split="month"` it gives a list, with a job for each month.
        """
        from sitesweep.sweeps.importing import Listener
        from sitesweep.sweeps.importing.job import ImportRequest, import_archives

        self._refuse_server("import_archives reads files here")
        if unknown := options.keys() - ListOptions.__annotations__.keys():
            raise ValueError(f"an import has no option {min(unknown)!r}")
        if split not in (None, "month"):
            raise ValueError("split takes only 'month'")
        paths = [os.fspath(each) for each in ([archives] if isinstance(archives, str | os.PathLike) else archives)]
        if not paths:
            raise ValueError("there are no archives")
        inputs = [] if only is None else self._inputs(only)
        request = ImportRequest(paths, inputs, checked(JobOptions, options), force, bool(split))

        async def ask(client: Client) -> list[JobView]:
            assert isinstance(client, LocalClient)
            job_ids = await import_archives(client.tenant, client.caller, request, Listener())
            return [await jobs.job_view(client, job_id) for job_id in job_ids]

        made = call(self._connection, ask, create=True)
        return made if split else made[0]

    @overload
    def watch(
        self,
        seeds: WatchSeeds | None = None,
        *,
        sync: Literal[False] = False,
        dry_run: Literal[False] = False,
        **keywords: Unpack[WatchKeywords],
    ) -> dict[str, int]: ...

    @overload
    def watch(
        self, seeds: WatchSeeds, *, sync: bool = False, dry_run: bool = False, **keywords: Unpack[WatchKeywords]
    ) -> dict[str, Any]: ...

    def watch(
        self,
        seeds: WatchSeeds | None = None,
        *,
        every: Duration | None = None,
        max_every: Duration | None = None,
        robots_every: Duration | None = None,
        include: str | Sequence[str] = (),
        exclude: str | Sequence[str] = (),
        whole_sites: bool = False,
        sync: bool = False,
        dry_run: bool = False,
        once: bool = False,
        detach: bool = False,
        **options: Any,
    ) -> dict[str, Any]:
        """Add sources to the watch list, and poll until interrupted, as `sitesweep watch` does.

        `once` polls what is due and returns, and `detach` only adds. Gives how many were added, changed and unchanged.
        With `sync` or `dry_run`, `sources` names those that are added, changed, stopped and spared.
        With a server it only adds. A seed may also be a dict, as the API's /watches takes and gives them.
        """
        if once and detach:
            raise ValueError("once polls here, so it cannot go with detach")
        if once:
            self._refuse_server("watch(once=True) polls here")
        detach = detach or bool(self._connection.server)
        if not all(isinstance(each, bool) for each in (whole_sites, sync, dry_run)):
            raise ValueError("whole_sites, sync and dry_run must be true or false")
        edit = checked_edit({"include": include, "exclude": exclude})
        how = Adding(edit.include or (), edit.exclude or (), sync=sync, dry_run=dry_run)
        bounds = every, max_every, robots_every
        if seeds is None and (detach or options or whole_sites or how != Adding() or bounds != (None, None, None)):
            raise ValueError("name the seeds: options are given to sources as they are added")
        with checking_arguments():
            chosen = watch_options(checked(JobOptions, options), *bounds)
        settings = self._connection.settings
        inputs, rows = ([], []) if seeds is None else seeds_and_rows(seeds, Path(settings.data))

        async def ask(client: Client) -> Added:
            listed = await _whole_list(client, inputs, rows, chosen.options, whole_sites)
            list_id = own_list_id(settings, listed)
            added = await watched_sites.watch(client, listed, chosen, how._replace(list_id=list_id))
            if added.sources and added.sources.spared:
                log.warning(
                    "%s not stopped, since a rejected row may be theirs", count(len(added.sources.spared), "source")
                )
            del listed  # it may run for months
            if isinstance(client, LocalClient) and not (detach or dry_run):
                config = WorkerConfig(dataclasses.replace(settings, processes=1), pause_on_outage=not once)
                async for _ in work_on_watches(client, list_id, config, once=once):
                    pass
            return added

        return _as_dict(call(self._connection, ask, create=seeds is not None))

    def unwatch(self, seeds: WatchSeeds, *, column: str | None = None, whole_sites: bool = False) -> list[str]:
        """Stop watching sources, and keep their data. A bare host stops all of its own.

        Gives the rows that were being watched, and logs a warning for each of the others.
        """
        inputs, rows = seeds_and_rows(seeds, Path(self._connection.settings.data))
        options = checked(JobOptions, {"column": column})

        async def ask(client: Client) -> watched_sites.Unwatched:
            listed = await _whole_list(client, inputs, rows, options, whole_sites)
            return await watched_sites.unwatch(client, listed.rows)

        done = call(self._connection, ask)
        for each in done.unmatched:
            others = f"; its host has {each.others()}" if each.host_sources else ""
            log.warning("%s", plain(f"{each.row} is not watched{others}"))
        return done.removed

    def sources(self, **filters: Unpack[SourceFilters]) -> Iterator[dict[str, Any]]:
        """The watched sources, as the API's /sources gives them. `search` is a part of the name."""
        others = dict(filters)
        labels = checked(JobOptions, {"labels": others.pop("labels", None)}).labels
        checked(sources.list_sources.shapes["query"], others)
        return map(_as_dict, iterate(self._connection, lambda client: sources.chosen_sources(client, labels, others)))

    def source(self, row: str) -> dict[str, Any]:
        """One watched source, by its name or its URL."""
        with checking_arguments():
            name = source_named(str(row)).name
        return _as_dict(call(self._connection, lambda client: sources.get_source(client, name)))

    def count_sources(self) -> dict[str, int]:
        """How many sources are in each state that has any."""
        return call(self._connection, sources.count_sources).states

    def change_sources(self, seeds: WatchSeeds, **changes: Unpack[SourceChanges]) -> dict[str, Any]:
        """Change the pace, patterns or labels of watched sources. An empty list removes patterns, or a label.

        Gives the names of those that are `changed` and `unchanged`, and the `unmatched` rows.
        """
        inputs, rows = seeds_and_rows(seeds, Path(self._connection.settings.data))
        edit = checked_edit(changes)

        async def ask(client: Client) -> sources.Edited:
            return await sources.change(
                client, (await _whole_list(client, inputs, rows, JobOptions(), False)).rows, edit
            )

        return _as_dict(call(self._connection, ask))

    def feed(
        self,
        *,
        consumer: str | None = None,
        after: str | None = None,
        follow: bool = False,
        limit: int | None = None,
        acknowledge: bool = True,
        **filters: Unpack[FeedFilters],
    ) -> Feed:
        """What watching has found, oldest first. A consumer moves on as the loop finishes each page of events.

        With `acknowledge=False` it stays until `Sweeper.acknowledge` is called, for work that outlasts the loop.
        """
        chosen = checked(FeedFilter, filters)
        with checking_arguments():
            check_start(consumer, after)
        if limit is not None and (type(limit) is not int or limit < 1):
            raise ValueError("limit must be a whole number, 1 or more")
        pages = partial(events.feed_pages, chosen=chosen, after=after, consumer=consumer, follow=follow, limit=limit)
        return Feed(self._connection, partial(pages, acknowledge=acknowledge))

    def acknowledge(self, consumer: str, cursor: str) -> None:
        """Say that a consumer is done with all events up to this cursor: an event's, or a `Feed`'s."""
        with checking_arguments():
            check_consumer(consumer)
        call(self._connection, lambda client: events.acknowledge_events(client, consumer, str(cursor)))

    def table(self, name: exports.Table, **filters: Unpack[Filters]) -> Table:
        """One of the tables of `sitesweep export`, with the same filters."""
        query = checked(exports.Query, {"table": name, **filters})
        with checking_arguments():
            check_filters(query)
        return Table(self._connection, query)

    def report(
        self, *, job: str | None = None, named: bool = False, **filters: Unpack[ReportFilters]
    ) -> dict[str, Any]:
        """The AI-crawler report, as `sitesweep report --format json` gives it."""
        query = checked(ReportQuery, {"job": job, "named": named, **filters})
        return _as_dict(call(self._connection, lambda client: results.report(client, query)))

    def series(
        self, *, jobs: Sequence[str] = (), panel: bool = False, **filters: Unpack[ReportFilters]
    ) -> dict[str, Any]:
        """The figures of each job, as `sitesweep report --series --format json` gives them."""
        query = checked(SeriesQuery, {"jobs": jobs, "panel": panel, **filters})
        return _as_dict(call(self._connection, lambda client: results.series(client, query)))

    def inspect(
        self,
        target: str | os.PathLike[str],
        *,
        site: str | None = None,
        pages: int | Literal["all"] | None = None,
        agent: str | None = None,
        **gate: Unpack[Gate],
    ) -> dict[str, Any]:
        """Audit one site, a folder or a file now, as `sitesweep inspect --json` does.

        With `fail_on` it also has `failedOn`, the codes that fail the gate.
        """
        query = checked(InspectionQuery, {"target": os.fspath(target), "site": site, "pages": pages, "agent": agent})
        threshold, accepted = checked_gate(gate)

        async def ask(client: Client) -> dict[str, Any]:
            found: Inspection | inspecting.InspectedFile
            if inspecting.is_file(query):
                found = await inspecting.inspect_file(query, self._connection.settings)
            else:
                found = await inspecting.inspect_site_or_folder(client, query)
            answer: dict[str, Any] = msgspec.to_builtins(inspecting.as_json(found))
            return answer | _gate_result(inspecting.audit_in(found), threshold, accepted)

        with inspecting.connection_for(self._connection, query) as connection:
            return call(connection, ask, create=True)

    def inspect_source(self, row: str, **options: Unpack[SourceOptions]) -> dict[str, Any]:
        """What a watch of that row would read, as `sitesweep inspect --as-source --json` gives it."""
        edit = msgspec.structs.asdict(checked_edit(options))
        if edit.pop("labels"):
            raise ValueError("an inspection takes no labels")
        query = checked(SourceQuery, {"row": row} | {name: value for name, value in edit.items() if value != []})
        with checking_arguments():
            source_named(query.row)
        with inspecting.connection_for(self._connection) as connection:
            return _as_dict(call(connection, lambda client: inspect_source(client, query), create=True))

    def audit(
        self,
        *,
        job: str | None = None,
        domains: Sequence[str] | None = None,
        labels: Mapping[str, str] | None = None,
        agent: str | None = None,
        whole_list: bool = False,
        **gate: Unpack[Gate],
    ) -> Iterator[dict[str, Any]]:
        """Each site's problems by code, as `sitesweep audit --json` gives them. `fail_on` adds `failedOn`."""
        query = _audit_query(job=job, domains=domains, labels=labels, agent=agent, whole_list=whole_list)
        threshold, accepted = checked_gate(gate)
        sites = iterate(self._connection, lambda client: _audited_sites(client, query, []))
        return (_as_dict(site) | _gate_result(site, threshold, accepted) for site in sites)

    def migration(self, old: str, *, to: str | None = None, job: str | None = None) -> Iterator[dict[str, Any]]:
        """Ask for each URL that a domain's stored result lists, and give the rows of `sitesweep migration`."""
        query = checked(MigrationQuery, {"domain": old, "to": to, "job": job})

        def rows() -> Iterator[dict[str, Any]]:
            for page in iterate(self._connection, lambda client: migration_pages(client, query)):
                yield from map(_as_dict, page.items)
                if page.unread_sitemaps and page.next_cursor is None:
                    log.warning("%s", notice("old-urls-unread", sitemaps=count(page.unread_sitemaps, "sitemap")))

        return rows()

    def write_audit(
        self,
        output: str | os.PathLike[str],
        *,
        by: str | None = None,
        client: str | None = None,
        job: str | None = None,
        domains: Sequence[str] | None = None,
        labels: Mapping[str, str] | None = None,
        agent: str | None = None,
        whole_list: bool = False,
    ) -> list[Path]:
        """Write the audit as HTML, as `sitesweep audit --output` does, and give the files.

        With `by`, a label's name, `output` is a folder that gets one file for each of its values.
        """
        query = _audit_query(job=job, domains=domains, labels=labels, agent=agent, whole_list=whole_list)
        with checking_arguments():
            check_report_options(Path(output), by, client)

        async def write(source: Client) -> list[Path]:
            reports, written = Reports(query, by, client), []
            missing: list[Notice] = []
            async for site in _audited_sites(source, query, missing):
                reports.add(site)
            for path, page in reports.files(Path(output), missing):
                path.write_bytes(page.encode(errors="replace"))
                written.append(path)
            return written

        return call(self._connection, write)

    def check(self, urls: str | Iterable[str], agent: str, *, job: str | None = None) -> list[dict[str, Any]]:
        """For each URL, whether the agent may fetch it by the stored robots.txt, and the line that decides."""
        checked(exports.Query, {"table": "agents", "agents": [agent], "job": job})
        wanted = [urls] if isinstance(urls, str) else list(map(str, urls))  # a data frame's gaps are not strings

        async def work(client: Client) -> AsyncGenerator[list[dict[str, Any]], None]:
            for start in range(0, len(wanted) or 1, results.MAX_CHECKS):
                answer = await results.check(client, agent, wanted[start : start + results.MAX_CHECKS], job)
                yield msgspec.to_builtins(answer.results)

        return [row for rows in iterate(self._connection, work) for row in rows]

    def jobs(self) -> list[Job]:
        """All jobs, newest first."""
        return list(iterate(self._connection, jobs.list_jobs.items))

    def forget(self, domains: str | Iterable[str]) -> None:
        """Remove all that is stored of these domains. One that is refused raises, after the others are done."""
        names = dict.fromkeys(map(parse_domain, [domains] if isinstance(domains, str) else map(str, domains)))

        async def ask(client: Client) -> None:
            if refusals := await administration.forget_each(client, names):
                raise Refused.of(Notice(refusals[0].code, "{causes}", {"causes": "; ".join(map(str, refusals))}))

        call(self._connection, ask)

    def prune(self, keep: int | None = None, *, exports: bool = False, dry_run: bool = False) -> dict[str, int]:
        """Remove older sweeps, or the files of exports, as `sitesweep prune` does. Gives the counts of what went."""
        if keep is not None and (type(keep) is not int or keep < 1):
            raise ValueError("keep must be a whole number, 1 or more")
        return _as_dict(
            call(self._connection, partial(administration.prune, keep=keep, exports=exports, dry_run=dry_run))
        )

    def add_webhook(self, url: str, *, name: str = "", **filters: Unpack[WebhookFilters]) -> NewWebhook:
        """Have the events from now on delivered to a URL. The signing secret is given only here."""
        chosen = checked(WebhookFilter, filters)
        with checking_arguments():
            name = checked_webhook_name(str(name))
        request = events.webhook_request(str(url), chosen, name)
        added = call(self._connection, lambda client: events.add_webhook(client, request), create=True)
        for line in added.warnings:
            log.warning("%s", line)
        return added

    def webhooks(self) -> list[Webhook]:
        """Each webhook's name, state, lag, last error and last test."""
        return call(self._connection, events.webhooks)

    def rename_webhook(self, webhook_id: str, name: str) -> None:
        """Change a webhook's name. With an empty one, it goes by its host and id."""
        with checking_arguments():
            name = checked_webhook_name(str(name))
        call(self._connection, lambda client: events.rename_webhook(client, check_webhook_id(str(webhook_id)), name))

    def remove_webhook(self, webhook_id: str) -> None:
        """Remove a webhook, with all that it has yet to deliver."""
        call(self._connection, lambda client: events.remove_webhook(client, check_webhook_id(str(webhook_id))))

    def test_webhook(self, webhook_id: str) -> SampleDelivery:
        """Send a sample delivery now. A success ends the back-off, and enables a disabled webhook."""
        return call(self._connection, lambda client: events.test_webhook(client, check_webhook_id(str(webhook_id))))

    def _sweep(self, seeds: Seeds, force: bool, name: str | None, keywords: Mapping[str, Any]) -> Work[JobView]:
        options, settings = checked(JobOptions, keywords), self._connection.settings
        inputs, naming = self._inputs(seeds), checked(Naming, {"name": name})

        async def ask(client: Client) -> JobView:
            submission, names = await submit_seeds(
                client, inputs, options, force=force, upload_bytes=settings.upload_bytes, name=naming.name
            )
            job_ids = submission.jobs_to_await
            if not isinstance(client, LocalClient):
                for job_id in job_ids:
                    await jobs.wait_for_end(client, job_id)
            elif job_ids:
                config = WorkerConfig(dataclasses.replace(settings, processes=1), pause_on_outage=False)
                async for _ in work_on(client, job_ids, config):
                    pass
            if not (job_ids or submission.done_jobs):
                raise Refused("seeds-done")
            job = await jobs.get_job(client, (job_ids or submission.done_jobs)[-1])
            refused = [file for file in job.troubled_files if file.error and file.key in names]
            if refused:
                causes = [(names[file.key], file.notice or SeedFileError(file.error).notice) for file in refused]
                raise Refused.of(by_place(causes[0][1].code, causes))
            return job

        return once(ask)

    def _inputs(self, given: Seeds) -> list[SeedInput]:
        inputs, rows = seeds_and_rows(given, Path(self._connection.settings.data))
        if rows:
            raise ValueError("only watch and unwatch take rows as dicts; give the domains, or a file with their labels")
        return inputs

    def _refuse_server(self, cause: str) -> None:
        if self._connection.server:
            raise SweepError(f"{cause}, so it cannot use a server; run it where the data is", "needs-local-data")
