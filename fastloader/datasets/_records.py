"""What all record datasets share. A format only reads the undecoded values of a batch of keys."""

from __future__ import annotations

import abc
import enum
import functools
import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Literal

import numpy as np
from PIL import Image

from .._common.cached import cached_property
from .._common.errors import in_field, naming
from .._decoding.images import as_bytes, decode_with_pillow, is_encoded_image, load_image
from .._decoding.npy import as_image, image_axes
from ._fields import Decoder, Fields, FieldsArgument
from ._image_dataset import ImageDataset

_RECORDS_TO_EXAMINE = 16
_RECORDS_TO_DOUBT = 4
_FIELDS_TO_NAME = 50


class Content(enum.Enum):
    """What a field holds."""

    IMAGE = enum.auto()  # a file's bytes, a path or a PIL image
    PIXELS = enum.auto()  # an array, which is an image only to a transform
    OTHER = enum.auto()


IMAGE: Literal[Content.IMAGE] = Content.IMAGE
FormatDecoder = Decoder | Literal[Content.IMAGE] | None


def _content_of(value: Any) -> Content:
    if isinstance(value, Image.Image) or (isinstance(value, bytes) and is_encoded_image(value)):
        return Content.IMAGE
    is_pixels = isinstance(value, np.ndarray) and image_axes(value.shape, value.dtype)
    return Content.PIXELS if is_pixels else Content.OTHER


def unknown_field(kind: str, name: str, existing: Iterable[str]) -> ValueError:
    """`kind` is the format's word for a field, such as "column"."""
    names = list(map(repr, existing))
    found = ", ".join(names[:_FIELDS_TO_NAME]) or "none"
    if len(names) > _FIELDS_TO_NAME:
        found += f" and {len(names) - _FIELDS_TO_NAME} more"
    return ValueError(f"there is no {kind} {name!r}; there are: {found}")


