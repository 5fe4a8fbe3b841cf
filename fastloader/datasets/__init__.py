"""Picklable datasets that need no framework, and that also work in torch's own loader."""

from .._batch.columns import Ragged
from ._arrays import Arrays
from ._images.image_folder import ImageFolder
from ._images.image_list import ImageList
from ._shards.tfrecord import TFRecord
from ._shards.webdataset import WebDataset
from ._streaming.stream import Stream
from ._tables.hdf5 import HDF5
from ._tables.hugging_face import HuggingFace
from ._tables.lmdb import LMDB
from ._tables.parquet import Parquet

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
