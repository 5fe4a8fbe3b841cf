/* Holds the fills, boxes and crops that several geometric steps share. */
#include "ops/geometry.h"

#include <math.h>

uint32_t fl_fill_bits(const FlStep *step, const double *fill, int channel)
{
    if (step->on_mask)
        return (uint32_t)(int32_t)fill[FL_MASK_FILL];
    if (step->in.dtype == FL_UINT8)
        return (uint32_t)(int32_t)fill[channel];
    return fl_float_bits(fl_round_to(step->in.dtype, (float)fill[channel]));
}

FlStatus fl_widen_mask_for(double fill, FlTile *tile, FlArena *arena)
{
    FlImage narrow = tile->image;
    if (narrow.depth != 1 || (fill >= 0 && fill <= 255))
        return FL_OK;
    if (!fl_tile_renew(tile, 1, sizeof(int32_t), arena))
        return FL_NO_MEMORY;
    for (int y = 0; y < narrow.height; y++) {
        const uint8_t *from = fl_image_row(&narrow, 0, y);
        int32_t *to = (int32_t *)fl_image_row(&tile->image, 0, y);
        for (int x = 0; x < narrow.width; x++)
            to[x] = from[x];
    }
    return FL_OK;
}

FlRect fl_central_crop(FlCanvas canvas, const double ratio[2])
{
    int width = canvas.width, height = canvas.height;
    if ((double)width / height < ratio[0])
        height = (int)rint(width / ratio[0]);
    else if ((double)width / height > ratio[1])
        width = (int)rint(height * ratio[1]);
    return (FlRect){(canvas.width - width) / 2, (canvas.height - height) / 2, width, height};
}

void fl_boxes_shift(FlBoxes *boxes, float dx, float dy)
{
    for (int i = 0; i < boxes->count; i++)
        for (int k = 0; k < 4; k++)
            boxes->corners[i][k] += k % 2 ? dy : dx;
}

void fl_boxes_clamp(FlBoxes *boxes, FlCanvas canvas)
{
    for (int i = 0; i < boxes->count; i++) {
        for (int k = 0; k < 4; k++) {
            float limit = (float)(k % 2 ? canvas.height : canvas.width);
            boxes->corners[i][k] = fminf(fmaxf(boxes->corners[i][k], 0), limit);
        }
    }
}
