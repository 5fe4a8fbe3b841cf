"""What arrives on the GPU and in pinned memory, with the driver's double."""

import itertools
import os
import pickle
import shutil
import subprocess
import sys
import warnings

import numpy as np
import pytest
import torch
from cuda_cases import Nested, leaves, on_host, photographs, rows, same, user_arguments
from cuda_double import (
    DEVICE,
    PER_THREAD_STREAM,
    PINNED,
    Imported,
    KernelFault,
    built,
    installed,
    our_stream,
)
from cuda_torch_double import TorchDouble
from helpers import ROOT, photograph
from torch.nn.utils.rnn import PackedSequence, pack_sequence
from torchvision import tv_tensors
from torchvision.transforms import v2

import fastloader
from fastloader import DataLoader, Loader, _core
from fastloader import transforms as T
from fastloader._batch.collation import map_leaves
from fastloader._batch.cuda import driver
from fastloader._batch.cuda.array import CudaArray
from fastloader._execute.upload import Uploader
from fastloader._plan import native
from fastloader.datasets import Arrays, ImageFolder, ImageList

needs_kernel = pytest.mark.skipif(not _core.FINISH_PTX, reason="built without the CUDA Toolkit")


@pytest.fixture
def double():
    with installed() as double:
        yield double


@pytest.fixture
def checked_kernel(double):
    double.pass_kernel_check()


@pytest.fixture
def fake_torch(double, monkeypatch):
    return TorchDouble(double, monkeypatch)


def read_back(double, batches, read=None):
    def read_leaf(leaf):
        assert not isinstance(leaf, np.ndarray), "an array stayed on the CPU"
        if isinstance(leaf, torch.Tensor):
            return read(leaf)
        return double.read_dlpack(leaf) if isinstance(leaf, CudaArray) else leaf

    results = [map_leaves(read_leaf, batch) for batch in batches]
    double.settle()
    return results


def arrives_unchanged(double, dataset, batch_size=5, **options):
    options = {"seed": 1, **options}
    on_gpu = Loader(dataset, batch_size, output="dlpack", device="cuda", **options)
    on_cpu = Loader(dataset, batch_size, output="torch", **options)
    return same(read_back(double, on_gpu), list(on_cpu))


def one_array(array=None):
    array = np.arange(24, dtype=np.float32).reshape(2, 3, 4) if array is None else array
    return next(iter(Loader([array], None, output="dlpack", device="cuda"))), array


@needs_kernel
@pytest.mark.parametrize("layout", [None, "NCHW", "NHWC", "channels_last"])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
@pytest.mark.parametrize("mode", ["RGB", "L"])
def test_the_kernel_gives_the_cpus_bits(double, checked_kernel, folder, mode, dtype, layout):
    assert arrives_unchanged(double, photographs(folder, dtype, mode=mode), layout=layout)
    assert double.controls.kernels == 5


@needs_kernel
def test_packing_gives_the_same_bits_at_every_instruction_level(double, folder, cpu_level):
    assert arrives_unchanged(double, photographs(folder, torch.float16), num_workers=2)


@needs_kernel
def test_a_quarter_of_the_bytes_travel(double, checked_kernel, folder):
    loader = Loader(photographs(folder, size=224), 8, output="dlpack", device="cuda")
    assert len(list(loader)) == 3
    assert 0.25 < double.controls.uploaded_bytes / (24 * 3 * 224 * 224 * 4) < 0.26
    assert double.controls.host_functions == 0
    assert "uint8" in str(loader.explain())
    assert loader.stats().stage_seconds["upload"] == pytest.approx(0.003)
    assert "upload" in str(loader.stats())


@pytest.mark.parametrize(
    ("dtype", "after", "options", "reason"),
    [
        (torch.uint8, [], {}, "stay uint8"),
        (torch.float32, [v2.RandomErasing(0.5)], {}, "erased"),
        (torch.float32, [], {"batch_transform": T.MixUp(num_classes=3)}, "mixed"),
    ],
)
def test_some_pipelines_finish_on_the_cpu(
    double, checked_kernel, folder, dtype, after, options, reason
):
    dataset = photographs(folder, dtype, after)
    assert arrives_unchanged(double, dataset, num_workers=2, **options)
    assert double.controls.kernels == 0
    explanation = Loader(dataset, output="dlpack", device="cuda", **options).explain()
    [upload] = [line for line in explanation.reasons if line.startswith("uploaded")]
    assert upload.startswith("uploaded as finished on the CPU")
    assert (reason if _core.FINISH_PTX else "without the CUDA Toolkit") in upload


