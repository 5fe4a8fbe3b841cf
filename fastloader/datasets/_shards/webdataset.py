"""Tar shards, whose members make samples by WebDataset's convention."""

from __future__ import annotations

import contextlib
from collections import defaultdict
from typing import Any

from ... import _core
from ..._base.errors import with_field
from ..._io.decompression import COMPRESSED_END
from ..._io.images import as_bytes
from .._records.content import is_image
from .._records.dataset import IMAGE, FormatDecoder, unknown_field
from .._records.fields import Fields
from .dataset import ShardedDataset
from .format import WHOLE_RECORD, Members, Parsed, ShardFormat, first_present
from .index import ShardIndex
from .member_decoders import IMAGE_SUFFIXES, decode_member, decoder_of, is_gzipped

_KEY, _URL = "__key__", "__url__"
_FILE_NAME = r"\.(tar|tgz|taz)" + COMPRESSED_END


def _alternatives(name: str) -> tuple[str, ...]:
    # The scan lowers the case of ASCII letters alone, so this does too.
    parts = name.encode(errors="surrogateescape").lower().decode(errors="surrogateescape")
    return tuple(part.strip().removeprefix(".") for part in parts.split(";"))


def _has_one_decoder(alternatives: tuple[str, ...]) -> bool:
    return len(set(map(decoder_of, alternatives))) == 1 and not any(map(is_gzipped, alternatives))


def _repeated_field(field: str) -> ValueError:
    return ValueError(f"the sample has two members for the field {field!r}")


def _without_content(field: str) -> ValueError:
    return ValueError(
        f"the member for the field {field!r} is a hard link or a sparse file that cannot be read "
        "here; make the tar with --hard-dereference and without --sparse"
    )


def _whole(members: Members) -> Members:
    if unread := [name for name, value in members.items() if value is None]:
        raise _without_content(unread[0])
    return {name: as_bytes(value) for name, value in members.items()}


def _holds_images(name: str, values: list[bytes]) -> bool:
    if name.rpartition(".")[2] == "npy":
        with contextlib.suppress(ValueError):
            return is_image(decode_member(name, values[0]))
    return decoder_of(name) is IMAGE or any(map(is_image, values))


class TarFormat(ShardFormat):
    title = "tar"
    scan = _core.ShardScanner.tar

    def __init__(self, fields: Fields) -> None:
        # The decoders of a field's alternatives may differ. Each value is then decoded as it is
        # chosen, since nothing later knows which it was.
        self._fields = [
            (name, _alternatives(name), own is None and not _has_one_decoder(_alternatives(name)))
            for name, own in zip(fields.names, fields.decoders, strict=True)
        ]
        self.choices = [names for name, names, _ in self._fields if name not in (_KEY, _URL)]

    @staticmethod
    def image_fields(values: dict[str, list[Any]], records: list[Members]) -> list[str]:
        """Joins extensions that never meet in one sample, such as "jpg" and "png"."""
        by_stem, fields = defaultdict(list), []
        for name, found in values.items():
            if _holds_images(name, found):
                by_stem[name[: name.rfind(".") + 1]].append(name)
        for stem, names in by_stem.items():
            if any(len(record.keys() & set(names)) > 1 for record in records):
                fields += names
                continue
            if len(by_stem) == 1 and all(decoder_of(name) is IMAGE for name in names):
                # Later samples may be in formats that the first are not.
                names += [stem + suffix for suffix in IMAGE_SUFFIXES.split()]
            fields.append(";".join(dict.fromkeys(names)))
        return fields

    def decoder(self, name: str) -> FormatDecoder:
        if name in (_KEY, _URL):
            return str
        names = _alternatives(name)
        if _has_one_decoder(names):
            return decoder_of(names[0])
        return IMAGE if IMAGE in map(decoder_of, names) else None

    def _values(self, shard: str, key: str, members: Members) -> list[Any] | str:
        """Returns each field's value, or else the name of a field that is missing."""
        values = []
        for name, alternatives, decodes_now in self._fields:
            found = first_present(alternatives, members)
            if found is None:
                if name not in (_KEY, _URL):
                    return [_whole(members)] if name == WHOLE_RECORD else name
                value = key if name == _KEY else shard
            elif (value := members[found]) is None:
                raise _without_content(found)
            elif decodes_now:
                try:
                    value = decode_member(found, as_bytes(value))
                except Exception as error:
                    raise with_field(found, error) from None
            values.append(value)
        return values

    def row(self, shard: str, key: str, members: Members) -> list[Any]:
        values = self._values(shard, key, members)
        if isinstance(values, str):
            raise ValueError(
                f"{unknown_field('field', values, members)}. In a streamed shard the members of a "
                "sample must be adjacent, as tar --sort=name makes them"
            )
        return values

    def indexed_row(self, index: ShardIndex, number: int) -> list[Any]:
        key, members, repeated, _, _ = index.entry(number)
        if repeated is not None:
            raise _repeated_field(repeated)
        values = self._values(index.path, key, members)
        if isinstance(values, str):
            error = unknown_field("field", values, members)
            if index.damage is not None:
                error = ValueError(f"{error}. Later, {index.damage.describe(self.title)}")
            elif not any(first_present(names, members) for names in self.choices):
                error = ValueError(f'{error}. If it is a stray file, pass on_error="skip"')
            raise error
        return values

    @staticmethod
    def place(index: ShardIndex, number: int) -> str:
        key, _, _, offset, _ = index.entry(number)
        return f"sample {key!r} at byte {offset}"

    @staticmethod
    def split(window: memoryview, final: bool, start: int) -> tuple[int, Parsed, Any]:
        consumed, samples, damage = _core.split_tar(window, final)
        parsed: Parsed = [
            (key, members if repeated is None else _repeated_field(repeated))
            for key, members, repeated in samples
        ]
        return consumed, parsed, damage


