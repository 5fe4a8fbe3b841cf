/* A record is a value as the store keeps it: a header, then its bytes. A record may be moved
 * anywhere.
 *
 * The checksum covers the value and its key, and is all that the store trusts. Whatever leads to
 * a record is only a hint, so races and damage there can do no more than cause a miss. */
#ifndef FL_IO_STORE_RECORD_H
#define FL_IO_STORE_RECORD_H

#include <stdbool.h>

#include "base/hash.h"

#define FL_MAX_VALUE_BYTES (UINT32_C(1) << 30)

/* It is little-endian, like all of the format. */
typedef struct __attribute__((packed)) FlStoreRecord {
    FlHash checksum;
    uint32_t size;
} FlStoreRecord;

/* Returns the 32 bits by which a key's record is looked up. They are never zero. */
static inline uint32_t fl_store_record_tag(FlHash key)
{
    const uint64_t golden = 0x9e3779b97f4a7c15; /* It spreads keys that are not hashes. */
    uint32_t tag = (uint32_t)((key.low * golden + key.high) * golden >> 32);
    return tag ? tag : 1;
}

static inline FlStoreRecord fl_store_record_header(FlHash key, const void *value, size_t size)
{
    FlHash hash = fl_hash(value, size, key.low);
    return (FlStoreRecord){{hash.low, hash.high ^ key.high}, (uint32_t)size};
}

/* Returns whether the `available` bytes start with an intact record of this key. */
static inline bool fl_store_record_verify(const FlStoreRecord *record, size_t available, FlHash key)
{
    if (available < sizeof *record || record->size > available - sizeof *record)
        return false;
    FlStoreRecord expected = fl_store_record_header(key, record + 1, record->size);
    return fl_hash_equals(record->checksum, expected.checksum);
}

#endif
