/* Declares the geometric steps that other transforms are made of. Each adds nothing if it would
 * change nothing. */
#ifndef FL_OPS_GEOMETRY_H
#define FL_OPS_GEOMETRY_H

#include "ops/kernels/resize.h"
#include "ops/program.h"

/* `rect` lies inside the canvas. */
void fl_draw_crop(FlDraw *draw, FlRect rect);
/* Pads with zeros where the canvas is too small. */
void fl_draw_center_crop(FlDraw *draw, int width, int height);

void fl_draw_horizontal_flip(FlDraw *draw);
void fl_draw_vertical_flip(FlDraw *draw);

/* The order is shared with fastloader/transforms/_trace.py. */
typedef enum FlPadMode { FL_PAD_CONSTANT, FL_PAD_EDGE, FL_PAD_REFLECT, FL_PAD_SYMMETRIC } FlPadMode;

/* Several operations end with these runs of arguments. */
#define FL_FILL_PARAMS "fill0 fill1 fill2 mask_fill"
#define FL_PAD_STYLE_PARAMS "mode " FL_FILL_PARAMS
#define FL_RESIZE_STYLE_PARAMS "dialect filter antialias"
enum { FL_MASK_FILL = FL_MAX_CHANNELS };

typedef struct FlMargins {
    int left, top, right, bottom;
} FlMargins;

/* No margin is negative. */
void fl_draw_pad(FlDraw *draw, FlMargins margins, const double *style);
void fl_draw_resize(FlDraw *draw, int width, int height, const double *style);

/* Returns the bytes of one pixel's fill in a tile of this step, from arguments laid out as
 * FL_FILL_PARAMS. A uint8 fill is the low byte. */
uint32_t fl_fill_bits(const FlStep *step, const double *fill, int channel);

/* Widens the mask if its bytes cannot hold the fill, such as -1. */
FlStatus fl_widen_mask_for(double fill, FlTile *tile, FlArena *arena);

/* Returns the largest crop in the middle whose width over height is from ratio[0] to ratio[1]. */
FlRect fl_central_crop(FlCanvas canvas, const double ratio[2]);

void fl_boxes_shift(FlBoxes *boxes, float dx, float dy);
void fl_boxes_clamp(FlBoxes *boxes, FlCanvas canvas);

/* Converts a computed side to an int, so that one too large is refused rather than undefined. */
static inline int fl_side(double size)
{
    return size <= FL_MAX_SIDE ? (int)size : FL_MAX_SIDE + 1;
}

/* fl_trace_draft rewrites these steps. */
extern const FlPrimitive fl_crop_step, fl_resize_step, fl_horizontal_flip_step,
    fl_vertical_flip_step;
enum { FL_CROP_TOP, FL_CROP_LEFT, FL_CROP_HEIGHT, FL_CROP_WIDTH };
enum {
    FL_RESIZE_HEIGHT,
    FL_RESIZE_WIDTH,
    FL_RESIZE_DIALECT,
    FL_RESIZE_FILTER,
    FL_RESIZE_ANTIALIAS,
    FL_RESIZE_BOX, /* Its four values are left, top, right and bottom. */
};

#endif
