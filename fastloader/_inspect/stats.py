"""What a loader has done so far, where the time went, and what to try next."""

import textwrap
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import get_args

from .._base.system import system
from .._base.text import format_size, printable
from .._execute.measuring.load import cores_used, elapsed_ns, ratio
from .._execute.measuring.meter import Meter
from .._execute.measuring.setting import Setting
from .verdict import Bound, judge, wait_share

_STAGES = ("read", "decode", "transform", "write", "python", "upload")
_DECODERS = (
    "jpeg_indexed",
    "jpeg_first_visit",
    "jpeg",
    "libjpeg",
    "png_indexed",
    "png_first_visit",
    "png",
    "webp",
    "npy",
    "pillow",
)
_VERDICTS = {
    "model": "model-bound",
    "cpu": "CPU-bound",
    "storage": "storage-bound",
    "python": "Python-bound",
    None: "none yet",
}
_LABEL_WIDTH, _TEXT_WIDTH = 13, 67
_SLOWEST_SHOWN = 3


def _duration(seconds: float) -> str:
    if seconds < 1e-3:
        return f"{seconds * 1e6:.{0 if seconds >= 1e-5 else 1}f} µs"
    return f"{seconds * 1e3:.1f} ms" if seconds < 1 else f"{seconds:,.1f} s"


def _hits(hits: int, misses: int) -> str:
    return f"{ratio(hits, hits + misses):.0%} hits ({hits:,} of {hits + misses:,})"


@dataclass(frozen=True, repr=False)
class Stats:
    """Figures of the batches delivered since the loader was made, without time between epochs.

    Attributes:
        batches: The batches that were delivered.
        samples: The samples in them. A batch from your own `collate_fn` counts as full, unless it
            is the epoch's last.
        errors: The samples that `on_error` passed over.
        bytes_read: The bytes read from storage, on the native route.
        seconds: The loop's time, with its waiting.
        samples_per_second: The loop's speed.
        wait_seconds: The time that the loop spent waiting for batches.
        wait_share: That time's share, without the very first batch, and without waiting for a GPU
            that is busy with earlier batches.
        stage_seconds: Times that are summed over threads. The native route has "read", "decode",
            "transform" and "write". Reads overlap, so a large "read" alone is no problem. Other
            routes have "python", the time in the dataset and `collate_fn`, which for worker
            processes is their processor time. With a `device`, "upload" is the GPU's time.
        decoded: The count of images by the decoder that made them, on the native route.
        index_hits: The JPEGs and PNGs that were in the seek index, on the native route.
        index_misses: Those that were not.
        cache_hits: The samples that were in `cache`.
        cache_misses: Those that were not.
        queue_depth: The batches that were ready when the loop asked, on average. A depth near 0
            means that the workers are behind.
        prefetched_batches: The most batches that were in flight.
        workers: The workers at present.
        readers: The threads that read ahead of them.
        memory_bytes: The resident memory of this process, without worker processes.
        prefetched_bytes: The memory that is held for batches in flight.
        slowest: The names and seconds of up to five of the slowest samples, for images on the
            native route. On Python threads the name is the sample's index.
        verdict: "model", "cpu", "storage" or "python". It is None before the second batch. A
            Python dataset that blocks counts as "storage", whatever it waits for.
        advice: What to try next.
    """

    batches: int
    samples: int
    errors: int
    bytes_read: int
    seconds: float
    samples_per_second: float
    wait_seconds: float
    wait_share: float
    stage_seconds: dict[str, float]
    decoded: dict[str, int]
    index_hits: int
    index_misses: int
    cache_hits: int
    cache_misses: int
    queue_depth: float
    prefetched_batches: int
    workers: int
    readers: int
    memory_bytes: int
    prefetched_bytes: int
    slowest: list[tuple[str, float]]
    verdict: Bound | None
    advice: str

    def to_dict(self) -> dict[str, float]:
        """Returns the figures as flat numbers for a dashboard, under keys that never change.

        An example is "stage_seconds/decode". The verdict becomes "bound/model", "bound/cpu",
        "bound/storage" and "bound/python", of which one is 1.
        """
        flat: dict[str, float] = {}
        for name, value in vars(self).items():
            if isinstance(value, dict):
                flat |= {f"{name}/{key}": item for key, item in value.items()}
            elif isinstance(value, int | float):
                flat[name] = value
        flat["slowest_seconds"] = self.slowest[0][1] if self.slowest else 0.0
        return flat | {f"bound/{name}": int(name == self.verdict) for name in get_args(Bound)}

    def _speed_rows(self) -> Iterator[tuple[str, str]]:
        done = f"{self.samples:,} in {self.batches:,} batches, {_duration(self.seconds)}"
        yield "speed", f"{self.samples_per_second:,.0f} samples/s ({done})"
        yield "waiting", f"{self.wait_share:.0%} of the loop's time"
        stages = [
            f"{stage} {_duration(ratio(seconds, self.samples))}"
            for stage, seconds in self.stage_seconds.items()
            if seconds
        ]
        if stages:
            yield "per sample", ", ".join(stages)
        readers = f", and {self.readers} threads reading ahead" if self.readers else ""
        yield "workers", f"{self.workers}{readers}"
        if self.workers and self.prefetched_batches:
            yield "queue", f"{self.queue_depth:.1f} of {self.prefetched_batches} batches ready"

    def _data_rows(self) -> Iterator[tuple[str, str]]:
        if self.bytes_read:
            speed = format_size(ratio(self.bytes_read, self.seconds))
            yield "read", f"{format_size(self.bytes_read)} ({speed}/s)"
        if self.index_hits or self.index_misses:
            yield "JPEG index", _hits(self.index_hits, self.index_misses)
        if sum(self.decoded.values()) > self.index_hits + self.index_misses:
            yield "decoders", ", ".join(f"{n:,} {name}" for name, n in self.decoded.items() if n)
        if self.cache_hits or self.cache_misses:
            yield "cache", _hits(self.cache_hits, self.cache_misses)
        yield "bad samples", f"{self.errors:,}"
        ahead = f"; {format_size(self.prefetched_bytes)} prefetched" * bool(self.prefetched_bytes)
        yield "memory", f"{format_size(self.memory_bytes)} in this process{ahead}"
        for place, (name, seconds) in enumerate(self.slowest[:_SLOWEST_SHOWN]):
            yield "" if place else "slowest", f"{_duration(seconds)}  {printable(name)}"

    def __repr__(self) -> str:
        rows = [*self._speed_rows(), *self._data_rows()] if self.batches else []
        rows.append(("verdict", _VERDICTS[self.verdict]))
        advice = textwrap.wrap(self.advice, _TEXT_WIDTH, break_on_hyphens=False)
        rows += [("" if place else "next", line) for place, line in enumerate(advice)]
        return "\n".join(f"{label:<{_LABEL_WIDTH}}{text}" for label, text in rows)


