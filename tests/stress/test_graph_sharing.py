"""Deferred images that several threads extend, compute and drop. Also run under the sanitizers."""

import random
import zlib

import numpy as np
import pytest
from PIL import Image

from fastloader import Loader
from fastloader._adapters.hooks import hooked
from fastloader._adapters.pillow.access import peek_core
from fastloader._adapters.pillow.core import DeferredCore
from fastloader.transforms._trace import Trace

from .epochs import at_once, digest, digests

pytestmark = pytest.mark.filterwarnings("ignore:num_workers=")
THREADS = 4
FLIP, BILINEAR = Image.Transpose.FLIP_LEFT_RIGHT, Image.Resampling.BILINEAR


def boxes(seed, count=12):
    corners = random.Random(seed)
    for _ in range(count):
        left, top = corners.randrange(60), corners.randrange(40)
        yield left, top, left + 32, top + 24


def pillows(path):
    with Image.open(path) as image:
        return image.convert("RGB")


def pixels(trace):
    return digest(trace.compute(interleaved=True))


@pytest.mark.parametrize("origin", ["baseline", "png", "array"])
def test_threads_branch_off_one_trace(sources, origin):
    """Each keeps pixels in the shared steps, and cuts those off from what the others still read."""
    path = sources.paths[origin == "png"]
    image = pillows(path)
    small = image.resize((100, 70), BILINEAR)
    expected = [
        [digest(small.crop(box).transpose(FLIP)) for box in boxes(seed)] for seed in range(THREADS)
    ]

    def views(trunk, seed):
        found = []
        for i, (left, top, _, _) in enumerate(boxes(seed)):
            view = trunk.crop(left, top, 32, 24).transpose(FLIP)
            assert view.steps()
            found.append(pixels(view))
            if i == 3 + seed:
                assert trunk.histogram() == small.histogram()
        return found

    for _ in range(4):
        is_array = origin == "array"
        source = Trace.of_pixels(np.array(image)) if is_array else Trace.open(path.read_bytes())
        trunk = source.resize(100, 70, BILINEAR)
        del source  # Whichever thread keeps the trunk first frees it.
        work = (lambda seed=seed, trunk=trunk: views(trunk, seed) for seed in range(THREADS))
        assert at_once(*work) == expected


def test_threads_compute_and_drop_traces_that_another_made(sources):
    image = pillows(sources.paths[0])
    source = Trace.open(sources.paths[0].read_bytes())
    shares = [[source.crop(*box[:2], 32, 24) for box in boxes(seed)] for seed in range(THREADS)]
    del source

    def use_up(traces):
        return [pixels(traces.pop(0)) for _ in range(len(traces))]

    found = at_once(*(lambda traces=traces: use_up(traces) for traces in shares))
    assert found == [[digest(image.crop(box)) for box in boxes(seed)] for seed in range(THREADS)]


def test_threads_read_one_deferred_image(sources):
    expected = pillows(sources.paths[0]).resize((100, 70), BILINEAR)

    def read(image, seed):
        with hooked(is_repeat=True):
            return [digest(image.crop(box)) for box in boxes(seed, 4)], zlib.crc32(image.tobytes())

    right = [read(expected, seed) for seed in range(THREADS)]
    for _ in range(4):
        with hooked(is_repeat=True):
            image = pillows(sources.paths[0]).resize((100, 70), BILINEAR)
        assert type(peek_core(image)) is DeferredCore
        assert at_once(*(lambda i=i, it=image: read(it, i) for i in range(THREADS))) == right


class Patches:
    """Its samples come from images that the first thread to need one has opened."""

    def __init__(self, paths):
        self.paths, self.opened = paths, {}

    def __len__(self):
        return 8 * len(self.paths)

    def __getitem__(self, index):
        path = self.paths[index // 8]
        if path not in self.opened:
            self.opened[path] = pillows(path).resize((100, 70), BILINEAR)
        return np.array(self.opened[path].crop(next(boxes(index))))


def test_a_loaders_threads_share_the_datasets_images(sources):
    paths = sources.paths[:6]
    expected = digests(Loader(Patches(paths), 2, num_workers=0, native=False))
    assert digests(Loader(Patches(paths), 2, num_workers=THREADS)) == expected
