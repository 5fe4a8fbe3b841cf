import numpy as np
import pytest
import torch
import torchvision.transforms as v1
from distributions import drawn_steps, same_distribution, values_of
from helpers import MEAN, STD, photograph, random_annotations, target_differences
from PIL import Image
from sample_files import write_segmentation
from torchvision import tv_tensors
from torchvision.transforms import v2

import fastloader
from fastloader import transforms as ours
from fastloader.datasets import ImageList

FILL = {tv_tensors.Mask: 255, "others": (9, 80, 200)}
GEOMETRY = {
    "resize": lambda T: T.Resize((37, 91)),
    "short side": lambda T: T.Resize(50, "bicubic"),
    "exact nearest": lambda T: T.Resize(41, "nearest-exact"),
    "resized crop": lambda T: T.RandomResizedCrop(48),
    "centre": lambda T: T.CenterCrop((19, 16)),
    "crop": lambda T: T.RandomCrop(70, pad_if_needed=True, fill=FILL),
    "negative fill": lambda T: T.Pad((3, 1, 0, 7), fill={tv_tensors.Mask: -1, "others": 0}),
    "flips": lambda T: T.Compose([T.RandomHorizontalFlip(), T.RandomVerticalFlip()]),
    "jitter": lambda T: T.ScaleJitter((120, 90), (0.3, 2)),
    "random resize": lambda T: T.RandomResize(20, 90),
    "shortest size": lambda T: T.RandomShortestSize([30, 55, 80], 100),
    "ssd": lambda T: T.Compose(
        [
            T.RandomZoomOut(FILL),
            T.RandomIoUCrop(),
            T.RandomHorizontalFlip(),
            T.ClampBoundingBoxes(),
            T.SanitizeBoundingBoxes(3, 40),
        ]
    ),
}


@pytest.mark.parametrize("name", GEOMETRY)
@pytest.mark.parametrize("library", [v2, ours])
@pytest.mark.parametrize("on_tensor", [False, True])
def test_one_draw_moves_image_mask_and_boxes_as_torchvision_does(name, library, on_tensor):
    for seed in range(25):
        width, height = map(int, np.random.default_rng(seed).integers(20, 140, 2))
        image = photograph(width, height, seed)
        differences = target_differences(
            GEOMETRY[name](library),
            v2.ToImage()(image) if on_tensor else image,
            *random_annotations(width, height, seed),
            seed=seed,
            original=GEOMETRY[name](v2),
        )
        assert differences == {"image": 0, "mask": 0, "boxes": 0, "labels": 0}


def test_boxes_stay_on_their_pixels_when_a_centre_crop_pads(tmp_path):
    """torchvision's own boxes are one pixel off its image here."""
    mask = np.zeros((5, 5), np.uint8)
    mask[1:3, 1:3] = 1
    Image.fromarray(mask).save(path := tmp_path / "mask.png")
    dataset = ImageList([path], masks=[path], boxes=[[[1, 1, 3, 3]]], transform=ours.CenterCrop(8))
    ((_, (target,)),) = fastloader.Loader(dataset, native=True)
    left, top, right, bottom = map(int, target["boxes"][0])
    assert target["mask"][top:bottom, left:right].sum() == 4


@pytest.fixture(scope="module")
def annotated(tmp_path_factory):
    root, columns = tmp_path_factory.mktemp("annotated"), ([], [], [], [])
    for i in range(8):
        width, height = 80 + 7 * i, 90 - 3 * i
        mask, boxes, labels = random_annotations(width, height, i, box_count=i % 4)
        photograph(width, height, i).save(root / f"{i}.jpg")
        palette = Image.fromarray(mask[:, :, 0]).convert("P")
        palette.putpalette(np.random.default_rng(0).bytes(768))
        palette.save(root / f"{i}.png")
        for column, value in zip(
            columns, (root / f"{i}.jpg", root / f"{i}.png", boxes, labels + 1), strict=True
        ):
            column.append(value)
    return columns


def to_float(T):
    return [T.ToImage(), T.ToDtype(torch.float32, scale=True), T.Normalize(MEAN, STD)]


@pytest.mark.parametrize("library", [v1, v2, ours])
def test_segmentation_batches_are_stacked(annotated, library):
    paths, masks, _, _ = annotated
    tail = [v1.ToTensor()] if library is v1 else to_float(library)
    transform = library.Compose(
        [library.RandomResizedCrop(32), library.RandomHorizontalFlip(), *tail]
    )
    dataset = ImageList(paths, range(8), masks=masks, transform=transform)
    loader = fastloader.DataLoader(dataset, 4, num_workers=2, native=True)
    for images, masks, labels in (
        next(iter(loader)),
        torch.utils.data.default_collate([dataset[i] for i in range(4)]),
    ):
        assert images.shape == (4, 3, 32, 32)
        assert (masks.shape, masks.dtype) == ((4, 32, 32), torch.int64)
        assert labels.tolist() == [0, 1, 2, 3]
    assert loader.verify().max_difference == 0


