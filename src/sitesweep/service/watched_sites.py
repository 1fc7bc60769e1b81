"""Adding to the watch list, syncing it with a list, and taking from it. A domain's watch sums up its sources."""

import asyncio
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Annotated, NamedTuple

from msgspec import Meta, Struct, field, structs

from sitesweep.answers.views import WatchView, domain_named, watch_of, watch_view
from sitesweep.contracts.choices import typed_domain
from sitesweep.contracts.exports import Name
from sitesweep.contracts.ids import PRINTABLE, Line
from sitesweep.contracts.jobs import JobOptions
from sitesweep.contracts.sources import MOST_SOURCES_OF_A_HOST, Source, domain_of, source_named
from sitesweep.contracts.watches import MOST_AT_ONCE, Health, WatchOptions, watch_options
from sitesweep.core.batches import batched
from sitesweep.core.errors import BadOption, NotFound, Refused, TooLarge
from sitesweep.core.settings import Settings
from sitesweep.formats.seeds.cells import own_sitemap, sitemap_url
from sitesweep.service.inputs import WatchList
from sitesweep.service.operations import (
    Client,
    Cursor,
    Input,
    LabelPair,
    Limit,
    LocalClient,
    Page,
    key_at,
    label_pairs,
    operation,
    page_of,
    split_labels,
)
from sitesweep.service.sources import (
    A_BATCH,
    Every,
    LabelValues,
    Patterns,
    Unmatched,
    check_pace,
    find_sources,
    labels_in,
    list_sources,
    patterns_of,
    stop_sources,
)
from sitesweep.storage.ledger.watch_list import WatchFilter
from sitesweep.watching import watch_list

BATCH_ITEMS = 5000  # labels, files and patterns; more than these end a batch early, which bounds a request's size


class WatchedDomain(Input, kw_only=True):
    """A row of a watch list."""

    domain: Name  # or the URL of a section, a blog or a feed
    labels: LabelValues = {}
    sitemaps: Annotated[list[Annotated[str, Meta(pattern=PRINTABLE, max_length=8192)]], Meta(max_length=50_000)] = []
    include: Patterns = []
    exclude: Patterns = []

    @classmethod
    def of(cls, source: Source) -> "WatchedDomain":
        values: dict[str, list[str]] = {}
        for name, value in source.labels:
            values.setdefault(name, []).append(value)
        row, files = source.url or source.domain, source.files
        return cls(domain=row, labels=dict(values), sitemaps=files, include=source.include, exclude=source.exclude)

    def source(self, *, whole_site: bool = False) -> Source:
        source = Source(domain=typed_domain(self.domain)) if whole_site else source_named(self.domain)
        try:
            files = [*(own_sitemap(self.domain) if whole_site else ()), *map(sitemap_url, self.sitemaps)]
        except ValueError as error:
            raise BadOption("bad-sitemap-url", domain=source.domain, cause=str(error)) from None
        source.labels, source.files = labels_in(self.labels), [url for url in files if url != source.url]
        source.include, source.exclude = list(self.include), list(self.exclude)
        return source


class WatchRequest(Input, kw_only=True):
    domains: Annotated[list[Name | WatchedDomain], A_BATCH]
    options: JobOptions = field(default_factory=JobOptions)
    every: Every = None
    max_every: Every = None
    robots_every: Every = None
    include: Patterns = []  # for all rows, beside their own
    exclude: Patterns = []
    whole_sites: bool = False
    exact: bool = False  # a source loses the labels and files that its row lacks
    sync: bool = False  # the same, and the sources that are not among these are stopped
    dry_run: bool = False
    names: bool = False  # the answer names the sources


class Changes(Struct):
    """The names of the sources."""

    added: list[str] = []
    changed: list[str] = []
    stopped: list[str] = []
    spared: list[str] = []  # that a sync has not stopped, since what it could not read may have named them


class Added(Struct, omit_defaults=True):
    added: int
    changed: int  # in their options, labels, patterns or files
    unchanged: int
    sources: Changes | None = None  # of a sync or a dry run, or if `names` asks for them


class Unwatched(Struct):
    removed: list[str]  # the rows that were being watched: a bare host once, and any other row as its source
    sources: list[str] = []  # all that were stopped
    unmatched: list[Unmatched] = []


