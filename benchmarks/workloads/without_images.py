"""Datasets in which the hooks find nothing, and which must not pay for them."""

import random
import wave

import numpy as np
import torch
from torch.nn.utils.rnn import pad_sequence

from benchmarks.workloads.catalogue import workload
from benchmarks.workloads.other_styles import shuffled


@workload(name="tiny_samples_no_workers", workers=0, has_images=False)
@workload(has_images=False)
def tiny_samples(material):
    rows = torch.arange(8 * len(material.paths()) * 4.0).view(-1, 4)
    return shuffled(torch.clone, rows, 1)


@workload(name="unbatched_no_workers", workers=0, has_images=False)
@workload(has_images=False)
def unbatched(material):
    return shuffled(abs, range(8 * len(material.paths())), None)


@workload(name="strings_no_workers", workers=0, has_images=False)
@workload(has_images=False)
def strings(material):
    """The loop itself will tokenise these, so no batch holds a tensor."""
    lines = [f"line {n} " * (1 + n % 40) for n in range(64 * len(material.paths()))]
    return {"dataset": lines, "batch_size": 8, "shuffle": True}


class Counting(torch.utils.data.IterableDataset):
    def __init__(self, length):
        self.length = length

    def __len__(self):
        return self.length

    def __iter__(self):
        worker = torch.utils.data.get_worker_info()
        first, step = (worker.id, worker.num_workers) if worker else (0, 1)
        return ({"number": n, "text": str(n)} for n in range(first, self.length, step))


@workload(name="tiny_stream_no_workers", workers=0, has_images=False)
@workload(has_images=False)
def tiny_stream(material):
    return {"dataset": Counting(8 * len(material.paths())), "batch_size": 1}


@workload(name="token_windows_no_workers", workers=0, has_images=False)
@workload(has_images=False)
def token_windows(material):
    tokens = np.random.default_rng(0).integers(50_000, size=(32 * len(material.paths()), 1025))

    def window(row):
        row = torch.from_numpy(row.copy())
        return row[:-1], row[1:]

    return shuffled(window, tokens)


@workload(name="arrays_and_text_no_workers", workers=0, has_images=False)
@workload(has_images=False)
def arrays_and_text(material):
    """The collate_fn leaves a batch as NumPy arrays and Python's objects."""
    signals = np.random.default_rng(0).random((2 * len(material.paths()), 16_000), np.float32)

    def collate(samples):
        notes = [{"words": [f"word {n}" for n in range(20)], "number": i} for _, i in samples]
        return np.stack([signal for signal, _ in samples]), notes

    return {**shuffled(np.negative, list(signals) * 8), "collate_fn": collate}


@workload(2, has_images=False)
def gpt_memmap(material):
    """A language model's windows of 1,024 tokens, from one mapped file."""

    def write(folder):
        rng = np.random.default_rng(0)
        rng.integers(50_257, size=27_000 * len(material.paths()), dtype="u2").tofile(folder / "all")

    tokens = np.memmap(material.derived("token-file", write) / "all", "u2", "r")

    def window(start):
        both = torch.from_numpy(tokens[start : start + 1025].astype(np.int64))
        return both[:-1], both[1:]

    return shuffled(window, range(0, len(tokens) - 1024, 1024), 32)


@workload(1.5, has_images=False)
def audio_wav(material):
    """Recordings of 2 to 12 seconds, cut to 5 at most and padded to the batch's longest."""
    rate, longest = 16_000, 80_000

    def write(folder):
        rng = np.random.default_rng(0)
        for number in range(len(material.paths(256))):
            levels = rng.normal(scale=3000, size=rng.integers(2 * rate, 12 * rate)).astype("<i2")
            with wave.open(str(folder / f"{number:05}.wav"), "wb") as file:
                file.setparams((1, 2, rate, 0, "NONE", ""))
                file.writeframes(levels)

    def excerpt(path):
        with wave.open(str(path)) as file:
            levels = np.frombuffer(file.readframes(file.getnframes()), "<i2")
        signal = torch.from_numpy(levels.astype(np.float32) / 32768)
        first = random.randint(0, max(0, len(signal) - longest))
        return signal[first : first + longest]

    def collate(samples):
        signals, numbers = zip(*samples, strict=True)
        lengths = torch.tensor(list(map(len, signals)))
        return pad_sequence(signals, batch_first=True), lengths, torch.tensor(numbers)

    paths = sorted(material.derived("recordings", write).iterdir())
    return {**shuffled(excerpt, paths, 16), "collate_fn": collate}
