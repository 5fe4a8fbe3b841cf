"""Gives classes the names by which pickles know them. Programs have no need to import it.

A pickle names the class of each object that it holds, and must still load when that class has
moved. So a public class is named by its public path, and a private one as an attribute of this
module. Pickles of version 0.1.0 name the modules that defined the classes then, and are led here.
"""

from __future__ import annotations

import dataclasses as _dataclasses
import functools as _functools
import pkgutil as _pkgutil
import sys as _sys
import types as _types
from typing import Any as _Any

from ._base.recognition import rename as _rename
from ._loader import base as _base_loader
from ._loader import runtime as _runtime
from ._order.position import FIRST_STREAM_ORDER as _FIRST_STREAM_ORDER
from ._order.position import Cursor as _Cursor
from .datasets._streaming.base import Streamed as _Streamed

__all__: list[str] = []

_PUBLIC_MODULES = ("fastloader.transforms", "fastloader.datasets", "fastloader.samplers")
_PUBLIC_FUNCTIONS = ("features", "install", "open_image")

# The private parts of public objects. The names on the left are in users' files and never change.
# The right side follows the code.
_PARTS = {
    "BadSample": "_base.errors:BadSample",
    "Location": "_io.locations:Location",
    "Column": "_batch.columns:Column",
    "RaggedRow": "_batch.columns:RaggedRow",
    "map_column": "_batch.columns:_mapped_again",
    "NativeTransform": "transforms._substitute:NativeTransform",
    "BoxTable": "datasets._images.boxes:BoxTable",
    "PathTable": "datasets._paths:PathTable",
    "Content": "datasets._records.content:Content",
    "Fields": "datasets._records.fields:Fields",
    "Nest": "datasets._schema:Nest",
    "File": "datasets._file:File",
    "decode_json": "datasets._shards.member_decoders:_json",
    "decode_npy": "datasets._shards.member_decoders:_array",
    "decode_npz": "datasets._shards.member_decoders:_arrays",
    "decode_text": "datasets._shards.member_decoders:_text",
    "Catalogue": "datasets._shards.dataset:Catalogue",
    "Damage": "datasets._shards.format:Damage",
    "ShardIndex": "datasets._shards.index:ShardIndex",
    "ExampleFormat": "datasets._shards.tfrecord:ExampleFormat",
    "TarFormat": "datasets._shards.webdataset:TarFormat",
    "ShardRecords": "datasets._shards.streamed:ShardRecords",
    "new_shard_stream": "datasets._shards.streamed:_blank",
    "StreamSamples": "datasets._streaming.stream:StreamSamples",
    "Cursor": "datasets._streaming.rotation:Cursor",
    "InterleaveStep": "datasets._streaming.steps:Interleave",
    "MapStep": "datasets._streaming.steps:Map",
    "MapBatchesStep": "datasets._streaming.steps:MapBatches",
    "NestedStep": "datasets._streaming.steps:Nested",
    "ShuffleStep": "datasets._streaming.steps:Shuffle",
    "SourceStep": "datasets._streaming.steps:Iterate",
    "TakeStep": "datasets._streaming.steps:Take",
    "Spans": "datasets._tables.table:Spans",
    "Handle": "datasets._tables.handles:Handle",
    "Memo": "datasets._tables.handles:Memo",
    "HDF5Column": "datasets._tables.hdf5:_Column",
    "HDF5File": "datasets._tables.hdf5:_Opened",
    "LMDBKeyPattern": "datasets._tables.lmdb:_Pattern",
    "open_lmdb": "datasets._tables.lmdb:_open",
    "InPlaceColumn": "datasets._tables.parquet_columns:InPlace",
    "ResidentColumn": "datasets._tables.parquet_columns:Resident",
    "SpilledColumn": "datasets._tables.parquet_columns:Spilled",
    "Explanation": "_inspect.explanation:Explanation",
    "Fingerprint": "_inspect.fingerprint:Fingerprint",
    "Stats": "_inspect.stats:Stats",
    "Verification": "_inspect.verification:Verification",
}

