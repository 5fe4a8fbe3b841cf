"""Shows the wait for a batch in the traces of torch's profiler."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any

# Viewers of torch's traces count a range with this prefix as data loading.
_RANGE = "enumerate(DataLoader)#fastloader.__next__"


def profiled(next_batch: Callable[[], Any]) -> Callable[[], Any]:
    profiler: Any = sys.modules.get("torch.autograd.profiler")
    is_on = getattr(profiler, "_is_profiler_enabled", False)
    return profiler.record_function(_RANGE)(next_batch) if is_on else next_batch
