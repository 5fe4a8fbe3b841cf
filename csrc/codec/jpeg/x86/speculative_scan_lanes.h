/* Describes the work of the AVX-512 speculative scan. A lane that ends a block waits for the
 * next round, so a step never changes component, and only the first step of a round can meet a DC
 * symbol. */
#ifndef FL_CODEC_JPEG_X86_SPECULATIVE_SCAN_LANES_H
#define FL_CODEC_JPEG_X86_SPECULATIVE_SCAN_LANES_H

#include "codec/jpeg/speculative_scan.h"

enum {
    FL_JPEG_SPECULATIVE_LANES = FL_JPEG_MAX_STRETCHES,
    MIN_BUSY_LANES = 3, /* With fewer busy lanes, the plain scan is faster. */
    ROUNDING_MARGIN = 8,
};

typedef struct FlJpegSpeculativeWork {
    const FlJpegHeader *header;
    const FlJpegTables *tables;
    const FlJpegStream *stream;
    FlJpegBlockSummary *summaries;
    /* These are bit positions. */
    uint32_t start[FL_JPEG_SPECULATIVE_LANES], end[FL_JPEG_SPECULATIVE_LANES];
    /* This summary is made next. The lanes advance it. */
    uint32_t summary[FL_JPEG_SPECULATIVE_LANES];
    uint32_t last_summary[FL_JPEG_SPECULATIVE_LANES]; /* A full lane writes into this spare slot. */
} FlJpegSpeculativeWork;

/* Returns false and changes nothing if the Huffman tables do not fit its look-up. */
bool fl_jpeg_speculative_lanes_avx512(FlJpegSpeculativeWork *work);

#endif
