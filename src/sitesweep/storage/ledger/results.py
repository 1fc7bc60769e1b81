"""Finding collected domains: one job's in `visits`, or each one's latest in `domains`, which `visits` keeps up to date.

Results come as they were entered, and `storage.results` renews them. Labels and sitemaps are kept as text with one item
on each line, so that SQL can look for a whole one.
"""

from collections.abc import AsyncIterator, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import starmap
from operator import itemgetter
from typing import Any, NamedTuple, Self

import msgspec

from sitesweep.contracts.exports import Query
from sitesweep.contracts.jobs import Label, Listing
from sitesweep.contracts.watches import POLL_PREFIX
from sitesweep.core.batches import batched
from sitesweep.core.ports import Row
from sitesweep.formats.crawlers import NAMES
from sitesweep.formats.domains import parse_domain
from sitesweep.formats.ranks import rank_range
from sitesweep.storage.ledger.statements import TenantTables, domain_rows, json_text

# The statements that enter visits in `domains`, and the clauses that say which visits.
ENTERING = ("enter_results", "enter_seeds")
OF_ONE_JOB = {"source": "{each_row} {join_visit}", "where": "true", "of_job": "v.job = :job", "is_last_entered": "true"}
OF_ALL_JOBS = {"source": "{each_domain_once} {join_visits}", "where": "true"}
OF_DOMAINS_WITHOUT_RESULT = OF_ALL_JOBS | {"where": "(SELECT d.collected_at {domain_row}) IS NULL"}
PAGE = 1000
NONE = "(none)"  # in place of the value of a label that a domain lacks

Place = tuple[int, str]  # in a domain's history: a result's time, and its job


def lines(items: Iterable[str]) -> str:
    text = "\n".join(items)
    return text and f"\n{text}\n"


def label_lines(labels: Iterable[Label]) -> str:
    return lines(map("=".join, labels))


def items_of(text: str) -> list[str]:
    return list(dict.fromkeys(filter(None, text.split("\n"))))


def labels_of(text: str) -> list[Label]:
    return [(name, value) for name, _, value in (item.partition("=") for item in sorted(items_of(text)))]


def joined_labels(text: str) -> dict[str, str]:
    """Give labels as tables and events show them, with `|` between a name's several values."""
    joined: dict[str, str] = {}
    for name, value in labels_of(text):
        joined[name] = f"{joined[name]}|{value}" if name in joined else value
    return joined


def listing_of(domain: str, row: Row) -> Listing:
    return Listing(domain, labels_of(row["labels"]), items_of(row["sitemaps"]))


class Domains(TenantTables):
    async def listing(self, domain: str) -> Listing:
        """Give a domain with the labels and seeded sitemaps that it has now."""
        rows = await self._read("select_domain_seeds", {"domain": domain})
        return listing_of(domain, rows[0]) if rows else Listing(domain)

    async def restore(self, pruned: Listing) -> None:
        """Add the labels and sitemaps of pruned visits, wherever no remaining visit has its own."""
        for row in await self._read("select_domain_seeds", {"domain": pruned.domain}):
            current = listing_of(pruned.domain, row)
            merged = pruned.replaced_by(current)
            if merged != current:
                await self._write(
                    "replace_domain_seeds",
                    domain=pruned.domain,
                    labels=label_lines(merged.labels),
                    sitemaps=lines(merged.sitemaps),
                    old_labels=row["labels"],
                    old_sitemaps=row["sitemaps"],
                )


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
    broken_sitemaps: int | None  # None if only its record can tell
    robots_fault: str | None = None  # not in the ledger: set when a result is updated from its record

    @property
    def is_poll(self) -> bool:
        return self.job_id.startswith(POLL_PREFIX)

    @property
    def place(self) -> Place:
        return self.collected_at, self.job_id

    def is_before(self, other: "Result") -> bool:
        return self.place < other.place

    @property
    def labels(self) -> dict[str, list[str]]:
        """Each name with all the values that seed files gave it."""
        labels: dict[str, list[str]] = {}
        for name, value in labels_of(self.label_text):
            labels.setdefault(name, []).append(value)
        return labels


_columns_of_result = itemgetter(*(name for name in Result._fields if name not in Result._field_defaults))


def _results_of(rows: Sequence[Row]) -> list[Result]:
    """By position, since passing the columns by name would take longer than reading them does."""
    return list(starmap(Result, map(_columns_of_result, rows)))


