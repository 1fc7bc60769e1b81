"""Commands that audit: one site or file now, or the stored sites."""

from collections import Counter
from pathlib import Path
from typing import Any

import click

from sitesweep import terminal
from sitesweep.cli.flags import checked, flags_of, single_option, typed_domain
from sitesweep.cli.options import FAILED_CHECK, Context, command, fetching_options
from sitesweep.cli.results import output_option, write_bytes, write_text
from sitesweep.contracts.audits import AuditQuery, SiteAudit
from sitesweep.errors import Refused
from sitesweep.formats.catalogue import SEVERITIES, Severity, is_at_least
from sitesweep.words import count

fail_on_option = click.option(
    "--fail-on", type=click.Choice(["error", "warning"]), help="Exit with 3 if a problem is at least this severe."
)


@command(stored=False)
@click.argument("target", metavar="DOMAIN|URL|FILE")
@single_option("--agent", metavar="NAME", help="The crawler to audit for, in place of Googlebot.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object, with every problem.")
@fail_on_option
@fetching_options
async def inspect(context: Context, target: str, agent: str | None, as_json: bool, fail_on: Severity | None) -> int:
    """Audit one site, one sitemap or a draft, now.

    Prints the crawlers' verdicts, the sitemaps and the problems, and keeps nothing. A sitemap's URL means that
    sitemap and its children. A local robots.txt or sitemap, or - for standard input, is checked without the network.
    """
    from sitesweep.cli.inspecting import inspect_target

    checked(AuditQuery, {"agent": agent})
    found = await inspect_target(context, target, agent, as_json=as_json)
    return FAILED_CHECK * _fails(found, fail_on) if isinstance(found, SiteAudit) else found


@command(remote=True)
@flags_of(AuditQuery, are_filters=True)
@output_option
@click.option("--client", metavar="NAME", help="Whom the HTML is for.  [default: the value of a single --label]")
@click.option("--json", "as_json", is_flag=True, help="One JSON object for each site.")
@fail_on_option
async def audit(
    context: Context, output: Path | None, client: str | None, as_json: bool, fail_on: Severity | None, **filters: Any
) -> int:
    """Audit the stored sites.

    Prints a line for each. With --output, writes one HTML file to send or print: each problem with its count,
    examples and fix, and what is new or mended since the sweep before.
    """
    import msgspec

    from sitesweep.cli.clients import open_client
    from sitesweep.queries.audit import text

    query = checked(AuditQuery, filters)
    if output and (as_json or output.suffix.lower() not in ("", ".html", ".htm")):
        raise click.UsageError("--output writes HTML; print that to get a PDF, or use `export problems` for a table")
    kept, totals, has_failed, missing = list[SiteAudit](), Counter[str](), False, _named_domains(query)
    async with open_client(context) as source:
        async for site in source.audit(query):
            has_failed |= _fails(site, fail_on)
            totals["site"] += 1
            totals.update({str(each): site.total(each) for each in SEVERITIES})
            missing.pop(site.domain, None)
            if output:
                kept.append(site)
                text.check_site_count(len(kept))
            elif as_json:
                write_bytes(msgspec.json.encode(site) + b"\n")
            else:
                terminal.show(text.site_line(site))
    if not totals["site"]:
        raise Refused("nothing was audited: no stored site passes these filters")
    if output:
        await write_text(text.html_page(kept, query, client), output)
    terminal.say(f"{count(totals['site'], 'site')}: {text.in_words(totals)}.")
    if missing:
        terminal.say(f"Not audited, since they are not stored or fail a filter: {', '.join(list(missing)[:10])}.")
    return FAILED_CHECK if has_failed else int(bool(missing))


def _named_domains(query: AuditQuery) -> dict[str, None]:
    return dict.fromkeys(map(typed_domain, query.domains or ()))


def _fails(site: SiteAudit, threshold: Severity | None) -> bool:
    if threshold is None:
        return False
    # A refusal is only a warning, but a check that has seen nothing, as with a wrong password, must not pass.
    saw_nothing = not site.sitemap_count and any(each.code == "robots-failed" for each in site.problems)
    return saw_nothing or any(is_at_least(each.severity, threshold) for each in site.problems)


COMMANDS = (inspect, audit)
