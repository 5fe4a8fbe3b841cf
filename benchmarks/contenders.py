"""Each loader at its fastest.

A builder imports its framework and lists the files, then returns a function that makes the loader:
time to the first batch starts there. Iterating over a loader gives (images, labels) batches.
"""

import os
import sys
import tarfile
import tempfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks import recipes
from benchmarks.recipes import BATCH_SIZE, EVAL_RESIZE, MEAN, RECIPES, SIZE, STD, WORKERS

ROOT = Path(__file__).parent.parent
PEERS_PYTHON = ROOT / ".venv-peers/bin/python"
CROP_AREA = (0.08, 1.0)
CROP_ASPECT = (3 / 4, 4 / 3)


@dataclass(frozen=True)
class Job:
    recipe: str
    folder: str
    warm_index: str
    shuffle: bool = True

    def loader_options(self, workers=WORKERS):
        return {
            "batch_size": BATCH_SIZE,
            "shuffle": self.shuffle,
            "num_workers": workers,
            "persistent_workers": True,
            **RECIPES[self.recipe].options(),
        }

    def files_and_labels(self):
        """In the order of torchvision's ImageFolder."""
        classes = sorted(Path(self.folder).iterdir())
        files = [sorted(map(str, folder.iterdir())) for folder in classes]
        labels = [label for label, names in enumerate(files) for _ in names]
        return [name for names in files for name in names], labels


def stock_torch(job):
    from torch.utils.data import DataLoader

    return partial(DataLoader, RECIPES[job.recipe].dataset(job.folder), **job.loader_options())


def torch_v2(job):
    import torch
    from torchvision import datasets, io
    from torchvision.transforms import v2

    to_floats = [v2.ToDtype(torch.float32, scale=True), v2.Normalize(MEAN, STD, inplace=True)]
    transform = v2.Compose(recipes.geometry(job.recipe, v2) + to_floats)
    decode = partial(io.decode_image, mode=io.ImageReadMode.RGB)
    dataset = datasets.ImageFolder(job.folder, transform, loader=decode)
    return partial(torch.utils.data.DataLoader, dataset, **job.loader_options())


def scale_and_offset():
    """They normalise a whole image, since broadcasting over three channels is slow."""
    scale = np.full((SIZE, SIZE, 3), 1 / (255 * np.array(STD)), np.float32)
    return scale, np.full((SIZE, SIZE, 3), np.divide(MEAN, STD), np.float32)


