/* Declares rotations, affine maps and perspective, which follow `draw->reference`. */
#ifndef FL_OPS_WARP_H
#define FL_OPS_WARP_H

#include "ops/geometry.h"

#define FL_WARP_STYLE_PARAMS "filter has_fill fuses " FL_FILL_PARAMS
enum { FL_WARP_FILTER, FL_WARP_HAS_FILL, FL_WARP_FUSES, FL_WARP_FILL };
enum { FL_WARP_STYLE_ARGS = FL_WARP_FILL + FL_MASK_FILL + 1 };

typedef struct FlWarpStyle {
    FlFilter filter;    /* It is nearest, bilinear, or on PIL images bicubic. */
    const double *fill; /* It is laid out as FL_FILL_PARAMS. */
    /* On tensors, a fill of None blends edges differently from a fill of zero. */
    bool has_fill;
    bool fuses; /* It is as in FlWarp. */
} FlWarpStyle;

/* Borrows from arguments that are laid out as FL_WARP_STYLE_PARAMS. */
static inline FlWarpStyle fl_warp_style(const double *args)
{
    return (FlWarpStyle){(FlFilter)args[FL_WARP_FILTER], &args[FL_WARP_FILL],
                         args[FL_WARP_HAS_FILL] != 0, args[FL_WARP_FUSES] != 0};
}

/* Holds the arguments of torchvision's affine(), with angles in degrees. */
typedef struct FlAffine {
    double angle, translate_x, translate_y, scale, shear_x, shear_y;
    const double *center; /* This is x and y, or NULL for the middle. */
} FlAffine;

/* Adds torchvision's rotate(), which on PIL images is Image.rotate. `center` is as in FlAffine.
 * `expand` is not for boxes, nor for the mask of a PIL image: v2 gives them other sizes. */
void fl_draw_rotate(FlDraw *draw, double angle, bool expand, const double *center,
                    FlWarpStyle style);
void fl_draw_affine(FlDraw *draw, FlAffine affine, FlWarpStyle style);

/* Adds Image.transform(size, AFFINE, matrix), for PIL images only. */
void fl_draw_pillow_affine(FlDraw *draw, const double matrix[6], FlWarpStyle style);

/* Adds torchvision's perspective(), which takes the image's corners, clockwise from the top left,
 * to `corners`. Adds nothing where no map does that, as for an image one pixel wide. */
void fl_draw_perspective(FlDraw *draw, const double corners[4][2], FlWarpStyle style);

#endif
