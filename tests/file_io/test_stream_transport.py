"""A remote shard's bytes, from servers that break, stall, change and refuse."""

import gzip
import json
import logging
import signal
import ssl
import subprocess
import sys
import traceback
import zlib
from pathlib import Path
from urllib.parse import unquote

import pytest
from helpers import run_python
from shard_server import Handler, Server, noise, serving, tar_of

from fastloader import _core
from fastloader._io import store as _store
from fastloader._io.decompression import Decompressed, is_compressed
from fastloader._io.patterns import expand
from fastloader._io.remote import connection, download
from fastloader._io.remote import object_stores as stores
from fastloader.datasets import WebDataset

DATA = noise(300_000)
SECRET = "hunter2-secret"
# Any option but headers sends the request through fsspec's client.
CLIENTS = pytest.mark.parametrize("options", [{}, {"allow_redirects": True}], ids=["own", "fsspec"])


@pytest.fixture(autouse=True)
def _quick_retries(monkeypatch):
    monkeypatch.setattr(download, "FIRST_PAUSE", 0.0001)
    monkeypatch.setenv("no_proxy", "*")


@pytest.fixture
def server():
    with serving(Server()) as server:
        server.files["a"] = DATA
        yield server


def drain(source):
    data, buffer = bytearray(), memoryview(bytearray(70_000))
    while count := source.readinto(buffer):
        data += buffer[:count]
    return bytes(data)


def fetch(url, options=None, store=None):
    (location,) = expand(url, options)
    source = download.CachedDownload(location, store) if store else download.Download(location)
    try:
        return drain(Decompressed(source))
    finally:
        source.close()


@CLIENTS
@pytest.mark.parametrize("is_chunked", [False, True])
def test_drops_and_busy_answers_are_outlasted(server, options, is_chunked):
    server.is_chunked = is_chunked
    server.faults["a"] += [("status", 503), ("drop", 1000), ("status", 429), ("drop", 0)]
    assert fetch(f"{server.url}/a", options) == DATA
    assert len(server.requests) == 5


def test_it_goes_on_from_the_byte_where_it_broke_however_often(server):
    server.faults["a"] += [("drop", 12_345)] * 20
    assert fetch(f"{server.url}/a") == DATA
    assert server.starts("a") == [12_345 * i for i in range(21)]


@CLIENTS
def test_a_stall_inside_gzip(server, options, monkeypatch):
    monkeypatch.setattr(connection, "STALL_SECONDS", 0.3)
    server.files["a"] = gzip.compress(DATA)
    server.faults["a"] += [("stall", 100_001)]
    assert fetch(f"{server.url}/a", options) == DATA
    assert server.starts("a")[-1] == 100_001


@CLIENTS
@pytest.mark.parametrize("has_ranges", [False, True])
@pytest.mark.parametrize("has_etags", [False, True])
def test_never_wrong_bytes(server, options, has_ranges, has_etags):
    server.has_ranges, server.has_etags = has_ranges, has_etags
    server.faults["a"] += [("drop", 50_000), ("drop", 20_000), ("drop", 90_000)]
    assert fetch(f"{server.url}/a", options) == DATA
    source = download.Download(*expand(f"{server.url}/a", options))
    assert source.readinto(memoryview(bytearray(10)))
    source.close()
    server.files["a"] = DATA[::-1]
    with pytest.raises(OSError, match="/a: it changed while it was being read"):
        drain(source)


@CLIENTS
@pytest.mark.parametrize(
    ("status", "kind"), [(404, FileNotFoundError), (403, PermissionError), (400, OSError)]
)
def test_a_refusal_fails_at_once(server, options, status, kind):
    server.faults["a"] += [("status", status)]
    with pytest.raises(kind, match=f"^{server.url}/a: the server answered {status}"):
        fetch(f"{server.url}/a", options)
    assert len(server.requests) == 1


def test_pauses_grow_until_it_gives_up(server, monkeypatch):
    server.faults["a"] += [("drop", 777)] + [("status", 503)] * 50
    source, pauses = download.Download(*expand(f"{server.url}/a")), []
    monkeypatch.setattr(source._interrupted, "wait", pauses.append)
    with pytest.raises(OSError, match=r"answered 503 \(10 attempts at byte 777\)"):
        drain(source)
    assert len(pauses) == 9
    assert pauses == sorted(pauses)
    assert pauses[-1] > 100 * pauses[0]


