"""A delivery's `text`: its events in a few lines for Slack and Mattermost, the worst first.

The two have different markup and no common way to escape it, but neither reads any in code. So all that a site wrote
goes into a code block, without the characters that could end it, or that make links and mentions even there.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from sitesweep.answers.audit.access import AUDITED_AGENT, FAULT_WORDS, detail_in_words
from sitesweep.contracts.events import Event
from sitesweep.core.words import count
from sitesweep.formats.domains import unicode_name
from sitesweep.formats.problems import advice_for
from sitesweep.watching.groups import Rank, rank_of, search_engines_first, state_in_words

MOST_SHOWN = 5
MOST_NAMED = 3  # crawlers in a line
MOST_CHARACTERS = 300  # in a line

_ACTIVE = "`<>@"
_IN_TEXT = str.maketrans(_ACTIVE, "'‹›＠")
_IN_URL = str.maketrans({each: f"%{ord(each):02X}" for each in _ACTIVE})
_NOUNS = {
    "url-new": "new URL",
    "url-removed": "removed URL",
    "robots-changed": "robots.txt change",
    "verdict-changed": "changed verdict",
    "state-changed": "state change",
    "problem-found": "new problem",
    "gap": "gap",
}
_VERDICTS = {
    "blocked": "now blocks {}",
    "shut-out": "now blocks {} from the home page",
    "partial": "now allows {}, except on some paths",
    "allowed": "now allows {} everywhere",
}
_REASONS = FAULT_WORDS | {"disallowed": "robots.txt blocks Sitesweep", "no-sitemap": "no sitemap or feed was found"}


class _Item(NamedTuple):
    """One thing that happened, which may be several events."""

    rank: tuple[Rank, int]
    domain: str
    headline: str  # in our own words alone; empty for a URL, which needs none
    lines: list[str]
    events: int = 1


def text_of(events: Sequence[Event]) -> str:
    kinds = Counter(_NOUNS.get(event["type"], "other event") for event in events)
    counts = ", ".join(count(number, noun) for noun, number in kinds.items())
    shown = sorted(_items(events), key=lambda item: item.rank)[:MOST_SHOWN]
    heading = counts
    if shown[0].headline:
        heading = f"{_inert(shown[0].headline)} (`{_inert(unicode_name(shown[0].domain))}`)"
    rest = len(events) - sum(item.events for item in shown)
    ending = [f"and {rest:,} more" + f", of {counts}" * bool(shown[0].headline)] if rest else []
    lines = [_inert(line) for item in shown for line in item.lines]
    return "\n".join([f"Sitesweep: {heading}", "```", *lines, "```", *ending])


def left_out_text(events: Sequence[Event]) -> str:
    heading = f"Sitesweep left out {count(len(events), 'URL')} whose robots.txt rules are unknown"
    urls = [_inert(event["url"].translate(_IN_URL)) for event in events[:MOST_SHOWN]]
    return "\n".join([heading, "```", *urls, "```"])


def _items(events: Sequence[Event]) -> Iterator[_Item]:
    # Of a state or a verdict that has changed twice, only the last is true now.
    last: dict[tuple[str, str | None], Event] = {}
    for event in events:
        if event["type"] in ("state-changed", "verdict-changed"):
            last |= {(name, event.get("agent")): event for name in _subjects(event)}
        else:
            yield _item_of(event)
    together = defaultdict[tuple[str, str], list[str]](list)
    for (domain, agent), event in last.items():
        if agent:
            together[domain, event["after"]].append(agent)
        else:
            yield _state_item(domain, event)
    yield from (_verdict_item(*change, agents) for change, agents in together.items())


def _item_of(event: Event) -> _Item:
    domain, kind, rank = event["domain"], event["type"], rank_of(event)
    if kind == "url-new":
        url = event["url"].translate(_IN_URL)
        lines = [f"{unicode_name(domain)}: {event['title']}", f"  {url}"] if event.get("title") else [url]
        return _Item(rank, domain, "", lines)
    if kind == "url-removed":
        lines = [f"{unicode_name(domain)}: no longer listed", f"  {event['url'].translate(_IN_URL)}"]
        return _Item(rank, domain, "", lines)
    if kind == "problem-found":
        title = advice_for(event["code"], event.get("cause", "")).title.replace("`", "")
        where = "" if event["subject"] == domain or event["code"] == "site-blocked" else f"{event['subject']}: "
        detail = where + detail_in_words(event["code"], event["detail"])
        return _said(rank, domain, title, detail)
    if kind == "gap":
        return _said(rank, domain, "Stories may be missing", f"from {event['after']} to {event['before']}")
    if kind == "robots-changed":
        return _said(rank, domain, "robots.txt has changed")
    return _Item(rank, domain, "", [f"{unicode_name(domain)}: {kind}"])


def _subjects(event: Event) -> list[str]:
    """A state is a source's, and a verdict its domain's."""
    return (event["type"] == "state-changed" and event.get("sources")) or [event["domain"]]


def _state_item(source: str, event: Event) -> _Item:
    state, reason = event["after"], event.get("reason") or ""
    detail = _REASONS.get(reason, reason if state == "failing" else "")
    item = _said(rank_of(event), source, state_in_words(state, source), f"to {reason}" if state == "moved" else detail)
    return item._replace(events=int(source == _subjects(event)[0]))


def _verdict_item(domain: str, verdict: str, agents: list[str]) -> _Item:
    names = search_engines_first(agents)
    rest = len(names) - MOST_NAMED
    who = f"{', '.join(names[:MOST_NAMED])} and {rest} other crawlers" if rest > 1 else ", ".join(names)
    words = f"robots.txt {_VERDICTS.get(verdict, 'has changed for {}').format(who)}"
    if (verdict, names[0]) == ("blocked", AUDITED_AGENT):
        words = f"Blocked from search: {words}"
    rank = rank_of({"type": "verdict-changed", "agent": names[0], "after": verdict})
    return _said(rank, domain, words)._replace(events=len(agents))


def _said(rank: tuple[Rank, int], domain: str, words: str, detail: str = "") -> _Item:
    lines = [f"{unicode_name(domain)}: {words}", *([f"  {detail}"] if detail else [])]
    return _Item(rank, domain, words, lines)


def _inert(line: str) -> str:
    """Shorten a line, and replace the characters that chat programs would act on."""
    line = line if len(line) <= MOST_CHARACTERS else line[: MOST_CHARACTERS - 1] + "…"
    return "".join(each if each.isprintable() else " " for each in line).translate(_IN_TEXT)
