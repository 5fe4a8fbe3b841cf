"""Gives each rank its own place, although frameworks save only the first rank's state."""

from __future__ import annotations

import contextlib
import datetime
import pickle
from collections.abc import Mapping
from typing import Any

from .._base.launchers import default_store, process_group

_PATIENCE = datetime.timedelta(seconds=10)


def with_other_ranks(state: dict[str, Any], occasion: str) -> dict[str, Any]:
    """On the first rank, adds what differs in the states that the others take on this occasion.

    The others leave theirs in the group's store and go on. A collective call would hang if only
    one rank saved, as after an exception; here a state that does not come is left out.
    """
    world = process_group()
    if world is None or world.size == 1:
        return state
    store, prefix = default_store(), f"fastloader/state/{occasion}"
    if world.rank:
        store.set(f"{prefix}/{world.rank}", pickle.dumps(state))
        return state
    keys = [f"{prefix}/{rank}" for rank in range(1, world.size)]
    with contextlib.suppress(RuntimeError):
        store.wait(keys, _PATIENCE)
    others = {}
    for rank, key in enumerate(keys, 1):
        if store.check([key]):
            other = pickle.loads(store.get(key))
            store.delete_key(key)
            others[str(other.get("rank", rank))] = {
                name: value
                for name, value in other.items()
                if pickle.dumps(value) != pickle.dumps(state.get(name))
            }
    return state | {"ranks": others}


def state_for_rank(state: Mapping[str, Any], rank: int) -> Mapping[str, Any]:
    """Returns the rank's own state if it is among those saved, and otherwise the one given."""
    others = state.get("ranks", {}) if isinstance(state, Mapping) else {}
    if str(rank) not in others or state.get("rank") == rank:
        return state
    return {**state, **others[str(rank)], "rank": rank}
