#include "ops/kernels/emit.h"

static void store(FlEmitTarget target, size_t index, float value)
{
    if (target.dtype == FL_FLOAT32)
        ((float *)target.data)[index] = value;
    else if (target.dtype == FL_FLOAT16)
        ((uint16_t *)target.data)[index] = fl_to_float16(value);
    else
        ((uint16_t *)target.data)[index] = fl_to_bfloat16(value);
}

void fl_emit(const FlImage *image, const FlValueTable *table, bool mirror, FlEmitTarget target)
{
    size_t width = image->width, pixels = width * image->height;
    for (int c = 0; c < image->channels; c++) {
        for (int y = 0; y < image->height; y++) {
            const uint8_t *row = fl_image_row(image, c, y);
            for (size_t x = 0; x < width; x++) {
                size_t from = mirror ? width - 1 - x : x, pixel = y * width + x;
                size_t to = target.interleaved ? pixel * image->channels + c : c * pixels + pixel;
                if (target.dtype == FL_UINT8)
                    ((uint8_t *)target.data)[to] = row[from];
                else if (image->depth == 1)
                    store(target, to, table->value[c][row[from]]);
                else
                    store(target, to, ((const float *)row)[from]);
            }
        }
    }
}
