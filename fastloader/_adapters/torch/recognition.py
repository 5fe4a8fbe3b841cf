"""Tells the lower layers of torch's hooks, containers and generator, without importing torch."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ... import _core
from ..._base.frameworks import loaded
from ..._base.patches import (
    Patch,
    collating_patch,
    is_foreign,
    library_of,
    patch_at,
    transforming_patch,
)
from ..._base.recognition import HOOK_ATTRIBUTES, derives_from
from ...transforms._generators import STATE_LOADERS, Generator, States
from ...transforms._lowering import Builder, lowers

_COLLATE = "torch.utils.data._utils.collate"
# Native collation handles the types of these libraries.
_COLLATED = ("builtins", "numpy", "torch", "torchvision", "collections")


def is_loader_iterator(value: object) -> bool:
    return derives_from(value, "torch.utils.data.dataloader._BaseDataLoaderIter")


def _global_hook() -> str:
    modules = loaded("torch.nn.modules.module")
    if modules and (modules._global_forward_hooks or modules._global_forward_pre_hooks):
        return "a global forward hook has been registered for all modules"
    return ""


def _find_collate_function() -> Patch | None:
    functions = loaded(_COLLATE).default_collate_fn_map
    for key, function in functions.items():
        for kind in key if isinstance(key, tuple) else (key,):
            is_ordinary = library_of(kind.__module__) in _COLLATED and kind is not type(None)
            if is_ordinary and is_foreign(function):
                said = f"default_collate_fn_map has been given a function for {kind.__name__}"
                return patch_at(functions, key, said)
    return None


def _load_torch_state(row: States) -> Callable[[], None]:
    generator = loaded("torch").default_generator
    state = generator.get_state()
    memory = state.numpy()
    _core.read_torch_state(row, memory)

    def write_back() -> None:
        _core.write_torch_state(row, memory)
        generator.set_state(state)

    return write_back


@lowers("torch.nn.modules.linear.Identity")
def _lower_identity(builder: Builder, _: Any) -> None:
    pass


@lowers("torch.nn.modules.container.Sequential")
def _lower_sequential(builder: Builder, modules: Any) -> None:
    builder.require(not builder.spec.has_mask and not builder.spec.has_boxes, "it takes one input")
    for module in modules:
        builder.lower(module)


STATE_LOADERS[Generator.TORCH] = _load_torch_state
HOOK_ATTRIBUTES.extend(["_forward_hooks", "_forward_pre_hooks"])
transforming_patch.checks.append(_global_hook)
transforming_patch.places += (
    "torch.nn.modules.module:Module.__call__ Module._call_impl",
    "torch.nn.functional:interpolate pad grid_sample",
    "torch:rand randint randperm multinomial",
)
collating_patch.finders.append(_find_collate_function)
collating_patch.places += _COLLATE, "torch.utils.data._utils.fetch", "torch:stack"
