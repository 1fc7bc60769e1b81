"""Removing all that is known of a domain."""

from sitesweep.contracts import keys
from sitesweep.contracts.jobs import ForgottenVisit, Listing
from sitesweep.contracts.sources import WatchListChange
from sitesweep.core import clock
from sitesweep.core.errors import Conflict, NotFound
from sitesweep.storage.ledger.locks import WATCH_LIST, Lock
from sitesweep.storage.tenant import Tenant
from sitesweep.watching.watch_list import note_change


async def forget(tenant: Tenant, domain: str) -> None:
    """Remove the domain's watch, events, results, records, bodies and migrations. After a crash, call it again."""
    # With the watch list, so that no new watch's first poll begins among what is being removed.
    async with tenant.locks.holding(domain, WATCH_LIST) as lock:
        await _forget(tenant, domain, lock)


async def _forget(tenant: Tenant, domain: str, lock: Lock) -> None:
    every_visit = await tenant.visits.of([domain])
    visits = [visit for visit in every_visit if not visit.is_removed]
    for visit in visits:
        if visit.is_awaited:  # that visit may be relying on the stored bodies
            raise Conflict("domain-busy", job=visit.job_id, domain=domain)
    was_watched = bool(await tenant.watches.named([domain]))
    if was_watched:
        await note_change(tenant, WatchListChange(action="forget", at=clock.now(), domains=[Listing(domain)]))
        await tenant.watches.forget(domain)
    await tenant.webhooks.forget(domain)
    # The jobs' parts never change, so without these a rebuild would take the domain for unfinished.
    for visit in visits:
        note = ForgottenVisit(domain=domain, state=visit.state, url_count=visit.url_count)
        await tenant.save(keys.forgotten_visit(visit.job_id, domain), note)
    await tenant.store.sync()
    await lock.confirm()
    # The ledger goes first, so that a reader who misses an object finds that it is no longer wanted.
    await tenant.visits.forget(visits)
    await tenant.store.delete(
        [key(visit.job_id, domain) for visit in every_visit for key in (keys.paused_visit, keys.new_urls)]
    )
    await tenant.remove_folder(keys.migrations(domain))
    await lock.confirm()
    was_stored = await tenant.archive.remover.remove_domain(domain)
    await tenant.visits.remove([(domain, visit.job_id) for visit in every_visit if visit.state == "pruned"])
    if not (was_stored or visits or was_watched):
        raise NotFound("not-collected/forget", domain=domain)
