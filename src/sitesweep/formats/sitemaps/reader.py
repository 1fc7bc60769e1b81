"""The streaming readers, which join the stages together.

Each decodes the chunks that it is fed, finds the opening, and hands the rest to `MarkupReader` for XML, to
`JsonFeedReader`, or to `LineReader` for a text sitemap. They differ in what they give: entries, columns, or a count.
"""

import re

from sitesweep.formats.decoders import MAX_PIECE
from sitesweep.formats.problems import Problem, ProblemLog
from sitesweep.formats.sitemaps.entries import FEED_KINDS, Columns, Entry, Kind, ParseState
from sitesweep.formats.sitemaps.json_feed import JsonFeedReader
from sitesweep.formats.sitemaps.markup import MarkupReader
from sitesweep.formats.sitemaps.opening import (
    CONTROLS,
    MAX_OPENING,
    Decoder,
    find_opening,
    has_controls,
    has_undecodable,
)
from sitesweep.formats.sitemaps.values import XML_SPACE, location

MAX_LINE = 64 * 1024

_PADDING = XML_SPACE + CONTROLS + "\ufeff"
_ONE_URL = r"(?i:https?)://(?!.* https?://)[^\t<]*+"

MAX_SITEMAP_BYTES = 100 * 2**20

_SHORT = 1024


class LineReader:
    def __init__(self, state: ParseState) -> None:
        self._state = state
        self._one_url = re.compile(_ONE_URL)
        self._in_long_line = False

    def read(self, text: str, *, final: bool, cut_off: bool) -> int:
        """Read the whole lines, and return how much of the text was used."""
        *lines, last = text.replace("\r", "\n").split("\n")
        if final and not cut_off:
            lines.append(last)
        if lines and self._in_long_line:
            lines[0], self._in_long_line = "", False
        for line in filter(None, lines):
            if self._state.given_up:
                return len(text)
            self._read_line(line)
        if not self._in_long_line and len(last) > MAX_LINE and not (final and not cut_off):
            self._read_line(last)
            self._in_long_line = True
        return len(text) - (0 if self._in_long_line else len(last))

    def finish(self) -> bool:
        return True

    def _read_line(self, line: str) -> None:
        state = self._state
        if state.given_up:
            return
        state.count_step()
        if len(line) > MAX_LINE:
            state.log.note_loss("line-too-long", line[:MAX_LINE].strip())
            return
        line = line.strip(_PADDING).lstrip()
        if not self._one_url.fullmatch(line):
            if line.lower().startswith(("http://", "https://")):
                state.log.note_loss("broken-location", line)
            elif line and not line.startswith("#"):
                state.log.note("not-a-url", line)
        elif url := location(line, state):
            if state.count_only:
                state.add_count(1)
            else:
                state.add([Entry(url)])


