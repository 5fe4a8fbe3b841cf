"""Our uploads against a bare copy of as many pinned bytes. Both are timed on the GPU."""

import torch

from .workload import BATCH_SIZE, CORES, meets, our_loader

BATCHES, BATCH_BYTES = 100, BATCH_SIZE * 3 * 224 * 224


def _bare_seconds(device):
    source = torch.ones(BATCH_BYTES, dtype=torch.uint8).pin_memory()
    target = source.to(device)
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    start.record()
    for _ in range(BATCHES):
        target.copy_(source, non_blocking=True)
    end.record()
    end.synchronize()
    return start.elapsed_time(end) / 1000 / BATCHES


def _our_seconds(folder, device, **options):
    loader = our_loader(folder, device, BATCHES, max(CORES // 2, 1), **options)
    for _ in range(2):  # the first epoch warms up
        before = loader.stats().stage_seconds["upload"]
        for _ in loader:
            pass
    return (loader.stats().stage_seconds["upload"] - before) / BATCHES


def run(folder, device):
    bare, ours = _bare_seconds(device), _our_seconds(folder, device, normalised=False)
    print(f"bare pinned copy: {BATCH_BYTES / bare / 1e9:.1f} GB/s, {bare * 1e3:.2f} ms a batch")
    print(f"our uint8 upload: {BATCH_BYTES / ours / 1e9:.1f} GB/s, {ours * 1e3:.2f} ms a batch")
    for layout in "NCHW", "channels_last":
        seconds = _our_seconds(folder, device, layout=layout)
        print(f"with finishing as float32 {layout}: {seconds * 1e3:.2f} ms a batch")
    return meets("share of the pinned bandwidth", bare / ours, 0.90)
