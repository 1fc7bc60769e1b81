"""What the store holds about a job: its request, its seed files' parts, and their markers."""

from datetime import datetime
from typing import Annotated

from msgspec import Meta

from sitesweep.contracts.choices import option
from sitesweep.contracts.ids import PRINTABLE, Line, Moment
from sitesweep.contracts.stored import Shape, Stored
from sitesweep.formats.labels import MAX_LABEL_LENGTH

Label = tuple[str, str]
LabelName = Annotated[str, Meta(pattern=r"^[^=\x00-\x1f\x7f]+$(?!\n)", max_length=100)]
Labels = Annotated[dict[LabelName, Line], Meta(max_length=50)]
ChosenLabels = Annotated[
    dict[LabelName, Annotated[str, Meta(pattern=PRINTABLE, max_length=MAX_LABEL_LENGTH)]], Meta(max_length=50)
]
Pattern = Annotated[str, Meta(pattern=PRINTABLE, min_length=1, max_length=200)]
WellKnownPath = Annotated[str, Meta(pattern=r"^/?[A-Za-z0-9._~-][A-Za-z0-9._~/-]{0,199}$(?!\n)")]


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

    @property
    def is_narrowed(self) -> bool:
        """Whether a site may list URLs that the job does not want."""
        return self.sitemaps != "all" or bool(self.max_sitemaps or self.max_urls or self.since)


class SeedFile(Shape, kw_only=True):
    key: str
    size: int
    etag: str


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


class Cancellation(Stored, kw_only=True):
    cancelled_at: datetime


class Pruning(Stored, kw_only=True):
    """Says that some of the job's records were removed on purpose. Version 0.1 wrote it in place of a summary."""

    pruned_at: datetime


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
        """A later list replaces the labels that it names, and the sitemaps if it has any."""
        named = {name for name, _ in later.labels}
        labels = sorted([*later.labels, *(label for label in self.labels if label[0] not in named)])
        return Listing(self.domain, labels, later.sitemaps or self.sitemaps)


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


class Split(Stored, kw_only=True):
    """How far a seed file has been cut into parts."""

    file: SeedFile
    finished: bool = False
    parts: int = 0
    rows: int = 0  # rejected ones included
    listed: int = 0  # the domains of all parts
    rejected: int = 0
    rejected_rows: list[RejectedRow] = []  # the first ones
    error: str | None = None  # why the file was refused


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
