"""Follows how torchvision rounds a warp's sampling positions, and registers its references.

The positions come from a matrix product. Some BLAS kernels fuse a multiplication with an addition
in it, which now and then takes a pixel from a neighbour.
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable
from typing import Any

from ...transforms._fill import replayed_fill
from ...transforms._lowering import Family
from ...transforms._replay import Step, replays, torchvision_mode
from ...transforms._warps._style import FUSES, step_center, step_mode, transform_in_pillow


@functools.cache
def torch_fuses() -> bool:
    """Whether torch's BLAS fuses. Our classes never do, so that they are alike on all machines."""
    import torch

    factor = 1 + 2**-12  # Its square needs one bit more than a float32 has.
    with torch.autocast("cpu", enabled=False):
        points, rows = (
            torch.tensor([[row] * count], dtype=torch.float32, device="cpu")
            for row, count in (([-1, factor, 1], 256), ([1, factor, 0], 2))
        )
        return bool(points.bmm(rows.transpose(1, 2)).eq(factor**2 - 1).all())


def unfused() -> contextlib.AbstractContextManager[Any]:
    """Makes torchvision round on this thread as it does where its BLAS does not fuse."""
    import torch

    class Unfused(torch.overrides.TorchFunctionMode):
        def __torch_function__(
            self, func: Any, types: Any, args: Any = (), kwargs: Any = None
        ) -> Any:
            if func is not torch.Tensor.bmm:
                return func(*args, **kwargs or {})
            points, matrix = args
            return sum(points[..., k, None] * matrix[:, None, k] for k in range(points.shape[-1]))

    return Unfused() if torch_fuses() else contextlib.nullcontext()


FUSES[Family.V1] = FUSES[Family.V2] = torch_fuses


def _torchvision_style(image: Any, step: Step) -> dict[str, Any]:
    fill = replayed_fill(image, step) if step["has_fill"] or step.on_mask else None
    return {"interpolation": torchvision_mode(step_mode(step)), "fill": fill}


def _call(step: Step, function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    with contextlib.nullcontext() if step["fuses"] else unfused():
        return function(*args, **kwargs)


@replays("rotate")
def _replay_rotate(image: Any, step: Step) -> Any:
    style = _torchvision_style(image, step)
    style.update(expand=bool(step["expand"]), center=step_center(step))
    return _call(step, step.functional.rotate, image, step["angle"], **style)


@replays("affine")
def _replay_affine(image: Any, step: Step) -> Any:
    return _call(
        step,
        step.functional.affine,
        image,
        step["angle"],
        step.floats("translate_x translate_y"),
        step["scale"],
        step.floats("shear_x shear_y"),
        center=step_center(step),
        **_torchvision_style(image, step),
    )


@replays("perspective")
def _replay_perspective(image: Any, step: Step) -> Any:
    coefficients = step.floats("a b c d e f g h")
    if not step.on_tensor:
        return transform_in_pillow(image, step)
    style = _torchvision_style(image, step)
    if step.version == 2:
        style["coefficients"] = coefficients
        return _call(step, step.functional.perspective, image, None, None, **style)
    # v1's public function takes only corners.
    arguments = image, coefficients, step_mode(step).value, style["fill"]
    return _call(step, step.functional.F_t.perspective, *arguments)
