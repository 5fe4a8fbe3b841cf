"""Implements `loader.preview()`, a picture of some samples as the model would get them."""

import os
from collections.abc import Mapping
from typing import Any

from PIL import Image

from ... import _core
from ..._base.reseeding import seeded
from ..._order.order import Order
from ...datasets._source import Source
from .drawing import draw_grid
from .fetching import MakeBatch, fetch_batched, fetch_samples
from .inspection import normalizations, reachable
from .scenes import Scene, read_scene


def find_scenes(
    source: Source,
    order: Order,
    make_batch: MakeBatch,
    samples: int,
    seed: int,
    names: Mapping[int, str] | None = None,
) -> list[Scene]:
    """Fetches some samples, and finds what to draw of each. `names` has the classes' names."""
    config = order.config
    objects = list(reachable(config.dataset, config.collate_fn, config.batch_transform))
    candidates = normalizations(objects)
    names = names or source.class_names

    def read(fetched: list[Any]) -> list[Scene]:
        return [scene for each in fetched if (scene := read_scene(each, candidates, names))]

    with seeded(_core.key(seed), objects):
        fetched = fetch_samples(source, order, samples, seed)
        if not fetched:
            raise ValueError("there is nothing to preview: the dataset gave no sample")
        scenes = [] if config.batch_transform else read(fetched)
        if not scenes and (config.batch_transform or config.collate_fn):
            scenes = read(fetch_batched(source, config, make_batch, fetched))
    if not scenes:
        raise ValueError("there is nothing to preview: the samples hold no images")
    return scenes


def preview(
    source: Source,
    order: Order,
    make_batch: MakeBatch,
    file: str | os.PathLike[str] | None,
    samples: int,
    seed: int,
) -> Image.Image:
    """Returns the picture, and saves it if there is a `file`."""
    if isinstance(file, int):
        raise TypeError(f"preview() takes a file first; for a count, write samples={file}")
    if samples < 1:
        raise ValueError(f"samples must be positive, not {samples}")
    picture = draw_grid(find_scenes(source, order, make_batch, samples, seed))
    if file is not None:
        picture.save(os.path.expanduser(file))
    return picture
