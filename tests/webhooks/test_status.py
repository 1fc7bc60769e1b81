"""What a webhook's listing says of it: its name, its own lag, its last test and its state."""

import pytest

from loopback.sites import Reply
from sitesweep.answers import feed
from sitesweep.answers.browse import search_of
from sitesweep.contracts.events import FeedFilter
from sitesweep.core.clock import now_ms
from sitesweep.core.errors import Refused
from sitesweep.service import events
from sitesweep.storage.ledger.webhooks import Hook
from sitesweep.watching.recent import Wanted, recent_events
from sitesweep.watching.scheduler import expire_events
from sitesweep.watching.webhooks import status
from sitesweep.watching.webhooks.delivery import new_secret
from tests.rig import open_rig
from tests.watch.watching import DAY, HOUR
from tests.webhooks.receiving import TOKEN, Receiver, new_url, publish, publish_poll

GAP = {"id": "gap", "type": "gap", "sitemap": "https://a.test/feed", "after": "2026-01-01", "before": "2026-01-02"}


async def only(rig):
    (hook,) = await rig.client.webhooks()
    return hook


@pytest.mark.parametrize("stretch", [2, 5000])
async def test_the_lag_is_what_is_then_delivered(rig, clock, monkeypatch, stretch):
    monkeypatch.setattr(feed, "STRETCH", stretch)
    monkeypatch.setattr(status, "LEAST_STEPS", 1000)
    filters = [
        ({}, 68),
        ({"types": ["gap"]}, 1),
        ({"types": ["url-removed"]}, 1),
        ({"types": ["state-changed"]}, 0),
        ({"backfill": True}, 69),
        ({"labels": {"desk": "city"}}, 4),
        ({"domains": ["b.test"]}, 4),
        ({"sources": ["b.test/sport"]}, 3),
    ]
    receivers = [
        await Receiver(rig.sites, f"r{number}").add_to(rig, **each) for number, (each, _) in enumerate(filters)
    ]
    await publish_poll(rig, [new_url(number, "a.test") for number in range(63)], domain="a.test", stored=True)
    clock.skip(HOUR)
    await publish_poll(rig, [GAP, new_url("old", backfill=True), new_url("x", type="url-removed")], stored=True)
    await publish(rig, [new_url("city", "b.test")], "b.test", [("desk", "city")])
    watch = {"domain": "b.test", "sources": ["b.test/sport"]}
    await publish_poll(rig, [new_url(f"s{number}", "b.test") for number in range(3)], **watch)
    hooks = {hook.id: hook for hook in await rig.client.webhooks()}
    listed = [hooks[each.hook.id] for each in receivers]
    assert all(hook.lag_is_exact for hook in listed)
    assert [hook.lag_seconds > HOUR - 1 for hook in listed[:4]] == [True, False, False, False]
    assert f'sitesweep_webhook_lag_events{{webhook="{listed[1].id}"}} 1\n' in await rig.client.metrics()
    await rig.client.deliver_webhooks()
    assert [hook.lag_events for hook in listed] == [len(each.ids()) for each in receivers]
    assert [hook.lag_events for hook in listed] == [owed for _, owed in filters]


async def test_the_lag_a_test_and_the_groups_on_postgresql(postgres, sites, tmp_path, monkeypatch):
    monkeypatch.setattr(feed, "STRETCH", 2)
    async with open_rig(sites, tmp_path, ledger=postgres.new_ledger()) as rig:
        filters = {"types": ["gap"], "sources": ["paper.web.test"], "labels": {"desk": "city"}}
        receiver = await Receiver(sites).add_to(rig, **filters)
        for some in ([GAP], [new_url("a")], [new_url("b"), GAP], [new_url("c")]):
            await publish(rig, some, labels=[("desk", "city")])
        await rig.client.test_webhook(receiver.hook.id)
        (hook,) = await status.webhook_statuses(rig.tenant, 60)
        assert (hook.lag_events, hook.lag_is_exact, hook.state) == (2, True, "test-passed")
        recent = await recent_events(rig.tenant, Wanted(FeedFilter(**filters), search_of("paper")), 10, 60)
        assert [group.until for group in recent.events] == [4, 1]


