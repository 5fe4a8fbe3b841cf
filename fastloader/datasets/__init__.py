"""Picklable datasets that need no framework, and that also work in torch's own loader."""

from .._batch.columns import Ragged
from ._arrays import Arrays
from ._image_folder import ImageFolder
from ._image_list import ImageList
from ._stream import Stream
from ._tables.hdf5 import HDF5
from ._tables.hugging_face import HuggingFace
from ._tables.lmdb import LMDB
from ._tables.parquet import Parquet
from ._tfrecord import TFRecord
from ._webdataset import WebDataset

__all__ = [
    "HDF5",
    "LMDB",
    "Arrays",
    "HuggingFace",
    "ImageFolder",
    "ImageList",
    "Parquet",
    "Ragged",
    "Stream",
    "TFRecord",
    "WebDataset",
]
