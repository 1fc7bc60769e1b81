"""The record: all that one visit learned about one domain."""

from collections.abc import Iterator
from datetime import datetime
from typing import Literal

from sitesweep.contracts.stored import Shape, Stored
from sitesweep.formats.problems import Problem

Outcome = Literal["ok", "partial", "failed"]
RobotsState = Literal["found", "html", "forbidden", "missing", "unreachable"]
FileState = Literal["found", "missing", "soft-404", "forbidden", "disallowed", "unreachable"]


class Fetch(Shape, kw_only=True):
    url: str
    final_url: str | None = None  # where redirects led, if anywhere
    status: int | None = None
    fetched_at: datetime | None = None
    milliseconds: int = 0
    attempts: int = 0
    etag: str | None = None
    last_modified: str | None = None
    body_key: str | None = None
    size: int = 0  # unpacked bytes
    fault: str | None = None  # the reason code, if it was not read whole
    problems: list[Problem] = []

    @property
    def location(self) -> str:
        return self.final_url or self.url

    @property
    def body_name(self) -> str | None:
        """What the API calls its body."""
        return self.body_key and self.body_key.rpartition("/")[2]

    def inherit(self, earlier: "Fetch") -> None:
        """Take over the body of an earlier fetch, which the site says has not changed."""
        self.body_key, self.size, self.problems = earlier.body_key, earlier.size, list(earlier.problems)
        self.etag, self.last_modified = earlier.etag, earlier.last_modified


class SitemapFetch(Fetch, kw_only=True):
    source: str = "robots"  # or "index", "seed", "guess"
    parent: str | None = None  # the index that listed it
    depth: int = 0
    lastmod: str | None = None  # as its index gave it
    kind: str | None = None
    url_count: int = 0
    cut: bool = False  # the stored bytes stop early, so their last line may be a fragment
    unclosed: bool = False  # it came whole and ends after a whole entry, but lacks its closing tag
    skipped: str | None = None  # why all of it, or all past `url_count`, was passed over on purpose

    @property
    def was_read(self) -> bool:
        return self.body_key is not None

    @property
    def has_pages(self) -> bool:
        """An index has some too, if it mixes them with its children."""
        return self.was_read and (self.kind != "index" or self.url_count > 0)

    @property
    def was_read_whole(self) -> bool:
        return self.was_read and self.fault is None and self.skipped is None

    @property
    def is_skipped_by_option(self) -> bool:
        return self.skipped in ("pattern", "since", "max-sitemaps", "max-urls")

    @property
    def is_refused_guess(self) -> bool:
        """Whether it was guessed, and the site would not say if it is there."""
        is_refusal = self.status == 202 or ((self.status or 0) >= 400 and not means_no_file(self.status))
        return self.is_missed_guess and (self.skipped == "disallowed" or is_refusal)

    @property
    def is_missed_guess(self) -> bool:
        return self.source == "guess" and not self.was_read and self.fault is None


class FileFetch(Fetch, kw_only=True):
    path: str  # as the job asked for it
    state: FileState


class Conditions(Shape, kw_only=True):
    """The worker's settings that can change what a site answers."""

    sitesweep: str
    user_agent: str
    timeout: float
    deadline: float
    ignore_robots: bool = False


class Record(Stored, kw_only=True):
    domain: str
    job_id: str
    tenant_id: str
    trace_id: str
    collected_at: datetime
    outcome: Outcome
    reason: str | None = None
    robots: RobotsState
    robots_fetch: Fetch
    tried: list[Fetch] = []  # the robots.txt under other schemes and names, where the site was not
    previous_job: str | None = None  # of the domain's latest record when the visit began
    verdicts: str = ""  # the letters of formats/crawlers.py
    signals: str = ""  # the letters of formats/signals.py
    conditions: Conditions | None = None
    sitemaps: list[SitemapFetch] = []
    carried: list[SitemapFetch] = []  # earlier reads of sitemaps that this visit could not see
    other_robots: list[Fetch] = []  # of other hosts that serve its sitemaps
    files: list[FileFetch] = []
    imported: bool = False  # from a web archive; `collected_at` is then the time of the capture

    @property
    def robots_is_known(self) -> bool:
        """The unseen end of a file that broke off may hold any rule. Crawlers too stop at a limit of size."""
        return self.robots not in ("forbidden", "unreachable") and self.robots_fetch.fault in (None, "limit")

    @property
    def sitemap_count(self) -> int:
        return sum(sitemap.was_read for sitemap in self.sitemaps)

    @property
    def url_count(self) -> int:
        return sum(sitemap.url_count for sitemap in self.sitemaps)

    @property
    def final_host(self) -> str | None:
        return self.robots_fetch.location.split("/")[2] if self.robots_fetch.status else None

    def fetches(self) -> Iterator[Fetch]:
        """What this visit asked for."""
        yield self.robots_fetch
        yield from self.sitemaps
        yield from self.other_robots
        yield from self.files

    def sitemap_tree(self) -> list[SitemapFetch]:
        """Each index followed by its children, without the guesses that missed."""
        children: dict[str | None, list[SitemapFetch]] = {}
        for sitemap in reversed(self.sitemaps):
            if not sitemap.is_missed_guess:
                children.setdefault(sitemap.parent, []).append(sitemap)
        tree, stack = [], children.pop(None, [])
        while stack:
            tree.append(stack.pop())
            stack += children.pop(tree[-1].url, [])
        return tree

    def body_keys(self) -> set[str]:
        return {fetch.body_key for fetch in (*self.fetches(), *self.carried) if fetch.body_key}


class PausedVisit(Stored, kw_only=True):
    """A visit's progress, saved when it must wait long or has outgrown one execution."""

    seconds_spent: float = 0
    failed_attempts: dict[str, int] = {}
    robots: RobotsState | None = None
    robots_fetch: Fetch | None = None
    tried: list[Fetch] = []
    other_robots: dict[str, Fetch] = {}  # by host
    waiting: list[SitemapFetch] | None = None  # None until the walk has begun
    sitemaps: list[SitemapFetch] = []
    files: list[FileFetch] = []

    def body_keys(self) -> set[str]:
        fetches = (self.robots_fetch, *self.other_robots.values(), *self.sitemaps, *self.files)
        return {fetch.body_key for fetch in fetches if fetch and fetch.body_key}


def means_no_file(status: int | None) -> bool:
    """Whether an error status says that a file does not exist. Any other is a refusal, which says nothing."""
    return status in (404, 410)
