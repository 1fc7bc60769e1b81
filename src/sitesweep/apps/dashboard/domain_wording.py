"""What the pages of one domain call its files, its checked pages and a migration's results."""

from sitesweep.answers.audit.access import detail_in_words as detail_in_words
from sitesweep.apps.dashboard import wording

KINDS = {"urlset": "A sitemap", "index": "An index", "text": "A text sitemap", "rss": "An RSS feed"}
KINDS |= {"atom": "An Atom feed", "json": "A JSON Feed"}
OUTCOMES = wording.OUTCOMES | {"ok": "read"}  # a row does not say whether its sweep was asked to read all
ROBOTS = {
    "found": "robots.txt was found",
    "html": "robots.txt is a web page",
    "missing": "There is no robots.txt",
    "forbidden": "robots.txt was refused",
    "unreachable": "robots.txt was not reached",
}
PAGE_RESULTS = {  # the worst first, each with its tone
    "page-not-found": ("failed", "not found"),
    "page-failed": ("failed", "failed to load"),
    "page-noindex": ("failed", "not to be indexed"),
    "page-redirects": ("partial", "redirected"),
    "page-not-canonical": ("partial", "not canonical"),
    "unknown": ("unknown", "unknown"),
    "fine": ("ok", "fine"),
}
MOVES = {  # the same
    "lost": ("failed", "lost"),
    "to-home": ("failed", "sent to the home page"),
    "noindex": ("failed", "not to be indexed"),
    "temporary": ("partial", "redirected for now"),
    "unknown": ("unknown", "unknown"),
    "redirected": ("ok", "redirected for good"),
    "same": ("ok", "still there"),
}
MOVE_FIXES = {
    "lost": "Redirect each to its successor, with status 301.",
    "to-home": "Search engines may take that for a missing page. Redirect each to its own successor.",
    "noindex": "The page at the end tells search engines not to index it. That must go before the launch.",
    "temporary": "Search engines may keep the old URL. Use status 301 or 308 all the way.",
}
UNKNOWN_FIXES = {
    "disallowed": "If the site is yours, let Sitesweep in with a group of its own in robots.txt.",
    "blocked": "If it asks for a password, whoever runs this server can give Sitesweep one.",
    "not-asked": "Start again once it answers.",
}
_PAGE_REASONS = {
    "not-found": "It does not exist",
    "client-error": "It was refused",
    "truncated": "Its answer broke off",
    "robots-unreachable": "Its host's robots.txt could not be read",
    "head-too-long": "Its head is longer than is read",
    "too-many-hosts": "It redirects to one host too many",
    "other-host": "It is not on the site's own host",
    "not-asked": "The site had stopped answering, so it was not asked for",
}


def page_cause(code: str) -> str:
    """Why a page was not read."""
    return _PAGE_REASONS.get(code) or wording.cause(code)
