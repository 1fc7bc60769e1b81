"""A page's HTML, as its reader sees it."""

import re
from html import unescape


def words(page):
    return " ".join(unescape(re.sub(r"<[^>]+>", " ", page)).split())


def links(page):
    """Each link's address, by its words."""
    return {
        words(text): unescape(href) for href, text in re.findall(r'<a [^>]*?href="([^"]+)"[^>]*>(.*?)</a>', page, re.S)
    }


def section(page, name):
    return re.search(rf'<section class="card" id="{name}">.*?</section>', page, re.S)[0]


def form(page, button):
    """The address and the hidden fields of the form with this button."""
    (found,) = (each for each in re.findall(r"<form .*?</form>", page, re.S) if f">{button}</button>" in each)
    fields = re.findall(r'<input type="hidden" name="([^"]+)" value="([^"]*)"', found)
    return re.search(r'action="([^"]+)"', found)[1], {name: unescape(value) for name, value in fields}


def last_part(response):
    """Of the address that a form led to: the id of a job or a list."""
    return response.url.path.rpartition("/")[2]
