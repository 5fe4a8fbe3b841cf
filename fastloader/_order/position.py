"""How far the consumer has come, and the saved form of that."""

from __future__ import annotations

import copy
import re
from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any

FIRST_VERSION = 1
STATE_VERSION = 2
# In order 1, which a state without the key means, every epoch left out the same samples.
FIRST_STREAM_ORDER, STREAM_ORDER = 1, 2
LIBRARIES = ("torch", "python", "numpy")  # These have a global generator.
_FORMAT = "fastloader-state"
_TWISTER = re.compile("[A-Za-z0-9+/]{3350}==")  # These are 628 words of 32 bits, in base64.
_NOT_THE_BATCHS_FAULT = ("DataLoader timed out", "DataLoader worker (pid")


@dataclass
class Position:
    """A place in an order. docs/internals/stored-formats.md describes the fields."""

    epoch: int
    batches: int = 0
    seed: int | None = None
    world_size: int = 1
    first: int = 0
    sampler_epoch: int | None = None
    generators: dict[str, dict[str, str]] = field(default_factory=dict)
    sampler: dict[str, Any] | None = None
    dataset: dict[str, Any] | None = None
    augmentation_seed: int | None = None
    rank: int | None = None
    stream_order: int | None = None
    workers: dict[str, Any] | None = None
    seeded_batches: bool | None = None

    def go_to(self, mark: Mark) -> None:
        self.batches, self.sampler, self.dataset, self.workers = mark

    def at_start_of(self, epoch: int) -> Position:
        """Returns the start of another epoch, with what outlives this one."""
        own = {moment: s for moment, s in self.generators.items() if moment == "saved"}
        start = Position(epoch, seed=self.seed, world_size=self.world_size, generators=own)
        if self.workers is not None and self.workers["persistent"]:
            start.workers, start.rank = in_next_epoch(self.workers), self.rank
        elif self.workers is not None:  # New workers get a new seed.
            start.workers, start.seed = new_workers(self.workers["count"], False), None
        return start


def new_workers(count: int, persistent: bool, first: int = 0) -> dict[str, Any]:
    """Describes workers that have their generators from the seed, and begin at batch `first`."""
    return {"count": int(count), "persistent": bool(persistent), "first": first, "generators": {}}


def in_next_epoch(workers: dict[str, Any]) -> dict[str, Any]:
    """Describes persistent workers as they go into another epoch."""
    kept = {name: value for name, value in workers.items() if name != "start"}
    return kept | {"first": 0, "persistent": True}


# A state has these keys only where they have a value.
_OPTIONAL_NUMBERS = ("augmentation_seed", "rank", "stream_order")
_OPTIONAL = (*_OPTIONAL_NUMBERS, "workers", "seeded_batches")
# The fields of a position that change with each batch: batches, sampler, dataset and workers.
Mark = tuple[int, dict[str, Any] | None, dict[str, Any] | None, dict[str, Any] | None]


class Cursor:
    """Moves a position through one epoch, as the consumer receives its batches.

    Samplers and datasets run ahead of the consumer. Their states are therefore noted as each batch
    is made, and enter the position only once that batch has been received.

    Attributes:
        skipped: The batches of the epoch that the consumer had before it was resumed.
        broken_by: The id of the exception with which the sampler or the stream broke off.
        was_interrupted: Whether Ctrl-C came inside either of those, which ends it too.
        sampler_counted_to: The epoch to which a sampler has moved itself on.
        padding_starts: The list of that name in a stream's Share.
        setup: The loader's description for its states. It is costly, and wanted at every step.
    """

    def __init__(self, start: Position, is_resumed: bool) -> None:
        self.position = start
        self.skipped = start.batches
        self.is_resumed = is_resumed
        self.has_ended = False
        self.broken_by: int | None = None
        self.was_interrupted = False
        self.sampler_counted_to: Any = None
        self.padding_starts: list[int] = []
        self.setup: dict[str, Any] | None = None
        self.before_latest = self.mark()
        self._notes: dict[str, deque[tuple[int, Any]]] = {
            name: deque() for name in ("sampler", "dataset", "workers")
        }

    def note(self, name: str, batches: int, value: Any) -> None:
        self._notes[name].append((batches, value))

    def last(self, name: str) -> dict[str, Any] | None:
        """Returns `workers` or `dataset` after all that the workers have made, received or not."""
        notes = self._notes[name]
        value: dict[str, Any] | None = notes[-1][1] if notes else getattr(self.position, name)
        return value

    def used_up_a_batch(self, error: Exception) -> bool:
        """A batch that failed is over. One that is late, or was never made, is still to come."""
        return id(error) != self.broken_by and not str(error).startswith(_NOT_THE_BATCHS_FAULT)

    def mark(self) -> Mark:
        position = self.position
        return position.batches, position.sampler, position.dataset, position.workers

    def go_back(self, mark: Mark) -> None:
        """Undoes the latest `advance`, even one that was interrupted."""
        self.position.go_to(mark)

    def advance(self, mark: Mark | None = None) -> None:
        position, self.before_latest = self.position, mark or self.mark()
        position.batches += 1
        for name, notes in self._notes.items():
            while notes and notes[0][0] < position.batches:
                setattr(position, name, notes.popleft()[1])
            # This batch's note stays until the next, since the batch may be counted again.
            if notes and notes[0][0] == position.batches:
                setattr(position, name, notes[0][1])


