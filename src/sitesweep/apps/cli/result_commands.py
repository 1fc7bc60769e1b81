"""Commands that read results."""

import asyncio
import io
import os
import re
import sys
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Sequence
from contextlib import asynccontextmanager, suppress
from functools import partial
from itertools import islice
from json import detect_encoding
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

import click
import msgspec

from sitesweep.apps.cli.options import (
    FAILED_CHECK,
    Context,
    checked,
    command,
    flags_of,
    keep_freed_memory,
    setting_flags,
    single_option,
)
from sitesweep.contracts.choices import typed_domain
from sitesweep.contracts.exports import Format, Query, Table, check_filters
from sitesweep.contracts.ids import is_job_id
from sitesweep.contracts.reports import ReportQuery, SeriesQuery
from sitesweep.core import terminal
from sitesweep.core.errors import BadOption, Refused, notice
from sitesweep.core.words import count

if TYPE_CHECKING:
    from sitesweep.answers.rows import CheckRow

MAX_LINE = 65_536
_CONTROLS = re.compile(rb"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f]|\r(?!\n)|\xc2[\x80-\x9f]")
_REPORT_FORMATS = ("text", "json", "html", "csv")

output_option = click.option(
    "--output", "-o", type=click.Path(dir_okay=False, path_type=Path), help="In place of standard output."
)


job_option = single_option(
    "--job", metavar="JOB", help="This job's results (an id, or `latest`), not each domain's latest."
)


@command(remote=True)
@click.argument("domain")
@job_option
@click.option("--json", "as_json", is_flag=True, help="Print it as GET /domains/{domain} does.")
async def show(context: Context, domain: str, job: str | None, as_json: bool) -> None:
    """Show one domain's result."""
    from sitesweep.apps.cli.show_domain import describe_domain
    from sitesweep.service.results import get_domain

    domain = typed_domain(domain)
    async with context.client() as client:
        view = await get_domain(client, domain, job)
    if as_json:
        print(msgspec.json.encode(view).decode())
    else:
        terminal.show(*describe_domain(view))


@command(remote=True)
@click.argument("table", type=click.Choice(get_args(Table)))
@click.option("--format", type=click.Choice(get_args(Format)), help="[default: by the name of --output, else jsonl]")
@output_option
@flags_of(Query, are_filters=True)
@setting_flags("processes")
async def export(context: Context, output: Path | None, **choices: Any) -> None:
    """Write a table of the results.

    It has each domain's latest state, unless --job is given.
    """
    from sitesweep.answers.notes import table_notices
    from sitesweep.apps.runner.parallel_export import export_on_cores

    query = checked(Query, choices | {"format": choices["format"] or format_of(output, get_args(Format), "jsonl")})
    check_filters(query)
    if query.format in ("parquet", "xlsx") and not output and sys.stdout.isatty():
        raise click.UsageError(f"{query.format} is not for a terminal; name a file with --output")
    keep_freed_memory()
    notes = Counter[str]()
    async with context.client() as client:
        await write_output(export_on_cores(client, query, notes), output)
    terminal.say(*map(str, table_notices(notes, query)))


@command(remote=True)
@click.option(
    "--job", "jobs", multiple=True, metavar="JOB", help="This job (an id, or `latest`); several for a series."
)
@flags_of(ReportQuery, are_filters=True, only=("labels", "agents", "by", "unique_hosts", "named"))
@single_option("--bands", metavar="RANK,...", help="Break the shares down by rank, into bands that end at these.")
@click.option("--series", is_flag=True, help="The figures of each job, in order of date.")
@click.option("--panel", is_flag=True, help="A series of only those domains that are known in every job.")
@click.option(
    "--format", "form", type=click.Choice(_REPORT_FORMATS), help="[default: by the name of --output, else text]"
)
@output_option
async def report(
    context: Context,
    jobs: tuple[str, ...],
    bands: str | None,
    series: bool,
    panel: bool,
    form: str | None,
    output: Path | None,
    **rest: Any,
) -> None:
    """Show the share of sites that shut out each AI crawler."""
    from sitesweep.answers.report.writing import written
    from sitesweep.service import results

    query: ReportQuery | SeriesQuery
    if wrong := [job for job in jobs if not is_job_id(job)]:
        raise click.UsageError(f"--job: {wrong[0][:100]!r} is not a job's id")
    if bands is not None:
        if not re.fullmatch(r"[1-9][0-9]{0,11}(, ?[1-9][0-9]{0,11})*", bands):
            raise BadOption("bad-value/bands")
        rest["bands"] = list(map(int, bands.split(",")))
    if series or panel:
        if rest.pop("named"):
            raise click.UsageError("--named has no series; follow a name with --series --agent NAME")
        query = checked(SeriesQuery, rest | {"jobs": jobs, "panel": panel})
    elif len(set(jobs)) > 1:
        raise click.UsageError("--job is given twice, and takes one value without --series")
    else:
        query = checked(ReportQuery, rest | {"job": jobs[0] if jobs else None})
    form = form or format_of(output, _REPORT_FORMATS, "text")
    async with context.client() as client:
        made = await (
            results.report(client, query) if isinstance(query, ReportQuery) else results.series(client, query)
        )
    await write_text(written(made, form), output)
    terminal.say(*made.notes)


