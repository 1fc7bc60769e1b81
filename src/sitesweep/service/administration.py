"""Running a deployment: tokens, health, metrics, and removing data."""

import asyncio
import dataclasses
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import accumulate
from typing import Annotated, get_args

from msgspec import Meta, Struct

from sitesweep.answers.feed import feed_consumers
from sitesweep.answers.views import domain_named
from sitesweep.answers.workers import Workers, check_health, workers_of
from sitesweep.contracts import watches
from sitesweep.contracts.ids import Line
from sitesweep.contracts.messages import QUEUES
from sitesweep.core.errors import NotFound, Notice, Outage, Refused
from sitesweep.core.settings import KEPT_SWEEPS
from sitesweep.maintenance import prune as pruning
from sitesweep.maintenance.forget import forget
from sitesweep.maintenance.prune import Pruned
from sitesweep.service.migration_runs import prune_runs
from sitesweep.service.operations import (
    Client,
    Cursor,
    Download,
    Limit,
    LocalClient,
    Page,
    cursor_at,
    key_at,
    operation,
    page_among,
)
from sitesweep.storage.ledger.tokens import NewToken, Token, find_token, token_hash
from sitesweep.storage.tenant import Tenant
from sitesweep.sweeps.committing import BUCKETS_MS
from sitesweep.watching.webhooks.status import webhook_statuses

READY_SECONDS = 3
PRUNE_SECONDS = 25  # of one request; proxies end one that is silent for much longer


class Health(Struct):
    status: str


class PruneStep(Pruned, rename="camel"):
    next_cursor: str | None = None  # null once all is done


@operation("GET", "/tokens")
async def list_tokens(client: LocalClient, limit: Limit = 100, cursor: Cursor = "") -> Page[Token]:
    """The tenant's tokens, without their secrets."""
    return page_among(await client.tenant.tokens.all(), limit, cursor, lambda token: token.id)


@operation("POST", "/tokens", status=201)
async def create_token(client: LocalClient, name: Line = "", read_only: bool = False) -> NewToken:
    """Make a token for this tenant. Its secret is shown only here."""
    return await client.tenant.tokens.create(name, read_only=read_only)


@operation("DELETE", "/tokens/{id}", status=204)
async def revoke_token(client: LocalClient, id: str) -> None:
    """Revoke a token at once."""
    if not (id.isprintable() and await client.tenant.tokens.revoke(id)):
        raise NotFound("no-such-token", tenant=client.tenant.id)


async def revoke_whole_token(client: LocalClient, secret: str) -> str | None:
    """Revoke it whichever tenant's it is, and give that tenant. Only for callers that may act for every tenant."""
    token = await find_token(client.services.database, token_hash(secret))
    if token:
        await client.services.tenant(token.tenant_id).tokens.revoke(token.id)
    return token.tenant_id if token else None


@operation("GET", "/healthz", public=True)
async def health(client: LocalClient) -> Health:
    """The process is up."""
    return Health("ok")


@operation("GET", "/readyz", public=True)
async def readiness(client: LocalClient) -> Health:
    """The ledger and the store take writes, and the queue answers (503 if not). It needs no worker."""
    try:
        await asyncio.wait_for(check_health(client.services), READY_SECONDS)
    except TimeoutError:
        raise Outage(f"not ready: the check took over {READY_SECONDS} s") from None
    return Health("ready")


@operation("GET", "/workers")
async def workers(client: LocalClient) -> Workers:
    """Whether workers are running for this tenant, and why they have paused."""
    return await workers_of(client.tenant)


@operation("GET", "/metrics", media_types=("text/plain",))
async def metrics(client: LocalClient) -> Download:
    """Prometheus metrics for the token's tenant."""
    return Download(await _exposition(client.tenant), "text/plain; version=0.0.4")


@operation("DELETE", "/domains/{domain}", status=204)
async def forget_domain(client: LocalClient, domain: str) -> None:
    """Remove all that is stored of a domain (409 while a running job has yet to finish it)."""
    await forget(client.tenant, domain_named(domain))


async def forget_each(client: Client, names: Iterable[str]) -> list[Notice]:
    """Forget all that can be. Gives why each of the others could not."""
    refusals = []
    for name in names:
        try:
            await forget_domain(client, name)
        except Refused as error:
            refusals.append(error.notice)
    return refusals


