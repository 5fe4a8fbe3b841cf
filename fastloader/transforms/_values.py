"""Defines the conversions of an image's type, and Normalize."""

from __future__ import annotations

import importlib
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from .._base.dtypes import DType, dtype_name, native_dtype
from .._base.frameworks import loaded
from .._base.recognition import Unsupported
from ._base import Transform
from ._lowering import Builder, ImageType
from ._replay import Step, replays
from ._trace import Scaling


class ToTensor(Transform):
    """Converts a PIL image to float32 from 0 to 1, of shape (channels, height, width)."""

    def _lower(self, builder: Builder) -> None:
        if builder.spec.on_tensor:
            builder.require(builder.version == 2, "its input is a tensor already")
        else:
            add_to_tensor(builder)


class PILToTensor(Transform):
    """Converts a PIL image to uint8 of shape (channels, height, width)."""

    def _lower(self, builder: Builder) -> None:
        builder.require_image()
        if builder.spec.on_tensor:
            builder.require(builder.version == 2, "its input is a tensor already")
        else:
            builder.update(kind=ImageType.TENSOR)


class ToImage(Transform, torchvision=["v2"]):
    """Converts as PILToTensor does, but to a tv_tensors.Image where torchvision is in use."""

    def _lower(self, builder: Builder) -> None:
        builder.update(kind=ImageType.IMAGE)


class ToPureTensor(Transform, torchvision=["v2"]):
    """Converts a tv_tensors.Image to a plain tensor."""

    def _lower(self, builder: Builder) -> None:
        if builder.spec.on_tensor:
            builder.update(kind=ImageType.TENSOR)


def _checked_dtype(dtype: Any) -> Any:
    for one in dtype.values() if isinstance(dtype, Mapping) else [dtype]:
        is_name = native_dtype(one) is not None or dtype_name(one) in np.sctypeDict
        if not is_name and not (one is None and isinstance(dtype, Mapping)):
            raise ValueError(
                f'dtype must be a type such as "float32" or torch.float32, not {one!r}'
            )
    return dtype


class ToDtype(Transform, torchvision=["v2"]):
    """Converts a tensor to another type.

    Args:
        dtype: A dtype of torch or NumPy, its name, or a dict with one for each kind of input.
        scale: Whether to rescale the values, so that 255 in uint8 corresponds to 1.0 in floats.
    """

    def __init__(self, dtype: Any, scale: bool = False) -> None:
        self.dtype = _checked_dtype(dtype)
        self.scale = scale

    def _lower(self, builder: Builder) -> None:
        if not builder.spec.on_tensor:
            return  # v2 passes anything else through.
        dtype = self.dtype
        if isinstance(dtype, Mapping):
            dtype = _dtype_for_image(builder, dtype)
        if dtype is not None:
            _add_conversion(builder, dtype, Scaling.MULTIPLIED if self.scale else Scaling.UNSCALED)


class ConvertImageDtype(Transform):
    """Converts a tensor to `dtype` and rescales it, as ToDtype does with `scale=True`."""

    def __init__(self, dtype: Any = "float32") -> None:
        self.dtype = _checked_dtype(dtype)

    def _lower(self, builder: Builder) -> None:
        builder.require(builder.spec.on_tensor, "its input is not a tensor")
        add_scaled_conversion(builder, self.dtype)


class Normalize(Transform):
    """Subtracts each channel's `mean` from a float tensor, and divides by its `std`.

    With `inplace`, the input may be overwritten.
    """

    def __init__(self, mean: Sequence[float], std: Sequence[float], inplace: bool = False) -> None:
        self.mean = _numbers(mean)
        self.std = _numbers(std)
        self.inplace = inplace
        if not all(self.std):
            raise ValueError(f"std must not be zero, but is {std!r}")

    def _lower(self, builder: Builder) -> None:
        add_normalize(builder, self.mean, self.std)


def _numbers(values: Any) -> list[float]:
    values = values.tolist() if hasattr(values, "tolist") else values
    return [float(value) for value in values] if isinstance(values, Sequence) else [float(values)]


