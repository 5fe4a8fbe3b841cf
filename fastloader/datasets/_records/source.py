"""The Source of all record datasets, whatever their format."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..._base.recognition import Unsupported, known_class, qualified_name
from ..._io.images import pixels_of
from ..._io.npy import image_axes
from .._image_dataset import ImageSource
from .._native.feed_builder import FeedBuilder
from .._native.feeds import Arrangement, Feed, Pipeline, Rows
from .._schema import Nest, Role, Schema
from .dataset import IMAGE, RecordDataset

_IMAGE_AND_LABEL = Arrangement(Nest(), 0, 2)
_IMAGE_ALONE = Arrangement(Nest(is_bare=True), 0, 1)
# A subclass may override what a format supplies, since every route reads through these methods.
_FORMAT_METHODS = (
    *("_read", "_name", "_files", "_decoder", "_first_keys", "_reading_may_block"),
    *("_examine", "_field_names", "_files_in", "_open_files"),
)


class RecordSource(ImageSource, of=RecordDataset):
    dataset: RecordDataset

    @property
    def schema(self) -> Schema:
        dataset = self.dataset
        return Schema.of(dataset._fields.names, dataset._image_field, dataset._label_field)

    def read(self, key: Any) -> list[Any]:
        return [column[0] for column in self.dataset._columns([key], undecoded=None)]

    def name_of(self, key: Any) -> str:
        return self.dataset._name(key)

    def files(self) -> list[tuple[str, int | None]]:
        return self.dataset._files()

    def _options(self) -> dict[str, Any]:
        return super()._options() | {"fields": list(self.dataset._fields.names)}

    def feed(self, builder: FeedBuilder) -> Feed:
        dataset = self.dataset
        ours = next(c for c in type(dataset).__mro__ if c.__module__.startswith("fastloader."))
        known_class(dataset, [qualified_name(ours)], may_override=_FORMAT_METHODS)
        schema = self.schema
        if (image := schema.position(Role.IMAGE)) is None:
            raise Unsupported(
                "no field holds image files, or uint8 images for a transform, so there is nothing "
                "for C to decode"
            )
        plain = builder.pipeline(dataset, dataset._decoding())
        pipeline = _record_pipeline(dataset, plain, image, schema.position(Role.LABEL))
        builder.pipelines[-1] = pipeline
        return _record_feed(dataset, pipeline, image)


def _on_one(transform: Callable[[Any], Any], place: int, values: Sequence[Any]) -> Any:
    return *values[:place], transform(values[place]), *values[place + 1 :]


def _record_pipeline(
    dataset: RecordDataset, pipeline: Pipeline, image: int, label: int | None
) -> Pipeline:
    """Completes the pipeline. A plain pair gets no arrangement, so that it can join other pairs."""
    fields = dataset._fields
    arrangement = Arrangement(fields.nest, image, len(fields))
    notes = [
        f"field {name!r} holds further images, which Pillow decodes"
        if content is IMAGE and i != image
        else f"the decoder of field {name!r} runs in Python"
        for i, (name, content) in enumerate(zip(fields.names, dataset._contents, strict=True))
        if (content is IMAGE and i != image) or fields.decoders[i]
    ]
    pipeline = replace(
        pipeline,
        has_targets=arrangement != _IMAGE_ALONE,
        name_of=dataset._name,
        may_block=dataset._reading_may_block or bool(notes),
        notes=tuple(notes),
    )
    if arrangement in (_IMAGE_AND_LABEL, _IMAGE_ALONE):
        return pipeline
    transform = None
    if dataset.target_transform is not None and label is not None:
        transform = functools.partial(_on_one, dataset.target_transform, label - (label > image))
    return replace(pipeline, arrangement=arrangement, target_transform=transform)


def _record_feed(dataset: RecordDataset, pipeline: Pipeline, image: int) -> Feed:
    channels = pipeline.decoding.channels

    def for_engine(value: Any) -> Any:
        if isinstance(value, bytes | memoryview | str | tuple):
            return value
        if isinstance(value, np.ndarray) and (axes := image_axes(value.shape, value.dtype)):
            pixels = pixels_of(value.transpose(axes))
            if pixels.shape[2] == channels:
                return pixels
        return pixels_of(dataset._image(value))

    def rows(keys: Sequence[Any]) -> Rows:
        keys = dataset._checked_keys(keys)
        others = dataset._untransformed(keys)
        images = dataset._each(for_engine, keys, others.pop(image))
        targets: Sequence[Any] = others[0] if others else ()
        if pipeline.arrangement is not None:
            targets = list(zip(*others, strict=True)) or [()] * len(keys)
        return Rows([pipeline] * len(keys), images, targets, keys=keys)

    return rows
