"""A sign-in ends, and leads to the page that was asked for."""

import asyncio

import pytest

from sitesweep.core.errors import Outage
from sitesweep.storage.ledger.tokens import SESSION_SECONDS, Sessions
from tests.dashboard.reading import form


def copied(client, into):
    into.cookies["sitesweep"] = client.cookies["sitesweep"]
    return into


async def test_a_copy_of_the_cookie_ends_with_the_sign_out_on_every_server(client, stranger):
    thief = copied(client, stranger())
    await thief.page("/")
    await client.post("/ui/sign-out")  # without a form's check, as from an older tab
    assert not client.cookies
    assert "Your sign-in has ended" in await thief.page("/", 401)


async def test_a_second_sign_in_ends_the_first(client, stranger):
    first = copied(client, stranger())
    await client.page(f"/?token={client.token}")
    await first.page("/", 401)


async def test_a_session_expires_on_the_server(client, clock):
    clock.skip(SESSION_SECONDS - 60)
    await client.page("/")
    clock.skip(61)
    assert "expired" in await client.page("/", 401)


@pytest.mark.parametrize("failing", [["write"], ["read", "write"]])
async def test_signing_out_works_while_the_ledger_is_away(rig, client, stranger, monkeypatch, failing):
    async def away(*statements, **options):
        raise Outage("away")

    thief, cookie = copied(client, stranger()), client.cookies["sitesweep"]
    with monkeypatch.context() as patched:
        for name in failing:
            patched.setattr(type(rig.services.database), name, away)
        assert "signed out in this browser" in (await client.post("/ui/sign-out")).text
        assert not client.cookies
        await client.page("/", 401, headers={"Cookie": f"sitesweep={cookie}"})
    monkeypatch.setitem(vars(rig.services), "has_workers", False)  # on a Worker, a later request lets the ledger know
    await client.page(f"/?token={client.token}")
    await thief.page("/", 401)


async def test_made_up_cookies_do_not_undo_a_sign_out_that_waits(rig, client, monkeypatch):
    async def full(*statements, **options):
        raise Outage("full")

    monkeypatch.setattr("sitesweep.storage.ledger.tokens.MOST_UNSAVED", 2)
    monkeypatch.setattr(type(rig.services.database), "write", full)
    cookie = client.cookies["sitesweep"]
    for each in (cookie, *"abcd"):
        await client.post("/ui/sign-out", headers={"Cookie": f"sitesweep={each}"})
    await client.page("/", 401, headers={"Cookie": f"sitesweep={cookie}"})


async def test_a_sign_out_is_saved_as_the_server_stops(rig, monkeypatch):
    async def full(*statements, **options):
        raise Outage("full")

    database, sessions = rig.services.database, Sessions()
    saving, secret = asyncio.create_task(sessions.keep_saving_ends(database)), await sessions.begin(database, "token")
    await asyncio.sleep(0)
    with monkeypatch.context() as patched:
        patched.setattr(type(database), "write", full)
        assert not await sessions.end(database, secret)
    saving.cancel()
    await asyncio.wait([saving])
    assert await Sessions().token_hash(database, secret) is None


async def test_signing_in_leads_to_the_page_that_was_asked_for(client, stranger):
    other, asked = stranger(), "/ui/domains?search=m%C3%BC&outcome=failed"
    path, fields = form(await other.page(asked, 401), "Sign in")
    path, fields = form((await other.post(path, data=fields | {"token": "mistyped"})).text, "Sign in")
    assert (await other.post(path, data=fields | {"token": client.token})).url.raw_path.decode() == asked
    assert (await stranger().get(f"{asked}&token={client.token}")).url.raw_path.decode() == asked


@pytest.mark.parametrize("left_at", ["/ui/sign-in", "/ui/sign-out"])
@pytest.mark.parametrize(
    "pasted", ["{}", " {}\n", "http://127.0.0.1:8000/?token={}", "Dashboard: http://a.test/?token={} "]
)
async def test_a_token_or_its_whole_link_signs_in_from_the_address_of_a_failed_try(client, stranger, left_at, pasted):
    other = stranger()
    path, fields = form(await other.page(left_at, 401), "Sign in")
    signed_in = await other.post(path, data=fields | {"token": pasted.format(client.token)})
    assert (signed_in.status_code, signed_in.url.path) == (200, "/")


@pytest.mark.parametrize(
    "onward", ["//elsewhere.test/", "https://elsewhere.test/", "/\\elsewhere.test", "/ui/\r\nA: b"]
)
async def test_signing_in_leads_to_no_other_site(client, stranger, onward):
    sent = await stranger().post("/ui/sign-in", data={"token": client.token, "next": onward}, follow_redirects=False)
    assert sent.headers["location"] == "/"
