"""Gaussian blurs."""

from ._transforms import GaussianBlur, PILGaussianBlur

__all__ = ["GaussianBlur", "PILGaussianBlur"]
