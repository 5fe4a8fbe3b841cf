"""What a meter's counts, or the part of them from some stretch of time, say about the workers."""

from __future__ import annotations

from collections import Counter


def ratio(part: float, whole: float) -> float:
    return part / whole if whole > 0 else 0.0


def elapsed_ns(counts: Counter[str]) -> int:
    return counts["ns/loop"] + counts["ns/wait"]


def computing_ns(counts: Counter[str]) -> int:
    """Of the engine, over all its threads."""
    stages = ("ns/read", "ns/decode", "ns/transform", "ns/write")
    return sum(counts[stage] for stage in stages) - counts["ns/asleep"]


def runnable_workers(counts: Counter[str]) -> float | None:
    """How many of those that run Python had a core or wanted one, on average. Unlike their
    processor time, other programs on the machine hardly change it. None if it is not known."""
    return counts["watched/runnable_ns"] / counts["watched/ns"] if counts["watched/ns"] else None


def cores_used(counts: Counter[str]) -> float:
    """By the workers that run Python, on average; 0 if it is not known."""
    return ratio(counts["watched/cpu_ns"], counts["watched/ns"])
