"""Jobs and their seed files, with how far each has got."""

from collections.abc import AsyncIterator, Iterable, Mapping, Sequence
from datetime import datetime
from typing import Any, Literal, NamedTuple

import msgspec

from sitesweep.contracts.ids import from_ms, to_ms
from sitesweep.contracts.jobs import ALL, FileSummary, JobRequest, JobSummary, Split, repeat_of
from sitesweep.core import clock
from sitesweep.core.ports import Database, Row, Statement
from sitesweep.storage.ledger.statements import TenantTables, json_rows, json_text, statement

JobState = Literal["running", "done", "cancelled"]
PAGE = 1000


class DomainCounts(msgspec.Struct):
    total: int  # may still shrink, when later parts of a file repeat earlier domains
    ok: int
    partial: int
    failed: int
    dead: int
    pending: int


class FileCounts(msgspec.Struct):
    total: int
    pending: int
    refused: int
    dead: int


class Job(msgspec.Struct, rename="camel"):
    job_id: str
    kind: Literal["sweep", "export"]
    state: JobState
    trace_id: str
    requested_by: str
    options: dict[str, Any]
    created_at: datetime
    updated_at: datetime
    finished_at: datetime | None
    files: FileCounts
    skipped: dict[str, int]
    domains: DomainCounts
    duplicates: int
    rejected_rows: int
    urls: int
    error: str | None
    imported: bool = False  # from web archives
    first_file: str | None = None
    rows: int | None = None  # that an export wrote
    name: str | None = None
    follows: str | None = None  # the first job of the list that this one follows up
    follow_ups: int = 0  # of a first job
    repeats: str | None = None  # the first job of the list that this one sweeps afresh
    idle_seconds: float = 0  # for which it lay ended, before a replay gave it more work
    file_removed: bool = False  # an export's, by pruning

    @property
    def first_job(self) -> str:
        """The id of its family's first job."""
        return self.follows or self.job_id

    def seconds_worked(self, now: datetime) -> float:
        return max(((self.finished_at or now) - self.created_at).total_seconds() - self.idle_seconds, 0)


class JobContext(NamedTuple):
    """What a consumer needs to know of a job."""

    state: JobState
    trace_id: str
    requested_by: str
    options: str  # JSON
    sorts_files: int
    queued: int  # registered domains without a result, but for those that wait for a host or an address


class RunningJob(NamedTuple):
    tenant: str
    job_id: str
    kind: str
    updated_at: int


class Idempotency(NamedTuple):
    key: str
    request_hash: str


