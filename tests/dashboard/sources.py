"""Sources for the tests of their pages, and forms sent as a browser would send them."""

import re
from html import unescape

from msgspec import structs

from sitesweep.contracts.sources import source_named
from sitesweep.contracts.watches import WatchOptions
from sitesweep.core.clock import now_ms
from sitesweep.storage.ledger.sources import SourceFilter
from sitesweep.storage.ledger.watch_list import PollEnd
from sitesweep.watching.watch_list import add_sources
from tests.dashboard.reading import words

DAY_MS = 86_400_000


async def watch(rig, *rows, every=300, options=None, **fields):
    options = options or WatchOptions(every=every)
    await add_sources(rig.tenant, [structs.replace(source_named(row), options=options, **fields) for row in rows], "")


async def polled(rig, domain, state, reason=None, due_in=DAY_MS, watch_reason=None):
    """End a poll that leaves all of a domain's sources in one state."""
    watch = (await rig.tenant.watches.named([domain]))[domain]
    watch.state, watch.reason, watch.next_poll_at = state, watch_reason or reason, now_ms() + due_in
    rows = await rig.tenant.sources.of_domains([domain])
    rows = [structs.replace(row, state=state, reason=reason, due_at=None) for row in rows]
    await rig.tenant.watches.finish_polls([PollEnd(watch, watch.next_poll_at, None, [], rows)])


async def watched(rig):
    return {row.name: row.source() for row in await rig.tenant.sources.chosen(SourceFilter())}


def table(page, name):
    """The words of each cell of a card's table."""
    card = re.search(rf'<section class="card" id="{name}">.*?</section>', page, re.S)[0]
    return [list(map(words, re.split("<td[^>]*>", row)[1:])) for row in re.findall("<tr.*?</tr>", card, re.S)]


def note(page):
    return words(re.search(r'<p id="note".*?</p>', page, re.S)[0])


async def send(client, page, button, status=200, **typed):
    """Press a button, with what its form holds unless `typed` says otherwise."""
    (form,) = (each for each in re.findall(r"<form .*?</form>", page, re.S) if f">{button}</button>" in each)
    pairs = re.findall(r'<input (?!type="checkbox")[^>]*?name="(\w+)" value="([^"]*)"', form)
    pairs += re.findall(r'<input type="checkbox" name="(\w+)" value="([^"]*)" checked', form)
    pairs += re.findall(r'<textarea name="(\w+)"[^>]*>(.*?)</textarea>', form, re.S)
    for name, options in re.findall(r'<select name="(\w+)"[^>]*>(.*?)</select>', form, re.S):
        chosen = re.search('value="([^"]*)" selected', options) or re.search('value="([^"]*)"', options)
        pairs.append((name, chosen[1]))
    pairs += re.findall(rf'name="(\w+)" value="(\w+)">{button}</button>', form)
    fields = {}
    for name, value in pairs:
        fields.setdefault(name, []).append(unescape(value))
    opening = form.partition(">")[0]
    action = re.search(r'action="([^"]+)"', opening)
    path = action[1] if action else "/ui/watching"
    if 'method="post"' in opening:
        response = await client.post(path, data=fields | typed)
    else:
        response = await client.get(path, params=fields | typed)
    assert status in (None, response.status_code), words(response.text)
    return response
