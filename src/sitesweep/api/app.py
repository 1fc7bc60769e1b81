"""The API as an ASGI application."""

import secrets
from collections.abc import Awaitable, Callable, Mapping
from typing import Any

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route

from sitesweep import clock
from sitesweep.api import audits, domains, feed, jobs, operations, watches, webhooks
from sitesweep.api import reports as answers
from sitesweep.api.openapi import document
from sitesweep.api.routing import Call, Endpoint, HttpError, Routes, problem_response, trace_of
from sitesweep.contracts.ids import DEFAULT_TENANT
from sitesweep.errors import Conflict, Damaged, Gone, NotFound, Outage, Refused, TooLarge, TooNew
from sitesweep.ledger.tokens import Token, find_token, token_hash
from sitesweep.logs import About, about, log
from sitesweep.tenant import Services

_STATUSES = {NotFound: 404, Conflict: 409, Gone: 410, TooLarge: 413}
_CHALLENGE = {"WWW-Authenticate": "Bearer"}
SAFE_HEADERS = {
    "X-Content-Type-Options": "nosniff",
    "Content-Security-Policy": "default-src 'none'; sandbox",
    "Cache-Control": "no-store",
}

routes = Routes(
    route for module in (jobs, domains, watches, feed, webhooks, answers, audits, operations) for route in module.routes
)


@routes.add("GET", "/openapi.json")
async def openapi(call: Call) -> dict[str, Any]:
    """This document."""
    return document(routes)


class Authenticator:
    """Knows the services and the tokens. `first_token` is a secret that the ledger does not hold."""

    def __init__(
        self,
        services_for: Callable[[Request], Awaitable[Services]],
        first_token: str = "",
        first_tenant: str = DEFAULT_TENANT,
    ) -> None:
        self.services_for = services_for
        self._first_hash = token_hash(first_token) if first_token else None
        self._first = Token(first_tenant, "first", "", False, clock.now())

    async def token(self, services: Services, digest: str) -> Token | None:
        if self._first_hash and secrets.compare_digest(digest, self._first_hash):
            return self._first
        return await find_token(services.database, digest)

    async def admit(self, request: Request, endpoint: Endpoint, trace_id: str) -> Call:
        services = await self.services_for(request)
        if endpoint.public:
            return Call(request, services, Token(DEFAULT_TENANT, "", "", True, clock.now()), trace_id)
        scheme, _, secret = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer" or not secret.strip():
            advice = "`sitesweep token create` makes one, for the tenant that --tenant names"
            raise HttpError(401, f"send `Authorization: Bearer TOKEN`; {advice}", _CHALLENGE)
        token = await self.token(services, token_hash(secret.strip()))
        if token is None:
            raise HttpError(401, "the token is unknown or revoked", _CHALLENGE)
        about.set(About(trace_id, tenant=token.tenant_id))
        if (endpoint.writes or endpoint.restricted) and token.read_only:
            raise HttpError(403, "the token is read-only")
        return Call(request, services, token, trace_id)


def create_api(authenticator: Authenticator) -> Starlette:
    by_path: dict[str, dict[str, Endpoint]] = {}
    for endpoint in routes:
        by_path.setdefault(endpoint.path, {})[endpoint.method] = endpoint
    paths = [Route(path, _handler(authenticator, methods), methods=list(methods)) for path, methods in by_path.items()]
    app = Starlette(routes=paths, exception_handlers={HTTPException: no_such_route})
    app.router.redirect_slashes = False
    return app


def _handler(authenticator: Authenticator, methods: Mapping[str, Endpoint]) -> Callable[[Request], Awaitable[Response]]:
    async def handle(request: Request) -> Response:
        endpoint, trace_id = methods.get(request.method) or methods["GET"], trace_of(request)
        about.set(About(trace_id))
        try:
            response = await endpoint.answer(await authenticator.admit(request, endpoint, trace_id))
        except Exception as error:
            failure = as_http_error(error, trace_id)
            response = problem_response(failure.status, str(failure), failure.headers)
        response.headers.update(SAFE_HEADERS | {"X-Trace-Id": trace_id})
        return response

    return handle


def as_http_error(error: Exception, trace_id: str) -> HttpError:
    if isinstance(error, HttpError):
        return error
    if isinstance(error, Refused):
        return HttpError(_STATUSES.get(type(error), 422), str(error))
    if isinstance(error, ClientDisconnect):
        return HttpError(400, "the request was cut short")
    if isinstance(error, Outage):
        log.warning("cannot answer: %s", error)
        return HttpError(503, "the ledger, the store or the queue does not answer; try again", {"Retry-After": "5"})
    log.error("the request failed", exc_info=error)
    return HttpError(
        500, str(error) if isinstance(error, Damaged | TooNew) else f"a fault of ours; the log has trace {trace_id}"
    )


async def no_such_route(request: Request, error: Exception) -> Response:
    assert isinstance(error, HTTPException)
    detail = "there is no such route; /openapi.json lists them" if error.status_code == 404 else error.detail
    return problem_response(error.status_code, detail, error.headers)
