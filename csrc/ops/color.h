/* Declares the steps that change colours. They follow `draw->reference`, and leave masks and boxes
 * alone. Each is the torchvision function of its name. All take uint8 images, and all but equalize
 * take float32 ones too. */
#ifndef FL_OPS_COLOR_H
#define FL_OPS_COLOR_H

#include "ops/kernels/color.h"
#include "ops/program.h"

void fl_draw_brightness(FlDraw *draw, double factor);
void fl_draw_contrast(FlDraw *draw, double factor);
void fl_draw_saturation(FlDraw *draw, double factor);
void fl_draw_hue(FlDraw *draw, double shift);
void fl_draw_sharpness(FlDraw *draw, double factor);
void fl_draw_posterize(FlDraw *draw, int bits);
void fl_draw_solarize(FlDraw *draw, double threshold);
void fl_draw_autocontrast(FlDraw *draw);
void fl_draw_equalize(FlDraw *draw);
void fl_draw_invert(FlDraw *draw);
void fl_draw_grayscale(FlDraw *draw, int channels);
/* Channel c of the result is channel order[c] of the input. */
void fl_draw_permute_channels(FlDraw *draw, const int order[FL_MAX_CHANNELS]);

static inline FlColorMath fl_color_math(FlReference reference)
{
    if (!reference.on_tensor)
        return FL_MATH_PILLOW;
    return reference.version == 1 ? FL_MATH_TENSOR_V1 : FL_MATH_TENSOR_V2;
}

#endif
