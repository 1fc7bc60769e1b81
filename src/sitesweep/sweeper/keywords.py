"""The types of `Sweeper`'s arguments."""

import os
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from typing import Any, TypedDict, get_type_hints

import msgspec

from sitesweep.contracts.records import Outcome
from sitesweep.settings import Settings

Seeds = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]


class ListOptions(TypedDict, total=False):
    column: str
    label_columns: Sequence[str]
    labels: Mapping[str, str]


class Options(ListOptions, total=False):
    sitemaps: str
    max_sitemaps: int
    max_urls: int
    since: datetime | str
    also: Sequence[str]
    refetch: bool


class Filters(TypedDict, total=False):
    job: str
    domains: Sequence[str]
    labels: Mapping[str, str]
    outcome: Outcome
    reason: str
    since: datetime | str
    new: bool
    unique: bool
    allowed_for: str
    extensions: bool
    agents: Sequence[str]
    from_job: str
    gaps: bool


class ReportFilters(TypedDict, total=False):
    labels: Mapping[str, str] | None
    agents: Sequence[str]
    by: Sequence[str]
    unique_hosts: bool


class FeedFilters(TypedDict, total=False):
    types: Sequence[str]
    labels: Mapping[str, str]
    allowed_for: str
    backfill: bool


def typed_settings(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Checked here, since `allow_private="no"` would otherwise count as true."""
    types, typed = get_type_hints(Settings), {}
    for name, value in settings.items():
        if name not in types:
            raise ValueError(f"there is no setting {name!r}")
        try:
            typed[name] = msgspec.convert(value, types[name] | None)
        except msgspec.ValidationError as error:
            raise ValueError(f"{name}: {error}") from None
    return typed
