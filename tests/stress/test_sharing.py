"""Many threads on one loader, and many loaders at once. Also run under the sanitizers."""

import itertools
import os
import shutil

import pytest

from fastloader import _core

from .epochs import at_once, digest, digests, loader_of
from .sources import Sources

pytestmark = pytest.mark.filterwarnings("ignore:num_workers=")
ONE_OF_EACH_ROUTE = ["folder", "tar", "gzip", "python", "stream", "rows", "parquet"]


def inline(sources, name, **options):
    return digests(loader_of(sources, name, num_workers=0, **options))


@pytest.mark.parametrize("name", ONE_OF_EACH_ROUTE)
def test_64_workers(sources, name, slow_storage):
    assert digests(loader_of(sources, name, num_workers=64)) == inline(sources, name)


def test_loaders_at_once_share_their_caches(sources, tmp_path, slow_storage):
    names = ["folder", "folder", "tar", "tar", "masks", "tfrecord"]
    expected = [inline(sources, name) for name in names]
    for _ in "cold", "warm":
        loaders = [loader_of(sources, name, cache=tmp_path, jpeg_index=tmp_path) for name in names]
        assert at_once(*(lambda loader=loader: digests(loader) for loader in loaders)) == expected


@pytest.mark.parametrize("name", ONE_OF_EACH_ROUTE)
def test_iterators_of_one_loader_at_once(sources, name):
    cache = "memory" if name in Sources.CACHEABLE else None
    plain, loader = loader_of(sources, name, num_workers=0), loader_of(sources, name, cache=cache)
    iterators = [iter(loader) for _ in range(3)]
    found = at_once(*(lambda batches=batches: digests(batches) for batches in iterators))
    assert found == [digests(plain) for _ in range(3)]


@pytest.mark.parametrize("name", ONE_OF_EACH_ROUTE)
@pytest.mark.parametrize("workers", [0, 2])
def test_one_iterator_on_two_threads(sources, name, workers):
    batches = iter(loader_of(sources, name, batch_size=1, num_workers=workers))
    first, second = at_once(*[lambda: digests(batches)] * 2)
    assert sorted(first + second) == sorted(inline(sources, name, batch_size=1))


@pytest.mark.parametrize("name", ONE_OF_EACH_ROUTE)
@pytest.mark.parametrize("workers", [0, 3])
def test_closing_from_another_thread(sources, name, workers, slow_storage):
    expected = inline(sources, name, batch_size=2)
    for taken in 0, 1, 4:
        loader = loader_of(sources, name, batch_size=2, num_workers=workers)
        batches = iter(loader)
        found = digests(itertools.islice(batches, taken))
        found += at_once(lambda batches=batches: digests(batches), loader.close)[0]
        assert found == expected[: len(found)]


def test_a_builtin_is_called_while_another_thread_redirects_it():
    builtin = _core.copy_builtin(_core.key)

    def switch():
        for target in [lambda *_: -1, None] * 2000:
            _core.redirect(builtin, target)

    *found, _ = at_once(*[lambda: {builtin(1) for _ in range(4000)}] * 2, switch)
    assert set().union(*found) <= {_core.key(1), -1}
    assert builtin(1) == _core.key(1)


CHANGES = {
    "removed": lambda path, other: path.unlink(),
    "cut short": lambda path, other: os.truncate(path, path.stat().st_size // 3),
    "replaced": lambda path, other: os.replace(shutil.copy(other, path.with_name("new")), path),
}


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize(
    "name", ["folder", "tar", "tfrecord", "mapped_rows", "npy_files", "parquet"]
)
def test_files_that_change_in_mid_epoch(tmp_path, name, change):
    """Each batch is right, or is an error that names the file."""
    sources = Sources(tmp_path, 12)
    expected = inline(sources, name, batch_size=1)
    batches = iter(loader_of(sources, name, batch_size=1))
    found, errors = [digest(next(batches))], []
    files = [path for path in tmp_path.rglob("*.*") if path.is_file()]
    (other := tmp_path / "other").write_bytes(b"something else" * 1000)
    for path in files:
        CHANGES[change](path, other)
    for right in expected[1:]:
        try:
            found.append(digest(next(batches)))
        except (OSError, ValueError) as error:
            found.append(right)
            errors.append(str(error))
    assert found == expected
    assert all(any(path.name in error for path in files) for error in errors), errors
    # A table may live on in its open file or in memory.
    assert errors or name in ("mapped_rows", "parquet")
