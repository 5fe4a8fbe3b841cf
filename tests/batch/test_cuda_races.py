"""Memory is never reused early, whichever stream is late and whichever call fails.

Each race is also run with its wait removed, to show that the test would notice.
"""

import gc
import itertools
import threading
import time

import numpy as np
import pytest
from cuda_cases import Nested, photographs, rows, same
from cuda_double import DEVICE, LEGACY_STREAM, PINNED, Imported, installed, our_stream
from cuda_torch_double import Stream, TorchDouble

from fastloader import DataLoader, Loader
from fastloader._batch.cuda import driver
from fastloader._batch.cuda.gpu import Event
from fastloader._batch.cuda.pool import Pool
from fastloader._execute.upload import Uploader

AHEAD = {"seed": 0, "num_workers": 1, "prefetch_factor": 7}
each_output = pytest.mark.parametrize("output", ["torch", "dlpack"])
with_and_without_the_wait = pytest.mark.parametrize("waits", [True, False])


@pytest.fixture
def double():
    with installed() as double:
        double.pass_kernel_check()
        yield double


class Consumer:
    """Reads images on a stream of its own, and drops them at once."""

    def __init__(self, double, monkeypatch):
        self.double, self.torch = double, TorchDouble(double, monkeypatch)
        self.use(double.new_stream())

    def use(self, stream):
        self.stream, self.torch.streams[0] = stream, Stream(stream, 0)

    def read(self, x):
        if hasattr(x, "data_ptr"):
            return self.torch.read(x)
        return self.double.read_dlpack(x, self.stream)

    def take(self, batches, count, key=0):
        return [self.read(next(batches)[key]) for _ in range(count)]


@pytest.fixture
def consumer(double, monkeypatch):
    return Consumer(double, monkeypatch)


def first_images(dataset, count, key=0, batch_size=2):
    return [batch[key] for batch in itertools.islice(Loader(dataset, batch_size, seed=0), count)]


def start(dataset, output, batch_size=2, **options):
    return iter(Loader(dataset, batch_size, output=output, device="cuda", **AHEAD | options))


@each_output
@with_and_without_the_wait
def test_the_consumer_waits_for_a_late_upload(double, consumer, folder, output, waits):
    batches = start(photographs(folder), output)
    double.controls.skipped_waits_of = 0 if waits else consumer.stream
    with double.stalled(our_stream()):
        got = consumer.take(batches, 6)
    assert double.controls.host_waits == 0
    assert same(got, first_images(photographs(folder), 6)) == waits


@each_output
@with_and_without_the_wait
def test_uploads_wait_for_a_late_consumer(double, consumer, folder, output, waits):
    batches = start(photographs(folder), output)
    double.controls.skipped_waits_of = 0 if waits else our_stream()
    with double.stalled(consumer.stream):
        got = consumer.take(batches, 6)
    assert double.controls.host_waits == 0
    assert same(got, first_images(photographs(folder), 6)) == waits


@pytest.mark.parametrize("flags", [(), ("-DOLD_DRIVER",)])
def test_uploads_wait_for_a_stream_that_dlpack_never_named(folder, flags):
    with installed(*flags) as double:
        double.pass_kernel_check()
        batches, compute, got = start(photographs(folder), "dlpack"), double.new_stream(), []
        with double.stalled(compute):
            for _ in range(6):
                imported = Imported(next(batches)[0].__dlpack__(stream=LEGACY_STREAM))
                double.follow(compute, LEGACY_STREAM)
                got.append(double.read_imported(imported, compute))
                del imported
        assert same(got, first_images(photographs(folder), 6))
        assert (double.controls.host_waits > 0) == bool(flags)
        del batches


@with_and_without_the_wait
def test_torchs_consumer_may_change_its_stream(double, consumer, folder, monkeypatch, waits):
    if not waits:
        monkeypatch.setattr("torch.Tensor.record_stream", lambda *_: None)
    batches, got = start(photographs(folder), "torch"), []
    streams = [consumer.stream, double.new_stream()]
    got += consumer.take(batches, 1)
    with double.stalled(streams[1]):
        for stream in streams[1], streams[0], streams[0]:
            consumer.use(stream)
            # Our stream must not get stuck behind the stalled one, which would hide the race.
            double.controls.skipped_waits_of = our_stream() if stream == streams[1] else 0
            got += consumer.take(batches, 1)
    assert same(got, first_images(photographs(folder), 4)) == waits


@pytest.mark.parametrize("native", [True, False])
@with_and_without_the_wait
def test_staging_memory_outlasts_a_late_upload(
    double, consumer, folder, monkeypatch, native, waits
):
    def forget_sources(route, allowed):
        for flight in route._in_flight:
            flight.sources.clear()

    if not waits:
        monkeypatch.setattr(Uploader, "_land", forget_sources)
    dataset, key = (photographs(folder), 0) if native else (Nested(), "image")
    batches = start(dataset, "dlpack", num_workers=0, prefetch_factor=None)
    with double.stalled(our_stream()):
        got = consumer.take(batches, 6, key)
    assert same(got, first_images(dataset, 6, key)) == waits


@with_and_without_the_wait
def test_pinned_batches_outlast_the_users_copies(double, folder, monkeypatch, waits):
    if not waits:
        monkeypatch.setattr(Event, "has_happened", lambda event: True)
    with double.on(0):
        batches = iter(Loader(photographs(folder), 2, pin_memory=True, seed=0))
    stream = double.new_stream(device=1)
    with double.stalled(stream, device=1):
        got = [double.round_trip(next(batches)[0], stream, device=1) for _ in range(6)]
    assert double.controls.host_waits == 0
    assert same(got, first_images(photographs(folder), 6)) == waits


