"""The key-value store through which the ranks of torch.distributed found each other."""

from __future__ import annotations

from typing import Any

from ..._base.frameworks import loaded


def default_store() -> Any:
    """Ranks can leave each other messages there without waiting, unlike with a collective call."""
    return loaded("torch.distributed").distributed_c10d._get_default_store()
