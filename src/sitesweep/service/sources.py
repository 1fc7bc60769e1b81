"""The sources that are being watched: finding, listing, counting, changing and stopping them."""

from collections.abc import AsyncGenerator, Iterable, Mapping, Sequence
from functools import partial
from typing import Annotated, Any, NamedTuple

from msgspec import Meta, Struct, structs

from sitesweep.answers.views import SourceView, source_view
from sitesweep.contracts.choices import from_keywords, typed_domain
from sitesweep.contracts.exports import Name
from sitesweep.contracts.ids import PRINTABLE, Line
from sitesweep.contracts.jobs import Label, Pattern
from sitesweep.contracts.sources import Source, domain_of, source_named
from sitesweep.contracts.watches import MOST_AT_ONCE, Health, WatchOptions
from sitesweep.core.batches import batched, grouped
from sitesweep.core.errors import BadOption, NotFound, Refused
from sitesweep.core.settings import variable
from sitesweep.formats.identity import url_key
from sitesweep.formats.passwords import masked_rows
from sitesweep.formats.seeds.sources import MAX_PATTERNS, checked_patterns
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
from sitesweep.storage.ledger.sources import SourceFilter, SourceRow
from sitesweep.watching import watch_list

MOST_NAMED = 20  # of a host's sources, beside a row that matches none

# As long as those that a seed file's columns and folders can give.
_LabelName = Annotated[str, Meta(pattern=r"^[^=\x00-\x1f\x7f]+$(?!\n)", max_length=256)]
_LabelValue = Annotated[str, Meta(pattern=PRINTABLE, max_length=256)]
LabelValues = Annotated[dict[_LabelName, _LabelValue | list[_LabelValue]], Meta(max_length=100)]
Patterns = Annotated[list[Pattern], Meta(max_length=MAX_PATTERNS)]
Every = float | Line | None  # seconds, or such as "5m"
A_BATCH = Meta(min_length=1, max_length=MOST_AT_ONCE)


class Edit(Input, kw_only=True):
    """A change of sources. What is left out stays as it is."""

    every: Every = None
    max_every: Every = None
    robots_every: Every = None
    include: Patterns | None = None  # in place of those that it has
    exclude: Patterns | None = None
    labels: LabelValues = {}  # in place of its values of these names; an empty list removes a label
    add_include: Patterns = []  # beside those that it has
    add_exclude: Patterns = []


class SourceEdit(Edit, kw_only=True):
    sources: Annotated[list[Name], A_BATCH]


class Unmatched(Struct, rename="camel"):
    """A row that names no watched source."""

    row: str
    host_sources: list[str]  # the first of its host, with or without www.
    more: int = 0

    def others(self) -> str:
        return ", ".join(self.host_sources) + (f" and {self.more:,} more" if self.more else "")


class Edited(Struct):
    changed: list[str] = []
    unchanged: list[str] = []
    unmatched: list[Unmatched] = []


class Stopped(Struct):
    stopped: list[str]  # those that were being watched


class SourceCounts(Struct):
    states: dict[str, int]  # the sources of each state that has any


class Found(NamedTuple):
    names: list[str]
    unmatched: list[Unmatched]


@operation("GET", "/sources")
async def list_sources(
    client: LocalClient,
    limit: Limit = 100,
    cursor: Cursor = "",
    state: Health | None = None,
    reason: Line | None = None,
    label: Annotated[Sequence[LabelPair], Meta(max_length=50)] = (),
    domain: Name | None = None,
    search: Line = "",
) -> Page[SourceView]:
    """Watched sources, in the order of their domains and names. `search` is a part of the name."""
    domains = None if domain is None else [typed_domain(domain)]
    wanted = SourceFilter(domains, split_labels(label), state, reason, search)
    found = await client.tenant.sources.chosen(wanted, key_at(cursor), limit + 1)
    return page_of(list(map(source_view, found)), limit, lambda each: each.source)


@operation("GET", "/source")
async def get_source(client: LocalClient, name: Name) -> SourceView:
    """One source, by its name or its URL."""
    return source_view(await find_source(client, name))


@operation("GET", "/source-counts")
async def count_sources(client: LocalClient) -> SourceCounts:
    """How many sources are watched, by state."""
    return SourceCounts({str(state): number for state, number in (await client.tenant.sources.counts()).items()})


@operation("POST", "/sources/change")
async def change_sources(client: LocalClient, body: SourceEdit) -> Edited:
    """Change the pace, patterns or labels of watched sources. A bare host names only the source of the whole site."""
    check_new_pace(client, body)
    return await _change(client, body)


@operation("POST", "/sources/stop")
async def stop_sources(client: LocalClient, sources: Annotated[list[Name], A_BATCH]) -> Stopped:
    """Stop the sources of exactly these names: a bare host only that of the whole site. Their data and events stay."""
    return Stopped(await watch_list.stop_sources(client.tenant, sources))


def chosen_sources(
    client: Client, labels: Mapping[str, str], filters: Mapping[str, Any]
) -> AsyncGenerator[SourceView, None]:
    """Go through all sources that have these labels and pass the other filters of `list_sources`."""
    query = from_keywords(
        list_sources.shapes["query"], {**filters, "label": label_pairs(labels), "limit": MOST_AT_ONCE}
    )
    return list_sources.items(
        client, **{name: value for name, value in structs.asdict(query).items() if name != "cursor"}
    )