class Jobs(TenantTables):
    async def create_sweep(self, request: JobRequest, idempotency: Idempotency | None = None) -> list[str] | None:
        """Enter a job, and give its files: those that no running job has claimed. None if the job or its key exists."""
        values = self._new_job(request, "sweep", request.options, idempotency)
        links = self._links(request)
        _, created, *others, _ = await self.database.write(
            # Writing one shared row first makes rival orchestrations wait for each other.
            self._statement("try_lock", {"name": f"orchestrate {self.tenant}", "until": 0, "now": 0}),
            self._statement("create_job", values),
            *links,
            *self._for_rows([{"key": key} for key in request.files], ["claim_files"], values),
            self._statement("settle_job", values),
        )
        return sorted(row["file_key"] for rows in others[len(links) :] for row in rows) if created else None

    def _links(self, request: JobRequest) -> list[Statement]:
        """Make the statement that ties a job to the earlier one of its list, if there is one."""
        earlier, is_anew = request.follows or request.repeats, request.follows is None
        if earlier is None and (repeat := repeat_of(next(iter(request.files), None))):  # as release 0.2 stored it
            earlier, is_anew = repeat.job_id, repeat.which == ALL
        values = {"job": request.job_id, "earlier": earlier, "is_anew": int(is_anew)}
        return [self._statement("add_follow_up", values)] if earlier else []

    async def set_name(self, job_id: str, name: str | None) -> None:
        await self._write("set_job_name", job=job_id, name=name)

    async def note_file_removed(self, job_id: str) -> None:
        await self._write("note_file_removed", job=job_id)

    async def set_skipped(self, job_id: str, skipped: Mapping[str, int]) -> None:
        await self._write("set_job_skipped", job=job_id, skipped=msgspec.json.encode(skipped).decode())

    async def set_export_counts(self, job_id: str, notes: Mapping[str, int], rows: int | None) -> None:
        await self._write("set_export_counts", job=job_id, skipped=msgspec.json.encode(notes).decode(), exported=rows)

    async def restore_counts(self, summary: JobSummary) -> None:
        """Give a rebuilt job the counts that it had before some of its records were pruned."""
        counts = msgspec.structs.asdict(summary.counts)
        counts["results"] = summary.counts.ok + summary.counts.partial + summary.counts.failed
        counts["idle_ms"] = round(summary.request.idle_seconds * 1000)
        await self._write(
            "restore_job_counts", job=summary.request.job_id, finished_at=to_ms(summary.finished_at), **counts
        )

    async def adopt_sweep(self, request: JobRequest) -> None:
        """Enter a job that began elsewhere: with another producer, or in a ledger that was lost."""
        values = self._new_job(request, "sweep", request.options, None)
        await self.database.write(self._statement("create_job", values), *self._links(request))

    async def create_export(self, request: JobRequest, summary: object, idempotency: Idempotency | None = None) -> bool:
        (created,) = await self._write("create_job", **self._new_job(request, "export", summary, idempotency))
        return bool(created)

    def _new_job(
        self, request: JobRequest, kind: str, options: object, idempotency: Idempotency | None
    ) -> dict[str, Any]:
        return {
            "job": request.job_id,
            "sorts_files": int(request.sorts_files),
            "imported": int(request.imported),
            "kind": kind,
            "name": request.name,
            "trace_id": request.trace_id,
            "requested_by": request.requested_by,
            "options": msgspec.json.encode(options).decode(),
            "skipped": msgspec.json.encode(request.skipped).decode(),
            "idempotency_key": idempotency and idempotency.key,
            "request_hash": idempotency and idempotency.request_hash,
            "created_at": to_ms(request.created_at),
            "now": clock.now_ms(),
        }

    async def context(self, job_id: str) -> JobContext | None:
        rows = await self._read("job_context", {"job": job_id})
        return JobContext(**rows[0]) if rows else None

    async def get(self, job_id: str) -> Job | None:
        rows = await self._read("select_jobs", {"job": job_id}, ids=":job")
        return _job(rows[0]) if rows else None

    async def among(self, job_ids: Iterable[str]) -> dict[str, Job]:
        wanted = [{"id": job_id} for job_id in set(job_ids)]
        rows = await self._read_each("select_jobs", wanted, ids="SELECT value->>'id' FROM {each_row}") if wanted else []
        return {row["id"]: _job(row) for row in rows}

    async def family(self, first_job: str) -> list[Job]:
        """List a first job and its follow-ups, the newest first."""
        return [_job(row) for row in await self._read("select_jobs", {"job": first_job}, ids="{family_ids}")]

    async def last_repeat(self, first_job: str) -> Job | None:
        """Find the newest job that has swept a family's whole list afresh."""
        rows = await self._read("select_jobs", {"job": first_job}, ids="{newest_anew_id}")
        return _job(rows[0]) if rows else None

    async def last_with_any_of(self, file_keys: Sequence[str]) -> Job | None:
        values = {"rows": json_text([{"key": key} for key in file_keys])}
        rows = await self._read("select_jobs", values, ids="{newest_id_with_file}")
        return _job(rows[0]) if rows else None

    async def running_sweeps(self) -> int:
        return int((await self._read("count_running_sweeps", {}))[0]["jobs"])

    async def by_idempotency_key(self, key: str) -> tuple[Job, str] | None:
        """Find the job that this key made, with the hash of its request."""
        ids = "SELECT id FROM jobs WHERE tenant = :tenant AND idempotency_key = :key"
        rows = await self._read("select_jobs", {"key": key}, ids=ids)
        return (_job(rows[0]), rows[0]["request_hash"]) if rows else None

    async def newest(self, limit: int, before: str | None = None, *, sweeps_only: bool = False) -> list[Job]:
        """List jobs, the newest first. `sweeps_only` leaves out exports, and sweeps that found nothing to do."""
        ids = "SELECT id FROM jobs WHERE tenant = :tenant"
        if before is not None:
            ids += " AND (created_at, id) < (SELECT created_at, id FROM jobs WHERE tenant = :tenant AND id = :before)"
        if sweeps_only:
            ids += " AND (total > 0 OR EXISTS (SELECT 1 FROM files WHERE tenant = :tenant AND job = jobs.id))"
        ids += " ORDER BY created_at DESC, id DESC LIMIT :limit"
        return [_job(row) for row in await self._read("select_jobs", {"before": before, "limit": limit}, ids=ids)]

    async def pace(self, job_id: str) -> list[tuple[datetime, int]]:
        """List some moments of the job, each with the number of domains that had a result by then."""
        return [(from_ms(row["noted_at"]), row["done"]) for row in await self._read("select_pace", {"job": job_id})]

    async def date_end(self, job_id: str, at: int, idle_seconds: float = 0) -> None:
        await self._write("date_job_end", job=job_id, at=at, idle_ms=round(idle_seconds * 1000))

    async def touch(self, job_id: str) -> None:
        """Note a sign of life, and end the job if nothing is left."""
        await self._write("touch_job", "settle_job", job=job_id, now=clock.now_ms())

    async def cancel(self, job_id: str, at: datetime) -> None:
        await self._write("cancel_job", job=job_id, now=to_ms(at))

    async def end_export(self, job_id: str, error: str | None = None) -> None:
        await self._write("end_export", job=job_id, error=error, now=clock.now_ms())


