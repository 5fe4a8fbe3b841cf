/* Implements symmetric, separable blurs. */
#ifndef FL_OPS_KERNELS_BLUR_H
#define FL_OPS_KERNELS_BLUR_H

#include "base/image.h"
#include "base/status.h"

enum { FL_BOX_PASSES = 3 };

/* A blur has either weights or Pillow's boxes. */
typedef struct FlBlur {
    int reach[2]; /* This is how far one pass looks either way, along x and along y. */
    /* These run from the middle outwards, for one pass in float32 that reflects the image at its
     * edges. The image is larger than the reach. */
    const float *weights[2];
    /* Without weights, 1 or FL_BOX_PASSES passes on uint8 repeat the edge and each round their
     * result. The outermost two pixels have a weight of their own, and 2^24 stands for one. */
    int passes;
    uint32_t inner_weight[2], outer_weight[2];
} FlBlur;

/* These equal ImageFilter.GaussianBlur and ImageFilter.BoxBlur, bit for bit. */
FlBlur fl_pillow_blur(float radius_x, float radius_y);
FlBlur fl_pillow_box_blur(float radius_x, float radius_y);

/* Blurs a whole image into a fresh one. */
FlStatus fl_blur(const FlBlur *blur, const FlImage *source, FlArena *arena, FlImage *result);

#endif
