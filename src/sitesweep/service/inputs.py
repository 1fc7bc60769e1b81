"""What a user names as seeds: files, folders, standard input and domains. For a watch list they are read at once."""

import asyncio
import os
import re
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO, cast

from sitesweep.answers.views import TroubledFile
from sitesweep.contracts import keys
from sitesweep.contracts.jobs import JobOptions, Label, RejectedRow
from sitesweep.contracts.sources import Source
from sitesweep.core.errors import BadOption, TooLarge
from sitesweep.formats.domains import parse_domain
from sitesweep.formats.passwords import masked
from sitesweep.formats.seeds import Seed, SeedFileError, read_seeds
from sitesweep.formats.seeds.cells import looks_like_site
from sitesweep.formats.seeds.sources import without_feed_scheme
from sitesweep.formats.seeds.values import ANY_HOST, RowKind
from sitesweep.service.operations import Client
from sitesweep.service.sweeps import stored_key
from sitesweep.sweeps.split import REJECTED_ROWS_KEPT, ROWS_PER_YIELD, path_labels
from sitesweep.sweeps.uploads import SeedInput

MOST_SOURCES = 1_000_000  # to watch, in one command

# A missing `list.csv` is a valid domain name too, and must not be swept as one.
_FILE_ENDING = (
    r"(?i)\.(te?xt|[ct]sv|cvs|tab|jsonl?|ndjson|xls[xmb]?|xslx|ods|parquet|li?st|dat|log|xml|opml|ya?ml"
    r"|t?gz|zip|tar|xz|bz2|zst)$"
)


@dataclass
class WatchList:
    sources: dict[str, Source] = field(default_factory=dict)  # by name
    troubled_files: list[TroubledFile] = field(default_factory=list)  # by the user's names for them
    hosts_in_doubt: set[str] = field(default_factory=set)  # that a rejected row or a refused file may have meant

    @property
    def id(self) -> str:
        return keys.digest("\n".join(sorted(self.sources)))[:12]

    @property
    def rows(self) -> list[str]:
        return [each.url or each.domain for each in self.sources.values()]

    def add(self, source: Source) -> None:
        """Merge a source's row with its earlier ones."""
        if (known := self.sources.setdefault(source.name, source)) is not source:
            known.labels += source.labels
            known.files += source.files
            known.include += source.include
            known.exclude += source.exclude

    def is_in_doubt(self, domain: str) -> bool:
        """Whether the list may say more of a host than was understood."""
        return not self.hosts_in_doubt.isdisjoint((domain, ANY_HOST))


def seed_inputs(arguments: Sequence[str], data: Path) -> list[SeedInput]:
    inputs, domains = [], []
    for argument in dict.fromkeys(arguments):
        path = Path(argument)
        if argument == "-":
            if sys.stdin is None:
                raise BadOption("no-seeds/input")
            inputs.append(SeedInput("standard input", ["stdin.txt"]))
        elif argument and os.path.isdir(path):
            inputs += _in_folder(path, data.expanduser().resolve())
        elif argument and os.path.exists(path):
            inputs.append(SeedInput(argument, [path.name if path.is_file() else "pipe.txt"], path))
        else:
            domains.append(_typed_domain(argument))
    if domains:
        typed = "".join(f"{domain}\n" for domain in domains).encode(errors="replace")
        inputs.append(SeedInput("the command line", ["arguments.txt"], typed=typed))
    return inputs


def names_a_file(argument: str) -> bool:
    first, slash, _ = argument.partition("/")
    is_url = "://" in argument or (slash and looks_like_site(first) and not os.path.isdir(first))
    return not is_url and (bool(re.search(_FILE_ENDING, argument)) or os.path.isfile(argument))


def _typed_domain(argument: str) -> str:
    argument = masked(argument)
    if names_a_file(argument):
        raise BadOption("no-such-file/or-site", name=argument)
    try:
        parse_domain(without_feed_scheme(argument))
    except ValueError as error:
        raise BadOption("no-such-file/or-domain", name=argument, cause=str(error)) from None
    return argument.strip()


def _in_folder(folder: Path, data: Path) -> list[SeedInput]:
    def refuse(error: OSError) -> None:
        raise error

    found = []
    for here, folders, names in os.walk(folder, onerror=refuse):
        skipped = [name for name in folders if name.startswith((".", "__MACOSX")) or Path(here, name).resolve() == data]
        folders[:] = sorted(set(folders) - set(skipped))
        for path in (Path(here, name) for name in sorted(names)):
            if keys.is_seed_file(path.name) and path.name.lower() not in ("thumbs.db", "desktop.ini"):
                inner = [folder.resolve().name or "seeds", *path.relative_to(folder).parts]
                found.append(SeedInput(str(path), inner, path))
    if not found:
        raise BadOption("no-seeds/folder", folder=str(folder))
    return found


async def read_watch_list(
    client: Client,
    inputs: Sequence[SeedInput],
    options: JobOptions,
    most: int | None = None,
    *,
    whole_sites: bool = False,
) -> WatchList:
    """Merge each source's rows. A file that is refused gives none."""
    found = WatchList()
    for each in inputs:
        trouble = TroubledFile(each.name, "done", None, 0)
        key = stored_key(client, each) or keys.RAW + "/".join(map(keys.portable_name, each.inner_path))
        try:
            listed = await _read(each, path_labels(key), options, trouble, most, "sites" if whole_sites else "sources")
        except SeedFileError as error:
            trouble = TroubledFile(each.name, "refused", str(error), 0, notice=error.notice)
            listed = WatchList(hosts_in_doubt={ANY_HOST})
        for source in listed.sources.values():
            found.add(source)
        found.hosts_in_doubt |= listed.hosts_in_doubt
        _check_size(found.sources, most)
        if trouble.error or trouble.rejected:
            found.troubled_files.append(trouble)
    return found


async def _read(
    seeds: SeedInput,
    labels: list[Label],
    options: JobOptions,
    trouble: TroubledFile,
    most: int | None,
    rows_are: RowKind,
) -> WatchList:
    listed = WatchList()
    with seeds.open() as file:
        rows = read_seeds(
            cast(BinaryIO, file), column=options.column, label_columns=options.label_columns, rows_are=rows_are
        )
        for number, row in enumerate(rows):
            if number % ROWS_PER_YIELD == 0:
                _check_size(listed.sources, most)
                await asyncio.sleep(0)  # lets Ctrl-C in
            if isinstance(row, Seed):
                listed.add(source_of(row, labels))
                continue
            listed.hosts_in_doubt.add(row.host)
            trouble.rejected += 1
            if trouble.rejected <= REJECTED_ROWS_KEPT:
                trouble.rejected_rows.append(
                    RejectedRow(position=row.position, value=row.value, reason=row.reason, notice=row.notice)
                )
    return listed


def source_of(row: Seed, file_labels: Sequence[Label] = ()) -> Source:
    return Source(
        domain=row.domain,
        url=row.url,
        labels=[*file_labels, *row.labels.items()],
        files=[url for url in row.sitemaps if url != row.url],
        include=list(row.include),
        exclude=list(row.exclude),
    )


def _check_size(sources: dict[str, Source], most: int | None) -> None:
    if len(sources) > (most or MOST_SOURCES):
        raise TooLarge("too-many-domains", limit=most or MOST_SOURCES)
