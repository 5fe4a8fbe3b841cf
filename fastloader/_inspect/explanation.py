"""What explain() says of a plan."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal

from .._batch.cuda.driver import kernel_failures
from .._plan.native import finishing_obstacle
from .._plan.plan import Plan, RowPlan

RouteName = Literal["native", "mixed", "python"]


@dataclass(frozen=True)
class Explanation:
    """How a loader makes its batches, and why."""

    route: RouteName
    reasons: list[str] = field(default_factory=list)

    def __str__(self) -> str:
        summary = {
            "native": "C reads, decodes and transforms every sample",
            "mixed": "your code runs, and what is known inside it runs in C",
            "python": "every sample is made in Python, no faster than without fastloader",
        }[self.route]
        return "\n".join([f"{self.route} route: {summary}", *(f"  - {r}" for r in self.reasons)])

    __repr__ = __str__


def _finishing_reasons() -> list[str]:
    failures = kernel_failures()
    reasons = [
        f"uploaded to cuda:{index} as finished on the CPU: {failure}"
        for index, failure in failures.items()
        if failure
    ]
    if not failures or None in failures.values():
        reasons.append("uploaded as uint8 where the last steps only convert and normalise")
    return reasons


def native_reasons(plan: Plan, on_gpu: bool) -> list[str]:
    gathering = [] if plan.table is None else plan.table.reasons()
    if isinstance(plan, RowPlan):
        return list(filter(None, [*gathering, plan.batch_transform_note]))
    reasons = []
    for pipeline in plan.pipelines:
        decode = "decode (draft)" if pipeline.decoding.draft else "decode"
        steps = ["gather" if pipeline.source.size else decode]
        steps += [title for _, title in pipeline.program.titles]
        reasons.append(f"in C: {', '.join(steps)}")
        reasons += pipeline.notes
    if on_gpu and (obstacle := finishing_obstacle(plan)):
        reasons.append(f"uploaded as finished on the CPU: {obstacle}")
    elif on_gpu:
        reasons += _finishing_reasons()
    if plan.transforms_targets:
        reasons.append("target_transform runs in Python, on the thread that iterates")
    return list(filter(None, dict.fromkeys([*reasons, *gathering, plan.batch_transform_note])))
