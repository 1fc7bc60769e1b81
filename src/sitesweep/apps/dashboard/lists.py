"""Taking a list, seeing what was understood of it, and sweeping or watching it."""

import io
from collections import Counter

import msgspec
from starlette.datastructures import UploadFile
from starlette.responses import Response

from sitesweep.apps.dashboard.jobs import number_or_text, page_count, rejected_file
from sitesweep.apps.dashboard.pages import PageCall, Routes, chosen, page, redirect
from sitesweep.contracts.ids import JobId
from sitesweep.contracts.jobs import MAX_NAME_LENGTH, JobOptions, Naming
from sitesweep.core.errors import Conflict, Refused
from sitesweep.formats.seeds import Columns
from sitesweep.formats.seeds.headers import key_of
from sitesweep.service.operations import Input
from sitesweep.service.sweeps import sweep_pending
from sitesweep.sweeps.pending_lists import (
    PREVIEW_ROWS,
    Preview,
    pending_key,
    preview_pending,
    rejected_rows,
    save_pending,
    started_job,
)

PASTED = "pasted.txt"

routes = Routes()


class Shown(Input, kw_only=True):
    column: str = ""
    labels: list[str] = []
    sitemaps: str = ""
    also: str = ""
    max_urls: str = ""
    name: str = ""
    pages: str = ""
    held: bool = False  # a start was asked for with other columns than were shown
    running: JobId | None = None  # the job that has this list, with other options


@routes.add("POST", "/ui/lists", upload=True)
async def take_list(call: PageCall) -> Response:
    upload, pasted = call.form.get("file"), call.field("domains")
    if isinstance(upload, UploadFile) and upload.filename:
        if pasted:
            raise Refused("two-lists")
        name, file = upload.filename.replace("\\", "/").rpartition("/")[2] or "list.txt", upload.file
    elif pasted:
        # With its blank lines, so that a rejected row has the number of the line that it was pasted on.
        name, file = PASTED, io.BytesIO(call.fields("domains")[-1].encode(errors="replace"))
    else:
        raise Refused("no-seeds/form")
    list_id = await save_pending(call.tenant, name, file)
    return redirect("/ui/lists", list_id, "watch") if call.field("watch") else redirect("/ui/lists", list_id)


@routes.add("GET", "/ui/lists/{id}", restricted=True)
async def list_page(call: PageCall, id: str, query: Shown) -> Response:
    preview = await preview_pending(call.tenant, id, list_options(query))
    return await page(
        call,
        "list.html",
        id=id,
        preview=preview,
        columns=column_choices(preview.columns),
        chosen=query,
        default_name=_default_name(preview),
        is_pasted=preview.name == PASTED,
        started=await started_job(call.tenant, id),
        rows_read=PREVIEW_ROWS,
    )


@routes.add("GET", "/ui/lists/{id}/rejected", restricted=True)
async def download_rejected(call: PageCall, id: str, query: Shown) -> Response:
    return rejected_file(rejected_rows(call.tenant, await pending_key(call.tenant, id), list_options(query)))


@routes.add("POST", "/ui/lists/{id}")
async def start_list(call: PageCall, id: str) -> Response:
    """Sweep it, or go on to its watch. Columns that were changed since the page was shown are previewed first."""
    fields = {name: call.field(name) for name in ("column", "sitemaps", "also", "maxUrls", "name", "pages")}
    asked = msgspec.convert(fields | {"labels": call.fields("labels")}, Shown)
    is_as_shown = (asked.column, asked.labels) == (call.field("shown-column"), call.fields("shown-labels"))
    start, options, again = call.field("start"), list_options(asked), fields | {"labels": asked.labels}
    if start == "watch":
        return redirect("/ui/lists", id, "watch", **again)
    if not (start and is_as_shown):
        return redirect("/ui/lists", id, **again, held=start and "true")
    options.pages = page_count(asked.pages)
    if options.pages and options.sitemaps == "none":  # the page says that these do not go together
        return redirect("/ui/lists", id, **again)
    name = chosen(Naming, {"name": asked.name or call.field("default-name")}).name
    try:
        return redirect("/ui/jobs", await sweep_pending(call.client, id, options, name))
    except Conflict as conflict:
        if conflict.code != "list-is-running":
            raise
        return redirect("/ui/lists", id, **again, running=conflict.notice.fields["job"])


def list_options(asked: Shown) -> JobOptions:
    keywords = {"column": asked.column, "label_columns": asked.labels, "sitemaps": asked.sitemaps}
    return chosen(
        JobOptions, keywords | {"also": asked.also and [asked.also], "max_urls": number_or_text(asked.max_urls)}
    )


def _default_name(preview: Preview) -> str:
    """Name a pasted list by its first domain. A file needs none, since its job goes by the file's."""
    if preview.name != PASTED or not preview.seeds:
        return ""
    others = f" and {len(preview.seeds) - 1:,} more" if preview.is_whole else " and many more"
    others = "" if preview.is_whole and len(preview.seeds) == 1 else others
    return preview.seeds[0].domain[: MAX_NAME_LENGTH - len(others)] + others


def column_choices(columns: Columns | None) -> dict[str, str]:
    """For each column, what names it in the options, and what people know it by."""
    names = columns.names if columns else []
    uses = Counter(map(key_of, names))
    return {
        name if name and _is_plain(name) and uses[key_of(name)] == 1 else str(number): name or f"Column {number}"
        for number, name in enumerate(names, 1)
    }


def _is_plain(name: str) -> bool:
    return name.isprintable() and len(name) <= 200 and not name.isdecimal()
