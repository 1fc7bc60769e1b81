"""The watched sites of a kept deployment: their life until it was kept, and the check that the watch goes on.

The sites publish in editions, one before each poll. The kept data ends at LAST_POLLED, except that one site was
swept in the edition after it. What the editions serve is part of every archive, so add sites and never change one.
"""

import json
from collections import Counter
from datetime import UTC, datetime

from standardwebhooks import Webhook

from loopback.pages import index, news_urlset, urlset
from loopback.sites import Reply, cacheable
from sitesweep.apps.cli.progress import watches_line
from sitesweep.formats.crawlers import NAMES
from tests.contracts.kept.answers import differences
from tests.contracts.kept.sweeps import domain

HOUR, DAY = 3600, 86_400
STEP = 3 * HOUR  # between two polls; longer than any wait but an archive's
LAST_POLLED, SWEPT, AFTER_UPGRADE = 4, 5, 6
ARCHIVES, ARCHIVE_URLS = 42, 7  # over 40 files make a list of cold ones, and over 256 URLs a chunk of the seen set
BURST = 90  # stories in one poll, whose events are too large for the ledger and so become an object


class Publishers:
    def __init__(self, sites, facts):
        self.sites, self.facts, self.edition = sites, facts, 0
        self.deliveries = {"behind": [], "local": []}  # the requests that each webhook's receiver has accepted
        self.refused, self.is_refusing = [], False
        sites.add("hooks.web.test", {"*": self._receive})

    def _receive(self, hit):
        name = hit.path.removeprefix("/")
        if self.is_refusing and name == "behind":
            self.refused.append(hit)
            return Reply(status=503)
        self.deliveries[name].append(hit)
        return Reply(status=204)

    def delivered(self, name):
        return [event for hit in self.deliveries[name] for event in json.loads(hit.body)["events"]]

    def publish(self, edition):
        self.edition = edition
        for site in (self.paper, self.large, self.flaky, self.swept, self.dropped, self.pruned):
            pages = {path: page if isinstance(page, Reply) else cacheable(page) for path, page in site().items()}
            self.sites.add(f"{site.__name__}.web.test", pages)

    def url(self, site, name):
        return f"https://{domain(site, self.facts)}/{name}"

    def date(self, edition):
        return datetime.fromtimestamp(self.facts["watching"]["began_at"] + edition * STEP, UTC).isoformat()

    def stories(self, site):
        """One for each edition, except the one that only a sweep saw."""
        editions = [number for number in range(self.edition + 1) if number != SWEPT or site == "swept"]
        return [(self.url(site, f"story-{number}"), self.date(number)) for number in editions]

    def paper(self):
        """It lists its last two stories, and in the end all again. It has a burst, an old find, and blocks CCBot."""
        stories = self.stories("paper")[0 if self.edition == AFTER_UPGRADE else -2 :]
        if self.edition in (2, AFTER_UPGRADE):
            stories += [(self.url("paper", f"burst-{number}"), self.date(2)) for number in range(BURST)]
        if self.edition >= 3:
            stories += [(self.url("paper", "unearthed"), "2020-01-01T00:00:00+00:00")]
        rules = "User-agent: CCBot\nDisallow: /\n" * (self.edition >= 3)
        titled = [(url, date, f"Café {url.rpartition('/')[2]}") for url, date in stories]
        return {"/robots.txt": f"{rules}Sitemap: /news.xml\n", "/news.xml": news_urlset(titled)}

    def large(self):
        """In the end its archives all change, so that they are read again, and one of them gains a story."""
        is_last = self.edition == AFTER_UPGRADE
        date, archives = "2020-01-02" if is_last else "2020-01-01", {}
        for number in range(ARCHIVES):
            entries = [(self.url("large", f"{number}/{each}"), date) for each in range(ARCHIVE_URLS)]
            if is_last and number == 20:
                entries += [(self.url("large", "in-an-archive"), self.date(AFTER_UPGRADE))]
            archives[f"/archive-{number}.xml"] = urlset(entries)
        stories = self.stories("large")
        children = [("/latest.xml", stories[-1][1]), *((path, date) for path in archives)]
        listing = index((self.url("large", path[1:]), changed) for path, changed in children)
        return {"/robots.txt": "Sitemap: /all.xml\n", "/all.xml": listing, "/latest.xml": urlset(stories)} | archives

    def flaky(self):
        """One of its two files fails from the third edition until the end, and gains stories meanwhile."""
        is_failing = 3 <= self.edition < AFTER_UPGRADE
        return {
            "/robots.txt": "Sitemap: /pages.xml\nSitemap: /stories.xml\n",
            "/pages.xml": urlset([self.url("flaky", "about")]),
            "/stories.xml": Reply(status=500) if is_failing else urlset(url for url, _ in self.stories("flaky")),
        }

    def swept(self):
        """After its last poll it blocks GPTBot and adds a story, and a sweep sees both."""
        rules = "User-agent: GPTBot\nDisallow: /\n" * (self.edition >= SWEPT)
        return {"/robots.txt": f"{rules}Sitemap: /map.xml\n", "/map.xml": urlset(self.stories("swept"))}

    def dropped(self):
        """It is no longer watched."""
        return {"/sitemap.xml": urlset(self.stories("dropped"))}

    def pruned(self):
        """It was swept twice and never watched, and the first sweep is pruned."""
        return {"/sitemap.xml": urlset(self.stories("pruned"))}


