"""Stands between a PIL image and its core, so that only Pillow's own methods see a deferred one."""

from __future__ import annotations

import os
import sys
import threading
import weakref
from collections.abc import Callable
from typing import Any

from PIL import Image, ImageFile, ImageOps

from ..._base import deferring
from .core import DeferredCore
from .memory import REAL_CORE

# These functions call nothing but methods of the cores that they read.
_TRUSTED = {
    **dict.fromkeys(("load", "copy", "_copy", "convert", "crop", "transpose"), vars(Image)),
    **dict.fromkeys(("thumbnail", "point", "split", "getchannel", "getpalette"), vars(Image)),
    **dict.fromkeys(("resize", "reduce", "__transformer", "paste", "histogram"), vars(Image)),
    "isImageType": vars(Image),
    "load_prepare": vars(ImageFile),
    "exif_transpose": vars(ImageOps),
}
# These get a real core wrapped, since they pass one core to another or may start a trace.
_WRAPPING = frozenset(("resize", "__transformer", "paste", "histogram"))


def _read_attribute(image: Image.Image) -> Any:
    try:
        return vars(image)["im"]
    except KeyError:
        raise AttributeError(f"{type(image).__name__!r} object has no attribute 'im'") from None


def _write_attribute(image: Image.Image, core: Any) -> None:
    vars(image)["im"] = core


# Before Pillow 11, `im` is a plain attribute.
_OWN: Any = vars(Image.Image).get("im")
stored_core: Callable[[Image.Image], Any] = _OWN.fget if _OWN else _read_attribute
_store: Callable[[Image.Image, Any], None] = _OWN.fset if _OWN else _write_attribute


def peek_core(image: Image.Image) -> Any:
    """Is like `stored_core`, but does not raise for an image that is closed or not loaded."""
    return vars(image).get("_im" if _OWN else "im")


def _core_for_caller(image: Image.Image) -> Any:
    core = stored_core(image)
    caller = sys._getframe(1)
    name = caller.f_code.co_name
    is_trusted = _TRUSTED.get(name) is caller.f_globals
    if type(core) is DeferredCore:
        if is_trusted and (core.trace is not None or core.file is not None):
            return core
        module = caller.f_globals.get("__name__", "")
        is_pillows = module.startswith("PIL.")
        core = core.real(f"{module[4:]}.{name}" if is_pillows else "Image.im")
        _store(image, core)
    if is_trusted and name in _WRAPPING and type(core) is REAL_CORE:
        return DeferredCore(None, core, lease())
    return core


def _set_core(image: Image.Image, core: Any) -> None:
    _store(image, core)
    if type(core) is DeferredCore:
        deferring.track(image, _make_real)


def _make_real(images: list[Image.Image]) -> None:
    """A dataset that keeps an image means to have it decoded only once."""
    for image in images:
        if type(core := peek_core(image)) is DeferredCore:
            _store(image, core.real())


class _Lease:
    """Keeps our `Image.im` in place. Each deferred core holds it, and so does a fetch."""

    lock = threading.RLock()
    current: Callable[[], _Lease | None] = staticmethod(lambda: None)

    def __init__(self) -> None:
        _Lease.current = weakref.ref(self)
        Image.Image.im = property(_core_for_caller, _set_core)  # type: ignore[assignment,method-assign]
        weakref.finalize(self, _Lease.restore).atexit = False

    @staticmethod
    def restore() -> None:
        with _Lease.lock:
            if _Lease.current() is not None:
                return  # Another thread has taken a new lease.
            if _OWN is not None:
                Image.Image.im = _OWN  # type: ignore[method-assign]
            elif "im" in vars(Image.Image):
                del Image.Image.im


os.register_at_fork(after_in_child=lambda: setattr(_Lease, "lock", threading.RLock()))


def lease() -> object:
    """Returns what a deferred core must hold. Pillow is as it was once nothing holds that."""
    held, fetch = _Lease.current(), deferring.state.fetch
    if fetch is not None and id(held) in fetch.tracked:
        return held
    with _Lease.lock:
        held = _Lease.current() or _Lease()
    deferring.hold(held)  # Changing a class for each sample would be slow.
    return held
