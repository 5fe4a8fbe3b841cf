"""Finds damage in a JPEG that decodes all the same, as most damaged ones do."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from ... import _core

STRICT_DECODER = "jpeg"  # It refuses anything irregular.

_START, _END = b"\xff\xd8", b"\xff\xd9"
_MARKER = re.compile(rb"\xff[^\x00\xd0-\xd7\xff]")  # It passes over restart markers.
_HUFFMAN_TABLES, _END_OF_IMAGE, _SCAN, _QUANTISATION, _RESTARTS = 0xC4, 0xD9, 0xDA, 0xDB, 0xDD
_HUFFMAN_FRAMES = (0xC0, 0xC1, 0xC2)
_NEEDED = (*_HUFFMAN_FRAMES, _HUFFMAN_TABLES, _QUANTISATION, _RESTARTS, _SCAN)
_PADDING = 8  # A sloppy encoder may leave so many bytes after a scan.


class _Segment(NamedTuple):
    marker: int
    header: bytes
    coded: bytes  # Only a scan has coded data.


def _segments(data: bytes) -> Iterator[_Segment]:
    match = _MARKER.search(data, len(_START))
    while match and (marker := match[0][1]) != _END_OF_IMAGE:
        start = match.start()
        end = start + 2 + max(int.from_bytes(data[start + 2 : start + 4], "big"), 2)
        match = _MARKER.search(data, end)
        coded = data[end : match.start() if match else None] if marker == _SCAN else b""
        yield _Segment(marker, data[start:end], coded)


def _decoder_of(segments: list[_Segment]) -> str | None:
    """Returns the decoder that reads the segments, or None if libjpeg-turbo complains.

    It decodes at the smallest scale, which still reads every bit.
    """
    data = b"".join([_START, *(part.header + part.coded for part in segments), _END])
    decoded = _core.decode(data, "RGB", False, None, 8, None)
    return decoded[1] if decoded else None


def _finishes_early(segments: list[_Segment]) -> bool:
    """Whether a scan's blocks end before its bytes do, which the library does not report."""
    for i, part in enumerate(segments):
        coded = part.coded.rstrip(b"\0\xff")
        shortened = [*segments[:i], part._replace(coded=coded[:-_PADDING]), *segments[i + 1 :]]
        if len(coded) > _PADDING and _decoder_of(shortened):
            return True
    return False


def _is_plain(segments: list[_Segment]) -> bool:
    """Whether the strict decoder reads such a JPEG, and padding can be in only one place."""
    markers = [part.marker for part in segments]
    if markers.count(_SCAN) != 1 or markers[-1] != _SCAN or _RESTARTS in markers:
        return False
    frame = next((part.header for part in segments if part.marker in _HUFFMAN_FRAMES[:2]), b"")
    components, sampling = frame[10::3], frame[11::3]
    is_usual = sampling in (b"\x11", b"\x11\x11\x11", b"\x21\x11\x11", b"\x22\x11\x11")
    return is_usual and b"\1\2\3".startswith(components) and _HUFFMAN_TABLES in markers


def _is_only_padded(segments: list[_Segment]) -> bool:
    *head, scan = segments
    end = len(scan.coded.rstrip(b"\0\xff"))
    return any(
        _decoder_of([*head, scan._replace(coded=scan.coded[:size])]) == STRICT_DECODER
        for size in (len(scan.coded), *range(max(end - _PADDING, 0), end + _PADDING))
    )


def find_damage(data: bytes, was_native: bool) -> str | None:
    """Describes any damage in a file that Pillow reads but the strict decoder did not."""
    segments = [part for part in _segments(data) if part.marker in _NEEDED]
    if not any(part.marker in _HUFFMAN_FRAMES for part in segments):
        return None  # Only Pillow can judge this rare coding.
    if not was_native and not _decoder_of(segments):
        return "it decodes, but its JPEG data is corrupt or incomplete"
    if _finishes_early(segments):
        return "it decodes, but its JPEG data goes on after the last pixel, a sign of damage"
    if _is_plain(segments) and not _is_only_padded(segments):
        return "it decodes, but its JPEG data holds values that no encoder writes"
    return None
