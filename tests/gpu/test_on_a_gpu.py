"""The real driver, kernel and frameworks. These tests skip without a GPU."""

import contextlib
import gc
import itertools
import os
from importlib.util import find_spec

import numpy as np
import pytest

import fastloader
from fastloader import Loader, _core
from fastloader._batch.collation import map_leaves
from fastloader._batch.cuda.driver import cuda
from fastloader._batch.cuda.gpu import Gpu

if find_spec("torch"):  # without it, each test is still to be listed as skipped
    import torch
    from cuda_cases import Nested, leaves, on_host, photographs, same, user_arguments

# Or JAX would take most of the GPU's memory from the others.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

# A string, so that collecting the tests does not start CUDA.
_HAS_NO_GPU = "not (find_spec('torch') and torch.cuda.is_available())"
pytestmark = [pytest.mark.gpu, pytest.mark.skipif(_HAS_NO_GPU, reason="torch sees no GPU")]
each_output = pytest.mark.parametrize("output", ["torch", "dlpack"])
AHEAD = {"seed": 0, "num_workers": 2, "prefetch_factor": 7}


def as_tensors(batch):
    def convert(leaf):
        return leaf if isinstance(leaf, str | torch.Tensor) else torch.from_dlpack(leaf)

    return map_leaves(convert, batch)


def first_images(dataset, count=6):
    return [x for x, _ in itertools.islice(Loader(dataset, 2, seed=0), count)]


def stall(stream):
    """For about half a second. Returns an event that tells whether it is still stalled."""
    with torch.cuda.stream(stream):
        torch.cuda._sleep(1_000_000_000)
    return stream.record_event()


def our_stream():
    return torch.cuda.ExternalStream(cuda().gpu(torch.cuda.current_device()).stream)


needs_kernel = pytest.mark.skipif(not _core.FINISH_PTX, reason="built without the CUDA Toolkit")


@needs_kernel
def test_the_kernel_passes_its_check_on_every_gpu(folder):
    assert fastloader.features()["cuda"]["driver"]
    for index in range(torch.cuda.device_count()):
        loader = Loader(photographs(folder), 12, output="torch", device=f"cuda:{index}")
        assert len(list(loader)) == 2
        assert cuda().gpu(index).kernel is not None, cuda().gpu(index).kernel_failure
        assert "finished on the CPU" not in str(loader.explain())


@needs_kernel
def test_a_kernel_that_disagrees_with_the_cpu_is_not_used(folder, monkeypatch):
    finish_on_host = _core.finish_on_host

    def finish_otherwise(finish, packed, finished):
        finish_on_host(finish, packed, finished)
        finished[-1] ^= 1

    monkeypatch.setattr(_core, "finish_on_host", finish_otherwise)
    monkeypatch.setitem(cuda()._gpus, 0, Gpu(0, cuda().gpu(0).context))  # not yet checked
    loader = Loader(photographs(folder), 2, output="torch", device="cuda:0", seed=0)
    with pytest.warns(UserWarning, match="finished on the CPU.*differs"):
        got = [x for x, _ in loader]
    assert "differs from the CPU's" in str(loader.explain())
    assert same(on_host(got), first_images(photographs(folder), 12))


@each_output
@pytest.mark.parametrize("layout", ["NCHW", "NHWC", "channels_last"])
@pytest.mark.parametrize("dtype", ["uint8", "float32", "float16", "bfloat16"])
@pytest.mark.parametrize(("mode", "size"), [("RGB", (37, 45)), ("RGB", 224), ("L", (31, 33))])
def test_values_are_the_cpus(folder, mode, size, dtype, layout, output):
    dataset = photographs(folder, getattr(torch, dtype), size=size, mode=mode)
    options = {"seed": 0, "layout": layout, "num_workers": 2, "native": True}
    got = as_tensors(list(Loader(dataset, 5, output=output, device="cuda", **options)))
    assert all(tensor.is_cuda for tensor in leaves(got))
    assert same(on_host(got), list(Loader(dataset, 5, output="torch", **options)))


