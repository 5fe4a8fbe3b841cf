"""Defines Trace: an image whose pixels have not been computed yet."""

from __future__ import annotations

import enum
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import PIL

from .. import _core
from .._base import deferring
from .._base.dtypes import Array, DType
from .._base.recognition import Unsupported
from .._io.images import decode_with_pillow, pixel_limit, pixels_of
from ._interpolation import FILTERS, PILLOW_FILTERS, Dialect, InterpolationMode, interpolation_mode
from ._lowering import ImageType

# Pillow's releases differ in which axis they resize first, and so in rounding.
_core.follow_pillow(*map(int, PIL.__version__.split(".")[:2]))

PAD_MODES = ("constant", "edge", "reflect", "symmetric")  # These are in the order of FlPadMode.
_OPERATORS = ("+", "-", "*", "/")  # These are in the order of csrc/ops/transforms/values.c.
_DTYPES = tuple(DType)
# For each method of Image.transpose, this says whether to flip x, to flip y, and then to swap them.
_TURNS = dict(
    enumerate([(1, 0, 0), (0, 1, 0), (1, 0, 1), (1, 1, 0), (0, 1, 1), (0, 0, 1), (1, 1, 1)])
)
# These map Pillow's constants to FlFilter, and to the count of a map's coefficients.
_RESIZE_FILTERS = {code: FILTERS.index(mode) for code, mode in enumerate(PILLOW_FILTERS)}
_WARP_FILTERS = {code: _RESIZE_FILTERS[code] for code in (0, 2, 3)}
_COEFFICIENTS = {0: 6, 2: 8}
_NEAREST = (InterpolationMode.NEAREST, InterpolationMode.NEAREST_EXACT)

pool = _core.trace_pool
POOLED_BYTES = 512 << 20  # This holds a batch of samples, which are freed together.
pool.keep(POOLED_BYTES)


class Math(enum.IntEnum):
    """Says whose arithmetic a step follows, in the order of FlColorMath."""

    PILLOW = 0
    V1 = 1  # These two are torchvision's, on tensors.
    V2 = 2


class Scaling(enum.IntEnum):
    """Says how levels become fractions. v1 divides by 255; v2 multiplies, and rounds otherwise."""

    UNSCALED = 0
    DIVIDED = 1
    MULTIPLIED = 2


def _choose(choices: dict[Any, Any], key: object) -> Any:
    if key not in choices:
        raise Unsupported(f"there is no native step for the constant {key!r}")
    return choices[key]


