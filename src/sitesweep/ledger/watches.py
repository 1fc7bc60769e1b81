"""The watch list: what is watched, when each poll is due, and the one transaction that ends a poll."""

import os
from collections.abc import AsyncIterator, Mapping, Sequence
from typing import Any, NamedTuple

import msgspec
from msgspec import Struct

from sitesweep import clock
from sitesweep.contracts.jobs import Label, Listing
from sitesweep.contracts.watches import Health, WatchOptions
from sitesweep.ledger.seeds import label_lines, lines, listing_of
from sitesweep.ledger.statements import TenantTables, domain_rows, json_rows, json_text, statement
from sitesweep.ports import Database, Statement

PAGE = 1000
PATIENCE_MS = 20 * 60_000  # for a poll that has been sent; longer than a visit's deadline
MOST_QUICK_SENDS = 3  # of a poll that is lost again and again
OVERDUE_MS = 60_000
_NEVER = 2**53 - 1  # D1 binds no larger number
_UNWELL = "w.state <> 'healthy'"  # spelled out, so that a database sees that `watches_unwell` has the rows
_CONDITIONS = {
    "state": "w.state = :state",
    "reason": "w.reason = :reason",
    "search": "{instr}(w.domain, :search) > 0",
    "until": "w.domain <= :until",
}


class Watch(Struct):
    """Times are the ledger's. `labels` and `sitemaps` are the domain's, as lines."""

    domain: str
    list: str  # that it was last added with
    options: str  # JSON
    version: int
    sends: int  # polls that have been sent since one ended
    head: str | None
    schedule: str  # JSON
    state: Health
    reason: str | None
    next_poll_at: int | None  # None once it is unwatched
    last_polled_at: int | None
    last_success_at: int | None
    last_new_url_at: int | None
    failures_in_a_row: int
    labels: str
    sitemaps: str

    def watch_options(self) -> WatchOptions:
        return msgspec.json.decode(self.options, type=WatchOptions)


class EventRow(Struct):
    size: int
    new_urls: int  # without backfill
    body: str | None = None
    body_key: str | None = None


class PollEnd(NamedTuple):
    watch: Watch  # as it is to be, with the version that the poll read
    send_at: int | None
    result: Mapping[str, object] | None = None  # for `domains`, if the poll stored a state
    events: Sequence[EventRow] = ()


class StateCount(NamedTuple):
    state: Health
    domains: int
    next_poll_at: int
    overdue: int


class Scope(NamedTuple):
    """The watches that a scheduler sends."""

    tenant: str | None = None
    list: str | None = None
    due_by: int = _NEVER

    @property
    def is_once(self) -> bool:
        return self.due_by != _NEVER

    @property
    def job_id(self) -> str:
        """For its messages, by which a worker is kept to them."""
        return f"watch-{self.list}" if self.list else "watch"


class WatchFilter(NamedTuple):
    domains: Sequence[str] | None = None  # sorted
    labels: Sequence[Label] = ()
    state: Health | None = None
    reason: str | None = None
    search: str = ""  # a part of the name
    until: str | None = None  # the last name that may be among them