async def running_jobs(database: Database) -> list[RunningJob]:
    """List the running jobs of every tenant, except imports."""
    return [RunningJob(**row) for row in await database.read(statement(database, "running_jobs", {}))]


async def tenants(database: Database) -> list[str]:
    return [row["tenant"] for row in await database.read(statement(database, "tenants", {}))]


def _job(row: Row) -> Job:
    total = row["total"] + row["unregistered"]
    ended = {state: row[state] for state in ("ok", "partial", "failed", "dead")}
    return Job(
        job_id=row["id"],
        kind=row["kind"],
        state=row["state"],
        trace_id=row["trace_id"],
        requested_by=row["requested_by"],
        options=msgspec.json.decode(row["options"]),
        created_at=from_ms(row["created_at"]),
        updated_at=from_ms(row["updated_at"]),
        finished_at=from_ms(row["finished_at"]) if row["finished_at"] else None,
        files=FileCounts(row["files"], row["pending_files"], row["refused_files"], row["dead_files"]),
        skipped=msgspec.json.decode(row["skipped"]),
        domains=DomainCounts(total=total, pending=total - sum(ended.values()), **ended),
        duplicates=max(0, row["accepted"] - total),
        rejected_rows=row["rejected"],
        urls=row["urls"],
        error=row["error"],
        imported=bool(row["imported"]),
        first_file=row["first_file"],
        rows=row["exported_rows"],
        name=row["name"],
        follows=row["follows"],
        follow_ups=row["follow_ups"],
        repeats=row["repeats"],
        idle_seconds=row["idle_ms"] / 1000,
        file_removed=bool(row["file_removed"]),
    )


class FileState(NamedTuple):
    key: str
    state: str
    next_part: int
    accepted: int  # rows that held a domain
    rejected: int
    repeated: int  # domains that an earlier part of this file had
    error: str | None


class Files(TenantTables):
    async def claimed(self) -> dict[str, str]:
        """Give the seed files of running jobs, each with its job's id."""
        return {row["file_key"]: row["job"] for row in await self._read("claimed_files", {})}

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
        async for row in self._read_all("select_files", "key", values, where="file_key > :after"):
            yield FileState(**row)

    async def troubled(self, job_id: str, limit: int) -> list[FileState]:
        """List the files that failed, and then those with rejected rows."""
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
        """Mark a part as sent. False if another execution has done so first."""
        (stamped,) = await self._write(
            "stamp_part", job=job_id, file_key=key, part=part, listed=listed, repeated=repeated
        )
        return bool(stamped)

    async def finish(self, job_id: str, key: str, error: str | None = None) -> None:
        move = {"was": "pending", "state": "refused" if error else "done", "error": error}
        await self._write("touch_job", "move_file", "settle_job", job=job_id, file_key=key, now=clock.now_ms(), **move)
