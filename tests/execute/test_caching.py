"""The `cache` option. Whatever it keeps, a loader gives what it would have given without it."""

import os
import pickle
import shutil
import signal
import subprocess
import sys
import tarfile
import time
from pathlib import Path

import numpy as np
import psutil
import pytest
import torch
import torchvision
import torchvision.transforms as v1
from helpers import MEAN, ROOT, STD, assert_same, photograph, random_annotations, run_python
from PIL import Image, ImageFile
from torchvision.transforms import v2

import fastloader
from fastloader import Loader, _core
from fastloader import transforms as T
from fastloader._base import machine
from fastloader._execute import sample_cache as caching
from fastloader._loader.runtime import runtime_of
from fastloader.datasets import Arrays, ImageFolder, ImageList

FILES = 24  # in the `folder` fixture
FLOATS = [T.ToTensor(), T.Normalize(MEAN, STD)]
TRAIN = T.Compose([T.RandomResizedCrop(32), T.RandomHorizontalFlip(), *FLOATS])
EVAL = T.Compose([T.Resize(40), T.CenterCrop(32), *FLOATS])


@pytest.fixture(params=["memory", "disk"])
def cache(request, tmp_path):
    return "memory" if request.param == "memory" else tmp_path / "cache"


def counts(loader):
    stats = loader.stats()
    return stats.cache_hits, stats.cache_misses


def pair(dataset, cache, cache_bytes=None, make=Loader, **options):
    """A loader with the cache, and one without."""
    options = {"batch_size": 5, "shuffle": True, "seed": 3, "native": True, **options}
    return make(dataset, cache=cache, cache_bytes=cache_bytes, **options), make(dataset, **options)


def compare_epoch(cached, plain):
    """Returns the epoch's hits."""
    before = counts(cached)[0]
    assert_same(list(cached), list(plain))
    return counts(cached)[0] - before


def assert_all_hit_and_same(dataset, cache, **options):
    loaders = pair(dataset, cache, **options)
    assert [compare_epoch(*loaders) for _ in range(3)] == [0, len(dataset), len(dataset)]
    assert counts(loaders[0])[1] == len(dataset)
    return loaders[0]


def on_disk(cache):
    return _core.measure_store(str(cache / "samples"))


PIPELINES = {
    "train": [TRAIN],
    "eval": [EVAL],
    "resize, then crop at random": [T.Resize(48), T.RandomCrop(32, padding=3), *FLOATS],
    "grey": [T.Grayscale(), T.Resize(40), T.RandomCrop(32), T.ToTensor()],
    "grey in three": [T.Grayscale(3), T.RandomResizedCrop(32), T.ColorJitter(0.4, 0.4, 0.4, 0.1)],
    "padded": [T.CenterCrop(170), T.Pad(4, padding_mode="reflect"), T.RandomRotation(30)],
    "containers": [
        T.Resize((44, 36)),
        T.RandomApply([T.GaussianBlur(3)]),
        T.RandomChoice([T.CenterCrop(32), T.RandomCrop(32)]),
        T.RandAugment(),
    ],
    "views": [T.Resize(64), T.MultiView([TRAIN, TRAIN, EVAL])],
    "ten crops": [T.Resize(40), T.TenCrop(32)],
    "uint8 tensor": [v2.ToImage(), v2.Resize(40), v2.RandomCrop(32), v2.ToDtype(torch.float32)],
    "float tensor": [v1.ToTensor(), v1.Resize(40), v1.Normalize(MEAN, STD), v1.RandomCrop(32)],
    "floats, then a crop": [T.Resize(40), *FLOATS, T.CenterCrop(32), T.RandomErasing(1)],
    "half": [v2.ToImage(), v2.ToDtype(torch.float16, scale=True), v2.Pad(2), v2.RandomCrop(32)],
}


@pytest.mark.parametrize("name", PIPELINES)
def test_every_epoch_is_as_without_the_cache(name, folder, cache):
    assert_all_hit_and_same(ImageFolder(folder, T.Compose(PIPELINES[name])), cache)


