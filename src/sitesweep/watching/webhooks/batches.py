"""The bodies of deliveries: a webhook's next events, or a sample."""

import math
import os
from collections.abc import Sequence
from typing import NamedTuple

import msgspec

from sitesweep.answers.feed import cursor_at, feed_page, position_in
from sitesweep.contracts.events import Event, FeedFilter, FeedPage, WebhookBody
from sitesweep.contracts.ids import utc_text
from sitesweep.core import clock
from sitesweep.core.budget import Budget
from sitesweep.core.errors import Refused
from sitesweep.formats.crawlers import crawler_name
from sitesweep.formats.identity import story_id
from sitesweep.storage.ledger.feed import Bounds
from sitesweep.storage.ledger.webhooks import Hook
from sitesweep.storage.tenant import Tenant
from sitesweep.watching.webhooks.text import left_out_text, text_of

MOST_EVENTS = 200
MOST_BYTES = 100_000  # some web frameworks take no more by default; a larger event goes alone
PAGE_STEPS = 40  # of a slice, which several webhooks share


class Batch(NamedTuple):
    body: str | None  # None if there is nothing to tell
    end: int  # the position after it
    unknown_rules: int = 0
    steps: float = 0  # that it took to read


def filter_of(stored: str) -> FeedFilter:
    """Read a webhook's filter. Release 0.2 took a crawler that is no name, and judged it by the group of `*`."""
    chosen = msgspec.json.decode(stored, type=FeedFilter)
    if chosen.allowed_for:
        try:
            crawler_name(chosen.allowed_for)
        except Refused:
            chosen.allowed_for = "*"
    return chosen


async def next_batch(tenant: Tenant, hook: Hook, bounds: Bounds) -> Batch:
    """Read the webhook's next events, as many as fit into one body."""
    chosen, after = filter_of(hook.filters), await cursor_at(tenant, bounds, hook.position)
    limit, steps = MOST_EVENTS, 0.0
    while True:
        budget = Budget(tenant.settings, steps=PAGE_STEPS if tenant.settings.slice_steps else math.inf)
        page = await feed_page(tenant, chosen, after, limit, budget)
        steps += budget.steps
        body, most = _body(hook, page.items, page.left_out), max(len(page.items), len(page.left_out))
        if len(body) <= MOST_BYTES or most <= 1:
            break  # else read again, so that the page's cursor and counts end where the batch does
        limit = _fitting(hook, page)
    return Batch(body.decode() if most else None, position_in(page.next_cursor), page.unknown_rules, steps)


def _fitting(hook: Hook, page: FeedPage) -> int:
    """Give the limit at which a page fits into one body. It is at least one."""
    fitting = max(len(page.items), len(page.left_out))
    while fitting > 1 and (size := len(_body(hook, page.items[:fitting], page.left_out[:fitting]))) > MOST_BYTES:
        fitting = max(1, fitting * MOST_BYTES // size)
    return fitting


def _body(hook: Hook, events: list[Event], left_out: Sequence[Event] = (), *, test: bool = False) -> bytes:
    texts = [words(some) for words, some in ((text_of, events), (left_out_text, left_out)) if some]
    body = WebhookBody(webhook_id=hook.id, test=test, text="\n".join(texts), events=events, left_out=list(left_out))
    return msgspec.json.encode(body)


def sample_body(hook: Hook, cursor: str) -> str:
    event = {
        "id": os.urandom(16).hex(),
        "cursor": cursor,
        "type": "url-new",
        "at": utc_text(clock.now()),
        "domain": "sample.test",
        "labels": {},
        "url": "https://sample.test/story",
        "published": utc_text(clock.now()),
        "title": "A test of this webhook",
        "language": "en",
        "sitemap": "https://sample.test/sitemap.xml",
        "backfill": False,
        "story": story_id("https://sample.test/story"),
        "guid": None,
        "publishedFrom": "news",
        "sources": ["sample.test"],
    }
    return _body(hook, [event], test=True).decode()
