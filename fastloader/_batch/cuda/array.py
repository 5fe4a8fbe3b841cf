"""Holds batches on the GPU without a framework."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any, NoReturn

from ... import _core
from ..collation import is_array
from ..dlpack import CPU_DEVICE, DLPackArray, type_code
from .array_spec import ArraySpec
from .destination import DeviceArrays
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

    def __init__(self, gpu: Gpu, spec: ArraySpec, written: Event) -> None:
        self._gpu, self._spec, self._written = gpu, spec, written
        self._block = gpu.memory.take(spec.nbytes)

    @property
    def shape(self) -> tuple[int, ...]:
        """The size of each axis."""
        return self._spec.shape

    @property
    def dtype(self) -> str:
        """The name of the values' type, such as "float32"."""
        return self._spec.dtype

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
        array, spec = self._copied() if copy else self, self._spec
        if consumer is not None:
            array._written.make_wait(consumer)
        return _core.cuda_dlpack_capsule(
            array._block,
            self._gpu.index,
            spec.shape,
            [stride * spec.storage.itemsize for stride in spec.strides],
            type_code(spec.storage, spec.is_bfloat16),
            spec.storage.itemsize * 8,
            max_version is not None and max_version[0] >= 1,
            bool(copy),
        )

    def _copied(self) -> CudaArray:
        gpu, size = self._gpu, self._spec.nbytes
        gpu.memory.reclaim()
        copy = CudaArray(gpu, self._spec, gpu.event())
        gpu.after_everything().make_wait(gpu.stream)  # An importer may be writing to this array.
        if size:
            to, source = copy._block.address(), self._block.address()
            gpu.context.copy_on_device(to, source, size, gpu.stream)
        copy._written.record(gpu.stream)
        return copy

    def _downloaded(self) -> DLPackArray:
        gpu, size = self._gpu, self._spec.nbytes
        memory = gpu.staging.empty((size,), "uint8")
        gpu.after_everything().make_wait(gpu.stream)
        try:
            if size:
                gpu.context.download(address_of(memory), self._block.address(), size, gpu.stream)
            gpu.context.wait_for_stream(gpu.stream)
        except BaseException:
            gpu.keep_until_idle(memory)
            raise
        return DLPackArray(self._spec.over(memory), _core.Pool())


class DLPackDestination:
    """Is the Destination whose arrays are CudaArrays."""

    def __init__(self, gpu: Gpu) -> None:
        self.gpu = gpu

    def takes(self, leaf: Any) -> bool:
        return is_array(leaf)

    def move_other(self, leaf: Any) -> Any:
        return leaf

    def allocate(self, specs: Sequence[ArraySpec], written: Event) -> DeviceArrays:
        self.gpu.memory.reclaim()
        arrays = [CudaArray(self.gpu, spec, written) for spec in specs]
        # There is nothing to hand over, since only __dlpack__ learns which stream must wait.
        return DeviceArrays(arrays, [array._block.address() for array in arrays], lambda: None)

    def wrap_like(self, array: Any, like: Any) -> Any:
        return array
