"""Names the filters of resizes and warps as each library does."""

from __future__ import annotations

import enum
from typing import Any


class InterpolationMode(enum.Enum):
    """Names a filter. Its string, torchvision's member or Pillow's constant serves too."""

    # These are in the order of FlFilter.
    NEAREST = "nearest"
    NEAREST_EXACT = "nearest-exact"
    BILINEAR = "bilinear"
    BICUBIC = "bicubic"
    LANCZOS = "lanczos"
    BOX = "box"
    HAMMING = "hamming"


class Dialect(enum.IntEnum):
    """Says which library's resize to match, in the order of FlResizeDialect."""

    PILLOW = 0
    TORCH_UINT8 = 1
    TORCH_FLOAT = 2
    TENSORFLOW = 3


FILTERS = tuple(InterpolationMode)
_BY_PILLOW_CODE = ("nearest", "lanczos", "bilinear", "bicubic", "box", "hamming")
PILLOW_FILTERS = tuple(map(InterpolationMode, _BY_PILLOW_CODE))


def interpolation_mode(value: Any) -> InterpolationMode:
    name = getattr(value, "value", value)
    if isinstance(name, int) and 0 <= name < len(_BY_PILLOW_CODE):
        name = _BY_PILLOW_CODE[name]
    try:
        return InterpolationMode(name)
    except ValueError:
        names = ", ".join(mode.value for mode in InterpolationMode)
        raise ValueError(f"interpolation must be one of {names}, not {value!r}") from None


def pillow_code(mode: InterpolationMode) -> int:
    return _BY_PILLOW_CODE.index(mode.value.removesuffix("-exact"))
