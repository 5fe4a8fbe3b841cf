"""Who may read and write what is cached on disk. The umask decides nothing."""

import contextlib
import os
import stat

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from command_helpers import run
from helpers import run_python
from shard_server import Server, serving, tar_of

from fastloader import Loader
from fastloader import transforms as T
from fastloader._io.store import StoreKind
from fastloader.datasets import ImageFolder, Parquet, WebDataset
from fastloader.datasets._tables import parquet

as_root = pytest.mark.skipif(os.geteuid() != 0, reason="needs other users and groups")
TEAM = 4321


@pytest.fixture(autouse=True)
def default(tmp_path, monkeypatch):
    monkeypatch.delenv("FASTLOADER_CACHE_DIR")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "caches"))
    return tmp_path / "caches" / "fastloader"


@contextlib.contextmanager
def umask(mask):
    before = os.umask(mask)
    try:
        yield
    finally:
        os.umask(before)


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def modes_below(root):
    """Returns the modes of the folders, and those of the files."""
    paths = list(root.rglob("*"))
    return {mode(p) for p in paths if p.is_dir()}, {mode(p) for p in paths if p.is_file()}


def made(path, permissions):
    path.mkdir(parents=True)
    path.chmod(permissions)
    return path


def epoch(folder, **options):
    with Loader(ImageFolder(folder, T.RandomResizedCrop(16)), 8, **options) as loader:
        list(loader)
        return loader.stats()


@pytest.fixture
def store_every_kind(folder, tmp_path, monkeypatch):
    monkeypatch.setattr(parquet, "MAX_RESIDENT_BYTES", 0)
    pq.write_table(pa.table({"text": ["a secret", "another"]}), tmp_path / "table.parquet")

    def store(cache):
        epoch(folder, cache=cache)
        assert Parquet(tmp_path / "table.parquet", fields="text")[0] == "a secret"
        with serving(Server()) as server:
            server.files["0.tar"] = tar_of(range(3))
            shards = WebDataset(f"{server.url}/0.tar", fields="cls", shard_cache=True)
            assert list(shards) == [0, 1, 2]
        assert {file.parent.name for file in cache.glob("*/*")} == {
            kind.value for kind in StoreKind
        }

    return store


@pytest.mark.parametrize("mask", [0, 0o022, 0o077])
def test_the_default_folder_is_the_owners_alone(default, store_every_kind, mask):
    made(default.parent, 0o777)
    with umask(mask):
        store_every_kind(default)
    assert modes_below(default.parent) == ({0o700}, {0o600})
    assert mode(default.parent) == 0o777


@pytest.mark.parametrize("user", ["loader", "command"])
def test_an_existing_default_folder_is_tightened(default, folder, tmp_path, user):
    made(default, 0o755)
    epoch(folder, jpeg_index=made(tmp_path / "old", 0o755), cache=tmp_path / "old")
    (tmp_path / "old").rename(default)
    assert modes_below(default) == ({0o755}, {0o644})
    if user == "loader":
        assert epoch(folder).decoded["jpeg_indexed"] == 24
    else:
        assert "24 already there" in run("cache", "build", folder).out
    assert (mode(default), *modes_below(default)) == (0o700, {0o700}, {0o600})


def test_tightening_follows_no_link_to_a_file(default, folder, tmp_path):
    (outside := tmp_path / "outside").touch()
    outside.chmod(0o644)
    link = made(default / "samples", 0o755) / "0000000000000000.fastloader-v1.keys"
    link.symlink_to(outside)
    epoch(folder)
    assert (mode(link.parent), mode(outside)) == (0o700, 0o644)


@pytest.mark.parametrize("mask", [0, 0o077])
@pytest.mark.parametrize(
    ("of_folder", "of_files"),
    [(0o700, 0o600), (0o750, 0o640), (0o2770, 0o660), (0o777, 0o666), (0o1777, 0o644)],
    ids=oct,
)
def test_a_named_folder_is_followed(
    tmp_path, monkeypatch, store_every_kind, of_folder, of_files, mask
):
    named = made(tmp_path / "named", of_folder)
    monkeypatch.setenv("FASTLOADER_CACHE_DIR", str(named))
    with umask(mask):
        store_every_kind(named)
    assert (mode(named), *modes_below(named)) == (of_folder, {of_folder}, {of_files})


WAYS_TO_NAME = {
    "jpeg_index": lambda images, named: epoch(images, jpeg_index=named),
    "cache": lambda images, named: epoch(images, cache=named, jpeg_index=None),
    "command": lambda images, named: run("cache", "build", images, "--dir", named),
}


@pytest.mark.parametrize("way", WAYS_TO_NAME)
def test_options_follow_their_folder_and_make_a_missing_one_private(folder, tmp_path, way):
    shared, missing = made(tmp_path / "shared", 0o770), tmp_path / "new" / "cache"
    with umask(0o022):
        WAYS_TO_NAME[way](folder, shared)
        WAYS_TO_NAME[way](folder, missing)
    assert modes_below(shared) == ({0o770}, {0o660})
    assert modes_below(missing.parent) == ({0o700}, {0o600})


AS_ANOTHER_USER = """
    import os, sys
    from fastloader import _core
    cache, user, is_private, *groups = sys.argv[1:]
    os.chroot(cache)  # pytest's own folders are closed to other users
    os.setgroups(list(map(int, groups))), os.setgid(int(user)), os.setuid(int(user))
    os.umask(0o077)
    store = _core.Store("/jpeg-index", 1 << 20, 0, is_private == "True")
    print(store.get(b"1001"), store.put(user.encode(), b"value"))
"""


@as_root
def test_a_team_shares_a_folder_that_does_not_hand_down_its_group(tmp_path):
    shared = made(tmp_path / "shared", 0o770)
    os.chown(shared, 0, TEAM)
    assert run_python(AS_ANOTHER_USER, shared, 1001, False, TEAM) == "None True\n"
    assert run_python(AS_ANOTHER_USER, shared, 1002, False, TEAM) == "b'value' True\n"
    assert {path.stat().st_gid for path in shared.rglob("*")} == {TEAM}


@as_root
def test_another_group_does_not_get_the_rights_of_the_folders(tmp_path):
    shared = made(tmp_path / "shared", 0o771)
    os.chown(shared, 1001, TEAM)
    run_python(AS_ANOTHER_USER, shared, 1001, False)
    assert modes_below(shared) == ({0o711}, {0o600})


@as_root
def test_a_private_store_stays_so_in_a_folder_that_it_cannot_tighten(tmp_path):
    run_python(AS_ANOTHER_USER, made(tmp_path / "open", 0o777), 1001, True)
    assert modes_below(tmp_path / "open") == ({0o700}, {0o600})
