"""Does to a whole batch what the Trainer's default collator does to its samples.

A collate_fn needs the samples one by one, and would cost the native route.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch.utils.data import default_collate

from .._base.reseeding import seeded
from .._loader.data_loader import DataLoader
from .._loader.runtime import order_of, plan_of


def _as_tensor(column: Any, keeps_doubles: bool = False) -> torch.Tensor | None:
    """Returns None for text, which the collator drops."""
    if isinstance(column, torch.Tensor):
        # torch stacks Python's floats as doubles, and the collator as floats.
        narrows = column.ndim == 1 and column.dtype == torch.float64 and not keeps_doubles
        return column.float() if narrows else column
    # Where each sample has a list, torch gives a list of columns.
    items: list[Any] = [_as_tensor(item) for item in column] if isinstance(column, list) else []
    return torch.stack(items, 1) if items and all(item is not None for item in items) else None


@dataclass(frozen=True)
class ModelInputs:
    """The names under which a model takes a batch.

    Attributes:
        positional: The names of the input and the label, for samples that have none.
        accepted: The columns to keep, or None for all.
        typed: The columns whose values have a dtype of their own.
    """

    positional: tuple[str, str]
    accepted: Sequence[str] | None
    typed: frozenset[str] = frozenset()

    def __call__(self, batch: Any) -> dict[str, Any]:
        if not isinstance(batch, Mapping):
            return self._name(batch if isinstance(batch, list | tuple) else [batch])
        wanted = (name for name in batch if self.accepted is None or name in self.accepted)
        tensors = {name: _as_tensor(batch[name], name in self.typed) for name in wanted}
        inputs = {name: tensor for name, tensor in tensors.items() if tensor is not None}
        label, ids = inputs.pop("label", None), inputs.pop("label_ids", None)
        if label is not None:
            is_real = label.is_floating_point()
            inputs.setdefault("labels", label.float() if is_real else label.long())
        elif ids is not None:
            inputs.setdefault("labels", ids)
        return inputs

    def _name(self, columns: Sequence[Any]) -> dict[str, Any]:
        tensors = [_as_tensor(column) for column in columns]
        if len(tensors) > len(self.positional) or any(tensor is None for tensor in tensors):
            raise ValueError(
                "a sample must be a dict, or an input and at most a label, each an array or a "
                "number; pass the Trainer a data_collator for any other"
            )
        return dict(zip(self.positional, tensors, strict=False))


@dataclass(frozen=True)
class CollateDicts:
    """Gives the Trainer's collator the samples that it can take."""

    collator: Callable[[Any], Any]

    def __call__(self, samples: Sequence[Any]) -> Any:
        is_unnamed = isinstance(samples[0], tuple | list | torch.Tensor)
        return (default_collate if is_unnamed else self.collator)(samples)  # type: ignore[arg-type]


class ModelInputLoader(DataLoader[Any]):
    """Yields a model's keyword arguments. Its `batch_transform` still sees the dataset's batch."""

    def stand_in_for(self, collator: Callable[[Any], Any], inputs: ModelInputs) -> None:
        self._inputs = inputs
        if not plan_of(self).is_native:
            self.collate_fn = CollateDicts(collator)
        elif order_of(self).has_sampler:
            self._inputs = replace(inputs, typed=self._typed_columns())

    def _typed_columns(self) -> frozenset[str]:
        """A batch no longer shows whether its doubles were NumPy's or Python's, so this looks."""
        sample = None
        with seeded(0), contextlib.suppress(Exception):  # The epoch will report a bad sample.
            sample = self.dataset[0]
        columns = sample if isinstance(sample, Mapping) else {}
        return frozenset(name for name, value in columns.items() if hasattr(value, "dtype"))

    def __iter__(self) -> Any:
        return map(self._as_inputs, super().__iter__())

    def _as_inputs(self, batch: Any) -> Any:
        is_collated = isinstance(self.collate_fn, CollateDicts) and isinstance(batch, Mapping)
        return batch if is_collated else self._inputs(batch)
