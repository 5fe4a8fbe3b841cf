"""Ultralytics' own loader, which subclasses torch's, keeps one iterator and ends its workers."""

import importlib.util
import subprocess
import sys
import textwrap

import pytest
from sample_files import write_photographs

from benchmarks.workloads.with_opencv import write_yolo_folder

# Importing it would patch Pillow and torch in this process.
pytestmark = pytest.mark.skipif(not importlib.util.find_spec("ultralytics"), reason="not installed")

SCRIPT = """
    import hashlib, multiprocessing, random, sys
    import fastloader
    import numpy as np, torch
    from ultralytics import cfg, data, settings
    settings.update(sync=False)
    multiprocessing.set_start_method("fork", force=True)

    def digest(batch):
        tensors = [batch[key].numpy().tobytes() for key in ("img", "cls", "bboxes", "batch_idx")]
        return hashlib.sha1(b"".join(tensors)).hexdigest()

    for workers in 0, 2:
        for seed in random.seed, np.random.seed, torch.manual_seed:
            seed(0)
        classes = {"names": dict(enumerate("abcdefghijklmnopqrst")), "channels": 3}
        hyp = cfg.get_cfg()
        dataset = data.YOLODataset(sys.argv[1], data=classes, imgsz=96, hyp=hyp, batch_size=2)
        loader = data.build_dataloader(dataset, 2, workers, device="cpu")
        if sys.argv[2] == "ours":
            assert isinstance(loader, fastloader.DataLoader)
        for epoch in range(3):
            print("batches", *map(digest, loader))
            assert len(getattr(loader.iterator, "_workers", ())) == loader.num_workers
            if epoch == 1:  # The trainer does this for its last epochs.
                dataset.close_mosaic(hyp)
                loader.reset()
        loader.close()
        assert not multiprocessing.active_children()
    if sys.argv[2] == "ours":
        assert "in C: cv2.imdecode" in str(loader.explain()), loader.explain()
"""


def test_its_loader_gives_the_same_batches_under_fastloader_run(tmp_path, monkeypatch):
    settings = {"YOLO_OFFLINE": 1, "YOLO_AUTOINSTALL": 0, "NO_ALBUMENTATIONS_UPDATE": 1}
    for name, value in {**settings, "YOLO_CONFIG_DIR": tmp_path}.items():
        monkeypatch.setenv(name, str(value))
    write_yolo_folder(tmp_path, write_photographs(tmp_path / "photos", 7))
    (script := tmp_path / "train.py").write_text(textwrap.dedent(SCRIPT))

    def batches(kind, *launcher):
        command = [sys.executable, *launcher, script, tmp_path / "images", kind]
        done = subprocess.run(command, capture_output=True, text=True, timeout=300)
        assert done.returncode == 0, done.stderr
        return [line for line in done.stdout.splitlines() if line.startswith("batches")]

    ours, stock = batches("ours", "-m", "fastloader", "run"), batches("torch's")
    assert ours == stock and len(set(ours)) == 6