def test_kernels_may_read_kept_pixels_in_place(folder, cpu_level):
    assert_all_hit_and_same(ImageFolder(folder, TRAIN), "memory")


def test_the_drop_in_on_threads(folder, cache):
    dataset = torchvision.datasets.ImageFolder(
        folder, v1.Compose([v1.RandomResizedCrop(32), v1.ToTensor()])
    )
    loader = assert_all_hit_and_same(dataset, cache, make=fastloader.DataLoader, num_workers=2)
    assert loader.verify().max_difference == 0
    assert any(reason.endswith("after: decode") for reason in loader.explain().reasons)


@pytest.mark.parametrize(
    ("steps", "side"),
    [([EVAL], 32), ([T.Resize((40, 40)), *FLOATS, T.CenterCrop(32)], 40)],
    ids=["eval", "crop of floats"],
)
def test_what_is_kept_is_small_and_uint8(folder, tmp_path, steps, side):
    list(Loader(ImageFolder(folder, T.Compose(steps)), cache=tmp_path))
    entries, size = on_disk(tmp_path)
    assert entries == FILES
    assert 0 < size / FILES - 3 * side * side < 128


@pytest.mark.parametrize("mode", ["RGB", "L"])
@pytest.mark.parametrize("workers", [0, 2])
def test_unusual_files_and_those_that_pillow_decodes(tmp_path, cache, mode, workers):
    image, exif = photograph(70, 50), Image.Exif()
    exif[0x0112] = 6
    image.save(tmp_path / "turned.jpg", exif=exif)
    image.save(tmp_path / "turned.tiff", exif=exif)
    image.convert("L").save(tmp_path / "grey.jpg")
    image.convert("CMYK").save(tmp_path / "cmyk.jpg")
    image.convert("P").save(tmp_path / "palette.gif")
    Image.fromarray(np.asarray(image)[..., 0].astype(np.uint16) * 200).save(tmp_path / "wide.png")
    for name in "plain.png", "plain.webp", "plain.bmp":
        image.save(tmp_path / name)
    np.save(tmp_path / "plain.npy", np.asarray(image))
    dataset = ImageList(
        sorted(tmp_path.glob("*.*")), transform=T.RandomResizedCrop(32), mode=mode, exif=True
    )
    decoded = assert_all_hit_and_same(dataset, cache, num_workers=workers).stats().decoded
    assert decoded["pillow"] >= 3
    assert sum(decoded.values()) == len(dataset)


@pytest.mark.parametrize("head", [[], [T.Resize(50), T.CenterCrop(44), T.Pad(3)]])
def test_masks_and_boxes(folder, tmp_path, cache, head):
    paths, masks, boxes = sorted(folder.rglob("*.jpg"))[:8], [], []
    for i, path in enumerate(paths):
        with Image.open(path) as image:
            mask, corners, _ = random_annotations(*image.size, seed=i, box_count=i)
        wide = mask.astype(np.uint16) * 999
        masks.append(tmp_path / f"{i}.png")
        Image.fromarray((wide if i % 2 else mask)[..., 0]).save(masks[-1])
        boxes.append(corners)
    transform = T.Compose([*head, T.RandomResizedCrop(32), T.RandomHorizontalFlip(), *FLOATS])
    assert_all_hit_and_same(ImageList(paths, masks=masks, boxes=boxes, transform=transform), cache)

    loaders = pair(ImageList(paths, masks=masks, transform=transform), cache)
    compare_epoch(*loaders)
    with Image.open(masks[0]) as mask:
        Image.new("L", mask.size, 7).save(masks[0])
    assert compare_epoch(*loaders) == len(paths) - 1


def test_arrays_count_by_their_content(cache):
    images = np.stack([photograph(20, 24, seed) for seed in range(6)])
    loaders = pair(Arrays(images, transform=T.Compose([T.Resize(40), T.RandomCrop(32)])), cache)
    assert [compare_epoch(*loaders) for _ in range(2)] == [0, 6]
    images[2, -1, -1, -1] ^= 255
    assert compare_epoch(*loaders) == 5


