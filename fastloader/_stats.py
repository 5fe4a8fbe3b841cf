"""What a loader has done so far, and where the time went."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass


@dataclass(frozen=True)
class Stats:
    """Totals over the batches that were delivered."""

    batches: int
    samples: int  # of the native route
    bytes_read: int
    errors: int
    wait_seconds: float  # that the loop spent asking for batches
    stage_seconds: dict[
        str, float
    ]  # summed over threads: read, decode, transform, write; and upload
    decoded: dict[str, int]  # images, by the decoder that made their pixels

    def to_dict(self) -> dict[str, float]:
        """Flat, for a dashboard."""
        flat: dict[str, float] = {}
        for name, value in vars(self).items():
            if isinstance(value, dict):
                flat |= {f"{name}/{key}": item for key, item in value.items()}
            else:
                flat[name] = value
        return flat

    def __str__(self) -> str:
        rows = [("batches", f"{self.batches:,}"), ("waited for them", f"{self.wait_seconds:.2f} s")]
        if self.samples:
            rows.append(("samples", f"{self.samples:,}"))
            for stage, seconds in self.stage_seconds.items():
                if stage != "upload":
                    rows.append((stage, f"{seconds / self.samples * 1e6:,.0f} µs a sample"))
        if self.batches and (seconds := self.stage_seconds["upload"]):
            rows.append(("upload", f"{seconds / self.batches * 1e6:,.0f} µs a batch"))
        rows += [(f"decoded: {name}", f"{n:,}") for name, n in self.decoded.items() if n]
        rows.append(("bad samples", f"{self.errors:,}"))
        return "\n".join(f"{name:<27}{value}" for name, value in rows)


_STAGES = ("read", "decode", "transform", "write", "upload")
_DECODERS = ("jpeg_indexed", "jpeg_first_visit", "libjpeg", "png", "webp", "npy", "pillow")


def summarise(counts: Counter[str]) -> Stats:
    return Stats(
        batches=counts["batches"],
        samples=counts["samples"],
        bytes_read=counts["bytes_read"],
        errors=counts["errors"],
        wait_seconds=counts["ns/wait"] / 1e9,
        stage_seconds={stage: counts[f"ns/{stage}"] / 1e9 for stage in _STAGES},
        decoded={name: counts[f"decoded/{name}"] for name in _DECODERS},
    )
