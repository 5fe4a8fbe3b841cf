"""The generators that Python, NumPy and torch keep for the whole program."""

from __future__ import annotations

import contextlib
import random
from collections.abc import Iterator

import numpy as np

from .frameworks import loaded


@contextlib.contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seeds them all, and afterwards puts them back as they were."""
    torch = loaded("torch")
    with contextlib.ExitStack() as restore:
        restore.callback(random.setstate, random.getstate())
        restore.callback(np.random.set_state, np.random.get_state())
        random.seed(seed)
        np.random.seed(seed)
        if torch is not None:
            restore.callback(torch.set_rng_state, torch.get_rng_state())
            torch.default_generator.manual_seed(seed)
        yield
