"""Webhooks: how each is doing, and adding, testing, renaming and removing them."""

from typing import NamedTuple

from msgspec import structs
from starlette.responses import Response

from sitesweep.answers.feed import resolved_filter
from sitesweep.apps.dashboard import wording
from sitesweep.apps.dashboard.labels import label_picker, picked
from sitesweep.apps.dashboard.pages import PageCall, Routes, chosen, page, redirect, with_note
from sitesweep.contracts.events import MOST_NAME, WebhookFilter
from sitesweep.contracts.sources import domain_of
from sitesweep.core.errors import BadOption, Refused
from sitesweep.formats.crawlers import NAMES
from sitesweep.service import events
from sitesweep.service.operations import Input
from sitesweep.watching.webhooks.status import webhook_statuses

SECONDS, SCRIPT_SECONDS = 0.05, 0.5  # for counting the lags

routes = Routes()


class Asked(Input, kw_only=True):
    paused: bool = False


class Problem(NamedTuple):
    """Why a form was refused. The page shows it in that form, with all that was typed."""

    form: str = ""  # "new", or the id of the webhook that was to be renamed
    text: str = ""


@routes.add("GET", "/ui/webhooks", restricted=True)
async def webhooks_page(call: PageCall, query: Asked) -> Response:
    return await _listing(call, query.paused, Problem())


async def _listing(call: PageCall, paused: bool, problem: Problem) -> Response:
    response = await page(
        call,
        "webhooks.html",
        hooks=await webhook_statuses(call.tenant, SCRIPT_SECONDS if call.is_refresh else SECONDS),
        paused=paused and "true",
        problem=problem,
        picker=await label_picker(call, "sources", picked(call.fields("label"))),
        crawlers=NAMES,
        most_hooks=events.MOST_WEBHOOKS,
        most_name=MOST_NAME,
    )
    response.status_code = 422 if problem.text else 200
    return response


async def _refusing(call: PageCall, form: str, text: str) -> Response:
    return await _listing(call, bool(call.field("paused")), Problem(form, text))


def _back(call: PageCall, note: str) -> Response:
    return with_note(call, note, redirect("/ui/webhooks", paused=call.field("paused") and "true"))


@routes.add("POST", "/ui/webhooks")
async def add_webhook(call: PageCall) -> Response:
    """Add a webhook, and answer with the page itself, so that the secret is in no address or cookie."""
    given = {
        "types": call.fields("type"),
        "labels": picked(call.fields("label")),
        "sources": call.field("source") and [call.field("source")],
        "allowed_for": call.field("agent"),
        "backfill": bool(call.field("backfill")),
    }
    try:
        wanted = await _with_site_for_host(call, resolved_filter(chosen(WebhookFilter, given)))
        request = events.webhook_request(call.field("url"), wanted, call.field("name"))
        if warnings := await events.filter_warnings(call.client, wanted):
            return await _refusing(call, "new", " ".join(warnings))
        hook = await events.add_webhook(call.client, request)
    except Refused as refusal:
        return await _refusing(call, "new", wording.PAGE_WORDING.say(refusal.notice))
    return await page(call, "webhook.html", hook=hook, paused=call.field("paused") and "true")


async def _with_site_for_host(call: PageCall, wanted: WebhookFilter) -> WebhookFilter:
    """Take a host of which only sections or feeds are watched for all of those, since it names no source."""
    hosts = [name for name in wanted.sources if name == domain_of(name)]
    if hosts and not any(row.is_watched for row in (await call.tenant.sources.named(hosts)).values()):
        return structs.replace(wanted, sources=[], domains=hosts)
    return wanted


@routes.add("POST", "/ui/webhooks/{id}/test")
async def send_sample(call: PageCall, id: str) -> Response:
    sample = await events.test_webhook(call.client, id)
    return _back(
        call, "The test was delivered." if sample.delivered else f"The test was not delivered: {sample.error}."
    )


@routes.add("POST", "/ui/webhooks/{id}/rename")
async def rename_webhook(call: PageCall, id: str) -> Response:
    try:
        await events.rename_webhook(call.client, id, call.field("name"))
    except BadOption as refusal:
        return await _refusing(call, id, wording.PAGE_WORDING.say(refusal.notice))
    return _back(call, "The webhook is renamed.")


@routes.add("POST", "/ui/webhooks/{id}/remove")
async def remove_webhook(call: PageCall, id: str) -> Response:
    await events.remove_webhook(call.client, id)
    return _back(call, "The webhook is removed.")
