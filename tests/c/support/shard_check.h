/* What the fuzzers of shards share. */
#ifndef TESTS_SUPPORT_SHARD_CHECK_H
#define TESTS_SUPPORT_SHARD_CHECK_H

#include "io/shard/scan.h"

/* Scans the bytes in memory and from a file. Both must give the same index, which must be well
 * formed and point only within the shard, and must stay so when it is narrowed. */
void check_scan(FlScanner *scanner, const uint8_t *data, size_t size);

/* Writes the masked checksum of the data after it. */
void append_checksum(uint8_t *data, size_t size);

#endif