@each_output
@pytest.mark.parametrize("kind", ["Loader", "DataLoader"])
@pytest.mark.parametrize("workers", [0, 2])
def test_python_batches_move(kind, workers, output):
    make = getattr(fastloader, kind)
    got = as_tensors(list(make(Nested(), 4, num_workers=workers, output=output, device="cuda")))
    assert all(leaf.is_cuda for leaf in leaves(got) if not isinstance(leaf, str))
    assert same(on_host(got), list(make(Nested(), 4)))


@pytest.mark.parametrize("options", [{"device": "cuda"}, {"pin_memory": True}], ids=str)
@pytest.mark.parametrize("mode", [None, "process", "thread"])
@pytest.mark.parametrize("name", ["deferred images", "padded waves"])
def test_a_users_batches_outlast_queued_copies(folder, name, mode, options):
    """A worker's pool and the pinned memory are both used again while the stream is stalled."""
    arguments = user_arguments(name, folder)
    wanted = list(torch.utils.data.DataLoader(**arguments))
    workers = {"num_workers": 2, "worker_mode": mode, "persistent_workers": True} if mode else {}
    with fastloader.DataLoader(**arguments, **workers, **options) as loader:
        for _ in range(2):  # Allocating in the first pass may wait for the stream.
            stall(torch.cuda.current_stream())
            got = []
            for batch in loader:
                assert all(x.is_cuda if "device" in options else x.is_pinned() for x in batch)
                got.append(type(batch)(x.to("cuda", non_blocking=True, copy=True) for x in batch))
            torch.cuda.synchronize()
            assert same(on_host(got), wanted)
        assert (loader.explain().route == "mixed") == (name == "deferred images")


def test_batch_transform_runs_on_the_gpu(folder):
    def devices(*batch):
        return {tensor.device.type for tensor in batch}

    loader = fastloader.DataLoader(photographs(folder), 12, device="cuda", batch_transform=devices)
    assert list(loader) == [{"cuda"}] * 2


@each_output
@pytest.mark.parametrize("late", ["consumer", "upload"])
@pytest.mark.parametrize("on_a_side_stream", [False, True])
def test_a_stalled_stream_delays_neither_the_host_nor_the_truth(
    folder, on_a_side_stream, late, output
):
    dataset, wanted = photographs(folder), first_images(photographs(folder))
    loader = Loader(dataset, 2, output=output, device="cuda", **AHEAD)
    with torch.cuda.stream(torch.cuda.Stream()) if on_a_side_stream else contextlib.nullcontext():
        results = torch.zeros((6, *wanted[0].shape), device="cuda")
        # The first pass fills the pools and loads torch's kernels, either of which may wait.
        for _ in range(2):
            loader.set_epoch(0)
            results.zero_()
            batches = iter(loader)
            stalled = stall(torch.cuda.current_stream() if late == "consumer" else our_stream())
            for result in results:
                result.copy_(as_tensors(next(batches)[0]))
            host_went_on = not stalled.query()
            torch.cuda.synchronize()
            assert same(on_host(list(results)), wanted)
            del batches
    assert host_went_on


@pytest.mark.parametrize("output", ["torch", "numpy", "dlpack"])
def test_pinned_batches_outlast_queued_copies(folder, output):
    wanted, stream = first_images(photographs(folder), 12), torch.cuda.Stream()
    results = torch.zeros((12, *wanted[0].shape), device="cuda")
    loader = Loader(photographs(folder), 2, pin_memory=True, output=output, seed=0)
    for _ in range(2):  # allocating in the first pass may wait for the stream, and hide a race
        loader.set_epoch(0)
        results.zero_()
        torch.cuda.synchronize()
        stall(stream)
        with torch.cuda.stream(stream):
            for result, batch in zip(results, map(as_tensors, loader), strict=True):
                assert all(tensor.is_pinned() for tensor in batch)
                result.copy_(batch[0], non_blocking=True)
        torch.cuda.synchronize()
        assert same(on_host(list(results)), wanted)


def test_device_memory_is_bounded_when_the_host_runs_far_ahead():
    size = 8 << 20
    loader = Loader([np.zeros(size, np.uint8)] * 100, output="torch", device="cuda", num_workers=2)
    gc.collect()
    torch.cuda.empty_cache()
    before = torch.cuda.memory_reserved()
    stall(torch.cuda.current_stream())
    for _ in loader:
        pass
    assert torch.cuda.memory_reserved() - before <= 6 * size


