"""`Sweeper`'s arguments: their types, and how they are checked."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any, Literal, TypedDict, TypeVar, get_type_hints

import msgspec

from sitesweep.answers.audit.gate import check_gate
from sitesweep.answers.views import SourceView, WatchView
from sitesweep.contracts.choices import Duration, from_keywords, seconds_of
from sitesweep.contracts.records import Outcome
from sitesweep.contracts.watches import Health
from sitesweep.core.errors import BadOption, BadSetting, Wording
from sitesweep.core.settings import Settings
from sitesweep.formats.passwords import masked
from sitesweep.formats.problems import Severity
from sitesweep.formats.robots.usage import Use
from sitesweep.service.inputs import names_a_file, seed_inputs
from sitesweep.service.sources import Edit, patterns_of
from sitesweep.service.watched_sites import WatchedDomain
from sitesweep.sweeps.uploads import SeedInput

T = TypeVar("T", bound=msgspec.Struct)
Seeds = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]
WatchSeeds = Seeds | Mapping[str, Any] | Iterable[str | os.PathLike[str] | Mapping[str, Any]]

# What a row of /watches, /sources or their tables says beyond a row of a watch list. Such a row can be given again.
_ONLY_SHOWN = {
    name for view in (WatchView, SourceView) for name in (*view.__struct_fields__, *view.__struct_encode_fields__)
} - set(WatchedDomain.__struct_fields__)

PYTHON_WORDING = Wording(
    lambda name: "`Sweeper.series`" if name == "series" else f"`{name}`",
    {
        "no-job-yet": "there is no job yet; start one with `Sweeper.run`",
        "no-data": "there is no data in {folder}; sweep with `Sweeper.run`, or name it with `data`",
    },
)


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
    pages: int | Literal["all"]


class WatchKeywords(Options, total=False):
    every: Duration | None
    max_every: Duration | None
    robots_every: Duration | None
    include: str | Sequence[str]
    exclude: str | Sequence[str]
    whole_sites: bool
    once: bool
    detach: bool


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
    state: Health
    use: Use
    left_out: bool
    sources: Sequence[str]
    types: Sequence[str]
    backfill: bool
    whole_list: bool


class SourceFilters(TypedDict, total=False):
    state: Health
    reason: str
    labels: Mapping[str, str]
    domain: str
    search: str


class SourceOptions(TypedDict, total=False):
    every: Duration
    max_every: Duration
    robots_every: Duration
    include: str | Sequence[str]
    exclude: str | Sequence[str]


class SourceChanges(SourceOptions, total=False):
    labels: Mapping[str, str | Sequence[str]]


class Gate(TypedDict, total=False):
    fail_on: Literal["error", "warning"] | None
    accept: Sequence[str]


class ReportFilters(TypedDict, total=False):
    labels: Mapping[str, str] | None
    agents: Sequence[str]
    by: Sequence[str]
    unique_hosts: bool
    bands: Sequence[int]


class WebhookFilters(TypedDict, total=False):
    types: Sequence[str]
    labels: Mapping[str, str]
    allowed_for: str
    backfill: bool
    sources: Sequence[str]
    domains: Sequence[str]
    use: Use


class FeedFilters(WebhookFilters, total=False):
    since: datetime | str


@contextmanager
def checking_arguments() -> Iterator[None]:
    """Raise a wrong option or setting as a ValueError, which names it as Python does."""
    try:
        yield
    except (BadOption, BadSetting) as error:
        raise ValueError(PYTHON_WORDING.say(error.notice)) from None


def checked(shape: type[T], keywords: Mapping[str, Any]) -> T:
    with checking_arguments():
        return from_keywords(shape, keywords)


def checked_edit(changes: Mapping[str, Any]) -> Edit:
    """A pattern may stand alone, and a wait may be a timedelta."""
    given = dict(changes)
    with checking_arguments():
        for name, value in changes.items():
            if name.endswith("every") and value is not None:
                given[name] = seconds_of(name, value)
            elif name in ("include", "exclude") and isinstance(value, str):
                given[name] = [value]
        edit = from_keywords(Edit, given)
        patterns_of("include", edit.include or ())
        patterns_of("exclude", edit.exclude or ())
    return edit


def checked_gate(gate: Gate) -> tuple[Severity | None, list[str]]:
    """Give the threshold and the accepted codes."""
    if unknown := gate.keys() - Gate.__annotations__.keys():
        raise TypeError(f"there is no argument {min(unknown)!r}")
    accept = gate.get("accept") or ()
    accepted = [accept] if isinstance(accept, str) else list(accept)
    with checking_arguments():
        check_gate(gate.get("fail_on"), accepted)
    return gate.get("fail_on"), accepted


def typed_settings(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Check the settings' types, since `allow_private="no"` would otherwise count as true."""
    types, typed = get_type_hints(Settings), {}
    for name, value in settings.items():
        if name not in types:
            raise ValueError(f"there is no setting {name!r}")
        try:
            is_duration = types[name] is float and isinstance(value, str | timedelta)  # which `Settings.load` reads
            typed[name] = value if is_duration else msgspec.convert(value, types[name] | None)
        except msgspec.ValidationError as error:
            raise ValueError(f"{name}: {error}") from None
    return typed


def seeds_and_rows(given: WatchSeeds, data: Path) -> tuple[list[SeedInput], list[WatchedDomain]]:
    """Sort seeds into those that are read as files, and the dicts among them, which are rows as the API has them."""
    is_one = isinstance(given, str) or (isinstance(given, Mapping) and "domain" in given)
    seeds: list[Any] = list(given) if isinstance(given, Iterable) and not is_one else [given]
    if not seeds:
        raise ValueError("there are no seeds")
    paths, names, rows = list[str](), list[str](), list[WatchedDomain]()
    with checking_arguments():
        for seed in seeds:
            if isinstance(seed, Mapping):
                ignored = _ONLY_SHOWN if "state" in seed else ()
                fields = {name: value for name, value in seed.items() if name not in ignored}
                if ignored and seed.get("url"):
                    fields["domain"] = seed["url"]
                rows.append(from_keywords(WatchedDomain, fields))
                rows[-1].source(whole_site=True)  # which says what is wrong with its host or its files
            elif isinstance(seed, os.PathLike):
                paths.append(os.fsdecode(seed))
            elif (len(seeds) == 1 and isinstance(seed, str)) or names_a_file(str(seed)):
                paths.append(str(seed))
            else:  # a cell of a list, such as a column of a data frame: a bad one is rejected, not fatal
                names.append(masked(str(seed)).encode(errors="replace").decode())
        inputs = seed_inputs(paths, data)
    if names:
        inputs.append(SeedInput("the list", ["list.json"], typed=msgspec.json.encode(names)))
    return inputs, rows
