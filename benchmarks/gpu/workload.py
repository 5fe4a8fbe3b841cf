"""ImageNet's usual training pipeline, under either loader."""

import os

import torch
from torchvision import datasets
from torchvision import transforms as T

import fastloader

BATCH_SIZE = 256
CORES = len(os.sched_getaffinity(0))


def _arguments(folder, batches, workers, normalised):
    steps = [T.RandomResizedCrop(224), T.RandomHorizontalFlip()]
    if normalised:
        steps += [T.ToTensor(), T.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))]
    dataset = datasets.ImageFolder(
        folder, T.Compose(steps if normalised else [*steps, T.PILToTensor()])
    )
    # The few files come round again and again, as they would from the second epoch on.
    sampler = torch.utils.data.RandomSampler(dataset, True, batches * BATCH_SIZE)
    return {
        "dataset": dataset,
        "batch_size": BATCH_SIZE,
        "sampler": sampler,
        "num_workers": workers,
    }


def stock_batches(folder, device, batches, workers):
    arguments = _arguments(folder, batches, workers, True)
    for batch in torch.utils.data.DataLoader(**arguments, pin_memory=device != "cpu"):
        yield [tensor.to(device, non_blocking=True) for tensor in batch]


def our_loader(folder, device, batches, workers, normalised=True, **options):
    arguments = _arguments(folder, batches, workers, normalised)
    return fastloader.DataLoader(**arguments, device=device, native=True, **options)


def synchronize(device):
    if device != "cpu":
        torch.cuda.synchronize()


def meets(what, share, target):
    print(f"{what}: {share:.1%} (target {target:.0%}): {'met' if share >= target else 'MISSED'}")
    return share >= target
