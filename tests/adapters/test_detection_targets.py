"""v2's transforms give torchvision's own images, boxes, labels and draws on detection samples."""

import random

import pytest
import torch
from helpers import photograph
from programs import contents, outline
from tensor_calls import F32
from torchvision import tv_tensors
from torchvision.transforms import v2

from fastloader._adapters.hooks import hooked

IMAGES = [
    photograph(*size, mode=mode)
    for size in [(9, 7), (64, 48), (37, 71)]
    for mode in ("RGB", "RGB", "L")
]


def shifting(image, target):
    return image, {**target, "labels": target["labels"] + 1}


def transforms(rng):
    filters = v2.InterpolationMode
    steps = [
        v2.ToImage(),
        v2.RandomPhotometricDistort(),
        v2.ColorJitter(0.3, 0.3, 0.3, 0.1),
        v2.RandomZoomOut({tv_tensors.Image: (9, 99, 199), "others": 0}, (1, rng.choice([1.05, 3]))),
        v2.RandomIoUCrop(),
        v2.RandomHorizontalFlip(),
        v2.RandomVerticalFlip(),
        v2.RandomResizedCrop((21, 30), (0.5, 1)),
        v2.Resize(rng.choice([31, (20, 47)]), rng.choice([filters.BICUBIC, filters.NEAREST])),
        v2.ScaleJitter((40, 40), (0.5, 1.5)),
        v2.RandomShortestSize([20, 33], 50),
        v2.RandomResize(20, 40, antialias=True),
        v2.RandomCrop(20, pad_if_needed=True),
        v2.SanitizeBoundingBoxes(rng.choice([1, 3.5])),
        v2.SanitizeBoundingBoxes(min_area=30),
        v2.ToDtype(F32, scale=True),
        v2.ToDtype({tv_tensors.BoundingBoxes: F32, "others": None}),
        v2.Normalize([0.4, 0.5, 0.6], [0.3]),
        shifting,
    ]
    return [steps[0]] * rng.randint(0, 1) + rng.choices(steps, k=rng.randint(1, 7))


def target_for(rng, width, height):
    def span(side):
        edges = [0, side, -2, side + 3]
        return sorted(
            rng.choice(edges) if rng.random() < 0.3 else rng.uniform(0, side) for _ in "ab"
        )

    spans = [(span(width), span(height)) for _ in range(rng.choice([0, 1, 2, 5, 40]))]
    corners = torch.tensor([[x[0], y[0], x[1], y[1]] for x, y in spans]).reshape(-1, 4)
    corners = corners.to(rng.choice([F32, F32, torch.int64, torch.int32, torch.double]))
    kind = "XYXY" if rng.random() < 0.9 else "XYWH"
    boxes = tv_tensors.BoundingBoxes(corners, format=kind, canvas_size=(height, width))
    target = {"id": 7, "boxes": boxes, "labels": torch.arange(len(spans)), "area": torch.ones(2)}
    if rng.random() < 0.1:
        target["masks"] = tv_tensors.Mask(torch.eye(height, width).repeat(len(spans), 1, 1).byte())
    return target


def run(seed):
    rng = random.Random(seed)
    image = rng.choice(IMAGES).copy()
    compose, target = v2.Compose(transforms(rng)), target_for(rng, *image.size)
    torch.manual_seed(seed)
    try:
        image, changed = compose(image, target)
    except (TypeError, ValueError, RuntimeError, ZeroDivisionError) as error:
        seen = repr(error)
    else:
        values = [value for value in changed.values() if isinstance(value, torch.Tensor)]
        kept = [changed[key] is target[key] for key in target]
        seen = [contents(image), *map(contents, values), outline(vars(changed["boxes"])), kept]
    return seen, list(map(contents, target.values())), torch.rand(1).item()


@pytest.mark.parametrize("seeds", [range(start, start + 150) for start in (0, 150)])
def test_random_pipelines(seeds):
    expected = list(map(run, seeds))
    for seed, stock in zip(seeds, expected, strict=True):
        with hooked():
            assert run(seed) == stock, f"seed {seed}"


@pytest.mark.parametrize("dtype", [F32, torch.int64])
def test_the_recipe_of_ssd_is_drawn_in_c(dtype):
    steps = [
        v2.ToImage(),
        v2.RandomPhotometricDistort(),
        v2.RandomZoomOut(side_range=(1.5, 3)),
        v2.RandomIoUCrop(),
        v2.RandomHorizontalFlip(),
        v2.SanitizeBoundingBoxes(),
        v2.ToDtype(F32, scale=True),
    ]
    boxes = tv_tensors.BoundingBoxes(
        [[5, 5, 50, 40]], format="XYXY", canvas_size=(48, 64), dtype=dtype
    )
    with hooked() as report:
        v2.Compose(steps)(IMAGES[3], {"boxes": boxes, "labels": torch.ones(1)})
    assert all(report.in_c[type(step).__name__] == 1 for step in steps) and not report.forced
