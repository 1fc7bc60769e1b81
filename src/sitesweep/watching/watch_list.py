"""Changing the watch list: the store first, from which the ledger can be rebuilt."""

import os
from collections.abc import Callable, Iterable, Sequence
from typing import Literal, NamedTuple

from msgspec import Struct, structs

from sitesweep.contracts import keys
from sitesweep.contracts.jobs import Label, Listing
from sitesweep.contracts.sources import MOST_SOURCES_OF_A_HOST, Source, WatchListChange
from sitesweep.contracts.watches import WatchOptions
from sitesweep.core import clock
from sitesweep.core.batches import grouped
from sitesweep.core.errors import TooLarge
from sitesweep.storage.ledger.locks import WATCH_LIST
from sitesweep.storage.ledger.sources import SourceRow
from sitesweep.storage.tenant import Tenant
from sitesweep.watching.sources import site_options

Effect = Literal["new", "changed", "restarted", "stopped", "same"]


class ListChange(Struct):
    """The names of the sources that were given."""

    added: list[str] = []
    changed: list[str] = []  # in their options, labels, patterns or files
    unchanged: list[str] = []


class Merging(NamedTuple):
    """What a list may do to the sources that it names again, beyond what their rows say."""

    sets_pace: bool = False
    restarts: bool = False
    sets_robots_only: bool = False  # or ends it, if the list watches URLs


class Merged(NamedTuple):
    """What a list does to one source."""

    effect: Effect  # "stopped" stays so
    source: Source  # as it is afterwards
    before: SourceRow | None


async def add_sources(
    tenant: Tenant, sources: Sequence[Source], list_id: str | None, *, is_exact: bool = False, is_dry_run: bool = False
) -> ListChange:
    """Watch sources, each named once. Only what differs is written, so the same command can run every day.

    Unless `is_exact`, a source keeps the labels that its row does not name, and its files if the row names none. A new
    source for a bare host then begins with those of its domain.
    """
    async with tenant.locks.holding(WATCH_LIST):
        return await _enter(tenant, sources, list_id, is_exact=is_exact, is_dry_run=is_dry_run)


async def edit_sources(tenant: Tenant, names: Sequence[str], edit: Callable[[Source], Source]) -> ListChange:
    """Change the watched sources of these names. A label that a bare host loses, its domain loses too."""
    async with tenant.locks.holding(WATCH_LIST):
        sources = [row.source() for row in (await tenant.sources.named(names)).values() if row.is_watched]
        edited, removed_labels = list(map(edit, sources)), {}
        for old, new in zip(sources, edited, strict=True):
            kept = {name for name, _ in new.labels}
            if not old.url and (lost := [label for label in old.labels if label[0] not in kept]):
                removed_labels[old.domain] = lost
        return await _enter(tenant, edited, None, is_exact=True, is_dry_run=False, removed_labels=removed_labels)


async def restart_sources(tenant: Tenant, names: Sequence[str]) -> list[str]:
    """Watch stopped sources again, as they were. Gives those that had been stopped."""
    async with tenant.locks.holding(WATCH_LIST):
        stopped = [row.source() for row in (await tenant.sources.named(names)).values() if not row.is_watched]
        return (await _enter(tenant, stopped, "", is_exact=True, is_dry_run=False)).added


async def plan_merge(tenant: Tenant, sources: Sequence[Source], how: Merging) -> list[Merged]:
    """Say what `merge_sources` would do."""
    known = await tenant.sources.named([each.name for each in sources])
    of_domains = await tenant.watches.listings(
        [each.domain for each in sources if not (each.url or each.name in known)]
    )
    return [
        _merged(each, known[each.name], how) if each.name in known else _new(each, of_domains.get(each.name))
        for each in sources
    ]


async def merge_sources(tenant: Tenant, sources: Sequence[Source], how: Merging) -> list[Merged]:
    """Watch the new ones of these sources. The others keep all that their rows do not name, and stay stopped."""
    async with tenant.locks.holding(WATCH_LIST):
        plan = await plan_merge(tenant, sources, how)
        # Only the labels and files that a row names are said of its domain too.
        different = [
            structs.replace(merged.source, labels=given.labels, files=given.files)
            for given, merged in zip(sources, plan, strict=True)
            if merged.effect not in ("same", "stopped")
        ]
        await _enter(tenant, different, "", is_exact=False, is_dry_run=False)
    return plan


def _new(given: Source, of_domain: Listing | None) -> Merged:
    return Merged("new", given.after(of_domain) if of_domain else given, None)


