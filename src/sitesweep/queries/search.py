"""What people type to find a domain: a part of its name in any script, or a whole URL."""

import unicodedata
from contextlib import suppress
from typing import NamedTuple

from sitesweep.collect.target import twin_of
from sitesweep.formats.domains import parse_domain, unicode_name


class Search(NamedTuple):
    part: str = ""  # of the stored name, for SQL
    unicode_part: str = ""
    whole: tuple[str, ...] = ()  # the names that it may well mean

    def matches(self, domain: str) -> bool:
        return self.part in domain and self.unicode_part in unicode_name(domain)


def search_of(typed: str | None) -> Search:
    text, whole = unicodedata.normalize("NFKC", typed or "").strip().lower(), list[str]()
    with suppress(ValueError):
        name = parse_domain(text)
        whole = [name, *filter(None, [twin_of(name)])]
        if "/" in text:  # a page may lie on any host below the one that was listed
            whole += [name.split(".", depth)[-1] for depth in range(1, name.count("."))]
            name = name.removeprefix("www.") if name.count(".") > 1 else name
        text = name if text.isascii() else unicode_name(name)
    names = tuple(sorted(set(whole)))
    return Search(text, "", names) if text.isascii() else Search("xn--", text, names)