def _add_conversion(builder: Builder, dtype: Any, scaling: Scaling) -> None:
    old, new = builder.spec.dtype, native_dtype(dtype)
    if new is None:
        raise Unsupported(f"{dtype_name(dtype)} is not one of {', '.join(t.label for t in DType)}")
    if new is DType.UINT8 and old is not new:
        builder.add("to_uint8", scaled=scaling is not Scaling.UNSCALED)
    elif old is not new:
        builder.add("to_float", dtype=new, scaling=scaling if old is DType.UINT8 else 0)
    builder.update(dtype=new)


def add_scaled_conversion(builder: Builder, dtype: Any) -> None:
    _add_conversion(builder, dtype, Scaling.DIVIDED if builder.version == 1 else Scaling.MULTIPLIED)


def add_to_tensor(builder: Builder) -> None:
    torch = loaded("torch")
    builder.update(kind=ImageType.TENSOR)
    _add_conversion(builder, torch.get_default_dtype() if torch else "float32", Scaling.DIVIDED)


def _dtype_for_image(builder: Builder, dtypes: Mapping[Any, Any]) -> Any:
    by_name = {getattr(key, "__name__", key).lower(): dtype for key, dtype in dtypes.items()}

    def chosen(name: str) -> Any:
        builder.require(name in by_name or "others" in by_name, f"it has no dtype for {name}")
        return by_name.get(name, by_name.get("others"))

    if builder.spec.has_mask:
        builder.require(dtype_name(chosen("mask")) in ("None", "int64"), "masks stay int64")
    if builder.spec.has_boxes:
        builder.require(
            dtype_name(chosen("boundingboxes")) in ("None", "float32"), "boxes stay float32"
        )
    is_image = builder.spec.kind is ImageType.IMAGE or "image" in dtypes
    return chosen("image" if is_image else "tensor")


def add_normalize(builder: Builder, mean: Any, std: Any) -> None:
    spec = builder.spec
    builder.require(
        spec.dtype is not DType.UINT8, "it needs floats; put ToTensor or ToDtype before it"
    )
    args: dict[str, float] = {}
    for name, values in ("mean", _numbers(mean)), ("std", _numbers(std)):
        builder.require(
            len(values) in (1, spec.channels),
            f"it has {len(values)} values of {name} for {spec.channels} channels",
        )
        args |= {f"{name}{c}": values[c % len(values)] for c in range(3)}
    builder.require(all(_numbers(std)), "its std is zero")
    builder.add("normalize", **args)


def _to_float_array(image: Any, step: Step) -> Any:
    dtype = DType(int(step["dtype"]))
    if dtype is DType.BFLOAT16:
        raise ImportError("verify() needs torchvision as the reference for bfloat16")
    values = image.astype(np.float32)
    if step["scaling"] != Scaling.UNSCALED:
        values = (
            values / 255 if step["scaling"] == Scaling.DIVIDED else values * np.float32(1 / 255)
        )
    return values.astype(dtype.storage)


def _convert_tensor(image: Any, dtype: DType, scaling: float) -> Any:
    target = getattr(importlib.import_module("torch"), dtype.label)
    if scaling == Scaling.DIVIDED:
        v1 = importlib.import_module("torchvision.transforms.functional")
        return v1.convert_image_dtype(image, target)
    v2 = importlib.import_module("torchvision.transforms.v2.functional")
    return v2.to_dtype(image, target, scale=bool(scaling))


@replays("to_float", without_torchvision=_to_float_array)
def _replay_to_float(image: Any, step: Step) -> Any:
    return _convert_tensor(image, DType(int(step["dtype"])), step["scaling"])


@replays("to_uint8")
def _replay_to_uint8(image: Any, step: Step) -> Any:
    return _convert_tensor(image, DType.UINT8, Scaling.MULTIPLIED * step["scaled"])


def _statistics(image: Any, step: Step) -> list[list[float]]:
    return [[step[f"{name}{c}"] for c in range(len(image))] for name in ("mean", "std")]


def _normalize_array(image: Any, step: Step) -> Any:
    mean, std = np.array(_statistics(image, step), image.dtype)[:, :, None, None]
    return (image - mean) / std


@replays("normalize", without_torchvision=_normalize_array)
def _replay_normalize(image: Any, step: Step) -> Any:
    return step.functional.normalize(image, *_statistics(image, step))
