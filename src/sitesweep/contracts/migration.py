"""A migration: what it is asked for, and what it says of each old URL."""

from datetime import datetime
from typing import Literal

from msgspec import Struct

from sitesweep.contracts.exports import Name
from sitesweep.contracts.ids import JobId
from sitesweep.contracts.stored import Shape, Stored
from sitesweep.core.errors import Notice
from sitesweep.formats.problems import Severity, is_at_least

MoveResult = Literal["same", "redirected", "temporary", "to-home", "noindex", "lost", "unknown"]
WORST_FIRST: tuple[MoveResult, ...] = ("lost", "to-home", "noindex", "temporary", "unknown", "redirected", "same")

SEVERITY_OF: dict[str, Severity] = {"lost": "error", "to-home": "error", "noindex": "error", "temporary": "warning"}


class MigrationQuery(Shape, kw_only=True, forbid_unknown_fields=True):
    domain: Name  # whose stored result has the old URLs
    to: Name | None = None  # the host on which to ask for their paths
    job: JobId | None = None


class MigrationRow(Struct, gc=False):
    url: str
    result: MoveResult
    status: int | None  # where its redirects ended
    target: str | None  # that place
    reason: str | None  # why it is lost or unknown


class MigrationPage(Struct, rename="camel"):
    items: list[MigrationRow]
    next_cursor: str | None  # null on the last page
    collected_at: str  # of the stored result
    listed: int  # its entries, in which a URL may come twice
    unread_sitemaps: int  # of which it lacks some URLs, or all


class MigrationRun(Stored, kw_only=True):
    """A migration that is kept, and how far it has got. Only the rows that `counts` counts belong to it."""

    id: str
    query: MigrationQuery
    started_at: datetime
    updated_at: datetime
    cursor: str | None = ""  # None once it has ended
    collected_at: str = ""  # this and the next two as in a `MigrationPage`
    listed: int = 0
    unread_sitemaps: int = 0
    counts: dict[MoveResult, int] = {}
    unknown_reasons: dict[str, int] = {}
    error: Notice | None = None  # why its last step failed

    @property
    def checked(self) -> int:
        return sum(self.counts.values())

    @property
    def has_ended(self) -> bool:
        return self.cursor is None


class MigrationRows(Stored, kw_only=True):
    """Some of a run's rows, all with one result."""

    rows: list[MigrationRow] = []


def fails(result: str, threshold: Severity) -> bool:
    """A gate never passes what it could not check."""
    return result == "unknown" or is_at_least(SEVERITY_OF.get(result, "notice"), threshold)
