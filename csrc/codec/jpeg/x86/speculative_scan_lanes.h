/* What the AVX2 and AVX-512 speculative scans share. A lane that ends a block waits for the next
 * round, so a step never changes component, and only the first step of a round can meet a DC
 * symbol. */
#ifndef FL_CODEC_JPEG_X86_SPECULATIVE_SCAN_LANES_H
#define FL_CODEC_JPEG_X86_SPECULATIVE_SCAN_LANES_H

#include "codec/jpeg/speculative_scan.h"

enum {
    MIN_BUSY_LANES = 3, /* with fewer busy lanes, the plain scan is faster */
    ROUNDING_MARGIN = 8,
};

typedef struct FlJpegSpeculativeWork {
    const FlJpegHeader *header;
    const FlJpegTables *tables;
    const FlJpegStream *stream;
    FlJpegBlockSummary *summaries;
    uint32_t start[FL_JPEG_SPECULATIVE_LANES], end[FL_JPEG_SPECULATIVE_LANES]; /* bit positions */
    uint32_t summary[FL_JPEG_SPECULATIVE_LANES]; /* the next to be made; the lanes advance it */
    uint32_t last_summary[FL_JPEG_SPECULATIVE_LANES]; /* a spare slot for a full lane's writes */
} FlJpegSpeculativeWork;

/* These return false and change nothing if the Huffman tables do not fit their look-ups. */
bool fl_jpeg_speculative_lanes_avx2(FlJpegSpeculativeWork *work);
bool fl_jpeg_speculative_lanes_avx512(FlJpegSpeculativeWork *work);

#endif
