"""Commands that read the feed of events, and set up webhooks."""

import sys
from collections.abc import Iterator
from contextlib import aclosing, suppress
from typing import Any

import click
import msgspec

from sitesweep.apps.cli.options import Context, checked, command, flags_of, setting_flags, single_option
from sitesweep.contracts.events import (
    Event,
    FeedFilter,
    Webhook,
    WebhookFilter,
    check_start,
    check_webhook_id,
    checked_webhook_name,
    default_webhook_name,
    types_with_urls,
)
from sitesweep.contracts.ids import utc_text
from sitesweep.core.errors import Refused, UserError
from sitesweep.core.terminal import say, show
from sitesweep.core.words import count, duration

MOST_READ = 10_000  # bytes of standard input

_READER_GONE = "The reader has gone, so the last {events} will come again. To take only some, use --limit."


@command(remote=True)
@single_option("--consumer", metavar="NAME", help="Go on where this name left off, and keep its position.")
@single_option("--after", metavar="CURSOR", help="Start after the event with this cursor.")
@click.option("--follow", is_flag=True, help="Wait for more events, until stopped.")
@single_option("--limit", metavar="N", type=click.IntRange(1), help="Stop after N events. A consumer keeps the rest.")
@flags_of(FeedFilter, are_filters=True)
@click.option(
    "--format", "form", type=click.Choice(("jsonl", "txt")), default="jsonl", help="txt gives the URLs alone."
)
async def feed(
    context: Context,
    consumer: str | None,
    after: str | None,
    follow: bool,
    limit: int | None,
    form: str,
    **choices: Any,
) -> None:
    """Print the events that watching has found, oldest first."""
    from sitesweep.apps.cli.pipes import output_has_arrived
    from sitesweep.apps.cli.result_commands import write_bytes
    from sitesweep.apps.runner.workers import start_logging
    from sitesweep.service.events import feed_pages, page_warnings

    chosen = checked(FeedFilter, choices)
    check_start(consumer, after)
    if form == "txt":
        chosen.types = types_with_urls(chosen.types)
    if consumer and sys.__stdout__ is None:
        raise Refused("no-standard-output")
    start_logging(as_json=False)
    async with (
        context.client() as client,
        aclosing(feed_pages(client, chosen, after=after, consumer=consumer, follow=follow, limit=limit)) as pages,
    ):
        async for page in pages:
            try:
                write_bytes(_lines_of(page.items, form))
                sys.stdout.flush()
                if consumer and page.items and not await output_has_arrived():
                    raise BrokenPipeError
            except BrokenPipeError:  # leaving the loop leaves the page unacknowledged
                if consumer:
                    say(_READER_GONE.format(events=count(len(page.items), "event")))
                raise
            say(*page_warnings(page, context.wording))


def _lines_of(events: list[Event], form: str) -> bytes:
    if form == "txt":
        return "".join(f"{event['url']}\n" for event in events).encode()
    return msgspec.json.Encoder().encode_lines(events)


@command(remote=True, name="list")
async def list_consumers(context: Context) -> None:
    """List the consumers of events, and how far behind each is."""
    from sitesweep.service import events

    async with context.client(ledger_only=True) as client:
        async for each in events.list_consumers.items(client):
            # A consumer's filters are given at each read, so it may be owed fewer.
            show(f"{each.name}  {each.cursor}  {'up to ' * bool(each.lag)}{count(each.lag, 'event')} behind")


@command(remote=True, name="remove")
@click.argument("name")
async def remove_consumer(context: Context, name: str) -> None:
    """Forget a consumer's position. Under that name, the next read starts at the oldest event."""
    from sitesweep.service import events

    check_start(name, None)
    async with context.client(ledger_only=True) as client:
        await events.remove_consumer(client, name)
    say("Removed.")


consumer = click.Group("consumer", [list_consumers, remove_consumer], help="List and remove the consumers of events.")


@command(remote=True, name="add")
@click.argument("url")
@single_option("--name", metavar="NAME", help="What lists and pages call it.")
@flags_of(WebhookFilter, are_filters=True)
async def add_webhook(context: Context, url: str, name: str | None, **filters: Any) -> None:
    """Deliver events from now on to URL, and print the signing secret.

    With - for URL it is read from standard input, which keeps it out of the shell's history.
    """
    from sitesweep.service import events

    chosen, name = checked(WebhookFilter, filters), checked_webhook_name(name or "")
    url = sys.stdin.buffer.read(MOST_READ).decode(errors="surrogateescape") if url == "-" else url
    if not url.strip().isprintable():
        raise click.UsageError("URL takes one line of printable characters")
    async with context.client(ledger_only=True, create=True) as client:
        added = await events.add_webhook(client, events.webhook_request(url, chosen, name))
    show(added.secret)
    say(
        f"Added webhook {added.id} for {added.host}. Its signing secret is not shown again.",
        *added.warnings,
        f"Send a sample with: {context.suggest(f'webhook test {added.id}')}",
    )