@command(remote=True)
@click.argument("urls", nargs=-1, metavar="[URL|-]...")
@single_option("--agent", required=True, metavar="NAME", help="The crawler, such as GPTBot.")
@job_option
@single_option("--robots", metavar="FILE", help="Answer from this draft, for any host and for bare paths.")
@click.option(
    "--expect", type=click.Choice(["allowed", "blocked"]), help="Exit with 3 if any URL gets another verdict."
)
@click.option("--json", "as_json", is_flag=True, help="One JSON object a line.")
async def check(
    context: Context,
    urls: tuple[str, ...],
    agent: str,
    job: str | None,
    robots: str | None,
    expect: str | None,
    as_json: bool,
) -> int:
    """Tell whether a crawler may fetch URLs.

    Answers from the stored robots.txt or a draft, with the deciding line, and fetches nothing.
    With no URL, or -, reads one a line from standard input. Prints the verdict, the URL and the cause, between tabs.
    """
    from sitesweep.formats.crawlers import crawler_named

    if not urls and sys.stdin.isatty():
        raise click.UsageError("name some URLs, or pipe them in")
    if robots and job:
        raise click.UsageError("choose --robots for a draft, or --job for what a sweep found")
    if robots == "-" and "-" in (urls or "-"):
        raise click.UsageError("standard input can hold the draft or the URLs, not both")
    checked(Query, {"table": "agents", "agents": [agent]})
    lines = (
        line
        for url in urls or "-"
        for line in (_standard_input() if url == "-" else [os.fsencode(url).decode(errors="replace")])
    )
    wanted, verdicts = filter(None, map(str.strip, lines)), Counter[str]()
    async with _checker(context, agent, job, robots) as check_some:
        while some := list(islice(wanted, 2000)):
            rows = await check_some(some)
            verdicts.update(row.verdict for row in rows)
            text = msgspec.json.Encoder().encode_lines(rows) if as_json else "".join(map(_check_line, rows)).encode()
            sys.stdout.buffer.write(text)
            await asyncio.sleep(0)  # lets Ctrl-C in
    if verdicts["blocked"] and (crawler := crawler_named(agent)).may_ignore_robots:
        terminal.say(str(notice("may-ignore-robots", operator=str(crawler.operator), agent=crawler.name)))
    if expect and not verdicts:
        raise Refused("nothing-checked")
    if expect and (others := verdicts.total() - verdicts[expect]):
        terminal.say(f"Not {expect}: {others:,} of {count(verdicts.total(), 'URL')}.")
        return FAILED_CHECK
    return 0


@asynccontextmanager
async def _checker(
    context: Context, agent: str, job: str | None, draft: str | None
) -> AsyncIterator[Callable[[list[str]], Awaitable[list["CheckRow"]]]]:
    from sitesweep.answers.audit.drafts import check_by_draft, rules_to_check
    from sitesweep.service import results

    if draft is not None:
        from sitesweep.apps.inspecting import read_draft

        limit = context.settings.robots_bytes
        yield partial(check_by_draft, await rules_to_check(*read_draft(draft, limit), limit), agent)
        return
    async with context.client() as client:

        async def check_stored(urls: list[str]) -> list["CheckRow"]:
            return (await results.check(client, agent, urls, job)).results

        yield check_stored


def _standard_input() -> Iterator[str]:
    with open(0, "rb", closefd=False) as data:
        text = io.TextIOWrapper(data, detect_encoding(data.peek(4)), "replace")
        while line := text.readline(MAX_LINE):
            if len(line) == MAX_LINE:
                raise click.UsageError(f"a line of the input is over {MAX_LINE:,} characters; it takes one URL a line")
            yield line


def _check_line(row: "CheckRow") -> str:
    cause = f"line {row.line}: {row.rule}" if row.rule else row.reason or "no rule applies"
    return f"{row.verdict}\t{terminal.plain(row.url)}\t{terminal.plain(cause)}\n"


def format_of(output: Path | None, formats: Sequence[str], default: str) -> str:
    """Give the format that the file's name asks for."""
    ending = output.suffix.lower().lstrip(".") if output else ""
    ending = {"ndjson": "jsonl", "htm": "html", "txt": "text" if default == "text" else "txt"}.get(ending, ending)
    if ending and ending not in formats:
        terminal.say(f"Writing {default}: this command has no format {ending!r}. --format takes {', '.join(formats)}.")
    return ending if ending in formats else default


def write_bytes(data: bytes) -> None:
    """Write to standard output, without a site's control characters if that is a terminal."""
    sys.stdout.buffer.write(_CONTROLS.sub("\ufffd".encode(), data) if sys.stdout.isatty() else data)


async def write_text(text: str, output: Path | None) -> None:
    async def whole() -> AsyncIterator[bytes]:
        yield text.encode(errors="replace")

    await write_output(whole(), output)


async def write_output(chunks: AsyncIterator[bytes], output: Path | None) -> None:
    """Write to a file or standard output. A file appears whole or not at all, so a failure keeps the earlier one."""
    if output is None or str(output) == "-":
        async for chunk in chunks:
            write_bytes(chunk)
        return
    is_device = output.exists() and not output.is_file()
    target = output if is_device else output.resolve()
    draft = target if is_device else target.with_name(f".{target.name[:100]}.{os.getpid()}.part")
    if not target.parent.is_dir():
        raise click.UsageError(f"there is no folder {terminal.plain(output.parent)}")
    try:
        with draft.open("wb") as file:
            async for chunk in chunks:
                file.write(chunk)
        if not is_device:
            draft.replace(target)
    finally:
        if not is_device:
            with suppress(OSError):
                draft.unlink()


COMMANDS = (show, export, report, check)