class Adding(NamedTuple):
    """How a list is added.

    `list_id` marks its hosts as those of the one command that will poll them with a guard lifted. It is not sent to a
    server: if the API took one, any token could put its own hosts under that command's --allow-private.
    """

    include: Sequence[str] = ()
    exclude: Sequence[str] = ()
    exact: bool = False
    sync: bool = False
    dry_run: bool = False
    names: bool = False
    list_id: str = ""


class WatchCounts(Struct):
    states: dict[str, int]  # the domains of each state that has any
    overdue: int  # those whose poll was due over a minute ago


@operation("GET", "/watches")
async def list_watches(
    client: LocalClient,
    limit: Limit = 100,
    cursor: Cursor = "",
    state: Health | None = None,
    reason: Line | None = None,
    label: Annotated[Sequence[LabelPair], Meta(max_length=50)] = (),
) -> Page[WatchView]:
    """Watched domains, in the order of their names."""
    chosen = WatchFilter(None, split_labels(label), state, reason)
    found = await client.tenant.watches.chosen(chosen, key_at(cursor), limit + 1)
    return page_of(list(map(watch_view, found)), limit, lambda watch: watch.domain)


@operation("GET", "/watch-counts")
async def count_watches(client: LocalClient) -> WatchCounts:
    """How many domains are watched, by state, and how many polls are overdue."""
    counts = await client.tenant.watches.counts()
    return WatchCounts({each.state: each.domains for each in counts}, sum(each.overdue for each in counts))


@operation("POST", "/watches")
async def add_watches(client: LocalClient, body: WatchRequest) -> Added:
    """Watch sources, or change their options. The same request again changes nothing."""
    listed = WatchList()
    for each in body.domains:
        listed.add((WatchedDomain(domain=each) if isinstance(each, str) else each).source(whole_site=body.whole_sites))
    if body.options.column or body.options.label_columns:
        raise Refused("columns-without-list/watches")
    options = watch_options(body.options, body.every, body.max_every, body.robots_every)
    check_pace(client, options.every, options.robots_every)
    how = Adding(body.include, body.exclude, body.exact, body.sync, body.dry_run, body.names)
    return await watch(client, listed, options, how)


@operation("POST", "/watches/remove")
async def remove_watches(client: LocalClient, domains: Annotated[list[Name], A_BATCH]) -> Unwatched:
    """Stop watching sources. A bare host stops all of its own. Their data and events stay."""
    found = await find_sources(client, domains, hosts_mean_all=True)
    stopped = await watch_list.stop_sources(client.tenant, found.names)
    hosts = {row.domain for row in map(source_named, domains) if not row.url}
    removed = {domain_of(name) if domain_of(name) in hosts else name for name in stopped}
    return Unwatched(sorted(removed), stopped, found.unmatched)


@operation("GET", "/watches/{domain}")
async def get_watch(client: LocalClient, domain: str) -> WatchView:
    """One watch."""
    if found := await watch_of(client.tenant, domain_named(domain)):
        return found
    raise NotFound("not-watched/one", domain=domain_named(domain))


@operation("DELETE", "/watches/{domain}", status=204)
async def remove_watch(client: LocalClient, domain: str) -> None:
    """Stop all sources of one domain. Its data and events stay."""
    if not (await remove_watches(client, [domain_named(domain)])).removed:
        raise NotFound("not-watched/one", domain=domain_named(domain))


def own_list_id(settings: Settings, listed: WatchList) -> str:
    """Give the id that marks a command's own watches, or "" if it may poll the whole watch list.

    The flags that lift a guard must reach only what was named with them. The id ends in a letter for each.
    """
    guards = "p" * settings.allow_private + "r" * settings.ignore_robots
    return listed.id + guards if listed.sources and guards else ""


