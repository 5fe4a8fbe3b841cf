"""Chooses the route of an epoch."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from ..datasets._row_table import Table
from ..datasets._rows import Arrangement, Feed, Pipeline
from ..transforms._lowering import SampleSpec
from ..transforms._mixing import Mixer


@dataclass(frozen=True)
class NativePlan:
    feed: Feed
    pipelines: Sequence[Pipeline]
    result: SampleSpec  # common to all pipelines
    has_targets: bool
    mixer: Mixer | None  # the batch_transform, if the workers run it
    batch_transform_note: str
    table: Table | None  # whose later columns go beside the images, in place of targets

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
    """For a dataset with nothing to decode or transform."""

    table: Table
    batch_transform_note: str


Plan = NativePlan | RowPlan
