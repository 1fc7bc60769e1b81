"""Commands that audit: one site or file now, or the stored sites."""

import dataclasses
import sys
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, get_args

import click

from sitesweep.apps.cli.options import (
    FAILED_CHECK,
    INTERRUPTED,
    Context,
    checked,
    command,
    flags_of,
    number_or_word,
    setting_flags,
    single_option,
    together,
)
from sitesweep.apps.cli.result_commands import format_of, job_option, output_option, write_bytes, write_text
from sitesweep.apps.cli.source_commands import pace_options, pattern_options
from sitesweep.contracts.audits import AuditQuery, InspectionQuery
from sitesweep.contracts.choices import typed_domain
from sitesweep.contracts.exports import Format
from sitesweep.contracts.migration import MigrationQuery, MoveResult
from sitesweep.core import terminal
from sitesweep.core.errors import Notice, Refused, flag
from sitesweep.core.words import count
from sitesweep.formats.problems import SEVERITIES, Severity

_FETCHING = "allow_private credentials ignore_robots timeout deadline contact user_agent resolver sitemap_limit"
_MIGRATION_FORMATS = ("text", *get_args(Format))

gate_options: Callable[[Any], Any] = together(
    click.option(
        "--fail-on",
        type=click.Choice(["error", "warning"]),
        help="Exit with 3 if a problem is at least this severe, or something could not be checked.",
    ),
    click.option("--accept", "accepted", multiple=True, metavar="CODE", help="This does not count for --fail-on."),
)


def _refuse_own_settings(context: Context, given: Mapping[str, Any]) -> None:
    """A server fetches by its own settings, and must not seem to have taken ours."""
    named = [name for name in _FETCHING.split() if given.get(name) is not None]
    if context.server and named:
        raise click.UsageError(f"a server fetches with its own settings; leave out {flag(named[0])}")


@command(remote=True, stored=False)
@click.argument("target", metavar="DOMAIN|URL|FILE|FOLDER")
@single_option("--site", metavar="URL", help="The site that this folder or staging host stands in for.")
@click.option(
    "--pages",
    metavar="N|all",
    callback=number_or_word,
    help="Check this many listed pages.  [default: 50 of a site, all of a folder]",
)
@single_option("--agent", metavar="NAME", help="The crawler to audit for, in place of Googlebot.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object, with every problem.")
@gate_options
@click.option("--as-source", is_flag=True, help="Show what `watch` would read for this row, with these five options.")
@pace_options
@pattern_options
@click.option("--server", metavar="URL", help="Have this deployment fetch the site.")
@click.option("--token", help="The token for --server. Safer in SITESWEEP_TOKEN.")
@setting_flags(*_FETCHING.split())
async def inspect(
    context: Context,
    as_json: bool,
    as_source: bool,
    fail_on: Severity | None,
    accepted: tuple[str, ...],
    **choices: Any,
) -> int:
    """Audit one site, a build, one sitemap or a draft, now.

    Prints the crawlers' verdicts, the sitemaps and the problems, and keeps nothing. A sitemap's URL means that
    sitemap and its children. A folder, a local robots.txt or sitemap, or - for standard input, is checked without the
    network.
    """
    from sitesweep.answers.audit.gate import check_gate, failing_codes
    from sitesweep.apps.cli.inspecting import inspect_as_source, inspect_target
    from sitesweep.service.inputs import names_a_file
    from sitesweep.service.source_inspections import SourceQuery

    of_source = {name: choices.pop(name) for name in ("every", "max_every", "robots_every", "include", "exclude")}
    query = checked(InspectionQuery, choices)
    if as_source and (fail_on or accepted or query != InspectionQuery(target=query.target)):
        raise click.UsageError("--as-source makes no audit; leave out --site, --pages, --agent, --fail-on and --accept")
    if not as_source and any(of_source.values()):
        raise click.UsageError("a pace or a pattern goes with --as-source")
    check_gate(fail_on, accepted)
    if " --server " not in context.storage_flags:  # it needs no data, so SITESWEEP_SERVER does not concern it
        context = dataclasses.replace(context, server=None)
    _refuse_own_settings(context, click.get_current_context().params)
    if as_source and names_a_file(query.target):
        raise click.UsageError("--as-source takes one row, not a file; `sitesweep seeds FILE --sources` shows a list's")
    if as_source:
        row = checked(SourceQuery, {"row": query.target, **of_source})
        return 0 if await inspect_as_source(context, row, as_json=as_json) else INTERRUPTED
    found = await inspect_target(context, query, as_json=as_json)
    return INTERRUPTED if found is None else _exit_code(failing_codes(found, fail_on, accepted))