class Brief(msgspec.Struct, gc=False):
    """The part of a result that a report counts. It takes little over half as long to read as the whole."""

    domain: str
    label_text: str
    job_id: str
    collected_at: int
    final_host: str | None
    robots: str
    reason: str | None
    verdicts: str
    signals: str

    @classmethod
    def of(cls, result: Result) -> Self:
        return msgspec.convert(result._asdict(), cls)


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
    # Without a position, any crawler may have them.
    verdict: tuple[int | None, str] | None = None
    has_broken_sitemaps: bool = False  # those whose rows do not say pass too
    until: str | None = None  # the last name that may be among them
    whole_list: bool = False  # `job_id` is a first job, and each domain has its latest result in that job's family

    @classmethod
    def of(cls, query: Query) -> Self:
        domains = set()
        for name in query.domains or ():
            with suppress(ValueError):  # what is no domain is an unknown one
                domains.add(parse_domain(name))
        chosen = None if query.domains is None else sorted(domains)
        return cls(
            query.job, chosen, list(query.labels.items()), query.outcome, query.reason, whole_list=query.whole_list
        )


class Results(TenantTables):
    async def page(self, selection: Selection, after: str = "", limit: int = PAGE) -> list[Result]:
        """Read results in the order of their names."""
        return _results_of(await self._page("select_results", selection, after, limit))

    async def briefs(self, selection: Selection, after: str = "", limit: int = PAGE) -> list[Brief]:
        """As `page`, with only the columns that a report counts."""
        return msgspec.convert(await self._page("select_briefs", selection, after, limit), list[Brief])

    async def pages(self, selection: Selection, after: str = "") -> AsyncIterator[list[Result]]:
        while page := await self.page(selection, after):
            yield page
            after = page[-1].domain

    async def get(self, domain: str, job_id: str | None = None, *, whole_list: bool = False) -> Result | None:
        found = await self.page(Selection(job_id, [domain], whole_list=whole_list), limit=1)
        return found[0] if found else None

    async def history(self, domains: Sequence[str]) -> list[Result]:
        """Every result of these domains, each domain's newest first, with its own job's labels."""
        values = {"rows": json_text(domain_rows(domains)), "limit": 10**9}
        order = "v.domain, v.collected_at DESC, v.job DESC"
        rows = await self._read("select_results", values, source="{each_row} {join_visits}", where="true", order=order)
        return _results_of(rows)

    async def previous(self, job_id: str, domains: Sequence[str]) -> list[Result]:
        """Give each domain's last result before that of this job, if it has both."""
        values = {"job": job_id, "rows": json_text(domain_rows(domains)), "limit": len(domains)}
        clauses = {"source": "{each_sweep_before} {join_named_visit}", "where": "true", "order": "v.domain"}
        return _results_of(await self._read("select_results", values, **clauses))

    async def before(self, domain: str, place: Place, limit: int, *, fewest_urls: int = 0) -> list[Result]:
        """Give a domain's last results before a place in its history, the newest first."""
        values = {"rows": json_text(domain_rows([domain])), "collected_at": place[0], "job": place[1]}
        values |= {"limit": limit, "fewest_urls": fewest_urls}
        clauses = {"source": "{each_row} {join_visits}", "where": "{is_earlier_sweep}"}
        order = "v.collected_at DESC, v.job DESC"
        return _results_of(await self._read("select_results", values, order=order, **clauses))

    async def name_ahead(self, job_id: str | None, after: str, rows: int) -> str | None:
        """Give the domain that many rows after `after`, or None if the rows end first."""
        source, where = _in_order(Selection(job_id))
        values = {"job": job_id, "after": after, "skipped": rows - 1}
        found = await self._read("name_ahead", values, source=source, where=where)
        return found[0]["domain"] if found else None

    async def count(self, selection: Selection, after: str) -> int:
        source, scope = _in_order(selection)
        where, values = _conditions(selection)
        clauses = {"source": source, "where": " AND ".join([scope, *where])}
        return int((await self._read("count_matches", values | {"after": after}, **clauses))[0]["results"])

    async def reasons(self, job_id: str) -> list[ReasonCount]:
        return [ReasonCount(**row) for row in await self._read("count_reasons", {"job": job_id})]

    async def family_states(self, first_job: str) -> dict[str, int]:
        """Count a family's domains by their state, each once. It reads all visits of those jobs."""
        return {row["state"]: row["domains"] for row in await self._read("count_family", {"job": first_job})}

    async def _family_page(self, query: str, selection: Selection, after: str, limit: int) -> list[Row]:
        """No index has several jobs in one order of names, so they are sorted a stretch at a time."""
        found, stretch = list[Row](), limit
        while True:
            values = {"job": selection.job_id, "after": after, "skipped": stretch - 1}
            until = (await self._read("family_name_ahead", values))[0]["domain"]
            found += await self._select(query, replace(selection, until=until), after, limit - len(found), None)
            if len(found) == limit or until is None:
                return found
            after, stretch = until, 2 * stretch

    async def _page(self, query: str, selection: Selection, after: str, limit: int) -> Sequence[Row]:
        if selection.domains is None and selection.whole_list:
            return await self._family_page(query, selection, after, limit)
        if selection.domains is None:
            return await self._select(query, selection, after, limit, None)
        found: list[Row] = []
        for names in batched((domain for domain in selection.domains if domain > after), PAGE):
            found += await self._select(query, selection, after, limit - len(found), names)
            if len(found) == limit:
                break
        return found

    async def _select(
        self, query: str, selection: Selection, after: str, limit: int, names: Sequence[str] | None
    ) -> Sequence[Row]:
        where, values = _conditions(selection)
        source, scope = _in_order(selection) if names is None else _by_name(selection)
        values |= {"after": after, "limit": limit, "rows": json_text(domain_rows(names or ()))}
        clauses = {"source": source, "where": " AND ".join([scope, *where]), "order": "v.domain"}
        return await self._read(query, values, **clauses)


