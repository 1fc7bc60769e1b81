"""Signing in and out, and making sure that a form came from one of our pages."""

import re
import secrets
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from urllib.parse import quote, urlencode

from starlette.datastructures import FormData, QueryParams
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import Request
from starlette.responses import Response

from sitesweep.apps.api import Authenticator
from sitesweep.apps.dashboard.pages import PageCall, PageRoute, Routes, cookie_name, redirect, sign_in_page
from sitesweep.apps.http import HttpError, declared_length, read_body
from sitesweep.core.errors import Forbidden
from sitesweep.core.logs import About, about
from sitesweep.storage.ledger.tokens import SESSION_SECONDS, Sessions, secret_hash, token_hash
from sitesweep.sweeps.uploads import too_large, up_to

MAX_FORM_BYTES = 64 * 1024
MAX_PASTED_BYTES = 8 * 2**20

_OWN_PAGE = re.compile(r"/(ui/[!-\[\]-~]*|\?[!-~]*)?")
_NOT_RECORDED = (
    "you are signed out in this browser. The ledger cannot record that yet, so if you fear that your cookie was "
    "copied, have your token revoked"
)

routes = Routes()


def refuse_other_sites(request: Request) -> None:
    if request.headers.get("sec-fetch-site", "none") not in ("same-origin", "none"):
        raise Forbidden("foreign-form")


@asynccontextmanager
async def checked_form(call: PageCall, route: PageRoute) -> AsyncIterator[None]:
    """Fills `call.form` for a POST, or refuses it."""
    try:
        if route.method == "POST":
            refuse_other_sites(call.request)
            if call.token.read_only:
                raise Forbidden("read-only/page")
            call.form = await (_upload_form(call) if route.upload else _small_form(call.request))
            if not secrets.compare_digest(str(call.form.get("check")).encode(), call.form_token.encode()):
                raise Forbidden("foreign-form/sign-in")
        yield
    finally:
        await call.form.close()


async def _small_form(request: Request) -> FormData:
    return FormData(list(QueryParams(await read_body(request, MAX_FORM_BYTES)).multi_items()))


async def _upload_form(call: PageCall) -> FormData:
    request, limit = call.request, call.services.settings.upload_bytes
    if not request.headers.get("content-type", "").startswith("multipart/form-data"):
        return await _small_form(request)
    if declared_length(request) > limit + MAX_FORM_BYTES:
        raise too_large(limit)
    chunks = up_to(limit + MAX_FORM_BYTES, request.stream())
    parser = MultiPartParser(request.headers, chunks, max_files=1, max_fields=5, max_part_size=MAX_PASTED_BYTES)
    if sys.platform == "emscripten":
        parser.spool_max_size = 0  # never to disk, which would take a thread
    try:
        return await parser.parse()
    except MultiPartException as error:
        raise HttpError(400, "bad-form", cause=error.message) from None


@dataclass
class SignIns:
    authenticator: Authenticator
    sessions: Sessions = field(default_factory=Sessions)

    async def admit(self, request: Request, trace_id: str) -> PageCall:
        scheme, _, bearer = request.headers.get("authorization", "").partition(" ")
        has_bearer = scheme.lower() == "bearer"
        if not (secret := bearer.strip() if has_bearer else request.cookies.get(cookie_name(request))):
            raise HttpError(401, "signed-out")
        services = await self.authenticator.services_for(request)
        if not services.has_workers:  # nothing runs between requests there, so no task can do it
            await self.sessions.save_ends(services.database)
        digest = token_hash(secret) if has_bearer else await self.sessions.token_hash(services.database, secret)
        if digest is None:
            raise HttpError(401, "signed-out/ended")
        if (token := await self.authenticator.token(services, digest)) is None:
            raise HttpError(401, "signed-out/revoked")
        about.set(About(trace_id, tenant=token.tenant_id))
        return PageCall(request, services, token, trace_id, form_token=secret_hash(f"form {secret}")[:32])

    async def end(self, request: Request) -> bool:
        """End the browser's session, if it has one. Gives whether the ledger knows."""
        if not (secret := request.cookies.get(cookie_name(request))):
            return True
        return await self.sessions.end((await self.authenticator.services_for(request)).database, secret)


def page_asked_for(request: Request) -> str:
    """Give the address to go on to after signing in."""
    query = urlencode([pair for pair in request.query_params.multi_items() if pair[0] != "token"], errors="replace")
    path = quote(request.scope["path"], safe="/:", errors="replace") + (query and f"?{query}")
    return path if request.method == "GET" else "/"


def _token_in(pasted: str) -> str:
    """Take the token from what was pasted, which may be the whole link that `serve` printed."""
    in_link = re.search(r"[?&]token=([^&#\s]+)", pasted)
    return in_link[1] if in_link else pasted.strip()


@routes.add("GET", "/ui/sign-in")
@routes.add("GET", "/ui/sign-out")
async def signed_in(call: PageCall) -> Response:
    """Lead on from the addresses that a failed sign-in or sign-out leaves in the browser."""
    return redirect("/")


@routes.add("POST", "/ui/sign-in", public=True)
async def sign_in(sign_ins: SignIns, request: Request) -> Response:
    """Exchange a token, from the form or from a link, for a session."""
    fields, onward = request.query_params, page_asked_for(request)
    if request.method == "POST":
        refuse_other_sites(request)
        fields = QueryParams(await read_body(request, MAX_FORM_BYTES))
        onward = fields.get("next", "")
    onward = onward if _OWN_PAGE.fullmatch(onward) else "/"
    services = await sign_ins.authenticator.services_for(request)
    digest = token_hash(_token_in(fields.get("token", "")))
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
    """End the session. It needs no form's check, so that it works from any tab; other sites cannot send the cookie."""
    refuse_other_sites(request)
    response = redirect("/") if await sign_ins.end(request) else sign_in_page(_NOT_RECORDED, "/")
    if cookie_name(request) in request.cookies:
        response.delete_cookie(cookie_name(request))
    return response
