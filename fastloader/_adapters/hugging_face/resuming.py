"""Hugging Face's iterable datasets go back to a loaded state at every iter()."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

_STARTING_STATE = "_starting_state_dict"


def state_forgetter(dataset: Any) -> Callable[[], None] | None:
    """Returns a function that stops the dataset from going back, if it is such a dataset."""
    forget = functools.partial(setattr, dataset, _STARTING_STATE, None)
    return forget if hasattr(dataset, _STARTING_STATE) else None