def everything_about(error):
    assert error.__cause__ is None
    assert error.__context__ is None
    return repr(error) + repr(vars(error)) + "".join(traceback.format_exception(error))


@CLIENTS
def test_credentials_reach_the_server_and_nothing_else(server, options, caplog):
    caplog.set_level(logging.DEBUG)
    url = f"http://me:{SECRET}%2F@127.0.0.1:{server.server_port}/a?X-Amz-Signature={SECRET}"
    assert fetch(url, options) == DATA
    assert server.requests[0].query == f"X-Amz-Signature={SECRET}"
    assert server.requests[0].headers["Authorization"] == "Basic bWU6aHVudGVyMi1zZWNyZXQv"
    shown = repr(expand(url, {"headers": {"X-Key": SECRET}}))
    loop = [("redirect", f"/a?token={SECRET}")] * 200
    for faults in [("status", 403)], [("status", 500)] * 10, loop:
        server.faults["a"] += faults
        with pytest.raises(OSError, match=f"^{server.url}/a: ") as caught:
            fetch(url, options)
        shown += everything_about(caught.value)
    with pytest.raises(OSError, match=f"^{server.url}/a: ") as caught:
        fetch(url, {**options, "headers": {"X-Key": SECRET + "\n!"}})
    assert SECRET not in shown + everything_about(caught.value) + caplog.text


@pytest.mark.parametrize(
    ("url", "name"),
    [
        ("s3://AKIA:a/b+c@bucket/x.tar", "s3://bucket/x.tar"),
        ("s3://AKIA:7/b+c@bucket/x.tar", "s3://bucket/x.tar"),
        ("https://me:pass word@host/x.tar", "https://host/x.tar"),
        ("https://me:p@ss@host:8/x.tar?sig=a@b#c", "https://host:8/x.tar"),
        (" https://me:a::b@host/x.tar\n", "https://host/x.tar"),
        ("https://token@host/x.tar", "https://host/x.tar"),
        ("https://host:8/x@2.tar", "https://host:8/x@2.tar"),
        ("http://[::1]:8/x@2.tar", "http://[::1]:8/x@2.tar"),
        ("hf://datasets/me/set@main/x.tar", "hf://datasets/me/set@main/x.tar"),
    ],
)
def test_names(url, name):
    assert [location.name for location in expand(url)] == [name]


def test_a_mistyped_url_is_not_shown():
    url = f"https://me:{SECRET}@127.0.0.1/x.tar"
    for shards in Path(url), f"pipe:curl {url}":
        with pytest.raises(ValueError, match="URL") as caught:
            expand(shards)
        assert SECRET not in everything_about(caught.value)


def test_headers_follow_a_redirect_only_to_the_same_server(server):
    with serving(Server()) as other:
        other.files["é b"] = DATA
        other.faults["é b"] += [("drop", 5000)]
        server.faults["é a"] += [("redirect", "/b")] * 2
        server.faults["b"] += [("redirect", f"{other.url}/%C3%A9%20b")] * 2
        assert fetch(f"{server.url}/é a", {"headers": {"X-Key": SECRET}}) == DATA
    assert [request.headers["X-Key"] for request in server.requests] == [SECRET] * 4
    assert other.starts("é b") == [0, 5000]
    assert SECRET not in repr(other.requests)