@needs_kernel
@pytest.mark.parametrize("layout", [None, "channels_last"])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_images_that_turn_out_not_to_pack_finish_on_the_cpu(
    double, checked_kernel, folder, monkeypatch, dtype, layout
):
    monkeypatch.setattr(native, "_ops_in_order", lambda node: [])  # so that erasing is a surprise
    never, sometimes = (photographs(folder, dtype, [v2.RandomErasing(p)]) for p in (0, 0.5))
    assert arrives_unchanged(double, never, 12, layout=layout, native=True)
    assert double.controls.kernels == 2
    assert arrives_unchanged(double, sometimes, 12, layout=layout, native=True, num_workers=2)
    assert double.controls.kernels == 2


def test_without_the_kernel_batches_still_arrive(double, folder, monkeypatch):
    monkeypatch.setattr(_core, "FINISH_PTX", "")
    assert arrives_unchanged(double, photographs(folder), num_workers=2)
    assert double.controls.kernels == 0
    assert fastloader.features()["cuda"]["kernel"] is None


@needs_kernel
@pytest.mark.parametrize(
    ("control", "value", "reason"),
    [
        ("refuses_ptx", True, "cannot run: loading the kernel"),
        ("refuses_launch", True, "cannot run: cuLaunchKernel"),
        *(("kernel_fault", fault, "differs from the CPU's") for fault in KernelFault),
    ],
)
def test_a_kernel_that_fails_its_check_is_not_used(double, folder, control, value, reason):
    setattr(double.controls, control, value)
    dataset = photographs(folder, torch.float16)
    loader = Loader(dataset, 5, output="dlpack", device="cuda")
    with pytest.warns(UserWarning, match=f"cuda:0 will be finished on the CPU.*{reason}") as caught:
        list(loader)
    assert [warning.filename for warning in caught] == [__file__]
    [upload] = [line for line in loader.explain().reasons if line.startswith("uploaded")]
    assert upload.startswith("uploaded to cuda:0 as finished on the CPU")
    assert reason in upload

    launches = double.controls.kernels
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert arrives_unchanged(double, dataset, layout="channels_last", num_workers=2)
    assert double.controls.kernels == launches


@needs_kernel
def test_each_gpu_checks_its_kernel_once(double, fake_torch, folder):
    def launches_on(device):
        before = double.controls.kernels
        got = Loader(photographs(folder), 12, output="torch", device=device, seed=0)
        wanted = Loader(photographs(folder), 12, output="torch", seed=0)
        assert same(read_back(double, got, fake_torch.read), list(wanted))
        return double.controls.kernels - before

    double.controls.kernel_fault, double.controls.faulty_device = KernelFault.FLIPS_LAST_BIT, 1
    assert launches_on("cuda:0") > 2
    with pytest.warns(UserWarning, match="cuda:1 will be finished on the CPU"):
        launches_on("cuda:1")
    assert (launches_on("cuda:0"), launches_on("cuda:1")) == (2, 0)


@needs_kernel
@pytest.mark.skipif(not shutil.which("nvcc"), reason="no nvcc")
def test_the_ptx_is_cuda_12s_and_assembles_for_an_h100(tmp_path):
    version = fastloader.features()["cuda"]["kernel"].split()[1]
    assert float(version) <= 8.0
    (tmp_path / "kernel.ptx").write_text(_core.FINISH_PTX)
    subprocess.run(["nvcc", "--cubin", "-arch=sm_90", "kernel.ptx"], cwd=tmp_path, check=True)


def test_the_ptx_is_empty_without_a_toolkit(tmp_path):
    command = [sys.executable, ROOT / "tools/gpu_ptx.py", tmp_path / "ptx"]
    subprocess.run(command, env={**os.environ, "NVCC": ""}, check=True)
    assert (tmp_path / "ptx").read_text() == ""


