"""Offers the private names of torch's loader and iterator that subclasses of DataLoader use.

Ultralytics' loader, for one, keeps the result of `_get_iterator()` for ever, and ends its
`_workers` by hand. This module does not import torch.
"""

from __future__ import annotations

import abc
from collections.abc import Iterator, Sequence
from typing import Any

_TORCHS_MODULE = "torch.utils.data.dataloader"


class TorchLoaderNames:
    """Comes before torch's DataLoader among a class's bases."""

    def _fastloader_iterator(self) -> Iterator[Any] | None:
        """Begins an epoch with new workers, or returns None to leave that to torch."""
        raise NotImplementedError

    def _get_iterator(self) -> Any:
        ours = None if _overrides(self, "_get_iterator") else self._fastloader_iterator()
        return super()._get_iterator() if ours is None else ours  # type: ignore[misc]


def _overrides(loader: object, name: str) -> bool:
    definers = (cls for cls in type(loader).__mro__ if name in vars(cls))
    return any(cls is not TorchLoaderNames and cls.__module__ != _TORCHS_MODULE for cls in definers)


def overrides_iterators(loader: object) -> bool:
    """Whether the loader's class changes how torch makes its iterators."""
    return _overrides(loader, "_get_iterator") or _overrides(loader, "_index_sampler")


def torchs_iterator(loader: Any) -> Any:
    """Returns the iterator that the loader's class would make under torch."""
    is_own = _overrides(loader, "_get_iterator")
    owner: Any = loader if is_own else super(TorchLoaderNames, loader)
    return owner._get_iterator()


class TorchIteratorNames(abc.ABC):
    """Gives torch's names to an iterator's own methods."""

    @abc.abstractmethod
    def _worker_processes(self) -> Sequence[Any] | None:
        """Returns None with `num_workers=0`, and no processes where the workers are threads."""

    @abc.abstractmethod
    def _end_workers(self) -> None: ...

    @abc.abstractmethod
    def _restart(self, loader: Any) -> None: ...

    @property
    def _workers(self) -> Sequence[Any]:
        if (processes := self._worker_processes()) is None:
            raise AttributeError("with num_workers=0 an iterator has no _workers")
        return processes

    def _shutdown_workers(self) -> None:
        self._end_workers()

    def _reset(self, loader: Any, first_iter: bool = False) -> None:
        self._restart(loader)
