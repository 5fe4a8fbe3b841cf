/* The seek index holds a checkpoint at regular intervals of MCUs. docs/internals/stored-formats.md
 * has its layout. */
#ifndef FL_CODEC_JPEG_INDEX_H
#define FL_CODEC_JPEG_INDEX_H

#include <string.h>

#include "base/hash.h"
#include "codec/jpeg/header.h"

enum {
    FL_JPEG_CHECKPOINT_SIZE = 8,
    FL_JPEG_MIN_DC = -1024, /* 8-bit samples can give no less. */
    FL_JPEG_MAX_DC = 1023,
};

/* A checkpoint is the decoder's state just before an MCU. */
typedef struct FlJpegCheckpoint {
    uint32_t position;
    int16_t dc[3];
} FlJpegCheckpoint;

/* A stored value starts with one of these bytes. The checkpoints follow FL_JPEG_REGULAR. */
typedef enum FlJpegIndexKind { FL_JPEG_IRREGULAR, FL_JPEG_REGULAR } FlJpegIndexKind;

/* The interval, count and size follow from the file alone, so a damaged value can only have wrong
 * checkpoints. */
typedef struct FlJpegIndex {
    int interval; /* It counts the MCUs from one checkpoint to the next. */
    int count;    /* The first checkpoint is all zeros, and is not stored. */
    size_t size;  /* This is the size of the stored value. */
    const uint8_t *value;
} FlJpegIndex;

FlHash fl_jpeg_index_key(const uint8_t *data, size_t size);

/* Returns the interval, count and size of the file's index, without a value. */
FlJpegIndex fl_jpeg_index_shape(const FlJpegHeader *header);

/* Stores checkpoint `number`, which must be at least 1. */
void fl_jpeg_index_set(uint8_t *value, int number, FlJpegCheckpoint checkpoint);

static inline FlJpegCheckpoint fl_jpeg_index_get(const FlJpegIndex *index, int number)
{
    FlJpegCheckpoint checkpoint = {0};
    if (number == 0)
        return checkpoint;
    const uint8_t *bytes = index->value + 1 + (size_t)(number - 1) * FL_JPEG_CHECKPOINT_SIZE;
    uint64_t word;
    memcpy(&word, bytes, sizeof word);
    checkpoint.position = word & 0x7fffffff;
    for (int c = 0; c < 3; c++)
        checkpoint.dc[c] = (int16_t)((int)(word >> (31 + 11 * c) & 0x7ff) + FL_JPEG_MIN_DC);
    return checkpoint;
}

#endif
