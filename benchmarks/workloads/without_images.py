"""Datasets in which the hooks find nothing, and which must not pay for them."""

import numpy as np
import torch

from benchmarks.workloads.catalogue import workload
from benchmarks.workloads.other_styles import shuffled


@workload(name="tiny_samples_no_workers", workers=0, has_images=False)
@workload(has_images=False)
def tiny_samples(material):
    rows = torch.arange(8 * len(material.paths()) * 4.0).view(-1, 4)
    return shuffled(torch.clone, rows, 1)


@workload(name="token_windows_no_workers", workers=0, has_images=False)
@workload(has_images=False)
def token_windows(material):
    tokens = np.random.default_rng(0).integers(50_000, size=(32 * len(material.paths()), 1025))

    def window(row):
        row = torch.from_numpy(row.copy())
        return row[:-1], row[1:]

    return shuffled(window, tokens)


@workload(has_images=False)
def arrays_and_text(material):
    """The collate_fn leaves a batch as NumPy arrays and Python's objects."""
    signals = np.random.default_rng(0).random((2 * len(material.paths()), 16_000), np.float32)

    def collate(samples):
        notes = [{"words": [f"word {n}" for n in range(20)], "number": i} for _, i in samples]
        return np.stack([signal for signal, _ in samples]), notes

    return {**shuffled(np.negative, signals), "collate_fn": collate}
