"""Which GPU gets the batches of output="jax"."""

from __future__ import annotations

from .._base.frameworks import required
from .cuda.driver import NoGpu


def jax_gpu_index(index: int | None) -> int:
    """Returns the CUDA driver's number for the GPU, which by default is JAX's default device.

    The driver cannot tell which that is, since JAX starts every GPU that it may use. JAX calls the
    driver's number `local_hardware_id`, whereas `id` counts the devices of all processes.
    """
    jax = required("jax")
    gpus = jax.local_devices(backend="cuda")
    if index is None:
        default = jax.config.jax_default_device  # a device, a platform's name or None
        return int(next((gpu for gpu in gpus if gpu == default), gpus[0]).local_hardware_id)
    if index not in (usable := [gpu.local_hardware_id for gpu in gpus]):
        names = ", ".join(f"cuda:{number}" for number in usable)
        raise NoGpu(f"the device is missing: in this process JAX has only {names}")
    return index
