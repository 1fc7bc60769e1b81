"""One domain's result, for a person."""

from collections.abc import Iterator

from sitesweep.advice import suggest
from sitesweep.contracts.records import Fetch, Record, SitemapFetch
from sitesweep.contracts.watches import POLL_PREFIX
from sitesweep.formats.crawlers import CRAWLERS, VERDICTS
from sitesweep.queries.views import DomainView
from sitesweep.words import count

SITEMAPS_SHOWN = 50


def describe_domain(view: DomainView) -> Iterator[str]:
    record = view.record
    yield f"{view.domain}: {view.outcome}" + (f" ({view.reason})" if view.reason else "")
    source = "a poll" if view.job_id.startswith(POLL_PREFIX) else f"job {view.job_id}"
    when = f"captured {view.collected_at}, and imported" if record.imported else f"collected {view.collected_at}"
    yield f"  {when} by {source}"
    if view.labels:
        yield "  labels: " + ", ".join(f"{name}={value}" for name, value in view.labels.items())
    if watch := view.watch:
        failures = f", {count(watch.failures_in_a_row, 'poll')} in a row" if watch.failures_in_a_row else ""
        yield f"watch: {watch.state}" + (f" ({watch.reason})" if watch.reason else "") + failures
        yield f"  last poll {watch.last_polled_at or 'not yet'}, next {watch.next_poll_at}"
        yield f"  last new URL {watch.last_new_url_at or 'not yet'}"
    yield from robots_lines(record, with_problems=True)
    verdicts = zip(CRAWLERS, map(VERDICTS.__getitem__, record.verdicts), strict=False)
    if shut_out := [crawler.name for crawler, standing in verdicts if not standing.root_allowed]:
        yield f"  shuts out: {'all crawlers' if len(shut_out) == len(record.verdicts) else ', '.join(shut_out)}"
    for file in record.files:
        yield f"{file.path}: {file.state}"
    rest = suggest(f"export sitemaps --domain {view.domain}")
    yield from sitemap_lines(record, view.sitemap_count, view.url_count, rest, with_problems=True)
    if record.carried:
        yield f"  {count(len(record.carried), 'earlier read')} kept for what this visit could not see"
    if view.not_compared:
        yield f"not compared with the sweep before: {count(len(view.not_compared), 'place')}"
    for gap in view.not_compared[:SITEMAPS_SHOWN]:
        yield f"  {gap.subject}  [{gap.after or f'before: {gap.before}'}]"


def robots_lines(record: Record, *, with_problems: bool = False) -> Iterator[str]:
    robots = record.robots_fetch
    yield f"robots.txt: {record.robots}"
    for tried in record.tried:
        yield f"  passed over {tried.url}  [{tried.fault or tried.final_url or tried.status}]"
    yield from _fetch_lines(robots, 1, [f"{robots.size:,} bytes"] if robots.body_key else [], with_problems)


def sitemap_lines(record: Record, read: int, urls: int, rest: str, *, with_problems: bool) -> Iterator[str]:
    """`rest` says where to find those that are not shown."""
    yield f"sitemaps: {read:,} read, {count(urls, 'URL')}"
    tree = record.sitemap_tree()
    for sitemap in tree[:SITEMAPS_SHOWN]:
        yield from _fetch_lines(sitemap, sitemap.depth + 1, _facts(sitemap), with_problems)
    if len(tree) > SITEMAPS_SHOWN:
        yield f"  ... and {len(tree) - SITEMAPS_SHOWN:,} more: {rest}"
    if not read and (refused := next((each for each in record.sitemaps if each.is_refused_guess), None)):
        yield f"  there may be one: {refused.url}  [{refused.skipped or refused.status}]"


def _facts(sitemap: SitemapFetch) -> list[str]:
    facts = [sitemap.kind] if sitemap.kind else []
    if sitemap.has_pages:
        facts.append(count(sitemap.url_count, "URL"))
    return [*facts, f"skipped: {sitemap.skipped}"] if sitemap.skipped else facts


def _fetch_lines(fetch: Fetch, depth: int, facts: list[str], with_problems: bool) -> Iterator[str]:
    indent, address = "  " * depth, fetch.url + (f" -> {fetch.final_url}" if fetch.final_url else "")
    yield f"{indent}{address}  [{', '.join(str(fact) for fact in (fetch.status, *facts, fetch.fault) if fact)}]"
    for problem in fetch.problems if with_problems else ():
        yield f"{indent}  ! {problem.code}" + (f": {problem.detail}" if problem.detail else "")
