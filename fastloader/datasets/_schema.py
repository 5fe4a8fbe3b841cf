"""Schema: the fields of a sample and their roles."""

from __future__ import annotations

import enum
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple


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
