"""The `problems` table: every check, on each of a domain's files as it was last read."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from typing import NamedTuple

from sitesweep.answers.audit import access
from sitesweep.answers.audit.access import AUDITED_AGENT, Rules
from sitesweep.answers.audit.contents import Contents
from sitesweep.answers.audit.extent import Shares, if_site_is_empty, lists_nothing
from sitesweep.answers.audit.listed import ALL_SITEMAPS, ListedPages, Placement
from sitesweep.answers.audit.losses import loss_findings
from sitesweep.answers.audit.other_sites import Delegations, FindRecord, OtherSites, hosts_of
from sitesweep.answers.audit.pages import PAGES, page_findings
from sitesweep.answers.current import records
from sitesweep.answers.reading import entries_of
from sitesweep.answers.rows import Batch, ProblemRow
from sitesweep.contracts.exports import Position, Query
from sitesweep.contracts.records import Fetch, Record, SitemapFetch
from sitesweep.contracts.sites import SiteFile
from sitesweep.contracts.watches import POLL_PREFIX
from sitesweep.core import clock
from sitesweep.core.words import count
from sitesweep.formats.problems import Finding, advice_for, finding
from sitesweep.formats.robots import parsing, yielding
from sitesweep.formats.robots.lint import linting
from sitesweep.formats.robots.work import MATCHING_LIMIT
from sitesweep.formats.sitemaps import Entry
from sitesweep.formats.sitemaps.checks import CheckingReader
from sitesweep.formats.urls import target_of
from sitesweep.sites.records import last_answers, state_of
from sitesweep.storage.tenant import Tenant

ReadBody = Callable[[Fetch], Awaitable[bytes]]


class Found(NamedTuple):
    place: str  # the sitemap's URL; empty for robots.txt and the site as a whole; `ALL_SITEMAPS` or `PAGES`
    findings: list[Finding]


async def problems(tenant: Tenant, query: Query, start: Position) -> AsyncIterator[Batch]:
    agent = query.agents[0] if query.agents else AUDITED_AGENT
    others = OtherSites(tenant, query.job, whole_list=query.whole_list)
    async for record in records(tenant, query, start.after):
        async for _, found in stored_findings(tenant, record, agent, others):
            yield Batch([_row(record.domain, each) for each in found])
        yield Batch((), Position(after=record.domain))


def _row(domain: str, found: Finding) -> ProblemRow:
    advice = advice_for(found.code, found.cause)
    return ProblemRow(domain, found.code, found.subject, found.detail, found.severity, advice.title, advice.fix)


async def stored_findings(
    tenant: Tenant, record: Record, agent: str, others: OtherSites, contents: Contents | None = None
) -> AsyncIterator[Found]:
    """Give the problems of a record, and those that show against the domain's earlier sweeps."""
    async for found in findings_of(record, tenant.archive.body, agent, others, contents):
        yield found
    is_first = record.previous_job is None and not (record.imported or record.job_id.startswith(POLL_PREFIX))
    if not is_first and (record.sitemaps or record.carried):
        yield Found(ALL_SITEMAPS, await loss_findings(tenant, record))


async def findings_of(
    record: Record,
    read_body: ReadBody,
    agent: str = AUDITED_AGENT,
    others: OtherSites | None = None,
    contents: Contents | None = None,
    find_other: FindRecord | None = None,
) -> AsyncIterator[Found]:
    """Give the problems of one record. All that its sitemaps list is added to `contents`.

    The robots.txt of another host whose pages it lists comes from `others`, or else from `find_other`.
    """
    rules = await rules_of(record, read_body, agent)
    async for found in access_findings(record, rules, read_body):
        yield found
    robots = _rules_fetch(record) or record.robots_fetch
    if robots.body_key:
        yield Found("", await yielding(linting(await read_body(robots), robots.url)))
    state = state_of(record)
    for url, file in state.files.items():
        is_right_guess = file.fetch.source == "guess" and file.fetch.was_read
        if not is_right_guess and (findings := list(access.fetch_findings(file.fetch))):
            yield Found(url, findings)
    if state.misses and not state.files:
        misses = list(state.misses.values())
        yield Found(misses[0].url, list(access.guess_findings(record, misses)))
    rules = await rules_of(record, read_body, agent)  # anew, so that the pages have the whole limit on matching
    is_secure = record.robots_fetch.location.startswith("https:")
    delegations = Delegations(state, read_body, others.record_of if others else find_other)
    listed = ListedPages(Placement(rules, hosts_of(record), is_secure=is_secure, delegations=delegations), others)
    reads = list(filter(None, map(_read_to_check, state.files.values())))
    shares, is_empty = Shares(sum(read.url_count for read in reads)), lists_nothing(state)
    for read in reads:
        reader = checking_reader(read, record)
        pieces = entries_of(read, await read_body(read), reader)
        async for place, findings in sitemap_findings(read, reader, pieces, listed, contents):
            for placed in shares.sift(place, list(map(if_site_is_empty, findings)) if is_empty else findings):
                yield Found(*placed)
    for placed in shares.rest(listed.count):
        yield Found(*placed)
        await asyncio.sleep(0)
    async for found in link_findings(listed):
        yield found
    async for findings in page_findings(record, read_body, agent, rules, listed.is_listed):
        yield Found(PAGES, findings)


