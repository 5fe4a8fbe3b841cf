"""A loader for Keras 3's `fit`, `evaluate` and `predict`, on any backend."""

from ._keras import adapt

__all__ = ["adapt"]
