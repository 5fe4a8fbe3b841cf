"""Runs a program on one sample, on the calling thread and without the GIL."""

from __future__ import annotations

import copy
import functools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from PIL import Image

from .. import _core
from .._base.dtypes import Array, Bfloat16Bits, DType, native_dtype, widen
from .._base.frameworks import from_tensor, is_tensor, loaded, to_tensor
from .._base.recognition import Unsupported
from .._batch.outputs import Output
from .._io.images import Decoding, load_image, pixel_limit, pixels_of
from ._generators import States, randomness
from ._lazy_images import Encoded, count_as_loaded, encoded_of
from ._lowering import ImageType, Program, SampleSpec
from ._traits import infos_after

if TYPE_CHECKING:
    from .._core import _Record

_MIN_PIXELS_TO_CROP = 1 << 18
_pool = _core.Pool()
_pool.keep(512 << 20)  # This holds a batch of samples, which are freed together.


class Planar(np.ndarray[Any, Any]):
    """Stands in for a tensor, (channels, height, width), in a program that has no torch."""


def make_recipe(
    program: Program, decoding: Decoding | None = None, jpeg_index: _core.Store | None = None
) -> _core.Recipe:
    decoding = decoding or Decoding()
    return _core.Recipe(
        program.root, decoding.mode, decoding.exif, decoding.draft, pixel_limit(), jpeg_index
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
    image: Any  # This is a PIL image, an undecoded tensor, or pixels of that shape.
    encoded: Encoded | None = None

    @property
    def is_interleaved(self) -> bool:
        """Whether this is a tensor in which the channels of a pixel lie together."""
        if not self.spec.on_tensor or self.shape[2] == 1:
            return False
        return self.encoded is not None or self.image.strides[2] < self.image.strides[1]

    @property
    def key(self) -> tuple[Any, ...]:
        """Returns everything that a recipe for this input depends on."""
        return self.spec, self.encoded and (self.encoded.decoding, self.encoded.store)


_cached_spec = functools.cache(SampleSpec)


def dtype_of(pixels: Array) -> DType | None:
    return DType.BFLOAT16 if isinstance(pixels, Bfloat16Bits) else native_dtype(pixels.dtype)


def _pixel_input(kind: ImageType, pixels: Array) -> Input:
    dtype = dtype_of(pixels)
    height, width, channels = pixels.shape
    if dtype is None or channels not in (1, 3) or pixels.size == 0:
        raise Unsupported(f"a {pixels.dtype} image with {channels} channels is not native")
    pixels = pixels if dtype is DType.UINT8 else widen(pixels)
    return Input(_cached_spec(kind, channels, dtype), (height, width, channels), pixels)


def read_input(image: Any) -> Input:
    if encoded := encoded_of(image):
        kind = ImageType.PIL if isinstance(image, Image.Image) else ImageType.TENSOR
        channels = 3 if encoded.decoding.mode == "RGB" else 1
        return Input(
            _cached_spec(kind, channels), (encoded.height, encoded.width, channels), image, encoded
        )
    if isinstance(image, Image.Image):
        if image.mode not in ("RGB", "L") or 0 in image.size:
            raise Unsupported(f'images of mode {image.mode} are not native; convert them to "RGB"')
        channels = len(image.mode)
        return Input(
            _cached_spec(ImageType.PIL, channels), (image.height, image.width, channels), image
        )
    if is_tensor(image):
        return _pixel_input(_tensor_kind(image), from_tensor(image).transpose(1, 2, 0))
    if isinstance(image, Planar | Bfloat16Bits) and image.ndim == 3:
        return _pixel_input(ImageType.TENSOR, image.transpose(1, 2, 0))
    if isinstance(image, np.ndarray) and image.ndim in (2, 3) and image.dtype == np.uint8:
        return _pixel_input(ImageType.ARRAY, pixels_of(image))
    raise Unsupported(f"{type(image).__name__} is not an image that it takes")


def run_record(record: _Record, result: SampleSpec) -> list[Array] | None:
    return _run(record, result.outputs())


def _run(record: _Record, outputs: Sequence[Output]) -> list[Array] | None:
    """Returns one array for each output, or None if the codecs decline the file."""
    batch = _core.Batch(_pool, tuple(output.for_engine() for output in outputs), [record])
    if batch.run():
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


def wrap_views(arrays: list[Array], result: SampleSpec) -> Any:
    views = [wrap_image(array, spec) for array, spec in zip(arrays, result.images, strict=False)]
    return result.container(views) if result.views else views[0]


class Compiled:
    """Runs a program on inputs that have the same `key` as a given one."""

    def __init__(self, program: Program, like: Input, interleaved: bool = False) -> None:
        """With `interleaved`, the tensors that it gives have the channels of a pixel together."""
        self._program = program
        self._interleaved = interleaved
        self._outputs = program.result.outputs(interleaved or None)
        self._gives_pil = any(view.kind is ImageType.PIL for view in program.result.images)
        encoded = like.encoded
        self._recipe = make_recipe(program, encoded and encoded.decoding, encoded and encoded.store)

    def _field(self, given: Input, draw: Callable[[], tuple[int, int, int, int]]) -> Any:
        if given.encoded:
            return given.encoded.data
        image = given.image
        if not isinstance(image, Image.Image):
            return image
        if image.width * image.height > _MIN_PIXELS_TO_CROP:
            x, y, width, height = draw()
            if 2 * width * height < image.width * image.height:
                # Taking pixels out of Pillow is slow, and C reads none but these.
                pixels = np.empty(given.shape, np.uint8)
                pixels[y : y + height, x : x + width] = pixels_of(
                    image.crop((x, y, x + width, y + height))
                )
                return pixels
        return pixels_of(image)

    def arrays(
        self, given: Input, mask: Array | None = None, boxes: Array | None = None
    ) -> list[Array]:
        """Runs the program, and advances the generators as the original transforms would."""
        return self._arrays(given, mask, boxes)[0]

    def _arrays(
        self, given: Input, mask: Array | None, boxes: Array | None
    ) -> tuple[list[Array], int | States]:
        """Returns the arrays, and the key or generator states that they were drawn from."""
        program, recipe = self._program, self._recipe
        is_float = given.spec.dtype is not DType.UINT8

        def draw(random: Any) -> Any:
            return recipe.draw(random, given.shape, is_float, False, boxes, False)

        random = randomness(program.generators, program.draws_exactly, program.is_ours, draw)
        field = self._field(given, lambda: draw(copy.copy(random)))
        arrays = _run((recipe, random, field, mask, boxes), self._outputs)
        if arrays is None:
            assert given.encoded, "pixels are never declined"
            field = pixels_of(load_image(field, given.encoded.decoding))
            arrays = _run((recipe, random, field, mask, boxes), self._outputs)
        assert arrays is not None
        count_as_loaded(given.image)
        return arrays, random

    def __call__(self, given: Input) -> Any:
        arrays, random = self._arrays(given, None, None)
        result = self._program.result
        if self._interleaved:
            arrays = [
                array.transpose(2, 0, 1) if view.on_tensor else array
                for array, view in zip(arrays, result.images, strict=True)
            ]
        views = wrap_views(arrays, result)
        if self._gives_pil and given.spec.kind is ImageType.PIL and (info := given.image.info):
            steps, ends = self._recipe.draw(random, given.shape, False, False, None, True)
            infos = infos_after(steps, ends, info)
            for view, kept in zip(views if result.views else [views], infos, strict=True):
                if isinstance(view, Image.Image):
                    view.info = kept
        return views
