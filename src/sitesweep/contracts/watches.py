"""Watching: what users ask for, what a poll stores, and when the next is due. Times here are Unix times."""

import hashlib
from datetime import datetime
from typing import Annotated, ClassVar, Literal

from msgspec import Meta, Struct, field, structs

from sitesweep.contracts.choices import Duration, seconds_of
from sitesweep.contracts.jobs import JobOptions
from sitesweep.contracts.records import Conditions, Outcome, SitemapFetch
from sitesweep.contracts.sites import Site, SiteFile
from sitesweep.contracts.stored import Shape, Stored
from sitesweep.core.errors import BadOption

DAY = 86_400
WEEK = 7 * DAY
MOST_AT_ONCE = 1000  # sources, in one change of the watch list
POLL_PREFIX = "poll."  # of a poll's id, where tables have a job's; no job's id has a dot
ROBOTS_TIMER = "robots"

Seconds = Annotated[float, Meta(ge=0.1, le=365 * DAY)]
Health = Literal["unknown", "healthy", "failing", "empty", "moved", "stale", "flooding", "late"]


class WatchOptions(Shape, kw_only=True):
    options: JobOptions = field(default_factory=JobOptions)
    every: Seconds = 300.0
    max_every: Seconds = 86_400.0
    robots_every: Seconds | None = None

    @property
    def longest_robots_wait(self) -> float:
        """RFC 9309 lets no copy of robots.txt serve for over a day."""
        return min(self.robots_every or self.max_every, DAY)

    @property
    def is_robots_only(self) -> bool:
        return self.options.sitemaps == "none"

    def watching_like(self, other: "WatchOptions") -> "WatchOptions":
        """Begin or cease to watch robots.txt alone, as `other` does. A wait that was chosen for robots.txt stays."""
        if self.is_robots_only == other.is_robots_only:
            return self
        chosen = None if self.is_robots_only and self.robots_every == self.every else self.robots_every
        options = structs.replace(self.options, sitemaps=other.options.sitemaps)
        return watch_options(options, self.every, self.max_every, chosen)

    def paced(
        self, every: Duration | None, max_every: Duration | None = None, robots_every: Duration | None = None
    ) -> "WatchOptions":
        """Change some bounds. One that is not given stays, unless it has to give way. Raises `BadOption`."""
        given = watch_options(self.options, every, max_every, robots_every)
        shortest = self.every if every is None else given.every
        longest = max(self.max_every, shortest) if max_every is None else given.max_every
        shortest = min(shortest, longest)
        for_robots = self.robots_every if robots_every is None else given.robots_every
        if robots_every is None and self.is_robots_only and self.robots_every == self.every:
            for_robots = shortest  # it has followed `every` so far
        return structs.replace(self, every=shortest, max_every=longest, robots_every=for_robots)


def watch_options(
    options: JobOptions, every: Duration | None, max_every: Duration | None, robots_every: Duration | None = None
) -> WatchOptions:
    """A bound that is not given gives way to the one that is. Raises `BadOption`."""
    if options.pages:
        raise BadOption("pages-not-watched")
    shortest, longest, usual = _bound("every", every), _bound("max_every", max_every), WatchOptions()
    shortest = shortest or min(usual.every, longest or usual.every)
    longest = longest or max(usual.max_every, shortest)
    if longest < shortest:
        raise BadOption("max-every-too-short")
    # Whoever watches robots.txt alone wants to hear of it soon.
    for_robots = _bound("robots_every", robots_every) or (shortest if options.sitemaps == "none" else None)
    return WatchOptions(options=options, every=shortest, max_every=longest, robots_every=for_robots)


def _bound(name: str, value: Duration | None) -> float | None:
    seconds = None if value is None else seconds_of(name, value)
    if seconds is not None and not 0.1 <= seconds <= 365 * DAY:
        raise BadOption("bad-value/duration-range", option=name)
    return seconds


