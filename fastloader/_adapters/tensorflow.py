"""The two things that fastloader needs of TensorFlow's insides."""

from __future__ import annotations

import json
import os
from collections.abc import Callable
from typing import Any

from .._base.frameworks import required

_TRAINING_JOBS = ("chief", "worker")


def map_on_this_thread(dataset: Any, function: Callable[[Any], Any]) -> Any:
    """Unlike the public map(), this can end at StopIteration, and stays on the caller's thread."""
    return required("tensorflow.python.data.ops.map_op")._MapDataset(
        dataset, function, use_inter_op_parallelism=False, preserve_cardinality=False
    )


def worker_count() -> int:
    """Returns the size of the tf.distribute cluster that this process is in."""
    # A strategy leaves its cluster here, whichever resolver found it.
    server = required("tensorflow.python.eager.context").context()._collective_ops_server_def
    if server is not None:
        return sum(len(job.tasks) for job in server.cluster.job if job.name in _TRAINING_JOBS)
    try:
        cluster = json.loads(os.environ["TF_CONFIG"])["cluster"]
        return sum(len(cluster.get(job, ())) for job in _TRAINING_JOBS)
    except (KeyError, TypeError, ValueError):
        return 1
