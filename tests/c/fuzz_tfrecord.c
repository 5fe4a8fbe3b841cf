/* Scans the input as a TFRecord file, as it is and with the checksums of its lengths put right. */
#include <string.h>

#include "io/shard/tfrecord.h"
#include "support/check.h"
#include "support/shard_check.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    check_scan(fl_scan_tfrecord, data, size);
    uint8_t *mended = malloc(size + !size);
    CHECK(mended);
    memcpy(mended, data, size);
    for (uint64_t at = 0, length = 0; length <= size && at + FL_TFRECORD_HEADER_SIZE <= size;
         at += FL_TFRECORD_HEADER_SIZE + length + FL_CHECKSUM_SIZE) {
        memcpy(&length, mended + at, sizeof length);
        append_checksum(mended + at, sizeof length);
    }
    check_scan(fl_scan_tfrecord, mended, size);
    free(mended);
    return 0;
}
