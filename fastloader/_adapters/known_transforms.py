"""Hooks the transform classes that we recognise, so that their draws and steps are made in C."""

from __future__ import annotations

import weakref
from collections.abc import Callable
from typing import Any

from .._base.deferring import state
from ..transforms._lowering import Family, registered_classes
from ..transforms._substitute import call_natively
from .hooks import hook
from .timm import transforms as _timm  # noqa: F401  These adapters register the classes.
from .torchvision import policies, transforms, warps  # noqa: F401

_MAX_NEW_TRANSFORMS = 64
_CALLS_TO_PAY = 50  # Compiling a transform takes about as long as it saves in this many calls.
_MAX_COUNTED = 1024
# For each transform's id, this says how many more calls must come before it is compiled.
_waits: dict[int, tuple[Callable[[], Any], int]] = {}


def may_last(transform: Any) -> bool:
    """Some datasets build their transforms for each sample, and compiling those never pays."""
    known = _waits.get(id(transform))
    if known is None or known[0]() is not transform:
        fetch = state.fetch
        assert fetch is not None
        fetch.new_transforms += 1
        known = weakref.ref(transform), _CALLS_TO_PAY * (fetch.new_transforms > _MAX_NEW_TRANSFORMS)
        if len(_waits) >= _MAX_COUNTED:
            _waits.clear()
    _waits[id(transform)] = known[0], known[1] - 1
    return known[1] <= 0


def _call(original: Callable[..., Any], transform: Any, *inputs: Any, **options: Any) -> Any:
    if len(inputs) != 1 or options or not may_last(transform):
        return original(transform, *inputs, **options)
    return call_natively(transform, inputs[0], original)


for _name, (_family, _) in registered_classes().items():
    if _family is not Family.OURS and not _name.startswith("torch."):
        _place = ":".join(_name.rsplit(".", 1))
        hook(f"{_place}.forward", f"{_place}.__call__", where_defined=True)(_call)