class FileHistory(Shape, kw_only=True):
    """What polls have learned of one sitemap's behaviour, from which its wait is worked out."""

    digest: int = 0  # of its last read's entries, in any order; 0 until that read's URLs are in the seen set
    newest: float = 0  # the latest date of its entries
    is_dated: bool = False  # all its entries are
    is_titled: bool = False  # it is a feed or a news sitemap
    arrivals: list[float] = []  # when its last new URLs came
    covers: float = 0  # of a rolling file: the seconds from its oldest entry to its newest
    is_superseded: bool = False  # others of its family come after it, and have newer URLs
    has_false_guids: bool = False  # of a feed: they are not unique, or pass from story to story
    is_likely_live: bool = False  # it may well get new URLs, whatever its dates say
    likely_live_since: float = 0  # its first read, if it is likely live and its dates gave no rate
    is_pending: bool = False  # it is due at once, whatever its wait
    is_bounded: bool = False  # it was there at the start, so the options bound its first read
    failing_since: float = 0
    is_in_doubt: bool = False  # the watch may have missed what it lists, and has had no good read of it since
    floods: int = 0  # reads in a row that replaced very many URLs
    needless_moves: int = 0  # of an index: children in a row whose date moved, and whose entries did not
    errors: list[str] = []  # the audit's codes, so that only new ones are told
    misplaced: tuple[int, int] | None = None  # its URLs on other hosts, and those that are blocked; None until counted
    drift: int = 0  # URLs that have come or gone since


class HostMove(Shape, kw_only=True):
    """A file's known URLs have moved together from one host to another."""

    old: str
    new: str
    at: float


class OpenGap(Shape, kw_only=True):
    """Two reads of a rolling file that share no story, until the time between them is filled or told."""

    sitemap: str
    after: float
    before: float
    found_at: float
    earlier: list[int]  # the hashes of stories on one side
    later: list[int]  # and on the other
    next_page: str | None = None
    pages: int = 0  # older ones that have been read
    failures: int = 0  # polls in which the next one did not answer


class Section(Shape, kw_only=True):
    """The part of a site's listed URLs that are a source's stories."""

    is_whole: bool = False
    paths: list[str] = []  # as in keys, such as "sport"
    joined_at: float = 0


class Peak(Shape, kw_only=True):
    """A count of URLs that a tree had within the last week, and has fallen from."""

    urls: int
    until: float
    removed: int = 0  # URLs that have certainly gone since


class SiteHistory(Shape, kw_only=True):
    """What polls know of a tree of files, and of its behaviour."""

    began_at: float
    options: JobOptions  # with which the site's files were last listed
    seeded: list[str] = []  # the same
    is_first_read: bool = True  # until each file has been asked for once
    has_seen_site: bool = False  # it has had a robots.txt and some URLs, and not only an outage's pages
    urls_in_doubt: int = 0  # that the first good read of files in doubt has brought so far
    last_sweep: str | None = None  # the job of the latest sweep that it has taken in
    arrivals: list[float] = []  # the latest dates in its files' first reads
    robots_arrivals: list[float] = []  # and new rules
    errors: list[str] = []  # the audit's, of robots.txt and what it closes: each a code and its subject
    widespread: list[str] | None = None  # and the codes of its errors by extent; None until the files were counted
    counted_by: str = ""  # a hash of the rules and hosts by which its files' `misplaced` were counted
    is_counting: bool = False  # a poll ran out of time for that
    lasting_urls: int = 0  # as `FileTotals` last gave them
    peaks: list[Peak] = []  # the highest first
    sharers: list[int] = []  # the numbers of the other trees that have listed one of its URLs
    section: Section | None = None  # of a source's tree, if its row was judged to be one
    joined_until: float = 0  # of the site's tree: sections that joined by then have had their first read
    moves: list[HostMove] = []
    gaps: list[OpenGap] = []
    has_keys_of_0_2: bool = False  # the seen set began with that release, whose keys were closer to the spelling
    needs_refill: bool = False  # the seen set lacks today's keys of what the files list
    refilled_to: str = ""  # it has them of the files up to this URL
    files: dict[str, FileHistory] = {}  # by URL


class FileTotals(Shape, kw_only=True):
    read: int = 0
    urls: int = 0
    pending: int = 0
    newest: float = 0
    fault: str | None = None
    broken: int = 0
    # These go by the reads that stand, so an outage changes none.
    lasting_urls: int = 0  # outside rolling files
    counted: int = 0  # URLs outside feeds, whose links may lead anywhere
    elsewhere: int = 0  # of those
    blocked: int = 0
    uncounted: int = 0  # files


class ColdFiles(Stored, kw_only=True):
    """The files of a large site that have long waits. They are stored apart, so that most polls need not load them."""

    FORMAT: ClassVar[int] = 2

    files: dict[str, SiteFile]
    histories: dict[str, FileHistory]


class SeenRun(Shape, kw_only=True):
    """Sorted hashes, in 2**bits chunks by their first bits."""

    name: str
    count: int
    bits: int = 0


class SeenSet(Shape, kw_only=True):
    runs: list[SeenRun] = []  # the largest first
    recent: bytes = b""  # those that are in no run yet