def test_ranges_of_a_shard(folder, tmp_path, cache):
    def write(paths):
        with tarfile.open(tmp_path / "shard.tar", "w") as shard:
            for i, path in enumerate(paths):
                shard.add(path, f"{i}.jpg")
        return fastloader.datasets.WebDataset(
            tmp_path / "shard.tar", fields=("jpg",), transform=TRAIN
        )

    paths = sorted(folder.rglob("*.jpg"))
    loader = assert_all_hit_and_same(write(paths), cache)
    rewritten = write(paths[::-1])
    with pytest.raises(OSError, match="changed"):
        list(loader)
    assert_all_hit_and_same(rewritten, cache)


def test_bytes_in_memory(folder, tmp_path, cache):
    lmdb = pytest.importorskip("lmdb")
    with lmdb.open(str(tmp_path / "db")) as database, database.begin(write=True) as transaction:
        for i, path in enumerate(sorted(folder.rglob("*.jpg"))):
            transaction.put(b"image-%d" % i, path.read_bytes())
    dataset = fastloader.datasets.LMDB(tmp_path / "db", fields=("image-{}",), transform=TRAIN)
    assert_all_hit_and_same(dataset, cache)


def overwrite(path, image):
    image.save(path)


def overwrite_and_restore_the_time(path, image):
    before = path.stat()
    image.save(path)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def link_elsewhere(path, image):
    before, other = path.stat(), path.with_name("other.bmp")
    image.save(other)
    os.utime(other, ns=(before.st_atime_ns, before.st_mtime_ns))
    path.unlink()
    path.symlink_to(other)


@pytest.mark.parametrize("change", [overwrite, overwrite_and_restore_the_time, link_elsewhere])
def test_a_changed_file_of_the_same_size_is_never_stale(tmp_path, cache, change):
    path = tmp_path / "image.bmp"
    loaders = pair(ImageList([tmp_path / "image.bmp"], transform=TRAIN), cache)
    photograph(40, 40).save(path)
    assert compare_epoch(*loaders) == 0
    change(path, photograph(40, 40, seed=1))
    assert [compare_epoch(*loaders) for _ in range(2)] == [0, 1]
    path.unlink()
    with pytest.raises(FileNotFoundError):
        list(loaders[0])


def test_a_file_whose_whole_second_has_not_passed_is_not_kept(tmp_path, cache):
    photograph(40, 40).save(path := tmp_path / "image.jpg")
    loaders = pair(ImageList([path], transform=TRAIN), cache)
    os.utime(path, (0, stamp := int(time.time())))
    hits = [compare_epoch(*loaders) for _ in range(2)]
    if time.time() >= stamp + 3:
        pytest.skip("the file grew old meanwhile")
    assert hits == [0, 0]


def test_only_a_change_before_the_first_random_operation_misses(folder, cache):
    dataset = ImageFolder(folder)
    loaders = pair(dataset, cache)

    def hits(*steps):
        dataset.transform = T.Compose(steps)
        return compare_epoch(*loaders)

    assert hits(T.Resize(40), T.RandomCrop(32)) == 0
    assert hits(T.Resize(40), *FLOATS, T.RandomResizedCrop(20)) == FILES
    assert hits(T.Resize(40, "bicubic"), T.RandomCrop(32)) == 0
    assert hits(v2.ToImage(), v2.Resize(40, Image.BICUBIC), T.RandomCrop(32)) == 0
    # Two heads that take turns both end up kept.
    hits(T.Resize(40), T.RandomCrop(32))
    assert hits(v2.ToImage(), v2.Resize(40, Image.BICUBIC), T.RandomCrop(32)) == FILES
    assert hits(T.Resize(40), T.RandomCrop(32)) == FILES


