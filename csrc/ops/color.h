/* The steps that change colours. All take uint8 images, follow `draw->reference`, and leave masks
 * and boxes alone. Each is the torchvision function of its name. */
#ifndef FL_OPS_COLOR_H
#define FL_OPS_COLOR_H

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

#endif
