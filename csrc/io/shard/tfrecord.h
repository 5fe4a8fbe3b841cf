/* Reads TFRecord's framing, which is a length and its checksum, and then a payload and its
 * checksum. */
#ifndef FL_IO_SHARD_TFRECORD_H
#define FL_IO_SHARD_TFRECORD_H

#include "io/crc32c.h"
#include "io/shard/input.h"

#define FL_TFRECORD_HEADER_SIZE 12

/* Reads the record at the offset. The payload's checksum is for whoever reads the payload. */
FlParse fl_tfrecord_read(FlInput *input, uint64_t offset, FlExtent *payload);

static inline uint64_t fl_tfrecord_end(FlExtent payload)
{
    return payload.offset + payload.size + FL_CHECKSUM_SIZE;
}

#endif
