/* Computes weighted sums of uint8 images of one size, in float32, cut off to whole levels and
 * clamped. Each `result` is fresh from fl_image_alloc. No weight is beyond a million. */
#ifndef FL_OPS_KERNELS_SUPERPOSE_H
#define FL_OPS_KERNELS_SUPERPOSE_H

#include "base/image.h"

/* Rounds each product and each sum, in order. */
void fl_weighted_sum(const FlImage *images, const float *weights, int count, const FlImage *result);

/* Computes Image.blend(images[0], images[1], weight). */
void fl_cross_fade(const FlImage images[2], float weight, const FlImage *result);

#endif
