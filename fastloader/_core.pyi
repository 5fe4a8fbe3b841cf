"""Declares the C extension, whose source is in csrc/python."""

import os
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeAlias, final

import numpy as np
from numpy.typing import DTypeLike, NDArray
from typing_extensions import Self, disjoint_base

# Randomness is a key, or the states of the libraries' generators.
_Random: TypeAlias = int | NDArray[np.uint32]
# A file is its path, size, times of modification and change in nanoseconds, and inode.
_File: TypeAlias = tuple[bytes, int, int, int, int]
# A range is a file, an offset and a size, and then those of a checksummed payload around it or 0s.
_Range: TypeAlias = tuple[_File, int, int, int, int]
# A field is a path, a range, encoded bytes, or pixels of shape (height, width, channels).
_Field: TypeAlias = str | _Range | bytes | memoryview | NDArray[Any]
# A record is one sample's recipe, randomness, image, mask and boxes.
_Record: TypeAlias = tuple[Recipe, _Random, _Field, _Field | None, NDArray[np.float32] | None]
# An output is its role, dtype, whether it is interleaved, the expected (channels, height, width),
# the memory for the whole batch, and whether that holds images packed for the GPU.
_Output: TypeAlias = tuple[int, int, bool, tuple[int, int, int], NDArray[Any] | None, bool]
# A step is its name, arguments, input steps and torchvision's version, and then whether it works on
# a tensor and whether on the mask.
_Step: TypeAlias = tuple[str, dict[str, float], list[int], int, bool, bool]
# A mix is its kind, the image's own share in a blend, and the patch as (x, y, width, height).
_Mix: TypeAlias = tuple[int, float, tuple[int, int, int, int]]
# Rows are an array, or a file's descriptor, first byte, count of rows and need of a byte swap.
_Rows: TypeAlias = NDArray[Any] | tuple[int, int, int, bool]
# Packed images are finished to this (channels, height, width) and dtype, interleaved or not.
_Finish: TypeAlias = tuple[tuple[int, int, int], int, bool]
# Damage is the problem, its offset, and the member's name if that is known.
_Damage: TypeAlias = tuple[str, int, str]
# A scan gives an index's ends and entries, its fields' names, any damage, and a count of symlinks.
_Scan: TypeAlias = tuple[bytes, bytes, tuple[str, ...], _Damage | None, int]

FINISH_PTX: str  # It is empty in a build without the CUDA Toolkit.
trace_pool: Pool  # Traces keep their files and pixels in this.
TIMED_OUT: int
PARKED: int

def cpu_level() -> str:
    """Returns the name of the instruction set that the kernels use."""

def cap_cpu(level: str, /) -> None:
    """Keeps the kernels from using an instruction set above `level`."""

def follow_pillow(major: int, minor: int, /) -> None:
    """Makes resizing give the pixels of this version of Pillow."""

def formats() -> list[str]:
    """Returns the image formats that this build decodes."""

def decode(
    data: bytes,
    mode: str,
    exif: bool,
    region: tuple[int, int, int, int] | None,
    shrink: int,
    store: Store | None,
    /,
) -> tuple[NDArray[np.uint8], str] | None:
    """Returns planar pixels and the decoder's name, or None for a file that is left to Pillow."""

def check(data: bytes, exif: bool, store: Store | None, /) -> tuple[int, int, bool, str] | None:
    """Checks that Pillow will read the whole file, by decoding one pixel.

    Returns the width, the height, whether it is a grey JPEG, and the decoder's name, or None for a
    file that is left to Pillow.
    """

def decode_whole_jpeg(
    data: bytes | memoryview,
    channels: int,
    blue_first: bool,
    shrink: int,
    orientation: int,
    store: Store | None,
    /,
) -> NDArray[np.uint8] | None:
    """Returns pixels (height, width) or (height, width, 3) from the seeking decoder.

    `channels` is 1 for the luma, 3 for colour, or 0 for as many as the file has. `orientation` is
    an EXIF tag's value. The result is None if the decoder declines the file or runs out of memory.
    """

def redirect(builtin: Callable[..., Any], target: Callable[..., Any] | None, /) -> None:
    """Sends every call of a builtin function to `target`, or with None to its own code again."""

def copy_builtin(builtin: Callable[..., Any], /) -> Callable[..., Any]:
    """Returns a builtin with the same code, which is not redirected along with the first.

    Both functions raise TypeError unless the builtin takes its arguments as a tuple.
    """

def key(*values: int) -> int:
    """Returns a 64-bit hash of the values, which is the same in every release."""

