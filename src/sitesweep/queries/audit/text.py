"""An audit for people: lines for a terminal, and one self-contained HTML file that prints well."""

from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import date
from pathlib import Path
from textwrap import wrap

from sitesweep import clock
from sitesweep.contracts.audits import AuditQuery, SiteAudit
from sitesweep.errors import Refused
from sitesweep.formats.catalogue import SEVERITIES, advice_for, catalogue
from sitesweep.queries.audit.access import AUDITED_AGENT
from sitesweep.templates import templates_in
from sitesweep.version import __version__
from sitesweep.words import count

MOST_SITES = 2000  # in one HTML file
CODES_IN_A_LINE = 3
WIDTH = 110


def totals(audits: Sequence[SiteAudit]) -> str:
    found = {severity: sum(audit.total(severity) for audit in audits) for severity in SEVERITIES}
    return in_words(Counter(found))


def in_words(found: Counter[str]) -> str:
    return ", ".join(count(found[each], each) for each in SEVERITIES if found[each]) or "no problem found"


def site_line(audit: SiteAudit) -> str:
    codes = list(dict.fromkeys(each.code for each in audit.problems if each.severity != "notice"))
    named = ", ".join([*codes[:CODES_IN_A_LINE], *["…"] * bool(codes[CODES_IN_A_LINE:])])
    parts = [totals([audit]) + (f" ({named})" if named else "")]
    changes = {"new": sum(each.new for each in audit.problems), "mended": sum(each.count for each in audit.mended)}
    parts += [f"{number:,} {word}" for word, number in changes.items() if number]
    parts += ["not all was checked"] * bool(audit.not_checked)
    return f"{audit.domain}: {'; '.join(parts)}"


def problem_lines(audit: SiteAudit) -> Iterator[str]:
    for problem in audit.problems:
        advice = advice_for(problem.code)
        times = f", {problem.count:,} times" if problem.count > 1 else ""
        yield f"{problem.severity}: {advice.title} ({problem.code}{times})"
        yield from wrap(f"{advice.why} Fix: {advice.fix}", WIDTH, initial_indent="  ", subsequent_indent="  ")
        for example in problem.examples:
            yield f"  - {_short(example.subject)}" + (f": {_short(example.detail)}" if example.detail else "")
        if rest := problem.count - len(problem.examples):
            yield f"  - and {rest:,} more"
        yield ""
    yield from audit.not_checked
    yield f"{totals([audit]).capitalize()}."


def _short(text: str) -> str:
    return text if len(text) <= 300 else text[:299] + "…"


def check_site_count(sites: int) -> None:
    if sites > MOST_SITES:
        raise Refused(f"one file takes {MOST_SITES:,} sites; choose some, or use `export problems`")


def html_page(audits: Sequence[SiteAudit], query: AuditQuery, client: str | None = None) -> str:
    """The worst sites come first."""
    client = client or (next(iter(query.labels.values())) if len(query.labels) == 1 else None)
    sites = sorted(audits, key=_kinds_of_problem, reverse=True)
    codes = {each.code for audit in audits for each in audit.problems}
    used = {key for code in codes for key in advice_for(code).source}
    return (
        templates_in(Path(__file__).parent)
        .get_template("audit.html")
        .render(
            client=client or (audits[0].domain if len(audits) == 1 else None),
            date=_day(clock.now().isoformat()),
            sites=sites,
            agent=query.agent or AUDITED_AGENT,
            severities=SEVERITIES,
            advice_for=advice_for,
            sources={key: source for key, source in catalogue().sources.items() if key in used},
            version=__version__,
            day=_day,
            short=_short,
        )
    )


def _kinds_of_problem(audit: SiteAudit) -> list[int]:
    return [sum(each.severity == severity for each in audit.problems) for severity in SEVERITIES]


def _day(moment: str) -> str:
    day = date.fromisoformat(moment[:10])
    return f"{day.day} {day:%B %Y}"
