"""`bench` and `preview` on a user's script, and the lines of `run`. No speed is judged here.

Each import of torch takes seconds. So a script tries several things at once, and those that need
no torch use `fastloader.Loader`.
"""

import json
import os
import signal
import subprocess
import sys
import tempfile
import textwrap
import time
from pathlib import Path

import numpy as np
import pytest
from command_helpers import refusal, run, run_json
from PIL import Image

from fastloader._cli.scripts.digests import differences, digests_of, unreadable_parts

QUICK = ("--seconds", 0)
TORCH = "import torch\nfrom torch.utils.data import DataLoader, IterableDataset\n"
ENDLESS_LOOP = """
    import atexit, signal
    def save(*_):
        open("checkpoint", "w").close()
    atexit.register(save)
    signal.signal(signal.SIGTERM, save)
    while True:
        try:
            for batch in loader:
                save()
        except BaseException:
            save()
        finally:
            save()
"""


@pytest.fixture(autouse=True)
def _in_own_folder(tmp_path, monkeypatch):
    """Also fails a test whose script has trained, or has left a process or a temporary folder."""
    monkeypatch.chdir(tmp_path)
    Path("elsewhere").mkdir()
    # torch's workers put a socket in TMPDIR, and `tmp_path` can be too long for its name.
    with tempfile.TemporaryDirectory() as temporary:
        monkeypatch.setenv("TMPDIR", temporary)
        monkeypatch.setattr("tempfile.tempdir", None)
        yield
        folders = list(Path(temporary).glob("fastloader-*"))
    left = processes_in(tmp_path)
    for pid in left:
        os.kill(pid, signal.SIGKILL)
    assert left == []
    assert not Path("checkpoint").exists()
    assert folders == []


def processes_in(folder):
    """Those that a test has started have its folder as their working directory."""
    working = {int(p.name): os.path.realpath(p / "cwd") for p in processes_of_this_user()}
    return [pid for pid, path in working.items() if path == str(folder) and pid != os.getpid()]


def processes_of_this_user():
    return (p for p in Path("/proc").glob("[0-9]*") if os.access(p / "cwd", os.R_OK))


def script(*parts, name="train.py"):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text("".join(map(textwrap.dedent, parts)))
    return name


def bench(*source, status=0):
    result = run("bench", *QUICK, "--json", *source)
    assert result.status == status, result.err
    return json.loads(result.out)


def start(*arguments, **settings):
    command = [sys.executable, "-m", "fastloader", *map(str, arguments)]
    return subprocess.Popen(command, **settings)


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_a_usual_script_runs_once_and_only_up_to_its_first_batch(folder, capfd):
    script(
        """
        import random
        from PIL import Image
        from torchvision import transforms as T

        class Photos:
            def __init__(self, paths):
                self.paths, self.own = paths, random.Random()
                self.transform = T.Compose([T.RandomResizedCrop(32), T.ToTensor()])
            def __len__(self):
                return len(self.paths)
            def __getitem__(self, i):
                image = self.transform(Image.open(self.paths[i]).convert("RGB"))
                return {"image": image, "noise": self.own.random() + random.random()}
        """,
        name="code/photos.py",
    )
    train = script(
        TORCH,
        """
        import argparse, glob, os
        from photos import Photos

        def main():
            parser = argparse.ArgumentParser()
            parser.add_argument("data")
            parser.add_argument("--workers", type=int)
            parser.add_argument("--batch-size", type=int)
            given = parser.parse_args()
            os.mkdir("logs")
            print("starting")
            torch.optim.SGD([torch.zeros(1, requires_grad=True)]).step()
            dataset = Photos(sorted(glob.glob(given.data + "/*/*")))
            iter(DataLoader(range(5)))
            return DataLoader(dataset, given.batch_size, True, num_workers=given.workers)

        if __name__ == "__main__":
            loader = main()
        """,
        f"if __name__ == '__main__':{ENDLESS_LOOP}",
        name="code/train.py",
    )
    result = run("bench", *QUICK, train, folder, "--workers", 2, "--batch-size", 5)
    assert result.status == 0, result.err
    for text in (
        "code/train.py: Photos (24 samples, batch_size=5, num_workers=2), read at train.py:",
        "first visit",
        "later visits",
        "whole epochs of 5 batches",
        "The batches are the same, bit for bit (5 compared",
        "mixed route",
    ):
        assert text in result.out
    printed = capfd.readouterr()
    assert (printed.out, printed.err.count("starting")) == ("", 1)


