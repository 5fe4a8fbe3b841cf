"""Makes one of our worker processes fast. All patches here are made in that process alone."""

from __future__ import annotations

import functools
import gc
import io
import os
import weakref
from collections.abc import Callable
from typing import Any

import torch
from PIL import Image
from torch.utils.data import get_worker_info
from torch.utils.data._utils import collate as torch_collate

from .. import _core
from .._base.dtypes import DType, native_dtype
from .._base.frameworks import from_tensor, loaded
from .._base.options import JpegIndex
from .._base.patches import collating_patch, is_foreign, look_again, reading_patch
from .._io.images import Decoding
from .._io.store import jpeg_index_store
from ..datasets._image_dataset import ImageDataset
from ..transforms._lazy_images import JPEG_START, check_jpeg, context, open_lazy
from ..transforms._lowering import Family, registered_classes
from ..transforms._mixing import MixKind
from ..transforms._substitute import call_natively
from .hugging_face.images import patch_image_feature
from .lazy_reading import deferring
from .torch.lazy_tensor import LazyTensor
from .torch.shared_batches import SharedPool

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


def _has_foreign_call(cls: type) -> bool:
    return is_foreign(vars(cls).get("__call__"))


def _patch_transforms() -> None:
    for name, (family, _) in registered_classes().items():
        module, title = name.rsplit(".", 1)
        if family is not Family.OURS and not module.startswith("torch."):
            cls = getattr(loaded(module), title, None)
            if isinstance(cls, type) and not any(map(_has_foreign_call, cls.__mro__)):
                _patch_transform(cls)


def _read_jpeg(source: Any) -> bytes | None:
    if type(source) in (io.BufferedReader, io.BytesIO) and source.seekable():
        source.seek(0)
        data: bytes = source.read(len(JPEG_START))
        source.seek(0)
        return source.read() if data == JPEG_START else None
    if isinstance(source, str | os.PathLike) and os.path.isfile(source):
        with open(source, "rb", buffering=0) as file:
            return (
                file.read() if os.pread(file.fileno(), len(JPEG_START), 0) == JPEG_START else None
            )
    return None


def _patch_pillow(store: _core.Store | None) -> None:
    original = Image.open

    @functools.wraps(original)
    def open_lazily(fp: Any, mode: Any = "r", formats: Any = None) -> Any:
        data = _read_jpeg(fp) if mode == "r" and formats is None else None
        if data and (encoded := check_jpeg(data, store)):
            if isinstance(fp, io.IOBase):
                return open_lazy(encoded, "", fp)
            return open_lazy(encoded, os.fspath(fp))
        return original(fp, mode, formats)

    Image.open = open_lazily
    ImageDataset._decoding = lambda self: deferring(self, store)  # type: ignore[method-assign]
    patch_image_feature(store)


def _patch_decoder(name: str, store: _core.Store | None) -> None:
    """At the operator, since scripts hold the Python function under a name of their own."""
    original: Any = getattr(torch.ops.image, name, None)
    modes = loaded("torchvision.io").ImageReadMode

    def decode(data: Any, mode: int, exif: bool = False) -> Any:
        is_bytes = type(data) is torch.Tensor and data.dtype is torch.uint8 and data.ndim == 1
        encoded = check_jpeg(data.numpy().tobytes(), store) if is_bytes and not exif else None
        if encoded and mode == modes.RGB.value:
            encoded = encoded._replace(decoding=Decoding("RGB"))
        elif encoded and mode != modes.UNCHANGED.value:
            encoded = None
        if encoded is None:
            return original(data, mode, exif)
        return LazyTensor(encoded, functools.partial(_decode_bytes, original, encoded.data, mode))

    if original is not None and not is_foreign(original):
        setattr(torch.ops.image, name, decode)


def _decode_bytes(decode: Callable[..., Any], data: bytes, mode: int) -> Any:
    return decode(torch.frombuffer(bytearray(data), dtype=torch.uint8), mode, False)


