"""Finds damage in a JPEG that decodes all the same, as most damaged ones do."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from ... import _core

_START, _END = b"\xff\xd8", b"\xff\xd9"
_MARKER = re.compile(rb"\xff[^\x00\xd0-\xd7\xff]")  # but for those that restart a scan
_END_OF_IMAGE, _SCAN = 0xD9, 0xDA
_HUFFMAN_FRAMES = (0xC0, 0xC1, 0xC2)
_NEEDED = (*_HUFFMAN_FRAMES, 0xC4, 0xDB, 0xDD, _SCAN)
_PADDING = 16  # bytes that a sloppy encoder may leave after a scan


class _Segment(NamedTuple):
    marker: int
    header: bytes
    coded: bytes  # a scan's data


def _segments(data: bytes) -> Iterator[_Segment]:
    match = _MARKER.search(data, len(_START))
    while match and (marker := match[0][1]) != _END_OF_IMAGE:
        start = match.start()
        end = start + 2 + max(int.from_bytes(data[start + 2 : start + 4], "big"), 2)
        match = _MARKER.search(data, end)
        coded = data[end : match.start() if match else None] if marker == _SCAN else b""
        yield _Segment(marker, data[start:end], coded)


def _decodes(segments: list[_Segment]) -> bool:
    """Whether libjpeg-turbo has no complaint. The smallest scale still reads every bit."""
    data = b"".join([_START, *(part.header + part.coded for part in segments), _END])
    return _core.decode(data, "RGB", False, None, 8, None) is not None


def find_damage(data: bytes, was_native: bool) -> str | None:
    """For a file that Pillow reads, and that the strict decoder did not vouch for."""
    segments = [part for part in _segments(data) if part.marker in _NEEDED]
    if not any(part.marker in _HUFFMAN_FRAMES for part in segments):
        return None  # a rare coding, of which only Pillow can judge
    if not was_native and not _decodes(segments):
        return "its JPEG data is corrupt or incomplete, so part of the picture is wrong"
    # Damage can also make a scan finish early, of which the library says nothing.
    for i, part in enumerate(segments):
        coded = part.coded.rstrip(b"\0\xff")
        if len(coded) > _PADDING:
            shortened = part._replace(coded=coded[:-_PADDING])
            if _decodes([*segments[:i], shortened, *segments[i + 1 :]]):
                return "its JPEG data goes on after the last pixel, so it is probably corrupt"
    return None


def is_plain(data: bytes) -> bool:
    """Whether it is of the kind that the strict decoder reads."""
    segments = list(_segments(data))
    frames = [part.header for part in segments if part.marker in _HUFFMAN_FRAMES[:2]]
    if len(frames) != 1 or sum(part.marker == _SCAN for part in segments) != 1:
        return False
    sampling = frames[0][11::3]
    is_usual = sampling in (b"\x11\x11\x11", b"\x21\x11\x11", b"\x22\x11\x11")
    return len(sampling) == 1 or (is_usual and frames[0][10::3] != b"RGB")