def sample_keys(epoch_key: int, position: int, stride: int, indices: Iterable[Any], /) -> list[int]:
    """Returns key(epoch_key, position + i * stride, index) for each index; a non-integer is 0."""

def read_torch_state(twister: NDArray[np.uint32], state: NDArray[np.uint8], /) -> None:
    """Sets one generator's row of the states from what a torch.Generator's get_state() gave."""

def write_torch_state(twister: NDArray[np.uint32], state: NDArray[np.uint8], /) -> None:
    """Updates such a state from the row."""

def read_python_state(twister: NDArray[np.uint32], state: tuple[Any, ...], /) -> None:
    """Sets one generator's row of the states from what random.getstate() gave."""

def get_python_twister(generator: object, memory: memoryview, /) -> bytes:
    """Copies the memory of a `random.Random` between two of its draws."""

def set_python_twister(generator: object, memory: memoryview, state: bytes, /) -> None:
    """Overwrites that memory between two of its draws."""

def seed_generators(generators: tuple[Any, ...], key: int, /) -> None:
    """Sets the global generators, which _adapters/global_generators.py describes, from the key."""

def call_seeded(
    generators: tuple[Any, ...], key: int, function: Callable[[Any], Any], argument: Any, /
) -> Any:
    """Does so for `function(argument)`, and puts them back afterwards."""

def permutation(key: int, count: int, /) -> NDArray[np.int64]:
    """Returns the numbers below `count` in an order that depends only on `key`."""

def mix(images: NDArray[Any], dtype: int, interleaved: bool, how: _Mix, /) -> None:
    """Applies MixUp or CutMix to a batch of images, in place."""

def gather(
    rows: _Rows, indices: NDArray[np.int64], slots: NDArray[np.int64] | None, batch: NDArray[Any], /
) -> None:
    """Does batch[slots] = rows[indices], or fills all of `batch` if `slots` is None."""

def gather_padded(
    rows: _Rows,
    starts: NDArray[np.int64],
    lengths: NDArray[np.int64],
    slots: NDArray[np.int64] | None,
    batch: NDArray[Any],
    mask: NDArray[np.bool_],
    fill: bytes,
    /,
) -> None:
    """Copies each sequence into its slot of `batch`, pads it with `fill`, and sets its `mask`."""

def gather_files(paths: tuple[str, ...], header: bytes, batch: NDArray[Any], /) -> int:
    """Reads a .npy file into each row, and returns how many it read.

    It stops at a file that it cannot read, or that has another header.
    """

def read_file(path: str | bytes, /) -> bytes | None:
    """Returns a file's bytes, or None if it is large or unreadable."""

def read_range(range: _Range, /) -> bytes:
    """Returns the bytes of a range, or raises if its file has changed or is corrupt."""

def close_idle_files() -> None: ...
def stack(rows: tuple[NDArray[Any], ...], batch: NDArray[Any], /) -> bool:
    """Copies the rows into `batch`, or returns False unless each is contiguous or interleaved."""

SYSTEM: str  # It is "linux" or "posix".

def map_shared(descriptor: int, /) -> NDArray[np.uint8]:
    """Maps a whole file. Unlike Python's mmap, it keeps no descriptor open."""

def task_times(task: int, /) -> tuple[int, int] | None:
    """Returns the nanoseconds that a thread has run, and those that it has waited for a core."""

def load_flag(memory: memoryview, /) -> int:
    """Reads the first byte. What its writer did before `store_flag` is then complete."""

def store_flag(memory: memoryview, value: int, /) -> None:
    """Writes the first byte, after all earlier reads and writes."""

def is_pooled(array: object, /) -> bool:
    """Returns whether the array's memory comes from a Pool."""

def dlpack_capsule(
    array: NDArray[Any], type_code: int, versioned: bool, copied: bool, /
) -> object: ...

@final
class ShardScanner:
    """Indexes shards. The threads that scan one dataset share it, and scans release the GIL."""

    def tar(self, file: int, size: int, /) -> _Scan: ...
    def tfrecord(self, file: int, size: int, /) -> _Scan: ...
    def cancel(self) -> None: ...
    def bytes_passed(self) -> int: ...

def narrow_index(
    ends: bytes, entries: bytes, serves: NDArray[np.uint64], needed: int, /
) -> tuple[bytes, bytes]:
    """Returns an index's ends and entries without the fields that are not needed."""

def look_up_sample(
    ends: bytes, entries: bytes, fields: tuple[str, ...], file: _File, number: int, /
) -> tuple[str, dict[str, Any], str | None, int, int]:
    """Returns a sample's key, its values, any repeated field, and its offset and size."""