def _python_ns(setting: Setting, counts: Counter[str]) -> int:
    """In the dataset and the collate function. Of processes only the processor time is known."""
    if setting.executor == "threads":
        return counts["ns/busy"]
    if setting.executor != "processes":
        return 0
    if setting.workers == 0:
        return counts["ns/wait"]
    return round(cores_used(counts) * elapsed_ns(counts))


def summarise(meter: Meter) -> Stats:
    counts, survey = Counter(dict(meter.counts)), meter.survey  # the loop may be on another thread
    counts["ns/python"] = _python_ns(meter.setting, counts)
    seconds = elapsed_ns(counts) / 1e9
    verdict = judge(meter.setting, counts)
    return Stats(
        batches=counts["batches"],
        samples=counts["samples"],
        errors=counts["errors"],
        bytes_read=counts["bytes_read"],
        seconds=seconds,
        samples_per_second=ratio(counts["samples"], seconds),
        wait_seconds=counts["ns/wait"] / 1e9,
        wait_share=wait_share(counts),
        stage_seconds={stage: counts[f"ns/{stage}"] / 1e9 for stage in _STAGES},
        decoded={name: counts[f"decoded/{name}"] for name in _DECODERS},
        index_hits=counts["decoded/jpeg_indexed"] + counts["decoded/png_indexed"],
        index_misses=counts["decoded/jpeg_first_visit"] + counts["decoded/png_first_visit"],
        cache_hits=counts["cache/hits"],
        cache_misses=counts["cache/misses"],
        queue_depth=ratio(counts["probed/ready"], counts["probed/batches"]),
        prefetched_batches=meter.prefetched,
        workers=meter.tuner.workers,
        readers=survey.readers,
        memory_bytes=system.resident_bytes(),
        prefetched_bytes=meter.prefetched * meter.batch_bytes + survey.read_bytes,
        slowest=[(name, ns / 1e9) for name, ns in meter.slowest.ns_by_name.items()],
        verdict=verdict.bound,
        advice=verdict.advice,
    )
