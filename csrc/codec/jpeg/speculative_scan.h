/* A fast, speculative pass that summarises each block, and so saves the scan most of its work.
 *
 * Lanes start at arbitrary bits as if an MCU began there. Huffman codes resynchronise, so after a
 * few wrongly decoded MCUs a lane is in step with the real stream. The scan uses a lane's summaries
 * only from an MCU that starts at exactly the bit which the scan has reached. */
#ifndef FL_CODEC_JPEG_SPECULATIVE_SCAN_H
#define FL_CODEC_JPEG_SPECULATIVE_SCAN_H

#include "codec/jpeg/huffman.h"
#include "codec/jpeg/stream.h"

enum { FL_JPEG_SPECULATIVE_LANES = 32 };

typedef struct FlJpegBlockSummary {
    uint32_t end;          /* It is a bit position. */
    int16_t dc_difference; /* It is out of all range after an irregular symbol. */
    /* This is more than four times what the AC terms can add to a sample, and no less than any one
     * of them. It is huge after an irregular symbol. */
    uint16_t ac_bound;
} FlJpegBlockSummary;

/* Each lane's summaries start with an MCU. Later lanes start further into the stream. */
typedef struct FlJpegSpeculativeScan {
    int lanes; /* It is 0 if there was no speculative scan. */
    const FlJpegBlockSummary *summaries[FL_JPEG_SPECULATIVE_LANES];
    uint32_t count[FL_JPEG_SPECULATIVE_LANES];
} FlJpegSpeculativeScan;

#if FL_X86
/* This needs AVX2. It leaves `speculative` unchanged if the lanes cannot use the file's Huffman
 * tables. Returns false when out of memory. */
bool fl_jpeg_speculative_scan(FlJpegSpeculativeScan *speculative, const FlJpegHeader *header,
                              const FlJpegTables *tables, const FlJpegStream *stream,
                              FlArena *arena);
#endif

#endif
