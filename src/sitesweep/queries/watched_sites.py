"""The watched sites for people to read: the unhealthy ones first, each with its activity."""

from collections.abc import Sequence
from typing import NamedTuple

from sitesweep import clock
from sitesweep.contracts.jobs import Label
from sitesweep.contracts.watches import DAY, Health
from sitesweep.ledger.watches import Watch, WatchFilter
from sitesweep.queries.search import Search
from sitesweep.tenant import Tenant

WORST_FIRST: Sequence[Health] = ("failing", "moved", "empty", "stale", "unknown", "healthy")
STRETCH = 1000  # rows of the ledger
ACTIVITY_DAYS = 14


class Site(NamedTuple):
    watch: Watch
    activity: list[int]  # the new URLs of each day that the feed keeps, the oldest first


class Sites(NamedTuple):
    sites: list[Site]
    place: str | None  # where to go on from, as a state and a name; None at the end


async def watched_sites(
    tenant: Tenant,
    state: Health | None,
    search: Search,
    labels: Sequence[Label],
    place: str,
    limit: int,
    seconds: float,
) -> Sites:
    """Up to `limit`, and fewer if the time runs out first."""
    started, steps, found = clock.monotonic(), 0, list[Watch]()
    first, _, after = place.partition(" ")
    states = [each for each in WORST_FIRST if state in (None, each)]
    states = states[states.index(first) :] if first in states else states
    while states and len(found) <= limit:
        until = await tenant.watches.name_ahead(states[0], after, STRETCH)
        page = await tenant.watches.chosen(
            WatchFilter(None, labels, states[0], None, search.part, until), after, limit + 1
        )
        found += (each for each in page if search.matches(each.domain))
        after = page[-1].domain if len(page) > limit else until or ""
        states, steps = states if after else states[1:], steps + 1
        if after and (clock.monotonic() - started > seconds or tenant.settings.slice_is_over(started, steps)):
            break
    rest = (
        f"{found[limit - 1].state} {found[limit - 1].domain}"
        if len(found) > limit
        else states and f"{states[0]} {after}"
    )
    return Sites([await with_activity(tenant, each) for each in found[:limit]], rest or None)


async def with_activity(tenant: Tenant, watch: Watch) -> Site:
    days = max(1, min(ACTIVITY_DAYS, int(tenant.settings.event_days or ACTIVITY_DAYS)))
    if watch.last_new_url_at is None:
        return Site(watch, [0] * days)
    end_of_today = (clock.now_ms() // (DAY * 1000) + 1) * DAY * 1000 - 1
    return Site(watch, await tenant.feed.activity(watch.domain, end_of_today, DAY * 1000, days))
