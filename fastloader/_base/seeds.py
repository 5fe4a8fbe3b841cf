"""The uses of a seed, whose numbers keep their hashes apart."""

import enum


@enum.unique
class Use(enum.IntEnum):
    """To change a number is to change what every seed and saved state means."""

    SHUFFLE = 0
    SAMPLES = 1
    REPLACEMENT = 2
    BATCH = 3
    WEIGHTED_DRAWS = 16
    BUCKET_SAMPLES = 17
    BUCKET_BATCHES = 18
    SHARD_ORDER = 32
    SHARD_BUFFER = 33
    STREAM_SHUFFLE = 34
    STREAM_INTERLEAVE = 35
