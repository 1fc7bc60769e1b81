"""What the seed readers take and give."""

import re
from collections.abc import Callable, Iterator
from typing import Literal

import msgspec

from sitesweep.core.errors import Notice, UserError
from sitesweep.formats.passwords import masked

MAX_SHOWN_LENGTH = 100

# Controls, line separators, direction overrides and lone surrogates.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


class Seed(msgspec.Struct):
    domain: str
    labels: dict[str, str] = {}
    sitemaps: tuple[str, ...] = ()
    # Only of a watch list.
    url: str | None = None  # the row's own, if it has a path or a query
    include: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()


# A sweep takes domains. A watch takes sources, or with --whole-sites each row's site.
RowKind = Literal["domains", "sources", "sites"]

KEPT = "the domain is kept, but"
ANY_HOST, NO_HOST = "*", ""


class Rejected(msgspec.Struct):
    position: str
    value: str
    reason: str
    host: str = ANY_HOST  # whose sources it may have meant, so that a sync spares them
    notice: Notice | None = None  # `reason` as data, if it is about a whole sheet or zip member and not a row


class SeedFileError(UserError):
    """The whole file is refused. The message names the position, the cause and any remedy."""

    code = "bad-seed-file"


class NoDomainsError(SeedFileError):
    """Nothing here is a list of domains, which is no fault in one sheet or zip member among others."""


class SeveralColumnsError(SeedFileError):
    """More than one column could be the one of domains."""


class NoLabelColumnError(SeedFileError):
    """A column of labels is missing, which is no fault in one sheet or zip member if another has it."""

    def __init__(self, message: Notice, column: str) -> None:
        super().__init__(message)
        self.column = column


class Columns(msgspec.Struct):
    names: list[str]  # empty strings if there is no header
    taken: int | None = None  # the index of the one with the domains


class Choice(msgspec.Struct, frozen=True):
    """The columns that the user named."""

    column: str | None
    label_columns: tuple[str, ...]
    on_table: Callable[[Columns], None] | None = None
    rows_are: RowKind = "domains"


Results = Iterator[Seed | Rejected]
# A row's number and its cells.
Row = tuple[int, list[str]]


def printable(text: str) -> str:
    return (text if text.isprintable() else _UNPRINTABLE.sub(" ", text)).strip()


def shown(text: str) -> str:
    """Make text from a file fit to quote in a message."""
    text = masked(printable(text))
    return text if len(text) <= MAX_SHOWN_LENGTH else text[: MAX_SHOWN_LENGTH - 3] + "..."
