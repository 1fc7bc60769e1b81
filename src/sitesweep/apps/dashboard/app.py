"""The whole ASGI application: the dashboard's pages, and the API for every other path."""

from collections.abc import Awaitable, Callable

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from sitesweep.apps.api import Authenticator, create_api, no_such_route
from sitesweep.apps.dashboard import (
    crawlers,
    domain,
    domains,
    exports,
    feed,
    jobs,
    labels,
    letters,
    lists,
    migration,
    sessions,
    source_changes,
    source_lists,
    watching,
    webhooks,
)
from sitesweep.apps.dashboard.pages import PageCall, PageRoute, Routes, asset, error_page, page, sign_in_page
from sitesweep.apps.dashboard.sessions import SignIns, checked_form
from sitesweep.apps.http import SAFE_HEADERS, failure_of, trace_of
from sitesweep.contracts.ids import DEFAULT_TENANT
from sitesweep.core.errors import Forbidden, NotFound
from sitesweep.core.logs import About, about
from sitesweep.storage.tenant import Services

_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)
_HEADERS = SAFE_HEADERS | {"Referrer-Policy": "no-referrer"}

_MODULES = (
    jobs,
    exports,
    letters,
    lists,
    domains,
    domain,
    migration,
    crawlers,
    watching,
    source_changes,
    source_lists,
    feed,
    webhooks,
    labels,
    sessions,
)

routes = Routes(route for module in _MODULES for route in module.routes)


@routes.add("GET", "/ui/status")
async def status(call: PageCall) -> Response:
    """What every page has around its content, for the script to keep that up to date."""
    return await page(call, "base.html")


@routes.add("GET", "/ui/{path:path}")
async def no_such_page(call: PageCall, path: str = "") -> Response:
    raise NotFound("no-such-page")


def create_app(
    services_for: Callable[[Request], Awaitable[Services]], first_token: str = "", first_tenant: str = DEFAULT_TENANT
) -> Starlette:
    sign_ins = SignIns(Authenticator(services_for, first_token, first_tenant))
    app = create_api(sign_ins.authenticator)
    app.state.sessions = sign_ins.sessions
    app.router.routes.append(Route("/ui/assets/{name}", asset))
    app.router.routes += [Route(each.path, _handler(sign_ins, each), methods=[each.method]) for each in routes]

    async def no_route(request: Request, error: Exception) -> Response:
        is_browser = request.method == "GET" and "text/html" in request.headers.get("accept", "")
        request.scope["path_params"] = {}
        return await (_handler(sign_ins, routes[-1])(request) if is_browser else no_such_route(request, error))

    app.add_exception_handler(HTTPException, no_route)
    return app


def _handler(sign_ins: SignIns, route: PageRoute) -> Callable[[Request], Awaitable[Response]]:
    async def handle(request: Request) -> Response:
        trace_id, call = trace_of(request), None
        about.set(About(trace_id))
        response: Response
        try:
            if route.public:
                response = await route.handler(sign_ins, request)
            elif request.method == "GET" and "token" in request.query_params:
                response = await sessions.sign_in(sign_ins, request)
            else:
                call = await sign_ins.admit(request, trace_id)
                if route.restricted and call.token.read_only:
                    raise Forbidden("read-only/page")
                async with checked_form(call, route):
                    response = await route.answer(call)
        except Exception as error:
            failure = failure_of(error, trace_id)
            if failure.status == 401:
                response = sign_in_page(str(failure.notice), sessions.page_asked_for(request))
            else:
                response = await error_page(failure, request, call)
        # What is not a page of ours, such as a site's stored file, keeps the API's policy, under which nothing runs.
        is_page = response.media_type == "text/html" and "content-disposition" not in response.headers
        policy = {"Content-Security-Policy": _POLICY} if is_page else {}
        response.headers.update(_HEADERS | policy | {"X-Trace-Id": trace_id})
        return response

    return handle
