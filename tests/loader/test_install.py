"""Scripts and libraries that build their own loader, or hold transforms in their own way."""

import os
import subprocess
import sys
import tarfile

import user_datasets as user
from helpers import ROOT, assert_same, run_python, seed_all
from torch.utils import data

import fastloader


def test_install_reaches_timm(folder):
    script = """
        import sys, torch, fastloader
        early = torch.utils.data.DataLoader(range(3))
        stock = type(early)
        fastloader.install()
        assert isinstance(early, torch.utils.data.DataLoader)
        assert issubclass(stock, torch.utils.data.DataLoader)
        torch.utils.data.DataLoader(range(3)).errors = 0
        import timm.data

        def batches(multi_epochs):
            torch.manual_seed(0)
            dataset = timm.data.create_dataset("", sys.argv[1])
            loader = timm.data.create_loader(
                dataset, 32, 8, is_training=True, num_workers=2, use_prefetcher=False,
                use_multi_epochs_loader=multi_epochs)
            return loader, torch.cat([images for images, _ in loader])

        loader, ours = batches(False)
        print(loader.explain().route, len(batches(True)[1]))
        torch.utils.data.DataLoader = stock
        print(torch.equal(ours, batches(False)[1]))
    """
    assert run_python(script, folder).split() == ["mixed", "24", "True"]


def command(*arguments):
    return subprocess.run(
        [sys.executable, "-m", "fastloader", "run", *map(str, arguments)],
        cwd=ROOT,
        capture_output=True,
        text=True,
    )


def test_run_is_python_with_our_loader(tmp_path):
    (tmp_path / "neighbour.py").write_text("NAME = 'next door'")
    (tmp_path / "train.py").write_text(
        "import sys, neighbour\n"
        "assert 'torch' not in sys.modules\n"
        "from torch.utils.data import DataLoader\n"
        "print(__name__, sys.argv[1:], neighbour.NAME, DataLoader.__module__.split('.')[0])\n"
        "open('no such file')\n"
    )
    done = command(tmp_path / "train.py", "--help", "-m", 3)
    assert done.stdout == "__main__ ['--help', '-m', '3'] next door fastloader\n"
    assert done.returncode == 1 and "line 5" in done.stderr


def test_run_gives_a_script_its_usual_surroundings(tmp_path):
    (tmp_path / "train.py").write_text(
        "import atexit, pickle\n"
        "from fastloader import DataLoader\n"
        "import torch\n"
        "class State: pass\n"
        "atexit.register(lambda: print(bool(pickle.dumps(State()))))\n"
        "print(__file__, torch.utils.data.DataLoader is DataLoader)\n"
    )
    done = command(os.path.relpath(tmp_path / "train.py", ROOT))
    assert done.stdout.split() == [str(tmp_path / "train.py"), "True", "True"], done.stderr


def test_run_takes_modules_and_explains_mistakes():
    assert command("-m", "base64", "-h").stdout.startswith("usage")
    missing = command("nothing.py")
    assert (missing.returncode, missing.stderr.count("\n")) == (2, 1)
    assert "nothing.py" in missing.stderr


def assert_mixed_and_equal(dataset):
    results = []
    for kind in fastloader.DataLoader, data.DataLoader:
        seed_all(0)
        results.append(list(kind(dataset, 4, num_workers=1)))
    assert_same(*results)
    assert len(results[0]) == 6
    reasons = fastloader.DataLoader(dataset, num_workers=1).explain().reasons
    assert any(line.startswith("in C: ") and "RandomResizedCrop" in line for line in reasons)


def test_hugging_face_with_transform(folder):
    import datasets

    paths, transform = [str(path) for path in sorted(folder.glob("*/*"))], user.training()
    table = datasets.Dataset.from_dict({"image": paths}).cast_column("image", datasets.Image())
    assert_mixed_and_equal(
        table.with_transform(
            lambda rows: {"x": [transform(i.convert("RGB")) for i in rows["image"]]}
        )
    )


def test_webdataset_map_tuple(folder, tmp_path):
    import webdataset

    with tarfile.open(tmp_path / "shard.tar", "w") as shard:
        for path in sorted(folder.glob("*/*")):
            shard.add(path, path.name)
    source = webdataset.WebDataset(str(tmp_path / "shard.tar"), shardshuffle=False)
    assert_mixed_and_equal(source.decode("pil").to_tuple("jpg").map_tuple(user.training()))
