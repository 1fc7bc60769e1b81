"""Whether robots.txt and the sitemaps can be fetched, and whom the rules keep out."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property

from sitesweep.contracts.records import Fetch, Record, SitemapFetch
from sitesweep.core.words import count
from sitesweep.formats.crawlers import CRAWLERS, VERDICTS, crawler_name, deciding_rule, finding_letters
from sitesweep.formats.problems import Finding, advice_for, finding
from sitesweep.formats.robots import MatchingLimit, OverLimit, Robots, obeyed_name, yielding
from sitesweep.formats.robots.lines import Rule
from sitesweep.formats.robots.work import MATCHING_LIMIT
from sitesweep.formats.urls import target_of
from sitesweep.sites.defects import REFUSALS

AUDITED_AGENT = "Googlebot"
ROBOTS_BYTES = 500 * 1024  # RFC 9309 lets crawlers stop there
MOST_SIGNS = 200

_NOT_LITERAL = re.compile(r"%\w{0,2}|[^A-Za-z0-9/_.=?-]")  # wildcards, and what may be escaped

# Where frameworks and the usual content systems keep what a page needs to render. No real page has these names.
# Each folder has what a rule must say to mean it: `*/themes/` is no sign of WordPress.
_ASSET_FOLDERS = dict.fromkeys(("", "/css", "/js", "/assets", "/static"), "")
_ASSET_FOLDERS |= {"/_next/static": "_next", "/wp-content/themes/t": "wp-", "/wp-includes/js": "wp-"}
_ASSETS = {f"{folder}/q7.{ending}": sign for folder, sign in _ASSET_FOLDERS.items() for ending in ("css", "js")}
# What any crawler would have met, in words.
FAILURES = {
    "server-error": "a server error",
    "redirect-loop": "its redirects never end",
    "bad-redirect": "a redirect that leads nowhere",
    "dns-not-found": "no such host",
    "connect": "no connection",
    "tls": "no secure connection",
    "timeout": "no answer in time",
    "truncated": "the answer broke off",
    "bad-response": "the answer is not HTTP",
}
FAULT_WORDS = FAILURES | {
    "blocked": "refused to Sitesweep",
    "rate-limited": "refused to Sitesweep for asking too often",
    "proxy-refused": "Sitesweep's proxy would not connect",
    "client-error": "an error",
    "not-found": "not found",
    "not-a-sitemap": "something other than a sitemap",
    "dns-error": "its name servers fail",
    "private-address": "its address is not a public one",
    "limit": "past a limit of size or time",
}
# The faults that have advice of their own, with its name in the catalogue.
_CAUSES = dict.fromkeys(REFUSALS, "refused") | dict.fromkeys(("dns-not-found", "dns-error"), "no-host")
_CAUSES |= dict.fromkeys(("connect", "timeout", "tls", "private-address"), "no-answer")
_CAUSES |= {"not-a-sitemap": "other-content", "not-found": "missing"}
_SEARCH_ENGINES = [crawler.name for crawler in CRAWLERS if crawler.purpose == "search"]


class Rules:
    """A robots.txt, as the audited crawler reads it."""

    def __init__(self, robots: Robots, agent: str) -> None:
        self.robots, self.agent, self._limit = robots, agent, MatchingLimit()

    async def closing(self, url: str, agent: str | None = None) -> Rule | None:
        """Give the rule that closes the URL, if one does. Raises `OverLimit`."""
        rule = await self._limit.match(deciding_rule(self.robots, agent or self.agent, url))
        return None if rule is None or rule.allow else rule

    def may_close_any(self, urls: str) -> bool:
        """Look through many URLs at once, in their form for the wire. Most have no part of any `Disallow` in them."""
        return self._signs is None or "%" in urls or any(sign in urls for sign in self._signs)

    @cached_property
    def _signs(self) -> set[str] | None:
        """For each `Disallow`, some text that a URL must have to match it. None if they are too many to be quick."""
        groups = self.robots.groups_for(obeyed_name(self.robots, crawler_name(self.agent)) or "*")
        patterns = [rule.pattern for group in groups for rule in group.rules if not rule.allow]
        if len(patterns) > MOST_SIGNS:
            return None
        return {max(_NOT_LITERAL.split(pattern), key=len) for pattern in patterns}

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
            found += self._dropped_rules(subject)
            rules = {
                rule.line: rule
                for path, sign in _ASSETS.items()
                if (rule := await self.closing(path)) and sign in rule.text
            }
            if not await self.closing("/q7"):  # else they are closed only as all that is not listed is
                found += [finding("assets-blocked", subject, self.cite(rules[line])) for line in sorted(rules)]
            if letters:
                return found
        return [*found, finding(MATCHING_LIMIT, subject, f"what is blocked for {self.agent} is unknown")]

    def _dropped_rules(self, subject: str) -> Iterator[Finding]:
        """Of a group that blocks nothing, and so frees the crawler of the rules for all, but does not say so."""
        groups = self.robots.groups_for(self.agent)
        own = [rule for group in groups for rule in group.rules]
        if not groups or any(not rule.allow or rule.pattern in ("", "/", "/*", "*") for rule in own):
            return
        dropped = [rule for group in self.robots.groups_for("*") for rule in group.rules if not rule.allow]
        if own and (dropped := [rule for rule in dropped if rule.pattern]):
            detail = f"line {own[0].line} ({own[0].text}): with this group, {self.agent} ignores"
            detail += f" {count(len(dropped), 'rule')} for all crawlers, such as {dropped[0].text}"
            yield finding("rules-not-inherited", subject, detail)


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
            return finding("sitemap-blocked", sitemap.url, f"it is listed, but blocked by {rules.cite(rule)}")
        if rules and we_were_refused:
            closed_to = [name for name in _SEARCH_ENGINES if await rules.closing(sitemap.location, name)]
            everyone_else = ["crawlers without a group"] if await rules.closing(sitemap.location, "*") else []
            whom = ", ".join([*closed_to, *everyone_else, "Sitesweep"])
            detail = f"{rules.agent} may read it, but it is blocked for {whom}; so it was not checked"
            return finding("sitemap-blocked", sitemap.url, detail, "notice", "for-others")
    if we_were_refused:
        detail = "it is blocked for Sitesweep, so it was not checked; whether search engines may read it is unknown"
        return finding("sitemap-blocked", sitemap.url, detail, "notice", "for-others")
    return None


def guess_findings(record: Record, misses: Sequence[SitemapFetch]) -> Iterator[Finding]:
    """Of a site that lists no sitemap, and had none to read at the usual paths."""
    failed = next((each for each in misses if each.fault and each.fault != "limit"), None)
    refused = next((each for each in misses if each.is_refused_guess), None)
    if failed:
        yield _failure("sitemap-failed", failed, f"none is listed, and this gave {_cause(failed)}")
    elif refused and record.robots != "forbidden":
        cause = "robots.txt disallows this" if refused.skipped else f"this was refused (HTTP {refused.status})"
        yield finding("sitemap-unknown", refused.url, f"none is listed, and {cause}, so there may be one")
    elif record.robots != "forbidden" and not any(each.skipped or each.fault for each in misses):
        yield finding("no-sitemap", record.domain, "none is listed, and none is at the usual paths")


def _failure(code: str, fetch: Fetch, detail: str) -> Finding:
    cause = _CAUSES.get(str(fetch.fault), "")
    cause = cause if cause in advice_for(code).causes else ""
    return finding(code, fetch.url, detail, "warning" if fetch.fault in REFUSALS else None, cause)


def _cause(fetch: Fetch) -> str:
    return f"{fetch.fault} (HTTP {fetch.status})" if fetch.status else str(fetch.fault)


def detail_in_words(code: str, detail: str) -> str:
    """Replace the reason code in a failure's detail, which scripts read, with words for people."""
    if code not in ("robots-failed", "sitemap-failed"):
        return detail
    return " ".join(FAULT_WORDS.get(word, word) for word in detail.split(" "))
