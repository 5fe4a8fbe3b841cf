"""Recognises and converts frameworks' arrays, without importing a framework unasked."""

import importlib
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from .dtypes import Array, Bfloat16Bits

# A framework's adapter adds a function here, which tells whether its module has joined a job.
is_distributed: dict[str, Callable[[Any], bool]] = {}


def loaded(module: str) -> Any:
    """Returns the module if the program has imported it, and None otherwise."""
    return sys.modules.get(module)


def required(package: str) -> Any:
    """Imports an optional package, or raises an ImportError that says how to install it."""
    try:
        return importlib.import_module(package)
    except ModuleNotFoundError as error:
        if error.name != package:
            raise
        raise ImportError(f"this needs {package}: pip install {package}", name=package) from None


def is_tensor(value: object) -> bool:
    torch = loaded("torch")
    return torch is not None and isinstance(value, torch.Tensor)


def is_tf_tensor(value: object) -> bool:
    return isinstance(value, getattr(loaded("tensorflow"), "Tensor", ()))


def is_jax_array(value: object) -> bool:
    return isinstance(value, getattr(loaded("jax"), "Array", ()))


def is_jax_distributed() -> bool:
    """Returns whether the program has called jax.distributed.initialize()."""
    jax = loaded("jax")
    return jax is not None and is_distributed["jax"](jax)


def is_bfloat16(array: Array) -> bool:
    """Returns whether the array has ml_dtypes' bfloat16, which TensorFlow and JAX give to NumPy."""
    return array.dtype.type.__name__ == "bfloat16"


def to_numpy(array: Array) -> Array:
    """Returns the array as a user of NumPy expects it, which for bfloat16 needs ml_dtypes."""
    if not isinstance(array, Bfloat16Bits):
        return array
    try:
        import ml_dtypes
    except ImportError:
        raise TypeError(
            'NumPy has no bfloat16: install ml_dtypes, or choose output="torch" or "dlpack"'
        ) from None
    bfloat16: np.dtype[Any] = np.dtype(ml_dtypes.bfloat16)
    return np.asarray(array).view(bfloat16)


def to_tensor(array: Array) -> Any:
    """Returns a tensor over the array's memory, which lives as long as the tensor's storage."""
    import torch

    if isinstance(array, Bfloat16Bits):
        return to_tensor(np.asarray(array).view(np.int16)).view(torch.bfloat16)
    tensor = torch.from_numpy(array)
    # share_memory_() and a process queue move the storage and let go of the array, while NumPy
    # views and running operations still point into it. Those hold the storage, which holds this.
    vars(tensor.untyped_storage())["_fastloader_memory"] = array
    return tensor


def from_tensor(tensor: Any) -> Array:
    """Returns a NumPy array that shares the tensor's memory, or a copy if that is on a GPU."""
    torch = loaded("torch")
    if tensor.requires_grad or not tensor.is_cpu:
        tensor = tensor.detach().cpu()
    if tensor.dtype is torch.bfloat16:
        return np.asarray(tensor.view(torch.int16).numpy()).view(np.uint16).view(Bfloat16Bits)
    return np.asarray(tensor.numpy())
