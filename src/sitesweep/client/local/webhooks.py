"""Webhooks. No refusal repeats a URL, since that is a secret."""

import re
import secrets

import msgspec

from sitesweep.client.local.base import Calls
from sitesweep.collect.target import target_of
from sitesweep.contracts.events import FeedFilter
from sitesweep.contracts.webhooks import NewWebhook, SampleDelivery, Webhook, check_webhook_id
from sitesweep.errors import Conflict, NotFound, Refused
from sitesweep.formats.crawlers import crawler_name
from sitesweep.formats.urls import request_url
from sitesweep.ledger.webhooks import Hook
from sitesweep.pipeline.webhooks.batches import sample_body
from sitesweep.pipeline.webhooks.delivery import Deliveries
from sitesweep.pipeline.webhooks.sending import new_secret, send
from sitesweep.queries.feed import feed_bounds
from sitesweep.queries.webhooks import list_webhooks

MOST_WEBHOOKS = 20  # of one tenant
MOST_URL = 2000  # characters


class WebhookCalls(Calls):
    async def add_webhook(self, url: str, chosen: FeedFilter) -> NewWebhook:
        """It starts at the feed's end. The address is judged at each delivery, by the process that makes it."""
        if chosen.allowed_for:
            crawler_name(chosen.allowed_for)  # refused now, and not at every delivery
        chosen = msgspec.structs.replace(chosen, types=list(dict.fromkeys(chosen.types)))
        hook = Hook(secrets.token_hex(4), _checked_url(url), new_secret(), msgspec.json.encode(chosen).decode())
        if not await self.tenant.webhooks.add(hook, MOST_WEBHOOKS):
            raise Conflict(f"a tenant may have {MOST_WEBHOOKS} webhooks; remove one first")
        return NewWebhook(hook.id, target_of(hook.url).authority, hook.secret)

    async def webhooks(self) -> list[Webhook]:
        return await list_webhooks(self.tenant)

    async def remove_webhook(self, hook_id: str) -> None:
        if not await self.tenant.webhooks.remove(check_webhook_id(hook_id)):
            raise NotFound("there is no such webhook")

    async def test_webhook(self, hook_id: str) -> SampleDelivery:
        """Send a sample now. If it is taken, the receiver is back, so the back-off ends."""
        hook, settings = await self.tenant.webhooks.get(check_webhook_id(hook_id)), self.services.settings
        if hook is None:
            raise NotFound("there is no such webhook")
        body = sample_body(hook, await feed_bounds(self.tenant))
        async with self.services.open_web(settings) as web:
            failure = await send(web, settings, hook, body)
        if not failure:
            await self.tenant.webhooks.end_backoff(hook.id)
        return SampleDelivery(not failure, failure.error if failure else None)

    async def deliver_webhooks(self) -> None:
        """Deliver what is due, until each webhook has caught up or failed."""
        async with self.services.open_web(self.services.settings) as web:
            await Deliveries(self.services, web, self.tenant.id).deliver_due()


def _checked_url(text: str) -> str:
    text = text.strip()
    if len(text) > MOST_URL:
        raise Refused(f"a webhook's URL may have {MOST_URL:,} characters")
    if re.match(r"[^/]*//[^/?#]*@", text):
        raise Refused("a webhook's URL cannot hold a user name or password; put a token in its path or query")
    url = request_url(text) if text.isprintable() and " " not in text else None
    if url is None:
        raise Refused("a webhook's URL must start with https:// or http://, name a host, and have no spaces")
    return url
