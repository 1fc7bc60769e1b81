"""Which sitemaps are broken, as far as fetching them shows.

A broken sitemap is listed but cannot be read, or is no valid sitemap. Errors in the news, video, image and hreflang
tags of a valid one show only in an audit, which reads every entry.
"""

from sitesweep.contracts.records import Record, SitemapFetch
from sitesweep.formats.problems import Finding, finding, severity_as_noted
from sitesweep.formats.sitemaps.entries import FEED_KINDS
from sitesweep.sites.answers import without_idle_guesses
from sitesweep.sites.records import last_answers, without_carried

REFUSALS = ("blocked", "rate-limited", "proxy-refused")  # these may concern Sitesweep alone


def noted_errors(read: SitemapFetch) -> list[Finding]:
    """Give the errors that were noted as a sitemap was read, one for each code."""
    is_feed = read.kind in FEED_KINDS
    errors = [each for each in read.problems if severity_as_noted(each, is_feed=is_feed) == "error"]
    found = [finding(each.code, read.url, each.detail) for each in errors]
    return found + [finding(code, read.url, "") for code in read.breaches]


def is_broken(sitemap: SitemapFetch) -> bool:
    if sitemap.was_read:
        return bool(noted_errors(sitemap))
    return sitemap.fault not in (None, "limit", *REFUSALS)


def count_broken(record: Record) -> int:
    """Count them by each one's last answer, whichever visit had it."""
    return sum(map(is_broken, without_idle_guesses(last_answers(record))))


def broken_in_any_view(record: Record) -> int | None:
    """Count them, or give None if the visit's own answers and the site's state now have different counts."""
    count = count_broken(record)
    has_carried = record.carried or record.carried_failures
    return None if has_carried and count != count_broken(without_carried(record)) else count