def test_decoding_options_and_pillows_settings_are_in_the_key(folder, tmp_path, monkeypatch):
    def hits(make=ImageFolder, **options):
        return compare_epoch(*pair(make(folder, T.Resize((30, 30)), **options), tmp_path))

    assert [hits(), hits(), hits(mode="L"), hits(exif=True)] == [0, FILES, 0, 0]
    assert hits(torchvision.datasets.ImageFolder) == 0  # which clips 16-bit images
    installed = tuple(map(int, Image.__version__.split(".")[:2]))
    try:
        _core.follow_pillow(*(9, 0) if installed >= (12, 2) else (13, 0))
        assert hits() == 0
    finally:
        _core.follow_pillow(*installed)
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", True)
    assert hits() == 0
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 100)
    with pytest.raises(Image.DecompressionBombError):
        hits()


@pytest.mark.parametrize("on_error", ["skip", "replace"])
def test_a_bad_file_stays_bad_and_its_replacement_is_not_kept_for_it(
    folder, tmp_path, cache, on_error
):
    paths = sorted(folder.rglob("*.jpg"))[:6]
    (tmp_path / "cut.jpg").write_bytes(paths[0].read_bytes()[:900])
    dataset = ImageList([*paths, tmp_path / "cut.jpg"], transform=TRAIN)
    cached, plain = pair(dataset, cache, on_error=on_error, num_workers=2)
    for _ in range(3):
        compare_epoch(cached, plain)
        assert [error.index for error in cached.errors] == [6]


@pytest.mark.parametrize("budget", [0, 30_000])
def test_past_the_budget_the_same_part_stays(folder, cache, budget):
    loaders = pair(ImageFolder(folder, EVAL), cache, budget)
    fitting = budget // (3 * 32 * 32 + 200)
    assert [compare_epoch(*loaders) for _ in range(3)] == [0, fitting, fitting]
    used = runtime_of(loaders[0]).cache.memory_used() if cache == "memory" else on_disk(cache)[1]
    assert used <= max(budget, 64)


def test_a_full_folder_gives_up_only_what_an_earlier_run_left_idle(folder, tmp_path):
    def epochs(side):
        loaders = pair(ImageFolder(folder, T.Resize((side, side))), tmp_path, 30_000)
        return [compare_epoch(*loaders) for _ in range(2)]

    assert epochs(32) == [0, 9]
    assert epochs(33) == [0, 0]
    for file in (tmp_path / "samples").iterdir():
        os.utime(file, (1, 1))
    assert epochs(33) == [0, 8]


def test_the_default_budget_is_shared_among_ranks_and_loaders(folder, monkeypatch):
    monkeypatch.setattr(caching, "_loaders_caches", type(caching._loaders_caches)())
    monkeypatch.setattr(machine, "memory_limit", lambda: 1_600_000)
    monkeypatch.setenv("LOCAL_WORLD_SIZE", "4")
    loaders = [Loader(ImageFolder(folder, TRAIN), cache="memory")]
    list(loaders[0])
    loaders.append(Loader(ImageFolder(folder, TRAIN), cache="memory"))
    list(loaders[1])
    first, second = (runtime_of(loader).cache.memory_used() for loader in loaders)
    assert 80_000 < first <= 100_000
    assert 30_000 < second <= (200_000 - first) / 2


@pytest.mark.parametrize("closes", [False, True])
def test_the_memory_goes_with_the_loader(folder, closes):
    transform = T.Compose([T.Resize((1000, 1000), "nearest"), T.RandomCrop(8)])
    loader = Loader(ImageFolder(folder, transform), 8, num_workers=2, cache="memory")
    iterator = iter(loader)
    batches = list(iterator)
    before = psutil.Process().memory_info().rss
    if closes:
        loader.close()
    else:
        del loader
    assert before - psutil.Process().memory_info().rss > FILES * 2_500_000
    assert len(batches) == 3


def test_a_copy_of_the_loader_starts_empty(folder):
    cached, plain = pair(ImageFolder(folder, TRAIN), "memory")
    compare_epoch(cached, plain)
    assert compare_epoch(pickle.loads(pickle.dumps(cached)), plain) == 0


