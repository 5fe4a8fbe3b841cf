"""Runs a program on one sample: adds its steps to a trace, and computes that unless it may wait."""

from __future__ import annotations

import copy
import functools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import numpy as np
from PIL import Image

from .. import _core
from .._base import deferring
from .._base.dtypes import Array, Bfloat16Bits, DType, native_dtype, widen
from .._base.frameworks import from_tensor, is_tensor, loaded, to_tensor
from .._base.recognition import Unsupported
from .._io.images import Decoding, pixel_limit, pixels_of
from ._generators import States, drawing
from ._lowering import ImageType, Program, SampleSpec
from ._trace import DEFERRERS, READERS, Trace, Traced, pool
from ._traits import info_after, infos_after

if TYPE_CHECKING:
    from .._core import _Record

Result = TypeVar("Result")
_Info = dict[Any, Any]
_Views = tuple[list[Trace], Sequence[_Info | None]]
# This holds the randomness before a call's draws, and the region of the input that they need.
_Plan = tuple[int | States, tuple[int, int, int, int]]
_MIN_PIXELS_TO_CROP = 1 << 18


class Planar(np.ndarray[Any, Any]):
    """Stands in for a tensor, (channels, height, width), in a program that has no torch."""


def make_recipe(
    program: Program, decoding: Decoding | None = None, jpeg_index: _core.Store | None = None
) -> _core.Recipe:
    decoding = decoding or Decoding()
    return _core.Recipe(
        program.root,
        decoding.mode,
        decoding.exif,
        decoding.draft,
        pixel_limit(),
        jpeg_index,
        decoding.scales_16_bit,
    )


def _tensor_kind(tensor: Any) -> ImageType:
    tv_tensors = loaded("torchvision.tv_tensors")
    if tensor.is_cpu and not tensor.requires_grad and tensor.ndim == 3:
        if type(tensor) is loaded("torch").Tensor:
            return ImageType.TENSOR
        if tv_tensors is not None and type(tensor) is tv_tensors.Image:
            return ImageType.IMAGE
    raise Unsupported("only a plain CPU tensor of shape (channels, height, width) is native")


class Input(NamedTuple):
    """Holds an image that C can take."""

    spec: SampleSpec
    shape: tuple[int, int, int]  # The axes are height, width and channels.
    image: Any  # This is a trace, a PIL image, or pixels of that shape.
    info: _Info | None = None
    is_interleaved: bool = False  # It is a tensor in which the channels of a pixel lie together.


_cached_spec = functools.cache(SampleSpec)


def dtype_of(pixels: Array) -> DType | None:
    return DType.BFLOAT16 if isinstance(pixels, Bfloat16Bits) else native_dtype(pixels.dtype)


def _pixel_input(kind: ImageType, pixels: Array) -> Input:
    dtype = dtype_of(pixels)
    height, width, channels = pixels.shape
    if dtype is None or channels not in (1, 3) or pixels.size == 0:
        raise Unsupported(f"a {pixels.dtype} image with {channels} channels is not native")
    pixels = pixels if dtype is DType.UINT8 else widen(pixels)
    spec = _cached_spec(kind, channels, dtype)
    is_interleaved = spec.on_tensor and channels > 1 and pixels.strides[2] < pixels.strides[1]
    return Input(spec, (height, width, channels), pixels, None, is_interleaved)


def _pillow_input(image: Image.Image) -> Input:
    if image.mode not in ("RGB", "L") or 0 in image.size:
        raise Unsupported(f'images of mode {image.mode} are not native; convert them to "RGB"')
    spec = _cached_spec(ImageType.PIL, len(image.mode), DType.UINT8)
    return Input(spec, (image.height, image.width, spec.channels), image, image.info)


def read_input(image: Any) -> Input:
    for cls, read in READERS.items():
        if isinstance(image, cls) and (traced := read(image)):
            trace, kind, info, interleaved = traced
            spec = _cached_spec(kind, trace.channels, trace.dtype)
            shape = trace.height, trace.width, trace.channels
            return Input(spec, shape, trace, info, interleaved and trace.channels > 1)
    if isinstance(image, Image.Image):
        return _pillow_input(image)
    if is_tensor(image):
        return _pixel_input(_tensor_kind(image), from_tensor(image).transpose(1, 2, 0))
    if isinstance(image, Planar | Bfloat16Bits) and image.ndim == 3:
        return _pixel_input(ImageType.TENSOR, image.transpose(1, 2, 0))
    if isinstance(image, np.ndarray) and image.ndim in (2, 3) and image.dtype == np.uint8:
        return _pixel_input(ImageType.ARRAY, pixels_of(image))
    raise Unsupported(f"{type(image).__name__} is not an image that it takes")


def run_record(record: _Record, result: SampleSpec) -> list[Array] | None:
    """Returns one array for each output, or None if the codecs decline the file."""
    outputs = result.outputs()
    batch = _core.Batch(pool, tuple(output.for_engine() for output in outputs), [record])
    if deferring.in_c(batch.run):
        return [output.dtype.mark(batch.ragged(k)[0]) for k, output in enumerate(outputs)]
    for _, error in batch.failures():
        raise error or RuntimeError("the sample failed")
    return None


