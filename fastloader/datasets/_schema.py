"""Schema: the fields of a sample and their roles. Nest: the container that holds them."""

from __future__ import annotations

import enum
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple


class Role(enum.Enum):
    IMAGE = enum.auto()  # The dataset's transform takes this field as an image.
    LABEL = enum.auto()  # The dataset's target_transform takes this field.
    MASK = enum.auto()
    BOXES = enum.auto()
    OTHER = enum.auto()


class Field(NamedTuple):
    name: str
    role: Role


@dataclass(frozen=True)
class Schema:
    """The fields of a sample, in order. A dataset that does not declare its fields has none."""

    fields: tuple[Field, ...] = ()

    @staticmethod
    def of(names: Iterable[str], image: int | None, label: int | None) -> Schema:
        """Returns the Schema of the named fields, given the positions of the image and label."""
        roles = {label: Role.LABEL, image: Role.IMAGE}
        return Schema(tuple(Field(name, roles.get(i, Role.OTHER)) for i, name in enumerate(names)))

    def position(self, role: Role) -> int | None:
        """Returns the position of the first field that has the role, if there is one."""
        return next((i for i, field in enumerate(self.fields) if field.role is role), None)


@dataclass(frozen=True)
class Nest:
    """Whether a sample holds its fields in a tuple or a dict, or is its only field."""

    keys: tuple[Any, ...] | None = None
    is_bare: bool = False

    def sample(self, values: Sequence[Any]) -> Any:
        if self.keys is not None:
            return dict(zip(self.keys, values, strict=True))
        return values[0] if self.is_bare else tuple(values)

    def batch(self, columns: list[Any]) -> Any:
        return columns if self.keys is None and not self.is_bare else self.sample(columns)

    def column(self, values: Sequence[Any]) -> Sequence[Any]:
        """Returns a field's values in the container that torch's collation would put them in."""
        return tuple(values) if self.keys is None and not self.is_bare else list(values)
