"""Where release 0.1 stored silence as "no rules". Such answers are corrected as they are read, and never rewritten."""

from sitesweep.contracts.records import Fetch, Record, RobotsState, means_no_file

_CRAWLERS_OF_0_1 = 28


def is_from_0_1(letters: str) -> bool:
    """Whether that release gave these verdicts. Where it gave none, there is nothing to correct."""
    return 0 < len(letters) <= _CRAWLERS_OF_0_1


def was_refused(state: str, status: int | None) -> bool:
    return state == "missing" and status is not None and 400 <= status < 500 and not means_no_file(status)


def are_twins(one: str, other: str) -> bool:
    """Whether two hosts differ only by `www.`, whatever their ports."""
    one, other = one.partition(":")[0], other.partition(":")[0]
    return one == f"www.{other}" or other == f"www.{one}"


def correct_robots(record: Record, *, has_noise: bool) -> None:
    """Make the answer unknown if the site's robots.txt was never seen. `has_noise` is about the stored body."""
    fetch = record.robots_fetch
    is_empty_202 = record.robots == "found" and fetch.status == 202 and not fetch.size
    if was_refused(record.robots, fetch.status) or is_empty_202:
        _make_unknown(record, "forbidden", "blocked")
    elif record.robots == "html" and _led_to_a_page_of_its_twin(fetch):
        _make_unknown(record, "unreachable", "bad-redirect")
    elif has_noise:
        _make_unknown(record, "unreachable", "bad-response")
    elif not record.robots_is_known:
        record.verdicts = record.signals = ""


def correct_files(record: Record) -> None:
    for file in record.files:
        if was_refused(file.state, file.status):
            file.state = "forbidden"


def _led_to_a_page_of_its_twin(fetch: Fetch) -> bool:
    """Any page, since a home page may redirect again, as to /en/."""
    host, _, path = fetch.location.partition("://")[2].partition("/")
    return are_twins(fetch.url.split("/")[2], host) and path.partition("?")[0] != "robots.txt"


def _make_unknown(record: Record, state: RobotsState, fault: str) -> None:
    record.robots, record.robots_fetch.fault = state, fault
    record.verdicts = record.signals = ""
