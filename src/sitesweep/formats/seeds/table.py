"""Turns rows of text cells, from any format, into seeds.

`read_table` takes a sample of the first rows, has `headers` and `columns` say what the columns mean, and then reads
every row.
"""

import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice

from sitesweep.core.settings import MAX_LABEL_LENGTH
from sitesweep.formats.domains import is_plain_domain, parse_domain, split_authority
from sitesweep.formats.passwords import masked_rows
from sitesweep.formats.seeds import cells as cell_text
from sitesweep.formats.seeds import sources
from sitesweep.formats.seeds.columns import Layout, choose_layout
from sitesweep.formats.seeds.headers import find_header, is_comment, names_feeds, names_the_sites
from sitesweep.formats.seeds.values import (
    ANY_HOST,
    KEPT,
    NO_HOST,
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

# What was meant as an address, or is a formula's error. A word such as "Total" or "n/a" is neither.
_MAY_BE_ADDRESS = re.compile(r"\.\s*\S|//|\w\w/|\A#")
_NO_FILE = re.compile(r"(?i)[-–—?]*|n/?a|no(ne)?|null")
_PASSWORD = f"{KEPT} a user name or password in a URL is never sent"
_MISREAD = "the file is not UTF-8, so this name may be misread; save the file as UTF-8"


def read_table(rows: Iterable[Row], position_format: str, choice: Choice, *, code_page: bool = False) -> Results:
    """Read rows that may start with titles and a header. `position_format` takes a row's number: "line {}"."""
    rows = iter(rows)
    sample = _take_sample(rows)
    if not sample:
        raise NoDomainsError("no domain found: it is empty")
    one_column = Layout([0], False, None, {}, rows_are=choice.rows_are)
    start = find_header([cells for _, cells in sample], choice)
    names, body = ([], sample) if start is None else (sample[start][1], sample[start + 1 :])
    try:
        layout = choose_layout(names, [cells for _, cells in body if not _is_comment_row(cells, names)], choice)
    except SeveralColumnsError:
        if names or choice.label_columns or not _is_wrapped_list(sample):
            raise
        return _read_every_cell(chain(sample, rows), one_column, position_format, code_page)
    if names and choice.column is None and not _is_header(names, layout):
        names, body = [], sample
        layout = choose_layout(names, [cells for _, cells in body if not is_comment(cells)], choice)
    results = _read_rows(chain(body, rows), names, layout, position_format, code_page)
    titles = sample[:start] if names else []
    return chain(_read_titles(titles, one_column, position_format, code_page), results) if titles else results


def _is_wrapped_list(sample: list[Row]) -> bool:
    """Whether these are lines of several domains each. Many rows of exactly two are more likely pairs."""
    rows = [filled for _, cells in sample if not is_comment(cells) and (filled := _filled(cells))]
    cells = list(chain.from_iterable(rows))
    are_pairs = len(rows) > 2 and all(len(row) == 2 for row in rows)
    return not are_pairs and sum(bool(cell_text.first_domain(cell)) for cell in cells) >= 0.8 * len(cells)


def _read_every_cell(rows: Iterable[Row], layout: Layout, position_format: str, code_page: bool) -> Results:
    for number, cells in rows:
        for cell in _filled(cells) if cells and not is_comment(cells) else ():
            yield from read_row([cell], layout, position_format.format(number), code_page)


def _read_titles(rows: list[Row], layout: Layout, position_format: str, code_page: bool) -> Results:
    """Read the rows above a header. Several lone domains are a list; any other site there is only reported."""
    rows = [(number, _filled(cells)) for number, cells in rows if not is_comment(cells)]
    lone = {number for number, cells in rows if len(cells) == 1 and cell_text.first_domain(cells[0])}
    for number, cells in rows:
        position = position_format.format(number)
        if number in lone and len(lone) > 1:
            yield from read_row(cells, layout, position, code_page)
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
    width = 1 + max(layout.used)
    says_more = layout.feeds or layout.include or layout.exclude or set(layout.paths) - {first}
    is_simple, is_reversed = layout.sitemap is None and not says_more, layout.is_reversed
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
            labels[name] = (masked_rows(value) if "@" in value else value)[:MAX_LABEL_LENGTH]
    return labels


def label_value(text: str) -> str:
    return masked_rows(printable(text))[:MAX_LABEL_LENGTH]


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
    if any(map(names_the_sites, names)) or names_feeds(name):
        return True
    return bool(name) and not re.search(r"\S[.:]\S|@", name) and (len(names) > 1 or layout.sitemap is not None)


def _is_comment_row(cells: list[str], names: list[str]) -> bool:
    """Whether a row is a comment. Under a header, a full row that starts "#1 Plumbing" or "#1042" is data."""
    if not is_comment(cells):
        return False
    return not (len(cells) >= len(names) > 1 and re.match(r"\s*#[^\s.]+(\s|$)", cells[0]))


def read_row(cells: list[str], layout: Layout, position: str, code_page: bool) -> Results:
    taken = next((index for index in layout.domains if cells[index].strip()), None)
    if taken is None:
        text = shown(", ".join(filter(None, islice(cells, 20))))
        host = ANY_HOST if any(map(cell_text.first_domain, cells)) else NO_HOST
        yield Rejected(position, text, "no domain in this row", host)
        return
    cell = _with_path(cells, taken, layout.paths) if layout.paths else cells[taken]
    labels = _labels(cells, layout)
    files = layout.feeds if layout.sitemap is None else [layout.sitemap, *layout.feeds]
    if layout.rows_are == "sources":
        files = [index for index in files if index != taken]
    for name in cell_text.names_in(cell):
        seed = _read_name(name, layout, position, code_page) if name else Rejected(position, shown(cell), "no domain")
        if isinstance(seed, Seed) and (layout.include or layout.exclude):
            seed = _with_patterns(seed, cells, layout, position)
        if isinstance(seed, Rejected):
            yield seed
            continue
        for index in files:
            yield from _add_files(seed, cells[index], position, code_page)
        if "@" in name and _has_password(name):
            yield Rejected(position, shown(name), _PASSWORD, NO_HOST)
        seed.labels = dict(labels)
        yield seed
        # Of several domains in one cell, the first gets the row's files: once is enough to fetch them.
        files = []


def _with_path(cells: list[str], taken: int, others: list[int]) -> str:
    """Give the cell that names a part of the row's site, as a URL beside its domain does, or else the domain's."""
    site = str(cell_text.first_domain(cells[taken])).removeprefix("www.")
    for cell in sorted((cells[index].strip() for index in (taken, *others)), key=lambda cell: "://" not in cell):
        is_on_site = f".{cell_text.first_domain(cell)}".endswith(f".{site}")
        if is_on_site and cell_text.after_authority(cell).strip("/"):
            return cell
    return cells[taken]


def _read_name(name: str, layout: Layout, position: str, code_page: bool) -> Seed | Rejected:
    host = None
    if layout.rows_are != "domains":
        name = sources.without_feed_scheme(name)
    try:
        if code_page and cell_text.may_be_misread(name):
            raise ValueError(_MISREAD)
        host = parse_domain(cell_text.unreversed(name) if layout.is_reversed else name)
        if layout.rows_are == "sources":
            return Seed(host, url=sources.own_url(name))
        return Seed(host, {}, cell_text.own_sitemap(name))
    except ValueError as error:
        return Rejected(
            position, shown(name), str(error), host or (ANY_HOST if _MAY_BE_ADDRESS.search(name) else NO_HOST)
        )


def _with_patterns(seed: Seed, cells: list[str], layout: Layout, position: str) -> Seed | Rejected:
    """A row with a bad pattern is left out, since without it the source would give stories that nobody asked for."""
    for kind, indexes in (("include", layout.include), ("exclude", layout.exclude)):
        text = " ".join(cells[index] for index in indexes)
        try:
            setattr(seed, kind, tuple(sources.patterns_in(text)))
        except ValueError as error:
            return Rejected(position, shown(text), f"in the {kind} column, {error}", seed.domain)
    return seed


def _add_files(seed: Seed, cell: str, position: str, code_page: bool) -> Iterator[Rejected]:
    """Add the files that a cell names to its row's seed, and yield what is wrong with them."""
    if _NO_FILE.fullmatch(cell.strip()):
        return
    try:
        if code_page and cell_text.may_be_misread(cell):
            raise ValueError(_MISREAD)
        listed = cell_text.listed_sitemaps(sources.without_feed_scheme(cell.strip()), seed.domain)
        seed.sitemaps = tuple(dict.fromkeys(seed.sitemaps + listed))
    except ValueError as error:
        yield Rejected(position, shown(cell), f"{KEPT} this is not a sitemap's or a feed's URL: {error}", seed.domain)
    if _has_password(cell):
        yield Rejected(position, shown(cell), _PASSWORD, NO_HOST)


def _has_password(url: str) -> bool:
    return "@" in url and ":" in url and "@" in split_authority(url)[1]