def _merged(given: Source, row: SourceRow, how: Merging) -> Merged:
    old = row.source()
    if not (row.is_watched or how.restarts):
        return Merged("stopped", old, row)
    options = old.options.watching_like(given.options) if how.sets_robots_only else old.options
    source = structs.replace(
        given.after(old.listing()),
        include=given.include or old.include,
        exclude=given.exclude or old.exclude,
        options=options.paced(given.options.every) if how.sets_pace else options,
    )
    if not row.is_watched:
        return Merged("restarted", source, row)
    return Merged("same" if are_alike(old, source) else "changed", source, row)


async def _enter(
    tenant: Tenant,
    sources: Sequence[Source],
    list_id: str | None,
    *,
    is_exact: bool,
    is_dry_run: bool,
    removed_labels: dict[str, list[Label]] | None = None,
) -> ListChange:
    domains, removed_labels = list(dict.fromkeys(each.domain for each in sources)), removed_labels or {}
    known = {row.name: row for row in await tenant.sources.of_domains(domains)}
    seeds, change, different = await tenant.watches.listings(domains), ListChange(), []
    listings, said = {domain: Listing(domain) for domain in domains if domain not in seeds}, []
    for given in sources:
        row, of_domain = known.get(given.name), seeds.get(given.domain, Listing(given.domain))
        earlier = row.source().listing() if row else Listing(given.domain) if given.url else of_domain
        source = given if is_exact else given.after(earlier)
        if row and row.is_watched and are_alike(row.source(), source):
            change.unchanged.append(source.name)
            continue
        (change.changed if row and row.is_watched else change.added).append(source.name)
        different.append(source)
        if not given.url:
            said.append(given.listing())
            listings[given.domain] = of_domain.replaced_by(given.listing()).without(
                removed_labels.get(given.domain, ())
            )
    now = clock.now()
    rows = [SourceRow.of(each, int(now.timestamp() * 1000)) for each in different]
    options = options_after(known.values(), rows)
    if is_dry_run:
        return change
    if different:
        noted = WatchListChange(action="add", at=now, sources=different, domains=said, removed_labels=removed_labels)
        await note_change(tenant, noted)
        await tenant.watches.change(rows, options, list(listings.values()), list_id)
    if list_id is not None:
        await tenant.watches.move([domain for domain in domains if domain not in options], list_id)
    return change


async def stop_sources(tenant: Tenant, names: Sequence[str], *, is_dry_run: bool = False) -> list[str]:
    """Stop the sources of these names, and give those that were being watched. Their data and events stay."""
    async with tenant.locks.holding(WATCH_LIST):
        watched = [row.source() for row in (await tenant.sources.named(names)).values() if row.is_watched]
        if watched and not is_dry_run:
            known = await tenant.sources.of_domains([each.domain for each in watched])
            rows = [SourceRow.of(each, 0, is_watched=False) for each in watched]
            named = [Source(domain=each.domain, url=each.url) for each in watched]
            await note_change(tenant, WatchListChange(action="remove", at=clock.now(), sources=named))
            await tenant.watches.change(rows, options_after(known, rows), [], None)
    return sorted(each.name for each in watched)


def options_after(known: Iterable[SourceRow], changed: Sequence[SourceRow]) -> dict[str, WatchOptions | None]:
    """Give the options of each changed domain's watch, or None if it has no source left. Raises `TooLarge`."""
    domains = {row.domain for row in changed}
    rows = {row.name: row for row in known if row.domain in domains}
    for row in changed:
        rows[row.name] = structs.replace(row, section=rows[row.name].section if row.name in rows else None)
    options: dict[str, WatchOptions | None] = {}
    for domain, own in grouped(rows.values(), lambda row: row.domain).items():
        watched = [row for row in own if row.is_watched]
        if len(watched) > MOST_SOURCES_OF_A_HOST:
            raise TooLarge("too-many-sources", domain=domain, limit=MOST_SOURCES_OF_A_HOST)
        options[domain] = site_options(watched) if watched else None
    return options


def are_alike(old: Source, new: Source) -> bool:
    """An age, such as `--since 2d`, is another moment each time, and bounds only the first read."""
    options = old.options
    if options.options.since and new.options.options.since:
        options = structs.replace(options, options=structs.replace(options.options, since=new.options.options.since))
    lists = ("labels", "files", "include", "exclude")
    has_same_lists = all(set(getattr(old, name)) == set(getattr(new, name)) for name in lists)
    return has_same_lists and (old.url, options) == (new.url, new.options)


async def note_change(tenant: Tenant, change: WatchListChange) -> None:
    """The caller holds `WATCH_LIST` until the ledger has the change too."""
    stamp = await tenant.watches.next_stamp()  # a repair goes by the names' order
    await tenant.save(keys.watch_list_change(f"{stamp:014}-{os.urandom(2).hex()}"), change)
    await tenant.store.sync()