def split_tar(
    window: memoryview, final: bool, /
) -> tuple[int, list[tuple[str, dict[str, Any], str | None]], _Damage | None]:
    """Returns the bytes consumed, each sample's key, members and repeated field, and any damage."""

def split_tfrecord(
    window: memoryview, final: bool, /
) -> tuple[int, list[tuple[int, dict[str, Any] | None, bool]], _Damage | None]:
    """Returns the bytes consumed, the records, and any damage.

    A record is its offset, its features, and whether its checksum is right.
    """

def parse_example(payload: bytes, /) -> dict[str, Any] | None:
    """Returns the features of a tf.train.Example, or None if the bytes are not one."""

def is_tfrecord(start: bytes, /) -> bool: ...

@final
class Store:
    """Keeps values by key, on disk under `folder` or else in memory, within the given sizes."""

    def __new__(
        cls,
        folder: str | os.PathLike[str] | None,
        disk_bytes: int,
        memory_bytes: int,
        is_private: bool = False,
        follows_demand: bool = False,
        /,
    ) -> Store: ...
    def get(self, key: bytes, /) -> bytes | None: ...
    def put(self, key: bytes, value: bytes | bytearray | memoryview, /) -> bool:
        """Stores a value of at most 1 GiB, and returns whether it went to disk."""
    def flush(self) -> None: ...
    def unsaved(self) -> int:
        """Returns how many values could not be written to disk."""

def make_store_folder(folder: str, is_private: bool, /) -> None:
    """Makes the folder at an absolute path, with its parent's permissions unless it is private."""

def measure_store(folder: str, /) -> tuple[int, int]:
    """Returns the count of a store's values, and their bytes on disk."""

def clear_store(folder: str, /) -> tuple[int, int]:
    """Deletes a store's values, and returns what `measure_store` would have returned."""

@final
class Cache:
    """Keeps decoded samples within `budget` bytes, in `folder` or else in memory."""

    def __new__(cls, folder: str | None, budget: int, /) -> Cache: ...
    def memory_used(self) -> int: ...

@final
class Pool:
    """Lends memory as arrays, and reuses it once no view of them is left."""

    def empty(self, shape: Sequence[int], dtype: DTypeLike, /) -> NDArray[Any]: ...
    def keep(self, idle_bytes: int, /) -> None:
        """Sets how many bytes of unused memory the pool keeps for reuse."""
    def idle_bytes(self) -> int: ...

@final
class Recipe:
    """Holds a compiled program, with the settings by which its images are decoded."""

    def __new__(
        cls,
        program: tuple[Any, ...],
        mode: str,
        exif: bool,
        draft: bool,
        max_pixels: int,
        jpeg_index: Store | None,
        scales_16_bit: bool = False,
    ) -> Recipe: ...
    def draw_one_key(self) -> None:
        """Has a sample that draws in order take one key from torch's generator, and hash that."""
    def head_length(self) -> int:
        """Returns how many of the program's first nodes a cache can skip."""
    def cache_key(self, settings: bytes, /) -> bytes:
        """Returns what all samples' keys share. `settings` are whatever else changes pixels."""
    def use_cache(self, cache: Cache, key: bytes, /) -> None:
        """Attaches a cache. Call it at most once, before any batch has the recipe."""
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
        """Draws one sample's random parameters, and advances generators' states in place.

        Returns the (x, y, width, height) of the image that the result depends on. With `describe`
        it returns the list of _Step instead, and the last step of each view and of the mask.
        """

@disjoint_base
class Trace:
    """Is a handle on an image that has not been computed. transforms/_trace.py gives it its steps.

    Arguments that a step cannot take raise ValueError.
    """

    @property
    def width(self) -> int: ...
    @property
    def height(self) -> int: ...
    @property
    def channels(self) -> int: ...
    @property
    def _dtype(self) -> int: ...
    @classmethod
    def _open(
        cls,
        data: Any,
        mode: str,
        narrows_grey: bool,
        exif: bool,
        max_pixels: int,
        store: Store | None,
        /,
    ) -> Self | None: ...
    @classmethod
    def _over(cls, pixels: NDArray[Any], /) -> Self: ...
    @classmethod
    def _plain(cls, width: int, height: int, colour: bytes, /) -> Self: ...
    def _call(self, name: str, math: int, /, *args: Any) -> Self:
        """Adds the FL_CALL of this name. Its numbers come first, then its traces or its table."""
    def draw(self, recipe: Recipe, random: _Random, /) -> list[Self]:
        """Adds a program's steps and returns its views. It advances generators' states in place."""
    def _write(self, array: NDArray[Any], is_read_next: bool, /) -> None: ...
    def _keep(self) -> None: ...
    def _histogram(self) -> list[int]: ...
    def steps_and_channels(self, since: Trace | None, /) -> list[tuple[str, int]]:
        """Returns the name and the channels of each step back to `since`, along first inputs."""

