"""Turns a batch's arrays into JAX's."""

from typing import Any

from .. import _core
from .._base.dtypes import Array, Bfloat16Bits
from .._base.frameworks import required, to_numpy
from .._base.versions import check_release
from .cuda.array import CudaArray
from .cuda.driver import NoGpu
from .dlpack import row_major


def _jax() -> Any:
    jax = required("jax")
    check_release("jax")
    return jax


def narrowed(array: Array) -> Array:
    """Converts the array to the type that JAX would give it, but raises if an integer overflows."""
    if isinstance(array, Bfloat16Bits):
        return array
    dtype = _jax().dtypes.canonicalize_dtype(array.dtype.newbyteorder("="))
    narrow = array.astype(dtype, copy=False)
    if narrow is not array and dtype.kind in "iu" and (wrapped := array[narrow != array]).size:
        raise OverflowError(
            f"a batch holds {wrapped[0]}, which does not fit JAX's {dtype}; "
            'call jax.config.update("jax_enable_x64", True)'
        )
    return narrow


def from_host(array: Array, pool: _core.Pool) -> Any:
    """Returns a JAX array that shares the memory, and is not committed to a device.

    DLPack would commit it to the CPU, and with it any computation that it enters.
    """
    jax = _jax()
    with jax.default_device(jax.local_devices(backend="cpu")[0]):
        return jax.device_put(to_numpy(row_major(narrowed(array), pool)))


def from_gpu(array: CudaArray) -> Any:
    """Imports an uploaded array. JAX names a stream, which is made to wait for the upload.

    JAX computes on another stream, which is why our pool waits for all streams before any reuse.
    """
    return _jax().dlpack.from_dlpack(array)


def gpu_index(index: int | None) -> int:
    """Returns the CUDA driver's number for the GPU, which by default is JAX's default device.

    The driver cannot tell which that is, since JAX starts every GPU that it may use. JAX calls the
    driver's number `local_hardware_id`, whereas `id` counts the devices of all processes.
    """
    jax = _jax()
    try:
        gpus = jax.local_devices(backend="cuda")
    except RuntimeError as error:
        raise NoGpu(f"a CUDA build of JAX is missing: {error}") from None
    if index is None:
        default = jax.config.jax_default_device  # It is a device, a platform's name or None.
        return int(next((gpu for gpu in gpus if gpu == default), gpus[0]).local_hardware_id)
    if index not in (usable := [gpu.local_hardware_id for gpu in gpus]):
        names = ", ".join(f"cuda:{number}" for number in usable)
        raise NoGpu(f"the device is missing: in this process JAX has only {names}")
    return index