async def change(client: Client, rows: Iterable[str], edit: Edit) -> Edited:
    """Make the same change to any number of sources."""
    total = Edited()
    for batch in batched(rows, MOST_AT_ONCE):
        request = SourceEdit(sources=list(batch), **structs.asdict(edit))
        # The shortest wait binds a server's callers, not whoever has the data.
        done = await (_change(client, request) if isinstance(client, LocalClient) else change_sources(client, request))
        total.changed += done.changed
        total.unchanged += done.unchanged
        total.unmatched += done.unmatched
    return total


async def find_source(client: LocalClient, name: str, *, or_stopped: bool = False) -> SourceRow:
    """Give the source that a name or a URL means, in the state that is shown. Raises `NotFound`."""
    sources, own = client.tenant.sources, source_named(name).name
    for is_stopped in (False, True) if or_stopped else (False,):
        for row in await sources.chosen(SourceFilter([domain_of(name)], name=name, is_stopped=is_stopped)):
            return row
    found = await find_sources(client, [name])
    for each in found.names:
        for row in await sources.chosen(SourceFilter([domain_of(each)], name=each)):
            return row
    if found.unmatched and (others := found.unmatched[0].others()):
        raise NotFound("not-watched/source-of-host", source=own, others=others)
    raise NotFound("not-watched/source", source=own)


async def find_sources(client: LocalClient, rows: Sequence[str], *, hosts_mean_all: bool = False) -> Found:
    """Give the watched sources that rows name. A row with a path also finds its one other spelling, as with www."""
    exact = {name for name, row in (await client.tenant.sources.named(rows)).items() if row.is_watched}
    exact = {name for name in exact if not (hosts_mean_all and name == domain_of(name))}
    others = [source_named(row) for row in dict.fromkeys(rows) if row not in exact]
    hosts = [host for each in others for host in (each.domain, _twin(each.domain))]
    watched = {row.name for row in await client.tenant.sources.of_domains(hosts) if row.is_watched}
    by_host, by_key = grouped(sorted(watched), domain_of), grouped(watched, _key)
    found = Found(sorted(exact), [])
    for each in others:
        own = by_host.get(each.domain, [])
        if hosts_mean_all and not each.url and own:
            found.names.extend(own)
        elif each.name in watched:
            found.names.append(each.name)
        elif each.url and len(alike := by_key.get(_key(each.name), [])) == 1:
            found.names.extend(alike)
        else:
            near = [*own, *by_host.get(_twin(each.domain), [])]
            found.unmatched.append(Unmatched(each.name, near[:MOST_NAMED], len(near[MOST_NAMED:])))
    return found


def labels_in(values: Mapping[str, str | list[str]]) -> list[Label]:
    lists = {name: [value] if isinstance(value, str) else value for name, value in values.items()}
    return [(name, masked_rows(value)) for name, own in lists.items() for value in own]


def patterns_of(option: str, patterns: Iterable[str]) -> list[str]:
    try:
        return checked_patterns(patterns)
    except ValueError as error:
        raise BadOption("bad-pattern", option=option, cause=str(error)) from None


def check_pace(client: LocalClient, every: float | None, robots_every: float | None) -> None:
    """Refuse a wait that is shorter than a server takes."""
    shortest = client.tenant.settings.shortest_every
    for option, seconds in (("every", every), ("robots_every", robots_every)):
        if seconds is not None and seconds < shortest:
            raise Refused(
                "every-too-short", option=option, shortest=f"{shortest:g}", variable=variable("shortest_every")
            )


def check_new_pace(client: LocalClient, edit: Edit) -> None:
    """Refuse a change to a wait that is shorter than a server takes."""
    asked = _paced(WatchOptions(), edit)
    shortest = asked.every if edit.every is not None else None if edit.max_every is None else asked.max_every
    check_pace(client, shortest, asked.robots_every)


def check_edit(edit: Edit) -> None:
    """Refuse a change that is empty or has a bad value, even if no source would be found."""
    if Edit(**{name: getattr(edit, name) for name in Edit.__struct_fields__}) == Edit():
        raise BadOption("nothing-to-change")
    _edited(edit, Source(domain=""))


async def _change(client: LocalClient, edit: SourceEdit) -> Edited:
    check_edit(edit)
    found = await find_sources(client, edit.sources)
    done = await watch_list.edit_sources(client.tenant, found.names, partial(_edited, edit))
    return Edited(sorted(done.changed), sorted(done.unchanged), found.unmatched)


def _edited(edit: Edit, source: Source) -> Source:
    kept = [label for label in source.labels if label[0] not in edit.labels]
    include = source.include if edit.include is None else edit.include
    exclude = source.exclude if edit.exclude is None else edit.exclude
    return structs.replace(
        source,
        labels=sorted({*kept, *labels_in(edit.labels)}),
        include=patterns_of("include", [*include, *edit.add_include]),
        exclude=patterns_of("exclude", [*exclude, *edit.add_exclude]),
        options=_paced(source.options, edit),
    )


def _paced(old: WatchOptions, edit: Edit) -> WatchOptions:
    return old.paced(edit.every, edit.max_every, edit.robots_every)


def _twin(domain: str) -> str:
    return domain.removeprefix("www.") if domain.startswith("www.") else f"www.{domain}"


def _key(name: str) -> str:
    return url_key(f"https://{name}")
