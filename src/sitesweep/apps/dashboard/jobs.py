"""The pages of jobs: the list, and one job with its follow-ups or one export."""

from codecs import BOM_UTF8
from collections.abc import AsyncIterable, AsyncIterator, Sequence
from contextlib import suppress
from typing import Any

from starlette.responses import Response

from sitesweep.answers.families import Family, family_of, own_standing, standing_of
from sitesweep.answers.jobs import find_job, has_results, is_pruned, origin_of, origins_of
from sitesweep.answers.notes import missing_from
from sitesweep.answers.views import MAX_TROUBLED_FILES, job_view
from sitesweep.answers.writers.formats import MEDIA_TYPES, csv_text
from sitesweep.apps.dashboard.job_wording import rejection
from sitesweep.apps.dashboard.pace import pace_of
from sitesweep.apps.dashboard.pages import PageCall, Routes, chosen, page, redirect, with_note
from sitesweep.apps.http import file_response
from sitesweep.contracts import keys
from sitesweep.contracts.exports import Name
from sitesweep.contracts.ids import JobId
from sitesweep.contracts.jobs import JobOptions, Naming, PageCount
from sitesweep.contracts.messages import QUEUES
from sitesweep.core import clock
from sitesweep.core.errors import Conflict, Outage
from sitesweep.formats.seeds import Rejected
from sitesweep.service import sweeps
from sitesweep.service.operations import Download, Input
from sitesweep.storage.ledger.jobs import Job
from sitesweep.storage.tenant import Tenant
from sitesweep.sweeps.jobs import cancel, rename

JOBS_SHOWN = 20
FOLLOW_UPS_SHOWN = 20
REASONS_AT_ONCE = 20_000  # domains not read in full; the reasons of more are left to the script
VISITS_AT_ONCE = 10_000  # of a family; the same for its counts

routes = Routes()


class Older(Input, kw_only=True):
    before: JobId | None = None


class Asked(Input, kw_only=True):
    reasons: bool = False  # count all now, however long it takes


class OfFile(Input, kw_only=True):
    file: Name = ""


class Again(Input, kw_only=True):
    outcome: sweeps.Which = ""
    domain: Name = ""


@routes.add("GET", "/")
async def jobs_page(call: PageCall, query: Older) -> Response:
    jobs = await call.tenant.jobs.newest(JOBS_SHOWN + 1, query.before)
    shown = list(zip(jobs, await origins_of(call.tenant, jobs[:JOBS_SHOWN]), strict=False))
    return await page(call, "jobs.html", jobs=shown, has_older=len(jobs) > JOBS_SHOWN, is_first=not query.before)


@routes.add("GET", "/ui/jobs/{id}")
async def job_page(call: PageCall, id: str, query: Asked) -> Response:
    tenant, found = call.tenant, await find_job(call.tenant, id)
    may_wait = call.is_refresh or query.reasons
    with_reasons = may_wait or found.domains.partial + found.domains.failed <= REASONS_AT_ONCE
    job = await job_view(tenant, found, with_rows=True, with_reasons=with_reasons)
    moment = clock.now()
    values: dict[str, Any] = {"job": job, "origin": await origin_of(tenant, job)}
    values["still_for"] = (moment - job.updated_at).total_seconds()
    if job.kind == "export":
        return await page(call, "export.html", is_removed=await _is_removed(tenant, job), **values)
    depths, was_pruned = dict.fromkeys(QUEUES), False
    with suppress(Outage):  # the rest of the page needs only the ledger
        depths = {queue: await tenant.queue.depth(queue) for queue in QUEUES}
    with suppress(Outage):
        was_pruned = job.state != "running" and await is_pruned(tenant, job.job_id)
    family = await family_of(tenant, found)
    values |= await _whole_list(tenant, family, may_wait=may_wait, was_pruned=was_pruned)
    return await page(
        call,
        "job.html",
        is_counting=not with_reasons,
        is_pruned=was_pruned,
        has_results=await has_results(tenant, job),
        has_letters=bool(job.domains.dead or job.files.dead) and await tenant.dead_letters.exist_for(job.job_id),
        depths=depths,
        pace=pace_of(job, await tenant.jobs.pace(job.job_id), moment),
        most_files=MAX_TROUBLED_FILES,
        **values,
    )


