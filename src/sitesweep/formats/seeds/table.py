"""Turns rows of text cells, from any format, into seeds."""

import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice

from sitesweep.formats.domains import is_plain_domain, parse_domain, split_authority
from sitesweep.formats.labels import MAX_LABEL_LENGTH
from sitesweep.formats.passwords import masked_bytes
from sitesweep.formats.seeds import cells as cell_text
from sitesweep.formats.seeds.columns import Layout, choose_layout
from sitesweep.formats.seeds.headers import find_header, is_comment, names_the_sites
from sitesweep.formats.seeds.values import (
    KEPT,
    Choice,
    NoDomainsError,
    Rejected,
    Results,
    Row,
    Seed,
    SeedFileError,
    SeveralColumnsError,
    printable,
    shown,
)

SAMPLE_ROWS = 1000
SAMPLE_CHARACTERS = 500_000
MAX_COLUMNS = 16_384

_ONE_COLUMN = Layout([0], False, None, {})
_PASSWORD = f"{KEPT} a user name or password in a URL is never sent"
_MISREAD = "the file is not UTF-8, so this name may be misread; save the file as UTF-8"


def read_table(rows: Iterable[Row], position_format: str, choice: Choice, *, code_page: bool = False) -> Results:
    """Read rows that may start with titles and a header. `position_format` takes a row's number: "line {}"."""
    rows = iter(rows)
    sample = _take_sample(rows)
    if not sample:
        raise NoDomainsError("no domain found: it is empty")
    start = find_header([cells for _, cells in sample], choice)
    names, body = ([], sample) if start is None else (sample[start][1], sample[start + 1 :])
    try:
        layout = choose_layout(names, [cells for _, cells in body if not _is_comment_row(cells, names)], choice)
    except SeveralColumnsError:
        if names or choice.label_columns or not _is_wrapped_list(sample):
            raise
        return _read_every_cell(chain(sample, rows), position_format, code_page)
    if names and choice.column is None and not _is_header(names, layout):
        names, body = [], sample
        layout = choose_layout(names, [cells for _, cells in body if not is_comment(cells)], choice)
    results = _read_rows(chain(body, rows), names, layout, position_format, code_page)
    return chain(_read_titles(sample[:start], position_format, code_page), results) if names and start else results


def _is_wrapped_list(sample: list[Row]) -> bool:
    """Whether these are lines of several domains each. Many rows of exactly two are more likely pairs."""
    rows = [filled for _, cells in sample if not is_comment(cells) and (filled := _filled(cells))]
    cells = list(chain.from_iterable(rows))
    are_pairs = len(rows) > 2 and all(len(row) == 2 for row in rows)
    return not are_pairs and sum(bool(cell_text.first_domain(cell)) for cell in cells) >= 0.8 * len(cells)


def _read_every_cell(rows: Iterable[Row], position_format: str, code_page: bool) -> Results:
    for number, cells in rows:
        for cell in _filled(cells) if cells and not is_comment(cells) else ():
            yield from read_row([cell], _ONE_COLUMN, position_format.format(number), code_page)


def _read_titles(rows: list[Row], position_format: str, code_page: bool) -> Results:
    """Read the rows above a header. Several lone domains are a list; any other site there is only reported."""
    rows = [(number, _filled(cells)) for number, cells in rows if not is_comment(cells)]
    lone = {number for number, cells in rows if len(cells) == 1 and cell_text.first_domain(cells[0])}
    for number, cells in rows:
        position = position_format.format(number)
        if number in lone and len(lone) > 1:
            yield from read_row(cells, _ONE_COLUMN, position, code_page)
        elif any(map(cell_text.first_domain, cells)):
            yield Rejected(position, shown(", ".join(cells[:20])), "above the header; move it below to have it read")


def _filled(cells: list[str]) -> list[str]:
    return [cell for cell in cells if cell.strip()]


def _take_sample(rows: Iterator[Row]) -> list[Row]:
    sample, size = [], 0
    for row in rows:
        if text := "".join(row[1]).strip():
            if len(row[1]) > MAX_COLUMNS:
                raise SeedFileError(f"the table has more than {MAX_COLUMNS:,} columns; put one domain a line")
            sample.append(row)
            size += len(text) + len(row[1])
            if len(sample) == SAMPLE_ROWS or (size > SAMPLE_CHARACTERS and len(sample) > 2):
                break
    return sample


