"""Servers that limit our rate, or that redirect us to another."""

import email.utils
import json
import signal
import subprocess
import sys
import threading

import aiohttp
import pytest
from helpers import run_python
from shard_server import Handler, Server, serving, stream_threads, tar_of, wait_until

from fastloader import Loader
from fastloader._io.remote import download, rate_limits
from fastloader.datasets import Stream, WebDataset

SECRET = "hunter2-secret"
CLIENTS = pytest.mark.parametrize("options", [{}, {"allow_redirects": True}], ids=["own", "fsspec"])


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    monkeypatch.setattr(download, "FIRST_PAUSE", 0.0001)
    monkeypatch.setattr(rate_limits, "_announced", {})
    with serving(Server()) as server:
        server.files["a.tar"] = tar_of(range(3))
        yield server


@pytest.fixture
def pauses(monkeypatch):
    """The waits of downloads, which are noted and not waited."""
    noted, begin = [], download.Download.__init__

    def init(self, location):
        begin(self, location)
        self._interrupted.wait = noted.append

    monkeypatch.setattr(download.Download, "__init__", init)
    return noted


def numbers(url, options=None):
    return list(WebDataset(url, fields="cls", storage_options=options))


@CLIENTS
@pytest.mark.parametrize(
    ("headers", "seconds"),
    [
        ({"Retry_After": "120"}, 120),
        ({"RateLimit": '"resolvers";r=0;t=280'}, 280),
        ({"ratelimit": '"day";r=7;t=5000, "api";r=0;t=55', "Retry_After": "9"}, 55),
        ({"RateLimit": "limit=10, remaining=0, reset=70"}, 70),
        ({"RateLimit_Reset": "40"}, 40),
        ({"RateLimit": '"api";r=3;t=280', "Retry_After": "soon"}, 0),
        ({"Retry_After": "Sun, 06 Nov 1994 08:49:37 GMT"}, 0),
    ],
)
def test_it_waits_as_told_and_says_so(server, pauses, caplog, options, headers, seconds):
    server.faults["a.tar"] += [("limit", headers)]
    assert numbers(f"{server.url}/a.tar?sig={SECRET}", options) == [0, 1, 2]
    (pause,) = pauses
    assert seconds <= pause <= seconds + 1
    said = f"fastloader: waiting {seconds} seconds, as the server of {server.url}/a.tar asks"
    assert caplog.messages == [said] * bool(seconds)


def test_a_date_counts_from_the_servers_clock(server, pauses, monkeypatch):
    monkeypatch.setattr(Handler, "date_time_string", lambda _: email.utils.formatdate(10**9))
    date = email.utils.formatdate(10**9 + 200, usegmt=True)
    server.faults["a.tar"] += [("limit", {"Retry_After": date})]
    assert numbers(f"{server.url}/a.tar") == [0, 1, 2]
    assert 200 <= pauses[0] <= 201


@CLIENTS
def test_a_reset_may_be_a_unix_time_as_on_gitlab(server, pauses, monkeypatch, options):
    now = 1_700_000_000
    monkeypatch.setattr(Handler, "date_time_string", lambda _: email.utils.formatdate(now))
    headers = {"RateLimit_Remaining": "0", "RateLimit_Reset": str(now + 50), "Retry_After": "30"}
    server.faults["a.tar"] += [("limit", headers)]
    assert numbers(f"{server.url}/a.tar", options) == [0, 1, 2]
    assert 50 <= pauses[0] <= 51


def test_the_wait_has_a_bound(server, pauses):
    server.faults["a.tar"] += [("limit", {"Retry_After": "300"})] * 99
    with pytest.raises(OSError, match=r"a\.tar: .*429 .*wait of 300 seconds.* 900 in all"):
        download.Download(WebDataset(f"{server.url}/a.tar")._locations[0]).identity()
    assert len(pauses) == 3


@pytest.mark.parametrize("wrap", [lambda dataset: dataset, Stream], ids=["shards", "Stream"])
@CLIENTS
def test_closing_ends_the_wait(server, options, wrap):
    server.files["b.tar"] = server.files["a.tar"]
    server.faults["b.tar"] += [("limit", {"Retry_After": "600"})] * 9
    dataset = WebDataset(f"{server.url}/{{a,a,a,a,b}}.tar", fields="cls", storage_options=options)
    loader = Loader(wrap(dataset), 1, num_workers=1)
    received = []
    consumer = threading.Thread(target=received.extend, args=[iter(loader)], daemon=True)
    consumer.start()
    wait_until(lambda: server.starts("b.tar"))
    loader.close()
    wait_until(lambda: not stream_threads() and not consumer.is_alive())
    assert len(received) <= 12


def test_closing_ends_a_wait_inside_iter(server):
    server.files["b.tar"] = server.files["a.tar"]
    server.faults["b.tar"] += [("limit", {"Retry_After": "600"})] * 9
    dataset = WebDataset(f"{server.url}/{{a,a,a,a,b}}.tar", fields="cls")
    loader = Loader(dataset, 4, num_workers=4)
    consumer = threading.Thread(target=list, args=[loader], daemon=True)
    consumer.start()
    wait_until(lambda: server.starts("b.tar"))
    loader.close()
    wait_until(lambda: not stream_threads() and not consumer.is_alive())


