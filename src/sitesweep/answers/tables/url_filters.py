"""The filters of the `urls` table that must remember or look up something: `unique`, `allowed_for`, `use` and `new`.

A URL is new in a sweep if no earlier read of its domain had it.
"""

import asyncio
import hashlib
from collections import Counter
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import suppress
from functools import partial
from itertools import compress, groupby
from typing import cast

from msgspec import structs

from sitesweep.answers.current import records
from sitesweep.answers.history import Earlier, SitemapSweeps, histories
from sitesweep.answers.notes import EARLIER_SWEEP, PERHAPS_OLD, PRUNED_HISTORY, latest_job_unless_named, left_out_notes
from sitesweep.answers.policies import (
    NOT_COLLECTED,
    Policies,
    Policy,
    authority_of,
    by_authority,
    has_rules,
    host_of,
    permits,
    policy_of,
)
from sitesweep.answers.rereading import whole_domains
from sitesweep.answers.rows import Batch, NewUrlRow, RichNewUrlRow, UrlRow
from sitesweep.answers.tables.urls import bundles, load_source, rows_of, smallest_first, source_entries, url_rows
from sitesweep.contracts import keys
from sitesweep.contracts.exports import NewUrls, Position, Query
from sitesweep.contracts.ids import from_ms, utc_text
from sitesweep.contracts.records import Fetch, Record, SitemapFetch
from sitesweep.core.errors import Damaged
from sitesweep.core.large_sets import Seen
from sitesweep.formats.identity import url_key
from sitesweep.formats.robots.work import MATCHING_LIMIT
from sitesweep.formats.sitemaps import Entry
from sitesweep.formats.sitemaps.entries import date_of
from sitesweep.formats.urls import twin_of
from sitesweep.sites.compare import Snapshot, compare
from sitesweep.storage.ledger.results import Result
from sitesweep.storage.tenant import Tenant

MERGED_AT_ONCE = 20_000  # new URLs that wait for their other copies
MOST_REMEMBERED = 100_000  # of one record's new URLs, when the records before it are pruned

Found = list[tuple[str, Entry]]  # each with its sitemap


def is_plain(query: Query) -> bool:
    """Whether each sitemap's rows depend on that sitemap alone."""
    return not (query.new or query.unique or query.allowed_for or query.use)


async def urls(tenant: Tenant, query: Query, start: Position) -> AsyncIterator[Batch]:
    rules, given, named = _Rules(tenant, query), Seen(), set[str]()
    new = partial(new_urls, tenant, query)
    async for batch in whole_domains(new, start) if query.new else _all_urls(tenant, query, start):
        if is_plain(query):
            yield batch
            continue
        rows = cast(list[UrlRow], list(batch.rows))
        if rows and (query.allowed_for or query.use):
            verdicts, over_limit = await rules.verdicts(rows)
            unknown = [row for row, verdict in zip(rows, verdicts, strict=True) if verdict is None]
            if query.left_out:
                rows = unknown
            else:
                rows = list(compress(rows, verdicts))
                notes = {MATCHING_LIMIT: over_limit, **left_out_notes([row.url for row in unknown], named)}
                batch = batch._replace(notes={**batch.notes, **notes})
        if query.unique:
            # What has been given is not saved, so there is no position to take this up again.
            yield Batch(_first_sightings(rows, given), None, batch.notes)
        else:
            yield batch._replace(rows=rows)


async def _all_urls(tenant: Tenant, query: Query, start: Position) -> AsyncIterator[Batch]:
    async for bundle in bundles(tenant, query, start):
        for source in bundle.sources:
            for rows in url_rows(source, query):
                yield Batch(rows)
        yield Batch([], bundle.position)


def _first_sightings(rows: list[UrlRow], seen: Seen) -> list[UrlRow]:
    return [row for row, first in zip(rows, seen.first_sightings([row.url for row in rows]), strict=True) if first]


