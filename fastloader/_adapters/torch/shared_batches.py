"""Takes a batch apart in a worker process, and puts it together again in the consumer.

The batch is pickled with a number in place of each tensor and each large array, so it may be of any
shape and class. Their bytes travel as blocks: in a lent segment, or in the message if they are few.
"""

from __future__ import annotations

import ctypes
import io
import math
import os
import pickle
import threading
from collections.abc import Callable, Iterator, Sequence
from multiprocessing.reduction import ForkingPickler
from typing import Any, NamedTuple

import numpy as np
import torch

from ..._base.deferring import AllocateBytes
from ..._base.dtypes import Array
from ..._base.frameworks import to_tensor
from ..._base.system import system
from .deferred import is_deferred, realise
from .segments import SMALL_BYTES, Borrower, Lender, Segment, private_bytes

_MESSAGE_BYTES = 8 << 10  # A longer message goes in a segment, so that many fit in the queue.
_ALIGNMENT = 64
# Bytes that no tensor shows are sent along if they are no more than those shown, or than this.
_SLACK_BYTES = 1 << 10
# Copying this much takes longer than torch does to pass on a storage that it has shared.
_WORTH_SHARING_BYTES = 1 << 20
_TV_TENSORS = "torchvision.tv_tensors."
_COPIED = "_fastloader_copied"

# A block is its bytes, or the number of a segment and how much of that it fills.
_Block = bytes | tuple[int, int]

# Each set of workers has its Borrower here, under the number that its messages carry.
borrowers: dict[int, Borrower] = {}
_unpacking = threading.local()


def _forget_borrowers() -> None:
    for borrower in borrowers.values():
        borrower.close()
    borrowers.clear()


os.register_at_fork(after_in_child=_forget_borrowers)


def _view(
    memory: torch.Tensor, dtype: torch.dtype, offset: int, shape: Sequence[int], strides: Any
) -> torch.Tensor:
    """Returns a tensor over the bytes of `memory` that autograd does not take for a view."""
    return torch.empty(0, dtype=dtype, device="cpu").set_(
        memory.untyped_storage(), offset, tuple(shape), strides
    )


def empty(allocate: AllocateBytes, shape: Sequence[int], dtype: torch.dtype) -> torch.Tensor:
    """Returns a contiguous tensor in the memory that `allocate` gives."""
    memory = allocate(math.prod(shape) * dtype.itemsize)
    return _view(to_tensor(memory), dtype, 0, shape, ())


def is_plain(tensor: torch.Tensor) -> bool:
    """Whether a dtype, a shape and strides say all about the tensor but its values."""
    if not tensor.is_cpu or tensor.layout is not torch.strided:
        return False
    is_special = tensor.requires_grad or tensor.is_nested or tensor.is_quantized
    return not (is_special or tensor.is_conj() or tensor.is_neg())


def _can_copy(storage: torch.UntypedStorage) -> bool:
    """A storage that the user has put in torch's shared memory stays there."""
    return not storage.is_shared() and (storage.data_ptr() != 0 or storage.nbytes() == 0)


def _is_large_array(value: Array) -> bool:
    return value.nbytes >= SMALL_BYTES and value.dtype.kind in "biufcmM" and value.dtype.isnative


def _part(number: int) -> Any:
    return _unpacking.parts[number]


def _tv_tensor(plain: torch.Tensor, cls: type[torch.Tensor], attributes: Any) -> torch.Tensor:
    tensor = plain.as_subclass(cls)
    vars(tensor).update(attributes)
    return tensor


class _Pickler(ForkingPickler):
    """Sets the parts aside. Sparse tensors, subclasses and the like come down to storages."""

    def __init__(self, file: io.BytesIO, allocate: AllocateBytes) -> None:
        super().__init__(file)
        self.parts: list[Any] = []
        self._allocate = allocate

    def reducer_override(self, value: Any) -> Any:
        if is_deferred(value):
            value = realise(value, self._allocate)
        cls = type(value)
        if issubclass(cls, torch.Tensor) and cls.__module__.startswith(_TV_TENSORS):
            with torch._C.DisableTorchFunctionSubclass():  # Their own pickling is slow.
                if is_plain(value):
                    return _tv_tensor, (value.as_subclass(torch.Tensor), cls, dict(vars(value)))
        if cls is torch.Tensor:
            is_part = is_plain(value) and _can_copy(value.untyped_storage())
        elif cls is torch.UntypedStorage:
            is_part = value.device.type == "cpu" and _can_copy(value)
        else:
            is_part = cls is np.ndarray and _is_large_array(value)
        if not is_part:
            return NotImplemented
        self.parts.append(value)
        return _part, (len(self.parts) - 1,)


