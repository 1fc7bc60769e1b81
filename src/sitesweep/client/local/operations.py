"""Tokens, dead letters, health and maintenance."""

from collections import Counter
from collections.abc import AsyncIterator, Callable, Sequence

from sitesweep.client.local.base import Calls
from sitesweep.contracts.messages import QUEUES
from sitesweep.contracts.stored import Layout
from sitesweep.errors import NotFound
from sitesweep.ledger.dead_letters import DeadLetter
from sitesweep.ledger.tokens import NewToken, Token, find_token, token_hash
from sitesweep.maintenance.convert import Conversion, convert_a_slice
from sitesweep.maintenance.forget import forget
from sitesweep.maintenance.prune import Pruned, prune, prune_exports
from sitesweep.maintenance.verify import Findings, Verifier
from sitesweep.pipeline import dead_letters
from sitesweep.ports import Depth
from sitesweep.queries.jobs import find_job
from sitesweep.queries.metrics import exposition
from sitesweep.queries.views import domain_named
from sitesweep.queries.workers import Workers, workers_of
from sitesweep.settings import KEPT_SWEEPS
from sitesweep.worker.health import check_health


class OperatorCalls(Calls):
    async def create_token(self, name: str, read_only: bool) -> NewToken:
        return await self.tenant.tokens.create(name, read_only=read_only)

    async def tokens(self) -> list[Token]:
        return await self.tenant.tokens.all()

    async def revoke_token(self, token_id: str) -> None:
        if not (token_id.isprintable() and await self.tenant.tokens.revoke(token_id)):
            raise NotFound(f"there is no such token in the tenant {self.tenant.id}")

    async def revoke_whole_token(self, secret: str) -> str | None:
        """Revoke it whichever tenant's it is, and give that tenant. Only for callers that may act for every tenant."""
        token = await find_token(self.services.database, token_hash(secret))
        if token:
            await self.services.tenant(token.tenant_id).tokens.revoke(token.id)
        return token.tenant_id if token else None

    def dead_letters(self, job: str | None) -> AsyncIterator[DeadLetter]:
        return dead_letters.dead_letters(self.tenant, job, None)

    async def dead_letter_page(self, job: str | None, after: str, limit: int) -> list[DeadLetter]:
        return await self.tenant.dead_letters.page(
            after, limit, job_id=await dead_letters.letters_job(self.tenant, job)
        )

    async def dead_domains(self, job: str) -> AsyncIterator[str]:
        after = ""
        while page := await self.dead_domain_page(job, after, 1000):
            for domain in page:
                yield domain
            after = page[-1]

    async def dead_domain_page(self, job: str, after: str, limit: int) -> list[str]:
        job_id = (await find_job(self.tenant, job)).job_id
        return [each.domain for each in await self.tenant.dead_letters.given_up(job_id, after, limit)]

    async def newest_dead_letters(self, job: str | None, skipped: int, limit: int) -> list[DeadLetter]:
        return await self.tenant.dead_letters.newest(await dead_letters.letters_job(self.tenant, job), skipped, limit)

    async def dead_letter_count(self, job: str | None = None) -> int:
        return sum((await self.tenant.dead_letters.counts(await dead_letters.letters_job(self.tenant, job))).values())

    async def replay(self, job: str | None, ids: Sequence[str] | None, kept: Counter[str] | None = None) -> int:
        return await dead_letters.replay(self.tenant, job, ids, kept)

    async def purge(self, job: str | None, ids: Sequence[str] | None) -> int:
        return await dead_letters.purge(self.tenant, job, ids)

    async def check_health(self) -> None:
        await check_health(self.services)

    async def workers(self) -> Workers:
        return await workers_of(self.tenant)

    async def queue_depths(self) -> dict[str, Depth | None]:
        return {queue: await self.tenant.queue.depth(queue) for queue in QUEUES}

    async def metrics(self) -> str:
        return await exposition(self.tenant)

    async def forget(self, name: str) -> None:
        await forget(self.tenant, domain_named(name))

    async def verify(self, repair: bool, report: Callable[[str], None]) -> Findings:
        return await Verifier(self.tenant, repair, report).run()

    async def prune(self, keep: int | None = None, *, exports: bool = False, dry_run: bool = False) -> Pruned:
        """Remove older sweeps, or exports; both if `keep` is given with `exports`."""
        pruned, after = Pruned(), None if exports and keep is None else ""
        while after is not None:
            after = await prune(self.tenant, keep or KEPT_SWEEPS, pruned, after=after, dry_run=dry_run)
        if exports:
            await prune_exports(self.tenant, pruned, dry_run=dry_run)
        return pruned

    async def convert_a_slice(self, layout: Layout) -> Conversion:
        """Of the whole store, whoever the tenant is."""
        return await convert_a_slice(self.services, layout)

    async def prune_a_slice(self, keep: int, after: str) -> tuple[Pruned, str | None]:
        """Also gives the `after` of the next slice, if one is needed."""
        pruned = Pruned()
        return pruned, await prune(self.tenant, keep, pruned, after=after)
