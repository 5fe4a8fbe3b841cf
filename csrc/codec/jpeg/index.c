#include "codec/jpeg/index.h"

#include "base/numeric.h"

/* Raise the version with any change to the format, to the spacing of checkpoints or to what is
 * declined. It seeds the key, so values of other versions are never seen. */
enum { FORMAT_VERSION = 1 };

enum {
    BUDGET_PER_MILLE = 34, /* It is a share of the bytes after the header. */
    /* This covers the FlJpegIndexKind, and what the store adds to a value. */
    RECORD_OVERHEAD = 48,
};

FlHash fl_jpeg_index_key(const uint8_t *data, size_t size)
{
    return fl_hash(data, size, FORMAT_VERSION);
}

FlJpegIndex fl_jpeg_index_shape(const FlJpegHeader *header)
{
    int budget = (int)((int64_t)(header->end - header->scan) * BUDGET_PER_MILLE / 1000);
    int most =
        budget < RECORD_OVERHEAD ? 1 : 1 + (budget - RECORD_OVERHEAD) / FL_JPEG_CHECKPOINT_SIZE;
    int mcus = fl_jpeg_mcus(header), interval = fl_divide_up(mcus, most);
    int count = fl_divide_up(mcus, interval);
    return (FlJpegIndex){interval, count, 1 + (size_t)(count - 1) * FL_JPEG_CHECKPOINT_SIZE, NULL};
}

void fl_jpeg_index_set(uint8_t *value, int number, FlJpegCheckpoint checkpoint)
{
    uint64_t word = checkpoint.position;
    for (int c = 0; c < 3; c++)
        word |= (uint64_t)(checkpoint.dc[c] - FL_JPEG_MIN_DC) << (31 + 11 * c);
    memcpy(value + 1 + (size_t)(number - 1) * FL_JPEG_CHECKPOINT_SIZE, &word, sizeof word);
}
