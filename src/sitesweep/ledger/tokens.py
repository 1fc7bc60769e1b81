"""API tokens. Only their hashes are kept."""

import hashlib
import secrets
from datetime import datetime

import msgspec

from sitesweep import clock
from sitesweep.contracts.ids import from_ms
from sitesweep.ledger.statements import TenantTables, statement
from sitesweep.ports import Database, Row


class Token(msgspec.Struct, rename="camel"):
    tenant_id: str
    id: str
    name: str
    read_only: bool
    created_at: datetime


class NewToken(msgspec.Struct):
    id: str
    token: str


class Tokens(TenantTables):
    async def create(self, name: str = "", *, read_only: bool = False) -> NewToken:
        """Make a token. Its secret cannot be had again."""
        token_id = secrets.token_hex(4)
        secret = f"ssw_{token_id}_{secrets.token_hex(24)}"
        digest = token_hash(secret)
        await self._write(
            "add_token", hash=digest, id=token_id, name=name, read_only=int(read_only), now=clock.now_ms()
        )
        return NewToken(token_id, secret)

    async def all(self) -> list[Token]:
        return [_token(row) for row in await self._read("select_tokens", {}, where="tenant = :tenant")]

    async def revoke(self, token_id: str) -> bool:
        (removed,) = await self._write("revoke_token", id=token_id)
        return bool(removed)


def token_hash(secret: str) -> str:
    """Twice, as the ledgers of 0.1 have it."""
    return secret_hash(secret_hash(secret))


async def find_token(database: Database, digest: str) -> Token | None:
    rows = await database.read(statement(database, "select_tokens", {"hash": digest}, where="hash = :hash"))
    return _token(rows[0]) if rows else None


def secret_hash(secret: str) -> str:
    # A slow hash protects guessable passwords; these secrets have 192 random bits.
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


def _token(row: Row) -> Token:
    return Token(row["tenant_id"], row["id"], row["name"], bool(row["read_only"]), from_ms(row["created_at"]))
