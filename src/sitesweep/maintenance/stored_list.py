"""The watch list as the store has it, which is the sum of its changes, and how the ledger differs from that."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from msgspec import structs

from sitesweep.contracts import keys
from sitesweep.contracts.ids import to_ms
from sitesweep.contracts.jobs import Label, Listing
from sitesweep.contracts.sources import Source, WatchListChange
from sitesweep.core.batches import batched, grouped
from sitesweep.core.errors import Damaged, TooNew
from sitesweep.storage.ledger.sources import PAGE, SourceRow
from sitesweep.storage.tenant import Tenant
from sitesweep.storage.upgrade import release_0_2
from sitesweep.watching.watch_list import are_alike, options_after


@dataclass(slots=True)
class _ListedSource:
    source: Source
    added_at: int
    is_watched: bool = True
    is_of_0_2: bool = False  # its labels and files are its domain's, which sweeps have changed too


@dataclass(slots=True)
class _ListedDomain:
    sources: dict[str, _ListedSource] = field(default_factory=dict)
    listing: Listing | None = None  # what the rows of its bare host have said of the domain
    last: Listing | None = None  # what the last of them said
    said_at: int = 0
    removed_at: dict[Label, int] = field(default_factory=dict)  # of labels that no later row has given again


class StoredList:
    def __init__(self, tenant: Tenant, note_unreadable: Callable[[Damaged | TooNew], None]) -> None:
        self._tenant, self._note_unreadable = tenant, note_unreadable
        self._listed: dict[str, _ListedDomain] = {}
        self.forgotten: set[str] = set()  # and not added since
        self.once_forgotten: set[str] = set()
        self._read: set[str] = set()  # the keys of its changes

    async def read_changes(self) -> set[str]:
        """Add the changes that it has not read yet. Gives the domains that they name."""
        changed: set[str] = set()
        async for found in self._tenant.store.list(keys.WATCH_LIST):
            if found.key not in self._read:
                self._read.add(found.key)
                try:
                    if change := await self._tenant.load(found.key, WatchListChange):
                        changed |= self._apply(change)
                except (Damaged, TooNew) as error:
                    self._note_unreadable(error)
        return changed

    def _apply(self, change: WatchListChange) -> set[str]:
        sources, at = release_0_2.sources_of(change), to_ms(change.at)
        for said in change.domains:
            if change.action == "forget":
                self._listed.pop(said.domain, None)
                self.forgotten.add(said.domain)
                self.once_forgotten.add(said.domain)
            elif change.action == "add":
                listed = self._listed.setdefault(said.domain, _ListedDomain())
                listed.listing = listed.listing.replaced_by(said) if listed.listing else said
                listed.last, listed.said_at = said, at
                removed = change.removed_labels.get(said.domain, [])
                listed.listing = listed.listing.without(removed)
                listed.removed_at = {
                    label: time for label, time in listed.removed_at.items() if label not in said.labels
                }
                listed.removed_at |= dict.fromkeys(removed, at)
        for source in sources:
            known = self._listed.get(source.domain, _ListedDomain()).sources.get(source.name)
            if change.action == "add":
                own = _ListedSource(source, known.added_at if known else at, is_of_0_2=change.version == 1)
                self._listed.setdefault(source.domain, _ListedDomain()).sources[source.name] = own
                self.forgotten.discard(source.domain)
            elif known:
                known.is_watched = False
        return {each.domain for each in sources} | {each.domain for each in change.domains}

    async def outdated(self) -> list[str]:
        """Give the domains whose last change is not in the ledger."""
        tenant, outdated = self._tenant, []
        for some in batched(sorted({*self._listed, *self.forgotten}), PAGE):
            rows = grouped(await tenant.sources.of_domains(some), lambda row: row.domain)
            seeds, swept_at = await tenant.watches.listings(some), await self._swept_at(some)
            for domain in some:
                listed = self._listed.get(domain, _ListedDomain())
                is_entered = _has_sources(rows.get(domain, []), listed)
                if listed.last and domain in seeds and listed.said_at > swept_at.get(domain, 0):
                    is_entered &= _say_the_same(seeds[domain], seeds[domain].replaced_by(listed.last))
                outdated += [] if is_entered else [domain]
        return outdated

    async def _swept_at(self, domains: Sequence[str]) -> dict[str, int]:
        """Give the time of each domain's latest sweep, whose labels stand over those of earlier changes."""
        history = await self._tenant.results.stored.history(domains)
        return {each.domain: each.collected_at for each in reversed(history)}

    async def enter(self, domains: Sequence[str]) -> None:
        """Give the ledger these domains' sources, labels and seeded sitemaps."""
        tenant, swept_at = self._tenant, await self._swept_at(domains)
        seeds, listings, rows = await tenant.watches.listings(domains), [], []
        for domain in domains:
            listed, listing = self._listed[domain], seeds.get(domain, Listing(domain))
            if listed.listing:
                is_later = listed.said_at >= swept_at.get(domain, 0)
                listing = listing.replaced_by(listed.listing) if is_later else listed.listing.replaced_by(listing)
            listing = listing.without(
                {label for label, at in listed.removed_at.items() if at >= swept_at.get(domain, 0)}
            )
            listings.append(listing)
            for each in listed.sources.values():
                source = each.source
                if each.is_of_0_2:
                    source = structs.replace(source, labels=listing.labels, files=listing.sitemaps)
                rows.append(SourceRow.of(source, each.added_at, is_watched=each.is_watched))
        await tenant.watches.change(rows, options_after(await tenant.sources.of_domains(domains), rows), listings, "")


def _has_sources(rows: Sequence[SourceRow], listed: _ListedDomain) -> bool:
    by_name = {row.name: row for row in rows}
    if not listed.sources:
        return not rows
    for name, each in listed.sources.items():
        row = by_name.get(name)
        if row is None or bool(row.is_watched) != each.is_watched:
            return False
        source = row.source()
        if not (source.options == each.source.options if each.is_of_0_2 else are_alike(source, each.source)):
            return False
    return True


def _say_the_same(one: Listing, other: Listing) -> bool:
    return set(one.labels) == set(other.labels) and set(one.sitemaps) == set(other.sitemaps)