class Trace(_core.Trace):
    """Is an immutable image of one or three channels: a source, or a step on other traces.

    A step gives what the library's call of that name gives, bit for bit. Where it would not, and
    for arguments that the library might refuse, it raises Unsupported. Sizes and positions are
    integers.
    """

    __slots__ = ()

    @classmethod
    def open(
        cls,
        data: bytes | bytearray | memoryview | Array,
        mode: str | None = "RGB",
        *,
        exif: bool = False,
        store: _core.Store | None = None,
    ) -> Trace | None:
        """Returns a file's image, or None unless Pillow is sure to read it without an error.

        Args:
            data: The file, which is copied.
            mode: "RGB" or "L" converts as Pillow does, and "labels" gives the stored values of a
                grey or palette file. None means "L" for a grey file and "RGB" for any other.
            exif: Whether to turn the image upright.
            store: The seek index.
        """
        options = mode or "RGB", mode is None, exif, pixel_limit(), store
        return deferring.in_c(cls._open, data, *options)

    @classmethod
    def of_pixels(cls, pixels: Array) -> Trace:
        """Borrows uint8 or float32 values of shape (height, width) or (height, width, channels).

        Nothing may write to them while any trace depends on them.
        """
        try:
            return cls._over(pixels[:, :, None] if pixels.ndim == 2 else pixels)
        except ValueError as error:
            raise Unsupported(str(error)) from None

    @classmethod
    def plain(cls, width: int, height: int, colour: Sequence[int]) -> Trace:
        """Returns an image of one colour, which has a level for each channel."""
        try:
            return cls._plain(width, height, bytes(tuple(colour)))
        except (ValueError, TypeError, OverflowError) as error:
            raise Unsupported(str(error)) from None

    @property
    def size(self) -> tuple[int, int]:
        """The width and the height."""
        return self.width, self.height

    @property
    def dtype(self) -> DType:
        return _DTYPES[self._dtype]

    def steps(self) -> list[str]:
        """Returns the names of the steps that lead here from the source."""
        return [name for name, _ in reversed(self.steps_and_channels(None))]

    def _step(self, name: str, math: int, *args: Any) -> Trace:
        try:
            return self._call(name, math, *args)
        except (ValueError, TypeError, OverflowError) as error:
            raise Unsupported(str(error)) from None

    def _by_channel(self, values: float | Sequence[float]) -> tuple[float, ...]:
        """Returns three numbers, from one for all channels or one for each."""
        values = tuple(values) if isinstance(values, Iterable) else (values,)
        if len(values) not in (1, self.channels):
            raise Unsupported(f"{len(values)} values do not fit {self.channels} channels")
        return values * (3 // len(values))

    def _fill(self, fill: float | Sequence[float]) -> tuple[float, ...]:
        values = self._by_channel(fill[: self.channels] if isinstance(fill, Sequence) else fill)
        if self._dtype == DType.UINT8 and not all(value in range(256) for value in values):
            raise Unsupported(f"the libraries differ in what they make of the colour {fill!r}")
        return values

    def crop(self, left: int, top: int, width: int, height: int) -> Trace:
        """Gives zeros beyond the edges."""
        return self._step("crop", 0, left, top, width, height)

    def pad(
        self,
        left: int,
        top: int,
        right: int,
        bottom: int,
        fill: float | Sequence[float] = 0,
        mode: str = "constant",
        math: Math = Math.PILLOW,
    ) -> Trace:
        if mode not in PAD_MODES:
            raise Unsupported(f"there is no native padding of mode {mode!r}")
        style = PAD_MODES.index(mode), *self._fill(fill)
        return self._step("pad", math, left, top, right, bottom, *style)

    def transpose(self, method: int) -> Trace:
        """Takes one of Pillow's seven constants."""
        return self._step("turn", 0, *_choose(_TURNS, method))

    def resize(
        self, width: int, height: int, resample: int, box: Sequence[float] | None = None
    ) -> Trace:
        """Follows Image.resize without a `reducing_gap`."""
        if self._dtype != DType.UINT8:
            raise Unsupported("Pillow's resize is native only on uint8 images")
        style = Dialect.PILLOW, _choose(_RESIZE_FILTERS, resample), True
        box = (0, 0, self.width, self.height) if box is None else box
        return self._step("resize", 0, height, width, *style, *box)

    def resize_tensor(
        self, width: int, height: int, interpolation: Any, antialias: bool, math: Math
    ) -> Trace:
        """Follows torchvision's resize of a tensor. In floats, it follows the builds for x86."""
        mode = interpolation_mode(interpolation)
        is_fixed_point = math == Math.V2 and self._dtype == DType.UINT8
        blends = mode in (InterpolationMode.BILINEAR, InterpolationMode.BICUBIC)
        if is_fixed_point:
            blends = blends or (mode is InterpolationMode.LANCZOS and antialias)
        else:  # torch mishandles a result that is one pixel wide.
            blends = blends and antialias and width > 1
        if mode not in _NEAREST and not blends:
            raise Unsupported(f"torch's {mode.value} resize of this tensor has no exact step")
        dialect = Dialect.TORCH_UINT8 if is_fixed_point else Dialect.TORCH_FLOAT
        style = dialect, FILTERS.index(mode), antialias
        return self._step("resize", math, height, width, *style, 0, 0, self.width, self.height)

    def reduce(self, factor_x: int, factor_y: int, box: Sequence[int] | None = None) -> Trace:
        left, top, right, bottom = (0, 0, *self.size) if box is None else box
        if left < 0 or top < 0 or right > self.width or bottom > self.height:
            raise Unsupported("the box leaves the image")
        part = self.crop(left, top, right - left, bottom - top)
        return part._step("reduce", 0, factor_x, factor_y)

    def transform(
        self,
        width: int,
        height: int,
        method: int,
        data: Sequence[float],
        resample: int,
        fill: int | Sequence[int] = 0,
    ) -> Trace:
        """Follows Image.transform with the method AFFINE or PERSPECTIVE."""
        count = _choose(_COEFFICIENTS, method)
        style = _choose(_WARP_FILTERS, resample), count == 8, *self._fill(fill)
        return self._step(
            "transform", 0, width, height, *style, *data[:count], *(0, 0)[: 8 - count]
        )

    def paste(self, other: Trace, left: int, top: int) -> Trace:
        """Returns this image with `other` on it, which may overhang its edges."""
        return self._step("paste", 0, left, top, other)

    def erase(
        self, left: int, top: int, width: int, height: int, fill: float | Sequence[float]
    ) -> Trace:
        """Returns this image with a rectangle of one colour on it, which may overhang its edges."""
        return self._step("erase", 0, left, top, width, height, *self._fill(fill))

    def blend(self, other: Trace, alpha: float) -> Trace:
        return self._step("blend", 0, alpha, other)

    def grayscale(self, channels: int, math: Math = Math.PILLOW) -> Trace:
        """Returns the image's grey in each of one or three channels."""
        return self._step("grayscale", math, channels)

    def channel(self, index: int) -> Trace:
        return self._step("channel", 0, index)

    def permute_channels(self, first: int, second: int, third: int) -> Trace:
        return self._step("permute_channels", 0, first, second, third)

    def merge(self, green: Trace, blue: Trace) -> Trace:
        """Returns three channels, of which this image is the red one."""
        return self._step("merge", 0, green, blue)

    def point(self, table: bytes) -> Trace:
        """Takes 256 levels for all channels, or for each."""
        return self._step("point", 0, table)

    def brightness(self, factor: float, math: Math = Math.PILLOW) -> Trace:
        return self._step("brightness", math, factor)

    def contrast(self, factor: float, math: Math = Math.PILLOW) -> Trace:
        return self._step("contrast", math, factor)

    def saturation(self, factor: float, math: Math = Math.PILLOW) -> Trace:
        return self._step("saturation", math, factor)

    def sharpness(self, factor: float, math: Math = Math.PILLOW) -> Trace:
        return self._step("sharpness", math, factor)

    def hue(self, shift: float, math: Math = Math.PILLOW) -> Trace:
        return self._step("hue", math, shift)

    def posterize(self, bits: int) -> Trace:
        return self._step("posterize", 0, bits)

    def solarize(self, threshold: float, math: Math = Math.PILLOW) -> Trace:
        return self._step("solarize", math, threshold)

    def invert(self) -> Trace:
        return self._step("invert", 0)

    def autocontrast(self, math: Math = Math.PILLOW) -> Trace:
        return self._step("autocontrast", math)

    def equalize(self) -> Trace:
        return self._step("equalize", 0)

    def gaussian_blur(self, radius_x: float, radius_y: float) -> Trace:
        """Follows Pillow's filter, which is not torchvision's."""
        return self._step("pillow_blur", 0, radius_x, radius_y, False)

    def box_blur(self, radius_x: float, radius_y: float) -> Trace:
        return self._step("pillow_blur", 0, radius_x, radius_y, True)

    def to_float(self, dtype: DType = DType.FLOAT32, scaling: Scaling = Scaling.UNSCALED) -> Trace:
        if dtype == DType.UINT8:
            raise Unsupported("uint8 is not a floating-point type")
        return self._step("to_float", 0, _DTYPES[dtype], scaling)

    def to_uint8(self, scaled: bool) -> Trace:
        """With `scaled`, it takes 1.0 to 255 as torchvision does."""
        return self._step("to_uint8", 0, scaled)

    def normalize(self, mean: float | Sequence[float], std: float | Sequence[float]) -> Trace:
        return self._step("normalize", 0, *self._by_channel(mean), *self._by_channel(std))

    def arithmetic(self, operator: str, operand: float | Sequence[float]) -> Trace:
        """Applies one of "+", "-", "*" and "/" to float32 values."""
        return self._step("arithmetic", 0, _OPERATORS.index(operator), *self._by_channel(operand))

    def look_up(self, table: Array) -> Trace:
        """Turns levels into the float32 values of a table: 256 for all channels, or for each."""
        return self._step("look_up", 0, np.asarray(table, np.float32).tobytes())

    def compute(self, interleaved: bool = False) -> Array:
        """Returns a new array (channels, height, width), or with the channels last."""
        dtype, shape = self.dtype, (self.height, self.width)
        shape3 = (*shape, self.channels) if interleaved else (self.channels, *shape)
        array = pool.empty(shape3, dtype.storage)
        self.compute_into(array.transpose(2, 0, 1) if interleaved else array, is_read_next=True)
        return dtype.mark(array)

    def compute_into(self, array: Array, is_read_next: bool = False) -> None:
        """Writes the pixels to an array (channels, height, width) with any strides.

        Floats go to any float type, where uint16 stands for bfloat16. Levels go to uint8, int32 or
        int64, or to RGBX memory given as four channels. Unless `is_read_next`, they are written
        past the processor's cache.
        """
        deferring.in_c(self._write, array, is_read_next)

    def keep(self) -> Trace:
        """Computes and keeps the pixels, and those of the last trace before it that is alive."""
        deferring.in_c(self._keep)
        return self

    def histogram(self) -> list[int]:
        """Returns 256 counts for each channel. It keeps the pixels for the steps that follow."""
        return deferring.in_c(self._histogram)

    @staticmethod
    def _decode_declined(data: bytes, mode: str, exif: int) -> Array:
        """C calls this for a file in which it has met damage that Pillow passes over."""
        with deferring.suspended():
            image = decode_with_pillow(data, bool(exif))
            return pixels_of(image if mode == "labels" else image.convert(mode))


class Traced(NamedTuple):
    """Holds a trace, with what else an image of another library has."""

    trace: Trace
    kind: ImageType
    info: dict[Any, Any] | None = None  # Only PIL images have one.
    interleaved: bool = False  # It says that a tensor has the channels of a pixel together.


# Adapters fill these. A reader takes an object of its class or a subclass, and returns None unless
# that is deferred. A deferrer makes such an object.
READERS: dict[type, Callable[[Any], Traced | None]] = {}
DEFERRERS: dict[ImageType, Callable[[Traced], Any]] = {}
