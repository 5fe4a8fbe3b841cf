"""Defines what an upload needs from the library whose arrays it makes on the GPU."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

from .array_spec import ArraySpec
from .gpu import Event, Gpu


class DeviceArrays(NamedTuple):
    """Holds new arrays on the GPU, which our stream may now write."""

    arrays: list[Any]
    addresses: list[int]
    hand_over: Callable[[], None]  # It makes them safe for the consumer to use and to drop.


class Destination(Protocol):
    """Makes one library's arrays on the GPU."""

    gpu: Gpu

    def takes(self, leaf: Any) -> bool:
        """Returns whether this is an array whose bytes the upload is to copy."""

    def move_other(self, leaf: Any) -> Any:
        """Moves any other leaf to the GPU by its own means, if it has some."""

    def allocate(self, specs: Sequence[ArraySpec], written: Event) -> DeviceArrays:
        """Allocates the arrays. The event `written` will mark the end of their upload."""

    def wrap_like(self, array: Any, like: Any) -> Any:
        """Returns the uploaded array as the same kind of object as the leaf `like`."""
