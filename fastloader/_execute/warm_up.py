"""A fork server imports this after the program's modules, and its workers inherit the result."""

from .._adapters import hooks
from .._base.frameworks import loaded

if loaded("torch") is not None:
    from . import processes  # noqa: F401

    hooks.prepare_for_workers()
