"""Holds our stream, events and memory on one GPU."""

from __future__ import annotations

from ... import _core
from ..._base.cached import cached_property
from ..._base.errors import warn_user
from .kernel_check import kernel_agrees_with_cpu
from .pool import Fence, PinnedPool, Pool

# These buffers are kept for ever, since a copy that uses them may not have ended.
_stranded: list[object] = []


class Event:
    """Wraps a CUDA event. Dropping it calls no CUDA, since that can happen on any thread.

    Its handle goes back to `spares`. Using that again does not affect waits that are already
    queued.
    """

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

    def make_wait(self, stream: int) -> None:
        """Makes the stream's later work wait for this event, without blocking the host."""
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
    """Holds our stream on one device, with pools of staging memory and of device memory."""

    def __init__(self, index: int, context: _core.CudaContext) -> None:
        self.index = index
        self.context = context
        self.stream = context.new_stream()
        self._spare_events: dict[bool, list[int]] = {False: [], True: []}
        # Staging needs no fence: users never see it, and each upload holds it until its end.
        self.staging = PinnedPool(context, lambda: _passed)
        # Only our stream may write to memory that is fresh from this pool.
        self.memory = Pool(context.allocate, self._free, self._fence_our_stream)
        self.kernel_failure: str | None = None  # It says why `kernel` is unusable.

    def event(self, timed: bool = False) -> Event:
        return Event(self.context, self._spare_events[timed], timed)

    def after_everything(self) -> Event:
        """Returns an event that follows the work that is queued on all streams.

        DLPack does not say on which streams a consumer has used an array, and JAX computes on
        another than the one that it names.
        """
        event = self.event()
        if not self.context.record_everything(event.handle):
            self.context.wait_for_everything()
            event.record(self.stream)
        return event

    def _fence_our_stream(self) -> Fence:
        self.after_everything().make_wait(self.stream)
        return _passed

    def _free(self, address: int) -> None:
        self.context.wait_for_everything()
        self.context.free_memory(address)

    def keep_until_idle(self, buffers: object) -> None:
        """After a failure, keeps buffers until our stream is certain to be done with them."""
        _stranded.append(buffers)
        try:
            self.context.wait_for_stream(self.stream)
        except (RuntimeError, MemoryError):
            return
        _stranded[:] = [other for other in _stranded if other is not buffers]

    @cached_property
    def kernel(self) -> int | None:
        """The kernel that finishes packed images. It is None if absent or unlike the CPU's
        result."""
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
