"""Reads the list of free pages of an LMDB file, which the library does not expose.

The layout is that of mdb.c on 64-bit machines, in LMDB 0.9 (data version 1) and 1.0 (version 3).
"""

import os
import struct
from collections.abc import Iterator
from typing import BinaryIO, NamedTuple

import numpy as np

_MAGIC = 0xBEEFC0DE
_NO_PAGE = (1 << 64) - 1
_BRANCH_PAGE, _BIG_DATA = 1, 1
# This reads MDB_meta's magic, version, free list root, last page and transaction.
_META = struct.Struct("=II56xQ48xQQ")
_NODE = struct.Struct("=IHH")


class _Layout(NamedTuple):
    version: int
    header_size: int
    offsets_start: int  # Offsets within a page count from here.


_LAYOUTS = _Layout(1, 16, 0), _Layout(3, 24, 24)


def _read(file: BinaryIO, offset: int, size: int) -> bytes:
    if offset + size > file.seek(0, os.SEEK_END):
        raise EOFError
    file.seek(offset)
    return file.read(size)


def _free_lists(file: BinaryIO, layout: _Layout, page_size: int, root: int) -> Iterator[bytes]:
    """Yields the values of the free list's tree. Each is a count, and that many page numbers."""
    pending, seen = [root], {_NO_PAGE}
    while pending:
        if (number := pending.pop()) in seen:
            continue
        seen.add(number)
        page = _read(file, number * page_size, page_size)
        page_flags, lower = struct.unpack_from("=HH", page, layout.header_size - 6)
        for (offset,) in struct.iter_unpack(
            "=H", page[layout.header_size : layout.offsets_start + lower]
        ):
            node = layout.offsets_start + offset
            size, flags, key_size = _NODE.unpack_from(page, node)
            data = node + _NODE.size + key_size
            if page_flags & _BRANCH_PAGE:
                pending.append(size | flags << 32)
            elif flags & _BIG_DATA:
                (first,) = struct.unpack_from("=Q", page, data)
                yield _read(file, first * page_size + layout.header_size, size)
            else:
                yield page[data : data + size]


def _lacks_only_free_pages(file: BinaryIO, layout: _Layout, page_size: int) -> bool:
    starts = layout.header_size, page_size + layout.header_size
    metas = (_META.unpack(_read(file, start, _META.size)) for start in starts)
    magic, version, root, last_page, _ = max(metas, key=lambda meta: meta[-1])
    if (magic, version) != (_MAGIC, layout.version):
        return False
    first_absent = file.seek(0, os.SEEK_END) // page_size
    absent_and_free: set[int] = set()
    for value in _free_lists(file, layout, page_size, root):
        numbers = np.frombuffer(value, np.uint64)
        pages = numbers[1 : 1 + int(numbers[0])]
        absent_and_free.update(pages[(pages >= first_absent) & (pages <= last_page)].tolist())
    return bool(len(absent_and_free) == last_page + 1 - first_absent)


def lacks_only_free_pages(path: str, page_size: int) -> bool:
    """Whether a file that ends before its last page still holds every page that is in use.

    LMDB never writes pages that were taken and freed within one transaction.
    """
    with open(path, "rb") as file:
        try:
            return any(_lacks_only_free_pages(file, layout, page_size) for layout in _LAYOUTS)
        except (EOFError, IndexError, ValueError, struct.error):  # The list itself is damaged.
            return False
