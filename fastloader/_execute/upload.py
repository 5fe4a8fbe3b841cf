"""Copies each batch to the GPU one step before it is needed, whatever its executor."""

from __future__ import annotations

import contextlib
import time
from collections import deque
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .._base.dtypes import Array
from .._batch.collation import as_array, map_leaves
from .._batch.cuda.array_spec import ArraySpec, spec_of
from .._batch.cuda.destination import Destination, DeviceArrays
from .._batch.cuda.gpu import Event
from .._batch.cuda.packed import PackedImages
from .._batch.cuda.pool import address_of
from .epoch import Epoch, Executor

_ALIGNMENT = 256
_WORTH_ANOTHER_THREAD = 1 << 20  # bytes


@dataclass(eq=False)
class _Flight:
    """One batch's upload."""

    started: Event
    ended: Event
    sources: list[Array] = field(default_factory=list)  # They are held until it has ended.
    on_device: DeviceArrays | None = None  # It is held until the hand-over.
    batch: Any = None  # It is held until the hand-over too.


def _moves_itself(nest: Any) -> bool:
    """As torch's PackedSequence, a tuple of which one part must stay on the CPU."""
    return isinstance(nest, tuple) and hasattr(nest, "to")


class Uploader:
    """Wraps an epoch's executor. Asking for a batch starts the upload of the one after it.

    The host waits for the GPU only when it is a few batches ahead, which bounds the memory, and
    once the epoch is over.
    """

    def __init__(self, executor: Executor, epoch: Epoch, destination: Destination) -> None:
        self._executor = executor
        self._arrange = epoch.finisher.arrange or (lambda batch: batch)
        self._destination = destination
        self._gpu = destination.gpu
        self._most_in_flight = max(epoch.config.prefetch_factor, 2) + 1
        self._has_workers = epoch.config.num_workers > 0
        self._counts = epoch.meter.counts
        self._ahead: deque[_Flight | Exception] = deque()
        self._in_flight: dict[_Flight, bool] = {}  # an ordered set
        self._is_exhausted = self._is_closed = False

    def _stage(self, arrays: list[Array], specs: list[ArraySpec], flight: _Flight) -> list[int]:
        """The addresses of the arrays in pinned memory, where workers may have put them already."""
        gpu, addresses, size = self._gpu, list(map(address_of, arrays)), 0
        flight.sources += arrays
        offsets = {}
        for i, (array, spec) in enumerate(zip(arrays, specs, strict=True)):
            if not (gpu.staging.holds(array) and spec.describes(array)):
                offsets[i] = size
                size += -(-spec.nbytes // _ALIGNMENT) * _ALIGNMENT
        if not offsets:
            return addresses
        staging = gpu.staging.empty((size,), np.uint8)
        flight.sources.append(staging)
        for i, offset in offsets.items():
            array, spec, size = arrays[i], specs[i], specs[i].nbytes
            addresses[i] = address_of(staging) + offset
            # Without workers a dataset may refill its buffer for the next batch, so copy at once.
            if self._has_workers and size >= _WORTH_ANOTHER_THREAD and spec.describes(array):
                gpu.context.copy_on_host(addresses[i], address_of(array), size, gpu.stream)
            else:
                spec.over(staging[offset : offset + size])[...] = array
        return addresses

    def _send(self, leaves: list[Any], flight: _Flight) -> list[Any]:
        """Queues the copies, and returns the arrays that they will fill."""
        gpu = self._gpu
        packed = {i: leaf for i, leaf in enumerate(leaves) if isinstance(leaf, PackedImages)}
        arrays = [leaf.slots if i in packed else as_array(leaf) for i, leaf in enumerate(leaves)]
        specs = list(map(spec_of, arrays))
        sources = self._stage(arrays, specs, flight)
        on_device = flight.on_device = self._destination.allocate(
            [*specs, *(images.spec for images in packed.values())], flight.ended
        )
        flight.started.record(gpu.stream)
        for to, source, spec in zip(on_device.addresses, sources, specs, strict=False):
            if spec.nbytes:
                gpu.context.upload(to, source, spec.nbytes, gpu.stream)
        results = on_device.arrays[: len(leaves)]
        for finished, (i, images) in enumerate(packed.items(), len(leaves)):
            assert gpu.kernel is not None
            to, source = on_device.addresses[finished], on_device.addresses[i]
            gpu.context.finish(gpu.kernel, images.finish, to, source, len(images.slots), gpu.stream)
            results[i] = on_device.arrays[finished]
        flight.ended.record(gpu.stream)
        return results

    def _upload(self, batch: Any) -> _Flight:
        gpu, destination = self._gpu, self._destination
        leaves: list[Any] = []
        map_leaves(leaves.append, batch, _moves_itself)
        sent = {
            i: leaf
            for i, leaf in enumerate(leaves)
            if isinstance(leaf, PackedImages) or destination.takes(leaf)
        }
        leaves = [
            leaf if i in sent else destination.move_other(leaf) for i, leaf in enumerate(leaves)
        ]
        flight = _Flight(gpu.event(timed=True), gpu.event(timed=True))
        try:
            arrays = self._send(list(sent.values()), flight)
            self._in_flight[flight] = True
        except BaseException:
            gpu.keep_until_idle(flight)
            raise
        for i, array in zip(sent, arrays, strict=True):
            leaves[i] = destination.wrap_like(array, leaves[i])
        moved = iter(leaves)
        flight.batch = map_leaves(lambda _: next(moved), batch, _moves_itself)
        return flight

    def _land(self, allowed: int) -> None:
        """Lets go of the uploads that have ended, and waits until no more than `allowed` remain."""
        for flight in list(self._in_flight):
            if len(self._in_flight) > allowed:
                start = time.perf_counter_ns()
                flight.ended.wait()
                if allowed:  # The loop is ahead of the GPU, which is no fault of the loader's.
                    self._counts["ns/gpu"] += time.perf_counter_ns() - start
            elif not flight.ended.has_happened():
                return
            if self._in_flight.pop(flight, False):
                flight.sources.clear()
                self._counts["ns/upload"] += flight.ended.nanoseconds_since(flight.started)

    def _look_ahead(self) -> None:
        """Whatever goes wrong with a batch is raised at its turn."""
        while len(self._ahead) < 2 and not (self._is_exhausted or self._is_closed):
            if self._ahead and isinstance(self._ahead[-1], Exception):
                return
            try:
                batch = self._arrange(next(self._executor))
                self._land(self._most_in_flight - 1)
                self._ahead.append(self._upload(batch))
            except StopIteration:
                self._is_exhausted = True
            except Exception as error:
                self._ahead.append(error)

    def __next__(self) -> Any:
        self._look_ahead()
        if self._is_closed:  # Another thread may have closed it just now.
            self.close()
        try:
            flight = self._ahead.popleft()
        except IndexError:
            raise StopIteration from None
        if isinstance(flight, Exception):
            raise flight
        assert flight.on_device is not None
        flight.on_device.hand_over()
        batch, flight.batch, flight.on_device = flight.batch, None, None
        return batch

    def close(self) -> None:
        """May come from another thread, or from the garbage collector."""
        self._is_closed = True
        try:
            self._executor.close()
            with contextlib.suppress(RuntimeError, MemoryError):
                self._land(0)
        finally:
            # Also after Ctrl-C: queued copies still read these flights' memory.
            if flights := list(self._in_flight):
                self._gpu.keep_until_idle(flights)
                self._in_flight.clear()
            self._ahead.clear()