class Loss(Shape, kw_only=True):
    """URLs that one sitemap has stopped listing. They may have moved to another."""

    sitemap: str
    at: float
    urls: list[str] = []
    at_the_end: int = 0  # how many of `urls` were the last in the sitemap, and are the last in the list
    reads: list[SitemapFetch] = []  # in place of `urls`, if the whole sitemap has gone


class Losses(Stored, kw_only=True):
    """The losses that have not been told yet."""

    waiting: list[Loss] = []  # the oldest first
    checking: list[Loss] = []  # their URLs are being looked for in the site's other sitemaps
    unchecked: list[str] = []  # the sitemaps that are still to be looked through


class Tree(Stored, kw_only=True):
    """Files that are read for the same sources: all that a site lists, or those that one source's row leads to."""

    site: Site  # without its cold files; in a source's tree, also without robots.txt
    history: SiteHistory  # the same
    cold_key: str | None = None  # of its `ColdFiles`
    cold: FileTotals = field(default_factory=FileTotals)
    losses_key: str | None = None  # of its `Losses`
    losses_since: float = 0  # when the oldest of them was seen


class SourceTrees(Stored, kw_only=True):
    """The trees of some of a domain's sources, so that a poll need not load those of all."""

    trees: dict[str, Tree] = {}  # by the source's name


class WatchState(Tree, kw_only=True):
    """What one poll leaves to the next: the site's tree, and what all of a domain's sources share.

    It is never changed. A poll that learns more writes its successor.
    """

    FORMAT: ClassVar[int] = 2

    domain: str
    tenant_id: str
    seen: SeenSet = field(default_factory=SeenSet)
    source_shards: dict[int, str] = {}  # the poll that wrote each `SourceTrees`, by its number
    source_files: int = 0  # that their trees have read
    source_urls: int = 0
    broken_by_source: dict[str, int] = {}  # the broken files of each source's tree that has any
    has_shared_urls: bool = False  # a URL that the site's tree leaves untold may be owed to a source later
    last_first_read_at: float = 0  # the start of the last poll in which one of several trees had its first read
    # The poll that wrote it.
    poll_id: str = ""
    previous: str | None = None
    trace_id: str = ""
    collected_at: datetime | None = None
    conditions: Conditions | None = None
    outcome: Outcome = "ok"
    reason: str | None = None


class Timer(Struct, array_like=True, omit_defaults=True):
    read_at: float
    validators: tuple[str | None, str | None] | None = None  # where they are not the stored read's
    most_wait: float = 0  # after a read that came too late
    read_in_full_at: float = 0


class HomePage(Shape, kw_only=True):
    location: str
    feeds: list[str] = []
    read_at: float


class TreeSummary(Shape, kw_only=True):
    """What a tree's last poll means for the rows of its sources."""

    state: Health = "unknown"
    reason: str | None = None
    roots: list[str] = []  # the sitemaps and feeds at its top that have been read
    access: tuple[Health, str | None] | None = None  # of the site's tree, if robots.txt alone makes it unwell
    faults: dict[str, str] = {}  # of the site's tree: why some of its live sitemaps cannot be read, by URL
    page_fault: str | None = None  # of a source's tree, if its row's page or a feed of that could not be read


class Schedule(Stored, kw_only=True):
    """What every poll changes, even one that finds nothing, so it lies in the ledger. Without it, all is merely due."""

    timers: dict[str, Timer] = {}  # by `timer_key`
    # Cold files have no timers. They are read together, in a pass.
    pass_at: float = field(default=0, name="roundAt")
    archive_pass_at: float = field(default=0, name="archiveRoundAt")
    pass_after: str | None = field(default=None, name="roundAfter")  # the last URL of a pass that is under way
    has_only_archives: bool = False
    guessed_at: float = field(default=0, name="probedAt")
    guessed: list[str] = []  # the URLs that have missed, while guessing is under way
    guesses_fail_since: float = field(default=0, name="probesFailSince")
    last_loss_at: float = 0  # when a sitemap last stopped listing a URL
    reread_before: float = 0  # robots.txt and live files that were last read before this are due at once
    down_since: float = 0  # when polls began to find the whole site down
    down_reason: str | None = None
    home: HomePage | None = None  # by which the rows of the domain's sources are judged
    summary: TreeSummary = field(default_factory=TreeSummary)
    due_at: float = 0  # of a source's tree
    lost: list[str] = []  # the keys of bodies or chunks that were found damaged
    to_clean: str | None = None  # a state; at `clean_at`, whatever it has superseded can go
    clean_at: float = 0


def timer_key(name: str) -> str:
    """Shorten a sitemap's URL, or `ROBOTS_TIMER`, for the ledger."""
    return hashlib.blake2b(name.encode(), digest_size=6).hexdigest()