class _Span(NamedTuple):
    """The bytes of a storage from the first to the last that a part shows."""

    start: int
    end: int
    number: int


def _span(tensor: torch.Tensor, number: int) -> _Span:
    start = int(tensor.storage_offset()) * tensor.itemsize
    last = sum((size - 1) * step for size, step in zip(tensor.shape, tensor.stride(), strict=True))
    return _Span(start, start + (last + 1) * tensor.itemsize if tensor.numel() else start, number)


def _overlapping(spans: list[_Span]) -> Iterator[list[_Span]]:
    group: list[_Span] = []
    end = 0
    for span in sorted(spans):
        if group and span.start >= end:
            yield group
            group = []
        group.append(span)
        end = max(end, span.end)
    if group:
        yield group


def _is_mostly_shown(size: int, shown: int) -> bool:
    return size <= shown + max(shown, _SLACK_BYTES)


def _share_if_lasting(storage: torch.UntypedStorage, parts: Sequence[Any], size: int) -> None:
    """Leaves to torch a storage that is copied again and again, if it has ample room."""
    if any(type(part) is not torch.Tensor or part.is_inference() for part in parts):
        return
    # A buffer that the dataset fills anew must go on being copied.
    version = max(part._version for part in parts)
    copied, known_version = vars(storage).get(_COPIED, (0, version))
    copied = copied + size if version == known_version else 0
    vars(storage)[_COPIED] = copied, version
    if copied > 3 * storage.nbytes() and system.room_for_torch_to_share() > 64 * storage.nbytes():
        storage.share_memory_()  # Every worker may do so, which is what the room is for.


class _Shipment:
    """Puts one batch's parts into blocks. Those that overlap here overlap in the consumer.

    Attributes:
        places: For each part, its block's number and its layout there. A storage has none.
    """

    def __init__(self, lender: Lender, parts: list[Any]) -> None:
        self._lender, self._parts = lender, parts
        self._lent: list[Segment] = []
        self.blocks: list[_Block] = []
        self.places: list[tuple[Any, ...]] = [()] * len(parts)

    def fill(self) -> None:
        by_storage: dict[torch.UntypedStorage, list[int]] = {}
        for number, part in enumerate(self._parts):
            if type(part) is np.ndarray:
                self._add_array(part, number)
            else:
                storage = part.untyped_storage() if type(part) is torch.Tensor else part
                by_storage.setdefault(storage, []).append(number)
        for storage, numbers in by_storage.items():
            self._add_storage(storage, numbers)

    def lend(self, segment: Segment | None, size: int) -> _Block | None:
        if segment is None or not segment.lend():
            return None
        self._lent.append(segment)
        return segment.number, size

    def take_back(self) -> None:
        for segment in self._lent:
            segment.take_back()

    def _copy(self, address: int, size: int) -> _Block:
        if size >= SMALL_BYTES and (taken := self._lender.take(size)):
            ctypes.memmove(taken[0].address, address, size)
            if block := self.lend(taken[0], size):
                return block
        return bytes((ctypes.c_char * size).from_address(address)) if size else b""

    def _add_array(self, array: Array, number: int) -> None:
        order: Any = "F" if array.flags.fnc else "C"  # NumPy's own pickles choose the same.
        block = None
        if taken := self._lender.take(array.nbytes):
            np.ndarray(array.shape, array.dtype, taken[1], order=order)[...] = array
            block = self.lend(taken[0], array.nbytes)
        self.places[number] = len(self.blocks), array.dtype, array.shape, order
        self.blocks.append(block or array.tobytes(order))

    def _add(self, block: _Block, start: int, numbers: Sequence[int]) -> None:
        """Adds a block that begins at byte `start` of these parts' storage."""
        for number in numbers:
            place: tuple[Any, ...] = (len(self.blocks),)
            if type(part := self._parts[number]) is torch.Tensor:
                offset = part.storage_offset() - start // part.itemsize
                place += part.dtype, offset, tuple(part.shape), part.stride()
            self.places[number] = place
        self.blocks.append(block)

    def _add_storage(self, storage: torch.UntypedStorage, numbers: list[int]) -> None:
        address, size = storage.data_ptr(), storage.nbytes()
        if block := self.lend(self._lender.at(address), size):
            self._add(block, 0, numbers)
            return
        parts = [self._parts[number] for number in numbers]
        shown = sum(part.nbytes if type(part) is torch.Tensor else size for part in parts)
        if _is_mostly_shown(size, shown):
            self._add(self._copy(address, size), 0, numbers)
        else:
            self._add_slices(storage, numbers)
        if shown >= _WORTH_SHARING_BYTES:
            _share_if_lasting(storage, parts, min(shown, size))

    def _add_slices(self, storage: torch.UntypedStorage, numbers: list[int]) -> None:
        """Sends only what tensors show of a much larger storage, such as the whole dataset's."""
        spans = []
        for number in numbers:
            span = _span(part := self._parts[number], number)
            if _is_mostly_shown(span.end - span.start, part.nbytes):
                spans.append(span)
            else:
                gathered = empty(self._lender.allocate, part.shape, part.dtype).copy_(part)
                self._parts[number] = gathered
                self._add_storage(gathered.untyped_storage(), [number])
        for group in _overlapping(spans):
            start = group[0].start // _ALIGNMENT * _ALIGNMENT
            end = min(max(span.end for span in group), storage.nbytes())
            block = self._copy(storage.data_ptr() + start, max(end - start, 0))
            self._add(block, start, [span.number for span in group])


