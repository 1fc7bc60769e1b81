"""Real Chromium. Playwright runs an event loop while it is open, so a module that uses it has no async test."""

import os
import shutil

import pytest


@pytest.fixture(scope="module")
def browser():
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
def tab(browser, cli, request):
    """A page with cookies of its own, which closes before the servers do.

    The test fails on any error in its console, but for the status of a sign-in page or of "Not found", and those
    that its mark `expects_errors` names.
    """
    context, errors = browser.new_context(), []
    context.on("console", lambda message: message.type == "error" and errors.append(message.text))
    context.on("weberror", lambda error: errors.append(str(error.error)))
    page = context.new_page()
    page.on("dialog", lambda dialog: dialog.accept())
    yield page
    context.close()
    mark = request.node.get_closest_marker("expects_errors")
    expected = ("status of 401", "status of 404", *(mark.args if mark else ()))
    assert [each for each in errors if not any(part in each for part in expected)] == []
