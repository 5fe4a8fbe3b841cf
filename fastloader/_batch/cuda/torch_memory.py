"""Takes pinned and GPU memory from torch's allocators, which alone know torch's queued work."""

from collections.abc import Sequence
from typing import Any

import torch

from ..._base.frameworks import from_tensor, loaded
from ..collation import as_array, is_array, map_leaves
from ..memory import Memory
from ..outputs import Output, Role
from .array_spec import ArraySpec, spec_of
from .destination import DeviceArrays
from .driver import NoGpu, cuda
from .gpu import Event

_COPIED_TYPES = {
    *(torch.bool, torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64),
    *(torch.float16, torch.bfloat16, torch.float32, torch.float64),
}


def _empty(spec: ArraySpec, **where: Any) -> torch.Tensor:
    dtype = getattr(torch, spec.dtype)
    return torch.empty_strided(spec.shape, spec.strides, dtype=dtype, **where)


def check_pinning() -> None:
    """Raises NoGpu if torch cannot pin memory."""
    if not torch.cuda.is_available():
        raise NoGpu("torch sees no GPU")


def pinned_memory(output: Output, shape: tuple[int, ...]) -> Memory:
    """Allocates one output of a batch as a pinned tensor."""
    name = output.dtype.label if output.role is Role.IMAGE else "int64"
    tensor = torch.empty(shape, dtype=getattr(torch, name), device="cpu", pin_memory=True)
    return Memory(from_tensor(tensor), tensor)


def _pinned(leaf: Any) -> Any:
    if hasattr(leaf, "pin_memory"):
        return leaf.pin_memory()  # A tensor that is already pinned returns itself.
    if not is_array(leaf):
        return leaf
    leaf = as_array(leaf)
    # Even a view of pinned memory is copied: the allocator knows only its own tensors.
    tensor = _empty(spec_of(leaf), device="cpu", pin_memory=True)
    from_tensor(tensor)[...] = leaf
    return tensor


def pin(batch: Any) -> Any:
    """Returns the batch with each of its arrays in a pinned tensor."""
    return map_leaves(_pinned, batch, lambda nest: hasattr(nest, "pin_memory"))


def _is_tv_tensor(leaf: Any) -> bool:
    tv_tensors = loaded("torchvision.tv_tensors")
    return tv_tensors is not None and isinstance(leaf, tv_tensors.TVTensor)


class TorchDestination:
    """Is the Destination whose arrays are tensors.

    They are allocated on the consumer's stream like the training loop's own, so torch's usual rules
    hold for them, and their memory is free as soon as they are dropped.
    """

    def __init__(self, index: int | None) -> None:
        if torch.version.cuda is None:
            raise NoGpu(f"a CUDA build of torch is missing: {torch.__version__} has no CUDA")
        cuda().count()  # This raises a clearer error than torch would.
        self.gpu = cuda().gpu(torch.cuda.current_device() if index is None else index)
        self._device = torch.device("cuda", self.gpu.index)

    def takes(self, leaf: Any) -> bool:
        if not isinstance(leaf, torch.Tensor):
            return is_array(leaf)
        return (
            (type(leaf) is torch.Tensor or _is_tv_tensor(leaf))
            and leaf.is_cpu
            and leaf.layout is torch.strided
            and leaf.dtype in _COPIED_TYPES
            and not (leaf.requires_grad or leaf.is_nested or leaf.is_neg())
        )

    def move_other(self, leaf: Any) -> Any:
        return leaf.to(self._device) if callable(getattr(leaf, "to", None)) else leaf

    def allocate(self, specs: Sequence[ArraySpec], written: Event) -> DeviceArrays:
        tensors = [_empty(spec, device=self._device) for spec in specs]
        owner = torch.cuda.current_stream(self._device)
        # Work that is queued on that stream may still be using this memory under another name.
        vacated = self.gpu.event()
        vacated.record(owner.cuda_stream)
        vacated.make_wait(self.gpu.stream)

        def hand_over() -> None:
            consumer = torch.cuda.current_stream(self._device)
            written.make_wait(consumer.cuda_stream)
            if consumer.cuda_stream != owner.cuda_stream:
                for tensor in tensors:
                    tensor.record_stream(consumer)

        return DeviceArrays(tensors, [tensor.data_ptr() for tensor in tensors], hand_over)

    def wrap_like(self, array: Any, like: Any) -> Any:
        is_wrapped = _is_tv_tensor(like)
        return loaded("torchvision.tv_tensors").wrap(array, like=like) if is_wrapped else array
