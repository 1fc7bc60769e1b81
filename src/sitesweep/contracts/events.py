"""The feed: its events, and how it is asked for."""

import re
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from sitesweep.contracts.choices import option
from sitesweep.contracts.ids import PRINTABLE
from sitesweep.contracts.jobs import ChosenLabels
from sitesweep.contracts.stored import Shape, Stored
from sitesweep.errors import Refused

EventType = Literal["url-new", "robots-changed", "verdict-changed", "state-changed", "problem-found"]
Event = dict[str, Any]  # `id`, `type` and the type's own fields; the feed adds `cursor`, `at`, `domain` and `labels`
_CONSUMER_NAME = r"^[A-Za-z0-9][A-Za-z0-9._-]{0,99}$(?!\n)"
ConsumerName = Annotated[str, Meta(pattern=_CONSUMER_NAME)]


class EventBatch(Stored, kw_only=True):
    events: list[Event]


class FeedFilter(Shape, kw_only=True, forbid_unknown_fields=True):
    types: Annotated[list[EventType], option("Only events of this type.", "TYPE", flag="type")] = []
    labels: Annotated[ChosenLabels, option("Only domains with this label.", "NAME=VALUE", flag="label")] = {}
    allowed_for: Annotated[
        Annotated[str, Meta(pattern=PRINTABLE, min_length=1, max_length=500)] | None,
        option("Only URLs that the last known robots.txt opens to this crawler.", "AGENT"),
    ] = None
    backfill: Annotated[bool, option("Also old URLs that came to light late.")] = False


class FeedPage(Struct, rename="camel"):
    items: list[Event]
    next_cursor: str  # past all that was looked at, matching or not
    has_more: bool = False
    unknown_rules: int = 0  # URLs that `allowed_for` left out, since no rules for them were ever known


class FeedConsumer(Struct):
    name: str
    cursor: str
    lag: int  # events after its position, whatever its filters


def check_consumer(name: str) -> None:
    if not re.match(_CONSUMER_NAME, name):
        raise Refused("a consumer's name has up to 100 letters, digits, '.', '-' and '_', and starts with no sign")


def check_start(consumer: str | None, after: str | None) -> None:
    if consumer is not None and after is not None:
        raise Refused("`consumer` and `after` both say where to start; give one")
    if after == "":  # as from an unset shell variable, which must not pass for "from the oldest"
        raise Refused("`after` takes an event's cursor")
    if consumer is not None:
        check_consumer(consumer)
