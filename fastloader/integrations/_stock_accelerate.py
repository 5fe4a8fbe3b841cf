"""Speaks up when Accelerate itself replaces a DataLoader. Accelerate is never imported here."""

from __future__ import annotations

import itertools
from types import FrameType
from typing import Any

from .._base.errors import warn_user
from .._base.stack import callers, module_of
from .._loader.base import BaseLoader
from .._loader.callbacks import FRAMEWORKS, Framework
from .._loader.runtime import has_runtime, order_of, runtime_of

_REBUILDERS = ("prepare_data_loader", "skip_first_batches")
_HOW_TO_KEEP = (
    "To keep it, use the methods of fastloader.integrations.accelerate.Accelerator, or "
    "fastloader.integrations.transformers.Trainer."
)
_has_warned = False


class _StockAccelerate(Framework):
    seeders = frozenset({("transformers.trainer_utils", "seed_worker")})

    def before_copy(self, loader: Any) -> None:
        global _has_warned
        frames = itertools.takewhile(lambda f: module_of(f) == "accelerate.data_loader", callers())
        rebuilder = next((frame for frame in frames if frame.f_code.co_name in _REBUILDERS), None)
        if rebuilder is None:
            return
        replacing = (
            f"Accelerate's {rebuilder.f_code.co_name}() is replacing a fastloader.DataLoader with "
            "a loader of its own"
        )
        if needed := _needed_options(loader, rebuilder):
            raise ValueError(f"{replacing}, which would not follow {needed[0]}=. {_HOW_TO_KEEP}")
        if not (_has_warned or _loses_nothing(loader, rebuilder)):
            _has_warned = True
            loss = f"{replacing}, which loses fastloader's speed or its options. {_HOW_TO_KEEP}"
            warn_user(loss, through="accelerate.")


FRAMEWORKS.append(_StockAccelerate())


def _loses_nothing(loader: Any, rebuilder: FrameType) -> bool:
    """After install() Accelerate's new loader is ours too, but has only torch's options."""
    rebuilt_as = rebuilder.f_globals["DataLoader"]
    if BaseLoader not in rebuilt_as.__mro__ or rebuilder.f_locals.get("use_stateful_dataloader"):
        return False
    return (
        not has_runtime(loader) or runtime_of(loader).options == runtime_of(rebuilt_as(())).options
    )


def _needed_options(loader: Any, rebuilder: FrameType) -> list[str]:
    """Returns the options without which Accelerate's new loader would give other batches."""
    if not has_runtime(loader):
        return []
    order = order_of(loader)
    config, is_sharded = order.config, rebuilder.f_locals.get("num_processes", 1) > 1
    needed = {
        "batch_transform": config.batch_transform is not None,
        "layout": config.layout == "NHWC",
        "output": config.output != "torch",
        "shuffle": order.deals_itself and config.shuffle,
        "distributed": config.distributed and order.has_sampler and is_sharded,
    }
    return [name for name, is_needed in needed.items() if is_needed]
