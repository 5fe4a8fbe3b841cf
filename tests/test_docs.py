"""The docs against the code."""

import inspect
import re

import pytest
from helpers import ROOT

import fastloader
from fastloader import transforms
from fastloader.transforms._lowering import registered_classes
from fastloader.transforms._mixing import _KINDS

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def test_the_table_of_transforms_is_the_registry():
    page = (ROOT / "docs/transforms.md").read_text()
    expected = {}
    for name in sorted([*registered_classes(), *_KINDS]):
        title = name.rpartition(".")[2]
        if name.startswith(("timm.", "torch.")) or "._presets." in name:
            assert f"{title}`" in page
        elif title not in ("Lambda", "NativeTransform"):
            assert title in transforms.__all__
            version = "v2" if ".v2." in name else "v1"
            expected.setdefault(title, []).extend([version] * name.startswith("torchvision."))
    rows = re.findall(r"^\| `(\w+)` \|([v12, ]*)\|", page, re.MULTILINE)
    assert {title: re.findall(r"v\d", versions) for title, versions in rows} == expected


def test_every_option_is_in_the_reference():
    import torch

    stock = inspect.signature(torch.utils.data.DataLoader.__init__).parameters
    ours = inspect.signature(fastloader.DataLoader.__init__).parameters
    assert list(ours)[: len(stock)] == list(stock)
    page = (ROOT / "docs/reference.md").read_text()
    assert [name for name in list(ours)[len(stock) :] if f"\n| `{name}` |" not in page] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!http)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
