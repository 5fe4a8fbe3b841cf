"""Chooses where an epoch's batches are put: in plain memory, in pinned memory or on a GPU."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._base.options import Options, OutputKind
from . import jax_arrays
from .collation import as_array, is_array, map_leaves
from .cuda.array import DLPackDestination
from .cuda.array_spec import spec_of
from .cuda.destination import Destination
from .cuda.driver import NoGpu, cuda
from .cuda.pool import PinnedPool
from .memory import Allocate, pooled_memory


@dataclass(frozen=True)
class Placement:
    """Says where batches go. The default is plain memory.

    Attributes:
        allocate: Gives the memory that workers write into.
        pin: Copies the rest of a batch into pinned memory.
        destination: Makes the arrays on the GPU.
        uses_driver: Whether the CUDA driver's pools are used, and so have idle memory to free.
    """

    allocate: Allocate | None = None
    pin: Callable[[Any], Any] | None = None
    destination: Destination | None = None
    uses_driver: bool = False

    @property
    def can_finish(self) -> bool:
        """Whether images may travel as uint8, for the GPU to convert."""
        return self.destination is not None and self.destination.gpu.kernel is not None


def _pin(pool: PinnedPool, batch: Any) -> Any:
    def pinned(leaf: Any) -> Any:
        if not is_array(leaf):
            return leaf
        array = as_array(leaf)
        if pool.holds(array):
            return array
        spec = spec_of(array)
        copy = spec.over(pool.array((spec.nbytes,), np.uint8))
        copy[...] = array
        return copy

    pool.reclaim()
    return map_leaves(pinned, batch)


def in_pinned_memory(output: OutputKind) -> Placement:
    """Returns the placement for pin_memory=True, or raises NoGpu."""
    if output == "torch":
        from .cuda.torch_memory import check_pinning, pin, pinned_memory

        check_pinning()
        return Placement(pinned_memory, pin)
    pool = cuda().pinned()
    return Placement(pooled_memory(pool), functools.partial(_pin, pool), uses_driver=True)


def on_gpu(options: Options) -> Placement:
    """Returns the placement for a `device`, or raises a RuntimeError that says what is missing."""
    destination: Destination
    try:
        if options.output == "torch":
            from .cuda.torch_memory import TorchDestination

            destination = TorchDestination(options.gpu_index)
        else:
            index = options.gpu_index
            if options.output == "jax":
                index = jax_arrays.gpu_index(index)
            destination = DLPackDestination(cuda().gpu(index))
    except NoGpu as reason:
        raise RuntimeError(f'device="{options.device}", but {reason}') from None
    return Placement(pooled_memory(destination.gpu.staging), None, destination, uses_driver=True)