class Watches(TenantTables):
    async def named(self, domains: Sequence[str]) -> dict[str, Watch]:
        return {
            row["domain"]: Watch(**row)
            for chunk in json_rows(domain_rows(domains))
            for row in await self._read("named_watches", {"rows": chunk})
        }

    async def page(self, after: str = "", limit: int = PAGE, *, unwatched_too: bool = False) -> list[Watch]:
        where = "true" if unwatched_too else "w.next_poll_at IS NOT NULL"
        return [Watch(**row) for row in await self._read("watch_page", {"after": after, "limit": limit}, where=where)]

    async def pages(self, after: str = "", *, unwatched_too: bool = False) -> AsyncIterator[list[Watch]]:
        while page := await self.page(after, unwatched_too=unwatched_too):
            yield page
            after = page[-1].domain

    async def chosen(self, wanted: WatchFilter, after: str = "", limit: int = PAGE) -> list[Watch]:
        """Give those that are watched and pass the filter, in the order of their names."""
        labels = {f"label{number}": label_lines([label]) for number, label in enumerate(wanted.labels)}
        where = ["w.next_poll_at IS NOT NULL", *(f"{{instr}}({{watch_labels}}, :{name}) > 0" for name in labels)]
        where += [clause for name, clause in _CONDITIONS.items() if getattr(wanted, name)]
        where += [_UNWELL] if wanted.state not in (None, "healthy") else []
        values = {"after": after, "limit": limit, **{name: getattr(wanted, name) for name in _CONDITIONS}, **labels}
        if wanted.domains is None:
            return [Watch(**row) for row in await self._read("watch_page", values, where=" AND ".join(where))]
        names, found = [domain for domain in wanted.domains if domain > after], list[Watch]()
        for start in range(0, len(names), PAGE):
            values["rows"] = json_text(domain_rows(names[start : start + PAGE]))
            found += (Watch(**row) for row in await self._read("chosen_watches", values, where=" AND ".join(where)))
            if len(found) >= limit:
                break
        return found[:limit]

    async def name_ahead(self, state: Health, after: str, rows: int) -> str | None:
        """The name that is that many rows further on in the index that finds this state, if there is one."""
        where = "true" if state == "healthy" else f"{_UNWELL} AND w.state = :state"
        found = await self._read("watch_ahead", {"state": state, "after": after, "skipped": rows - 1}, where=where)
        return found[0]["domain"] if found else None

    async def counts(self, list_id: str | None = None) -> list[StateCount]:
        values = {"list": list_id, "overdue_before": clock.now_ms() - OVERDUE_MS}
        return [StateCount(**row) for row in await self._read("count_watches", values)]

    async def listings(self, domains: Sequence[str]) -> dict[str, Listing]:
        """Give the labels and sitemaps that these domains have, watched or not."""
        return {
            row["domain"]: listing_of(row["domain"], row)
            for chunk in json_rows(domain_rows(domains))
            for row in await self._read("named_domain_seeds", {"rows": chunk})
        }

    async def add(self, listings: Sequence[Listing], options: WatchOptions, list_id: str) -> None:
        """Give the domains these labels, sitemaps and options, and make them due."""
        rows = [
            {"domain": each.domain, "labels": label_lines(each.labels), "sitemaps": lines(each.sitemaps)}
            for each in sorted(listings, key=lambda each: each.domain)
        ]
        values = {"list": list_id, "options": msgspec.json.encode(options).decode(), "now": clock.now_ms()}
        await self._change(rows, ("set_domain_seeds", "add_watches"), values)

    async def move(self, domains: Sequence[str], list_id: str) -> None:
        await self._change(domain_rows(domains), ["move_watches"], {"list": list_id})

    async def stop(self, domains: Sequence[str]) -> None:
        await self._change(domain_rows(domains), ["stop_watches"], {})

    async def forget(self, domain: str) -> None:
        names = ("remove_watches", "remove_domain_events", "remove_domains", "enter_remaining_visits")
        await self._change(domain_rows([domain]), names, {"domain": domain})

    async def finish_polls(self, ends: Sequence[PollEnd]) -> set[str]:
        """Move each domain's pointer and append its events, unless a rival has. Gives the domains that were moved."""
        ends, now = sorted(ends, key=lambda end: end.watch.domain), {"now": clock.now_ms()}
        events = [
            _keyed(end, labels=end.watch.labels, **msgspec.structs.asdict(row)) for end in ends for row in end.events
        ]
        results = [_keyed(end, **end.result) for end in ends if end.result]
        rows = [msgspec.structs.asdict(end.watch) | _UNCHANGED | {"send_at": end.send_at} for end in ends]
        numbered = [row | {"number": number} for number, row in enumerate(events)]
        moves = self._each(rows, ["finish_polls"], now)
        replies = await self.database.write(
            self._lock(),
            *self._each(numbered, ("append_events", "advance_feed"), now),
            *self._each(results, ["enter_polled_results"], now),
            *moves,
        )
        return {row["domain"] for reply in replies[-len(moves) :] for row in reply}

    async def _change(self, rows: Sequence[Any], names: Sequence[str], values: Mapping[str, Any]) -> None:
        if rows:
            await self.database.write(self._lock(), *self._each(rows, names, values))

    def _each(self, rows: Sequence[Any], names: Sequence[str], values: Mapping[str, Any]) -> list[Statement]:
        chunks = json_rows(rows) if rows else ()
        return [self._statement(name, {**values, "rows": chunk}) for chunk in chunks for name in names]

    def _lock(self) -> Statement:
        return self._statement("lock_feed", {"epoch": os.urandom(4).hex()})


_UNCHANGED = dict.fromkeys(("options", "labels", "sitemaps"))  # so they need not travel


def _keyed(end: PollEnd, **fields: object) -> dict[str, object]:
    return fields | {"domain": end.watch.domain, "version": end.watch.version}


class DueWatches:
    """The scheduler's side of the list, across tenants."""

    def __init__(self, database: Database, scope: Scope) -> None:
        self._database, self._scope = database, scope

    async def claim(self, limit: int) -> list[tuple[str, str]]:
        """Mark due watches as sent, and give their tenants and domains."""
        if not await self._database.read(self._statement("any_watch_due")):  # an idle scheduler takes no lock
            return []
        (rows,) = await self._database.write(self._statement("claim_watches", limit=limit))
        return [(row["tenant"], row["domain"]) for row in rows]

    async def release(self, sent_by: int) -> None:
        """Make those due again that were sent by then and have not ended."""
        await self._database.write(self._statement("release_watches", sent_by=sent_by))

    async def any_sent(self) -> bool:
        return bool(await self._database.read(self._statement("any_watch_sent")))

    async def any_unfinished(self) -> bool:
        return bool(await self._database.read(self._statement("any_watch_unfinished")))

    def _statement(self, name: str, **values: int) -> Statement:
        usual = {"now": clock.now_ms(), "patience": PATIENCE_MS, "most_sends": MOST_QUICK_SENDS}
        return statement(self._database, name, self._scope._asdict() | usual | values)
