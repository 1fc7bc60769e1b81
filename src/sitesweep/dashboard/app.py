"""The whole ASGI application: the dashboard's pages, and the API for every other path."""

from collections.abc import Awaitable, Callable

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from sitesweep.api.app import SAFE_HEADERS, Authenticator, as_http_error, create_api, no_such_route
from sitesweep.api.routing import Endpoint, HttpError, Routes, trace_of
from sitesweep.contracts.ids import DEFAULT_TENANT
from sitesweep.dashboard import crawlers, domain, domains, exports, jobs, lists, sessions, watching, webhooks
from sitesweep.dashboard import dead_letters as letters
from sitesweep.dashboard.forms import checked_form
from sitesweep.dashboard.pages import PageCall, asset, error_page, page, sign_in_page
from sitesweep.dashboard.sessions import SignIns
from sitesweep.logs import About, about
from sitesweep.tenant import Services

_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)
_HEADERS = SAFE_HEADERS | {"Referrer-Policy": "no-referrer"}

_MODULES = (jobs, exports, lists, domains, domain, crawlers, watching, webhooks, letters, sessions)

routes = Routes(route for module in _MODULES for route in module.routes)


@routes.add("GET", "/ui/status")
async def status(call: PageCall) -> Response:
    """What every page has around its content, for the script to keep that up to date."""
    return await page(call, "base.html")


@routes.add("GET", "/ui/{path:path}")
async def no_such_page(call: PageCall, path: str = "") -> Response:
    raise HttpError(404, "there is no such page")


def create_app(
    services_for: Callable[[Request], Awaitable[Services]], first_token: str = "", first_tenant: str = DEFAULT_TENANT
) -> Starlette:
    sign_ins = SignIns(Authenticator(services_for, first_token, first_tenant))
    app = create_api(sign_ins.authenticator)
    app.router.routes.append(Route("/ui/assets/{name}", asset))
    app.router.routes += [Route(each.path, _handler(sign_ins, each), methods=[each.method]) for each in routes]

    async def no_route(request: Request, error: Exception) -> Response:
        is_browser = request.method == "GET" and "text/html" in request.headers.get("accept", "")
        request.scope["path_params"] = {}
        return await (_handler(sign_ins, routes[-1])(request) if is_browser else no_such_route(request, error))

    app.add_exception_handler(HTTPException, no_route)
    return app


def _handler(sign_ins: SignIns, endpoint: Endpoint) -> Callable[[Request], Awaitable[Response]]:
    async def handle(request: Request) -> Response:
        trace_id, call = trace_of(request), None
        about.set(About(trace_id))
        response: Response
        try:
            if endpoint.public:
                response = await endpoint.handler(sign_ins, request)
            elif request.method == "GET" and "token" in request.query_params:
                response = await sessions.sign_in(sign_ins, request)
            else:
                call = await sign_ins.admit(request, trace_id)
                if endpoint.restricted and call.token.read_only:
                    raise HttpError(403, "your token is read-only")
                async with checked_form(call, endpoint):
                    response = await endpoint.answer(call)
        except Exception as error:
            failure = as_http_error(error, trace_id)
            if failure.status == 401:
                response = sign_in_page(str(failure), sessions.page_asked_for(request))
            else:
                response = await error_page(failure, call)
        # What is not a page of ours, such as a site's stored file, keeps the API's policy, under which nothing runs.
        is_page = response.media_type == "text/html" and "content-disposition" not in response.headers
        policy = {"Content-Security-Policy": _POLICY} if is_page else {}
        response.headers.update(_HEADERS | policy | {"X-Trace-Id": trace_id})
        return response

    return handle
