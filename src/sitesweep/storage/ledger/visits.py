"""The domains of a job, from registration to result."""

import asyncio
from collections.abc import AsyncIterator, Iterable, Mapping, Sequence
from typing import NamedTuple

import msgspec

from sitesweep.contracts.ids import to_ms
from sitesweep.contracts.jobs import ForgottenVisit, Listing, Part
from sitesweep.contracts.records import Record
from sitesweep.core import clock
from sitesweep.core.ports import Statement
from sitesweep.sites.defects import broken_in_any_view
from sitesweep.storage.ledger.results import (
    ENTERING,
    OF_ALL_JOBS,
    OF_DOMAINS_WITHOUT_RESULT,
    OF_ONE_JOB,
    items_of,
    label_lines,
    lines,
    listing_of,
)
from sitesweep.storage.ledger.statements import TenantTables, domain_rows, json_rows, json_text

PAGE = 1000
MOST_COUNTED = 100_000  # waiting domains
PENDING_STEP = 100_000  # visits that one query looks through
REMOVALS = "removals"  # a counter that tells cached reports that results have gone

_PAST_ALL_DOMAINS = "~"
_REGISTERING = ("count_new_visits", "register_visits")
_ONLY_AWAITED = {"visit_states_taken": "'pending'", "job_takes_results": "state = 'running'"}


class VisitState(NamedTuple):
    """What the domain consumer asks before a visit."""

    state: str
    sitemaps: list[str]  # those that seed files named
    previous_job: str | None
    is_locked: bool = False  # its domain; see `locks`


class Visit(NamedTuple):
    domain: str
    job_id: str
    state: str  # pending, dead, forgotten, pruned, or its outcome
    url_count: int
    job_state: str

    @property
    def is_awaited(self) -> bool:
        return self.state == "pending" and self.job_state == "running"

    @property
    def is_unfinished(self) -> bool:
        return self.state in ("pending", "dead")

    @property
    def is_removed(self) -> bool:
        return self.state in ("forgotten", "pruned")


class Registration(NamedTuple):
    to_send: list[str]  # this part's own domains that have no result yet
    repeated: int  # those that an earlier part of the same file had


