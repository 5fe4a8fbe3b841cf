"""What is JAX's alone, in a process that cannot import TensorFlow."""

import shutil
import socket

import numpy as np
import pytest
from cuda_double import Imported, installed, our_stream
from ground import assert_equal, check_example, folder, images, loader_of
from helpers import run_python

from fastloader import Loader
from fastloader.datasets import Arrays
from fastloader.integrations.keras import adapt

jax = pytest.importorskip("jax")


def test_the_keras_example_learns():
    check_example("train_keras.py")


def test_what_needs_tensorflow_says_so():
    with pytest.raises(ImportError, match="pip install tensorflow"):
        loader_of().to_tf_dataset()
    with pytest.raises(ImportError, match="pip install tensorflow"):
        next(iter(loader_of(output="tensorflow")))


def test_a_bad_file_is_named_through_keras(tmp_path):
    root = shutil.copytree(folder(), tmp_path / "copy")
    (root / "red/broken.jpg").write_bytes(b"no image")
    with pytest.raises(OSError, match=r"broken\.jpg"):
        list(adapt(loader_of(images(root=root))).get_jax_iterator())


def test_batches_are_free_to_follow_a_model_to_its_devices():
    assert not any(array.committed for array in next(iter(loader_of(output="jax"))))


def test_donating_a_batch_harms_no_other_array():
    double = jax.jit(lambda x: x * 2, donate_argnums=0)
    results = [double(x) for x, _ in loader_of(output="jax")]
    assert_equal(results, [x * 2 for x, _ in loader_of(layout="NHWC")])

    def twice(samples):
        stacked = next(iter(Loader(samples, len(samples))))
        return stacked, stacked

    [(x, same)] = Loader(list(np.ones((2, 256), np.float32)), 2, collate_fn=twice, output="jax")
    assert float(double(x).max()) == 2 and float(same.max()) == 1


@pytest.mark.parametrize(("is_initialised", "share"), [(False, [1, 3]), (True, [0, 1, 2, 3])])
def test_the_rank_is_jaxs_once_it_is_initialised(is_initialised, share):
    with socket.create_server(("127.0.0.1", 0)) as spare:
        address = f"127.0.0.1:{spare.getsockname()[1]}"
    script = f"""
        import os, jax, numpy, fastloader
        if {is_initialised}:
            jax.distributed.initialize("{address}", 1, 0, coordinator_bind_address="{address}")
        os.environ.update(RANK="1", WORLD_SIZE="2")
        numbers = fastloader.datasets.Arrays(numpy.arange(4))
        [batch] = fastloader.Loader(numbers, 4, distributed=True)
        print(numpy.ravel(batch).tolist())
    """
    assert run_python(script).splitlines()[-1] == str(share)


def test_an_old_release_is_refused(monkeypatch):
    monkeypatch.setattr(jax, "__version__", "0.4.20")
    with pytest.raises(ImportError, match="upgrade jax"):
        list(Loader(Arrays(np.arange(4)), 2, output="jax"))


def test_integers_never_wrap_around():
    numbers = np.array([5, 1 << 40])
    loader = Loader(Arrays(numbers, numbers / 3), 2, output="jax", native=True)
    with pytest.raises(OverflowError, match=f"{1 << 40}.*jax_enable_x64"):
        list(loader)
    with (jax if hasattr(jax, "enable_x64") else jax.experimental).enable_x64():
        [batch] = loader
    assert [array.dtype.name for array in batch] == ["int64", "float64"]
    assert_equal(batch, [numbers, numbers / 3])


class CudaDevice:
    def __init__(self, number, local_hardware_id):
        self.id, self.local_hardware_id = number, local_hardware_id


def pretend_gpus(monkeypatch, *ordinals):
    """Gives JAX these GPUs of the driver's, in a later process of a distributed run."""
    gpus = [CudaDevice(8 + place, ordinal) for place, ordinal in enumerate(ordinals)]
    real = jax.local_devices
    monkeypatch.setattr(
        jax,
        "local_devices",
        lambda backend=None: gpus if backend == "cuda" else real(backend=backend),
    )
    return gpus


def test_batches_go_to_the_gpu_that_jax_computes_on(monkeypatch):
    def gpu_of(device):
        with Loader(range(4), 4, output="jax", device=device) as loader:
            return next(iter(loader))

    monkeypatch.setattr(jax.dlpack, "from_dlpack", lambda array: array.__dlpack_device__()[1])
    with installed() as double:
        gpus = pretend_gpus(monkeypatch, 0, 1)
        with double.on(1):  # JAX may leave any of its GPUs current.
            assert (gpu_of("cuda"), gpu_of("cuda:1")) == (0, 1)
        with double.on(0), jax.default_device(gpus[1]):
            assert (gpu_of("cuda"), gpu_of("cuda:0")) == (1, 0)
        pretend_gpus(monkeypatch, 1)  # as after jax.distributed.initialize(local_device_ids=1)
        assert gpu_of("cuda") == 1
        with jax.default_device(jax.local_devices("cpu")[0]):
            assert gpu_of("cuda") == 1
        with pytest.raises(RuntimeError, match="JAX has only cuda:1"):
            gpu_of("cuda:0")


def test_on_a_gpu_the_stream_that_jax_names_waits_for_the_upload(monkeypatch):
    """This JAX has no CUDA, so the double plays its importer."""
    with installed() as double:
        with pytest.raises(RuntimeError, match="a CUDA build of JAX is missing"):
            iter(loader_of(output="jax", device="cuda"))
        stream = double.new_stream()

        def import_and_drop(array):
            return double.read_imported(Imported(array.__dlpack__(stream=stream)), stream)

        pretend_gpus(monkeypatch, 0)
        monkeypatch.setattr(jax.dlpack, "from_dlpack", import_and_drop)
        for native in True, False:
            loader = loader_of(output="jax", device="cuda", native=native)
            batches = iter(loader)
            with double.stalled(our_stream()):
                got = list(batches)
            assert_equal(got, list(loader_of(layout="NHWC", native=native)))
            assert all(x.flags.c_contiguous and y.dtype == np.int32 for x, y in got)
            loader.close()
