/* A stream is the entropy-coded data without its stuffed bytes and markers. All bit positions refer
 * to it. */
#ifndef FL_CODEC_JPEG_STREAM_H
#define FL_CODEC_JPEG_STREAM_H

#include "base/arena.h"
#include "base/status.h"
#include "codec/jpeg/header.h"

/* This many bytes after the data are readable. That is more than the longest MCU, so the position
 * needs checking only once an MCU. */
enum { FL_JPEG_STREAM_PADDING = 2048 };

typedef struct FlJpegStream {
    const uint8_t *bytes;
    uint32_t bits;
    const uint32_t *restarts; /* Each restart interval begins at one of these. */
    int restart_count;
    bool complete; /* It reaches the end-of-image marker. */
} FlJpegStream;

/* Removes stuffed bytes and markers until it has at least `bits` bits, or meets the end of the
 * image. It declines a file that ends before either, or that has any marker but the next
 * restart. */
FlStatus fl_jpeg_stream_init(FlJpegStream *stream, const FlJpegHeader *header, uint32_t bits,
                             FlArena *arena);

#endif
