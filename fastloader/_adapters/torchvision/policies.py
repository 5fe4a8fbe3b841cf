"""Lowers torchvision's augmentation policies, from the private tables that they choose from."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from typing import Any

import numpy as np

from ...transforms import AugMix, AutoAugment, RandAugment, TrivialAugmentWide
from ...transforms._lowering import Builder, lowers
from ...transforms._policies._spaces import (
    ENHANCEMENTS,
    GRADED,
    OPERATIONS,
    SHIFTS,
    SIGNED,
    Choice,
    SpaceSpec,
    linspace,
)
from .transforms import V2, with_settings

_LIMITS = {"Posterize": (0, 8), "Solarize": (0, 255)}
# Not in proportion, so that magnitudes which follow the wrong side show.
_PROBES = ((331, 331), (1000, 77))


def _tables(builder: Builder, transform: Any, bins: int, size: tuple[int, int]) -> dict[str, Any]:
    """Returns each operation's magnitudes for an image of this size, and whether it is signed."""
    if builder.version == 1:
        method = transform._augmentation_space
        tables = method(bins, size) if "image_size" in method.__annotations__ else method(bins)
        return {name: (t.tolist() if t.ndim else [], sign) for name, (t, sign) in tables.items()}
    is_whole = getattr(transform, "all_ops", True)
    space: Mapping[str, Any] = (
        transform._AUGMENTATION_SPACE if is_whole else transform._PARTIAL_AUGMENTATION_SPACE
    )
    tables = {}
    for name, (function, sign) in space.items():
        builder.require(
            function.__module__.startswith("torchvision."),
            f"the magnitudes of its {name} come from your own function",
        )
        table = function(bins, *size)
        tables[name] = [] if table is None else table.tolist(), sign
    return tables


def read_space(builder: Builder, transform: Any, spec: SpaceSpec, bins: int) -> list[Choice]:
    """Returns what a policy of torchvision's chooses from, which may be less than its spec."""
    tables, others = (_tables(builder, transform, bins, size) for size in _PROBES)
    builder.require(tables, "it has no operations")
    choices = []
    for name, (magnitudes, is_signed) in tables.items():
        builder.require(name in OPERATIONS, f"{name} is not one of torchvision's operations")
        altered = f"its {name} has been altered"
        builder.require(bool(is_signed) == (name in SIGNED), altered)
        builder.require(len(magnitudes) == (bins if name in GRADED else 0), altered)
        if magnitudes != others[name][0]:
            builder.require(name in SHIFTS, altered)
            side = _PROBES[1][name == "TranslateX"]
            expected = linspace(0, spec.shift_share * side, bins)
            builder.require(np.allclose(others[name][0], expected), altered)
            choices.append(Choice(name, share=spec.shift_share))
            continue
        if name == "Solarize" and builder.version == 2:
            magnitudes = [255 * magnitude for magnitude in magnitudes]
        low, high = _LIMITS.get(name, (-1, 1) if name in ENHANCEMENTS else (-1e6, 1e6))
        builder.require(all(low <= magnitude <= high for magnitude in magnitudes), altered)
        choices.append(Choice(name, magnitudes))
    return choices


def _lower_policy(ours: Any, builder: Builder, policy: Any) -> None:
    is_v2, options = builder.version == 2, {}
    if ours is AutoAugment:
        options["pairs"] = (policy._policies if is_v2 else policy.policies) or ()
    elif ours is AugMix and hasattr(policy, "_PARAMETER_MAX"):
        options["bins"] = policy._PARAMETER_MAX
    space_of = functools.partial(read_space, builder, policy)
    settings = with_settings(policy, fill=policy._fill) if is_v2 else policy
    ours._lower(settings, builder, space_of, **options)


for _ours in RandAugment, TrivialAugmentWide, AutoAugment, AugMix:
    _names = (f"{module}.{_ours.__name__}" for module in ("torchvision.transforms.autoaugment", V2))
    lowers(*_names)(functools.partial(_lower_policy, _ours))
