"""What the store holds about a job: its request, its seed files' parts, and their markers."""

import hashlib
from collections.abc import Container, Iterable
from datetime import datetime
from typing import Annotated, Literal, NamedTuple

from msgspec import Meta

from sitesweep.contracts import keys
from sitesweep.contracts.choices import option
from sitesweep.contracts.ids import PRINTABLE, Line, Moment, is_job_id
from sitesweep.contracts.stored import Shape, Stored
from sitesweep.core.errors import Notice
from sitesweep.core.settings import MAX_LABEL_LENGTH

Label = tuple[str, str]
LabelName = Annotated[str, Meta(pattern=r"^[^=\x00-\x1f\x7f]+$(?!\n)", max_length=100)]
Labels = Annotated[dict[LabelName, Line], Meta(max_length=50)]
ChosenLabels = Annotated[
    dict[LabelName, Annotated[str, Meta(pattern=PRINTABLE, max_length=MAX_LABEL_LENGTH)]], Meta(max_length=50)
]
Pattern = Annotated[str, Meta(pattern=PRINTABLE, min_length=1, max_length=200)]
WellKnownPath = Annotated[str, Meta(pattern=r"^/?[A-Za-z0-9._~-][A-Za-z0-9._~/-]{0,199}$(?!\n)")]

MAX_NAME_LENGTH = 100
JobName = Annotated[str, Meta(pattern=PRINTABLE, max_length=MAX_NAME_LENGTH)]

MAX_PAGES = 100_000  # that one visit checks
PageCount = Annotated[int, Meta(ge=0, le=MAX_PAGES)] | Literal["all"]


class JobOptions(Shape, kw_only=True):
    """What the job's owner asked for. Every worker applies these."""

    column: Annotated[Pattern | None, option("The column that holds the domains, by name or number.", "NAME")] = None
    label_columns: Annotated[
        list[Pattern], Meta(max_length=20), option("Take a label from this column.", "NAME", flag="label-column")
    ] = []
    labels: Annotated[Labels, option("Label every domain.", "NAME=VALUE", flag="label")] = {}
    sitemaps: Annotated[
        Pattern,
        option(
            "`none` fetches robots.txt alone, and `seeded` the sitemaps that the seeds name. "
            "A pattern, such as 'post-*.xml', chooses among an index's children.",
            "all|none|seeded|PATTERN",
        ),
    ] = "all"
    max_sitemaps: Annotated[
        Annotated[int, Meta(ge=1, le=10**9)] | None, option("Fetch at most this many for a domain, newest first.", "N")
    ] = None
    max_urls: Annotated[
        Annotated[int, Meta(ge=1, le=10**12)] | None, option("Keep at most this many for a domain.", "N")
    ] = None
    since: Annotated[Moment | None, option("Skip an index's children that are older: 2d, 12h, or a date.", "WHEN")] = (
        None
    )
    also: Annotated[
        list[WellKnownPath], Meta(max_length=20), option("Also fetch this file: llms.txt, ads.txt, ...", "PATH")
    ] = []
    refetch: Annotated[bool, option("Send no conditional requests.")] = False
    pages: Annotated[
        PageCount, option("Also check this many listed pages of each domain: status, noindex, canonical.", "N|all")
    ] = 0

    @property
    def most_pages(self) -> int:
        return MAX_PAGES if self.pages == "all" else self.pages

    @property
    def is_narrowed(self) -> bool:
        """Whether a site may list URLs that the job does not want."""
        return self.sitemaps != "all" or bool(self.max_sitemaps or self.max_urls or self.since)


class Naming(Shape, kw_only=True):
    """Not among the options, since it changes nothing that is collected, and a watch has none."""

    name: Annotated[JobName | None, option("What to call the job.", "NAME")] = None


class SeedFile(Shape, kw_only=True):
    key: str
    size: int
    etag: str


class InputHash(Shape, kw_only=True):
    """Names the files of one kind that a job was made from, whatever they were called."""

    kind: Literal["list", "archives"]
    files: int
    sha256: str  # of the file; or for several, of their own hashes in hex, sorted, each with a line feed

    @classmethod
    def of(cls, kind: Literal["list", "archives"], hashes: Iterable[str]) -> "InputHash":
        unique = sorted(set(hashes))
        of_all = hashlib.sha256("".join(f"{each}\n" for each in unique).encode()).hexdigest()
        return cls(kind=kind, files=len(unique), sha256=unique[0] if len(unique) == 1 else of_all)


class JobRequest(Stored, kw_only=True):
    job_id: str
    tenant_id: str
    trace_id: str
    requested_by: str
    created_at: datetime
    sitesweep: str  # the version that took the request
    options: JobOptions
    files: list[str] = []
    skipped: dict[str, int] = {}  # files passed over, by cause
    sorts_files: bool = False  # the job says it, so that all its workers cut a file into the same parts
    imported: bool = False  # its visits come from web archives, and no worker may make them
    inputs: list[InputHash] = []  # of an import; each seed file of a sweep has its hash in its `Split`
    name: str | None = None
    follows: str | None = None  # the first job of the list that this one goes on with
    repeats: str | None = None  # the same, if this one sweeps all of that list afresh
    idle_seconds: float = 0  # for which it lay ended before replays; kept here for a rebuild of the ledger