def watch_until_kept(deployment, sites):
    """Leaves watches, a consumer and two webhooks in mid-life, and a pruned job. Notes them in the facts."""
    facts, command = deployment.facts, deployment.command
    noted = facts["watching"] = {"began_at": int(deployment.clock.unix_time())}
    publishers = Publishers(sites, facts)

    def seeds(*names):
        return deployment.seeds([domain(name, facts) for name in names])

    def add_webhook(name, *filters):
        return command("webhook", "add", publishers.url("hooks", name), *filters).strip()

    def sweep(name, edition):
        publishers.publish(edition)
        deployment.sweep([domain(name, facts)])
        return deployment.rows("status", "--json")[0]["jobId"]

    noted["pruned_job"] = sweep("pruned", 0)
    sweep("pruned", 1)
    deployment.prune()

    for desk, names in (("national", ("paper", "large", "dropped")), ("local", ("flaky", "swept"))):
        command("watch", seeds(*names), "--detach", "--every", "1h", "--max-every", "2h", "--label", f"desk={desk}")
    noted["secrets"] = {"behind": add_webhook("behind")}
    noted["secrets"]["local"] = add_webhook("local", "--type", "url-new", "--label", "desk=local")
    for edition in range(LAST_POLLED + 1):
        publishers.publish(edition)
        publishers.is_refusing = edition >= 3
        deployment.poll_after(STEP if edition else 0)
        if edition == 1:
            noted["consumed"] = len(deployment.rows("feed", "--consumer", "reader"))
            command("unwatch", seeds("dropped"))
    sweep("swept", SWEPT)

    noted["events"] = deployment.rows("feed", "--backfill")
    noted["delivered"] = {name: len(publishers.delivered(name)) for name in publishers.deliveries}
    refused = publishers.refused[-1]
    noted["refused"] = {"id": refused.headers["webhook-id"], "events": len(json.loads(refused.body)["events"])}
    assert 0 < noted["consumed"] < noted["delivered"]["behind"] < len(deployment.rows("feed"))
    assert {"url-new", "robots-changed", "verdict-changed"} <= {event["type"] for event in noted["events"]}


def sites_as_kept(sites, facts):
    publishers = Publishers(sites, facts)
    publishers.publish(SWEPT)
    publishers.is_refusing = True
    return publishers


def check_that_the_watch_goes_on(deployment, publishers):
    facts = deployment.facts
    kept = facts["watching"]["events"]
    publishers.is_refusing = False

    # Nothing has been published since, so only what the sweep saw is owed.
    deployment.poll_after(STEP)
    events = deployment.rows("feed", "--backfill")
    owed = [("swept", "robots-changed", None), ("swept", "verdict-changed", "GPTBot"), ("swept", "url-new", "story-5")]
    assert Counter(map(_gist, events[len(kept) :])) == Counter(owed)
    [answer] = deployment.rows("check", publishers.url("swept", ""), "--agent", "GPTBot", "--json")
    assert answer["verdict"] == "blocked"

    publishers.publish(AFTER_UPGRADE)
    deployment.poll_after(STEP)
    events = deployment.rows("feed", "--backfill")
    owed += [(site, "url-new", "story-6") for site in ("paper", "large", "flaky", "swept")]
    owed += [("large", "url-new", "in-an-archive"), ("flaky", "url-new", "story-3"), ("flaky", "url-new", "story-4")]
    owed += [("flaky", "state-changed", "healthy")]
    assert Counter(map(_gist, events[len(kept) :])) == Counter(owed)
    assert not any(event.get("backfill") for event in events[len(kept) :])

    assert differences(kept, events[: len(kept)], facts["crawlers"]) == []  # with their ids and cursors
    assert len({event["id"] for event in events}) == len(events)
    assert deployment.rows("feed", "--backfill", "--after", kept[9]["cursor"]) == events[10:]
    news = [event for event in events if not event.get("backfill")]
    assert deployment.rows("feed", "--consumer", "reader") == news[facts["watching"]["consumed"] :]
    _check_webhooks(publishers, news)
    states = Counter(row["state"] for row in deployment.rows("export", "sources", "--format", "jsonl"))
    assert watches_line(states) in deployment.command("status")  # the counts that the migration began with


def _gist(event):
    subject = event.get("url", "").rpartition("/")[2] or event.get("agent") or event.get("after")
    return event["domain"].partition(".")[0], event["type"], subject


def _check_webhooks(publishers, news):
    noted = publishers.facts["watching"]
    local = [event for event in news if event["type"] == "url-new" and event["labels"] == {"desk": "local"}]
    for name, wanted in (("behind", news), ("local", local)):
        # A batch that was waiting goes out as it was written, without the fields that events have gained since.
        assert differences(publishers.delivered(name), wanted[noted["delivered"][name] :], NAMES) == []
        for hit in publishers.deliveries[name]:
            # `verify` would refuse the date.
            sent_at = datetime.fromtimestamp(int(hit.headers["webhook-timestamp"]), UTC)
            signature = Webhook(noted["secrets"][name]).sign(hit.headers["webhook-id"], sent_at, hit.body.decode())
            assert hit.headers["webhook-signature"] == signature
    repeat = publishers.deliveries["behind"][0]
    assert {"id": repeat.headers["webhook-id"], "events": len(json.loads(repeat.body)["events"])} == noted["refused"]
