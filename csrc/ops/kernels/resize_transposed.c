#include "ops/kernels/resize_passes.h"

#if FL_X86 || FL_ARM
#include "base/numeric.h"

enum { BAND = 64 }; /* This many rows are transposed at once. */

static FlImage band_of(const FlImage *image, int channel, int y)
{
    FlImage band = *image;
    band.plane[0] = fl_image_row(image, channel, y);
    band.height = fl_min(BAND, image->height - y);
    band.channels = 1;
    return band;
}

bool fl_resize_transposed(FlDownKernel *down, const FlTaps *taps, const void *weights,
                          const FlImage *source, const FlImage *result, FlArena *arena)
{
    FlImage turned, resized;
    if (!fl_image_alloc(&turned, arena, BAND, source->width, 1, source->depth) ||
        !fl_image_alloc(&resized, arena, BAND, result->width, 1, result->depth))
        return false;
    for (int c = 0; c < source->channels; c++) {
        for (int y = 0; y < source->height; y += BAND) {
            FlImage in = band_of(source, c, y), out = band_of(result, c, y);
            turned.width = resized.width = in.height;
            fl_resize_transpose(&in, &turned);
            down(taps, weights, &turned, &resized);
            fl_resize_transpose(&resized, &out);
        }
    }
    return true;
}
#endif