class Visits(TenantTables):
    async def register(self, job_id: str, file_id: str, number: int, part: Part) -> Registration:
        """Enter a part's domains. One belongs to the first part that lists it; later ones add labels and sitemaps."""
        first_part = f"{file_id[:10]}/{number}"
        rows = [
            {"domain": each.domain, "labels": label_lines(part.labels + each.labels), "sitemaps": lines(each.sitemaps)}
            for each in part.domains
        ]
        owners: dict[str, str] = {}
        has_seeds = any(row["labels"] or row["sitemaps"] for row in rows)  # for a domain that has its result already
        # Visits that are not to be sent were there before, and asking before the new ones are in reads fewer rows.
        names = ("touch_job", "visits_not_to_send", *_REGISTERING, *(ENTERING if has_seeds else ()), "settle_job")
        for chunk in json_rows(rows):
            values = {"job": job_id, "first_part": first_part, "rows": chunk, "now": clock.now_ms()}
            _, not_to_send, *_ = await self.database.write(
                *(self._statement(name, values, **OF_ONE_JOB) for name in names)
            )
            owners.update((row["domain"], row["first_part"]) for row in not_to_send)
        return Registration(
            to_send=[each.domain for each in part.domains if each.domain not in owners],
            repeated=sum(owner != first_part and owner.startswith(file_id[:10]) for owner in owners.values()),
        )

    async def states(self, job_id: str, domains: Sequence[str]) -> dict[str, VisitState]:
        rows = await self._read_each("visit_states", domain_rows(domains), {"job": job_id, "now": clock.now_ms()})
        return {
            row["domain"]: VisitState(
                row["state"], items_of(row["sitemaps"]), row["previous_job"], bool(row["is_locked"])
            )
            for row in rows
        }

    async def index(
        self,
        job_id: str,
        records: Iterable[Record],
        counters: Mapping[str, int],
        locations: Mapping[str, str] = {},
        *,
        only_awaited: bool = False,
    ) -> set[str]:
        """Enter the results of registered domains, and give those that were entered. One that has a result keeps it."""
        values, clauses = {"job": job_id, "now": clock.now_ms()}, _ONLY_AWAITED if only_awaited else {}
        rows = {record.domain: result_row(record) | {"location": locations.get(record.domain)} for record in records}
        steps = [self._statement("lock_job", values)]
        # Sorted, so that rival transactions lock the domains' rows in the same order.
        for chunk in json_rows([rows[domain] for domain in sorted(rows)]):
            own = values | {"rows": chunk, "counters": _counter_rows(counters)}
            counters = {}  # only the first chunk adds them
            steps += [self._statement(name, own, **clauses) for name in ("count_results", "index_results")]
            steps += [self._statement(name, own, **OF_ONE_JOB) for name in ENTERING]
        steps += [self._statement(name, values) for name in ("note_pace", "settle_job")]
        _, *replies = await self.database.write(*steps)
        return {row["domain"] for reply in replies for row in reply}

    async def pending(self, job_id: str) -> AsyncIterator[list[str]]:
        """List the domains that have no result yet, a page at a time. Those that wait for a host come last."""
        values = {"job": job_id, "after": "", "limit": PAGE, "step": PENDING_STEP}
        while values["after"] != _PAST_ALL_DOMAINS:
            ends = await self._read("pending_step_end", values)
            values["until"] = ends[0]["domain"] if ends else _PAST_ALL_DOMAINS
            while rows := await self._read("pending_visits", values):
                yield [row["domain"] for row in rows]
                values["after"] = rows[-1]["domain"]
            values["after"] = values["until"]
            await asyncio.sleep(0)
        values |= {"waits_for": "", "after": ""}
        while rows := await self._read("waiting_visits", values):
            yield [row["domain"] for row in rows]
            values |= {"waits_for": rows[-1]["waits_for"], "after": rows[-1]["domain"]}

    async def note_waiting(self, job_id: str, domains: Mapping[str, Sequence[str]]) -> None:
        """Mark the domains that have gone back to the queue, by the host or address that they wait for."""
        values = {"job": job_id, "now": clock.now_ms()}
        steps = [self._statement("lock_job", values)]
        for name, own in domains.items():
            steps += self._for_rows(
                domain_rows(own), ("count_newly_waiting", "note_waiting"), values | {"waits_for": name}
            )
        await self.database.write(*steps)

    async def most_awaited(self, job_id: str) -> list[tuple[str, int]]:
        """Give the three hosts or addresses that most domains wait for, with their counts."""
        rows = await self._read("count_waiting", {"job": job_id, "limit": MOST_COUNTED})
        return [(row["name"], row["domains"]) for row in rows]

    async def of(self, domains: Sequence[str], where: str = "true") -> list[Visit]:
        """Give all visits of these domains, with or without a result."""
        rows = await self._read_each("select_visits", domain_rows(domains), where=where)
        return [Visit(**row) for row in rows]

    async def of_job(self, job_id: str, domains: Sequence[str]) -> dict[str, Visit]:
        rows = await self._read_each("select_job_visits", domain_rows(domains), {"job": job_id})
        return {row["domain"]: Visit(**row) for row in rows}

    async def half_pruned(self, domains: Sequence[str]) -> list[Visit]:
        """Give the visits whose records a prune has yet to remove."""
        return await self.of(domains, "v.state = 'pruned'")

    async def being_visited(self, domains: Sequence[str]) -> set[str]:
        """Give those that a running job has yet to finish."""
        return {visit.domain for visit in await self.of(domains, "v.state = 'pending' AND j.state = 'running'")}

    async def listings(self, domain: str) -> dict[str, Listing]:
        """Give what each job's seed files said of a domain, the earliest result's first."""
        rows = await self._read("select_visit_seeds", {"domain": domain})
        return {row["job"]: listing_of(domain, row) for row in rows}

    async def mark_pruned(self, visits: Sequence[tuple[str, str]]) -> None:
        """Take these (domain, job) pairs out of all results. Their rows stay, to say whose records must still go."""
        await self._take_out("mark_visits_pruned", visits)

    async def remove(self, visits: Sequence[tuple[str, str]]) -> None:
        """Remove (domain, job) pairs, unless forgotten. The jobs keep their totals, and the domains their labels."""
        await self._take_out("remove_visits", visits)

    async def _take_out(self, first: str, visits: Sequence[tuple[str, str]]) -> None:
        rows = [{"domain": domain, "job": job_id} for domain, job_id in visits]
        # A domain that loses its latest result falls back on its other visits. The result goes in last, since its
        # absence is what picks the domain.
        names = (first, "unset_removed_results", *reversed(ENTERING))
        for chunk in json_rows(rows) if rows else ():
            steps = [self._statement(name, {"rows": chunk}, **OF_DOMAINS_WITHOUT_RESULT) for name in names]
            await self.database.write(*steps, self._count({REMOVALS: 1}))

    async def remove_some_of(self, job_id: str) -> bool:
        """Remove up to a page of the visits of a job that has no results. False if that was all."""
        (removed,) = await self._write("remove_job_visits", job=job_id, limit=PAGE)
        return len(removed) == PAGE

    async def forget(self, visits: Sequence[Visit]) -> None:
        """Empty these visits, and remove their domains and dead letters. The jobs keep their totals."""
        rows = [{"domain": visit.domain, "job": visit.job_id} for visit in visits]
        names = ("forget_visits", "remove_domains", *ENTERING, "remove_letters_about")
        await self.database.write(*self._for_rows(rows, names, {}, **OF_ALL_JOBS), self._count({REMOVALS: 1}))

    async def restore_forgotten(self, job_id: str, visits: Sequence[ForgottenVisit]) -> None:
        """Count these in a rebuilt job as they were counted, without their domains coming back."""
        rows = [{"job": job_id, **msgspec.structs.asdict(visit), "labels": "", "sitemaps": ""} for visit in visits]
        for chunk in json_rows(rows):
            steps = ("touch_job", *_REGISTERING, "count_results", "forget_visits", "settle_job")
            await self._write(*steps, job=job_id, first_part="forgotten", rows=chunk, counters="[]", now=clock.now_ms())

    async def count(self, counters: Mapping[str, int]) -> None:
        await self.database.write(self._count(counters))

    def _count(self, counters: Mapping[str, int]) -> Statement:
        return self._statement("add_to_counters", {"rows": _counter_rows(counters)})

    async def counters(self) -> dict[str, int]:
        """Give the tenant's metrics, including those that are still in the rows of its running jobs."""
        return {row["name"]: row["amount"] for row in await self._read("read_counters", {})}


def _counter_rows(counters: Mapping[str, int]) -> str:
    # Sorted, so that rival transactions lock the counters in the same order.
    return json_text([{"name": name, "amount": amount} for name, amount in sorted(counters.items())])


def result_row(record: Record) -> dict[str, object]:
    return {
        "domain": record.domain,
        "state": record.outcome,
        "reason": record.reason,
        "robots": record.robots,
        "robots_status": record.robots_fetch.status,
        "sitemap_count": record.sitemap_count,
        "url_count": record.url_count,
        "final_host": record.final_host,
        "trace_id": record.trace_id,
        "collected_at": to_ms(record.collected_at),
        "verdicts": record.verdicts,
        "signals": record.signals,
        "broken_sitemaps": broken_in_any_view(record),
    }
