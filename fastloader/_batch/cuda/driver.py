"""Loads the CUDA driver at its first use, so that importing and forking stay safe."""

import functools
import re
import threading
from typing import Any

from ... import _core
from .gpu import Gpu
from .pool import Fence, PinnedPool

LIBRARY = "libcuda.so.1"


class NoGpu(RuntimeError):
    """Reports that no GPU is usable. The message first says what is missing, such as the driver."""


class Cuda:
    """Holds the process's GPUs. They and their pools are never released, since batches may live
    on."""

    def __init__(self, library: str) -> None:
        try:
            self._driver = _core.CudaDriver(library)
        except OSError as error:
            raise NoGpu(f"the NVIDIA driver is missing: {error}") from None
        # The garbage collector may close a loader, and so ask for a GPU, while this is held.
        self._lock = threading.RLock()
        self._gpus: dict[int, Gpu] = {}
        self._pinned: PinnedPool | None = None

    def version(self) -> str:
        number = self._driver.version()
        return f"{number // 1000}.{number % 1000 // 10}"

    def count(self) -> int:
        """Starts the driver, and returns the number of GPUs. It raises NoGpu if there is none."""
        try:
            count = self._driver.start()
        except RuntimeError as error:
            if "CUDA_ERROR_NO_DEVICE" not in str(error):
                raise NoGpu(f"the NVIDIA driver cannot start: {error}") from None
            count = 0
        if count == 0:
            raise NoGpu("the device is missing: the driver sees no GPU; check CUDA_VISIBLE_DEVICES")
        return count

    def _in_use(self) -> list[int]:
        return [index for index in range(self.count()) if self._driver.is_in_use(index)]

    def gpu(self, index: int | None) -> Gpu:
        """Returns a GPU. For None it is the one that a framework has made current or is using."""
        count = self.count()
        if index is None:
            index = self._driver.current_device()
        if index is None:
            index = min(self._in_use(), default=0)
        if index >= count:
            raise NoGpu(f"the device is missing: cuda:{index} is not among the {count} visible")
        with self._lock:
            if index not in self._gpus:
                self._gpus.setdefault(index, Gpu(index, self._driver.context(index)))
            return self._gpus[index]

    def _fence_every_gpu(self) -> Fence:
        events = [self.gpu(index).after_everything() for index in self._in_use()]
        return lambda: all(event.has_happened() for event in events)

    def pinned(self) -> PinnedPool:
        """Returns the pool for pinned batches, which the user may copy from on any stream or
        GPU."""
        context = self.gpu(None).context
        with self._lock:
            self._pinned = self._pinned or PinnedPool(context, self._fence_every_gpu)
            return self._pinned

    def started_gpus(self) -> list[Gpu]:
        return list(self._gpus.values())

    def trim(self) -> None:
        """Frees the idle memory of every pool."""
        for gpu in self.started_gpus():
            gpu.staging.trim()
            gpu.memory.trim()
        if self._pinned is not None:
            self._pinned.trim()


@functools.cache
def cuda() -> Cuda:
    """Returns the process's one Cuda, or raises NoGpu if there is no driver."""
    return Cuda(LIBRARY)


def kernel_failures() -> dict[int, str | None]:
    """Maps each GPU in use to why it cannot finish images, or to None. It does not start CUDA."""
    gpus = cuda().started_gpus() if cuda.cache_info().currsize else []
    return {gpu.index: gpu.kernel_failure for gpu in gpus}


def describe_cuda() -> dict[str, Any]:
    """Returns the versions of the driver and of our kernel. It does not start CUDA."""
    label = re.search(r"^\.version (\S+)\s+\.target (\S+)", _core.FINISH_PTX, re.MULTILINE)
    try:
        version = cuda().version()
    except RuntimeError:
        version = None
    return {"driver": version, "kernel": f"PTX {label[1]} for {label[2]}" if label else None}