@command(remote=True, name="list")
@click.option("--json", "as_json", is_flag=True, help="One JSON object a line.")
async def list_webhooks(context: Context, as_json: bool) -> None:
    """List the webhooks, with their state, lag, last error and last test."""
    from sitesweep.service import events

    async with context.client(ledger_only=True) as client:
        hooks = await events.webhooks(client)
    if not (context.server or all(hook.lag_is_exact for hook in hooks)):
        # Large batches and robots.txt lie in the store. The list must also work where that is away, or not set.
        with suppress(UserError):
            async with context.client() as client:
                hooks = await events.webhooks(client)
    for hook in hooks:
        if as_json:
            print(msgspec.json.encode(hook).decode())
        else:
            show(*_described(context, hook))
    if not hooks:
        say(f"There are no webhooks. Add one with: {context.suggest('webhook add URL')}")


def _described(context: Context, hook: Webhook) -> Iterator[str]:
    is_named = hook.name != default_webhook_name(hook.host, hook.id)
    yield f"{hook.id}  {hook.host}  {_lag(hook)}  {hook.state}  {hook.name if is_named else ''}".rstrip()
    if hook.filters:
        yield f"  filters: {msgspec.json.encode(hook.filters).decode()}"
    yield f"  last delivery: {utc_text(hook.last_delivered_at) if hook.last_delivered_at else 'none yet'}"
    if hook.last_test_at:
        result = f"failed: {hook.last_test_error}" if hook.last_test_error else "passed"
        yield f"  last test: {utc_text(hook.last_test_at)}, {result}"
    if hook.last_error_at:
        yield f"  last error: {utc_text(hook.last_error_at)}, {hook.last_error}"
    if hook.disabled:
        yield f"  disabled: its events wait until a test gets through: {context.suggest(f'webhook test {hook.id}')}"
    if hook.next_attempt_at:
        yield f"  failing: {count(hook.failures_in_a_row, 'attempt')}; the next is at {utc_text(hook.next_attempt_at)}"
    if hook.expired_events:
        yield f"  lost: up to {count(hook.expired_events, 'event')} expired undelivered"
    if hook.unknown_rules:
        yield f"  left out: {count(hook.unknown_rules, 'URL')} whose rules were unknown; deliveries name them"


def _lag(hook: Webhook) -> str:
    if not hook.lag_events:
        return "up to date" if hook.lag_is_exact else "lag unknown, since not all events were looked at"
    events = count(hook.lag_events, "event")
    return f"{'' if hook.lag_is_exact else 'at least '}{events} behind ({duration(hook.lag_seconds)})"


@command(remote=True, name="rename")
@click.argument("hook_id", metavar="ID")
@click.argument("name")
async def rename_webhook(context: Context, hook_id: str, name: str) -> None:
    """Change a webhook's name. With an empty one, it goes by its host and id."""
    from sitesweep.service import events

    async with context.client(ledger_only=True) as client:
        await events.rename_webhook(client, check_webhook_id(hook_id), name)
    say("Renamed.")


@command(remote=True, name="remove")
@click.argument("hook_id", metavar="ID")
async def remove_webhook(context: Context, hook_id: str) -> None:
    """Remove a webhook, with all that it has yet to deliver."""
    from sitesweep.service import events

    async with context.client(ledger_only=True) as client:
        await events.remove_webhook(client, check_webhook_id(hook_id))
    say("Removed.")


@command(remote=True, name="test")
@click.argument("hook_id", metavar="ID")
@setting_flags("allow_private", "resolver")
async def test_webhook(context: Context, hook_id: str) -> int:
    """Send a sample delivery now. Exits 1 unless the receiver takes it, which also enables a disabled webhook."""
    from sitesweep.service import events

    async with context.client(ledger_only=True) as client:
        sample = await events.test_webhook(client, check_webhook_id(hook_id))
    say("Delivered." if sample.delivered else f"Not delivered: {sample.error}.")
    return 0 if sample.delivered else 1


webhook = click.Group(
    "webhook",
    [add_webhook, list_webhooks, rename_webhook, remove_webhook, test_webhook],
    help="Add, list, rename, remove and test the URLs that events are delivered to.",
)

COMMANDS = (feed, consumer, webhook)
