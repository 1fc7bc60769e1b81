"""The AI-crawler report."""

from datetime import datetime
from typing import Annotated, Any

from msgspec import Meta, Struct

from sitesweep.contracts.choices import option
from sitesweep.contracts.exports import Agents, JobFilter, LabelFilter
from sitesweep.contracts.ids import JobId, Line
from sitesweep.contracts.jobs import InputHash
from sitesweep.contracts.records import Conditions
from sitesweep.contracts.stored import Shape, Stored
from sitesweep.core.errors import BadOption, Notice, Wording
from sitesweep.formats.ranks import MAX_RANK

MAX_SERIES_JOBS = 1000
MAX_CHOSEN_BREAKDOWNS = 20

AgentFilter = Annotated[Agents, option("This crawler, in place of the well-known ones. Can be repeated.", flag="agent")]
Breakdowns = Annotated[
    list[Line],
    Meta(max_length=MAX_CHOSEN_BREAKDOWNS),
    option("Break the shares down. Can be repeated.", "LABEL|tld|rank"),
]
UniqueHosts = Annotated[bool, option("Count domains that lead to the same host once.")]
Bands = Annotated[list[Annotated[int, Meta(ge=0, le=MAX_RANK)]], Meta(max_length=50)]  # the last rank of each


def _with_bands(by: list[str], bands: list[int]) -> list[str]:
    """Check the bands, and give the breakdowns with the one by rank that they call for."""
    if bands != sorted(set(bands) - {0}):
        raise BadOption("bad-value/bands")
    if not bands or "rank" in by:
        return by
    if len(by) == MAX_CHOSEN_BREAKDOWNS:
        raise BadOption("bad-value", option="by", cause=f"up to {MAX_CHOSEN_BREAKDOWNS} can be chosen, with rank")
    return ["rank", *by]


class ReportQuery(Shape, kw_only=True):
    job: JobFilter = None
    labels: LabelFilter = {}
    agents: AgentFilter = []
    by: Breakdowns = []
    unique_hosts: UniqueHosts = False
    named: Annotated[bool, option("List every agent that sites name, by number of sites.")] = False
    bands: Bands = []

    def __post_init__(self) -> None:
        self.by = _with_bands(self.by, self.bands)


class SeriesQuery(Shape, kw_only=True):
    jobs: Annotated[list[JobId], Meta(max_length=MAX_SERIES_JOBS)] = []  # else all sweeps and imports that are done
    labels: LabelFilter = {}
    agents: AgentFilter = []
    by: Breakdowns = []
    unique_hosts: UniqueHosts = False
    panel: bool = False  # only the domains that are known in every job
    bands: Bands = []

    def __post_init__(self) -> None:
        self.by = _with_bands(self.by, self.bands)


class Figures(Struct, rename="camel", kw_only=True):
    """Written out in full, zeros too, since people quote these."""


class AgentShare(Figures, kw_only=True):
    agent: str
    operator: str | None
    purpose: str | None
    share: float | None = None  # shutOut over known; null if none is known
    shut_out: int = 0  # the root is closed to it
    named: int = 0
    blocked: int = 0
    partial: int = 0
    allowed: int = 0
    blocked_by_name: int = 0  # shut out by a group of its own
    blocked_by_star: int = 0  # shut out without being named
    allowed_by_name: int = 0  # named, and nothing is closed to it
    home_only: int = 0  # the root is open, and nothing else
    partly_closed_by_name: int | None = 0  # named, and some paths are closed but not the root; null if not kept
    may_ignore_robots: bool = False  # by its operator's own word


class AnyShare(Figures, kw_only=True):
    """The sites that shut out at least one of some crawlers."""

    share: float | None = None
    shut_out: int = 0
    blocked_by_name: int = 0


class Adoption(Figures, kw_only=True):
    """Of a file that `also` asked for."""

    share: float | None = None  # found over known
    found: int = 0
    known: int = 0
    unknown: int = 0


class NamedAgent(Figures, kw_only=True):
    agent: str
    sites: int = 0
    share: float | None = None
    operator: str | None = None
    purpose: str | None = None  # null unless it is well known


