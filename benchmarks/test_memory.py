"""The loader's own memory: what it holds beyond its batches, and whether that grows."""

import pytest

from benchmarks import turn
from benchmarks.apart import run_apart
from benchmarks.contenders import Job, drop_in
from benchmarks.recipes import BATCH_SIZE, SIZE, WORKERS
from benchmarks.report import MB

EPOCHS = 4
PREFETCH_FACTOR = 2
# Those being made or waiting, and the one that the consumer holds.
BATCHES_IN_FLIGHT = PREFETCH_FACTOR * WORKERS + 1
IMAGE_BYTES = 3 * SIZE * SIZE * 4
SAMPLES_AN_EPOCH = 4


def growth_by_epoch(job, batch_size):
    """The peak of each epoch, above the process just before the loader was made. The index starts
    empty, and the pauses let the queue fill."""
    make_loader = drop_in(Job(**job), index="empty")
    before = turn.memory_bytes(turn.process_tree())
    loader = make_loader(batch_size=batch_size, prefetch_factor=PREFETCH_FACTOR)
    stride = len(loader) // SAMPLES_AN_EPOCH
    return [
        max(
            turn.peak_memory(turn.process_tree(), seconds=0.15) - before
            for number, _ in enumerate(loader)
            if number % stride == stride // 2
        )
        for _ in range(EPOCHS)
    ]


# With small batches, an unused allowance for batches cannot hide anything else.
@pytest.mark.parametrize("batch_size", [BATCH_SIZE, 4])
def test_memory(batch_size, corpus, report):
    peaks = run_apart(growth_by_epoch, job=corpus.job("train"), batch_size=batch_size)
    in_flight = BATCHES_IN_FLIGHT * batch_size * IMAGE_BYTES
    assert min(peaks) > batch_size * IMAGE_BYTES, "the measurement misses the batches"

    case = f"memory, batches of {batch_size}"
    header = [f"{BATCHES_IN_FLIGHT} batches", *(f"epoch {number + 1}" for number in range(EPOCHS))]
    row = ("MB", *(f"{size / MB:.1f}" for size in (in_flight, *peaks)))
    report.add_table(case, header, [row], {"in_flight_bytes": in_flight, "peak_bytes": peaks})
    beyond, growth = max(peaks) - in_flight, peaks[-1] - peaks[1]
    report.add_target(f"{case}: beyond those in flight", beyond / MB, at_most=64, unit=" MB")
    report.add_target(f"{case}: growth after epoch 2", growth / MB, at_most=2, unit=" MB")
