"""Finding collected domains: one job's in `visits`, or each one's latest in `domains`.

Results come as they were entered. `queries.updating` corrects those of older releases.
"""

from collections.abc import AsyncIterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

from sitesweep.contracts.exports import Query
from sitesweep.contracts.jobs import Label
from sitesweep.contracts.watches import POLL_PREFIX
from sitesweep.formats.crawlers import NAMES
from sitesweep.formats.domains import parse_domain
from sitesweep.ledger.seeds import label_lines, labels_of
from sitesweep.ledger.statements import TenantTables, domain_rows, json_text

PAGE = 1000


class Result(NamedTuple):
    domain: str
    outcome: str
    reason: str | None
    robots: str
    robots_status: int | None
    sitemap_count: int
    url_count: int
    final_host: str | None
    label_text: str
    job_id: str
    trace_id: str
    collected_at: int
    verdicts: str
    signals: str
    robots_fault: str | None = None  # not in the ledger: set when a result is updated from its record

    @property
    def is_poll(self) -> bool:
        return self.job_id.startswith(POLL_PREFIX)

    def is_before(self, other: "Result") -> bool:
        return (self.collected_at, self.job_id) < (other.collected_at, other.job_id)

    @property
    def labels(self) -> dict[str, list[str]]:
        """Each name with all the values that seed files gave it."""
        labels: dict[str, list[str]] = {}
        for name, value in labels_of(self.label_text):
            labels.setdefault(name, []).append(value)
        return labels


class ReasonCount(NamedTuple):
    outcome: str
    reason: str
    domains: int


@dataclass(frozen=True)
class Selection:
    """Which results: one job's, or else each domain's latest, narrowed by all that is set."""

    job_id: str | None = None
    domains: Sequence[str] | None = None  # sorted
    labels: Sequence[Label] = ()
    outcome: str | None = None
    reason: str | None = None
    search: str | None = None  # a part of the name
    # A crawler's position, and its letters; none of them means unknown. Outdated results pass too.
    verdict: tuple[int, str] | None = None
    until: str | None = None  # the last name that may be among them

    @classmethod
    def of(cls, query: Query) -> Self:
        domains = set()
        for name in query.domains or ():
            with suppress(ValueError):  # what is no domain is an unknown one
                domains.add(parse_domain(name))
        chosen = None if query.domains is None else sorted(domains)
        return cls(query.job, chosen, list(query.labels.items()), query.outcome, query.reason)


class Results(TenantTables):
    async def page(self, selection: Selection, after: str = "", limit: int = PAGE) -> list[Result]:
        """In the order of their names."""
        if selection.domains is None:
            return await self._select(selection, after, limit, None)
        found: list[Result] = []
        wanted = [domain for domain in selection.domains if domain > after]
        for start in range(0, len(wanted), PAGE):
            found += await self._select(selection, after, limit - len(found), wanted[start : start + PAGE])
            if len(found) == limit:
                break
        return found

    async def pages(self, selection: Selection, after: str = "") -> AsyncIterator[list[Result]]:
        while page := await self.page(selection, after):
            yield page
            after = page[-1].domain

    async def get(self, domain: str, job_id: str | None = None) -> Result | None:
        found = await self.page(Selection(job_id=job_id, domains=[domain]), limit=1)
        return found[0] if found else None

    async def history(self, domains: Sequence[str]) -> list[Result]:
        """Every result of these domains, each domain's newest first, with its own job's labels."""
        values = {"rows": json_text(domain_rows(domains)), "limit": 10**9}
        order = "v.domain, v.collected_at DESC, v.job DESC"
        rows = await self._read("select_results", values, source="{each_row} {join_visits}", where="true", order=order)
        return [Result(**row) for row in rows]

    async def name_ahead(self, job_id: str | None, after: str, rows: int) -> str | None:
        """The name that many rows further on, or None if the rows end first."""
        source, where = _in_order(job_id, "{by_job}")
        values = {"job": job_id, "after": after, "skipped": rows - 1}
        found = await self._read("name_ahead", values, source=source, where=where)
        return found[0]["domain"] if found else None

    async def count(self, selection: Selection, after: str) -> int:
        source, scope = _in_order(selection.job_id, "{by_state}" if _is_of_one_fault(selection) else "{by_job}")
        where, values = _conditions(selection)
        clauses = {"source": source, "where": " AND ".join([scope, *where])}
        return int((await self._read("count_matches", values | {"after": after}, **clauses))[0]["results"])

    async def reasons(self, job_id: str) -> list[ReasonCount]:
        return [ReasonCount(**row) for row in await self._read("count_reasons", {"job": job_id})]

    async def _select(self, selection: Selection, after: str, limit: int, names: Sequence[str] | None) -> list[Result]:
        where, values = _conditions(selection)
        index = "{by_state}" if _is_of_one_fault(selection) else "{by_job}"
        source, scope = _in_order(selection.job_id, index) if names is None else _by_name(selection.job_id)
        values |= {"after": after, "limit": limit, "rows": json_text(domain_rows(names or ()))}
        clauses = {"source": source, "where": " AND ".join([scope, *where]), "order": "v.domain"}
        return [Result(**row) for row in await self._read("select_results", values, **clauses)]


def _is_of_one_fault(selection: Selection) -> bool:
    return bool(selection.reason) and selection.outcome in ("partial", "failed")


def _in_order(job_id: str | None, index: str) -> tuple[str, str]:
    if job_id:
        return f"visits v {index}", "v.tenant = :tenant AND v.job = :job AND v.domain > :after"
    return "domains v", "v.tenant = :tenant AND v.domain > :after"


def _by_name(job_id: str | None) -> tuple[str, str]:
    return "{each_row} {join_visit}" if job_id else "{each_row} {join_domain}", "true"


def _conditions(selection: Selection) -> tuple[list[str], dict[str, Any]]:
    values: dict[str, Any] = {"job": selection.job_id, "outcome": selection.outcome, "reason": selection.reason}
    where = []
    if selection.until is not None:
        values["until"] = selection.until
        where.append("v.domain <= :until")
    if selection.outcome:
        where.append("v.state = :outcome")
    if selection.reason:
        where.append("v.reason = :reason")
    if _is_of_one_fault(selection):
        where.append("{has_ended_badly}")
    if selection.search:
        values["search"] = selection.search
        where.append("{instr}(v.domain, :search) > 0")
    if selection.verdict:
        values["position"], values["letters"] = selection.verdict[0] + 1, selection.verdict[1]
        has_letter = "v.verdicts <> '' AND {instr}(:letters, substr(v.verdicts, CAST(:position AS INTEGER), 1)) > 0"
        matches = has_letter if selection.verdict[1] else "v.verdicts = ''"
        where.append(f"(({matches}) OR length(v.verdicts) BETWEEN 1 AND {len(NAMES) - 1})")
    for number, label in enumerate(selection.labels):
        values[f"label{number}"] = label_lines([label])
        where.append(f"{{instr}}(v.labels, :label{number}) > 0")
    return where, values
