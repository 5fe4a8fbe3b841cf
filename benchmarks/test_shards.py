"""Local tar and TFRecord shards: the train pipeline against our own folder, and scanning."""

import importlib
import io
import os
import statistics
import tarfile
import tempfile
import time
from functools import partial
from pathlib import Path

import pytest

from benchmarks import recipes, turn
from benchmarks.apart import run_apart
from benchmarks.contenders import CONTENDERS, Job
from benchmarks.race import version
from benchmarks.recipes import BATCH_SIZE, TF_DATA, WORKERS

FOLDER, TAR, TFRECORD = "fastloader, folder", "fastloader, tar", "fastloader, TFRecord"
LIBRARY, LIBRARY_V2 = "webdataset, Pillow", "webdataset, decode_image + v2"
SHARDS = 8
FEATURES = ("image/encoded", "image/class/label")
# Ours differ by a few percent, so they take many short turns in one process.
TURNS_A_ROUND = 4


def samples_by_shard(job):
    samples = list(zip(*Job(**job).files_and_labels(), strict=True))
    return [samples[shard::SHARDS] for shard in range(SHARDS)]


def write_tars(job, out):
    for shard, samples in enumerate(samples_by_shard(job)):
        # Small writes would leave small pages in the page cache, unlike the folder's whole files.
        with (
            open(f"{out}/{shard}.tar", "wb", buffering=4 << 20) as file,
            tarfile.open(fileobj=file, mode="w") as tar,
        ):
            for number, (path, label) in enumerate(samples):
                for extension, data in ("jpg", Path(path).read_bytes()), ("cls", b"%d" % label):
                    member = tarfile.TarInfo(f"{shard}-{number:06}.{extension}")
                    # A time with a fraction needs a pax header, as in the library's own shards.
                    member.size, member.mtime = len(data), 1.5
                    tar.addfile(member, io.BytesIO(data))


def write_tfrecords(job, out):
    import tensorflow as tf

    for shard, samples in enumerate(samples_by_shard(job)):
        with tf.io.TFRecordWriter(f"{out}/{shard}.tfrecord") as writer:
            for path, label in samples:
                example = tf.train.Example()
                image, number = (example.features.feature[name] for name in FEATURES)
                image.bytes_list.value.append(Path(path).read_bytes())
                number.int64_list.value.append(label)
                writer.write(example.SerializeToString())


@pytest.fixture(scope="module")
def shards(corpus):
    """The folder of each format's shards. There are no TFRecords without TensorFlow."""
    with tempfile.TemporaryDirectory(prefix="fastloader-shards-") as scratch:
        folders = {TAR: tempfile.mkdtemp(dir=scratch)}
        write_tars(corpus.job("train"), folders[TAR])
        if version(TF_DATA):
            folders[TFRECORD] = tempfile.mkdtemp(dir=scratch)
            python = CONTENDERS[TF_DATA].python
            run_apart(
                write_tfrecords, python=python, job=corpus.job("train"), out=folders[TFRECORD]
            )
        os.sync()  # or the kernel would write all this out during somebody's turn
        yield folders


def train_transform():
    from torchvision import transforms

    return recipes.normalised(recipes.geometry("train", transforms), transforms)


def our_dataset(name, folder, **options):
    from fastloader import datasets

    if name == TFRECORD:
        return datasets.TFRecord(folder, fields=FEATURES, **options)
    return (datasets.WebDataset if name == TAR else datasets.ImageFolder)(folder, **options)


def timed(batches, warm_up, seconds):
    turn.consume(batches, warm_up, None, turn.WARM_UP_IMAGES)
    images, elapsed = turn.consume(batches, seconds, None)
    return images / elapsed