def test_https_checks_the_certificate(tmp_path, monkeypatch):
    from werkzeug.serving import make_ssl_devcert

    certificate, key = make_ssl_devcert(str(tmp_path / "server"), host="localhost")
    server, context = Server(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    server.socket = context.wrap_socket(server.socket, server_side=True)
    server.files["a"], url = DATA, f"https://localhost:{server.server_port}/a"
    with serving(server):
        with pytest.raises(OSError, match=r"certificate verify failed[^(]*\(_ssl[^(]*$"):
            fetch(url)
        monkeypatch.setenv("SSL_CERT_FILE", certificate)
        server.faults["a"] += [("drop", 40_000)]
        assert fetch(url) == DATA
    assert server.starts("a") == [0, 40_000]


def test_patterns(server, tmp_path, monkeypatch):
    def names(shards):
        return [location.name.rpartition("/")[2] for location in expand(shards)]

    for pattern, expected in {
        "{08..11}": "08 09 10 11",
        "{9..10}-{a,b}": "9-a 9-b 10-a 10-b",
        "{3..1}": "3 2 1",
        "{a,b{1,2}}{,x}": "a ax b1 b1x b2 b2x",
        "{a}": "{a}",
        "a{1,2": "a{1,2",
        r"a\{1,2}": r"a\1 a\2",
    }.items():
        assert names(f"{server.url}/{pattern}") == expected.split()
    with pytest.raises(ValueError, match="names more than"):
        expand(f"{server.url}/{{-1..99999999999..2}}")
    server.files.update({"2.tar": b"", "1.tar": b""})
    assert names(f"{server.url}/*.tar::{server.url}/a") == ["1.tar", "2.tar", "a"]
    assert [each.query for each in expand(f"{server.url}/*.tar?k=v")] == ["k=v"] * 2
    for name in "b.tar", "a[1].tar", ".hidden":
        (tmp_path / name).touch()
    monkeypatch.setenv("SHARDS", str(tmp_path))
    assert names(tmp_path) == names("file://${SHARDS}/*.tar") == ["a[1].tar", "b.tar"]
    assert names([tmp_path / "a[1].tar"]) == ["a[1].tar"]
    for missing in f"{server.url}/*.tgz", tmp_path / "*.tgz", tmp_path / "c.tar":
        with pytest.raises(FileNotFoundError, match=r"\.t"):
            expand(missing)


def test_compression_is_recognised_by_content(server):
    members = gzip.compress(DATA[:99]) + bytes(70_000) + gzip.compress(DATA[99:]) + bytes(9)
    for packed in gzip.compress(DATA), zlib.compress(DATA), members:
        server.files["a"] = packed
        assert fetch(f"{server.url}/a") == DATA
    for damaged, cause in (members[:-12], "cut off"), (members[:-15] + b"!" * 6, "corrupt"):
        server.files["a"] = damaged
        with pytest.raises(OSError, match=cause):
            fetch(f"{server.url}/a")
    assert not is_compressed(b"x^2.jpg".ljust(512, b"\0"))


# The cache on disk.

LARGE = noise(3_500_000)


def shard_store(folder, cap=1 << 30):
    return _core.Store(_store.StoreKind.SHARDS.folder(folder), cap, 0)


def test_the_cache_spares_the_download_until_the_shard_changes(server, tmp_path):
    server.files["a"], store = LARGE, shard_store(tmp_path)
    assert fetch(f"{server.url}/a?Signature={SECRET}", store=store) == LARGE
    store.flush()
    server.faults["a"] += [("drop", 0)]
    assert fetch(f"{server.url}/a?Signature=other", store=shard_store(tmp_path)) == LARGE
    assert len(server.requests) == 2
    server.files["a"] = LARGE[::-1]
    assert fetch(f"{server.url}/a", store=store) == LARGE[::-1]
    assert not any(SECRET.encode() in file.read_bytes() for file in tmp_path.glob("*/*"))


def test_the_cache_keeps_to_its_cap(server, tmp_path):
    store, cap = shard_store(tmp_path, 8 << 20), 8 << 20
    for name in "abcdab":
        server.files[name] = LARGE + name.encode()
        assert fetch(f"{server.url}/{name}", store=store) == server.files[name]
    store.flush()
    assert 0 < sum(file.stat().st_size for file in tmp_path.glob("*/*")) <= cap


def test_the_cache_after_a_kill(server, tmp_path):
    server.files["a"] = LARGE
    server.faults["a"] += [("stall", 2_500_000)]
    script = """if True:
        import sys
        from fastloader._io import patterns
        from fastloader._io.remote import download
        from fastloader._io import store as _store
        store = _store.open_store(_store.StoreKind.SHARDS, sys.argv[2])
        source = download.CachedDownload(*patterns.expand(sys.argv[1]), store)
        while source.readinto(memoryview(bytearray(1 << 20))):
            store.flush()
            print(flush=True)
    """
    command = [sys.executable, "-c", script, f"{server.url}/a", tmp_path]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as child:
        assert child.stdout.read(2) == b"\n\n"
        child.send_signal(signal.SIGKILL)
    assert fetch(f"{server.url}/a", store=shard_store(tmp_path)) == LARGE
    assert server.starts("a") == [0, 0, 2 << 20]


def test_the_cache_passes_over_what_could_be_stale(server, tmp_path):
    server.has_etags, store = False, shard_store(tmp_path)
    for data in DATA, DATA[::-1]:
        server.files["a"] = data
        with pytest.warns(UserWarning, match="ETag"):
            assert fetch(f"{server.url}/a", store=store) == data


def test_the_caches_keys_are_pinned(tmp_path):
    store = shard_store(tmp_path)
    store.put(
        b"shard-piece-1"
        + bytes.fromhex("dbc61bce54c688ecbc0eee8ff95ab28fd9a48da2810a94761fb69c51fc3b3dcb"),
        b"kept",
    )
    source = download.CachedDownload(*expand("http://127.0.0.1/a?id=3&sig=x"), store)
    source._identity = 4, '"tag"'
    source._open = pytest.fail
    assert drain(source) == b"kept"


# Object stores.


@pytest.fixture(scope="module")
def s3():
    """Storage options for moto's server, and a client of it."""
    import boto3
    from moto.server import ThreadedMotoServer

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        patch.setenv("AWS_DEFAULT_REGION", "us-east-1")
        patch.setenv("AWS_ACCESS_KEY_ID", "dummy")
        patch.setenv("AWS_SECRET_ACCESS_KEY", "dummy")
        patch.setenv("no_proxy", "*")
        moto = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
        moto.start()
        options = {"endpoint_url": f"http://127.0.0.1:{moto.get_host_and_port()[1]}"}
        client = boto3.client("s3", **options)
        client.create_bucket(Bucket="data")
        yield options, client
        moto.stop()


def test_s3(s3, monkeypatch):
    options, client = s3
    monkeypatch.setattr(stores, "FIRST_RANGE", 70_000)
    for key in "set/x/1.tar", "set/x/0.tar", "set/notes.txt":
        client.put_object(Bucket="data", Key=key, Body=DATA)
    found = expand(f"s3://dummy:{SECRET}@data/set/*/?.tar", options)
    assert [(each.name, each.size) for each in found] == [
        (f"s3://data/set/x/{i}.tar", len(DATA)) for i in range(2)
    ]
    assert fetch("s3://data/set/x/0.tar", options) == DATA
    signed = client.generate_presigned_url("get_object", {"Bucket": "data", "Key": "set/x/0.tar"})
    assert fetch(signed) == DATA

    source = download.Download(found[1])
    assert source.readinto(memoryview(bytearray(10))) == 10
    client.put_object(Bucket="data", Key="set/x/1.tar", Body=DATA[::-1])
    with pytest.raises(OSError, match=r"s3://data/set/x/1.tar: it changed"):
        drain(source)
    with pytest.raises(FileNotFoundError, match=r"^s3://data/none.tar: no such object$") as caught:
        fetch(f"s3://dummy:{SECRET}@data/none.tar", options)
    assert SECRET not in everything_about(caught.value)
    with pytest.raises(IsADirectoryError, match="s3://data/set"):
        fetch("s3://data/set", options)


def test_s3_shards_in_forked_workers(s3):
    from torch.utils.data import DataLoader

    options, client = s3
    for i in range(3):
        client.put_object(Bucket="data", Key=f"tars/{i}.tar", Body=tar_of([2 * i, 2 * i + 1]))
    dataset = WebDataset("s3://data/tars/*.tar", fields="cls", storage_options=options)
    assert list(dataset) == list(range(6))
    assert sorted(DataLoader(dataset, None, num_workers=2, timeout=60)) == list(range(6))


def test_s3_goes_on_after_a_failed_range(s3, monkeypatch):
    options, client = s3
    client.put_object(Bucket="data", Key="flaky", Body=DATA)
    monkeypatch.setattr(stores, "FIRST_RANGE", 100_000)
    system, starts = expand("s3://data/flaky", options)[0].filesystem()[0], []
    cat_file = system._cat_file

    async def flaky(path, start, end):
        starts.append(start)
        if len(starts) == 2:
            raise ConnectionResetError
        return await cat_file(path, start=start, end=end)

    monkeypatch.setattr(system, "_cat_file", flaky)
    assert fetch("s3://data/flaky", options) == DATA
    assert starts == [0, 100_000, 100_000, 200_000]


class Hub(Handler):
    """As much of the Hugging Face Hub's API as its file system asks for."""

    def do_GET(self):
        path = unquote(self.path.partition("?")[0])
        if not path.startswith("/api/"):
            return super().do_GET()
        listing = [{"type": "file", "path": f"{i}.tar", "size": 1, "oid": "0"} for i in range(2)]
        about = listing if "/tree/" in path else {"id": "me/set"}
        self.answer(200, json.dumps(about).encode(), Content_Type="application/json")


def test_the_hugging_face_hub(tmp_path):
    with serving(Server(Hub)) as hub:
        path = "datasets/me/set/resolve/v1/1.tar"
        hub.files[path] = DATA
        hub.faults[path] += [("drop", 999)]
        script = """
            import os, sys
            os.environ.update(HF_ENDPOINT=sys.argv[1], HF_HOME=sys.argv[2], HF_TOKEN="dummy")
            os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
            os.environ.pop("HF_HUB_OFFLINE", None)
            from fastloader._io import patterns
            from fastloader._io.remote import download
            found = patterns.expand("hf://datasets/me/set@v1/*.tar", {"token": "hf_dummy"})
            source, buffer = download.Download(found[1]), memoryview(bytearray(9999))
            print(*(each.name for each in found), sum(iter(lambda: source.readinto(buffer), 0)))
        """
        printed = run_python(script, hub.url, tmp_path).split()
    assert printed == [*(f"hf://datasets/me/set@v1/{i}.tar" for i in range(2)), str(len(DATA))]
    assert hub.starts(path) == [0, 999]
    assert hub.requests[-1].headers["Authorization"] == "Bearer hf_dummy"


class CloudStorage(Handler):
    """As much of Google Cloud Storage's JSON API as gcsfs asks for."""

    def do_GET(self):
        path = unquote(self.path.partition("?")[0])
        about = {"name": "0.tar", "bucket": "data", "size": str(len(DATA)), "generation": "1"}
        if path.startswith("/download/"):
            first, last = map(int, self.headers["Range"].removeprefix("bytes=").split("-"))
            self.answer(206, DATA[first : last + 1])
        elif path.endswith("/o/0.tar"):
            self.answer(200, json.dumps(about).encode())
        elif path.endswith("/o"):
            items = [] if "prefix=none" in self.path or "prefix=0.tar/" in self.path else [about]
            self.answer(200, json.dumps({"kind": "storage#objects", "items": items}).encode())
        else:
            self.answer(404, b'{"error": {"message": "none"}}')


def test_google_cloud_storage():
    script = """
        import os, sys, zlib
        # Its other client would not heed the endpoint.
        os.environ["GCSFS_EXPERIMENTAL_ZB_HNS_SUPPORT"] = "false"
        os.environ["STORAGE_EMULATOR_HOST"] = sys.argv[1]
        # Either keeps it from asking a metadata server where it runs.
        os.environ.update(NO_GCE_CHECK="true", GCSFS_NO_TELEMETRY="true")
        from fastloader._io import patterns
        from fastloader._io.remote import download, object_stores as stores
        stores.FIRST_RANGE, buffer, checksum = 50_000, memoryview(bytearray(9999)), 0
        options = {"token": "anon", "endpoint_url": sys.argv[1]}
        found, missing = patterns.expand(["gs://data/*.tar", "gs://data/none"], options)
        source = download.Download(found)
        while count := source.readinto(buffer):
            checksum = zlib.crc32(buffer[:count], checksum)
        try:
            download.Download(missing).readinto(buffer)
        except FileNotFoundError:
            print(found.name, checksum)
    """
    with serving(Server(CloudStorage)) as server:
        assert run_python(script, server.url).split() == ["gs://data/0.tar", str(zlib.crc32(DATA))]
