"""What `import` is given: WARC files, folders of them, and pipes."""

import hashlib
import io
import os
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

from sitesweep.errors import Refused, TooLarge
from sitesweep.importing.records import read_records

MAX_FILES = 1_000_000
SAMPLE_BYTES = 2**16  # from each end of a file


class WarcFile(NamedTuple):
    fingerprint: str  # the same under any name, so that an import is known again
    path: str
    name: str  # for messages
    size: int


def warc_files(arguments: Sequence[str], stack: ExitStack) -> list[WarcFile]:
    """Give each once, in an order that the arguments do not decide. A pipe is copied to a file that `stack` removes."""
    files: dict[str, WarcFile] = {}
    for argument in arguments:
        is_pipe = argument == "-" or (os.path.exists(argument) and not os.path.isfile(argument))
        if os.path.isdir(argument):
            found = [(path, path) for path in _in_folder(argument)]
            if not found:
                raise Refused(f"the folder {argument} holds no file that is named *.warc or *.warc.gz")
        elif is_pipe:
            copy = stack.enter_context(tempfile.NamedTemporaryFile())  # noqa: SIM115
            with open(0 if argument == "-" else argument, "rb", closefd=argument != "-") as pipe:
                shutil.copyfileobj(pipe, copy)
            copy.flush()
            found = [(copy.name, "standard input" if argument == "-" else argument)]
        else:
            found = [(argument, argument)]
        if len(files) + len(found) > MAX_FILES:
            raise TooLarge(f"one import takes up to {MAX_FILES:,} files")
        files |= {each.fingerprint: each for each in (_checked(*names) for names in found)}
    return sorted(files.values())


def _in_folder(folder: str) -> Iterator[str]:
    def refuse(error: OSError) -> None:
        raise error

    for here, _, names in os.walk(folder, onerror=refuse):
        for name in names:
            if name.lower().endswith((".warc", ".warc.gz")) and not name.startswith("."):
                yield str(Path(here, name))


def _checked(path: str, name: str) -> WarcFile:
    if not os.path.exists(path):
        raise Refused(f"there is no file {name}")
    with open(path, "rb") as file:
        start, size = file.read(SAMPLE_BYTES), file.seek(0, 2)
        file.seek(max(0, size - SAMPLE_BYTES))
        fingerprint = hashlib.sha256(b"%d " % size + start + file.read()).hexdigest()[:20]
    heads = list[object]()  # the first record may go on beyond the sample
    if not any(heads for _ in read_records(io.BytesIO(start), heads.append)):
        raise Refused(f"{name} is {'not a WARC file, plain or gzipped' if size else 'empty'}; nothing was imported")
    return WarcFile(fingerprint, path, name, size)
