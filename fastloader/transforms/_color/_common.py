"""What the lowerings of the colour transforms share."""

from __future__ import annotations

from ..._base.dtypes import DType
from .._generators import Generator
from .._lowering import Builder

MAX_FACTOR = 1e6  # far beyond where every value saturates, and within what C converts to integers


def require_colours(builder: Builder) -> None:
    builder.require_image(DType.UINT8, DType.FLOAT32)


def add_random(builder: Builder, op: str, **args: float) -> None:
    require_colours(builder)
    builder.draws_from(Generator.TORCH)
    builder.add(op, **{name: float(value) for name, value in args.items()})
