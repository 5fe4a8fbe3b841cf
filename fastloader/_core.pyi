"""The C extension. csrc/python holds its source."""

import os
from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias, final

import numpy as np
from numpy.typing import DTypeLike, NDArray

# A key, or the states of the libraries' generators.
_Random: TypeAlias = int | NDArray[np.uint32]
# A path, with the file's size, its times of modification and change in nanoseconds, and its inode.
_File: TypeAlias = tuple[bytes, int, int, int, int]
# The offset and size of what is wanted; then those of a checksummed payload around it, or zeros.
_Range: TypeAlias = tuple[_File, int, int, int, int]
# A path, a range, encoded bytes, or pixels of shape (height, width, channels).
_Field: TypeAlias = str | _Range | bytes | memoryview | NDArray[Any]
# Recipe, randomness, image, mask, boxes.
_Record: TypeAlias = tuple[Recipe, _Random, _Field, _Field | None, NDArray[np.float32] | None]
# Role, dtype, interleaved, expected (channels, height, width), memory for the whole batch, and
# whether that holds images packed for the GPU.
_Output: TypeAlias = tuple[int, int, bool, tuple[int, int, int], NDArray[Any] | None, bool]
# Name, arguments, input steps, torchvision version, on a tensor, on the mask.
_Step: TypeAlias = tuple[str, dict[str, float], list[int], int, bool, bool]
# Kind, the image's own share in a blend, the patch as (x, y, width, height).
_Mix: TypeAlias = tuple[int, float, tuple[int, int, int, int]]
# An array; or a file's descriptor, first byte, count of rows, and need of a byte swap.
_Rows: TypeAlias = NDArray[Any] | tuple[int, int, int, bool]
# What packed images become: (channels, height, width), dtype, interleaved.
_Finish: TypeAlias = tuple[tuple[int, int, int], int, bool]
# The problem, its offset, and the member's name if it is known.
_Damage: TypeAlias = tuple[str, int, str]
# An index's ends and entries, the names of its fields, any damage, and a count of symbolic links.
_Scan: TypeAlias = tuple[bytes, bytes, tuple[str, ...], _Damage | None, int]

FINISH_PTX: str  # empty in a build without the CUDA Toolkit
TIMED_OUT: int
PARKED: int

def cpu_level() -> str: ...
def cap_cpu(level: str, /) -> None: ...
def follow_pillow(major: int, minor: int, /) -> None: ...
def formats() -> list[str]: ...
def decode(
    data: bytes,
    mode: str,
    exif: bool,
    region: tuple[int, int, int, int] | None,
    shrink: int,
    store: Store | None,
    /,
) -> tuple[NDArray[np.uint8], str] | None:
    """Planar pixels and the decoder's name, or None for a file that is left to Pillow."""

def check(data: bytes, exif: bool, store: Store | None, /) -> tuple[int, int, bool, str] | None:
    """If Pillow will read the whole file: its width and height, whether it is a grey JPEG, and the
    decoder's name. Decodes one pixel. None for a file that is left to Pillow."""

def key(*values: int) -> int:
    """A 64-bit hash of the values, the same in every release."""

def sample_keys(epoch_key: int, position: int, stride: int, indices: Iterable[Any], /) -> list[int]:
    """key(epoch_key, position + i * stride, index) for each; one that is no integer counts as 0."""

def permutation(key: int, count: int, /) -> NDArray[np.int64]: ...
def mix(images: NDArray[Any], dtype: int, interleaved: bool, how: _Mix, /) -> None: ...
def gather(
    rows: _Rows, indices: NDArray[np.int64], slots: NDArray[np.int64] | None, batch: NDArray[Any], /
) -> None:
    """batch[slots] = rows[indices]; without slots, batch[:] is filled."""

def gather_padded(
    rows: _Rows,
    starts: NDArray[np.int64],
    lengths: NDArray[np.int64],
    slots: NDArray[np.int64] | None,
    batch: NDArray[Any],
    mask: NDArray[np.bool_],
    fill: bytes,
    /,
) -> None: ...
def gather_files(paths: tuple[str, ...], header: bytes, batch: NDArray[Any], /) -> int:
    """How many rows it read before a file that it could not, or that has another header."""

def read_file(path: str | bytes, /) -> bytes | None:
    """None for a file that is large or unreadable."""