@pytest.mark.parametrize("on_error", ["skip", "replace"])
def test_bad_samples_leave_no_gaps(double, folder, tmp_path, on_error):
    (tmp_path / "bad.jpg").write_bytes(b"not an image")
    photograph(80, 70).save(tmp_path / "rare.bmp")
    paths = sorted(folder.glob("*/*"))[:9]
    paths[1], paths[6] = tmp_path / "bad.jpg", tmp_path / "rare.bmp"
    dataset = ImageList(paths, range(9), transform=photographs(folder).transform)
    assert arrives_unchanged(double, dataset, on_error=on_error, num_workers=2)


def test_an_error_is_raised_at_its_batchs_turn(double):
    loader = Loader([1, 2, None, 4], output="dlpack", device="cuda", num_workers=1)
    batches = iter(loader)
    first = [next(batches), next(batches)]
    with pytest.raises(TypeError, match="NoneType"):
        next(batches)
    assert same(read_back(double, [*first, *batches]), [np.array([n]) for n in (1, 2, 4)])


def test_views_masks_boxes_and_ragged_images_move(double, folder, tmp_path):
    floats = [T.ToImage(), T.ToDtype(torch.float32, scale=True)]
    assert arrives_unchanged(double, ImageFolder(folder, T.Compose([*floats, T.FiveCrop(40)])))
    paths, masks = [], []
    for i, size in enumerate([(60, 50), (60, 50), (60, 50), (70, 40), (30, 30), (60, 50)]):
        paths.append(tmp_path / f"{i}.jpg")
        masks.append(tmp_path / f"{i}.png")
        photograph(*size, seed=i).save(paths[-1])
        photograph(*size, seed=i, mode="L").save(masks[-1])
    boxes = [np.float32([[1, 2, 20, 25]] * (i % 3)).reshape(-1, 4) for i in range(6)]
    for annotations in {"masks": masks}, {"boxes": boxes}:
        assert arrives_unchanged(
            double, ImageList(paths, **annotations, transform=T.Compose(floats)), 2
        )


@pytest.mark.parametrize("layout", [None, "channels_last"])
@pytest.mark.parametrize("workers", [0, 2])
def test_nested_python_batches_move(double, workers, layout):
    assert arrives_unchanged(double, Nested(), 4, num_workers=workers, layout=layout)
    assert double.controls.host_functions == (5 if workers else 0)


@pytest.mark.parametrize("layout", [None, "NHWC"])
@pytest.mark.parametrize("workers", [0, 2])
def test_rows_of_arrays_move(double, workers, layout):
    assert arrives_unchanged(double, rows(), 4, num_workers=workers, layout=layout, native=True)
    assert (double.controls.host_functions > 0) == bool(workers and layout)


@needs_kernel
def test_images_in_arrays_finish_on_the_gpu(double, checked_kernel, folder):
    pixels = np.random.default_rng(0).integers(0, 256, (11, 32, 32, 3), np.uint8)
    dataset = Arrays(pixels, np.arange(11.0), transform=photographs(folder).transform)
    assert arrives_unchanged(double, dataset, num_workers=2, native=True)
    assert double.controls.kernels == 3


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("output", ["numpy", "torch"])
def test_rows_are_gathered_straight_into_pinned_memory(double, fake_torch, output, workers):
    options = {"output": output, "num_workers": workers, "native": True}
    batches = list(Loader(rows(), 4, pin_memory=True, **options))
    assert same(on_host(batches), list(Loader(rows(), 4, **options)))
    assert all(double.is_pinned(x.ctypes.data, x.nbytes) for x in leaves(on_host(batches)))
    assert double.controls.allocations[PINNED] == len(leaves(batches))


@pytest.mark.parametrize("layout", [None, "channels_last"])
def test_rows_of_tensors_are_pinned_by_torch(double, fake_torch, layout):
    dataset = torch.utils.data.TensorDataset(torch.rand(9, 3, 4, 5).bfloat16(), torch.arange(9))
    batches = list(DataLoader(dataset, 4, layout=layout, pin_memory=True, native=True))
    assert same(on_host(batches), list(DataLoader(dataset, 4, layout=layout)))
    assert all(map(fake_torch.is_pinned, leaves(batches)))
    assert double.controls.allocations[PINNED] == len(leaves(batches))


