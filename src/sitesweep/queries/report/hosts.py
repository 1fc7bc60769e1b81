"""Counting each `final_host` once."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace

from sitesweep.collect.target import twin_of
from sitesweep.errors import TooLarge
from sitesweep.ledger.results import Result, Selection
from sitesweep.seen import Seen
from sitesweep.tenant import Tenant

MAX_SAVED_HOSTS = 500_000

Counted = Callable[[Sequence[Result]], Awaitable[set[str]]]


class Hosts:
    """A host counts under its own name if that is among the results, else under its twin's, else under the first."""

    def __init__(self, tenant: Tenant, selection: Selection, saved: list[str] | None) -> None:
        """A count that may pause keeps the hosts of that last kind in `saved`."""
        self._tenant, self._selection, self._saved, self._seen = tenant, selection, saved, Seen()
        self._seen.add(saved or ())
        self._fresh: list[str] = []

    async def repeats(self, page: Sequence[Result], counted: Counted | None) -> set[str]:
        """Give the domains whose host counts under another. It remembers nothing of the page before `keep`.

        `counted` tells which of some results count at all, if not all do.
        """
        moved = {each.domain: each.final_host for each in page if each.final_host and each.final_host != each.domain}
        names = sorted({name for host in moved.values() for name in (host, twin_of(host)) if name})
        found = await self._tenant.results.page(replace(self._selection, domains=names), limit=len(names))
        if counted:
            members = await counted(found)
            found = [each for each in found if each.domain in members]
        owners = {each.final_host: each.domain for each in found if twin_of(each.domain) == each.final_host}
        owners |= {each.final_host: each.domain for each in found if each.domain == each.final_host}
        firsts = {host: domain for domain, host in reversed(moved.items()) if host not in owners}
        self._fresh = [host for host in firsts if host not in self._seen]
        owners |= {host: firsts[host] for host in self._fresh}
        return {domain for domain, host in moved.items() if owners.get(host) != domain}

    def keep(self) -> None:
        self._seen.add(self._fresh)
        if self._saved is not None:
            self._saved += self._fresh
            if len(self._saved) > MAX_SAVED_HOSTS:
                raise TooLarge(f"the domains lead to over {MAX_SAVED_HOSTS:,} unlisted hosts; count without a server")
