#include "codec/orientation.h"

#include <string.h>

#include "base/numeric.h"

enum { TILE = 16 };

FlOrientation fl_orientation_of_tag(int tag)
{
    return (FlOrientation){.flip_x = tag == 2 || tag == 3 || tag == 7 || tag == 8,
                           .flip_y = tag == 3 || tag == 4 || tag == 6 || tag == 7,
                           .transposed = tag >= 5 && tag <= 8};
}

FlRect fl_stored_region(FlOrientation orientation, FlRect upright, int width, int height)
{
    FlRect stored = upright;
    if (orientation.transposed)
        stored = (FlRect){upright.y, upright.x, upright.height, upright.width};
    if (orientation.flip_x)
        stored.x = width - stored.x - stored.width;
    if (orientation.flip_y)
        stored.y = height - stored.y - stored.height;
    return stored;
}

static void reverse(uint8_t *row, int width)
{
    uint8_t *left = row, *right = row + width;
    for (; right - left >= 16; left += 8, right -= 8) {
        uint64_t first, last;
        memcpy(&first, left, 8);
        memcpy(&last, right - 8, 8);
        first = __builtin_bswap64(first);
        last = __builtin_bswap64(last);
        memcpy(left, &last, 8);
        memcpy(right - 8, &first, 8);
    }
    for (right--; left < right; left++, right--) {
        uint8_t first = *left;
        *left = *right;
        *right = first;
    }
}

/* Interleaving the upper half of a tile with the lower rotates the bits of each byte's index by
 * one place, so four rounds swap row and column. Compilers turn a round into 16 shuffles. */
static void interleave_halves(uint8_t *restrict to, const uint8_t *restrict from)
{
    for (int i = 0; i < TILE * TILE / 2; i++) {
        to[2 * i] = from[i];
        to[2 * i + 1] = from[TILE * TILE / 2 + i];
    }
}

/* Whole tile rows are read and written, into the slack that rows have. */
static void transpose_tile(const FlImage *to, const FlImage *from, int channel, int x, int y)
{
    uint8_t tile[TILE * TILE], other[TILE * TILE];
    for (int i = 0; i < TILE; i++)
        memcpy(tile + i * TILE, fl_image_row(from, channel, fl_min(y + i, from->height - 1)) + x,
               TILE);
    for (int round = 0; round < 4; round += 2) {
        interleave_halves(other, tile);
        interleave_halves(tile, other);
    }
    for (int i = 0; i < fl_min(TILE, from->width - x); i++)
        memcpy(fl_image_row(to, channel, x + i) + y, tile + i * TILE, TILE);
}

static bool transpose(FlImage *image, FlArena *arena)
{
    FlImage from = *image;
    if (!fl_image_alloc(image, arena, from.height, from.width, from.channels, 1))
        return false;
    /* A band of the source fills one cache line of each row of the result. */
    for (int c = 0; c < from.channels; c++)
        for (int band = 0; band < from.height; band += FL_SLACK)
            for (int x = 0; x < from.width; x += TILE)
                for (int y = band; y < fl_min(band + FL_SLACK, from.height); y += TILE)
                    transpose_tile(image, &from, c, x, y);
    return true;
}

bool fl_turn_upright(FlOrientation orientation, FlImage *image, FlArena *arena)
{
    if (orientation.flip_y)
        fl_image_turn_over(image);
    if (orientation.transposed) {
        if (!transpose(image, arena))
            return false;
        if (orientation.flip_x)
            fl_image_turn_over(image);
    } else if (orientation.flip_x) {
        for (int c = 0; c < image->channels; c++)
            for (int y = 0; y < image->height; y++)
                reverse(fl_image_row(image, c, y), image->width);
    }
    return true;
}