def our_turns(job, folders, warm_up, seconds):
    from fastloader import DataLoader

    turn.warm_page_cache(job["warm_index"], *folders.values())
    options = {**Job(**job).loader_options(), "native": True, "jpeg_index": job["warm_index"]}
    running, speeds = {}, {name: [] for name in folders}
    for name, folder in folders.items():
        dataset = our_dataset(name, folder, transform=train_transform())
        running[name] = turn.start(partial(DataLoader, dataset, **options))
        turn.consume(running[name][1], warm_up / len(folders), None)
    for number in range(TURNS_A_ROUND):
        for name in reversed(running) if number % 2 else running:
            speeds[name].append(timed(running[name][1], 0, seconds / 2))
    assert all(loader.verify(8).max_difference < 1e-5 for loader, _ in running.values())
    return speeds


def library_turn(name, folder, warm_up, seconds):
    """Batches are made in the workers, and the shards repeat, so that no epoch's end drains it."""
    import torch
    import webdataset
    from torchvision.io import ImageReadMode, decode_image
    from torchvision.transforms import v2

    turn.warm_page_cache(folder)
    paths = sorted(map(str, Path(folder).iterdir()))
    samples = webdataset.WebDataset(paths, shardshuffle=SHARDS).repeat().shuffle(1000)
    if name == LIBRARY:
        samples, transform = samples.decode("pil"), train_transform()
    else:

        def decode(data):
            return decode_image(torch.frombuffer(data, dtype=torch.uint8), ImageReadMode.RGB)

        normalise = v2.Normalize(recipes.MEAN, recipes.STD, inplace=True)
        to_floats = [v2.ToDtype(torch.float32, scale=True), normalise]
        transform = v2.Compose(recipes.geometry("train", v2) + to_floats)
        samples = samples.decode(webdataset.handle_extension("jpg", decode))
    samples = samples.to_tuple("jpg", "cls").map_tuple(transform, None)
    loader = partial(torch.utils.data.DataLoader, samples, BATCH_SIZE, num_workers=WORKERS)
    return timed(turn.start(loader)[1], warm_up, seconds)


def add_speeds(report, case, unit, turns):
    speeds = {name: statistics.median(figures) for name, figures in turns.items()}
    rows = [
        (name, f"{speeds[name]:,.0f}", f"{min(figures):,.0f}–{max(figures):,.0f}")
        for name, figures in turns.items()
    ]
    report.add_table(case, [unit, "range"], rows, turns)
    return speeds


def test_train(corpus, shards, effort, report):
    folders = {FOLDER: str(corpus.folder), **shards}
    turns = {name: [] for name in (*folders, LIBRARY, LIBRARY_V2)}
    timing = {"warm_up": effort.warm_up, "seconds": effort.seconds}
    for _ in range(effort.rounds):
        ours = run_apart(our_turns, job=corpus.job("train"), folders=folders, **timing)
        for name, speeds in ours.items():
            turns[name] += speeds
        for name in LIBRARY, LIBRARY_V2:
            turns[name].append(run_apart(library_turn, name=name, folder=shards[TAR], **timing))
    speeds = add_speeds(report, "train, local shards", "images/s", turns)
    for name in TAR, TFRECORD:
        ratio = speeds[name] / speeds[FOLDER] if name in speeds else None
        report.add_target(f"train: {name} / folder", ratio, at_least=0.95, unit="×")
    ratio = speeds[TAR] / max(speeds[LIBRARY], speeds[LIBRARY_V2])
    report.add_target(f"train: {TAR} / webdataset at its best", ratio, at_least=6, unit="×")


def samples_scanned_a_second(name, folder):
    """All of making the dataset, with an empty store."""
    importlib.import_module("fastloader.datasets")
    turn.warm_page_cache(folder)
    began = time.perf_counter()
    return len(our_dataset(name, folder)) / (time.perf_counter() - began)


def test_scan(shards, effort, report):
    turns = {
        name: [
            run_apart(samples_scanned_a_second, name=name, folder=folder)
            for _ in range(effort.rounds)
        ]
        for name, folder in shards.items()
    }
    speeds = add_speeds(report, "scanning shards in the page cache", "samples/s", turns)
    for name in TAR, TFRECORD:
        report.add_target(f"scanning: {name}", speeds.get(name), at_least=200_000, unit="/s")
