"""The seed of the augmentation, where that of the order is a constant on which ranks agree."""

from __future__ import annotations

from .. import _core
from .._base.frameworks import loaded


def _torch_seed() -> int | None:
    """It has 53 bits, so that it is exact in JSON."""
    torch = loaded("torch")
    return None if torch is None else _core.key(torch.initial_seed()) >> 11


class AugmentationSeed:
    """Follows torch.manual_seed(), and draws nothing from torch's generator."""

    def __init__(self, follows_torch: bool) -> None:
        self._follows_torch = follows_torch
        self._seed: int | None = None
        self._torch_seed_seen: int | None = None

    def current(self) -> int | None:
        if self._follows_torch and (seed := _torch_seed()) != self._torch_seed_seen:
            self._seed = self._torch_seed_seen = seed
        return self._seed

    def keep(self, seed: int | None) -> None:
        """Uses this seed until torch is seeded anew."""
        self._seed, self._torch_seed_seen = seed, _torch_seed()
