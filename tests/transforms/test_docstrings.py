"""help() and editors describe every public transform, its methods and their arguments."""

import enum
import inspect
import re

import pytest

from fastloader import transforms


def undescribed(owner, function):
    """Returns the arguments of `function` that the docstring of `owner` does not describe."""
    assert owner.__doc__, f"{owner.__qualname__} has no docstring of its own"
    names = (name for name in inspect.signature(function).parameters if name != "self")
    return [name for name in names if not re.search(rf"`{name}`|\n +\*?{name}: ", owner.__doc__)]


@pytest.mark.parametrize("name", transforms.__all__)
def test_the_docstring_describes_each_argument(name):
    public = getattr(transforms, name)
    if isinstance(public, enum.EnumMeta):
        assert public.__doc__
        return
    assert undescribed(public, public) == []
    for member, method in inspect.getmembers(public, inspect.isfunction):
        if member == "__call__" or not member.startswith("_"):
            assert undescribed(method, method) == []
