"""Gathers tags and text into one small tree per entry, repairing tags that do not nest.

Elements are known by their local name in any letter case, since namespaces are so often wrong.
An end tag closes all that is open inside it, and a new entry ends the entry before it.
"""

from sitesweep.formats.sitemaps.entries import ParseState, Root
from sitesweep.formats.sitemaps.feeds import Feed
from sitesweep.formats.sitemaps.fields import Element, read_entry
from sitesweep.formats.sitemaps.opening import Opening
from sitesweep.formats.sitemaps.titles import BLOCK_TAGS, EMPTY_TAGS, HIDDEN_TAGS
from sitesweep.formats.sitemaps.values import read_attributes, unescaped

MAX_TEXT = 64 * 1024
MAX_DEPTH = 32
# Characters kept of one entry, with each element counted as 100 more.
MAX_ENTRY = 4 * 2**20

_ROOTS = {"urlset": ("urlset",), "index": ("sitemapindex",), "rss": ("rss", "rdf"), "atom": ("feed",)}
_ENTRIES = {"urlset": ("url", "sitemap"), "index": ("sitemap", "url"), "rss": ("item",), "atom": ("entry",)}
_PLAIN_FIELDS = ("loc", "lastmod", "changefreq", "priority")


class EntryBuilder:
    def __init__(self, opening: Opening, state: ParseState) -> None:
        self._state = state
        self._log = state.log
        self._kind = opening.kind
        self._prefix = opening.prefix
        self._roots = _ROOTS[opening.kind]
        self._entry_names = _ENTRIES[opening.kind]
        self._feed = Feed(state, is_atom=opening.kind == "atom") if opening.kind in ("rss", "atom") else None
        self._location_names = ("link", "guid") if self._feed else ("loc",)
        self._open: list[Element] = []
        self._in_root = False
        self._root_ended = False
        self._has_location = False
        self._size_left = 0
        self._count_at_other_content = 0
        self.between_entries = False

    @property
    def ended(self) -> bool:
        return self._root_ended and not self._in_root and not self._open

    @property
    def ends_after_entry(self) -> bool:
        """Whether nothing but white space has followed a whole entry."""
        return self.between_entries and self._state.count > self._count_at_other_content

    def note_other_content(self) -> None:
        self._count_at_other_content = self._state.count

    def is_root_end(self, tag: str) -> bool:
        return tag.startswith("/") and tag[1:].rstrip(">").rpartition(":")[2].lower() in self._roots

    def find_entry_end(self, text: str, start: int, end: int) -> int:
        return text.find(f"</{self._open[0].tag}>", start, end) if self._open else -1

    def text(self, text: str, *, literal: bool = False) -> None:
        if self._open:
            element = self._open[-1]
            element.size += len(text)
            if text and element.size <= MAX_TEXT:
                element.pieces.append(text.replace("&", "&amp;") if literal else text)
            return
        if self._feed:
            self._feed.text(text.replace("&", "&amp;") if literal else text)
        if text.strip():
            self.note_other_content()
            if self._root_ended and not self._in_root:
                self._log.note_once("text-after-xml")

    def stray_bracket(self, example: str) -> None:
        if self._in_root or self._open:
            self._log.note("broken-markup", example)
        self.text("<")
        # What is left of a tag, such as "</loc", must not pass for the end of a URL.
        if example[1:2] in ("/", "!", "?") or (example[1:2].isalpha() and not self._is_in_title()):
            self.mark_damaged()

    def mark_damaged(self) -> None:
        """Mark the open element's text as not to be trusted."""
        if self._open:
            self._open[-1].damaged = True

    def tag(self, slash: str, tag: str, rest: str) -> None:
        prefix, _, name = tag.lower().rpartition(":")
        if slash:
            self._end(prefix, name, tag)
        else:
            empty = rest.endswith("/")
            self._start(Element(tag, prefix, name), rest[:-1] if empty else rest)
            if empty:
                self._end(prefix, name, tag)
        self.between_entries = self._in_root and not self._open

    def _start(self, element: Element, attributes: str) -> None:
        stack, name = self._open, element.name
        has_own_prefix = element.prefix in ("", self._prefix) or (bool(stack) and element.prefix == stack[0].prefix)
        if self._feed and attributes and (not stack or name == "title" or name in self._entry_names):
            element.attributes = read_attributes(attributes, self._state)
        if not stack:
            self.note_other_content()
            if self._feed:
                self._feed.start_tag(element)
        may_be_root = not stack or (has_own_prefix and not self._feed)
        if name in self._roots and may_be_root:
            self._end_unclosed_entry()
            if self._in_root or self._root_ended:
                self._log.note("several-roots")
            self._in_root = True
            if not (self._feed or self._state.root):
                declared = read_attributes(attributes, ParseState("", count_only=True))  # its flaws lose nothing
                self._state.root = Root(element.tag, declared.get(f"xmlns:{element.prefix}".rstrip(":"), ""))
            return
        may_be_entry = not stack or (has_own_prefix and len(stack) in (1, MAX_DEPTH))
        if name in self._entry_names and may_be_entry:
            # After a location this may be a field of that name, so its own text is no location.
            element.damaged = self._has_location
            self._start_entry(element)
            return
        if has_own_prefix and len(stack) > 1 and name in self._location_names and self._is_entry(stack[-1]):
            # Deep in an entry, only a location of its own shows that an element is the next entry.
            self._start_entry(stack.pop())
        if has_own_prefix and not self._feed and name in _PLAIN_FIELDS:
            self._close_before_field(element)
        if not stack:
            if self._root_ended and not self._in_root:
                self._log.note_once("text-after-xml")
            return
        if not self._is_in_title():
            stack[-1].damaged = True
        if len(stack) < MAX_DEPTH:
            if attributes and not element.attributes and (name in ("link", "guid") or "&" in attributes):
                element.attributes = read_attributes(attributes, self._state)
            stack.append(element)

    def _close_before_field(self, field: Element) -> None:
        stack = self._open
        if len(stack) == 2 and stack[1].name in _PLAIN_FIELDS:
            self._close_down_to(1)
        if field.name == "loc" and len(stack) <= 1:
            if not stack or self._has_location:
                self._log.note("broken-markup", "<loc> without an entry of its own")
                tag = stack[0].tag if stack else self._entry_names[0]
                entry = Element(tag, field.prefix, stack[0].name if stack else tag)
                if stack:
                    self._end_entry()
                self._start_entry(entry)
            self._has_location = True

    def _is_in_title(self) -> bool:
        """Whether the title of a feed's item is open. Markup there is a part of its text."""
        return self._feed is not None and len(self._open) > 1 and self._open[1].name == "title"

    def _is_entry(self, element: Element) -> bool:
        return element.name in self._entry_names and element.prefix in ("", self._open[0].prefix)

    def _start_entry(self, element: Element) -> None:
        self._end_unclosed_entry()
        if not self._in_root:
            self._log.note_once("text-after-xml")
        self._open.append(element)
        self._size_left = MAX_ENTRY

    def _end(self, prefix: str, name: str, tag: str) -> None:
        stack = self._open
        for depth in range(len(stack) - 1, -1, -1):
            if stack[depth].name == name and stack[depth].prefix == prefix:
                if depth + 1 < len(stack):
                    self._close_down_to(depth + 1)
                if depth:
                    self._close()
                else:
                    self._end_entry()
                return
        if self._feed:
            self._feed.end_tag(name)
        if name in self._roots:
            self._end_unclosed_entry()
            self._in_root, self._root_ended = False, True
        elif stack or (self._in_root and name in self._entry_names):
            self._log.note("broken-markup", f"</{tag}> closes nothing")
            self.mark_damaged()

    def _close_down_to(self, depth: int) -> None:
        while len(self._open) > depth:
            self._log.note("broken-markup", f"<{self._open[-1].tag}> is not closed")
            self.mark_damaged()
            self._close(has_end_tag=False)

    def _close(self, *, has_end_tag: bool = True) -> None:
        element = self._open.pop()
        if self._is_in_title():
            self._add_to_title(element, has_end_tag=has_end_tag)
            return
        self._finish_text(element)
        self._size_left -= len(element.text) + sum(map(len, element.attributes.values())) + 100
        if self._size_left >= 0 or (len(self._open) == 1 and element.name == "loc"):
            self._open[-1].children.append(element)

    def _add_to_title(self, element: Element, *, has_end_tag: bool) -> None:
        text = "".join(element.pieces)
        if not has_end_tag and element.name not in EMPTY_TAGS:
            text = f"<{element.tag}>{text}"  # the title speaks of it, as in "Why <dialog> matters"
        elif element.name in BLOCK_TAGS:
            text = f" {text} "
        elif element.name in HIDDEN_TAGS:
            return
        self.text(text)
        if element.size > MAX_TEXT:
            self._open[1].damaged = True

    def _finish_text(self, element: Element) -> None:
        if element.size > MAX_TEXT:
            element.damaged = True
        elif element.pieces:
            text = "".join(element.pieces)
            element.text = unescaped(text, self._state) if "&" in text else text
        element.pieces.clear()

    def _end_unclosed_entry(self) -> None:
        if self._open:
            self._close_down_to(1)
            self._log.note("broken-markup", f"<{self._open[0].tag}> is not closed")
            self.mark_damaged()
            self._end_entry()

    def _end_entry(self) -> None:
        entry = self._open.pop()
        self._has_location = False
        self._finish_text(entry)
        if self._size_left < 0:
            self._log.note("entry-too-large")
        if self._feed:
            self._feed.read_item(entry)
        else:
            read_entry(entry, self._kind, self._state)