# The parts of a loader that version 0.1.0 pickled. They are imported on demand, as some need torch.
_LOADER_PARTS = {
    "DataLoader": "fastloader:DataLoader",
    "Loader": "fastloader:Loader",
    "Auto": "fastloader._base.options:Auto",
    "Options": "fastloader._base.options:Options",
    "Batched": "fastloader._order.own_samplers:Batched",
    "InOrder": "fastloader._order.own_samplers:InOrder",
    "Shuffled": "fastloader._order.own_samplers:Shuffled",
    "Sharded": "fastloader._order.sharding:Sharded",
    "DistributedSampler": "fastloader._loader.data_loader:_DistributedSampler",
    "Position": "fastloader._order.position:Position",
    "Attributes": "types:SimpleNamespace",  # It stands for a class that is gone.
}

# What the pickles of version 0.1.0 name, by module. After "=" comes today's name, if it differs.
# This is a record of that version, so it does not follow the code.
_RELEASED = {
    "_common.errors": "BadSample",
    "_decoding.lazy_images": "open_image",
    "_describing.fingerprint": "Fingerprint",
    "_features": "features",
    "_install": "install",
    "_loading.base_loader": "RunningState=Attributes",
    "_loading.loader": "Loader",
    "_measuring.stats": "Stats",
    "_options": "Auto Options",
    "_ordering.own_samplers": "Batched InOrder Shuffled",
    "_ordering.public_samplers": "ClassBalanced LengthBuckets Weighted",
    "_ordering.sharding": "Sharded",
    "_planning.explanation": "Explanation",
    "_planning.verification": "Verification",
    "_resuming.epoch_counter": "EpochCounter=Attributes",
    "_resuming.position": "Position Progress=Attributes",
    "_resuming.timeline": "Timeline=Attributes",
    "_streaming.locations": "Location",
    "_streaming.steps": (
        "Interleave=InterleaveStep Map=MapStep MapBatches=MapBatchesStep Nested=NestedStep "
        "Shuffle=ShuffleStep Source=SourceStep Take=TakeStep"
    ),
    "_torch.loader": "DataLoader _DistributedSampler=DistributedSampler",
    "datasets._arrays": "Arrays",
    "datasets._boxes": "BoxTable",
    "datasets._columns": "Column Ragged RaggedRow _mapped_again=map_column",
    "datasets._fields": "Fields Nest",
    "datasets._file": "File",
    "datasets._image_folder": "ImageFolder",
    "datasets._image_list": "ImageList",
    "datasets._member_decoders": (
        "_array=decode_npy _arrays=decode_npz _json=decode_json _text=decode_text"
    ),
    "datasets._paths": "PathTable",
    "datasets._records": "Content",
    "datasets._shard_format": "Damage",
    "datasets._shard_index": "ShardIndex",
    "datasets._sharded": "Catalogue",
    "datasets._stream": "Stream StreamSamples",
    "datasets._streamed_shards": "ShardRecords _blank=new_shard_stream",
    "datasets._tables.files": "Spans",
    "datasets._tables.handles": "Handle Memo",
    "datasets._tables.hdf5": "HDF5 _Column=HDF5Column _Opened=HDF5File",
    "datasets._tables.hugging_face": "HuggingFace",
    "datasets._tables.lmdb": "LMDB _Pattern=LMDBKeyPattern _open=open_lmdb",
    "datasets._tables.parquet": "Parquet",
    "datasets._tables.parquet_columns": (
        "InPlace=InPlaceColumn Resident=ResidentColumn Spilled=SpilledColumn"
    ),
    "datasets._tfrecord": "ExampleFormat TFRecord",
    "datasets._webdataset": "TarFormat WebDataset",
    "transforms._blur": "GaussianBlur PILGaussianBlur",
    "transforms._color._channels": "Grayscale RGB RandomChannelPermutation RandomGrayscale",
    "transforms._color._jitter": "ColorJitter RandomPhotometricDistort",
    "transforms._color._tones": (
        "RandomAdjustSharpness RandomAutocontrast RandomEqualize RandomInvert RandomPosterize "
        "RandomSolarize"
    ),
    "transforms._compose": "Compose",
    "transforms._containers": "Identity Lambda MultiView RandomApply RandomChoice RandomOrder",
    "transforms._crop": "CenterCrop RandomCrop",
    "transforms._detection": (
        "ClampBoundingBoxes RandomIoUCrop RandomResize RandomShortestSize RandomZoomOut "
        "SanitizeBoundingBoxes ScaleJitter"
    ),
    "transforms._flip": "RandomHorizontalFlip RandomVerticalFlip",
    "transforms._interpolation": "InterpolationMode",
    "transforms._mixing": "CutMix MixUp",
    "transforms._padding": "Pad",
    "transforms._policies._augments": "AugMix AutoAugment RandAugment TrivialAugmentWide",
    "transforms._policies._erasing": "RandomErasing",
    "transforms._policies._learned": "AutoAugmentPolicy",
    "transforms._resize": "RandomResizedCrop Resize",
    "transforms._several_crops": "FiveCrop TenCrop",
    "transforms._substitute": "NativeTransform native",
    "transforms._values": (
        "ConvertImageDtype Normalize PILToTensor ToDtype ToImage ToPureTensor ToTensor"
    ),
    "transforms._warps._transforms": "RandomAffine RandomPerspective RandomRotation",
}


