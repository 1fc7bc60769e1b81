"""Sign-ins to the dashboard. Only the hashes of their cookies are kept."""

import secrets
from contextlib import suppress
from typing import NamedTuple

from sitesweep import clock
from sitesweep.errors import Outage
from sitesweep.ledger.statements import statement
from sitesweep.ledger.tokens import secret_hash
from sitesweep.ports import Database

SESSION_SECONDS = 30 * 86_400
MOST_UNSAVED = 1000


class Session(NamedTuple):
    token_hash: str
    expires_at: int


class Sessions:
    """While the ledger takes no writes, as on a full disk, this process keeps what it could not write."""

    def __init__(self) -> None:
        self._unsaved: dict[str, Session] = {}
        self._to_end: dict[str, None] = {}

    async def begin(self, database: Database, token_hash: str) -> str:
        """Give the cookie's value."""
        secret, now = secrets.token_hex(24), clock.now_ms()
        session = Session(token_hash, now + SESSION_SECONDS * 1000)
        values = {"hash": secret_hash(secret), "now": now, **session._asdict()}
        try:
            await database.write(*(statement(database, name, values) for name in ("expire_sessions", "add_session")))
        except Outage:
            self._unsaved = dict(list(self._unsaved.items())[-MOST_UNSAVED:]) | {secret_hash(secret): session}
        return secret

    async def token_hash(self, database: Database, secret: str) -> str | None:
        """None if the session has ended or expired."""
        digest = secret_hash(secret)
        with suppress(Outage):
            await self.save_ends(database)
        if digest in self._to_end:
            return None
        if not (session := self._unsaved.get(digest)):
            rows = await database.read(statement(database, "select_session", {"hash": digest}))
            session = Session(**rows[0]) if rows else None
        return session.token_hash if session and clock.now_ms() < session.expires_at else None

    def end(self, secret: str) -> None:
        """Here at once, and elsewhere with `save_ends`."""
        if not self._unsaved.pop(digest := secret_hash(secret), None):
            self._to_end = dict.fromkeys([*list(self._to_end)[-MOST_UNSAVED:], digest])

    async def save_ends(self, database: Database) -> None:
        for digest in list(self._to_end):
            await database.write(statement(database, "remove_session", {"hash": digest}))
            self._to_end.pop(digest, None)
