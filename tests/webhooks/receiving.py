"""A receiver on the test sites, and events put straight into the feed."""

import json

import msgspec
from standardwebhooks import Webhook

from loopback.sites import Reply
from sitesweep.contracts.events import EventBatch, FeedFilter
from sitesweep.contracts.jobs import Listing
from sitesweep.contracts.watches import WatchOptions
from sitesweep.storage.archive.polls import next_poll_id
from sitesweep.storage.ledger.results import lines
from sitesweep.storage.ledger.watch_list import EventRow, PollEnd

TOKEN = "T0-very-secret"


class Receiver:
    """Answers with `reply`, which may be any page of the test sites."""

    def __init__(self, sites, name="hooks", reply=None):
        self.hits, self.reply, self.hook = [], reply or Reply(status=204), None
        self.host = sites.add(f"{name}.web.test", {"*": self._answer})
        self.url = f"https://{self.host}/in/{TOKEN}?key={TOKEN}"

    def _answer(self, hit):
        self.hits.append(hit)
        return self.reply

    async def add_to(self, rig, **filters):
        self.hook = await rig.client.add_webhook(self.url, FeedFilter(**filters))
        return self

    def verified(self, secret=None):
        return [Webhook(secret or self.hook.secret).verify(hit.body, hit.headers) for hit in self.hits]

    def batches(self):
        return [[event["id"] for event in json.loads(hit.body)["events"]] for hit in self.hits]

    def ids(self):
        return [each for batch in self.batches() for each in batch]


def new_url(name, domain="paper.web.test", **fields):
    return {"id": str(name), "type": "url-new", "url": f"https://{domain}/{name}", "backfill": False} | fields


async def publish(rig, events, domain="paper.web.test", labels=()):
    """As one poll's, of a domain that is never due."""
    await rig.client.watch([Listing(domain, list(labels))], WatchOptions())
    watch = (await rig.tenant.watches.named([domain]))[domain]
    row = EventRow(len(events), 0, body=msgspec.json.encode(events).decode())
    assert await rig.tenant.watches.finish_polls([PollEnd(watch, 2**53 - 1, None, [row])])


async def publish_poll(rig, *batches, domain="paper.web.test", sources=(), stored=False):
    """As the batches of one poll, with their counts of new URLs. `stored` ones lie only in the store."""
    await rig.client.watch([Listing(domain)], WatchOptions())
    watch, rows = (await rig.tenant.watches.named([domain]))[domain], []
    writer = rig.tenant.archive.watches.writer(domain, next_poll_id(watch.head))
    for events in batches:
        new_urls = sum(event["type"] == "url-new" and not event["backfill"] for event in events)
        row = EventRow(len(events), new_urls, sources=lines(sources))
        if stored:
            row.body_key = await writer.add_events(EventBatch(events=events))
        else:
            row.body = msgspec.json.encode(events).decode()
        rows.append(row)
    assert await rig.tenant.watches.finish_polls([PollEnd(watch, 2**53 - 1, None, rows)])
