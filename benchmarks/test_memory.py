"""The loader's own memory: what it holds beyond its batches, and whether that grows."""

import psutil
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
OBJECTS = 1_000_000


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


class Annotated:
    """Holds a million lists, as a parsed file of annotations does. Its samples may ignore them."""

    def __init__(self, reads_them):
        self.rows, self.reads_them = [[n % 80, n % 7] for n in range(OBJECTS)], reads_them

    def __len__(self):
        return OBJECTS

    def __getitem__(self, index):
        row = self.rows[index] if self.reads_them else (0, 0)
        return {"objects": [{"label": row[0], "box": [0, 0, 1, 1]} for _ in range(4)]}


def growth_of_a_worker(native, reads_them):
    """Returns the bytes that a worker has come to own from an epoch's first batch to its end."""
    import fastloader

    options = {"num_workers": WORKERS, "persistent_workers": True, "native": native}
    loader = fastloader.DataLoader(Annotated(reads_them), 1024, True, collate_fn=len, **options)
    batches = iter(loader)
    next(batches)
    workers = psutil.Process().children()
    before = sum(worker.memory_full_info().uss for worker in workers)
    for _ in batches:
        pass
    return (sum(worker.memory_full_info().uss for worker in workers) - before) / WORKERS


def test_a_million_objects(report):
    growth = {
        name: [run_apart(growth_of_a_worker, native=n, reads_them=reads) for n in (False, "auto")]
        for name, reads in (("that no sample reads", False), ("that the samples read", True))
    }
    rows = [(name, *(f"{size / MB:.1f}" for size in sizes)) for name, sizes in growth.items()]
    case = "a worker's growth in MB, with a million objects"
    report.add_table(case, ["torch", "fastloader"], rows, growth)
    unread = growth["that no sample reads"][1] / MB
    report.add_target(f"{case} that no sample reads", unread, at_most=16, unit=" MB")
