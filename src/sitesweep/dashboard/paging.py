"""The links of a list that can only be read forwards. Its address carries the places of the pages before."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from sitesweep.dashboard.pages import link

MOST_BACK = 20
_START = "-"


class Pager(NamedTuple):
    path: str
    filters: Mapping[str, object]
    cursor: str
    back: Sequence[str]
    next_cursor: str | None
    is_searching: bool  # the time ran out before the page was full
    wanted: int  # rows

    @property
    def first(self) -> str | None:
        return link(self.path, **self.filters) if self.cursor and self.back[-1:] != [_START] else None

    @property
    def previous(self) -> str | None:
        if not self.back:
            return None
        return link(self.path, cursor=self.back[-1] != _START and self.back[-1], back=self.back[:-1], **self.filters)

    @property
    def next(self) -> str | None:
        back = [*self.back, self.cursor or _START][-MOST_BACK:]
        return link(self.path, cursor=self.next_cursor, back=back, **self.filters) if self.next_cursor else None
