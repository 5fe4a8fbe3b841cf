"""Seeds the global generators for one block, such as a preview, and then puts them back."""

import contextlib
import random
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from .frameworks import loaded


@contextlib.contextmanager
def seeded(seed: int, objects: Iterable[Any] = ()) -> Iterator[None]:
    """Seeds the global generators for the block. Then it restores them, and any among `objects`."""
    torch = loaded("torch")
    others = np.random.RandomState, torch.Generator if torch else ()
    with contextlib.ExitStack() as restore:
        for value in (*objects, random, np.random, torch and torch.default_generator):
            if value is random or type(value) is random.Random:
                restore.callback(value.setstate, value.getstate())
            elif isinstance(value, np.random.Generator):
                restore.callback(setattr, value.bit_generator, "state", value.bit_generator.state)
            elif value is np.random or isinstance(value, others):
                restore.callback(value.set_state, value.get_state())
        random.seed(seed)
        np.random.seed(seed >> 32 or seed)  # NumPy takes only 32 bits.
        if torch:
            torch.default_generator.manual_seed(seed)
            if torch.cuda.is_initialized():
                restore.callback(torch.cuda.set_rng_state_all, torch.cuda.get_rng_state_all())
        yield
