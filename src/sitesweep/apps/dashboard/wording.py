"""Codes, options and jobs, in the words of someone who has not read the docs."""

from sitesweep.contracts.records import Record
from sitesweep.core.errors import Wording
from sitesweep.formats.problems import advice_for as advice_for

REASONS = {
    "dns-not-found": "The name does not exist",
    "dns-error": "The name's own DNS servers fail",
    "private-address": "Its address is not a public one",
    "connect": "The connection was refused or dropped",
    "proxy-refused": "Our proxy would not connect to it",
    "tls": "The certificate or the handshake failed",
    "timeout": "It did not answer in time",
    "server-error": "The server reported an error",
    "rate-limited": "It asked us to slow down",
    "blocked": "It refused us, or showed a bot challenge",
    "forbidden": "It refused to show its robots.txt",
    "not-found": "A listed sitemap does not exist",
    "client-error": "A listed sitemap was refused",
    "not-a-sitemap": "A listed sitemap is something else",
    "redirect-loop": "Its redirects never end",
    "bad-redirect": "A redirect leads nowhere",
    "bad-response": "Its answer is not HTTP",
    "truncated": "A file has broken entries, or is incomplete",
    "limit": "It is past a limit of size or time",
    "matching-limit": "Its robots.txt takes too much work to match",
    "not-collected": "That host has not been swept",
    "not-captured": "The archive lacks the answer that it leads to",
    "not-a-url": "That is not a web address",
    "disallowed": "Its robots.txt closes it to us",
    "no-sitemap": "It has no sitemap or feed",
    "no-urls": "Its sitemaps list no URL",
    "nothing-under-path": "It has no feed, and its site lists no URL beneath it",
    "urls-replaced": "A sitemap lists other URLs at each read, so it is read less often",
    "no-new-urls": "It has published nothing for much longer than usual",
    "dead-letter": "A fault of Sitesweep's stopped its poll",
    "damaged": "What was stored of it is damaged",
}
SEVERITY_TONES = {"error": "failed", "warning": "partial", "notice": "unknown"}
OUTCOMES = {"ok": "read in full", "partial": "read in part", "failed": "not reached"}
AS_ASKED = "read as far as asked"  # `ok`, under options that leave sitemaps or URLs out
ROBOTS = {
    "html": "The site serves a web page in place of a robots.txt, so it has no rules.",
    "missing": "The site has no robots.txt, so it has no rules.",
    "forbidden": "The site refused to show its robots.txt, so its wishes are unknown.",
    "unreachable": "The robots.txt could not be reached, so the site's wishes are unknown.",
}
VERDICTS = {
    "shut-out": "is shut out",
    "blocked": "is blocked everywhere",
    "partial": "is allowed in part",
    "allowed": "is allowed everywhere",
    "unknown": "got no clear answer",
}
PURPOSES = {"training": "AI training", "ai-search": "AI search", "user-fetch": "Fetch for a user", "search": "Search"}
BREAKDOWNS = {"tld": "top-level domain", "rank": "rank band"}
LETTERS = {  # each with its tone
    "a": ("allowed", "may fetch everything"),
    "p": ("partial", "may fetch all but some paths"),
    "h": ("partial", "may fetch the home page only"),
    "r": ("blocked", "shut out, but for some paths"),
    "b": ("blocked", "blocked everywhere"),
}
SKIPS = {
    "duplicate": "It is the same as another sitemap",
    "pattern": "The sweep's choice of sitemaps left it out",
    "since": "It is older than the sweep asked for",
    "max-sitemaps": "It is past the sweep's limit on sitemaps",
    "max-urls": "It is past the sweep's limit on URLs",
    "not-read": "It had not been read",
    "perhaps-renamed": "It may be another sitemap under a new name",
    "lost": "Its stored copy is lost",
    "html": "A web page was served in its place",
    "unreachable": "It could not be reached",
    "sitemaps-none": "The sweep read no sitemaps",
}
FILE_STATES = {
    "found": "The site has it",
    "missing": "The site does not have it",
    "soft-404": "The site answered with something else",
    "forbidden": "Unknown: the site refused",
    "disallowed": "Unknown: robots.txt closes it to us",
    "unreachable": "Unknown: it could not be reached",
}
URL_CHANGES = {
    "url-removed": ("failed", "removed"),
    "url-added": ("ok", "added"),
    "url-modified": ("partial", "redated"),
}
HEALTH = {  # the worst first, each with its tone
    "failing": ("failed", "failing"),
    "late": ("partial", "late"),
    "flooding": ("partial", "flooding"),
    "moved": ("partial", "moved"),
    "empty": ("partial", "empty"),
    "stale": ("partial", "stale"),
    "unknown": ("unknown", "not read yet"),
    "healthy": ("ok", "healthy"),
}
EVENTS = {
    "url-new": "New URLs",
    "url-removed": "Removed URLs",
    "robots-changed": "Changes of robots.txt",
    "verdict-changed": "Changed verdicts",
    "state-changed": "Changes of health",
    "problem-found": "New problems",
    "gap": "Gaps",
}
_OPTIONS = {  # those that a page has a control for, or shows
    "name": "the name",
    "client": "the client's name",
    "pages": "“Check listed pages”",
    "column": "“Column with the domains”",
    "label_columns": "“Columns to group by”",
    "sitemaps": "the sweep's choice of sitemaps",
    "since": "the sweep's limit on age",
    "max_sitemaps": "the limit on sitemaps",
    "max_urls": "the limit on URLs",
    "every": "the shortest wait",
    "max_every": "the longest wait",
    "robots_every": "the wait for robots.txt",
    "include": "“Only URLs like these”",
    "exclude": "“Never URLs like these”",
    "series": "the trend",
    "search": "the name",
    "q": "the search",
    "to": "the new host",
    "url": "the URL",
    "agent": "the crawler",
    "allowed_for": "the crawler",
    "labels": "the label",
    "before": "the place in the list",
    "cursor": "the place in the list",
}
_OWN_SENTENCES = {
    "bad-page-cursor": "this link names no place in the list",
    "given-twice": "a part of this address is given twice",
    "new-site-unreachable": "{host} cannot be reached; check its name, that its server runs, and that it is public",
    "no-job-yet": "there is no job yet",
    "old-urls-changed": "the site's sitemaps have changed meanwhile; start again, with the URLs of a sweep",
    "outage": "the server's storage does not answer; try again",
    "verdict-without-agent": "the crawler must be one of the well-known crawlers",
}
PAGE_WORDING = Wording(_OPTIONS.get, _OWN_SENTENCES)


def how_far_read(record: Record) -> str:
    if record.outcome == "ok" and not record.sitemaps:
        return "robots.txt only"
    is_narrowed = any(each.is_skipped_by_option for each in record.sitemaps)
    return AS_ASKED if record.outcome == "ok" and is_narrowed else OUTCOMES[record.outcome]


def cause(code: str) -> str:
    """Why a file was not read whole, or not compared."""
    return REASONS.get(code) or SKIPS.get(code) or code
