"""What the mixed route can do for a dataset."""

from __future__ import annotations

import contextlib
import copy
import functools
import os
import random
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from PIL import Image

from .. import _core
from .._batches.collation import as_array, map_leaves
from .._common.dtypes import DType, widen
from .._common.frameworks import loaded
from .._common.recognition import Unsupported, qualified_name
from .._decoding.images import Decoding
from .._decoding.lazy_images import defer, open_with
from .._planning.explanation import Explanation
from .._planning.verification import Verification
from ..datasets._image_dataset import ImageDataset
from ..datasets._tables.hugging_face import is_hugging_face
from ..transforms._lowering import Form, Kind, lower
from ..transforms._substitute import steps_of
from .hugging_face import read_images_lazily
from .search import HUGGING_FACE, Search

_INPUTS = (
    Form(Kind.PIL, 3),
    Form(Kind.TENSOR, 3),
    Form(Kind.TENSOR, 3, DType.FLOAT32),
    Form(Kind.TENSOR, 1, DType.FLOAT32),
)
_STOCK = (
    "fastloader.datasets.",
    "torchvision.datasets.",
    HUGGING_FACE,
    "torch.utils.data.dataset.Subset",
    "torch.utils.data.dataset.ConcatDataset",
)
_MAX_DESCRIBED = 16
_NOTHING_KNOWN = (
    "it holds no transform of torchvision, timm or fastloader; "
    "other libraries, such as OpenCV and albumentations, gain nothing"
)
_NEVER_ALTERED = (
    "with num_workers=0 your own objects run, and those are never altered; "
    "use workers, or wrap the transform in fastloader.transforms.native()"
)
_NOT_COPIED = (
    "a transform is held by an object that cannot be copied for the threads; "
    "wrap it in fastloader.transforms.native()"
)
_FULL_DECODE = "outside worker processes, only fastloader.open_image spares the full decode"
_ONE_INPUT = "a transform that is given more than an image, as in (image, target), runs in Python"


def _describe(transform: Any, first: Form) -> tuple[list[str], list[str]]:
    """The steps that run in C, and why the others do not. Python's results can only be guessed."""
    native, reasons, forms = [], [], [first]
    for step in steps_of(transform):
        name, refusals = type(step).__name__, []
        for form in forms:
            try:
                program = lower(step, form)
            except Unsupported as refusal:
                refusals.append(str(refusal))
                continue
            if program.draws_exactly or program.is_ours:
                native.append(name)
                forms = [program.result]
                break
            refusals.append(f"{name} draws from its library's generator in a way of its own")
        else:
            reasons.append(f"in Python: {refusals[0]}")
            forms = [forms[0], *_INPUTS]
    return native, reasons


def _is_stock(kind: type) -> bool:
    """It keeps no state, so that nobody can tell an instance from its copy."""
    return qualified_name(kind).startswith(_STOCK)


def _is_ours(transform: Any) -> bool:
    return qualified_name(type(transform)).startswith("fastloader.")


def _takes_targets(transform: Any) -> bool:
    return str(transform.__class__.__module__).startswith(
        ("fastloader.", "torchvision.transforms.v2")
    )


def _load_rgb(store: _core.Store | None, path: Any) -> Image.Image:
    return open_with(store, os.fsdecode(path)).convert("RGB")


def deferring(dataset: ImageDataset, store: _core.Store | None) -> Decoding:
    decoding = Decoding(dataset.mode, dataset.exif, dataset.draft)
    return replace(decoding, defer=functools.partial(defer, store))


def _can_read_lazily(dataset: Any) -> bool:
    folder = loaded("torchvision.datasets.folder")
    loaders = (folder.default_loader, folder.pil_loader) if folder else ()
    if isinstance(dataset, ImageDataset) or is_hugging_face(dataset):
        return True
    return vars(dataset).get("loader") in loaders