class RecordDataset(ImageDataset, abc.ABC):
    """Samples that are made of some fields of a record.

    Keys are indices, from 0, if the class has a length; otherwise they are whatever `_read` takes.
    """

    def __init__(
        self,
        fields: FieldsArgument,
        *,
        transform: Callable[[Any], Any] | None = None,
        target_transform: Callable[[Any], Any] | None = None,
        mode: str = "RGB",
        exif: bool = False,
        draft: bool = False,
    ) -> None:
        super().__init__(transform, target_transform, mode, exif, draft)
        self._fields = Fields(fields)
        if target_transform is not None and len(self._fields) < 2:
            raise ValueError("target_transform needs a second field")

    # What a format supplies. Several threads may call these at once.

    @abc.abstractmethod
    def _read(self, keys: Sequence[Any]) -> Sequence[Sequence[Any]]:
        """A column for each of `_fields.names`, with an undecoded value for each key.

        Bytes may come as a memoryview or, as any tuple is taken, a range of a file.
        One bad key fails the whole call.
        """

    @abc.abstractmethod
    def _name(self, key: Any) -> str:
        """For errors: the file, and the record's key or offset in it. It must not fail."""

    @abc.abstractmethod
    def _files(self) -> list[tuple[str, int | None]]:
        """The name of each file, without credentials, and its size."""

    def _decoder(self, name: str) -> FormatDecoder:
        """For a field that the user gave no decoder: a function of its value, or IMAGE. With None
        the value stays as it is, and the first records show whether it is an image."""
        return None

    def _first_keys(self) -> Iterable[Any]:
        """A few records that show what the fields hold. They are read only while in doubt."""
        count = len(self)  # type: ignore[arg-type]
        examined = min(count, _RECORDS_TO_EXAMINE)
        return [i * count // examined for i in range(examined)]

    @property
    def _reading_may_block(self) -> bool:
        """False only if `_read` is a quick look-up in memory."""
        return True

    # Which field is what.

    @cached_property
    def _decoders(self) -> list[FormatDecoder]:
        pairs = zip(self._fields.names, self._fields.decoders, strict=True)
        return [self._decoder(name) if own is None else own for name, own in pairs]

    @cached_property
    def _contents(self) -> list[Content]:
        contents = [IMAGE if decoder is IMAGE else Content.OTHER for decoder in self._decoders]
        owns = self._fields.decoders
        unknown = [i for i, own in enumerate(owns) if own or self._decoders[i] is None]
        if IMAGE not in contents:  # a format's own decoder may give an array
            unknown = list(range(len(contents)))
        errors, read = [], 0
        for key in self._first_keys() if unknown else ():
            try:
                columns = self._columns([key], undecoded=None)
            except Exception as error:  # which on_error may be there to pass over
                errors.append(error)
                continue
            read += 1
            for i in unknown:
                if contents[i] is Content.OTHER:
                    contents[i] = _content_of(columns[i][0])
            # Such a value may be a broken image, whose place a mask must not take.
            is_in_doubt = read < _RECORDS_TO_DOUBT and any(
                contents[i] is Content.OTHER and isinstance(columns[i][0], bytes | None)
                for i in unknown
            )
            if not is_in_doubt and (IMAGE in contents or Content.PIXELS in contents):
                break
        if errors and not read and IMAGE not in contents:
            raise errors[0]
        return contents

    @property
    def _image_field(self) -> int | None:
        """The one that `transform` takes as a PIL image."""
        for content in (IMAGE,) if self.transform is None else (IMAGE, Content.PIXELS):
            if content in self._contents:
                return self._contents.index(content)
        return None

    @property
    def _label_field(self) -> int | None:
        return self._fields.label(self._image_field or 0)

    # Reading.

    def _checked_keys(self, keys: Sequence[Any]) -> Sequence[Any]:
        if not hasattr(self, "__len__"):
            return keys
        indices, count = list(map(operator.index, keys)), self.__len__()
        if indices and not 0 <= min(indices) <= max(indices) < count:
            for index in indices:
                if not -count <= index < count:
                    raise IndexError(f"index {index} is out of range for {count} samples")
            return [index % count for index in indices]
        return indices

    def _blame(self, key: Any, error: Exception) -> Exception:
        name = self._name(key)
        named = naming(name, error)
        vars(named)["_sample_name"] = name
        return named

    def _decoded(self, field: int, values: Sequence[Any]) -> Sequence[Any]:
        decoder, values = self._decoders[field], list(map(as_bytes, values))
        if decoder is None or decoder is IMAGE:
            return values
        try:
            return list(map(decoder, values))
        except Exception as error:
            raise in_field(self._fields.names[field], error) from None

    def _columns(self, keys: Sequence[Any], undecoded: int | None) -> list[Sequence[Any]]:
        """Every field through its decoder; but the bytes of `undecoded` stay where they lie."""
        try:
            return [
                values
                if i == undecoded and not callable(self._decoders[i])
                else self._decoded(i, values)
                for i, values in enumerate(self._read(keys))
            ]
        except Exception as error:
            if len(keys) == 1:
                raise self._blame(keys[0], error) from None
            for key in keys:  # to find the one at fault
                self._columns([key], undecoded)
            raise

    def _each(self, function: Decoder, keys: Sequence[Any], values: Sequence[Any]) -> list[Any]:
        results: list[Any] = []
        try:
            results.extend(map(function, values))
        except Exception as error:
            raise self._blame(keys[len(results)], error) from None
        return results

    def _untransformed(self, keys: Sequence[Any]) -> list[Sequence[Any]]:
        """The columns of a batch. All are decoded but the image, which the engine may take."""
        image = self._image_field
        columns = self._columns(keys, image)
        for i, content in enumerate(self._contents):
            if content is IMAGE and i != image:
                is_transformed = self.target_transform is not None and i == self._label_field
                decode = functools.partial(self._further_image, as_array=not is_transformed)
                columns[i] = self._each(decode, keys, columns[i])
        return columns

    def _further_image(self, value: Any, as_array: bool) -> Any:
        """In its file's own mode, since it may be a mask."""
        if not isinstance(value, Image.Image):
            value = decode_with_pillow(_encoded(value), self.exif)
        return np.array(value) if as_array else value

    def _image(self, value: Any) -> Image.Image:
        image = as_image(value) if isinstance(value, np.ndarray) else value
        if isinstance(image, Image.Image):
            return image if image.mode == self.mode else image.convert(self.mode)
        return load_image(_encoded(value), self._decoding())

    def _samples(self, keys: Sequence[Any]) -> list[Any]:
        keys, samples = self._checked_keys(keys), []
        image, label = self._image_field, self._label_field
        for key, *values in zip(keys, *self._untransformed(keys), strict=True):
            if image is not None:
                (values[image],) = self._each(self._image, [key], [values[image]])
            if self.transform is not None:
                values[image or 0] = self.transform(values[image or 0])
            if self.target_transform is not None and label is not None:
                values[label] = self.target_transform(values[label])
            samples.append(self._fields.nest.sample(values))
        return samples

    def __getitem__(self, key: Any) -> Any:
        return self._samples([key])[0]

    def __getitems__(self, keys: Sequence[Any]) -> list[Any]:
        """torch's loader prefers this, even to the __getitem__ of a subclass."""
        if type(self).__getitem__ is not RecordDataset.__getitem__ or not len(keys):
            return [self[key] for key in keys]
        return self._samples(keys)

    def __repr__(self) -> str:
        count = f"{self.__len__()} samples, " if hasattr(self, "__len__") else ""
        return f"{type(self).__name__}({count}fields={self._fields}, transform={self.transform!r})"


def _encoded(value: Any) -> str | bytes:
    source = as_bytes(value)
    if isinstance(source, str | bytes):
        return source
    found = "null" if value is None else type(value).__name__
    if isinstance(value, np.ndarray):
        found = f"a {value.dtype} array of shape {value.shape}"
    raise ValueError(f"the field holds images, but this value is {found}")
