"""The benchmark's pipelines give torch's batches, and their images go through C."""

import dataclasses
import importlib.util

import pytest
import torch

import fastloader
from benchmarks.workloads.material import Material
from benchmarks.workloads.measuring import WORKLOADS, first_epoch


@pytest.fixture(scope="module")
def material(folder, tmp_path_factory):
    return Material.of(folder, tmp_path_factory.mktemp("material"), at_most=8)


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("name", [name for name in WORKLOADS if WORKLOADS[name].workers])
def test_a_workload_gives_torchs_batches(material, name, workers):
    workload = dataclasses.replace(WORKLOADS[name], workers=workers)
    for module in workload.needs:
        if importlib.util.find_spec(module) is None:
            pytest.skip(f"{module} is not installed")
    expected = first_epoch(torch.utils.data.DataLoader, workload, material)[1]
    loader, found = first_epoch(fastloader.DataLoader, workload, material)
    with loader:
        assert found == expected != []
        if workers:
            explanation = loader.explain()
            assert ("- in C: " in str(explanation)) == workload.has_images, explanation
