"""output="tensorflow" or "jax" in a hand-written loop."""

import gc
import importlib.util
import threading

import ml_dtypes
import numpy as np
import pytest
from ground import (
    FRAMEWORK,
    SIZE,
    Records,
    address,
    assert_equal,
    check_example,
    images,
    loader_of,
    watch_addresses,
)

from fastloader import Loader, collate
from fastloader import transforms as T
from fastloader._base.frameworks import is_jax_array, is_tf_tensor
from fastloader._loader.runtime import runtime_of
from fastloader.datasets import Arrays, Ragged

is_its_array = is_jax_array if FRAMEWORK == "jax" else is_tf_tensor


def test_torch_is_absent():
    assert importlib.util.find_spec("torch") is None


def test_the_example_learns():
    check_example(f"train_{FRAMEWORK}.py")


@pytest.mark.parametrize("layout", [None, "NCHW", "NHWC"])
@pytest.mark.parametrize("route", ["native", "mixed", "python"])
def test_every_route_gives_nhwc_unless_told_otherwise(route, layout):
    dataset = images(T.ToTensor(), T.Lambda(lambda x: x)) if route == "mixed" else images()
    native = route != "python" and "auto"
    loader = loader_of(dataset, output=FRAMEWORK, layout=layout, native=native)
    assert loader.explain().route == route
    batches = list(loader)
    assert all(is_its_array(array) for batch in batches for array in batch)
    assert_equal(batches, list(loader_of(dataset, layout=layout or "NHWC", native=native)))


@pytest.mark.parametrize("dtype", ["uint8", "float16", "bfloat16", "float32"])
def test_a_batch_is_the_memory_that_the_engine_wrote(monkeypatch, dtype):
    dataset = images(T.ToImage(), T.ToDtype(dtype, scale=True))
    wanted = list(loader_of(dataset, layout="NHWC"))
    written = watch_addresses(monkeypatch)
    batches = list(loader_of(dataset, output=FRAMEWORK))
    assert {x.dtype.name for x, _ in batches} == {dtype}
    assert_equal(batches, wanted)
    if (FRAMEWORK, dtype) != ("tensorflow", "bfloat16"):  # which has no buffer to look at
        assert [address(x) for x, _ in batches] == written


def test_kept_batches_outlive_later_epochs_and_the_loader_and_may_go_on_any_thread():
    loader = loader_of(output=FRAMEWORK)
    kept, pool = list(loader), runtime_of(loader).pool
    for _ in loader:
        pass
    loader.close()
    del loader, _
    gc.collect(1)
    assert_equal(kept, list(loader_of(layout="NHWC")))
    pool.keep(1 << 30)
    size = sum(np.asarray(x).nbytes for x, _ in kept)
    assert pool.idle_bytes() < size / 2
    thread = threading.Thread(target=kept.clear)
    thread.start()
    thread.join()
    gc.collect(0)  # JAX lets go of NumPy's arrays then, or at its next call
    assert pool.idle_bytes() >= size


def test_rows_are_rearranged_only_if_they_are_planar_images():
    planar, interleaved = np.random.default_rng(0).random((2, 6, 3, 5, 7), np.float32)
    could_be_either, table = interleaved[..., :3], planar[:, 0]
    loader = Loader(Arrays(planar, could_be_either, table), 6, output=FRAMEWORK, native=True)
    assert_equal(next(iter(loader)), [planar.transpose(0, 2, 3, 1), could_be_either, table])
    assert_equal(list(Loader(Arrays(table), 6, output=FRAMEWORK, native=True)), [[table]])


def test_nests_padding_and_strings():
    batch = next(iter(Loader(Records(), 2, output=FRAMEWORK)))
    assert batch["image"].shape == (2, *SIZE, 3) and is_its_array(batch["more"][1])
    assert_equal(batch["more"], [np.array([0, 0.5]), np.array([True, True])])
    if FRAMEWORK == "jax":
        assert list(batch["name"]) == ["née 0", "née 1"] and batch["label"].dtype == "int32"
    else:
        assert batch["name"].numpy()[1].decode() == "née 1" and batch["label"].dtype == "int64"
    tokens = Arrays(Ragged([[1], [2, 3]]))
    [[padded]] = Loader(tokens, 2, collate_fn=collate.pad, output=FRAMEWORK, native=True)
    assert is_its_array(padded.values) and is_its_array(padded.mask)
    assert_equal(padded, (np.array([[1, 0], [2, 3]]), np.array([[True, False], [True, True]])))


def test_memory_that_a_collate_function_fills_again_is_not_shared():
    buffer = np.zeros(1 << 16, np.float32)
    buffer = buffer[-buffer.ctypes.data % 256 // 4 :][:64]  # so aligned that it could be

    def refill(samples):
        buffer[:] = samples[0]
        return buffer, buffer[::-2], buffer.astype(">f4"), buffer.astype(ml_dtypes.bfloat16)

    batches = list(Loader(range(3), collate_fn=refill, output=FRAMEWORK))
    assert [[float(array[0]) for array in batch] for batch in batches] == [
        [value] * 4 for value in range(3)
    ]


def test_samples_and_batch_transforms_may_use_the_frameworks_arrays():
    samples = list(Loader(Records(), None, output=FRAMEWORK))
    pairs = [(sample["image"], sample["label"]) for sample in samples]
    assert is_its_array(pairs[0][0])
    mixer = T.CutMix(num_classes=10)
    [(mixed, labels)] = Loader(pairs, 10, batch_transform=mixer, output=FRAMEWORK)
    assert is_its_array(mixed) and is_its_array(labels)
    plain = np.stack([image for image, _ in pairs])
    from_own = np.asarray(mixed) == plain
    assert (from_own | (np.asarray(mixed) == np.roll(plain, 1, axis=0))).all()
    assert from_own.mean() == pytest.approx(float(labels[0, 0]))


def test_strided_layouts_are_refused():
    with pytest.raises(ValueError, match='choose "NHWC"'):
        loader_of(output=FRAMEWORK, layout="channels_last")
