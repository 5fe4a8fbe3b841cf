"""Seeds the random generators that Python, NumPy and torch keep for the whole program."""

import contextlib
import random
from collections.abc import Iterator

import numpy as np

from .frameworks import loaded


@contextlib.contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seeds all the global generators for the block, and afterwards restores their states."""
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
