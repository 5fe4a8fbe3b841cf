"""Numbers the uses of a seed, so that each use hashes to different random values."""

import enum


@enum.unique
class SeedUse(enum.IntEnum):
    """The numbers must never change, since every seeded order and saved state depends on them."""

    SHUFFLE = 0
    SAMPLES = 1
    REPLACEMENT = 2
    BATCH = 3
    GLOBAL_GENERATORS = 4
    WEIGHTED_DRAWS = 16
    BUCKET_SAMPLES = 17
    BUCKET_BATCHES = 18
    SHARD_ORDER = 32
    SHARD_BUFFER = 33
    STREAM_SHUFFLE = 34
    STREAM_INTERLEAVE = 35
