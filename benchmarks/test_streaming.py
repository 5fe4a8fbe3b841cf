"""The train pipeline on the same tar shards: read by offset, streamed from disk, and over HTTP."""

import io
import os
import statistics
import subprocess
import sys
import tarfile
import tempfile
import time
from pathlib import Path

from benchmarks import recipes, turn
from benchmarks.apart import run_apart
from benchmarks.recipes import BATCH_SIZE, WORKERS

LATENCY_SECONDS = 0.05
SHARD_IMAGES = 800
INDEXED, STREAMED = "local, indexed", "local, streamed"
HTTP, AIOHTTP = "HTTP, 50 ms", "HTTP, 50 ms, fsspec's client"


def write_shards(images, folder):
    paths = sorted(images.glob("*/*"))
    for start in range(0, len(paths), SHARD_IMAGES):
        with tarfile.open(folder / f"{start:06}.tar", "w", format=tarfile.USTAR_FORMAT) as tar:
            for number, path in enumerate(paths[start : start + SHARD_IMAGES], start):
                for name, data in ("jpg", path.read_bytes()), ("cls", b"%d" % (number % 1000)):
                    member = tarfile.TarInfo(f"{number:06}.{name}")
                    member.size = len(data)
                    tar.addfile(member, io.BytesIO(data))


def make_dataset(contender, folder):
    from fastloader import datasets, transforms
    from fastloader._streaming.patterns import expand
    from fastloader.datasets._streamed_shards import become_stream

    transform = recipes.normalised(recipes.geometry("train", transforms), transforms)
    if contender in (INDEXED, STREAMED):
        dataset = datasets.WebDataset(folder, transform=transform)
        if contender == STREAMED:  # which only compression would bring about otherwise
            become_stream(dataset, expand(folder), {})
        return dataset
    # A child, so it runs on the same cores, its CPU time counts, and it ends with this process.
    command = [sys.executable, "-m", "benchmarks.file_server", folder, str(LATENCY_SECONDS)]
    server = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    turn._kept_alive.append(server)
    port = int(server.stdout.readline())
    urls = [f"http://127.0.0.1:{port}/{path.name}" for path in sorted(Path(folder).iterdir())]
    options = {"allow_redirects": True} if contender == AIOHTTP else None
    return datasets.WebDataset(urls, transform=transform, storage_options=options)


def take_turn(contender, folder, warm_index, files, warm_up, seconds):
    """Times whole epochs, so that each pays for its first requests and its shuffle buffer."""
    from fastloader import Loader

    turn.warm_page_cache(folder, warm_index)
    loader = Loader(
        make_dataset(contender, folder),
        BATCH_SIZE,
        shuffle=True,
        num_workers=WORKERS,
        persistent_workers=True,
        jpeg_index=warm_index,
        native=True,
    )

    def epochs(seconds):
        began, images = time.perf_counter(), 0
        while (elapsed := time.perf_counter() - began) < seconds or not images:
            count = sum(len(labels) for _, labels in loader)
            assert count == files
            images += count
        return images, elapsed

    epochs(warm_up)
    tree = turn.process_tree()
    cpu_before = turn.cpu_seconds(tree)
    images, elapsed = epochs(seconds)
    cpu = turn.cpu_seconds(tree) - cpu_before
    assert loader.stats().to_dict()["decoded/jpeg_first_visit"] == 0
    assert loader.verify().max_difference < 1e-5
    return {
        "images_a_second": images / elapsed,
        "cpu_seconds_an_image": cpu / images,
        "memory_bytes": turn.memory_bytes(tree[:1]),
    }


def test_streaming(corpus, effort, report):
    turns = {name: [] for name in (INDEXED, HTTP, STREAMED, AIOHTTP)}
    with tempfile.TemporaryDirectory(prefix="fastloader-shards-") as folder:
        write_shards(corpus.folder, Path(folder))
        os.sync()
        job = {"folder": folder, "warm_index": str(corpus.warm_index), "files": corpus.files}
        job.update(warm_up=effort.warm_up, seconds=effort.seconds, variables={"no_proxy": "*"})
        for number in range(effort.rounds):
            for name in reversed(turns) if number % 2 else turns:
                turns[name].append(run_apart(take_turn, contender=name, **job))

    def median(name, figure="images_a_second"):
        return statistics.median(each[figure] for each in turns[name])

    rows = [
        (
            name,
            f"{median(name):,.0f}",
            f"{median(name) / median(INDEXED):.2f}×",
            f"{median(name, 'cpu_seconds_an_image') * 1e6:,.0f}",
            f"{median(name, 'memory_bytes') / 1e6:,.0f}",
        )
        for name in turns
    ]
    header = ["images/s", "ratio", "CPU µs, with the server's", "MB"]
    report.add_table("streaming", header, rows, turns)
    ratio = median(HTTP) / median(INDEXED)
    report.add_target(f"streaming: {HTTP} / {INDEXED}", ratio, at_least=0.85, unit="×")