def _read_lazily(store: _core.Store | None, dataset: Any) -> None:
    if isinstance(dataset, ImageDataset):
        vars(dataset)["_decoding"] = functools.partial(deferring, copy.copy(dataset), store)
    elif is_hugging_face(dataset):
        read_images_lazily(store, dataset)
    elif _can_read_lazily(dataset):
        dataset.loader = functools.partial(_load_rgb, store)


class MixedPlan:
    """In worker processes the libraries' classes are patched. Elsewhere the dataset is copied."""

    def __init__(self, dataset: Any, workers: int, in_processes: bool, allowed: bool) -> None:
        self._dataset = dataset
        self._workers = workers
        self.is_mixed = False
        self._reasons: list[str] = []
        if not allowed:
            return
        is_patched = in_processes and workers > 0
        self._search = Search(dataset, everywhere=is_patched)
        usable = found = self._search.transforms
        copied: list[Any] = []
        if not is_patched:
            replaced = set(map(id, self._substituted(copied.append)[1]))
            usable = [t for t in found if id(t) in replaced or _is_ours(t)]
        for transform in usable[:_MAX_DESCRIBED]:
            guesses = (_describe(transform, form) for form in _INPUTS)
            native, reasons = min(guesses, key=lambda guess: len(guess[1]))
            self.is_mixed |= bool(native)
            self._reasons += [f"in C: {', '.join(native)}"] * bool(native) + reasons
        if not found:
            self._reasons.append(_NOTHING_KNOWN)
        elif len(usable) < len(found):
            self._reasons.append(_NOT_COPIED if workers else _NEVER_ALTERED)
        if self.is_mixed and any(map(_takes_targets, usable)):
            self._reasons.append(_ONE_INPUT)
        if self.is_mixed and not is_patched and not any(map(_can_read_lazily, copied)):
            self._reasons.append(_FULL_DECODE)

    def _substituted(self, adapt: Callable[[Any], None]) -> tuple[Any, list[Any]]:
        # Without workers, a script counts on seeing what its own objects do to themselves.
        return self._search.substituted(lambda kind: self._workers > 0 or _is_stock(kind), adapt)

    def explain(self, reason: str) -> Explanation:
        reasons = list(dict.fromkeys([reason, *self._reasons]))
        return Explanation("mixed" if self.is_mixed else "python", reasons)

    def dataset_for_threads(self, store: _core.Store | None) -> Any:
        if not self.is_mixed:
            return self._dataset
        return self._substituted(functools.partial(_read_lazily, store))[0]

    def verify(self, samples: int, store: _core.Store | None) -> Verification:
        """Compares the dataset with its native copy, from the same seeds."""
        ours = self.dataset_for_threads(store)
        if (
            ours is self._dataset
            or not hasattr(ours, "__len__")
            or not hasattr(ours, "__getitem__")
        ):
            return Verification(0, 0.0, None)
        indices = [i * len(ours) // samples for i in range(samples if len(ours) else 0)]
        largest, worst = 0.0, None
        for seed, index in enumerate(indices):
            for a, b in zip(
                _arrays(ours, index, seed), _arrays(self._dataset, index, seed), strict=True
            ):
                difference = np.abs(a - b).max(initial=0) if a.shape == b.shape else np.inf
                if difference > largest:
                    largest, worst = float(difference), f"sample {index}"
        return Verification(len(indices), largest, worst)


@contextlib.contextmanager
def _seeded(seed: int) -> Iterator[None]:
    torch = loaded("torch")
    with contextlib.ExitStack() as restore:
        restore.callback(random.setstate, random.getstate())
        restore.callback(np.random.set_state, np.random.get_state())
        random.seed(seed)
        np.random.seed(seed)
        if torch is not None:
            restore.callback(torch.set_rng_state, torch.get_rng_state())
            torch.default_generator.manual_seed(seed)
        yield


def _arrays(dataset: Any, index: int, seed: int) -> list[Any]:
    leaves: list[Any] = []
    with _seeded(seed):
        map_leaves(lambda leaf: leaves.append(as_array(leaf)), dataset[index])
    return [
        widen(leaf) for leaf in leaves if isinstance(leaf, np.ndarray) and leaf.dtype.kind in "biuf"
    ]
