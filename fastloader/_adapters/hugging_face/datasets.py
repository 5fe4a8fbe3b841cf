"""A bare `datasets.Dataset` as a record dataset that gives exactly that library's samples."""

from __future__ import annotations

import weakref
from collections.abc import Sequence
from typing import Any

from ..._base.dtypes import Array
from ..._base.recognition import Unsupported, known_class, qualified_name
from ..._base.versions import has_changed, too_old
from ..._io.images import Decoding, stored_mode
from ...datasets._native.feed_builder import FeedBuilder
from ...datasets._native.feeds import Feed
from ...datasets._records.content import Content
from ...datasets._records.dataset import IMAGE
from ...datasets._records.source import RecordSource
from ...datasets._tables.hugging_face import ArrowSource, HuggingFace, is_image_feature
from ...transforms import PILToTensor

_PRIVATE_NAMES = ("_indices", "_fingerprint", "_info", "_format_kwargs")
_ADVICE = "fastloader.datasets.HuggingFace(dataset, transform=...) is native"
_READING_METHODS = {"__getitem__", "__getitems__", "_getitem", "data", "features", "format"}
# Every header is read to learn the images' mode, which takes long in more than this.
_MAX_BYTES_TO_EXAMINE = 1 << 30
_modes: weakref.WeakKeyDictionary[Any, tuple[Any, str | None]] = weakref.WeakKeyDictionary()


def release_obstacle(dataset: Any) -> str | None:
    """Returns why fastloader cannot read the insides of a `datasets.Dataset`, if it cannot."""
    missing = (f"a Dataset has no {name}" for name in _PRIVATE_NAMES if not hasattr(dataset, name))
    return too_old("datasets") or next((has_changed("datasets", gap) for gap in missing), None)


class _AsFormatted(HuggingFace):
    """The other columns go through the library's own formatting."""

    def __init__(self, dataset: Any, names: list[str], image: str) -> None:
        transform = PILToTensor() if dataset.format["type"] == "torch" else None
        super().__init__(dataset, fields={name: name for name in names}, transform=transform)
        self._contents = [IMAGE if name == image else Content.OTHER for name in names]
        self._image_name = image
        others = [name for name in names if name != image]
        self._others = dataset.select_columns(others) if others else None

    def _decoding(self) -> Decoding:
        return Decoding(self.mode, exif=True, scales_16_bit=False)

    def _images(self, keys: Sequence[int]) -> list[Any]:
        return list(map(self._column(self._image_name).__getitem__, self._table_rows(keys)))

    def _read(self, keys: Sequence[int]) -> list[list[Any]]:
        columns = {} if self._others is None else self._others[list(keys)]
        columns[self._image_name] = self._images(keys)
        return [list(columns[name]) for name in self._fields.names]


def _common_mode(records: _AsFormatted) -> str | None:
    dataset, name = records._dataset, records._image_name
    if dataset not in _modes or _modes[dataset][0] != (dataset._fingerprint, name):
        mode = None
        if dataset.data.column(name).nbytes <= _MAX_BYTES_TO_EXAMINE:
            images = records._images(range(len(records)))
            modes = {stored_mode(data) if isinstance(data, memoryview) else None for data in images}
            mode = modes.pop() if len(modes) == 1 else None
        _modes[dataset] = (dataset._fingerprint, name), mode
    return _modes[dataset][1]


def _has_urls(column: Any) -> bool:
    for chunk in column.chunks:
        if chunk.field("bytes").null_count:
            paths = chunk.field("path").filter(chunk.field("bytes").is_null()).to_pylist()
            if any("://" in path for path in paths if path):
                return True
    return False


def _as_records(dataset: Any) -> HuggingFace:
    if obstacle := release_obstacle(dataset):
        raise Unsupported(obstacle)
    base = next(cls for cls in type(dataset).__mro__ if cls.__module__ == "datasets.arrow_dataset")
    known_class(dataset, [qualified_name(base)], may_override=set(dir(base)) - _READING_METHODS)
    form, features = dataset.format, dataset.features
    if form["type"] == "custom":
        raise Unsupported(f"the function given to with_transform is your own code; {_ADVICE}")
    if form["type"] not in (None, "torch") or form["format_kwargs"] or form["output_all_columns"]:
        raise Unsupported(f'of the formats, plain with_format("torch") is native; {_ADVICE}')
    names = [name for name in dataset.column_names if name in form["columns"]]
    images = [name for name in names if is_image_feature(features[name]) and features[name].decode]
    if len(images) != 1:
        raise Unsupported(f"the dataset has {len(images)} decoded Image columns; one is native")
    if _has_urls(dataset.data.column(images[0])):
        raise Unsupported("some of the images are URLs, which only the datasets library fetches")
    records = _AsFormatted(dataset, names, images[0])
    mode = features[images[0]].mode or _common_mode(records)
    if mode is None:
        raise Unsupported(
            f"the images may differ in their channels; cast_column({images[0]!r}, "
            'datasets.Image(mode="RGB")) makes them native'
        )
    records.mode = mode
    return records


class DatasetSource(ArrowSource, of="datasets.arrow_dataset.Dataset"):
    def release_obstacle(self) -> str | None:
        return release_obstacle(self.dataset)

    def table_rows(self) -> Array | None:
        indices = self.dataset._indices
        return None if indices is None else indices.column(0).to_numpy()

    def feed(self, builder: FeedBuilder) -> Feed:
        return RecordSource(_as_records(self.dataset)).feed(builder)