def _is_of_one_fault(selection: Selection) -> bool:
    return bool(selection.reason) and selection.outcome in ("partial", "failed")


def _in_order(selection: Selection) -> tuple[str, str]:
    if selection.whole_list:
        return "{family_visits}", "{of_member} AND v.domain > :after AND {is_latest_in_family}"
    if selection.job_id:
        index = "{by_state}" if _is_of_one_fault(selection) else "{by_job}"
        return f"visits v {index}", "v.tenant = :tenant AND v.job = :job AND v.domain > :after"
    return "domains v", "v.tenant = :tenant AND v.domain > :after"


def _by_name(selection: Selection) -> tuple[str, str]:
    if selection.whole_list:
        return "{each_row} {join_visits}", "v.job IN ({family_ids}) AND {is_latest_in_family}"
    return "{each_row} {join_visit}" if selection.job_id else "{each_row} {join_domain}", "true"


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
        matches, own = _has_verdict(*selection.verdict)
        where.append(f"(({matches}) OR length(v.verdicts) BETWEEN 1 AND {len(NAMES) - 1})")
        values |= own
    if selection.has_broken_sitemaps:
        where.append("coalesce(v.broken_sitemaps, 1) > 0")
    for number, label in enumerate(selection.labels):
        condition, own = _in_group(label, f"label{number}")
        where.append(condition)
        values |= own
    return where, values


def _has_verdict(position: int | None, letters: str) -> tuple[str, dict[str, Any]]:
    if not letters:
        return "v.verdicts = ''", {}
    if position is None:
        values = {f"letter{number}": letter for number, letter in enumerate(letters)}
        return " OR ".join(f"{{instr}}(v.verdicts, :{name}) > 0" for name in values), values
    has_letter = "v.verdicts <> '' AND {instr}(:letters, substr(v.verdicts, CAST(:position AS INTEGER), 1)) > 0"
    return has_letter, {"position": position + 1, "letters": letters}


def _in_group(label: Label, key: str) -> tuple[str, dict[str, Any]]:
    """Give the condition for a label, and its values. A group that a report's breakdown makes up counts as one."""
    name, value = label
    has_label, lacks_name = f"{{instr}}(v.labels, :{key}) > 0", f"{{instr}}(v.labels, :{key}_name) = 0"
    values: dict[str, Any] = {key: label_lines([label]), f"{key}_name": f"\n{name}="}
    if name == "rank" and (ranks := rank_range(value)):
        values[f"{key}_first"], values[f"{key}_last"] = ranks
        return f"({has_label} OR {{best_rank}} BETWEEN :{key}_first AND :{key}_last)", values
    if name == "tld":
        values[f"{key}_end"] = f".{value}:"
        values["colon"] = ":"
        has_ending = f"{{instr}}(v.domain || :colon, :{key}_end) > 0"
        return f"({has_label} OR ({lacks_name} AND {has_ending}))", values
    return f"({has_label} OR {lacks_name})" if value == NONE else has_label, values
