"""Pipelines that read with OpenCV: by hand, with albumentations, and in Ultralytics."""

import contextlib
import os
import shutil
import warnings
from unittest import mock

import numpy as np
import torch
from PIL import Image

from benchmarks.workloads.catalogue import workload
from benchmarks.workloads.material import CLASSES, objects_in, size_of
from benchmarks.workloads.other_styles import shuffled


@workload(2.5, needs=("cv2",))
def cv2_resize(material):
    import cv2

    cv2.setNumThreads(0)
    paths = [str(path) for path in material.paths()]
    return shuffled(lambda path: cv2.resize(cv2.imread(path), (224, 224)), paths)


@workload(needs=("cv2",))
def cv2_png(material):
    import cv2

    cv2.setNumThreads(0)
    paths = list(map(str, material.resaved("pngs-for-opencv", lambda image: image, 96, ".png")))
    return shuffled(lambda path: cv2.resize(cv2.imread(path), (224, 224)), paths)


@workload(1.8, needs=("cv2", "albumentations"))
def cv2_albumentations(material):
    """The usual entry to a Kaggle competition."""
    import albumentations as A
    import cv2

    cv2.setNumThreads(0)
    shift = {"scale": (0.9, 1.1), "translate_percent": (-0.06, 0.06), "rotate": (-15, 15)}
    geometry = [A.RandomResizedCrop((224, 224)), A.HorizontalFlip(), A.Affine(**shift, p=0.5)]
    augment = A.Compose([*geometry, A.HueSaturationValue(), A.Normalize(), A.ToTensorV2()], seed=0)

    def load(path):
        return augment(image=cv2.cvtColor(cv2.imread(str(path)), cv2.COLOR_BGR2RGB))["image"]

    return shuffled(load, material.paths())


def write_yolo_folder(folder, paths):
    """Copies photographs into `images`, and writes their objects into `labels`."""
    for name in "images", "labels":
        (folder / name).mkdir()
    for path in paths:
        shutil.copyfile(path, folder / "images" / path.name)
        with open(folder / "labels" / f"{path.stem}.txt", "w") as labels:
            for label, box in objects_in(path):
                start, end = np.reshape(box, (2, 2)) / size_of(path)
                print(label - 1, *(start + end) / 2, *end - start, file=labels)


@contextlib.contextmanager
def _undoing_ultralytics_changes():
    """Importing it changes other libraries, which the other workloads must find as they were."""
    with (
        mock.patch.object(Image, "open", Image.open),
        mock.patch.object(torch, "save", torch.save),
        mock.patch.dict(vars(torch._tensor_str.PRINT_OPTS)),
        mock.patch.dict(os.environ),
        np.printoptions(),
        warnings.catch_warnings(),
    ):
        yield


@workload(1.25, needs=("ultralytics",))
def yolo_mosaic(material):
    """Ultralytics' training set for detection, with its default augmentation."""
    folder = material.derived("yolo", lambda to: write_yolo_folder(to, material.paths(160)))
    with _undoing_ultralytics_changes():
        os.environ["YOLO_CONFIG_DIR"] = str(material.scratch)
        from ultralytics import cfg, data, settings

    settings.update(sync=False)
    torch.manual_seed(0)  # The dataset seeds its albumentations from this.
    classes = {"names": {label: f"class {label}" for label in range(CLASSES)}, "channels": 3}
    dataset = data.YOLODataset(
        str(folder / "images"), data=classes, imgsz=640, hyp=cfg.get_cfg(), batch_size=8
    )
    return {"dataset": dataset, "collate_fn": dataset.collate_fn, "batch_size": 8, "shuffle": True}
