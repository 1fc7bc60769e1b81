"""The report for people: its words, a terminal chart, and one self-contained HTML file."""

from collections.abc import Iterator
from pathlib import Path

import msgspec

from sitesweep.contracts.ids import utc_text
from sitesweep.contracts.reports import AgentShare, Report, Tally
from sitesweep.queries.report.groups import NONE
from sitesweep.queries.report.tallies import ANY
from sitesweep.templates import templates_in
from sitesweep.words import count, percent

BAR_WIDTH = 20
COLUMNS = 5  # crawlers in a breakdown
HEADLINE = "Share of sites whose robots.txt shuts each crawler out of the root, by name or not"
NAMED = "Agents that robots.txt files name, by number of sites"
SIGNAL_WORDS = {
    "content-signal": "have Content-Signal",
    "content-usage": "have Content-Usage",
    "no-ai-training": "say no to AI training in those",
    "license": "have an RSL License",
    "cdn-managed": "have rules that a CDN manages",
}


def ranked(tally: Tally) -> list[AgentShare]:
    return sorted(tally.agents, key=lambda share: -share.shut_out)


def basis(tally: Tally) -> Iterator[str]:
    yield f"Of {tally.domains:,} domains, {tally.known:,} gave a clear answer; every share is of those."
    if tally.known:
        yield f"{tally.no_file:,} of those had no robots.txt, which allows every crawler."
    if tally.unknown:
        reasons = ", ".join(f"{number:,} {reason}" for reason, number in tally.unknown.items())
        yield f"Unknown, and not counted as consent: {tally.domains - tally.known:,} ({reasons})."
    if said := [f"{tally.signals[kind]:,} {words}" for kind, words in SIGNAL_WORDS.items() if kind in tally.signals]:
        yield f"{', '.join(said)}."


def findings(report: Report) -> Iterator[str]:
    total = report.total
    if report.query.unique_hosts:
        yield f"Each host counts once, which leaves out {count(report.same_host, 'domain')}."
    if total.known:
        some = total.any_ai[ANY]
        purposes = ", ".join(f"{percent(each.share)} {name}" for name, each in total.any_ai.items() if name != ANY)
        yield (
            f"{percent(some.share)} shut out at least one well-known AI crawler: {count(some.shut_out, 'site')}, "
            f"{some.blocked_by_name:,} by name. By purpose: {purposes}."
        )
    for path, each in total.files.items():
        yield f"{percent(each.share)} have {path}: {each.found:,} of {each.known:,}; {each.unknown:,} more are unknown."


def breakdown_of(report: Report, name: str) -> dict[str, Tally]:
    return report.by[name] | ({NONE: report.unlabelled[name]} if name in report.unlabelled else {})


def provenance(report: Report) -> Iterator[str]:
    if report.first_collected_at and report.last_collected_at:
        scope = f"job {report.query.job}" if report.query.job else "each domain's latest result"
        scope += "".join(f", {name}={value}" for name, value in report.query.labels.items())
        yield f"Collected from {utc_text(report.first_collected_at)} to {utc_text(report.last_collected_at)} ({scope})."
    for job in report.jobs:
        settings = job.options | (msgspec.to_builtins(job.conditions) or {})
        yield f"Job {job.job_id}, {job.state}{', imported' * job.imported}: {msgspec.json.encode(settings).decode()}"
    yield f"Made {utc_text(report.generated_at)} by Sitesweep {report.sitesweep}, crawler list {report.crawler_list}."


def _breakdown(report: Report, name: str) -> Iterator[list[str]]:
    """A header, then a row for each value, with the crawlers that are shut out most."""
    leaders = [share.agent for share in ranked(report.total)[:COLUMNS]]
    yield [name, "known", *leaders]
    for value, tally in breakdown_of(report, name).items():
        shares = {share.agent: share for share in tally.agents}
        yield [value, f"{tally.known:,} of {tally.domains:,}", *(percent(shares[agent].share) for agent in leaders)]


def _named(report: Report) -> Iterator[list[str]]:
    yield ["agent", "purpose", "sites", "share"]
    yield from ([each.agent, each.purpose or "", f"{each.sites:,}", percent(each.share)] for each in report.named)


def _crawlers(total: Tally) -> Iterator[list[str]]:
    yield ["crawler", "purpose", "share", "shut out", "named", "by name", "by *", "allowed by name", "home only", ""]
    for each in ranked(total):
        numbers = each.shut_out, each.named, each.blocked_by_name, each.blocked_by_star, each.allowed_by_name
        cells = (f"{number:,}" for number in (*numbers, each.home_only))
        yield [each.agent, each.purpose or "", percent(each.share), *cells, "█" * round((each.share or 0) * BAR_WIDTH)]


def chart(report: Report) -> Iterator[str]:
    if report.query.named:
        yield from (f"{NAMED}.", *basis(report.total), "", *aligned(list(_named(report)), left={0, 1}))
    else:
        yield from (f"{HEADLINE}.", *basis(report.total), *findings(report), "")
        yield from aligned(list(_crawlers(report.total)), left={0, 1, 9})
    for name in report.query.by:
        yield from ("", *aligned(list(_breakdown(report, name)), left={0}))
    yield from ("", *provenance(report))


def aligned(rows: list[list[str]], left: set[int]) -> Iterator[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        yield "  ".join((cell.ljust if at in left else cell.rjust)(widths[at]) for at, cell in enumerate(row)).rstrip()


def html_page(report: Report) -> str:
    tables = {NAMED: list(_named(report))} if report.query.named else {}
    tables |= {f"By {name}": list(_breakdown(report, name)) for name in report.by}
    return (
        templates_in(Path(__file__).parent)
        .get_template("report.html")
        .render(
            paragraphs=[f"{HEADLINE}.", *basis(report.total), *findings(report)],
            shares=ranked(report.total),
            tables=tables,
            notes=report.notes,
            provenance=provenance(report),
        )
    )
