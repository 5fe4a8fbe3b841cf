/* A byte depends on the pixel to its left, so one row cannot fill a vector. Here each lane takes a
 * row of its own, one pixel behind the row above. The step one pixel earlier then holds the left
 * neighbour in the same lane, and the upper neighbour in the lane before.
 *
 * The including file defines KERNEL, a Vector of 16 bytes, and the operations on it. */
#ifndef FL_CODEC_PNG_UNFILTER_BODY_H
#define FL_CODEC_PNG_UNFILTER_BODY_H

#include "base/numeric.h"
#include "codec/png/unfilter.h"

enum { LANES = FL_PNG_GROUP, PAST = FL_PNG_MAX_PIXEL_SIZE };

/* Each mask is set in the lanes whose filter uses that neighbour, or that formula. */
typedef struct Masks {
    Vector left, above, corner, average;
} Masks;

/* Transposes four vectors as a matrix of 4 by 4 blocks, each made of elements of `bytes`. */
KERNEL void interleave_four(Vector to[4], const Vector *from, int step, int bytes)
{
#pragma GCC unroll 4
    for (int i = 0; i < 4; i++)
        to[i] =
            interleave(interleave(from[0], from[step], bytes, i / 2),
                       interleave(from[2 * step], from[3 * step], bytes, i / 2), 2 * bytes, i % 2);
}

KERNEL void transpose(Vector to[LANES], const Vector from[LANES])
{
    Vector half[LANES];
#pragma GCC unroll 4
    for (int i = 0; i < 4; i++)
        interleave_four(half + 4 * i, from + 4 * i, 1, 1);
#pragma GCC unroll 4
    for (int i = 0; i < 4; i++)
        interleave_four(to + 4 * i, half + i, 4, 4);
}

/* Sets the lanes in which `a` is at most half of `b`. */
KERNEL Vector is_within_half(Vector a, Vector b)
{
    return is_at_most(a, subtract_or_zero(b, a));
}

/* Paeth's estimate mirrors the corner in the midpoint of the other two. So the smaller of those
 * wins if the corner lies in the top third between them or above, and the larger in the opposite
 * case. */
KERNEL Vector paeth(Vector left, Vector above, Vector corner)
{
    Vector low = smaller(left, above), high = larger(left, above);
    Vector over_low = subtract_or_zero(corner, low), under_high = subtract_or_zero(high, corner);
    return choose(is_within_half(over_low, under_high), high,
                  choose(is_within_half(under_high, over_low), low, corner));
}

/* With its other neighbours set to zero, Paeth's predictor is that of None, Sub or Up. */
KERNEL Vector predict(const Masks *masks, Vector left, Vector above, Vector corner,
                      bool has_average)
{
    Vector value = paeth(left & masks->left, above & masks->above, corner & masks->corner);
    if (!has_average)
        return value;
    return value | (mean_rounded_down(left, above) & masks->average);
}

KERNEL void unfilter(const FlPngGroup *group, const Masks *masks, int pixel_size, bool has_average)
{
    uint8_t *rows[LANES];
    for (int lane = 0; lane < LANES; lane++)
        rows[lane] = group->first + fl_min(lane, group->count) * group->stride - lane * pixel_size;
    const uint8_t *top = group->first - group->stride;
    size_t steps = group->size + (size_t)(group->count - 1) * pixel_size;
    /* Each holds the last steps of the tile before, and then this tile's. */
    Vector values[PAST + LANES] = {0}, aboves[PAST + LANES] = {0};

    for (size_t start = 0; start < steps; start += LANES) {
        Vector tile[LANES], filtered[LANES];
#pragma GCC unroll 16
        for (int lane = 0; lane < LANES; lane++)
            tile[lane] = load_vector(rows[lane] + start);
        transpose(filtered, tile);
#pragma GCC unroll 16
        for (int i = 0; i < LANES; i++) {
            Vector left = values[PAST + i - pixel_size], corner = aboves[PAST + i - pixel_size];
            Vector ending_above = load_vector(top + start + i - (LANES - 1));
            Vector above = aboves[PAST + i] = shift_in_last(left, ending_above);
            values[PAST + i] =
                add_bytes(filtered[i], predict(masks, left, above, corner, has_average));
        }
        transpose(tile, values + PAST);
#pragma GCC unroll 16
        for (int lane = 0; lane < LANES; lane++)
            store_vector(rows[lane] + start, tile[lane]);
#pragma GCC unroll 8
        for (int i = 0; i < PAST; i++) {
            values[i] = values[LANES + i];
            aboves[i] = aboves[LANES + i];
        }
    }
}

KERNEL void unfilter_group(const FlPngGroup *group)
{
    uint8_t in_use[LANES];
    bool has_average = false;
    for (int lane = 0; lane < LANES; lane++) {
        in_use[lane] = lane < group->count ? group->filters[lane] : FL_PNG_NONE;
        has_average |= in_use[lane] == FL_PNG_AVERAGE;
    }
    Vector filters = load_vector(in_use);
    Vector is_paeth = is_equal(filters, FL_PNG_PAETH);
    Masks masks = {.left = is_paeth | is_equal(filters, FL_PNG_SUB),
                   .above = is_paeth | is_equal(filters, FL_PNG_UP),
                   .corner = is_paeth,
                   .average = is_equal(filters, FL_PNG_AVERAGE)};
    /* The commonest kinds get loops of their own, whose latest steps stay in registers. */
    if (group->pixel_size == 3 && !has_average)
        unfilter(group, &masks, 3, false);
    else if (group->pixel_size == 3)
        unfilter(group, &masks, 3, true);
    else if (group->pixel_size == 1)
        unfilter(group, &masks, 1, true);
    else
        unfilter(group, &masks, group->pixel_size, true);
}

#endif
