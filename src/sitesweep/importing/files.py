"""What `import` is given: WARC files, folders of them, and pipes."""

import asyncio
import hashlib
import io
import os
import shutil
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

from sitesweep.errors import Refused, TooLarge
from sitesweep.importing.listener import Listener
from sitesweep.importing.records import read_records
from sitesweep.words import count

MAX_FILES = 1_000_000
SAMPLE_BYTES = 2**16
PIECE = 2**20


class WarcFile(NamedTuple):
    fingerprint: str  # the same under any name, so that an import is known again
    path: str
    name: str  # for messages
    size: int


async def warc_files(arguments: Sequence[str], stack: ExitStack, listener: Listener) -> list[WarcFile]:
    """Give each once, in an order that the arguments do not decide. A pipe is copied to a file that `stack` removes."""
    files, named = dict[str, WarcFile](), _paths_and_names(arguments, stack, listener)
    for done, (path, name) in enumerate(named):
        listener.checking(done, len(named))
        file = await _checked(path, name)
        files[file.fingerprint] = file
    return sorted(files.values())


def _paths_and_names(arguments: Sequence[str], stack: ExitStack, listener: Listener) -> list[tuple[str, str]]:
    named: list[tuple[str, str]] = []
    for argument in arguments:
        is_pipe = argument == "-" or (os.path.exists(argument) and not os.path.isfile(argument))
        if os.path.isdir(argument):
            found = [(path, path) for path in _in_folder(argument, listener)]
        elif is_pipe:
            copy = stack.enter_context(tempfile.NamedTemporaryFile())  # noqa: SIM115
            with open(0 if argument == "-" else argument, "rb", closefd=argument != "-") as pipe:
                shutil.copyfileobj(pipe, copy)
            copy.flush()
            found = [(copy.name, "standard input" if argument == "-" else argument)]
        else:
            found = [(argument, argument)]
        if len(named) + len(found) > MAX_FILES:
            raise TooLarge(f"one import takes up to {MAX_FILES:,} files")
        named += found
    return named


def _in_folder(folder: str, listener: Listener) -> list[str]:
    def refuse(error: OSError) -> None:
        raise error

    archives, others, seen = list[str](), list[str](), set[str]()
    for here, folders, names in os.walk(folder, onerror=refuse, followlinks=True):
        if (real := os.path.realpath(here)) in seen:  # a link may lead round in a circle
            folders.clear()
            continue
        seen.add(real)
        for name in (name for name in names if not name.startswith(".")):
            (archives if name.lower().endswith((".warc", ".warc.gz")) else others).append(str(Path(here, name)))
    if not archives:
        raise Refused(f"the folder {folder} holds no file that is named *.warc or *.warc.gz")
    if others:
        example = min(others, key=lambda path: (".warc" not in os.path.basename(path).lower(), path))
        listener.warn(
            f"Passed over {count(len(others), 'file')} not named *.warc or *.warc.gz, such as {example}. "
            "To import such a file, name it."
        )
    return archives


async def _checked(path: str, name: str) -> WarcFile:
    if not os.path.exists(path):
        raise Refused(f"there is no file {name}")
    with open(path, "rb") as file:
        start, heads = file.read(SAMPLE_BYTES), list[object]()  # the first record may go on beyond the sample
        if not any(heads for _ in read_records(io.BytesIO(start), heads.append)):
            cause = "not a WARC file, plain or gzipped" if start else "empty"
            raise Refused(f"{name} is {cause}; nothing was imported")
        digest = hashlib.sha256(start)  # of all of it, since a failed download may differ only in its middle
        while piece := file.read(PIECE):
            digest.update(piece)
            await asyncio.sleep(0)  # lets Ctrl-C in
        return WarcFile(digest.hexdigest()[:20], path, name, file.tell())
