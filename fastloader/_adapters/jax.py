"""Holds what we know of JAX's insides. This module does not import JAX."""

from typing import Any

from .._base.frameworks import is_distributed, loaded


def _is_initialized(jax: Any) -> bool:
    if hasattr(jax.distributed, "is_initialized"):  # JAX has this from 0.5.1 on.
        return bool(jax.distributed.is_initialized())
    return loaded("jax._src.distributed").global_state.client is not None


is_distributed["jax"] = _is_initialized
