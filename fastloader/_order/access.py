"""How a dataset's samples are reached, which decides the kind of order that it gets."""

import enum


class Access(enum.Enum):
    INDEXED = enum.auto()  # A sampler gives the keys.
    STREAMED = enum.auto()  # The dataset gives its undecoded records, which serve as the keys.
    ITERATED = enum.auto()  # The user's iterable gives finished samples, which have no keys.
