"""References for the steps of csrc/ops/warp.c."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from typing import Any

from PIL import Image

from .._fill import replayed_fill
from .._interpolation import FILTERS, InterpolationMode, pillow_code
from .._replay import Step, always_replays, replays, through_pillow, torchvision_mode
from ._grid import unfused


def _numbers(step: Step, names: str) -> list[float]:
    return [step[name] for name in names.split()]


def _mode(step: Step) -> InterpolationMode:
    return InterpolationMode.NEAREST if step.on_mask else FILTERS[int(step["filter"])]


def _center(step: Step) -> Any:
    return _numbers(step, "center_x center_y") if step["has_center"] else None


def _torchvision_style(image: Any, step: Step) -> dict[str, Any]:
    fill = replayed_fill(image, step) if step["has_fill"] or step.on_mask else None
    return {"interpolation": torchvision_mode(_mode(step)), "fill": fill}


def _call(step: Step, function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    with contextlib.nullcontext() if step["fuses"] else unfused():
        return function(*args, **kwargs)


def _pillow_style(image: Image.Image, step: Step) -> dict[str, Any]:
    fill = step.ints("fill0 fill1 fill2")[: len(image.getbands())]
    return {"resample": pillow_code(_mode(step)), "fillcolor": tuple(fill)}


def _rotate_in_pillow(image: Image.Image, step: Step) -> Image.Image:
    style = _pillow_style(image, step)
    return image.rotate(step["angle"], expand=bool(step["expand"]), center=_center(step), **style)


@replays("rotate", without_torchvision=through_pillow(_rotate_in_pillow))
def _replay_rotate(image: Any, step: Step) -> Any:
    style = _torchvision_style(image, step)
    style.update(expand=bool(step["expand"]), center=_center(step))
    return _call(step, step.functional.rotate, image, step["angle"], **style)


@replays("affine")
def _replay_affine(image: Any, step: Step) -> Any:
    return _call(
        step,
        step.functional.affine,
        image,
        step["angle"],
        _numbers(step, "translate_x translate_y"),
        step["scale"],
        _numbers(step, "shear_x shear_y"),
        center=_center(step),
        **_torchvision_style(image, step),
    )


@always_replays("pillow_affine")
def _transform_in_pillow(image: Image.Image, step: Step) -> Image.Image:
    matrix = [step[name] for name in "abcdefgh" if name in step.args]
    method = Image.Transform.AFFINE if len(matrix) == 6 else Image.Transform.PERSPECTIVE
    return image.transform(image.size, method, matrix, **_pillow_style(image, step))


@replays("perspective", without_torchvision=through_pillow(_transform_in_pillow))
def _replay_perspective(image: Any, step: Step) -> Any:
    coefficients = _numbers(step, "a b c d e f g h")
    if not step.on_tensor:
        return _transform_in_pillow(image, step)
    style = _torchvision_style(image, step)
    if step.version == 2:
        style["coefficients"] = coefficients
        return _call(step, step.functional.perspective, image, None, None, **style)
    # v1's public function takes only corners.
    arguments = image, coefficients, _mode(step).value, style["fill"]
    return _call(step, step.functional.F_t.perspective, *arguments)
