/* The speculative scan's lanes, to be compiled once for each instruction level. The only branch
 * that depends on the data is for long codes. */
#ifndef FL_CODEC_JPEG_SPECULATIVE_SCAN_BODY_H
#define FL_CODEC_JPEG_SPECULATIVE_SCAN_BODY_H

#include "codec/jpeg/speculative_scan.h"

enum { SKIPPING_LANES = 5, ROUNDS_AT_ONCE = 24 };

_Static_assert(ROUNDS_AT_ONCE *FL_JPEG_MAX_ROUND_BITS / 8 + 8 <= FL_JPEG_STREAM_PADDING,
               "positions are checked only between the runs of rounds");

typedef struct SkippingLane {
    FlJpegSkipper skipper;
    FlJpegProgress *out; /* Each round writes here, and moves on if it has ended a block. */
} SkippingLane;

void fl_jpeg_run_rounds_avx2(const FlJpegSkips *skips, const uint8_t *bytes, SkippingLane *lanes);

static FL_ALWAYS_INLINE void run_rounds(const FlJpegSkips *skips, const uint8_t *bytes,
                                        SkippingLane *lanes)
{
    for (int count = 0; count < ROUNDS_AT_ONCE; count++) {
        FlJpegRound rounds[SKIPPING_LANES];
#pragma GCC unroll 8
        for (int i = 0; i < SKIPPING_LANES; i++)
            rounds[i] = fl_jpeg_start_round(skips, bytes, &lanes[i].skipper);
#pragma GCC unroll 4
        for (int step = 1; step < FL_JPEG_SKIPS_PER_ROUND; step++) {
#pragma GCC unroll 8
            for (int i = 0; i < SKIPPING_LANES; i++)
                fl_jpeg_continue_round(skips, &rounds[i]);
        }
#pragma GCC unroll 8
        for (int i = 0; i < SKIPPING_LANES; i++) {
            SkippingLane *lane = &lanes[i];
            size_t ended = fl_jpeg_end_round(skips, rounds[i], &lane->skipper);
            *lane->out = lane->skipper.progress;
            lane->out += ended;
        }
    }
}

#endif
