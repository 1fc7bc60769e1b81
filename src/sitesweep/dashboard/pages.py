"""What every page shares: its call, its templates and its assets."""

import asyncio
import hashlib
import secrets
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from functools import cache
from http import HTTPStatus
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar
from urllib.parse import quote, unquote, urlencode

from starlette.datastructures import FormData, QueryParams
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response

from sitesweep.advice import suggest
from sitesweep.api.routing import Call, HttpError, read_query
from sitesweep.contracts.ids import from_ms
from sitesweep.dashboard import job_words, wording
from sitesweep.dashboard.messages import plainly
from sitesweep.errors import Outage
from sitesweep.formats.domains import unicode_name
from sitesweep.ledger.jobs import Idempotency
from sitesweep.ledger.tokens import secret_hash
from sitesweep.pipeline.jobs import Caller
from sitesweep.queries.report.series_text import CHART_STYLE
from sitesweep.templates import templates_in
from sitesweep.version import __version__

if TYPE_CHECKING:
    from jinja2 import Environment

_HERE = Path(__file__).parent
_ASSETS = {"style.css": "text/css", "script.js": "text/javascript", "icon.svg": "image/svg+xml"}
MAX_NOTE = 600  # characters
FRAME_SECONDS = 2

T = TypeVar("T")


@dataclass
class PageCall(Call):
    form_token: str = ""  # every form carries it as `check`, and no other site can know it
    form: FormData = field(default_factory=FormData)

    def field(self, name: str) -> str:
        value = self.form.get(name)
        return value.strip() if isinstance(value, str) else ""

    def fields(self, name: str) -> list[str]:
        return [value for value in self.form.getlist(name) if isinstance(value, str) and value]

    @property
    def is_refresh(self) -> bool:
        """Whether the script asks, for a page that is on show already."""
        return "x-refresh" in self.request.headers

    def query(self, shape: type[T]) -> T:
        """Links that people pass on gain fields of their own, and forms send empty ones."""
        known = getattr(shape, "__struct_encode_fields__")  # noqa: B009
        pairs = self.request.query_params.multi_items()
        return read_query(
            QueryParams([(name, value.strip()) for name, value in pairs if name in known and value.strip()]), shape
        )

    def _caller(self) -> Caller:
        """A form that carries `once` starts one job, however often it is sent."""
        if not self.field("once"):
            return super()._caller()
        digest = secret_hash(f"{self.request.scope['path']} {self.form.multi_items()}")
        return replace(super()._caller(), idempotency=Idempotency(digest, digest))


def cookie_name(request: Request, ending: str = "") -> str:
    """Browsers share cookies between ports, and two servers on one machine must not sign each other out."""
    _, _, port = request.headers.get("host", "").rpartition(":")
    return (f"sitesweep-{port}" if port.isascii() and port.isdigit() else "sitesweep") + ending


def link(path: str, *parts: str, **query: object) -> str:
    """Each part is one segment of the path. Empty values are left out of the query."""
    pairs = urlencode({name: value for name, value in query.items() if value}, doseq=True, errors="replace")
    return "/".join([path, *(quote(part, safe=":") for part in parts)]) + (pairs and f"?{pairs}")


def redirect(path: str, *parts: str, **query: object) -> Response:
    return RedirectResponse(link(path, *parts, **query), 303)


def with_note(call: PageCall, note: str, response: Response) -> Response:
    """The next page shows the note, once."""
    text = quote(note[:MAX_NOTE], errors="replace")[:3000]
    response.set_cookie(cookie_name(call.request, "-note"), text, 60, httponly=True, samesite="strict")
    return response


async def page(call: PageCall, template: str, **values: Any) -> Response:
    note = "" if call.is_refresh else unquote(call.request.cookies.get(cookie_name(call.request, "-note"), ""))
    response = _render(template, 200, call, note=note, **await _frame(call), **values)
    if note:
        response.delete_cookie(cookie_name(call.request, "-note"))
    return response


async def _frame(call: PageCall) -> dict[str, Any]:
    """Where the platform starts the consumers, there are no workers to tell of."""
    workers = await call.client.workers() if call.services.has_workers else None
    return {"dead_letters": await call.client.dead_letter_count(), "workers": workers}


async def error_page(error: HttpError, call: PageCall | None) -> Response:
    frame = {}
    with suppress(Outage, TimeoutError):  # the banner needs only the ledger, which may be what is away
        async with asyncio.timeout(FRAME_SECONDS if error.status == 503 else None):
            frame = await _frame(call) if call else {}
    return _render(
        "error.html", error.status, call, heading=HTTPStatus(error.status).phrase, problem=str(error), **frame
    )


def sign_in_page(problem: str, onward: str) -> Response:
    return _render("sign_in.html", 401, None, problem=problem, onward=onward)


def _render(template: str, status: int, call: PageCall | None, **values: Any) -> Response:
    may_act = call is not None and not call.token.read_only
    values = {"dead_letters": 0, "workers": None, "note": ""} | values
    text = _templates().get_template(template).render(call=call, may_act=may_act, status=status, **values)
    return HTMLResponse(text.encode(errors="replace"), status)


@cache
def _templates() -> "Environment":
    templates = templates_in(_HERE / "templates")
    templates.filters |= {"moment": _moment, "sentence": _sentence, "plainly": plainly, "unicode": unicode_name}
    edition = hashlib.sha256(b"".join(map(_asset_bytes, _ASSETS))).hexdigest()[:10]
    templates.globals |= {
        "link": link,
        "suggest": suggest,
        "once": lambda: secrets.token_hex(16),
        "wording": wording,
        "jobs_in_words": job_words,
        "version": __version__,
        "edition": edition,
    }
    return templates


def _moment(moment: datetime | int | str) -> str:
    moment = datetime.fromisoformat(moment) if isinstance(moment, str) else moment
    moment = from_ms(moment) if isinstance(moment, int) else moment.astimezone(UTC)
    return f"{moment.day} {moment:%b %Y, %H:%M} UTC"


def _sentence(text: str) -> str:
    """Messages start in lower case; one that starts with a name, such as a domain's, stays so."""
    text = plainly(text) or "?"
    starts_with_word = text.partition(" ")[0].isalpha()
    return f"{text[0].upper() if starts_with_word else text[0]}{text[1:].rstrip('.')}."


@cache
def _asset_bytes(name: str) -> bytes:
    return (_HERE / "assets" / name).read_bytes() + (CHART_STYLE.read_bytes() if name == "style.css" else b"")


async def asset(request: Request) -> Response:
    """Pages ask for these with a hash of their content, so they can be kept for long."""
    name = request.path_params["name"]
    if name not in _ASSETS:
        return Response(status_code=404)
    headers = {"Cache-Control": "max-age=86400", "X-Content-Type-Options": "nosniff"}
    return Response(_asset_bytes(name), headers=headers, media_type=_ASSETS[name])
