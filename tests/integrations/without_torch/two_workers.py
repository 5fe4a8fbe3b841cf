"""Two workers of a MultiWorkerMirroredStrategy, each of which prints the samples that it got.

For a network namespace of its own, where every port is free and loopback starts switched off.
"""

import fcntl
import json
import os
import socket
import struct
import subprocess
import sys

import numpy as np

from fastloader import Loader
from fastloader.datasets import Arrays

CLUSTER = {"worker": ["127.0.0.1:2000", "127.0.0.1:2001"]}
SIOCSIFFLAGS, IFF_UP = 0x8914, 1
left_at_exit = []


def work(rank):
    import tensorflow as tf

    strategy = tf.distribute.MultiWorkerMirroredStrategy()
    del os.environ["TF_CONFIG"]  # Other cluster resolvers do without it.

    def dataset(**options):
        loader = Loader(Arrays(np.arange(64)), 4, True, native=True, **options)
        return loader.to_tf_dataset()

    shard = {"distributed": True, "rank": rank, "world_size": 2}
    ways = {
        "by TensorFlow": strategy.experimental_distribute_dataset(dataset()),
        "by the loader": strategy.experimental_distribute_dataset(dataset(**shard)),
        "by the loader, from a function": strategy.distribute_datasets_from_function(
            lambda context: dataset(**shard)
        ),
    }

    def epoch(batches):
        return [int(i) for (part,) in batches for i in strategy.experimental_local_results(part)[0]]

    print(json.dumps({way: [epoch(batches), epoch(batches)] for way, batches in ways.items()}))

    iterator = iter(dataset(num_workers=2, persistent_workers=True).prefetch(2))
    left_at_exit.extend([iterator, next(iterator)])


def launch():
    assert [name for _, name in socket.if_nameindex() if name.startswith(("en", "eth", "wl"))] == []
    with socket.socket() as control:
        fcntl.ioctl(control, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
    workers = []
    try:
        for rank in range(2):
            config = json.dumps({"cluster": CLUSTER, "task": {"type": "worker", "index": rank}})
            command = [sys.executable, __file__, str(rank)]
            workers.append(subprocess.Popen(command, env={**os.environ, "TF_CONFIG": config}))
        assert [worker.wait(150) for worker in workers] == [0, 0]
    finally:
        for worker in workers:
            worker.kill()


if __name__ == "__main__":
    work(int(sys.argv[1])) if sys.argv[1:] else launch()
