"""The rows of the watch list. `watch_list` has the transactions that change them, with their domains' watches."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import msgspec
from msgspec import Struct

from sitesweep.contracts.jobs import Label
from sitesweep.contracts.sources import Coverage, Source, domain_of
from sitesweep.contracts.watches import Health, Section, WatchOptions
from sitesweep.core import clock
from sitesweep.storage.ledger.results import items_of, label_lines, labels_of, lines
from sitesweep.storage.ledger.statements import TenantTables, domain_rows, json_text

PAGE = 1000
LATE_MS = 10 * 60_000  # after which a watch or a source is not healthy
_SHOWN = {"source_state": "{shown_source_state}", "source_reason": "{shown_source_reason}"}
# Spelled out, so that a database sees that `sources_unwell` has the rows.
_UNWELL = "s.state <> 'healthy' AND s.state = :state"
_MAY_BE_STORED_AS_HEALTHY = ("healthy", "late", "failing")
_CONDITIONS = {
    "state": "{shown_source_state} = :state",
    "reason": "{shown_source_reason} = :reason",
    "search": "{instr}(lower(s.name), lower(:search)) > 0",
    "name": "s.name = :name",
    "list_id": "w.list = :list_id",
    "domains": "s.domain IN (SELECT value->>'domain' FROM {each_row})",
    "until": "(s.domain, s.name) <= (:until_domain, :until)",
}


class SourceRow(Struct):
    """Times are the ledger's. Lists are lines, and the other structures JSON."""

    domain: str
    name: str
    url: str | None
    labels: str
    files: str
    includes: str
    excludes: str
    options: str
    is_watched: int
    added_at: int  # when it was first added
    due_at: int | None
    schedule: str = "{}"  # of its own tree
    section: str | None = None
    state: Health = "unknown"
    reason: str | None = None
    read_files: str = ""  # the sitemaps and feeds at the top of its trees
    coverage: str = "{}"
    polled_at: int | None = None  # its own tree
    new_url_at: int | None = None
    # Its domain's last and next poll, which only `chosen` gives.
    site_polled_at: int | None = None
    site_due_at: int | None = None

    @classmethod
    def of(cls, source: Source, added_at: int, *, is_watched: bool = True) -> "SourceRow":
        """Make the row of a source that is due now, or stopped."""
        texts = label_lines(source.labels), lines(source.files), lines(source.include), lines(source.exclude)
        options, due_at = msgspec.json.encode(source.options).decode(), clock.now_ms() if is_watched else None
        return cls(source.domain, source.name, source.url, *texts, options, int(is_watched), added_at, due_at)

    def source(self) -> Source:
        return Source(
            domain=self.domain,
            url=self.url,
            labels=labels_of(self.labels),
            files=items_of(self.files),
            include=items_of(self.includes),
            exclude=items_of(self.excludes),
            options=msgspec.json.decode(self.options, type=WatchOptions),
        )

    def decoded_section(self) -> Section | None:
        return msgspec.json.decode(self.section, type=Section) if self.section else None

    def decoded_coverage(self) -> Coverage:
        return msgspec.json.decode(self.coverage, type=Coverage)


class SourceFilter(NamedTuple):
    domains: Sequence[str] | None = None
    labels: Sequence[Label] = ()
    state: Health | None = None
    reason: str | None = None
    search: str = ""  # a part of the name
    name: str = ""
    list_id: str = ""
    until: str | None = None  # the last name that may be among them
    is_stopped: bool = False  # those that were stopped, in place of those that are watched
    is_as_stored: bool = False  # only those that a poll has given `state`, which an index can find

    @property
    def is_indexed(self) -> bool:
        """Whether the ledger can go straight to the sources of its state."""
        return self.state not in (None, *_MAY_BE_STORED_AS_HEALTHY) or (self.state == "failing" and self.is_as_stored)


def late_times() -> dict[str, int]:
    return {"now": clock.now_ms(), "late_before": clock.now_ms() - LATE_MS}


