"""Picklable datasets that need no framework, and that also work in torch's own loader."""

from ._image_folder import ImageFolder
from ._image_list import ImageList

__all__ = ["ImageFolder", "ImageList"]
