"""Takes the trace of a PIL image, and makes a PIL image of a trace."""

from __future__ import annotations

from PIL import Image

from ..._base.recognition import Unsupported
from ...transforms._trace import Trace
from .access import lease, stored_core
from .core import SWATCHES, DeferredCore
from .memory import copy_to_trace


def loaded_core(image: Image.Image) -> DeferredCore:
    """Loads an image as Pillow's methods do first, and returns its core, wrapped if it is real."""
    image.load()
    core = stored_core(image)
    return core if type(core) is DeferredCore else DeferredCore(None, core, lease())


def deferred_trace(image: Image.Image) -> Trace | None:
    """Loads an image, and returns its trace, or None if its pixels are in Pillow's memory."""
    image.load()
    core = stored_core(image)
    return core.trace if type(core) is DeferredCore else None


def trace_of(image: Image.Image) -> Trace | None:
    """Loads an image, and returns its trace or else that of a copy of its pixels.

    It returns None unless the mode is "RGB", "L" or "P". The trace of the last holds indices.
    """
    core = loaded_core(image)
    try:
        return core.trace or copy_to_trace(core.held)
    except Unsupported:
        return None


def image_of(trace: Trace) -> Image.Image:
    image, mode = Image.Image(), "RGB" if trace.channels == 3 else "L"
    image.im = core = DeferredCore(trace, SWATCHES[mode], lease())  # type: ignore[assignment]
    image._mode, image._size = mode, core.size
    return image
