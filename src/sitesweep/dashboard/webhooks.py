"""Adding, testing and removing webhooks."""

from starlette.responses import Response

from sitesweep.api.domains import split_labels
from sitesweep.api.routing import Routes
from sitesweep.contracts.events import FeedFilter
from sitesweep.dashboard.forms import chosen
from sitesweep.dashboard.pages import PageCall, page, redirect, with_note
from sitesweep.errors import Refused

routes = Routes()


@routes.add("POST", "/ui/webhooks")
async def add_webhook(call: PageCall) -> Response:
    """It answers with the page itself, so that the secret is in no address or cookie."""
    if call.field("label") and call.field("label").find("=") < 1:
        raise Refused("the label cannot be used: write it as name=value")
    labels = {name.strip(): value.strip() for name, value in split_labels(call.fields("label")) if name.strip()}
    filters = chosen(FeedFilter, {"types": call.fields("type"), "labels": labels, "allowed_for": call.field("agent")})
    return await page(call, "webhook.html", hook=await call.client.add_webhook(call.field("url"), filters))


@routes.add("POST", "/ui/webhooks/{id}/test")
async def send_sample(call: PageCall, id: str) -> Response:
    sample = await call.client.test_webhook(id)
    note = "The test was delivered." if sample.delivered else f"The test was not delivered: {sample.error}"
    return with_note(call, note, redirect("/ui/watching"))


@routes.add("POST", "/ui/webhooks/{id}/remove")
async def remove_webhook(call: PageCall, id: str) -> Response:
    await call.client.remove_webhook(id)
    return with_note(call, "The webhook is removed.", redirect("/ui/watching"))
