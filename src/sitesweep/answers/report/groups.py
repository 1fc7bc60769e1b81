"""Under which values of a breakdown a domain counts: those of its labels, its rank's band, or its name's ending.

A report asks this of every domain, so it is answered for a page of results at a time.
"""

import re
from collections.abc import Sequence

from sitesweep.answers.history import sweeps_of
from sitesweep.core.batches import batched
from sitesweep.formats.ranks import rank_bands
from sitesweep.storage.ledger.results import Brief, Result, labels_of
from sitesweep.storage.tenant import Tenant

DOMAINS_COMPARED = 50  # at once, for labels that differ between their sweeps
OTHERS = "(others)"

Values = tuple[str, ...]


def values_of(results: Sequence[Brief | Result], name: str, bands: Sequence[int] = ()) -> list[Values]:
    """Give each result's values in one breakdown. It has none if it lacks the label, and may have one twice."""
    texts, start = [result.label_text for result in results], f"\n{name}="
    if "=" in name or start not in "".join(texts):
        labelled: list[Values] = [()] * len(results)
    else:
        labelled = list(map(tuple, map(re.compile(f"{re.escape(start)}(.*)").findall, texts)))
    if name == "rank":
        banded = zip(labelled, rank_bands(labelled, bands), strict=True)
        return [(band or OTHERS,) if ranks else () for ranks, band in banded]
    if name == "tld":
        named = zip(labelled, results, strict=True)
        return [own or (result.domain.rpartition(".")[2].partition(":")[0],) for own, result in named]
    return labelled


def new_breakdowns(results: Sequence[Brief], known: Sequence[str]) -> list[str]:
    """Name the other breakdowns that these results have a value in, in the order in which they are met."""
    starts = "|".join(re.escape(f"{name}=") for name in known)
    has_other_label = re.compile(f"\n(?!{starts}).").search
    if "tld" in known and not has_other_label("".join([result.label_text for result in results])):
        return []
    met = dict.fromkeys(name for result in results for name in (*dict(labels_of(result.label_text)), "tld"))
    return [name for name in met if name not in known]


async def changed_labels(tenant: Tenant, results: Sequence[Brief], names: set[str]) -> set[str]:
    """Give those of the names under which different sweeps have put one of these domains in different groups."""
    changed = set[str]()
    for domains in batched((each.domain for each in results), DOMAINS_COMPARED):
        for own in (await sweeps_of(tenant, domains)).values():
            sweeps = list({each.label_text: each for each in own}.values())
            if len(sweeps) > 1:
                changed |= {
                    name for name in names if len(set(map(frozenset, filter(None, values_of(sweeps, name))))) > 1
                }
    return changed