@final
class Batch:
    """Holds the records of one batch, and the memory into which their results go."""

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
        """Works on this thread, without an engine, and returns whether every sample is done."""
    def draw_in_order(
        self, before: NDArray[np.uint32], after: NDArray[np.uint32], used: int, skips: bool, /
    ) -> None:
        """Has the samples draw in turn, from generators that csrc/engine/draws.h describes."""
    def pause_after_draws(self) -> None: ...
    def paused(self) -> int | None:
        """Returns the slot after whose draws a settled batch has paused, if it has."""
    def failures(self) -> list[tuple[int, Exception | None]]:
        """Returns the slot of each failed sample, with its error if the C raised one."""
    def ragged(self, output: int, /) -> dict[int, NDArray[Any]]:
        """Returns, by row, the results that did not fit the output's memory."""
    def counters(self) -> dict[str, int]: ...
    def slower_than(self, ns: int, /) -> list[tuple[int, int]]:
        """Returns the time and the slot of each sample that took longer than `ns` nanoseconds."""

@final
class Engine:
    """Runs batches on threads of C. A sample that needs Python's help is parked until it gets
    it."""

    def __new__(cls, workers: int, read_ahead_bytes: int = ..., /) -> Engine: ...
    def limit(self, workers: int, /) -> None:
        """Lets only so many workers compute at once, unless the consumer is waiting for them."""
    def reading(self) -> tuple[int, int]:
        """Returns the count of threads that read ahead, and the bytes of their buffers."""
    def stop(self, timeout: float, /) -> bool:
        """Stops the threads, and returns whether they ended within `timeout` seconds."""
    def submit(self, batch: Batch, /) -> None: ...
    def withdraw(self, batch: Batch, /) -> None: ...
    def wait(self, batches: tuple[Batch, ...], report_parked: bool, timeout: float, /) -> int:
        """Returns the index of a batch that has no work left, or PARKED or TIMED_OUT."""
    def wait_for_parked(self) -> bool: ...
    def take_parked(self) -> tuple[Batch, int] | None:
        """Returns the batch and slot of the oldest parked sample, if there is one."""
    def resubmit(self, batch: Batch, slot: int, record: _Record, /) -> None:
        """Runs a parked or failed sample again, from a new record."""
    def fail(self, batch: Batch, slot: int, /) -> None: ...
    def drop(self, batch: Batch, slot: int, /) -> None:
        """Leaves a parked or failed sample out of its batch."""
    def go_on(self, batch: Batch, generators: NDArray[np.uint32], has_failed: bool, /) -> None:
        """Ends a pause. The batch goes on from these generators."""
    def end_draws(self, generators: NDArray[np.uint32], /) -> None:
        """Lets the next batch draw from the generators of one that has been given up."""

def packed_size(finish: _Finish, /) -> int:
    """Returns the bytes of one packed image, or 0 if such images cannot be packed."""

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
    """Counts as one reference to memory that it does not own."""

    def __new__(cls, address: int, /) -> CudaBlock: ...
    def address(self) -> int: ...
    def share(self) -> CudaBlock: ...
    def is_shared(self) -> bool: ...
    def bytes(self, size: int, /) -> NDArray[np.uint8]:
        """Returns an array over the block, which must be in host memory."""

@final
class CudaDriver:
    """Loads the driver. A failed call raises RuntimeError or MemoryError.

    Only `version` works before `start`.
    """

    def __new__(cls, library: str, /) -> CudaDriver: ...
    def version(self) -> int: ...
    def start(self) -> int:
        """Initialises CUDA, and returns the number of devices."""
    def current_device(self) -> int | None: ...
    def is_in_use(self, device: int, /) -> bool: ...
    def context(self, device: int, /) -> CudaContext: ...

@final
class CudaContext:
    """Calls the driver for one device. Only the `wait_for` methods block the host."""

    def allocate(self, size: int, /) -> int: ...
    def free_memory(self, address: int, /) -> None: ...
    def allocate_pinned(self, size: int, /) -> int: ...
    def free_pinned(self, address: int, /) -> None: ...
    def new_stream(self) -> int: ...
    def new_event(self, timed: bool, /) -> int: ...
    def record(self, event: int, stream: int, /) -> None: ...
    def record_everything(self, event: int, /) -> bool:
        """Records an event after all streams' work, or returns False if the driver is too old."""
    def hold_stream(self, stream: int, event: int, /) -> None:
        """Makes the stream's later work wait for the event."""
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
