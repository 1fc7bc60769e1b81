"""What commands share: their flags, made from the fields of settings and queries, and their errors and exit codes."""

import atexit
import functools
import gc
import os
import re
import shlex
import sys
from collections.abc import Callable, Coroutine, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, TypeVar

import click
import msgspec
from msgspec import inspect as kinds

from sitesweep.apps.clients import Connection
from sitesweep.contracts.choices import Option, from_keywords, options_in
from sitesweep.contracts.ids import DEFAULT_TENANT, is_job_id, is_tenant_id
from sitesweep.core.errors import COMMAND_WORDING, BadOption, BadSetting, UserError, flag, storage_flags, tenant_flag
from sitesweep.core.settings import Settings
from sitesweep.core.terminal import fill_closed_streams, plain, say, silence
from sitesweep.core.words import count

FAILED_CHECK, INTERRUPTED = 3, 130

_STORAGE = ("data", "queue", "store", "ledger")
_METAVARS = {
    "data": "DIR",
    "resolver": "ADDRESS:PORT",
    "layout": "files|packed",
    "credentials": "FILE",
    "event_days": "DAYS",
}
_COMMON = "data layout contact allow_private ignore_robots credentials timeout"
_MORE_HELP = "sitesweep.more_help"

F = TypeVar("F", bound=Callable[..., Any])
T = TypeVar("T", bound=msgspec.Struct)


@dataclass(frozen=True)
class Context(Connection):
    storage_flags: str  # as typed, for the commands that we suggest

    def suggest(self, words: str) -> str:
        return f"sitesweep {words}{self.storage_flags}"


class _Duration(click.types.StringParamType):
    """A number, which may have a unit. `Settings.load` reads it."""

    name = "float or duration"


class _Setting(click.Option):
    """Listed apart in --help, so that a command's own options come first."""


class _RareSetting(_Setting):
    """Listed by --help-all alone."""


class _Command(click.Command):
    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        super().__init__(*arguments, **keywords)
        if rare := sum(isinstance(each, _RareSetting) for each in self.params):
            words = f"Show this message with {count(rare, 'rarely used setting')}."
            self.params.append(
                click.Option(
                    ["--help-all"], is_flag=True, is_eager=True, expose_value=False, callback=_help_all, help=words
                )
            )

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        titles = {click.Option: "Options", _Setting: "Settings (each is also a SITESWEEP_* variable)"}
        if ctx.meta.get(_MORE_HELP):
            titles[_RareSetting] = "Rarely used settings"
        for kind, title in titles.items():
            chosen = (each.get_help_record(ctx) for each in self.get_params(ctx) if type(each) is kind)
            if records := list(filter(None, chosen)):
                with formatter.section(title):
                    formatter.write_dl(records)


def _help_all(context: click.Context, _: click.Parameter, is_given: bool) -> None:
    if is_given:
        context.meta[_MORE_HELP] = True
        click.echo(context.get_help())
        context.exit()


def setting_flags(*names: str) -> Callable[[Any], Any]:
    def decorate(function: F) -> F:
        for each in reversed([each for each in fields(Settings) if each.name in names]):
            default = f"{each.default:,.0f}" if each.type in (int, float) else each.default
            metavar = _METAVARS.get(each.name) or {int: "N", float: "SECONDS"}.get(each.type)
            kind: dict[str, Any] = {"type": _Duration() if each.type is float else each.type, "metavar": metavar}
            function = click.option(
                flag(each.name),
                cls=_Setting if each.name in _COMMON.split() else _RareSetting,
                default=None,
                help=each.metadata["help"] + (f"  [default: {default}]" if each.default else ""),
                **({"is_flag": True} if each.type is bool else kind),
            )(function)
        return function

    return decorate


def together(*decorators: Callable[[F], F]) -> Callable[[F], F]:
    return lambda function: functools.reduce(lambda inner, decorate: decorate(inner), reversed(decorators), function)


def storage_options(*, remote: bool) -> Callable[[Any], Any]:
    option = functools.partial(click.option, cls=_Setting)
    return together(
        setting_flags("data"),
        option("--tenant", metavar="ID", help=f"Whose jobs and results to use.  [default: {DEFAULT_TENANT}]"),
        option("--server", metavar="URL", hidden=not remote, help="Work through this deployment's API, not on --data."),
        option("--token", hidden=not remote, help="The token for --server. Safer in SITESWEEP_TOKEN."),
    )


work_options = setting_flags(*(each.name for each in fields(Settings) if each.name not in _STORAGE))


