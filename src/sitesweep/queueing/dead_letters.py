"""Replaying and purging dead letters."""

from collections import Counter
from collections.abc import AsyncIterator, Sequence
from contextlib import suppress

from sitesweep.answers.jobs import find_job
from sitesweep.contracts.ids import is_job_id
from sitesweep.contracts.messages import DOMAIN_QUEUE, Malformed, Unsendable, check_sizes, encode, read_fields
from sitesweep.core import clock
from sitesweep.storage.ledger.dead_letters import DeadLetter
from sitesweep.storage.tenant import Tenant
from sitesweep.sweeps.jobs import store_idle_time

# The consumers of seed files and exports drop a message whose work is still dead in the ledger, so it waits this long.
# If the ledger is slower still, the reconciler sends the work again.
REVIVAL_SECONDS = 1


async def letters_job(tenant: Tenant, name: str | None) -> str | None:
    """Find a job's id. A letter may name a job that the ledger never heard of."""
    if name is None or (is_job_id(name) and await tenant.dead_letters.exist_for(name)):
        return name
    return (await find_job(tenant, name)).job_id


async def dead_letters(tenant: Tenant, job_id: str | None, ids: Sequence[str] | None) -> AsyncIterator[DeadLetter]:
    job_id, after = await letters_job(tenant, job_id), ""
    while page := await tenant.dead_letters.page(after, job_id=job_id, ids=ids):
        for letter in page:
            yield letter
        after = page[-1].id


async def replay(
    tenant: Tenant, job_id: str | None = None, ids: Sequence[str] | None = None, kept: Counter[str] | None = None
) -> int:
    """Send the letters again with all their attempts. `kept` counts those that stay, by cause.

    The ledger changes only after the send, so a send that fails changes nothing, and a crash loses no letter.
    """
    replayed, is_cancelled = 0, dict[str | None, bool]({None: False})
    kept = Counter() if kept is None else kept
    async for letter in dead_letters(tenant, job_id, ids):
        if letter.job_id not in is_cancelled:
            context = await tenant.jobs.context(str(letter.job_id))
            is_cancelled[letter.job_id] = context is not None and context.state == "cancelled"
        if is_cancelled[letter.job_id]:  # a consumer would drop it
            kept["cancelled"] += 1
        elif await _send(tenant, letter):
            await tenant.dead_letters.revive(letter)
            await tenant.dead_letters.remove(letter)
            replayed += 1
        else:
            kept["too-large"] += 1
    for each in is_cancelled:
        if each and not is_cancelled[each]:
            await store_idle_time(tenant, each)
    return replayed


async def _send(tenant: Tenant, letter: DeadLetter) -> bool:
    """Send a letter's message again. False if it is too large for a queue."""
    body = letter.body
    with suppress(Malformed, Unsendable):
        body = encode(read_fields(body) | {"attempt": 1, "firstSentAt": clock.now()})
    try:
        check_sizes([body])
    except Unsendable:
        return False
    awaits_ledger = letter.subject is not None and letter.queue != DOMAIN_QUEUE
    await tenant.queue.send(letter.queue, [body], REVIVAL_SECONDS if awaits_ledger else 0)
    return True


async def purge(tenant: Tenant, job_id: str | None = None, ids: Sequence[str] | None = None) -> int:
    purged = 0
    async for letter in dead_letters(tenant, job_id, ids):
        await tenant.dead_letters.remove(letter)
        purged += 1
    return purged
