"""The client that works through a deployment's API."""

import asyncio
import ssl
from collections import Counter
from collections.abc import AsyncGenerator, AsyncIterator, Iterator, Sequence
from http.client import HTTPException, HTTPResponse
from pathlib import Path
from typing import IO, Any, TypeVar
from urllib.error import HTTPError
from urllib.parse import quote, urlencode, urlsplit
from urllib.request import HTTPRedirectHandler, HTTPSHandler, Request, build_opener

import msgspec

from sitesweep.client.protocol import Submission, SweepRequest
from sitesweep.contracts import keys
from sitesweep.contracts.audits import AuditQuery, SiteAudit
from sitesweep.contracts.events import FeedConsumer, FeedFilter, FeedPage
from sitesweep.contracts.exports import Query
from sitesweep.contracts.jobs import Label, Listing
from sitesweep.contracts.reports import Report, ReportQuery, Series, SeriesQuery
from sitesweep.contracts.watches import WatchOptions
from sitesweep.contracts.webhooks import NewWebhook, SampleDelivery, Webhook, check_webhook_id
from sitesweep.errors import BadSetting, Gone, NotFound, Outage, Refused
from sitesweep.ledger.dead_letters import DeadLetter
from sitesweep.ledger.jobs import Job
from sitesweep.ledger.tokens import NewToken, Token
from sitesweep.pipeline.watch_list import Added
from sitesweep.queries.rows import CheckRow
from sitesweep.queries.views import DomainView, JobView
from sitesweep.version import __version__

SILENCE_SECONDS = 120
CHUNK = 2**20

T = TypeVar("T")


class _NoRedirects(HTTPRedirectHandler):
    """A redirect would carry the token to wherever it points."""

    def redirect_request(self, *details: Any) -> None:
        return None