def read_range(range: _Range, /) -> bytes: ...
def close_idle_files() -> None: ...
def stack(rows: tuple[NDArray[Any], ...], batch: NDArray[Any], /) -> bool:
    """Copies the rows. False, having done nothing, unless each is contiguous or interleaved."""

def task_times(task: int, /) -> tuple[int, int] | None:
    """The nanoseconds that a thread has run, and has waited for a core."""

def is_pooled(array: object, /) -> bool: ...
def dlpack_capsule(
    array: NDArray[Any], type_code: int, versioned: bool, copied: bool, /
) -> object: ...

@final
class ShardScanner:
    """Shared by the threads that scan one dataset. Scans release the GIL."""

    def tar(self, file: int, size: int, /) -> _Scan: ...
    def tfrecord(self, file: int, size: int, /) -> _Scan: ...
    def cancel(self) -> None: ...
    def bytes_passed(self) -> int: ...

def narrow_index(
    ends: bytes, entries: bytes, serves: NDArray[np.uint64], needed: int, /
) -> tuple[bytes, bytes]: ...
def look_up_sample(
    ends: bytes, entries: bytes, fields: tuple[str, ...], file: _File, number: int, /
) -> tuple[str, dict[str, Any], str | None, int, int]:
    """The key, the values, a repeated field, and the record's offset and size."""

def split_tar(
    window: memoryview, final: bool, /
) -> tuple[int, list[tuple[str, dict[str, Any], str | None]], _Damage | None]:
    """Bytes consumed, and each sample's key, members and repeated field."""

def split_tfrecord(
    window: memoryview, final: bool, /
) -> tuple[int, list[tuple[int, dict[str, Any] | None, bool]], _Damage | None]:
    """Bytes consumed, and each record's offset, features and whether its checksum is right."""

def parse_example(payload: bytes, /) -> dict[str, Any] | None: ...
def is_tfrecord(start: bytes, /) -> bool: ...

@final
class Store:
    def __new__(
        cls,
        folder: str | os.PathLike[str] | None,
        disk_bytes: int,
        memory_bytes: int,
        is_private: bool = False,
        /,
    ) -> Store: ...
    def get(self, key: bytes, /) -> bytes | None: ...
    def put(self, key: bytes, value: bytes | bytearray | memoryview, /) -> bool:
        """Whether it went to disk. A value has at most 1 GiB."""
    def flush(self) -> None: ...
    def unsaved(self) -> int:
        """How many values could not be written to disk."""

def make_store_folder(folder: str, is_private: bool, /) -> None:
    """Unless it is private, it gets the permissions of the folder above. The path is absolute."""

def measure_store(folder: str, /) -> tuple[int, int]:
    """The count of values, and their bytes on disk."""

def clear_store(folder: str, /) -> tuple[int, int]:
    """Returns what the store measured before."""

@final
class Cache:
    """Of samples; in memory without a folder."""

    def __new__(cls, folder: str | None, budget: int, /) -> Cache: ...
    def memory_used(self) -> int: ...

@final
class Pool:
    def empty(self, shape: Sequence[int], dtype: DTypeLike, /) -> NDArray[Any]: ...
    def keep(self, idle_bytes: int, /) -> None: ...
    def idle_bytes(self) -> int: ...

@final
class Recipe:
    def __new__(
        cls,
        program: tuple[Any, ...],
        mode: str,
        exif: bool,
        draft: bool,
        max_pixels: int,
        jpeg_index: Store | None,
    ) -> Recipe: ...
    def head_length(self) -> int:
        """How many of the program's first nodes a cache saves."""
    def cache_key(self, settings: bytes, /) -> bytes:
        """The part that all samples' keys share. `settings` are whatever else changes pixels."""
    def use_cache(self, cache: Cache, key: bytes, /) -> None:
        """At most once, before any batch has the recipe."""
    def draw(
        self,
        random: _Random,
        height_width_channels: tuple[int, int, int],
        is_float: bool,
        has_mask: bool,
        boxes: NDArray[np.float32] | None,
        describe: bool,
        /,
    ) -> Any:
        """Advances generators' states in place, and returns the (x, y, width, height) of the image
        that the result depends on. To `describe` is to return instead the list of _Step, and the
        last step of each view and of the mask."""

