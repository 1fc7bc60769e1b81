"""What every page shares: its call and its route, links and paging, templates and assets."""

import asyncio
import hashlib
import secrets
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cache, cached_property
from http import HTTPStatus
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar
from urllib.parse import quote, unquote, urlencode

from msgspec import Struct
from starlette.datastructures import FormData, QueryParams
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response

from sitesweep.answers.report.text import CHART_STYLE
from sitesweep.answers.workers import workers_of
from sitesweep.apps.api import caller_name
from sitesweep.apps.dashboard import job_wording, wording
from sitesweep.apps.http import Failure, read_query, refuse_query
from sitesweep.contracts.choices import from_keywords
from sitesweep.contracts.ids import JobId, from_ms
from sitesweep.core.errors import Outage, suggest
from sitesweep.core.templates import templates_in
from sitesweep.formats.domains import unicode_name
from sitesweep.service.operations import Input, LocalClient
from sitesweep.storage.ledger.jobs import Idempotency
from sitesweep.storage.ledger.tokens import Token, secret_hash
from sitesweep.storage.tenant import Services, Tenant
from sitesweep.sweeps.jobs import Caller
from sitesweep.version import __version__

if TYPE_CHECKING:
    from jinja2 import Environment

_HERE = Path(__file__).parent
_ASSETS = {"style.css": "text/css", "script.js": "text/javascript", "icon.svg": "image/svg+xml"}
MAX_NOTE = 600  # characters
FRAME_SECONDS = 2

T = TypeVar("T", bound=Struct)
Handler = TypeVar("Handler", bound=Callable[..., Awaitable[Response]])
MOST_BACK = 20
_START = "-"


class OfJob(Input, kw_only=True):
    job: JobId | None = None


@dataclass
class PageCall:
    """A signed-in request for a page."""

    request: Request
    services: Services
    token: Token
    trace_id: str
    form_token: str  # every form carries it as `check`, and no other site can know it
    form: FormData = field(default_factory=FormData)

    @cached_property
    def tenant(self) -> Tenant:
        return self.services.tenant(self.token.tenant_id)

    @property
    def client(self) -> LocalClient:
        idempotency = None
        if self.field("once"):  # such a form starts one job, however often it is sent
            digest = secret_hash(f"{self.request.scope['path']} {self.form.multi_items()}")
            idempotency = Idempotency(digest, digest)
        caller = Caller(caller_name(self.token), self.trace_id, idempotency)
        return LocalClient(self.services, self.token.tenant_id, caller, wording.PAGE_WORDING)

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
        """Read the query, without the unknown fields that shared links gain, or the empty ones that forms send."""
        return _known_fields(self.request.query_params.multi_items(), shape)

    def form_as(self, shape: type[T]) -> T:
        """Read the form in the same way."""
        return _known_fields([(name, each) for name in self.form for each in self.fields(name)], shape)


def _known_fields(pairs: Sequence[tuple[str, str]], shape: type[T]) -> T:
    known = getattr(shape, "__struct_encode_fields__")  # noqa: B009
    return read_query(
        QueryParams([(name, value.strip()) for name, value in pairs if name in known and value.strip()]), shape
    )


@dataclass
class PageRoute:
    """Its handler takes the `PageCall`, then its path's parameters, and `query` if it declares one."""

    method: str
    path: str
    handler: Callable[..., Awaitable[Response]]
    public: bool = False  # its handler takes the `SignIns` and the request
    restricted: bool = False  # a GET that a read-only token may not use
    upload: bool = False

    async def answer(self, call: PageCall) -> Response:
        arguments: dict[str, Any] = dict(call.request.path_params)
        if shape := self.handler.__annotations__.get("query"):
            arguments["query"] = call.query(shape)
        else:
            refuse_query(call.request)
        return await self.handler(call, **arguments)


class Routes(list[PageRoute]):
    def add(self, method: str, path: str, **traits: bool) -> Callable[[Handler], Handler]:
        def register(handler: Handler) -> Handler:
            self.append(PageRoute(method, path, handler, **traits))
            return handler

        return register


def chosen(shape: type[T], keywords: Mapping[str, object]) -> T:
    """Options from a form's fields, where an empty one is not given."""
    return from_keywords(shape, {name: value for name, value in keywords.items() if value or type(value) is int})


