"""Tells from a meter's counts what holds a training loop back, and what to try next."""

from collections import Counter
from typing import Literal, NamedTuple

from .._base.options import Auto
from .._execute.measuring.load import computing_ns, cores_used, elapsed_ns, ratio, runnable_workers
from .._execute.measuring.setting import Setting

Bound = Literal["model", "cpu", "storage", "python"]

_HARDLY_WAITS = 0.1  # of the time
_HARDLY_COMPUTES = 0.05  # cores
_MOSTLY_BUSY = 0.6  # of the workers' time
_SEE_EXPLAIN = "explain() says what keeps this dataset off the native route."
_LOCAL_COPY = "Copy the data to a local disk"


class Verdict(NamedTuple):
    bound: Bound | None
    advice: str


def wait_share(counts: Counter[str]) -> float:
    """The very first batch says nothing about the rest, and a GPU that the loop is ahead of is
    busy with the model."""
    waited = counts["ns/wait"] - counts["ns/startup"] - counts["ns/gpu"]
    return max(ratio(waited, elapsed_ns(counts) - counts["ns/startup"]), 0)


def _can_add_workers(setting: Setting) -> bool:
    return setting.workers < setting.cpus and not isinstance(setting.workers, Auto)


def _more_workers(setting: Setting) -> str:
    return f'Try num_workers={setting.cpus} or "auto", to use all the cores.'


def _storage_advice(setting: Setting) -> str:
    if setting.is_streamed:
        return "The stream arrives too slowly. Cache its source on a local disk, or copy it there."
    if setting.workers == 0:
        return "Set num_workers, so that reading goes on while the model runs."
    if setting.executor == "engine":
        if not isinstance(setting.prefetch_factor, Auto):
            return 'Try prefetch_factor="auto", to have more reads in flight.'
        return f"{_LOCAL_COPY}{'' if setting.has_cache else ', or keep it with cache='}."
    if setting.executor == "processes":
        return f"The workers mostly wait. Try num_workers={2 * setting.workers}."
    if isinstance(setting.workers, Auto) or setting.is_iterable:
        return f"{_LOCAL_COPY}."
    return 'The workers mostly wait. Try num_workers="auto", which adds threads.'


def _engine_cpu_advice(setting: Setting, counts: Counter[str]) -> str:
    if _can_add_workers(setting):
        return _more_workers(setting)
    if counts["decoded/pillow"] > counts["samples"] / 2:
        return "Pillow decodes most of these images. Convert them to JPEG, PNG or WebP."
    if counts["ns/decode"] < counts["ns/transform"] + counts["ns/write"]:
        return "Transforms take most of the time. Use more cores, or move some to the GPU."
    if counts["decoded/jpeg_first_visit"] > counts["samples"] / 2:
        return "Look again after another epoch: JPEGs decode faster once they are indexed."
    shrink = "shrink the files with `fastloader pack --max-side`"
    remedy = "Raise cache_bytes" if setting.has_cache else 'Try cache="memory"'
    return f"Decoding takes most of the time. {remedy}, or {shrink}."


def _on_the_loops_thread(setting: Setting, counts: Counter[str], own_ns: int) -> Verdict:
    if counts["probed/own_cpu_ns"] + counts["probed/own_queued_ns"] < counts["probed/own_ns"] / 2:
        return Verdict("storage", _storage_advice(setting))
    cpu_ns = ratio(counts["probed/own_cpu_ns"], counts["probed/batches"]) * counts["batches"]
    if cpu_ns < _HARDLY_COMPUTES * elapsed_ns(counts):
        return Verdict("cpu", "The loop itself waits for a core. Use fewer workers, or more cores.")
    if setting.executor == "rows" and counts["ns/read"] > own_ns / 2:
        return Verdict("cpu", "Copying rows takes the time. Try a larger batch_size.")
    if setting.workers == 0 and not setting.is_native:
        return Verdict("python", f"Set num_workers. {_SEE_EXPLAIN}")
    return Verdict(
        "python",
        "The time goes on the loop's own thread: look at the sampler, target_transform and "
        "batch_transform, or try a larger batch_size.",
    )


def _in_the_engine(setting: Setting, counts: Counter[str]) -> Verdict:
    computing = computing_ns(counts)
    if setting.workers == 0:
        is_busy = computing > counts["ns/asleep"]
    else:
        is_busy = computing > _MOSTLY_BUSY * setting.useful_workers * elapsed_ns(counts)
    if is_busy:
        return Verdict("cpu", _engine_cpu_advice(setting, counts))
    if counts["ns/asleep"] + counts["ns/look_up"] > computing / 4:
        return Verdict("storage", _storage_advice(setting))
    return Verdict(
        "cpu",
        'Batches are needed, or made, in bursts. Try prefetch_factor="auto", or a higher one.',
    )


def _in_python_workers(setting: Setting, counts: Counter[str]) -> Verdict:
    runnable, cores = runnable_workers(counts), cores_used(counts)
    # Threads may be asleep only because one of them holds the interpreter's lock.
    at_once = setting.useful_workers if setting.executor == "processes" else 1
    if runnable is not None and (runnable < at_once / 2 or cores < _HARDLY_COMPUTES):
        return Verdict("storage", _storage_advice(setting))
    if setting.executor == "rows":
        advice = _more_workers(setting) if _can_add_workers(setting) else "Try a narrower dtype."
        return Verdict("cpu", advice)
    if setting.cpus > 1 and cores > 0.85 * setting.cpus:
        return Verdict("cpu", f"Every core is busy. {_SEE_EXPLAIN}")
    if setting.executor == "threads" and (setting.is_iterable or cores < 0.6 * setting.workers):
        processes = 'worker_mode="process"' if setting.is_torch else "DataLoader's worker processes"
        advice = f"Python runs on one thread at a time. Try {processes}. {_SEE_EXPLAIN}"
        return Verdict("python", advice)
    more = f"{_more_workers(setting)} " if _can_add_workers(setting) else ""
    return Verdict("python", more + _SEE_EXPLAIN)


def _where_it_waits(setting: Setting, counts: Counter[str]) -> Verdict:
    own_ns = counts["ns/wait"] - counts["ns/gpu"] - counts["ns/starved"]
    if own_ns > counts["ns/starved"]:
        return _on_the_loops_thread(setting, counts, own_ns)
    if setting.executor == "engine":
        return _in_the_engine(setting, counts)
    return _in_python_workers(setting, counts)


def judge(setting: Setting, counts: Counter[str]) -> Verdict:
    if counts["batches"] < 2:
        return Verdict(None, "Load some batches first.")
    if wait_share(counts) < _HARDLY_WAITS:
        return Verdict("model", "The loader keeps up. To go faster, profile the training step.")
    verdict = _where_it_waits(setting, counts)
    at_epoch_starts = counts["ns/first"] - counts["ns/startup"]
    midway = counts["ns/wait"] - counts["ns/first"]
    if setting.workers and not setting.persistent and at_epoch_starts > midway:
        advice = "Most of the waiting is at the start of an epoch. Try persistent_workers=True."
        return Verdict("python" if setting.executor == "processes" else verdict.bound, advice)
    return verdict
