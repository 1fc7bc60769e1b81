"""Sources, which are the rows of a watch list, and the changes of that list."""

from datetime import datetime
from typing import ClassVar, Literal

from msgspec import field, structs

from sitesweep.contracts.choices import typed_domain
from sitesweep.contracts.jobs import Label, Listing
from sitesweep.contracts.stored import Shape, Stored
from sitesweep.contracts.watches import WatchOptions
from sitesweep.core.errors import BadOption
from sitesweep.formats.passwords import masked

MOST_SOURCES_OF_A_HOST = 10_000


class Source(Shape, kw_only=True):
    """A site, a section, a blog or a feed, as the user has given it."""

    domain: str
    url: str | None = None  # on that domain, with a path or a query; None for a bare host
    labels: list[Label] = []
    files: list[str] = []  # the sitemaps and feeds that its row's columns name
    include: list[str] = []  # shell patterns on a URL's path and query
    exclude: list[str] = []
    options: WatchOptions = field(default_factory=WatchOptions)

    @property
    def name(self) -> str:
        """Its URL without the scheme and the last slash, such as `big.example/sport`."""
        return self.url.partition("://")[2].removesuffix("/") if self.url else self.domain

    def listing(self) -> Listing:
        return Listing(self.domain, self.labels, self.files)

    def after(self, earlier: Listing) -> "Source":
        """Keep the earlier labels that this row does not name, and the earlier files if it names none."""
        merged = earlier.replaced_by(self.listing())
        return structs.replace(self, labels=merged.labels, files=merged.sitemaps)


def source_named(row: str) -> Source:
    """Read a host or a URL. Raises `BadOption`."""
    # Here, since the seed readers are slow to load, and a Worker's start imports this module.
    from sitesweep.formats.seeds.sources import own_url, without_feed_scheme

    row = without_feed_scheme(row.strip())
    domain = typed_domain(row)
    try:
        return Source(domain=domain, url=own_url(row))
    except ValueError as error:
        raise BadOption("bad-source", row=masked(row)[:100], cause=str(error)) from None


def domain_of(source_name: str) -> str:
    return source_name.partition("/")[0]


class WatchListChange(Stored, kw_only=True):
    """The watch list is the sum of these, in order."""

    FORMAT: ClassVar[int] = 2

    action: Literal["add", "remove", "forget"]
    at: datetime
    sources: list[Source] = []  # that are added, each as it now is; or that are removed
    domains: list[Listing] = []  # what the rows of bare hosts say of their domains; or those that are forgotten
    watch: WatchOptions | None = None  # only in version 1, where each domain was one source
    removed_labels: dict[str, list[Label]] = {}  # that domains lose, since they were taken from their bare hosts


class Day(Shape, array_like=True, kw_only=False):
    stories: int = 0
    titled: int = 0
    gaps: int = 0


class Coverage(Shape, kw_only=True):
    """What a source has given lately. Times are Unix times."""

    days: dict[int, Day] = {}  # the last seven, by their number since 1970
    delays: list[int] = []  # of the last stories that had a time: the seconds until each was found
    last_story_at: float = 0
    silences: int = 0  # that have been measured
    longest_silences: list[float] = []  # of the period before, and of the present one
    period_began_at: float = 0
    has_urls: bool | None = None  # of a section: whether the site lists any beneath it
    listed_in: str = ""  # the file in which one of its URLs was last found
    searched_to: str = ""  # the last of the site's sitemaps that was searched for those
