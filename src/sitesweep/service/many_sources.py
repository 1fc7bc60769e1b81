"""Changing, stopping or restarting all the sources that a filter finds, in steps that one request has time for."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from sitesweep.contracts.watches import MOST_AT_ONCE
from sitesweep.core.budget import Budget
from sitesweep.core.errors import Refused
from sitesweep.service.operations import LocalClient
from sitesweep.service.sources import Edit, change, check_edit, check_new_pace
from sitesweep.watching import watch_list
from sitesweep.watching.source_search import SourceChoice, by_name, state_counts

TRIPS_OF_A_BATCH = 12  # to the ledger and the store, roughly

Deed = Edit | Literal["stop", "restart"]


class Tally(NamedTuple):
    done: int = 0
    left_alone: int = 0  # since they were so already
    missing: int = 0  # not changed, since they are not watched
    place: str | None = None  # the name to go on after; None at the end

    def plus(self, other: "Tally") -> "Tally":
        return Tally(
            self.done + other.done, self.left_alone + other.left_alone, self.missing + other.missing, other.place
        )


async def apply_to_named(client: LocalClient, deed: Deed, names: Sequence[str]) -> Tally:
    """Act on up to `MOST_AT_ONCE` sources."""
    names = list(dict.fromkeys(names))
    if isinstance(deed, Edit):
        check_edit(deed)
        check_new_pace(client, deed)
        # `change` would take a row that names no watched source for another spelling of one that does.
        watched = [name for name, row in (await client.tenant.sources.named(names)).items() if row.is_watched]
        edited = await change(client, watched, deed)
        return Tally(len(edited.changed), len(edited.unchanged), len(names) - len(edited.changed + edited.unchanged))
    act = watch_list.stop_sources if deed == "stop" else watch_list.restart_sources
    done = await act(client.tenant, names)
    return Tally(len(done), len(names) - len(done))


async def apply_to_matches(client: LocalClient, deed: Deed, choice: SourceChoice, after: str, budget: Budget) -> Tally:
    """Act on the matches after the name `after`, until the budget is spent.

    They are taken in the order of their names, so none is missed or met twice when the deed changes what matches.
    """
    tally = Tally(place=after)
    while tally.place is not None:
        stretch = await by_name(client.tenant, choice, tally.place, MOST_AT_ONCE, budget)
        try:
            step = await apply_to_named(client, deed, [row.name for row in stretch.rows])
        except Refused:  # as when a source has no room for more patterns
            if tally.place == after:
                raise
            break  # the caller first learns what has been done, and meets the refusal when it goes on
        tally = tally.plus(step._replace(place=stretch.place))
        budget.spend(TRIPS_OF_A_BATCH)
        if budget.is_spent:
            break
    return tally


async def count_matches(client: LocalClient, choice: SourceChoice, after: str, budget: Budget) -> Tally:
    """Count the matches after the name `after`, until the budget is spent."""
    if not (choice.search or choice.labels or choice.state == "stopped" or after):
        counts = await state_counts(client.tenant)
        if counts.is_final or choice.state is None:
            return Tally(sum(number for state, number in counts.states.items() if choice.state in (None, state)))
    tally = Tally(place=after)
    while tally.place is not None:
        stretch = await by_name(client.tenant, choice, tally.place, MOST_AT_ONCE, budget)
        tally = tally.plus(Tally(len(stretch.rows), place=stretch.place))
        if budget.is_spent:
            break
    return tally
