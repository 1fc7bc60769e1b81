"""What an export asks for, and how far its job has got."""

from typing import Annotated, Literal

from msgspec import Meta, field

from sitesweep.contracts.choices import option, options_in
from sitesweep.contracts.events import EventType, Names
from sitesweep.contracts.ids import PRINTABLE, JobId, Line, Moment
from sitesweep.contracts.jobs import ChosenLabels
from sitesweep.contracts.records import Outcome
from sitesweep.contracts.stored import Shape, Stored
from sitesweep.contracts.watches import Health
from sitesweep.core.errors import BadOption
from sitesweep.formats.robots.usage import Use

MAX_EXPORT_DOMAINS = 100_000

ALL_JOBS = "all"

Table = Literal[
    "domains",
    "urls",
    "sitemaps",
    "agents",
    "changes",
    "problems",
    "files",
    "watches",
    "rules",
    "pages",
    "robots",
    "sources",
    "events",
]
WATCHING_TABLES = ("watches", "sources", "events")  # the others are made of results
Format = Literal["jsonl", "csv", "txt", "parquet", "xlsx"]
Agent = Annotated[str, Meta(pattern=r"^[!-~][ -~]{0,499}$(?!\n)")]
Agents = Annotated[list[Agent], Meta(max_length=100)]
Name = Annotated[str, Meta(pattern=PRINTABLE, max_length=2000)]


JobFilter = Annotated[JobId | None, option("This job's results (an id, or `latest`), not each domain's latest.", "JOB")]
LabelFilter = Annotated[ChosenLabels, option("Only domains with this label.", "NAME=VALUE", flag="label")]
DomainFilter = Annotated[
    Annotated[list[Name], Meta(max_length=MAX_EXPORT_DOMAINS)] | None,
    option("Only this domain. Can be repeated.", flag="domain"),
]
OutcomeFilter = Annotated[Outcome | None, option("Only domains with this outcome.")]
ReasonFilter = Annotated[Line | None, option("Only domains with this reason.", "CODE")]
WholeList = Annotated[bool, option("With a job: its whole list, each domain's latest result among its follow-ups.")]

_URLS, _EVENTS = ("urls",), ("events",)
_WITH_URLS = (*_URLS, *_EVENTS)


class Query(Shape, kw_only=True):
    """A table, for one job, for every job, or else each domain's latest state, narrowed by all that is set."""

    table: Table
    format: Format = "jsonl"
    job: Annotated[
        JobId | None, option("This job's results (an id, `latest`, or `all` jobs), not each domain's latest.", "JOB")
    ] = None
    domains: DomainFilter = None
    labels: LabelFilter = {}
    outcome: OutcomeFilter = None
    reason: ReasonFilter = None
    since: Annotated[
        Moment | None, option("Only those dated this late: 2d, 12h, or a date.", "WHEN", tables=_WITH_URLS)
    ] = None
    new: Annotated[bool, option("Only those that no earlier read of their domain had.", tables=_URLS)] = False
    unique: Annotated[bool, option("Each one once, across all domains.", tables=_URLS)] = False
    allowed_for: Annotated[
        Agent | None, option("Only those that robots.txt is known to open to this agent.", "AGENT", tables=_WITH_URLS)
    ] = None
    extensions: Annotated[bool, option("Add images, videos, news and alternates.", tables=_URLS)] = False
    agents: Annotated[
        Agents, option("About this crawler.", flag="agent", tables=("agents", "changes", "problems", "pages"))
    ] = []
    from_job: Annotated[
        JobId | None, option("Since this job, in place of the sweep before.", "JOB", tables=("changes",))
    ] = None
    gaps: Annotated[bool, option("Add a row for each place that could not be compared.", tables=("changes",))] = False
    state: Annotated[Health | None, option("Only those in this state.", tables=("watches", "sources"))] = None
    use: Annotated[Use | None, option("Leave out URLs whose robots.txt says no to this use.", tables=_WITH_URLS)] = None
    left_out: Annotated[bool, option("Only those left out because their rules are unknown.", tables=_WITH_URLS)] = False
    sources: Annotated[Names, option("Only this source, by name or URL.", "NAME", flag="source", tables=_EVENTS)] = []
    types: Annotated[list[EventType], option("Only those of this type.", "TYPE", flag="type", tables=_EVENTS)] = []
    backfill: Annotated[bool, option("Also old URLs that came to light late.", tables=_EVENTS)] = False
    whole_list: WholeList = False


def check_filters(query: Query) -> None:
    """Refuse a filter that the table would ignore."""
    for each in options_in(Query):
        if each.tables and getattr(query, each.name) and query.table not in each.tables:
            raise BadOption("filter-not-for-table", option=each.name, own=each.tables[0], table=query.table)
    if query.table in ("watches", "sources") and (query.job or query.outcome):
        raise BadOption("filter-not-for-table/watches", table=query.table)
    if query.table == "events" and (query.job or query.outcome or query.reason):
        raise BadOption("filter-not-for-table/events")
    if query.whole_list and query.job in (None, ALL_JOBS):
        raise BadOption("whole-list-without-job")
    if query.left_out and not (query.allowed_for or query.use):
        raise BadOption("filter-not-for-table/left-out")
    if query.table in ("problems", "pages") and len(query.agents) > 1:
        raise BadOption("too-many-agents/problems", table=query.table)


class ExportRequest(Stored, kw_only=True):
    query: Query


class Position(Shape, kw_only=True):
    """In a table: all domains up to `after` are done, and the first `steps` sitemaps of the next."""

    after: str = ""
    steps: int = 0
    within: str = ""  # which domain that is
    job: str = ""  # in a table of all jobs, the one that the rest is of; those before it are done


class ExportProgress(Stored, kw_only=True):
    position: Position = field(default_factory=Position, name="place")
    pieces: list[str] = []  # keys
    notes: dict[str, int] = {}
    finished: bool = False
    rows: int | None = None  # None if a release that did not count them began it


class NewUrls(Stored, kw_only=True):
    """Which URLs of a record were new, kept when the records before it are pruned."""

    hashes: list[str] | None  # None if they were too many
