"""Chooses the executor of an epoch."""

from __future__ import annotations

from .._base.config import Config
from .._base.patches import collating_patch, look_again
from .._base.recognition import Unsupported
from .._base.versions import too_old
from ..collate import _padding_of
from ..datasets._source import Source
from .native import plan_native
from .plan import EnginePlan, Plan


def make_plan(config: Config, source: Source) -> Plan:
    """Returns a native plan if there is one. With `native=True`, raises why there is none."""
    look_again()
    if config.native is False:
        return _python_plan(config, "native=False")
    try:
        native = plan_native(source, config, config.is_torch, _padding_of(config.collate_fn))
        _check_arguments(config)
    except Unsupported as reason:
        if config.native is True:
            raise ValueError(f"native=True, but {reason}") from None
        obstacle = str(reason)
    else:
        if isinstance(native, EnginePlan):
            return Plan("engine", engine=native)
        return Plan("rows", rows=native)
    return _python_plan(config, obstacle)


def _check_arguments(config: Config) -> None:
    """Raises Unsupported if the loader's own arguments rule the native route out."""
    if not config.is_batched:
        raise Unsupported("batch_size=None hands samples over one by one")
    if not config.has_default_collate and not _padding_of(config.collate_fn):
        raise Unsupported("a collate_fn needs its samples one by one; try batch_transform")
    if config.worker_init_fn is not None and config.dataset_copies and not config.init_only_seeds:
        raise Unsupported('a worker_init_fn needs worker processes, or worker_mode="thread"')
    if config.has_own_iterators:
        raise Unsupported(f"{type(config.loader()).__name__} makes its own iterators")
    if config.is_torch and (patch := collating_patch()):
        raise Unsupported(patch)


def _python_plan(config: Config, obstacle: str) -> Plan:
    # The hooks rest on these two libraries, whichever library's transforms run.
    outdated = too_old("torch") or too_old("torchvision")
    stays_as_made = config.layout is None and config.output == "torch" and not config.on_gpu
    return Plan(
        "processes" if config.in_processes else "threads",
        list(dict.fromkeys(filter(None, [obstacle, outdated]))),
        defers=config.native is not False and not outdated,
        torch_pins=config.in_processes and stays_as_made,
    )
