"""The training recipe through to_tf_dataset(), against our own NumPy batches and tuned tf.data."""

import statistics
from functools import partial

import pytest

from benchmarks.apart import run_apart
from benchmarks.contenders import CONTENDERS, Contender, framework_free
from benchmarks.recipes import TF_DATA
from benchmarks.turn import take_turn

PYTHON = CONTENDERS[TF_DATA].python
NUMPY, NUMPY_NHWC, DATASET, JAX = "NumPy, NCHW", "NumPy, NHWC", "to_tf_dataset()", 'output="jax"'


def loader(job, **options):
    return partial(framework_free(job, draft=False), **options)


def dataset(job):
    """A pass for each epoch, as under fit(). Its counters show that the native route made it."""
    import tensorflow  # noqa: F401

    def make():
        source = loader(job)()
        batches = source.to_tf_dataset()
        batches.stats = source.stats
        return batches

    return make


OURS = {
    NUMPY: loader,
    NUMPY_NHWC: partial(loader, layout="NHWC"),
    DATASET: dataset,
    JAX: partial(loader, output="jax"),
}


def one_turn(**arguments):
    CONTENDERS.update({name: Contender(build) for name, build in OURS.items()})
    return take_turn(**arguments)


@pytest.mark.skipif(not PYTHON.exists(), reason="`make bench` makes this environment")
def test_to_tf_dataset(corpus, effort, report):
    turns = {name: [] for name in (*OURS, TF_DATA)}
    timing = {"job": corpus.job("train"), "warm_up": effort.warm_up, "seconds": effort.seconds}
    for number in range(effort.rounds):
        for name in reversed(turns) if number % 2 else turns:
            apart = {"python": PYTHON, "variables": {"JAX_PLATFORMS": "cpu"}}
            turns[name].append(run_apart(one_turn, **apart, contender=name, **timing))

    def median(name, key="images_a_second"):
        return statistics.median(turn[key] for turn in turns[name])

    rows = [
        (
            name,
            f"{median(name):,.0f}",
            f"{median(name, 'cpu_seconds_an_image') * 1e6:,.0f}",
            f"{median(name, 'peak_bytes') / 1e6:,.0f}",
        )
        for name in turns
    ]
    report.add_table("TensorFlow and JAX", ("images/s", "CPU µs", "peak MB"), rows, turns)
    ours, numpy = median(DATASET), max(median(NUMPY), median(NUMPY_NHWC))
    report.add_target(f"{DATASET} / the faster NumPy layout", ours / numpy, at_least=0.9, unit="×")
    report.add_target(f"{DATASET} / {TF_DATA}", ours / median(TF_DATA), at_least=3, unit="×")
    for name in OURS:
        assert all(turn["stats"]["decoded/jpeg_indexed"] > 0 for turn in turns[name]), name
