/* Computes the matrices behind rotate(), affine() and perspective(). Nearest neighbours and
 * truncation turn a last bit into another pixel, so sums are taken in each library's order. */
#ifndef FL_OPS_WARP_MAPS_H
#define FL_OPS_WARP_MAPS_H

#include "ops/kernels/warp.h"
#include "ops/warp.h"

/* These complete a warp whose dialect, filter and sizes are set. */
void fl_map_affine(FlWarp *warp, FlAffine affine, int version);
/* It may also change the output's size, and for quarter turns the dialect and the filter. */
void fl_map_rotation(FlWarp *warp, double angle, bool expand, const double *center);

/* Computes torchvision's coefficients for taking the image's corners, clockwise from the top left,
 * to `corners`. Returns false if there are none. */
bool fl_perspective_coefficients(FlCanvas canvas, const double corners[4][2], double matrix[8]);

/* Each box becomes the one around its moved corners, clamped to the canvas. */
void fl_boxes_affine(FlBoxes *boxes, FlAffine affine, FlCanvas canvas);
void fl_boxes_perspective(FlBoxes *boxes, const double matrix[8], FlCanvas canvas);

#endif
