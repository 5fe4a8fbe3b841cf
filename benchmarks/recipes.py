"""The work that is timed, and the speed that it must reach. A new case is one row of RECIPES.

Frameworks are imported inside functions: each environment that reads this file has only one.
"""

import importlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

BATCH_SIZE = 64
WORKERS = 2
SIZE = 224
PATCH = 192
EVAL_RESIZE = 256
MEAN = (0.485, 0.456, 0.406)
STD = (0.229, 0.224, 0.225)

# The contenders, which contenders.py builds.
STOCK = "torch"
TORCH_V2 = "torch, decode_image + v2"
TF_DATA = "tf.data"
DALI = "DALI on the CPU"
MLX_DATA = "mlx-data"
TURBOLOADER = "TurboLoader"
PEERS = (TF_DATA, DALI, MLX_DATA, TURBOLOADER)
NO_INDEX = "fastloader, no index"
FIRST_VISIT = "fastloader, first visit"
FULL_INDEX = "fastloader, index full and never hit"
WARM = "fastloader, warm"
WARM_AVX2 = "fastloader, warm, AVX2"
ONE_WORKER = "fastloader, warm, 1 worker"
EXACT = "fastloader.Loader, exact"
DRAFT = "fastloader.Loader, draft"


@dataclass(frozen=True)
class Target:
    """The contender is at least `times` as fast as the fastest of `against`."""

    contender: str
    times: float
    against: Sequence[str] = (STOCK,)


@dataclass(frozen=True)
class Recipe:
    dataset: Callable  # from a folder of class folders to a dataset for torch's loader and ours
    targets: Sequence[Target]
    also: Sequence[str] = ()  # contenders that no target names
    our_dataset: Callable | None = None  # where it is not stock's
    options: Callable = dict  # gives further arguments for both loaders
    our_options: Mapping = field(default_factory=dict)
    route: str = "native"  # which ours must take
    max_error: float = 0.01  # in levels; this much is float rounding


def geometry(recipe, transforms):
    """The head of a recipe, from any module with torchvision's class names."""
    return {
        "train": [transforms.RandomResizedCrop(SIZE), transforms.RandomHorizontalFlip()],
        "patch": [
            transforms.RandomCrop(PATCH, pad_if_needed=True),
            transforms.RandomHorizontalFlip(),
        ],
        "eval": [transforms.Resize(EVAL_RESIZE), transforms.CenterCrop(SIZE)],
    }[recipe]


def normalised(steps, transforms):
    return transforms.Compose([*steps, transforms.ToTensor(), transforms.Normalize(MEAN, STD)])


def image_folder(head, augment=lambda transforms: []):
    """torchvision's ImageFolder with its PIL transforms: the geometry, `augment`, normalisation."""

    def dataset(folder):
        from torchvision import datasets, transforms

        steps = geometry(head, transforms) + augment(transforms)
        return datasets.ImageFolder(folder, normalised(steps, transforms))

    return dataset


def user_code(name):
    """A function of user_code.py, which is imported only when it is called."""
    return lambda *args: getattr(importlib.import_module("benchmarks.user_code"), name)(*args)


# Those that every peer has, and whose pixels are compared directly.
MAIN_RECIPES = ("train", "eval")
RECIPES = {
    "train": Recipe(
        image_folder("train"),
        targets=[
            Target(NO_INDEX, 10),
            # The default options at their slowest.
            Target(FIRST_VISIT, 10),
            Target(FIRST_VISIT, 1.5, against=PEERS),
            Target(WARM, 20),
            Target(WARM, 3.5, against=PEERS),
            Target(WARM_AVX2, 5.5),
            Target(FIRST_VISIT, 0.95, against=[NO_INDEX]),
            Target(WARM, 1.85, against=[ONE_WORKER]),
        ],
        also=[TORCH_V2],
    ),
    "eval": Recipe(
        image_folder("eval"),
        targets=[
            Target(NO_INDEX, 3),
            Target(WARM, 6),
            Target(FIRST_VISIT, 0.95, against=[NO_INDEX]),
        ],
        also=[TORCH_V2, TF_DATA, DALI, MLX_DATA, WARM_AVX2],
    ),
    "patch": Recipe(image_folder("patch"), targets=[], also=[WARM]),
    "rotation_and_jitter": Recipe(
        image_folder("train", lambda T: [T.RandomRotation(15), T.ColorJitter(0.2, 0.2, 0.2, 0.1)]),
        [Target(WARM, 8)],
    ),
    "rand_augment": Recipe(image_folder("train", lambda T: [T.RandAugment()]), [Target(WARM, 7)]),
    "trivial_augment": Recipe(
        image_folder("train", lambda T: [T.TrivialAugmentWide()]), [Target(WARM, 7)]
    ),
    "simclr": Recipe(
        user_code("two_views"),
        [Target(WARM, 8)],
        our_dataset=user_code("multi_view"),
        max_error=1.05,
    ),
    "segmentation": Recipe(
        user_code("Segmentation"), [Target(WARM, 4)], our_dataset=user_code("segmentation_list")
    ),
    "unchanged_class": Recipe(user_code("Photos"), [Target(WARM, 4)], route="mixed"),
    "unchanged_decode_image": Recipe(user_code("DecodedPhotos"), [Target(WARM, 4)], route="mixed"),
    "open_image": Recipe(
        user_code("Photos"),
        [Target(WARM, 5.5)],
        our_dataset=user_code("LazyPhotos"),
        our_options={"worker_mode": "thread"},
        route="mixed",
    ),
    "one_lambda": Recipe(user_code("with_lambda"), [Target(WARM, 3)], route="mixed"),
    "mixup_in_collate": Recipe(
        image_folder("train"), [Target(WARM, 3)], options=user_code("mixing_collate"), route="mixed"
    ),
    "unknown_dataset": Recipe(user_code("UnknownPhotos"), [Target(WARM, 0.97)], route="mixed"),
}
