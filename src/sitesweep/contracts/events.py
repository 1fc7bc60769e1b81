"""The feed: its events, how it is asked for, and the webhooks that deliver it."""

import re
from datetime import datetime
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from sitesweep.contracts.choices import option
from sitesweep.contracts.ids import PRINTABLE, Moment
from sitesweep.contracts.jobs import ChosenLabels, Label
from sitesweep.contracts.stored import Shape, Stored
from sitesweep.core.errors import BadOption, NotFound
from sitesweep.formats.robots.usage import Use

EventType = Literal[
    "url-new", "robots-changed", "verdict-changed", "state-changed", "problem-found", "url-removed", "gap"
]
OPT_IN_EVENTS = ("url-removed",)  # only readers that name these types get them
Event = dict[str, Any]  # `id`, `type` and the type's own fields; readers add what its batch's row knows
_CONSUMER_NAME = r"^[A-Za-z0-9][A-Za-z0-9._-]{0,99}$(?!\n)"
ConsumerName = Annotated[str, Meta(pattern=_CONSUMER_NAME)]
BODY_VERSION = 1
MOST_NAMES = 50  # sources, or domains, in a filter
MOST_NAME = 100  # characters of a webhook's name
WebhookState = Literal[
    "disabled", "failing", "test-failed", "retrying", "behind", "unknown", "untried", "test-passed", "delivering"
]
SourceName = Annotated[str, Meta(pattern=PRINTABLE, max_length=8192)]
Names = Annotated[list[SourceName], Meta(max_length=MOST_NAMES)]


class EventBatch(Stored, kw_only=True):
    events: list[Event]
    sources: list[str] = []  # which all of them name
    labels: list[Label] = []
    found_at: int | None = None  # in milliseconds


class WebhookFilter(Shape, kw_only=True, forbid_unknown_fields=True):
    types: Annotated[list[EventType], option("Only events of this type.", "TYPE", flag="type")] = []
    labels: Annotated[ChosenLabels, option("Only sources with this label.", "NAME=VALUE", flag="label")] = {}
    allowed_for: Annotated[
        Annotated[str, Meta(pattern=PRINTABLE, min_length=1, max_length=500)] | None,
        option("Only URLs that the last known robots.txt opens to this crawler.", "AGENT"),
    ] = None
    backfill: Annotated[bool, option("Also old URLs that came to light late.")] = False
    sources: Annotated[Names, option("Only this source, by name or URL. Can be repeated.", "NAME", flag="source")] = []
    domains: Annotated[Names, option("Only this domain's sources. Can be repeated.", "DOMAIN", flag="domain")] = []
    use: Annotated[Use | None, option("Leave out URLs whose robots.txt says no to this use.")] = None


class FeedFilter(WebhookFilter, kw_only=True):
    since: Annotated[Moment | None, option("Only events found since then: 2d, 12h, or a date.", "WHEN")] = None


class FeedPage(Struct, rename="camel"):
    items: list[Event]
    next_cursor: str  # past all that was looked at, matching or not
    has_more: bool = False
    unknown_rules: int = 0  # the length of `left_out`
    left_out: list[Event] = []  # `allowed_for` or `use` could not judge these, since their URLs' rules are unknown
    never_watched: list[str] = []  # sources and domains that the filter names


class FeedConsumer(Struct):
    name: str
    cursor: str
    lag: int  # kept events after its position; its filters are not known, so it may be owed fewer


def types_with_urls(types: list[EventType]) -> list[EventType]:
    """Give the one type of event whose URLs a plain list has. Raises `BadOption`."""
    if set(types) not in (set(), {"url-new"}, {"url-removed"}):
        raise BadOption("bad-value/txt-types")
    return types or ["url-new"]


def check_consumer(name: str) -> None:
    if not re.match(_CONSUMER_NAME, name):
        raise BadOption("bad-consumer-name")


def check_start(consumer: str | None, after: str | None) -> None:
    if consumer is not None and after is not None:
        raise BadOption("consumer-and-after")
    if after == "":  # as from an unset shell variable, which must not pass for "from the oldest"
        raise BadOption("bad-cursor")
    if consumer is not None:
        check_consumer(consumer)


class WebhookBody(Struct, rename="camel", kw_only=True):
    """The body of a delivery, which only gains fields. It has no `type`: Mattermost would take that for its post's."""

    version: int = BODY_VERSION
    webhook_id: str
    test: bool = False
    text: str
    events: list[Event]
    left_out: list[Event] = []  # as in a `FeedPage`


class NewWebhook(Struct):
    id: str
    host: str
    secret: str
    name: str = ""
    warnings: list[str] = []  # of what its filter names, and no source has


class Webhook(Struct, rename="camel", kw_only=True):
    # Its URL is a secret, so users are told only its host.
    id: str
    host: str
    filters: dict[str, Any]
    created_at: datetime
    lag_events: int  # that its filter wants, and that it has yet to deliver
    lag_seconds: float  # the age of the oldest of them
    last_delivered_at: datetime | None
    failures_in_a_row: int
    next_attempt_at: datetime | None  # while it is failing, unless it is disabled
    last_error: str | None
    last_error_at: datetime | None
    expired_events: int  # that left the feed before it had looked at them
    unknown_rules: int  # URLs that `allowed_for` or `use` left out, since their rules were unknown
    disabled: bool = False  # since it answered 410, until it takes a test
    name: str = ""
    state: WebhookState = "unknown"
    lag_is_exact: bool = False  # else not all were counted, and it is owed at least `lag_events`
    last_test_at: datetime | None = None
    last_test_error: str | None = None  # None if that test got through


class SampleDelivery(Struct):
    delivered: bool
    error: str | None


def default_webhook_name(host: str, hook_id: str) -> str:
    """Name a webhook that was given no name. Its id tells two on one host apart, and is no part of the secret URL."""
    return f"{host} ({hook_id})"


def checked_webhook_name(text: str) -> str:
    """Tidy a webhook's name. Raises `BadOption`, without repeating what may be a secret URL in the wrong field."""
    name = " ".join(text.split())
    if len(name) > MOST_NAME or not name.isprintable():
        raise BadOption("bad-webhook-name", limit=MOST_NAME)
    if "://" in name:
        raise BadOption("bad-webhook-name/url")
    return name


def check_webhook_id(text: str) -> str:
    """Refuse what is no webhook's id, so that a secret URL, given by mistake, goes into no request's path."""
    if not re.fullmatch(r"[0-9a-f]{8}", text):
        raise NotFound("no-such-webhook/id")
    return text
