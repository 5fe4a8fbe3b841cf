"""Builds and controls the double of the driver in cuda_driver/, and plays a consumer of it."""

import contextlib
import ctypes
import enum
import functools
import os
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from ctypes import POINTER, byref, c_char, c_int, c_int64, c_size_t, c_uint8, c_uint64, c_void_p
from pathlib import Path

import numpy as np
import pytest
from helpers import ROOT

from fastloader import _core
from fastloader._batch.cuda import driver

DEVICE, PINNED = 0, 1
LEGACY_STREAM, PER_THREAD_STREAM = 1, 2
_FIRST_HANDLE = 100
_BUILT = tempfile.TemporaryDirectory()


class KernelFault(enum.IntEnum):
    WRITES_NOTHING = 1
    FLIPS_LAST_BIT = 2
    RUNS_ONE_BLOCK = 3
    IGNORES_LAYOUT = 4
    SWAPS_HALVES_BYTES = 5


def _include_folder():
    """The toolkit's, or that of NVIDIA's runtime package, which torch installs."""
    folders = [Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"), "include")]
    folders += [folder for path in sys.path for folder in Path(path).glob("nvidia/*/include")]
    for header in (folder / "cuda.h" for folder in folders):
        if header.is_file() and "cuCtxRecordEvent" in header.read_text():
            return header.parent
    pytest.skip("no cuda.h of CUDA 12.5 or later")


@functools.cache
def built(*flags):
    library = Path(_BUILT.name, f"double{''.join(flags)}.so")
    command = [
        *(os.environ.get("CC", "cc"), "-std=c11", "-D_GNU_SOURCE", "-O1", "-Wall", "-Wextra"),
        *("-Werror", "-shared", "-fPIC", "-pthread", "-Wl,-Bsymbolic", *flags),
        *("-I", ROOT / "csrc", "-isystem", _include_folder()),
        *(*sorted(ROOT.glob("tests/support/cuda_driver/*.c")), "-o", library),
    ]
    subprocess.run(command, check=True)
    return library


class _Controls(ctypes.Structure):
    _fields_ = (
        *((name, c_int64) for name in ("devices", "calls", "failing_call", "skipped_waits_of")),
        *((name, c_int64) for name in ("refuses_ptx", "refuses_launch")),
        *((name, c_int64) for name in ("kernel_fault", "faulty_device")),
        *((name, c_int64 * 2) for name in ("bytes", "most_bytes", "allocations")),
        *((name, c_int64) for name in ("uploaded_bytes", "kernels", "host_functions")),
        *((name, c_int64) for name in ("host_waits", "is_initialised")),
        ("first_violation", c_char * 256),
    )


class _DlTensor(ctypes.Structure):
    _fields_ = (
        ("data", c_void_p),
        *((name, ctypes.c_int32) for name in ("device_type", "device_id", "ndim")),
        *(("code", c_uint8), ("bits", c_uint8), ("lanes", ctypes.c_uint16)),
        *(("shape", POINTER(c_int64)), ("strides", POINTER(c_int64)), ("byte_offset", c_uint64)),
    )


_Deleter = ctypes.CFUNCTYPE(None, c_void_p)  # called without the GIL


class _DlLegacy(ctypes.Structure):
    _fields_ = ("tensor", _DlTensor), ("context", c_void_p), ("deleter", _Deleter)


class _DlVersioned(ctypes.Structure):
    _fields_ = (
        *(("version", ctypes.c_uint32 * 2), ("context", c_void_p), ("deleter", _Deleter)),
        *(("flags", c_uint64), ("tensor", _DlTensor)),
    )


def _capsule_function(name, result, *parameters):
    return ctypes.PYFUNCTYPE(result, ctypes.py_object, *parameters)((name, ctypes.pythonapi))


_name_of = _capsule_function("PyCapsule_GetName", ctypes.c_char_p)
_pointer_of = _capsule_function("PyCapsule_GetPointer", c_void_p, ctypes.c_char_p)
_rename = _capsule_function("PyCapsule_SetName", c_int, ctypes.c_char_p)
_KINDS = {
    b"dltensor": (_DlLegacy, b"used_dltensor"),
    b"dltensor_versioned": (_DlVersioned, b"used_dltensor_versioned"),
}


class Imported:
    """A consumed DLPack capsule. bfloat16 comes out as uint16."""

    def __init__(self, capsule):
        self.name = _name_of(capsule)
        kind, used = _KINDS[self.name]
        self.managed = kind.from_address(_pointer_of(capsule, self.name))
        _rename(capsule, used)
        self.tensor = tensor = self.managed.tensor
        self.shape, self.strides = tensor.shape[: tensor.ndim], tensor.strides[: tensor.ndim]
        self.dtype = np.dtype(f"{'iuf?ucb'[tensor.code]}{tensor.bits // 8}")

    def __del__(self):
        self.managed.deleter(ctypes.addressof(self.managed))


class Double:
    def __init__(self, library):
        self._cu = ctypes.CDLL(str(library))
        self._cu.double_is_pinned.restype = self._cu.double_thread_is_as_new.restype = ctypes.c_bool
        self.controls = _Controls.in_dll(self._cu, "controls")

    def _call(self, name, *arguments):
        assert getattr(self._cu, name)(*arguments) == 0, self.controls.first_violation

    @contextlib.contextmanager
    def on(self, device):
        context = c_void_p()
        self._call("cuInit", 0)
        self._call("cuDevicePrimaryCtxRetain", byref(context), _FIRST_HANDLE + device)
        self._call("cuCtxPushCurrent_v2", context)
        try:
            yield
        finally:
            self._call("cuCtxPopCurrent_v2", byref(context))

    def _create(self, device, name, *arguments):
        result = c_void_p()
        with self.on(device):
            self._call(name, byref(result), *arguments)
        return result.value

    def new_stream(self, device=0):
        return self._create(device, "cuStreamCreate", 1)

    def allocate(self, size, kind, device=0):
        if kind == PINNED:
            return self._create(device, "cuMemHostAlloc", c_size_t(size), 1)
        return self._create(device, "cuMemAlloc_v2", c_size_t(size))

    def _event_on(self, stream, device):
        event = c_void_p(self._create(device, "cuEventCreate", 0))
        with self.on(device):
            self._call("cuEventRecord", event, c_void_p(stream))
        return event

    def follow(self, stream, leader):
        with self.on(0):
            self._call("cuStreamWaitEvent", c_void_p(stream), self._event_on(leader, 0), 0)

    def record(self, stream, device=0):
        """Returns a function that tells whether the stream has got that far."""
        event = self._event_on(stream, device)

        def has_happened():
            with self.on(device):
                return self._cu.cuEventQuery(event) == 0

        return has_happened

    def _copy(self, name, to, source, size, stream, device):
        with self.on(device):
            self._call(name, c_void_p(to), c_void_p(source), c_size_t(size), c_void_p(stream))

    def read(self, address, shape, strides, dtype, stream, device=0):
        """Queues a read of an array on the GPU. The result is there after `settle`."""
        size = int(np.prod(shape)) * dtype.itemsize
        if size == 0:
            return np.empty(shape, dtype)
        host = self.allocate(size, PINNED, device)
        self._copy("cuMemcpyDtoHAsync_v2", host, address, size, stream, device)
        memory = (c_uint8 * size).from_address(host)
        return np.ndarray(shape, dtype, memory, strides=[s * dtype.itemsize for s in strides])

    def read_imported(self, imported, stream):
        tensor = imported.tensor
        layout = imported.shape, imported.strides, imported.dtype
        return self.read(tensor.data, *layout, stream, tensor.device_id)

    def read_dlpack(self, array, stream=LEGACY_STREAM):
        return self.read_imported(Imported(array.__dlpack__(stream=stream)), stream)

    def round_trip(self, array, stream, device=0):
        """Queues a user's copy of a pinned array to the GPU, and a read of that."""
        address = self.allocate(array.nbytes, DEVICE, device)
        self._copy("cuMemcpyHtoDAsync_v2", address, array.ctypes.data, array.nbytes, stream, device)
        strides = [stride // array.itemsize for stride in array.strides]
        return self.read(address, array.shape, strides, array.dtype, stream, device)

    def pass_kernel_check(self):
        """Lets GPU 0 check its kernel now, so that the counts show only the batches' work."""
        assert driver.cuda().gpu(0).kernel is not None or not _core.FINISH_PTX
        self.controls.kernels = self.controls.uploaded_bytes = self.controls.host_waits = 0
        for kind in DEVICE, PINNED:
            self.controls.allocations[kind] = self.controls.most_bytes[kind] = 0

    def is_pinned(self, address, size):
        return self._cu.double_is_pinned(c_void_p(address), c_size_t(size))

    def settle(self):
        self._cu.double_settle()

    def _stall(self, stream, device, is_stalled):
        with self.on(device):
            self._cu.double_stall(c_void_p(stream), is_stalled)

    @contextlib.contextmanager
    def stalled(self, stream, device=0):
        """Until the block ends and all other work has run, or until the host waits for the GPU."""
        waits, over = self.controls.host_waits, threading.Event()

        def release():
            while self.controls.host_waits == waits and not over.is_set():
                time.sleep(0.001)
            self.settle()
            self._stall(stream, device, False)

        self._stall(stream, device, True)
        watcher = threading.Thread(target=release)
        watcher.start()
        try:
            yield
        finally:
            over.set()
            watcher.join()
            self.settle()

    @contextlib.contextmanager
    def capturing(self, device=0):
        self._cu.double_set_capturing(device, True)
        try:
            yield
        finally:
            self._cu.double_set_capturing(device, False)

    def end(self):
        self.settle()
        self._cu.double_end()
        assert not self.controls.first_violation
        assert self._cu.double_thread_is_as_new(), (
            "the context or the capture mode was not restored"
        )


@contextlib.contextmanager
def installed(*flags):
    """A double of its own, as the driver that fastloader loads."""
    with tempfile.NamedTemporaryFile(dir=_BUILT.name, suffix=".so", delete=False) as file:
        shutil.copyfile(built(*flags), file.name)
    double = Double(file.name)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(driver, "LIBRARY", file.name)
        driver.cuda.cache_clear()
        try:
            yield double
        finally:
            driver.cuda.cache_clear()
            double.end()


def our_stream(device=0):
    return driver.cuda().gpu(device).stream