def test_dataloaders_threads_pin_and_upload(double, fake_torch):
    options = {"batch_size": 4, "num_workers": 2, "worker_mode": "thread"}
    wanted = list(DataLoader(Nested(), **options))
    pinned = list(DataLoader(Nested(), pin_memory=True, **options))
    assert all(fake_torch.is_pinned(x) for x in leaves(pinned) if not isinstance(x, str))
    assert same(on_host(pinned), wanted)
    assert same(
        read_back(double, DataLoader(Nested(), device="cuda", **options), fake_torch.read), wanted
    )


@pytest.mark.parametrize(("options", "wanted"), [({}, True), ({"device": "cuda"}, False)])
def test_torchs_pinning_thread_runs_only_where_it_is_of_use(
    fake_torch, monkeypatch, options, wanted
):
    asked = []

    def get_iterator(loader):
        asked.append(loader.pin_memory)
        return (batch for batch in ())

    monkeypatch.setattr(DataLoader, "_get_iterator", get_iterator)
    iter(DataLoader(Nested(), num_workers=1, pin_memory=True, **options))
    assert asked == [wanted]


@pytest.fixture
def pinning_thread(monkeypatch):
    """Lets torch start it without a GPU."""
    monkeypatch.setattr(torch.accelerator, "is_available", lambda: True)
    monkeypatch.setattr(torch.accelerator, "current_device_index", lambda: 0)
    monkeypatch.setattr(torch.accelerator, "set_device_index", lambda _: None)


@pytest.mark.parametrize("options", [{"device": "cuda"}, {"pin_memory": True}], ids=str)
@pytest.mark.parametrize("mode", [None, "process", "thread"])
@pytest.mark.parametrize("name", ["deferred images", "padded waves"])
@pytest.mark.usefixtures("pinning_thread")
def test_a_users_batches_are_pinned_or_moved(double, fake_torch, folder, name, mode, options):
    arguments = user_arguments(name, folder)
    workers = {"num_workers": 2, "worker_mode": mode} if mode else {}
    loader = DataLoader(**arguments, **workers, **options)
    if "device" in options:
        got = read_back(double, loader, fake_torch.read)
    else:
        batches = list(loader)
        assert all(map(fake_torch.is_pinned, leaves(batches)))
        got = on_host(batches)
    assert same(got, list(torch.utils.data.DataLoader(**arguments)))
    assert (loader.explain().route == "mixed") == (name == "deferred images")


def pooled_addresses():
    with open("/proc/self/maps") as maps:
        spans = [line.split()[0].split("-") for line in maps if "fastloader-batch" in line]
    return [range(int(start, 16), int(end, 16)) for start, end in spans]


@pytest.mark.parametrize("options", [{"device": "cuda"}, {"pin_memory": True}], ids=str)
@pytest.mark.usefixtures("pinning_thread")
def test_a_workers_batch_is_copied_once_from_its_pool(double, fake_torch, monkeypatch, options):
    from_pool, pin, stage = [], torch.Tensor.pin_memory, Uploader._stage

    def note(address):
        from_pool.append(any(address in span for span in pooled_addresses()))

    def noting_stage(self, arrays, *rest):
        note(arrays[0].ctypes.data)
        return stage(self, arrays, *rest)

    monkeypatch.setattr(Uploader, "_stage", noting_stage)
    monkeypatch.setattr(torch.Tensor, "pin_memory", lambda x: note(x.data_ptr()) or pin(x))
    samples = torch.rand(24, 150_000)
    loader = DataLoader(list(samples), 2, num_workers=2, timeout=60, **options)
    if "device" in options:
        batches = read_back(double, loader, fake_torch.read)
    else:
        assert all(map(fake_torch.is_pinned, batches := list(loader)))
    assert np.array_equal(np.concatenate(batches), samples) and from_pool == [True] * 12


def test_a_dataset_without_workers_may_refill_its_buffer(double):
    def refilling():
        buffer = np.empty(1 << 20, np.int16)
        for value in range(4):
            buffer[:] = value
            yield buffer

    with double.stalled(our_stream()):
        batches = iter(Loader(refilling(), None, output="dlpack", device="cuda"))
        first = [next(batches), next(batches)]
    assert [set(np.unique(x)) for x in read_back(double, [*first, *batches])] == [
        {0},
        {1},
        {2},
        {3},
    ]