@pytest.mark.parametrize("native", [True, False])
@pytest.mark.parametrize("kind", [fastloader.DataLoader, fastloader.Loader])
def test_detection_batches_are_lists_that_equal_torchvision(annotated, native, kind):
    paths, masks, boxes, labels = annotated
    transform = v2.Compose(
        [v2.CenterCrop(60), v2.Resize(70), v2.SanitizeBoundingBoxes(), *to_float(v2)]
    )
    dataset = ImageList(paths, labels, masks=masks, boxes=boxes, transform=transform)
    images, targets = next(iter(kind(dataset, 8, native=native)))
    assert 0 < sum(len(target["boxes"]) for target in targets) < sum(map(len, boxes))
    for i, (image, target) in enumerate(zip(images, targets, strict=True)):
        expected_image, expected = dataset[i]
        assert np.array_equal(image, expected_image)
        assert target.keys() == expected.keys() == {"boxes", "labels", "mask"}
        assert all(np.array_equal(target[name], expected[name]) for name in expected)


@pytest.mark.parametrize("native", [True, False])
def test_images_of_different_sizes_come_as_lists(annotated, native):
    paths, masks, _, _ = annotated
    dataset = ImageList(paths, masks=masks, transform=v2.ToImage())
    images, masks = next(iter(fastloader.DataLoader(dataset, 3, native=native)))
    assert [tuple(mask.shape) for mask in masks] == [(90, 80), (87, 87), (84, 94)]
    assert all(
        torch.equal(images[i], dataset[i][0]) and torch.equal(masks[i], dataset[i][1])
        for i in range(3)
    )


def test_verify_covers_masks_and_boxes(annotated, monkeypatch):
    paths, masks, boxes, labels = annotated
    dataset = ImageList(paths, labels, masks=masks, boxes=boxes, transform=GEOMETRY["ssd"](ours))
    loader = fastloader.Loader(dataset, 2)
    assert loader.verify(32).max_difference == 0
    monkeypatch.setattr(
        v2.functional,
        "hflip",
        lambda x: (
            x if isinstance(x, tv_tensors.BoundingBoxes) else v2.functional.horizontal_flip(x)
        ),
    )
    assert loader.verify(32).max_difference > 1


def test_palette_and_npy_masks_keep_their_numbers(tmp_path):
    image, *masks = write_segmentation(tmp_path)
    loader = fastloader.Loader(ImageList([image] * 2, masks=masks, transform=ours.Resize(200)), 2)
    _, (palette, npy) = next(iter(loader))
    assert np.unique(palette).tolist() == [0, 5, 15, 255]
    assert np.array_equal(np.where(palette == 255, -1, palette), npy)


@pytest.mark.parametrize("native", [True, False])
def test_bad_masks_are_named(annotated, native):
    paths, masks, _, _ = annotated
    with pytest.raises(ValueError, match="the image is 80x90, but its mask is 87x87"):
        next(iter(fastloader.Loader(ImageList(paths[:1], masks=masks[1:2]), native=native)))
    with pytest.raises(ValueError, match=r"1\.jpg: a mask holds one integer a pixel"):
        next(iter(fastloader.Loader(ImageList(paths[:1], masks=paths[1:2]), native=native)))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"masks": []}, "1 paths but 0 masks"),
        ({"boxes": [[1, 2, 3, 4]]}, r"boxes\[0\] must be a list of"),
        ({"boxes": [[[1, 2, 3, 4]]], "labels": [[1, 2]]}, "each of the image's 1 boxes"),
    ],
)
def test_wrong_annotations_raise_at_construction(arguments, message):
    with pytest.raises(ValueError, match=message):
        ImageList(["a.jpg"], **arguments)


def test_a_crop_that_cannot_exist_raises_instead_of_hanging(annotated):
    transform = ours.RandomIoUCrop(sampler_options=[0.5])
    with pytest.raises(ValueError, match=r"0\.jpg: RandomIoUCrop found no crop"):
        next(iter(fastloader.Loader(ImageList(annotated[0][:1], boxes=[[]], transform=transform))))


@pytest.mark.parametrize(
    ("name", "right", "wrong", "step", "argument", "reference"),
    [
        (
            "ScaleJitter",
            ((99, 99), (0.5, 2)),
            ((99, 99), (0.5, 1.8)),
            "resize",
            "width",
            lambda p: p["size"][1],
        ),
        ("RandomResize", (50, 150), (50, 130), "resize", "height", lambda p: p["size"][0]),
        (
            "RandomShortestSize",
            ([50, 90],),
            ([50, 90, 90],),
            "resize",
            "height",
            lambda p: p["size"][0],
        ),
        ("RandomZoomOut", (0, (1, 4), 1), (0, (1, 3), 1), "pad", "left", lambda p: p["padding"][0]),
        ("RandomIoUCrop", (0.3,), (0.6,), "crop", "width", lambda p: p.get("width", 200)),
    ],
)
def test_distributions(name, right, wrong, step, argument, reference):
    _, boxes, _ = random_annotations(200, 150)
    sample = [
        photograph(200, 150),
        tv_tensors.BoundingBoxes(boxes, format="XYXY", canvas_size=(150, 200)),
    ]
    torch.manual_seed(0)
    original = getattr(v2, name)(*right)
    expected = [
        reference(original.make_params(sample))
        for _ in range(300 if name == "RandomIoUCrop" else 2000)
    ]

    def drawn(arguments):
        steps = drawn_steps(getattr(ours, name)(*arguments), boxes=boxes)
        return values_of(steps, step, argument, 0 if step == "pad" else 200)

    assert same_distribution(drawn(right), expected)
    assert not same_distribution(drawn(wrong), expected)