async def test_a_lag_that_was_not_counted_is_a_lower_bound_and_never_green(rig, clock):
    receiver = await Receiver(rig.sites).add_to(rig, types=["gap"])
    assert (await rig.client.test_webhook(receiver.hook.id)).delivered
    await publish_poll(rig, *([new_url(number, backfill=True)] for number in range(5)), [GAP], stored=True)
    clock.skip(HOUR)
    (hurried,) = await status.webhook_statuses(rig.tenant, 0)
    (storeless,) = await status.webhook_statuses(rig.tenant, has_store=False)
    for hook in (hurried, storeless):
        assert (hook.lag_events, hook.lag_is_exact, hook.state, hook.lag_seconds >= HOUR) == (0, False, "unknown", True)
    (hook,) = await status.webhook_statuses(rig.tenant, 60)
    assert (hook.lag_events, hook.lag_is_exact, hook.state) == (1, True, "behind")
    await rig.services.store.delete([key for key in await rig.keys() if "events" in key])
    assert ((hook := await only(rig)).lag_is_exact, hook.state) == (False, "unknown")


async def test_the_state_follows_the_latest_attempt(rig, clock):
    receiver = await Receiver(rig.sites).add_to(rig)
    assert (await only(rig)).state == "untried"
    for attempt, answer, state in [
        ("test", 204, "test-passed"),
        ("test", 500, "test-failed"),
        ("delivery", 204, "delivering"),
        ("test", 404, "test-failed"),
        ("test", 204, "delivering"),
        ("delivery", 500, "failing"),
        ("test", 500, "failing"),
        ("test", 204, "retrying"),
        ("delivery", 410, "disabled"),
        ("test", 204, "retrying"),
        ("delivery", 204, "delivering"),
    ]:
        clock.skip(1)
        receiver.reply, before = Reply(status=answer), now_ms()
        if attempt == "test":
            await rig.client.test_webhook(receiver.hook.id)
            hook = await only(rig)
            assert hook.last_test_error == (None if answer == 204 else f"it answered {answer}")
            assert hook.last_test_at.timestamp() * 1000 >= before - 1
        else:
            await publish(rig, [new_url(before)])
            await rig.client.deliver_webhooks()
        assert (await only(rig)).state == state, (attempt, answer)
        failed = f'sitesweep_webhook_test_failed{{webhook="{receiver.hook.id}"}} 1\n' in await rig.client.metrics()
        assert failed == (state == "test-failed")
    await publish(rig, [new_url("undelivered")])
    clock.skip(HOUR)
    assert (await only(rig)).state == "behind"


async def test_two_without_names_on_one_host_are_told_apart_without_their_urls(rig):
    receiver = Receiver(rig.sites)
    for _ in range(2):
        await receiver.add_to(rig)
    names = {hook.name for hook in await rig.client.webhooks()}
    assert len(names) == 2 and all(receiver.host in name and TOKEN not in name for name in names)
    for given, kept in ((" The  desk ", "The desk"), ("", receiver.hook.name)):
        await events.rename_webhook(rig.client, receiver.hook.id, given)
        assert kept in {hook.name for hook in await rig.client.webhooks()}
    for name in ("x" * 101, "a\x00", "\u202eevil", receiver.url):
        with pytest.raises(Refused) as refusal:
            await events.rename_webhook(rig.client, receiver.hook.id, name)
        assert TOKEN not in str(refusal.value)


async def test_a_crawler_that_is_no_name_is_refused_and_one_that_was_stored_still_delivers(rig):
    receiver = Receiver(rig.sites)
    with pytest.raises(Refused, match="names no crawler"):
        await receiver.add_to(rig, allowed_for="!!!")
    with pytest.raises(Refused, match="names no crawler"):
        await rig.client.feed(FeedFilter(allowed_for="!!!"))
    await rig.tenant.webhooks.add(Hook("0000aaaa", receiver.url, new_secret(), '{"allowedFor":"!!!"}'), "", 20)
    await publish(rig, [GAP])
    assert (await only(rig)).lag_events == 1
    await rig.client.deliver_webhooks()
    assert receiver.ids() == ["gap"]


async def test_a_consumer_is_not_behind_by_events_that_have_expired(rig, clock):
    await publish(rig, [new_url("a")])
    await events.acknowledge_events(rig.client, "indexer", await rig.client.feed_end())
    await publish(rig, [new_url("b"), new_url("c")])
    clock.skip(91 * DAY)
    await publish(rig, [new_url("d")])
    await expire_events(rig.tenant, now_ms())
    assert [each.lag for each in await feed.feed_consumers(rig.tenant)] == [1]
