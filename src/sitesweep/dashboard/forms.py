"""Reading a form, and making sure that it came from one of our pages."""

import secrets
import sys
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from typing import TypeVar

import msgspec
from starlette.datastructures import FormData, QueryParams
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import Request

from sitesweep.api.routing import Endpoint, HttpError, declared_length, read_body
from sitesweep.contracts.choices import from_keywords
from sitesweep.dashboard.pages import PageCall
from sitesweep.errors import Refused
from sitesweep.pipeline.uploads import too_large, up_to

MAX_FORM_BYTES = 64 * 1024
MAX_PASTED_BYTES = 8 * 2**20

T = TypeVar("T", bound=msgspec.Struct)


def chosen(shape: type[T], keywords: Mapping[str, object]) -> T:
    """Options from a form's fields, where an empty one is not given."""
    try:
        return from_keywords(shape, {name: value for name, value in keywords.items() if value or type(value) is int})
    except ValueError as error:
        raise Refused(str(error)) from None


def refuse_other_sites(request: Request) -> None:
    if request.headers.get("sec-fetch-site", "none") not in ("same-origin", "none"):
        raise HttpError(403, "this form was sent from another site, so nothing was done")


@asynccontextmanager
async def checked_form(call: PageCall, endpoint: Endpoint) -> AsyncIterator[None]:
    """Fills `call.form` for a POST, or refuses it."""
    try:
        if endpoint.method == "POST":
            refuse_other_sites(call.request)
            if endpoint.writes and call.token.read_only:
                raise HttpError(403, "your token is read-only")
            call.form = await (_upload_form(call) if endpoint.upload else _small_form(call.request))
            if not secrets.compare_digest(str(call.form.get("check")).encode(), call.form_token.encode()):
                raise HttpError(403, "this form is from another sign-in, so nothing was done; reload its page")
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
        raise HttpError(400, f"the form cannot be read ({error.message}); send a long list as a file") from None
