"""HTTP: one request for the rest of the object, whose answer says what the server really sent."""

from __future__ import annotations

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
from .connection import Busy, Connection, Refusal
from .object_stores import Awaiter
from .private_requests import PUBLIC_HEADERS

_URL_PUNCTUATION = "%/:?&=@+,;~!$'()*[]"
_tls_locks: dict[int, threading.Lock] = {}  # by process, since a fork may find one held


def _version(headers: Any) -> str | None:
    tag = headers.get("ETag")
    if tag and not tag.startswith("W/"):
        return str(tag)
    # A time counts whole seconds, so it tells versions apart only once it is past.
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
        raise Busy(answer, headers)
    if status in (404, 410):
        raise FileNotFoundError(f"{answer}, not found")
    if status in (401, 403):
        raise PermissionError(f"{answer}, access denied")
    if status == 416:
        raise connection.changed()
    if status not in (200, 206):
        raise Refusal(answer)


class _Response(Connection):
    def _read_headers(self, status: int, headers: Any) -> None:
        try:
            _check_status(status, headers)
            if status == 200:
                start, size = "0", headers.get("Content-Length", "")
            elif span := re.fullmatch(r"bytes (\d+)-\d+/(.+)", headers.get("Content-Range", "")):
                start, size = span.groups()
            else:
                raise Refusal("the server sent a part of it without saying which")
        except OSError:
            self.close()
            raise
        self.start, self.size = int(start), int(size) if size.isdecimal() else None
        self.version = _version(headers)


class _Redirects(urllib.request.HTTPRedirectHandler):
    """The user's headers go to the server that they were meant for, and no other."""

    def redirect_request(self, req: Any, fp: Any, code: int, *rest: Any) -> Any:
        onward: Any = super().redirect_request(req, fp, 307, *rest)
        if urlsplit(onward.full_url)[:2] != urlsplit(req.full_url)[:2]:
            onward.headers = {
                k: v for k, v in onward.headers.items() if k.lower() in PUBLIC_HEADERS
            }
        return onward

    http_error_308 = urllib.request.HTTPRedirectHandler.http_error_302  # Python 3.10 lacks it.


class _Https(urllib.request.AbstractHTTPHandler):
    """Loading the certificates takes longer than a request, so it is done once, and when needed."""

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
    """The standard library's client receives straight into the caller's memory."""

    def __init__(self, url: str, headers: Mapping[str, str]) -> None:
        request = urllib.request.Request(quote(url, _URL_PUNCTUATION), headers=dict(headers))
        self._socket: socket.socket | None = None
        try:
            self._response = _opener().open(request, timeout=connection.STALL_SECONDS)
        except urllib.error.HTTPError as error:
            self._response = error
        except urllib.error.URLError as error:
            if isinstance(error.reason, str | ssl.SSLCertVerificationError):
                raise Refusal(str(error.reason)) from None
            raise error.reason from None
        self._read_headers(self._response.status, self._response.headers)
        # A descriptor of our own, which cannot have come to mean another file when it is shut.
        self._socket = socket.socket(fileno=os.dup(self._response.fileno()))

    def readinto(self, buffer: memoryview) -> int:
        # Only what has arrived: a read that broke half-way would not say how much it had got.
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
    """For options that only fsspec's client, aiohttp, understands."""

    def __init__(self, location: Location, headers: Mapping[str, str]) -> None:
        system, url = location.filesystem()
        self._loop, self._awaiter = system.loop, Awaiter(system.loop)

        async def request() -> Any:
            session = await system.set_session()
            # aiohttp's own limit is on the whole download.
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
    headers = _headers(location.options.get("headers", {}), offset)
    if location.options.keys() - {"headers"}:
        return _ThroughFsspec(location, headers)
    return _Direct(location.url, headers)


def connect_hub(location: Location, offset: int) -> Connection:
    """The Hub limits calls to its API, so fsspec only finds the file's address."""
    system, path = location.filesystem()
    from huggingface_hub.utils import build_hf_headers  # type: ignore[attr-defined]

    return _Direct(system.url(path), _headers(build_hf_headers(token=system.token), offset))