async def _whole_list(tenant: Tenant, family: Family, *, may_wait: bool, was_pruned: bool) -> dict[str, Any]:
    """Read what a job's page says of its family. `whole` is None while that is not counted."""
    whole = None if family.follow_ups else own_standing(family.first, is_pruned=was_pruned)
    # The page of a running family is asked for every second, which is too often for a long count.
    if whole is None and (family.visits <= VISITS_AT_ONCE or (may_wait and not family.running)):
        with suppress(Outage):
            whole = await standing_of(tenant, family)
    shown = [family.first, *family.follow_ups[-FOLLOW_UPS_SHOWN:]] if family.follow_ups else []
    return {
        "family": family,
        "members": list(zip(shown, await origins_of(tenant, shown), strict=True)),
        "whole": whole,
        "is_incomplete": bool(whole and missing_from(whole)),
        "later": await tenant.jobs.last_repeat(family.first.job_id),
    }


async def _is_removed(tenant: Tenant, export: Job) -> bool:
    """Whether a finished export's file is gone. The ledger does not know of those that earlier releases pruned."""
    if export.state == "done" and not (export.error or export.file_removed):
        with suppress(Outage):
            return await tenant.store.head(keys.export_file(export.job_id, export.options["format"])) is None
    return export.file_removed


@routes.add("POST", "/ui/jobs/{id}/cancel")
async def cancel_job(call: PageCall, id: str) -> Response:
    return redirect("/ui/jobs", (await cancel(call.tenant, id)).job_id)


@routes.add("POST", "/ui/jobs/{id}/name")
async def name_job(call: PageCall, id: str) -> Response:
    name = chosen(Naming, {"name": call.field("name")}).name
    return redirect("/ui/jobs", (await rename(call.tenant, id, name or "")).job_id)


@routes.add("POST", "/ui/jobs/{id}/again")
async def sweep_job_again(call: PageCall, id: str) -> Response:
    """Sweep the job's list again: all of it, what is left of one `outcome`, or one `domain`. `pages` checks pages."""
    asked = chosen(Again, {name: call.field(name) for name in ("outcome", "domain")})
    pages = page_count(call.field("pages")) or None
    try:
        again = await sweeps.sweep_again(call.client, id, asked.outcome, asked.domain, pages)
    except Conflict as conflict:  # the page was out of date, so show what has happened since
        if conflict.code in ("follow-up-running", "list-is-running"):
            onward = redirect("/ui/jobs", str(conflict.notice.fields["job"]))
            return with_note(call, "Nothing was started, since this job is still sweeping that list.", onward)
        if conflict.code == "no-such-domains" and not asked.domain:
            return with_note(call, "Nothing was started, since no such domain is left.", redirect("/ui/jobs", id))
        raise
    return redirect("/ui/jobs", again.job_id)


def page_count(typed: str) -> PageCount:
    return chosen(JobOptions, {"pages": number_or_text(typed)}).pages


def number_or_text(typed: str) -> int | str:
    """Read a form's number. What is none stays text, for the option to take or refuse."""
    digits = typed.replace(",", "")
    return int(digits) if digits.isascii() and digits.isdigit() and len(digits) < 20 else typed


@routes.add("GET", "/ui/jobs/{id}/unswept")
async def unswept_domains(call: PageCall, id: str) -> Response:
    job = await find_job(call.tenant, id)

    async def lines() -> AsyncIterator[bytes]:
        async for domains in sweeps.unswept_domains(call.client, job):
            yield "".join(f"{domain}\n" for domain in domains).encode()

    return file_response(Download(lines(), "text/plain", f"unswept-{job.job_id}.txt"))


@routes.add("GET", "/ui/jobs/{id}/rejected")
async def rejected_rows(call: PageCall, id: str, query: OfFile) -> Response:
    job = await find_job(call.tenant, id)
    return rejected_file(await sweeps.rejected_rows(call.client, job, query.file or job.first_file or ""))


def rejected_file(batches: AsyncIterable[Sequence[Rejected]]) -> Response:
    async def lines() -> AsyncIterator[bytes]:
        yield b"where,what it says,what is wrong\r\n"
        async for rows in batches:
            yield csv_text((row.position, row.value, rejection(row)) for row in rows).encode(errors="replace")

    return for_excel(Download(lines(), MEDIA_TYPES["csv"], "rejected-rows.csv"))


def for_excel(file: Download) -> Response:
    """Send a download. A CSV file gets a byte-order mark, without which Excel does not read it as UTF-8."""
    if not file.media_type.startswith("text/csv"):
        return file_response(file)
    content = "\ufeff" + file.content if isinstance(file.content, str) else _after(BOM_UTF8, file.content)
    return file_response(file._replace(content=content, size=None if file.size is None else file.size + len(BOM_UTF8)))


async def _after(first: bytes, chunks: AsyncIterable[bytes]) -> AsyncIterator[bytes]:
    yield first
    async for chunk in chunks:
        yield chunk
