"""The Sources of torch's TensorDataset, Subset and ConcatDataset. None of them imports torch."""

from __future__ import annotations

import bisect
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ..._base.cached import cached_property
from ..._base.dtypes import Array
from ..._base.frameworks import loaded
from ..._base.recognition import Unsupported, qualified_name
from ..._batch.columns import Column
from ...datasets._native.feed_builder import FeedBuilder
from ...datasets._native.feeds import Feed, Rows
from ...datasets._native.row_table import (
    Locate,
    Part,
    Portion,
    TableBuilder,
    as_indices,
    as_row_numbers,
)
from ...datasets._schema import Schema
from ...datasets._source import Describe, Source

_PARTS_IN_A_STATE = 8


class TensorSource(Source, of="torch.utils.data.dataset.TensorDataset"):
    @cached_property
    def _columns(self) -> dict[str, Any]:
        return {str(i): tensor for i, tensor in enumerate(self.dataset.tensors)}

    def feed(self, builder: FeedBuilder) -> Feed:
        """Refuses, since the planner asks only if another part of the dataset is not plain rows."""
        self._require_unchanged()
        raise Unsupported("a TensorDataset is native on its own, or joined to other rows")

    def locator(self, builder: TableBuilder) -> Locate:
        self._require_unchanged()
        torch, columns = loaded("torch"), []
        for i, tensor in enumerate(self.dataset.tensors):
            if type(tensor) is not torch.Tensor or not tensor.is_cpu or tensor.requires_grad:
                raise Unsupported(f"tensor {i} is not a plain CPU tensor without gradients")
            try:
                columns.append(Column(tensor, f"tensor {i}"))
            except (TypeError, ValueError, RuntimeError) as error:
                raise Unsupported(f"tensor {i} is not a plain array: {error}") from None
        return builder.add(Part(columns))


class _Wrapper(Source):
    """A Source whose samples are those of other Sources."""

    @property
    def _is_exact(self) -> bool:
        """Whether it is torch's own class. A subclass may give samples of any form."""
        return qualified_name(type(self.dataset)) == self._dataset_class

    @property
    def schema(self) -> Schema:
        schemas = {part.schema for part in self.parts if self._is_exact}
        return schemas.pop() if len(schemas) == 1 else Schema()

    @property
    def is_annotated(self) -> bool:
        return self._is_exact and all(part.is_annotated for part in self.parts)

    def _settings(self, describe: Describe, in_full: bool) -> dict[str, Any]:
        settings = {}
        if in_full and hasattr(self.dataset, "indices"):
            settings["indices"] = describe(self.dataset.indices, False)
        shown = self.parts if in_full else self.parts[:_PARTS_IN_A_STATE]
        return settings | {"parts": [part.identity(describe, in_full) for part in shown]}


class SubsetSource(_Wrapper, of="torch.utils.data.dataset.Subset"):
    @cached_property
    def parts(self) -> Sequence[Source]:
        return [Source.of(self.dataset.dataset)]

    @property
    def fetches_whole_batches(self) -> bool:
        """Asks the inner dataset if `__getitems__` is torch's, which only passes the keys on."""
        fetch = getattr(self.dataset, "__getitems__", None)
        if getattr(fetch, "__qualname__", "") == "Subset.__getitems__":
            return hasattr(self.dataset, "dataset") and self.parts[0].fetches_whole_batches
        return bool(fetch)

    def entry(self, key: Any) -> dict[str, Any]:
        return self.parts[0].entry(self.dataset.indices[key])

    def feed(self, builder: FeedBuilder) -> Feed:
        self._require_unchanged()
        inner, indices = self.parts[0].feed(builder), self.dataset.indices
        return lambda keys: inner(list(map(indices.__getitem__, keys)))

    def locator(self, builder: TableBuilder) -> Locate:
        self._require_unchanged()
        inner, chosen = self.parts[0].locator(builder), self.dataset.indices
        try:
            if isinstance(chosen, range):
                chosen = np.arange(chosen.start, chosen.stop, chosen.step)
            elif isinstance(chosen, list | tuple):
                chosen = as_row_numbers(chosen)
            chosen = np.asarray(chosen)
            if chosen.ndim != 1 or chosen.dtype.kind not in "iu":
                raise TypeError
        except (TypeError, ValueError, OverflowError, RuntimeError):
            raise Unsupported("the Subset's indices are not a list of integers") from None
        table = np.ascontiguousarray(chosen, np.int64)
        return lambda indices: inner(table.take(indices))


def _split(starts: Array, indices: Array) -> Iterator[tuple[int, Array, Array]]:
    """Yields each part that holds some indices, their places in the batch, and its own indices."""
    indices = np.where(indices < 0, indices + starts[-1], indices)
    owners = np.searchsorted(starts, indices, "right") - 1
    if owners.min() < 0 or owners.max() >= len(starts) - 1:
        raise IndexError(f"an index is out of range for {starts[-1]} rows")
    for owner in np.flatnonzero(np.bincount(owners)).tolist():
        slots = np.flatnonzero(owners == owner)
        yield owner, slots, indices[slots] - starts[owner]


class ConcatSource(_Wrapper, of="torch.utils.data.dataset.ConcatDataset"):
    @cached_property
    def parts(self) -> Sequence[Source]:
        return list(map(Source.of, self.dataset.datasets))

    def entry(self, key: Any) -> dict[str, Any]:
        ends, index = self.dataset.cumulative_sizes, range(len(self.dataset))[key]
        part = bisect.bisect_right(ends, index)
        return self.parts[part].entry(index - (ends[part - 1] if part else 0))

    def feed(self, builder: FeedBuilder) -> Feed:
        self._require_unchanged()
        feeds = [part.feed(builder) for part in self.parts]
        starts = np.array([0, *self.dataset.cumulative_sizes], np.int64)

        def rows(keys: Sequence[Any]) -> Rows:
            shares = list(_split(starts, as_indices(keys)))
            joined = Rows.joined([feeds[owner](own.tolist()) for owner, _, own in shares])
            order = np.argsort(np.concatenate([slots for _, slots, _ in shares]))
            return joined.picked(order.tolist())

        return rows

    def locator(self, builder: TableBuilder) -> Locate:
        self._require_unchanged()
        locators = [part.locator(builder) for part in self.parts]
        starts = np.array([0, *self.dataset.cumulative_sizes], np.int64)
        return lambda indices: [
            Portion(columns, rows, slots if inner is None else slots[inner])
            for owner, slots, own in _split(starts, indices)
            for columns, rows, inner in locators[owner](own)
        ]
