"""One GPU: our stream on it, its events and its memory."""

from __future__ import annotations

from ... import _core
from ..._base.cached import cached_property
from ..._base.errors import warn_user
from .kernel_check import kernel_agrees_with_cpu
from .pool import Fence, PinnedPool, Pool

# Buffers whose copies could not be seen to end.
_stranded: list[object] = []


class Event:
    """Dropping one calls no CUDA, since that can happen anywhere. Its handle is used again, which
    does not affect the waits that were queued on it."""

    def __init__(self, context: _core.CudaContext, spares: list[int], timed: bool) -> None:
        self._context, self._spares = context, spares
        try:
            self.handle = spares.pop()
        except IndexError:
            self.handle = context.new_event(timed)

    def __del__(self) -> None:
        if hasattr(self, "handle"):
            self._spares.append(self.handle)

    def record(self, stream: int) -> None:
        self._context.record(self.handle, stream)

    def hold(self, stream: int) -> None:
        """Makes the stream's later work wait for this event. The host goes on."""
        self._context.hold_stream(stream, self.handle)

    def has_happened(self) -> bool:
        return self._context.has_happened(self.handle)

    def wait(self) -> None:
        self._context.wait_for_event(self.handle)

    def nanoseconds_since(self, earlier: Event) -> int:
        return round(self._context.milliseconds_between(earlier.handle, self.handle) * 1e6)


def _passed() -> bool:
    return True


class Gpu:
    def __init__(self, index: int, context: _core.CudaContext) -> None:
        self.index = index
        self.context = context
        self.stream = context.new_stream()
        self._spare_events: dict[bool, list[int]] = {False: [], True: []}
        # Never shown to the user, and held by each upload until it has ended, so it needs no fence.
        self.staging = PinnedPool(context, lambda: _passed)
        # To be written on our stream only.
        self.memory = Pool(context.allocate, self._free, self._fence_our_stream)
        self.kernel_failure: str | None = None  # why `kernel` turned out to be unusable

    def event(self, timed: bool = False) -> Event:
        return Event(self.context, self._spare_events[timed], timed)

    def after_everything(self) -> Event:
        """An event that follows all queued work. DLPack does not say on which streams a consumer
        has used an array, and JAX computes on another than the one it names."""
        event = self.event()
        if not self.context.record_everything(event.handle):
            self.context.wait_for_everything()
            event.record(self.stream)
        return event

    def _fence_our_stream(self) -> Fence:
        self.after_everything().hold(self.stream)
        return _passed

    def _free(self, address: int) -> None:
        self.context.wait_for_everything()
        self.context.free_memory(address)

    def outlast(self, buffers: object) -> None:
        """After a failure, keeps buffers until our stream is certain to be done with them."""
        _stranded.append(buffers)
        try:
            self.context.wait_for_stream(self.stream)
        except (RuntimeError, MemoryError):
            return
        _stranded[:] = [other for other in _stranded if other is not buffers]

    @cached_property
    def kernel(self) -> int | None:
        """The kernel that finishes packed images, if this build has it and this GPU gives the
        CPU's result with it."""
        if not _core.FINISH_PTX:
            return None
        try:
            kernel = self.context.load_finish()
            agrees = kernel_agrees_with_cpu(self, kernel)
            self.staging.trim()
            self.memory.trim()
            if agrees:
                return kernel
            self.kernel_failure = "the kernel's result for a test batch differs from the CPU's"
        except RuntimeError as error:
            self.kernel_failure = f"the kernel cannot run: {error}"
        warn_user(
            f"batches for cuda:{self.index} will be finished on the CPU: {self.kernel_failure}"
        )
        return None