@pytest.mark.parametrize(
    "array",
    [
        np.array(3.5),
        np.arange(60).reshape(3, 4, 5)[::-1, ::2],
        np.broadcast_to(np.arange(4, dtype=np.int8), (3, 4)),
        np.arange(6, dtype=">u2"),
        np.arange(6) * 1j,
        np.arange(24).reshape(2, 3, 4).transpose(1, 2, 0),
    ],
)
def test_odd_arrays_move(double, array):
    [got] = read_back(double, [one_array(array)[0]])
    assert got.dtype == array.dtype.newbyteorder("=")
    np.testing.assert_array_equal(got, array)


@pytest.mark.parametrize("kind", [Loader, DataLoader])
@pytest.mark.parametrize(("native", "workers"), [("auto", 2), (False, 0), (False, 2)])
def test_torch_gets_tensors_on_the_gpu(double, fake_torch, folder, kind, native, workers):
    dataset = photographs(folder, torch.bfloat16) if native else Nested()
    options = {"output": "torch", "layout": "channels_last", "seed": 3, "num_workers": workers}
    loader = kind(dataset, 4, True, device=torch.device("cuda"), pin_memory=True, **options)
    wanted = list(kind(dataset, 4, True, **options))
    assert same(read_back(double, loader, fake_torch.read), wanted)


def test_the_mixed_route_moves(double, fake_torch, folder):
    steps = [v2.CenterCrop(32), v2.Lambda(lambda x: x), v2.ToImage(), v2.ToDtype(torch.float32)]
    dataset = ImageFolder(folder, v2.Compose(steps))
    loader = DataLoader(dataset, 5, num_workers=1, device="cuda", persistent_workers=True)
    assert loader.explain().route == "mixed"
    for _ in range(2):
        assert same(read_back(double, loader, fake_torch.read), list(DataLoader(dataset, 5)))
    loader.close()


@pytest.mark.filterwarnings("ignore:This DataLoader will create")
def test_persistent_workers_draw_as_torchs_after_a_broken_off_epoch(double, fake_torch, folder):
    steps = [v2.RandomResizedCrop(8), v2.ToImage()]
    dataset = ImageFolder(folder, v2.Compose(steps))

    def epochs(loader, read):
        torch.manual_seed(0)
        return [read(itertools.islice(loader, count)) for count in (1, 0, None, 2, 5, None)]

    options = {"batch_size": 3, "num_workers": 2, "persistent_workers": True}
    theirs = torch.utils.data.DataLoader(dataset, **options)
    wanted = epochs(theirs, list)
    theirs._iterator._shutdown_workers()
    with DataLoader(dataset, device="cuda", **options) as loader:
        assert loader.explain().route == "native"
        assert same(epochs(loader, lambda taken: read_back(double, taken, fake_torch.read)), wanted)


def test_torchs_special_objects_keep_their_kind(double, fake_torch, monkeypatch):
    class Graph:
        def to(self, device):
            return device

    monkeypatch.setattr(PackedSequence, "to", lambda _, device: f"packed on {device}")
    boxes = tv_tensors.BoundingBoxes([[1, 2, 3, 4]], format="XYWH", canvas_size=(9, 8))
    sample = boxes, Graph(), pack_sequence([torch.ones(2)])
    [batch] = DataLoader([sample], collate_fn=lambda samples: samples[0], device="cuda:1")
    assert (batch[0].format, batch[0].canvas_size) == (boxes.format, (9, 8))
    assert fake_torch.device_of(batch[0]) == 1
    assert batch[1:] == (torch.device("cuda:1"), "packed on cuda:1")


def test_batch_transform_runs_after_the_upload(double, fake_torch, folder):
    def devices(*batch):
        return [fake_torch.device_of(tensor) for tensor in batch]

    fake_torch.current_device = 1
    loader = DataLoader(photographs(folder), 12, device="cuda", batch_transform=devices)
    assert list(loader) == [[1, 1], [1, 1]]


