"""Webhooks from the command, here and through the API, and from Python."""

import json

import pytest

from loopback.pages import urlset
from loopback.sites import Reply
from sitesweep import Sweeper, SweepError
from tests.rig import open_rig, wait_for
from tests.webhooks.receiving import TOKEN, Receiver, new_url, publish, publish_poll


@pytest.fixture(params=["here", "through the API"])
def webhook(request, cli):
    if request.param == "here":
        yield lambda *words, **options: cli("webhook", *words, **options)
        return
    token, (server, url) = cli("token", "create").stdout.strip(), cli.serve("--no-workers")
    yield lambda *words, **options: cli("webhook", *words, "--server", url, "--token", token, **options)
    assert TOKEN not in server.log()


async def test_add_test_list_and_remove(webhook, sites, tmp_path):
    receiver = Receiver(sites)
    added = webhook("add", "-", "--type", "url-new", "--label", "k=v", input=receiver.url + "\n")
    assert "No watched source has “k: v”." in added.stderr
    (secret,) = added.stdout.splitlines()
    hook = json.loads(webhook("list", "--json").stdout)
    assert (hook["host"], hook["filters"]) == (receiver.host, {"types": ["url-new"], "labels": {"k": "v"}})
    assert (hook["name"], hook["state"]) == (f"{receiver.host} ({hook['id']})", "untried")
    assert webhook("test", hook["id"]).stderr == "Delivered.\n"
    webhook("rename", hook["id"], "Search  index")
    first, *_, last = webhook("list").stdout.splitlines()
    assert first == f"{hook['id']}  {receiver.host}  up to date  test-passed  Search index"
    assert last.startswith("  last test: ") and last.endswith(", passed")
    assert [body["test"] for body in receiver.verified(secret)] == [True]
    assert receiver.hits[0].path == f"/in/{TOKEN}?key={TOKEN}"

    receiver.reply = Reply(status=410)
    assert webhook("test", hook["id"], code=1).stderr == "Not delivered: it answered 410.\n"
    async with open_rig(sites, tmp_path / "sitesweep-data") as rig:
        await publish(rig, [new_url("a"), new_url("b")], labels=[("k", "v")])
        await rig.client.deliver_webhooks()
    listed = webhook("list").stdout
    assert listed.startswith(f"{hook['id']}  {receiver.host}  2 events behind")
    assert ", it answered 410\n  disabled: its events wait" in listed
    receiver.reply = "ok"
    webhook("test", hook["id"])
    assert ", it answered 410\n  failing: 1 attempt;" in webhook("list").stdout

    told = added.stderr + listed + webhook("list", "--json").stdout + webhook("remove", receiver.url, code=1).stderr
    for url, cause in {
        f"ftp://hooks.web.test/{TOKEN}": "must start with https://",
        f"hooks.web.test/{TOKEN}": "must start with https://",
        f"https://hooks.web.test:99999/{TOKEN}": "name a host",
        f"https://hooks.web.test/{TOKEN} x": "no spaces",
        f"https://me:{TOKEN}@hooks.web.test/": "user name or password",
        f"https://hooks.web.test/{TOKEN * 200}": "2,000 characters",
    }.items():
        told += (refusal := webhook("add", url, code=1).stderr)
        assert cause in refusal
    told += webhook("add", f"https://hooks.web.test/{TOKEN}\udcff\r\nA: b", code=2).stderr
    told += webhook("rename", hook["id"], receiver.url, code=2).stderr
    assert "cannot hold a URL" in told
    assert TOKEN not in told
    assert secret not in told

    webhook("remove", hook["id"])
    assert "no such webhook" in webhook("test", hook["id"], code=1).stderr
    assert webhook("list").stdout == ""
    webhook("add", receiver.url, "--name", "Chat")
    assert json.loads(webhook("list", "--json").stdout)["name"] == "Chat"


def test_watch_delivers_as_it_runs_and_with_once_before_it_exits(cli, sites, clock):
    good, down = Receiver(sites), Receiver(sites, "down", Reply(status=500))
    pages = {"/robots.txt": "Sitemap: /map.xml", "/map.xml": urlset(["/a"])}
    watch = ("watch", sites.add("paper.web.test", pages), "--every", "1s", "--max-every", "1s")
    secret, _ = (cli("webhook", "add", each.url).stdout.strip() for each in (good, down))
    running = cli.start(*watch)
    wait_for(lambda: sites.paths(watch[1]).count("/map.xml") > 1)
    pages["/map.xml"] = urlset(["/a", "/b"])
    wait_for(lambda: good.hits and down.hits)
    running.terminate()
    assert running.wait() == 0
    pages["/map.xml"] = urlset(["/a", "/b", "/c"])
    clock.skip(60)
    assert f"at {down.host} failed: it answered 500" in cli(*watch, "--once").stderr
    assert [[event["url"][-1] for event in body["events"]] for body in good.verified(secret)] == [["b"], ["c"]]


def test_from_python(sites, tmp_path):
    receiver, sweeper = Receiver(sites), Sweeper(tmp_path / "data")
    receiver.hook = sweeper.add_webhook(receiver.url, name="Index", allowed_for="GPTBot")
    sweeper.rename_webhook(receiver.hook.id, "Crawler")
    assert (receiver.hook.name, sweeper.webhooks()[0].name) == ("Index", "Crawler")
    assert sweeper.test_webhook(receiver.hook.id).delivered
    assert receiver.verified()[0]["webhookId"] == receiver.hook.id
    assert [(hook.host, hook.filters) for hook in sweeper.webhooks()] == [(receiver.host, {"allowedFor": "GPTBot"})]
    sweeper.remove_webhook(receiver.hook.id)
    with pytest.raises(SweepError, match="no such webhook"):
        sweeper.remove_webhook(receiver.hook.id)
    with pytest.raises(ValueError, match="types"):
        sweeper.add_webhook(receiver.url, types=["news"])
    with pytest.raises(ValueError, match="name"):
        sweeper.add_webhook(receiver.url, name="x" * 101)


async def test_the_list_counts_events_that_lie_in_the_store(cli, sites, tmp_path):
    cli("webhook", "add", Receiver(sites).url, "--type", "url-removed")
    async with open_rig(sites, tmp_path / "sitesweep-data") as rig:
        await publish_poll(rig, [new_url("a"), new_url("b", type="url-removed")], stored=True)
    assert "  1 event behind (" in cli("webhook", "list").stdout
