/* A fast, speculative pass that finds where the blocks end, and so saves the scan most of its work.
 *
 * It cuts the stream into stretches, which lanes skip side by side. A stretch starts at an
 * arbitrary bit as if an MCU began there. Huffman codes resynchronise, so after a few wrong MCUs
 * the lane is in step with the real stream. The scan uses a stretch only from an MCU that starts at
 * exactly the bit which the scan has reached. */
#ifndef FL_CODEC_JPEG_SPECULATIVE_SCAN_H
#define FL_CODEC_JPEG_SPECULATIVE_SCAN_H

#include "codec/jpeg/skips.h"
#include "codec/jpeg/stream.h"

enum { FL_JPEG_MAX_STRETCHES = 32 };

/* Holds the progress before each of a stretch's blocks, and after the last. */
typedef struct FlJpegStretch {
    const FlJpegProgress *first, *last;
} FlJpegStretch;

/* The AVX-512 lanes read each symbol, and so know more of a block. From the lowest bit:
 *   32 bits  the position after it, as in FlJpegProgress
 *   16 bits  its DC difference, which is out of all range after an irregular symbol
 *   16 bits  more than four times what the AC terms can add to a sample, and no less than any one
 *            of them. It is huge after an irregular symbol. */
typedef uint64_t FlJpegBlockSummary;

/* Later stretches start further into the stream. */
typedef struct FlJpegSpeculativeScan {
    int count; /* It is 0 if there was no speculative scan. */
    FlJpegStretch stretches[FL_JPEG_MAX_STRETCHES];
    bool has_summaries; /* If it is set, the stretches hold those in place of progress. */
} FlJpegSpeculativeScan;

/* Returns false when out of memory. */
bool fl_jpeg_speculative_scan(FlJpegSpeculativeScan *speculative, const FlJpegSkips *skips,
                              const FlJpegStream *stream, FlArena *arena);

#if FL_X86
/* Does the same with summaries, and needs AVX-512. It leaves `speculative` unchanged if the lanes
 * cannot use the file's tables. */
bool fl_jpeg_summarise_blocks(FlJpegSpeculativeScan *speculative, const FlJpegHeader *header,
                              const FlJpegTables *tables, const FlJpegStream *stream,
                              FlArena *arena);
#endif

#endif