def test_each_rank_has_its_own_gpu(double, folder):
    def loader(device):
        return Loader(photographs(folder), 6, output="dlpack", device=device, seed=0)

    for first, second in zip(loader("cuda:0"), loader("cuda:1"), strict=True):
        assert [x.__dlpack_device__() for x in first + second] == [(2, 0), (2, 0), (2, 1), (2, 1)]
        assert same(*read_back(double, [first, second]))
    with double.on(1):
        assert next(iter(loader("cuda")))[0].__dlpack_device__() == (2, 1)


def test_dlpack_capsules(double):
    x, array = one_array()
    assert (x.shape, x.dtype, len(x)) == ((2, 3, 4), "float32", 2)
    legacy, versioned = Imported(x.__dlpack__()), Imported(x.__dlpack__(max_version=(1, 2)))
    copy = Imported(x.__dlpack__(max_version=(1, 0), dl_device=(2, 0), copy=True))
    assert (legacy.name, versioned.name) == (b"dltensor", b"dltensor_versioned")
    assert (versioned.managed.version[0], versioned.managed.flags, copy.managed.flags) == (1, 0, 2)
    assert legacy.tensor.data == versioned.tensor.data != copy.tensor.data
    assert (legacy.tensor.device_type, legacy.tensor.byte_offset) == (2, 0)
    assert legacy.tensor.data % 256 == 0
    results = [double.read_imported(imported, None) for imported in (legacy, versioned, copy)]
    double.settle()
    assert same(results, [array] * 3)


def test_dlpack_streams(double):
    streams = [None, 1, PER_THREAD_STREAM, double.new_stream()]
    with double.stalled(our_stream()):
        batches = iter(
            Loader(range(9), 2, output="dlpack", device="cuda", prefetch_factor=9, num_workers=1)
        )
        results = [double.read_dlpack(next(batches), stream) for stream in streams]
        x, calls = next(batches), double.controls.calls
        x.__dlpack__(stream=-1)
        assert double.controls.calls == calls
    assert same(results, list(np.arange(8).reshape(4, 2)))
    for stream in 0, -2:
        with pytest.raises(ValueError, match="stream"):
            x.__dlpack__(stream=stream)


def test_dlpack_to_other_devices(double):
    x, array = one_array(np.arange(24).reshape(2, 3, 4).transpose(2, 0, 1))
    assert same(np.from_dlpack(x, device="cpu"), array)
    with pytest.raises(BufferError, match="without a copy"):
        x.__dlpack__(dl_device=(1, 0), copy=False)
    with pytest.raises(BufferError, match="cannot be exported"):
        x.__dlpack__(dl_device=(2, 1))
    for misuse in np.asarray, pickle.dumps:
        with pytest.raises(TypeError, match="on the GPU"):
            misuse(x)


@pytest.mark.parametrize("kind", [Loader, DataLoader])
@pytest.mark.parametrize("output", ["numpy", "dlpack"])
@pytest.mark.parametrize("native", [True, False])
def test_numpy_and_dlpack_are_pinned_by_the_driver(double, folder, kind, output, native):
    dataset = photographs(folder) if native else Nested()
    options = {"seed": 0, "num_workers": 1, "layout": "channels_last"}
    batches = list(kind(dataset, 5, pin_memory=True, output=output, **options))
    batches = map_leaves(lambda x: np.from_dlpack(x) if hasattr(x, "__dlpack__") else x, batches)
    assert same(batches, list(kind(dataset, 5, **options)))
    arrays = [leaf for leaf in leaves(batches) if isinstance(leaf, np.ndarray) and leaf.size]
    assert all(double.is_pinned(array.ctypes.data, array.nbytes) for array in arrays)
    if native:  # with no staging copy
        assert double.controls.allocations[PINNED] == len(arrays)


@pytest.mark.parametrize(
    ("kind", "native"), [(Loader, True), (Loader, False), (DataLoader, True), (DataLoader, False)]
)
def test_tensors_are_pinned_by_torch(double, fake_torch, folder, kind, native):
    dataset = photographs(folder, torch.bfloat16) if native else Nested()
    options = {"seed": 0, "layout": "NHWC", "output": "torch"}
    batches = list(kind(dataset, 5, pin_memory=True, **options))
    assert same(on_host(batches), list(kind(dataset, 5, **options)))
    tensors = [leaf for leaf in leaves(batches) if not isinstance(leaf, str)]
    assert all(map(fake_torch.is_pinned, tensors))
    assert double.controls.allocations[PINNED] == len(tensors)


