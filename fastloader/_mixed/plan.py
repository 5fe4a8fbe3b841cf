"""What the mixed route can do for a dataset."""

from __future__ import annotations

import contextlib
import copy
import functools
import os
import random
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from PIL import Image

from .. import _core
from .._collation import as_array, map_leaves
from .._dtypes import DType, widen
from .._frameworks import loaded
from .._images import Decoding
from .._lazy_images import defer, open_with
from .._plan import Explanation
from .._recognition import Unsupported, qualified_name
from .._verification import Verification
from ..datasets import ImageList
from ..transforms._lowering import Form, Kind, lower
from ..transforms._substitute import steps_of
from .search import Search

_INPUTS = (
    Form(Kind.PIL, 3),
    Form(Kind.TENSOR, 3),
    Form(Kind.TENSOR, 3, DType.FLOAT32),
    Form(Kind.TENSOR, 1, DType.FLOAT32),
)
_MAX_DESCRIBED = 16
_NOTHING_KNOWN = (
    "it holds no transform of torchvision, timm or fastloader; "
    "other libraries, such as OpenCV and albumentations, gain nothing"
)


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


def is_stock(dataset: Any) -> bool:
    """Made of classes that keep no state, so that nobody can tell it from a copy."""
    name = qualified_name(type(dataset))
    if name == "torch.utils.data.dataset.Subset":
        return is_stock(dataset.dataset)
    if name == "torch.utils.data.dataset.ConcatDataset":
        return all(map(is_stock, dataset.datasets))
    return name.startswith(("fastloader.datasets.", "torchvision.datasets."))


def _load_rgb(store: _core.Store | None, path: Any) -> Image.Image:
    return open_with(store, os.fsdecode(path)).convert("RGB")


def deferring(dataset: ImageList, store: _core.Store | None) -> Decoding:
    decoding = Decoding(dataset.mode, dataset.exif, dataset.draft)
    return replace(decoding, defer=functools.partial(defer, store))


def _read_lazily(store: _core.Store | None, dataset: Any) -> None:
    folder = loaded("torchvision.datasets.folder")
    if isinstance(dataset, ImageList):
        vars(dataset)["_decoding"] = functools.partial(deferring, copy.copy(dataset), store)
    elif folder and vars(dataset).get("loader") in (folder.default_loader, folder.pil_loader):
        dataset.loader = functools.partial(_load_rgb, store)


class MixedPlan:
    """In worker processes the libraries' classes are patched. Elsewhere the dataset is copied."""

    def __init__(self, dataset: Any, workers: int, in_processes: bool, allowed: bool) -> None:
        self._dataset = dataset
        self._search: Search | None = None
        self.is_mixed = False
        self._reasons: list[str] = []
        if not allowed:
            return
        search = Search(dataset, everywhere=in_processes and workers > 0)
        for transform in search.transforms[:_MAX_DESCRIBED]:
            guesses = (_describe(transform, form) for form in _INPUTS)
            native, reasons = min(guesses, key=lambda guess: len(guess[1]))
            self.is_mixed |= bool(native)
            self._reasons += [f"in C: {', '.join(native)}"] * bool(native) + reasons
        if not search.transforms:
            self._reasons = [_NOTHING_KNOWN]
        elif workers == 0 and not is_stock(dataset):
            if any(type(t).__module__.startswith("fastloader.") for t in search.transforms):
                return  # which are native wherever they run
            self.is_mixed = False
            self._reasons = [
                "with num_workers=0 your own objects run, and those are never altered; "
                "use workers, or wrap the transform in fastloader.transforms.native()"
            ]
        elif self.is_mixed and not in_processes and not is_stock(dataset):
            self._reasons.append("on threads, only fastloader.open_image spares the full decode")
        self._search = search

    def explain(self, reason: str) -> Explanation:
        reasons = list(dict.fromkeys([reason, *self._reasons]))
        return Explanation("mixed" if self.is_mixed else "python", reasons)

    def dataset_for_threads(self, store: _core.Store | None) -> Any:
        if self._search is None or not self.is_mixed:
            return self._dataset
        return self._search.substituted(functools.partial(_read_lazily, store))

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