class Tally(Figures, kw_only=True):
    domains: int = 0
    known: int = 0  # the denominator of every share
    no_file: int = 0  # the known ones that have no robots.txt, and so allow all
    unknown: dict[str, int] = {}  # by reason
    signals: dict[str, int] = {}
    agents: list[AgentShare] = []
    any_ai: dict[str, AnyShare] = {}  # of the well-known AI crawlers: "any", and each purpose
    files: dict[str, Adoption] = {}  # by path
    any_given: AnyShare | None = None  # of the crawlers that were asked about; null without any, or if not kept
    web_page: int | None = 0  # of `no_file`, those that answer with a web page; null if not kept


class JobFacts(Figures, kw_only=True):
    job_id: str
    state: str
    created_at: datetime
    finished_at: datetime | None
    options: dict[str, Any]
    conditions: Conditions | None  # as one of its records gives them
    imported: bool = False
    inputs: list[InputHash] = []  # empty if they are unknown


class Report(Figures, kw_only=True):
    sitesweep: str
    crawler_list: int  # its version
    crawler_list_sha256: str | None = None  # null in counts that an earlier release saved
    query: ReportQuery
    generated_at: datetime
    first_collected_at: datetime | None = None
    last_collected_at: datetime | None = None
    jobs: list[JobFacts] = []
    total: Tally
    by: dict[str, dict[str, Tally]] = {}  # by "tld", "rank" or a label's name, then by value
    unlabelled: dict[str, Tally] = {}  # the domains that lack a label in `by`, unless the query chose the breakdowns
    named: list[NamedAgent] = []
    same_host: int = 0  # the domains that `uniqueHosts` left out
    notes: list[str] = []
    notices: list[Notice] = []  # the same, as data

    def reword(self, wording: Wording) -> None:
        wording.reword(self.notes, self.notices)


class Point(Figures, kw_only=True):
    job_id: str
    imported: bool
    first_collected_at: datetime
    last_collected_at: datetime
    total: Tally
    by: dict[str, dict[str, Tally]] = {}
    inputs: list[InputHash] = []
    crawler_list_sha256: str | None = None  # of the list by which it was counted


class Series(Figures, kw_only=True):
    sitesweep: str
    crawler_list: int
    crawler_list_sha256: str
    query: SeriesQuery
    generated_at: datetime
    points: list[Point] = []  # in order of date
    panel_chosen_from: int | None = None  # the newest job's domains that pass the filters, known or not
    notes: list[str] = []
    notices: list[Notice] = []  # the same, as data

    def reword(self, wording: Wording) -> None:
        wording.reword(self.notes, self.notices)


class Progress(Shape, kw_only=True):
    """Of one count. It has a report for each job of a panel, and else one."""

    name: str
    stamp: str  # of the ledger, when it began
    reports: list[Report]
    after: str = ""
    hosts: list[str] = []  # that have been counted, and are not themselves among the domains
    sizes: dict[str, dict[str, int]] = {}  # the domains of each value that a breakdown had no room for
    changed_labels: list[str] = []
    is_recount: bool = False  # its breakdowns began with the largest values


class CountCache(Stored, kw_only=True):
    """Counts that take more than one request. It can be deleted at any time."""

    done: dict[str, Progress] = {}  # by name
    under_way: Progress | None = None


class LabelList(Shape, kw_only=True):
    """The labels that were met, up to the domain `after`."""

    values: dict[str, list[str]] = {}  # by name
    cut: list[str] = []  # the names that have more values than are kept
    has_more_names: bool = False
    after: str = ""
    read_at: int = 0
    took_ms: int = 0
    stamp: str = ""  # of what gives labels, when the reading began


class LabelCache(Stored, kw_only=True):
    """Labels that take more than one request to read. It can be deleted at any time."""

    done: LabelList | None = None
    under_way: LabelList | None = None


class JobFigures(Stored, kw_only=True):
    """A job's report, as it was before the first of its results was pruned."""

    report: Report
