"""The consumer of polls: objects that never change, then one transaction that moves the pointer and appends events."""

import logging
from collections import defaultdict
from collections.abc import Sequence

import msgspec
from msgspec import structs

from sitesweep.contracts.messages import MAX_ATTEMPTS, PollMessage
from sitesweep.contracts.sites import Site
from sitesweep.contracts.watches import Schedule, SiteHistory, WatchState
from sitesweep.core import clock
from sitesweep.core.batches import Batches, grouped
from sitesweep.core.errors import Damaged, Outage, TooNew
from sitesweep.core.logs import event, log
from sitesweep.fetch.resources import ProcessResources, VisitResources
from sitesweep.storage.archive.polls import PollWriter, is_dispensable
from sitesweep.storage.ledger.deployment import expected_store
from sitesweep.storage.ledger.locks import WATCH_LIST
from sitesweep.storage.ledger.results import lines
from sitesweep.storage.ledger.watch_list import PollEnd, Watch
from sitesweep.storage.tenant import Services, Tenant
from sitesweep.watching.event_log import events_between, urls_told_since
from sitesweep.watching.heartbeat import Key, PollHeartbeat
from sitesweep.watching.poll import Poll
from sitesweep.watching.source_trees import Shards
from sitesweep.watching.sources import DomainSources, site_options


class _Overtaken(Exception):
    """What a poll needed is gone, because the domain has been forgotten or a rival has cleaned up."""


class Polls:
    def __init__(self, services: Services, resources: ProcessResources, linger: float) -> None:
        self._services, self._resources = services, resources
        self._reading = Batches(self._read_watches)
        self._heartbeat = PollHeartbeat(services)
        self.committing = Batches(self._commit, linger)

    async def consume(self, message: PollMessage) -> None:
        key = message.tenant_id, message.domain
        if not (found := (await self._reading.add(key)).get(key)):
            return
        tenant, watch = found
        try:
            with self._heartbeat.during_poll(key):
                poll, end = await self._poll(tenant, watch, message.trace_id)
        except _Overtaken:
            return
        except (Outage, TooNew, OSError):
            raise
        except Exception:
            if message.attempt >= MAX_ATTEMPTS:  # it becomes a dead letter, and the watch must say so and go on
                await self.committing.add((tenant.id, _after_our_fault(watch)))
            raise
        if end.watch == watch and not (watch.sends or end.sources):
            return  # a duplicate, with nothing due
        if not any(each is end for each in await self.committing.add((tenant.id, end))):
            await _withdraw(tenant, watch.domain, poll.writer)
        elif log.isEnabledFor(logging.INFO):
            event("domain polled", state=end.watch.state, files=poll.answers, newUrls=poll.log.news)

    async def _poll(self, tenant: Tenant, watch: Watch, trace_id: str) -> tuple[Poll, PollEnd]:
        """Run a poll. Each time that it meets a damaged object, run it again without that.

        If the ledger names no state, or one that has gone, as after a restore, it goes on from the store's newest.
        """
        archive, head = tenant.archive.watches, watch.head
        lost = msgspec.json.decode(watch.schedule, type=Schedule).lost
        writers: list[PollWriter] = []
        found = None
        while True:
            try:
                if not found and not (head and all(map(is_dispensable, lost))):
                    found = await archive.newest_state(watch.domain)
                    if found and found.poll_id != head:
                        watch, lost = structs.replace(watch, head=found.poll_id, schedule="{}"), []
                if found and not lost:
                    lost = await archive.missing_bodies(found)
                begins_anew = not all(map(is_dispensable, lost))
                stored, schedule = _first_state(tenant, watch) if begins_anew else await last_state(tenant, watch)
                sources = DomainSources(tenant, watch)
                planned = await _with_sources(tenant, watch, sources, stored, set(lost))
                if stored.poll_id == "":
                    stored.history.options = planned.watch_options().options
                with VisitResources(self._resources) as resources:
                    poll = Poll(tenant, resources, planned, sources, stored, schedule, set(lost))
                    poll.site.must_be_stored = found is not None  # so that the ledger gets its row
                    writers.append(poll.writer)
                    # A new ledger has lost its readers' places too, and they would be given a month of events again.
                    if found and (head or not (await expected_store(self._services.database)).needs_repair):
                        poll.log.rows += await events_between(archive, head, found)
                    if found and head:  # it may be older than the damaged one
                        await poll.site_tree.new_urls.note_told(await urls_told_since(archive, found, head))
                    return poll, await poll.run(trace_id, "damaged" if begins_anew else None)
            except Damaged as error:
                current = (await tenant.watches.named([watch.domain])).get(watch.domain)
                if current is None or current.version != watch.version:
                    for writer in writers:
                        await _withdraw(tenant, watch.domain, writer)
                    raise _Overtaken from None
                if error.key in lost:
                    raise
                log.warning("%s is damaged (%s), so the poll does without it", error.key, error.args[1])
                lost.append(error.key)

    async def _read_watches(self, keys: Sequence[Key]) -> dict[Key, tuple[Tenant, Watch]]:
        """Give those that are being watched."""
        found = {}
        for tenant_id, own in grouped(keys, lambda key: key[0]).items():
            tenant = self._services.tenant(tenant_id)
            for domain, watch in (await tenant.watches.named([domain for _, domain in own])).items():
                if watch.next_poll_at is not None:
                    found[tenant_id, domain] = tenant, watch
        return found

    async def _commit(self, ends: Sequence[tuple[str, PollEnd]]) -> list[PollEnd]:
        """Gives those that stand. Of several for one domain, only the first that read its latest version is tried."""
        by_tenant: defaultdict[str, dict[str, PollEnd]] = defaultdict(dict)
        for tenant_id, end in sorted(ends, key=lambda each: -each[1].watch.version):
            by_tenant[tenant_id].setdefault(end.watch.domain, end)
        committed = []
        for tenant_id, own in by_tenant.items():
            tenant = self._services.tenant(tenant_id)
            if any(end.result or end.events for end in own.values()):
                await tenant.store.sync()
            committed += [own[domain] for domain in await tenant.watches.finish_polls(list(own.values()))]
        return committed