def test_pinning_without_a_gpu_warns_once(double):
    double.controls.devices = 0
    loader = Loader(range(4), 2, pin_memory=True)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        assert len([*loader, *loader]) == 4
    assert [str(warning.message)[:29] for warning in caught] == ["pin_memory=True has no effect"]
    assert caught[0].filename == __file__


def test_errors_say_what_is_missing(double, fake_torch, monkeypatch):
    def fails(match, device="cuda"):
        for output in "torch", "dlpack":
            with pytest.raises(RuntimeError, match=match):
                iter(Loader(range(4), output=output, device=device))

    fails("the device is missing: cuda:2 is not among the 2", "cuda:2")
    double.controls.devices = 0
    fails("the device is missing: the driver sees no GPU")
    for library in "libnothing.so", "libm.so.6":
        monkeypatch.setattr(driver, "LIBRARY", library)
        driver.cuda.cache_clear()
        fails(f"driver is missing: .*{library}")
        assert fastloader.features()["cuda"]["driver"] is None
    fake_torch.version.cuda = None
    with pytest.raises(RuntimeError, match="CUDA build of torch is missing"):
        iter(DataLoader(range(4), device="cuda"))


def test_the_device_option_is_checked():
    for device in "gpu", "cuda:x", "cuda:-1", 0, torch.device("meta"):
        with pytest.raises(ValueError, match="device must be"):
            Loader(range(4), output="dlpack", device=device)
    with pytest.raises(ValueError, match='choose output="torch", "jax" or "dlpack"'):
        Loader(range(4), device="cuda")
    assert same(list(Loader(range(2), 2, device="cpu")), [np.arange(2)])


def test_cuda_starts_only_with_the_first_epoch(double, folder):
    loader = Loader(photographs(folder), 4, output="dlpack", device="cuda")
    loader.explain(), loader.close()
    assert fastloader.features()["cuda"]["driver"] == "12.4"
    assert not double.controls.is_initialised
    next(iter(loader))
    assert pickle.loads(pickle.dumps(loader)).explain().route == "native"


def test_closing_frees_all_but_the_users_batches(double, folder):
    with Loader(
        photographs(folder), 4, output="dlpack", device="cuda", seed=0, num_workers=2
    ) as loader:
        kept = Imported(next(iter(loader))[0].__dlpack__())
    assert double.controls.bytes[PINNED] == 0
    assert 0 < double.controls.bytes[DEVICE] < 1.2 * 4 * 3 * 37 * 45 * 4
    got = double.read_imported(kept, None)
    del kept
    loader.close()
    assert double.controls.bytes[DEVICE] == 0
    assert same(got, next(iter(Loader(photographs(folder), 4, seed=0)))[0])


_FORKS_AND_EXITS = """
import os, sys
import numpy as np
import fastloader
from fastloader._batch.cuda import driver
assert "cuda" not in open("/proc/self/maps").read().replace(os.getcwd(), "").lower()
driver.LIBRARY = sys.argv[1]
def loader():
    data = np.ones((9, 1 << 19), np.float32)
    return fastloader.Loader(list(data), output="dlpack", device="cuda", num_workers=1)
def in_child(work):
    if (child := os.fork()) == 0:
        work()
        sys.exit(0)
    assert os.waitpid(child, 0)[1] == 0
def is_refused():
    running.close()
    try:
        iter(loader())
    except RuntimeError as error:
        print(error)
in_child(lambda: print(len(list(loader()))))
running = loader()
batches = iter(running)
capsule = next(batches).__dlpack__()
in_child(is_refused)
next(batches)
"""


def test_forking_and_exiting_in_mid_epoch():
    command = [sys.executable, "-W", "ignore", "-c", _FORKS_AND_EXITS, built()]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=60)
    assert (result.returncode, result.stderr) == (0, "")
    count, refusal = result.stdout.splitlines()
    assert count == "9"
    assert "forked after CUDA started" in refusal
