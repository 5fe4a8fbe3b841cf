"""Source: the one interface through which the rest of fastloader sees any dataset."""

from __future__ import annotations

import os
from collections.abc import Callable, Container, Generator, Iterator, Mapping, Sequence
from typing import Any, ClassVar

import numpy as np

from .. import _core
from .._base.cached import cached_property
from .._base.frameworks import is_tensor
from .._base.recognition import Unsupported, known_class, qualified_name
from .._base.versions import require_supported
from .._batch.values import length_of, plain
from .._order.access import Access
from .._order.share import Share
from ._native.feed_builder import FeedBuilder
from ._native.feeds import Feed
from ._native.row_table import Locate, NotRows, TableBuilder
from ._schema import Schema

Describe = Callable[[Any, bool], Any]

# torchvision's datasets, and most hand-written ones, keep per-sample values under these names.
_USUAL_COLUMNS = (
    *("samples", "data", "images", "paths", "image_paths", "files", "filenames"),
    *("targets", "labels"),
)
_TRANSFORMS = ("transform", "target_transform", "transforms")
_SOURCE_CLASSES: dict[type | str, type[Source]] = {}


class Source:
    """A view of a dataset. This base class serves for datasets that fastloader does not know.

    A subclass names its dataset class, as in `class ArraysSource(Source, of=Arrays)`. It names
    another library's class by its qualified name, so that the library need not be imported.
    A Source is cheap to make, and is made anew for each epoch, since a dataset may change.
    """

    _dataset_class: ClassVar[type | str]

    def __init_subclass__(cls, of: type | str | None = None) -> None:
        if of is not None:
            cls._dataset_class = of
            _SOURCE_CLASSES[of] = cls

    @staticmethod
    def of(dataset: Any, is_iterable: bool = False) -> Source:
        """Returns the Source that is registered for the dataset's nearest base class."""
        for base in type(dataset).__mro__:
            if kind := _SOURCE_CLASSES.get(base) or _SOURCE_CLASSES.get(qualified_name(base)):
                return kind(dataset, is_iterable)
        return Source(dataset, is_iterable)

    def __init__(self, dataset: Any, is_iterable: bool = False) -> None:
        self.dataset = dataset
        self.name = type(dataset).__name__
        self._is_iterable = is_iterable

    # The following members say how the samples are reached.

    @property
    def access(self) -> Access:
        return Access.ITERATED if self._is_iterable else Access.INDEXED

    @property
    def length(self) -> int | None:
        return length_of(self.dataset)

    @property
    def keyed(self) -> Source:
        """The Source of `samples`, which differs from this one only for a stream."""
        return self

    @property
    def samples(self) -> Any:
        """The object that Python indexes with a key, or iterates, to get a sample."""
        return self.keyed.dataset

    def records(self, share: Share) -> Generator[Any, None, None]:
        """Yields a stream's undecoded records, which serve as its keys."""
        raise TypeError(f"{self.name} is not a stream")

    def keys(self, seed: int | None = None, skip: int = 0) -> Generator[Any, None, None]:
        """Yields the key of every sample after the first `skip`. A seed shuffles them."""
        if self.access is Access.STREAMED:
            yield from self.records(Share(seed or 0, shuffle=seed is not None, skip=skip))
        elif seed is None:
            yield from range(skip, len(self.dataset))
        else:
            yield from map(int, _core.permutation(_core.key(seed), len(self.dataset))[skip:])

    def read(self, key: Any) -> list[Any]:
        """Returns a value for each field of the schema, before any transform.

        An image stays as it is stored: as a file's bytes, a path or an array.
        """
        raise TypeError(f"{self.name} gives only finished samples")

    def name_of(self, key: Any) -> str:
        """Returns where a sample is stored, for errors and reports."""
        return f"{self.name}, sample {key!r}"

    @property
    def epoch_told(self) -> tuple[int, int]:
        """How often a stream's `set_epoch` was called, and the epoch that it was last given."""
        return 0, 0

    @property
    def makes_samples_itself(self) -> bool:
        """Whether this is a stream whose records are finished by the user's own functions."""
        return False

    @property
    def fetches_whole_batches(self) -> bool:
        """Whether the dataset's `__getitems__` reads a batch in a way of its own."""
        return bool(getattr(self.dataset, "__getitems__", None))

    @property
    def is_one_shot(self) -> bool:
        """Whether reading the samples uses them up."""
        return self._is_iterable and isinstance(self.dataset, Iterator)

    # The following members say what a sample holds.

    @property
    def schema(self) -> Schema:
        """The fields of a sample. Finding their roles may read a few records."""
        return Schema()

    @property
    def class_names(self) -> Mapping[int, str]:
        """The name of each class, or none if a target_transform may have renumbered them."""
        dataset = self.dataset
        if getattr(dataset, "target_transform", None) is not None:
            return {}
        if isinstance(numbers := getattr(dataset, "class_to_idx", None), Mapping):
            return {number: str(name) for name, number in numbers.items()}
        if isinstance(classes := getattr(dataset, "classes", None), list | tuple):
            return dict(enumerate(map(str, classes)))
        if isinstance(features := getattr(dataset, "features", None), Mapping):
            named = [feature.names for feature in features.values() if hasattr(feature, "names")]
            return dict(enumerate(named[0])) if len(named) == 1 else {}
        # Users' own wrappers often keep their datasets under the names that torch's use.
        inner = getattr(dataset, "datasets", None)
        if not (isinstance(inner, list) and inner):
            inner = [getattr(dataset, "dataset", None)]
        names = [Source.of(it).class_names for it in inner if it is not None and it is not dataset]
        return names[0] if names and all(each == names[0] for each in names) else {}

    @property
    def transform(self) -> Any:
        """The dataset's transform, if it keeps one under that name."""
        return getattr(self.dataset, "__dict__", {}).get("transform")

    @property
    def has_uint8_images(self) -> bool:
        """Whether the images that reach the transform are known to have 8 bits a channel."""
        return False

    @property
    def is_annotated(self) -> bool:
        """Whether every sample has a mask or boxes, which need a collation of their own."""
        return False

    # The following members describe the dataset without making a sample.

    @property
    def parts(self) -> Sequence[Source]:
        """The Sources directly inside a Subset or a ConcatDataset."""
        return ()

    def leaves(self) -> Iterator[Source]:
        """Yields the innermost Sources, which hold the samples."""
        if not self.parts:
            yield self
        for part in self.parts:
            yield from part.leaves()

    def files(self) -> list[tuple[str, int | None]]:
        """Returns the name of each shard or table, and its size if that is known."""
        return [file for part in self.parts for file in part.files()]

    @property
    def root(self) -> str | None:
        """The folder in which the dataset keeps its files, if it names one."""
        root = getattr(self.dataset, "__dict__", {}).get("root")
        return os.fsdecode(root) if isinstance(root, str | os.PathLike) else None

    @cached_property
    def _columns(self) -> dict[str, Any]:
        """The sequences in which the dataset keeps a value for each sample, by name."""
        attributes, count = getattr(self.dataset, "__dict__", {}), length_of(self.dataset)
        return {
            name: column
            for name in _USUAL_COLUMNS
            if isinstance(column := attributes.get(name), list | tuple | np.ndarray)
            or is_tensor(column)
            if length_of(column) == count
        }

    @property
    def has_entries(self) -> bool:
        """Whether `entry` tells more of a sample than its index."""
        return any(part.has_entries for part in self.parts) if self.parts else bool(self._columns)

    def entry(self, key: Any) -> dict[str, Any]:
        """Returns what the dataset keeps for a sample, such as its file and its label."""
        entry = {name: plain(column[int(key)]) for name, column in self._columns.items()}
        pair = entry.get("samples")
        if isinstance(pair, list) and len(pair) == 2 and isinstance(pair[0], str):
            return {"file": pair[0], "label": pair[1]}
        return entry or {"index": plain(key)}

    def identity(self, describe: Describe, in_full: bool) -> dict[str, Any]:
        """Returns the class, length and settings, as states and manifests store them.

        `describe` turns any object into plain values. A manifest asks for all of it, `in_full`.
        """
        heading = {"class": self.name, "length": length_of(self.dataset)}
        return heading | self._settings(describe, in_full)

    def _settings(self, describe: Describe, in_full: bool) -> dict[str, Any]:
        attributes = getattr(self.dataset, "__dict__", {})
        # torchvision's datasets hold their two transforms a second time, in a StandardTransform.
        return {
            name: describe(attributes[name], in_full)
            for name in _TRANSFORMS
            if name in attributes and type(attributes[name]).__name__ != "StandardTransform"
        }

    # The native executors read the dataset through the following methods.

    def feed(self, builder: FeedBuilder) -> Feed:
        """Returns the function that turns keys into rows for the engine, or raises Unsupported."""
        raise Unsupported(f"{self.name} is not a dataset that fastloader knows")

    def locator(self, builder: TableBuilder) -> Locate:
        """Returns the function that finds plain rows for C to gather, or raises NotRows."""
        raise NotRows

    def _require_unchanged(self, may_override: Container[str] = ()) -> None:
        """Raises Unsupported if a subclass or a patch changes how the dataset makes samples."""
        known = self._dataset_class
        name = known if isinstance(known, str) else qualified_name(known)
        known_class(self.dataset, [name], may_override)
        require_supported(name.partition(".")[0])
