"""Adding results to the figures of one report."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from copy import deepcopy
from functools import lru_cache
from typing import NamedTuple

from sitesweep.contracts.ids import from_ms
from sitesweep.contracts.reports import Adoption, AgentShare, AnyShare, JobFacts, Report, Tally
from sitesweep.errors import Damaged, TooNew
from sitesweep.formats.crawlers import AI_PURPOSES, CRAWLERS, HOME_ONLY, VERDICTS
from sitesweep.formats.robots.work import MATCHING_LIMIT
from sitesweep.formats.signals import FLAGS
from sitesweep.ledger.results import Result
from sitesweep.queries.agents import AgentSet
from sitesweep.queries.jobs import find_job
from sitesweep.queries.report.adoption import Files
from sitesweep.queries.report.groups import MAX_BREAKDOWNS, NONE, groups_of, in_order, with_room
from sitesweep.tenant import Tenant

ANY = "any"
MAX_JOBS = 50
KINDS_IN_MEMORY = 20_000

Group = tuple[str, str] | None  # a breakdown and its value; None is the total


class Answer(NamedTuple):
    """All that a report counts of one domain."""

    letters: str  # for the crawlers that were asked about; empty if unknown
    well_known: str
    signals: str
    why_unknown: str
    has_file: bool
    files: Files


def answer_of(result: Result, letters: str, files: Files) -> Answer:
    reason = "" if letters else why_unknown(result)
    return Answer(letters, result.verdicts, result.signals, reason, result.robots == "found", files)


def why_unknown(result: Result) -> str:
    if result.robots == "found":
        return fault if (fault := result.robots_fault) and fault != "limit" else MATCHING_LIMIT
    return "forbidden" if result.robots == "forbidden" else result.robots_fault or result.reason or "unknown"


class Tallies:
    """Most domains say the same, so it counts kinds of answer, and spreads them over the crawlers later."""

    def __init__(self, report: Report, agent_set: AgentSet) -> None:
        self.report, self._agent_set = report, agent_set
        self._kinds: Counter[tuple[Group, Answer]] = Counter()

    def groups(self, result: Result, sizes: dict[str, dict[str, int]], *, by_all: bool) -> Iterator[Group]:
        """`by_all` begins a breakdown for each label that it meets."""
        by, labels = self.report.by, groups_of(result) if by_all or self.report.by else {}
        if by_all and not labels.keys() <= by.keys() and len(by) < MAX_BREAKDOWNS:
            self.spread()
            for name in [name for name in labels if name not in by][: MAX_BREAKDOWNS - len(by)]:
                by[name] = {NONE: deepcopy(self.report.total)}
        yield None
        for name, tallies in by.items():
            values = labels.get(name, (NONE,))
            if len(values) == 1 and values[0] in tallies:
                yield name, values[0]
            else:
                yield from ((name, each) for each in set(with_room(values, tallies, sizes.setdefault(name, {}))))

    def add(self, groups: Sequence[Group], answer: Answer) -> None:
        for group in groups:
            self._kinds[group, answer] += 1
        if len(self._kinds) > KINDS_IN_MEMORY:
            self.spread()

    def spread(self) -> None:
        for (group, answer), number in self._kinds.items():
            tally = self.report.by[group[0]].setdefault(group[1], Tally()) if group else self.report.total
            tally.domains += number
            for path, is_there in answer.files:
                adoption = tally.files.setdefault(path, Adoption())
                adoption.unknown += number if is_there is None else 0
                adoption.known += 0 if is_there is None else number
                adoption.found += number if is_there else 0
            if answer.letters:
                _add_known(self._filled(tally), answer, number)
            else:
                tally.unknown[answer.why_unknown] = tally.unknown.get(answer.why_unknown, 0) + number
        self._kinds.clear()

    def _filled(self, tally: Tally) -> Tally:
        if not tally.agents:
            tally.agents = [
                AgentShare(agent=each.name, operator=each.operator, purpose=each.purpose)
                for each in self._agent_set.crawlers
            ]
            tally.any_ai = {name: AnyShare() for name in (ANY, *AI_PURPOSES)}
        return tally

    async def note_origins(self, tenant: Tenant, page: Sequence[Result]) -> None:
        report = self.report
        moments = [from_ms(pick(result.collected_at for result in page)) for pick in (min, max)]
        moments += filter(None, [report.first_collected_at, report.last_collected_at])
        report.first_collected_at, report.last_collected_at = min(moments), max(moments)
        for job_id, result in {result.job_id: result for result in page if not result.is_poll}.items():
            if len(report.jobs) < MAX_JOBS and not any(job.job_id == job_id for job in report.jobs):
                job, conditions = await find_job(tenant, job_id), None
                with suppress(Damaged, TooNew):  # the figures do not depend on it
                    conditions = (await tenant.archive.record(result)).conditions
                facts = {
                    name: getattr(job, name)
                    for name in ("job_id", "state", "created_at", "finished_at", "options", "imported")
                }
                report.jobs.append(JobFacts(**facts, conditions=conditions))

    def finish(self) -> None:
        report = self.report
        report.by = {name: in_order(name, tallies) for name, tallies in report.by.items()}
        for tally in (report.total, *(tally for tallies in report.by.values() for tally in tallies.values())):
            tally.unknown = dict(Counter(tally.unknown).most_common())
            for each in self._filled(tally).agents:
                each.share = _share(each.shut_out, tally.known)
                each.blocked_by_star = each.shut_out - each.blocked_by_name
                each.allowed_by_name = each.named - each.blocked_by_name
            for some in tally.any_ai.values():
                some.share = _share(some.shut_out, tally.known)
            for adoption in tally.files.values():
                adoption.share = _share(adoption.found, adoption.known)
        if not report.query.by:
            report.unlabelled = {name: tallies.pop(NONE) for name, tallies in report.by.items() if NONE in tallies}
        report.jobs.sort(key=lambda job: job.created_at)


def _add_known(tally: Tally, answer: Answer, number: int) -> None:
    tally.known += number
    tally.no_file += 0 if answer.has_file else number
    for kind in (kind for kind, letter in FLAGS.items() if letter in answer.signals):
        tally.signals[kind] = tally.signals.get(kind, 0) + number
    for share, letter in zip(tally.agents, answer.letters, strict=True):
        verdict, root_allowed, named = VERDICTS[letter]
        setattr(share, verdict, getattr(share, verdict) + number)
        if named:
            share.named += number
        if not root_allowed:
            share.shut_out += number
            share.blocked_by_name += number if named else 0
        elif letter in HOME_ONLY:
            share.home_only += number
    for purpose, is_by_name in _purposes_shut_out(answer.well_known).items():
        tally.any_ai[purpose].shut_out += number
        tally.any_ai[purpose].blocked_by_name += number if is_by_name else 0


@lru_cache(maxsize=4096)
def _purposes_shut_out(letters: str) -> dict[str, bool]:
    """Each with whether one of its crawlers is shut out by name."""
    found: dict[str, bool] = {}
    for crawler, (_, root_allowed, named) in zip(CRAWLERS, map(VERDICTS.__getitem__, letters), strict=False):
        if crawler.purpose in AI_PURPOSES and not root_allowed:
            found |= {name: found.get(name, False) or bool(named) for name in (ANY, str(crawler.purpose))}
    return found


def _share(part: int, whole: int) -> float | None:
    return round(part / whole, 6) if whole else None
