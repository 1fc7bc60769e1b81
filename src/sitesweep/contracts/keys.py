"""Where seed files, jobs and exports live in the store; `archive` places records and bodies.

Keys are relative to a tenant's root, and legal file names on every system.
"""

import hashlib
import re

from sitesweep.contracts.ids import DEFAULT_TENANT

IDENTITY = "store.json"
TENANTS = "tenants/"
RAW = "raw/"
JOBS = "jobs/"
PRUNED_JOBS = "pruned/"
JOB_FIGURES = "counts/"
EXPORTS = "exports/"
MIGRATIONS = "migrations/"
PENDING_LISTS = "drafts/"
WATCH_LIST = "watchlist/"
SUCCESS = ".success"
FAILURE = ".failure"

MAX_SEED_KEY_BYTES = 900  # R2 allows 1,024, with the tenant's root and the marker's suffix
MAX_NAME_BYTES = 240  # file systems allow 255, with the marker's suffix

_WINDOWS_DEVICE = re.compile(r"(con|prn|aux|nul|com[0-9]|lpt[0-9])(\.|$)", re.IGNORECASE)
_UNPORTABLE = re.compile(r'[\x00-\x1f\x7f<>:"\\|?*\ud800-\udfff]|[. ]$')


def tenant_root(tenant: str) -> str:
    if tenant == DEFAULT_TENANT:
        return ""
    return f"{TENANTS}{escape_device(tenant)}/"


def job_folder(job_id: str) -> str:
    return f"{JOBS}{escape_device(job_id)}/"


def job(job_id: str) -> str:
    return f"{job_folder(job_id)}job.json"


def cancellation(job_id: str) -> str:
    return f"{job_folder(job_id)}cancelled.json"


def job_summary(job_id: str) -> str:
    return f"{PRUNED_JOBS}{escape_device(job_id)}.json"


def job_figures(job_id: str) -> str:
    return f"{JOB_FIGURES}{escape_device(job_id)}.json.gz"


def forgotten_visits(job_id: str) -> str:
    return f"{job_folder(job_id)}forgotten/"


def forgotten_visit(job_id: str, domain: str) -> str:
    return f"{forgotten_visits(job_id)}{digest(domain)}.json"


def new_urls(job_id: str, domain: str) -> str:
    return f"{job_folder(job_id)}new/{digest(domain)}.json"


def splits(job_id: str) -> str:
    return f"{job_folder(job_id)}files/"


def file_id(file_key: str) -> str:
    return digest(file_key)


def split(job_id: str, file_key: str) -> str:
    return f"{splits(job_id)}{file_id(file_key)}.json"


def part(job_id: str, file_key: str, etag: str, number: int) -> str:
    return f"{job_folder(job_id)}parts/{digest(file_key + etag)}-{number:06}.json"


def paused_visit(job_id: str, domain: str) -> str:
    return f"{job_folder(job_id)}visits/{digest(domain)}.json"


def export_request(job_id: str) -> str:
    return f"exports/pending/{escape_device(job_id)}.json"


def export_pieces(job_id: str) -> str:
    return f"exports/pieces/{escape_device(job_id)}/"


def export_file(job_id: str, file_format: str) -> str:
    return f"exports/{escape_device(job_id)}.{file_format}"


def export_job(key: str) -> str:
    """The job of an export's request, piece or file."""
    name = key.removeprefix(EXPORTS).removeprefix("pending/").removeprefix("pieces/")
    return re.split(r"[./]", name.removeprefix("~"))[0]


def watch_list_change(name: str) -> str:
    return f"{WATCH_LIST}{name}.json"


def migrations(domain: str) -> str:
    return f"{MIGRATIONS}{digest(domain)}/"


def report_cache(query: str) -> str:
    return f"reports/{digest(query)}.json"


def check_inside(key: str, folder: str) -> None:
    """Refuse a key that is not below `folder`, whatever a file system would make of it."""
    names = key.split("/")
    if not key.startswith(folder):
        raise ValueError(f"the key must start with {folder}")
    if any(name in ("", ".", "..") for name in names) or re.search(r"[\x00-\x1f\x7f\\\ud800-\udfff]", key):
        raise ValueError("the path has an empty, '.' or '..' part, a backslash or a control character")
    if len(key.encode()) > MAX_SEED_KEY_BYTES or any(len(name.encode()) > MAX_NAME_BYTES for name in names):
        raise ValueError(f"the path is over {MAX_SEED_KEY_BYTES} bytes, or one of its names over {MAX_NAME_BYTES}")


def is_seed_file(key: str) -> bool:
    """Markers, folder placeholders and the hidden files of desktops and data tools are not seed files."""
    name = key.rpartition("/")[2]
    return bool(name) and not name.startswith((".", "~$")) and not name.endswith((SUCCESS, FAILURE, "_SUCCESS"))


def portable_name(name: str) -> str:
    """A user's file or folder name, changed only where some system would refuse it."""
    name = escape_device(_UNPORTABLE.sub("_", name))
    return name.encode()[:MAX_NAME_BYTES].decode(errors="ignore")


def escape_device(name: str) -> str:
    return f"~{name}" if _WINDOWS_DEVICE.match(name) else name


def digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:20]