def save(position: Position, setup: dict[str, Any]) -> dict[str, Any]:
    values = {n: v for n, v in vars(position).items() if v is not None or n not in _OPTIONAL}
    return copy.deepcopy({"format": _FORMAT, "version": STATE_VERSION, **values, "setup": setup})


def _is_count(value: Any) -> bool:
    return type(value) is int and value >= 0


def _is_twister(name: Any, text: Any) -> bool:
    return name in LIBRARIES and bool(_TWISTER.fullmatch(str(text)))


def _are_workers(value: Any) -> bool:
    try:
        workers = *value["generators"].values(), *value.get("start", {}).values()
        texts = (item for worker in workers for item in worker.items())
        is_dealt = _is_count(value["count"]) and _is_count(value["first"]) and "persistent" in value
        is_named = _is_count(value.get("seed") or 0) and set(value.get("main", ())) <= {*LIBRARIES}
        return is_dealt and is_named and all(_is_twister(*item) for item in texts)
    except (AttributeError, KeyError, TypeError):
        return False


def load(state: Mapping[str, Any], rank: int) -> tuple[Position, dict[str, Any]]:
    """Returns the position and the setup: this rank's own, if the state holds them.

    Keys that a framework has added are passed over.
    """
    if not isinstance(state, Mapping) or state.get("format") != _FORMAT:
        raise ValueError("this is not a state that a fastloader's state_dict() gave")
    if state.get("version") not in (FIRST_VERSION, STATE_VERSION):
        raise ValueError(
            f"the state has version {state.get('version')!r}, and this release of fastloader "
            f"reads versions up to {STATE_VERSION}; upgrade it"
        )
    if str(rank) in state.get("ranks", {}) and state.get("rank") != rank:
        state = {**state, **state["ranks"][str(rank)], "rank": rank}
    state = {**dict.fromkeys(_OPTIONAL), **state}
    names = [field.name for field in fields(Position)]
    damaged = [name for name in (*names, "setup") if name not in state]
    if not damaged:
        damaged += [n for n in ("batches", "world_size", "first") if not _is_count(state[n])]
        damaged += [n for n in ("generators", "setup") if not isinstance(state[n], Mapping)]
        numbers = "seed", "sampler_epoch", *_OPTIONAL_NUMBERS
        damaged += [n for n in numbers if type(state[n] or 0) is not int]
        damaged += ["epoch"] * (type(state["epoch"]) is not int)
        damaged += ["workers"] * (
            state["workers"] is not None and not _are_workers(state["workers"])
        )
    if damaged:
        raise ValueError(f"the state is damaged: its {damaged[0]!r} is missing or wrong")
    return Position(**{name: copy.deepcopy(state[name]) for name in names}), dict(state["setup"])


def between_epochs(saved: dict[str, Any]) -> dict[str, Any]:
    """Returns the workers' last states in the form that starts the next epoch."""
    workers = {w: {"own": s["own"], "is_running": False} for w, s in saved["workers"].items()}
    return saved | {"last": -1, "workers": workers}
