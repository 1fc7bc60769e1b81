"""Stored robots.txt files, found by a URL's host: what `check`, `--allowed-for` and `--use` ask."""

import re
from collections.abc import AsyncIterator, Iterable, Sequence
from functools import partial
from typing import NamedTuple

from sitesweep.answers.rereading import rereading
from sitesweep.answers.rows import CheckRow
from sitesweep.contracts.records import Fetch
from sitesweep.core.batches import batched
from sitesweep.formats.crawlers import crawler_name, deciding_rule
from sitesweep.formats.robots import MatchingLimit, OverLimit, Robots, parsing, refusing, yielding
from sitesweep.formats.robots.usage import Use
from sitesweep.formats.robots.work import MATCHING_LIMIT
from sitesweep.formats.urls import request_url, twin_of
from sitesweep.storage.archive.reading import RecordName
from sitesweep.storage.ledger.results import Selection
from sitesweep.storage.tenant import Tenant

CACHED_BYTES = 16 * 2**20  # of unparsed robots.txt; parsed, they would take many times that
PARSED_FILES, PARSED_BYTES = 16, 4 * 2**20
HOSTS_AT_ONCE = 200
_OVERHEAD = 200
_HAS_SCHEME = re.compile(r"[^/?#]*://")

NOT_COLLECTED = "not-collected"


class Policy(NamedTuple):
    robots: Robots | None  # None if the site's wishes are unknown
    limit: MatchingLimit
    reason: str | None = None  # why they are
    served_by: str = ""  # the host whose /robots.txt it is, after redirects


async def permits(policy: Policy, url: str, agent: str | None, use: Use | None) -> bool | None:
    """Whether the crawler may fetch a URL and use it in that way, as far as each is asked. None if that is unknown."""
    if policy.robots is None:
        return None
    try:
        rule = await policy.limit.match(deciding_rule(policy.robots, agent, url)) if agent else None
        if rule and not rule.allow:
            return False
        if use is None:
            return True
        return not await policy.limit.match(refusing(policy.robots, agent or "*", use, url))
    except OverLimit:
        return None


def has_rules(read: Fetch) -> bool:
    """Whether a read of another host's robots.txt tells its rules."""
    return bool(read.body_key) or not read.fault


async def policy_of(tenant: Tenant, read: Fetch) -> Policy:
    return Policy(await yielding(parsing(await tenant.archive.body(read))), MatchingLimit())


async def rules_text(tenant: Tenant, result: RecordName) -> bytes | None:
    """The stored robots.txt, or None if the site's wishes are unknown."""
    record = await tenant.archive.record(result)
    return await tenant.archive.body(record.robots_fetch) if record.robots_is_known else None


def authority_of(url: str) -> str:
    """The host and any port, as domains are written; "" if it is no http(s) URL."""
    wire = request_url(url)
    return wire.split("/", 3)[2] if wire else ""


def with_scheme(typed: str) -> str:
    url = typed.strip()
    return url if _HAS_SCHEME.match(url) else f"https://{url.removeprefix('//')}"


def host_of(authority: str) -> str:
    return authority.partition(":")[0]


class _Stored(NamedTuple):
    data: bytes
    limit: MatchingLimit
    reason: str | None = None  # why the site's wishes are unknown
    served_by: str = ""


class Policies:
    def __init__(self, tenant: Tenant, job_id: str | None = None, *, whole_list: bool = False) -> None:
        self._tenant, self.job_id, self._whole_list = tenant, job_id, whole_list
        self._cache: dict[str, _Stored] = {}
        self._size = 0
        self._parsed: dict[bytes, Robots] = {}  # the last used is last

    async def each(self, authorities: Iterable[str]) -> AsyncIterator[tuple[str, Policy]]:
        """Give each host's policy: from its own result, or its `www.` twin's if that robots.txt came from this host."""
        for some in batched(authorities, HOSTS_AT_ONCE):
            if self._size > CACHED_BYTES:
                self._cache, self._size = {}, 0
            if missing := set(some) - self._cache.keys():
                await rereading(partial(self._load, missing))
            for name, stored in [(name, self._cache[name]) for name in some]:
                yield name, Policy(None if stored.reason else await self._parse(stored.data), *stored[1:])

    async def _parse(self, data: bytes) -> Robots:
        robots = self._parsed.pop(data, None)
        if robots is None:
            robots = await yielding(parsing(data))
            while len(self._parsed) >= PARSED_FILES or sum(map(len, self._parsed)) > PARSED_BYTES:
                del self._parsed[next(iter(self._parsed))]
        self._parsed[data] = robots
        return robots

    async def _load(self, names: set[str]) -> None:
        selection = Selection(self.job_id, sorted(names | set(map(twin_of, names))), whole_list=self._whole_list)
        results = {
            each.domain: each for each in await self._tenant.results.stored.page(selection, limit=2 * len(names))
        }
        twins = {name: twin for name in names if (twin := results.get(twin_of(name))) and twin.final_host == name}
        found = twins | {name: results[name] for name in names & results.keys()}
        self._cache |= dict.fromkeys(names, _Stored(b"", MatchingLimit(), NOT_COLLECTED))
        owners = iter(found)
        async for record in self._tenant.archive.records(list(found.values())):
            fetch, is_known = record.robots_fetch, record.robots_is_known
            self._cache[next(owners)] = _Stored(
                await self._tenant.archive.body(fetch),
                MatchingLimit(),
                None if is_known else fetch.fault,
                authority_of(fetch.location) if fetch.location.split("/")[3:] == ["robots.txt"] else "",
            )
        self._size += sum(_OVERHEAD + len(self._cache[name].data) for name in names)


def by_authority(urls: Iterable[str]) -> dict[str, list[int]]:
    """The positions of each host's URLs, so that its robots.txt is parsed once for them all."""
    positions: dict[str, list[int]] = {}
    for position, url in enumerate(urls):
        positions.setdefault(authority_of(url), []).append(position)
    positions.pop("", None)
    return positions


async def check_urls(policies: Policies, agent: str, urls: Sequence[str]) -> list[CheckRow]:
    agent, positions = crawler_name(agent), by_authority(map(with_scheme, urls))
    rows = [CheckRow(url, "unknown", None, None, "not-a-url") for url in urls]
    async for authority, (robots, limit, reason, _) in policies.each(positions):
        for at in positions[authority]:
            if robots is None:
                rows[at].reason = reason
            else:
                rows[at] = await check_url(robots, limit, agent, urls[at])
    return rows


async def check_url(robots: Robots, limit: MatchingLimit, agent: str, url: str) -> CheckRow:
    try:
        rule = await limit.match(deciding_rule(robots, agent, url if is_path(url) else with_scheme(url)))
    except OverLimit:
        return CheckRow(url, "unknown", None, None, MATCHING_LIMIT)
    if rule:
        return CheckRow(url, "allowed" if rule.allow else "blocked", rule.line, rule.text, None)
    return CheckRow(url, "allowed", None, None, None)


def is_path(typed: str) -> bool:
    return typed.startswith("/") and not typed.startswith("//")
