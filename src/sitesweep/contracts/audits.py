"""An audit: what it is asked for, and what it says of each site."""

from typing import Annotated

from msgspec import Struct

from sitesweep.contracts.choices import option
from sitesweep.contracts.exports import (
    Agent,
    DomainFilter,
    JobFilter,
    LabelFilter,
    OutcomeFilter,
    ReasonFilter,
)
from sitesweep.contracts.stored import Shape, Stored
from sitesweep.formats.catalogue import Severity


class AuditQuery(Shape, kw_only=True, forbid_unknown_fields=True):
    job: JobFilter = None
    domains: DomainFilter = None
    labels: LabelFilter = {}
    outcome: OutcomeFilter = None
    reason: ReasonFilter = None
    agent: Annotated[Agent | None, option("The crawler to audit for, in place of Googlebot.", "NAME")] = None


class Example(Struct, rename="camel"):
    subject: str
    detail: str
    is_new: bool = False


class ProblemCount(Struct):
    """A site's findings of one code and severity."""

    code: str
    severity: Severity
    count: int = 0
    new: int = 0  # since the sweep before
    examples: list[Example] = []


class SiteAudit(Struct, rename="camel", kw_only=True):
    domain: str
    labels: dict[str, str] = {}
    job_id: str = ""
    collected_at: str
    sitemap_count: int
    url_count: int
    problems: list[ProblemCount]  # the worst first
    not_checked: list[str] = []  # in words
    compared_with: str | None = None  # when the sweep before was made, if there is one
    mended: list[ProblemCount] = []

    def total(self, severity: Severity) -> int:
        return sum(each.count for each in self.problems if each.severity == severity)


class AuditRequest(Stored, kw_only=True):
    """Of an export job that writes the audit as HTML."""

    audit: AuditQuery


class AuditProgress(Stored, kw_only=True):
    sites: list[SiteAudit] = []
