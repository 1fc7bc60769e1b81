"""The page of dead letters."""

from collections import Counter
from typing import Annotated

from msgspec import Meta
from starlette.responses import Response

from sitesweep.apps.dashboard.pages import OfJob, PageCall, Routes, page, redirect, with_note
from sitesweep.core.words import count
from sitesweep.queueing.dead_letters import letters_job, purge, replay

LETTERS_SHOWN = 50
_NOTES = {
    "sent": "Sent {} again. Any that fails again will come back here.",
    "cancelled": "Kept {} of a cancelled job, which does no more work. Sweep what is left from that job's page.",
    "too-large": "Kept {} too large for a queue.",
    "deleted": "Deleted {}.",
}

routes = Routes()


class Asked(OfJob, kw_only=True):
    skip: Annotated[int, Meta(ge=0, le=10**9)] = 0


@routes.add("GET", "/ui/dead-letters")
async def letters_page(call: PageCall, query: Asked) -> Response:
    tenant, job_id = call.tenant, await letters_job(call.tenant, query.job)
    total = sum((await tenant.dead_letters.counts(job_id)).values())
    if query.skip >= total:  # the last page has been emptied
        query.skip = max(total - 1, 0) // LETTERS_SHOWN * LETTERS_SHOWN
    letters = await tenant.dead_letters.newest(job_id, query.skip, LETTERS_SHOWN)
    jobs = await tenant.jobs.among(letter.job_id for letter in letters if letter.job_id)
    cancelled = {job.job_id for job in jobs.values() if job.state == "cancelled"}
    has_unseen = not job_id and total > len(letters)
    return await page(
        call,
        "letters.html",
        letters=letters,
        total=total,
        asked=query,
        shown=LETTERS_SHOWN,
        jobs=jobs,
        cancelled=cancelled,
        can_replay=has_unseen or any(letter.job_id not in cancelled for letter in letters),
    )


@routes.add("POST", "/ui/dead-letters")
async def replay_or_purge(call: PageCall) -> Response:
    """Replay or purge one letter if `id` is given; else all, or all of `job`."""
    job, ids, done = call.field("job") or None, call.fields("id") or None, Counter[str]()
    if call.field("purge"):
        done["deleted"] = await purge(call.tenant, job, ids)
    else:
        done["sent"] = await replay(call.tenant, job, ids, done)
    note = " ".join(words.format(count(done[name], "letter")) for name, words in _NOTES.items() if done[name])
    if job and not await call.tenant.jobs.get(job) and not await call.tenant.dead_letters.exist_for(job):
        job = None  # only its letters knew that job
    onward = redirect("/ui/dead-letters", job=job, skip=call.field("skip"))
    return with_note(call, note or "That had been done already.", onward)
