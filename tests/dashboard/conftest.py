import os
import re
import shutil
from html import unescape

import httpx
import pytest

from sitesweep.dashboard.app import create_app


class Client(httpx.AsyncClient):
    """A browser that runs no script."""

    async def page(self, path, status=200, **options):
        response = await self.get(path, **options)
        assert response.status_code == status, response.text
        return response.text

    async def check(self):
        return re.search(r'data-check="(\w+)"', await self.page("/"))[1]

    async def submit(self, path, status=200, files=None, **fields):
        response = await self.post(path, data={"check": await self.check(), **fields}, files=files)
        assert response.status_code == status, response.text
        return response

    async def domains(self, path):
        """The names on all pages of a list."""
        names = []
        while path:
            text = await self.page(unescape(path))
            names += re.findall(r'<td><a href="/ui/domains/[^"]+"><b>(.*?)</b>', text)
            path = next(iter(re.findall(r'rel="next" href="([^"]+)"', text)), None)
        return names


@pytest.fixture
def stranger(rig):
    async def services_for(request):
        return rig.services

    def make():
        transport = httpx.ASGITransport(create_app(services_for))
        return Client(transport=transport, base_url="http://dashboard.test", follow_redirects=True)

    return make


@pytest.fixture
def signed_in(rig, stranger):
    async def make(tenant="default", read_only=False):
        client = stranger()
        made = await rig.services.tenant(tenant).tokens.create("ann", read_only=read_only)
        client.token_id, client.token = made.id, made.token
        await client.page(f"/?token={client.token}")
        return client

    return make


@pytest.fixture
async def client(signed_in):
    return await signed_in()


@pytest.fixture(scope="module")
def browser():
    """Real Chromium. Playwright runs an event loop while it is open, so a module that uses it has no async test."""
    from playwright.sync_api import expect, sync_playwright

    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if not program:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("no Chromium: apt-get install chromium")
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        launched = playwright.chromium.launch(
            executable_path=program,
            args=["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--no-proxy-server"],
        )
        yield launched
        launched.close()


@pytest.fixture
def tab(browser, cli):
    """A page with cookies of its own, which closes before the servers do. The test fails on any console error."""
    page, errors = browser.new_page(), []
    page.on("console", lambda message: message.type == "error" and errors.append(message.text))
    page.on("pageerror", lambda error: errors.append(str(error)))
    yield page
    page.close()
    assert errors == []
