"""Other libraries' releases: the minimums, and what happens outside the supported ones.

`make test-oldest` runs the real oldest releases. Here the installed ones are made to look older,
or to have lost a private name.
"""

import io
import pickle
import re

import datasets
import pytest
import timm
import torch
import torchvision
from helpers import ROOT, assert_same, photograph, run_python
from torch.utils import data
from torchvision import transforms as v1
from torchvision.transforms import v2

from fastloader import DataLoader, transforms
from fastloader._base.versions import MINIMUMS
from fastloader.datasets import Arrays, HuggingFace
from fastloader.transforms import _resize


def assert_runs_unchanged(dataset, reason, routes=("python",), **options):
    def epoch(loader):
        torch.manual_seed(0)
        return list(loader)

    loader = DataLoader(dataset, 4, **options)
    explanation = loader.explain()
    assert explanation.route in routes and re.search(reason, str(explanation))
    assert_same(epoch(loader), epoch(data.DataLoader(dataset, 4, **options)))


def test_the_manual_states_the_minimums_and_the_oldest_environments_pin_them():
    manual = (ROOT / "docs/installing.md").read_text()
    stated = dict(re.findall(r"^\| `([\w-]+)` \| ([\d.]+) \|", manual, re.MULTILINE))
    assert stated == MINIMUMS
    files = (ROOT / "tools/requirements").glob("oldest*.txt")
    pins = dict(re.findall(r"^([\w-]+)==([\d.]+)", "\n".join(f.read_text() for f in files), re.M))
    for library, minimum in MINIMUMS.items():
        assert f"{pins[library]}.".startswith(f"{minimum}."), library


def test_fastloader_can_be_imported_after_torchvision():
    """Release 0.20 brings a libjpeg that has the name of the system's and lacks its functions."""
    assert "'jpeg'" in run_python("import torchvision, fastloader; print(fastloader.features())")


@pytest.mark.parametrize("workers", [0, 1])
@pytest.mark.parametrize("library", [v1, v2])
def test_an_old_torchvision_runs_unchanged(folder, monkeypatch, library, workers):
    transform = library.Compose([library.RandomResizedCrop(16), library.PILToTensor()])
    dataset = torchvision.datasets.ImageFolder(folder, transform)
    monkeypatch.setattr(torchvision, "__version__", "0.16.2+cu121")
    assert_runs_unchanged(dataset, r"torchvision 0\.16\.2\S* is older", num_workers=workers)
    with pytest.raises(ValueError, match="upgrade torchvision"):
        iter(DataLoader(dataset, native=True))


@pytest.mark.parametrize("version", ["0.20.0a0+afc54f7.nv24", "0.100.0.dev2031", "1.0"])
def test_builds_of_a_supported_release_are_native(folder, monkeypatch, version):
    monkeypatch.setattr(torchvision, "__version__", version)
    dataset = torchvision.datasets.ImageFolder(folder, v1.ToTensor())
    assert DataLoader(dataset).explain().route == "native"


def test_an_old_timm_runs_unchanged(folder, monkeypatch):
    crop = timm.data.RandomResizedCropAndInterpolation(16)
    monkeypatch.setattr(timm, "__version__", "0.9.16")
    loader = DataLoader(torchvision.datasets.ImageFolder(folder, v1.Compose([crop, v1.ToTensor()])))
    assert "RandomResizedCropAndInterpolation: timm 0.9.16" in str(explanation := loader.explain())
    assert not re.search("in C: .*RandomResizedCropAnd", str(explanation))


def test_a_transform_whose_private_name_has_moved_runs_unchanged(folder):
    crop = v2.RandomResizedCrop(16)
    del crop._log_ratio
    dataset = torchvision.datasets.ImageFolder(folder, crop)
    assert re.search("torchvision .* differs .*_log_ratio", str(DataLoader(dataset).explain()))


def test_a_mixer_whose_private_name_has_moved_runs_unchanged(folder, monkeypatch):
    steps = [v2.Resize((8, 8)), v2.ToImage(), v2.ToDtype(torch.float32)]
    dataset = torchvision.datasets.ImageFolder(folder, v2.Compose(steps))
    loader = DataLoader(dataset, 4, batch_transform=v2.MixUp(num_classes=3))
    monkeypatch.delattr(v2._utils, "_find_labels_default_heuristic")
    assert re.search("thread that iterates: torchvision .* differs", str(loader.explain()))
    assert next(iter(loader))[1].shape == (4, 3)


@pytest.fixture
def table():
    file = io.BytesIO()
    photograph(20, 20).save(file, "JPEG")
    columns = {"image": [{"bytes": file.getvalue(), "path": None}] * 8}
    features = datasets.Features({"image": datasets.Image()})
    return datasets.Dataset.from_dict(columns, features).with_format("torch")


@pytest.mark.parametrize("workers", [0, 1])
def test_an_old_datasets_library_runs_unchanged(table, monkeypatch, workers):
    monkeypatch.setattr(datasets, "__version__", "2.18.0")
    assert_runs_unchanged(table, "datasets 2.18.0 is older", ("mixed",), num_workers=workers)
    with pytest.raises(ImportError, match="upgrade datasets"):
        HuggingFace(table)


def test_a_table_whose_private_name_has_moved_runs_unchanged(table):
    del table._fingerprint
    assert_runs_unchanged(table, "datasets .* differs .*_fingerprint", ("mixed",))
    with pytest.raises(ImportError, match="_fingerprint"):
        HuggingFace(table)


def test_an_old_library_that_is_not_used_costs_nothing(folder, monkeypatch):
    monkeypatch.setattr(datasets, "__version__", "2.18.0")
    dataset = torchvision.datasets.ImageFolder(folder, v1.ToTensor())
    assert DataLoader(dataset).explain().route == "native"


def tensor_images(transform):
    noise = torch.Generator().manual_seed(0)
    pixels = torch.randint(256, (8, 3, 90, 80), dtype=torch.uint8, generator=noise)
    return Arrays(pixels, torch.arange(8), transform=transform)


@pytest.mark.parametrize("name", ["Resize", "RandomResizedCrop"])
@pytest.mark.parametrize("library", [v1, v2])
def test_a_pickled_antialias_of_warn_means_what_torchvision_says(folder, library, name):
    """Release 0.16 has it as the default, and does not antialias tensors with it."""
    transform = pickle.loads(pickle.dumps(getattr(library, name)((20, 20), antialias="warn")))
    assert_runs_unchanged(tensor_images(transform), "antialias='warn'", ("python", "mixed"))
    on_pil = torchvision.datasets.ImageFolder(folder, v1.Compose([transform, v1.ToTensor()]))
    assert DataLoader(on_pil).explain().route == "native"
    assert DataLoader(on_pil).verify().max_difference == 0


@pytest.mark.parametrize("name", ["Resize", "RandomResizedCrop"])
def test_verify_notices_an_argument_that_was_misread(monkeypatch, name):
    resize = getattr(v1, name)((20, 20), antialias=False)
    loader = DataLoader(tensor_images(transforms.Compose([resize])))
    state = torch.get_rng_state()
    assert loader.verify().max_difference <= 1
    assert torch.equal(torch.get_rng_state(), state)

    style = _resize.resize_style
    monkeypatch.setattr(_resize, "resize_style", lambda at, mode, _: style(at, mode, True))
    assert loader.verify().max_difference > 20
