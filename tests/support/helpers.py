"""What several test files need."""

import contextlib
import random
import subprocess
import sys
import tempfile
import textwrap
from pathlib import Path

import numpy as np
from PIL import Image

from fastloader import Loader, datasets
from fastloader._base.dtypes import widen
from fastloader._batch.collation import as_array
from fastloader.transforms import _annotated
from fastloader.transforms._apply import Compiled, read_input
from fastloader.transforms._lowering import lower

ROOT = Path(__file__).resolve().parents[2]
MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def photograph(width, height, seed=0, mode="RGB"):
    """Smooth colours with edges and grain."""
    rng = np.random.default_rng(seed)
    coarse = Image.fromarray(rng.integers(0, 256, (5, 5, 3), dtype=np.uint8))
    pixels = np.asarray(coarse.resize((int(width), int(height)), Image.BICUBIC)).astype(int)
    pixels[height // 3 : height // 2, width // 4 :] = rng.integers(0, 256, 3)
    pixels += rng.integers(-12, 13, pixels.shape)
    return Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).convert(mode)


def run_natively(transform, image):
    """Any library's transform on one image, wholly in C; raises Unsupported if it is not native."""
    given = read_input(image)
    return Compiled(lower(transform, given.spec))(given)


def why_not_native(*steps, mode="RGB", has_mask=False, has_boxes=False):
    """Returns what explain() says of an image dataset with these steps, which C must refuse."""
    from torchvision.transforms import v2

    with tempfile.NamedTemporaryFile(suffix=".png") as file:
        photograph(20, 20, mode="L").save(file.name)
        dataset = datasets.ImageList(
            [file.name],
            masks=[file.name] if has_mask else None,
            boxes=[[[1, 1, 9, 9]]] if has_boxes else None,
            transform=v2.Compose(steps),
            mode=mode,
        )
        explanation = Loader(dataset).explain()
    assert explanation.route != "native"
    return "\n".join(explanation.reasons)


def seed_all(seed):
    import torch

    torch.manual_seed(seed)
    random.seed(seed)
    np.random.seed(seed)


def largest_difference(ours, reference):
    """Of two images or lists of images, which must have the same shapes and types."""
    assert type(ours) is type(reference)
    if isinstance(ours, list | tuple):
        return max(largest_difference(a, b) for a, b in zip(ours, reference, strict=True))
    ours, reference = as_array(ours), as_array(reference)
    assert (ours.shape, ours.dtype) == (reference.shape, reference.dtype)
    return float(np.abs(widen(ours) - widen(reference)).max(initial=0))


def assert_same(ours, stock):
    """In structure, types and values."""
    import torch

    assert type(ours) is type(stock)
    if isinstance(stock, torch.Tensor):
        assert (ours.dtype, ours.squeeze().stride()) == (stock.dtype, stock.squeeze().stride())
        assert torch.equal(ours, stock)
    elif isinstance(stock, list | tuple | dict):
        assert len(ours) == len(stock)
        for key in stock if isinstance(stock, dict) else range(len(stock)):
            assert_same(ours[key], stock[key])
    else:
        assert np.array_equal(ours, stock)


def difference_from_original(transform, image, seed=0, original=None):
    """Between `transform` in C and `original` (by default itself) in Python, from one seed.

    Both must also leave the generators in the same state, so they drew the same parameters.
    """
    import torch

    def result_and_next_draws(run):
        seed_all(seed)
        return run(), (float(torch.rand(1)), random.random(), np.random.random())

    ours, our_draws = result_and_next_draws(lambda: run_natively(transform, image))
    reference, draws = result_and_next_draws(lambda: (original or transform)(image))
    assert our_draws == draws
    return largest_difference(ours, reference)


def rounding_as(library):
    """Our classes warp as torchvision does where its BLAS does not fuse, whatever this one does."""
    from fastloader import transforms
    from fastloader._adapters.torchvision.warps import unfused

    return unfused() if library is transforms else contextlib.nullcontext()


def run_python(code, *args, python=sys.executable, timeout=120):
    """Runs a script in a new process that imports this checkout, and returns what it printed."""
    command = [str(python), "-c", textwrap.dedent(code), *map(str, args)]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=timeout)
    assert done.returncode == 0, done.stderr
    return done.stdout


def random_annotations(width, height, seed=0, box_count=5):
    """A mask, boxes and their labels, as `target_differences` takes them."""
    rng = np.random.default_rng(seed)
    mask = rng.integers(0, 21, (height, width, 1), dtype=np.uint8)
    points = rng.uniform(0, [width, height], (box_count, 2, 2))
    boxes = np.concatenate([points.min(axis=1), points.max(axis=1)], axis=1).astype(np.float32)
    return mask, boxes, np.arange(box_count)


def target_differences(transform, image, mask, boxes, labels, seed=0, original=None):
    """Of the image and of each part of its target, between C and v2's transform in Python."""
    seed_all(seed)
    our_image, ours = _annotated.run_natively(transform, image, mask, boxes, labels)
    seed_all(seed)
    image, theirs = _annotated.run_in_python(original or transform, image, mask, boxes, labels)
    if boxes is None:
        ours, theirs = {"mask": ours}, {"mask": theirs}
    differences = {name: largest_difference(ours[name], theirs[name]) for name in theirs}
    return {"image": largest_difference(our_image, image), **differences}