@pytest.mark.parametrize("options", [{"device": "cuda"}, {"pin_memory": True}])
@each_output
def test_a_graph_is_captured_in_the_loop(folder, output, options):
    dataset, wanted = photographs(folder), first_images(photographs(folder), 12)
    static, graph, got = torch.zeros(wanted[0].shape, device="cuda"), torch.cuda.CUDAGraph(), []
    doubled = static * 2
    other = iter(Loader(dataset, 2, output=output, **options, **AHEAD))
    next(other)
    for step, (x, _) in enumerate(Loader(dataset, 2, output=output, **options, **AHEAD)):
        static.copy_(as_tensors(x), non_blocking=True)
        if step == 0:
            with torch.cuda.graph(graph):
                del x, other  # batches and whole iterators may go during a capture
                gc.collect()
                torch.mul(static, 2, out=doubled)
        graph.replay()
        got.append(doubled.clone())
    assert same(on_host(got), [x * 2 for x in wanted])


@each_output
def test_every_gpu_gets_its_own_batches(folder, output):
    for index in range(torch.cuda.device_count()):
        x, _ = next(
            iter(Loader(photographs(folder), 2, output=output, device=f"cuda:{index}", seed=0))
        )
        x = as_tensors(x)
        assert (x.device.index, torch.cuda.current_device()) == (index, 0)
        assert same(on_host([x]), first_images(photographs(folder), 1))


def test_dlpack_copies(folder):
    x, _ = next(iter(Loader(photographs(folder), 2, output="dlpack", device="cuda", seed=0)))
    view, copy = torch.from_dlpack(x), torch.from_dlpack(x.__dlpack__(copy=True))
    assert view.data_ptr() != copy.data_ptr()
    got = [*on_host([view, copy]), np.from_dlpack(x, device="cpu")]
    assert same(got, first_images(photographs(folder), 1) * 3)


@pytest.mark.parametrize("late", ["consumer", "upload"])
def test_cupy(folder, late):
    cupy = pytest.importorskip("cupy")
    loader = Loader(photographs(folder), 2, output="dlpack", device="cuda", **AHEAD)
    with cupy.cuda.Stream(non_blocking=True) as stream:
        for _ in range(2):  # the first pass allocates, which may wait
            loader.set_epoch(0)
            stall(torch.cuda.ExternalStream(stream.ptr) if late == "consumer" else our_stream())
            got = [cupy.from_dlpack(x).copy() for x, _ in loader]
            got = [x.get() for x in got]
            assert same(got, first_images(photographs(folder), 12))


def test_jax_gets_batches_on_its_default_device(folder):
    jax = pytest.importorskip("jax")
    if jax.default_backend() != "gpu":
        pytest.skip("this JAX has no CUDA")
    loader = Loader(photographs(folder), 24, output="jax", device="cuda")
    for device in jax.local_devices():
        with jax.default_device(device):
            assert next(iter(loader))[0].devices() == {device}
    assert next(iter(loader))[0].devices() == {jax.local_devices()[0]}


def test_jax(folder):
    jax = pytest.importorskip("jax")
    if jax.default_backend() != "gpu":
        pytest.skip("this JAX has no CUDA")

    @jax.jit
    def late_copy(x, matrix):
        """Reads x only after long work, by when Python has dropped it."""
        matrix = jax.lax.fori_loop(0, 50, lambda _, m: m @ m, matrix, unroll=True)
        return x + matrix[0, 0]

    dataset, zeros = photographs(folder), jax.numpy.zeros((4096, 4096))
    loader = Loader(dataset, 2, output="dlpack", device="cuda", layout="NHWC", **AHEAD)
    wanted = [x for x, _ in Loader(dataset, 2, layout="NHWC", seed=0)]
    for _ in range(2):  # the first pass compiles
        loader.set_epoch(0)
        stall(our_stream())
        got = [late_copy(jax.dlpack.from_dlpack(x), zeros) for x, _ in loader]
        np.testing.assert_array_equal(np.stack(got), np.stack(wanted))
