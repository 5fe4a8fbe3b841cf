"""Compares a script's loader under torch and under fastloader, and times both."""

from __future__ import annotations

import contextlib
import functools
import os
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from ..._base.frameworks import loaded
from ..._base.machine import usable_cpus
from ..._base.progress_bar import progress
from ..._loader.base import BaseLoader
from ..._loader.runtime import has_runtime, order_of, runtime_of
from ..output import CommandError
from .copies import Side, in_copy_of_process
from .digests import differences, unreadable_parts
from .passes import Survey, Timing, survey, timing

Result = TypeVar("Result")

# Pinning needs CUDA, which a forked process cannot use. Neither of these changes a value.
_FOR_COMPARING = {"pin_memory": False, "in_order": True}


def _why_not_torch(loader: Any) -> str | None:
    """Returns why torch's loader could not do the same work, or None if it can."""
    options = runtime_of(loader).options
    if not options.is_torch:
        return "this is a fastloader.Loader"
    if order_of(loader).deals_itself:
        return "it cannot share out a stream of fastloader's"
    used = {
        "seed": options.seed is not None,
        "distributed": options.distributed,
        "batch_transform": options.batch_transform is not None,
        "layout": options.layout is not None,
        "device": options.on_gpu,
        "output": options.output != "torch",
        "on_error": options.on_error != "raise",
    }
    return next((f"it has no {name}=" for name, is_used in used.items() if is_used), None)


def _needs_cuda(loader: Any) -> bool:
    options = runtime_of(loader).options
    pins = loader.pin_memory and (not options.is_torch or loaded("torch").cuda.is_available())
    return bool(pins or options.on_gpu)


def _left_to_torch(loader: Any) -> CommandError:
    return CommandError(
        f"{type(loader).__name__} makes its batches without DataLoader's own methods, so it runs "
        "the same with and without fastloader"
    )


@contextlib.contextmanager
def _blaming(side: Side) -> Iterator[None]:
    try:
        yield
    except (Exception, SystemExit) as error:
        # A worker's error comes with its whole traceback, which ends in the cause.
        *before, cause = str(error).strip().split("\n")
        cause = cause if before else f"{type(error).__name__}: {cause}"
        raise CommandError(f"its loader fails under {side.name}: {cause}") from None


class _Trials:
    """Runs each reading of the loader in a forked copy of the process, if the loader works there.

    All of them then start from the same state, even of a dataset that can be read only once.
    """

    def __init__(self, show_progress: Callable[[int], None]) -> None:
        self.in_copies = True
        self._show_progress, self._done = show_progress, 0

    def run(self, task: Callable[..., Result], side: Side, *arguments: Any) -> Result:
        self._done += 1
        self._show_progress(self._done)
        call = functools.partial(task, side, *arguments)
        with _blaming(side):
            return in_copy_of_process(call) if self.in_copies else call()

    def first_survey(self, side: Side, seconds: float) -> Survey:
        """This also brings the files into the page cache, so that neither side pays for that."""
        try:
            return self.run(functools.partial(survey, may_stall=True), side, seconds)
        except CommandError:
            self.in_copies, self._done = False, 0  # It may need CUDA, a thread or a connection.
            return self.run(survey, side, seconds)


def _comparison(trials: _Trials, torch: Side, expected: Survey, ours: Survey) -> dict[str, Any]:
    found, unrepeatable = differences(expected.digests, ours.digests), {}
    if found:
        unrepeatable = differences(expected.digests, trials.run(survey, torch).digests)
    real = [sentence for part, sentence in found.items() if part not in unrepeatable]
    unreadable = unreadable_parts(expected.digests)
    return {
        "verdict": "different" if real else "unknown" if unrepeatable or unreadable else "same",
        "batches": len(expected.digests),
        "differences": real,
        "unrepeatable": list(unrepeatable),
        "unreadable": unreadable,
    }


def _figures(timings: dict[str, Timing], name: str) -> dict[str, float | None]:
    return {"torch": None} | {side: getattr(each, name) for side, each in timings.items()}


def _with_ratio(rates: dict[str, float | None]) -> dict[str, float | None]:
    ours, torchs = rates["fastloader"], rates["torch"]
    return rates | {"ratio": ours / torchs if ours and torchs else None}


def measure_loader(loader: Any, scratch: str, seconds: float) -> dict[str, Any]:
    """Returns what --json prints. `scratch` is a folder that is deleted afterwards."""
    if not has_runtime(loader):
        raise _left_to_torch(loader)
    why_not_torch = _why_not_torch(loader)
    names = ["fastloader"] if why_not_torch else ["torch", "fastloader"]
    compared = [Side(name, loader, os.path.join(scratch, "seen"), _FOR_COMPARING) for name in names]
    timed = [Side(name, loader, os.path.join(scratch, "timed"), {}) for name in names]
    with compared[-1].new_loader() as copy:
        explanation = BaseLoader.explain(copy)
    with progress("Timing", 2 * len(names) + 1) as show:
        trials = _Trials(show)
        found = trials.first_survey(compared[0], seconds)
        ours = found if why_not_torch else trials.run(survey, compared[1])
        if ours.batches and not ours.is_by_fastloader:
            raise _left_to_torch(loader)
        comparison = None if why_not_torch else _comparison(trials, compared[0], found, ours)
        trials.in_copies &= not _needs_cuda(loader)
        timings = {side.name: trials.run(timing, side, found, seconds) for side in timed}
    return {
        "cores": usable_cpus(),
        "route": explanation.route,
        "reasons": explanation.reasons,
        "batches": found.batches,
        "whole_epochs": found.is_whole_epoch,
        "first_visit": _with_ratio(_figures(timings, "first_visit")),
        "later": _with_ratio(_figures(timings, "later")),
        "first_batch_seconds": _figures(timings, "first_batch_seconds"),
        "comparison": comparison,
        "torch_left_out": why_not_torch,
    }
