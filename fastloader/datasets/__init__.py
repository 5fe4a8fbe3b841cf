"""Picklable datasets that need no framework, and that also work in torch's own loader."""

from ._arrays import Arrays
from ._columns import Ragged
from ._image_folder import ImageFolder
from ._image_list import ImageList
from ._stream import Stream
from ._tfrecord import TFRecord
from ._webdataset import WebDataset

__all__ = ["Arrays", "ImageFolder", "ImageList", "Ragged", "Stream", "TFRecord", "WebDataset"]
