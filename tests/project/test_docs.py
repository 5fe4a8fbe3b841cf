"""The docs against the code."""

import ast
import inspect
import re
import shutil
from pathlib import Path

import pytest
from helpers import ROOT
from shard_files import example, record

import fastloader
from fastloader import transforms
from fastloader._cli import main
from fastloader.transforms._lowering import registered_classes
from fastloader.transforms._mixing import MIXERS

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]


def test_the_table_of_transforms_is_the_registry():
    page = (ROOT / "docs/transforms.md").read_text()
    expected = {}
    for name in sorted([*registered_classes(), *MIXERS]):
        title = name.rpartition(".")[2]
        if name.startswith(("timm.", "torch.")) or "._presets." in name:
            assert f"{title}`" in page
        elif title not in ("Lambda", "NativeTransform"):
            assert title in transforms.__all__
            version = "v2" if ".v2." in name else "v1"
            expected.setdefault(title, []).extend([version] * name.startswith("torchvision."))
    listed = {
        title: re.findall(r"v\d", versions)
        for versions, titles in re.findall(r"^\| (In v.*|No) \| (.*) \|$", page, re.MULTILINE)
        for title in re.findall(r"`(\w+)`", titles)
    }
    assert listed == expected


def test_every_option_is_in_the_reference():
    import torch

    stock = inspect.signature(torch.utils.data.DataLoader.__init__).parameters
    ours = inspect.signature(fastloader.DataLoader.__init__).parameters
    assert list(ours)[: len(stock)] == list(stock)
    page = (ROOT / "docs/reference.md").read_text()
    assert [name for name in list(ours)[len(stock) :] if f"\n| `{name}` |" not in page] == []


def prose_of(page):
    return re.sub(r"^```.*?^```$", "", page.read_text(), flags=re.MULTILINE | re.DOTALL)


def anchors_of(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"^#+ (.*)", prose_of(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links_of(page):
    links = re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose_of(page))
    return [(page.parent / file if file else page, anchor) for file, anchor in links]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    broken = [
        (file.name, anchor)
        for file, anchor in links_of(page)
        if not file.exists() or (anchor and anchor not in anchors_of(file))
    ]
    assert broken == []


def test_the_indexes_lead_to_every_page():
    indexes = [page for page in PAGES if page.name == "README.md"]
    linked = {file.resolve() for index in indexes for file, _ in links_of(index)}
    assert {page.resolve() for page in PAGES[1:]} - linked == set()


def test_the_code_names_only_pages_that_exist():
    files = [*ROOT.glob("fastloader/**/*.py"), *ROOT.glob("csrc/**/*.[ch]"), ROOT / "Makefile"]
    named = {name for file in files for name in re.findall(r"docs/[\w/-]+\.md", file.read_text())}
    assert named
    assert [name for name in named if not (ROOT / name).exists()] == []


def blocks_of(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```$", page.read_text(), re.MULTILINE | re.DOTALL)


@pytest.fixture
def readers_folder(folder, tmp_path, monkeypatch):
    """The files and names that the pages take for granted."""
    for split in "train", "val":
        shutil.copytree(folder, tmp_path / split)
    monkeypatch.chdir(tmp_path)
    Path("images").symlink_to("val")
    names = sorted(str(path.relative_to(folder)) for path in folder.glob("*/*"))
    Path("train.csv").write_text("".join(f"train/{name},{name[:3]}\n" for name in names))
    Path("val.txt").write_text("".join(f"{name} {name[:3]}\n" for name in names))
    Path("attributes.csv").write_text(f"file,smiling,glasses\ntrain/{names[0]},1,0\n")
    for shard, name in enumerate(names[:2]):
        features = {"image/encoded": (folder / name).read_bytes(), "image/class/label": 1}
        Path(f"train-{shard:05}-of-00002").write_bytes(record(example(**features)) * 2)
    transform = transforms.Compose([transforms.RandomResizedCrop(32), transforms.ToTensor()])
    return {"__name__": "page", "dataset": fastloader.datasets.ImageFolder("train", transform)}


# That page's code needs the environment without torch, where its own tests run it.
WITH_CODE = [p for p in PAGES if blocks_of(p, "python") and p.name != "tensorflow-and-jax.md"]


@pytest.mark.filterwarnings("ignore:.*worker")
@pytest.mark.parametrize("page", WITH_CODE, ids=lambda page: page.name)
def test_the_code_runs(page, readers_folder, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    for block in blocks_of(page, "sh"):
        if block.startswith("fastloader pack"):  # The page's code reads those shards.
            assert main(block.split()[1:]) == 0
    for number, block in enumerate(blocks_of(page, "python"), 1):
        code = compile(block, f"{page.name}, block {number}", "exec")
        exec(code, readers_folder)
        if "load_state_dict" in block:  # It resumes only once it has left a checkpoint.
            exec(code, readers_folder)


@pytest.mark.parametrize("page", [p for p in PAGES if blocks_of(p, "py")], ids=lambda p: p.name)
def test_code_that_needs_a_gpu_or_a_service_fits_the_signatures(page):
    known = {name: getattr(fastloader, name) for name in ("DataLoader", "Loader")}
    known |= {name: getattr(fastloader.datasets, name) for name in fastloader.datasets.__all__}
    for node in ast.walk(ast.parse("\n".join(blocks_of(page, "py")))):
        name = isinstance(node, ast.Call) and ast.unparse(node.func).rpartition(".")[2]
        if name in known:
            keywords = {keyword.arg: None for keyword in node.keywords if keyword.arg}
            inspect.signature(known[name].__init__).bind(None, *node.args, **keywords)
