"""Draws some samples of a loader into a file."""

from collections.abc import Iterator, Mapping
from typing import Any

from ..._inspect.preview import find_scenes
from ..._inspect.preview.drawing import draw_grid
from ..._loader.loader import Loader
from ..._loader.runtime import has_runtime, one_batch, runtime_of
from ..output import CommandError, ending_with, whole_file


def save_preview(
    loader: Any, file: str, samples: int, seed: int, names: Mapping[int, str] | None = None
) -> dict[str, Any]:
    """Saves the picture, and returns its size and what it shows of each sample."""
    with ending_with(CommandError):
        scenes = find_scenes(*runtime_of(loader).view(loader), one_batch, samples, seed, names)
    picture = draw_grid(scenes)
    with whole_file(file) as stream:
        picture.save(stream, "PNG")
    shown = [{"labels": scene.labels, "boxes": len(scene.boxes)} for scene in scenes]
    return {"width": picture.width, "height": picture.height, "samples": shown}


class _Expendable:
    """Hides that a dataset can be read only once, since the script will not need it again."""

    def __init__(self, dataset: Iterator[Any]) -> None:
        self.dataset = dataset

    def __iter__(self) -> Iterator[Any]:
        return iter(self.dataset)


def draw_loader(loader: Any, scratch: str, **settings: Any) -> dict[str, Any]:
    """Does the same for a script's loader, which may be of a class that fastloader cannot run."""
    is_one_shot = isinstance(loader.dataset, Iterator)
    if is_one_shot or not has_runtime(loader):
        dataset = _Expendable(loader.dataset) if is_one_shot else loader.dataset
        loader = Loader(dataset, collate_fn=loader.collate_fn)
    return save_preview(loader, **settings)