def _read_rows(rows: Iterable[Row], names: list[str], layout: Layout, position_format: str, code_page: bool) -> Results:
    first, labelled = layout.domains[0], layout.labels
    width = 1 + max([*layout.domains, *labelled.values(), layout.sitemap or 0])
    is_simple, is_reversed = layout.sitemap is None, layout.is_reversed
    for number, cells in rows:
        if len(cells) < width:
            cells = cells + [""] * (width - len(cells))
        name = cell_text.unreversed(cells[first]) if is_reversed else cells[first]
        # Nearly every row of a big list takes this first branch.
        if is_simple and is_plain_domain(name) and "#" not in cells[0]:
            yield Seed(name, _labels(cells, layout) if labelled else {})
        elif not _is_comment_row(cells, names) and cells != names and printable("".join(cells)):
            yield from read_row(cells, layout, position_format.format(number), code_page)


def _labels(cells: list[str], layout: Layout) -> dict[str, str]:
    labels = {}
    for name, index in layout.labels.items():
        if value := printable(cells[index]):
            if name == "rank" and not (value.isascii() and value.isdigit()):
                ungrouped = cell_text.without_grouping(value) if layout.may_group_ranks else value
                value = cell_text.whole_number(ungrouped) or value
            if "@" in value:
                value = masked_bytes(value.encode()).decode()
            labels[name] = value[:MAX_LABEL_LENGTH]
    return labels


def require_seed(results: Results) -> Results:
    """Pass the results on, and refuse a table that has no seed. A small one is refused before any result."""
    buffered: list[Seed | Rejected] = []
    for result in results:
        buffered.append(result)
        if isinstance(result, Seed):
            return chain(buffered, results)
        if len(buffered) == SAMPLE_ROWS:
            return _until_seed(chain(buffered, results), buffered[0])
    raise _no_domains(buffered[0] if buffered else None)


def _until_seed(results: Results, first: Seed | Rejected) -> Results:
    for result in results:
        yield result
        if isinstance(result, Seed):
            yield from results
            return
    raise _no_domains(first)


def _no_domains(first: Seed | Rejected | None) -> NoDomainsError:
    if isinstance(first, Rejected):
        return NoDomainsError(f'no domain found; {first.position} is "{first.value}": {first.reason}')
    return NoDomainsError("no domain found: it has no rows of data")


def _is_header(names: list[str], layout: Layout) -> bool:
    """Tell a header from a bad first row, which has nothing, or a broken name, where the domains are."""
    index = layout.domains[0]
    name = names[index].strip() if index < len(names) else ""
    if any(map(names_the_sites, names)):
        return True
    return bool(name) and not re.search(r"\S[.:]\S|@", name) and (len(names) > 1 or layout.sitemap is not None)


def _is_comment_row(cells: list[str], names: list[str]) -> bool:
    """Whether a row is a comment. Under a header, a full row that starts "#1 Plumbing" or "#1042" is data."""
    if not is_comment(cells):
        return False
    return not (len(cells) >= len(names) > 1 and re.match(r"\s*#[^\s.]+(\s|$)", cells[0]))


def read_row(cells: list[str], layout: Layout, position: str, code_page: bool) -> Results:
    cell = next((cells[index] for index in layout.domains if cells[index].strip()), None)
    if cell is None:
        yield Rejected(position, shown(", ".join(filter(None, islice(cells, 20)))), "no domain in this row")
        return
    labels = _labels(cells, layout)
    listed = "" if layout.sitemap is None else cells[layout.sitemap]
    for name in cell_text.names_in(cell):
        try:
            if code_page and cell_text.may_be_misread(name):
                raise ValueError(_MISREAD)
            domain = parse_domain(cell_text.unreversed(name) if layout.is_reversed else name)
            sitemaps = cell_text.own_sitemap(name)
        except ValueError as error:
            yield Rejected(position, shown(name or cell), str(error))
            continue
        try:
            if code_page and cell_text.may_be_misread(listed):
                raise ValueError(_MISREAD)
            if listed:
                sitemaps = tuple(dict.fromkeys(sitemaps + cell_text.listed_sitemaps(listed, domain)))
        except ValueError as error:
            yield Rejected(position, shown(listed), f"{KEPT} this is not a sitemap's URL: {error}")
        for url in (name, listed):
            if "@" in url and "://" in url and "@" in split_authority(url)[1]:
                yield Rejected(position, shown(url), _PASSWORD)
        yield Seed(domain, dict(labels), sitemaps)
        # Of several domains in one cell, the first gets the row's sitemaps: once is enough to fetch them.
        listed = ""
