"""What `weights.transforms()` gives in torchvision."""

import pytest
import torch
from helpers import difference_from_original, photograph, why_not_native
from policy_helpers import check_native
from torchvision import models
from torchvision.datasets import ImageFolder
from torchvision.transforms import _presets
from torchvision.transforms.v2.functional import pil_to_tensor, to_image

import fastloader

FOR_IMAGES = _presets.ImageClassification, _presets.SemanticSegmentation, _presets.ObjectDetection


def every_preset():
    weights = (w for name in models.list_models() for w in models.get_model_weights(name))
    presets = (w.transforms() for w in weights)
    return {repr(preset): preset for preset in presets if isinstance(preset, FOR_IMAGES)}.values()


def test_every_preset_gives_the_originals_values():
    presets = every_preset()
    assert {type(preset) for preset in presets} == set(FOR_IMAGES)
    for seed, preset in enumerate(presets):
        image = photograph(*[(90, 70), (61, 83)][seed % 2], seed)
        assert difference_from_original(preset, image) == 0, preset


@pytest.mark.parametrize("convert", [pil_to_tensor, to_image])
@pytest.mark.parametrize(
    "preset",
    [
        _presets.ImageClassification(crop_size=40, resize_size=48),
        _presets.ImageClassification(crop_size=60, resize_size=48, antialias=False),
        _presets.SemanticSegmentation(resize_size=50),
        _presets.SemanticSegmentation(resize_size=None),
        _presets.ObjectDetection(),
    ],
)
def test_tensors_are_within_a_level(preset, convert):
    one_level = 1.001 / 255 / 0.224
    assert difference_from_original(preset, convert(photograph(90, 70))) <= one_level


@pytest.mark.parametrize("weights", ["ResNet50_Weights.DEFAULT", "Swin_T_Weights.DEFAULT"])
def test_a_loader_gives_the_originals_batches(folder, weights):
    preset = models.get_weight(weights).transforms()
    dataset = ImageFolder(folder, preset)
    images = check_native(folder, preset, tolerance=0)
    assert torch.equal(images, torch.stack([dataset[i][0] for i in range(len(images))]))


@pytest.mark.parametrize(
    "preset", [_presets.SemanticSegmentation(resize_size=50), _presets.ObjectDetection()]
)
def test_presets_of_varying_size_are_native(folder, preset):
    dataset = ImageFolder(folder, preset)
    with fastloader.DataLoader(dataset) as loader:
        assert loader.explain().route == "native"
        assert loader.verify().max_difference == 0
        for index, (images, _) in enumerate(loader):
            assert torch.equal(images[0], dataset[index][0])


def test_they_take_only_an_image():
    transform = _presets.SemanticSegmentation(resize_size=50)
    assert "no mask or boxes" in why_not_native(transform, has_mask=True)
