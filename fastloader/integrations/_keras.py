"""The data adapter behind `keras.adapt`."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from typing import Any

from .._base.frameworks import required, to_numpy
from .._batch.collation import as_array, is_array, map_leaves
from .._batch.values import length_of
from .._loader.base import BaseLoader
from .._loader.runtime import runtime_of
from .._loader.tf_data.passes import Pass, check_options, with_tuples

_keras = required("keras")
# Keras' public PyDataset is asked for batches by number, and cannot end at an unknown length.
_adapters = required("keras.src.trainers.data_adapters")


def adapt(loader: BaseLoader) -> Any:
    """Returns what `fit`, `evaluate`, `predict` and `validation_data` take in place of the loader.

    Each of Keras' epochs is the loader's next. Images are NHWC unless the loader has a `layout`.

    Args:
        loader: A Loader or a DataLoader.
    """
    check_options(loader, "Keras")
    return _Adapter(loader)


def _as_numpy(leaf: Any) -> Any:
    return to_numpy(as_array(leaf)) if is_array(leaf) else leaf


class _Adapter(_adapters.data_adapter.DataAdapter):  # type: ignore[misc, name-defined]
    batch_size = has_partial_batch = partial_batch_size = None

    def __init__(self, loader: BaseLoader) -> None:
        self._loader = loader
        self._is_in_epoch = False

    def on_epoch_begin(self) -> None:
        self._is_in_epoch = True

    def on_epoch_end(self) -> None:
        self._is_in_epoch = False

    @property
    def num_batches(self) -> int | None:
        # Keras asks this first, and would drop the argument without a word for any adapter.
        if sys._getframe(1).f_locals.get("class_weight"):
            raise ValueError(
                "Keras does not apply class_weight to adapt(loader). Give the loader a "
                "batch_transform that returns (inputs, labels, weights[labels])"
            )
        return length_of(self._loader)

    def _check_sharding(self) -> None:
        distribution = _keras.distribution.distribution()
        if (
            getattr(distribution, "num_processes", 1) > 1
            and distribution.auto_shard_dataset
            and not runtime_of(self._loader).options.distributed
        ):
            raise ValueError(
                "Keras cannot share this loader out among its processes. Give it distributed=True, "
                "rank=jax.process_index() and world_size=jax.process_count()"
            )

    def __iter__(self) -> Iterator[Any]:
        self._check_sharding()
        batches = Pass(self._loader, only_looks=not self._is_in_epoch)
        try:
            for batch in batches:
                yield map_leaves(_as_numpy, with_tuples(batch))
        finally:
            batches.close()

    def get_numpy_iterator(self) -> Iterator[Any]:
        return iter(self)

    def get_jax_iterator(self, super_batch: int | None = None) -> Any:
        if not super_batch:
            return iter(self)
        return _adapters.data_adapter_utils.super_batch_iterator(iter(self), super_batch)

    def get_tf_dataset(self) -> Any:
        return self._loader.to_tf_dataset()

    def get_torch_dataloader(self) -> Any:
        return _adapters.data_adapter_utils.get_torch_dataloader(self)
