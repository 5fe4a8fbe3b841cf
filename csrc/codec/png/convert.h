/* Turns unfiltered rows into planes. As in Pillow, gamma, profiles and transparency are ignored,
 * and a 16-bit colour sample keeps its high byte. */
#ifndef FL_CODEC_PNG_CONVERT_H
#define FL_CODEC_PNG_CONVERT_H

#include "codec/decoder.h"
#include "codec/png/layout.h"

typedef struct FlPngConverter {
    const FlPngLayout *layout;
    int channels, depth; /* These are the image's. */
    bool has_levels;
    /* For each channel, it maps a palette index or a grey of under 8 bits to a level. */
    uint8_t levels[FL_MAX_CHANNELS][256];
} FlPngConverter;

void fl_png_converter_init(FlPngConverter *converter, const FlPngLayout *layout, FlColorMode mode);

/* Fills row `y` of a fresh image with the row's pixels from number `left` on. */
void fl_png_convert_row(const FlPngConverter *converter, const uint8_t *row, int left,
                        const FlImage *image, int y);

#endif
