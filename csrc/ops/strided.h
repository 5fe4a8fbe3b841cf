/* Writes a tile to an array of any layout. */
#ifndef FL_OPS_STRIDED_H
#define FL_OPS_STRIDED_H

#include "ops/tile.h"

/* It has the tile's width and height. Its values are aligned, and strides count bytes. */
typedef struct FlStrided {
    uint8_t *data;
    ptrdiff_t channel_stride, row_stride, pixel_stride;
    FlDType dtype;     /* It is FL_UINT8 for just the tiles that hold uint8 values. */
    int size;          /* A value has this many bytes. Levels in 4 or 8 are int32 or int64. */
    bool has_padding;  /* Each pixel is three adjacent uint8 values and a fourth, set to 255. */
    bool is_read_next; /* It is as in FlEmitTarget. */
} FlStrided;

FlStatus fl_tile_write(FlTile tile, const FlStrided *target, FlArena *arena);

#endif
