"""Defines MixUp and CutMix, which work on a whole batch."""

from __future__ import annotations

import enum
import math
import random
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from .. import _core
from .._base.dtypes import Array, DType
from .._base.frameworks import is_tensor
from .._base.recognition import Unsupported, known_class, public_name
from .._batch.collation import as_array
from .._batch.delivery import channel_axis, convert_like
from ._apply import dtype_of
from ._arguments import side
from ._base import Transform
from ._containers import RandomChoice
from ._generators import fresh_key

if TYPE_CHECKING:
    from .._core import _Mix


class MixKind(enum.IntEnum):
    """Says how two images are mixed, in the order of FlMixKind."""

    BLEND = 1
    PATCH = 2


@dataclass(frozen=True)
class Mixing:
    """Holds the parameters that were drawn for one batch."""

    kind: MixKind
    lam: float  # Each image keeps this share of itself.
    centre: tuple[float, float]  # A patch lies here, in fractions of the width and the height.
    num_classes: int | None

    def for_engine(self, height: int, width: int) -> _Mix:
        half = 0.5 * math.sqrt(1 - self.lam)
        x, y = int(self.centre[0] * width), int(self.centre[1] * height)
        left, right = max(x - int(half * width), 0), min(x + int(half * width), width)
        top, bottom = max(y - int(half * height), 0), min(y + int(half * height), height)
        return self.kind, self.lam, (left, top, right - left, bottom - top)

    def mixed_labels(self, labels: Array, height: int, width: int) -> Array:
        own = self.lam
        if self.kind is MixKind.PATCH:
            _, _, (_, _, patch_width, patch_height) = self.for_engine(height, width)
            own = 1 - patch_width * patch_height / (width * height)
        if labels.ndim == 2 and self.num_classes in (None, labels.shape[1]):
            labels = labels if labels.dtype.kind == "f" else labels.astype(np.float32)
            return np.asarray(np.roll(labels, 1, axis=0) * (1 - own) + labels * own)
        if labels.ndim != 1 or labels.dtype.kind not in "iu" or self.num_classes is None:
            raise ValueError(
                "mixing needs a class number for each sample and num_classes, or a row of "
                f"num_classes probabilities, but got {labels.dtype} labels of shape {labels.shape} "
                f"with num_classes={self.num_classes}"
            )
        if labels.min() < 0 or labels.max() >= self.num_classes:
            raise ValueError(
                f"labels from {labels.min()} to {labels.max()} do not fit "
                f"num_classes={self.num_classes}"
            )
        mixed, rows = np.zeros((len(labels), self.num_classes), np.float32), np.arange(len(labels))
        mixed[rows, np.roll(labels, 1)] = 1 - own
        mixed[rows, labels] += np.float32(own)
        return mixed


Mixer = Callable[[random.Random], Mixing]


class _BatchMix(Transform):
    def __init__(self, *, alpha: float = 1.0, num_classes: int | None = None) -> None:
        if not 0 < alpha < math.inf:
            raise ValueError(f"alpha must be positive, not {alpha!r}")
        self.alpha = float(alpha)
        self.num_classes = None if num_classes is None else side(num_classes, "num_classes")

    def __call__(self, *inputs: Any) -> Any:
        """Returns the mixed images and labels. `inputs` are a batch of each, or a pair of them."""
        pair = inputs[0] if len(inputs) == 1 else inputs
        if not isinstance(pair, tuple | list) or len(pair) != 2:
            return self._call_in_python(inputs, Unsupported("it takes images and labels"))
        images, labels = pair
        if is_tensor(images) and (not images.is_cpu or images.requires_grad):
            return self._call_in_python(inputs, Unsupported("the images are not on the CPU"))
        pixels = as_array(images)
        dtype = dtype_of(pixels)
        if dtype is None or pixels.ndim != 4 or len(pixels) != len(labels):
            return self._call_in_python(inputs, Unsupported("it takes a batch of images"))
        interleaved = channel_axis(pixels.shape) == -1
        height, width = pixels.shape[1:3] if interleaved else pixels.shape[2:]
        mixing = recognise_mixer(self._without_subclass(), dtype)(random.Random(fresh_key()))
        pixels = pixels.copy(order="C")
        _core.mix(pixels, dtype, interleaved, mixing.for_engine(height, width))
        mixed = pixels, mixing.mixed_labels(np.asarray(as_array(labels)), height, width)
        container: Any = getattr(pair, "_make", type(pair))
        return container(map(convert_like, pair, mixed))


class MixUp(_BatchMix):
    """Blends each image and label of a batch with the one before it. Use it as a batch_transform.

    The weight is drawn from a beta distribution with both parameters `alpha`. `num_classes` is
    needed unless the labels are rows of probabilities already.
    """


class CutMix(_BatchMix):
    """Pastes into each image of a batch a patch of the one before it. Use it as a batch_transform.

    The area is drawn from a beta distribution with both parameters `alpha`. `num_classes` is
    needed unless the labels are rows of probabilities already.
    """


# Each class maps to its kind, and to a function that reads its alpha. Adapters add theirs.
MIXERS: dict[str, tuple[MixKind, Callable[[Any], float]]] = {
    public_name(MixUp): (MixKind.BLEND, lambda mixer: mixer.alpha),
    public_name(CutMix): (MixKind.PATCH, lambda mixer: mixer.alpha),
}
_CHOICES = (
    public_name(RandomChoice),
    "torchvision.transforms.v2.RandomChoice",
    "torchvision.transforms.transforms.RandomChoice",
)


def recognise_mixer(transform: Any, dtype: DType) -> Mixer:
    """Returns the draw of a MixUp, a CutMix or a RandomChoice of them, ours or torchvision's."""
    name = known_class(transform, (*MIXERS, *_CHOICES))
    if name in _CHOICES:
        mixers = [recognise_mixer(choice, dtype) for choice in transform.transforms]
        weights = transform.p and list(transform.p)
        return lambda rng: rng.choices(mixers, weights)[0](rng)
    if not name:
        raise Unsupported("it is not MixUp, CutMix or a RandomChoice of them")
    kind, read_alpha = MIXERS[name]
    alpha, num_classes = read_alpha(transform), transform.num_classes
    if kind is MixKind.BLEND and dtype is DType.UINT8:
        raise ValueError("MixUp needs floats; end the transform with ToTensor or ToDtype")
    return lambda rng: Mixing(
        kind, rng.betavariate(alpha, alpha), (rng.random(), rng.random()), num_classes
    )