def command(
    *, remote: bool = False, stored: bool = True, name: str | None = None
) -> Callable[[Callable[..., Any]], click.Command]:
    """Make a command of a coroutine that takes the `Context`, and may give an exit code."""

    def decorate(work: Callable[..., Coroutine[Any, Any, int | None]]) -> click.Command:
        @functools.wraps(work)
        def invoke(**given: Any) -> None:
            sys.exit(_exit_code(lambda: work(_context(given, remote), **given)))

        return click.command(name or work.__name__, cls=_Command)(
            storage_options(remote=remote)(invoke) if stored else invoke
        )

    return decorate


def _context(given: dict[str, Any], remote: bool) -> Context:
    """Takes the shared flags out of `given`. They may stand before the command's name or after it."""
    takes_credentials = "credentials" in given
    chosen = {name: value for name, value in (click.get_current_context().obj or {}).items() if value is not None}
    for name in (*(each.name for each in fields(Settings)), "tenant", "server", "token"):
        if (value := given.pop(name, None)) is not None:
            chosen[name] = value
    flags = "".join(f" --{name} {shlex.quote(chosen[name])}" for name in ("data", "tenant", "server") if name in chosen)
    if not remote and "server" in chosen:
        raise click.UsageError("this command works where the data is, and cannot use --server")
    if "server" in chosen and "layout" in chosen:
        raise click.UsageError("with --server, the deployment decides the layout; leave out --layout")
    is_local = not remote or ("data" in chosen and "server" not in chosen)  # a flag outranks SITESWEEP_SERVER
    tenant, server, token = (
        chosen.pop(name, None) or os.environ.get(f"SITESWEEP_{name.upper()}") for name in ("tenant", "server", "token")
    )
    if tenant and not is_tenant_id(tenant):
        raise click.UsageError("--tenant takes up to 63 lower-case letters, digits, '-' and '_'")
    if tenant and " --tenant " not in flags:  # the variable may have been set for this one command
        flags += tenant_flag(tenant)
    storage_flags.set(flags)
    try:
        settings = Settings.load(os.environ, **chosen)
        if takes_credentials and settings.credentials:  # before any job is made
            from sitesweep.fetch.credentials import load_credentials

            load_credentials(settings.credentials)
    except BadSetting as error:
        raise click.UsageError(plain(error)) from None
    return Context(
        settings, tenant or DEFAULT_TENANT, None if is_local else server, token, COMMAND_WORDING, None, flags
    )


def keep_freed_memory() -> None:
    """Have glibc reuse the memory of large buffers, and not ask the system anew for each.

    It does so for blocks up to the size of the largest that it has freed. That saves an export a twelfth of its time.
    """
    bytes(2 * 2**20)


def _exit_code(start: Callable[[], Coroutine[Any, Any, int | None]]) -> int:
    from sitesweep.backends.wiring import run_loop

    fill_closed_streams()
    # Visits and rows make very many short-lived objects and hardly a cycle, so looking for cycles seldom pays.
    gc.set_threshold(20_000, 20, 20)
    atexit.register(gc.freeze)  # nor does Python's last look for them, once everything is closed
    try:
        code = run_loop(start())
        sys.stdout.flush()
    except BrokenPipeError:  # the reader has all that it wanted
        silence(sys.stdout)
        return 0
    except BadOption as error:
        raise click.UsageError(plain(error)) from None
    except UserError as error:
        say(f"Error: {error}")
        return 1
    except OSError as error:
        say(f"Error: {f'{error.filename}: ' if error.filename else ''}{error.strerror or error}")
        return 1
    except KeyboardInterrupt:
        return INTERRUPTED
    return code or 0


def flags_of(
    shape: type[msgspec.Struct], *, are_filters: bool = False, only: Sequence[str] = (), without: Sequence[str] = ()
) -> Callable[[Any], Any]:
    chosen = [each for each in options_in(shape) if (not only or each.name in only) and each.name not in without]
    return together(*(_flag(each, are_filters) for each in chosen))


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
        case kinds.UnionType():
            traits["callback"] = number_or_word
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


def number_or_word(context: click.Context, parameter: click.Parameter, value: str | None) -> int | str | None:
    return int(value) if value and re.fullmatch(r"-?[0-9]{1,18}", value) else value


def _pairs(context: click.Context, parameter: click.Parameter, values: tuple[str, ...]) -> dict[str, str]:
    labels: dict[str, str] = {}
    for name, is_pair, value in (each.partition("=") for each in values):
        if not (name.strip() and is_pair):
            raise click.BadParameter("it takes NAME=VALUE")
        if labels.setdefault(name.strip(), value.strip()) != value.strip():
            raise click.BadParameter(f"{plain(name)} is given twice")
    return labels


def checked(shape: type[T], values: Mapping[str, Any]) -> T:
    return from_keywords(shape, {name: value for name, value in values.items() if value != ()})
