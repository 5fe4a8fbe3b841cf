"""Runs seeded random programs with the hooks and without, and compares all that they can see.

A call is a function of a `Scene`, from which it takes its operands and its random arguments. Its
result joins the scene. A library's values are taught to `outline`, `contents` and `is_deferred`.
"""

import functools
import hashlib
import io
import os
import random
import re
import warnings
from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from PIL import Image

from fastloader._adapters.hooks import hooked
from fastloader._adapters.pillow.access import peek_core
from fastloader._adapters.pillow.core import DeferredCore
from fastloader._adapters.torch.images import images_of
from fastloader._base import deferring
from fastloader._base.recognition import Unsupported

# Set this to run more programs than the quick default.
SEEDS = int(os.environ.get("FASTLOADER_PROGRAMS", 400))


class Call(NamedTuple):
    """`covered` says that its result is deferred if its operands are and no argument is odd."""

    name: str
    run: Callable
    covered: bool = False
    weight: float = 1


class NoOperandError(Exception):
    """The scene has nothing that the call could take."""


@functools.singledispatch
def outline(value):
    """Returns what can be seen of a value without computing it."""
    return re.sub("0x[0-9a-fA-F]+", "", repr(value))


@functools.singledispatch
def contents(value):
    """Returns the rest, which is looked at when the program has ended."""


@functools.singledispatch
def is_deferred(value):
    """Whether covered calls on this value are deferred."""
    return False


def digest(data):
    return hashlib.sha1(data).hexdigest()[:12]


@outline.register(bytes)
def _(data):
    return len(data), digest(data)


@outline.register(list)
@outline.register(tuple)
def _(items):
    return type(items).__name__, [outline(item) for item in items]


@outline.register(io.IOBase)
@contents.register(io.IOBase)
def _(file):
    return type(file).__name__, file.closed or file.tell()


@outline.register(np.ndarray)
@contents.register(np.ndarray)
def _(array):
    flags = array.flags.writeable, array.flags.owndata
    return array.dtype.str, array.shape, array.strides, flags, digest(array.tobytes())


@outline.register(Image.Image)
def _(image):
    hidden = "im", "_im", "_decoder", "png", "_WebPImageFile__physical_frame"
    attributes = {name: value for name, value in vars(image).items() if name not in hidden}
    if palette := attributes.pop("palette", None):
        attributes["palette"] = palette.mode, palette.rawmode, palette.dirty, bytes(palette.palette)
    if (exif := attributes.pop("_exif", None)) is not None:
        attributes["exif"] = dict(exif)
    return type(image), {name: outline(value) for name, value in sorted(attributes.items())}


@contents.register(Image.Image)
def _(image):
    return digest(image.tobytes()), image.getpalette(None), outline(image), image.readonly


@is_deferred.register(Image.Image)
def _(image):
    return type(core := peek_core(image)) is DeferredCore and core.trace is not None


@is_deferred.register(torch.Tensor)
def _(tensor):
    try:
        return bool(images_of(tensor))
    except Unsupported:
        return False


class Scene:
    """Holds the values that a program has made so far, and draws its calls' arguments."""

    def __init__(self, seed, files):
        self.rng, self.files, self.values = random.Random(seed), files, []
        self.operands, self.is_odd = [], False

    def pick(self, kind, fits=lambda value: True):
        """Returns one of the values of this type, most often a recent one."""
        found = [value for value in self.values if isinstance(value, kind) and fits(value)]
        if not found:
            raise NoOperandError
        value = found[-1 - int(len(found) * self.rng.random() ** 3)]
        self.operands.append(is_deferred(value))
        return value

    def image(self, *covered_modes):
        """Returns any image. The call need defer only "RGB" and "L", or else the given modes."""
        image = self.pick(Image.Image)
        self.is_odd |= image.mode not in (covered_modes or ("RGB", "L")) or 0 in image.size
        return image

    def choice(self, *options):
        return self.rng.choice(options)

    def usually(self, value, *odd_values):
        """Returns `value`, or now and then one of the others, which need not be deferred."""
        if self.rng.random() > 0.06:
            return value
        self.is_odd = True
        return self.rng.choice(odd_values)


def _attempt(function, *arguments):
    """Returns a call's result, and what it raised and warned of."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        warnings.simplefilter("ignore", ResourceWarning)  # These come when garbage is collected.
        try:
            value, error = function(*arguments), None
        except Exception as raised:
            value, error = None, (type(raised), outline(str(raised)))
    return value, error, [(it.category, str(it.message)) for it in caught]


def _generator_states():
    numpy_state = np.random.get_state()
    states = torch.get_rng_state().numpy().tobytes(), numpy_state[1].tobytes()
    return hash((random.getstate(), *states, numpy_state[2:]))


def _run(seed, sources, calls, files, deferred=None):
    """Returns a program's log. `deferred` gets the seed, under each covered call and its fate."""
    for seed_generator in random.seed, np.random.seed, torch.default_generator.manual_seed:
        seed_generator(seed)
    scene, log = Scene(seed, files), []
    for step in range(scene.rng.randint(3, 14)):
        table = sources if step == 0 or scene.rng.random() < 0.12 else calls
        [call] = scene.rng.choices(table, [call.weight for call in table])
        scene.operands, scene.is_odd = [], False
        value, error, warned = _attempt(call.run, scene)
        results = list(value) if type(value) in (tuple, list) and 0 < len(value) < 11 else [value]
        is_empty = isinstance(results[0], Image.Image) and 0 in results[0].size
        must_wait = call.covered and all(scene.operands) and not (error or scene.is_odd or is_empty)
        if deferred is not None and must_wait:
            deferred[call.name, is_deferred(results[0])].append(seed)
        scene.values += results
        log.append((call.name, outline(value), error, warned, _generator_states()))
    scene.rng.shuffle(scene.values)
    # What a dataset keeps is used where no hooks are on.
    with deferring.suspended() if seed % 3 == 0 else warnings.catch_warnings():
        log += [("at the end", *_attempt(contents, value)) for value in scene.values]
    return log


def compare_programs(sources, calls, files, seeds=range(SEEDS)):
    """Asserts that each seed's program sees the same with hooks, and that covered calls wait.

    A program starts with one of `sources`, which take no operands. `files` becomes `Scene.files`.
    """
    expected = [_run(seed, sources, calls, files) for seed in seeds]
    deferred = defaultdict(list)
    with hooked():
        for seed, stock in zip(seeds, expected, strict=True):
            ours = _run(seed, sources, calls, files, deferred)
            for step, (found, wanted) in enumerate(zip(ours, stock, strict=False)):
                names = [entry[0] for entry in stock[: step + 1]]
                assert found == wanted, f"seed {seed}: {names}\n{found}\n{wanted}"
    computed = {name: where[:3] for (name, waits), where in deferred.items() if not waits}
    assert not computed, f"these covered calls were not deferred, with these seeds: {computed}"
    unseen = {call.name for call in (*sources, *calls) if call.covered} - {k[0] for k in deferred}
    assert not unseen, f"no program put these to the test: {unseen}"
