/* Entropy-decodes a span: units of one scan that lie in one row, with no restart between them. */
#ifndef FL_CODEC_JPEG_PROGRESSIVE_SPANS_H
#define FL_CODEC_JPEG_PROGRESSIVE_SPANS_H

#include "codec/jpeg/progressive/script.h"

/* A cursor is the state of a scan's decoder just before a unit. */
typedef struct FlJpegCursor {
    uint32_t position;
    int ended_blocks; /* An end-of-band run still covers this many blocks. */
    int16_t dc[3];    /* These are the predictors, by component. */
} FlJpegCursor;

typedef struct FlJpegSpan {
    const FlJpegScan *scan;
    int units;
    /* An AC scan keeps one for each block, with bit k set if coefficient k in zigzag order is not
     * zero. A refinement needs to know no more than that to find its way through the stream. */
    uint64_t *masks;
    /* The places of the first unit's blocks count from here. NULL keeps no coefficients. */
    int16_t *blocks;
    ptrdiff_t steps[2]; /* These count the coefficients to the next unit, by turns. */
} FlJpegSpan;

/* Says which quantised coefficients the inverse DCT takes; see block.h. */
typedef struct FlJpegLimits {
    /* These are laid out like a block, and capped just above FL_JPEG_MAX_COEFFICIENT. */
    int16_t quantiser[3][64];
} FlJpegLimits;

typedef struct FlJpegSpanKernels {
    /* Each moves the cursor past the span, and returns false if it meets anything irregular. The
     * cursor must start within the stream. Whatever the bits, it stays within the span's blocks. */
    bool (*decode[FL_JPEG_SCAN_KINDS])(const FlJpegSpan *span, FlJpegCursor *cursor);
    /* Returns whether the inverse DCT takes all the blocks of `count` MCUs. */
    bool (*are_regular)(const FlJpegHeader *header, const FlJpegLimits *limits,
                        const int16_t *blocks, int count);
} FlJpegSpanKernels;

const FlJpegSpanKernels *fl_jpeg_span_kernels(void);

#endif
