"""Inflates a shard that gzip or zlib has compressed, which its content shows."""

import zlib
from typing import Protocol

from .. import _core

# This regular expression matches the end of a shard's name, with any suffix of compression.
COMPRESSED_END = r"(\.(gz|gzip|z|zz|zlib|deflate))?$"
HEAD_BYTES = 512
_INPUT_BYTES = 64 << 10
_OUTPUT_BYTES = 120 << 10  # This is below the size at which malloc maps fresh pages.
_EITHER_HEADER = 32 + zlib.MAX_WBITS


class Readable(Protocol):
    def readinto(self, buffer: memoryview, /) -> int: ...


def is_compressed(head: bytes) -> bool:
    """Returns whether a file that starts with `head` is compressed.

    A TFRecord's first length may look like a header of zlib, so TFRecords are ruled out first. A
    tar's first name may too, but what follows it then does not inflate.
    """
    if _core.is_tfrecord(head):
        return False
    try:
        zlib.decompressobj(_EITHER_HEADER).decompress(head, HEAD_BYTES)
    except zlib.error:
        return head.startswith(b"\x1f\x8b\x08")  # No name starts so, so it is a damaged gzip.
    return len(head) >= 2


def _fill(source: Readable, buffer: memoryview) -> memoryview:
    filled = 0
    while filled < len(buffer) and (count := source.readinto(buffer[filled:])):
        filled += count
    return buffer[:filled]


class Decompressed:
    """Reads the bytes of `source`, and inflates them if they are compressed.

    It takes its input in whole blocks, so that the output before an error does not depend on how
    the network divided the data.
    """

    def __init__(self, source: Readable) -> None:
        self._source = source
        self._input: bytes | memoryview = bytes(_fill(source, memoryview(bytearray(HEAD_BYTES))))
        self._inflater = None
        if is_compressed(self._input):
            self._inflater = zlib.decompressobj(_EITHER_HEADER)
            self._block = memoryview(bytearray(_INPUT_BYTES))

    def readinto(self, buffer: memoryview) -> int:
        if self._inflater is not None:
            data: bytes | memoryview = self._inflate(min(len(buffer), _OUTPUT_BYTES))
        elif self._input:
            data, self._input = self._input[: len(buffer)], self._input[len(buffer) :]
        else:
            return self._source.readinto(buffer)
        buffer[: len(data)] = data
        return len(data)

    def _inflate(self, most: int) -> bytes:
        assert self._inflater is not None
        while True:
            self._input = self._input or _fill(self._source, self._block)
            is_last = not self._input
            if self._inflater.eof:
                if is_last:
                    return b""
                # A gzip file may hold several members, with zeros between them.
                self._input = bytes(self._input).lstrip(b"\0")
                if not self._input:
                    continue
                self._inflater = zlib.decompressobj(_EITHER_HEADER)
            try:
                data = self._inflater.decompress(self._input, most)
            except zlib.error as error:
                raise OSError(f"its compressed data is corrupt ({error})") from None
            has_ended = self._inflater.eof
            self._input = (
                self._inflater.unused_data if has_ended else self._inflater.unconsumed_tail
            )
            if data:
                return data
            if is_last and not has_ended:
                raise OSError("its compressed data is cut off")
