#include "base/transpose.h"

#include <string.h>

#include "base/numeric.h"

enum { TILE = 16 };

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

static void transpose_words(const FlImage *to, const FlImage *from, int channel)
{
    for (int band = 0; band < from->height; band += TILE)
        for (int x = 0; x < from->width; x++)
            for (int y = band; y < fl_min(band + TILE, from->height); y++)
                memcpy(fl_image_row(to, channel, x) + (size_t)y * 4,
                       fl_image_row(from, channel, y) + (size_t)x * 4, 4);
}

/* A band of the source fills one cache line of each row of the result. */
static void transpose_bytes(const FlImage *to, const FlImage *from, int channel)
{
    for (int band = 0; band < from->height; band += FL_SLACK)
        for (int x = 0; x < from->width; x += TILE)
            for (int y = band; y < fl_min(band + FL_SLACK, from->height); y += TILE)
                transpose_tile(to, from, channel, x, y);
}

bool fl_transpose(FlImage *image, FlArena *arena)
{
    FlImage from = *image;
    if (!fl_image_alloc(image, arena, from.height, from.width, from.channels, from.depth))
        return false;
    for (int c = 0; c < from.channels; c++)
        (from.depth == 1 ? transpose_bytes : transpose_words)(image, &from, c);
    return true;
}
