"""The options that both loaders add to torch's."""

from __future__ import annotations

import operator
import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

OutputKind = Literal["torch", "numpy", "dlpack"]
Layout = Literal["NCHW", "NHWC", "channels_last"]
OnError = Literal["raise", "skip", "replace"]
Native = Literal["auto"] | bool
JpegIndex = str | os.PathLike[str] | None


def check_choice(name: str, value: object, *choices: object) -> None:
    if not any(type(value) is type(choice) and value == choice for choice in choices):
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")


def _check_integer(name: str, value: Any) -> None:
    if value is not None and (isinstance(value, bool) or not hasattr(value, "__index__")):
        raise TypeError(f"{name} must be an integer or None, not {value!r}")


def device_name(device: object) -> str:
    """From None, a string or a torch.device."""
    name = "cpu" if device is None else str(device)
    if not re.fullmatch(r"(cpu|cuda)(:[0-9]+)?", name):
        raise ValueError(f'device must be None, "cpu", "cuda" or like "cuda:1", not {device!r}')
    return name


@dataclass(frozen=True)
class Options:
    output: OutputKind
    device: str
    layout: Layout | None
    seed: int | None
    batch_transform: Callable[..., Any] | None
    native: Native
    on_error: OnError
    max_errors: int | None
    jpeg_index: JpegIndex

    @property
    def on_gpu(self) -> bool:
        return self.device.startswith("cuda")

    @property
    def gpu_index(self) -> int | None:
        index = self.device.partition(":")[2]
        return int(index) if index else None

    def __post_init__(self) -> None:
        check_choice("output", self.output, "torch", "numpy", "dlpack")
        if self.on_gpu and self.output == "numpy":
            raise ValueError(
                f'NumPy arrays cannot be on device="{self.device}"; '
                'choose output="torch" or "dlpack"'
            )
        check_choice("layout", self.layout, None, "NCHW", "NHWC", "channels_last")
        check_choice("native", self.native, "auto", True, False)
        check_choice("on_error", self.on_error, "raise", "skip", "replace")
        _check_integer("seed", self.seed)
        _check_integer("max_errors", self.max_errors)
        if self.max_errors is not None and operator.index(self.max_errors) < 0:
            raise ValueError(f"max_errors must not be negative, but is {self.max_errors}")
        if self.batch_transform is not None and not callable(self.batch_transform):
            raise TypeError(f"batch_transform must be callable, not {self.batch_transform!r}")
        if not isinstance(self.jpeg_index, str | os.PathLike | None) or self.jpeg_index == "":
            raise TypeError(
                f'jpeg_index must be "auto", "memory", a folder or None, not {self.jpeg_index!r}'
            )
