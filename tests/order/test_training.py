"""A model ends with the same weights under torch's loader, under ours, and after kill -9."""

import torch
from helpers import run_python

# Each run is a fork of this script, which saves importing torch again.
TRAINING = """
    import itertools, multiprocessing, os, random, signal, sys
    from pathlib import Path
    import numpy as np, torch
    from PIL import Image
    from torchvision import datasets, transforms as T
    import fastloader

    multiprocessing.set_start_method("fork", force=True)
    folder, results = map(Path, sys.argv[1:])
    transform = T.Compose([T.RandomResizedCrop(8), T.RandomHorizontalFlip(), T.ToTensor()])

    class HandWritten:
        samples = datasets.ImageFolder(folder).samples

        def __len__(self):
            return len(self.samples)

        def __getitem__(self, index):
            path, label = self.samples[index]
            image = transform(Image.open(path).convert("RGB"))
            return image * random.uniform(0.8, 1.2) + np.random.normal(0, 0.1), label

    def train(kind, route, options, name, fatal_step):
        os.setpgrp()
        torch.manual_seed(0), random.seed(0), np.random.seed(0)
        dataset = datasets.ImageFolder(folder, transform) if route == "native" else HandWritten()
        loader = kind(dataset, 5, shuffle=True, **options)
        assert kind is theirs or (loader.explain().route == "native") == (route == "native")
        # With a seed, the generator behind dropout is the script's to save.
        dropout = torch.nn.Dropout(0 if "seed" in options else 0.2)
        model = torch.nn.Sequential(torch.nn.Flatten(), dropout, torch.nn.Linear(192, 3))
        optimizer = torch.optim.SGD(model.parameters(), 0.01, momentum=0.9)
        parts, first, step = {"model": model, "optimizer": optimizer, "loader": loader}, 0, 0
        if (file := results / f"{name}.checkpoint").exists():
            first, step, states = torch.load(file, weights_only=True)
            for key, part in parts.items():
                part.load_state_dict(states[key])
        for epoch in range(first, 2):
            for images, labels in loader:
                optimizer.zero_grad()
                torch.nn.functional.cross_entropy(model(images), labels).backward()
                optimizer.step()
                step += 1
                if step == fatal_step:
                    torch.save([epoch, step, {k: p.state_dict() for k, p in parts.items()}], file)
                    os.killpg(0, signal.SIGKILL)
        assert step == 10
        torch.save(model.state_dict(), results / f"{name}.weights")

    def run(*arguments, fatal_step=None):
        fork = multiprocessing.get_context("fork")
        (process := fork.Process(target=train, args=(*arguments, fatal_step))).start()
        process.join()
        assert process.exitcode == (-signal.SIGKILL if fatal_step else 0), arguments

    torch.set_num_threads(1)
    torch.optim.SGD([torch.zeros(1)]).step()  # The first step imports a lot.
    theirs, ours = torch.utils.data.DataLoader, fastloader.DataLoader
    cases = {
        "alone": {},
        "workers": {"num_workers": 2},
        "persistent": {"num_workers": 2, "persistent_workers": True},
        "seeded": {"num_workers": 2, "seed": 0},
    }
    for route, (case, options) in itertools.product(["native", "own"], cases.items()):
        if case == "seeded":
            run(ours, route, options | {"num_workers": 0}, f"{route} {case}.reference")
        else:
            run(theirs, route, options, f"{route} {case}.reference")
        run(ours, route, options, f"{route} {case}.unbroken")
        for fatal_step in 3, 7, None:
            run(ours, route, options, f"{route} {case}.killed", fatal_step=fatal_step)
"""


def test_all_final_weights_are_equal(folder, tmp_path):
    run_python(TRAINING, folder, tmp_path, timeout=300)

    def weights(case, run):
        state = torch.load(tmp_path / f"{case}.{run}.weights")
        return torch.cat([each.flatten() for each in state.values()]).numpy().tobytes()

    cases = [file.name.split(".")[0] for file in tmp_path.glob("*.reference.weights")]
    assert len({weights(case, "reference") for case in cases}) == 8
    for case in cases:
        assert weights(case, "unbroken") == weights(case, "reference"), case
        assert weights(case, "killed") == weights(case, "reference"), case