def test_each_side_is_what_it_says_and_reads_the_same_samples():
    """The dataset tells who runs it, which also makes the batches differ."""
    train = script(
        TORCH,
        """
        import random, traceback

        class Moving(torch.utils.data.Sampler):
            epoch_seed = 0
            def __iter__(self):
                self.epoch_seed += 1
                return iter(random.Random(self.epoch_seed).sample(range(1000), 1000))

        class Telling:
            def __len__(self):
                return 1000
            def __getitem__(self, i):
                is_ours = any("_execute" in frame.filename for frame in traceback.extract_stack())
                with open("reads", "a") as file:
                    print(is_ours, i, file=file)
                torch.ones(1 << 17).sum()
                return i, is_ours

        torch.set_num_threads(2)
        torch.ones(1 << 17).sum()  # A careless fork would now hang in OpenMP.
        loader = DataLoader(Telling(), 2, sampler=Moving())
        """,
        ENDLESS_LOOP,
    )
    result = bench(train, status=1)
    assert result["comparison"]["verdict"] == "different"
    assert result["comparison"]["differences"] == [
        "in batch 1, batch[1] has other values than torch's"
    ]
    assert (result["batches"], result["whole_epochs"]) == (8, False)
    for rates in result["first_visit"], result["later"]:
        assert rates["ratio"] == pytest.approx(rates["fastloader"] / rates["torch"])
    reads = [line.split() for line in Path("reads").read_text().splitlines()]
    passes = [reads[end - 16 : end or None] for end in range(-48, 1, 16)]
    assert [{side for side, _ in each} for each in passes] == [{"False"}] * 2 + [{"True"}] * 2
    assert len({tuple(key for _, key in each) for each in passes}) == 1


def test_a_one_shot_dataset_that_torch_does_not_repeat():
    train = script(
        TORCH,
        """
        import os

        class Once(IterableDataset):
            values = iter(range(7))
            def __iter__(self):
                return ((i, os.urandom(8).hex()) for i in self.values)

        loader = DataLoader(Once(), 2)
        """,
        ENDLESS_LOOP,
    )
    result = run("bench", *QUICK, train)
    assert result.status == 0, result.err
    assert "all else is the same (4 compared" in result.out
    assert "torch does not repeat itself in batch[1][0], batch[1][1]\n" in result.out
    assert "first visit" in result.out and "There are no later visits" in result.out


def test_a_subclass_that_keeps_its_iterator_with_spawned_workers():
    data = script(
        TORCH,
        """
        class Noise:
            def __len__(self):
                return 6
            def __getitem__(self, i):
                return torch.rand(2) + i

        class Repeat:
            def __init__(self, sampler):
                self.sampler = sampler
            def __iter__(self):
                while True:
                    yield from self.sampler

        class Endless(DataLoader):
            def __init__(self, *arguments, **options):
                super().__init__(*arguments, **options)
                object.__setattr__(self, "batch_sampler", Repeat(self.batch_sampler))
                self.iterator = super().__iter__()
            def __len__(self):
                return len(self.batch_sampler.sampler)
            def __iter__(self):
                for _ in range(len(self)):
                    yield next(self.iterator)

        def loaders():
            mean = next(iter(DataLoader(Noise(), 6))).mean()
            return Endless(Noise(), 2, True, num_workers=1, multiprocessing_context="spawn"), None

        if __name__ == "__main__":
            open("checkpoint", "w")
        """,
    )
    result = bench(f"{data}:loaders")
    assert result["loader"] == {"dataset": "Noise", "samples": 6, "batch_size": 2, "num_workers": 1}
    assert (result["comparison"]["verdict"], result["batches"]) == ("same", 3)
    assert result["later"]["ratio"] > 0


def test_a_functions_dataset_gets_the_commands_options_and_leaves_the_cache_alone(
    folder, monkeypatch
):
    monkeypatch.setenv("FASTLOADER_CACHE_DIR", "cache")
    data = script("""
        import sys
        from torchvision import datasets, transforms as T

        def make():
            return datasets.ImageFolder(sys.argv[1], T.Compose([T.CenterCrop(32), T.ToTensor()]))
    """)
    result = bench(f"{data}:make", "--batch-size", 2, "--workers=1", "--", folder)
    assert (result["loader"]["batch_size"], result["loader"]["num_workers"]) == (2, 1)
    assert (result["route"], result["comparison"]["verdict"]) == ("native", "same")
    assert not Path("cache").exists()


