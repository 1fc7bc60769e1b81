"""Getting events: from the feed, as a named consumer, or by webhook. No refusal repeats a webhook's secret URL."""

import asyncio
import re
import secrets
import sys
from collections.abc import AsyncGenerator, Sequence
from typing import Annotated, Any

import msgspec
from msgspec import Meta, structs

from sitesweep.answers.feed import (
    MOST_EVENTS,
    checked_position,
    consumer_cursor,
    cursor_at,
    feed_bounds,
    feed_consumers,
    feed_page,
    never_watched,
    resolved_filter,
)
from sitesweep.contracts.choices import moment_of
from sitesweep.contracts.events import (
    MOST_NAMES,
    ConsumerName,
    EventType,
    FeedConsumer,
    FeedFilter,
    FeedPage,
    NewWebhook,
    SampleDelivery,
    SourceName,
    Webhook,
    WebhookFilter,
    check_consumer,
    check_start,
    check_webhook_id,
    checked_webhook_name,
    default_webhook_name,
)
from sitesweep.contracts.exports import Agent
from sitesweep.contracts.ids import Line
from sitesweep.core import clock
from sitesweep.core.budget import Budget
from sitesweep.core.errors import Conflict, Forbidden, NotFound, Outage, Refused, Wording, notice
from sitesweep.core.logs import log
from sitesweep.core.words import count
from sitesweep.formats.crawlers import crawler_name
from sitesweep.formats.robots.usage import Use
from sitesweep.formats.urls import request_url, target_of
from sitesweep.service.operations import (
    Client,
    Cursor,
    LabelPair,
    Limit,
    LocalClient,
    Page,
    label_pairs,
    one_value_each,
    operation,
    page_among,
)
from sitesweep.storage.ledger.sources import SourceFilter
from sitesweep.storage.ledger.webhooks import Hook
from sitesweep.watching.webhooks.batches import sample_body
from sitesweep.watching.webhooks.delivery import Deliveries, new_secret, send
from sitesweep.watching.webhooks.status import webhook_statuses

FEED_POLL_SECONDS = 0.25
MOST_WAIT_SECONDS = 60  # proxies end a request that is silent for much longer
FOLLOW_SECONDS = 15  # less than a stopping server gives its requests
RETRY_SECONDS = 5
MOST_WEBHOOKS = 20  # of one tenant
MOST_URL = 2000  # characters

_Names = Annotated[Sequence[SourceName], Meta(max_length=MOST_NAMES)]
FeedCursor = Annotated[str, Meta(max_length=100)]


class WebhookRequest(WebhookFilter, kw_only=True):
    url: str
    name: str = ""


@operation("GET", "/feed")
async def read_feed(
    client: LocalClient,
    after: FeedCursor | None = None,
    consumer: ConsumerName | None = None,
    wait: Annotated[float, Meta(ge=0, le=MOST_WAIT_SECONDS)] = 0,
    limit: Annotated[int, Meta(ge=1, le=MOST_EVENTS)] = MOST_EVENTS,
    type: Annotated[Sequence[EventType], Meta(max_length=50)] = (),
    label: Annotated[Sequence[LabelPair], Meta(max_length=50)] = (),
    allowed_for: Agent | None = None,
    backfill: bool = False,
    source: _Names = (),
    domain: _Names = (),
    since: Line | None = None,
    use: Use | None = None,
) -> FeedPage:
    """Events in order, after a cursor or a consumer's position. Waits up to `wait` seconds for one (410 if expired)."""
    check_start(consumer, after)
    if consumer and client.read_only:  # it could use up the one warning that events have expired
        raise Forbidden("read-only/consumer")
    chosen = FeedFilter(
        types=list(type),
        labels=one_value_each(label),
        allowed_for=allowed_for,
        backfill=backfill,
        sources=list(source),
        domains=list(domain),
        since=None if since is None else moment_of(since),
        use=use,
    )
    chosen = resolved_filter(chosen)
    cursor = await consumer_cursor(client.tenant, consumer) if consumer else after
    ends_at, budget = clock.monotonic() + wait, Budget(client.tenant.settings)
    while True:
        page = await feed_page(client.tenant, chosen, cursor, limit, budget)
        if page.items or page.left_out or budget.is_spent or clock.monotonic() >= ends_at:
            return structs.replace(page, never_watched=await never_watched(client.tenant, chosen))
        cursor = page.next_cursor
        await (asyncio.sleep(0) if page.has_more else clock.sleep(FEED_POLL_SECONDS))


