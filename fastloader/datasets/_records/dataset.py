"""What all record datasets share. A format only reads the undecoded values of a batch of keys."""

from __future__ import annotations

import abc
import functools
import itertools
import operator
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import Any, Literal

import numpy as np
from PIL import Image

from ..._base.cached import cached_property
from ..._base.errors import with_field, with_source
from ..._base.text import some_of
from ..._io.images import as_bytes, decode_with_pillow, in_mode, load_image
from ..._io.npy import as_image
from .._image_dataset import ImageDataset
from .content import LARGEST_SAMPLE, USUAL_SAMPLE, Content, Evidence, spread_rows
from .fields import LABEL_NAME, Decoder, Fields, FieldsArgument

IMAGE: Literal[Content.IMAGE] = Content.IMAGE
FormatDecoder = Decoder | Literal[Content.IMAGE] | None


def unknown_field(kind: str, name: str, existing: Iterable[str]) -> ValueError:
    """Returns the error for a missing field. `kind` is the format's word, such as "column"."""
    return ValueError(f"there is no {kind} {name!r}; there are: {some_of(existing, 50)}")


def require_fields(wanted: Iterable[str], existing: Collection[str], kind: str = "field") -> None:
    """Raises for the first of the wanted fields that does not exist."""
    for name in wanted:
        if name not in existing:
            raise unknown_field(kind, name, existing)


