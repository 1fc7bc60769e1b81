"""The breakdowns of a report: where a domain counts, and which values get a row."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby

from sitesweep.contracts.reports import AgentShare, Tally
from sitesweep.ledger.results import Result
from sitesweep.tenant import Tenant

MAX_BREAKDOWNS = 22
MAX_VALUES = 300  # in one breakdown; the rest are counted together
SIZES_KEPT = 10_000
HISTORIES_AT_ONCE = 50
OTHERS, NONE = "(others)", "(none)"


def groups_of(result: Result) -> dict[str, list[str]]:
    """Where a domain counts in each breakdown."""
    labels = result.labels if result.label_text else {}
    if "rank" in labels:
        labels["rank"] = [rank_band(labels["rank"])]
    labels.setdefault("tld", [result.domain.rpartition(".")[2].partition(":")[0]])
    return labels


def rank_band(values: Sequence[str]) -> str:
    """By the best of a domain's ranks: 1-100, 101-1,000, 1,001-10,000 and so on."""
    ranks = [int(value) for value in values if value.isascii() and value.isdigit() and len(value) < 13]
    if not ranks:
        return OTHERS
    top = 10 ** max(2, len(str(max(min(ranks) - 1, 0))))
    return f"{1 if top == 100 else top // 10 + 1:,}-{top:,}"


def in_order(name: str, tallies: dict[str, Tally]) -> dict[str, Tally]:
    def place(value: str) -> tuple[bool, int, str]:
        return value in (OTHERS, NONE), len(value) if name == "rank" else -tallies[value].domains, value

    return {value: tallies[value] for value in sorted(tallies, key=place) if tallies[value].domains}


def largest(tallies: dict[str, Tally], most: int) -> dict[str, Tally]:
    """The first values of a breakdown, then the rest together, and those without the label."""
    values = [value for value in tallies if value not in (OTHERS, NONE)]
    shown = {value: tallies[value] for value in values[:most]}
    if rest := [tallies[value] for value in (*values[most:], OTHERS) if value in tallies]:
        shown[OTHERS] = Tally(domains=sum(each.domains for each in rest), known=sum(each.known for each in rest))
        for shares in zip(*(each.agents for each in rest), strict=True):
            shut_out, known = sum(each.shut_out for each in shares), shown[OTHERS].known
            total = AgentShare(agent=shares[0].agent, operator=None, purpose=None, shut_out=shut_out)
            total.share = shut_out / known if known else None
            shown[OTHERS].agents.append(total)
    return shown | ({NONE: tallies[NONE]} if NONE in tallies else {})


def with_room(values: Sequence[str], tallies: dict[str, Tally], sizes: dict[str, int]) -> Iterator[str]:
    """Give each value, or `OTHERS` if the breakdown is full. `sizes` then counts it, and forgets the rarest."""
    for value in values:
        if value not in tallies and value != NONE and len(tallies) - (NONE in tallies) >= MAX_VALUES:
            sizes[value] = sizes.get(value, 0) + 1
            value = OTHERS
        if value not in tallies:
            tallies[value] = Tally()
        yield value
    if len(sizes) > 2 * SIZES_KEPT:
        commonest = Counter(sizes).most_common(SIZES_KEPT)
        sizes.clear()
        sizes.update(commonest)


def largest_values(tallies: dict[str, Tally], sizes: dict[str, int]) -> list[str]:
    """On a tie, those that have a row keep it."""
    own = {value: tally.domains for value, tally in tallies.items() if value not in (OTHERS, NONE)}
    return [value for value, _ in Counter(own | sizes).most_common(MAX_VALUES)]


async def changed_labels(tenant: Tenant, results: Sequence[Result], names: set[str]) -> set[str]:
    """Give those of the names under which different sweeps have put one of these domains in different groups."""
    changed = set[str]()
    for start in range(0, len(results), HISTORIES_AT_ONCE):
        history = await tenant.results.history([each.domain for each in results[start : start + HISTORIES_AT_ONCE]])
        for _, own in groupby(history, lambda result: result.domain):
            sweeps = list(map(groups_of, {each.label_text: each for each in own}.values()))
            changed |= {name for name in names if len({frozenset(each[name]) for each in sweeps if name in each}) > 1}
    return changed