class StartedList(Stored, kw_only=True):
    """Beside a list that was given to the dashboard: the job that it last started."""

    job_id: str


class Cancellation(Stored, kw_only=True):
    cancelled_at: datetime


class JobCounts(Shape, kw_only=True):
    total: int
    ok: int
    partial: int
    failed: int
    dead: int
    urls: int


class FileSummary(Shape, kw_only=True):
    key: str
    state: str
    accepted: int
    rejected: int
    error: str | None


class JobSummary(Stored, kw_only=True):
    """What stays of a job whose records are pruned: enough to enter it in a rebuilt ledger, with its counts."""

    request: JobRequest  # without its files
    files: list[FileSummary]
    counts: JobCounts
    finished_at: datetime
    cancelled: bool = False


class ForgottenVisit(Stored, kw_only=True):
    """A domain of a job that a rebuild must count, and neither enter nor collect again."""

    domain: str
    state: str
    url_count: int = 0


class Listing(Shape, array_like=True, kw_only=False):
    """One domain of a part, with what all its rows there said."""

    domain: str
    labels: list[Label] = []
    sitemaps: list[str] = []

    def replaced_by(self, later: "Listing") -> "Listing":
        """Apply a later listing, which replaces the labels that it names, and the sitemaps if it has any."""
        named = {name for name, _ in later.labels}
        labels = sorted([*later.labels, *(label for label in self.labels if label[0] not in named)])
        return Listing(self.domain, labels, later.sitemaps or self.sitemaps)

    def without(self, labels: Container[Label]) -> "Listing":
        return Listing(self.domain, [label for label in self.labels if label not in labels], self.sitemaps)


class PrunedListing(Stored, kw_only=True):
    """What a domain still has from jobs whose parts may be gone."""

    listing: Listing


class Part(Stored, kw_only=True):
    labels: list[Label] = []  # those of the whole file
    domains: list[Listing]


class RejectedRow(Shape, kw_only=True):
    position: str
    value: str
    reason: str
    notice: Notice | None = None  # `reason` as data, if it is about a whole sheet or zip member


class Split(Stored, kw_only=True):
    """How far a seed file has been cut into parts."""

    file: SeedFile
    sha256: str | None = None  # of the file
    finished: bool = False
    parts: int = 0
    rows: int = 0  # rejected ones included
    listed: int = 0  # the domains of all parts
    rejected: int = 0
    rejected_rows: list[RejectedRow] = []  # the first ones
    error: str | None = None  # why the file was refused
    notice: Notice | None = None  # the same, as data


class Marker(Stored, kw_only=True, omit_defaults=False):
    """`{file}.success` and `{file}.failure`."""

    generator: str  # "sitesweep", to tell ours from another program's
    job_id: str
    trace_id: str
    written_at: datetime
    size: int
    etag: str
    domains: int = 0
    duplicates: int = 0
    rejected: int = 0
    rejected_rows: list[RejectedRow] = []
    error: str | None = None


# Two kinds of sweep job read no seed file: an import of WARC files, and a repeat of an earlier job.
# An import's job: its id, and what it counts in `skipped`.
# The prefix is followed by a digest of what is imported; by `_202503` for one month of it; and from the second time
# on, by a dash and that number.
JOB_PREFIX = "import-"

DAMAGED = "damaged"
OUTSIDE = "outside-list"
NOT_ROBOTS = "not-robots"
UNCAPTURED = "not-captured"
REJECTED = "rejected-row"

PASSED_OVER = {
    DAMAGED: "Damaged records, which were skipped",
    OUTSIDE: "Captures of sites outside the list",
    NOT_ROBOTS: "Captures of something other than a domain's robots.txt",
    UNCAPTURED: "Listed domains with no capture, which are unknown",
    REJECTED: "Rejected rows of the list, which `sitesweep seeds` shows",
}
# A job that sweeps domains again has a seed file that is in no store. Its key names the earlier job.
AGAIN = f"{keys.RAW}again/"
ALL, REST = "all", "rest"  # beside the outcomes; the rest are those that a cancelled job did not get to


def first_import_of(job_id: str) -> str:
    """Give the id of the first import of the same files. Any other job's id stays as it is."""
    return "-".join(job_id.split("-")[:2]) if job_id.startswith(JOB_PREFIX) else job_id


class Repeat(NamedTuple):
    job_id: str
    which: str  # ALL, REST, an outcome, or one domain

    @property
    def key(self) -> str:
        return f"{AGAIN}{self.job_id}/{keys.portable_name(self.which)}"


def repeat_of(file_key: str | None) -> Repeat | None:
    """Tell from a seed file's key which job it repeats. None if it names no job, as those of a repair do not."""
    job_id, _, which = (file_key or "").removeprefix(AGAIN).partition("/")
    return Repeat(job_id, which) if str(file_key).startswith(AGAIN) and which and is_job_id(job_id) else None
