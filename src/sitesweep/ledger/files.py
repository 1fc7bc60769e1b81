"""A job's seed files, and how far each has got."""

from collections.abc import AsyncIterator, Sequence
from typing import NamedTuple

from sitesweep import clock
from sitesweep.contracts.jobs import FileSummary, Split
from sitesweep.ledger.statements import TenantTables, json_rows

PAGE = 1000


class FileState(NamedTuple):
    key: str
    state: str
    next_part: int
    accepted: int  # rows that held a domain
    rejected: int
    repeated: int  # domains that an earlier part of this file had
    error: str | None


class Files(TenantTables):
    async def held(self) -> dict[str, str]:
        """The files of running jobs, each with its job."""
        return {row["file_key"]: row["job"] for row in await self._read("held_files", {})}

    async def add(self, job_id: str, key: str) -> None:
        await self._write("touch_job", "add_file", "settle_job", job=job_id, file_key=key, now=clock.now_ms())

    async def restore(self, job_id: str, files: Sequence[FileSummary]) -> None:
        for chunk in json_rows(files):
            await self._write("restore_files", job=job_id, rows=chunk)

    async def get(self, job_id: str, key: str) -> FileState | None:
        rows = await self._read("select_files", {"job": job_id, "key": key, "limit": 1}, where="file_key = :key")
        return FileState(**rows[0]) if rows else None

    async def of(self, job_id: str) -> AsyncIterator[FileState]:
        values = {"job": job_id, "after": "", "limit": PAGE}
        while rows := await self._read("select_files", values, where="file_key > :after"):
            for row in rows:
                yield FileState(**row)
            values["after"] = rows[-1]["key"]

    async def troubled(self, job_id: str, limit: int) -> list[FileState]:
        """Those that failed first, then those with rejected rows."""
        values, found = {"job": job_id, "limit": limit}, list[FileState]()
        for where in ("error IS NOT NULL", "error IS NULL AND rejected > 0"):
            found += [FileState(**row) for row in await self._read("select_files", values, where=where)]
        return found[:limit]

    async def count_rows(self, job_id: str, split: Split) -> None:
        counts = {"accepted": split.rows - split.rejected, "rejected": split.rejected, "listed": split.listed}
        await self._write(
            "touch_job", "count_file_rows", job=job_id, file_key=split.file.key, now=clock.now_ms(), **counts
        )

    async def stamp_sent(self, job_id: str, key: str, part: int, listed: int, repeated: int) -> bool:
        """False if another execution stamped this part first."""
        (stamped,) = await self._write(
            "stamp_part", job=job_id, file_key=key, part=part, listed=listed, repeated=repeated
        )
        return bool(stamped)

    async def finish(self, job_id: str, key: str, error: str | None = None) -> None:
        move = {"was": "pending", "state": "refused" if error else "done", "error": error}
        await self._write("touch_job", "move_file", "settle_job", job=job_id, file_key=key, now=clock.now_ms(), **move)