class _Stream:
    _count_only = False

    def __init__(self, url: str = "", pages_of: str | None = None, charset: str | None = None) -> None:
        self.kind: Kind | None = None
        self.complete = False
        self.unclosed = False  # it lacks nothing but its closing tags
        self._state = ParseState(url, count_only=self._count_only)
        self._state.keeps_children = pages_of is None
        # What a visit took for pages, and so did not fetch, must not vanish from its record.
        self._state.seeks_children = pages_of in (None, "index")
        self._decoder = Decoder(charset)
        self._characters = ProblemLog()
        self._body: LineReader | MarkupReader | JsonFeedReader | None = None
        self._unread = ""
        self._new_text: list[str] = []
        self._new_size = 0
        self._closed = False

    @property
    def problems(self) -> list[Problem]:
        if self.kind is None:
            return []
        problems = self._state.log.problems()
        # How far decoding had run ahead when reading stopped depends on the chunks.
        return problems if self._state.given_up else problems + self._characters.problems()

    @property
    def older_page(self) -> str | None:
        """The URL of a feed's next older page. It is known after `close`."""
        return self._state.older_page

    def _feed(self, chunk: bytes) -> None:
        for at in range(0, len(chunk), MAX_PIECE):
            if self._state.given_up or self._closed:
                return
            self._decode(chunk[at : at + MAX_PIECE], final=False)
            # Long unfinished text is looked at again only once it has grown, which keeps the time linear.
            if len(self._unread) < _SHORT or 4 * self._new_size > len(self._unread):
                self._read(final=False, cut_off=False)

    def _close(self, cut_off: bool) -> None:
        if self._closed:
            return
        self._closed = True
        state = self._state
        if not state.given_up:
            self._decode(b"", final=True)
            self._read(final=True, cut_off=cut_off)
        if self._body is None:
            return
        if isinstance(self._body, JsonFeedReader) and self._body.give_entries():
            self.kind = "json"
        if self._decoder.used_charset and self.kind not in FEED_KINDS:  # a sitemap must be UTF-8, whatever its header
            self._characters.note_once("undecodable-bytes")
        if not state.given_up and (cut_off or not self._body.finish()):
            ends_after_entry = isinstance(self._body, MarkupReader) and self._body.ends_after_entry
            self.unclosed = ends_after_entry and not cut_off and not state.log.lost
            state.log.note_loss("cut-off")
        if state.child_count and state.page_count:
            state.log.note("mixed-index", f"{state.child_count:,} sitemaps and {state.page_count:,} pages")
        if self._decoder.false_label:
            state.log.note("wrong-encoding", self._decoder.false_label)
        if self.kind == "text" and not state.count:
            self.kind = None
        self.complete = self.kind is not None and not state.log.lost

    def _decode(self, data: bytes, *, final: bool) -> None:
        text = self._decoder.decode(data, final=final)
        if not text:
            return
        if has_controls(text):
            self._characters.note_once("control-characters")
            self._state.odd_characters = True
        if has_undecodable(text):
            self._characters.note_once("undecodable-bytes")
            self._state.odd_characters = True
        self._new_text.append(text)
        self._new_size += len(text)

    def _read(self, *, final: bool, cut_off: bool) -> None:
        text = self._unread + "".join(self._new_text)
        self._new_text, self._new_size = [], 0
        if self._body is None:
            text = text[self._open(text + "\n" if final and not cut_off else text) :]
        if self._body is not None and text:
            text = text[self._body.read(text, final=final, cut_off=cut_off) :]
        self._unread = text
        if self._state.child_count:
            self.kind = "index"

    def _open(self, text: str) -> int:
        state = self._state
        opening = find_opening(text)
        if opening is None:
            state.given_up = len(text) > MAX_OPENING
            return 0
        self.kind = None if opening.kind == "json" else opening.kind
        if opening.junk or opening.late_declaration:
            state.log.note("text-before-xml", opening.junk or "white space")
        state.declared_entities = opening.entities
        state.count_only = self._count_only and opening.kind != "index"
        # Only in a urlset can the children be left out as strays.
        state.keeps_children |= opening.kind == "index" and not state.seeks_children
        if opening.kind == "json":
            self._body = JsonFeedReader(state)
        else:
            self._body = LineReader(state) if opening.kind == "text" else MarkupReader(opening, state)
        return opening.start


class SitemapReader(_Stream):
    """Reads one sitemap from its unpacked bytes, and never raises on bad data.

    `url` is the base of relative locations. `kind` is None until it is known, and stays None for
    what is not a sitemap. After `close`, `complete` is false if entries may have been lost.

    It gives pages and children alike. For only the pages, pass as `pages_of` the kind that the file was recorded as.
    `charset` is that of its Content-Type header, as `legacy_charset` gives it.
    """

    def feed(self, chunk: bytes) -> list[Entry]:
        self._feed(chunk)
        return self._take()

    def close(self, cut_off: bool = False) -> list[Entry]:
        """Pass `cut_off` if the bytes ended early: a text sitemap cannot tell that its last line is a fragment."""
        self._close(cut_off)
        return self._take()

    def _take(self) -> list[Entry]:
        entries, self._state.entries = self._state.entries, []
        return entries


class ColumnReader(_Stream):
    """Like `SitemapReader`, but gives only the standard fields, as columns."""

    def feed(self, chunk: bytes) -> Columns:
        self._state.columns = columns = Columns([], [], [], [])
        self._feed(chunk)
        return columns

    def close(self, cut_off: bool = False) -> Columns:
        self._state.columns = columns = Columns([], [], [], [])
        self._close(cut_off)
        return columns


class SitemapSurvey(SitemapReader):
    """Gives only an index's children. It counts pages, and so leaves out the problems of their fields."""

    _count_only = True

    @property
    def count(self) -> int:
        return self._state.count

    @property
    def page_count(self) -> int:
        return self._state.page_count

    @property
    def namespace(self) -> str | None:
        """That of a urlset or an index, which is empty if it declares none."""
        return self._state.root.namespace if self._state.root else None
