"""A sample as the members of a tar file, named as the webdataset library decodes them."""

import base64
import contextlib
import io
import json
import re
import tarfile
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from ..._io.images import is_encoded_image
from ...datasets._records.content import is_image
from ..sources import Samples
from .images import extension_of, pack_image

END_OF_TAR = bytes(2 * tarfile.BLOCKSIZE)
ORIGIN = "source.txt"
_PLACES_IN_AN_IMAGE = re.compile("mask|seg|box|point|polygon|depth", re.IGNORECASE)


class PackedSample(NamedTuple):
    members: dict[str, bytes]  # The keys are extensions.
    image_extension: str
    label_extension: str | None
    was_resized: bool
    unscaled: list[str]  # These fields seem to describe the image as it was before resizing.


def _as_json(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    return base64.b64encode(value).decode() if isinstance(value, bytes) else str(value)


def _npy(array: Any) -> bytes:
    file = io.BytesIO()
    np.save(file, array, allow_pickle=False)
    return file.getvalue()


def _label_member(label: Any) -> tuple[str, bytes]:
    array = np.asarray(label)
    if isinstance(label, str):
        label = label.encode("utf-8", "surrogateescape")
    if isinstance(label, bytes):
        return "txt", label
    if array.dtype.kind in "biu" and array.ndim == 0:
        return "cls", str(int(array)).encode()
    if array.dtype.kind in "biuf":
        return "npy", _npy(array)
    return "label.json", json.dumps(label, default=_as_json).encode()


def _add(members: dict[str, bytes], extension: str, data: bytes) -> str:
    """Adds a member and returns its extension, which gets a prefix if it is taken."""
    while extension in members:
        extension = f"other.{extension}"
    members[extension] = data
    return extension


def _add_fields(members: dict[str, bytes], fields: dict[str, Any]) -> None:
    """Gives bytes and arrays a member each. The other fields share one member of JSON."""
    plain = {}
    for name, value in fields.items():
        stem = re.sub(r"[^a-z0-9_-]+", "_", name.lower())
        if isinstance(value, bytes):
            kind = "bin"
            if is_encoded_image(value):
                with contextlib.suppress(Exception):  # It stays what it is.
                    kind = extension_of(Image.open(io.BytesIO(value)))
            _add(members, f"{stem}.{kind}", value)
        elif isinstance(value, np.ndarray) and value.ndim and value.dtype.kind in "biufc":
            _add(members, f"{stem}.npy", _npy(value))
        else:
            plain[name] = value
    if plain:
        _add(members, "json", json.dumps(plain, default=_as_json).encode())


def _present(field: str, members: dict[str, bytes]) -> str:
    return next(name for name in field.split(";") if name in members)


def pack_sample(
    source: Samples, max_side: int | None, quality: int | None, key: Any
) -> PackedSample:
    """Keeps the names and the bytes of a tar's members, except for an image that is shrunk."""
    data, label = source.read(key)
    image, others = pack_image(data, max_side, quality), source.others(key)
    if source.tar_fields is None:
        extension, members = image.extension, {image.extension: image.data}
        label_extension = None if label is None else _add(members, *_label_member(label))
        _add_fields(members, others)
    else:
        members, (image_field, label_field) = dict(others), source.tar_fields
        extension = _present(image_field, members)
        label_extension = label_field and _present(label_field, members)
        del others[extension]
        if image.was_resized:
            del members[extension]
            renamed = re.sub(r"[^.]+(\.gz)?$", image.extension, extension)
            extension = extension if renamed in members else renamed
            members[extension] = image.data
    members.setdefault(ORIGIN, source.short_name(key).encode("utf-8", "backslashreplace"))
    unscaled = [
        name
        for name, value in (others.items() if image.was_resized else ())
        if _PLACES_IN_AN_IMAGE.search(name) or is_image(value)
    ]
    return PackedSample(members, extension, label_extension, image.was_resized, unscaled)


def tar_entries(key: str, members: dict[str, bytes]) -> bytes:
    """Returns tar entries without a time or an owner, so that packing is repeatable."""
    parts = []
    for extension, data in members.items():
        entry = tarfile.TarInfo(f"{key}.{extension}")
        entry.size = len(data)
        parts += [entry.tobuf(tarfile.PAX_FORMAT), data, bytes(-len(data) % tarfile.BLOCKSIZE)]
    return b"".join(parts)
