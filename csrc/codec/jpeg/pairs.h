/* Builds the tables that give up to two AC symbols at a look-up. */
#ifndef FL_CODEC_JPEG_PAIRS_H
#define FL_CODEC_JPEG_PAIRS_H

#include "codec/jpeg/huffman.h"

enum {
    FL_JPEG_PAIR_BITS = 11, /* A table is indexed by this many bits. */
    FL_JPEG_PAIRS = 1 << FL_JPEG_PAIR_BITS,
    FL_JPEG_MAX_STEP_LENGTH = 15,
    /* After this many steps, a window still has the bits to index the next. */
    FL_JPEG_STEPS_PER_LOAD = 3,
};

/* A step passes over one symbol or two. From the lowest bit:
 *    6 bits  their length
 *   18 bits  at least the sum of their values' squares
 *    8 bits  how far they advance the place, which is the next zigzag position
 * No field overflows in a sum of FL_JPEG_STEPS_PER_LOAD steps that stops at the end of a block. */
typedef uint32_t FlJpegStep;

enum {
    FL_JPEG_STEP_SQUARES_SHIFT = 6,
    FL_JPEG_STEP_PLACE_SHIFT = 24,
    FL_JPEG_PLACES = 256,
    FL_JPEG_END_ADVANCE = 129, /* An end of block advances the place by this. */
    /* This step stands for a symbol that must be searched for. It overruns any block. */
    FL_JPEG_NO_STEP = 64 << FL_JPEG_STEP_PLACE_SHIFT,
};

static FL_ALWAYS_INLINE uint32_t fl_jpeg_step_squares(FlJpegStep step)
{
    return step % (1 << FL_JPEG_STEP_PLACE_SHIFT) >> FL_JPEG_STEP_SQUARES_SHIFT;
}

/* Says whether a step that has reached place 64 or beyond has ended its block. If not, its last
 * symbol is not the block's. */
static FL_ALWAYS_INLINE bool fl_jpeg_ends_block(size_t place)
{
    return place % (FL_JPEG_END_ADVANCE - 1) <= 64;
}

/* Gives the values of a step. A lone symbol counts as the second, with a first that it overwrites.
 * From the lowest bit:
 *   16 bits  what to add to all of the step's bits, read as a number, to get the second value
 *    8 bits  how far the second symbol advances the place beyond the first
 *    8 bits  the first value */
typedef int32_t FlJpegPairValues;

/* All zeros is a table that has not been built. */
typedef struct FlJpegPairs {
    FlJpegStep steps[FL_JPEG_PAIRS];
    FlJpegPairValues values[FL_JPEG_PAIRS];
    bool has_seconds; /* Until it is set, every step is a lone symbol. */
    size_t source_size;
    uint8_t source[16 + 256]; /* It was built from this Huffman table. */
} FlJpegPairs;

/* Builds the table, unless it is already that of these codes, as it is for many files. Second
 * symbols take most of the time, so they are added only for much use, or for a second file. */
void fl_jpeg_pairs_update(FlJpegPairs *pairs, const FlJpegCodes *codes, bool is_much_used);

static FL_ALWAYS_INLINE int fl_jpeg_advance(int run)
{
    return run == FL_JPEG_END_OF_BLOCK ? FL_JPEG_END_ADVANCE : run + 1;
}

#endif
