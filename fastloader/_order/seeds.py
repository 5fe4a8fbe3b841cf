"""The seeds from which a loader's order and augmentation follow."""

from __future__ import annotations

import operator
import os

from .. import _core
from .._base.frameworks import loaded
from .._base.options import Options

_SPARE_BITS = 11  # A seed has 53 bits, so that it is exact in JSON.


def _torch_seed() -> int | None:
    torch = loaded("torch")
    return None if torch is None else _core.key(torch.initial_seed()) >> _SPARE_BITS


class Seeds:
    """One loader's seeds, which outlive its epochs.

    Attributes:
        order: The seed of every epoch, or None where each epoch draws one from torch.
        drawn: The seed of the latest epoch, which persistent workers keep.
        keeps_hash: Whether a state was loaded whose run drew from the hash.
        reach_users_code: Whether each batch that the user's code makes seeds its generators.
    """

    def __init__(self, options: Options) -> None:
        self.order: int | None = None
        if options.seed is not None:
            self.order = operator.index(options.seed)
        elif options.distributed:
            self.order = 0  # The ranks must agree on the order without talking.
        elif not options.is_torch:
            self.order = int.from_bytes(os.urandom(8), "little") >> _SPARE_BITS
        self.drawn: int | None = None
        self.keeps_hash = False
        self.reach_users_code = options.seed is not None or bool(options.distributed)
        self._follows_torch = bool(options.distributed) and options.seed is None
        self._augmentation: int | None = None
        self._torch_seed_seen: int | None = None

    def augmentation(self) -> int | None:
        """Returns a further seed for the transforms, where that of the order is a constant.

        It follows torch.manual_seed(), and draws nothing from torch's generator.
        """
        if self._follows_torch and (seed := _torch_seed()) != self._torch_seed_seen:
            self._augmentation = self._torch_seed_seen = seed
        return self._augmentation

    def keep_augmentation(self, seed: int | None) -> None:
        """Uses this seed for the transforms until torch is seeded anew."""
        self._augmentation, self._torch_seed_seen = seed, _torch_seed()