class Sources(TenantTables):
    # For users, who see those that are watched unless they ask for the others. Some may be `late`.

    async def chosen(self, wanted: SourceFilter, after: str = "", limit: int = PAGE) -> list[SourceRow]:
        """Give those that pass the filter, in the order of their domains and names, after the name `after`."""
        labels = {f"label{number}": label_lines([label]) for number, label in enumerate(wanted.labels)}
        where = [f"s.is_watched = {int(not wanted.is_stopped)}"]
        where += [f"{{instr}}(s.labels, :{name}) > 0" for name in labels]
        where += [clause for name, clause in _CONDITIONS.items() if getattr(wanted, name) not in (None, "")]
        where += [_UNWELL] if wanted.is_indexed else []
        values = {"after": after, "after_domain": domain_of(after), "limit": limit, **wanted._asdict(), **labels}
        values |= {"rows": json_text(domain_rows(wanted.domains or ())), **late_times()}
        values["until_domain"] = domain_of(wanted.until or "")
        return [
            SourceRow(**row) for row in await self._read("source_page", values, where=" AND ".join(where), **_SHOWN)
        ]

    async def name_ahead(self, wanted: SourceFilter, after: str, rows: int) -> str | None:
        """Give the name that is so many rows further on in the index that `chosen` goes through, if there is one."""
        where = f"s.is_watched = 1 AND {_UNWELL}" if wanted.is_indexed else "true"
        values = {"state": wanted.state, "after": after, "after_domain": domain_of(after), "skipped": rows - 1}
        found = await self._read("source_ahead", values, where=where)
        return found[0]["name"] if found else None

    async def late_domains(self, limit: int) -> list[str]:
        """Give some of the domains whose sources may be `late`. They are all, if they are fewer than `limit`."""
        rows = await self._read("late_domains", {"list": None, "limit": limit, **late_times()})
        return [row["domain"] for row in rows]

    async def any_given_up(self) -> bool:
        """Whether some sources are shown as failing through a fault of ours, whatever state they have stored."""
        return bool(await self._read("any_watch_given_up", {}))

    async def counts(self, list_id: str | None = None) -> dict[Health, int]:
        """Count them by the state that is shown. It reads only those whose domain's poll is late, or was given up."""
        rows = await self._read("count_sources", {"list": list_id, **late_times()})
        return {row["state"]: row["sources"] for row in rows}

    async def stored_counts(self) -> dict[Health, int]:
        """Count them by the state that their last poll found. It reads no source."""
        return {row["state"]: row["sources"] for row in await self._read("stored_source_counts", {})}

    # For polls and changes of the list, which also see those that were stopped.

    async def named(self, names: Sequence[str]) -> dict[str, SourceRow]:
        keys = [{"domain": domain_of(name), "name": name} for name in dict.fromkeys(names)]
        return {row["name"]: SourceRow(**row) for row in await self._read_each("named_sources", keys)}

    async def of_domains(self, domains: Sequence[str]) -> list[SourceRow]:
        return [SourceRow(**row) for row in await self._read_each("sources_of_domains", domain_rows(domains))]

    async def due(self, domain: str, limit: int) -> list[SourceRow]:
        """Give those of a domain that are due, the most overdue first."""
        values = {"domain": domain, "now": clock.now_ms(), "limit": limit}
        return [SourceRow(**row) for row in await self._read("due_sources", values)]

    async def first_due(self, domain: str, limit: int) -> dict[str, int]:
        """Give the earliest due times of a domain's sources, by name."""
        rows = await self._read("first_due_sources", {"domain": domain, "limit": limit})
        return {row["name"]: row["due_at"] for row in rows}

    async def with_sections(self, domain: str) -> list[SourceRow]:
        """Give those of a domain that follow the site's tree."""
        return [SourceRow(**row) for row in await self._read("sources_with_sections", {"domain": domain})]

    async def states(self, domain: str) -> Counter[tuple[Health, str | None]]:
        """Count a domain's watched sources by their state and its reason."""
        rows = await self._read("source_states", {"domain": domain})
        return Counter({(row["state"], row["reason"]): row["sources"] for row in rows})
