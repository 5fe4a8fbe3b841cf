#include "io/shard/tfrecord.h"

#include <string.h>

FlParse fl_tfrecord_read(FlInput *input, uint64_t offset, FlExtent *payload)
{
    if (offset == input->size)
        return FL_PARSE_END;
    const uint8_t *header = fl_input_view(input, (FlExtent){offset, FL_TFRECORD_HEADER_SIZE});
    if (!header)
        return FL_PARSE_SHORT;
    if (!fl_checksum_follows(header, sizeof payload->size))
        return fl_input_reject(input, "a record's length has a wrong checksum");
    payload->offset = offset + FL_TFRECORD_HEADER_SIZE;
    memcpy(&payload->size, header, sizeof payload->size);
    if (fl_input_exceeds_limit(input, payload->size))
        return fl_input_reject(input, "a record is longer than 1 GiB, the limit in a stream");
    return fl_input_has(input, *payload) && fl_tfrecord_end(*payload) <= input->size
               ? FL_PARSED
               : FL_PARSE_SHORT;
}
