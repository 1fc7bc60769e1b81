"""The flags of a job's options and of a query's filters, made from their fields."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

import click
import msgspec
from msgspec import inspect as kinds

from sitesweep.cli.options import together
from sitesweep.contracts.choices import Option, from_keywords, options_in
from sitesweep.contracts.ids import is_job_id
from sitesweep.formats.domains import parse_domain
from sitesweep.formats.passwords import masked
from sitesweep.terminal import plain

T = TypeVar("T", bound=msgspec.Struct)


def flags_of(
    shape: type[msgspec.Struct], *, are_filters: bool = False, only: Sequence[str] = ()
) -> Callable[[Any], Any]:
    return together(*(_flag(each, are_filters) for each in options_in(shape) if not only or each.name in only))


def _flag(option: Option, is_filter: bool) -> Callable[[Any], Any]:
    traits: dict[str, Any] = {"metavar": option.metavar, "help": option.purpose}
    if option.tables:
        traits["help"] = f"{', '.join(option.tables)}: {option.purpose[0].lower()}{option.purpose[1:]}"
    match option.kind:
        case kinds.BoolType():
            traits["is_flag"] = True
        case kinds.DictType():
            traits |= {"multiple": True, "callback": _pairs}
        case kinds.ListType():
            traits["multiple"] = True
        case kinds.IntType(ge=least):
            traits["type"] = click.IntRange(least)
        case kinds.LiteralType(values=values):
            traits["type"] = click.Choice(values)
    make = single_option if is_filter and not traits.keys() & {"is_flag", "multiple"} else click.option
    return make(f"--{option.flag or option.name.replace('_', '-')}", option.name, **traits)


def single_option(*names: str, **traits: Any) -> Callable[[Any], Any]:
    """An option that chooses data. Given twice, it is refused, since dropping one would pass for an answer to both."""
    return click.option(*names, multiple=True, callback=_only_value, **traits)


def _only_value(context: click.Context, parameter: click.Parameter, values: tuple[str, ...]) -> str | None:
    if len(set(values)) > 1:
        raise click.BadParameter("it is given twice, and takes one value")
    # An empty one, as from an unset shell variable, must not pass for "every job".
    if values and parameter.metavar == "JOB" and not is_job_id(values[0]):
        raise click.BadParameter(f"{values[0][:100]!r} is not a job's id")
    return values[0] if values else None


def _pairs(context: click.Context, parameter: click.Parameter, values: tuple[str, ...]) -> dict[str, str]:
    labels: dict[str, str] = {}
    for name, is_pair, value in (each.partition("=") for each in values):
        if not (name.strip() and is_pair):
            raise click.BadParameter("it takes NAME=VALUE")
        if labels.setdefault(name.strip(), value.strip()) != value.strip():
            raise click.BadParameter(f"{plain(name)} is given twice")
    return labels


def checked(shape: type[T], values: Mapping[str, Any]) -> T:
    try:
        return from_keywords(shape, {name: value for name, value in values.items() if value != ()})
    except ValueError as error:
        raise click.UsageError(plain(error)) from None


def typed_domain(text: str) -> str:
    try:
        return parse_domain(text)
    except ValueError as error:
        raise click.UsageError(plain(f"{masked(text)!r} is not a domain: {error}")) from None
