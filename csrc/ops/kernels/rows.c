#include "ops/kernels/rows.h"

void fl_mirror(const FlImage *source, const FlImage *result)
{
    int width = source->width, depth = source->depth;
    for (int c = 0; c < source->channels; c++) {
        for (int y = 0; y < source->height; y++) {
            const uint8_t *in = fl_image_row(source, c, y);
            uint8_t *out = fl_image_row(result, c, y);
            for (int x = 0; x < width; x++)
                memcpy(out + x * depth, in + (width - 1 - x) * depth, depth);
        }
    }
}

void fl_look_up_levels(const FlImage *source, const FlLevelTable *table, const FlImage *result)
{
    for (int c = 0; c < source->channels; c++)
        for (int y = 0; y < source->height; y++)
            for (int x = 0; x < source->width; x++)
                fl_image_row(result, c, y)[x] = table->level[c][fl_image_row(source, c, y)[x]];
}

void fl_look_up_values(const FlImage *source, const FlValueTable *table, const FlImage *result)
{
    for (int c = 0; c < source->channels; c++) {
        for (int y = 0; y < source->height; y++) {
            float *out = (float *)fl_image_row(result, c, y);
            for (int x = 0; x < source->width; x++)
                out[x] = table->value[c][fl_image_row(source, c, y)[x]];
        }
    }
}
