"""Which sites have the files that `also` asked for. The ledger does not say, so it reads their records."""

from collections.abc import Sequence

import msgspec

from sitesweep.contracts.watches import WatchOptions
from sitesweep.ledger.results import Result
from sitesweep.queries.jobs import find_job
from sitesweep.tenant import Tenant

Files = tuple[tuple[str, bool | None], ...]  # each path, and whether the site has it; None is unknown

_HAS_FILE = {"found": True, "missing": False, "soft-404": False}


class AlsoFiles:
    def __init__(self, tenant: Tenant) -> None:
        self._tenant = tenant
        self._by_job: dict[str, list[str]] = {}

    async def of(self, results: Sequence[Result]) -> dict[str, Files]:
        """By domain, for those that were asked for any."""
        asked, found = await self._paths(results), {}
        async for record in self._tenant.archive.records([each for each in results if asked.get(each.domain)]):
            states = {file.path: _HAS_FILE.get(file.state) for file in record.files}
            found[record.domain] = tuple(
                (dict.fromkeys(path.lstrip("/") for path in asked[record.domain]) | states).items()
            )
        return found

    async def _paths(self, results: Sequence[Result]) -> dict[str, list[str]]:
        for job_id in {each.job_id for each in results if not each.is_poll} - self._by_job.keys():
            self._by_job[job_id] = (await find_job(self._tenant, job_id)).options.get("also", [])
        paths = {each.domain: self._by_job[each.job_id] for each in results if not each.is_poll}
        polled = [each.domain for each in results if each.is_poll]
        for domain, watch in (await self._tenant.watches.named(polled) if polled else {}).items():
            paths[domain] = msgspec.json.decode(watch.options, type=WatchOptions).options.also
        return paths