class _Packed:
    """Becomes the batch again when it is unpickled."""

    def __init__(self, unpack: Callable[..., Any], *arguments: Any) -> None:
        self._call = unpack, arguments

    def __reduce_ex__(self, protocol: object) -> tuple[Any, ...]:
        return self._call


def pack(batch: Any, lender: Lender, workers: int) -> _Packed:
    """Returns what goes on the queue for the batch. `workers` names the consumer's Borrower."""
    file = io.BytesIO()
    pickler = _Pickler(file, lender.allocate)
    pickler.dump(batch)
    if not pickler.parts and file.tell() <= _MESSAGE_BYTES and lender.is_unused:
        return _Packed(pickle.loads, file.getvalue())
    shipment = _Shipment(lender, pickler.parts)
    try:
        shipment.fill()
        message = pickle.dumps((shipment.blocks, shipment.places, file.getvalue()))
        block = None
        if (size := len(message)) > _MESSAGE_BYTES and (taken := lender.take(size, True)):
            taken[1].data[:] = message
            block = shipment.lend(taken[0], size)
    except BaseException:
        shipment.take_back()
        raise
    return _Packed(_unpack, workers, lender.worker, lender.end_batch(), block or message)


def _borrower(workers: int) -> Borrower:
    if (borrower := borrowers.get(workers)) is None:
        raise RuntimeError("the loader was closed while it waited for a batch")
    return borrower


def _memory_of(block: _Block, workers: int, worker: int) -> Array:
    if isinstance(block, tuple):
        return _borrower(workers).borrow(worker, *block)
    memory = private_bytes(len(block))
    memory.data[:] = block
    return memory


def _unpack(workers: int, worker: int, news: list[int] | None, message: _Block) -> Any:
    if news is not None:
        _borrower(workers).update(worker, news)
    blocks, places, batch = pickle.loads(
        message if isinstance(message, bytes) else _memory_of(message, workers, worker).data
    )
    memories = [_memory_of(block, workers, worker) for block in blocks]
    wholes: dict[int, torch.Tensor] = {}
    parts: list[Any] = []
    for block, *layout in places:
        if layout and isinstance(layout[0], np.dtype):
            parts.append(np.ndarray(layout[1], layout[0], memories[block], order=layout[2]))
            continue
        if block not in wholes:
            wholes[block] = to_tensor(memories[block])
        parts.append(_view(wholes[block], *layout) if layout else wholes[block].untyped_storage())
    _unpacking.parts = parts
    try:
        return pickle.loads(batch)
    finally:
        _unpacking.parts = None
