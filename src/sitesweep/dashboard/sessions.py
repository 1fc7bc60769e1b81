"""Signing in and out."""

import re
from dataclasses import dataclass, field
from urllib.parse import quote, urlencode

from starlette.datastructures import QueryParams
from starlette.requests import Request
from starlette.responses import Response

from sitesweep.api.app import Authenticator
from sitesweep.api.routing import HttpError, Routes, read_body
from sitesweep.dashboard.forms import MAX_FORM_BYTES, refuse_other_sites
from sitesweep.dashboard.pages import PageCall, cookie_name, redirect, sign_in_page
from sitesweep.errors import Outage
from sitesweep.ledger.sessions import SESSION_SECONDS, Sessions
from sitesweep.ledger.tokens import secret_hash, token_hash
from sitesweep.logs import About, about

_OWN_PAGE = re.compile(r"/(ui/[!-\[\]-~]*|\?[!-~]*)?")
_NOT_RECORDED = (
    "you are signed out in this browser. The ledger cannot record that yet, so if you fear that your cookie was "
    "copied, have your token revoked"
)

routes = Routes()


@dataclass
class SignIns:
    authenticator: Authenticator
    sessions: Sessions = field(default_factory=Sessions)

    async def admit(self, request: Request, trace_id: str) -> PageCall:
        scheme, _, bearer = request.headers.get("authorization", "").partition(" ")
        has_bearer = scheme.lower() == "bearer"
        if not (secret := bearer.strip() if has_bearer else request.cookies.get(cookie_name(request))):
            raise HttpError(401, "")
        services = await self.authenticator.services_for(request)
        digest = token_hash(secret) if has_bearer else await self.sessions.token_hash(services.database, secret)
        if digest is None:
            raise HttpError(401, "your sign-in has ended or expired")
        if (token := await self.authenticator.token(services, digest)) is None:
            raise HttpError(401, "your token has been revoked, or the server has been restarted")
        about.set(About(trace_id, tenant=token.tenant_id))
        return PageCall(request, services, token, trace_id, form_token=secret_hash(f"form {secret}")[:32])

    async def end(self, request: Request) -> bool:
        """End the browser's session, if it has one. Gives whether the ledger knows."""
        if secret := request.cookies.get(cookie_name(request)):
            self.sessions.end(secret)
            try:
                await self.sessions.save_ends((await self.authenticator.services_for(request)).database)
            except Outage:
                return False
        return True


def page_asked_for(request: Request) -> str:
    """To go on to after signing in."""
    query = urlencode([pair for pair in request.query_params.multi_items() if pair[0] != "token"], errors="replace")
    path = quote(request.scope["path"], safe="/:", errors="replace") + (query and f"?{query}")
    return path if request.method == "GET" else "/"


@routes.add("POST", "/ui/sign-in", public=True)
async def sign_in(sign_ins: SignIns, request: Request) -> Response:
    """Exchange a token, from the form or from a link, for a session."""
    fields, onward = request.query_params, page_asked_for(request)
    if request.method == "POST":
        refuse_other_sites(request)
        fields = QueryParams(await read_body(request, MAX_FORM_BYTES))
        onward = fields.get("next", "")
    onward = onward if _OWN_PAGE.fullmatch(onward) else "/"
    services, digest = await sign_ins.authenticator.services_for(request), token_hash(fields.get("token", "").strip())
    if await sign_ins.authenticator.token(services, digest) is None:
        problem = "that token is unknown or revoked, or its server has been restarted since it was printed"
        return sign_in_page(problem, onward)
    await sign_ins.end(request)
    response, secret = redirect(onward), await sign_ins.sessions.begin(services.database, digest)
    is_secure = "https" in (request.scope["scheme"], request.headers.get("x-forwarded-proto"))
    response.set_cookie(cookie_name(request), secret, SESSION_SECONDS, secure=is_secure, httponly=True, samesite="lax")
    return response


@routes.add("POST", "/ui/sign-out", public=True)
async def sign_out(sign_ins: SignIns, request: Request) -> Response:
    """It asks for no form's check, so that it works from any tab. Other sites cannot send the cookie."""
    refuse_other_sites(request)
    response = redirect("/") if await sign_ins.end(request) else sign_in_page(_NOT_RECORDED, "/")
    if cookie_name(request) in request.cookies:
        response.delete_cookie(cookie_name(request))
    return response
