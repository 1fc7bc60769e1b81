"""The work behind `import`."""

import asyncio
import time

from sitesweep.cli.clients import open_local_client
from sitesweep.cli.options import Context
from sitesweep.cli.progress import PLAIN_LINE_SECONDS, Progress, summary
from sitesweep.errors import Outage
from sitesweep.importing.job import ImportRequest, import_archives
from sitesweep.importing.listener import Listener
from sitesweep.ledger.jobs import Job
from sitesweep.terminal import say, show


class _Display(Listener):
    def __init__(self, progress: Progress) -> None:
        self._progress, self._shown_at = progress, time.monotonic()

    def checking(self, done_files: int, total_files: int) -> None:
        self._say_now_and_then(f"Checked {done_files:,} of {total_files:,} files")

    def reading(self, done_bytes: int, total_bytes: int) -> None:
        self._say_now_and_then(f"Read {done_bytes / 1e6:,.0f} of {total_bytes / 1e6:,.0f} MB")

    def _say_now_and_then(self, line: str) -> None:
        if time.monotonic() - self._shown_at >= PLAIN_LINE_SECONDS:
            self._shown_at = time.monotonic()
            say(line)

    def storing(self, job: Job) -> None:
        self._progress.update([job])

    def warn(self, line: str) -> None:
        say(line)


async def run_import(context: Context, request: ImportRequest) -> int:
    async with open_local_client(context, create=True) as client:
        try:
            with Progress() as progress:
                job_id = await import_archives(client.tenant, client.caller, request, _Display(progress))
        except (asyncio.CancelledError, Outage):
            say("Stopped. Nothing is lost: the same command resumes the import.")
            raise
        job = await client.job_view(job_id)
    say(*summary(job), f"Next: {context.suggest('report --series')}")
    show(job_id)
    return int(job.state == "cancelled")
