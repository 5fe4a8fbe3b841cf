"""Makes one of our worker processes fast. All patches here are made in that process alone."""

from __future__ import annotations

import gc
import weakref
from collections.abc import Callable
from typing import Any

from torch.utils.data import get_worker_info

from .._base.frameworks import loaded
from .._base.options import JpegIndex
from .._base.patches import is_foreign, look_again, reading_patch
from .._io.store import jpeg_index_store
from ..datasets._image_dataset import ImageDataset
from ..transforms._lazy_images import context
from ..transforms._lowering import Family, registered_classes
from ..transforms._substitute import call_natively
from .hugging_face.images import patch_image_feature
from .lazy_reading import deferring
from .pillow import patch_open
from .torch.shared_batches import SharedPool
from .torch.worker import patch_resizing, patch_stacking
from .torchvision.worker import patch_torchvision

_MAX_TRANSFORMS = 200
_pool: SharedPool | None = None


class _Sightings:
    """Some datasets build their transforms for each sample, and compiling those never pays."""

    def __init__(self) -> None:
        self._alive: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()
        self._count = 0

    def may_last(self, transform: Any) -> bool:
        if id(transform) in self._alive:
            return True
        self._alive[id(transform)] = transform
        self._count += 1
        return self._count <= _MAX_TRANSFORMS


_sightings = _Sightings()


def _patch_transform(cls: Any) -> None:
    def inherited(self: Any, *inputs: Any, **options: Any) -> Any:
        return super(cls, self).__call__(*inputs, **options)

    original = vars(cls).get("__call__", inherited)

    def call(self: Any, *inputs: Any, **options: Any) -> Any:
        if len(inputs) != 1 or options or not _sightings.may_last(self):
            return original(self, *inputs, **options)
        return call_natively(self, inputs[0], original)

    cls.__call__ = call


def _patch_transforms() -> None:
    for name, (family, _) in registered_classes().items():
        module, title = name.rsplit(".", 1)
        if family is not Family.OURS and not module.startswith("torch."):
            cls = getattr(loaded(module), title, None)
            calls = (vars(base).get("__call__") for base in getattr(cls, "__mro__", ()))
            if isinstance(cls, type) and not any(map(is_foreign, calls)):
                _patch_transform(cls)


class WorkerSetup:
    """A worker_init_fn that calls the user's first, and then leaves alone what that patched."""

    def __init__(
        self, workers: int, jpeg_index: JpegIndex, then: Callable[[int], None] | None
    ) -> None:
        self._workers = workers
        self._jpeg_index = jpeg_index
        self._then = then

    def __call__(self, number: int) -> None:
        global _pool
        assert get_worker_info() is not None, "libraries are patched only in our own processes"
        gc.freeze()  # a full collection would visit, and so copy, every object of the parent
        _pool, store = SharedPool(self._workers), jpeg_index_store(self._jpeg_index)
        type(context).jpeg_index = self._jpeg_index
        if self._then is not None:
            self._then(number)
        look_again()
        _patch_transforms()
        if not reading_patch():
            patch_open(store)
            ImageDataset._decoding = lambda self: deferring(self, store)  # type: ignore[method-assign]
            patch_image_feature(store)
        patch_resizing()
        patch_stacking(_pool)
        patch_torchvision(store, _pool)


def collate_and_pack(collate: Callable[[Any], Any], samples: Any) -> Any:
    assert _pool is not None
    return _pool.pack(collate(samples))
