"""What `run`, `submit` and `seeds` are given: files, folders, standard input and domains."""

import io
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, NamedTuple

from sitesweep.client.protocol import Client, Submission, SweepRequest
from sitesweep.contracts import keys
from sitesweep.contracts.jobs import JobOptions
from sitesweep.formats.domains import parse_domain
from sitesweep.formats.passwords import masked
from sitesweep.pipeline.uploads import content_key, too_large

# A missing `list.csv` is a valid domain name too, and must not be swept as one.
_FILE_ENDING = (
    r"(?i)\.(te?xt|[ct]sv|cvs|tab|jsonl?|ndjson|xls[xmb]?|xslx|ods|parquet|li?st|dat|log|xml|ya?ml"
    r"|t?gz|zip|tar|xz|bz2|zst)$"
)


class BadSeedArgument(Exception):
    pass


class SeedInput(NamedTuple):
    name: str  # for messages
    inner_path: Sequence[str]  # kept in the store, so that its folders can give labels
    path: Path | None = None
    typed: bytes | None = None
    file: IO[bytes] | None = None  # that is open already

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        if self.file is not None:
            yield self.file
        elif self.typed is not None:
            yield io.BytesIO(self.typed)
        elif self.path and self.path.is_file():
            with self.path.open("rb") as file:
                yield file
        else:  # a pipe can be read only once
            with tempfile.TemporaryFile() as copy, open(self.path or 0, "rb", closefd=bool(self.path)) as pipe:
                shutil.copyfileobj(pipe, copy)
                copy.seek(0)
                yield copy


def seed_inputs(arguments: Sequence[str], data: Path) -> list[SeedInput]:
    inputs, domains = [], []
    for argument in dict.fromkeys(arguments):
        path = Path(argument)
        if argument == "-":
            if sys.stdin is None:
                raise BadSeedArgument("standard input is closed")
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
    return "://" not in argument and (bool(re.search(_FILE_ENDING, argument)) or os.path.isfile(argument))


def _typed_domain(argument: str) -> str:
    argument = masked(argument)
    if names_a_file(argument):
        raise BadSeedArgument(f"there is no file {argument} (if it is a site, put https:// before it)")
    try:
        parse_domain(argument)
    except ValueError as error:
        raise BadSeedArgument(f"there is no file {argument!r}, and it is not a domain: {error}") from None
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
        raise BadSeedArgument(f"the folder {folder} holds no files")
    return found


async def submit_seeds(
    client: Client, inputs: Sequence[SeedInput], options: JobOptions, *, force: bool, upload_bytes: int
) -> tuple[Submission, dict[str, str]]:
    """Copy the seeds under raw/, and sweep them, or all of raw/ if there are none. Also gives each key's own name."""
    names = {}
    for each in inputs:
        key = client.key_of(each.path) if each.path else None
        if key is None:
            with each.open() as file:
                if file.seek(0, 2) > upload_bytes:
                    raise too_large(upload_bytes)
                key = content_key(file, each.inner_path, options.column)
                await client.upload(key, file)
        names[key] = each.name
    return await client.submit(SweepRequest(options, list(names) if inputs else None, force=force)), names
