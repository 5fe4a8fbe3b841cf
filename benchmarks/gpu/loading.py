"""Images a second that reach the device, with nothing else to do."""

import time

from .workload import BATCH_SIZE, CORES, our_loader, stock_batches, synchronize


def _speed(batches, warm_up, device):
    """Torch's workers deliver in rounds, so both counts of batches are whole rounds."""
    for count, _ in enumerate(batches, 1):
        if count == warm_up:
            synchronize(device)
            start = time.perf_counter()
    synchronize(device)
    return (count - warm_up) * BATCH_SIZE / (time.perf_counter() - start)


def run(folder, device):
    print(f"Images a second to {device}, on {CORES} cores")
    print(f"{'workers':>8}{'stock':>10}{'ours':>10}{'ours without the JPEG index':>30}")
    for workers in (count for count in (1, 2, 4, 8, 16) if count <= CORES):
        stock = _speed(stock_batches(folder, device, 5 * workers, workers), 2 * workers, device)
        indexed, plain = (
            _speed(
                our_loader(folder, device, 6 + n * workers, workers, jpeg_index=index), 6, device
            )
            for index, n in (("memory", 30), (None, 8))
        )
        print(f"{workers:>8}{stock:>10,.0f}{indexed:>10,.0f}{plain:>30,.0f}")
    return True
