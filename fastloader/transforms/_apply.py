"""Runs a program on one sample, on the calling thread and without the GIL."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from PIL import Image

from .. import _core
from .._dtypes import Array, Bfloat16Bits, DType, native_dtype, widen
from .._frameworks import from_tensor, is_tensor, loaded, to_tensor
from .._images import Decoding, pixel_limit, pixels_of
from .._recognition import Unsupported
from ._generators import randomness
from ._lowering import Form, Kind, Program

if TYPE_CHECKING:
    from .._core import _Record

_pool = _core.Pool()
_pool.keep(32 << 20)


class Planar(np.ndarray[Any, Any]):
    """Stands in for a tensor, (channels, height, width), in a program that has no torch."""


def make_recipe(
    program: Program, decoding: Decoding | None = None, jpeg_index: _core.Store | None = None
) -> _core.Recipe:
    decoding = decoding or Decoding()
    return _core.Recipe(
        program.root, decoding.mode, decoding.exif, decoding.draft, pixel_limit(), jpeg_index
    )


def _tensor_kind(tensor: Any) -> Kind:
    tv_tensors = loaded("torchvision.tv_tensors")
    if tensor.is_cpu and not tensor.requires_grad and tensor.ndim == 3:
        if type(tensor) is loaded("torch").Tensor:
            return Kind.TENSOR
        if tv_tensors is not None and type(tensor) is tv_tensors.Image:
            return Kind.IMAGE
    raise Unsupported("only a plain CPU tensor of shape (channels, height, width) is native")


def read_image(image: Any) -> tuple[Form, Array]:
    """The image's form, and its pixels as (height, width, channels) in uint8 or float32."""
    if isinstance(image, Image.Image):
        if image.mode not in ("RGB", "L"):
            raise Unsupported(f'images of mode {image.mode} are not native; convert them to "RGB"')
        kind, pixels = Kind.PIL, pixels_of(image)
    elif is_tensor(image):
        kind, pixels = _tensor_kind(image), from_tensor(image).transpose(1, 2, 0)
    elif isinstance(image, Planar | Bfloat16Bits) and image.ndim == 3:
        kind, pixels = Kind.TENSOR, image.transpose(1, 2, 0)
    elif isinstance(image, np.ndarray) and image.ndim in (2, 3) and image.dtype == np.uint8:
        kind, pixels = Kind.ARRAY, pixels_of(image)
    else:
        raise Unsupported(f"{type(image).__name__} is not an image that it takes")
    dtype = DType.BFLOAT16 if isinstance(pixels, Bfloat16Bits) else native_dtype(pixels.dtype)
    if dtype is None or pixels.shape[2] not in (1, 3) or pixels.size == 0:
        raise Unsupported(f"a {pixels.dtype} image with {pixels.shape[2]} channels is not native")
    return Form(kind, pixels.shape[2], dtype), pixels if dtype is DType.UINT8 else widen(pixels)


def run_record(record: _Record, result: Form) -> list[Array] | None:
    """One array an output, or None if the codecs decline the file."""
    outputs = result.outputs()
    batch = _core.Batch(_pool, tuple(output.for_engine() for output in outputs), [record])
    if batch.run():
        return [output.dtype.mark(batch.ragged(k)[0]) for k, output in enumerate(outputs)]
    for _, error in batch.failures():
        raise error or RuntimeError("the sample failed")
    return None


def wrap_image(pixels: Array, form: Form) -> Any:
    """A result, as the type that the original transforms would have given."""
    if not form.on_tensor:
        pixels = pixels[:, :, 0] if form.channels == 1 else pixels
        return Image.fromarray(pixels) if form.kind is Kind.PIL else pixels
    if loaded("torch") is None:
        return pixels if isinstance(pixels, Bfloat16Bits) else pixels.view(Planar)
    tv_tensors = loaded("torchvision.tv_tensors")
    tensor = to_tensor(pixels)
    return (
        tensor.as_subclass(tv_tensors.Image) if form.kind is Kind.IMAGE and tv_tensors else tensor
    )


def wrap_views(arrays: list[Array], result: Form) -> Any:
    views = [wrap_image(array, form) for array, form in zip(arrays, result.images, strict=False)]
    return result.holder(views) if result.views else views[0]


def draw_randomness(
    program: Program,
    recipe: _core.Recipe,
    shape: tuple[int, ...],
    source: Form,
    boxes: Array | None = None,
) -> Any:
    """Moves the libraries' generators on as the original transforms would have."""
    height, width, channels = shape
    is_float = source.dtype is not DType.UINT8
    return randomness(
        program.generators,
        program.draws_exactly,
        lambda states: recipe.draw(
            states, (height, width, channels), is_float, False, boxes, False
        ),
    )


def apply_program(program: Program, source: Form, pixels: Array) -> Any:
    recipe = make_recipe(program)
    random = draw_randomness(program, recipe, pixels.shape, source)
    arrays = run_record((recipe, random, pixels, None, None), program.result)
    assert arrays is not None, "pixels are never declined"
    return wrap_views(arrays, program.result)