async def _with_sources(
    tenant: Tenant, watch: Watch, sources: DomainSources, stored: WatchState, damaged: set[str]
) -> Watch:
    """Give the watch with what follows from its sources, if the list has changed or the ledger has been restored."""
    is_restored = watch.head is not None and watch.schedule == "{}"
    if watch.source_count and not is_restored:
        return watch
    everyone, shards = await sources.all(), Shards(tenant.archive.watches, stored, damaged)
    for source in everyone if is_restored else ():
        if source.has_tree and (tree := await shards.tree_of(source.name)):
            source.section = tree.history.section
    if not everyone:
        return watch
    options = msgspec.json.encode(site_options([each.current_row() for each in everyone])).decode()
    seeds = lines(url for each in everyone if not each.source.url for url in each.source.files)
    return structs.replace(watch, options=options, seeds=seeds, source_count=len(everyone))


async def _withdraw(tenant: Tenant, domain: str, writer: PollWriter) -> None:
    """Remove what a poll wrote that will not stand, unless a first poll may have taken it up."""
    current = (await tenant.watches.named([domain])).get(domain)
    if current is None:
        async with tenant.locks.holding(WATCH_LIST):  # so that no new watch begins meanwhile
            if not await tenant.watches.named([domain]):
                await writer.withdraw(None)
    elif current.head:
        await writer.withdraw(current.head)


async def last_state(tenant: Tenant, watch: Watch) -> tuple[WatchState, Schedule]:
    if watch.head is None:
        return _first_state(tenant, watch)
    schedule = structs.replace(msgspec.json.decode(watch.schedule, type=Schedule), lost=[])
    return await tenant.archive.watches.state(watch.domain, watch.head), schedule


def _first_state(tenant: Tenant, watch: Watch) -> tuple[WatchState, Schedule]:
    history = SiteHistory(began_at=clock.unix_time(), options=watch.watch_options().options)
    return WatchState(domain=watch.domain, tenant_id=tenant.id, site=Site(), history=history), Schedule()


def _after_our_fault(watch: Watch) -> PollEnd:
    failures, options = watch.failures_in_a_row + 1, watch.watch_options()
    again = clock.now_ms() + int(1000 * min(options.every * 2 ** min(failures, 30), options.max_every))
    changes = {"state": "failing", "reason": "dead-letter", "failures_in_a_row": failures, "next_poll_at": again}
    return PollEnd(structs.replace(watch, **changes), again)
