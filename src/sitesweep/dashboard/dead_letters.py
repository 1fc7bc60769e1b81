"""Dead letters."""

from collections import Counter
from typing import Annotated

from msgspec import Meta
from starlette.responses import Response

from sitesweep.api.domains import OfJob
from sitesweep.api.routing import Routes
from sitesweep.dashboard.pages import PageCall, page, redirect, with_note
from sitesweep.words import count

SHOWN = 50
_NOTES = {
    "sent": "Sent {} again. Any that fails again will come back here.",
    "cancelled": "Kept {} of a cancelled job, which does no more work. Sweep its list again instead.",
    "too-large": "Kept {} too large for a queue.",
    "deleted": "Deleted {}.",
}

routes = Routes()


class Asked(OfJob, kw_only=True):
    skip: Annotated[int, Meta(ge=0, le=10**9)] = 0


@routes.add("GET", "/ui/dead-letters")
async def letters_page(call: PageCall, query: Asked) -> Response:
    letters = await call.client.newest_dead_letters(query.job, query.skip, SHOWN)
    total = await call.client.dead_letter_count(query.job)
    return await page(call, "letters.html", letters=letters, total=total, asked=query, shown=SHOWN)


@routes.add("POST", "/ui/dead-letters")
async def replay_or_purge(call: PageCall) -> Response:
    """One letter if `id` is given; else all, or all of `job`."""
    job, ids, done = call.field("job") or None, call.fields("id") or None, Counter[str]()
    if call.field("purge"):
        done["deleted"] = await call.client.purge(job, ids)
    else:
        done["sent"] = await call.client.replay(job, ids, done)
    note = " ".join(words.format(count(done[name], "letter")) for name, words in _NOTES.items() if done[name])
    return with_note(call, note or "That had been done already.", redirect("/ui/dead-letters", job=job))
