"""The watch list: what is watched, when each poll is due, and the one transaction that ends a poll."""

import os
from collections.abc import AsyncIterator, Mapping, Sequence
from typing import NamedTuple

import msgspec
from msgspec import Struct

from sitesweep.contracts.jobs import Label, Listing
from sitesweep.contracts.watches import Health, WatchOptions
from sitesweep.core import clock
from sitesweep.core.batches import batched
from sitesweep.core.ports import Database, Statement
from sitesweep.storage.ledger import locks
from sitesweep.storage.ledger.results import ENTERING, OF_ALL_JOBS, label_lines, lines, listing_of
from sitesweep.storage.ledger.sources import SourceRow, late_times
from sitesweep.storage.ledger.statements import TenantTables, domain_rows, json_text, statement

PAGE = 1000
MOST_QUICK_SENDS = 3  # of a poll that is lost again and again
PATIENCE_MS = 20 * 60_000  # before the next send of such a poll; longer than a visit's deadline
OVERDUE_MS = 60_000
_NEVER = 2**53 - 1  # D1 binds no larger number
# Spelled out, so that a database sees that `watches_unwell` has the rows.
_UNWELL = "w.state <> 'healthy' AND w.state = :state"
_STORED_AS_HEALTHY = ("healthy", "late")
_CONDITIONS = {
    "state": "{shown_state} = :state",
    "reason": "w.reason = :reason",
}


class Watch(Struct):
    """Times are the ledger's. `labels` are the domain's. Lists are lines."""

    domain: str
    list: str  # that it was last added with
    options: str  # JSON: those of the site's tree, which follow from its sources'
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
    last_sweep: str | None  # the job of the domain's latest sweep
    seeds: str  # the files that the row of its bare host names
    source_count: int  # 0 until a poll has seen the last change of the list
    sources_due_at: int | None

    def watch_options(self) -> WatchOptions:
        return msgspec.json.decode(self.options, type=WatchOptions)


class EventRow(Struct):
    size: int
    new_urls: int  # without backfill
    body: str | None = None  # a copy of a small batch, which spares its readers the store
    body_key: str | None = None
    found_at: int | None = None  # if that was not now
    sources: str = ""
    labels: str | None = None  # of those; else the domain's


class PollEnd(NamedTuple):
    watch: Watch  # as it is to be, with the version that the poll read
    send_at: int | None
    result: Mapping[str, object] | None = None  # for `domains`, if the poll stored a state
    events: Sequence[EventRow] = ()
    sources: Sequence[SourceRow] = ()  # those that it has changed


class StateCount(NamedTuple):
    state: Health
    domains: int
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

    @classmethod
    def of_messages(cls, tenant: str, job_id: str) -> "Scope":
        return cls(tenant, job_id.partition("-")[2] or None)


class Claim(NamedTuple):
    tenant: str
    domain: str
    set_at: int


class WatchFilter(NamedTuple):
    domains: Sequence[str] | None = None  # sorted
    labels: Sequence[Label] = ()
    state: Health | None = None
    reason: str | None = None