def test_persistent_workers_begin_each_epoch_early(folder, cache):
    loaders = pair(ImageFolder(folder, TRAIN), cache, num_workers=2, persistent_workers=True)
    assert [compare_epoch(*loaders) for _ in range(3)] == [0, FILES, FILES]
    loaders[0].dataset.transform = EVAL
    assert [compare_epoch(*loaders) for _ in range(2)] == [0, FILES]


def test_a_forked_child_inherits_what_is_kept(folder, cache):
    script = """
        import os, sys
        from fastloader import Loader, datasets, transforms
        dataset = datasets.ImageFolder(sys.argv[1], transforms.RandomCrop(8))
        loader = Loader(dataset, 6, num_workers=2, cache=sys.argv[2])
        list(loader)
        if os.fork():
            os.wait()
        list(loader)
        print(loader.stats().cache_hits, flush=True)
    """
    assert run_python(script, folder, cache).split() == [str(FILES)] * 2


FILL = """
import sys
from fastloader import Loader, datasets, transforms
for _ in Loader(datasets.ImageFolder(sys.argv[1], transforms.RandomCrop(8)), 6, cache=sys.argv[2]):
"""


def test_another_process_uses_what_a_killed_one_kept(folder, tmp_path):
    script = FILL + "    import os; os.kill(os.getpid(), 9)"
    done = subprocess.run([sys.executable, "-c", script, folder, tmp_path], cwd=ROOT)
    assert done.returncode == -signal.SIGKILL
    loaders = pair(ImageFolder(folder, TRAIN), tmp_path)
    assert [compare_epoch(*loaders) for _ in range(2)] == [6, FILES]


def test_writes_that_fail_cost_only_the_hits(folder, tmp_path):
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (30_000, 30_000))"
    run_python(limit + FILL + "    pass", folder, tmp_path)
    assert 0 < compare_epoch(*pair(ImageFolder(folder, TRAIN), tmp_path)) < FILES


def test_damaged_or_deleted_files_cost_only_the_hits(folder, tmp_path):
    loaders = pair(ImageFolder(folder, TRAIN), tmp_path / "cache")
    compare_epoch(*loaders)
    (values,) = (tmp_path / "cache/samples").glob("*.values")
    with values.open("r+b") as file:
        file.seek(1000)
        file.write(b"damage")
    assert [compare_epoch(*loaders) for _ in range(2)] == [FILES - 1, FILES]
    shutil.rmtree(tmp_path / "cache")
    compare_epoch(*loaders)


@pytest.mark.parametrize("make", [Loader, fastloader.DataLoader])
def test_where_it_cannot_apply_it_says_why(folder, cache, make):
    def refuses(reason, dataset, **options):
        with pytest.raises(ValueError, match=f"cache .*{reason}"):
            make(dataset, cache=cache, **options)

    refuses("draft=True", ImageFolder(folder, TRAIN, draft=True))
    refuses("native route, but .*lambda", ImageFolder(folder, lambda image: image))
    refuses("native=False", ImageFolder(folder, TRAIN), native=False)
    refuses("collate_fn", ImageFolder(folder, TRAIN), collate_fn=list)
    refuses("only gathered", Arrays(np.zeros((4, 3))))
    refuses("arrays already", Arrays(np.zeros((4, 9, 9, 3), np.uint8), transform=TRAIN))

    loader = make(ImageFolder(folder, TRAIN), cache=cache)
    loader.dataset.transform = lambda image: image
    with pytest.raises(ValueError, match="native route"):
        iter(loader)


def test_a_folder_that_cannot_be_used(folder, tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(NotADirectoryError, match=r"cache cannot use this folder.*file"):
        Loader(ImageFolder(folder, TRAIN), cache=tmp_path / "file")
    with pytest.raises(ValueError, match="not a URL"):
        Loader(ImageFolder(folder, TRAIN), cache="s3://bucket/cache")


def test_a_folder_called_memory_is_given_as_a_path(folder, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    list(Loader(ImageFolder(folder, TRAIN), cache=Path("memory")))
    assert on_disk(tmp_path / "memory")[0] == FILES
