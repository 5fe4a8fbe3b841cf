"""Samplers that need no framework, and that also work in torch's own loader."""

from ._samplers import ClassBalanced, LengthBuckets, Weighted

__all__ = ["ClassBalanced", "LengthBuckets", "Weighted"]