class RemoteClient:
    def __init__(self, server: str, token: str | None, certificates: str) -> None:
        try:
            parts = urlsplit(server)
            usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and server.isascii()
        except ValueError:
            usable = False
        if not usable:
            raise BadSetting("--server (SITESWEEP_SERVER) must be a URL that starts with https:// or http://")
        if "@" in server:
            raise BadSetting("--server (SITESWEEP_SERVER) cannot hold a user name or password; give a --token")
        if not (token and token.isascii() and token.strip().isprintable()):
            raise BadSetting("--server needs a token, in SITESWEEP_TOKEN or --token")
        self._server = server.rstrip("/")
        self._headers = {"Authorization": f"Bearer {token.strip()}", "User-Agent": f"sitesweep/{__version__}"}
        self._opener = build_opener(_NoRedirects, HTTPSHandler(context=ssl.create_default_context(cafile=certificates)))

    def _open(self, method: str, path: str, body: Any = None, headers: dict[str, str] | None = None) -> HTTPResponse:
        request = Request(self._server + path, body, self._headers | (headers or {}), method=method)
        try:
            response: HTTPResponse = self._opener.open(request, timeout=SILENCE_SECONDS)
        except HTTPError as error:
            with error:
                raise self._refusal(error) from None
        except (OSError, HTTPException) as error:
            raise Outage(f"cannot reach {self._server}: {getattr(error, 'reason', error)}") from None
        return response

    def _refusal(self, error: HTTPError) -> Exception:
        try:
            detail = msgspec.json.decode(error.read(CHUNK))["detail"]
        except (msgspec.DecodeError, KeyError, TypeError, UnicodeError):
            return Outage(f"{self._server} answered {error.code}, and not as Sitesweep does")
        return {404: NotFound, 410: Gone}.get(error.code, Outage if error.code >= 500 else Refused)(detail)

    def _call(self, method: str, path: str, shape: type[T], body: object = None, **query: object) -> T:
        given = urlencode({name: value for name, value in query.items() if value}, doseq=True, errors="replace")
        data = None if body is None else msgspec.json.encode(body)
        with self._open(method, f"{path}?{given}".rstrip("?"), data, {"Content-Type": "application/json"}) as response:
            try:
                return msgspec.json.decode(response.read() or b"{}", type=shape)
            except (msgspec.DecodeError, HTTPException) as error:
                raise Outage(f"{self._server} did not answer as Sitesweep does: {error}") from None

    def key_of(self, path: Path) -> None:
        return None

    async def upload(self, key: str, file: IO[bytes]) -> None:
        # The key names the content, so a file that is there is the same, and writing it again would lapse its marker.
        try:
            self._call("POST", "/seeds/orchestrate", dict, {"files": [key], "dryRun": True})
        except NotFound:
            headers = {"Content-Length": str(file.seek(0, 2)), "Content-Type": "application/octet-stream"}
            file.seek(0)
            self._open("PUT", f"/seeds/files/{quote(key.removeprefix(keys.RAW))}", file, headers).close()

    async def submit(self, request: SweepRequest) -> Submission:
        body = {"files": request.files, "prefix": request.prefix, "labels": request.labels, "options": request.options}
        reply = self._call(
            "POST", "/seeds/orchestrate", dict, body | {"force": request.force, "dryRun": request.dry_run}
        )
        return Submission(
            reply["jobId"], reply["traceId"], reply["files"], reply["skippedBecause"], reply["runningJobs"]
        )

    async def jobs(self) -> AsyncIterator[Job]:
        for job in self._items("/jobs", Job):
            yield job

    async def job(self, name: str) -> Job:
        return await self.job_view(name)

    async def job_view(self, name: str) -> JobView:
        return self._call("GET", f"/jobs/{_segment(name)}", JobView)

    async def cancel(self, name: str) -> Job:
        return self._call("POST", f"/jobs/{_segment(name)}/cancel", Job, {})

    async def domain(self, name: str, job: str | None) -> DomainView:
        return self._call("GET", f"/domains/{_segment(name)}", DomainView, job=job)

    async def forget(self, name: str) -> None:
        self._call("DELETE", f"/domains/{_segment(name)}", dict)

    async def export(self, query: Query, notes: Counter[str]) -> AsyncIterator[bytes]:
        job_id, pause = self._call("POST", "/exports", dict, query)["jobId"], 0.1
        while (job := await self.job(job_id)).state == "running":
            await asyncio.sleep(pause := min(pause * 1.3, 5))
        notes.update(job.skipped)
        with self._open("GET", f"/exports/{job_id}/download") as response:
            try:
                while chunk := response.read(CHUNK):
                    yield chunk
            except HTTPException:
                response.length = 1
            if response.length:
                raise Outage(f"the download was cut short; it is still at /exports/{job_id}/download")

    async def report(self, query: ReportQuery) -> Report:
        return msgspec.convert(await self._counted("/report", query, job=query.job, named=query.named), Report)

    async def series(self, query: SeriesQuery) -> Series:
        return msgspec.convert(await self._counted("/series", query, job=query.jobs, panel=query.panel), Series)

    async def _counted(self, path: str, query: ReportQuery | SeriesQuery, **more: Any) -> dict[str, Any]:
        labels = list(map("=".join, query.labels.items()))
        asked = {"label": labels, "agent": query.agents, "by": query.by, "uniqueHosts": query.unique_hosts} | more
        asked = {name: "true" if value is True else value for name, value in asked.items() if value}
        while "counted" in (reply := self._call("GET", path, dict, **asked)):
            await asyncio.sleep(0)
        return reply

    async def audit(self, query: AuditQuery) -> AsyncGenerator[SiteAudit, None]:
        page: dict[str, Any] = {"nextCursor": ""}
        while page["nextCursor"] is not None:
            page = self._call("POST", "/audit", dict, msgspec.to_builtins(query), cursor=page["nextCursor"])
            for audit in msgspec.convert(page["items"], list[SiteAudit]):
                yield audit

    async def check(self, agent: str, urls: Sequence[str], job: str | None) -> list[CheckRow]:
        reply = self._call("POST", "/check", dict, {"agent": agent, "urls": urls, "job": job})
        return msgspec.convert(reply["results"], list[CheckRow])

    async def watch(self, listings: Sequence[Listing], options: WatchOptions, list_id: str = "") -> Added:
        domains = [
            {"domain": each.domain, "labels": _grouped(each.labels), "sitemaps": each.sitemaps} for each in listings
        ]
        own = msgspec.structs.replace(options.options, column=None, label_columns=[])  # the seeds have been read
        chosen = {"options": own, "every": options.every, "maxEvery": options.max_every}
        return self._call("POST", "/watches", Added, {"domains": domains, **chosen})

    async def unwatch(self, domains: Sequence[str]) -> list[str]:
        return list(self._call("POST", "/watches/remove", dict, {"domains": domains})["removed"])

    async def feed(
        self, chosen: FeedFilter, *, after: str | None = None, consumer: str | None = None, wait: float = 0
    ) -> FeedPage:
        filters = {
            "type": chosen.types,
            "label": list(map("=".join, chosen.labels.items())),
            "allowedFor": chosen.allowed_for,
            "backfill": chosen.backfill and "true",
        }
        return self._call("GET", "/feed", FeedPage, after=after, consumer=consumer, wait=wait, **filters)

    async def acknowledge(self, consumer: str, cursor: str) -> None:
        self._call("POST", f"/feed/consumers/{_segment(consumer)}/acknowledge", dict, {"cursor": cursor})

    async def consumers(self) -> list[FeedConsumer]:
        return list(self._items("/feed/consumers", FeedConsumer))

    async def remove_consumer(self, name: str) -> None:
        self._call("DELETE", f"/feed/consumers/{_segment(name)}", dict)

    async def create_token(self, name: str, read_only: bool) -> NewToken:
        return self._call("POST", "/tokens", NewToken, {"name": name, "readOnly": read_only})

    def _items(self, path: str, shape: type[T], **query: object) -> Iterator[T]:
        page: dict[str, Any] = {"nextCursor": ""}
        while page["nextCursor"] is not None:
            page = self._call("GET", path, dict, cursor=page["nextCursor"], **query)
            yield from (msgspec.convert(item, shape) for item in page["items"])

    async def tokens(self) -> list[Token]:
        return list(self._items("/tokens", Token))

    async def revoke_token(self, token_id: str) -> None:
        self._call("DELETE", f"/tokens/{_segment(token_id)}", dict)

    async def add_webhook(self, url: str, chosen: FeedFilter) -> NewWebhook:
        return self._call("POST", "/webhooks", NewWebhook, {"url": url, **msgspec.to_builtins(chosen)})

    async def webhooks(self) -> list[Webhook]:
        return sorted(self._items("/webhooks", Webhook), key=lambda hook: hook.created_at)

    async def remove_webhook(self, hook_id: str) -> None:
        self._call("DELETE", f"/webhooks/{check_webhook_id(hook_id)}", dict)

    async def test_webhook(self, hook_id: str) -> SampleDelivery:
        return self._call("POST", f"/webhooks/{check_webhook_id(hook_id)}/test", SampleDelivery, {})

    async def dead_letters(self, job: str | None) -> AsyncIterator[DeadLetter]:
        for letter in self._items("/dead-letters", DeadLetter, job=job):
            yield letter

    async def dead_domains(self, job: str) -> AsyncIterator[str]:
        for domain in self._items(f"/jobs/{_segment(job)}/dead-domains", str):
            yield domain

    async def replay(self, job: str | None, ids: Sequence[str] | None, kept: Counter[str] | None = None) -> int:
        reply = self._call("POST", "/dead-letters/replay", dict, {"job": job, "ids": ids})
        if kept is not None:
            kept.update(reply.get("kept", {}))
        return int(reply["replayed"])

    async def purge(self, job: str | None, ids: Sequence[str] | None) -> int:
        return int(self._call("POST", "/dead-letters/purge", dict, {"job": job, "ids": ids})["purged"])


def _segment(text: str) -> str:
    return quote(text, safe="", errors="replace")


def _grouped(labels: Sequence[Label]) -> dict[str, list[str]]:
    values: dict[str, list[str]] = {}
    for name, value in labels:
        values.setdefault(name, []).append(value)
    return values
