"""Samples: a public dataset as the subcommands read it, through its Source."""

from __future__ import annotations

import argparse
import contextlib
import copy
import os
import re
from collections.abc import Callable, Generator, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from ..._adapters.sources import source_of
from ..._base.cached import cached_property
from ..._base.dtypes import Array
from ..._io.npy import is_npy, load_npy
from ...datasets._schema import Role
from ..output import UsageError, describe
from ..parallel import mapped

T = TypeVar("T")

NO_LABEL = "none"
# These parts of a loader's errors are of no use to the command's user.
_FOR_PYTHON = re.compile(r"(;[\w.]+){8,}(?=')|\. If it is a stray file, pass .*")


@dataclass(frozen=True)
class Choices:
    """The options --image, --label and --root."""

    image: str | None = None
    label: str | None = None
    root: str | None = None
    are_strict: bool = True  # They are not for a second source, which may be of another kind.

    @classmethod
    def of(cls, arguments: argparse.Namespace, are_strict: bool = True) -> Choices:
        return cls(arguments.image, arguments.label, arguments.root, are_strict)

    def refuse(self, *options: str, source: str) -> None:
        for option in options if self.are_strict else ():
            if getattr(self, option) is not None and (option, self.label) != ("label", NO_LABEL):
                raise UsageError(f"--{option} does not apply to {source}")


class Samples:
    """A dataset whose samples are an image and perhaps a label. Threads may read it at once.

    `title` is SOURCE as the user wrote it, without credentials. `paths` are the files that are
    read, if the dataset does not list them itself.
    """

    # For tar shards, these are the fields of the image and the label, whose members `pack` copies.
    tar_fields: tuple[str, str | None] | None = None

    def __init__(self, title: str, dataset: Any, paths: Iterable[str] = ()) -> None:
        self.title, self._dataset, self._paths = title, dataset, paths
        self._source = source_of(dataset)
        self._keyed = self._source.keyed
        self.count = self._source.length  # It is None for a stream.
        self.classes = self._source.class_names

    def dataset(self, transform: Any) -> Any:
        """Returns a copy of the dataset that has the transform, for a loader."""
        dataset = copy.copy(self._dataset)
        dataset.transform = transform
        return dataset

    def files(self) -> Iterable[tuple[str, int | None]]:
        """Returns the path or URL of every file that is read, and its size if that is known."""
        return self._source.files() or ((path, None) for path in self._paths)

    def keys(self, seed: int | None = None, skip: int = 0) -> Generator[Any, None, None]:
        return self._source.keys(seed, skip)

    def name(self, key: Any) -> str:
        return self._keyed.name_of(key)

    @cached_property
    def _folders(self) -> set[str]:
        return {name.rpartition("/")[0] for name, _ in self.files()}

    def short_name(self, key: Any) -> str:
        """Returns the sample's name without its file's folder, which may be moved."""
        folder = name = self.name(key)
        while folder and folder not in self._folders:
            folder = folder.rpartition("/")[0]
        return name.removeprefix(folder + "/")

    @contextlib.contextmanager
    def outcomes(
        self, work: Callable[[Any], T], keys: Generator[Any, None, None], workers: int | None
    ) -> Iterator[Iterator[tuple[Any, T | str]]]:
        """Gives each key with the result of `work`, or with the cause of its error."""

        def attempt(key: Any) -> tuple[Any, T | str]:
            try:
                return key, work(key)
            except Exception as error:
                return key, _FOR_PYTHON.sub("", describe(error).removeprefix(f"{self.name(key)}: "))

        with contextlib.closing(keys), mapped(attempt, keys, workers) as results:
            yield results

    def read(self, key: Any) -> tuple[bytes | Array, Any]:
        """Returns the undecoded image, and its label or None."""
        image, *label = self._keyed.read(key)
        if isinstance(image, str) and self._keyed.schema.position(Role.IMAGE) == 0:
            image = _read_image_file(image)
        if not isinstance(image, bytes | np.ndarray):
            raise ValueError(f"the image is {'null' if image is None else type(image).__name__}")
        return image, label[0] if label else None

    def open_others(self) -> None:
        """Prepares for `others`. It must be called before the keys are taken."""

    def others(self, key: Any) -> dict[str, Any]:
        """Returns the sample's other fields, or for tar shards all of its members."""
        return {}


def _read_image_file(path: str) -> bytes | Array:
    if not os.path.isfile(path):  # A pipe would never answer.
        os.stat(path)
        raise ValueError("it is not a regular file")
    if is_npy(path):
        return load_npy(path)
    with open(path, "rb", buffering=0) as file:
        return file.readall()