def feed_arguments(chosen: FeedFilter) -> dict[str, Any]:
    """Give a filter as `read_feed` takes it. URLs become names here, so that no password in one is sent."""
    chosen = resolved_filter(chosen)
    return {
        "type": chosen.types,
        "label": label_pairs(chosen.labels),
        "allowed_for": chosen.allowed_for,
        "backfill": chosen.backfill,
        "source": chosen.sources,
        "domain": chosen.domains,
        "since": chosen.since and chosen.since.isoformat(),
        "use": chosen.use,
    }


async def feed_pages(
    client: Client,
    chosen: FeedFilter,
    *,
    after: str | None,
    consumer: str | None,
    follow: bool,
    limit: int | None = None,
    acknowledge: bool = True,
) -> AsyncGenerator[FeedPage, None]:
    """Read to the end, or with `follow` for ever, and through outages; but no further than `limit` events.

    A page is acknowledged when the caller comes back for the next, unless the caller does that itself.
    """
    filters = feed_arguments(chosen)
    wanted = limit or sys.maxsize
    page = await read_feed(client, after, consumer, limit=min(wanted, MOST_EVENTS), **filters)
    acknowledged = None
    while True:
        yield page
        wanted -= len(page.items)
        cursor, is_away = page.next_cursor, False
        while True:
            try:
                if consumer and acknowledge and cursor != acknowledged:
                    await acknowledge_events(client, consumer, cursor)
                    acknowledged = cursor
                if not wanted or not (follow or page.has_more):
                    return
                wait = FOLLOW_SECONDS if follow else 0
                page = await read_feed(client, cursor, wait=wait, limit=min(wanted, MOST_EVENTS), **filters)
                page.never_watched = []  # the first page has told of them
                break
            except Outage as outage:
                if not follow:
                    raise
                if not is_away:
                    log.warning("paused: %s", outage)
                is_away = True
                await clock.sleep(RETRY_SECONDS)


async def feed_end(client: LocalClient) -> str:
    bounds = await feed_bounds(client.tenant)
    return await cursor_at(client.tenant, bounds, bounds.last_position)


def page_warnings(page: FeedPage, wording: Wording) -> list[str]:
    """Give the lines that tell a reader what a page lacks, and how to get it later."""
    lines = []
    if page.never_watched:
        lines.append(wording.say(notice("never-watched/named", names=", ".join(page.never_watched))))
    if page.left_out:
        things, at = count(len(page.left_out), "URL"), min(event["at"] for event in page.left_out)
        lines.append(wording.say(notice("left-out/events", things=things, at=at)))
        lines += (f"  {event['url']}" for event in page.left_out)
    return lines


@operation("GET", "/feed/consumers")
async def list_consumers(client: LocalClient, limit: Limit = 100, cursor: Cursor = "") -> Page[FeedConsumer]:
    """The named consumers, each with its position and its lag."""
    return page_among(await feed_consumers(client.tenant), limit, cursor, lambda each: each.name)


@operation("POST", "/feed/consumers/{name}/acknowledge", status=204)
async def acknowledge_events(client: LocalClient, name: str, cursor: FeedCursor) -> None:
    """Say that a consumer is done with all up to this cursor. A position never moves back."""
    check_consumer(name)
    tenant = client.tenant
    await tenant.feed.move(name, await checked_position(tenant, await feed_bounds(tenant), cursor))


@operation("DELETE", "/feed/consumers/{name}", status=204)
async def remove_consumer(client: LocalClient, name: str) -> None:
    """Forget a consumer's position."""
    check_consumer(name)
    if not await client.tenant.feed.remove(name):
        raise NotFound("no-such-consumer", name=name)


@operation("GET", "/webhooks", restricted=True)
async def list_webhooks(client: LocalClient, limit: Limit = 100, cursor: Cursor = "") -> Page[Webhook]:
    """The tenant's webhooks, with their state, lag, last error and last test, and without their URLs and secrets."""
    hooks = await webhook_statuses(client.tenant, has_store=client.services.store is not None)
    return page_among(hooks, limit, cursor, lambda hook: hook.id)


