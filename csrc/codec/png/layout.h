/* Describes how a PNG file stores its pixels. */
#ifndef FL_CODEC_PNG_LAYOUT_H
#define FL_CODEC_PNG_LAYOUT_H

#include "codec/bytes.h"

/* A colour type is a sum of these. */
enum { FL_PNG_HAS_PALETTE = 1, FL_PNG_HAS_COLOR = 2, FL_PNG_HAS_ALPHA = 4 };

typedef struct FlPngLayout {
    int width, height;
    int bit_depth, color_type;
    bool is_interlaced;
    FlBytes palette;
    FlBytes pixel_chunks; /* These are all the IDAT chunks, whole. */
    size_t stream_size;   /* Their bodies together are a zlib stream of this size. */
} FlPngLayout;

static inline int fl_png_pixel_bits(const FlPngLayout *layout)
{
    int type = layout->color_type;
    int colors = (type & FL_PNG_HAS_COLOR) && !(type & FL_PNG_HAS_PALETTE) ? 3 : 1;
    return (colors + (type >= FL_PNG_HAS_ALPHA)) * layout->bit_depth;
}

/* Returns the bytes that hold so many pixels. */
static inline size_t fl_png_row_size(const FlPngLayout *layout, int width)
{
    return ((size_t)width * fl_png_pixel_bits(layout) + 7) / 8;
}

/* In the stream, a row starts with a byte that names its filter. */
static inline uint64_t fl_png_line_size(const FlPngLayout *layout)
{
    return 1 + fl_png_row_size(layout, layout->width);
}

static inline bool fl_png_is_wide_grey(const FlPngLayout *layout)
{
    return layout->color_type == 0 && layout->bit_depth == 16;
}

#endif