@pytest.mark.parametrize(
    ("code", "status", "said"),
    [
        (
            """
            weight = torch.zeros(1, requires_grad=True)
            weight.sum().backward()
            torch.optim.SGD([weight]).step()
            loader = [0]
            """,
            2,
            "began to train without a DataLoader",
        ),
        (
            """
            from torchdata.stateful_dataloader import StatefulDataLoader
            loader = StatefulDataLoader(range(4), num_workers=1)
            """,
            1,
            "StatefulDataLoader makes its batches without DataLoader's own methods",
        ),
        (
            """
            torch.multiprocessing.set_start_method("fork", force=True)
            loader = DataLoader([0], num_workers=1, collate_fn=lambda _: open("lost.jpg"))
            """,
            1,
            "fails under torch: FileNotFoundError: [Errno 2] No such file or directory: 'lost.jpg'",
        ),
    ],
    ids=["no loader", "own iterators", "bad sample"],
)
def test_a_script_that_cannot_be_measured_is_still_stopped(code, status, said):
    assert said in refusal("bench", *QUICK, script(TORCH, code, ENDLESS_LOOP), status=status)


def test_ranks_and_other_children_are_stopped_too():
    script(
        "import fastloader\nloader = fastloader.Loader(range(9), 4)", ENDLESS_LOOP, name="rank.py"
    )
    train = script("""
        import subprocess, sys
        subprocess.run("sleep 600 &", shell=True, start_new_session=True)
        ranks = [subprocess.Popen([sys.executable, "rank.py"], start_new_session=s) for s in (0, 1)]
        ranks[0].wait()
        open("checkpoint", "w")
    """)
    result = bench(train)
    assert result["is_spawned"] and result["line"].startswith("rank.py:")
    assert "fastloader.Loader" in result["torch_left_out"]
    assert result["comparison"] is result["later"]["torch"] is None


def test_a_dataset_that_works_only_in_the_scripts_own_process():
    """A connection stands in for CUDA, which a forked copy cannot use either."""
    train = script(
        TORCH,
        """
        import socket, numpy as np
        near, far = socket.socketpair()

        class Remote:
            def __len__(self):
                return 40
            def __getitem__(self, i):
                far.send(bytes([i]))
                return near.recv(1)[0] + self.own.random()

        dataset = Remote()
        dataset.own = np.random.default_rng()
        loader = DataLoader(dataset, 2, True, generator=torch.Generator())
        """,
        ENDLESS_LOOP,
    )
    result = bench(train)
    assert result["comparison"]["verdict"] == "same" and result["later"]["ratio"] > 0


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_ending_the_command_ends_the_script(number, tmp_path):
    train = script("""
        import subprocess
        try:
            subprocess.run("touch started; sleep 600", shell=True)
        finally:
            open("checkpoint", "w")
    """)
    command = start("bench", train, start_new_session=True)
    wait_until(Path("started").exists)
    os.killpg(command.pid, number)
    assert command.wait() == (130 if number == signal.SIGINT else -number)
    wait_until(lambda: not processes_in(tmp_path))


LOADER = "import fastloader\nloader = fastloader.Loader(range(9))\n"


@pytest.mark.parametrize(
    ("code", "arguments", "said"),
    [
        ("1 / 0", "bench train.py", "train.py failed with status 1 before it took a batch"),
        (LOADER + "iter(loader)", "preview train.py", "ended before it took a batch"),
        ("import os; os.kill(os.getpid(), 9)", "bench train.py", "was killed (Killed)"),
        ("", "bench train.py:make", "no function called make"),
        ("def f(data): ...", "bench train.py:f", "missing a required argument: 'data'"),
        ("def f(): ...", "bench train.py:f", "returned None, which is neither"),
        ("def f(): yield 1", "bench train.py:f", "a generator that reads from no DataLoader"),
        ("def f(): return []", "preview train.py:f", "holds no samples"),
        (LOADER + "f = lambda: loader", "bench train.py:f --workers 1", "only to a dataset"),
        (LOADER + "list(loader)", "bench train.py:f", "already takes a batch, at train.py:3"),
        ("", "bench lost.py", "lost.py: no such file"),
        ("", "bench train.py:", "the name of a function"),
        ("", "bench --workers 2 train.py", "--workers does not apply to train.py; the script's"),
        ("", "bench train.py:f --workers 1,2", "one count"),
        ("", "bench train.py:f data", "go after --"),
        ("", "preview --transform train.py:f train.py", "--transform does not apply"),
        ("", "check train.py", "only bench and preview"),
    ],
)
def test_mistakes_get_one_line(code, arguments, said):
    script(code)
    assert said in refusal(*arguments.split())


