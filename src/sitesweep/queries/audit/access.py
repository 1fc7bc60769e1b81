"""Whether robots.txt and the sitemaps can be fetched, and whom the rules keep out."""

from collections.abc import Iterator
from contextlib import suppress

from sitesweep.collect.target import target_of
from sitesweep.contracts.records import Fetch, Record, SitemapFetch
from sitesweep.formats.catalogue import Finding, finding
from sitesweep.formats.crawlers import CRAWLERS, VERDICTS, deciding_rule, finding_letters
from sitesweep.formats.robots import Robots, Rule
from sitesweep.formats.robots.work import MATCHING_LIMIT
from sitesweep.yielding import MatchingLimit, OverLimit, yielding

AUDITED_AGENT = "Googlebot"
ROBOTS_BYTES = 500 * 1024  # RFC 9309 lets crawlers stop there

# Where frameworks and the usual content systems keep what a page needs to render. No real page has these names.
# Each folder has what a rule must say to mean it: `*/themes/` is no sign of WordPress.
_ASSET_FOLDERS = dict.fromkeys(("", "/css", "/js", "/assets", "/static"), "")
_ASSET_FOLDERS |= {"/_next/static": "_next", "/wp-content/themes/t": "wp-", "/wp-includes/js": "wp-"}
_ASSETS = {f"{folder}/q7.{ending}": sign for folder, sign in _ASSET_FOLDERS.items() for ending in ("css", "js")}
_REFUSALS = ("blocked", "rate-limited", "proxy-refused")
_SEARCH_ENGINES = [crawler.name for crawler in CRAWLERS if crawler.purpose == "search"]


class Rules:
    """A robots.txt, as the audited crawler reads it."""

    def __init__(self, robots: Robots, agent: str) -> None:
        self.robots, self.agent, self._limit = robots, agent, MatchingLimit()

    async def closing(self, url: str, agent: str | None = None) -> Rule | None:
        """Give the rule that closes the URL, if one does. Raises `OverLimit`."""
        rule = await self._limit.match(deciding_rule(self.robots, agent or self.agent, url))
        return None if rule is None or rule.allow else rule

    def cite(self, rule: Rule) -> str:
        return f"robots.txt line {rule.line} ({rule.text}) for {self.agent}"

    async def findings(self, subject: str) -> list[Finding]:
        letters = await yielding(finding_letters(self.robots, (self.agent, "Bingbot")))
        found = []
        with suppress(OverLimit):
            if letters and (rule := await self.closing("/")):
                code = "site-blocked" if VERDICTS[letters[0]].verdict == "blocked" else "home-blocked"
                return [finding(code, subject, self.cite(rule))]
            if letters and self.agent == AUDITED_AGENT and VERDICTS[letters[1]].verdict == "blocked":
                rule = await self.closing("/", "Bingbot")
                found += [finding("bingbot-blocked", subject, f"line {rule.line} ({rule.text})")] if rule else []
            rules = {
                rule.line: rule
                for path, sign in _ASSETS.items()
                if (rule := await self.closing(path)) and sign in rule.text
            }
            if not await self.closing("/q7"):  # else they are closed only as all that is not listed is
                found += [finding("assets-blocked", subject, self.cite(rules[line])) for line in sorted(rules)]
            if letters:
                return found
        return [*found, finding(MATCHING_LIMIT, subject, f"what is closed to {self.agent} is unknown")]


def robots_findings(record: Record) -> Iterator[Finding]:
    robots = record.robots_fetch
    for tried in (*record.tried, robots):
        host = target_of(tried.location).authority
        # A port that the list names speaks one protocol. One that speaks TLS answers plain HTTP with 400, if at all.
        is_plain_port = ":" in host and robots.url.startswith(f"http://{host}/") and robots.status not in (None, 400)
        if tried.fault == "tls" and (tried is robots or host == record.domain) and not is_plain_port:
            cause = next((problem.detail for problem in tried.problems), "the handshake failed")
            yield finding("bad-certificate", f"https://{host}/", cause)
    if record.robots == "html":
        yield finding("robots-html", robots.url, "a web page is served in its place")
    elif robots.fault and (robots.fault != "limit" or not record.robots_is_known):
        yield _failure("robots-failed", robots, _cause(robots))
    yield from size_findings(robots.url, robots.size)


def size_findings(subject: str, size: int) -> Iterator[Finding]:
    if size > ROBOTS_BYTES:
        yield finding("robots-too-large", subject, f"{size:,} bytes; crawlers may stop at {ROBOTS_BYTES:,}")


def fetch_findings(sitemap: SitemapFetch) -> Iterator[Finding]:
    """Of one that is listed."""
    if sitemap.fault and sitemap.fault != "limit" and not sitemap.was_read:
        yield _failure("sitemap-failed", sitemap, _cause(sitemap))
    elif sitemap.final_url and all(problem.code != "private-host" for problem in sitemap.problems):
        yield finding("sitemap-redirected", sitemap.url, f"to {sitemap.final_url}")
    if sitemap.kind == "index" and sitemap.parent:
        yield finding("nested-index", sitemap.url, f"it is listed by the index {sitemap.parent}")


async def blocked_sitemap(sitemap: SitemapFetch, rules: Rules | None) -> Finding | None:
    """`rules` are those of the host where the fetch ended, or was to."""
    we_were_refused = sitemap.skipped == "disallowed"
    with suppress(OverLimit):
        if rules and (rule := await rules.closing(sitemap.location)):
            return finding("sitemap-blocked", sitemap.url, f"it is listed, but closed by {rules.cite(rule)}")
        if rules and we_were_refused:
            closed_to = [name for name in _SEARCH_ENGINES if await rules.closing(sitemap.location, name)]
            everyone_else = ["crawlers without a group"] if await rules.closing(sitemap.location, "*") else []
            whom = ", ".join([*closed_to, *everyone_else, "Sitesweep"])
            detail = f"{rules.agent} may read it, but it is closed to {whom}; so it was not checked"
            return finding("sitemap-blocked", sitemap.url, detail, "notice")
    if we_were_refused:
        detail = "it is closed to Sitesweep, so it was not checked; whether search engines may read it is unknown"
        return finding("sitemap-blocked", sitemap.url, detail, "notice")
    return None


def guess_findings(record: Record) -> Iterator[Finding]:
    """Of a site that lists no sitemap, and had none to read at the usual paths."""
    failed = next((each for each in record.sitemaps if each.fault and each.fault != "limit"), None)
    refused = next((each for each in record.sitemaps if each.is_refused_guess), None)
    if failed:
        yield _failure("sitemap-failed", failed, f"none is listed, and this gave {_cause(failed)}")
    elif refused and record.robots != "forbidden":
        cause = "robots.txt disallows this" if refused.skipped else f"this was refused (HTTP {refused.status})"
        yield finding("sitemap-unknown", refused.url, f"none is listed, and {cause}, so there may be one")
    elif record.robots != "forbidden" and not any(each.skipped or each.fault for each in record.sitemaps):
        yield finding("no-sitemap", record.domain, "none is listed, and none is at the usual paths")


def _failure(code: str, fetch: Fetch, detail: str) -> Finding:
    return finding(code, fetch.url, detail, "warning" if fetch.fault in _REFUSALS else None)


def _cause(fetch: Fetch) -> str:
    return f"{fetch.fault} (HTTP {fetch.status})" if fetch.status else str(fetch.fault)
