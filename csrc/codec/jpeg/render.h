/* Turns rows of MCUs into the pixels of a region, by inverse DCT, upsampling and colour conversion.
 * It takes one MCU row at a time, so that the samples stay in the cache. */
#ifndef FL_CODEC_JPEG_RENDER_H
#define FL_CODEC_JPEG_RENDER_H

#include "base/image.h"
#include "codec/jpeg/header.h"
#include "codec/jpeg/kernels.h"

/* Holds the latest samples of a component. */
typedef struct FlJpegPlane {
    int16_t quantiser[64];
    uint8_t *samples; /* This is a ring of rows, which start at the first decoded MCU column. */
    ptrdiff_t stride;
    int row_mask;
    int block_side;
    uint8_t *upsampled; /* It holds one row. */
} FlJpegPlane;

typedef struct FlJpegRenderer {
    const FlJpegHeader *header;
    const FlJpegKernels *kernels;
    FlImage image;
    FlRect region;
    FlRect mcus;               /* The region depends on these MCUs. */
    int mcu_width, mcu_height; /* These count pixels. */
    int chroma_width, chroma_height;
    int halved_x, halved_y; /* These are 1 if chroma has half the resolution, and else 0. */
    bool smooth;            /* Chroma is interpolated, not repeated. */
    int next_row;           /* This row of pixels is made next. */
    FlJpegPlane plane[3];
} FlJpegRenderer;

/* `image` must be newly allocated, with the region's size. Returns false when out of memory. */
bool fl_jpeg_renderer_init(FlJpegRenderer *renderer, const FlJpegHeader *header, FlRect region,
                           int shrink, const FlImage *image, FlArena *arena);

/* Call this for each row of `mcus` in order. It reads one more MCU after the row, and ignores
 * it. */
void fl_jpeg_render_row(FlJpegRenderer *renderer, int mcu_row, const int16_t *blocks);

#endif