def _name_definitions() -> dict[str, _Any]:
    """Gives each class and function its lasting name, and returns them by that name."""
    places = [("fastloader", name, f"fastloader:{name}") for name in _PUBLIC_FUNCTIONS]
    for module in _PUBLIC_MODULES:
        places += [(module, name, f"{module}:{name}") for name in _sys.modules[module].__all__]
    places += [(__name__, name, f"fastloader.{place}") for name, place in _PARTS.items()]
    definitions = {}
    for module, name, place in places:
        definitions[name] = _pkgutil.resolve_name(place)
        _rename(definitions[name], module, name)
    return definitions


def _look_up(module: str, names: dict[str, str], name: str) -> _Any:
    if name not in names:
        raise AttributeError(f"module {module!r} has no attribute {name!r}")
    today = names[name]
    return _DEFINITIONS.get(today) or _pkgutil.resolve_name(_LOADER_PARTS[today])


def _answer_to_released_names() -> None:
    """Lets pickle find each old name. An empty module stands for each one that is gone."""
    for path, entries in _RELEASED.items():
        module = "fastloader"
        for part in path.split("."):
            module = f"{module}.{part}"
            _sys.modules.setdefault(module, _types.ModuleType(module))
        names = {entry.partition("=")[0]: entry.rpartition("=")[2] for entry in entries.split()}
        vars(_sys.modules[module])["__getattr__"] = _functools.partial(_look_up, module, names)


def _runtime_from(state: dict[str, _Any]) -> _runtime.Runtime:
    """Takes a loader's private attributes of version 0.1.0 out of `state`, into a Runtime."""
    options = _dataclasses.replace(
        state.pop("_added_options"),
        is_torch="_chosen_worker_mode" in state,
        worker_mode=state.pop("_chosen_worker_mode", "thread"),
        shuffle=state.pop("_was_told_to_shuffle"),
        owns_sampler=state.pop("_owns_sampler"),
        is_iterable=state.pop("_is_plain_iterable"),
    )
    runtime = _runtime.Runtime(options)
    old, new = state.pop("_epoch_timeline"), runtime.timeline
    new.seeds.order, new.seeds.drawn = state.pop("_order_seed"), state.pop("_drawn_seed", None)
    new.seeds.keeps_hash = True
    new.seeds.reach_users_code = False
    new._next_epoch, new._sampler_epoch_seen = old._epochs._next, old._epochs._seen
    new._stream_calls_seen, new.batches_to_skip = old._times_told, old.batches_to_skip
    # Copying a position adds the fields that it lacked.
    if old.loaded is not None:
        order = _FIRST_STREAM_ORDER if isinstance(state["dataset"], _Streamed) else None
        new.loaded = _dataclasses.replace(old.loaded, stream_order=order)
    if old.latest is not None:
        new.latest = _Cursor(_dataclasses.replace(old.latest.position), old.latest.is_resumed)
        new.latest.has_ended = old.latest.has_ended
        new.latest.sampler_counted_to = old.latest.counted_to
    return runtime


def _restore_loader(loader: object, state: _Any) -> None:
    attributes, slots = state if isinstance(state, tuple) else (state, {})
    vars(loader).update(attributes)
    for name, value in slots.items():
        setattr(loader, name, value)
    if vars(loader).pop("_running_parts", None) is not None:
        vars(loader)[_runtime.ATTRIBUTE] = _runtime_from(vars(loader))


def __getattr__(name: str) -> _Any:
    return _look_up(__name__, {part: part for part in _PARTS}, name)


_DEFINITIONS = _name_definitions()
_answer_to_released_names()
_base_loader.BaseLoader.__setstate__ = _restore_loader  # type: ignore[attr-defined]