def test_pinned_memory_is_pooled(double, folder):
    loader = Loader(photographs(folder), 2, pin_memory=True, num_workers=1)
    for _ in range(4):
        assert sum(1 for _ in loader) == 12
    assert double.controls.allocations[PINNED] <= 12


@each_output
def test_the_next_batch_is_uploaded_before_it_is_asked_for(double, consumer, output):
    batches = start(range(9), output, 3)
    next(batches)
    assert double.controls.uploaded_bytes == 2 * 3 * 8


@each_output
def test_memory_is_bounded_when_the_host_runs_far_ahead(double, consumer, output):
    size = 1 << 18
    batches = start([np.zeros(size, np.uint8)] * 40, output, 1, prefetch_factor=2)
    with double.stalled(consumer.stream):
        for x in batches:
            if output == "dlpack":
                x.__dlpack__(stream=consumer.stream)
    assert double.controls.host_waits > 0
    assert double.controls.most_bytes[DEVICE] <= 3.1 * size
    assert double.controls.most_bytes[PINNED] <= 3.1 * size


def test_memory_of_sizes_that_are_no_longer_needed_is_freed(double):
    sizes = [int(65536 * 1.13**n) for n in range(16) for _ in range(4)]
    arrays = (np.zeros(size, np.uint8) for size in sizes)
    assert sum(1 for _ in Loader(arrays, None, output="dlpack", device="cuda")) == 64
    assert double.controls.most_bytes[DEVICE] < 11 * sizes[-1]


def test_running_out_of_memory_is_an_error_of_that_batch(double):
    huge = np.broadcast_to(np.zeros(1, np.uint8), 3 << 30)
    batches = iter(Loader([np.ones(2), huge, np.ones(3)], None, output="dlpack", device="cuda"))
    assert next(batches).shape == (2,)
    with pytest.raises(MemoryError, match="CUDA_ERROR_OUT_OF_MEMORY"):
        next(batches)
    assert next(batches).shape == (3,)


@each_output
def test_an_abandoned_epoch_outlasts_its_upload(double, consumer, output):
    batches = start(Nested(), output, 4)
    with double.stalled(our_stream()):
        next(batches)
        del batches
        gc.collect()
        assert double.controls.host_waits > 0
        driver.cuda().trim()


def test_uploads_are_outlasted_even_if_closing_is_interrupted(double, consumer, monkeypatch):
    def interrupt(event):
        raise KeyboardInterrupt

    batches = start(Nested(), "dlpack", 4)
    with double.stalled(our_stream()):
        next(batches)
        monkeypatch.setattr(Event, "wait", interrupt)
        waits = double.controls.host_waits
        with pytest.raises(KeyboardInterrupt):
            batches._worker_set.end_epoch()
        assert double.controls.host_waits > waits


@pytest.mark.parametrize("kind", [Loader, DataLoader])
@pytest.mark.parametrize("options", [{"device": "cuda"}, {"pin_memory": True}])
@each_output
@pytest.mark.parametrize("route", ["images", "rows", "python"])
def test_a_graph_can_be_captured_between_batches(
    double, consumer, folder, kind, options, output, route
):
    dataset = {"images": photographs(folder), "rows": rows(), "python": Nested()}[route]
    layout = "NCHW" if route == "python" else None  # with which we pin, rather than torch
    batches = iter(kind(dataset, 4, num_workers=1, output=output, layout=layout, **options))
    batch = next(batches)
    with double.capturing():
        calls = double.controls.calls
        del batch
        time.sleep(0.05)  # the workers go on
        assert double.controls.calls == calls
    next(batches)
    with double.capturing():
        del batches
        gc.collect()


@pytest.mark.parametrize("options", [{"device": "cuda"}, {"pin_memory": True}])
def test_workers_take_no_pinned_memory_themselves(double, monkeypatch, options):
    threads, take = set(), Pool.take
    monkeypatch.setattr(Pool, "take", lambda *a: threads.add(threading.get_ident()) or take(*a))
    assert len(list(Loader(rows(), 4, num_workers=2, output="dlpack", **options))) == 6
    assert threads == {threading.get_ident()}


@pytest.mark.parametrize("options", [{"device": "cuda"}, {"pin_memory": True}])
@pytest.mark.filterwarnings("ignore:.*(no effect|finished on the CPU)")
def test_any_call_may_fail(folder, options):
    dataset = photographs(folder, size=8)
    wanted = list(Loader(dataset, 6, seed=0))

    def epoch(loader):
        results, batches = [], None
        while len(results) < len(wanted):
            try:
                batches = batches or iter(loader)
                x, y = next(batches)
                results.append([np.from_dlpack(x, device="cpu").copy(), y])
                del x
            except RuntimeError as error:
                assert "CUDA_ERROR_UNKNOWN" in str(error)
                results += [None] * (batches is not None)
        return results

    for failing_call in itertools.count(1):
        with installed() as double:
            double.controls.failing_call = failing_call
            loader = Loader(dataset, 6, output="dlpack", seed=0, **options)
            results = epoch(loader)
            if double.controls.calls < failing_call:
                break
            assert sum(result is None for result in results) <= 1
            for result, (images, _) in zip(results, wanted, strict=True):
                assert result is None or same(result[0], images)
            loader.close()
    assert failing_call > 50
