"""Checks the arguments that users pass. Each error has the `name` of its argument."""

import operator
from typing import Any


def positive(name: str, value: Any) -> int:
    """Returns the value as an int, or raises ValueError unless it is an integer above 0."""
    if isinstance(value, bool) or not hasattr(value, "__index__") or value < 1:
        raise ValueError(f"{name} must be a positive integer, not {value!r}")
    return operator.index(value)


def check_choice(name: str, value: object, *choices: object) -> None:
    """Raises ValueError unless the value equals one of the choices and has its type."""
    if not any(type(value) is type(choice) and value == choice for choice in choices):
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")


def check_integer(name: str, value: Any) -> None:
    """Raises TypeError unless the value is an integer or None."""
    if value is not None and (isinstance(value, bool) or not hasattr(value, "__index__")):
        raise TypeError(f"{name} must be an integer or None, not {value!r}")
