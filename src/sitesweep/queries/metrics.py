"""Prometheus metrics. Counters live in the ledger, so that one scrape covers every worker on every runtime."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import accumulate
from typing import get_args

from sitesweep.contracts.messages import QUEUES
from sitesweep.contracts.records import Record
from sitesweep.contracts.watches import Health
from sitesweep.queries.feed import feed_consumers
from sitesweep.queries.webhooks import list_webhooks
from sitesweep.queries.workers import workers_of
from sitesweep.tenant import Tenant

BUCKETS_MS = (50, 100, 250, 500, 1000, 2500, 5000, 15_000, 60_000)


def tally(records: Iterable[Record]) -> Counter[str]:
    counts: Counter[str] = Counter()
    for record in records:
        counts[f"outcome {record.outcome}"] += 1
        for fetch in () if record.imported else record.fetches():
            if fetch.status or fetch.milliseconds:
                counts[f"bucket {bisect_left(BUCKETS_MS, fetch.milliseconds)}"] += 1
                counts["fetch ms"] += fetch.milliseconds
            if fetch.attempts > 1:
                counts["fetch retries"] += fetch.attempts - 1
    return counts


async def exposition(tenant: Tenant) -> str:
    counters = Counter(await tenant.visits.counters())
    letters = await tenant.dead_letters.counts()
    depths = {queue: depth for queue in QUEUES if (depth := await tenant.queue.depth(queue))}
    outcomes = {outcome: counters[f"outcome {outcome}"] for outcome in ("ok", "partial", "failed")}
    bounds = [*(f"{bound / 1000:g}" for bound in BUCKETS_MS), "+Inf"]
    fetches = list(accumulate(counters[f"bucket {number}"] for number in range(len(bounds))))
    lines = [
        *_header("queue_messages", "gauge", "Messages ready, delayed or being worked on, of all tenants."),
        *_samples("queue_messages", "queue", {queue: depth.messages for queue, depth in depths.items()}),
        *_header("queue_oldest_seconds", "gauge", "Age of the oldest message, of all tenants."),
        *_samples("queue_oldest_seconds", "queue", {queue: depth.oldest_seconds for queue, depth in depths.items()}),
        *_header("domains_total", "counter", "Domains collected."),
        *_samples("domains_total", "outcome", outcomes),
        *_header("fetch_seconds", "histogram", "Time of each file's last request."),
        *_samples("fetch_seconds_bucket", "le", dict(zip(bounds, fetches, strict=True))),
        f"sitesweep_fetch_seconds_sum {counters['fetch ms'] / 1000}",
        f"sitesweep_fetch_seconds_count {fetches[-1]}",
        *_header("fetch_retries_total", "counter", "Requests repeated after a site's passing fault."),
        f"sitesweep_fetch_retries_total {counters['fetch retries']}",
        *_header("message_retries_total", "counter", "Messages tried again after a fault of ours."),
        *_samples("message_retries_total", "queue", {queue: counters[f"retries {queue}"] for queue in QUEUES}),
        *_header("dead_letters", "gauge", "Dead letters that wait for a replay or a purge."),
        *_samples("dead_letters", "queue", {queue: letters.get(queue, 0) for queue in QUEUES}),
        *await _watch_lines(tenant),
        *await _webhook_lines(tenant),
        *await _worker_lines(tenant),
    ]
    return "\n".join(lines) + "\n"


async def _worker_lines(tenant: Tenant) -> list[str]:
    """No sample is given where the number is unknown."""
    workers = await workers_of(tenant)
    counts = {"working": workers.working, "paused": workers.paused}
    return [
        *_header("workers", "gauge", "Worker processes that are alive."),
        *_samples("workers", "state", {state: number for state, number in counts.items() if number is not None}),
    ]


async def _webhook_lines(tenant: Tenant) -> list[str]:
    hooks, lines = await list_webhooks(tenant), list[str]()
    for name, purpose in {
        "lag_events": "Events that a webhook has yet to deliver or pass over.",
        "lag_seconds": "Age of the oldest of those.",
        "failures_in_a_row": "Failed attempts since its last delivery.",
        "expired_events": "Events that expired before it had delivered or passed over them.",
    }.items():
        lines += _header(f"webhook_{name}", "gauge", purpose)
        lines += _samples(f"webhook_{name}", "webhook", {hook.id: getattr(hook, name) for hook in hooks})
    return lines


async def _watch_lines(tenant: Tenant) -> list[str]:
    counts = await tenant.watches.counts()
    states = dict.fromkeys(get_args(Health), 0) | {each.state: each.domains for each in counts}
    return [
        *_header("watches", "gauge", "Watched domains."),
        *_samples("watches", "state", states),
        *_header("polls_overdue", "gauge", "Watched domains whose poll was due over a minute ago."),
        f"sitesweep_polls_overdue {sum(each.overdue for each in counts)}",
        *_header("consumer_lag_events", "gauge", "Events after a consumer's position, whatever its filters."),
        *_samples("consumer_lag_events", "consumer", {each.name: each.lag for each in await feed_consumers(tenant)}),
    ]


def _header(name: str, kind: str, purpose: str) -> tuple[str, str]:
    return f"# HELP sitesweep_{name} {purpose}", f"# TYPE sitesweep_{name} {kind}"


def _samples(name: str, label: str, values: dict[str, float] | dict[str, int]) -> Iterator[str]:
    return (f'sitesweep_{name}{{{label}="{key}"}} {round(value, 3)}' for key, value in values.items())
