"""How each webhook is doing: the events that it is owed, and a state that is never better than what is known."""

import math
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime

import msgspec

from sitesweep.answers.feed import EventReader
from sitesweep.contracts.events import Webhook, WebhookBody, WebhookState, default_webhook_name
from sitesweep.contracts.ids import from_ms, to_ms
from sitesweep.core import clock
from sitesweep.core.budget import Budget
from sitesweep.core.errors import Damaged, Outage
from sitesweep.formats.urls import target_of
from sitesweep.storage.ledger.feed import EventBatchRow
from sitesweep.storage.ledger.webhooks import NEVER, HookRow
from sitesweep.storage.tenant import Tenant
from sitesweep.watching.webhooks.batches import filter_of

SECONDS = 1.0  # for counting the lag of all of a tenant's webhooks
LEAST_STEPS, LEAST_EVENTS = 3, 500  # that are counted for each, however short the time
BATCHES_AT_ONCE = 200
BEHIND_SECONDS = 300  # a Worker delivers only once a minute


@dataclass
class _Lag:
    events: int = 0
    oldest_at: int | None = None
    is_exact: bool = True

    def add(self, events: int, found_at: int) -> None:
        if events:
            self.events += events
            self.oldest_at = min(found_at, self.oldest_at or found_at)


async def webhook_statuses(tenant: Tenant, seconds: float = SECONDS, *, has_store: bool = True) -> list[Webhook]:
    """List the webhooks, the oldest first. A lag that takes too long to count, or needs the store, is a lower bound."""
    hooks = await tenant.webhooks.all()
    behind = sum(hook.position < hook.last_position for hook in hooks) or 1
    steps = (tenant.settings.slice_steps or math.inf) / 2 / behind
    statuses = []
    for hook in hooks:
        budget = Budget(tenant.settings, seconds=seconds / behind, steps=steps)
        statuses.append(_status(hook, await _lag_of(tenant, hook, budget, has_store)))
    return statuses


async def _lag_of(tenant: Tenant, hook: HookRow, budget: Budget, has_store: bool) -> _Lag:
    lag, start = _Lag(), max(hook.position, hook.expired_position)
    if hook.batch and hook.batch_end and hook.batch_end > hook.expired_position:
        # The waiting batch is sent as it is, even if some of its events have expired since.
        start, waiting = hook.batch_end, msgspec.json.decode(hook.batch, type=WebhookBody)
        for event in waiting.events + waiting.left_out:
            lag.add(1, to_ms(datetime.fromisoformat(event["at"])))
    reader, is_counted = EventReader(tenant, filter_of(hook.filters), budget), False
    with suppress(Damaged, Outage):  # a list of webhooks is wanted most when something is wrong
        is_counted = await _count(reader, lag, start, hook.last_position, has_store)
    lag.is_exact &= is_counted
    return lag


async def _count(reader: EventReader, lag: _Lag, start: int, end: int, has_store: bool) -> bool:
    """Add the events between two positions that the reader wants. Gives False if it stopped before the end."""
    after = start
    while after < end:
        if reader.should_stop(LEAST_STEPS, LEAST_EVENTS):
            return False
        rows, after = await reader.first_batches(after, end, BATCHES_AT_ONCE)
        for row in rows:
            if (known := reader.known_count(row)) is not None:
                lag.add(min(known, row.position - start), row.found_at)
            elif reader.should_stop(LEAST_STEPS, LEAST_EVENTS):
                return False
            elif has_store or not reader.needs_store(row):
                await _count_batch(reader, lag, row, start)
            else:
                lag.is_exact = False
    return True


async def _count_batch(reader: EventReader, lag: _Lag, row: EventBatchRow, start: int) -> None:
    for at, event in await reader.numbered(row):
        # An event whose rules are unknown is owed too: a delivery names it in `leftOut`.
        if at > start and await reader.matches(event, row) is not False:
            lag.add(1, row.found_at)


def _status(hook: HookRow, lag: _Lag) -> Webhook:
    # Events that have expired since the last attempt are not yet in the count. A waiting batch has its own copy.
    lately_expired = max(0, hook.expired_position - hook.position)
    if (hook.batch_end or 0) > hook.expired_position:
        lately_expired = 0
    # Where nothing is known to be owed, but something may be, the age is that of the oldest event that could be.
    oldest_at = lag.oldest_at or (None if lag.is_exact else hook.oldest_at)
    lag_seconds = max(0, clock.now_ms() - oldest_at) / 1000 if oldest_at else 0
    host, is_disabled = target_of(hook.url).authority, hook.due_at == NEVER
    return Webhook(
        id=hook.id,
        host=host,
        filters=msgspec.json.decode(hook.filters),
        created_at=from_ms(hook.created_at),
        lag_events=lag.events,
        lag_seconds=lag_seconds,
        last_delivered_at=_moment(hook.last_delivered_at),
        failures_in_a_row=hook.failures,
        next_attempt_at=from_ms(hook.due_at) if hook.failures and not is_disabled else None,
        last_error=hook.last_error,
        last_error_at=_moment(hook.last_error_at),
        expired_events=hook.expired + lately_expired,
        unknown_rules=hook.unknown_rules,
        disabled=is_disabled,
        name=hook.name or default_webhook_name(host, hook.id),
        state=_state(hook, lag, lag_seconds),
        lag_is_exact=lag.is_exact,
        last_test_at=_moment(hook.tested_at),
        last_test_error=hook.test_error,
    )


def _state(hook: HookRow, lag: _Lag, lag_seconds: float) -> WebhookState:
    """Go by the latest attempt, whether that was a delivery or a test."""
    tested_at = hook.tested_at or 0
    if hook.due_at == NEVER:
        return "disabled"
    if hook.failures:
        has_passed_since = not hook.test_error and tested_at > (hook.last_error_at or 0)
        return "retrying" if has_passed_since else "failing"
    if hook.test_error and tested_at >= (hook.last_delivered_at or 0):
        return "test-failed"
    if lag_seconds > BEHIND_SECONDS:
        return "behind" if lag.events else "unknown"
    if hook.last_delivered_at:
        return "delivering"
    return "test-passed" if tested_at else "untried"


def _moment(milliseconds: int | None) -> datetime | None:
    return from_ms(milliseconds) if milliseconds else None