class _Rules:
    """Judges URLs by the robots.txt of their hosts, which may not be the domain that lists them."""

    def __init__(self, tenant: Tenant, query: Query) -> None:
        self._tenant, self._query = tenant, query
        self._policies = Policies(tenant, query.job, whole_list=query.whole_list)
        self._domain, self._other_hosts = "", dict[str, Fetch]()

    async def verdicts(self, rows: list[UrlRow]) -> tuple[list[bool | None], int]:
        """Judge rows of one domain, with None for unknown. Also gives how many were past the limit on work."""
        domain, positions = rows[0].domain, by_authority(row.url for row in rows)
        own, own_hosts, over_limit = None, set[str](), 0
        verdicts: list[bool | None] = [None] * len(rows)
        async for authority, policy in self._policies.each(dict.fromkeys([domain, *positions])):
            if authority == domain:
                own, own_hosts = policy, {host_of(name) for name in (domain, twin_of(domain), policy.served_by)}
            elif own and policy.reason == NOT_COLLECTED:
                policy = own if host_of(authority) in own_hosts else await self._read_for(domain, authority) or policy
            for at in positions.get(authority, ()):
                verdicts[at] = await permits(policy, rows[at].url, self._query.allowed_for, self._query.use)
                over_limit += verdicts[at] is None and policy.robots is not None
        return verdicts, over_limit

    async def _read_for(self, domain: str, authority: str) -> Policy | None:
        """Give another host's rules, if they were read for this domain's sitemaps or stories."""
        with suppress(Damaged):
            if domain != self._domain:
                self._domain, self._other_hosts = domain, {}
                own = Query(table="urls", job=self._query.job, domains=[domain], whole_list=self._query.whole_list)
                async for record in records(self._tenant, own):
                    self._other_hosts = {authority_of(read.url): read for read in record.other_robots}
            if (read := self._other_hosts.get(authority)) and has_rules(read):
                return await policy_of(self._tenant, read)
        return None


async def new_urls(tenant: Tenant, query: Query, start: Position) -> AsyncIterator[Batch]:
    sweeps, latest_job = SitemapSweeps(tenant), await latest_job_unless_named(tenant, query)
    row: Callable[..., NewUrlRow | RichNewUrlRow] = RichNewUrlRow if query.extensions else NewUrlRow
    async for result, earlier, is_only_sweep in histories(tenant, query, start.after):
        is_latest, notes = is_only_sweep or not query.job, Counter[str]()
        if not query.job:
            result, earlier = await sweeps.latest(result, earlier)
        origin = (result.job_id, utc_text(from_ms(result.collected_at)))
        async for found in _new_entries(tenant, result, earlier, notes, is_latest=is_latest):
            rows = [
                row(*structs.astuple(each), *origin)
                for sitemap, own in groupby(found, lambda pair: pair[0])
                for each in rows_of(result.domain, sitemap, [entry for _, entry in own], query)
            ]
            notes[EARLIER_SWEEP] |= bool(rows) and latest_job not in (None, result.job_id)
            yield Batch(rows)
        yield Batch([], Position(after=result.domain), notes)


async def remember_new_urls(tenant: Tenant, result: Result, earlier: Sequence[Result]) -> None:
    """Keep which of a record's URLs are new, before all the records that tell are pruned."""
    hashes: list[str] = []
    with suppress(Damaged):  # `verify` reports it, and it must not stop the pruning
        async for found in _new_entries(tenant, result, Earlier(tenant, earlier), Counter(), is_latest=True):
            hashes += [_hash(entry.url) for _, entry in found]
            if len(hashes) > MOST_REMEMBERED:
                break
            await asyncio.sleep(0)  # the lock on the domain is renewed meanwhile
        if hashes or not (await tenant.archive.record(result)).previous_job:
            kept = NewUrls(hashes=hashes if len(hashes) <= MOST_REMEMBERED else None)
            await tenant.save(keys.new_urls(result.job_id, result.domain), kept, if_absent=True)
            await tenant.store.sync()


