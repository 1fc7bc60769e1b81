"""What can be wrong with a file.

A parser notes faults in a `ProblemLog`, which folds them into the `Problem`s that records keep. catalogue.toml says
what each code means, how much it matters and how it is mended. An audit reports each case as a `Finding`.
"""

import re
from functools import cache
from pathlib import Path
from typing import Literal, get_args

import msgspec

# The codes which mean that entries may be missing.
LOSS_CODES = frozenset(
    {
        "broken-json",
        "broken-location",
        "compression-checksum",
        "compression-corrupt",
        "compression-cut-off",
        "compression-limit",
        "compression-unknown",
        "cut-off",
        "feed-too-large",
        "line-too-long",
        "misplaced-entry",  # only in records of version 0.1, which skipped such entries
        "over-limit",
        "too-much-junk",
        "undecodable-location",
    }
)

# The codes that a parser notes once for each entry, or each place, that has the fault.
ENTRY_CODES = frozenset(
    {
        "bad-changefreq",
        "bad-character-reference",
        "bad-date",
        "bad-extension-url",
        "bad-location",
        "bad-priority",
        "bare-ampersand",
        "broken-location",
        "broken-markup",
        "declared-entity",
        "epoch-date",
        "html-entity",
        "index-as-urlset",
        "mended-location",
        "missing-field",
        "missing-location",
        "not-a-url",
        "relative-location",
        "undecodable-location",
        "url-in-index",
    }
)
MOST_CASES = 50_000  # of one code in one file

_GRAVEST = ("site-blocked", "robots-failed", "bad-certificate", "urls-lost", "other-host", "home-blocked")
_EXAMPLE_LENGTH, _CASE_LENGTH = 120, 300
_UNPRINTABLE = r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]"

Severity = Literal["error", "warning", "notice"]
SEVERITIES: tuple[Severity, ...] = get_args(Severity)  # the worst first


class Problem(msgspec.Struct, frozen=True):
    code: str
    detail: str = ""


class ProblemLog:
    """Folds any number of faults into one problem per code, with a count and the first example."""

    def __init__(self) -> None:
        self._seen: dict[str, tuple[int, str]] = {}
        self.lost = False

    def note(self, code: str, example: str = "") -> None:
        count, first = self._seen.get(code) or (0, example[:_EXAMPLE_LENGTH])
        self._seen[code] = count + 1, first

    def note_loss(self, code: str, example: str = "") -> None:
        """Note a fault that may have cost some of the file's content."""
        self.lost = True
        self.note(code, example)

    def note_once(self, code: str, example: str = "") -> None:
        """Note a fault whose count would depend on how the input was chunked."""
        self._seen.setdefault(code, (1, example[:_EXAMPLE_LENGTH]))

    def problems(self) -> list[Problem]:
        return [Problem(code, _detail(*seen)) for code, seen in sorted(self._seen.items())]


class CaseLog(ProblemLog):
    """Also keeps each case of the `ENTRY_CODES` until it is taken, so that an audit can count and list them all."""

    def __init__(self) -> None:
        super().__init__()
        self._cases: list[Problem] = []

    def note(self, code: str, example: str = "") -> None:
        super().note(code, example)
        if code in ENTRY_CODES and self._seen[code][0] <= MOST_CASES:
            self._cases.append(Problem(code, _printable(example[:_CASE_LENGTH])))

    def take_cases(self) -> list[Problem]:
        cases, self._cases = self._cases, []
        return cases

    def left_out(self) -> list[Problem]:
        """Give one problem for the cases of each code that were past `MOST_CASES`."""
        over = {code: count - MOST_CASES for code, (count, _) in self._seen.items() if code in ENTRY_CODES}
        return [Problem(code, f"and {count:,} more") for code, count in over.items() if count > 0]


def _printable(text: str) -> str:
    return text if text.isprintable() else re.sub(_UNPRINTABLE, "\ufffd", text)


def _detail(count: int, example: str) -> str:
    example = _printable(example)
    if count == 1:
        return example
    return f"{count} times, first: {example}" if example else f"{count} times"


class Wording(msgspec.Struct, frozen=True):
    """What is said in place of a code's usual advice. An empty field keeps the usual."""

    title: str = ""
    why: str = ""
    fix: str = ""


class Advice(msgspec.Struct, frozen=True):
    severity: Severity
    title: str
    why: str
    fix: str
    source: tuple[str, ...] = ()
    varies: str = ""  # when a finding has another severity
    unit: str = "case"  # what one finding is, as in "31 URLs"
    flags: str = ""  # a remedy for whoever runs Sitesweep, which a client's report leaves out
    causes: dict[str, Wording] = {}


class Catalogue(msgspec.Struct, frozen=True):
    sources: dict[str, tuple[str, str]]  # each with its name and URL
    codes: dict[str, Advice]


class Finding(msgspec.Struct, frozen=True, gc=False):
    """One problem: its code, how much it matters, the URL or file that has it, and what was seen there."""

    code: str
    severity: Severity
    subject: str
    detail: str
    cause: str = ""  # which advice fits, if its code has several


_UNLISTED = Advice(
    "warning",
    "Fetching or reading a file went wrong",
    "Crawlers may meet the same fault.",
    "The detail says what happened.",
)


@cache
def catalogue() -> Catalogue:
    return msgspec.toml.decode(Path(__file__).with_name("catalogue.toml").read_bytes(), type=Catalogue)


def advice_for(code: str, cause: str = "") -> Advice:
    """Look a code up. One of a newer release, or of a transfer that failed late, gets general advice."""
    advice = catalogue().codes.get(code, _UNLISTED)
    if own := advice.causes.get(cause):
        title, why, fix = own.title or advice.title, own.why or advice.why, own.fix or advice.fix
        return msgspec.structs.replace(advice, title=title, why=why, fix=fix)
    return advice


def finding(code: str, subject: str, detail: str, severity: Severity | None = None, cause: str = "") -> Finding:
    return Finding(code, severity or advice_for(code).severity, subject, detail, cause)


def severity_as_noted(problem: Problem, *, is_feed: bool) -> Severity:
    """Give the severity of what a parser has noted in a sitemap or a feed."""
    if (problem.code, problem.detail) == ("text-before-xml", "white space"):
        return "warning"
    if problem.code == "missing-location" and is_feed:
        return "notice"
    return advice_for(problem.code).severity


def gravity_of(code: str) -> int:
    """Give a code's place among those of its severity, 0 for the worst. Those of a whole site come first."""
    return _GRAVEST.index(code) if code in _GRAVEST else len(_GRAVEST)


def is_at_least(severity: Severity, threshold: Severity) -> bool:
    return SEVERITIES.index(severity) <= SEVERITIES.index(threshold)
