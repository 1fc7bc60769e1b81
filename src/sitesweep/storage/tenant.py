"""The ports that a process has, and one tenant's view of them."""

from collections.abc import AsyncIterable, AsyncIterator, Callable, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field
from typing import IO

from sitesweep.contracts import keys
from sitesweep.contracts.ids import DEFAULT_TENANT
from sitesweep.contracts.stored import S, Stored, dump, load
from sitesweep.core.errors import Damaged
from sitesweep.core.ports import Database, Sender, Store, StoredObject, StoreLayout, Web
from sitesweep.core.settings import Settings
from sitesweep.storage.archive import Archive
from sitesweep.storage.ledger.dead_letters import DeadLetters
from sitesweep.storage.ledger.deployment import WorkerReport
from sitesweep.storage.ledger.feed import Feed
from sitesweep.storage.ledger.jobs import Files, Jobs
from sitesweep.storage.ledger.labels import Labels
from sitesweep.storage.ledger.locations import Locations
from sitesweep.storage.ledger.locks import Locks
from sitesweep.storage.ledger.results import Domains, Results
from sitesweep.storage.ledger.sources import Sources
from sitesweep.storage.ledger.tokens import Tokens
from sitesweep.storage.ledger.visits import Visits
from sitesweep.storage.ledger.watch_list import Watches
from sitesweep.storage.ledger.webhooks import Webhooks
from sitesweep.storage.results import ResultReader


@dataclass(frozen=True)
class Services:
    settings: Settings
    queue: Sender
    store: Store
    database: Database
    open_web: Callable[[Settings], AbstractAsyncContextManager[Web]]  # a new one, which shares nothing with visits
    layouts: StoreLayout
    has_workers: bool = True  # not where the platform starts a consumer for each batch
    own_workers: dict[str, WorkerReport] = field(default_factory=dict)  # this process's; known even on a full disk

    def tenant(self, tenant_id: str) -> "Tenant":
        return Tenant(self, tenant_id)


class Tenant:
    """Everything reached from here is scoped to the tenant: every key and every query."""

    def __init__(self, services: Services, tenant_id: str) -> None:
        self.id = tenant_id
        self.services, self.settings, self.queue = services, services.settings, services.queue
        root = keys.tenant_root(tenant_id)
        self.store: Store = _Subtree(services.store, root) if root else services.store
        self.jobs = Jobs(services.database, tenant_id)
        self.files = Files(services.database, tenant_id)
        self.visits = Visits(services.database, tenant_id)
        self.domains = Domains(services.database, tenant_id)
        self.labels = Labels(services.database, tenant_id)
        self.locks = Locks(services.database, tenant_id)
        self.watches = Watches(services.database, tenant_id)
        self.sources = Sources(services.database, tenant_id)
        self.feed = Feed(services.database, tenant_id)
        self.webhooks = Webhooks(services.database, tenant_id)
        self.dead_letters = DeadLetters(services.database, tenant_id)
        self.tokens = Tokens(services.database, tenant_id)
        self.archive = Archive(self.store, Locations(services.database, tenant_id), self.locks, services.layouts)
        self.results = ResultReader(Results(services.database, tenant_id), self.archive)

    async def load(self, key: str, shape: type[S]) -> S | None:
        return await load(self.store, key, shape)

    async def require(self, key: str, shape: type[S]) -> S:
        """Load an object that must be there. Raises `Damaged` if it is not."""
        if (found := await self.load(key, shape)) is None:
            raise Damaged(key, "it is missing")
        return found

    async def remove_folder(self, prefix: str) -> None:
        await self.store.delete([found.key async for found in self.store.list(prefix)])

    async def save(self, key: str, value: Stored, *, if_absent: bool = False) -> bool:
        return await self.store.put(key, dump(value), if_absent=if_absent)


async def tenants_in(store: Store) -> AsyncIterator[str]:
    """Give each tenant that has jobs or watches in the store, without asking the ledger."""
    folders, last = (keys.JOBS, keys.PRUNED_JOBS, keys.WATCH_LIST), None
    for folder in folders:
        if await anext(aiter(store.list(folder)), None):
            yield DEFAULT_TENANT
            break
    async for found in store.list(keys.TENANTS):
        name, _, key = found.key.removeprefix(keys.TENANTS).partition("/")
        if name != last and key.startswith(folders):
            last = name
            yield name.removeprefix("~")


class _Subtree:
    def __init__(self, store: Store, root: str) -> None:
        self._store, self._root = store, root

    async def get(self, key: str) -> bytes | None:
        return await self._store.get(self._root + key)

    async def get_range(self, key: str, start: int, size: int) -> bytes | None:
        return await self._store.get_range(self._root + key, start, size)

    async def head(self, key: str) -> StoredObject | None:
        found = await self._store.head(self._root + key)
        return found._replace(key=key) if found else None

    async def open(self, key: str) -> IO[bytes] | None:
        return await self._store.open(self._root + key)

    def stream(self, key: str) -> AsyncIterator[bytes]:
        return self._store.stream(self._root + key)

    async def put(self, key: str, data: bytes, *, if_absent: bool = False) -> bool:
        return await self._store.put(self._root + key, data, if_absent=if_absent)

    async def put_stream(self, key: str, chunks: AsyncIterable[bytes]) -> None:
        await self._store.put_stream(self._root + key, chunks)

    async def delete(self, keys: Sequence[str]) -> None:
        await self._store.delete([self._root + key for key in keys])

    async def list(self, prefix: str) -> AsyncIterator[StoredObject]:
        async for found in self._store.list(self._root + prefix):
            yield found._replace(key=found.key.removeprefix(self._root))

    async def sync(self) -> None:
        await self._store.sync()