@command(remote=True)
@flags_of(AuditQuery, are_filters=True)
@output_option
@click.option(
    "--client", "addressee", metavar="NAME", help="Whom the HTML is for.  [default: the value of a single --label]"
)
@single_option("--by", metavar="LABEL", help="Write one file for each value of this label, into the folder --output.")
@click.option("--json", "as_json", is_flag=True, help="One JSON object for each site.")
@gate_options
async def audit(
    context: Context,
    output: Path | None,
    addressee: str | None,
    by: str | None,
    as_json: bool,
    fail_on: Severity | None,
    accepted: tuple[str, ...],
    **filters: Any,
) -> int:
    """Audit the stored sites.

    Prints a line for each. With --output, writes an HTML report to send or print: what changed since the sweep
    before, each problem with its fix, what passed, which crawlers may come in, and the URLs by section.
    """
    import msgspec

    from sitesweep.answers.audit import text
    from sitesweep.answers.audit.gate import check_gate, failing_codes
    from sitesweep.answers.audit.report import UNLABELLED, Reports, check_report_options
    from sitesweep.service.results import audited_sites

    query = checked(AuditQuery, filters)
    check_gate(fail_on, accepted)
    check_report_options(output, by, addressee)
    if output and (as_json or (by is None and output.suffix.lower() not in ("", ".html", ".htm"))):
        raise click.UsageError("--output writes HTML; print that to get a PDF, or use `export problems` for a table")
    reports, totals = Reports(query, by, addressee), Counter[str]()
    failing, missing = list[str](), _named_domains(query)
    incomplete: list[Notice] = []
    async with context.client() as client:
        async for site in audited_sites(client, query, missing=incomplete):
            failing += [code for code in failing_codes(site, fail_on, accepted) if code not in failing]
            totals["site"] += 1
            totals.update({str(each): site.total(each) for each in SEVERITIES})
            missing.pop(site.domain, None)
            if output:
                reports.add(site)
            elif as_json:
                write_bytes(msgspec.json.encode(site) + b"\n")
            else:
                terminal.show(text.site_line(site))
    terminal.say(*map(str, incomplete))
    if not totals["site"]:
        raise Refused("nothing-audited")
    for path, page in reports.files(output, incomplete) if output else ():
        await write_text(page, path)
        if by is not None:
            terminal.show(str(path))
    if reports.unlabelled:
        terminal.say(f"{UNLABELLED} has the {count(reports.unlabelled, 'site')} without that label.")
    terminal.say(f"{count(totals['site'], 'site')}: {text.in_words(totals)}.")
    if missing:
        terminal.say(f"Not audited, since they are not stored or fail a filter: {', '.join(list(missing)[:10])}.")
    # A gate must not pass a job whose sites it has not all seen.
    return _exit_code(failing) or int(bool(missing or (fail_on and query.job and incomplete)))


@command(remote=True)
@click.argument("domain", metavar="OLD")
@single_option("--to", metavar="NEW", help="Ask for each URL's path on this host, such as a staging host.")
@job_option
@click.option(
    "--format", "form", type=click.Choice(_MIGRATION_FORMATS), help="[default: by the name of --output, else text]"
)
@output_option
@gate_options
@setting_flags(*(name for name in _FETCHING.split() if name != "sitemap_limit"))
async def migration(
    context: Context,
    form: str | None,
    output: Path | None,
    fail_on: Severity | None,
    accepted: tuple[str, ...],
    **choices: Any,
) -> int:
    """Check that a site's old URLs survive a relaunch.

    Asks for each URL that the stored result of OLD lists, and follows its redirects. Each is same, redirected,
    temporary, to-home, noindex, lost or unknown. The text leaves out the first two.
    """
    from sitesweep.answers.audit.gate import check_gate
    from sitesweep.apps.cli.migrating import run_migration

    query = checked(MigrationQuery, choices)
    query.domain = typed_domain(query.domain)
    check_gate(fail_on, accepted, get_args(MoveResult))
    _refuse_own_settings(context, click.get_current_context().params)
    form = form or format_of(output, _MIGRATION_FORMATS, "text")
    if form in ("parquet", "xlsx") and not output and sys.stdout.isatty():
        raise click.UsageError(f"{form} is not for a terminal; name a file with --output")
    return await run_migration(context, query, form, output, fail_on, accepted)


def _named_domains(query: AuditQuery) -> dict[str, None]:
    return dict.fromkeys(map(typed_domain, query.domains or ()))


def _exit_code(failing: Sequence[str]) -> int:
    if failing:
        terminal.say(f"Failed on: {', '.join(failing)}.")
    return FAILED_CHECK if failing else 0


COMMANDS = (inspect, audit, migration)