def _patch_resizing() -> None:
    """The memory of a native transform's result cannot grow, so the tensor moves out of it."""
    original: Any = torch.Tensor.resize_

    def resize_(self: torch.Tensor, *size: Any, **options: Any) -> Any:
        if type(self) is not LazyTensor and self.layout is torch.strided and self.is_cpu:
            storage: Any = self.untyped_storage()
            offset = self.storage_offset()
            if not storage.resizable():
                grown = original(torch.empty(0, device="meta"), *size, **options)
                if (offset + grown.numel()) * self.element_size() > storage.nbytes():
                    self.set_(storage.clone(), offset, self.shape, self.stride())
        return original(self, *size, **options)

    torch.Tensor.resize_ = resize_  # type: ignore[assignment, method-assign]


def _stack_interleaved(batch: Any, out: torch.Tensor) -> bool:
    """torch takes three times as long for images whose channels lie together. False for others."""
    if out.ndim != 4 or batch[0].stride(0) != 1 or native_dtype(out.dtype) is None:
        return False
    plain = torch.Tensor, getattr(loaded("torchvision.tv_tensors"), "Image", None)
    if any(type(image) not in plain for image in batch):
        return False
    with torch._C.DisableTorchFunctionSubclass():
        like = out.dtype, out.shape[1:], False
        if any((image.dtype, image.shape, image.requires_grad) != like for image in batch):
            return False
        return _core.stack(tuple(map(from_tensor, batch)), from_tensor(out))


def _patch_stacking(pool: SharedPool) -> None:
    original = torch_collate.collate_tensor_fn

    def stack(batch: Any, *, collate_fn_map: Any = None) -> Any:
        first = batch[0]
        if (
            first.is_nested
            or first.layout is not torch.strided
            or first.is_quantized
            or not first.is_cpu
        ):
            return original(batch, collate_fn_map=collate_fn_map)
        out = pool.empty((len(batch), *first.shape), first.dtype)
        return out if _stack_interleaved(batch, out) else torch.stack(batch, 0, out=out)

    if torch_collate.default_collate_fn_map[torch.Tensor] is original and not collating_patch():
        torch_collate.default_collate_fn_map[torch.Tensor] = stack


def _patch_mixer(cls: Any, pool: SharedPool) -> None:
    """The original draws and mixes the labels. Its arithmetic on images makes three new batches."""
    original = cls.transform

    def transform(self: Any, images: Any, params: dict[str, Any]) -> Any:
        is_batch = type(images) is torch.Tensor and images.ndim == 4 and images.is_cpu
        dtype = native_dtype(images.dtype) if is_batch and not images.requires_grad else None
        if (
            dtype in (None, DType.UINT8)
            or len(images) != params["batch_size"]
            or not images.is_contiguous()
        ):
            return original(self, images, params)
        assert dtype is not None
        left, top, right, bottom = params.get("box", (0, 0, 0, 0))
        kind = MixKind.PATCH if "box" in params else MixKind.BLEND
        mixed = pool.empty(images.shape, images.dtype).copy_(images)
        how = kind, params.get("lam", 1.0), (left, top, right - left, bottom - top)
        _core.mix(from_tensor(mixed), dtype, False, how)
        return mixed

    cls.transform = transform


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
            _patch_pillow(store)
        _patch_resizing()
        _patch_stacking(_pool)
        if loaded("torchvision.io"):
            _patch_decoder("decode_image", store)
            _patch_decoder("decode_jpeg", store)
        for name in "MixUp", "CutMix":
            cls: Any = getattr(loaded("torchvision.transforms.v2"), name, None)
            if hasattr(cls, "transform") and not is_foreign(cls.transform):
                _patch_mixer(cls, _pool)


def collate_and_pack(collate: Callable[[Any], Any], samples: Any) -> Any:
    assert _pool is not None
    return _pool.pack(collate(samples))
