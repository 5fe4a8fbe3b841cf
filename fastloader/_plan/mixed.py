"""What the mixed route can do for a dataset."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from .. import _core
from .._adapters.hugging_face.images import HUGGING_FACE_DATASET
from .._adapters.lazy_reading import can_read_lazily, read_lazily
from .._base.dtypes import DType
from .._base.recognition import Unsupported, is_ours, qualified_name
from .._base.versions import require_supported
from ..transforms._lowering import ImageType, SampleSpec, lower
from ..transforms._substitute import draws_as_originals, steps_of
from .search import Search

_INPUTS = (
    SampleSpec(ImageType.PIL, 3),
    SampleSpec(ImageType.TENSOR, 3),
    SampleSpec(ImageType.TENSOR, 3, DType.FLOAT32),
    SampleSpec(ImageType.TENSOR, 1, DType.FLOAT32),
)
_STOCK = (
    "fastloader.datasets.",
    "torchvision.datasets.",
    HUGGING_FACE_DATASET,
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


def _describe(transform: Any, first: SampleSpec) -> tuple[list[str], list[str]]:
    """The steps that run in C, and why the others do not. Python's results can only be guessed."""
    native, reasons, specs = [], [], [first]
    for step in steps_of(transform):
        name, refusals = type(step).__name__, []
        for spec in specs:
            try:
                program = lower(step, spec)
            except Unsupported as refusal:
                refusals.append(str(refusal))
                continue
            if draws_as_originals(program):
                native.append(name)
                specs = [program.result]
                break
            refusals.append(f"{name} draws from its library's generator in a way of its own")
        else:
            reasons.append(f"in Python: {refusals[0]}")
            specs = [specs[0], *_INPUTS]
    return native, reasons


def _is_stock(kind: type) -> bool:
    """It keeps no state, so that nobody can tell an instance from its copy."""
    return qualified_name(kind).startswith(_STOCK)


def _takes_targets(transform: Any) -> bool:
    return str(transform.__class__.__module__).startswith(
        ("fastloader.", "torchvision.transforms.v2")
    )


class MixedPlan:
    """In worker processes the libraries' classes are patched. Elsewhere the dataset is copied."""

    def __init__(self, dataset: Any, workers: int, in_processes: bool, allowed: bool) -> None:
        self._dataset = dataset
        self._workers = workers
        self.is_mixed = False
        self.reasons: list[str] = []
        if not allowed:
            return
        is_patched = in_processes and workers > 0
        try:
            # A worker patches these two libraries, whichever library's transforms it runs.
            require_supported("torch")
            require_supported("torchvision")
            self._search = Search(dataset, everywhere=is_patched)
        except Unsupported as reason:
            self.reasons.append(str(reason))
            return
        usable = found = self._search.transforms
        copied: list[Any] = []
        if not is_patched:
            replaced = set(map(id, self._substituted(copied.append)[1]))
            usable = [t for t in found if id(t) in replaced or is_ours(t)]
        for transform in usable[:_MAX_DESCRIBED]:
            guesses = (_describe(transform, spec) for spec in _INPUTS)
            native, reasons = min(guesses, key=lambda guess: len(guess[1]))
            self.is_mixed |= bool(native)
            self.reasons += [f"in C: {', '.join(native)}"] * bool(native) + reasons
        if not found:
            self.reasons.append(_NOTHING_KNOWN)
        elif len(usable) < len(found):
            self.reasons.append(_NOT_COPIED if workers else _NEVER_ALTERED)
        if self.is_mixed and any(map(_takes_targets, usable)):
            self.reasons.append(_ONE_INPUT)
        if self.is_mixed and not is_patched and not any(map(can_read_lazily, copied)):
            self.reasons.append(_FULL_DECODE)

    def _substituted(self, adapt: Callable[[Any], None]) -> tuple[Any, list[Any]]:
        # Without workers, a script counts on seeing what its own objects do to themselves.
        return self._search.substituted(lambda kind: self._workers > 0 or _is_stock(kind), adapt)

    def dataset_for_threads(self, store: _core.Store | None) -> Any:
        if not self.is_mixed:
            return self._dataset
        return self._substituted(functools.partial(read_lazily, store))[0]
