"""Hides torch's worker from the iterable of a `Stream`. This module does not import torch."""

from __future__ import annotations

from ..._base.frameworks import loaded
from ...datasets._streaming.order import Records
from ...datasets._streaming.steps import Iterate


def _as_outside_workers(values: Records) -> Records:
    """An iterable that splits itself among workers would be split twice, and lose values."""
    worker, end = loaded("torch.utils.data._utils.worker"), object()
    if worker is None or (info := worker.get_worker_info()) is None:
        yield from values
        return
    while True:
        worker._worker_info = None
        try:
            value = next(values, end)
        finally:
            worker._worker_info = info
        if value is end:
            return
        yield value


Iterate.wrap_values = _as_outside_workers
