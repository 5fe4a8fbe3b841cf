"""The arguments that a loader checks once, and that cannot change afterwards."""

from __future__ import annotations

import operator
import os
import re
from collections.abc import Callable, Mapping
from dataclasses import MISSING, dataclass, field, fields
from typing import Any, Literal

from .arguments import check_choice, check_integer
from .machine import usable_cpus

OutputKind = Literal["torch", "numpy", "tensorflow", "jax", "dlpack"]
Layout = Literal["NCHW", "NHWC", "channels_last"]
OnError = Literal["raise", "skip", "replace"]
Native = Literal["auto"] | bool
JpegIndex = str | os.PathLike[str] | None
Cache = str | os.PathLike[str] | None
Distributed = Literal["exact"] | bool
Count = Literal["auto"] | int
WorkerMode = Literal["auto", "thread", "process"]


class Auto(int):
    """The count at which "auto" starts. Frameworks read a loader's attributes, so it is an int."""


def counts_to_start_with(workers: Count, prefetch_factor: Count | None) -> tuple[int, int | None]:
    for name, value in ("num_workers", workers), ("prefetch_factor", prefetch_factor):
        if isinstance(value, str) and value != "auto":
            raise ValueError(f'{name} must be an integer or "auto", not {value!r}')
    return (
        Auto(usable_cpus()) if workers == "auto" else workers,
        Auto(2) if prefetch_factor == "auto" else prefetch_factor,
    )


def _device_name(device: object) -> str:
    """Takes None, a string or a torch.device."""
    name = "cpu" if device is None else str(device)
    if not re.fullmatch(r"(cpu|cuda)(:[0-9]+)?", name):
        raise ValueError(f'device must be None, "cpu", "cuda" or like "cuda:1", not {device!r}')
    return name


def check_unchanged(name: str, old: object, new: object) -> None:
    """Raises for an assignment to a loader's option, unless it changes nothing."""
    if name == "device":
        old, new = str(old or "cpu"), str(new or "cpu")
    if old is not new and not (getattr(new, "ndim", 0) == 0 and old == new):
        raise ValueError(f"{name} cannot be changed; make a new loader with {name}= instead")


@dataclass(frozen=True)
class Options:
    """The options that we add to torch's, followed by what else is settled with a new loader."""

    output: OutputKind
    device: str
    layout: Layout | None
    seed: int | None
    batch_transform: Callable[..., Any] | None
    native: Native
    on_error: OnError
    max_errors: int | None
    jpeg_index: JpegIndex
    cache: Cache
    cache_bytes: int | None
    distributed: Distributed
    rank: int | None
    world_size: int | None
    prefers_nhwc: bool = False  # to_tf_dataset() and Keras set it, whatever the output is.
    is_torch: bool = False  # The loader is a DataLoader, and follows torch's rules.
    worker_mode: WorkerMode = field(default="thread", compare=False)
    shuffle: bool = field(default=False, compare=False)
    owns_sampler: bool = field(default=True, compare=False)  # The user gave no sampler.
    is_iterable: bool = field(default=False, compare=False)  # The dataset is not indexed.

    @classmethod
    def among(cls, arguments: Mapping[str, Any], **facts: Any) -> Options:
        """Picks the options out of a loader's arguments."""
        chosen = {name: arguments[name] for name in OPTION_NAMES}
        chosen["device"] = _device_name(chosen["device"])
        owns_sampler = arguments["sampler"] is arguments["batch_sampler"] is None
        return cls(**chosen, **facts, shuffle=bool(arguments["shuffle"]), owns_sampler=owns_sampler)

    @property
    def implies_nhwc(self) -> bool:
        return self.layout is None and (self.prefers_nhwc or self.output in ("tensorflow", "jax"))

    @property
    def on_gpu(self) -> bool:
        return self.device.startswith("cuda")

    @property
    def gpu_index(self) -> int | None:
        index = self.device.partition(":")[2]
        return int(index) if index else None

    def __post_init__(self) -> None:
        check_choice("output", self.output, "torch", "numpy", "tensorflow", "jax", "dlpack")
        if self.on_gpu and self.output == "numpy":
            raise ValueError(
                f'NumPy arrays cannot be on device="{self.device}"; '
                'choose output="torch", "jax" or "dlpack"'
            )
        if self.on_gpu and self.output == "tensorflow":
            raise ValueError(
                f'output="tensorflow" cannot go with device="{self.device}", since TensorFlow does '
                "not tell which stream should wait for the upload. Leave device out: TensorFlow "
                "copies batches to the GPU itself"
            )
        if self.layout == "channels_last" and self.output in ("tensorflow", "jax"):
            raise ValueError(
                f'output="{self.output}" has no strided arrays for layout="channels_last"; '
                'choose "NHWC"'
            )
        check_choice("layout", self.layout, None, "NCHW", "NHWC", "channels_last")
        check_choice("native", self.native, "auto", True, False)
        check_choice("on_error", self.on_error, "raise", "skip", "replace")
        check_integer("seed", self.seed)
        for name in "max_errors", "cache_bytes", "rank", "world_size":
            check_integer(name, value := getattr(self, name))
            if value is not None and operator.index(value) < 0:
                raise ValueError(f"{name} must not be negative, but is {value}")
        if self.batch_transform is not None and not callable(self.batch_transform):
            raise TypeError(f"batch_transform must be callable, not {self.batch_transform!r}")
        if not isinstance(self.jpeg_index, str | os.PathLike | None) or self.jpeg_index == "":
            raise TypeError(
                f'jpeg_index must be "auto", "memory", a folder or None, not {self.jpeg_index!r}'
            )
        if not isinstance(self.cache, str | os.PathLike | None) or self.cache == "":
            raise TypeError(f'cache must be "memory", a folder or None, not {self.cache!r}')
        if self.cache is None and self.cache_bytes is not None:
            raise ValueError('cache_bytes needs cache="memory" or a folder')
        self._check_ranks()
        check_choice("worker_mode", self.worker_mode, "auto", "thread", "process")

    def _check_ranks(self) -> None:
        check_choice("distributed", self.distributed, False, True, "exact")
        if self.rank is None and self.world_size is None:
            return
        if not self.distributed:
            raise ValueError('rank and world_size need distributed=True or "exact"')
        if self.rank is None or self.world_size is None:
            raise ValueError("rank and world_size go together; give both or neither")
        if self.rank >= self.world_size:
            raise ValueError(f"rank={self.rank} must be less than world_size={self.world_size}")


OPTION_NAMES = tuple(option.name for option in fields(Options) if option.default is MISSING)
