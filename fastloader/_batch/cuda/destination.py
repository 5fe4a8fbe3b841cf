"""What an upload asks of the library whose arrays a batch becomes on the GPU."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

from .blueprint import Blueprint
from .gpu import Event, Gpu


class Room(NamedTuple):
    """Arrays on the GPU, which our stream may write from here on."""

    arrays: list[Any]
    addresses: list[int]
    hand_over: Callable[[], None]  # makes them safe for the consumer to use and to drop


class Destination(Protocol):
    """A kind of array on the GPU."""

    gpu: Gpu

    def takes(self, leaf: Any) -> bool:
        """Whether this is an array whose bytes are to be copied."""

    def move_other(self, leaf: Any) -> Any: ...

    def make_room(self, blueprints: Sequence[Blueprint], written: Event) -> Room: ...

    def dress(self, array: Any, like: Any) -> Any:
        """What stands in the batch for the leaf `like`."""