def test_a_module_gets_all_later_arguments_and_the_usual_sitecustomize(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", os.path.abspath("site"))
    script("import sys; sys.customized = True", name="site/sitecustomize.py")
    check = "import sys\nassert sys.customized and sys.argv[1:] == ['--json', '-m', '--', '-h']\n"
    script(check, LOADER, ENDLESS_LOOP, name="package/train.py")
    result = run("bench", *QUICK, "-m", "package.train", "--json", "-m", "--", "-h")
    assert result.status == 0 and "torch's loader is left out" in result.out
    assert "--json goes to package.train" in result.err


def test_preview_draws_a_scripts_loader_and_a_functions_dataset(folder):
    train = script(
        f"""
        import os
        from fastloader import Loader, datasets, transforms as T

        def photos():
            return datasets.ImageFolder({str(folder)!r}, T.CenterCrop(40))

        class Once:
            def __iter__(self):
                return self
            def __next__(self):
                return photos()[0]

        def once():
            return Loader(Once())

        if __name__ == "__main__":
            os.chdir("elsewhere")
            next(iter(Loader(photos(), 4)))
        """
    )
    result = run("preview", "--samples", 3, train)
    assert result.out == "preview.png: 3 samples of train.py\n", result.err
    shown = run_json("preview", f"{train}:photos", "--samples", 3, "--save", "function.png")
    assert all(
        sample["labels"][0].split()[0] in ("cat", "dog", "owl") for sample in shown["samples"]
    )
    assert np.array_equal(Image.open("preview.png"), Image.open("function.png"))
    assert len(run_json("preview", f"{train}:once", "--samples", 2)["samples"]) == 2


def test_any_change_in_a_batch_is_found():
    import torch

    class Target:
        def __init__(self, boxes):
            self.boxes, self.itself = boxes, self

    def variants():
        ones = torch.ones(2, 2)
        tensors = [ones, -ones, ones.view(4), ones.bfloat16(), ones.bool(), ones[0, 0], ones[:0]]
        tensors += [ones.to_sparse(), (2 * ones).to_sparse(), ones.numpy(), ones.numpy() * 2]
        others = [
            0,
            0.0,
            "0",
            None,
            float("nan"),
            {1},
            {2},
            np.array([{}, "a"]),
            np.array([{}, "b"]),
        ]
        images = [Image.new("L", (2, 2), value) for value in (0, 1)]
        nests = [[1], (1,), [1, 1], {"a": 1}, {"b": 1}, Target(ones), Target(-ones)]
        return [[digests_of(batch)] for batch in (*tensors, *others, *images, *nests)]

    for i, first in enumerate(variants()):
        assert unreadable_parts(first) == []
        for j, second in enumerate(variants()):
            assert bool(differences(first, second)) == (i != j), (first, second)
    assert list(differences(first, first * 2)) == ["the length"]
    assert unreadable_parts([digests_of([lambda: 0])]) == ["batch[0]"]


def test_run_tells_each_loaders_route_and_wait(folder):
    train = script(f"""
        from fastloader import Loader, datasets, transforms as T

        class Counted:
            def __iter__(self):
                print("read", file=open("reads", "a"))
                return iter(range(3))

        photos = Loader(datasets.ImageFolder({str(folder)!r}, T.CenterCrop(8)), 8, num_workers=1)
        for epoch in range(2):
            list(photos), list(Loader(range(4), 2))
        print(len(list(Loader(Counted(), 3))))
        raise SystemExit(3)
    """)
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    command = start("run", train, "--quiet", **pipes)
    out, err = command.communicate()
    assert (command.returncode, out, Path("reads").read_text()) == (3, "1\n", "read\n")
    lines = [line.split(": ")[1:3] for line in err.splitlines()]
    titles = [
        "ImageFolder (24 samples, batch_size=8, num_workers=1)",
        "range (4 samples, batch_size=2, num_workers=0)",
        "Counted (batch_size=3, num_workers=0)",
    ]
    assert [title for title, _ in lines] == titles * 2
    routes, waits = [text for _, text in lines[:3]], [text for _, text in lines[3:]]
    assert routes == ["native route", "python route", "mixed or python route"]
    assert waits[0].startswith("the loop waited for data ") and waits[0].endswith("6 batches")
    assert waits[1].endswith("4 batches") and "%" in waits[1]
    assert start("run", "--quiet", train, **pipes).communicate() == ("1\n", "")
