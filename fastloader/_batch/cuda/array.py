"""Holds batches on the GPU without a framework."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any, NoReturn

from ... import _core
from ..collation import is_array
from ..dlpack import CPU_DEVICE, DLPackArray, type_code
from .blueprint import Blueprint
from .destination import Room
from .gpu import Event, Gpu
from .pool import address_of

_CUDA = 2
# DLPack's numbers for the default streams, 1 and 2, are the driver's too.
_LEGACY_STREAM = 1
_NO_WAITING = -1


def _stream_to_hold(stream: Any) -> int | None:
    number = _LEGACY_STREAM if stream is None else operator.index(stream)
    if number == 0 or number < _NO_WAITING:
        raise ValueError(f"stream must be None, -1, 1, 2 or a stream's handle, not {stream!r}")
    return None if number == _NO_WAITING else number


class CudaArray:
    """An array on the GPU, for any library's `from_dlpack`. output="dlpack" gives these.

    Its memory lives as long as it does, or any array that was imported from it, and then until the
    work that was queued by that time is done.
    """

    def __init__(self, gpu: Gpu, blueprint: Blueprint, written: Event) -> None:
        self._gpu, self._blueprint, self._written = gpu, blueprint, written
        self._block = gpu.memory.take(blueprint.nbytes)

    @property
    def shape(self) -> tuple[int, ...]:
        """The size of each axis."""
        return self._blueprint.shape

    @property
    def dtype(self) -> str:
        """The name of the values' type, such as "float32"."""
        return self._blueprint.dtype

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("len() of an array without axes")
        return self.shape[0]

    def __repr__(self) -> str:
        return f"CudaArray(shape={self.shape}, dtype={self.dtype}, device=cuda:{self._gpu.index})"

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NoReturn:
        raise TypeError('this array is on the GPU; np.from_dlpack(x, device="cpu") copies it')

    def __reduce__(self) -> NoReturn:
        raise TypeError("an array on the GPU cannot be pickled or copied; import it by DLPack")

    def __dlpack_device__(self) -> tuple[int, int]:
        return _CUDA, self._gpu.index

    def __dlpack__(
        self,
        *,
        stream: Any = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> object:
        consumer = _stream_to_hold(stream)
        if dl_device is not None and tuple(dl_device) != self.__dlpack_device__():
            if tuple(dl_device) != CPU_DEVICE:
                raise BufferError(f"{self!r} cannot be exported to device {dl_device}")
            if copy is False:
                raise BufferError(f"{self!r} cannot be exported to the CPU without a copy")
            return self._downloaded().__dlpack__(max_version=max_version, copy=True)
        array, blueprint = self._copied() if copy else self, self._blueprint
        if consumer is not None:
            array._written.hold(consumer)
        return _core.cuda_dlpack_capsule(
            array._block,
            self._gpu.index,
            blueprint.shape,
            [stride * blueprint.storage.itemsize for stride in blueprint.strides],
            type_code(blueprint.storage, blueprint.is_bfloat16),
            blueprint.storage.itemsize * 8,
            max_version is not None and max_version[0] >= 1,
            bool(copy),
        )

    def _copied(self) -> CudaArray:
        gpu, size = self._gpu, self._blueprint.nbytes
        gpu.memory.reclaim()
        copy = CudaArray(gpu, self._blueprint, gpu.event())
        gpu.after_everything().hold(gpu.stream)  # An importer may be writing to this array.
        if size:
            to, source = copy._block.address(), self._block.address()
            gpu.context.copy_on_device(to, source, size, gpu.stream)
        copy._written.record(gpu.stream)
        return copy

    def _downloaded(self) -> DLPackArray:
        gpu, size = self._gpu, self._blueprint.nbytes
        memory = gpu.staging.empty((size,), "uint8")
        gpu.after_everything().hold(gpu.stream)
        try:
            if size:
                gpu.context.download(address_of(memory), self._block.address(), size, gpu.stream)
            gpu.context.wait_for_stream(gpu.stream)
        except BaseException:
            gpu.outlast(memory)
            raise
        return DLPackArray(self._blueprint.over(memory), _core.Pool())


class DLPackDestination:
    """Is the Destination whose arrays are CudaArrays."""

    def __init__(self, gpu: Gpu) -> None:
        self.gpu = gpu

    def takes(self, leaf: Any) -> bool:
        return is_array(leaf)

    def move_other(self, leaf: Any) -> Any:
        return leaf

    def make_room(self, blueprints: Sequence[Blueprint], written: Event) -> Room:
        self.gpu.memory.reclaim()
        arrays = [CudaArray(self.gpu, blueprint, written) for blueprint in blueprints]
        # There is nothing to hand over, since only __dlpack__ learns which stream must wait.
        return Room(arrays, [array._block.address() for array in arrays], lambda: None)

    def dress(self, array: Any, like: Any) -> Any:
        return array