async def watch(client: Client, listed: WatchList, options: WatchOptions, how: Adding) -> Added:
    """Add a list of any length, a batch at a time. A sync then stops the sources that it lacks."""
    sources = completed(listed, options, how)
    changes = Changes()
    if how.sync:
        async for each in list_sources.items(client, limit=MOST_AT_ONCE, label=label_pairs(options.options.labels)):
            if each.source not in listed.sources:
                (changes.spared if listed.is_in_doubt(each.domain) else changes.stopped).append(each.source)
    if how.list_id and isinstance(client, LocalClient):
        await _check_reach(client, listed, set(changes.stopped), how.list_id)
    # What a row lacks is taken from its source only if all was understood that the list says of its host.
    exact = {each.domain for each in sources if (how.exact or how.sync) and not listed.is_in_doubt(each.domain)}
    for is_exact in (True, False):
        for batch in source_batches(each for each in sources if (each.domain in exact) == is_exact):
            added, changed = await _add(client, batch, how._replace(exact=is_exact))
            changes.added += added
            changes.changed += changed
            await asyncio.sleep(0)  # lets Ctrl-C in
    for names in () if how.dry_run else batched(changes.stopped, MOST_AT_ONCE):
        await stop_sources(client, list(names))
    unchanged = len(sources) - len(changes.added) - len(changes.changed)
    is_named = how.names or how.sync or how.dry_run
    return Added(len(changes.added), len(changes.changed), unchanged, changes if is_named else None)


async def unwatch(client: Client, rows: Iterable[str]) -> Unwatched:
    """Stop the sources of any number of rows."""
    total = Unwatched([])
    for batch in batched(rows, MOST_AT_ONCE):
        done = await remove_watches(client, list(batch))
        total.removed += done.removed
        total.sources += done.sources
        total.unmatched += done.unmatched
        await asyncio.sleep(0)  # lets Ctrl-C in
    return Unwatched(sorted(total.removed), sorted(total.sources), total.unmatched)


def completed(listed: WatchList, options: WatchOptions, how: Adding) -> list[Source]:
    """Give each source the command's options, labels and patterns. All is checked here, before any is added."""
    # What says how to read seeds, or whom to label, is no option of a watch: another list would seem to change it.
    own = structs.replace(options, options=structs.replace(options.options, column=None, label_columns=[], labels={}))
    sources = list(listed.sources.values())
    for each in sources:
        each.labels = sorted({*each.labels, *options.options.labels.items()})
        each.files = list(dict.fromkeys(each.files))
        each.include = patterns_of("include", [*each.include, *how.include])
        each.exclude = patterns_of("exclude", [*each.exclude, *how.exclude])
        each.options = own
    for domain, number in Counter(each.domain for each in sources).most_common(1):
        if number > MOST_SOURCES_OF_A_HOST:
            raise TooLarge("too-many-sources", domain=domain, limit=MOST_SOURCES_OF_A_HOST)
    return sources


async def _check_reach(client: LocalClient, listed: WatchList, stopping: set[str], list_id: str) -> None:
    """A poll is of a whole host. So refuse to lift a guard for a host with sources that were added without that."""
    guards = set(list_id) & set("pr")
    for domains in batched(dict.fromkeys(each.domain for each in listed.sources.values()), MOST_AT_ONCE):
        watches = await client.tenant.watches.named(domains)
        guarded = [domain for domain, each in watches.items() if not guards <= set(each.list)]
        for row in await client.tenant.sources.of_domains(guarded):
            if row.is_watched and row.name not in listed.sources and row.name not in stopping:
                raise Refused("lifted-guard-reaches-others", source=row.name)


async def _add(client: Client, batch: Sequence[Source], how: Adding) -> tuple[list[str], list[str]]:
    """Add sources that have the same options. Gives the names of those that were added, and of those that changed."""
    if isinstance(client, LocalClient):
        done = await watch_list.add_sources(
            client.tenant, batch, how.list_id, is_exact=how.exact, is_dry_run=how.dry_run
        )
        return done.added, done.changed
    rows: list[str | WatchedDomain] = list(map(WatchedDomain.of, batch))
    options = structs.asdict(batch[0].options)
    request = WatchRequest(domains=rows, **options, exact=how.exact, dry_run=how.dry_run, names=True)
    named = (await add_watches(client, request)).sources
    assert named
    return named.added, named.changed


def source_batches(sources: Iterable[Source]) -> Iterator[list[Source]]:
    batch, items = list[Source](), 0
    for each in sources:
        batch.append(each)
        items += len(each.labels) + len(each.files) + len(each.include) + len(each.exclude)
        if len(batch) == MOST_AT_ONCE or items >= BATCH_ITEMS:
            yield batch
            batch, items = [], 0
    if batch:
        yield batch
