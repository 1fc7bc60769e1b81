"""Reads the sheets of a workbook, or the members of a zip, as one list."""

from collections.abc import Callable, Sequence

from msgspec import structs

from sitesweep.formats.seeds.values import (
    Choice,
    NoDomainsError,
    NoLabelColumnError,
    Rejected,
    Results,
    Seed,
    SeedFileError,
    shown,
)

Read = Callable[[Choice], Results]


def read_parts(parts: Sequence[tuple[str, Read]], choice: Choice) -> Results:
    """A part without domains, or without a column of labels, is reported if another has them."""
    skipped: list[Rejected] = []
    lacking: list[tuple[str, NoLabelColumnError]] = []
    found, labels_found = False, set[str]()
    for title, read in parts:
        errors: list[NoLabelColumnError] = []
        has_seed = False
        try:
            for result in _read_with_its_labels(read, choice, errors):
                has_seed = has_seed or isinstance(result, Seed)
                if len(parts) > 1 and isinstance(result, Rejected):
                    result.position = f"{title}, {result.position}"
                yield result
        except NoDomainsError as error:
            skipped.append(Rejected(title, "", f"skipped: {error}"))
        except SeedFileError as error:
            raise SeedFileError(f"{title}: {error}") from None
        if has_seed:
            found = True
            labels_found |= set(choice.label_columns) - {error.column for error in errors}
            lacking += [(title, error) for error in errors]
    if not found:
        causes = [f"{part.position}: {part.reason.removeprefix('skipped: ')}" for part in skipped[:5]]
        raise NoDomainsError("; ".join(causes) or "no domain found: it is empty")
    for title, missing in lacking:
        if missing.column not in labels_found:
            raise SeedFileError(f"{title}: {missing}")
        yield Rejected(title, shown(missing.column), "its domains are kept, but it has no such column of labels")
    yield from skipped


def _read_with_its_labels(read: Read, choice: Choice, errors: list[NoLabelColumnError]) -> Results:
    # Columns are chosen before the first result, so reading again repeats none.
    while True:
        try:
            yield from read(choice)
            return
        except NoLabelColumnError as error:
            errors.append(error)
            choice = structs.replace(choice, label_columns=tuple(e for e in choice.label_columns if e != error.column))
