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
LAPS = 3  # over the corpus in an epoch, which then lasts seconds
INDEXED, STREAMED = "local, indexed", "local, streamed"
HTTP, AIOHTTP = "HTTP, 50 ms", "HTTP, 50 ms, fsspec's client"


def write_shards(images, folder):
    paths = sorted(images.glob("*/*"))
    for start in range(0, len(paths), SHARD_IMAGES):
        shard = io.BytesIO()
        with tarfile.open(fileobj=shard, mode="w", format=tarfile.USTAR_FORMAT) as tar:
            for number, path in enumerate(paths[start : start + SHARD_IMAGES], start):
                for name, data in ("jpg", path.read_bytes()), ("cls", b"%d" % (number % 1000)):
                    member = tarfile.TarInfo(f"{number:06}.{name}")
                    member.size = len(data)
                    tar.addfile(member, io.BytesIO(data))
        (folder / f"{start:06}.tar").write_bytes(shard.getbuffer())


def start_server(folder):
    """A child, so it runs on the same cores, its CPU time counts, and it ends with this process."""
    command = [sys.executable, "-m", "benchmarks.file_server", folder, str(LATENCY_SECONDS)]
    server = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    turn._kept_alive.append(server)
    return f"http://127.0.0.1:{int(server.stdout.readline())}"


def make_dataset(contender, folder):
    from fastloader import datasets, transforms
    from fastloader._io.patterns import expand
    from fastloader.datasets._shards.streamed import become_stream

    transform = recipes.normalised(recipes.geometry("train", transforms), transforms)
    place = start_server(folder) if contender in (HTTP, AIOHTTP) else folder
    shards = [f"{place}/{name}" for name in sorted(os.listdir(folder))] * LAPS
    options = {"allow_redirects": True} if contender == AIOHTTP else None
    dataset = datasets.WebDataset(shards, transform=transform, storage_options=options)
    if contender == STREAMED:  # which only compression would bring about otherwise
        become_stream(dataset, expand(shards), {})
    return dataset


def take_turn(contender, folder, warm_index, files, warm_up, verifies):
    """Times a whole epoch, which pays for its first requests and for filling its shuffle buffer."""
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
    turn.consume(turn.endless(loader), warm_up, None, at_least=files)
    tree = turn.process_tree()
    began, cpu_before = time.perf_counter(), turn.cpu_seconds(tree)
    images = sum(len(labels) for _, labels in loader)
    figures = {
        "images_a_second": images / (time.perf_counter() - began),
        "cpu_seconds_an_image": (turn.cpu_seconds(tree) - cpu_before) / images,
        "memory_bytes": turn.memory_bytes(tree[:1]),
    }
    assert images == files * LAPS
    assert loader.stats().to_dict()["decoded/jpeg_first_visit"] == 0
    assert not verifies or loader.verify().max_difference < 1e-5
    return figures


def test_streaming(corpus, effort, report):
    turns = {name: [] for name in (INDEXED, HTTP, STREAMED, AIOHTTP)}
    with tempfile.TemporaryDirectory(prefix="fastloader-shards-") as folder:
        write_shards(corpus.folder, Path(folder))
        os.sync()
        job = {"folder": folder, "warm_index": str(corpus.warm_index), "files": corpus.files}
        job.update(warm_up=effort.warm_up, variables={"no_proxy": "*"})
        for number in range(effort.rounds):
            for name in reversed(turns) if number % 2 else turns:
                verifies = number == 0 and name == HTTP
                turns[name].append(run_apart(take_turn, contender=name, verifies=verifies, **job))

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
