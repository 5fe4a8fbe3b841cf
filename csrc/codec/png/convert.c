#include "codec/png/convert.h"

#include "base/cpu.h"
#include "base/planar.h"

void fl_png_converter_init(FlPngConverter *converter, const FlPngLayout *layout, FlColorMode mode)
{
    bool is_indexed = layout->color_type & FL_PNG_HAS_PALETTE, labels = mode == FL_MODE_LABELS;
    converter->layout = layout;
    converter->channels = (layout->color_type & FL_PNG_HAS_COLOR) && !labels ? 3 : 1;
    converter->depth = labels && layout->bit_depth == 16 ? sizeof(int32_t) : 1;
    converter->has_levels = (is_indexed && !labels) || layout->bit_depth < 8;
    if (is_indexed && !labels) {
        memset(converter->levels, 0, sizeof converter->levels);
        for (size_t i = 0; i < layout->palette.size; i++)
            converter->levels[i % 3][i / 3] = layout->palette.data[i];
    } else if (converter->has_levels) {
        int most = (1 << layout->bit_depth) - 1;
        for (int i = 0; i <= most; i++)
            converter->levels[0][i] = is_indexed ? i : i * (255 / most);
    }
}

static void look_up(uint8_t *restrict to, int width, const uint8_t *row, size_t bit, int bits,
                    const uint8_t *levels)
{
    if (bits == 8) {
        for (int x = 0; x < width; x++)
            to[x] = levels[row[bit / 8 + x]];
        return;
    }
    for (int x = 0; x < width; x++, bit += bits)
        to[x] = levels[row[bit / 8] >> (8 - bits - bit % 8) & ((1 << bits) - 1)];
}

static FL_ALWAYS_INLINE void pick_every(uint8_t *restrict to, int width, const uint8_t *from,
                                        int step)
{
    for (int x = 0; x < width; x++)
        to[x] = from[x * step];
}

/* A constant step lets the compiler use vectors. */
static void pick(uint8_t *restrict to, int width, const uint8_t *from, int step)
{
    if (step == 1)
        memcpy(to, from, width);
    else if (step == 2)
        pick_every(to, width, from, 2);
    else
        pick_every(to, width, from, step);
}

/* A mask keeps its values. An image is scaled as by `in_mode` in _io/images.py. */
static void convert_wide_grey(uint8_t *restrict to, int width, int depth, const uint8_t *from)
{
    if (depth == 1) {
        for (int x = 0; x < width; x++)
            to[x] = ((from[2 * x] << 8 | from[2 * x + 1]) + 128U) / 257;
        return;
    }
    int32_t *labels = (int32_t *)to;
    for (int x = 0; x < width; x++)
        labels[x] = from[2 * x] << 8 | from[2 * x + 1];
}

void fl_png_convert_row(const FlPngConverter *converter, const uint8_t *row, int left,
                        const FlImage *image, int y)
{
    const FlPngLayout *layout = converter->layout;
    int bits = fl_png_pixel_bits(layout), width = image->width;
    size_t bit = (size_t)left * bits;
    const uint8_t *first = row + bit / 8;
    if (converter->has_levels) {
        for (int c = 0; c < image->channels; c++)
            look_up(fl_image_row(image, c, y), width, row, bit, bits, converter->levels[c]);
    } else if (fl_png_is_wide_grey(layout)) {
        convert_wide_grey(fl_image_row(image, 0, y), width, image->depth, first);
    } else if (layout->bit_depth == 8 && image->channels == 3) {
        fl_split_row(image, y, first, bits / 8);
    } else {
        for (int c = 0; c < image->channels; c++)
            pick(fl_image_row(image, c, y), width, first + c * layout->bit_depth / 8, bits / 8);
    }
}
