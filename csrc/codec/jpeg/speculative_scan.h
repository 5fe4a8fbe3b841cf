/* With AVX-512, a speculative pass finds where the blocks end, and so saves the scan most of its
 * work.
 *
 * It cuts the stream into stretches, which lanes read side by side. A stretch starts at an
 * arbitrary bit as if an MCU began there. Huffman codes resynchronise, so after a few wrong MCUs
 * the lane is in step with the real stream. The scan uses a stretch only from an MCU that starts at
 * exactly the bit which the scan has reached. */
#ifndef FL_CODEC_JPEG_SPECULATIVE_SCAN_H
#define FL_CODEC_JPEG_SPECULATIVE_SCAN_H

#include "codec/jpeg/huffman.h"
#include "codec/jpeg/stream.h"

enum { FL_JPEG_MAX_STRETCHES = 32 };

/* Says what a lane has found of a block. From the lowest bit:
 *   32 bits  the position after it
 *   16 bits  its DC difference, which is out of all range after an irregular symbol
 *   16 bits  more than four times what the AC terms can add to a sample, and no less than any one
 *            of them. It is huge after an irregular symbol. */
typedef uint64_t FlJpegBlockSummary;

/* The first summary is that of an MCU's last block, and so gives the start of the next. */
typedef struct FlJpegStretch {
    const FlJpegBlockSummary *first, *last;
} FlJpegStretch;

/* Later stretches start further into the stream. */
typedef struct FlJpegSpeculativeScan {
    int count;
    int passed; /* The scan is beyond this many stretches. */
    FlJpegStretch stretches[FL_JPEG_MAX_STRETCHES];
} FlJpegSpeculativeScan;

/* Declines a file that would not gain, and every file without AVX-512. */
FlStatus fl_jpeg_speculative_scan(FlJpegSpeculativeScan *speculative, const FlJpegHeader *header,
                                  const FlJpegTables *tables, const FlJpegStream *stream,
                                  FlArena *arena);

/* Returns the summaries of the MCU of so many blocks that starts at `position`, or NULL. It drops
 * all that lies before, so positions must grow from call to call. */
static inline const FlJpegBlockSummary *fl_jpeg_find_summaries(FlJpegSpeculativeScan *speculative,
                                                               uint32_t position, int blocks)
{
    while (speculative->passed < speculative->count) {
        FlJpegStretch *stretch = &speculative->stretches[speculative->passed];
        const FlJpegBlockSummary *before = stretch->first;
        if (stretch->last - before < blocks) {
            speculative->passed++;
            continue;
        }
        if ((uint32_t)*before > position)
            break;
        stretch->first += blocks;
        if ((uint32_t)*before == position)
            return before + 1;
    }
    return NULL;
}

#endif
