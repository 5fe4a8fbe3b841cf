"""An HTTP server on loopback that misbehaves on request, and shards for it to serve."""

import contextlib
import hashlib
import http.server
import io
import re
import tarfile
import threading
import time
from collections import defaultdict, deque
from typing import NamedTuple
from urllib.parse import unquote

import numpy as np


class Request(NamedTuple):
    path: str
    query: str
    start: int
    headers: dict


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def log_message(self, *arguments):
        pass

    def answer(self, status, body=b"", **headers):
        self.send_response(status)
        for name, value in {"Content_Length": len(body), **headers}.items():
            if value is not None:
                self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        self.wfile.write(body)

    def do_GET(self):
        server = self.server
        path, _, query = self.path[1:].partition("?")
        path, span = unquote(path), re.match(r"bytes=(\d+)-", self.headers.get("Range", ""))
        start = int(span[1]) if span else 0
        server.requests.append(Request(path, query, start, dict(self.headers)))
        fault, amount = server.faults[path].popleft() if server.faults[path] else (None, None)
        time.sleep(server.delays.get(path, 0))
        if fault == "status":
            self.answer(amount)
        elif fault == "limit":
            self.answer(429, **amount)
        elif fault == "redirect":
            self.answer(302, Location=amount)
        elif path in server.files:
            self.send_file(path, start if server.has_ranges else 0, fault, amount)
        elif path == "":
            links = "".join(f'<a href="{name}">.</a>' for name in server.files)
            self.answer(200, links.encode(), Content_Type="text/html")
        else:
            self.answer(404)

    def send_file(self, path, start, fault, amount):
        server, data = self.server, self.server.files[path]
        self.answer(
            206 if start else 200,
            Content_Length=None if server.is_chunked else len(data) - start,
            Transfer_Encoding="chunked" if server.is_chunked else None,
            Content_Range=f"bytes {start}-{len(data) - 1}/{len(data)}" if start else None,
            ETag=f'"{hashlib.sha1(data).hexdigest()}"' if server.has_etags else None,
        )
        body = data[start:]
        if server.is_chunked:
            body = b"%x\r\n%s\r\n0\r\n\r\n" % (len(body), body)
        self.wfile.write(body[:amount])
        if fault == "stall":
            server.is_stopping.wait()
        self.close_connection = fault is not None


class Server(http.server.ThreadingHTTPServer):
    """`faults[name]` holds what befalls the next requests for a file: ("status", code),
    ("limit", headers), ("redirect", url), or ("drop" | "stall", after how many bytes)."""

    request_queue_size = 128
    has_ranges = has_etags = True
    is_chunked = False

    def __init__(self, handler=Handler):
        super().__init__(("127.0.0.1", 0), handler)
        self.files, self.delays, self.requests = {}, {}, []
        self.faults = defaultdict(deque)
        self.is_stopping = threading.Event()
        self.url = f"http://127.0.0.1:{self.server_port}"

    def handle_error(self, request, client_address):
        """Clients hang up whenever they have had enough."""

    def starts(self, path):
        return [request.start for request in self.requests if request.path == path]


@contextlib.contextmanager
def serving(server):
    thread = threading.Thread(target=server.serve_forever, args=(0.005,))
    thread.start()
    try:
        yield server
    finally:
        server.is_stopping.set()
        server.shutdown()
        server.server_close()
        thread.join()


def noise(size, seed=0):
    return np.random.default_rng(seed).bytes(size)


def tar_of(numbers, image=None, size=100):
    """Each sample has its number as `cls`, and `image(number)` as `jpg` or noise as `bin`."""
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w", format=tarfile.USTAR_FORMAT) as tar:
        for number in numbers:
            payload = {"jpg": image(number)} if image else {"bin": noise(size, number)}
            for extension, data in {**payload, "cls": b"%d" % number}.items():
                member = tarfile.TarInfo(f"{number:05}.{extension}")
                member.size = len(data)
                tar.addfile(member, io.BytesIO(data))
    return archive.getvalue()


def stream_threads():
    return [thread for thread in threading.enumerate() if thread.name == "fastloader-stream"]


def wait_until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)
