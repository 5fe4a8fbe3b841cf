/* Holds what the vector lanes of both widths share.
 *
 * They use no gathers or scatters, which are slow on many processors. A round loads 64 bits for
 * each lane and takes a fixed number of steps, each of which decodes a symbol in every lane. A lane
 * that has run out of bits or finished its piece waits for the next round. Scalar code stores the
 * coefficients a round later, between the steps, on units that those leave idle. */
#ifndef FL_CODEC_JPEG_X86_LANES_H
#define FL_CODEC_JPEG_X86_LANES_H

#include "codec/jpeg/lanes.h"

enum { STEPS = 8 }; /* A round has this many. With more, lanes would often run out of bits. */

/* The queue holds the pieces, longest first, so that the lanes finish together. */
typedef struct FlJpegQueue {
    uint32_t *position;
    /* These are coefficients in zigzag order, counted from the scratch block. */
    uint32_t *out, *end;
    int taken, count;
} FlJpegQueue;

/* Returns false when out of memory. */
bool fl_jpeg_queue_init(FlJpegQueue *queue, const FlJpegLaneWork *work, FlArena *arena);

/* Holds what a step has decoded. Lanes without a coefficient point into the scratch block. */
typedef struct Decoded {
    _Alignas(64) uint32_t offset[16];
    int32_t value[16];
} Decoded;

/* Stores the decoded coefficients. Without `volatile`, compilers extract the lanes from vectors,
 * which is slower than loading them. */
static FL_ALWAYS_INLINE void spread(const volatile Decoded *decoded, int lanes,
                                    int16_t *coefficients)
{
#pragma GCC unroll 16
    for (int i = 0; i < lanes; i++)
        coefficients[decoded->offset[i]] = (int16_t)decoded->value[i];
}

void fl_jpeg_run_portable_lanes_avx2(const FlJpegLaneWork *work);

/* These decline Huffman tables of a shape that their look-up cannot hold. */
FlStatus fl_jpeg_run_vector_lanes_avx2(const FlJpegLaneWork *work, FlArena *arena);
FlStatus fl_jpeg_run_vector_lanes_avx512(const FlJpegLaneWork *work, FlArena *arena);

#endif
