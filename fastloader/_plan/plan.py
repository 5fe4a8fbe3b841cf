"""What will run an epoch, and why, as plain data."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from ..datasets._native.feeds import Arrangement, Feed, Pipeline
from ..datasets._native.row_table import Table
from ..transforms._generators import Generator
from ..transforms._lowering import SampleSpec
from ..transforms._mixing import Mixer

ExecutorName = Literal["engine", "rows", "threads", "processes"]


@dataclass(frozen=True)
class EnginePlan:
    """What the engine runs.

    Attributes:
        feed: Turns a batch's keys into the engine's records.
        result: What all the pipelines' results have in common.
        mixer: The batch_transform, if the engine runs it.
        table: Holds the columns that go beside the images, in place of targets.
        generators: Those from which the images' transforms draw.
        why_hashed: Why the draws come from the hash. If it is empty, they are torch's.
    """

    feed: Feed
    pipelines: Sequence[Pipeline]
    result: SampleSpec
    has_targets: bool
    mixer: Mixer | None
    batch_transform_note: str
    table: Table | None
    generators: frozenset[Generator]
    why_hashed: str

    @property
    def draws_in_order(self) -> bool:
        return not self.why_hashed and (bool(self.generators) or self.transforms_targets)

    @property
    def arrangement(self) -> Arrangement | None:
        return self.pipelines[0].arrangement

    @property
    def may_block(self) -> bool:
        return any(pipeline.may_block for pipeline in self.pipelines)

    @property
    def transforms_targets(self) -> bool:
        return any(pipeline.target_transform is not None for pipeline in self.pipelines)


@dataclass(frozen=True)
class RowPlan:
    """What is gathered from a dataset with nothing to decode or transform."""

    table: Table
    batch_transform_note: str


@dataclass(frozen=True)
class Plan:
    """Names the executor, and holds a native executor's part: `engine` or `rows`.

    Attributes:
        reasons: Why the user's own code runs.
        defers: Whether the hooks are on while that code runs.
        torch_pins: Whether `pin_memory` is left to torch's own iterator.
    """

    executor: ExecutorName
    reasons: Sequence[str] = ()
    engine: EnginePlan | None = None
    rows: RowPlan | None = None
    defers: bool = False
    torch_pins: bool = False

    @property
    def is_native(self) -> bool:
        return self.executor in ("engine", "rows")