def wrap_image(pixels: Array, spec: SampleSpec) -> Any:
    """Returns a result in the type that the original transforms would have given."""
    if not spec.on_tensor:
        pixels = pixels[:, :, 0] if spec.channels == 1 else pixels
        if spec.kind is not ImageType.PIL:
            return pixels
        image = Image.fromarray(pixels)
        return image.copy() if image.readonly else image
    if loaded("torch") is None:
        return pixels if isinstance(pixels, Bfloat16Bits) else pixels.view(Planar)
    tv_tensors = loaded("torchvision.tv_tensors")
    tensor = to_tensor(pixels)
    return (
        tensor.as_subclass(tv_tensors.Image)
        if spec.kind is ImageType.IMAGE and tv_tensors
        else tensor
    )


def _is_slow_to_read(image: Any) -> bool:
    return isinstance(image, Image.Image) and image.width * image.height > _MIN_PIXELS_TO_CROP


def _pixels_within(given: Input, region: tuple[int, int, int, int]) -> Array:
    """Returns the image's pixels, of which only those in `region` may be read."""
    image, (x, y, width, height) = given.image, region
    if isinstance(image, Trace):
        pixels = np.empty(given.shape, np.uint8 if image.dtype is DType.UINT8 else np.float32)
        part = pixels[y : y + height, x : x + width].transpose(2, 0, 1)
        image.crop(x, y, width, height).compute_into(part, is_read_next=True)
    elif _is_slow_to_read(image) and 2 * width * height < image.width * image.height:
        pixels = np.empty(given.shape, np.uint8)
        pixels[y : y + height, x : x + width] = pixels_of(image.crop((x, y, x + width, y + height)))
    else:
        pixels = pixels_of(image)
    return pixels


class UnchangedError(Unsupported):
    """The draws leave a PIL image as it is, and only the original knows whether it then copies it.

    The generators have not moved.
    """


class Compiled:
    """Runs a program on inputs of the spec for which it was lowered.

    Each call advances the libraries' generators as the original transforms would.
    """

    def __init__(
        self, program: Program, interleaved: bool = False, stands_in: bool = False
    ) -> None:
        """With `interleaved`, the tensors that it gives have the channels of a pixel together.

        With `stands_in`, the caller has the original transforms, and UnchangedError asks for them.
        """
        self._program = program
        self._interleaved, self._is_exact = interleaved, program.draws_exactly
        self._recipe = make_recipe(program)
        self._gives_pil = any(view.kind is ImageType.PIL for view in program.result.images)
        self._declines_unchanged = stands_in and self._gives_pil and not program.is_ours

    def _drawing(self, draw: Callable[[int | States], Result]) -> Result:
        return drawing(self._program.generators, self._is_exact, self._program.is_ours, draw)

    def _plan(self, given: Input, random: int | States, boxes: Array | None = None) -> _Plan:
        before, is_float = copy.copy(random), given.spec.dtype is not DType.UINT8
        return before, self._recipe.draw(random, given.shape, is_float, False, boxes, False)

    def with_annotations(
        self, given: Input, mask: Array | None, boxes: Array | None
    ) -> list[Array]:
        """Returns an array for each of the result's outputs."""
        random, region = self._drawing(lambda random: self._plan(given, random, boxes))
        record = self._recipe, random, _pixels_within(given, region), mask, boxes
        arrays = run_record(record, self._program.result)
        assert arrays is not None, "pixels are never declined"
        return arrays

    def _views(self, given: Input, source: Trace, random: int | States) -> _Views:
        info = given.info or {}
        before = copy.copy(random) if self._gives_pil and "transparency" in info else None
        views = source.draw(self._recipe, random)
        if not self._gives_pil:
            return views, [None] * len(views)
        steps = [view.steps_and_channels(source) for view in views]
        if self._declines_unchanged and not steps[0]:
            raise UnchangedError
        if before is None:
            return views, [info_after(of_view, info) for of_view in steps]
        drawn, ends = self._recipe.draw(before, given.shape, False, False, None, True)
        return views, infos_after(drawn, ends, info)

    def _views_of_large(self, given: Input) -> _Views:
        """Draws first, so that only the pixels that the result depends on are fetched."""

        def plan(random: int | States) -> _Plan:
            blank = Trace.plain(given.image.width, given.image.height, (0,) * given.spec.channels)
            self._views(given, blank, copy.copy(random))  # This may decline.
            return self._plan(given, random)

        random, region = self._drawing(plan)
        return self._views(given, Trace.of_pixels(_pixels_within(given, region)), random)

    def __call__(self, given: Input) -> Any:
        image, result = given.image, self._program.result
        if type(image) is not Trace and _is_slow_to_read(image):
            views, infos = self._views_of_large(given)
        else:
            source = image if type(image) is Trace else Trace.of_pixels(pixels_of(image))
            views, infos = self._drawing(functools.partial(self._views, given, source))
        # The caller may still write to its array or tensor, which the trace only borrows.
        may_wait = deferring.state.fetch is not None and not isinstance(image, np.ndarray)
        if result.views:
            finish = functools.partial(self._finish, may_wait)
            return result.container(list(map(finish, views, result.views, infos)))
        return self._finish(may_wait, views[0], result, infos[0])

    def _finish(self, may_wait: bool, trace: Trace, spec: SampleSpec, info: _Info | None) -> Any:
        if may_wait and (defer := DEFERRERS.get(spec.kind)):
            return defer(Traced(trace, spec.kind, info, self._interleaved))
        pixels = trace.compute(interleaved=self._interleaved or not spec.on_tensor)
        is_turned = self._interleaved and spec.on_tensor
        image = wrap_image(pixels.transpose(2, 0, 1) if is_turned else pixels, spec)
        if spec.kind is ImageType.PIL:
            image.info = info
        return image