@final
class Batch:
    def __new__(
        cls,
        pool: Pool,
        outputs: tuple[_Output, ...],
        records: list[_Record | None],
        mix: _Mix | None = None,
        /,
    ) -> Batch:
        """A record of None is a sample that has already failed."""
    def run(self) -> bool:
        """Works on this thread, without an engine. True if every sample is done."""
    def failures(self) -> list[tuple[int, Exception | None]]: ...
    def ragged(self, output: int, /) -> dict[int, NDArray[Any]]:
        """By row, the results that did not fit the output's memory."""
    def counters(self) -> dict[str, int]: ...
    def slower_than(self, ns: int, /) -> list[tuple[int, int]]:
        """The time and the slot of each sample that took longer."""

@final
class Engine:
    def __new__(cls, workers: int, read_ahead_bytes: int = ..., /) -> Engine: ...
    def limit(self, workers: int, /) -> None:
        """No more compute at once, unless the consumer is waiting for them."""
    def reading(self) -> tuple[int, int]:
        """The threads that read ahead, and the bytes of their buffers."""
    def stop(self, patience: float, /) -> bool: ...
    def submit(self, batch: Batch, /) -> None: ...
    def withdraw(self, batch: Batch, /) -> None: ...
    def wait(self, batches: tuple[Batch, ...], report_parked: bool, timeout: float, /) -> int:
        """The index of a settled batch, PARKED or TIMED_OUT."""
    def wait_for_parked(self) -> bool: ...
    def take_parked(self) -> tuple[Batch, int] | None: ...
    def resubmit(self, batch: Batch, slot: int, record: _Record, /) -> None: ...
    def fail(self, batch: Batch, slot: int, /) -> None: ...
    def drop(self, batch: Batch, slot: int, /) -> None: ...

def packed_size(finish: _Finish, /) -> int:
    """The bytes of one packed image, or 0 if such images cannot be packed."""

def finish_on_host(finish: _Finish, packed: NDArray[np.uint8], out: NDArray[Any], /) -> None: ...
def cuda_dlpack_capsule(
    block: CudaBlock,
    device: int,
    shape: Sequence[int],
    byte_strides: Sequence[int],
    type_code: int,
    type_bits: int,
    versioned: bool,
    copied: bool,
    /,
) -> object: ...

@final
class CudaBlock:
    """One reference to memory that it does not own."""

    def __new__(cls, address: int, /) -> CudaBlock: ...
    def address(self) -> int: ...
    def share(self) -> CudaBlock: ...
    def is_shared(self) -> bool: ...
    def bytes(self, size: int, /) -> NDArray[np.uint8]:
        """For host memory only."""

@final
class CudaDriver:
    """Failed calls raise RuntimeError or MemoryError. Only `version` works before `start`."""

    def __new__(cls, library: str, /) -> CudaDriver: ...
    def version(self) -> int: ...
    def start(self) -> int:
        """Initialises CUDA, and returns the number of devices."""
    def current_device(self) -> int | None: ...
    def is_in_use(self, device: int, /) -> bool: ...
    def context(self, device: int, /) -> CudaContext: ...

@final
class CudaContext:
    """Only the `wait_for` methods wait on the host."""

    def allocate(self, size: int, /) -> int: ...
    def free_memory(self, address: int, /) -> None: ...
    def allocate_pinned(self, size: int, /) -> int: ...
    def free_pinned(self, address: int, /) -> None: ...
    def new_stream(self) -> int: ...
    def new_event(self, timed: bool, /) -> int: ...
    def record(self, event: int, stream: int, /) -> None: ...
    def record_everything(self, event: int, /) -> bool:
        """False if the driver is too old for it."""
    def hold_stream(self, stream: int, event: int, /) -> None: ...
    def has_happened(self, event: int, /) -> bool: ...
    def milliseconds_between(self, first: int, second: int, /) -> float: ...
    def wait_for_event(self, event: int, /) -> None: ...
    def wait_for_stream(self, stream: int, /) -> None: ...
    def wait_for_everything(self) -> None: ...
    def upload(self, to: int, source: int, size: int, stream: int, /) -> None: ...
    def download(self, to: int, source: int, size: int, stream: int, /) -> None: ...
    def copy_on_device(self, to: int, source: int, size: int, stream: int, /) -> None: ...
    def copy_on_host(self, to: int, source: int, size: int, stream: int, /) -> None: ...
    def load_finish(self) -> int: ...
    def finish(
        self, kernel: int, finish: _Finish, to: int, packed: int, samples: int, stream: int, /
    ) -> None: ...
