"""The parts of one epoch, on their way from the loader to a route."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from .. import _core
from .._base.errors import ErrorLog
from .._base.options import Options
from .._order.epoch_tickets import EpochOrder
from .._order.position import Progress
from .._order.tickets import Tickets


@dataclass
class Lap:
    options: Options
    progress: Progress
    errors: ErrorLog
    order: EpochOrder | None = None
    keys: list[Any] | None = None  # collects those of each batch, during a head start

    def watching(self, tickets: Iterator[Tickets]) -> Iterator[Tickets]:
        try:
            seed = self.progress.position.augmentation_seed
            for batch in tickets:
                if seed is not None:
                    batch = batch._replace(epoch_key=_core.key(batch.epoch_key, seed))
                if self.keys is not None:
                    self.keys.append(batch.keys)
                yield batch
        except KeyboardInterrupt:
            self.progress.was_interrupted = True
            raise
        except Exception as error:
            self.progress.broken_by = id(error)
            raise