def tf_data(job):
    """Decodes only the crop, does not antialias, and leaves the channels last."""
    import tensorflow as tf

    files_and_labels = job.files_and_labels()
    scale, offset = scale_and_offset()

    def random_window(shape):
        corner, size, _ = tf.image.sample_distorted_bounding_box(
            shape,
            tf.zeros([1, 0, 4]),
            min_object_covered=0,
            aspect_ratio_range=CROP_ASPECT,
            area_range=CROP_AREA,
            max_attempts=10,
            use_image_if_no_bounding_boxes=True,
        )
        return tf.concat([corner[:2], size[:2]], 0)

    def centre_window(shape):
        side = tf.reduce_min(shape[:2]) * SIZE // EVAL_RESIZE
        return tf.concat([(shape[:2] - side) // 2, [side, side]], 0)

    def load(path, label):
        data = tf.io.read_file(path)
        window = {"train": random_window, "eval": centre_window}[job.recipe]
        image = tf.io.decode_and_crop_jpeg(data, window(tf.io.extract_jpeg_shape(data)), channels=3)
        image = tf.image.resize(image, (SIZE, SIZE))
        if job.recipe == "train":
            image = tf.image.random_flip_left_right(image)
        return image * scale - offset, label

    def make():
        dataset = tf.data.Dataset.from_tensor_slices(files_and_labels)
        if job.shuffle:
            dataset = dataset.shuffle(len(dataset))
        dataset = dataset.repeat().map(load, tf.data.AUTOTUNE, deterministic=not job.shuffle)
        return dataset.batch(BATCH_SIZE, drop_remainder=True).prefetch(tf.data.AUTOTUNE)

    return make


def dali(job):
    """Its batches stay lists of images: joining them would cost it a copy."""
    from nvidia.dali import fn, pipeline_def, types

    files, labels = job.files_and_labels()
    resize = partial(fn.resize, interp_type=types.INTERP_TRIANGULAR)
    normalise = partial(
        fn.crop_mirror_normalize,
        mean=[255 * value for value in MEAN],
        std=[255 * value for value in STD],
        dtype=types.FLOAT,
        output_layout="CHW",
    )

    @pipeline_def(batch_size=BATCH_SIZE, num_threads=WORKERS, device_id=None)
    def graph():
        data, label = fn.readers.file(files=files, labels=labels, shuffle_after_epoch=job.shuffle)
        if job.recipe == "eval":
            image = resize(fn.decoders.image(data), resize_shorter=EVAL_RESIZE)
            return normalise(image, crop=(SIZE, SIZE)), label
        image = fn.decoders.image_random_crop(
            data, random_area=CROP_AREA, random_aspect_ratio=CROP_ASPECT
        )
        return normalise(resize(image, size=(SIZE, SIZE)), mirror=fn.random.coin_flip()), label

    return lambda: iter(graph().run, None)


def mlx_data(job):
    """It cannot normalise, so NumPy does on its threads. The channels stay last."""
    import mlx.data

    files, labels = job.files_and_labels()
    samples = [{"image": os.fsencode(f), "label": n} for f, n in zip(files, labels, strict=True)]
    scale, offset = scale_and_offset()

    def normalise(image):
        floats = image.astype(np.float32)
        floats *= scale
        floats -= offset
        return floats

    def make():
        data = mlx.data.buffer_from_vector(samples)
        data = (data.shuffle() if job.shuffle else data).load_image("image")
        if job.recipe == "eval":
            data = data.image_resize_smallest_side("image", EVAL_RESIZE)
            data = data.image_center_crop("image", SIZE, SIZE)
        else:
            data = data.image_random_area_crop("image", CROP_AREA, CROP_ASPECT)
            data = data.image_resize("image", SIZE, SIZE).image_random_h_flip("image", 0.5)
        data = data.key_transform("image", normalise).batch(BATCH_SIZE)
        if job.shuffle:
            data = data.to_stream().repeat(-1).prefetch(2 * WORKERS, WORKERS)
        else:
            data = data.ordered_prefetch(2 * WORKERS, WORKERS)
        return ((batch["image"], batch["label"]) for batch in data)

    return make


def turboloader(job):
    """It reads one tar, and gives no labels. Its fast path has no centre crop, so no eval."""
    import turboloader

    archive = Path(job.folder).with_suffix(".tar")
    if not archive.exists():
        with tarfile.open(archive, "w", dereference=True, copybufsize=1 << 20) as tar:
            for number, file in enumerate(job.files_and_labels()[0]):
                tar.add(file, f"{number:08}.jpg")
        os.sync()
    with archive.open("rb") as file:
        while file.read(1 << 24):  # This warms the page cache.
            pass
    return partial(
        turboloader.DataLoader,
        str(archive),
        BATCH_SIZE,
        WORKERS,
        job.shuffle,
        turboloader.ImageNetNormalize(),
        image_size=SIZE,
        output_format="numpy_chw",
        train_aug=True,
        antialias=True,
    )


def drop_in(job, index="warm", workers=WORKERS):
    """Stock's dataset and options, with only the import changed."""
    from fastloader import DataLoader

    folder = {"warm": job.warm_index, "empty": tempfile.mkdtemp(), "none": None}[index]
    recipe = RECIPES[job.recipe]
    dataset = (recipe.our_dataset or recipe.dataset)(job.folder)
    options = {**job.loader_options(workers), **recipe.our_options, "jpeg_index": folder}
    explanation = DataLoader(dataset, **options).explain()
    assert explanation.route == recipe.route, explanation
    return partial(DataLoader, dataset, **options)


def with_full_index(job):
    """The warm-up fills the folder, and the memory that takes what the folder cannot."""
    from fastloader._io import store

    store._MEMORY_BYTES = 256 << 10
    return drop_in(job, index="empty")


def framework_free(job, draft):
    from fastloader import Loader, datasets, transforms

    transform = recipes.normalised(recipes.geometry(job.recipe, transforms), transforms)
    dataset = datasets.ImageFolder(job.folder, transform, draft=draft)
    return partial(Loader, dataset, **job.loader_options(), jpeg_index=job.warm_index, native=True)


@dataclass(frozen=True)
class Contender:
    build: Callable
    python: Path = Path(sys.executable)
    module: str = "fastloader"  # without which the contender is missing
    variables: Mapping[str, str] = field(default_factory=dict)
    has_eval: bool = True  # without which its pixels cannot be compared


# In the order of the turns and of the report. Close rivals are neighbours.
CONTENDERS = {
    recipes.STOCK: Contender(stock_torch, module="torchvision"),
    recipes.TORCH_V2: Contender(torch_v2, module="torchvision"),
    recipes.TF_DATA: Contender(tf_data, ROOT / ".venv-tensorflow/bin/python", "tensorflow"),
    recipes.DALI: Contender(dali, PEERS_PYTHON, "nvidia.dali"),
    recipes.MLX_DATA: Contender(mlx_data, PEERS_PYTHON, "mlx.data"),
    recipes.TURBOLOADER: Contender(turboloader, PEERS_PYTHON, "turboloader", has_eval=False),
    recipes.NO_INDEX: Contender(partial(drop_in, index="none")),
    recipes.FULL_INDEX: Contender(with_full_index, variables={"FASTLOADER_CACHE_BYTES": "256K"}),
    recipes.FIRST_VISIT: Contender(partial(drop_in, index="empty")),
    recipes.WARM_AVX2: Contender(drop_in, variables={"FASTLOADER_CPU": "avx2"}),
    recipes.WARM: Contender(drop_in),
    recipes.ONE_WORKER: Contender(partial(drop_in, workers=1)),
    recipes.EXACT: Contender(partial(framework_free, draft=False)),
    recipes.DRAFT: Contender(partial(framework_free, draft=True)),
}
