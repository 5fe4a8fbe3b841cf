"""How torchvision rounds the positions from which it samples a tensor.

They come from a matrix product. Some BLAS kernels fuse a multiplication with an addition in it,
which takes a rare pixel from a neighbour.
"""

from __future__ import annotations

import contextlib
import functools
from typing import Any


@functools.cache
def torch_fuses() -> bool:
    """torchvision's classes follow this. Ours never fuse, so that they are alike everywhere."""
    import torch

    factor = 1 + 2**-12  # its square needs one bit more than a float32 has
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
