"""The last touches to a batch, which it gets on the consumer's thread."""

from __future__ import annotations

from typing import Any

from .. import _core
from .._base.config import Config
from .._batch.delivery import arranger, convert, transform_batch
from .._batch.placement import Placement
from .._plan.plan import Plan


class Finisher:
    """Lays a batch out, pins it, converts its arrays and applies `batch_transform`."""

    def __init__(self, config: Config, plan: Plan, placement: Placement, pool: _core.Pool) -> None:
        self._config, self._placement, self._pool = config, placement, pool
        engine = plan.engine
        # A batch for the GPU is arranged before its upload.
        self.arrange = arranger(
            config, config.is_batched, is_native=plan.is_native, has_engine=engine is not None
        )
        is_as_asked = not plan.is_native and config.is_torch and config.output == "torch"
        self._converts = not is_as_asked and (not config.on_gpu or config.output == "jax")
        self._was_mixed_in_c = engine is not None and engine.mixer is not None

    def __call__(self, batch: Any) -> Any:
        config = self._config
        if self.arrange is not None and not config.on_gpu:
            batch = self.arrange(batch)
        if self._placement.pin is not None:
            batch = self._placement.pin(batch)
        if self._converts:
            batch = convert(batch, config.output, self._pool)
        if config.batch_transform is None:
            return batch
        if self._was_mixed_in_c:
            return tuple(batch)
        return transform_batch(config.batch_transform, batch)
