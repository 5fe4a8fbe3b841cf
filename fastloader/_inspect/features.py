"""What this build can do."""

from __future__ import annotations

from typing import Any

from .. import _core
from .._batch.cuda.driver import describe_cuda


def features() -> dict[str, Any]:
    """Returns what this build does natively.

    `codecs` has the image formats that C decodes, and `cpu` the instruction set in use. `cuda` has
    the version of the `driver`, and the `kernel` that finishes batches on the GPU; each is None if
    it is missing. Asking does not start CUDA.
    """
    return {"codecs": _core.formats(), "cpu": _core.cpu_level(), "cuda": describe_cuda()}
