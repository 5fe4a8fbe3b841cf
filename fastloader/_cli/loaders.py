"""Describes the loaders that a user's script makes."""

from dataclasses import dataclass
from typing import Any

from .._base.frameworks import loaded
from .._batch.values import length_of
from .output import counted


@dataclass(frozen=True)
class LoaderFacts:
    """What tells one of a script's loaders from another. `dataset` is the name of a class."""

    dataset: str
    samples: int | None
    batch_size: int | None
    num_workers: int

    def __str__(self) -> str:
        parts = [] if self.samples is None else [counted(self.samples, "sample")]
        parts += [f"batch_size={self.batch_size}"] * (self.batch_size is not None)
        return f"{self.dataset} ({', '.join([*parts, f'num_workers={self.num_workers}'])})"


def facts_of(loader: Any) -> LoaderFacts:
    dataset, size = loader.dataset, loader.batch_size
    size = None if size is None else int(size)
    return LoaderFacts(type(dataset).__name__, length_of(dataset), size, int(loader.num_workers))


def is_in_worker() -> bool:
    """Whether this is a loader's worker process, in which a loader is a part of the dataset."""
    data = loaded("torch.utils.data")
    return data is not None and data.get_worker_info() is not None