@pytest.mark.parametrize("workers", [0, 2])
def test_ctrl_c_ends_the_wait(server, workers):
    server.faults["a.tar"] += [("limit", {"Retry_After": "600"})] * 9
    script = """if True:
        import signal, sys
        from fastloader import Loader, datasets
        signal.signal(signal.SIGINT, signal.default_int_handler)
        list(Loader(datasets.WebDataset(sys.argv[1], fields="cls"), num_workers=int(sys.argv[2])))
    """
    command = [sys.executable, "-c", script, f"{server.url}/a.tar", str(workers)]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as child:
        watchdog = threading.Timer(60, child.kill)
        watchdog.start()
        assert "waiting 600 seconds" in child.stderr.readline()
        child.send_signal(signal.SIGINT)
        assert "KeyboardInterrupt" in child.stderr.read()
        watchdog.cancel()
    assert child.returncode == -signal.SIGINT


def test_a_listing_waits_too(server, monkeypatch):
    slept = []
    monkeypatch.setattr("fastloader._io.locations.time.sleep", slept.append)
    server.faults[""] += [("limit", {"Retry_After": "100"})] * 3
    assert numbers(f"{server.url}/*.tar") == [0, 1, 2]
    assert 100 <= max(slept) <= 101


class LimitedHub(Handler):
    """Refuses every other call of the Hub's API."""

    def do_GET(self):
        if not self.path.startswith("/api/"):
            return super().do_GET()
        if self.path not in self.server.refused:
            self.server.refused.add(self.path)
            return self.answer(429, RateLimit='"api";r=0;t=77')
        listing = [{"type": "file", "path": "a.tar", "size": 1, "oid": "0"}]
        about = listing if "/tree/" in self.path else {"id": "me/set"}
        self.answer(200, json.dumps(about).encode(), Content_Type="application/json")


@pytest.mark.parametrize("name", ["a.tar", "*.tar"])
def test_the_hubs_api_and_its_downloads(tmp_path, name):
    script = """
        import os, sys, threading, time
        os.environ.update(HF_ENDPOINT=sys.argv[1], HF_HOME=sys.argv[2], HF_TOKEN="dummy")
        os.environ.update(HF_HUB_DISABLE_TELEMETRY="1", no_proxy="*")
        os.environ.pop("HF_HUB_OFFLINE", None)
        from fastloader.datasets import WebDataset
        waits, wait = [], threading.Event.wait
        time.sleep = waits.append
        threading.Event.wait = lambda self, s=None: waits.append(s) if s else wait(self)
        assert list(WebDataset(sys.argv[3], fields="cls")) == [0, 1, 2]
        print(*sorted({int(seconds) for seconds in waits}))
    """
    with serving(Server(LimitedHub)) as hub:
        path, hub.refused = "datasets/me/set/resolve/main/a.tar", set()
        hub.files[path] = tar_of(range(3))
        hub.faults[path] += [("limit", {"RateLimit": '"resolvers";r=0;t=222'})]
        printed = run_python(script, hub.url, tmp_path, f"hf://datasets/me/set/{name}").split()
    assert {"77", "222"} <= set(printed)


class LimitedS3(Handler):
    def do_HEAD(self):
        if self.server.is_limited():
            return self.answer(429, Retry_After="90")
        self.answer(200, Content_Length=len(self.server.files["data/a.tar"]), ETag='"1"')


def test_an_object_store(pauses, monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    with serving(Server(LimitedS3)) as store:
        store.files["data/a.tar"], store.is_limited = tar_of(range(3)), lambda: not pauses
        options = {"key": "dummy", "secret": "dummy", "endpoint_url": store.url}
        options["config_kwargs"] = {"retries": {"total_max_attempts": 1}}
        assert numbers("s3://data/a.tar", options) == [0, 1, 2]
    assert 90 <= pauses[0] <= 91


PRIVATE = {"X-Api-Key": SECRET, "PRIVATE-TOKEN": SECRET}


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("name", ["a.tar", "*.tar"])
@pytest.mark.parametrize(
    ("options", "header"),
    [
        (lambda: {"headers": PRIVATE}, "PRIVATE-TOKEN"),
        (lambda: {"headers": PRIVATE, "allow_redirects": True}, "PRIVATE-TOKEN"),
        (lambda: {"client_kwargs": {"headers": PRIVATE}}, "X-Api-Key"),
        (lambda: {"client_kwargs": {"auth": aiohttp.BasicAuth("me", SECRET)}}, "Authorization"),
        (lambda: {"client_kwargs": {"cookies": {"session": SECRET}}}, "Cookie"),
        (lambda: {"cookies": {"session": SECRET}}, "Cookie"),
    ],
)
def test_credentials_follow_a_redirect_only_to_the_same_server(server, name, options, header):
    with serving(Server()) as other:
        other.files["a.tar"] = server.files["a.tar"]
        server.faults["a.tar"] += [("redirect", "/moved")] * 9
        server.faults["moved"] += [("redirect", f"{other.url}/a.tar")] * 9
        server.faults[""] += [("redirect", f"{other.url}/")] * 9
        assert numbers(f"{server.url}/{name}", options()) == [0, 1, 2]
    assert other.requests[-1].headers["Accept-Encoding"] == "identity"
    assert bool(other.starts("")) == ("*" in name)
    assert all(header.lower() in map(str.lower, each.headers) for each in server.requests)
    assert not any(header.lower() in map(str.lower, each.headers) for each in other.requests)
    assert SECRET not in repr(other.requests)
