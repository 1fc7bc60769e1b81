"""Hears how an import is going."""

from sitesweep.ledger.jobs import Job
from sitesweep.logs import log
from sitesweep.terminal import plain


class Listener:
    def checking(self, done_files: int, total_files: int) -> None: ...

    def reading(self, done_bytes: int, total_bytes: int) -> None: ...

    def storing(self, job: Job) -> None: ...

    def warn(self, line: str) -> None:
        log.warning("%s", plain(line))
