"""Hugging Face's image processors give their own values, with the work done in C."""

import functools
import io

import datasets
import numpy as np
import pytest
import torch
import transformers
from helpers import photograph
from PIL import Image
from programs import is_deferred
from torch.utils import data

import fastloader
from fastloader._adapters.hooks import hooked
from fastloader._adapters.torch.images import images_of

FAMILIES = "ViT", "CLIP", "Siglip", "ConvNext", "Segformer", "Detr", "Blip", "Bit", "MobileViT"
HAS_BACKENDS = hasattr(transformers, "ViTImageProcessorPil")


@functools.cache
def encoded(seed, mode):
    file = io.BytesIO()
    photograph(90 + seed // 2 * 31, 120, seed, mode).save(file, "PNG" if "A" in mode else "JPEG")
    return file.getvalue()


def files(*modes):
    return [encoded(seed, mode) for seed, mode in enumerate(modes)]


def process(processor, modes, convert=True):
    images = [Image.open(io.BytesIO(file)) for file in files(*modes)]
    images = [image.convert("RGB") if convert else image for image in images]
    return processor(images, return_tensors="pt")


def assert_equal(found, expected):
    assert found.keys() == expected.keys()
    for key, ours in found.items():
        assert torch.equal(ours, expected[key])
        assert (type(ours), ours.stride()) == (torch.Tensor, expected[key].stride())


@pytest.mark.parametrize("backend", ["", "Pil"] if HAS_BACKENDS else [""])
@pytest.mark.parametrize("family", FAMILIES)
def test_a_processor_gives_its_own_values(family, backend):
    processor = getattr(transformers, f"{family}ImageProcessor{backend}")()
    modes = "RGB", "RGB", "L", "CMYK", "RGB"
    expected = process(processor, modes)
    with hooked(settle=True) as report:
        found = process(processor, modes)
    assert_equal(found, expected)
    assert any(call.startswith("transformers'") for call in report.in_c)
    if HAS_BACKENDS and not backend and family not in ("Detr", "MobileViT"):
        assert not report.forced


@pytest.mark.parametrize("grouping", [{}, {"disable_grouping": False}] if HAS_BACKENDS else [{}])
def test_a_processor_converts_other_modes_itself(grouping):
    processor = transformers.CLIPImageProcessor(**grouping)
    modes = "RGB", "L", "RGBA", "CMYK", "RGB"
    expected = process(processor, modes, convert=False)
    with hooked(settle=True):
        found = process(processor, modes, convert=False)
    assert_equal(found, expected)


@pytest.mark.parametrize("axes", [(0, 1, 2), (2, 0, 1), (1, 0, 2)])
@pytest.mark.parametrize("channels", ["channels_first", "channels_last"])
def test_arrays_keep_their_order_in_memory(axes, channels):
    def run():
        functions = transformers.image_transforms
        pixels = np.array(photograph(9, 7)).transpose(axes).copy().transpose(np.argsort(axes))[1:]
        pixels = pixels.transpose(2, 0, 1) if channels == "channels_first" else pixels
        scaled = functions.rescale(pixels, 1 / 255, input_data_format=channels)
        return scaled, functions.normalize(scaled, [0.1, 0.2, 0.3], [0.3] * 3, None, channels)

    expected = run()
    with hooked() as report:
        found = run()
    assert report.in_c["transformers' rescale"] == report.in_c["transformers' normalize"] == 1
    for ours, theirs in zip(found, expected, strict=True):
        assert (ours.strides, ours.tobytes()) == (theirs.strides, theirs.tobytes())


def processed_table():
    processor = transformers.ViTImageProcessor()
    column = [{"bytes": file, "path": None} for file in files(*["RGB"] * 4)]
    table = datasets.Dataset.from_dict({"image": column}, datasets.Features(image=datasets.Image()))
    return table.with_transform(lambda rows: processor(rows["image"], return_tensors="pt"))


def collate(rows):
    return {"pixel_values": torch.stack([row["pixel_values"] for row in rows])}


@pytest.mark.skipif(not HAS_BACKENDS, reason="older processors go through NumPy")
def test_a_file_in_a_table_is_not_decoded_before_the_batch():
    table = processed_table()
    with hooked() as report:
        pixels = collate(table.__getitems__([0, 1, 2]))["pixel_values"]
        steps = [trace.steps() for trace in images_of(pixels).traces]
    assert not report.forced and not report.declined
    assert len(steps) == 3 and all("resize" in names for names in steps)
    with hooked():
        assert is_deferred(table.with_format(None)[0]["image"])


@pytest.mark.parametrize("workers", [0, 1])
def test_rows_of_with_transform_are_stacked_again(workers):
    table = processed_table()
    ours, theirs = (
        kind(table, 3, num_workers=workers, collate_fn=collate)
        for kind in (fastloader.DataLoader, data.DataLoader)
    )
    for found, expected in zip(ours, theirs, strict=True):
        assert_equal(found, expected)