class WebDataset(ShardedDataset, file_name=_FILE_NAME, signature=rb".{257}ustar"):
    """Samples from tar shards: the members `0001.jpg` and `0001.cls` are two fields of one sample.

    Local shards are read in any order. Remote or compressed ones are streamed. Images, classes,
    text, JSON and NumPy arrays are decoded, and any other member is bytes.

    A sample is the members that share a key, which is a member's path up to the first dot of its
    base name. The rest of the name, in lower case, is the field: cats/001.seg.PNG is the field
    "seg.png" of the sample cats/001. The last extension decides the value:

    - jpg, jpeg, png, webp and those of other image formats give an image.
    - cls, cls2, index, inx and id give an int.
    - txt, text and transcript give a str, from UTF-8.
    - json and jsn give what `json.loads` does.
    - npy and npz give an array or a dict of arrays. Arrays of objects are refused.
    - gz is inflated, and then decoded by the extension before it.
    - Any other gives bytes, unless those are an image file. Nothing is unpickled, not even pkl or
      pth.

    Archives may be v7, ustar, GNU or pax, and may have been joined by `cat`. Folders, names without
    a dot, hidden files and everything under a top-level `__name__` are passed over. So are symbolic
    links, with a warning. A sparse file is a bad sample, and so are two adjacent members of one
    name. A tar must end in its block of zeros, so one that is cut between two members is noticed.

    In a local shard, a sample's members need not be adjacent. If such members share a field, the
    key was used twice, and they are two samples. A hard link gives the content that it links to. In
    a streamed shard both cases are bad samples.

    In a folder, the shards are the files that end in .tar, .tgz or .taz. Any of these may be
    followed by .gz, .gzip, .z, .zz, .zlib or .deflate.

    Args:
        shards: A path, a URL, a folder, a glob, a pattern such as "train-{000..146}.tar", or a list
            of these.
        fields: The extensions to read, with alternatives as in "jpg;png", or "__key__" or
            "__url__". The default is ("jpg", "cls"). One name gives a bare value, a tuple gives
            tuples, and a dict gives dicts. A pair (name, decoder) passes the stored value through
            your function.
        transform: A function of each image.
        target_transform: A function of each label.
        mode: The Pillow mode to which images are converted. "RGB" and "L" are native.
        exif: Whether to turn images upright by their EXIF orientation.
        draft: Whether large JPEGs may be shrunk as they are decoded, which changes pixels slightly.
        length: For streamed shards, the samples of an epoch, or a list of each shard's count.
        shuffle_buffer: For streamed shards, how many samples the shuffle buffer holds.
        storage_options: For remote shards, the credentials and other options of fsspec.
        shard_cache: For remote shards, a folder that keeps downloads, or True for the default one.
        shard_cache_bytes: The cap on that folder's shards.
    """

    _FORMAT = TarFormat
    _DEFAULT_FIELDS = ("jpg", "cls")
