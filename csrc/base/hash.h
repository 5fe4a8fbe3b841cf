/* Computes a 128-bit hash of content, for keys and checksums. It is part of the store's format: the
 * same on every processor and in every release. It is not cryptographic. */
#ifndef FL_BASE_HASH_H
#define FL_BASE_HASH_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct FlHash {
    uint64_t low, high;
} FlHash;

static inline bool fl_hash_equals(FlHash a, FlHash b)
{
    return a.low == b.low && a.high == b.high;
}

/* Reads exactly `size` bytes. */
FlHash fl_hash(const void *data, size_t size, uint64_t seed);

/* Adds more data to a hash. The result also depends on how the data was split into pieces. */
static inline FlHash fl_hash_onto(FlHash hash, const void *data, size_t size)
{
    FlHash both[] = {hash, fl_hash(data, size, 0)};
    return fl_hash(both, sizeof both, 0);
}

#endif
