"""What every route shares: its declaration, the token, typed input, and errors as RFC 9457 problems."""

import hashlib
import re
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from http import HTTPStatus
from types import UnionType
from typing import Any, TypeVar, get_args, get_type_hints

import msgspec
from starlette.datastructures import QueryParams
from starlette.requests import Request
from starlette.responses import Response

from sitesweep.client.local import LocalClient
from sitesweep.contracts.ids import new_trace_id
from sitesweep.ledger.jobs import Idempotency
from sitesweep.ledger.tokens import Token
from sitesweep.pipeline.jobs import Caller
from sitesweep.tenant import Services

MAX_JSON_BYTES = 16 * 2**20  # room for 100,000 domains
MAX_IDEMPOTENCY_KEY = 200

T = TypeVar("T")
Handler = TypeVar("Handler", bound=Callable[..., Awaitable[Any]])


class HttpError(Exception):
    def __init__(self, status: int, detail: str, headers: Mapping[str, str] | None = None) -> None:
        super().__init__(detail)
        self.status, self.headers = status, headers


class Problem(msgspec.Struct):
    """RFC 9457."""

    type: str
    title: str
    status: int
    detail: str


class Input(msgspec.Struct, rename="camel", kw_only=True, forbid_unknown_fields=True):
    """A request's body or query. A misspelt field is refused, since ignoring it would do something else."""


@dataclass
class Call:
    request: Request
    services: Services
    token: Token
    trace_id: str
    body: bytes = b""
    is_idempotent: bool = False

    @property
    def client(self) -> LocalClient:
        return LocalClient(self.services, self.token.tenant_id, self._caller())

    def query(self, shape: type[T]) -> T:
        return read_query(self.request.query_params, shape)

    def _caller(self) -> Caller:
        name = f"token:{self.token.name or self.token.id}"[:200]
        key = self.request.headers.get("idempotency-key") if self.is_idempotent else None
        if key is None:
            return Caller(name, self.trace_id)
        if not (0 < len(key) <= MAX_IDEMPOTENCY_KEY and key.isascii() and key.isprintable()):
            raise HttpError(400, f"Idempotency-Key must be 1 to {MAX_IDEMPOTENCY_KEY} printable ASCII characters")
        canonical = msgspec.json.encode(msgspec.json.decode(self.body or b"{}"), order="sorted")
        digest = hashlib.sha256(self.request.url.path.encode() + canonical).hexdigest()
        return Caller(name, self.trace_id, Idempotency(key, digest))


@dataclass
class Endpoint:
    """A handler takes the `Call`, then its path's parameters, and `query` or `body` if it declares them."""

    method: str
    path: str
    handler: Callable[..., Awaitable[Any]]
    status: int = 200
    public: bool = False
    reads_only: bool = False  # a POST that a read-only token may use
    restricted: bool = False  # a GET that it may not
    idempotent: bool = False  # takes Idempotency-Key
    upload: bool = False
    media_types: tuple[str, ...] = ()  # of a handler that gives its own Response
    types: dict[str, Any] = field(init=False)

    def __post_init__(self) -> None:
        self.types = get_type_hints(self.handler)
        if isinstance(self.types["return"], UnionType):  # JSON, or else a Response of its own
            self.types["return"] = get_args(self.types["return"])[0]

    @property
    def writes(self) -> bool:
        return self.method != "GET" and not self.reads_only

    async def answer(self, call: Call) -> Response:
        call.is_idempotent = self.idempotent
        arguments: dict[str, Any] = dict(call.request.path_params)
        if "query" in self.types:
            arguments["query"] = call.query(self.types["query"])
        elif self.method != "GET" and call.request.query_params:  # to ignore `?dryRun` or `?job` would do harm
            raise HttpError(422, "this route takes no query; its fields, if any, go in a JSON body")
        if "body" in self.types:
            call.body = await read_body(call.request, MAX_JSON_BYTES)
            arguments["body"] = _decode(call.body or b"{}", self.types["body"])
        reply = await self.handler(call, **arguments)
        return reply if isinstance(reply, Response) else json_response(reply, self.status)


class Routes(list[Endpoint]):
    def add(self, method: str, path: str, **traits: Any) -> Callable[[Handler], Handler]:
        def register(handler: Handler) -> Handler:
            self.append(Endpoint(method, path, handler, **traits))
            return handler

        return register


def json_response(value: object, status: int = 200) -> Response:
    return Response(msgspec.json.encode(value), status, media_type="application/json")


def problem_response(status: int, detail: str, headers: Mapping[str, str] | None = None) -> Response:
    problem = Problem("about:blank", HTTPStatus(status).phrase, status, detail.encode(errors="replace").decode())
    return Response(msgspec.json.encode(problem), status, headers, "application/problem+json")


def trace_of(request: Request) -> str:
    parent = re.fullmatch(
        r"[0-9a-f]{2}-(?!0{32})([0-9a-f]{32})-[0-9a-f]{16}-.*", request.headers.get("traceparent", "")
    )
    ray = re.fullmatch(r"[0-9A-Za-z-]{1,64}", request.headers.get("cf-ray", ""))
    return parent[1] if parent else ray[0] if ray else new_trace_id()


def declared_length(request: Request) -> int:
    length = request.headers.get("content-length", "")
    return int(length) if re.fullmatch(r"[0-9]{1,20}", length) else 0


async def read_body(request: Request, limit: int) -> bytes:
    too_large = HttpError(413, f"the body may have {limit:,} bytes")
    if declared_length(request) > limit:
        raise too_large
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > limit:
            raise too_large
    return bytes(body)


def read_query(given: QueryParams, shape: type[T]) -> T:
    described = msgspec.inspect.type_info(shape)
    assert isinstance(described, msgspec.inspect.StructType)
    lists = {each.encode_name for each in described.fields if isinstance(each.type, msgspec.inspect.ListType)}
    if repeated := [name for name in given if name not in lists and len(given.getlist(name)) > 1]:
        raise HttpError(422, f"in the query: `{repeated[0][:100]}` is given twice")
    values = {name: given.getlist(name) if name in lists else value for name, value in given.items() if value}
    try:
        return msgspec.convert(values, shape, strict=False)
    except msgspec.ValidationError as error:
        raise HttpError(422, f"in the query: {error}") from None


def _decode(body: bytes, shape: type[T]) -> T:
    try:
        return msgspec.json.decode(body, type=shape)
    except msgspec.ValidationError as error:
        raise HttpError(422, str(error)) from None
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise HttpError(400, f"the body is not JSON: {error}") from None
