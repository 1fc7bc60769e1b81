"""What a robots.txt says to crawlers at large, and which of them it treats otherwise."""

from typing import NamedTuple

from sitesweep.contracts.records import Record
from sitesweep.formats.crawlers import NAMES, POSITIONS, finding_letters
from sitesweep.formats.robots import parsing
from sitesweep.queries.report.names import agent_name
from sitesweep.yielding import yielding

MOST_OTHER_NAMES = 100
_WORST_FIRST = "brhpa"
_BY_PATH = "rp"  # two crawlers with such a letter may still have different rules


class Treatment(NamedTuple):
    usual: str  # the letter of a crawler that is not named; empty if the rules are unknown
    differing: list[tuple[str, list[str]]]  # each letter, in lower case, with its crawlers
    more_names: int = 0  # that the file has, and that were not judged


async def treatment_of(record: Record, data: bytes) -> Treatment:
    if not record.verdicts:
        return Treatment("", [])
    robots = await yielding(parsing(data))
    written = {name.lower(): name for group in robots.groups for name in map(agent_name, group.agents) if name}
    others = [name for key, name in written.items() if key not in POSITIONS]
    if not (letters := await yielding(finding_letters(robots, ("*", *others[:MOST_OTHER_NAMES])))):
        return Treatment("", [])
    usual, groups = letters[0].lower(), {letter: list[str]() for letter in _WORST_FIRST}
    for name, letter in (*zip(NAMES, record.verdicts, strict=False), *zip(others, letters[1:], strict=False)):
        has_own_rules = letter.isupper() and robots.groups_for(name) != robots.groups_for("*")
        if letter.lower() != usual or (usual in _BY_PATH and has_own_rules):
            groups[letter.lower()].append(name)
    return Treatment(usual, [each for each in groups.items() if each[1]], max(0, len(others) - MOST_OTHER_NAMES))
