"""HTTP with time-outs and retries. A message names a host and a path, never a query, which may hold a key."""

import json
import logging
import time
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import suppress
from pathlib import Path
from threading import Event
from typing import Any, TypeVar
from urllib.parse import urlsplit

import requests

from npm import __version__
from npm.support.errors import DownloadError, MissingKeyError
from npm.support.files import atomic_path

Item = TypeVar("Item")
Result = TypeVar("Result")

LOG = logging.getLogger("npm.fetch")
TIMEOUT = (3.05, 30.0)  # seconds to connect, and between bytes
PAUSES = (0.3, 1.0, 3.0, 6.0)  # seconds before each new try
THROTTLED_PAUSES = (10.0, 20.0, 40.0, 60.0)  # the same, after "too many requests" with no time to wait for
LONGEST_WAIT = 900.0  # seconds that a server may ask for
MAX_REPLY_BYTES = 300 * 2**20  # held in memory: a whole Meteosat file, from a server that ignores ranges
MAX_FILE_BYTES = 2**30
WORKERS = 6


class NotFoundError(DownloadError):
    """The server has no such file."""


class LicenceError(DownloadError):
    """The key is good, but its licence does not cover this file."""


class BadReplyError(DownloadError):
    """The server is busy, or sent something other than what was asked for. It is worth another try."""

    def __init__(self, message: str, wait: float | None = 0.0) -> None:
        super().__init__(message)
        self.wait = wait  # seconds; None if the server wants a long pause and does not say how long


class _Session(requests.Session):
    """Uses the proxy variables, but never `.netrc`, whose default entry would go to any host."""

    def rebuild_auth(self, prepared_request: requests.PreparedRequest, response: requests.Response) -> None:
        if self.should_strip_auth(str(response.request.url), str(prepared_request.url)):
            prepared_request.headers.pop("Authorization", None)


def _shown(url: str) -> str:
    parts = urlsplit(url)
    return parts.netloc.rpartition("@")[2] + parts.path


def _start_of_body(response: requests.Response) -> bytes:
    return next(response.iter_content(4096), b"")


def _wait_asked(response: requests.Response) -> float | None:
    """Seconds, from the standard header or from EUMETSAT's body."""
    if (stated := response.headers.get("Retry-After", "")).isdigit():
        return float(stated)
    with suppress(ValueError, LookupError, TypeError):
        until = float(json.loads(_start_of_body(response))["message"]["retryAfter"])
        # It is a time, in milliseconds since 1970. A small number can only be a count of seconds.
        return max(until / 1000 - time.time(), 0.0) if until > 1e9 else until
    return None if response.status_code == 429 else 0.0


def _check_status(response: requests.Response, key_advice: str) -> None:
    status = response.status_code
    if status == 404:
        raise NotFoundError(f"{_shown(response.url)} does not exist (HTTP 404).")
    if status == 403 and b"nrtlicense" in _start_of_body(response).lower().replace(b" ", b""):
        raise LicenceError(
            f"{_shown(response.url)} needs EUMETSAT's near-real-time licence (NRTLicense). Without it, a slot "
            "off the hour can be had only once it is an hour old."
        )
    if status in (401, 403) and key_advice:
        raise MissingKeyError(f"{_shown(response.url)} refused the key (HTTP {status}). {key_advice}")
    if status in (408, 429) or status >= 500:
        wait = _wait_asked(response)
        if wait and wait > LONGEST_WAIT:
            raise DownloadError(
                f"{_shown(response.url)} asks for a wait of {wait / 60:,.0f} minutes (HTTP {status})."
            )
        raise BadReplyError(f"HTTP {status}", wait)
    if status not in (200, 206):
        raise DownloadError(f"{_shown(response.url)} refused the request (HTTP {status}).")


