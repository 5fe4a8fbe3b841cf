"""What the subcommands ask of any SOURCE."""

from __future__ import annotations

import abc
import argparse
import copy
from collections.abc import Generator, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from ... import _core
from ..._base.dtypes import Array
from ..output import MISUSED, CommandError, describe

NO_LABEL = "none"


@dataclass(frozen=True)
class Choices:
    """The options --image, --label and --root."""

    image: str | None = None
    label: str | None = None
    root: str | None = None
    are_strict: bool = True

    @classmethod
    def of(cls, arguments: argparse.Namespace) -> Choices:
        return cls(arguments.image, arguments.label, arguments.root)

    def where_they_apply(self) -> Choices:
        """For a second source, which may be of another kind than the first."""
        return replace(self, are_strict=False)

    def refuse(self, *options: str, source: str) -> None:
        for option in options if self.are_strict else ():
            if getattr(self, option) is not None and (option, self.label) != ("label", NO_LABEL):
                raise CommandError(f"--{option} does not apply to {source}", MISUSED)


def with_transform(dataset: Any, transform: Any) -> Any:
    dataset = copy.copy(dataset)
    dataset.transform = transform
    return dataset


class Source(abc.ABC):
    """Samples, found by keys. Several threads may read at once."""

    title: str  # as the user wrote it, without credentials
    count: int | None  # None for a stream
    classes: Mapping[int, str] = {}

    def keys(self, seed: int | None = None, skip: int = 0) -> Generator[Any, None, None]:
        """In the source's order, or with a seed in a shuffled one."""
        assert self.count is not None
        if seed is None:
            yield from range(skip, self.count)
        else:
            yield from map(int, _core.permutation(_core.key(seed), self.count)[skip:])

    @abc.abstractmethod
    def name(self, key: Any) -> str: ...

    @abc.abstractmethod
    def short_name(self, key: Any) -> str:
        """The same wherever the source has been moved to."""

    def cause(self, key: Any, error: Exception) -> str:
        """Why a sample is bad, without its name."""
        return describe(error).removeprefix(f"{self.name(key)}: ")

    @abc.abstractmethod
    def read(self, key: Any) -> tuple[bytes | Array, Any]:
        """The undecoded image, and its label or None."""

    def open_others(self) -> None:  # noqa: B027
        """Comes before any call of `others`."""

    def others(self, key: Any) -> dict[str, Any]:
        """The sample's fields besides those."""
        return {}

    @abc.abstractmethod
    def files(self) -> Iterable[tuple[str, int | None]]:
        """The path or URL of all that it reads, and the size if that is known."""

    @abc.abstractmethod
    def dataset(self, transform: Any) -> Any:
        """For a loader."""