class Watches(TenantTables):
    async def named(self, domains: Sequence[str]) -> dict[str, Watch]:
        """Give these watches, each with the state that its last poll found."""
        return {row["domain"]: Watch(**row) for row in await self._read_each("named_watches", domain_rows(domains))}

    async def all(self) -> AsyncIterator[Watch]:
        """Give every watch, including those that were stopped."""
        async for row in self._read_all("watch_page", "domain", {"after": "", "limit": PAGE}, where="true"):
            yield Watch(**row)

    async def chosen(self, wanted: WatchFilter, after: str = "", limit: int = PAGE) -> list[Watch]:
        """Give those that are watched and pass the filter, in the order of their names. Some may be `late`."""
        labels = {f"label{number}": label_lines([label]) for number, label in enumerate(wanted.labels)}
        where = ["w.next_poll_at IS NOT NULL", *(f"{{instr}}({{watch_labels}}, :{name}) > 0" for name in labels)]
        where += [clause for name, clause in _CONDITIONS.items() if getattr(wanted, name)]
        where += [_UNWELL] if wanted.state not in (None, *_STORED_AS_HEALTHY) else []
        values = {"after": after, "limit": limit, **{name: getattr(wanted, name) for name in _CONDITIONS}, **labels}
        values |= late_times()
        clauses = {"where": " AND ".join(where), "watch_state": "{shown_state}"}
        if wanted.domains is None:
            return [Watch(**row) for row in await self._read("watch_page", values, **clauses)]
        found: list[Watch] = []
        for names in batched((domain for domain in wanted.domains if domain > after), PAGE):
            values["rows"] = json_text(domain_rows(names))
            found += (Watch(**row) for row in await self._read("chosen_watches", values, **clauses))
            if len(found) >= limit:
                break
        return found[:limit]

    async def counts(self, list_id: str | None = None) -> list[StateCount]:
        """Count the watches by the state that is shown. It reads only those that are overdue."""
        values = {"list": list_id, "overdue_before": clock.now_ms() - OVERDUE_MS}
        counts = []
        for row in await self._read("count_watches", values | late_times()):
            late, overdue = row["late"], row["overdue"]
            counts.append(StateCount(row["state"], row["domains"] - late, max(overdue - late, 0)))
            counts.append(StateCount("late", late, min(overdue, late)))
        return [each for each in counts if each.domains]

    async def next_poll_at(self, list_id: str | None = None) -> int | None:
        """Give when the first of all polls is due, unless nothing is watched."""
        rows = await self._read("first_poll_due", {"list": list_id})
        return rows[0]["next_poll_at"] if rows else None

    async def listings(self, domains: Sequence[str]) -> dict[str, Listing]:
        """Give the labels and sitemaps that these domains have, watched or not."""
        rows = await self._read_each("named_domain_seeds", domain_rows(domains))
        return {row["domain"]: listing_of(row["domain"], row) for row in rows}

    async def change(
        self,
        sources: Sequence[SourceRow],
        options: Mapping[str, WatchOptions | None],
        listings: Sequence[Listing],
        list_id: str | None,
    ) -> None:
        """Enter these sources, and give domains these labels and sitemaps.

        Each domain of `options` is then due with those, or stopped. Without a `list_id` it keeps its own.
        """
        seeds = [
            {"domain": each.domain, "labels": label_lines(each.labels), "sitemaps": lines(each.sitemaps)}
            for each in sorted(listings, key=lambda each: each.domain)
        ]
        watches = [
            {"domain": domain, "options": msgspec.json.encode(own or WatchOptions()).decode()}
            for domain, own in sorted(options.items())
        ]
        await self._change_list(
            [*options, *(each.domain for each in sources)],
            *self._for_rows(seeds, ["set_domain_seeds"], {}),
            *self._for_rows(sources, ["put_sources"], {}),
            *self._for_rows(watches, ["add_watches"], {"list": list_id, "now": clock.now_ms()}),
            *self._for_rows(domain_rows([each for each in sorted(options) if not options[each]]), ["stop_watches"], {}),
        )

    async def next_stamp(self) -> int:
        """Give the time of a change of the list, which is later than that of any other."""
        return await locks.next_stamp(self.database, f"{locks.WATCH_LIST} {self.tenant}")

    async def last_stamp(self) -> int:
        """Give the time of the last change of the list, or 0."""
        return await locks.lock_end(self.database, f"{locks.WATCH_LIST} {self.tenant}") or 0

    async def move(self, domains: Sequence[str], list_id: str) -> None:
        """Put these watches on a list. The same command mostly finds them there, and then writes nothing."""
        rows = await self._read_each("watches_of_other_lists", domain_rows(domains), {"list": list_id})
        if others := [row["domain"] for row in rows]:
            await self._change_list(others, *self._for_rows(domain_rows(others), ["move_watches"], {"list": list_id}))

    async def note_running(self, domains: Sequence[str]) -> None:
        """Say that these domains' polls are under way, so that they are not taken for lost."""
        noting = self._for_rows(domain_rows(domains), ["note_polls_running"], {"now": clock.now_ms()})
        await self.database.write(self._lock(), *noting)

    async def forget(self, domain: str) -> None:
        names = ("remove_watches", "remove_domain_sources", "remove_domain_events", "remove_domains", *ENTERING)
        values = {"domain": domain, "rows": json_text(domain_rows([domain]))}
        await self._change_list([domain], *(self._statement(name, values, **OF_ALL_JOBS) for name in names))

    async def finish_polls(self, ends: Sequence[PollEnd]) -> set[str]:
        """Move each domain's pointer and append its events, unless a rival has. Gives the domains that were moved."""
        ends, now = sorted(ends, key=lambda end: end.watch.domain), {"now": clock.now_ms()}
        events = [_keyed(end, **_with_labels(row, end.watch)) for end in ends for row in end.events]
        sources = [_keyed(end, **_polled_columns(row)) for end in ends for row in end.sources]
        results = [_keyed(end, last_sweep=end.watch.last_sweep or "", **end.result) for end in ends if end.result]
        rows = [msgspec.structs.asdict(end.watch) | _UNCHANGED | {"send_at": end.send_at} for end in ends]
        numbered = [row | {"number": number} for number, row in enumerate(events)]
        moves = self._for_rows(rows, ["finish_polls"], now)
        replies = await self.database.write(
            self._lock(),
            *self._for_rows(numbered, ("append_events", "advance_feed"), now | {"mark": os.urandom(4).hex()}),
            *self._for_rows(results, ["enter_polled_results"], now),
            *self._for_rows(sources, ["add_to_counts"], {}, differences="{polled_sources}"),
            *self._for_rows(sources, ["finish_sources"], {}),
            *self._for_rows(rows, ["add_to_counts"], {}, differences="{polled_watches}"),
            *moves,
        )
        return {row["domain"] for reply in replies[-len(moves) :] for row in reply}

    async def correct_set_at(self) -> None:
        """Work out anew the latest time that a watch has, once those of a wrong clock have been corrected."""
        await self.database.write(self._lock(), self._statement("correct_watches_set_at", {}))

    async def _change_list(self, domains: Sequence[str], *changes: Statement) -> None:
        """Change these domains' watches and sources, and the counts with them."""
        take_out, put_back = (
            self._for_rows(domain_rows(domains), ["add_to_counts"], {}, differences="{whole_domains}", sign=sign)
            for sign in ("-1", "1")
        )
        await self.database.write(self._lock(), *take_out, *changes, *put_back)

    def _lock(self) -> Statement:
        return self._statement("lock_feed", {"epoch": os.urandom(4).hex(), "now": clock.now_ms()})


