"""The work that is timed, and the speed that it must reach. A new case is one row of RECIPES.

Frameworks are imported inside functions: each environment that reads this file has only one.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

BATCH_SIZE = 64
WORKERS = 2
SIZE = 224
EVAL_RESIZE = 256
MEAN = (0.485, 0.456, 0.406)
STD = (0.229, 0.224, 0.225)

# The contenders, which contenders.py builds.
STOCK = "torch"
TORCH_V2 = "torch, decode_image + v2"
TF_DATA = "tf.data"
DALI = "DALI on the CPU"
NO_INDEX = "fastloader, no index"
FIRST_VISIT = "fastloader, first visit"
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


def geometry(recipe, transforms):
    """The head of the two main recipes, from any module with torchvision's class names."""
    return {
        "train": [transforms.RandomResizedCrop(SIZE), transforms.RandomHorizontalFlip()],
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


RECIPES = {
    "train": Recipe(
        image_folder("train"),
        targets=[
            Target(NO_INDEX, 3),
            Target(NO_INDEX, 1.5, against=[TF_DATA, DALI]),
            Target(WARM, 7),
            Target(WARM, 3.5, against=[TF_DATA, DALI]),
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
        also=[TORCH_V2, TF_DATA, DALI, WARM_AVX2],
    ),
}
