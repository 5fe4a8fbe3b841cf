/* Decodes the coefficients of a rectangle of MCUs, a strip of rows at a time. A strip has enough
 * rows to fill the lanes, and few enough to stay in the cache. */
#ifndef FL_CODEC_JPEG_STRIPS_H
#define FL_CODEC_JPEG_STRIPS_H

#include "base/image.h"
#include "codec/jpeg/lanes.h"

typedef struct FlJpegStrips {
    FlJpegLaneWork work;
    const FlJpegIndex *index;
    FlRect mcus;
    int height;           /* A strip has this many MCU rows. */
    int top, bottom;      /* These bound the strip that was decoded last. */
    FlJpegPiece *pieces;  /* These are as in `work`. */
    uint32_t *row_starts; /* Each row of the strip enters the rectangle at this block. */
    int pieces_summed;    /* The DC values of this many pieces are no longer differences. */
} FlJpegStrips;

/* Returns how many bits of the stream the rectangle needs. */
uint32_t fl_jpeg_bits_needed(const FlJpegHeader *header, const FlJpegIndex *index, FlRect mcus);

/* Declines an index that does not suit the stream. */
FlStatus fl_jpeg_strips_init(FlJpegStrips *strips, const FlJpegHeader *header, FlJpegTables *tables,
                             const FlJpegStream *stream, const FlJpegIndex *index, FlRect mcus,
                             FlArena *arena);

/* Call this for each row of the rectangle in order. It returns the row's blocks, with one more
 * readable MCU after them, or NULL when out of memory. They last until the next call. */
const int16_t *fl_jpeg_strips_row(FlJpegStrips *strips, int mcu_row, FlArena *arena);

#endif
