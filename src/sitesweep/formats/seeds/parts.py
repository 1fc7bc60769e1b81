"""Joins the tables of a workbook's sheets, or of a zip's members, into one list."""

from collections.abc import Callable, Sequence

from msgspec import structs

from sitesweep.core.errors import Notice, by_place, notice
from sitesweep.formats.seeds.values import (
    NO_HOST,
    Choice,
    Columns,
    NoDomainsError,
    NoLabelColumnError,
    Rejected,
    Results,
    Seed,
    SeedFileError,
    SeveralColumnsError,
    shown,
)

Read = Callable[[Choice], Results]


def read_parts(parts: Sequence[tuple[str, Read]], choice: Choice) -> Results:
    """Read sheets or zip members as one list. One without domains, or without a chosen column, is reported.

    A part that lacks the chosen column of domains is read last, by its own, provided that another part has that column.
    """
    reading = _Reading(is_one_part=len(parts) == 1)
    without_column = []
    for title, read in parts:
        try:
            yield from reading.rows_of(title, read, choice)
        except NoDomainsError as error:
            if error.code == "no-such-column":
                without_column.append((title, read, error.notice))
            else:
                reading.skipped.append((title, error.notice))
        except SeedFileError as error:
            raise _at(title, error) from None
    if not reading.has_seed:
        causes = [(title, cause) for title, _, cause in without_column] + reading.skipped
        raise NoDomainsError(by_place("no-domains", causes[:5]) if causes else "no domain found: it is empty")
    for title, read, _ in without_column:
        yield from reading.rows_by_own_column(title, read, choice)
    yield from reading.reports()


class _Reading:
    """What has been found in the parts so far."""

    def __init__(self, *, is_one_part: bool) -> None:
        self._is_one_part = is_one_part
        self.has_seed = False
        self.skipped: list[tuple[str, Notice]] = []
        self._lacking: list[tuple[str, NoLabelColumnError]] = []
        self._labels_found: set[str] = set()

    def rows_of(self, title: str, read: Read, choice: Choice) -> Results:
        errors: list[NoLabelColumnError] = []
        has_seed = False
        for result in _read_with_its_labels(read, choice, errors):
            has_seed = has_seed or isinstance(result, Seed)
            if not self._is_one_part and isinstance(result, Rejected):
                result.position = f"{title}, {result.position}"
            yield result
        if has_seed:
            self.has_seed = True
            self._labels_found |= set(choice.label_columns) - {error.column for error in errors}
            self._lacking += [(title, error) for error in errors]

    def rows_by_own_column(self, title: str, read: Read, choice: Choice) -> Results:
        """Read a part as if no column had been chosen, and say which was taken."""
        tables, wanted = list[Columns](), shown(str(choice.column))
        try:
            yield from self.rows_of(title, read, structs.replace(choice, column=None, on_table=tables.append))
        except SeveralColumnsError:
            self.skipped.append((title, notice("several-columns/part", column=wanted)))
        except NoDomainsError as error:
            self.skipped.append((title, error.notice))
        except SeedFileError as error:
            raise _at(title, error) from None
        else:
            yield _report(title, wanted, notice("other-column", column=wanted, taken=_taken(tables)))

    def reports(self) -> Results:
        for title, missing in self._lacking:
            if missing.column not in self._labels_found:
                raise _at(title, missing)
            yield _report(title, shown(missing.column), notice("no-label-column"))
        for title, cause in self.skipped:
            yield _report(title, "", by_place("part-skipped", [("skipped", cause)]))


def _taken(tables: Sequence[Columns]) -> str:
    for table in reversed(tables):
        if table.taken is not None:
            name = table.names[table.taken]
            return f'"{shown(name)}"' if name else f"column {table.taken + 1}"
    return "its only column"


def _at(title: str, error: SeedFileError) -> SeedFileError:
    return SeedFileError(by_place(error.code, [(title, error.notice)]))


def _report(title: str, value: str, what: Notice) -> Rejected:
    return Rejected(title, value, str(what), NO_HOST, what)


def _read_with_its_labels(read: Read, choice: Choice, errors: list[NoLabelColumnError]) -> Results:
    # Columns are chosen before the first result, so reading again repeats none.
    while True:
        try:
            yield from read(choice)
            return
        except NoLabelColumnError as error:
            errors.append(error)
            choice = structs.replace(choice, label_columns=tuple(e for e in choice.label_columns if e != error.column))
