/* Symmetric, separable blurs. */
#ifndef FL_OPS_KERNELS_BLUR_H
#define FL_OPS_KERNELS_BLUR_H

#include "base/image.h"
#include "base/status.h"

enum { FL_BOX_PASSES = 3 };

/* Either weights or Pillow's boxes. */
typedef struct FlBlur {
    int reach[2]; /* how far one pass looks either way, along x and along y */
    /* From the middle outwards, for one pass in float32 that reflects the image at its edges.
     * The image is larger than the reach. */
    const float *weights[2];
    /* Else FL_BOX_PASSES passes on uint8 that repeat the edge, and each round. The outermost two
     * pixels have a weight of their own; 2^24 stands for one. */
    uint32_t inner_weight, outer_weight;
} FlBlur;

/* ImageFilter.GaussianBlur(radius), bit for bit. */
FlBlur fl_pillow_blur(float radius);

/* Blurs a whole image into a fresh one. */
FlStatus fl_blur(const FlBlur *blur, const FlImage *source, FlArena *arena, FlImage *result);

#endif