def cookie_name(request: Request, ending: str = "") -> str:
    """Name a cookie by the port too, or two servers on one machine would sign each other out."""
    _, _, port = request.headers.get("host", "").rpartition(":")
    return (f"sitesweep-{port}" if port.isascii() and port.isdigit() else "sitesweep") + ending


def link(path: str, *parts: str, **query: object) -> str:
    """Make an address. Each part is one segment of the path. Empty values are left out of the query."""
    pairs = urlencode({name: value for name, value in query.items() if value}, doseq=True, errors="replace")
    return "/".join([path, *(quote(part, safe=":") for part in parts)]) + (pairs and f"?{pairs}")


def redirect(path: str, *parts: str, **query: object) -> Response:
    return RedirectResponse(link(path, *parts, **query), 303)


def with_note(call: PageCall, note: str, response: Response) -> Response:
    """Have the next page show a note, once."""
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
    """Read what every page's banners show. Where the platform starts the consumers, there are no workers to tell of."""
    workers = await workers_of(call.tenant) if call.services.has_workers else None
    return {"dead_letters": sum((await call.tenant.dead_letters.counts(None)).values()), "workers": workers}


async def error_page(error: Failure, request: Request, call: PageCall | None) -> Response:
    frame = {}
    with suppress(Outage, TimeoutError):  # the banner needs only the ledger, which may be what is away
        async with asyncio.timeout(FRAME_SECONDS if error.status == 503 else None):
            frame = await _frame(call) if call else {}
    return _render(
        "error.html",
        error.status,
        call,
        heading=HTTPStatus(error.status).phrase,
        problem=wording.PAGE_WORDING.say(error.notice),
        may_retry=error.status == 503 and request.method == "GET",
        **frame,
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
    templates.filters |= {
        "moment": _moment,
        "sentence": _sentence,
        "say": wording.PAGE_WORDING.say,
        "unicode": unicode_name,
    }
    edition = hashlib.sha256(b"".join(map(_asset_bytes, _ASSETS))).hexdigest()[:10]
    templates.globals |= {
        "link": link,
        "with_label": _with_label,
        "suggest": suggest,
        "once": lambda: secrets.token_hex(16),
        "wording": wording,
        "job_wording": job_wording,
        "version": __version__,
        "edition": edition,
    }
    return templates


def _with_label(pairs: Sequence[str], name: str, value: str) -> list[str]:
    return [*(pair for pair in pairs if pair.partition("=")[0] != name), f"{name}={value}"]


def _moment(moment: datetime | int | str) -> str:
    moment = datetime.fromisoformat(moment) if isinstance(moment, str) else moment
    moment = from_ms(moment) if isinstance(moment, int) else moment.astimezone(UTC)
    return f"{moment.day} {moment:%b %Y, %H:%M} UTC"


def _sentence(text: str) -> str:
    """Give a message its capital and full stop. One that starts with a name, such as a domain's, gets no capital."""
    text = text or "?"
    starts_with_word = text.partition(" ")[0].isalpha()
    return f"{text[0].upper() if starts_with_word else text[0]}{text[1:].rstrip('.')}."


@cache
def _asset_bytes(name: str) -> bytes:
    return (_HERE / "assets" / name).read_bytes() + (CHART_STYLE.read_bytes() if name == "style.css" else b"")


async def asset(request: Request) -> Response:
    """Serve the style sheet, the script or the icon. Pages ask for each by a hash, so it can be cached for long."""
    name = request.path_params["name"]
    if name not in _ASSETS:
        return Response(status_code=404)
    headers = {"Cache-Control": "max-age=86400", "X-Content-Type-Options": "nosniff"}
    return Response(_asset_bytes(name), headers=headers, media_type=_ASSETS[name])


class Pager(NamedTuple):
    """The links of a list that can only be read forwards. Its address carries the places of the pages before."""

    path: str
    filters: Mapping[str, object]
    cursor: str
    back: Sequence[str]
    next_cursor: str | None
    is_searching: bool  # the time ran out before the page was full
    wanted: int  # rows

    @property
    def first(self) -> str | None:
        return link(self.path, **self.filters) if self.cursor and self.back[-1:] != [_START] else None

    @property
    def previous(self) -> str | None:
        if not self.back:
            return None
        return link(self.path, cursor=self.back[-1] != _START and self.back[-1], back=self.back[:-1], **self.filters)

    @property
    def next(self) -> str | None:
        back = [*self.back, self.cursor or _START][-MOST_BACK:]
        return link(self.path, cursor=self.next_cursor, back=back, **self.filters) if self.next_cursor else None
