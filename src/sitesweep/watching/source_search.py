"""Finding sources as people ask for them, a stretch of the ledger at a time, so that no query is long."""

import unicodedata
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import dropwhile
from typing import Literal, NamedTuple
from urllib.parse import unquote

from sitesweep.contracts.jobs import Label
from sitesweep.contracts.sources import source_named
from sitesweep.contracts.watches import Health
from sitesweep.core.budget import Budget
from sitesweep.core.errors import BadOption
from sitesweep.formats.domains import unicode_name
from sitesweep.storage.ledger.sources import SourceFilter, SourceRow
from sitesweep.storage.tenant import Tenant
from sitesweep.watching.health import WORST_FIRST

SOURCES_AT_ONCE = 2000  # that one query looks through
FEW_DOMAINS = 2000  # that are late; so few are counted at once, and asked for by name

Standing = Literal[Health, "stopped"]


class SourceChoice(NamedTuple):
    search: str = ""  # a part of a name in any script, or a URL
    labels: Sequence[Label] = ()
    state: Standing | None = None  # without one, all that are watched


class Stretch(NamedTuple):
    rows: list[SourceRow]
    place: str | None  # where to go on from; None at the end


class StateCounts(NamedTuple):
    states: Mapping[Health, int]
    is_final: bool  # else they are as the last polls found them, and many of the healthy ones may be late

    def may_have(self, state: Standing) -> bool:
        is_uncounted = state == "stopped" or (state in ("late", "failing") and not self.is_final)
        return is_uncounted or state in self.states


async def state_counts(tenant: Tenant, *, may_take_long: bool = False) -> StateCounts:
    """Count the watched sources. Each late one has to be read for that, and all are late if no worker is running."""
    if may_take_long or len(await tenant.sources.late_domains(FEW_DOMAINS)) < FEW_DOMAINS:
        return StateCounts(await tenant.sources.counts(), is_final=True)
    return StateCounts(await tenant.sources.stored_counts(), is_final=False)


def readable_name(name: str) -> str:
    """Spell a source's name in its own script."""
    domain, slash, rest = name.partition("/")
    path = unquote(rest)
    is_plain = path.isprintable() and "\ufffd" not in path
    return unicode_name(domain) + slash + (path if is_plain else rest)


async def worst_first(
    tenant: Tenant, choice: SourceChoice, counts: StateCounts, place: str, limit: int, budget: Budget
) -> Stretch:
    """List up to `limit` sources, by state and then by name. Fewer if the budget runs out.

    `counts` spare the search for states that no source has. A place is a state and a name.
    """
    states: list[Standing] = [choice.state] if choice.state else list(WORST_FIRST)
    first, _, after = place.partition(" ")
    if first in states:
        states = list(dropwhile(lambda state: state != first, states))
    else:
        after = ""
    found: list[tuple[Standing, SourceRow]] = []
    for state in states:
        if counts.may_have(state):
            stretch = await by_name(tenant, choice._replace(state=state), after, limit + 1 - len(found), budget)
            found += ((state, row) for row in stretch.rows)
            if len(found) > limit:
                last_state, last = found[limit - 1]
                return Stretch([row for _, row in found[:limit]], f"{last_state} {last.name}")
            if stretch.place is not None:
                return Stretch([row for _, row in found], f"{state} {stretch.place}")
        after = ""
    return Stretch([row for _, row in found], None)


async def by_name(tenant: Tenant, choice: SourceChoice, after: str, limit: int, budget: Budget) -> Stretch:
    """List up to `limit` sources after the name `after`. Fewer if the budget runs out, but it always gets further."""
    part, found = _searched_for(choice.search), list[SourceRow]()
    # The ledger has names only in ASCII, so any other part is looked for here.
    wanted = await _quickest(tenant, SourceFilter(labels=choice.labels, search=part if part.isascii() else ""), choice)
    while True:
        is_few = wanted.domains is not None or (wanted.is_indexed and not (part or choice.labels))
        until = None if is_few else await tenant.sources.name_ahead(wanted, after, SOURCES_AT_ONCE)
        most = limit - len(found) if part.isascii() else SOURCES_AT_ONCE
        rows = await tenant.sources.chosen(wanted._replace(until=until), after, most)
        budget.spend()
        found += (row for row in rows if part.isascii() or part in readable_name(row.name).lower())
        if len(found) >= limit:
            return Stretch(found[:limit], found[limit - 1].name)
        onward = rows[-1].name if len(rows) == most else until
        if onward is None or budget.is_spent:
            return Stretch(found, onward)
        after = onward


async def _quickest(tenant: Tenant, wanted: SourceFilter, choice: SourceChoice) -> SourceFilter:
    """Add the state to a filter, with whatever spares the ledger a walk through the healthy sources."""
    if choice.state == "stopped":
        return wanted._replace(is_stopped=True)
    wanted = wanted._replace(state=choice.state)
    if choice.state == "failing":
        return wanted._replace(is_as_stored=not await tenant.sources.any_given_up())
    if choice.state == "late" and len(domains := await tenant.sources.late_domains(FEW_DOMAINS)) < FEW_DOMAINS:
        return wanted._replace(domains=domains)
    return wanted


def _searched_for(typed: str) -> str:
    """Give a part of a name. A URL is spelt as its source would be, and finds that with or without www."""
    text = unicodedata.normalize("NFKC", typed).strip()
    if "/" in text:
        with suppress(BadOption):
            return source_named(text).name.removeprefix("www.").lower()
    return text.lower()
