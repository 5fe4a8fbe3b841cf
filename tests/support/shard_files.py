"""Writes tar and TFRecord files for tests, byte by byte where a test must damage them."""

import io
import struct
import tarfile

import numpy as np
from helpers import photograph

from fastloader.datasets._shards.format import WindowParser


def encoded(seed, format="JPEG"):
    file = io.BytesIO()
    photograph(40 + seed % 7, 36, seed).save(file, format)
    return file.getvalue()


def npy(array):
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()


def write_tar(path, members, format=tarfile.USTAR_FORMAT):
    """A member is a name and its bytes, or a name, a type and a link's target."""
    with tarfile.open(path, "w", format=format) as tar:
        for name, *rest in members:
            info, data = tarfile.TarInfo(name), rest[0] if len(rest) == 1 else b""
            if len(rest) == 2:
                info.type, info.linkname = rest
            info.size = len(data)
            tar.addfile(info, io.BytesIO(data))
    return path


def labelled(numbers):
    for i in numbers:
        yield f"{i:04}.jpg", encoded(i)
        yield f"{i:04}.cls", b"%d" % i


def with_size_field(tar, header_at, field):
    """The tar's bytes with another size in one header, whose checksum is put right."""
    header = bytearray(tar[header_at : header_at + 512])
    header[124:136], header[148:156] = field, b" " * 8
    header[148:155] = b"%06o\0" % sum(header)
    return tar[:header_at] + header + tar[header_at + 512 :]


def _crc_of_byte(crc):
    for _ in range(8):
        crc = crc >> 1 ^ (0x82F63B78 if crc & 1 else 0)
    return crc


_CRC_TABLE = [_crc_of_byte(byte) for byte in range(256)]


def checksummed(data):
    crc = 0xFFFFFFFF
    for byte in data:
        crc = crc >> 8 ^ _CRC_TABLE[(crc ^ byte) & 0xFF]
    crc ^= 0xFFFFFFFF
    return data + struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) % 2**32)


def record(payload):
    return checksummed(struct.pack("<Q", len(payload))) + checksummed(payload)


def varint(number):
    number %= 2**64
    return bytes([number]) if number < 128 else bytes([number % 128 + 128]) + varint(number >> 7)


def message(number, data):
    return varint(number << 3 | 2) + varint(len(data)) + data


def example(**features):
    """A feature is an int, bytes, or a list of one Feature message."""

    def feature(value):
        if isinstance(value, int):
            return message(3, message(1, varint(value)))
        return message(1, message(1, value)) if isinstance(value, bytes) else value[0]

    entries = (message(1, k.encode()) + message(2, feature(v)) for k, v in features.items())
    return message(1, b"".join(message(1, entry) for entry in entries))


def in_windows(dataset, data, step):
    """What the dataset's parser makes of a stream that arrives `step` bytes at a time: the key and
    the undecoded row, or the error, of each sample."""
    parser, start, found = WindowParser(dataset._format), 0, []
    for end in [*range(step, len(data), step), len(data)]:
        consumed, samples = parser.feed(memoryview(data)[start:end], end == len(data))
        start += consumed
        for key, members in samples:
            if isinstance(members, dict):
                try:
                    row = dataset._format.row("shard", key, members)
                    members = [bytes(it) if isinstance(it, memoryview) else it for it in row]
                except ValueError as error:
                    members = error
            found.append((key, members))
        if parser.broken:
            break
    return found


def outcomes(dataset):
    """Each sample, or the text of its error."""
    found = []
    for i in range(len(dataset)):
        try:
            found.append(dataset[i])
        except (OSError, ValueError) as error:
            found.append(str(error))
    return found