async def webhooks(client: Client) -> list[Webhook]:
    """List them all, the oldest first."""
    return sorted([hook async for hook in list_webhooks.items(client)], key=lambda hook: hook.created_at)


@operation("POST", "/webhooks", status=201)
async def add_webhook(client: LocalClient, body: WebhookRequest) -> NewWebhook:
    """Deliver the feed's events from now on to a URL. The signing secret is shown only here."""
    if body.allowed_for:
        crawler_name(body.allowed_for)  # refused now, and not at every delivery
    name, chosen = checked_webhook_name(body.name), resolved_filter(WebhookFilter(**_filters_of(body)))
    chosen.types = list(dict.fromkeys(chosen.types))
    # The address is judged at each delivery, by the process that makes it.
    hook = Hook(secrets.token_hex(4), _checked_url(body.url), new_secret(), msgspec.json.encode(chosen).decode())
    if not await client.tenant.webhooks.add(hook, name, MOST_WEBHOOKS):
        raise Conflict("too-many-webhooks", limit=MOST_WEBHOOKS)
    host, warnings = target_of(hook.url).authority, await filter_warnings(client, chosen)
    return NewWebhook(hook.id, host, hook.secret, name or default_webhook_name(host, hook.id), warnings)


async def filter_warnings(client: LocalClient, chosen: WebhookFilter) -> list[str]:
    """Say what a resolved filter names that no source has. It is likely misspelt, but may be watched later."""
    tenant, lines = client.tenant, list[str]()
    if names := await never_watched(tenant, chosen):
        lines.append(client.wording.say(notice("never-watched/named", names=", ".join(names))))
    if chosen.labels and not await tenant.sources.chosen(SourceFilter(labels=list(chosen.labels.items())), limit=1):
        labels = " and ".join(f"“{name}: {value}”" for name, value in chosen.labels.items())
        lines.append(client.wording.say(notice("never-watched/labels", labels=labels)))
    return lines


def webhook_request(url: str, chosen: WebhookFilter, name: str = "") -> WebhookRequest:
    return WebhookRequest(url=url, name=checked_webhook_name(name), **_filters_of(resolved_filter(chosen)))


def _filters_of(chosen: WebhookFilter) -> dict[str, Any]:
    return {name: getattr(chosen, name) for name in WebhookFilter.__struct_fields__}


@operation("POST", "/webhooks/{id}/rename", status=204)
async def rename_webhook(client: LocalClient, id: str, name: str) -> None:
    """Change a webhook's name. With an empty one, it goes by its host and id."""
    if not await client.tenant.webhooks.rename(check_webhook_id(id), checked_webhook_name(name)):
        raise NotFound("no-such-webhook")


@operation("DELETE", "/webhooks/{id}", status=204)
async def remove_webhook(client: LocalClient, id: str) -> None:
    """Remove a webhook, with all that it has yet to deliver."""
    if not await client.tenant.webhooks.remove(check_webhook_id(id)):
        raise NotFound("no-such-webhook")


@operation("POST", "/webhooks/{id}/test")
async def test_webhook(client: LocalClient, id: str) -> SampleDelivery:
    """Send a sample now. A success enables a disabled webhook. A failure is in the answer, which is still 200."""
    hook, settings = await client.tenant.webhooks.get(check_webhook_id(id)), client.services.settings
    if hook is None:
        raise NotFound("no-such-webhook")
    body = sample_body(hook, await cursor_at(client.tenant, await feed_bounds(client.tenant), hook.position))
    async with client.services.open_web(settings) as web:
        failure = await send(web, settings, hook, body)
    error = failure.error if failure else None
    await client.tenant.webhooks.note_test(hook.id, error)
    return SampleDelivery(not failure, error)


async def deliver_webhooks(client: LocalClient) -> None:
    """Deliver what is due, until each webhook has caught up or failed."""
    async with client.services.open_web(client.services.settings) as web:
        await Deliveries(client.services, web, client.tenant.id).deliver_due()


def _checked_url(text: str) -> str:
    text = text.strip()
    if len(text) > MOST_URL:
        raise Refused("bad-webhook-url/length", limit=MOST_URL)
    if re.match(r"[^/]*//[^/?#]*@", text):
        raise Refused("bad-webhook-url/password")
    url = request_url(text) if text.isprintable() and " " not in text else None
    if url is None:
        raise Refused("bad-webhook-url")
    return url
