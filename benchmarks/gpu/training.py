"""ResNet-50 in bfloat16, fed by torch's loader, by ours, and by one batch that is already there."""

import itertools
import statistics
import time

import torch
import torchvision

from .workload import BATCH_SIZE, CORES, meets, our_loader, stock_batches, synchronize

ROUNDS, WARM_UP, STEPS = 3, 15, 60


def _trainer(device):
    model = torchvision.models.resnet50().to(device, memory_format=torch.channels_last)
    optimiser = torch.optim.SGD(model.parameters(), lr=1e-3, momentum=0.9)

    def step(images, labels):
        with torch.autocast(device, torch.bfloat16):
            scores = model(images.contiguous(memory_format=torch.channels_last))
            loss = torch.nn.functional.cross_entropy(scores, labels)
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()

    return step


def _speed(step, batches, device):
    """The loaders have more batches than are taken, so that they work throughout."""
    for count, batch in enumerate(batches, 1):
        step(*batch)
        if count == WARM_UP:
            synchronize(device)
            start = time.perf_counter()
        if count == WARM_UP + STEPS:
            synchronize(device)
            return STEPS * BATCH_SIZE / (time.perf_counter() - start)


def run(folder, device):
    torch.backends.cudnn.benchmark = True
    step, plenty = _trainer(device), 10 * (WARM_UP + STEPS)

    def ours():
        return our_loader(folder, device, plenty, max(CORES // 2, 1), layout="channels_last")

    resident = next(iter(ours()))
    feeds = {
        "resident": lambda: itertools.repeat(resident),
        "ours": ours,
        "stock": lambda: stock_batches(folder, device, plenty, max(CORES - 2, 1)),
    }
    speeds = {name: [] for name in feeds}
    for _, (name, feed) in itertools.product(range(ROUNDS), feeds.items()):
        speeds[name].append(_speed(step, feed(), device))
        print(f"{name:<10}{speeds[name][-1]:8,.0f} images a second")
    median = {name: statistics.median(values) for name, values in speeds.items()}
    print(
        f"stock's share of the resident batch's speed: {median['stock'] / median['resident']:.1%}"
    )
    return meets("our share of it", median["ours"] / median["resident"], 0.97)
