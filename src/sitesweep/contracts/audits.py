"""An audit: what it is asked for, and what it says of each site."""

from typing import Annotated, Literal

from msgspec import Struct

from sitesweep.contracts.choices import option
from sitesweep.contracts.exports import (
    Agent,
    DomainFilter,
    JobFilter,
    LabelFilter,
    Name,
    OutcomeFilter,
    ReasonFilter,
    WholeList,
)
from sitesweep.contracts.jobs import JobName, PageCount
from sitesweep.contracts.records import Record
from sitesweep.contracts.stored import Shape, Stored
from sitesweep.core.errors import Notice, Wording
from sitesweep.formats.problems import Finding, Severity


class AuditQuery(Shape, kw_only=True, forbid_unknown_fields=True):
    job: JobFilter = None
    domains: DomainFilter = None
    labels: LabelFilter = {}
    outcome: OutcomeFilter = None
    reason: ReasonFilter = None
    agent: Annotated[Agent | None, option("The crawler to audit for, in place of Googlebot.", "NAME")] = None
    whole_list: WholeList = False


class InspectionQuery(Shape, kw_only=True, forbid_unknown_fields=True):
    target: Name  # a domain, the URL of a robots.txt or a sitemap, or with `site` a staging host
    site: Name | None = None  # the URL of the site that the target stands in for
    pages: PageCount | None = None  # None is 50 for a site
    agent: Agent | None = None


class Example(Struct, rename="camel"):
    subject: str
    detail: str
    is_new: bool = False


class ProblemCount(Struct):
    """A site's findings of one code, severity and cause."""

    code: str
    severity: Severity
    count: int = 0
    new: int = 0  # since the sweep before
    examples: list[Example] = []
    cause: str = ""  # which advice fits, if its code has several


class Section(Struct):
    """The listed URLs under one first path segment. `/` has those at the top, and `*` all the small sections."""

    name: str  # such as /blog/, or another host
    urls: int
    before: int | None = None  # in the sweep before


class UrlChanges(Struct, rename="camel"):
    """How the listed URLs differ from those of the sweep before. Feeds and news entries are left out."""

    before: int = 0
    added: int = 0
    removed: int = 0
    added_examples: list[str] = []
    removed_examples: list[str] = []


class VerdictChange(Struct):
    agent: str
    before: str
    after: str


class Check(Struct):
    """One line of the list of what an audit has checked."""

    name: str
    result: Literal["passed", "error", "warning", "notice", "unknown"]
    basis: str = ""  # what it rests on, or why it is unknown


class PageSummary(Struct, rename="camel"):
    """What an audit's findings on pages rest on."""

    listed: int
    checked: int  # those whose answer says something of the site
    unknown: int  # the others that were chosen
    is_sample: bool
    checked_at: str


class SiteAudit(Struct, rename="camel", kw_only=True):
    domain: str
    labels: dict[str, str] = {}
    job_id: str = ""
    collected_at: str
    sitemap_count: int
    url_count: int
    problems: list[ProblemCount]  # the worst first
    not_checked: list[str] = []  # in words
    notices: list[Notice] = []  # the same, as data
    compared_with: str | None = None  # when the sweep before was made, if there is one
    mended: list[ProblemCount] = []
    pages: PageSummary | None = None  # None if no sweep was asked to check any
    reason: str | None = None  # why the visit did not read all
    checks: list[Check] = []
    verdicts: dict[str, str] = {}  # by crawler; empty if the rules are unknown
    sections: list[Section] = []
    url_changes: UrlChanges | None = None  # None if they were not compared
    verdict_changes: list[VerdictChange] | None = None  # the same

    def reword(self, wording: Wording) -> None:
        wording.reword(self.not_checked, self.notices)

    def total(self, severity: Severity) -> int:
        return sum(each.count for each in self.problems if each.severity == severity)


class AuditPage(Struct, rename="camel"):
    items: list[SiteAudit]
    next_cursor: str | None  # null on the last page
    notes: list[str] = []  # on the first page, of the sites that the whole audit lacks
    notices: list[Notice] = []  # the same, as data

    def reword(self, wording: Wording) -> None:
        wording.reword(self.notes, self.notices)
        for site in self.items:
            site.reword(wording)


class Inspection(Struct, rename="camel"):
    audit: SiteAudit
    record: Record  # its bodies are not kept
    findings: list[Finding]  # up to 1,000 of each code
    is_one_sitemap: bool

    def reword(self, wording: Wording) -> None:
        self.audit.reword(wording)


class AuditRequest(Stored, kw_only=True):
    """Of an export job that writes the audit as HTML."""

    audit: AuditQuery
    client: JobName | None = None  # whom it is for


class AuditProgress(Stored, kw_only=True):
    sites: list[SiteAudit] = []
    notes: dict[str, int] = {}  # what was missing when it began