@operation("POST", "/prune")
async def prune_step(
    client: LocalClient,
    keep: Annotated[int, Meta(ge=1)] | None = None,
    exports: bool = False,
    dry_run: bool = False,
    cursor: Cursor = "",
) -> PruneStep:
    """Remove older sweeps, or the files of exports, or with `keep` both. Repeat with the cursor until it is null."""
    settings, step = client.services.settings, PruneStep()
    settings = dataclasses.replace(settings, slice_seconds=min(settings.slice_seconds or PRUNE_SECONDS, PRUNE_SECONDS))
    tenant = dataclasses.replace(client.services, settings=settings).tenant(client.tenant.id)
    if keep or not exports:
        after = await pruning.prune(tenant, keep or KEPT_SWEEPS, step, after=key_at(cursor), dry_run=dry_run)
        step.next_cursor = None if after is None else cursor_at(after)
    if exports and step.next_cursor is None:
        await pruning.prune_exports(tenant, step, dry_run=dry_run)
        await prune_runs(tenant, step, dry_run=dry_run)
    return step


async def prune(client: Client, keep: int | None = None, *, exports: bool = False, dry_run: bool = False) -> Pruned:
    """Take all the steps, and add up what they removed."""
    totals = dict.fromkeys(Pruned.__struct_fields__, 0)
    cursor: str | None = ""
    while cursor is not None:
        step = await prune_step(client, keep, exports, dry_run, cursor)
        totals = {name: number + getattr(step, name) for name, number in totals.items()}
        cursor = step.next_cursor
    return Pruned(**totals)


async def _exposition(tenant: Tenant) -> str:
    """Write the metrics. Counters live in the ledger, so that one scrape covers every worker on every runtime."""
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
    """Count the workers, with no sample where their number is unknown."""
    workers = await workers_of(tenant)
    counts = {"working": workers.working, "paused": workers.paused}
    return [
        *_header("workers", "gauge", "Worker processes that are alive."),
        *_samples("workers", "state", {state: number for state, number in counts.items() if number is not None}),
    ]


async def _webhook_lines(tenant: Tenant) -> list[str]:
    hooks, lines = await webhook_statuses(tenant), list[str]()
    for name, purpose in {
        "lag_events": "Events that a webhook's filter wants, and that it has yet to deliver.",
        "lag_seconds": "Age of the oldest of those.",
        "lag_is_exact": "0 if not all of them were counted, so that there may be more.",
        "failures_in_a_row": "Failed attempts since its last delivery.",
        "expired_events": "Events that expired before it had delivered or passed over them.",
        "disabled": "1 from an answer of 410 until a test gets through.",
    }.items():
        lines += _header(f"webhook_{name}", "gauge", purpose)
        lines += _samples(f"webhook_{name}", "webhook", {hook.id: getattr(hook, name) for hook in hooks})
    lines += _header(
        "webhook_test_failed", "gauge", "1 if the latest attempt was a test that failed, and no delivery is failing."
    )
    lines += _samples("webhook_test_failed", "webhook", {hook.id: int(hook.state == "test-failed") for hook in hooks})
    return lines


async def _watch_lines(tenant: Tenant) -> list[str]:
    counts = await tenant.watches.counts()
    states = dict.fromkeys(get_args(watches.Health), 0) | {each.state: each.domains for each in counts}
    return [
        *_header("watches", "gauge", "Watched domains."),
        *_samples("watches", "state", states),
        *_header("sources", "gauge", "Watched sources."),
        *_samples("sources", "state", dict.fromkeys(states, 0) | await tenant.sources.counts()),
        *_header("polls_overdue", "gauge", "Watched domains whose poll was due over a minute ago."),
        f"sitesweep_polls_overdue {sum(each.overdue for each in counts)}",
        *_header("consumer_lag_events", "gauge", "Events after a consumer's position, whatever its filters."),
        *_samples("consumer_lag_events", "consumer", {each.name: each.lag for each in await feed_consumers(tenant)}),
    ]


def _header(name: str, kind: str, purpose: str) -> tuple[str, str]:
    return f"# HELP sitesweep_{name} {purpose}", f"# TYPE sitesweep_{name} {kind}"


def _samples(name: str, label: str, values: dict[str, float] | dict[str, int]) -> Iterator[str]:
    return (f'sitesweep_{name}{{{label}="{key}"}} {round(value, 3)}' for key, value in values.items())
