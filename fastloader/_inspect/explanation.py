"""What explain() says of a plan, and of a few samples where the user's code runs."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal

from .._batch.cuda.driver import kernel_failures
from .._order.order import Order
from .._plan.native import finishing_obstacle
from .._plan.plan import EnginePlan, Plan
from ..datasets._source import Source
from .observation import observe

RouteName = Literal["native", "mixed", "python"]


@dataclass(frozen=True)
class Explanation:
    """How a loader makes its batches, and why.

    Attributes:
        route: "native", "mixed" or "python".
        reasons: What runs where, and what keeps the rest out of C.
    """

    route: RouteName
    reasons: list[str] = field(default_factory=list)

    def __str__(self) -> str:
        summary = {
            "native": "C reads, decodes and transforms every sample",
            "mixed": "your code runs, and its image calls run in C where they can",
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


def explain(source: Source, order: Order, plan: Plan, cache_reasons: list[str]) -> Explanation:
    config, reasons = order.config, list(plan.reasons)
    route: RouteName = "native" if plan.is_native else "python"
    if plan.defers:
        uses_c, findings = observe(source, order)
        route, reasons = "mixed" if uses_c else "python", list(dict.fromkeys(reasons + findings))
    if plan.rows is not None:
        reasons += [*plan.rows.table.reasons(), plan.rows.batch_transform_note]
    if plan.engine is not None:
        reasons += _engine_reasons(plan.engine, config.on_gpu)
        may_expect_torchs = config.is_torch and config.seed is None and not config.distributed
        if may_expect_torchs and plan.engine.generators and plan.engine.why_hashed:
            reasons.append(f"random numbers come from a hash, since {plan.engine.why_hashed}")
    return Explanation(route, list(filter(None, reasons + cache_reasons)))


def _engine_reasons(plan: EnginePlan, on_gpu: bool) -> list[str]:
    gathering = [] if plan.table is None else plan.table.reasons()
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
    return list(dict.fromkeys([*reasons, *gathering, plan.batch_transform_note]))
