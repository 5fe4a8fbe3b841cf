"""Runs a program on one sample: adds its steps to a trace, and computes that unless it may wait."""

from __future__ import annotations

import copy
import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from PIL import Image

from .. import _core
from .._base import deferring
from .._base.dtypes import Array, Bfloat16Bits, DType, native_dtype, widen
from .._base.frameworks import from_tensor, is_tensor, loaded, to_tensor
from .._base.recognition import Unsupported
from .._io.images import Decoding, pixel_limit, pixels_of
from ._generators import States, randomness
from ._lowering import ImageType, Program, SampleSpec
from ._trace import DEFERRERS, READERS, Trace, Traced, pool
from ._traits import drops_info, infos_after

if TYPE_CHECKING:
    from .._core import _Record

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
    info: dict[Any, Any] | None = None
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
        self._interleaved = interleaved
        self._recipe = make_recipe(program)
        self._gives_pil = any(view.kind is ImageType.PIL for view in program.result.images)
        self._declines_unchanged = stands_in and self._gives_pil and not program.is_ours

    def _randomness(self, advance: Callable[[States], object]) -> int | States:
        program = self._program
        return randomness(program.generators, program.draws_exactly, program.is_ours, advance)

    def _needed_pixels(self, given: Input, boxes: Array | None) -> tuple[Array, int | States]:
        """Draws first, so that only the pixels that the result depends on are fetched."""
        is_float = given.spec.dtype is not DType.UINT8

        def draw(random: int | States) -> Any:
            return self._recipe.draw(random, given.shape, is_float, False, boxes, False)

        random = self._randomness(draw)
        return _pixels_within(given, draw(copy.copy(random))), random

    def with_annotations(
        self, given: Input, mask: Array | None, boxes: Array | None
    ) -> list[Array]:
        """Returns an array for each of the result's outputs."""
        pixels, random = self._needed_pixels(given, boxes)
        arrays = run_record((self._recipe, random, pixels, mask, boxes), self._program.result)
        assert arrays is not None, "pixels are never declined"
        return arrays

    def _draw(self, given: Input) -> tuple[Trace, list[Trace], int | States]:
        """Returns the input's trace, each view's, and the randomness that they were drawn from."""
        image = given.image
        if is_large := _is_slow_to_read(image):
            source = Trace.plain(image.width, image.height, (0,) * given.spec.channels)
        else:
            source = image if isinstance(image, Trace) else Trace.of_pixels(pixels_of(image))
        views: list[Trace] = []

        def draw(random: int | States) -> None:
            views.extend(source.draw(self._recipe, random))
            if self._declines_unchanged and not views[0].steps_and_channels(source):
                raise UnchangedError

        random = self._randomness(draw)
        if not views:
            draw(copy.copy(random))
        if is_large:
            region = self._recipe.draw(copy.copy(random), given.shape, False, False, None, False)
            source = Trace.of_pixels(_pixels_within(given, region))
            views = source.draw(self._recipe, copy.copy(random))
        return source, views, random

    def _infos(
        self, given: Input, source: Trace, views: list[Trace], random: int | States
    ) -> list[dict[Any, Any]]:
        if not self._gives_pil or not given.info:
            return [{} for _ in views]
        if "transparency" not in given.info:
            return [{} if drops_info(view, source) else given.info.copy() for view in views]
        steps, ends = self._recipe.draw(random, given.shape, False, False, None, True)
        return infos_after(steps, ends, given.info)

    def __call__(self, given: Input) -> Any:
        source, views, random = self._draw(given)
        infos, result = self._infos(given, source, views, random), self._program.result
        # The caller may still write to its array or tensor, which the trace only borrows.
        may_wait = deferring.state.fetch is not None and not isinstance(given.image, np.ndarray)
        images = []
        for trace, spec, info in zip(views, result.images, infos, strict=True):
            if may_wait and (defer := DEFERRERS.get(spec.kind)):
                images.append(defer(Traced(trace, spec.kind, info, self._interleaved)))
            else:
                images.append(self._computed(trace, spec, info))
        return result.container(images) if result.views else images[0]

    def _computed(self, trace: Trace, spec: SampleSpec, info: dict[Any, Any]) -> Any:
        pixels = trace.compute(interleaved=self._interleaved or not spec.on_tensor)
        is_turned = self._interleaved and spec.on_tensor
        image = wrap_image(pixels.transpose(2, 0, 1) if is_turned else pixels, spec)
        if spec.kind is ImageType.PIL:
            image.info = info
        return image
