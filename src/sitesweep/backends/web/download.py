"""What has arrived of one response, and the limits on its size and time."""

from io import BytesIO
from tempfile import TemporaryFile
from typing import IO
from urllib.parse import quote

from sitesweep.errors import Outage
from sitesweep.ports import Request, Response

IN_MEMORY_BYTES = 128 * 1024  # a larger body goes to a temporary file, so memory does not depend on what sites send
ERROR_PAGE_BYTES = 128 * 1024

_ASCII = bytes(range(0x20, 0x7F))


class Download:
    def __init__(self, request: Request, now: float, head: list[bytes]) -> None:
        self._request, self._deadline = request, now + request.seconds
        self.head = head  # status lines and headers, in pieces; each status line begins one
        self._pieces: list[bytes] = []  # of the body, until it is large enough for a file
        self._file: IO[bytes] | None = None
        self._size = self._progress = 0
        self._idle_seconds = self.age = 0.0
        self._disk_error: OSError | None = None
        self.connected = False
        self.stopped: tuple[str, str] | None = None  # the fault and its detail, if we ended the exchange

    def add(self, data: bytes) -> bool:
        """Take a piece of the body. False if no more is wanted."""
        try:
            if self._size <= IN_MEMORY_BYTES < self._size + len(data):
                self._file = TemporaryFile()  # noqa: SIM115 (the response's reader closes it)
                self._file.writelines(self._pieces)
                self._pieces.clear()
            (self._file.write if self._file else self._pieces.append)(data)
        except OSError as error:
            self._disk_error = error
            return False
        self._size += len(data)
        if self._size <= self._request.max_bytes and (self._size <= ERROR_PAGE_BYTES or self._wants_whole_body()):
            return True
        self.stopped = ("limit", "")
        return False

    def is_overdue(self, tick: float, now: float) -> bool:
        """Check the time limits. Idle time is counted in ticks, so that our own stall is never a site's timeout."""
        progress, silence = self.connected + len(self.head) + self._size, self._request.silence
        self._idle_seconds = self._idle_seconds + tick if progress == self._progress else 0
        self._progress, self.age = progress, self.age + tick
        is_slow_error_page = self.age > 2 * silence and self.head and not self._wants_whole_body()
        if self._idle_seconds >= silence or is_slow_error_page:
            self.stopped = ("timeout", f"nothing came for {silence:g} s")
        elif now >= self._deadline:
            self.stopped = ("limit", "the visit's time ran out")
        return self.stopped is not None

    def _wants_whole_body(self) -> bool:
        status = next((line for line in reversed(self.head) if line.startswith(b"HTTP/")), b"")
        kinds = (b"2", b"4", b"5") if self._request.whole_error_page else b"2"
        return status.partition(b" ")[2].lstrip().startswith(kinds)

    def discard(self) -> None:
        if self._file:
            self._file.close()

    def response(self, status: int | None) -> Response:
        """Give a status only if all the headers came."""
        if self._disk_error:
            raise Outage(f"cannot write a temporary file: {self._disk_error.strerror}")
        body = self._file or (BytesIO(b"".join(self._pieces)) if self._pieces else None)
        response = Response(status, body=body, connected=self.connected)
        if status:
            read_headers(self.head, response)
        if self.stopped:
            response.fault, response.detail = self.stopped
        return response

    @property
    def has_body(self) -> bool:
        return self._size > 0


def read_headers(head: list[bytes], response: Response) -> None:
    text = b"".join(head).decode("latin-1")
    headers = response.headers
    # What came before the last status line was an interim response.
    for line in text[text.rfind("\nHTTP/") + 1 :].split("\n"):
        name, colon, value = line.partition(":")
        if colon:
            name = name.lower()
            if name == "set-cookie":
                response.cookies.append(value.strip(" \t\r"))
            elif name not in headers:
                headers[name] = value.strip(" \t\r")
    if "location" in headers:  # it keeps its bytes, in whatever encoding the site meant them
        headers["location"] = quote(headers["location"], safe=_ASCII, encoding="latin-1")


def is_framed(response: Response) -> bool:
    """Whether its headers tell where the body ends. Else it ends with the connection."""
    return "content-length" in response.headers or "transfer-encoding" in response.headers