class RecordDataset(ImageDataset, abc.ABC):
    """Samples that are made of some fields of a record.

    Keys are indices, from 0, if the class has a length; otherwise they are whatever `_read` takes.
    """

    def __init__(
        self,
        fields: FieldsArgument,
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

    # A format supplies the following methods. Several threads may call them at once.

    @abc.abstractmethod
    def _read(self, keys: Sequence[Any]) -> Sequence[Sequence[Any]]:
        """Returns a column for each of `_fields.names`, with an undecoded value for each key.

        Bytes may come as a memoryview, or as a tuple that is a range of a file. One bad key fails
        the whole call.
        """

    @abc.abstractmethod
    def _name(self, key: Any) -> str:
        """Returns the file and the record's place in it, for errors. It must not raise."""

    @abc.abstractmethod
    def _files(self) -> list[tuple[str, int | None]]:
        """Returns the name of each file, without credentials, and its size."""

    def _decoder(self, name: str) -> FormatDecoder:
        """Returns the format's own decoder for a field, or IMAGE if it holds image files.

        With None the value stays as it is, and a few records show whether it is an image.
        """
        return None

    def _first_keys(self) -> Iterable[Any]:
        """Returns the keys of a few records, which are read if a field's content is in doubt."""
        return itertools.islice(spread_rows(len(self)), USUAL_SAMPLE)  # type: ignore[arg-type]

    @property
    def _reading_may_block(self) -> bool:
        """Whether `_read` may be slower than a look-up in memory."""
        return True

    # The following properties work out each field's role.

    @cached_property
    def _decoders(self) -> list[FormatDecoder]:
        pairs = zip(self._fields.names, self._fields.decoders, strict=True)
        return [self._decoder(name) if own is None else own for name, own in pairs]

    def _sampled_records(self) -> Iterator[list[Any]]:
        """Yields the decoded values of the first keys and then, given a length, of further ones."""
        keys = self._first_keys()
        if hasattr(self, "__len__"):
            further = itertools.islice(spread_rows(self.__len__()), USUAL_SAMPLE, LARGEST_SAMPLE)
            keys = itertools.chain(keys, further)
        errors, has_read = [], False
        for key in keys:
            try:
                columns = self._columns([key], undecoded=None)
            except Exception as error:  # The loader's on_error may be there to pass over it.
                errors.append(error)
                if not has_read and len(errors) == 2 * USUAL_SAMPLE:
                    break
                continue
            has_read = True
            yield [column[0] for column in columns]
        if errors and not has_read and IMAGE not in self._decoders:
            raise errors[0]

    @cached_property
    def _contents(self) -> list[Content]:
        """What each field holds. The format may declare images, or else most values show it."""
        contents = [IMAGE if decoder is IMAGE else Content.OTHER for decoder in self._decoders]
        owns = self._fields.decoders
        unknown = [i for i, own in enumerate(owns) if own or self._decoders[i] is None]
        if IMAGE not in contents:  # A format's own decoder may give an array of pixels.
            unknown = list(range(len(contents)))
        evidence = {i: Evidence(self._fields.names[i]) for i in unknown}
        for values in self._sampled_records() if unknown else ():
            for i, field in evidence.items():
                field.add(values[i])
            if all(field.is_settled for field in evidence.values()):
                break
        for i, field in evidence.items():
            contents[i] = field.content()
        return contents

    @cached_property
    def _needs_labels(self) -> bool:
        """Whether the label field's name or values show it to be one, so that null is an error."""
        label = self._label_field
        assert label is not None
        names = self._fields.names[label], (self._fields.nest.keys or self._fields.names)[label]
        if any(LABEL_NAME.search(str(name)) for name in names):
            return True
        values = (record[label] for record in self._sampled_records())
        first = next((value for value in values if value is not None), None)
        return self._image_field is not None and isinstance(first, int | float | np.number)

    @property
    def _image_field(self) -> int | None:
        """The position of the field that `transform` takes as a PIL image."""
        for content in (IMAGE,) if self.transform is None else (IMAGE, Content.PIXELS):
            if content in self._contents:
                return self._contents.index(content)
        return None

    @property
    def _label_field(self) -> int | None:
        return self._fields.label(self._image_field or 0)

    # The following methods read samples.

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
        named = with_source(name, error)
        vars(named)["_sample_name"] = name
        return named

    def _decoded(self, field: int, values: Sequence[Any]) -> Sequence[Any]:
        decoder, values = self._decoders[field], list(map(as_bytes, values))
        if decoder is None or decoder is IMAGE:
            return values
        try:
            return list(map(decoder, values))
        except Exception as error:
            raise with_field(self._fields.names[field], error) from None

    def _columns(self, keys: Sequence[Any], undecoded: int | None) -> list[Sequence[Any]]:
        """Reads and decodes every field, but leaves the bytes of field `undecoded` in place."""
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
            for key in keys:  # One of these raises an error that names its sample.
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
        """Returns a batch's columns. All are decoded but the image, which the engine may take."""
        image = self._image_field
        columns = self._columns(keys, image)
        for i, content in enumerate(self._contents):
            if content is IMAGE and i != image:
                is_transformed = self.target_transform is not None and i == self._label_field
                decode = functools.partial(self._further_image, as_array=not is_transformed)
                columns[i] = self._each(decode, keys, columns[i])
        self._require_labels(keys, columns)
        return columns

    def _require_labels(self, keys: Sequence[Any], columns: Sequence[Sequence[Any]]) -> None:
        """Raises for a null label, unless a function of the user's is there to take it."""
        label = self._label_field
        if label is None or self.target_transform is not None or self._fields.decoders[label]:
            return
        for key, value in zip(keys, columns[label], strict=True):
            if value is None and self._needs_labels:
                cause = (
                    f"the label {self._fields.names[label]!r} is null; pass over such samples "
                    'with on_error="skip", or give the field a decoder that replaces None'
                )
                raise self._blame(key, ValueError(cause))

    def _further_image(self, value: Any, as_array: bool) -> Any:
        """Decodes a second image field. It keeps its file's mode, since it may be a mask."""
        if not isinstance(value, Image.Image):
            value = decode_with_pillow(_encoded(value), self.exif)
        return np.array(value) if as_array else value

    def _image(self, value: Any) -> Image.Image:
        image = as_image(value) if isinstance(value, np.ndarray) else value
        if isinstance(image, Image.Image):
            return in_mode(image, self.mode)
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
        """Returns the sample at the index `key`, decoded and transformed."""
        return self._samples([key])[0]

    def __getitems__(self, keys: Sequence[Any]) -> list[Any]:
        """Returns the samples at the indices `keys`, which are read together.

        torch's loader prefers this method even to a subclass's `__getitem__`, so it calls that.
        """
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
