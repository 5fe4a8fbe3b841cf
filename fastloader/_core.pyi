"""The C extension. csrc/python holds its source."""

import os
from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

# A key, or the states of the libraries' generators.
_Random: TypeAlias = int | NDArray[np.uint32]
# A path, encoded bytes, or pixels of shape (height, width, channels).
_Field: TypeAlias = str | bytes | NDArray[Any]
# Recipe, randomness, image, mask, boxes.
_Record: TypeAlias = tuple[Recipe, _Random, _Field, _Field | None, NDArray[np.float32] | None]
# Role, dtype, interleaved, expected (channels, height, width), memory for the whole batch.
_Output: TypeAlias = tuple[int, int, bool, tuple[int, int, int], NDArray[Any] | None]
# Name, arguments, input steps, torchvision version, on a tensor, on the mask.
_Step: TypeAlias = tuple[str, dict[str, float], list[int], int, bool, bool]
# Kind, the image's own share in a blend, the patch as (x, y, width, height).
_Mix: TypeAlias = tuple[int, float, tuple[int, int, int, int]]
# An array; or a file's descriptor, first byte, count of rows, and need of a byte swap.
_Rows: TypeAlias = NDArray[Any] | tuple[int, int, int, bool]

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

def sample_keys(epoch_key: int, position: int, indices: Iterable[int], /) -> list[int]:
    """key(epoch_key, position + i, index) for each index."""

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

def is_pooled(array: object, /) -> bool: ...
def dlpack_capsule(
    array: NDArray[Any], type_code: int, versioned: bool, copied: bool, /
) -> object: ...

class Store:
    def __new__(
        cls, folder: str | os.PathLike[str] | None, disk_bytes: int, memory_bytes: int, /
    ) -> Store: ...
    def flush(self) -> None: ...
    def unsaved(self) -> int:
        """How many values could not be written to disk."""

def measure_store(folder: str, /) -> tuple[int, int]:
    """The count of values, and their bytes on disk."""

def clear_store(folder: str, /) -> tuple[int, int]:
    """Returns what the store measured before."""

class Pool:
    def empty(self, shape: Sequence[int], dtype: DTypeLike, /) -> NDArray[Any]: ...
    def keep(self, idle_bytes: int, /) -> None: ...
    def idle_bytes(self) -> int: ...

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

class Engine:
    def __new__(cls, workers: int, /) -> Engine: ...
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
