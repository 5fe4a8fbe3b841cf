"""Samplers that need no framework, and that also work in torch's own loader."""

from ._order.public_samplers import ClassBalanced, LengthBuckets, Weighted

__all__ = ["ClassBalanced", "LengthBuckets", "Weighted"]
