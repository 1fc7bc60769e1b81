"""The labels that there are to choose from.

The ledger has no index of labels, since D1 would bill its rows for each domain of each sweep. So all rows are read. A
few thousand take one call. More take several, and the store keeps the place between them, and then the finished list.
"""

import asyncio
from contextlib import suppress
from typing import NamedTuple

from sitesweep.contracts import keys
from sitesweep.contracts.reports import LabelCache, LabelList
from sitesweep.core import clock
from sitesweep.core.budget import Budget
from sitesweep.core.errors import Damaged, TooNew
from sitesweep.formats.ranks import rank_bands
from sitesweep.storage.ledger.labels import Labelled
from sitesweep.storage.ledger.results import items_of
from sitesweep.storage.tenant import Tenant

MAX_NAMES, MAX_VALUES = 20, 500
STRETCH = 3000  # rows of the ledger
# A finished list serves until labels are given, but only this long, or this many times as long as its reading took.
FRESH_MS, FRESH_READINGS = 30_000, 20


class KnownLabels(NamedTuple):
    labels: LabelList
    is_reading: bool  # they are those found so far, or those of an earlier reading


async def known_labels(tenant: Tenant, labelled: Labelled, seconds: float) -> KnownLabels:
    """Read labels for about this long. A longer reading goes on with the next call."""
    budget, first = Budget(tenant.settings, seconds=seconds), LabelList()
    if await _read_stretch(tenant, labelled, first):
        return KnownLabels(first, is_reading=False)
    key, cache = keys.report_cache(f"labels {labelled.of} {labelled.job_id}"), LabelCache()
    with suppress(Damaged, TooNew):
        cache = await tenant.load(key, LabelCache) or cache
    first.stamp = await _stamp(tenant, labelled)
    if cache.done and cache.done.stamp == first.stamp and _is_fresh(cache.done):
        return KnownLabels(cache.done, is_reading=False)
    reading = cache.under_way = cache.under_way or first
    while not await _read_stretch(tenant, labelled, reading):
        budget.spend(2)
        if budget.is_spent:
            await tenant.save(key, cache)
            return KnownLabels(cache.done or reading, is_reading=True)
        await asyncio.sleep(0)
    if cache.done or reading is not first:  # else one call can do it, and each gives the labels of that moment
        await tenant.save(key, LabelCache(done=reading))
    return KnownLabels(reading, is_reading=False)


async def _stamp(tenant: Tenant, labelled: Labelled) -> str:
    """Give what changes when someone gives labels: by a change of the watch list, or by a list that is being swept."""
    if labelled.job_id:
        job = await tenant.jobs.get(labelled.job_id)
        return str(job and job.domains.total)
    sweeps = await tenant.jobs.newest(1, sweeps_only=True) if labelled.of == "domains" else []
    return str([await tenant.watches.last_stamp(), *((job.job_id, job.domains.total) for job in sweeps)])


def _is_fresh(labels: LabelList) -> bool:
    return 0 <= clock.now_ms() - labels.read_at < max(FRESH_MS, FRESH_READINGS * labels.took_ms)


async def _read_stretch(tenant: Tenant, labelled: Labelled, labels: LabelList) -> bool:
    """Add the labels of the next rows, and give whether those were the last."""
    started = clock.now_ms()
    texts, until = await tenant.labels.stretch(labelled, labels.after, STRETCH)
    met: dict[str, list[str]] = {}
    for item in items_of("".join(texts)):
        name, _, value = item.partition("=")
        met.setdefault(name, []).append(value)
    if "rank" in met and labelled.of == "domains":  # they can be chosen by a range of ranks, which sources cannot
        bands = rank_bands([rank] for rank in met["rank"])
        met["rank"] = [band or rank for band, rank in zip(bands, met["rank"], strict=True)]
    for name, values in met.items():
        _add(labels, name, values)
    labels.after, labels.read_at = until or "", clock.now_ms()
    labels.took_ms += labels.read_at - started
    return until is None


def _add(labels: LabelList, name: str, values: list[str]) -> None:
    if name not in labels.values and len(labels.values) == MAX_NAMES:
        labels.has_more_names = True
    elif name not in labels.cut:
        known = list(dict.fromkeys([*labels.values.get(name, ()), *values]))
        labels.values[name] = known[:MAX_VALUES]
        if len(known) > MAX_VALUES:
            labels.cut.append(name)
