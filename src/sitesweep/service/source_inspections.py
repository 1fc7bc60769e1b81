"""Showing what a watch of one row would read. It is polled as in a watch, but nothing is kept."""

import asyncio
import dataclasses
from typing import cast

from msgspec import Struct, structs

from sitesweep.answers.views import SourceView, source_view
from sitesweep.contracts.exports import Name
from sitesweep.contracts.jobs import JobOptions
from sitesweep.contracts.sources import source_named
from sitesweep.contracts.watches import watch_options
from sitesweep.core.errors import TooLarge
from sitesweep.core.ports import Store
from sitesweep.service.asking import asking
from sitesweep.service.inspections import SERVER_SECONDS
from sitesweep.service.operations import Client, Input, LocalClient, operation
from sitesweep.service.sources import Every, Patterns, patterns_of
from sitesweep.watching.preview import try_source
from sitesweep.watching.source_files import TriedFile, TriedStory

MOST_FILES = 1000  # in an answer


class SourceQuery(Input, kw_only=True):
    row: Name
    include: Patterns = []
    exclude: Patterns = []
    every: Every = None
    max_every: Every = None
    robots_every: Every = None


class SourceInspection(Struct, rename="camel"):
    source: SourceView  # as it would be after its first read
    files: list[TriedFile]  # the most often read first
    file_count: int
    stories: list[TriedStory]  # the newest
    robots_wait: float | None
    is_complete: bool  # else the first read would go on


@operation("POST", "/sources/inspect")
async def inspect_source_on_server(client: LocalClient, body: SourceQuery) -> SourceInspection:
    """What a watch of one row would read, how often, and its newest stories. It stores nothing, and may take 100 s."""
    try:
        async with asyncio.timeout(SERVER_SECONDS):
            return await inspect_source(client, body)
    except TimeoutError:
        raise TooLarge("inspection-too-large") from None


async def inspect_source(client: Client, query: SourceQuery) -> SourceInspection:
    """Only a server sets a limit on the time."""
    source = structs.replace(
        source_named(query.row),
        include=patterns_of("include", query.include),
        exclude=patterns_of("exclude", query.exclude),
        options=watch_options(JobOptions(), query.every, query.max_every, query.robots_every),
    )
    if not isinstance(client, LocalClient):  # a password in the row does not travel
        return await inspect_source_on_server(client, structs.replace(query, row=source.url or source.domain))
    settings = client.tenant.settings
    async with (
        client.services.open_web(settings) as web,
        asking(client, source.domain, web, settings) as (resources, scratch),
    ):
        # A first read only puts and gets objects.
        tenant = dataclasses.replace(client.services, store=cast(Store, scratch)).tenant(client.tenant_id)
        trial = await try_source(tenant, resources, source)
    return SourceInspection(
        source=source_view(trial.row),
        files=trial.files[:MOST_FILES],
        file_count=len(trial.files),
        stories=trial.stories,
        robots_wait=trial.robots_wait,
        is_complete=trial.is_complete,
    )
