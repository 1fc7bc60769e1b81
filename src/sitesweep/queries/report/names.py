"""Counting the agents that sites name."""

import asyncio
import re
from collections.abc import Sequence

from sitesweep.archive import READS_AT_ONCE
from sitesweep.contracts.reports import NamedAgent, Report
from sitesweep.formats.crawlers import CRAWLERS, POSITIONS
from sitesweep.formats.robots import parsing
from sitesweep.formats.robots.lines import names_addressed
from sitesweep.ledger.results import Result
from sitesweep.queries.policies import rules_text
from sitesweep.tenant import Tenant
from sitesweep.yielding import yielding

MAX_NAMES = 100_000
NAME_LENGTH = 100
_VERSION = re.compile(r"/ ?[vV]?[0-9x.*]*$")
_TOO_MANY = f"Sites name over {MAX_NAMES:,} agents, so rare ones are left out, and their counts may be too low."


async def names_in_files(tenant: Tenant, results: Sequence[Result]) -> list[NamedAgent]:
    """Each with the number of these sites that name it."""
    found: dict[str, NamedAgent] = {}
    for start in range(0, len(results), READS_AT_ONCE):
        for data in await asyncio.gather(
            *(rules_text(tenant, each) for each in results[start : start + READS_AT_ONCE])
        ):
            groups = (await yielding(parsing(data or b""))).groups
            for key, name in {
                name.lower(): name for each in groups for name in map(agent_name, each.agents) if name
            }.items():
                if key in found or len(found) <= MAX_NAMES:
                    found.setdefault(key, NamedAgent(agent=name)).sites += 1
    return list(found.values())


def agent_name(written: str) -> str:
    """Without a version. A well-known crawler has its own spelling, and `*` is no name."""
    addressed = names_addressed(written)
    if well_known := addressed & POSITIONS.keys():
        return CRAWLERS[POSITIONS[max(well_known, key=len)]].name
    return "" if addressed == {"*"} else _VERSION.sub("", written[:NAME_LENGTH]).rstrip("* ")


class Names:
    """Adds to a report's `named`."""

    def __init__(self, report: Report) -> None:
        self._report, self._by_name = report, {each.agent.lower(): each for each in report.named}

    def add(self, found: Sequence[NamedAgent]) -> None:
        report = self._report
        for each in found:
            if (own := self._by_name.setdefault(each.agent.lower(), each)) is each:
                report.named.append(each)
            else:
                own.sites += each.sites
        if len(report.named) > MAX_NAMES:
            report.named = sorted(report.named, key=lambda each: -each.sites)[: MAX_NAMES // 2]
            self._by_name = {each.agent.lower(): each for each in report.named}
            report.notes = list(dict.fromkeys([*report.notes, _TOO_MANY]))

    def finish(self) -> None:
        self._report.named.sort(key=lambda each: (-each.sites, each.agent.lower()))
        for each in self._report.named:
            each.share = round(each.sites / self._report.total.known, 6)
            if (position := POSITIONS.get(each.agent.lower())) is not None:
                each.operator, each.purpose = CRAWLERS[position].operator, CRAWLERS[position].purpose
