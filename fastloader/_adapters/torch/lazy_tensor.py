"""What torchvision's decode_image returns in our workers: a tensor that is decoded when touched."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Callable
from typing import Any

import torch
from torch.utils._pytree import tree_map

from ...transforms._lazy_images import Encoded

_METADATA = {
    *(getattr(torch.Tensor, name).__get__ for name in ("shape", "dtype", "ndim", "device")),
    torch.Tensor.size,
    torch.Tensor.dim,
}


class LazyTensor(torch.Tensor):
    """It has no memory, so code that gets past both of torch's hooks fails and never misreads."""

    @staticmethod
    def __new__(cls, encoded: Encoded, decode: Callable[[], torch.Tensor]) -> Any:
        channels, height, width = encoded.decoding.channels, encoded.height, encoded.width
        tensor = torch.Tensor._make_wrapper_subclass(
            cls, (channels, height, width), (1, width * channels, channels), dtype=torch.uint8
        )
        # Code that reads memory without asking, as to_dlpack does, then raises and does not crash.
        if forbid_reading := getattr(torch._C, "_set_throw_on_mutable_data_ptr", None):
            forbid_reading(tensor)
        vars(tensor).update(_fastloader_encoded=encoded, _decode=decode, _lock=threading.RLock())
        return tensor

    def __init__(self, encoded: Encoded, decode: Callable[[], torch.Tensor]) -> None:
        pass

    def as_subclass(self, cls: Any) -> Any:
        return _become_real(self).as_subclass(cls)

    @classmethod
    def __torch_function__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func in _METADATA:
            with torch._C.DisableTorchFunctionSubclass():
                return func(*args, **(kwargs or {}))
        args, kwargs = tree_map(
            lambda item: _become_real(item) if isinstance(item, cls) else item,
            (args, kwargs or {}),
        )
        return func(*args, **kwargs)

    @classmethod
    def __torch_dispatch__(  # type: ignore[override]
        cls, func: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        args, kwargs = tree_map(
            lambda item: _pixels(item) if isinstance(item, cls) else item, (args, kwargs or {})
        )
        return func(*args, **kwargs)


# These are not methods, since another thread may change the tensor's class at any moment.


def _pixels(tensor: torch.Tensor) -> torch.Tensor:
    attributes = vars(tensor)
    if (lock := attributes.get("_lock")) is None:
        return tensor
    with lock:
        if attributes.pop("_fastloader_encoded", None):
            with torch.inference_mode(False):
                attributes["_decoded"] = attributes.pop("_decode")()
    pixels: torch.Tensor = attributes["_decoded"]
    return pixels


def _become_real(tensor: torch.Tensor) -> torch.Tensor:
    attributes = vars(tensor)
    with attributes.get("_lock") or contextlib.nullcontext():
        if not isinstance(tensor, LazyTensor):
            return tensor
        pixels = _pixels(tensor)
        real = pixels.detach()
        vars(real).update({k: v for k, v in attributes.items() if k not in ("_decoded", "_lock")})
        # Fails if torch holds the object too. It then stays a stand-in for the same memory.
        with contextlib.suppress(RuntimeError):
            torch.utils.swap_tensors(tensor, real)  # type: ignore[no-untyped-call]
            return tensor
        return pixels