async def _new_entries(
    tenant: Tenant, result: Result, earlier: Earlier, notes: Counter[str], *, is_latest: bool
) -> AsyncIterator[Found]:
    record = await tenant.archive.record(result)
    kept = None if earlier.nearest else await tenant.load(keys.new_urls(result.job_id, result.domain), NewUrls)
    if not earlier.nearest and (kept or record.previous_job) and not (kept and kept.hashes):
        # A prune that left the latest record alone has saved any URL that was new in it.
        notes[PRUNED_HISTORY] += kept.hashes is None if kept else not is_latest
        return
    # Most sites list what they listed the last time, and then the sweeps before that need not be read.
    history = await _History.of(tenant, [earlier.nearest] if earlier.nearest else [])
    if history.covers_all(record):
        return
    if len(sweeps := [each async for each in earlier]) > 1:
        history = await _History.of(tenant, sweeps)
    changed = compare(history.snapshot, history.snapshot.after(record)).changed
    fresh = [change.after[:1] for change in changed if change.after and not history.covers(change.after[0])]
    fresh.sort(key=smallest_first)
    seen, remembered = Seen(), set(kept.hashes or ()) if kept else None
    for read in history.reads.values() if fresh else ():
        for entries in source_entries(await load_source(tenant, record, [read])):
            seen.add([url_key(entry.url) for entry in entries])
            yield []
    waiting: dict[str, tuple[str, Entry]] = {}  # by the URL's key
    parents = {each.url: each.parent for each in record.sitemaps}
    for reads in fresh:
        old_until = history.skipped_as_old(reads[0].url, parents)
        for entries in source_entries(await load_source(tenant, record, reads)):
            if remembered is not None:
                entries = [entry for entry in entries if _hash(entry.url) in remembered]
            url_keys = [url_key(entry.url) for entry in entries]
            unseen = seen.add(url_keys)
            for key, entry in zip(url_keys, entries, strict=True):
                if key in waiting:
                    _fill_in(waiting[key][1], entry)
                elif key in unseen and (old_until is None or date_of(entry) > old_until):
                    waiting[key] = reads[0].url, entry
                elif key in unseen:
                    notes[PERHAPS_OLD] += not date_of(entry)
            is_full = len(waiting) >= MERGED_AT_ONCE
            yield list(waiting.values()) if is_full else []
            waiting = {} if is_full else waiting
    yield list(waiting.values())


class _History:
    """What a domain's earlier records read, and what they skipped as too old."""

    def __init__(self) -> None:
        self.snapshot = Snapshot()
        self.reads: dict[tuple[str | None, str], SitemapFetch] = {}  # the longest read of each body
        self._read_whole: set[str] = set()
        self._skipped: dict[str, str] = {}  # each with the date that its index gave it

    @classmethod
    async def of(cls, tenant: Tenant, sweeps: Sequence[Result]) -> "_History":
        """Go through these sweeps, which are given newest first."""
        history = cls()
        async for record in tenant.archive.records(sweeps[::-1]):
            history._add(record)
        return history

    def _add(self, record: Record) -> None:
        self.snapshot = self.snapshot.after(record)
        for read in (*record.sitemaps, *record.carried):
            if read.has_pages and not self.covers(read):
                self.reads[read.body_key, read.location] = read
            if read.was_read_whole:
                self._read_whole.add(read.url)
        for each in record.sitemaps:
            if each.skipped == "since" and each.lastmod:
                self._skipped.setdefault(each.url, each.lastmod)

    def covers(self, read: SitemapFetch) -> bool:
        same = self.reads.get((read.body_key, read.location))
        return same is not None and same.url_count >= read.url_count

    def covers_all(self, record: Record) -> bool:
        return all(self.covers(read) for read in (*record.sitemaps, *record.carried) if read.has_pages)

    def skipped_as_old(self, url: str, parents: dict[str, str | None]) -> str | None:
        """Give the date up to which a sitemap's URLs were there already, though no sweep read them."""
        place: str | None = url
        while place and place not in self._read_whole:
            if place in self._skipped:
                return self._skipped[place].replace("T00:00:00Z", "T23:59:59Z")
            place = parents.get(place)
        return None


def _fill_in(first: Entry, other: Entry) -> None:
    for name in Entry.__struct_fields__:
        if getattr(first, name) in (None, ()):
            setattr(first, name, getattr(other, name))


def _hash(url: str) -> str:
    return hashlib.blake2b(url.encode(), digest_size=8).hexdigest()
