"""The stand-in for a PIL image's core, whose methods add steps to a trace."""

from __future__ import annotations

import functools
import os
import threading
from collections.abc import Callable, Sequence
from operator import index
from typing import Any, NamedTuple

from PIL import Image, ImageFilter

from ..._base import deferring
from ..._base.recognition import Unsupported
from ...transforms._trace import Trace
from . import memory
from .memory import MODES, RealCore, imaging

# Whatever a step cannot take goes to Pillow, whose result or error then counts.
DECLINED = Unsupported, TypeError, ValueError, OverflowError
SWATCHES = {mode: imaging.new(mode, (1, 1)) for mode in MODES}
_SMOOTH = ImageFilter.SMOOTH.filterargs
# Copying an image out of Pillow pays if Pillow would have worked on one pixel in so many.
_MOST_COPIED_FOR_ONE = 8
_lock = threading.RLock()  # This guards every change of a core in place.


def _renew_lock() -> None:
    global _lock
    _lock = threading.RLock()


os.register_at_fork(after_in_child=_renew_lock)


def _step(call: str) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Makes a method fall back on the real core's, if it raises or returns None."""

    def decorate(method: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(method)
        def defer_or_compute(core: DeferredCore, *arguments: Any) -> Any:
            try:
                result = method(core, *arguments)
            except DECLINED:
                result = None
            if result is not None:
                deferring.ran_in_c(call)
                return result
            real = [it.real(call) if type(it) is DeferredCore else it for it in arguments]
            return getattr(core.real(call), method.__name__)(*real)

        return defer_or_compute

    return decorate


def _on_palette(name: str) -> Callable[..., Any]:
    def change(core: DeferredCore, *arguments: Any) -> Any:
        if core.file is not None:
            core.real()
        with _lock:
            if core.trace is not None:
                core.held = core.held.copy()
            return getattr(core.held, name)(*arguments)

    return change


class _PixelAccess:
    """Stands in for what `Image.load` returns, which is seldom used."""

    __slots__ = "_access", "_core", "_readonly"

    def __init__(self, core: DeferredCore, readonly: int) -> None:
        self._core, self._readonly, self._access = core, readonly, None

    def _open(self) -> Any:
        self._access = self._core.real("Image.load()[x, y]").pixel_access(self._readonly)
        return self._access

    def __getitem__(self, xy: Any) -> Any:
        return (self._open() if self._access is None else self._access)[xy]

    def __setitem__(self, xy: Any, colour: Any) -> None:
        (self._open() if self._access is None else self._access)[xy] = colour

    def __repr__(self) -> str:
        return repr(self._open())


class ConvertedFile(NamedTuple):
    """Stands for a file of a mode that no trace holds, of which only a conversion was asked."""

    converted: Trace
    decode: Callable[[], RealCore]


class DeferredCore:
    """Has the methods of Pillow's `ImagingCore`, and computes its pixels for those with no step.

    It also wraps a real core for the length of a call that may start a trace from that, or that
    may be given a deferred core.

    Attributes:
        trace: The pixels, or None if they are in `file` or in `held`.
        file: The pixels of an image with alpha, for as long as no call has needed the alpha.
        held: A real core with the mode and the palette. While the pixels wait it is a swatch of
            one pixel, which other cores share.
        lease: What keeps this object away from code that needs a real core.
        colour: The one colour of all pixels, if it is known.
    """

    __slots__ = "colour", "file", "held", "lease", "size", "trace"

    def __init__(
        self,
        trace: Trace | None,
        held: RealCore,
        lease: object,
        colour: tuple[int, ...] | None = None,
    ) -> None:
        self.trace, self.held, self.lease, self.colour = trace, held, lease, colour
        self.size: tuple[int, int] = held.size if trace is None else trace.size
        self.file: ConvertedFile | None = None

    def real(self, call: str = "") -> RealCore:
        """Returns the real core. `call` is reported as the cause if that has to be computed."""
        if (file := self.file) is not None:
            decoded = file.decode()
            if call:
                deferring.forced(call)
            with _lock:
                if self.file is file:
                    self.held, self.file = decoded, None
        while (trace := self.trace) is not None:
            swatch, colour = self.held, self.colour
            if colour is not None and swatch.mode != "P":
                core = imaging.fill(swatch.mode, self.size, colour)
            else:
                core = memory.write(trace.compute(True), swatch)
                if call and colour is None:
                    deferring.forced(call)
            with _lock:
                if self.trace is trace and self.held is swatch:
                    self.held, self.trace, self.colour = core, None, None
        return self.held

    def keep(self, pixels: Trace, computed: Trace) -> None:
        """Starts again from the pixels that the trace `computed` gave."""
        with _lock:
            if self.trace is computed:
                self.trace = pixels

    def then(self, trace: Trace, mode: str | None = None) -> DeferredCore:
        """Returns a core with other pixels, and with this one's mode and palette by default."""
        if mode is not None:
            swatch = SWATCHES[mode]
        else:
            swatch = self.held if self.trace is not None else self.held.crop((0, 0, 1, 1))
        return DeferredCore(trace, swatch, self.lease)

    def pending(self) -> Trace:
        """Returns the trace, and raises Unsupported if the pixels are in Pillow's memory."""
        if (trace := self.trace) is None:
            raise Unsupported("the image is real")
        return trace

    def traced(self, work: float | None = None) -> Trace:
        """Returns the trace, or starts one from a copy if Pillow would work on `work` pixels."""
        if (trace := self.trace) is None and deferring.state.fetch is not None:
            width, height = self.size
            if work is None or width * height <= _MOST_COPIED_FOR_ONE * work:
                trace = memory.copy_to_trace(self.held)
        if trace is None:
            raise Unsupported("the image stays with Pillow")
        return trace

    def _with_levels(self) -> Trace:
        if self.mode == "P":
            raise Unsupported("a palette's indices cannot be mixed")
        return self.traced()

    def through_table(self, change: Callable[[RealCore], RealCore]) -> DeferredCore | None:
        """Does what `change` does to a real core, provided that it looks at one value at a time."""
        trace = self.pending()
        changed = change(memory.ramp(self.held))
        if changed.mode not in MODES:
            return None
        if changed.bands > trace.channels:
            trace = trace.grayscale(3)
        swatch = changed.crop((0, 0, 1, 1))
        return DeferredCore(trace.point(memory.table_of(changed)), swatch, self.lease)

    # The rest is the interface of Pillow's core.

    def __getattr__(self, name: str) -> Any:
        return getattr(self.real(f"ImagingCore.{name}"), name)

    @property
    def mode(self) -> str:
        mode: str = self.held.mode
        return mode

    @property
    def bands(self) -> int:
        bands: int = self.held.bands
        return bands

    readonly = 0
    putpalette = _on_palette("putpalette")
    putpalettealpha = _on_palette("putpalettealpha")
    putpalettealphas = _on_palette("putpalettealphas")

    def getpalette(self, *arguments: Any) -> Any:
        return self.held.getpalette(*arguments)

    def getpalettemode(self) -> Any:
        return self.held.getpalettemode()

    def pixel_access(self, readonly: int) -> _PixelAccess:
        return _PixelAccess(self, readonly)

    @_step("Image.copy")
    def copy(self) -> DeferredCore:
        return self.then(self.pending())

    @_step("Image.convert")
    def convert(self, mode: str, dither: int = 0) -> DeferredCore | None:
        if mode not in ("RGB", "L") or index(dither) not in range(4):
            return None
        if (file := self.file) is not None and file.converted.channels == len(mode):
            return self.then(file.converted, mode)
        if self.mode == "P":
            return self.through_table(lambda ramp: ramp.convert(mode))
        trace = self.pending()
        if mode == self.mode:
            return self.then(trace)
        if self.colour is not None and mode == "RGB":
            colour = self.colour * 3
            return DeferredCore(Trace.plain(*self.size, colour), SWATCHES[mode], self.lease, colour)
        return self.then(trace.grayscale(len(mode)), mode)

    @_step("Image.crop")
    def crop(self, box: Sequence[int]) -> DeferredCore:
        left, top, right, bottom = box
        return self.then(self.pending().crop(left, top, right - left, bottom - top))

    @_step("Image.transpose")
    def transpose(self, method: int) -> DeferredCore:
        return self.then(self.pending().transpose(index(method)))

    @_step("Image.resize")
    def resize(self, size: Any, resample: int, box: Any) -> DeferredCore:
        width, height = _integers(size)
        left, top, right, bottom = box = _numbers(box)
        work = width * height + (0 if resample == 0 else (right - left) * (bottom - top))
        return self.then(self.traced(work).resize(width, height, index(resample), box))

    @_step("Image.reduce")
    def reduce(self, factors: Any, box: Any) -> DeferredCore | None:
        if self.mode == "P":
            return None
        across, down = _integers(factors)
        return self.then(self.pending().reduce(across, down, _integers(box)))

    @_step("Image.point")
    def point(self, table: Any, mode: str | None) -> DeferredCore | None:
        if mode not in (None, self.mode):
            return None
        return self.through_table(lambda ramp: ramp.point(table, mode))

    @_step("Image.getchannel")
    def getband(self, band: int) -> DeferredCore | None:
        if self.mode != "RGB" or index(band) not in range(3):
            return None
        return self.then(self.pending().channel(index(band)), "L")

    @_step("Image.split")
    def split(self) -> tuple[DeferredCore, ...]:
        return tuple(self.then(self.pending().channel(band), "L") for band in range(3))

    @_step("Image.histogram")
    def histogram(self, *mask: Any) -> list[int] | None:
        return None if mask else self.pending().histogram()

    @_step("ImageFilter.GaussianBlur")
    def gaussian_blur(self, radii: Any) -> DeferredCore:
        return self.then(self._with_levels().gaussian_blur(*_numbers(radii)))

    @_step("ImageFilter.BoxBlur")
    def box_blur(self, radii: Any) -> DeferredCore:
        return self.then(self._with_levels().box_blur(*_numbers(radii)))

    @_step("Image.filter")
    def filter(self, *kernel: Any) -> DeferredCore | None:
        return self.then(self._with_levels().sharpness(0.0)) if kernel == _SMOOTH else None

    @_step("Image.paste")
    def paste(self, source: Any, box: Any, mask: Any = None) -> bool | None:
        if mask is not None or source is self or self.trace is None:
            return None
        left, top, right, bottom = _integers(box)
        size = right - left, bottom - top
        if type(source) is not DeferredCore:
            colour = memory.levels_of(imaging.fill(self.mode, (1, 1), source))
            patch = Trace.plain(*size, colour)
        elif source.size == size and source.mode == self.mode:
            patch = source.traced()
        else:
            return None
        margins = left, top, self.size[0] - right, self.size[1] - bottom
        with _lock:
            trace = self.pending()
            if self.colour is not None and min(margins) >= 0:
                trace = patch.pad(*margins, self.colour)
            else:
                trace = trace.paste(patch, left, top)
            self.colour, self.trace = None, trace
        return True

    @_step("Image.transform")
    def transform(
        self, box: Any, source: DeferredCore, method: int, data: Any, resample: int, clears: bool
    ) -> bool | None:
        """Fills this core, which `Image.transform` has just made, from `source`."""
        is_linear = method in (Image.Transform.AFFINE, Image.Transform.PERSPECTIVE)
        if self.colour is None or box != (0, 0, *self.size) or not is_linear:
            return None
        fill = (0,) * self.bands if clears else self.colour
        trace = source.traced(self.size[0] * self.size[1])
        trace = trace.transform(*self.size, index(method), _numbers(data), index(resample), fill)
        self.colour, self.trace, self.held = None, trace, source.then(trace).held
        return True

    @_step("Image.transform")
    def transform2(self, *arguments: Any) -> bool | None:
        """This is the name of `transform` before Pillow 10.4."""
        result: bool | None = vars(DeferredCore.transform)["__wrapped__"](self, *arguments)
        return result


def _sequence(values: Any) -> Sequence[Any]:
    """Pillow takes no iterator, and must be given one unused to say so."""
    if type(values) not in (tuple, list):
        raise TypeError
    sequence: Sequence[Any] = values
    return sequence


def _integers(values: Any) -> tuple[int, ...]:
    return tuple(map(index, _sequence(values)))


def _numbers(values: Any) -> tuple[float, ...]:
    """Adding a float first rules out the strings that `float` would parse."""
    return tuple([float(value + 0.0) for value in _sequence(values)])
