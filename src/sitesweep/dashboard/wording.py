"""Codes, in the words of someone who has not read the docs."""

from sitesweep.formats.catalogue import advice_for as advice_for
from sitesweep.queries import tables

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
    "truncated": "A file stops early",
    "limit": "It is past a limit of size or time",
    "matching-limit": "Its robots.txt takes too much work to match",
    "not-collected": "That host has not been swept",
    "not-captured": "The archive lacks the answer that it leads to",
    "not-a-url": "That is not a web address",
}
SEVERITY_TONES = {"error": "failed", "warning": "partial", "notice": "unknown"}
OUTCOMES = {"ok": "read in full", "partial": "read in part", "failed": "not reached"}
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
TABLES = {name: shape.title for name, shape in tables.TABLES.items() if name != "watches"}  # of results
FORMATS = {"csv": "CSV", "xlsx": "Excel", "txt": "Plain list", "jsonl": "JSON Lines", "parquet": "Parquet"}
