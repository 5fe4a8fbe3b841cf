/* Passes over several Huffman symbols at a look-up, without finding their values. That gives where
 * a block ends, and an upper bound on its coefficients. */
#ifndef FL_CODEC_JPEG_SKIPS_H
#define FL_CODEC_JPEG_SKIPS_H

#include "base/arena.h"
#include "base/numeric.h"
#include "codec/jpeg/huffman.h"

/* A skip stands for some symbols of one block. From the lowest bit:
 *    6 bits  their length
 *   18 bits  at least the sum of the AC coefficients' squares
 *    8 bits  how far they advance the place
 * The first two do not overflow in the sum of a round's skips. */
typedef uint32_t FlJpegSkip;

enum {
    FL_JPEG_SKIP_SQUARES_SHIFT = 6,
    FL_JPEG_SKIP_PLACE_SHIFT = 24,
    /* A place is the next zigzag position in a block, plus this for each earlier one in the MCU. */
    FL_JPEG_PLACES_PER_BLOCK = 256,
    FL_JPEG_PLACES = FL_JPEG_MAX_MCU_BLOCKS * FL_JPEG_PLACES_PER_BLOCK,
    FL_JPEG_HUGE_SQUARES = 1 << 18, /* So large a sum proves nothing. */
    FL_JPEG_SKIPS_PER_ROUND = 4,
    FL_JPEG_MAX_ROUND_BITS = 27 + 3 * 15,
};

/* The arrays are indexed by place. */
typedef struct FlJpegSkips {
    /* The window, shifted right by `shift`, indexes `table`. It gives 0 once the block has ended,
     * and for a symbol that must be searched for. */
    const FlJpegSkip *table[FL_JPEG_PLACES];
    uint8_t shift[FL_JPEG_PLACES];
    /* The rest apply to the place at which a round ends. */
    uint8_t ends_block[FL_JPEG_PLACES];
    uint16_t next[FL_JPEG_PLACES];    /* The next round starts here. */
    uint32_t ceiling[FL_JPEG_PLACES]; /* This is the square of the largest AC quantiser so far. */
    const FlJpegHeader *header;
    const FlJpegTables *tables;
} FlJpegSkips;

/* Says how far a stream has been skipped. The lower half is the bit position. Over a block, the
 * upper half grows by at least the sum of the dequantised AC terms' squares, and hugely after
 * anything irregular. It may wrap around. */
typedef uint64_t FlJpegProgress;

static FL_ALWAYS_INLINE uint32_t fl_jpeg_position(FlJpegProgress progress)
{
    return (uint32_t)progress;
}

typedef struct FlJpegSkipper {
    FlJpegProgress progress;
    size_t place;
} FlJpegSkipper;

/* Returns NULL when out of memory. */
const FlJpegSkips *fl_jpeg_skips_new(const FlJpegHeader *header, const FlJpegTables *tables,
                                     FlArena *arena);

/* Passes over a symbol that no table has. It returns a skip with only the advance, for the caller
 * to add. */
FlJpegSkip fl_jpeg_search_skip(const FlJpegSkips *skips, const uint8_t *bytes,
                               FlJpegSkipper *skipper);

/* A round is what one load of the window allows. It stops at the end of a block. Its parts are
 * apart so that the rounds of several streams can be interleaved. */
typedef struct FlJpegRound {
    uint64_t window;
    uint64_t total; /* It is a sum of skips, but holds the place, and not just how far that has
                       advanced. */
} FlJpegRound;

static FL_ALWAYS_INLINE FlJpegSkip fl_jpeg_find_skip(const FlJpegSkips *skips, size_t place,
                                                     uint64_t window)
{
    return skips->table[place][window >> skips->shift[place]];
}

static FL_ALWAYS_INLINE FlJpegRound fl_jpeg_start_round(const FlJpegSkips *skips,
                                                        const uint8_t *bytes,
                                                        FlJpegSkipper *skipper)
{
    uint64_t window = fl_jpeg_window(bytes, fl_jpeg_position(skipper->progress));
    size_t place = skipper->place;
    FlJpegSkip skip = fl_jpeg_find_skip(skips, place, window);
    if (__builtin_expect(!skip, 0)) {
        skip = fl_jpeg_search_skip(skips, bytes, skipper);
        window = fl_jpeg_window(bytes, fl_jpeg_position(skipper->progress));
    }
    return (FlJpegRound){window << skip % 64, skip + (place << FL_JPEG_SKIP_PLACE_SHIFT)};
}

static FL_ALWAYS_INLINE void fl_jpeg_continue_round(const FlJpegSkips *skips, FlJpegRound *round)
{
    FlJpegSkip skip =
        fl_jpeg_find_skip(skips, round->total >> FL_JPEG_SKIP_PLACE_SHIFT, round->window);
    round->window <<= skip % 64;
    round->total += skip;
}

/* Returns 1 if the block has ended, and else 0. */
static FL_ALWAYS_INLINE size_t fl_jpeg_end_round(const FlJpegSkips *skips, FlJpegRound round,
                                                 FlJpegSkipper *skipper)
{
    size_t place = round.total >> FL_JPEG_SKIP_PLACE_SHIFT;
    uint64_t squares = (round.total >> FL_JPEG_SKIP_SQUARES_SHIFT) % FL_JPEG_HUGE_SQUARES;
    squares = fl_min_u64(squares * skips->ceiling[place], FL_JPEG_HUGE_SQUARES);
    skipper->progress += round.total % 64 + (squares << 32);
    skipper->place = skips->next[place];
    return skips->ends_block[place];
}

#endif
