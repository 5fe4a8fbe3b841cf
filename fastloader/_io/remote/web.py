"""Reads over HTTP, with one request for the rest of the object."""

import contextlib
import email.utils
import functools
import http.client
import os
import re
import socket
import ssl
import threading
import urllib.error
import urllib.request
from collections.abc import Mapping
from typing import Any
from urllib.parse import quote, urlsplit

from ..locations import Location
from . import connection
from .connection import Connection, PermanentError, ServerBusyError
from .object_stores import Awaiter
from .private_requests import PUBLIC_HEADERS

_URL_PUNCTUATION = "%/:?&=@+,;~!$'()*[]"
_tls_locks: dict[int, threading.Lock] = {}  # Each process has one, as a fork may copy it held.


def _version(headers: Any) -> str | None:
    tag = headers.get("ETag")
    if tag and not tag.startswith("W/"):
        return str(tag)
    # Last-Modified counts whole seconds, so it identifies a version only once that second is over.
    with contextlib.suppress(TypeError, ValueError):
        now, modified = (
            email.utils.parsedate_to_datetime(headers.get(name))
            for name in ("Date", "Last-Modified")
        )
        if (now - modified).total_seconds() > 1:
            return modified.isoformat()
    return None


def _check_status(status: int, headers: Any) -> None:
    answer = f"the server answered {status}"
    if status in (408, 425, 429) or (status >= 500 and status != 501):
        raise ServerBusyError(answer, headers)
    if status in (404, 410):
        raise FileNotFoundError(f"{answer}, not found")
    if status in (401, 403):
        raise PermissionError(f"{answer}, access denied")
    if status == 416:
        raise connection.changed_error()
    if status not in (200, 206):
        raise PermanentError(answer)


class _Response(Connection):
    def _read_headers(self, status: int, headers: Any) -> None:
        try:
            _check_status(status, headers)
            if status == 200:
                start, size = "0", headers.get("Content-Length", "")
            elif span := re.fullmatch(r"bytes (\d+)-\d+/(.+)", headers.get("Content-Range", "")):
                start, size = span.groups()
            else:
                raise PermanentError("the server sent a part of it without saying which")
        except OSError:
            self.close()
            raise
        self.start, self.size = int(start), int(size) if size.isdecimal() else None
        self.version = _version(headers)


class _Redirects(urllib.request.HTTPRedirectHandler):
    """Sends the user's headers only to the server that they were meant for."""

    def redirect_request(self, req: Any, fp: Any, code: int, *rest: Any) -> Any:
        onward: Any = super().redirect_request(req, fp, 307, *rest)
        if urlsplit(onward.full_url)[:2] != urlsplit(req.full_url)[:2]:
            onward.headers = {
                k: v for k, v in onward.headers.items() if k.lower() in PUBLIC_HEADERS
            }
        return onward

    http_error_308 = urllib.request.HTTPRedirectHandler.http_error_302  # Python 3.10 lacks it.


class _Https(urllib.request.AbstractHTTPHandler):
    """Loads the certificates once, at the first use, since that takes longer than a request."""

    https_request = urllib.request.AbstractHTTPHandler.do_request_

    def https_open(self, request: urllib.request.Request) -> http.client.HTTPResponse:
        with _tls_locks.setdefault(os.getpid(), threading.Lock()):
            context = _tls(os.environ.get("SSL_CERT_FILE"), os.environ.get("SSL_CERT_DIR"))
        return self.do_open(http.client.HTTPSConnection, request, context=context)


@functools.cache
def _tls(*trusted: str | None) -> ssl.SSLContext:
    return ssl.create_default_context()


def _opener() -> urllib.request.OpenerDirector:
    opener = urllib.request.OpenerDirector()
    for handler in (
        urllib.request.ProxyHandler(),
        urllib.request.UnknownHandler(),
        urllib.request.HTTPHandler(),
        _Https(),
        urllib.request.HTTPDefaultErrorHandler(),
        urllib.request.HTTPErrorProcessor(),
        _Redirects(),
    ):
        opener.add_handler(handler)
    return opener


class _Direct(_Response):
    """Uses the standard library's client, which receives straight into the caller's memory."""

    def __init__(self, url: str, headers: Mapping[str, str]) -> None:
        request = urllib.request.Request(quote(url, _URL_PUNCTUATION), headers=dict(headers))
        self._socket: socket.socket | None = None
        try:
            self._response = _opener().open(request, timeout=connection.STALL_SECONDS)
        except urllib.error.HTTPError as error:
            self._response = error
        except urllib.error.URLError as error:
            if isinstance(error.reason, str | ssl.SSLCertVerificationError):
                raise PermanentError(str(error.reason)) from None
            raise error.reason from None
        self._read_headers(self._response.status, self._response.headers)
        # With a descriptor of our own, interrupt() cannot hit a number that has been reused.
        self._socket = socket.socket(fileno=os.dup(self._response.fileno()))

    def readinto(self, buffer: memoryview) -> int:
        # This takes only what has arrived, since a longer read that failed would lose its count.
        if self._response.chunked:
            data = self._response.read1(len(buffer))
            buffer[: len(data)] = data
            return len(data)
        return int(self._response.fp.readinto1(buffer))

    def interrupt(self) -> None:
        if self._socket is not None:
            with contextlib.suppress(OSError):
                self._socket.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        self._response.close()
        if self._socket is not None:
            self._socket.close()


class _ThroughFsspec(_Response):
    """Uses fsspec's client, aiohttp, for storage options that only it understands."""

    def __init__(self, location: Location, headers: Mapping[str, str]) -> None:
        system, url = location.filesystem()
        self._loop, self._awaiter = system.loop, Awaiter(system.loop)

        async def request() -> Any:
            session = await system.set_session()
            # aiohttp's default timeout would limit the whole download.
            options = {"timeout": None, **system.kwargs, "auto_decompress": False}
            options |= {"headers": headers, "raise_for_status": False}
            return await session.get(system.encode_url(url), **options)

        self._response = self._awaiter.wait(request())
        self._read_headers(self._response.status, self._response.headers)

    def readinto(self, buffer: memoryview) -> int:
        data = self._awaiter.wait(self._response.content.read(len(buffer)))
        buffer[: len(data)] = data
        return len(data)

    def interrupt(self) -> None:
        self._awaiter.cancel()

    def close(self) -> None:
        self._loop.call_soon_threadsafe(self._response.close)


def _headers(given: Mapping[str, str], offset: int) -> dict[str, str]:
    headers = {"User-Agent": "fastloader", **given, "Accept-Encoding": "identity"}
    return {**headers, "Range": f"bytes={offset}-"} if offset else headers


def connect_http(location: Location, offset: int) -> Connection:
    """Requests the object from `offset` on, with the fastest client that knows its options."""
    headers = _headers(location.options.get("headers", {}), offset)
    if location.options.keys() - {"headers"}:
        return _ThroughFsspec(location, headers)
    return _Direct(location.url, headers)


def connect_hub(location: Location, offset: int) -> Connection:
    """Connects to a file on the Hugging Face Hub, with one call to its rate-limited API."""
    system, path = location.filesystem()
    from huggingface_hub.utils import build_hf_headers  # type: ignore[attr-defined]

    return _Direct(system.url(path), _headers(build_hf_headers(token=system.token), offset))
