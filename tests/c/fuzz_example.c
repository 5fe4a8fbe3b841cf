/* Walks the input as a tf.train.Example, down to every value, and scans it as a record. */
#include <string.h>

#include "io/shard/example.h"
#include "io/shard/tfrecord.h"
#include "support/check.h"
#include "support/shard_check.h"

static void walk(const uint8_t *data, size_t size)
{
    FlInput input = fl_input_of_memory(data, size);
    FlExample example = {.rest = {0, size}};
    FlFeature feature;
    size_t values = 0;
    while (fl_example_next(&input, &example, &feature) == FL_PARSED) {
        CHECK(fl_input_has(&input, feature.name) && fl_input_has(&input, feature.values.rest));
        FlValue value;
        while (fl_values_next(&input, &feature.values, &value) == FL_PARSED)
            CHECK(fl_input_has(&input, value.string) && ++values <= size);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    walk(data, size);
    uint64_t length = size;
    size_t record_size = FL_TFRECORD_HEADER_SIZE + size + FL_CHECKSUM_SIZE;
    uint8_t *record = malloc(record_size);
    CHECK(record);
    append_checksum(memcpy(record, &length, sizeof length), sizeof length);
    append_checksum(memcpy(record + FL_TFRECORD_HEADER_SIZE, data, size), size);
    check_scan(fl_scan_tfrecord, record, record_size);
    free(record);
    return 0;
}