class Client:
    """The requests of one download. `key_advice` is what to tell a user whose key is refused."""

    def __init__(self, key_advice: str = "") -> None:
        self.key_advice = key_advice
        self.on_bytes: Callable[[int], None] = lambda count: None
        self._reached = False
        self._stopped = Event()
        self._session = _Session()
        self._session.auth = lambda request: request
        self._session.headers.update(
            {"User-Agent": f"npm-workbench/{__version__}", "Accept-Encoding": "identity"}
        )

    def __enter__(self) -> "Client":
        return self

    def __exit__(self, *_: object) -> None:
        self._session.close()

    def _retry(self, url: str, attempt: Callable[[], Result]) -> Result:
        for tries, pause in enumerate((*PAUSES, None), 1):
            try:
                return attempt()
            except BadReplyError as error:
                cause, wait = str(error), error.wait
            except requests.RequestException as error:
                # The library's own message holds the whole address, so it is never passed on.
                cause, wait = f"the connection failed: {type(error).__name__}", 0.0
                if not self._reached and tries > 1:
                    raise DownloadError(
                        f"Cannot reach {_shown(url).partition('/')[0]} ({type(error).__name__}). "
                        "Check the network, and HTTPS_PROXY if you are behind a proxy."
                    ) from None
            if pause is None or self._stopped.is_set():
                break
            seconds = THROTTLED_PAUSES[tries - 1] if wait is None else max(pause, wait)
            if seconds >= THROTTLED_PAUSES[0]:
                LOG.warning("%s is busy (%s). Waiting %.0f s.", _shown(url).partition("/")[0], cause, seconds)
            self._stopped.wait(seconds)
        raise DownloadError(f"Could not get {_shown(url)} in {tries} tries ({cause}). Try again later.")

    def _open(self, url: str, method: str = "GET", **options: Any) -> requests.Response:
        response = self._session.request(method, url, stream=True, timeout=TIMEOUT, **options)
        self._reached = True
        try:
            _check_status(response, self.key_advice)
        except DownloadError:
            response.close()
            raise
        return response

    def _blocks(self, response: requests.Response, room: int) -> Iterable[bytes]:
        announced = response.headers.get("Content-Length", "")
        fits = not announced.isdigit() or int(announced) <= room
        for block in response.iter_content(2**16):
            room -= len(block)
            if room < 0 or not fits:
                raise DownloadError(f"{_shown(response.url)} is far larger than a file of its kind.")
            if self._stopped.is_set():
                raise DownloadError("The download was stopped.")
            self.on_bytes(len(block))
            yield block

    def read(self, url: str, parse: Callable[[bytes, Mapping[str, str]], Result], **options: Any) -> Result:
        """`parse(body, headers)` of one reply. If `parse` cannot make sense of it, it is asked for again."""

        def attempt() -> Result:
            with self._open(url, **options) as response:
                body = b"".join(self._blocks(response, MAX_REPLY_BYTES))
            try:
                return parse(body, response.headers)
            except (ValueError, LookupError, TypeError, SyntaxError):
                raise BadReplyError("the reply was an error page or damaged") from None

        return self._retry(url, attempt)

    def download(self, url: str, target: Path, is_whole: Callable[[Path], bool]) -> None:
        """Save a file, going on from where a dropped connection left off. It appears only once `is_whole`."""

        def attempt() -> None:
            have = partial.stat().st_size
            rest = {"Range": f"bytes={have}-"} if have else {}
            response = self._open(url, headers=rest)
            with response, partial.open("ab" if response.status_code == 206 else "wb") as file:
                file.writelines(self._blocks(response, MAX_FILE_BYTES))
            if not is_whole(partial):
                partial.write_bytes(b"")
                raise BadReplyError("the reply was an error page or a damaged file")

        with atomic_path(target) as partial:
            partial.touch()
            self._retry(url, attempt)

    def each(self, job: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
        """`job` of every item, several at a time. The first failure, or Ctrl-C, stops the rest."""
        with ThreadPoolExecutor(WORKERS) as pool:
            futures = [pool.submit(job, item) for item in items]
            try:
                for future in as_completed(futures):
                    future.result()
            except BaseException:
                self._stopped.set()
                pool.shutdown(cancel_futures=True)
                raise
        return [future.result() for future in futures]