_UNCHANGED = dict.fromkeys(("labels", "last_sweep"))  # so they need not travel


def _with_labels(row: EventRow, watch: Watch) -> dict[str, object]:
    return msgspec.structs.asdict(row) | {"labels": watch.labels if row.labels is None else row.labels}


def _polled_columns(row: SourceRow) -> dict[str, object]:
    names = "name due_at schedule section state reason read_files coverage polled_at new_url_at"
    return {name: getattr(row, name) for name in names.split()}


def _keyed(end: PollEnd, **fields: object) -> dict[str, object]:
    return fields | {"domain": end.watch.domain, "version": end.watch.version}


class DueWatches:
    """The scheduler's side of the list, across tenants."""

    def __init__(self, database: Database, scope: Scope) -> None:
        self._database, self._scope = database, scope

    async def claim(self, limit: int) -> list[Claim]:
        """Mark due watches as sent: up to `limit`, and as many again of those whose last poll has never ended."""
        if not await self._database.read(self._statement("any_watch_due")):  # an idle scheduler takes no lock
            return []
        return await self._claim("{is_due_again}", "{is_due}", limit=limit)

    async def claim_lost(self, sent_by: int, limit: int) -> list[Claim]:
        """Mark as sent again the polls that were sent by then, and have neither ended nor been seen running since."""
        return await self._claim("{poll_is_out}", sent_by=sent_by, limit=limit)

    async def _claim(self, *choices: str, **values: int) -> list[Claim]:
        values["now"] = clock.now_ms()  # the same for all, since `unclaim` knows them by it
        replies = await self._database.write(*(self._statement("claim_watches", each, **values) for each in choices))
        return [Claim(**row) for rows in replies for row in rows]

    async def unclaim(self, claims: Sequence[Claim]) -> None:
        """Make the watches of one call of `claim` due again, since the queue has not taken their polls."""
        await self._database.write(self._statement("unclaim_watches", claimed_at=claims[0].set_at))

    async def release(self) -> None:
        """Make all those due again whose polls have been sent and have not ended."""
        await self._database.write(self._statement("release_watches", sent_by=_NEVER))

    async def tenants_with_polls_out(self, sent_by: int) -> list[str]:
        """Give the tenants for which `claim_lost` would find some."""
        rows = await self._database.read(self._statement("tenants_with_polls_out", sent_by=sent_by))
        return [row["tenant"] for row in rows]

    async def correct_times(self) -> None:
        """Make the watches due whose times were set by a clock that was ahead."""
        if tenants := await self._database.read(self._statement("tenants_ahead")):
            await self._database.write(self._statement("correct_watches"))
        for row in tenants:
            await Watches(self._database, row["tenant"]).correct_set_at()

    async def any_unfinished(self) -> bool:
        return bool(await self._database.read(self._statement("any_watch_unfinished")))

    def _statement(self, name: str, chosen: str = "", **values: int) -> Statement:
        usual = {"now": clock.now_ms(), "patience": PATIENCE_MS, "most_sends": MOST_QUICK_SENDS}
        return statement(self._database, name, self._scope._asdict() | usual | values, chosen=chosen)
