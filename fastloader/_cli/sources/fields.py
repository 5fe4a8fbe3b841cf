"""Chooses the image's and the label's field from a few records."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ..._base.dtypes import Array
from ..._io.images import has_image_header
from ..._io.npy import image_axes
from ...datasets._fields import LABEL_NAME
from ..output import MISUSED, CommandError, complain
from .base import NO_LABEL

EXAMPLES = 16  # records to look at
Examples = Mapping[str, Sequence[Any]]  # by field, its values in them

_ANNOTATION = re.compile("mask|seg|depth|annotation|label|target", re.IGNORECASE)
_BOOKKEEPING = re.compile(r"(^|[^a-z])(id|idx|index|width|height|channels)$", re.IGNORECASE)
_PLACEHOLDER = re.compile(r"[-_/:]?\{.*\}$")  # of LMDB's keys
_PLAIN_INTEGER = re.compile(rb"\s*(0|-?[1-9][0-9]{0,17})\s*")


def is_image(value: Any) -> bool:
    if isinstance(value, np.ndarray):
        return image_axes(value.shape, value.dtype) is not None
    return isinstance(value, bytes) and has_image_header(value)


def require_image(value: Any) -> bytes | Array:
    if not isinstance(value, bytes | np.ndarray):
        raise ValueError(f"the image is {'null' if value is None else type(value).__name__}")
    return value


def is_text(value: Any) -> bool:
    return isinstance(value, bytes) and "".join(as_text(value).split()).isprintable()


def as_text(value: Any) -> Any:
    return value.decode("utf-8", "surrogateescape") if isinstance(value, bytes) else value


def as_label(value: Any) -> Any:
    """Formats that hold only bytes write a class as its digits."""
    is_number = isinstance(value, bytes) and _PLAIN_INTEGER.fullmatch(value)
    return int(value) if is_number else as_text(value)


def _listed(names: Sequence[str] | Examples) -> str:
    return ", ".join(map(repr, names)) or "none"


def _require(option: str, name: str, title: str, examples: Examples) -> str:
    if not any(choice in examples for choice in (name, *name.split(";"))):
        raise CommandError(
            f"--{option} {name}: {title} has no such field; it has {_listed(examples)}", MISUSED
        )
    return name


def choose_image(chosen: str | None, found: Sequence[str], title: str, examples: Examples) -> str:
    """`found` are the fields that hold images."""
    if chosen is not None:
        return _require("image", chosen, title, examples)
    likely = [name for name in found if not _ANNOTATION.search(name)] or found
    if len(likely) == 1:
        return likely[0]
    if likely:
        raise CommandError(f"{title} has images in {_listed(found)}; choose with --image", MISUSED)
    raise CommandError(
        f"no field of {title} holds image files or uint8 pixels; it has {_listed(examples)}. "
        "If one does, choose it with --image",
        MISUSED,
    )


def choose_label(chosen: str | None, title: str, examples: Examples) -> str | None:
    """`examples` lack the image's field."""
    if chosen is not None:
        return None if chosen == NO_LABEL else _require("label", chosen, title, examples)
    plain = [name for name, values in examples.items() if not any(map(is_image, values))]
    named = [n for n in plain if LABEL_NAME.search(_PLACEHOLDER.sub("", n)) or n.lower() == "y"]
    if len(named) > 1:
        raise CommandError(
            f"{title} has labels in {_listed(named)}; choose with --label, or say --label none",
            MISUSED,
        )
    if named:
        return named[0]
    if numbers := [
        name
        for name in plain
        if not _BOOKKEEPING.search(name)
        and all(isinstance(as_label(value), int | np.integer) for value in examples[name])
    ]:
        complain(f"reading no labels; --label would choose them, perhaps from {_listed(numbers)}")
    return None