def _read_to_check(file: SiteFile) -> SitemapFetch | None:
    """Give the newest read, or the whole one before it if a job's options have cut that short."""
    return next((read for read in file.reads if not read.skipped), file.read)


def _rules_fetch(record: Record) -> Fetch | None:
    return record.robots_fetch if record.robots_is_known else record.carried_robots


async def rules_of(record: Record, read_body: ReadBody, agent: str = AUDITED_AGENT) -> Rules | None:
    """Give the site's last known rules, if any are."""
    fetch = _rules_fetch(record)
    return Rules(await yielding(parsing(await read_body(fetch))), agent) if fetch else None


async def access_findings(record: Record, rules: Rules | None, read_body: ReadBody) -> AsyncIterator[Found]:
    """Give those that take no more than robots.txt and the list of sitemaps."""
    robots = record.robots_fetch
    yield Found("", [*access.robots_findings(record), *(await rules.findings(robots.url) if rules else ())])
    own_hosts = {target_of(url).authority for url in (robots.url, robots.location)}
    others = {target_of(each.url).authority: each for each in record.other_robots if not each.fault}
    other_host, other_rules = "", None
    for sitemap in last_answers(record):
        host = target_of(sitemap.location).authority
        if host not in own_hosts and host != other_host:
            other_host, other_rules = host, None
            if host in others:
                parsed = await yielding(parsing(await read_body(others[host])))
                other_rules = Rules(parsed, rules.agent if rules else AUDITED_AGENT)
        if sitemap.source != "guess":
            blocked = await access.blocked_sitemap(sitemap, rules if host in own_hosts else other_rules)
            if blocked:
                yield Found("", [blocked])


def checking_reader(read: SitemapFetch, record: Record | None = None) -> CheckingReader:
    """It gives the pages of a sitemap that has any, and else the children."""
    fetched_at = read.fetched_at or (record.collected_at if record else clock.now())
    return CheckingReader(read.location, read.kind if read.has_pages else None, read.url, fetched_at, read.charset)


async def sitemap_findings(
    read: SitemapFetch,
    reader: CheckingReader,
    pieces: Iterable[list[Entry]],
    listed: ListedPages,
    contents: Contents | None = None,
) -> AsyncIterator[Found]:
    """`pieces` are what the reader gives."""
    for entries in pieces:
        of_pages = await listed.findings(read, entries) if read.has_pages else []
        if contents and read.has_pages:
            contents.add(entries)
            contents.tags |= reader.extensions
        yield Found(read.url, reader.take_findings() + of_pages)
        await asyncio.sleep(0)
    found = reader.file_findings(read.problems)
    if unknown := listed.placement.over_limit.pop(read.url, 0):
        detail = f"{count(unknown, 'URL')} may be blocked: robots.txt takes too much work to match"
        found.append(finding(MATCHING_LIMIT, read.url, detail))
    yield Found(read.url, found)


async def link_findings(listed: ListedPages) -> AsyncIterator[Found]:
    """Give those that show only once all of a site's sitemaps have been read."""
    for place, findings in listed.slash_findings():
        yield Found(place, findings)
        await asyncio.sleep(0)
    async for place, findings in listed.return_links.findings():
        yield Found(place, findings)
        if not findings:
            await asyncio.sleep(0)
