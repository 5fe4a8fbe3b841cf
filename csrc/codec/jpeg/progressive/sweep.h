/* A sweep takes all scans of a progressive file down the image together, a strip of MCU rows at a
 * time, so that the coefficients stay in the cache whatever the image's size. It keeps those of a
 * rectangle. With an index it starts at the checkpoints just before the rectangle; without one it
 * passes through the whole image. */
#ifndef FL_CODEC_JPEG_PROGRESSIVE_SWEEP_H
#define FL_CODEC_JPEG_PROGRESSIVE_SWEEP_H

#include "codec/jpeg/progressive/checkpoints.h"
#include "codec/jpeg/render.h"

typedef struct FlJpegSweep {
    const FlJpegHeader *header;
    const FlJpegGrid *grid;
    const uint8_t *index; /* This is the stored value, or NULL. */
    uint8_t *new_index;   /* If this is set, the checkpoints are noted in it. */

    /* fl_jpeg_sweep_init sets the rest. */
    const FlJpegSpanKernels *kernels;
    FlRect kept, passed; /* These count MCUs. */
    bool needs_ac[3];
    FlJpegLimits limits;
    int height;      /* A strip has at most this many MCU rows. */
    int top, bottom; /* These bound the strip that was decoded last. */
    uint64_t *masks; /* They cover what is passed of the strip, one component after another. */
    int16_t *blocks; /* They cover what is kept of it, in MCUs. */
    FlJpegCursor cursors[FL_JPEG_MAX_SCANS];
} FlJpegSweep;

/* Prepares to keep what the renderer needs. Returns false when out of memory. */
bool fl_jpeg_sweep_init(FlJpegSweep *sweep, const FlJpegRenderer *renderer, FlArena *arena);

/* Call this for each row of the rectangle in order. It returns the row's blocks, with one more
 * readable MCU after them, which last until the next call. NULL means something irregular. */
const int16_t *fl_jpeg_sweep_row(FlJpegSweep *sweep, int mcu_row);

/* Passes through the rows below the rectangle, if there is no index. Returns whether they are
 * regular. */
bool fl_jpeg_sweep_finish(FlJpegSweep *sweep);

#endif
